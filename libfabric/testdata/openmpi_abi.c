/* The part of Open MPI's binary interface that hpcc uses, on MPICH. hpcc is packaged only for Open MPI, and with this file as its
 * libmpi.so.40 the same binary runs on MPICH.
 *
 * A handle of Open MPI is a pointer, and here it points to MPICH's, which is an int. */
#include <stdlib.h>

#include <mpi.h>

typedef int *handle;

struct status {
	int source, tag, error, cancelled;
	size_t bytes;
};

/* The program has copies of these objects, of the sizes that Open MPI gives them. */
int ompi_mpi_byte[128] = {MPI_BYTE}, ompi_mpi_double[128] = {MPI_DOUBLE}, ompi_mpi_int[128] = {MPI_INT};
int ompi_mpi_long_long_int[128] = {MPI_LONG_LONG_INT};
int ompi_mpi_comm_null[128] = {MPI_COMM_NULL}, ompi_mpi_comm_self[128] = {MPI_COMM_SELF}, ompi_mpi_comm_world[128] = {MPI_COMM_WORLD};
int ompi_mpi_op_max[512] = {MPI_MAX}, ompi_mpi_op_min[512] = {MPI_MIN}, ompi_mpi_op_sum[512] = {MPI_SUM};
int ompi_request_null[64] = {MPI_REQUEST_NULL};

/* mpi.h has declared the names with other types. */
#define DEFINE(name, ...) int ompi_##name(__VA_ARGS__) __asm__("MPI_" #name); int ompi_##name(__VA_ARGS__)

static int rank(int r) { return r == -1 ? MPI_ANY_SOURCE : r == -2 ? MPI_PROC_NULL : r; }
static const void *input(const void *buf) { return buf == (void *) 1 ? MPI_IN_PLACE : buf; }
static handle fresh(handle *h) { return *h = malloc(sizeof(int)); }

/* settle frees a handle that MPICH has set to null. */
static int settle(int err, handle *h, handle null)
{
	if (*h != null && **h == *null) {
		free(*h);
		*h = null;
	}
	return err;
}

static int describe(int err, const MPI_Status *from, struct status *to)
{
	int bytes;

	if (to) {
		PMPI_Get_count(from, MPI_BYTE, &bytes);
		*to = (struct status) {.source = from->MPI_SOURCE, .tag = from->MPI_TAG, .bytes = bytes};
	}
	return err;
}

/* DESCRIBED runs a call that fills in s. */
#define DESCRIBED(call) MPI_Status s = {0}; int err = describe(call, &s, status)

DEFINE(Abort, handle comm, int code) { return PMPI_Abort(*comm, code); }
DEFINE(Comm_rank, handle comm, int *r) { return PMPI_Comm_rank(*comm, r); }
DEFINE(Comm_size, handle comm, int *n) { return PMPI_Comm_size(*comm, n); }
DEFINE(Comm_split, handle comm, int color, int key, handle *out) { return settle(PMPI_Comm_split(*comm, color, key, fresh(out)), out, ompi_mpi_comm_null); }
DEFINE(Comm_free, handle *comm) { return settle(PMPI_Comm_free(*comm), comm, ompi_mpi_comm_null); }

/* hpcc's own operations do not look at the type that they are given. */
DEFINE(Op_create, MPI_User_function *f, int commutes, handle *op) { return PMPI_Op_create(f, commutes, fresh(op)); }
DEFINE(Op_free, handle *op) { return PMPI_Op_free(*op); }

DEFINE(Type_commit, handle *type) { return PMPI_Type_commit(*type); }
DEFINE(Type_free, handle *type) { return PMPI_Type_free(*type); }
DEFINE(Type_contiguous, int n, handle old, handle *type) { return PMPI_Type_contiguous(n, *old, fresh(type)); }
DEFINE(Type_vector, int n, int length, int stride, handle old, handle *type) { return PMPI_Type_vector(n, length, stride, *old, fresh(type)); }

DEFINE(Type_create_struct, int n, const int *lengths, const MPI_Aint *offsets, const handle *old, handle *type)
{
	MPI_Datatype types[n + 1];

	for (int i = 0; i < n; i++)
		types[i] = *old[i];
	return PMPI_Type_create_struct(n, lengths, offsets, types, fresh(type));
}

DEFINE(Barrier, handle comm) { return PMPI_Barrier(*comm); }
DEFINE(Bcast, void *buf, int n, handle type, int root, handle comm) { return PMPI_Bcast(buf, n, *type, root, *comm); }
DEFINE(Reduce, void *in, void *out, int n, handle type, handle op, int root, handle comm) { return PMPI_Reduce(input(in), out, n, *type, *op, root, *comm); }
DEFINE(Allreduce, void *in, void *out, int n, handle type, handle op, handle comm) { return PMPI_Allreduce(input(in), out, n, *type, *op, *comm); }
DEFINE(Alltoall, void *in, int n, handle type, void *out, int m, handle to, handle comm) { return PMPI_Alltoall(input(in), n, *type, out, m, *to, *comm); }
DEFINE(Gather, void *in, int n, handle type, void *out, int m, handle to, int root, handle comm) { return PMPI_Gather(input(in), n, *type, out, m, *to, root, *comm); }

#define MESSAGE void *buf, int n, handle type, int peer, int tag, handle comm
#define ARGUMENTS buf, n, *type, rank(peer), tag, *comm

DEFINE(Send, MESSAGE) { return PMPI_Send(ARGUMENTS); }
DEFINE(Ssend, MESSAGE) { return PMPI_Ssend(ARGUMENTS); }
DEFINE(Isend, MESSAGE, handle *request) { return PMPI_Isend(ARGUMENTS, fresh(request)); }
DEFINE(Issend, MESSAGE, handle *request) { return PMPI_Issend(ARGUMENTS, fresh(request)); }
DEFINE(Irecv, MESSAGE, handle *request) { return PMPI_Irecv(ARGUMENTS, fresh(request)); }
DEFINE(Recv, MESSAGE, struct status *status) { DESCRIBED(PMPI_Recv(ARGUMENTS, &s)); return err; }
DEFINE(Iprobe, int peer, int tag, handle comm, int *found, struct status *status) { DESCRIBED(PMPI_Iprobe(rank(peer), tag, *comm, found, &s)); return err; }

DEFINE(Sendrecv, void *in, int n, handle type, int to, int tag, void *out, int m, handle out_type, int from, int out_tag, handle comm, struct status *status)
{
	DESCRIBED(PMPI_Sendrecv(in, n, *type, rank(to), tag, out, m, *out_type, rank(from), out_tag, *comm, &s));
	return err;
}

DEFINE(Get_count, const struct status *status, handle type, int *n)
{
	int size, err = PMPI_Type_size(*type, &size);

	*n = size ? status->bytes / size : 0;
	return err;
}

DEFINE(Cancel, handle *request) { return PMPI_Cancel(*request); }
DEFINE(Wait, handle *request, struct status *status) { DESCRIBED(PMPI_Wait(*request, &s)); return settle(err, request, ompi_request_null); }
DEFINE(Test, handle *request, int *done, struct status *status) { DESCRIBED(PMPI_Test(*request, done, &s)); return settle(err, request, ompi_request_null); }

DEFINE(Waitall, int n, handle *requests, struct status *statuses)
{
	int err = MPI_SUCCESS;

	for (int i = 0; i < n && !err; i++)
		err = ompi_Wait(&requests[i], statuses ? &statuses[i] : NULL);
	return err;
}

DEFINE(Testany, int n, handle *requests, int *index, int *done, struct status *status)
{
	MPI_Request own[n + 1];

	for (int i = 0; i < n; i++)
		own[i] = *requests[i];
	DESCRIBED(PMPI_Testany(n, own, index, done, &s));
	if (!*done || *index == MPI_UNDEFINED)
		return err;
	*requests[*index] = own[*index];
	return settle(err, &requests[*index], ompi_request_null);
}

DEFINE(Waitany, int n, handle *requests, int *index, struct status *status)
{
	int done = 0, err = MPI_SUCCESS;

	while (!done && !err)
		err = ompi_Testany(n, requests, index, &done, status);
	return err;
}
