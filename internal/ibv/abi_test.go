//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

var (
	wholeStructs = map[string]any{
		"ibv_device_attr": cDeviceAttr{}, "ibv_gid_entry": cGIDEntry{},
		"ibv_async_event": cAsyncEvent{}, "ibv_qp_init_attr": cQPInitAttr{}, "ibv_qp_attr": cQPAttr{},
		"ibv_sge": cSGE{}, "ibv_send_wr": cSendWR{}, "ibv_recv_wr": cRecvWR{}, "ibv_wc": cWC{}, "ibv_srq_init_attr": cSRQInitAttr{},
	}
	partStructs = map[string]any{
		"ibv_context": cContext{}, "ibv_device": cDevice{}, "ibv_comp_channel": cChannel{}, "ibv_qp": cQP{}, "ibv_mr": cMR{},
		"ibv_port_attr": cPortAttr{}, "ibv_mw": cMW{},
	}
	constants = map[string]any{
		"EVENT_DEVICE_FATAL": eventDeviceFatal, "QPT_RC": typeRC, "MTU_256": mtu256, "MTU_4096": mtu256 + 4,
		"QPS_INIT": stateInit, "QPS_RTR": stateRTR, "QPS_RTS": stateRTS, "QPS_ERR": stateError,
		"WR_RDMA_WRITE": opWrite, "WR_SEND": opSend, "WR_SEND_WITH_IMM": opSendImmediate, "WR_RDMA_READ": opRead,
		"SEND_SIGNALED": sendSignalled, "SEND_INLINE": sendInline, "WC_WITH_IMM": withImmediate,
		"QP_STATE": setState, "QP_ACCESS_FLAGS": setAccess, "QP_PKEY_INDEX": setPartition, "QP_PORT": setPort, "QP_AV": setPath,
		"QP_PATH_MTU": setMTU, "QP_TIMEOUT": setTimeout, "QP_RETRY_CNT": setRetries, "QP_RNR_RETRY": setRNRRetries,
		"QP_RQ_PSN": setRemotePSN, "QP_MAX_QP_RD_ATOMIC": setReads, "QP_MIN_RNR_TIMER": setRNRTimer, "QP_SQ_PSN": setLocalPSN,
		"QP_MAX_DEST_RD_ATOMIC": setServedReads, "QP_DEST_QPN": setRemoteQP,
		"ACCESS_LOCAL_WRITE": LocalWrite, "ACCESS_REMOTE_WRITE": RemoteWrite, "ACCESS_REMOTE_READ": RemoteRead,
		"WC_WR_FLUSH_ERR": Flushed, "WC_REM_ACCESS_ERR": RemoteAccess, "WC_RETRY_EXC_ERR": RetriesExceeded,
		"EVENT_PORT_ACTIVE": eventPortActive, "EVENT_PORT_ERR": eventPortError, "EVENT_LID_CHANGE": eventLIDChange,
		"EVENT_PKEY_CHANGE": eventPartitionChange, "EVENT_QP_LAST_WQE_REACHED": eventLastReceive, "EVENT_GID_CHANGE": eventGIDChange,
		"DEVICE_MEM_WINDOW_TYPE_2A + IBV_DEVICE_MEM_WINDOW_TYPE_2B": hasWindows, "MW_TYPE_2": windowType2,
		"LINK_LAYER_ETHERNET": layerEthernet, "QPF_GRH_REQUIRED": needsGRH, "WR_LOCAL_INV": opInvalidate, "WR_BIND_MW": opBind,
		"ACCESS_MW_BIND": Bindable, "ACCESS_RELAXED_ORDERING": Relaxed, "WC_LOC_PROT_ERR": LocalProtection,
		// The indexes of statusTexts.
		"WC_SUCCESS": 0, "WC_LOC_LEN_ERR": 1, "WC_LOC_QP_OP_ERR": LocalOperation, "WC_MW_BIND_ERR": 6, "WC_BAD_RESP_ERR": 7,
		"WC_LOC_ACCESS_ERR": 8, "WC_REM_INV_REQ_ERR": 9, "WC_REM_OP_ERR": 11, "WC_RNR_RETRY_EXC_ERR": 13,
		"WC_REM_ABORT_ERR": 16, "WC_FATAL_ERR": 19, "WC_RESP_TIMEOUT_ERR": 20, "WC_GENERAL_ERR": 21,
	}
)

func compile(t *testing.T, program string) ([]byte, error) {
	gcc := exec.CommandContext(t.Context(), "gcc", "-fsyntax-only", "-x", "c", "-")
	gcc.Stdin = strings.NewReader("#include <stddef.h>\n#include <infiniband/verbs.h>\n" + program)
	return gcc.CombinedOutput()
}

func TestDeclarationsMatchTheHeader(t *testing.T) {
	_, err := compile(t, "")
	Need(t, err == nil, "gcc and verbs.h, from the packages gcc and libibverbs-dev")
	var program strings.Builder
	assert := func(expression string, value any) {
		fmt.Fprintf(&program, "_Static_assert(%[1]s == %[2]d, \"%[1]s is not %[2]d\");\n", expression, value)
	}
	for _, structs := range []map[string]any{wholeStructs, partStructs} {
		for name, v := range structs {
			for field := range reflect.TypeOf(v).Fields() {
				if field.Name != "_" {
					assert(fmt.Sprintf("offsetof(struct %s, %s)", name, field.Tag.Get("c")), field.Offset)
					assert(fmt.Sprintf("sizeof(((struct %s *)0)->%s)", name, field.Tag.Get("c")), field.Type.Size())
				}
			}
		}
	}
	for field := range reflect.TypeFor[cBind]().Fields() {
		assert(fmt.Sprintf("offsetof(struct ibv_send_wr, %s) - offsetof(struct ibv_send_wr, bind_mw)", field.Tag.Get("c")), field.Offset)
	}
	for name, v := range wholeStructs {
		assert("sizeof(struct "+name+")", reflect.TypeOf(v).Size())
	}
	assert(fmt.Sprintf("(sizeof(struct ibv_port_attr) <= %d)", reflect.TypeFor[cPortAttr]().Size()), 1)
	for name, value := range constants {
		assert("IBV_"+name, value)
	}
	if out, err := compile(t, program.String()); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
}
