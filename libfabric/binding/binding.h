/* What the C and the Go of libweft-go.so share. */
#ifndef WEFT_BINDING_H
#define WEFT_BINDING_H

#include <limits.h>
#include <stdlib.h>

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_log.h>

#include "sizes.h"

/* The provider's own flags, as in package provider. */
#define WEFT_USE_DEFAULTS (1ULL << 60)
#define WEFT_SILENT (1ULL << 61)

/* A call that transfers data, in any of its forms. */
struct weft_request {
	struct weft_object *ep;
	uint64_t kind, flags;
	const void *buf; /* or else iov, whose lengths are in values for an atomic */
	size_t len;
	const struct iovec *iov;
	size_t iov_count;
	fi_addr_t addr;
	uint64_t tag, ignore, data;
	uintptr_t context;
};

/* What an atomic has besides. The target's length is in values. */
struct weft_atomic {
	struct fi_rma_ioc target;
	int datatype, op;
	uint64_t form;
	const struct fi_ioc *compare, *result;
	size_t compare_count, result_count;
};

/* The receives of a domain that wait for its next call into Go. Threads add to the ring in turn, and Go takes from it under the domain's lock. */
#define WEFT_DEFERRED 16
struct weft_deferred {
	uint32_t added, taken;
	char adding;
	struct weft_request ring[WEFT_DEFERRED];
};

/* Every fid of the provider. */
struct weft_object {
	union {
		struct fid fid;
		struct fid_fabric fabric;
		struct fid_domain domain;
		struct fid_av av;
		struct fid_ep ep;
		struct fid_cq cq;
		struct fid_eq eq;
		struct fid_cntr cntr;
		struct fid_poll poll;
		struct fid_mr mr;
	};
	uintptr_t handle;               /* of Go's record of the object */
	void *go;                       /* the object in package provider, which is pinned */
	struct weft_deferred *deferred; /* of a domain, and of its endpoints */
	uint64_t defers;                /* the classes of receive that an endpoint defers */
	size_t entry_size;              /* of a CQ's format */
};

/* cgo cannot say const, so these let the functions that Go exports have the very types of libfabric's tables. */
typedef const void *const_pointer;
typedef const char const_char;
typedef const struct iovec const_iovec;
typedef const struct fi_rma_iov const_rma_iov;
typedef const struct fi_mr_attr const_mr_attr;

/* The headers of libfabric 2 have these fields in unions, which Go cannot name. */
static inline const struct iovec *weft_mr_iov(const struct fi_mr_attr *attr)
{
	return attr->mr_iov;
}

static inline enum fi_progress weft_data_progress(const struct fi_info *info)
{
	return info->domain_attr->data_progress;
}

extern struct fi_provider *weft_provider;
extern struct fi_ops_msg weft_msg_ops;
extern struct fi_ops_tagged weft_tagged_ops;
extern struct fi_ops_rma weft_rma_ops;
extern struct fi_ops_atomic weft_atomic_ops;

struct weft_object *weft_new_object(size_t fclass, uintptr_t context);
const char *weft_parameter(const char *name);
void weft_log(enum fi_log_level level, const char *line);

#endif
