/* client HOST PORT WORD... sends each word to the Go server as a tagged message, and prints the answer. It is plain libfabric. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_tagged.h>

#define MUST(call) must(#call, call)

static void must(const char *call, ssize_t result)
{
	if (result < 0) {
		fprintf(stderr, "%s: %s\n", call, fi_strerror(-result));
		exit(1);
	}
}

static struct fi_cq_tagged_entry next_completion(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry;
	struct fi_cq_err_entry error = {0};
	ssize_t n = fi_cq_sread(cq, &entry, 1, NULL, -1);

	if (n == -FI_EAVAIL && fi_cq_readerr(cq, &error, 0) == 1) {
		fprintf(stderr, "%s\n", fi_cq_strerror(cq, error.prov_errno, error.err_data, NULL, 0));
		exit(1);
	}
	must("fi_cq_sread", n);
	return entry;
}

int main(int argc, char **argv)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t server;

	if (argc < 4) {
		fprintf(stderr, "usage: %s HOST PORT WORD...\n", argv[0]);
		return 2;
	}
	hints->caps = FI_TAGGED | FI_DIRECTED_RECV;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("weft");
	MUST(fi_getinfo(FI_VERSION(1, 17), argv[1], argv[2], 0, hints, &info));
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_av_open(domain, &(struct fi_av_attr) {.type = FI_AV_TABLE}, &av, NULL));
	MUST(fi_cq_open(domain, &(struct fi_cq_attr) {.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC}, &cq, NULL));
	MUST(fi_endpoint(domain, info, &ep, NULL));
	MUST(fi_ep_bind(ep, &av->fid, 0));
	MUST(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(ep));
	MUST(fi_av_insert(av, info->dest_addr, 1, &server, 0, NULL));

	for (int i = 3; i < argc; i++) {
		char answer[256];
		struct fi_cq_tagged_entry done;

		MUST(fi_trecv(ep, answer, sizeof answer, NULL, server, i, 0, NULL));
		MUST(fi_tinject(ep, argv[i], strlen(argv[i]), server, i));
		done = next_completion(cq);
		printf("tag %" PRIu64 ", data %" PRIu64 ": %.*s\n", done.tag, done.data, (int) done.len, answer);
	}

	MUST(fi_close(&ep->fid));
	MUST(fi_close(&cq->fid));
	MUST(fi_close(&av->fid));
	MUST(fi_close(&domain->fid));
	MUST(fi_close(&fabric->fid));
	fi_freeinfo(info);
	fi_freeinfo(hints);
	return 0;
}
