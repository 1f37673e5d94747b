//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/ebitengine/purego"
)

// A library has the addresses of libibverbs' functions.
type library struct {
	getDeviceList, freeDeviceList, openDevice, closeDevice uintptr
	queryDevice, queryPort, getAsyncEvent, ackAsyncEvent   uintptr
	allocPD, deallocPD, regMR, deregMR                     uintptr
	createChannel, destroyChannel, getCQEvent, ackCQEvents uintptr
	createCQ, destroyCQ, createQP, modifyQP, destroyQP     uintptr
	createSRQ, destroySRQ, queryPartition                  uintptr
	errnoLocation                                          uintptr
	queryGIDTable                                          uintptr // 0 before rdma-core 32
	regMRWithOptions                                       uintptr // 0 before rdma-core 28
}

// lib is filled by load, and stays loaded.
var (
	lib  library
	load = sync.OnceValue(func() error { return lib.open("libibverbs.so.1") })
)

func (l *library) open(file string) error {
	runtime.LockOSThread() // purego asks dlerror in a second call, and each thread has its own answer
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(file, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return unsupported(fmt.Sprintf("cannot load the RDMA library (%v): install rdma-core "+
			"(the packages libibverbs1 and ibverbs-providers on Debian, libibverbs on Red Hat)", err))
	}
	for name, address := range map[string]*uintptr{
		"ibv_get_device_list": &l.getDeviceList, "ibv_free_device_list": &l.freeDeviceList,
		"ibv_open_device": &l.openDevice, "ibv_close_device": &l.closeDevice,
		"ibv_query_device": &l.queryDevice, "ibv_query_port": &l.queryPort,
		"ibv_get_async_event": &l.getAsyncEvent, "ibv_ack_async_event": &l.ackAsyncEvent,
		"ibv_alloc_pd": &l.allocPD, "ibv_dealloc_pd": &l.deallocPD, "ibv_reg_mr": &l.regMR, "ibv_dereg_mr": &l.deregMR,
		"ibv_create_comp_channel": &l.createChannel, "ibv_destroy_comp_channel": &l.destroyChannel,
		"ibv_get_cq_event": &l.getCQEvent, "ibv_ack_cq_events": &l.ackCQEvents,
		"ibv_create_cq": &l.createCQ, "ibv_destroy_cq": &l.destroyCQ,
		"ibv_create_qp": &l.createQP, "ibv_modify_qp": &l.modifyQP, "ibv_destroy_qp": &l.destroyQP,
		"ibv_create_srq": &l.createSRQ, "ibv_destroy_srq": &l.destroySRQ, "ibv_query_pkey": &l.queryPartition,
		"__errno_location": &l.errnoLocation,
	} {
		if *address, err = purego.Dlsym(handle, name); err != nil {
			return unsupported(fmt.Sprintf("%s is not a usable RDMA library (%v): install rdma-core", file, err))
		}
	}
	l.queryGIDTable, _ = purego.Dlsym(handle, "_ibv_query_gid_table")
	l.regMRWithOptions, _ = purego.Dlsym(handle, "ibv_reg_mr_iova2")
	return nil
}
