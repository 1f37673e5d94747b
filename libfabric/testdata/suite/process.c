/* The provider as a guest in the program's process, and its parameters. */
#include "suite.h"

#include <sys/resource.h>

CASE(a_forked_child_gets_errors_and_the_parent_goes_on)
{
	struct node *a = NODE(), *b = NODE();
	struct fid_fabric *fabric;
	int status;

	settle(a, b);
	pid_t pid = fork();
	if (!pid) {
		alarm(30);
		EQ(fi_tinject(a->ep, NULL, 0, b->addr, 1), -FI_EOPBADSTATE);
		EQ(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL), -FI_EOPBADSTATE);
		EQ(fi_cq_read(b->rx, &(entry) {0}, 1), -FI_EOPBADSTATE);
		EQ(fi_close(&a->ep->fid), -FI_EOPBADSTATE);
		EQ(fi_fabric(a->info->fabric_attr, &fabric, NULL), -FI_EOPBADSTATE);
		_exit(0);
	}
	EQ(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)), pid);
	EQ(status, 0);
	settle(a, b);
	settle(b, NODE());
}

CASE(the_limit_on_open_files_stays_as_it_was)
{
	struct rlimit files;

	OK(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = 500;
	OK(setrlimit(RLIMIT_NOFILE, &files));
	settle(NODE(), NODE());
	OK(getrlimit(RLIMIT_NOFILE, &files));
	EQ(files.rlim_cur, 500);
}

/* The traffic gives a thread of the provider time to take the signal, if one has left it unblocked. */
static void await_signal(struct node *a, struct node *b, int signal)
{
	sigset_t set;
	int got;

	sigemptyset(&set);
	sigaddset(&set, signal);
	OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
	OK(kill(getpid(), signal));
	settle(a, NODE());
	settle(b, a);
	OK(sigpending(&set));
	CHECK(sigismember(&set, signal));
	OK(sigwait(&set, &got));
	EQ(got, signal);
}

CASE(a_signal_that_is_blocked_after_opening_reaches_sigwait)
{
	struct node *a = NODE(), *b = NODE();

	settle(a, b);
	EACH(int, signal, SIGUSR1, SIGTERM, SIGINT, SIGHUP, SIGRTMIN + 3)
		await_signal(a, b, signal);
}

CASE(a_full_budget_is_logged_and_loses_nothing)
{
	enum { MESSAGES = 100 };
	char *out = pattern(EAGER + MESSAGES), *in = zeros(EAGER);

	capture_log(NULL);
	OK(setenv("FI_WEFT_BUDGET", "262144", 1));
	struct node *a = NODE(), *b = NODE();
	settle(a, b);
	CHECK(!logged("FI_WEFT_BUDGET"));
	for (int i = 0; i < MESSAGES; i++)
		post_send(a, b->addr, 1, out + i, EAGER);
	UNTIL(logged("FI_WEFT_BUDGET"));
	for (int i = 0; i < MESSAGES; i++) {
		post_recv(b, a->addr, 1, in, EAGER);
		done(b->rx, 1);
		SAME(in, out + i, EAGER);
		done(a->tx, 1);
	}
}

CASE(too_many_pending_transmits_are_logged_and_lose_nothing)
{
	enum { LIMIT = 8, LEN = 2 * EAGER };
	char *out = pattern(LEN + LIMIT), *in = zeros(LEN);

	capture_log("");
	OK(setenv("FI_WEFT_MAX_PENDING", "8", 1));
	struct node *a = NODE(), *b = NODE();
	for (int i = 0; i < LIMIT; i++)
		post_send(a, b->addr, 1, out + i, LEN);
	CHECK(!logged("FI_WEFT_MAX_PENDING"));
	EQ(fi_tsend(a->ep, out, LEN, NULL, b->addr, 1, NULL), -FI_EAGAIN);
	CHECK(logged("FI_WEFT_MAX_PENDING"));
	for (int i = 0; i < LIMIT; i++) {
		post_recv(b, a->addr, 1, in, LEN);
		done(b->rx, 1);
		SAME(in, out + i, LEN);
		done(a->tx, 1);
	}
	settle(a, b);
}

CASE(a_bad_parameter_fails_the_domain_and_is_named)
{
	const char *bad[][2] = {{"FI_WEFT_BUDGET", "4G"}, {"FI_WEFT_MAX_PENDING", "0"}, {"FI_WEFT_TIMEOUT", "-1"}};
	struct fid_domain *domain;

	capture_log(NULL);
	struct node *a = NODE();
	for (size_t i = 0; i < COUNT(bad); i++) {
		CHECK(!logged(bad[i][0]));
		OK(setenv(bad[i][0], bad[i][1], 1));
		EQ(fi_domain(a->fabric, a->info, &domain, NULL), -FI_EINVAL);
		CHECK(logged(bad[i][0]));
		OK(unsetenv(bad[i][0]));
	}
}

CASE(listening_beyond_loopback_needs_a_secret)
{
	struct fid_ep *ep;

	capture_log(NULL);
	struct node *a = NODE();
	EQ(inet_pton(AF_INET, "192.0.2.1", &((struct sockaddr_in *) a->info->src_addr)->sin_addr), 1);
	CHECK(!logged("FI_WEFT_SECRET"));
	EQ(fi_endpoint(a->domain, a->info, &ep, NULL), -FI_EACCES);
	CHECK(logged("FI_WEFT_SECRET"));
}

static struct node *node_with_secret(const char *secret)
{
	OK(setenv("FI_WEFT_SECRET", secret, 1));
	return NODE(.host = "127.0.0.1");
}

CASE(only_the_same_secret_connects_and_it_is_never_logged)
{
	const char *ours = "hidden-text-0123456789-of-this-job", *theirs = "hidden-text-0123456789-of-another";

	capture_log("debug");
	struct node *a = node_with_secret(ours), *b = node_with_secret(ours), *stranger = node_with_secret(theirs);
	settle(a, b);
	post_recv(a, FI_ADDR_UNSPEC, 1, NULL, 0);
	post_send(stranger, a->addr, 1, NULL, 0);
	failed(stranger->tx, 1, FI_EACCES);
	CHECK(empty(a->rx));
	close_all();
	CHECK(logged("cannot connect") && !logged("hidden-text"));
}

CASE(a_secret_file_overrides_the_variable_and_may_end_in_a_line_break)
{
	FILE *file = fopen("secret", "w");

	CHECK(fputs("the secret of this job\r\n", file) >= 0 && !fclose(file));
	struct node *a = node_with_secret("the secret of this job");
	OK(setenv("FI_WEFT_SECRET_FILE", "secret", 1));
	settle(a, node_with_secret("the secret of another"));
}

/* TCP on loopback would let in every user of the host. */
CASE(without_a_secret_only_shared_memory_is_admitted)
{
	OK(setenv("FI_WEFT_TRANSPORTS", "shm,tcp", 1));
	struct node *guarded = NODE();
	OK(setenv("FI_WEFT_TRANSPORTS", "tcp", 1));
	struct node *stranger = NODE();

	post_send(stranger, guarded->addr, 1, NULL, 0);
	failed(stranger->tx, 1, FI_EACCES);
}

CASE(an_endpoint_is_on_the_interface_that_is_named)
{
	struct sockaddr_in name;
	struct fid_domain *domain;
	struct fid_ep *ep;

	capture_log(NULL);
	OK(setenv("FI_WEFT_SECRET", "the secret of this job", 1));
	OK(setenv("FI_WEFT_IFACE", "lo", 1));
	struct node *a = NODE();
	OK(fi_getname(&a->ep->fid, &name, &(size_t) {sizeof name}));
	EQ(ntohl(name.sin_addr.s_addr), INADDR_LOOPBACK);

	OK(setenv("FI_WEFT_IFACE", "absent0", 1));
	OK(fi_domain(a->fabric, a->info, &domain, NULL));
	EQ(fi_endpoint(domain, a->info, &ep, NULL), -FI_EADDRNOTAVAIL);
	CHECK(logged("FI_WEFT_IFACE"));
	OK(fi_close(&domain->fid));
}
