// A stand-in in front of libibverbs, which counts calls and imitates hardware that Soft-RoCE differs from.
//
// It is preloaded, and interposes only dlsym: a program that looks up one of the functions below gets the wrapper.
// Calls within libibverbs are therefore never counted, and programs that are linked against it are left alone.
//
// standin_linux.go documents the counts and the switches. It defines COUNTS and SWITCHES as the names of their fields,
// STATE_PREFIX and HARDWARE_VARIABLE when it compiles this file.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE = 4096, LID = 7, PKEYS = 4, DEFAULT_PKEY = 0xffff, IPV4_GID_INDEX = 1, HOP_LIMIT = 64, SOME_VENDOR = 1 };

// The state is a file that the test maps too.
static struct {
	atomic_long generation; // a futex, which the test increments after it has changed the switches
	struct { atomic_long COUNTS; } counts;
	struct { atomic_long SWITCHES; } switches;
} *state;

#define counts (state->counts)
#define switches (state->switches)

#define WRAPPED(X) \
	X(open_device) X(close_device) X(query_device) X(query_port) X(query_pkey) X(alloc_pd) X(dealloc_pd) \
	X(reg_mr) X(reg_mr_iova2) X(dereg_mr) X(create_cq) X(destroy_cq) X(create_srq) X(destroy_srq) X(modify_qp) X(destroy_qp)

#define DECLARE(name) typeof(ibv_##name) *name;
static struct { WRAPPED(DECLARE) DECLARE(query_gid) } real;

// One table serves all contexts, since every device of the guest is Soft-RoCE.
static struct ibv_context_ops provider;

// The lock guards the lists and the tree below.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void require(bool holds, const char *what) {
	if (!holds) {
		fprintf(stderr, "the stand-in for libibverbs cannot %s: %m\n", what);
		abort();
	}
}

static void *allocate(size_t size) {
	void *p = calloc(1, size);
	require(p != NULL, "allocate memory");
	return p;
}

static void *refuse(int error) {
	errno = error;
	return NULL;
}

// await_change sleeps unless the switches have changed since the generation was read.
static void await_change(long generation) {
	syscall(SYS_futex, &state->generation, FUTEX_WAIT, (int)generation, NULL, NULL, 0);
}

// Registrations.

static void *remote_mrs; // a tree of those that have a remote right

static int compare_pointers(const void *a, const void *b) { return (a > b) - (a < b); }

static bool reaches(size_t length, long threshold) { return threshold > 0 && length >= (size_t)threshold; }

static long pinned_bytes(const struct ibv_mr *mr) {
	return ((uintptr_t)mr->addr % PAGE + mr->length + PAGE - 1) / PAGE * PAGE;
}

static void hold_registration(size_t length) {
	if (!reaches(length, switches.HoldRegistrationsFrom))
		return;
	counts.HeldRegistrations++;
	for (long seen; seen = state->generation, reaches(length, switches.HoldRegistrationsFrom);)
		await_change(seen);
	counts.HeldRegistrations--;
}

// admit_registration applies the switches, and returns the error that they call for.
static int admit_registration(size_t length, unsigned access) {
	hold_registration(length);
	if (reaches(length, switches.FailRegistrationsFrom))
		return ENOMEM;
	return switches.RelaxedKeysOnly && !(access & IBV_ACCESS_RELAXED_ORDERING) ? EOPNOTSUPP : 0;
}

static struct ibv_mr *count_registration(struct ibv_mr *mr, unsigned access) {
	if (mr == NULL)
		return NULL;
	counts.Registrations++;
	counts.RegisteredBytes += pinned_bytes(mr);
	if (access & IBV_ACCESS_RELAXED_ORDERING) {
		counts.Relaxed++;
		counts.RelaxedRemoteWrite += (access & IBV_ACCESS_REMOTE_WRITE) != 0;
	}
	if (access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) {
		pthread_mutex_lock(&lock);
		require(tsearch(mr, &remote_mrs, compare_pointers) != NULL, "allocate memory");
		pthread_mutex_unlock(&lock);
		counts.RemoteRegistrations++;
	}
	return mr;
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access) {
	int error = admit_registration(length, access);
	return count_registration(error ? refuse(error) : real.reg_mr(pd, addr, length, access), access);
}

static struct ibv_mr *reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access) {
	int error = admit_registration(length, access);
	return count_registration(error ? refuse(error) : real.reg_mr_iova2(pd, addr, length, iova, access), access);
}

static int dereg_mr(struct ibv_mr *mr) {
	// It leaves the tree first, because another thread may get the same address as soon as it is freed.
	pthread_mutex_lock(&lock);
	bool remote = tdelete(mr, &remote_mrs, compare_pointers) != NULL;
	pthread_mutex_unlock(&lock);
	long bytes = pinned_bytes(mr);
	int error = real.dereg_mr(mr);
	if (error == 0) {
		counts.RegisteredBytes -= bytes;
		counts.RemoteRegistrations -= remote;
	} else if (remote) {
		pthread_mutex_lock(&lock);
		tsearch(mr, &remote_mrs, compare_pointers);
		pthread_mutex_unlock(&lock);
	}
	return error;
}

// Protection domains.

static bool always_hardware;

static bool imitates_hardware(void) { return always_hardware || switches.Hardware; }

static struct shared_pd {
	struct shared_pd *next;
	struct ibv_context *context;
	struct ibv_pd *pd;
	int references;
} *shared_pds;

// find_shared_pd returns the link that points to the context's entry, or the list's last link.
static struct shared_pd **find_shared_pd(struct ibv_context *context) {
	struct shared_pd **link = &shared_pds;
	while (*link != NULL && (*link)->context != context)
		link = &(*link)->next;
	return link;
}

static void forget_shared_pd(struct shared_pd **link) {
	struct shared_pd *shared = *link;
	if (shared != NULL)
		*link = shared->next;
	free(shared);
}

static struct ibv_pd *alloc_pd(struct ibv_context *context) {
	if (!imitates_hardware() || switches.SeparateDomains)
		return real.alloc_pd(context);
	pthread_mutex_lock(&lock);
	struct shared_pd **link = find_shared_pd(context);
	struct ibv_pd *pd = *link != NULL ? (*link)->pd : real.alloc_pd(context);
	if (*link != NULL) {
		(*link)->references++;
	} else if (pd != NULL) {
		*link = allocate(sizeof **link);
		**link = (struct shared_pd){.context = context, .pd = pd, .references = 1};
	}
	pthread_mutex_unlock(&lock);
	return pd;
}

static int dealloc_pd(struct ibv_pd *pd) {
	pthread_mutex_lock(&lock);
	struct shared_pd **link = find_shared_pd(pd->context);
	bool last = true;
	if (*link != NULL && (*link)->pd == pd && (last = --(*link)->references == 0))
		forget_shared_pd(link);
	pthread_mutex_unlock(&lock);
	return last ? real.dealloc_pd(pd) : 0;
}

// Work requests.

// A request is a copy of a work request and of all that it points to, which the caller may reuse after post_send.
struct request {
	struct request *next;
	struct ibv_send_wr wr;
	struct ibv_mw mw;
	struct ibv_mr mr;
	struct ibv_sge sges[]; // inline data follows them
};

// A pair is a queue pair that has been given a path.
static struct pair {
	struct pair *next;
	struct ibv_qp *qp;
	long mtu;
	bool dropping;
	struct request *held, *last_held;
} *pairs;

static atomic_long dropping_pairs;

// find_pair returns the link that points to the queue pair's entry, or the list's last link.
static struct pair **find_pair(struct ibv_qp *qp) {
	struct pair **link = &pairs;
	while (*link != NULL && (*link)->qp != qp)
		link = &(*link)->next;
	return link;
}

static bool is_send(const struct ibv_send_wr *wr) {
	return wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM || wr->opcode == IBV_WR_SEND_WITH_INV;
}

static long data_length(const struct ibv_send_wr *wr) {
	long length = 0;
	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return length;
}

static struct request *copy_request(const struct ibv_send_wr *wr) {
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;
	struct request *r = allocate(sizeof *r + wr->num_sge * sizeof *r->sges + (is_inline ? data_length(wr) : 0));
	r->wr = *wr;
	r->wr.next = NULL;
	r->wr.sg_list = r->sges;
	char *data = (char *)&r->sges[wr->num_sge];
	for (int i = 0; i < wr->num_sge; i++) {
		r->sges[i] = wr->sg_list[i];
		if (is_inline) {
			r->sges[i].addr = (uintptr_t)memcpy(data, (void *)wr->sg_list[i].addr, r->sges[i].length);
			data += r->sges[i].length;
		}
	}
	if (wr->opcode == IBV_WR_BIND_MW) {
		r->wr.bind_mw.mw = memcpy(&r->mw, wr->bind_mw.mw, sizeof r->mw);
		if (wr->bind_mw.bind_info.mr != NULL)
			r->wr.bind_mw.bind_info.mr = memcpy(&r->mr, wr->bind_mw.bind_info.mr, sizeof r->mr);
	}
	return r;
}

static void free_first_held(struct pair *p) {
	struct request *r = p->held;
	p->held = r->next;
	free(r);
	counts.HeldRequests--;
}

static void post_held(struct pair *p) {
	for (struct ibv_send_wr *bad; p->held != NULL; free_first_held(p)) {
		int error = provider.post_send(p->qp, &p->held->wr, &bad);
		if (error != 0) // the caller has been told of success, so this is the only place to say it
			fprintf(stderr, "the stand-in for libibverbs cannot post a request that it held: %s\n", strerror(error));
	}
}

// release_reads is the thread that posts the held requests whenever HoldReads is off.
static void *release_reads(void *unused) {
	for (;;) {
		long seen = state->generation;
		pthread_mutex_lock(&lock);
		for (struct pair *p = pairs; p != NULL && !switches.HoldReads; p = p->next)
			post_held(p);
		pthread_mutex_unlock(&lock);
		await_change(seen);
	}
	return unused;
}

// start_releasing starts that thread with all signals blocked, since Go's handlers do not know it.
static void start_releasing(void) {
	sigset_t all, before;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&thread, NULL, release_reads, NULL);
	require(errno == 0, "start a thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void hold_request(struct pair *p, const struct ibv_send_wr *wr) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_releasing);
	struct request *r = copy_request(wr);
	*(p->held != NULL ? &p->last_held->next : &p->held) = r;
	p->last_held = r;
	counts.HeldRequests++;
}

static bool exceeds_path(const struct pair *p, const struct ibv_send_wr *wr) {
	long limit = switches.DropSendsAbove;
	return limit > 0 && p->mtu > limit && is_send(wr) && data_length(wr) > limit;
}

// post_or_divert drops, holds or posts one request of a chain.
static int post_or_divert(struct pair *p, const struct ibv_send_wr *wr) {
	if (!p->dropping && exceeds_path(p, wr)) {
		p->dropping = true;
		dropping_pairs++;
	}
	if (p->dropping)
		return 0;
	if (p->held != NULL || (switches.HoldReads && wr->opcode == IBV_WR_RDMA_READ)) {
		hold_request(p, wr);
	} else {
		struct ibv_send_wr alone = *wr, *bad;
		alone.next = NULL;
		return provider.post_send(p->qp, &alone, &bad);
	}
	return 0;
}

static int post_one_by_one(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
	pthread_mutex_lock(&lock);
	struct pair *p = *find_pair(qp);
	int error = p != NULL ? 0 : provider.post_send(qp, wr, bad);
	for (; p != NULL && wr != NULL && error == 0; wr = wr->next) {
		if ((error = post_or_divert(p, wr)) != 0)
			*bad = wr;
	}
	pthread_mutex_unlock(&lock);
	return error;
}

static long chained_empty_sends(const struct ibv_send_wr *wr) {
	long n = 0;
	for (bool behind_data = false; wr != NULL; wr = wr->next) {
		n += behind_data && is_send(wr) && wr->num_sge == 0;
		behind_data |= data_length(wr) > 0;
	}
	return n;
}

static void count_request(const struct ibv_send_wr *wr) {
	if (is_send(wr)) {
		++*(wr->num_sge == 0 ? &counts.EmptySends : &counts.Sends);
	} else if (wr->opcode == IBV_WR_RDMA_READ) {
		counts.Reads++;
	} else if (wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
		counts.Writes++;
	} else if (wr->opcode == IBV_WR_BIND_MW) {
		counts.Binds++;
		counts.BoundBytes += wr->bind_mw.bind_info.length;
	} else if (wr->opcode == IBV_WR_LOCAL_INV) {
		counts.Invalidates++;
	}
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
	long empty = chained_empty_sends(wr);
	counts.ChainedEmptySends += empty;
	if (empty > 0 && switches.FailChainedEmptySends) {
		*bad = wr;
		return EINVAL;
	}
	for (const struct ibv_send_wr *w = wr; w != NULL; w = w->next)
		count_request(w);
	if (switches.HoldReads || switches.DropSendsAbove || counts.HeldRequests || dropping_pairs)
		return post_one_by_one(qp, wr, bad);
	return provider.post_send(qp, wr, bad);
}

// Ports and paths.

static uint16_t pkey_at(unsigned index) {
	uint64_t table = switches.PKeys ?: DEFAULT_PKEY;
	return index < PKEYS ? table >> 16 * index : 0;
}

static int query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *compat) {
	int error = real.query_port(context, port, compat);
	struct ibv_port_attr *attr = (struct ibv_port_attr *)compat; // they agree up to flags
	if (error == 0 && switches.InfiniBand) {
		attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
		attr->lid = LID;
		attr->pkey_tbl_len = PKEYS;
		attr->flags &= ~IBV_QPF_GRH_REQUIRED; // which every RoCE port has
	}
	if (error == 0 && switches.GRHRequired)
		attr->flags |= IBV_QPF_GRH_REQUIRED;
	return error;
}

static int query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey) {
	if (!switches.InfiniBand)
		return real.query_pkey(context, port, index, pkey);
	if (index < 0 || index >= PKEYS) {
		errno = EINVAL;
		return -1;
	}
	*pkey = htobe16(pkey_at(index));
	return 0;
}

static long mtu_bytes(enum ibv_mtu mtu) { return 128L << mtu; }

static void record_attributes(const struct ibv_qp_attr *attr, int mask) {
	if (mask & IBV_QP_AV) {
		counts.Global = attr->ah_attr.is_global;
		counts.TrafficClass = attr->ah_attr.grh.traffic_class;
	}
	if (mask & IBV_QP_PKEY_INDEX)
		counts.PKeyIndex = attr->pkey_index;
	if (mask & IBV_QP_PATH_MTU)
		counts.PathMTU = mtu_bytes(attr->path_mtu);
}

static bool take_timeout(void) {
	long left = switches.TimeOutConnects;
	while (left > 0 && !atomic_compare_exchange_weak(&switches.TimeOutConnects, &left, left - 1)) {}
	return left > 0;
}

// translate_to_roce turns an InfiniBand request into one that connects Soft-RoCE to itself.
static int translate_to_roce(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask) {
	const uint16_t full_member = 0x8000;
	if (mask & IBV_QP_PKEY_INDEX && (pkey_at(attr->pkey_index) & ~full_member) == 0)
		return EINVAL;
	attr->pkey_index = 0;
	if (!(mask & IBV_QP_AV))
		return 0;
	struct ibv_ah_attr *path = &attr->ah_attr;
	path->is_global = 1;
	path->grh.sgid_index = IPV4_GID_INDEX;
	path->grh.hop_limit = HOP_LIMIT;
	return real.query_gid(qp->context, path->port_num, IPV4_GID_INDEX, &path->grh.dgid) == 0 ? 0 : EINVAL;
}

static void remember_pair(struct ibv_qp *qp, long mtu) {
	pthread_mutex_lock(&lock);
	struct pair **link = find_pair(qp);
	if (*link == NULL)
		*link = allocate(sizeof **link);
	(*link)->qp = qp;
	(*link)->mtu = mtu;
	pthread_mutex_unlock(&lock);
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *asked, int mask) {
	record_attributes(asked, mask);
	if (mask & IBV_QP_STATE && asked->qp_state == IBV_QPS_RTR && take_timeout()) {
		counts.TimedOutConnects++;
		return errno = ETIMEDOUT;
	}
	if (mask & IBV_QP_AV && switches.GRHRequired && !asked->ah_attr.is_global)
		return errno = EINVAL;
	struct ibv_qp_attr attr = *asked;
	int error = switches.InfiniBand ? translate_to_roce(qp, &attr, mask) : 0;
	if (error != 0)
		return errno = error;
	if ((error = real.modify_qp(qp, &attr, mask)) == 0 && mask & IBV_QP_PATH_MTU)
		remember_pair(qp, mtu_bytes(attr.path_mtu));
	return error;
}

static int destroy_qp(struct ibv_qp *qp) {
	pthread_mutex_lock(&lock);
	struct pair **link = find_pair(qp), *p = *link;
	if (p != NULL) {
		*link = p->next;
		while (p->held != NULL)
			free_first_held(p);
		dropping_pairs -= p->dropping;
		free(p);
	}
	pthread_mutex_unlock(&lock);
	return real.destroy_qp(qp);
}

// Devices and their queues.

static struct ibv_cq *create_cq(struct ibv_context *context, int size, void *user, struct ibv_comp_channel *channel, int vector) {
	struct ibv_cq *cq = real.create_cq(context, size, user, channel, vector);
	if (cq != NULL) {
		counts.CQs++;
		counts.Vectors |= 1UL << vector % 64;
	}
	return cq;
}

static int destroy_cq(struct ibv_cq *cq) {
	int error = real.destroy_cq(cq);
	counts.CQs -= error == 0;
	return error;
}

static int poll_cq(struct ibv_cq *cq, int size, struct ibv_wc *completions) {
	counts.Polls++;
	return provider.poll_cq(cq, size, completions);
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr) {
	struct ibv_srq *srq = switches.NoSRQs ? refuse(EOPNOTSUPP) : real.create_srq(pd, attr);
	counts.SRQs += srq != NULL;
	return srq;
}

static int destroy_srq(struct ibv_srq *srq) {
	int error = real.destroy_srq(srq);
	counts.SRQs -= error == 0;
	return error;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type) {
	counts.WindowAllocations++;
	return switches.NoWindows ? refuse(EOPNOTSUPP) : provider.alloc_mw(pd, type);
}

static int query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
	int error = real.query_device(context, attr);
	if (error == 0 && switches.NoWindows) {
		attr->device_cap_flags &= ~(IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
		attr->max_mw = 0;
	}
	if (error == 0 && imitates_hardware())
		attr->vendor_id = SOME_VENDOR;
	if (error == 0 && switches.NoSRQs)
		attr->max_srq = attr->max_srq_wr = attr->max_srq_sge = 0;
	return error;
}

static struct ibv_context *open_device(struct ibv_device *device) {
	counts.Opens++;
	struct ibv_context *context = real.open_device(device);
	if (context == NULL)
		return NULL;
	pthread_mutex_lock(&lock);
	if (provider.post_send == NULL)
		provider = context->ops;
	pthread_mutex_unlock(&lock);
	context->ops.poll_cq = poll_cq;
	context->ops.post_send = post_send;
	context->ops.alloc_mw = alloc_mw;
	return context;
}

static int close_device(struct ibv_context *context) {
	pthread_mutex_lock(&lock);
	forget_shared_pd(find_shared_pd(context));
	pthread_mutex_unlock(&lock);
	return real.close_device(context);
}

// Loading.

static char state_path[PATH_MAX];

// start removes the file of any earlier process with this ID, before the test can map it.
__attribute__((constructor)) static void start(void) {
	snprintf(state_path, sizeof state_path, "%s%d", STATE_PREFIX, getpid());
	unlink(state_path);
	always_hardware = getenv(HARDWARE_VARIABLE) != NULL;
}

static void map_state(void) {
	_Static_assert(sizeof *state <= PAGE, "the state must fit in a page");
	int fd = open(state_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	require(fd >= 0 && ftruncate(fd, PAGE) == 0, "create its file");
	state = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	require(state != MAP_FAILED, "map its file");
	close(fd);
}

// wrap notes the address of a function of libibverbs, and returns what the program is to call in its place.
static void *wrap(const char *symbol, void *address) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, map_state);
#define WRAP(name) \
	if (strcmp(symbol, "ibv_" #name) == 0) { \
		typeof(real.name) wrapper = name; \
		real.name = address; \
		return wrapper; \
	}
	WRAPPED(WRAP)
	return address;
}

void *dlsym(void *handle, const char *symbol) {
	typeof(dlsym) *lookup = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
	if (strncmp(symbol, "ibv_", 4) != 0)
		return lookup(handle, symbol); // a tail call, so that RTLD_NEXT still starts from the caller
	real.query_gid = real.query_gid ?: lookup(handle, "ibv_query_gid");
	void *address = lookup(handle, symbol);
	return address != NULL ? wrap(symbol, address) : NULL;
}
