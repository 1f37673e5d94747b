"""Rank 1 waits for a message that lies behind 100,000 which it has not received. The argument is their length."""

import sys

from mpi4py import MPI

COUNT = 100_000
world, buf = MPI.COMM_WORLD, bytearray(int(sys.argv[1]))
if world.Get_rank() == 0:
    sends = [world.Isend(buf, 1, 1) for _ in range(COUNT)]
    world.send("ok", 1, 2)
    for send in sends:
        send.Wait()
else:
    last = world.recv(source=0, tag=2)
    for _ in range(COUNT):
        world.Recv(buf, 0, 1)
    print(last)
