/* Conformance tests of the provider, through libfabric's C interface. Each case runs in a process of its own. */
#ifndef SUITE_H
#define SUITE_H

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#define API FI_VERSION(1, 17)
#define SHORT 100
#define EAGER 16384   /* the longest message that is sent before its receive is posted */
#define LARGE 1000003 /* a message that waits for its receive */
#define REMOTE (FI_REMOTE_READ | FI_REMOTE_WRITE)

#define CTX(number) ((void *) (uintptr_t) (number))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EACH(type, name, ...) for (type name##s[] = {__VA_ARGS__}, *name##_at = name##s, name; \
				   name##_at < name##s + COUNT(name##s) && (name = *name##_at, true); name##_at++)

/* main.c: cases and checks. A check that fails ends the process. */

void add_case(const char *name, void (*run)(void));
#define CASE(name) \
	static void name(void); \
	__attribute__((constructor)) static void add_##name(void) { add_case(#name, name); } \
	static void name(void)

void equal(const char *file, int line, const char *what, int64_t got, int64_t want);
#define EQ(got, want) equal(__FILE__, __LINE__, #got, (int64_t) (got), (int64_t) (want))
#define CHECK(condition) equal(__FILE__, __LINE__, #condition, !!(condition), true)
#define OK(call) equal(__FILE__, __LINE__, #call, call, 0)
#define SAME(got, want, len) OK(memcmp(got, want, len))

/* UNTIL drives progress until a condition holds. Its deadline only turns a hang into a report. */
#define UNTIL(condition) for (time_t deadline = time(NULL) + 30; !(condition); progress()) \
	equal(__FILE__, __LINE__, "in time: " #condition, time(NULL) < deadline, true)

/* These buffers are freed when the case ends. One more zero follows each, to show a write past the end. */
char *zeros(size_t len);
char *pattern(size_t len); /* different at each call */

void capture_log(const char *level); /* FI_LOG_LEVEL, or NULL to unset it; call this before libfabric */
bool logged(const char *text);

/* node.c: endpoints and their completions. */

struct setup {
	uint64_t caps, tx_flags, rx_flags, bind_flags;
	int mr_mode;
	enum fi_cq_format format; /* FI_CQ_FORMAT_TAGGED by default */
	enum fi_wait_obj wait;
	enum fi_av_type av_type;
	const char *host, *port;
	bool disabled; /* the case binds more, and calls fi_enable */
};

/* A node is an endpoint in a domain of its own. Every node's AV has every node, under the same addr. */
struct node {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *tx, *rx;
	struct fid_ep *ep;
	fi_addr_t addr;
	bool idle; /* progress makes no call on it */
};

struct fi_info *weft_hints(void);
struct node *open_node(struct setup setup);
#define NODE(...) open_node((struct setup) {__VA_ARGS__})
fi_addr_t introduce(const void *name); /* inserts an address in every AV */
void close_endpoint(struct node *n);
void close_later(struct fid *fid); /* when the case ends, after the endpoints */
void close_all(void);
struct fid_mr *region(struct node *n, void *buf, size_t len, uint64_t access, uint64_t key);

/* The provider promises no order of completions, so these wait for the entry with a context, and keep others for later calls. */
typedef struct fi_cq_err_entry entry;
entry ended(struct fid_cq *cq, uintptr_t context);
entry done(struct fid_cq *cq, uintptr_t context);
entry failed(struct fid_cq *cq, uintptr_t context, int err);
bool empty(struct fid_cq *cq);
void progress(void);

/* Tagged messages, whose context is their tag. */
void post_send(struct node *from, fi_addr_t to, uint64_t tag, const void *buf, size_t len);
void post_recv(struct node *n, fi_addr_t from, uint64_t tag, void *buf, size_t len);
ssize_t send_with(struct node *from, fi_addr_t to, uint64_t tag, const void *buf, size_t len, uint64_t flags);
ssize_t recv_with(struct node *n, fi_addr_t from, uint64_t tag, void *buf, size_t len, uint64_t flags);
void settle(struct node *from, struct node *to); /* sends a message, so that all earlier ones have arrived */

/* peers.c */
void run_child(void);

#endif
