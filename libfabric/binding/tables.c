//go:build linux && libfabric

/* libfabric's tables of functions. Most entries are functions that Go exports. */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>

#include "_cgo_export.h"

struct fi_provider *weft_provider;

const char *weft_parameter(const char *name)
{
	char *value = NULL;

	fi_param_get(weft_provider, name, &value);
	return value;
}

void weft_log(enum fi_log_level level, const char *line)
{
	fi_log(weft_provider, level, FI_LOG_CORE, "weft", 0, "%s", line);
}

/* A context, or the condition of a wait, can be any number, and Go must not take it for a pointer. */

#define OPEN(name, parent, attr, opened) \
	static int name(struct parent *on, struct attr *settings, struct opened **out, void *context) \
	{ \
		return weft_##name(on, settings, out, (uintptr_t) context); \
	}

OPEN(domain, fid_fabric, fi_info, fid_domain)
OPEN(eq_open, fid_fabric, fi_eq_attr, fid_eq)
OPEN(av_open, fid_domain, fi_av_attr, fid_av)
OPEN(cq_open, fid_domain, fi_cq_attr, fid_cq)
OPEN(cntr_open, fid_domain, fi_cntr_attr, fid_cntr)
OPEN(endpoint, fid_domain, fi_info, fid_ep)

static int mr_regv(struct fid *domain, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset, uint64_t key,
		   uint64_t flags, struct fid_mr **mr, void *context)
{
	struct fi_mr_attr attr = {.mr_iov = iov, .iov_count = count, .access = access, .offset = offset, .requested_key = key, .context = context};

	return weft_mr_regattr(domain, &attr, flags, mr);
}

static int mr_reg(struct fid *domain, const void *buf, size_t len, uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
		  struct fid_mr **mr, void *context)
{
	return mr_regv(domain, &(struct iovec) {(void *) buf, len}, 1, access, offset, key, flags, mr, context);
}

static int av_insert(struct fid_av *av, const void *addr, size_t count, fi_addr_t *out, uint64_t flags, void *context)
{
	return weft_av_insert(av, addr, count, out, flags, flags & FI_SYNC_ERR ? context : NULL);
}

static int av_insertsym(struct fid_av *av, const char *node, size_t nodes, const char *service, size_t services, fi_addr_t *out,
			uint64_t flags, void *context)
{
	return weft_av_insertsym(av, node, nodes, service, services, out, flags, flags & FI_SYNC_ERR ? context : NULL);
}

static int av_insertsvc(struct fid_av *av, const char *node, const char *service, fi_addr_t *out, uint64_t flags, void *context)
{
	return av_insertsym(av, node, 1, service, 1, out, flags, context);
}

static ssize_t cancel(fid_t ep, void *context)
{
	return weft_cancel(ep, (uintptr_t) context);
}

static ssize_t cq_read(struct fid_cq *cq, void *buf, size_t count)
{
	return weft_cq_readfrom(cq, buf, count, NULL);
}

/* A threshold is only a hint, so the wait ends with the first entry. */
static ssize_t cq_sreadfrom(struct fid_cq *cq, void *buf, size_t count, fi_addr_t *sources, const void *threshold, int timeout)
{
	return weft_cq_wait(cq, buf, count, sources, timeout);
}

static ssize_t cq_sread(struct fid_cq *cq, void *buf, size_t count, const void *threshold, int timeout)
{
	return weft_cq_wait(cq, buf, count, NULL, timeout);
}

/* The provider has no events of its own, and a program cannot write an error. */
static ssize_t eq_readerr(struct fid_eq *eq, struct fi_eq_err_entry *entry, uint64_t flags)
{
	return -FI_EAGAIN;
}

/* The calls that return text stay in C, so that they work in a forked child too. */

static const char *copy_text(const char *text, char *buf, size_t len)
{
	if (!buf || !len)
		return text;
	snprintf(buf, len, "%s", text);
	return buf;
}

static const char *cq_strerror(struct fid_cq *cq, int prov_errno, const void *err_data, char *buf, size_t len)
{
	return copy_text(prov_errno < 0 && err_data ? err_data : fi_strerror(abs(prov_errno)), buf, len);
}

static const char *eq_strerror(struct fid_eq *eq, int prov_errno, const void *err_data, char *buf, size_t len)
{
	return copy_text(fi_strerror(prov_errno), buf, len);
}

static const char *av_straddr(struct fid_av *av, const void *addr, char *buf, size_t *len)
{
	const struct sockaddr_in *in = addr;
	const struct sockaddr_in6 *in6 = addr;
	char host[INET6_ADDRSTRLEN] = "";
	int v4 = in->sin_family == AF_INET;

	inet_ntop(in->sin_family, v4 ? (const void *) &in->sin_addr : &in6->sin6_addr, host, sizeof host);
	*len = 1 + snprintf(buf, *len, v4 ? "fi_sockaddr_in://%s:%u" : "fi_sockaddr_in6://[%s]:%u", host, ntohs(in->sin_port));
	return buf;
}

static struct fi_ops fid_ops = {.close = weft_close, .bind = weft_bind, .control = weft_control};
static struct fi_ops_fabric fabric_ops = {.domain = domain, .eq_open = eq_open, .trywait = weft_trywait};
static struct fi_ops_domain domain_ops = {
	.av_open = av_open, .cq_open = cq_open, .endpoint = endpoint, .cntr_open = cntr_open,
	.poll_open = weft_poll_open, .query_atomic = weft_query_atomic,
};
static struct fi_ops_mr mr_ops = {.reg = mr_reg, .regv = mr_regv, .regattr = weft_mr_regattr};
static struct fi_ops_av av_ops = {
	.insert = av_insert, .insertsvc = av_insertsvc, .insertsym = av_insertsym, .remove = weft_av_remove,
	.lookup = weft_av_lookup, .straddr = av_straddr,
};
static struct fi_ops_ep ep_ops = {.cancel = cancel, .getopt = weft_getopt, .setopt = weft_setopt};
static struct fi_ops_cm cm_ops = {.setname = weft_setname, .getname = weft_getname};
static struct fi_ops_collective collective_ops;
static struct fi_ops_cq cq_ops = {
	.read = cq_read, .readfrom = weft_cq_readfrom, .readerr = weft_cq_readerr, .sread = cq_sread,
	.sreadfrom = cq_sreadfrom, .signal = weft_cq_signal, .strerror = cq_strerror,
};
static struct fi_ops_eq eq_ops = {
	.read = weft_eq_read, .readerr = eq_readerr, .write = weft_eq_write, .sread = weft_eq_sread, .strerror = eq_strerror,
};
static struct fi_ops_cntr cntr_ops = {
	.read = weft_cntr_read, .readerr = weft_cntr_readerr, .add = weft_cntr_add, .set = weft_cntr_set, .wait = weft_cntr_wait,
	.adderr = weft_cntr_adderr, .seterr = weft_cntr_seterr,
};
static struct fi_ops_poll poll_ops = {.poll = weft_poll, .poll_add = weft_poll_add, .poll_del = weft_poll_del};

/* Each table is its size and then functions. One that takes no arguments and returns an ssize_t can stand in for any of them that returns
 * a number, in every calling convention of Linux. */
typedef ssize_t (*refusal)(void);

#define TABLE(ops) {&ops, sizeof ops}
static const struct {
	void *ops;
	size_t size;
} tables[] = {
	TABLE(fid_ops), TABLE(fabric_ops), TABLE(domain_ops), TABLE(mr_ops), TABLE(av_ops), TABLE(ep_ops), TABLE(cm_ops),
	TABLE(collective_ops), TABLE(cq_ops), TABLE(eq_ops), TABLE(cntr_ops), TABLE(poll_ops), TABLE(weft_msg_ops),
	TABLE(weft_tagged_ops), TABLE(weft_rma_ops), TABLE(weft_atomic_ops),
};

/* fill puts a refusal in the entries that are empty, or in all. */
static void fill(refusal with, int all)
{
	for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
		char *ops = tables[i].ops;
		refusal entry;

		memcpy(ops, &tables[i].size, sizeof(size_t));
		for (size_t at = sizeof(size_t); at < tables[i].size; at += sizeof entry) {
			memcpy(&entry, ops + at, sizeof entry);
			if (all || !entry)
				memcpy(ops + at, &with, sizeof with);
		}
	}
}

static ssize_t not_supported(void)
{
	return -FI_ENOSYS;
}

static int forked;

static ssize_t in_forked_child(void)
{
	FI_WARN_ONCE(weft_provider, FI_LOG_CORE, "a child cannot use the provider after fork, unless it calls exec\n");
	return -FI_EOPBADSTATE;
}

/* A forked child has none of Go's threads, so a call into Go could wait for ever. */
static void refuse_child(void)
{
	forked = 1;
	fill(in_forked_child, 1);
	av_ops.straddr = av_straddr;
	cq_ops.strerror = cq_strerror;
	eq_ops.strerror = eq_strerror;
	fid_ops.tostr = NULL;
}

/* The loader calls these two. */

void weft_start(struct fi_provider *provider)
{
	weft_provider = provider;
	fill(not_supported, 0);
	fid_ops.tostr = NULL; /* libfabric then describes the object itself */
	pthread_atfork(NULL, NULL, refuse_child);
	weft_init();
}

int weft_open_fabric(struct fid_fabric **fabric, void *context)
{
	return forked ? in_forked_child() : weft_fabric(fabric, (uintptr_t) context);
}

struct weft_object *weft_new_object(size_t fclass, uintptr_t context)
{
	struct weft_object *o = calloc(1, sizeof *o);

	if (!o)
		return NULL;
	switch (fclass) {
	case FI_CLASS_FABRIC:
		o->fabric.ops = &fabric_ops;
		break;
	case FI_CLASS_DOMAIN:
		o->domain = (struct fid_domain) {.ops = &domain_ops, .mr = &mr_ops};
		break;
	case FI_CLASS_AV:
		o->av.ops = &av_ops;
		break;
	case FI_CLASS_EP:
		o->ep = (struct fid_ep) {.ops = &ep_ops, .cm = &cm_ops, .msg = &weft_msg_ops, .tagged = &weft_tagged_ops,
					 .rma = &weft_rma_ops, .atomic = &weft_atomic_ops, .collective = &collective_ops};
		break;
	case FI_CLASS_CQ:
		o->cq.ops = &cq_ops;
		break;
	case FI_CLASS_EQ:
		o->eq.ops = &eq_ops;
		break;
	case FI_CLASS_CNTR:
		o->cntr.ops = &cntr_ops;
		break;
	case FI_CLASS_POLL:
		o->poll.ops = &poll_ops;
		break;
	}
	o->fid = (struct fid) {.fclass = fclass, .context = (void *) context, .ops = &fid_ops};
	return o;
}
