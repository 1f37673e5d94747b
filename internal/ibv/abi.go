//go:build linux && (amd64 || arm64)

package ibv

// The structures and constants of <infiniband/verbs.h>. A tag is the field's name there, by which the tests
// check it against the header. Pointers are uintptr: none is for the garbage collector to follow.

// The library allocates these, so only their beginnings are declared.
type (
	cContext struct {
		_           [8]uintptr
		allocMW     uintptr `c:"ops.alloc_mw"`
		_           uintptr
		deallocMW   uintptr `c:"ops.dealloc_mw"`
		_           uintptr
		pollCQ      uintptr `c:"ops.poll_cq"`
		notifyCQ    uintptr `c:"ops.req_notify_cq"`
		_           [7]uintptr
		postSRQRecv uintptr `c:"ops.post_srq_recv"`
		_           [4]uintptr
		postSend    uintptr `c:"ops.post_send"`
		postRecv    uintptr `c:"ops.post_recv"`
		_           [5]uintptr
		cmdFD       int32 `c:"cmd_fd"`
		asyncFD     int32 `c:"async_fd"`
		vectors     int32 `c:"num_comp_vectors"`
	}
	cDevice struct {
		_    [24]byte
		name [64]byte `c:"name"`
	}
	cChannel struct {
		_  uintptr
		fd int32 `c:"fd"`
	}
	cQP struct {
		_      [52]byte
		number uint32 `c:"qp_num"`
	}
	cMR struct {
		_    [36]byte
		lkey uint32 `c:"lkey"`
		rkey uint32 `c:"rkey"`
	}
	cMW struct {
		_    [2]uintptr
		rkey uint32 `c:"rkey"`
	}
)

type cDeviceAttr struct {
	firmware       [64]byte `c:"fw_ver"`
	_              [16]byte
	maxRegion      uint64 `c:"max_mr_size"`
	_              uint64
	vendor         uint32 `c:"vendor_id"`
	_              [12]byte
	maxWR          int32  `c:"max_qp_wr"`
	flags          uint32 `c:"device_cap_flags"`
	_              [12]byte
	maxCQE         int32 `c:"max_cqe"`
	_              [8]byte
	maxServedReads int32 `c:"max_qp_rd_atom"`
	_              [8]byte
	maxReads       int32 `c:"max_qp_init_rd_atom"`
	_              [52]byte
	maxSRQs        int32 `c:"max_srq"`
	maxSRQWR       int32 `c:"max_srq_wr"`
	_              [7]byte
	ports          uint8 `c:"phys_port_cnt"`
}

type cPortAttr struct {
	_          [2]uint32
	mtu        uint32 `c:"active_mtu"`
	gids       int32  `c:"gid_tbl_len"`
	_          uint32
	maxMessage uint32 `c:"max_msg_sz"`
	_          [2]uint32
	partitions uint16 `c:"pkey_tbl_len"`
	lid        uint16 `c:"lid"`
	_          [10]byte
	linkLayer  uint8    `c:"link_layer"`
	flags      uint8    `c:"flags"`
	_          [80]byte // with room to spare: later versions of the header have added fields
}

type cGIDEntry struct {
	_     [2]uint64
	index uint32 `c:"gid_index"`
	port  uint32 `c:"port_num"`
	_     [2]uint32
}

type cAsyncEvent struct {
	element uintptr `c:"element"`
	kind    uint32  `c:"event_type"`
}

type cSRQInitAttr struct {
	_     uintptr
	depth uint32 `c:"attr.max_wr"`
	sges  uint32 `c:"attr.max_sge"`
	_     uint32
}

type cQPInitAttr struct {
	_         uintptr
	sendCQ    uintptr `c:"send_cq"`
	recvCQ    uintptr `c:"recv_cq"`
	srq       uintptr `c:"srq"`
	sendDepth uint32  `c:"cap.max_send_wr"`
	recvDepth uint32  `c:"cap.max_recv_wr"`
	sendSGEs  uint32  `c:"cap.max_send_sge"`
	recvSGEs  uint32  `c:"cap.max_recv_sge"`
	inline    uint32  `c:"cap.max_inline_data"`
	kind      uint32  `c:"qp_type"`
	_         uint32
}

type cQPAttr struct {
	state        uint32 `c:"qp_state"`
	_            uint32
	mtu          uint32 `c:"path_mtu"`
	_            [2]uint32
	remotePSN    uint32 `c:"rq_psn"`
	localPSN     uint32 `c:"sq_psn"`
	remoteQP     uint32 `c:"dest_qp_num"`
	access       Access `c:"qp_access_flags"`
	_            [5]uint32
	remoteGID    [16]byte `c:"ah_attr.grh.dgid"`
	_            uint32
	gidIndex     uint8 `c:"ah_attr.grh.sgid_index"`
	hopLimit     uint8 `c:"ah_attr.grh.hop_limit"`
	trafficClass uint8 `c:"ah_attr.grh.traffic_class"`
	_            uint8
	remoteLID    uint16 `c:"ah_attr.dlid"`
	serviceLevel uint8  `c:"ah_attr.sl"`
	_            [2]uint8
	global       bool  `c:"ah_attr.is_global"`
	pathPort     uint8 `c:"ah_attr.port_num"`
	_            [33]byte
	partition    uint16 `c:"pkey_index"`
	_            [4]byte
	reads        uint8 `c:"max_rd_atomic"`
	servedReads  uint8 `c:"max_dest_rd_atomic"`
	rnrTimer     uint8 `c:"min_rnr_timer"`
	port         uint8 `c:"port_num"`
	timeout      uint8 `c:"timeout"`
	retries      uint8 `c:"retry_cnt"`
	rnrRetries   uint8 `c:"rnr_retry"`
	_            uint64
}

type cSGE struct {
	addr   uint64 `c:"addr"`
	length uint32 `c:"length"`
	lkey   uint32 `c:"lkey"`
}

type cSendWR struct {
	id         uint64  `c:"wr_id"`
	next       uintptr `c:"next"`
	list       uintptr `c:"sg_list"`
	sges       int32   `c:"num_sge"`
	opcode     uint32  `c:"opcode"`
	flags      uint32  `c:"send_flags"`
	immediate  uint32  `c:"imm_data"`
	remoteAddr uint64  `c:"wr.rdma.remote_addr"`
	rkey       uint32  `c:"wr.rdma.rkey"`
	_          [28]byte
	bind       cBind `c:"bind_mw"`
}

type cBind struct {
	mw     uintptr `c:"bind_mw.mw"`
	rkey   uint32  `c:"bind_mw.rkey"`
	mr     uintptr `c:"bind_mw.bind_info.mr"`
	addr   uint64  `c:"bind_mw.bind_info.addr"`
	length uint64  `c:"bind_mw.bind_info.length"`
	access Access  `c:"bind_mw.bind_info.mw_access_flags"`
}

type cRecvWR struct {
	id   uint64  `c:"wr_id"`
	next uintptr `c:"next"`
	list uintptr `c:"sg_list"`
	sges int32   `c:"num_sge"`
}

type cWC struct {
	id        uint64 `c:"wr_id"`
	status    Status `c:"status"`
	_         [2]uint32
	length    uint32 `c:"byte_len"`
	immediate uint32 `c:"imm_data"`
	qp        uint32 `c:"qp_num"`
	_         uint32
	flags     uint32 `c:"wc_flags"`
	_         [8]byte
}

const (
	eventDeviceFatal     = 8
	eventPortActive      = 9
	eventPortError       = 10
	eventLIDChange       = 11
	eventPartitionChange = 12
	eventLastReceive     = 16
	eventGIDChange       = 18

	hasWindows    = 1<<23 | 1<<24 // of type 2, in either variant
	windowType2   = 2
	layerEthernet = 2
	needsGRH      = 1
	typeRC        = 2
	mtu256        = 1 // and one more for each doubling

	stateInit  = 1
	stateRTR   = 2
	stateRTS   = 3
	stateError = 6

	opWrite         = 0
	opSend          = 2
	opSendImmediate = 3
	opRead          = 4
	opInvalidate    = 7
	opBind          = 8

	sendSignalled = 1 << 1
	sendInline    = 1 << 3
	withImmediate = 1 << 1

	setState       = 1 << 0
	setAccess      = 1 << 3
	setPartition   = 1 << 4
	setPort        = 1 << 5
	setPath        = 1 << 7
	setMTU         = 1 << 8
	setTimeout     = 1 << 9
	setRetries     = 1 << 10
	setRNRRetries  = 1 << 11
	setRemotePSN   = 1 << 12
	setReads       = 1 << 13
	setRNRTimer    = 1 << 15
	setLocalPSN    = 1 << 16
	setServedReads = 1 << 17
	setRemoteQP    = 1 << 20
)
