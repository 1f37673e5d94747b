#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "loader.h"

#define GO_PART "libweft-go.so"

/* The numbers are strings too, so that the Go part can refuse what is no number. */
static const struct {
	const char *name, *help;
} parameters[] = {
	{"secret", "What all endpoints of a job must know. Without it they listen only on loopback (default: WEFT_SECRET)"},
	{"secret_file", "A file with the secret, in the place of FI_WEFT_SECRET"},
	{"iface", "The network interface at whose address endpoints are reached (default: the first that is up)"},
	{"transports", "Those of shm, rdma and tcp that may be used, with commas (default: all)"},
	{"rdma_device", "The RDMA device to use (default: the fastest that works)"},
	{"timeout", "Seconds until a dial fails, or a host that does not answer is lost (default: 30)"},
	{"budget", "Bytes of unreceived messages that an endpoint keeps before their senders wait (default: 4294967296)"},
	{"max_pending", "Unfinished transmits of an endpoint before more get FI_EAGAIN (default: 1048576)"},
};

static char *go_part; /* its path, found before the program can change its directory */
static int (*open_fabric)(struct fid_fabric **fabric, void *context);

static void find_go_part(void)
{
	Dl_info self;
	char *path = dladdr(&weft_provider, &self) ? realpath(self.dli_fname, NULL) : NULL;

	if (path && asprintf(&go_part, "%.*s/" GO_PART, (int) (strrchr(path, '/') - path), path) < 0)
		go_part = NULL;
	free(path);
}

/* Go's threads keep the signal mask of the thread that loads it, so the program's signals go on reaching the program's threads. Go
 * also raises the limit on open files, which would endanger select. */
static void load_go_part(void)
{
	void (*start)(struct fi_provider *provider);
	struct rlimit files;
	sigset_t all, mask;
	void *library;

	getrlimit(RLIMIT_NOFILE, &files);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &mask);
	library = go_part ? dlopen(go_part, RTLD_NOW) : NULL;
	pthread_sigmask(SIG_SETMASK, &mask, NULL);

	start = library ? dlsym(library, "weft_start") : NULL;
	if (!start) {
		fi_log(&weft_provider, FI_LOG_WARN, FI_LOG_FABRIC, __func__, __LINE__, "cannot load " GO_PART ": %s\n",
		       go_part ? dlerror() : "its directory is unknown");
		return;
	}
	start(&weft_provider);
	setrlimit(RLIMIT_NOFILE, &files);
	open_fabric = dlsym(library, "weft_open_fabric");
}

static int fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	static pthread_once_t loaded = PTHREAD_ONCE_INIT;

	if (strcmp(attr->name, weft_provider.name))
		return -FI_ENODATA;
	pthread_once(&loaded, load_go_part);
	return open_fabric ? open_fabric(fabric, context) : -FI_ENODEV;
}

struct fi_provider weft_provider = {.name = "weft", .version = FI_VERSION(1, 0), .getinfo = weft_getinfo, .fabric = fabric};

FI_EXT_INI
{
	weft_provider.fi_version = fi_version(); /* with that of the headers, a later libfabric would skip the provider */
	for (size_t i = 0; i < sizeof parameters / sizeof *parameters; i++)
		fi_param_define(&weft_provider, parameters[i].name, FI_PARAM_STRING, "%s", parameters[i].help);
	if (!go_part)
		find_go_part();
	return &weft_provider;
}
