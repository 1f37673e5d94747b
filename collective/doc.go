// Package collective lets the processes of a job compute together: it sums, broadcasts and exchanges slices among them, over
// shared memory within a host and over RDMA or TCP between hosts.
//
// Each process calls [Join], which finds its rank and the other processes through weft run, mpirun, mpiexec, srun, torchrun or
// a Kubernetes Indexed Job. All ranks of the [Group] then call the same collectives in the same order.
//
// # What holds
//
//   - If a rank dies, closes its group or gives up a collective because its context ends, the others get a [RankError] that
//     names it. The group is then of no further use, and [Group.Shrink] makes a new one of those that remain.
//   - If ranks differ in the collective, its length, type, operation or root, all get [ErrMismatch]. No buffer has changed, and
//     the group can go on. The same holds if a rank's arguments are wrong in themselves, except that it gets
//     [weft.ErrOutOfRange] or [errors.ErrUnsupported].
//   - No rank returns from a collective before all have called it.
//   - A floating-point result has the same bits at all ranks, and in every run with the same ranks on each host.
//   - dst and src may overlap in any way. A call allocates nothing once one like it has been made.
//
// A group runs one collective at a time. Different groups can run theirs at once: see [Group.Split].
package collective
