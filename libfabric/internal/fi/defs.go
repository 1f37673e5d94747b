//go:build ignore

// This is the input of "go tool cgo -godefs", whose output is constants.go.

package fi

// #include <rdma/fi_atomic.h>
// #include <rdma/fi_errno.h>
import "C"

// The classes of operation and their directions, as capabilities and as the flags of a completion.
const (
	Msg         = C.FI_MSG
	Tagged      = C.FI_TAGGED
	RMA         = C.FI_RMA
	Atomic      = C.FI_ATOMIC
	Send        = C.FI_SEND
	Recv        = C.FI_RECV
	Read        = C.FI_READ
	Write       = C.FI_WRITE
	RemoteRead  = C.FI_REMOTE_READ
	RemoteWrite = C.FI_REMOTE_WRITE
)

// Other capabilities.
const (
	DirectedRecv = C.FI_DIRECTED_RECV
	Source       = C.FI_SOURCE
)

// The flags of calls.
const (
	Completion          = C.FI_COMPLETION
	SelectiveCompletion = C.FI_SELECTIVE_COMPLETION
	Inject              = C.FI_INJECT
	TransmitComplete    = C.FI_TRANSMIT_COMPLETE
	DeliveryComplete    = C.FI_DELIVERY_COMPLETE
	MatchComplete       = C.FI_MATCH_COMPLETE
	RemoteCQData        = C.FI_REMOTE_CQ_DATA
	MultiRecv           = C.FI_MULTI_RECV
	Fence               = C.FI_FENCE
	Trigger             = C.FI_TRIGGER
	CommitComplete      = C.FI_COMMIT_COMPLETE
	Multicast           = C.FI_MULTICAST
	Peek                = C.FI_PEEK
	Claim               = C.FI_CLAIM
	Discard             = C.FI_DISCARD
	FetchAtomic         = C.FI_FETCH_ATOMIC
	CompareAtomic       = C.FI_COMPARE_ATOMIC
)

// The addresses that name no peer.
const (
	AddrUnspec   = C.FI_ADDR_UNSPEC
	AddrNotAvail = C.FI_ADDR_NOTAVAIL
)

// The types of atomics.
const (
	Int8         = C.FI_INT8
	Uint8        = C.FI_UINT8
	Int16        = C.FI_INT16
	Uint16       = C.FI_UINT16
	Int32        = C.FI_INT32
	Uint32       = C.FI_UINT32
	Int64        = C.FI_INT64
	Uint64       = C.FI_UINT64
	Float        = C.FI_FLOAT
	Double       = C.FI_DOUBLE
	FloatComplex = C.FI_FLOAT_COMPLEX
)

// The operations of atomics.
const (
	Min         = C.FI_MIN
	Max         = C.FI_MAX
	Sum         = C.FI_SUM
	Prod        = C.FI_PROD
	LOr         = C.FI_LOR
	LAnd        = C.FI_LAND
	BOr         = C.FI_BOR
	BAnd        = C.FI_BAND
	LXor        = C.FI_LXOR
	BXor        = C.FI_BXOR
	AtomicRead  = C.FI_ATOMIC_READ
	AtomicWrite = C.FI_ATOMIC_WRITE
	CSwap       = C.FI_CSWAP
	CSwapNE     = C.FI_CSWAP_NE
	CSwapLE     = C.FI_CSWAP_LE
	CSwapLT     = C.FI_CSWAP_LT
	CSwapGE     = C.FI_CSWAP_GE
	CSwapGT     = C.FI_CSWAP_GT
	MSwap       = C.FI_MSWAP
)

// The errors.
const (
	EACCES       = Errno(C.FI_EACCES)
	EAGAIN       = Errno(C.FI_EAGAIN)
	EAVAIL       = Errno(C.FI_EAVAIL)
	EBADFLAGS    = Errno(C.FI_EBADFLAGS)
	EBUSY        = Errno(C.FI_EBUSY)
	ECANCELED    = Errno(C.FI_ECANCELED)
	ECONNRESET   = Errno(C.FI_ECONNRESET)
	EDOMAIN      = Errno(C.FI_EDOMAIN)
	EINVAL       = Errno(C.FI_EINVAL)
	EIO          = Errno(C.FI_EIO)
	EKEYREJECTED = Errno(C.FI_EKEYREJECTED)
	EMSGSIZE     = Errno(C.FI_EMSGSIZE)
	ENOAV        = Errno(C.FI_ENOAV)
	ENOBUFS      = Errno(C.FI_ENOBUFS)
	ENOCQ        = Errno(C.FI_ENOCQ)
	ENOKEY       = Errno(C.FI_ENOKEY)
	ENOMSG       = Errno(C.FI_ENOMSG)
	ENOSYS       = Errno(C.FI_ENOSYS)
	EOPBADSTATE  = Errno(C.FI_EOPBADSTATE)
	EOPNOTSUPP   = Errno(C.FI_EOPNOTSUPP)
	ETIMEDOUT    = Errno(C.FI_ETIMEDOUT)
	ETOOSMALL    = Errno(C.FI_ETOOSMALL)
	ETRUNC       = Errno(C.FI_ETRUNC)
)
