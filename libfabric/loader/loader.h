/* libweft-fi.so is the file that libfabric loads. It answers fi_getinfo by itself, and loads the rest of the provider, which is
 * in Go, only when a program opens the fabric. */
#ifndef WEFT_LOADER_H
#define WEFT_LOADER_H

#include <rdma/fabric.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

extern struct fi_provider weft_provider;

int weft_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
		 struct fi_info **info);

#endif
