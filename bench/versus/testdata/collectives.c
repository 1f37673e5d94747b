/* Times a collective or a message of MPI as internal/perf times Weft's: collectives TEST BYTES SECONDS prints the nanoseconds of a call. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BARRIER, BROADCAST, ALLREDUCE, ALLGATHER, ALLTOALL, LATENCY, TESTS };
static const char *names[TESTS] = {"barrier", "broadcast", "allreduce", "allgather", "alltoall", "latency"};

static int test, rank, ranks, count;
static float *dst, *src;

/* timed returns the seconds that the slowest rank takes for so many calls. */
static double timed(long calls) {
	MPI_Barrier(MPI_COMM_WORLD);
	double start = MPI_Wtime();
	int root = 0;
	for (long i = 0; i < calls; i++) {
		switch (test) {
		case BARRIER: MPI_Barrier(MPI_COMM_WORLD); break;
		case BROADCAST: MPI_Bcast(dst, count, MPI_FLOAT, root, MPI_COMM_WORLD); break;
		case ALLREDUCE: MPI_Allreduce(src, dst, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); break;
		case ALLGATHER: MPI_Allgather(src, count, MPI_FLOAT, dst, count, MPI_FLOAT, MPI_COMM_WORLD); break;
		case ALLTOALL: MPI_Alltoall(src, count, MPI_FLOAT, dst, count, MPI_FLOAT, MPI_COMM_WORLD); break;
		case LATENCY: /* between two ranks, which take turns to send */
			if (rank == root)
				MPI_Send(src, count, MPI_FLOAT, 1 - rank, 0, MPI_COMM_WORLD);
			else
				MPI_Recv(dst, count, MPI_FLOAT, root, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
			break;
		}
		if (++root == ranks)
			root = 0;
	}
	double elapsed = MPI_Wtime() - start;
	MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	return elapsed;
}

static float *filled(size_t values) {
	float *v = malloc((values + 1) * sizeof *v);
	if (v == NULL)
		MPI_Abort(MPI_COMM_WORLD, 1);
	for (size_t i = 0; i < values; i++)
		v[i] = i % 251;
	return v;
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	while (argc == 4 && test < TESTS && strcmp(argv[1], names[test]) != 0)
		test++;
	if (argc != 4 || test == TESTS)
		MPI_Abort(MPI_COMM_WORLD, 2);
	count = atol(argv[2]) / sizeof(float);
	dst = filled((size_t)count * (test == ALLGATHER || test == ALLTOALL ? ranks : 1));
	src = filled((size_t)count * (test == ALLTOALL ? ranks : 1));

	double duration = atof(argv[3]), elapsed;
	long calls = 1;
	timed(2);
	while ((elapsed = timed(calls)) < duration / 6)
		calls *= 2;
	if ((calls *= duration / elapsed) < 1)
		calls = 1;
	elapsed = timed(calls);
	if (rank == 0)
		printf("{\"mean_ns\": %f}\n", 1e9 * elapsed / calls);
	return MPI_Finalize();
}
