// Package ib reads an InfiniBand fabric: its nodes and cables, its ports' counters and P_Keys, and the route between two. It
// needs no subnet manager for the first, and writes nothing to the fabric, except in [ResetCounters].
//
//	port, err := mad.OpenKernel(nil) // or mad.OpenSimulator
//	client, err := mad.NewClient(port, nil)
//	fabric, err := ib.Discover(ctx, client)
//	err = ib.ReadCounters(ctx, client, fabric, nil)
//
// It has been tested only on the simulator ibsim.
package ib
