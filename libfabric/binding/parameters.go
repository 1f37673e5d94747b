//go:build linux && libfabric

package main

// #include "binding.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/provider"
)

// getenv asks C, since Go has only a copy of the environment from when the process started.
func getenv(name string) string {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	return C.GoString(C.getenv(cName))
}

// parameter returns the value of FI_WEFT_NAME, or that in libfabric's configuration file.
func parameter(name string) string {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	return C.GoString(C.weft_parameter(cName))
}

// number reads a parameter that is one. libfabric would take "4G" for 4.
func number(name string) (int, error) {
	text := strings.TrimSpace(parameter(name))
	if text == "" {
		return 0, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%w: FI_WEFT_%s is %q, and not a number above 0", weft.ErrOutOfRange, strings.ToUpper(name), text)
	}
	return n, nil
}

func readSecret() ([]byte, error) {
	if path := parameter("secret_file"); path != "" {
		return weft.ReadSecretFile(path)
	}
	// fi_param_get would write the secret to the log.
	if secret := strings.TrimRight(cmp.Or(getenv("FI_WEFT_SECRET"), getenv("WEFT_SECRET")), "\r\n"); secret != "" {
		return []byte(secret), nil
	}
	return nil, nil
}

func readParameters() (provider.Config, error) {
	cfg := provider.Config{Interface: parameter("iface"), RDMADevice: parameter("rdma_device")}
	transports := cmp.Or(parameter("transports"), getenv("WEFT_TRANSPORTS"))
	cfg.Transports = strings.FieldsFunc(transports, func(r rune) bool { return r == ',' || r == ' ' })
	var seconds int
	var errs [4]error
	cfg.Secret, errs[0] = readSecret()
	seconds, errs[1] = number("timeout")
	cfg.Budget, errs[2] = number("budget")
	cfg.MaxPending, errs[3] = number("max_pending")
	cfg.Timeout = time.Duration(min(seconds, 1<<30)) * time.Second
	return cfg, errors.Join(errs[:]...)
}
