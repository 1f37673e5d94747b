/* Peers that are stopped, killed, closed or absent. */
#include "suite.h"

#include <sys/prctl.h>

enum { KEY = 1, HELLO, REPLY, UNRECEIVED, READ, WRITE, ADD };

/* The child writes its name to its standard output, and has a region. It replies to the address in each HELLO, until it is killed. */
void run_child(void)
{
	static uint64_t memory[3] = {42};
	struct node *n = NODE(.wait = FI_WAIT_UNSPEC);
	struct sockaddr_in name;

	region(n, memory, sizeof memory, REMOTE, KEY);
	OK(fi_getname(&n->ep->fid, &name, &(size_t) {sizeof name}));
	EQ(write(STDOUT_FILENO, &name, sizeof name), sizeof name);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	for (;;) {
		post_recv(n, FI_ADDR_UNSPEC, HELLO, &name, sizeof name);
		EQ(fi_cq_sread(n->rx, &(entry) {0}, 1, NULL, -1), 1);
		OK(fi_tinject(n->ep, NULL, 0, introduce(&name), REPLY));
	}
}

struct child {
	pid_t pid;
	fi_addr_t addr;
};

static struct child start_child(void)
{
	struct sockaddr_in name;
	int out[2];

	OK(pipe(out));
	pid_t pid = fork();
	CHECK(pid >= 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL); /* if a check fails */
		dup2(out[1], STDOUT_FILENO);
		execl("/proc/self/exe", "suite", "--child", NULL);
		_exit(1);
	}
	close(out[1]);
	EQ(TEMP_FAILURE_RETRY(read(out[0], &name, sizeof name)), sizeof name);
	close(out[0]);
	return (struct child) {pid, introduce(&name)};
}

/* halt returns once SIGSTOP or SIGKILL has taken effect. */
static void halt(struct child c, int signal)
{
	int status;

	OK(kill(c.pid, signal));
	EQ(TEMP_FAILURE_RETRY(waitpid(c.pid, &status, WUNTRACED)), c.pid);
	CHECK(signal == SIGSTOP ? WIFSTOPPED(status) : WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void greet(struct node *a, struct child c)
{
	struct sockaddr_in name;

	OK(fi_getname(&a->ep->fid, &name, &(size_t) {sizeof name}));
	post_recv(a, c.addr, REPLY, NULL, 0);
	OK(send_with(a, c.addr, HELLO, &name, sizeof name, FI_INJECT));
}

static void connect_to(struct node *a, struct child c)
{
	greet(a, c);
	done(a->tx, HELLO);
	done(a->rx, REPLY);
}

static void post_accesses(struct node *a, fi_addr_t to, uint64_t *got)
{
	static const uint64_t one = 1;

	OK(fi_read(a->ep, got, 8, NULL, to, 0, KEY, CTX(READ)));
	OK(fi_write(a->ep, &one, 8, NULL, to, 8, KEY, CTX(WRITE)));
	OK(fi_atomic(a->ep, &one, 1, NULL, to, 16, KEY, FI_UINT64, FI_SUM, CTX(ADD)));
}

CASE(no_call_waits_for_a_stopped_peer)
{
	struct node *a = NODE(), *other = NODE();
	struct child c = start_child();
	uint64_t got = 0;

	halt(c, SIGSTOP);
	greet(a, c);
	post_accesses(a, c.addr, &got);
	settle(a, other);
	settle(other, a);
	CHECK(empty(a->tx) && empty(a->rx));
	OK(kill(c.pid, SIGCONT));
	EACH(int, context, HELLO, READ, WRITE, ADD)
		done(a->tx, context);
	done(a->rx, REPLY);
	EQ(got, 42);
	halt(c, SIGKILL);
}

CASE(a_killed_peer_fails_pending_and_later_operations)
{
	struct node *a = NODE(), *other = NODE();
	struct child c = start_child();
	uint64_t got;

	connect_to(a, c);
	post_accesses(a, c.addr, &got);
	EACH(int, context, READ, WRITE, ADD)
		done(a->tx, context);
	halt(c, SIGSTOP);
	EACH(bool, pending, true, false) {
		post_send(a, c.addr, UNRECEIVED, zeros(LARGE), LARGE);
		post_recv(a, c.addr, REPLY, NULL, 0);
		post_accesses(a, c.addr, &got);
		if (pending) {
			CHECK(empty(a->tx) && empty(a->rx));
			halt(c, SIGKILL);
		}
		EACH(int, context, UNRECEIVED, READ, WRITE, ADD)
			CHECK(ended(a->tx, context).err);
		CHECK(ended(a->rx, REPLY).err);
	}
	post_send(a, c.addr, HELLO, NULL, 0);
	CHECK(ended(a->tx, HELLO).err);
	settle(a, other);
}

/* On shared memory a message is with its receiver as soon as it is sent, so this needs TCP. */
CASE(a_stopped_peer_confirms_no_send_over_tcp)
{
	OK(setenv("FI_WEFT_TRANSPORTS", "tcp", 1));
	struct node *a = NODE(), *other = NODE();
	struct child c = start_child();

	connect_to(a, c);
	halt(c, SIGSTOP);
	OK(send_with(a, c.addr, 100, NULL, 0, FI_TRANSMIT_COMPLETE));
	OK(send_with(a, c.addr, 101, NULL, 0, FI_DELIVERY_COMPLETE));
	OK(send_with(a, c.addr, 102, NULL, 0, FI_INJECT_COMPLETE));
	done(a->tx, 102);
	settle(a, other);
	CHECK(empty(a->tx));
	OK(kill(c.pid, SIGCONT));
	done(a->tx, 100);
	done(a->tx, 101);
	halt(c, SIGKILL);
}

CASE(a_receive_from_a_peer_that_has_closed_stays_posted)
{
	struct node *a = NODE(), *b = NODE();

	settle(a, b);
	post_recv(a, b->addr, 1, NULL, 0);
	post_send(a, b->addr, 3, zeros(LARGE), LARGE);
	close_endpoint(b);
	CHECK(ended(a->tx, 3).err); /* so a knows */
	post_recv(a, b->addr, 2, NULL, 0);
	settle(a, a);
	EACH(int, context, 1, 2) {
		CHECK(empty(a->rx));
		OK(fi_cancel(&a->ep->fid, CTX(context)));
		failed(a->rx, context, FI_ECANCELED);
	}
}

CASE(an_address_where_nobody_listens_gives_error_entries)
{
	struct node *a = NODE();
	struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int holder = socket(AF_INET, SOCK_STREAM, 0); /* it keeps the port, and does not listen */

	OK(bind(holder, (struct sockaddr *) &name, sizeof name));
	OK(getsockname(holder, (struct sockaddr *) &name, &(socklen_t) {sizeof name}));
	fi_addr_t nobody = introduce(&name);
	post_send(a, nobody, 1, NULL, 0);
	post_recv(a, nobody, 2, NULL, 0);
	failed(a->tx, 1, FI_ECONNREFUSED);
	failed(a->rx, 2, FI_ECONNREFUSED);
	close(holder);
}
