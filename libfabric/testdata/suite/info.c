/* What the provider offers and what it refuses, and its addresses. */
#include "suite.h"

#include <rdma/fi_collective.h>

/* ask frees the hints. */
static int ask(struct fi_info *hints, const char *host, const char *port, struct fi_info **info)
{
	int err = fi_getinfo(API, host, port, 0, hints, info);

	fi_freeinfo(hints);
	return err;
}

#define ANSWER(field, value) ({ \
	struct fi_info *hints = weft_hints(), *info = NULL; \
	hints->field = (value); \
	int err = ask(hints, NULL, NULL, &info); \
	fi_freeinfo(info); \
	err; \
})
#define LIMIT(field) (OK(ANSWER(field, offer->field)), EQ(ANSWER(field, offer->field + 1), -FI_ENODATA))

CASE(getinfo_refuses_what_is_not_offered)
{
	struct fi_info *offer;

	EQ(ANSWER(ep_attr->type, FI_EP_MSG), -FI_ENODATA);
	EQ(ANSWER(ep_attr->type, FI_EP_DGRAM), -FI_ENODATA);
	EACH(uint64_t, cap, FI_HMEM, FI_TRIGGER, FI_FENCE, FI_COLLECTIVE)
		EQ(ANSWER(caps, FI_MSG | cap), -FI_ENODATA);
	EQ(ANSWER(ep_attr->mem_tag_format, ~0ULL), -FI_ENODATA);
	OK(ANSWER(ep_attr->mem_tag_format, ~0ULL >> 2));
	OK(ask(weft_hints(), NULL, NULL, &offer));
	EQ(offer->tx_attr->inject_size, EAGER);
	LIMIT(tx_attr->inject_size);
	LIMIT(tx_attr->iov_limit);
	LIMIT(tx_attr->rma_iov_limit);
	LIMIT(rx_attr->iov_limit);
	LIMIT(ep_attr->max_msg_size);
	LIMIT(ep_attr->tx_ctx_cnt);
	LIMIT(domain_attr->cq_data_size);
	LIMIT(domain_attr->mr_iov_limit);
	fi_freeinfo(offer);
}

CASE(getinfo_grants_only_the_primary_capabilities_that_were_requested)
{
	const uint64_t primary = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SEND | FI_RECV | FI_READ | FI_WRITE | REMOTE;
	const uint64_t requests[][2] = {
		/* the request, and the directions that it implies */
		{FI_MSG, FI_SEND | FI_RECV}, {FI_TAGGED | FI_DIRECTED_RECV, FI_SEND | FI_RECV}, {FI_TAGGED | FI_SEND, 0},
		{FI_RMA, FI_READ | FI_WRITE | REMOTE}, {FI_ATOMIC | FI_REMOTE_WRITE, 0},
	};

	for (size_t i = 0; i < COUNT(requests); i++) {
		struct fi_info *hints = weft_hints(), *info;

		hints->caps = requests[i][0];
		OK(ask(hints, NULL, NULL, &info));
		EQ(info->caps & primary, requests[i][0] | requests[i][1]);
		EQ((info->tx_attr->caps | info->rx_attr->caps) & primary, info->caps & primary);
		fi_freeinfo(info);
	}
}

static bool reads(struct fid_av *av, const void *name, const char *want)
{
	char text[64];
	size_t len = sizeof text;

	return !strcmp(fi_av_straddr(av, name, text, &len), want) && len == strlen(want) + 1;
}

static bool holds(struct fid_av *av, fi_addr_t addr, const char *want)
{
	struct sockaddr_in6 name;

	return !fi_av_lookup(av, addr, &name, &(size_t) {sizeof name}) && reads(av, &name, want);
}

static void use_host(const char *host, uint32_t format, const char *want)
{
	struct node *a = NODE(.host = host, .port = "7000"), *b = NODE(.host = host);
	struct fi_info *info;
	size_t len = 1;

	EQ(a->info->addr_format, format);
	CHECK(holds(b->av, a->addr, want));
	EQ(fi_getname(&a->ep->fid, zeros(1), &len), -FI_ETOOSMALL);
	EQ(len, a->info->src_addrlen);
	settle(b, a);
	OK(ask(weft_hints(), host, "7000", &info));
	CHECK(reads(a->av, info->dest_addr, want));
	fi_freeinfo(info);
	close_all();
}

CASE(a_node_and_a_service_name_an_address_of_either_family)
{
	use_host("127.0.0.1", FI_SOCKADDR_IN, "fi_sockaddr_in://127.0.0.1:7000");
	use_host("::1", FI_SOCKADDR_IN6, "fi_sockaddr_in6://[::1]:7000");
}

CASE(a_request_for_either_family_gets_that_of_the_node)
{
	EACH(uint32_t, format, FI_SOCKADDR_IN, FI_SOCKADDR_IN6) {
		struct fi_info *hints = weft_hints(), *info;

		hints->addr_format = 17; /* FI_SOCKADDR_IP, which older headers lack */
		OK(ask(hints, format == FI_SOCKADDR_IN ? "127.0.0.1" : "::1", "7000", &info));
		EQ(info->addr_format, format);
		fi_freeinfo(info);
	}
}

CASE(unsupported_calls_say_so)
{
	struct node *a = NODE();
	struct fid_pep *passive;
	struct fid_stx *shared;
	struct fid_wait *set;
	struct fid_ep *ep;

	EQ(fi_passive_ep(a->fabric, a->info, &passive, NULL), -FI_ENOSYS);
	EQ(fi_scalable_ep(a->domain, a->info, &ep, NULL), -FI_ENOSYS);
	EQ(fi_stx_context(a->domain, a->info->tx_attr, &shared, NULL), -FI_ENOSYS);
	EQ(fi_srx_context(a->domain, a->info->rx_attr, &ep, NULL), -FI_ENOSYS);
	EQ(fi_wait_open(a->fabric, &(struct fi_wait_attr) {.wait_obj = FI_WAIT_FD}, &set), -FI_ENOSYS);
	EQ(fi_barrier(a->ep, a->addr, NULL), -FI_ENOSYS);
	EQ(fi_query_collective(a->domain, FI_BARRIER, &(struct fi_collective_attr) {0}, 0), -FI_ENOSYS);
	EQ(fi_connect(a->ep, a->info->src_addr, NULL, 0), -FI_ENOSYS);
	EQ(send_with(a, a->addr, 1, NULL, 0, FI_FENCE), -FI_ENOSYS);
}

CASE(what_is_in_use_cannot_be_closed)
{
	struct node *a = NODE();

	EQ(fi_close(&a->rx->fid), -FI_EBUSY);
	EQ(fi_close(&a->av->fid), -FI_EBUSY);
	EQ(fi_close(&a->domain->fid), -FI_EBUSY);
	EQ(fi_close(&a->fabric->fid), -FI_EBUSY);
	settle(a, a);
}

static struct sockaddr_in loopback(int port)
{
	return (struct sockaddr_in) {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

CASE(an_av_inserts_in_every_form_and_reuses_the_lowest_index)
{
	EACH(enum fi_av_type, type, FI_AV_TABLE, FI_AV_MAP) {
		struct node *a = NODE(.av_type = type), *b = NODE(.av_type = type);
		struct sockaddr_in names[] = {loopback(10), {.sin_family = AF_UNIX}, loopback(11)}, name;
		fi_addr_t at[4];
		int errors[] = {-1, -1, -1};
		size_t len = 2;

		settle(a, b);
		EQ(fi_av_insert(a->av, names, 3, at, FI_SYNC_ERR, errors), 2);
		CHECK(at[0] == 2 && at[1] == FI_ADDR_NOTAVAIL && at[2] == 3);
		CHECK(!errors[0] && errors[1] > 0 && !errors[2]);
		CHECK(holds(a->av, 3, "fi_sockaddr_in://127.0.0.1:11"));
		EQ(fi_av_insertsvc(a->av, "127.0.0.1", "12", at, 0, NULL), 1);
		CHECK(holds(a->av, at[0], "fi_sockaddr_in://127.0.0.1:12"));
		EQ(fi_av_insertsym(a->av, "127.0.0.8", 2, "20", 2, at, 0, NULL), 4);
		CHECK(holds(a->av, at[1], "fi_sockaddr_in://127.0.0.8:21") && holds(a->av, at[2], "fi_sockaddr_in://127.0.0.9:20"));

		name.sin_port = 0;
		OK(fi_av_lookup(a->av, 3, &name, &len)); /* it copies what fits */
		CHECK(len == sizeof name && name.sin_family == AF_INET && !name.sin_port);

		OK(fi_av_remove(a->av, (fi_addr_t[]) {4, b->addr}, 2, 0));
		CHECK(fi_av_lookup(a->av, 4, &name, &len) < 0);
		EQ(fi_tinject(a->ep, NULL, 0, b->addr, 1), -FI_EINVAL);
		OK(fi_getname(&a->ep->fid, &name, &len));
		EACH(fi_addr_t, want, b->addr, 4, 9) {
			EQ(fi_av_insert(a->av, &name, 1, at, 0, NULL), 1);
			EQ(at[0], want);
		}
		OK(fi_tinject(a->ep, NULL, 0, b->addr, 1)); /* the index now leads to a itself */
		post_recv(a, FI_ADDR_UNSPEC, 1, NULL, 0);
		done(a->rx, 1);
		close_all();
	}
}
