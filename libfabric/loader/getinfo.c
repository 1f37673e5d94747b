#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "../binding/sizes.h"
#include "loader.h"

#define MESSAGES (FI_MSG | FI_TAGGED)
#define MEMORY (FI_RMA | FI_ATOMIC)
#define TARGET (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define TX_CAPS (MESSAGES | MEMORY | FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS (MESSAGES | MEMORY | FI_RECV | TARGET | FI_DIRECTED_RECV | FI_SOURCE | FI_MULTI_RECV | FI_RMA_EVENT)
#define DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)

#define TX_FLAGS (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define RX_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* All but that a read or a write follows a send: a large message waits for its receive, and holds up nothing. */
#define ORDER (FI_ORDER_SAS | FI_ORDER_SAR | FI_ORDER_SAW | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | \
	       FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | \
	       FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Nothing is sized by these. Programs size their own arrays by a queue's size, so they get the greatest only by asking. */
#define QUEUE_SIZE 16384
#define MAX_QUEUE_SIZE (1 << 20)
#define OBJECTS 1024

#define SOCKADDR_IP 17 /* FI_SOCKADDR_IP, which older headers lack: either family */

static const struct fi_tx_attr tx_offer = {
	.caps = CAPS, .op_flags = TX_FLAGS, .msg_order = ORDER, .inject_size = WEFT_INJECT_SIZE, .size = MAX_QUEUE_SIZE,
	.iov_limit = WEFT_IOV_LIMIT, .rma_iov_limit = 1,
};
static const struct fi_rx_attr rx_offer = {
	.caps = CAPS, .op_flags = RX_FLAGS, .msg_order = ORDER, .size = MAX_QUEUE_SIZE, .iov_limit = WEFT_IOV_LIMIT,
};
static const struct fi_ep_attr ep_offer = {
	.type = FI_EP_RDM, .protocol_version = 1, .max_msg_size = SSIZE_MAX, .max_order_raw_size = SSIZE_MAX,
	.max_order_war_size = SSIZE_MAX, .max_order_waw_size = SSIZE_MAX, .mem_tag_format = WEFT_TAG_BITS, .tx_ctx_cnt = 1, .rx_ctx_cnt = 1,
};
static const struct fi_domain_attr domain_offer = {
	.caps = DOMAIN_CAPS, .mr_key_size = 8, .cq_data_size = 8, .cq_cnt = OBJECTS, .ep_cnt = OBJECTS, .tx_ctx_cnt = OBJECTS,
	.rx_ctx_cnt = OBJECTS, .max_ep_tx_ctx = 1, .max_ep_rx_ctx = 1, .cntr_cnt = OBJECTS, .mr_iov_limit = WEFT_IOV_LIMIT,
	.max_err_data = WEFT_ERR_DATA, .mr_cnt = 1 << 20,
};

/* Each field that is a set of bits or a limit, for checking it against the hints and for offering it. */
#define FIELDS(BITS, LIMIT) \
	BITS(tx, caps) BITS(tx, op_flags) BITS(tx, msg_order) BITS(tx, comp_order) \
	LIMIT(tx, inject_size) LIMIT(tx, size) LIMIT(tx, iov_limit) LIMIT(tx, rma_iov_limit) \
	BITS(rx, caps) BITS(rx, op_flags) BITS(rx, msg_order) BITS(rx, comp_order) LIMIT(rx, size) LIMIT(rx, iov_limit) \
	BITS(ep, protocol) BITS(ep, mem_tag_format) LIMIT(ep, protocol_version) LIMIT(ep, max_msg_size) LIMIT(ep, max_order_raw_size) \
	LIMIT(ep, max_order_war_size) LIMIT(ep, max_order_waw_size) LIMIT(ep, tx_ctx_cnt) LIMIT(ep, rx_ctx_cnt) LIMIT(ep, auth_key_size) \
	BITS(domain, caps) LIMIT(domain, mr_key_size) LIMIT(domain, cq_data_size) LIMIT(domain, cq_cnt) LIMIT(domain, ep_cnt) \
	LIMIT(domain, tx_ctx_cnt) LIMIT(domain, rx_ctx_cnt) LIMIT(domain, max_ep_tx_ctx) LIMIT(domain, max_ep_rx_ctx) \
	LIMIT(domain, max_ep_stx_ctx) LIMIT(domain, max_ep_srx_ctx) LIMIT(domain, cntr_cnt) LIMIT(domain, mr_iov_limit) \
	LIMIT(domain, auth_key_size) LIMIT(domain, max_err_data) LIMIT(domain, mr_cnt)

#define HINT(attr, field) (hints->attr##_attr ? hints->attr##_attr->field : 0)

static bool other_name(const char *name)
{
	return name && strcmp(name, weft_provider.name);
}

/* unmet returns the name of a hint that the provider does not meet, or NULL. */
static const char *unmet(uint32_t version, const struct fi_info *hints)
{
#define CHECK_BITS(attr, field) if (HINT(attr, field) & ~attr##_offer.field) return #attr "_attr->" #field;
#define CHECK_LIMIT(attr, field) if (HINT(attr, field) > attr##_offer.field) return #attr "_attr->" #field;
	if (version < FI_VERSION(1, 5))
		return "a version before 1.5";
	if (HINT(ep, type) != FI_EP_UNSPEC && HINT(ep, type) != FI_EP_RDM)
		return "ep_attr->type";
	if (hints->caps & ~CAPS)
		return "caps";
	if (hints->addr_format > FI_SOCKADDR_IN6 && hints->addr_format != SOCKADDR_IP)
		return "addr_format";
	if (other_name(HINT(fabric, name)) || other_name(HINT(domain, name)))
		return "the name of the fabric or the domain";
	FIELDS(CHECK_BITS, CHECK_LIMIT)
	return NULL;
}

/* grant returns the capabilities for a request. Of a group of directions, naming none means all. */
static uint64_t grant(uint64_t caps)
{
	if (!caps)
		return CAPS;
	if (!(caps & (MESSAGES | MEMORY)))
		caps |= MESSAGES | MEMORY;
	if (caps & MESSAGES && !(caps & (FI_SEND | FI_RECV)))
		caps |= FI_SEND | FI_RECV;
	if (caps & MEMORY && !(caps & (FI_READ | FI_WRITE | TARGET)))
		caps |= FI_READ | FI_WRITE | TARGET;
	return caps | DOMAIN_CAPS | (caps & FI_RECV ? FI_MULTI_RECV : 0) | (caps & TARGET ? FI_RMA_EVENT : 0);
}

/* The provider needs no mode of registration. It takes FI_MR_PROV_KEY if it may, for the keys that it chooses are random and never reused. */
static int mr_mode(int allowed)
{
	if (allowed == WEFT_MR_BASIC || allowed == WEFT_MR_SCALABLE)
		return allowed;
	return allowed & (FI_MR_PROV_KEY | FI_MR_ALLOCATED);
}

static void offer(struct fi_info *info, const struct fi_info *hints)
{
#define OFFER(attr, field) info->attr##_attr->field = attr##_offer.field;
#define AS_ASKED(attr, field, otherwise) info->attr##_attr->field = HINT(attr, field) ? HINT(attr, field) : (otherwise)
	FIELDS(OFFER, OFFER)
	info->caps = grant(hints->caps ? hints->caps : HINT(tx, caps) | HINT(rx, caps));
	info->tx_attr->caps = info->caps & TX_CAPS;
	info->rx_attr->caps = info->caps & RX_CAPS;
	info->ep_attr->type = FI_EP_RDM;
	info->domain_attr->mr_mode = mr_mode(HINT(domain, mr_mode));
	info->domain_attr->resource_mgmt = FI_RM_ENABLED;
	AS_ASKED(tx, op_flags, 0);
	AS_ASKED(rx, op_flags, 0);
	AS_ASKED(tx, size, QUEUE_SIZE);
	AS_ASKED(rx, size, QUEUE_SIZE);
	AS_ASKED(ep, mem_tag_format, WEFT_TAG_BITS);
	AS_ASKED(domain, threading, FI_THREAD_SAFE);
	AS_ASKED(domain, control_progress, FI_PROGRESS_AUTO);
	AS_ASKED(domain, data_progress, FI_PROGRESS_MANUAL);
	AS_ASKED(domain, av_type, FI_AV_UNSPEC);
	info->domain_attr->name = strdup(weft_provider.name);
	info->fabric_attr->name = strdup(weft_provider.name);
}

/* set_address copies a socket address to an fi_info, if it is of the family, or that is still open. */
static int set_address(void **to, size_t *length, const struct sockaddr *from, size_t from_length, int *family)
{
	if (!from)
		return 0;
	if (from_length < sizeof(struct sockaddr_in) || (from->sa_family != AF_INET && from->sa_family != AF_INET6))
		return -FI_ENODATA;
	*length = from->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
	if (from_length < *length || (*family != AF_UNSPEC && *family != from->sa_family))
		return -FI_ENODATA;
	*family = from->sa_family;
	*to = malloc(*length);
	if (!*to)
		return -FI_ENOMEM;
	memcpy(*to, from, *length);
	return 0;
}

/* resolve prefers IPv4 where the family is open, as the default address does. */
static int resolve(void **to, size_t *length, const char *node, const char *service, uint64_t flags, int *family)
{
	struct addrinfo want = {.ai_family = *family, .ai_socktype = SOCK_STREAM}, *found, *best;
	int err;

	want.ai_flags = (flags & FI_SOURCE ? AI_PASSIVE : 0) | (flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0);
	if (getaddrinfo(node, service, &want, &found))
		return -FI_ENODATA;
	for (best = found; best->ai_family != AF_INET && best->ai_next;)
		best = best->ai_next;
	if (best->ai_family != AF_INET)
		best = found;
	err = set_address(to, length, best->ai_addr, best->ai_addrlen, family);
	freeaddrinfo(found);
	return err;
}

/* An address of all zeros leaves the choice to the endpoint. */
static int set_addresses(struct fi_info *info, const char *node, const char *service, uint64_t flags, const struct fi_info *hints)
{
	int family = hints->addr_format == FI_SOCKADDR_IN ? AF_INET : hints->addr_format == FI_SOCKADDR_IN6 ? AF_INET6 : AF_UNSPEC;
	bool named_source = (node || service) && flags & FI_SOURCE, named_destination = (node || service) && !named_source;
	int err = 0;

	if (!named_source)
		err = set_address(&info->src_addr, &info->src_addrlen, hints->src_addr, hints->src_addrlen, &family);
	if (!err && !named_destination)
		err = set_address(&info->dest_addr, &info->dest_addrlen, hints->dest_addr, hints->dest_addrlen, &family);
	if (!err && named_source)
		err = resolve(&info->src_addr, &info->src_addrlen, node, service, flags, &family);
	if (!err && named_destination)
		err = resolve(&info->dest_addr, &info->dest_addrlen, node, service, flags, &family);
	if (!err && !info->src_addr)
		err = resolve(&info->src_addr, &info->src_addrlen, NULL, "0", FI_SOURCE, &family);
	info->addr_format = hints->addr_format == FI_SOCKADDR ? FI_SOCKADDR : family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	return err;
}

/* What libfabric has added to fi_domain_attr since the oldest headers, with the release that has each field first. */
struct later_domain_attr {
	uint32_t tclass;
	size_t max_ep_auth_key;                      /* 1.20 */
	uint32_t max_group_id;                       /* 2.0 */
	uint64_t max_cntr_value, max_err_cntr_value; /* 2.5 */
};

static struct later_domain_attr *later(struct fi_domain_attr *attr)
{
	return (void *) ((char *) attr + offsetof(struct fi_domain_attr, tclass));
}

static bool wants_later_features(struct fi_domain_attr *hints)
{
	return hints && ((fi_version() >= FI_VERSION(1, 20) && later(hints)->max_ep_auth_key) ||
			 (fi_version() >= FI_VERSION(2, 0) && later(hints)->max_group_id));
}

int weft_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
		 struct fi_info **result)
{
	static const struct fi_info no_hints;
	struct fi_info *info;
	const char *hint;
	int err;

	hints = hints ? hints : &no_hints;
	hint = wants_later_features(hints->domain_attr) ? "authorization keys or groups" : unmet(version, hints);
	if (hint) {
		FI_INFO(&weft_provider, FI_LOG_CORE, "not supported: %s\n", hint);
		return -FI_ENODATA;
	}
	info = fi_allocinfo();
	if (!info)
		return -FI_ENOMEM;
	offer(info, hints);
	if (fi_version() >= FI_VERSION(2, 5))
		later(info->domain_attr)->max_cntr_value = later(info->domain_attr)->max_err_cntr_value = UINT64_MAX;
	err = info->domain_attr->name && info->fabric_attr->name ? set_addresses(info, node, service, flags, hints) : -FI_ENOMEM;
	if (err) {
		fi_freeinfo(info);
		return err;
	}
	*result = info;
	return 0;
}
