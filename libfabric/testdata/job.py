"""What an MPI program may rely on. Every rank checks it, and rank 0 prints "ok" at the end."""

import array
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.Get_rank(), world.Get_size()
left, right = (rank - 1) % size, (rank + 1) % size
SIZES = [0, 1, 8, 16384, 16385, 300_000, 5_000_000]


def expect(what, got, want):
    if got != want:
        print(f"rank {rank}: {what}: got {got!r:.80}, want {want!r:.80}", file=sys.stderr, flush=True)
        world.Abort(1)


def pattern(seed, n):
    return bytearray(bytes((seed * 31 + i) % 251 for i in range(251)) * (n // 251 + 1))[:n]


def large_tags():
    greatest = world.Get_attr(MPI.TAG_UB)
    expect("the greatest tag has at least 29 bits", greatest >= 2**29 - 1, True)
    tags = [greatest, greatest // 2, 2**18, 0]
    sends = [world.Isend(pattern(tag + rank, 100), right, tag) for tag in tags]
    for tag in reversed(tags):
        got, status = bytearray(100), MPI.Status()
        world.Recv(got, left, tag, status)
        expect("a message by its tag", (status.Get_tag(), got), (tag, pattern(tag + left, 100)))
    MPI.Request.Waitall(sends)


def every_size():
    for n in SIZES:
        for start in world.Isend, world.Issend:
            got, status = bytearray(n), MPI.Status()
            send = start(pattern(rank, n), right, 1)
            world.Recv(got, MPI.ANY_SOURCE, MPI.ANY_TAG, status)
            send.Wait()
            expect(f"{n} bytes", (status.Get_source(), status.Get_count(), got), (left, n, pattern(left, n)))
        world.Barrier()


def truncation():
    """The short receive takes the first message, and the long one must get the second."""
    for n in 100, 100_000:
        short, long = bytearray(10), bytearray(n)
        receives = [world.Irecv(short, left, 2), world.Irecv(long, left, 2)]
        world.Barrier()
        sends = [world.Isend(pattern(seed, n), right, 2) for seed in (1, 2)]
        try:
            receives[0].Wait()
            error = MPI.SUCCESS
        except MPI.Exception as e:
            error = e.Get_error_class()
        expect("the error of a short receive", error, MPI.ERR_TRUNCATE)
        receives[1].Wait()
        expect("the message behind a truncated one", long, pattern(2, n))
        MPI.Request.Waitall(sends)


def probes():
    expect("a probe for nothing", world.Iprobe(left, 3), False)
    world.Barrier()
    for n in SIZES:
        sends = [world.Isend(pattern(seed, n), right, 3) for seed in (1, 2)]
        status = MPI.Status()
        world.Probe(MPI.ANY_SOURCE, 3, status)
        expect("a probe", (status.Get_source(), status.Get_count()), (left, n))
        claimed, first, second = world.Mprobe(left, 3), bytearray(n), bytearray(n)
        world.Recv(second, left, 3)
        claimed.Recv(first)
        expect("a claimed message and the next", (first, second), (pattern(1, n), pattern(2, n)))
        MPI.Request.Waitall(sends)


def cancels():
    for source in left, MPI.ANY_SOURCE:
        untouched, status = bytearray(8), MPI.Status()
        receive = world.Irecv(untouched, source, 4)
        receive.Cancel()
        receive.Wait(status)
        expect("a cancelled receive", status.Is_cancelled(), True)
        world.Barrier()
        got = bytearray(8)
        world.Sendrecv(pattern(rank, 8), right, 4, got, left, 4)
        expect("the message after a cancel", (untouched, got), (bytearray(8), pattern(left, 8)))
        world.Barrier()


def one_sided():
    """Three windows in turn, since an MPI may give each the key of the last."""
    for n in 1000, 200_000, 50:
        memory = array.array("q", [0] * (n + 1))
        window = MPI.Win.Create(memory, 8, comm=world)
        values = array.array("q", range(rank, rank + n))
        window.Fence()
        window.Put(values, right, 1)
        window.Fence()
        expect("a put", memory[1:], array.array("q", range(left, left + n)))
        window.Fence()
        window.Accumulate(values, right, 1, MPI.SUM)
        window.Fence(MPI.MODE_NOSUCCEED)

        got, one, ticket = array.array("q", [0] * n), array.array("q", [1]), array.array("q", [0])
        window.Lock(right, MPI.LOCK_SHARED)
        window.Get(got, right, 1)
        window.Unlock(right)
        expect("a get after an accumulate", got, array.array("q", [2 * v for v in values]))
        window.Lock(0, MPI.LOCK_SHARED)
        window.Fetch_and_op(one, ticket, 0, 0, MPI.SUM)
        window.Unlock(0)
        expect("the tickets", sorted(world.allgather(ticket[0])), list(range(size)))
        window.Free()


def dynamic_window():
    """An MPI may try to register all memory for this, and has to do without."""
    memory, window = bytearray(1000), MPI.Win.Create_dynamic(comm=world)
    window.Attach(memory)
    address = world.allgather(MPI.Get_address(memory))[right]
    window.Fence()
    window.Put(pattern(rank, len(memory)), right, address)
    window.Fence()
    expect("a put to a dynamic window", memory, pattern(left, len(memory)))
    window.Detach(memory)
    window.Free()


def collectives():
    total = array.array("d", [0] * 100_000)
    world.Allreduce(array.array("d", [rank + 1] * len(total)), total)
    expect("an allreduce", set(total), {size * (size + 1) / 2})
    expect("an alltoall", world.alltoall([(rank, to) for to in range(size)]), [(source, rank) for source in range(size)])


for check in large_tags, every_size, truncation, probes, cancels, one_sided, dynamic_window, collectives:
    check()
    world.Barrier()
if rank == 0:
    print("ok")
