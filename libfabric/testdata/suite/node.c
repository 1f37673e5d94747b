#include "suite.h"

#include <sched.h>

static struct node nodes[32];
static struct sockaddr_in6 names[32]; /* or sockaddr_in */
static struct fid *others[32];
static size_t node_count, name_count, other_count;

struct fi_info *weft_hints(void)
{
	struct fi_info *hints = fi_allocinfo();

	hints->fabric_attr->prov_name = strdup("weft");
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->data_progress = getenv("SUITE_AUTO_PROGRESS") ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
	return hints;
}

fi_addr_t introduce(const void *name)
{
	bool v4 = ((const struct sockaddr *) name)->sa_family == AF_INET;
	fi_addr_t addr = FI_ADDR_NOTAVAIL;

	memcpy(&names[name_count], name, v4 ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6));
	for (size_t i = 0; i < node_count; i++) {
		EQ(fi_av_insert(nodes[i].av, name, 1, &addr, 0, NULL), 1);
		EQ(addr, name_count);
	}
	return name_count++;
}

struct node *open_node(struct setup s)
{
	struct node *n = &nodes[node_count++];
	struct fi_info *hints = weft_hints();
	struct fi_cq_attr cq = {.format = s.format ? s.format : FI_CQ_FORMAT_TAGGED, .wait_obj = s.wait};
	struct sockaddr_in6 name;

	hints->caps = s.caps;
	hints->tx_attr->op_flags = s.tx_flags;
	hints->rx_attr->op_flags = s.rx_flags;
	hints->domain_attr->mr_mode = s.mr_mode;
	OK(fi_getinfo(API, s.host, s.port, s.host ? FI_SOURCE : 0, hints, &n->info));
	fi_freeinfo(hints);
	OK(fi_fabric(n->info->fabric_attr, &n->fabric, NULL));
	OK(fi_domain(n->fabric, n->info, &n->domain, NULL));
	OK(fi_av_open(n->domain, &(struct fi_av_attr) {.type = s.av_type}, &n->av, NULL));
	OK(fi_cq_open(n->domain, &cq, &n->tx, &n->tx));
	OK(fi_cq_open(n->domain, &cq, &n->rx, &n->rx));
	OK(fi_endpoint(n->domain, n->info, &n->ep, NULL));
	OK(fi_ep_bind(n->ep, &n->av->fid, 0));
	OK(fi_ep_bind(n->ep, &n->tx->fid, FI_TRANSMIT | s.bind_flags));
	OK(fi_ep_bind(n->ep, &n->rx->fid, FI_RECV | s.bind_flags));
	if (!s.disabled)
		OK(fi_enable(n->ep));
	for (size_t i = 0; i < name_count; i++)
		EQ(fi_av_insert(n->av, &names[i], 1, &n->addr, 0, NULL), 1);
	OK(fi_getname(&n->ep->fid, &name, &(size_t) {sizeof name}));
	n->addr = introduce(&name);
	return n;
}

void close_endpoint(struct node *n)
{
	if (n->ep)
		OK(fi_close(&n->ep->fid));
	n->ep = NULL;
}

void close_later(struct fid *fid)
{
	others[other_count++] = fid;
}

void close_all(void)
{
	for (size_t i = 0; i < node_count; i++)
		close_endpoint(&nodes[i]);
	while (other_count)
		OK(fi_close(others[--other_count]));
	while (node_count) {
		struct node *n = &nodes[--node_count];
		struct fid *fids[] = {&n->tx->fid, &n->rx->fid, &n->av->fid, &n->domain->fid, &n->fabric->fid};

		for (size_t i = 0; i < COUNT(fids); i++)
			OK(fi_close(fids[i]));
		fi_freeinfo(n->info);
		*n = (struct node) {0};
	}
	name_count = 0;
}

struct fid_mr *region(struct node *n, void *buf, size_t len, uint64_t access, uint64_t key)
{
	struct fid_mr *mr;

	OK(fi_mr_reg(n->domain, buf, len, access, 0, key, 0, &mr, NULL));
	close_later(&mr->fid);
	return mr;
}

void progress(void)
{
	for (size_t i = 0; i < node_count; i++)
		if (!nodes[i].idle)
			fi_cq_read(nodes[i].tx, NULL, 0);
	sched_yield();
}

/* The entries that were read while the case waited for another. */
static struct {
	struct fid_cq *cq;
	entry entry;
} kept[256];
static size_t kept_count;

static void read_entry(struct fid_cq *cq)
{
	entry e = {0}; /* it starts as an entry of every format does */
	ssize_t n = fi_cq_read(cq, &e, 1);

	if (n == -FI_EAGAIN)
		return;
	EQ(n == -FI_EAVAIL ? fi_cq_readerr(cq, &e, 0) : n, 1);
	EQ(e.err != 0, n == -FI_EAVAIL);
	kept[kept_count].cq = cq;
	kept[kept_count++].entry = e;
}

static bool take_entry(struct fid_cq *cq, uintptr_t context, entry *e)
{
	read_entry(cq);
	for (size_t i = 0; i < kept_count; i++) {
		if (kept[i].cq == cq && kept[i].entry.op_context == CTX(context)) {
			*e = kept[i].entry;
			memmove(&kept[i], &kept[i + 1], (--kept_count - i) * sizeof *kept);
			return true;
		}
	}
	return false;
}

entry ended(struct fid_cq *cq, uintptr_t context)
{
	entry e;

	UNTIL(take_entry(cq, context, &e));
	return e;
}

entry failed(struct fid_cq *cq, uintptr_t context, int err)
{
	entry e = ended(cq, context);

	EQ(e.err, err);
	return e;
}

entry done(struct fid_cq *cq, uintptr_t context)
{
	return failed(cq, context, 0);
}

bool empty(struct fid_cq *cq)
{
	progress();
	read_entry(cq);
	for (size_t i = 0; i < kept_count; i++)
		if (kept[i].cq == cq)
			return false;
	return true;
}

void post_send(struct node *from, fi_addr_t to, uint64_t tag, const void *buf, size_t len)
{
	OK(fi_tsend(from->ep, buf, len, NULL, to, tag, CTX(tag)));
}

void post_recv(struct node *n, fi_addr_t from, uint64_t tag, void *buf, size_t len)
{
	OK(fi_trecv(n->ep, buf, len, NULL, from, tag, 0, CTX(tag)));
}

#define TAGGED(peer) (&(struct fi_msg_tagged) { \
	.msg_iov = &(struct iovec) {(void *) buf, len}, .iov_count = 1, .addr = peer, .tag = tag, .context = CTX(tag)})

ssize_t send_with(struct node *from, fi_addr_t to, uint64_t tag, const void *buf, size_t len, uint64_t flags)
{
	return fi_tsendmsg(from->ep, TAGGED(to), flags);
}

ssize_t recv_with(struct node *n, fi_addr_t from, uint64_t tag, void *buf, size_t len, uint64_t flags)
{
	return fi_trecvmsg(n->ep, TAGGED(from), flags);
}

void settle(struct node *from, struct node *to)
{
	const uint64_t tag = 0x5e771e;

	OK(send_with(from, to->addr, tag, NULL, 0, FI_COMPLETION));
	OK(recv_with(to, FI_ADDR_UNSPEC, tag, NULL, 0, FI_COMPLETION));
	done(to->rx, tag);
	done(from->tx, tag);
}
