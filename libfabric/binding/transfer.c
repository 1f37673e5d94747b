//go:build linux && libfabric

/* The many forms of the calls that transfer data. Each fills in a weft_request, for one of four functions in Go. */
#include "_cgo_export.h"

#define REQUEST(kind_, flags_, ...) \
	(&(struct weft_request) {.ep = (struct weft_object *) ep, .kind = (kind_), .flags = (flags_), __VA_ARGS__})
#define BUF .buf = buf, .len = len
#define IOV(iov_, count) .iov = (const struct iovec *) (iov_), .iov_count = (count)
#define PEER .addr = addr, .context = (uintptr_t) context
#define MSG IOV(msg->msg_iov, msg->iov_count), .addr = msg->addr, .context = (uintptr_t) msg->context, .data = msg->data

#define DEFAULTS WEFT_USE_DEFAULTS
#define DATA FI_REMOTE_CQ_DATA
#define INJECT (FI_INJECT | WEFT_SILENT)
#define GIVEN (flags & (WEFT_USE_DEFAULTS - 1))

/* A call into Go costs about as much as a short message does. So a short receive is kept here if it may be, until the domain's next call.
 * Whatever is not plain goes to Go, which checks it. This is inlined so that the fields are stored straight to the ring. */
static inline __attribute__((always_inline)) int defer(struct weft_request r)
{
	struct weft_deferred *d = r.ep->deferred;
	int room;

	if (r.iov && r.iov_count == 1)
		r.buf = r.iov->iov_base, r.len = r.iov->iov_len, r.iov = NULL;
	if (!(r.kind & r.ep->defers) || r.iov || r.len > WEFT_INJECT_SIZE || (r.len && !r.buf) || r.flags & ~(DEFAULTS | FI_COMPLETION) ||
	    r.tag & ~WEFT_TAG_BITS)
		return 0;
	if (__atomic_test_and_set(&d->adding, __ATOMIC_ACQUIRE))
		return 0;
	room = d->added - __atomic_load_n(&d->taken, __ATOMIC_ACQUIRE) < WEFT_DEFERRED;
	if (room) {
		d->ring[d->added % WEFT_DEFERRED] = r;
		__atomic_store_n(&d->added, d->added + 1, __ATOMIC_RELEASE);
	}
	__atomic_clear(&d->adding, __ATOMIC_RELEASE);
	return room;
}

#define RECEIVE(request) (defer(*request) ? 0 : weft_receive(request))

#define SEND(flags, ...) weft_send(REQUEST(FI_MSG | FI_SEND, flags, __VA_ARGS__))
#define RECV(flags, ...) RECEIVE(REQUEST(FI_MSG | FI_RECV, flags, __VA_ARGS__))

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t addr, void *context)
{
	return RECV(DEFAULTS, BUF, PEER);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t addr, void *context)
{
	return RECV(DEFAULTS, IOV(iov, count), PEER);
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return RECV(GIVEN, MSG);
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t addr, void *context)
{
	return SEND(DEFAULTS, BUF, PEER);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t addr, void *context)
{
	return SEND(DEFAULTS, IOV(iov, count), PEER);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return SEND(GIVEN, MSG);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr)
{
	return SEND(INJECT, BUF, .addr = addr);
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc, uint64_t data, fi_addr_t addr, void *context)
{
	return SEND(DEFAULTS | DATA, BUF, PEER, .data = data);
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data, fi_addr_t addr)
{
	return SEND(INJECT | DATA, BUF, .addr = addr, .data = data);
}

struct fi_ops_msg weft_msg_ops = {
	.recv = msg_recv, .recvv = msg_recvv, .recvmsg = msg_recvmsg, .send = msg_send, .sendv = msg_sendv, .sendmsg = msg_sendmsg,
	.inject = msg_inject, .senddata = msg_senddata, .injectdata = msg_injectdata,
};

#define TSEND(flags, tag_, ...) weft_send(REQUEST(FI_TAGGED | FI_SEND, flags, .tag = (tag_), __VA_ARGS__))
#define TRECV(flags, tag_, ...) RECEIVE(REQUEST(FI_TAGGED | FI_RECV, flags, .tag = (tag_), __VA_ARGS__))

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t tag, uint64_t ignore,
			   void *context)
{
	return TRECV(DEFAULTS, tag, .ignore = ignore, BUF, PEER);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t addr, uint64_t tag,
			    uint64_t ignore, void *context)
{
	return TRECV(DEFAULTS, tag, .ignore = ignore, IOV(iov, count), PEER);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return TRECV(GIVEN, msg->tag, .ignore = msg->ignore, MSG);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t tag, void *context)
{
	return TSEND(DEFAULTS, tag, BUF, PEER);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t addr, uint64_t tag,
			    void *context)
{
	return TSEND(DEFAULTS, tag, IOV(iov, count), PEER);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return TSEND(GIVEN, msg->tag, MSG);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr, uint64_t tag)
{
	return TSEND(INJECT, tag, BUF, .addr = addr);
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc, uint64_t data, fi_addr_t addr, uint64_t tag,
			       void *context)
{
	return TSEND(DEFAULTS | DATA, tag, BUF, PEER, .data = data);
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data, fi_addr_t addr, uint64_t tag)
{
	return TSEND(INJECT | DATA, tag, BUF, .addr = addr, .data = data);
}

struct fi_ops_tagged weft_tagged_ops = {
	.recv = tagged_recv, .recvv = tagged_recvv, .recvmsg = tagged_recvmsg, .send = tagged_send, .sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg, .inject = tagged_inject, .senddata = tagged_senddata, .injectdata = tagged_injectdata,
};

/* The forms without a length for the target take that of the local buffers. */
#define TARGET (&(struct fi_rma_iov) {.addr = offset, .len = SSIZE_MAX, .key = key})
#define READ(target, flags, ...) weft_access(REQUEST(FI_RMA | FI_READ, flags, __VA_ARGS__), target)
#define WRITE(target, flags, ...) weft_access(REQUEST(FI_RMA | FI_WRITE, flags, __VA_ARGS__), target)

static ssize_t rma_read(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t offset, uint64_t key, void *context)
{
	return READ(TARGET, DEFAULTS, BUF, PEER);
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t addr, uint64_t offset,
			 uint64_t key, void *context)
{
	return READ(TARGET, DEFAULTS, IOV(iov, count), PEER);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return msg->rma_iov_count != 1 ? -FI_EINVAL : READ(msg->rma_iov, GIVEN, MSG);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t offset, uint64_t key,
			 void *context)
{
	return WRITE(TARGET, DEFAULTS, BUF, PEER);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count, fi_addr_t addr, uint64_t offset,
			  uint64_t key, void *context)
{
	return WRITE(TARGET, DEFAULTS, IOV(iov, count), PEER);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return msg->rma_iov_count != 1 ? -FI_EINVAL : WRITE(msg->rma_iov, GIVEN, MSG);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr, uint64_t offset, uint64_t key)
{
	return WRITE(TARGET, INJECT, BUF, .addr = addr);
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buf, size_t len, void *desc, uint64_t data, fi_addr_t addr, uint64_t offset,
			     uint64_t key, void *context)
{
	return WRITE(TARGET, DEFAULTS | DATA, BUF, PEER, .data = data);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data, fi_addr_t addr, uint64_t offset, uint64_t key)
{
	return WRITE(TARGET, INJECT | DATA, BUF, .addr = addr, .data = data);
}

struct fi_ops_rma weft_rma_ops = {
	.read = rma_read, .readv = rma_readv, .readmsg = rma_readmsg, .write = rma_write, .writev = rma_writev, .writemsg = rma_writemsg,
	.inject = rma_inject, .writedata = rma_writedata, .injectdata = rma_injectdata,
};

#define ONE(buf) (&(struct fi_ioc) {(void *) (buf), len})
#define AT .target = {.addr = offset, .count = SSIZE_MAX, .key = key}, .datatype = datatype, .op = op
#define AT_MSG .target = *msg->rma_iov, .datatype = msg->datatype, .op = msg->op
#define FETCH(iov, count) .form = FI_FETCH_ATOMIC, .result = (iov), .result_count = (count)
#define COMPARE(iov, count, results, result_count_) \
	.form = FI_COMPARE_ATOMIC, .compare = (iov), .compare_count = (count), .result = (results), .result_count = (result_count_)
#define ARRAYS(...) (&(struct weft_atomic) {__VA_ARGS__})
#define UPDATE(arrays, flags, ...) weft_atomic(REQUEST(FI_ATOMIC | FI_WRITE, flags, __VA_ARGS__), arrays)
#define FETCHING(arrays, flags, ...) weft_atomic(REQUEST(FI_ATOMIC | FI_READ, flags, __VA_ARGS__), arrays)

static ssize_t atomic_write(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t offset, uint64_t key,
			    enum fi_datatype datatype, enum fi_op op, void *context)
{
	return UPDATE(ARRAYS(AT), DEFAULTS, BUF, PEER);
}

static ssize_t atomic_writev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count, fi_addr_t addr, uint64_t offset,
			     uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return UPDATE(ARRAYS(AT), DEFAULTS, IOV(iov, count), PEER);
}

static ssize_t atomic_writemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return msg->rma_iov_count != 1 ? -FI_EINVAL : UPDATE(ARRAYS(AT_MSG), GIVEN, MSG);
}

static ssize_t atomic_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr, uint64_t offset, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op)
{
	return UPDATE(ARRAYS(AT), INJECT, BUF, .addr = addr);
}

static ssize_t atomic_readwrite(struct fid_ep *ep, const void *buf, size_t len, void *desc, void *result, void *result_desc, fi_addr_t addr,
				uint64_t offset, uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return FETCHING(ARRAYS(AT, FETCH(ONE(result), 1)), DEFAULTS, BUF, PEER);
}

static ssize_t atomic_readwritev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count, struct fi_ioc *resultv,
				 void **result_desc, size_t results, fi_addr_t addr, uint64_t offset, uint64_t key,
				 enum fi_datatype datatype, enum fi_op op, void *context)
{
	return FETCHING(ARRAYS(AT, FETCH(resultv, results)), DEFAULTS, IOV(iov, count), PEER);
}

static ssize_t atomic_readwritemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg, struct fi_ioc *resultv, void **result_desc,
				   size_t results, uint64_t flags)
{
	return msg->rma_iov_count != 1 ? -FI_EINVAL : FETCHING(ARRAYS(AT_MSG, FETCH(resultv, results)), GIVEN, MSG);
}

static ssize_t atomic_compwrite(struct fid_ep *ep, const void *buf, size_t len, void *desc, const void *compare, void *compare_desc,
				void *result, void *result_desc, fi_addr_t addr, uint64_t offset, uint64_t key, enum fi_datatype datatype,
				enum fi_op op, void *context)
{
	return FETCHING(ARRAYS(AT, COMPARE(ONE(compare), 1, ONE(result), 1)), DEFAULTS, BUF, PEER);
}

static ssize_t atomic_compwritev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count, const struct fi_ioc *comparev,
				 void **compare_desc, size_t compares, struct fi_ioc *resultv, void **result_desc, size_t results,
				 fi_addr_t addr, uint64_t offset, uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return FETCHING(ARRAYS(AT, COMPARE(comparev, compares, resultv, results)), DEFAULTS, IOV(iov, count), PEER);
}

static ssize_t atomic_compwritemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg, const struct fi_ioc *comparev, void **compare_desc,
				   size_t compares, struct fi_ioc *resultv, void **result_desc, size_t results, uint64_t flags)
{
	return msg->rma_iov_count != 1 ? -FI_EINVAL : FETCHING(ARRAYS(AT_MSG, COMPARE(comparev, compares, resultv, results)), GIVEN, MSG);
}

struct fi_ops_atomic weft_atomic_ops = {
	.write = atomic_write, .writev = atomic_writev, .writemsg = atomic_writemsg, .inject = atomic_inject,
	.readwrite = atomic_readwrite, .readwritev = atomic_readwritev, .readwritemsg = atomic_readwritemsg,
	.compwrite = atomic_compwrite, .compwritev = atomic_compwritev, .compwritemsg = atomic_compwritemsg,
	.writevalid = weft_atomic_valid, .readwritevalid = weft_fetch_valid, .compwritevalid = weft_compare_valid,
};
