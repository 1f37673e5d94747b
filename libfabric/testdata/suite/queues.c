/* CQs, counters, poll sets and EQs. */
#include "suite.h"

#include <poll.h>

CASE(a_cq_writes_only_the_fields_of_its_format)
{
	const size_t sizes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry), [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry), [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	struct node *a = NODE();

	for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
		struct node *b = NODE(.format = format);
		size_t size = sizes[format];
		char in[4], *got = pattern(4 * size), *want = memcpy(zeros(4 * size), got, 4 * size);

		for (int i = 0; i < 3; i++) {
			OK(fi_trecv(b->ep, in, 4, NULL, FI_ADDR_UNSPEC, 5, 0, CTX(1)));
			OK(fi_tsendmsg(a->ep, &(struct fi_msg_tagged) {&(struct iovec) {"ab", 3}, NULL, 1, b->addr, 5, 0, CTX(1), 6},
				       FI_REMOTE_CQ_DATA | FI_MATCH_COMPLETE));
			done(a->tx, 1);
		}
		for (int i = 0; i < 2; i++)
			memcpy(want + i * size, &(struct fi_cq_tagged_entry) {CTX(1), FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 3, in, 6, 5}, size);
		progress(); /* a read that finds one entry need not look for more */
		EQ(fi_cq_read(b->rx, got, 2), 2);
		SAME(got, want, 4 * size);
	}
}

CASE(a_domain_takes_an_eq_but_registers_synchronously)
{
	const uint64_t reg_mr = 1ULL << 59; /* FI_REG_MR, which the headers of libfabric 2 warn of */
	struct node *a = NODE();
	struct fid_eq *eq;

	OK(fi_eq_open(a->fabric, &(struct fi_eq_attr) {0}, &eq, NULL));
	close_later(&eq->fid);
	EQ(fi_domain_bind(a->domain, &eq->fid, reg_mr), -FI_ENOSYS);
	OK(fi_domain_bind(a->domain, &eq->fid, 0));
}

CASE(an_error_entry_explains_itself)
{
	struct node *a = NODE(), *b = NODE();

	EACH(size_t, room, 0, 8, 200) { /* without room, the text is in the provider's memory */
		char *own = zeros(room), text[300] = "";
		entry e = {.err_data = room ? own : NULL, .err_data_size = room};

		EQ(fi_cq_readerr(a->tx, &e, 0), -FI_EAGAIN);
		OK(fi_write(a->ep, "x", 1, NULL, b->addr, 0, 404, CTX(1)));
		UNTIL(fi_cq_read(a->tx, &(entry) {0}, 1) == -FI_EAVAIL);
		EQ(fi_cq_readerr(a->tx, &e, 0), 1);
		CHECK(e.op_context == CTX(1) && e.flags == (FI_RMA | FI_WRITE) && e.err_data && e.err_data_size > 1);
		CHECK(!room || (e.err_data == own && e.err_data_size <= room && !own[room]));
		CHECK(fi_cq_strerror(a->tx, e.prov_errno, e.err_data, text, sizeof text) == text);
		EQ(strlen(text) + 1, e.err_data_size);
		CHECK(!strcmp(fi_cq_strerror(a->tx, e.prov_errno, e.err_data, NULL, 0), text));
	}
}

CASE(a_cancelled_entry_keeps_the_programs_err_data)
{
	struct node *a = NODE();
	char *own = pattern(SHORT);
	entry e = {.err_data = own, .err_data_size = SHORT};

	post_recv(a, FI_ADDR_UNSPEC, 1, NULL, 0);
	OK(fi_cancel(&a->ep->fid, CTX(1)));
	UNTIL(fi_cq_readerr(a->rx, &e, 0) == 1);
	CHECK(e.err_data == own);
	OK(strcmp(fi_cq_strerror(a->rx, e.prov_errno, e.err_data, NULL, 0), fi_strerror(FI_ECANCELED)));
}

CASE(a_cancelled_entry_may_be_uninitialised)
{
	struct node *a = NODE();
	entry e;

	memset(&e, 0x55, sizeof e);
	post_recv(a, FI_ADDR_UNSPEC, 1, NULL, 0);
	OK(fi_cancel(&a->ep->fid, CTX(1)));
	UNTIL(fi_cq_readerr(a->rx, &e, 0) == 1);
	CHECK(e.err == FI_ECANCELED && e.err_data_size == 0);
}

static struct node *sender, *sleeper;

/* await_sleep returns once the main thread is asleep, so that what follows has to wake it. */
static void await_sleep(void)
{
	for (char state = 0; state != 'S'; sched_yield()) {
		FILE *stat = fopen("/proc/self/stat", "r");

		EQ(fscanf(stat, "%*d (%*[^)]) %c", &state), 1);
		fclose(stat);
	}
}

static void *send_to_sleeper(void *unused)
{
	await_sleep();
	post_send(sender, sleeper->addr, 1, NULL, 0);
	return NULL;
}

static void *signal_sleeper(void *unused)
{
	await_sleep();
	OK(fi_cq_signal(sleeper->rx));
	return NULL;
}

#define WHILE_THREAD_RUNS(function, check) do { \
	pthread_t thread; \
	OK(pthread_create(&thread, NULL, function, NULL)); \
	check; \
	OK(pthread_join(thread, NULL)); \
} while (0)

CASE(sread_ends_by_timeout_message_or_signal)
{
	struct fi_cq_tagged_entry e = {0};

	sender = NODE();
	sleeper = NODE(.wait = FI_WAIT_UNSPEC);
	post_recv(sleeper, FI_ADDR_UNSPEC, 1, NULL, 0);
	EACH(int, timeout, 0, 10)
		EQ(fi_cq_sread(sleeper->rx, &e, 1, NULL, timeout), -FI_EAGAIN);
	WHILE_THREAD_RUNS(signal_sleeper, EQ(fi_cq_sread(sleeper->rx, &e, 1, NULL, -1), -FI_EAGAIN));
	WHILE_THREAD_RUNS(send_to_sleeper, EQ(fi_cq_sread(sleeper->rx, &e, 1, NULL, -1), 1));
	EQ(e.op_context, CTX(1));
}

CASE(the_descriptor_of_a_cq_is_readable_once_it_has_an_entry)
{
	struct pollfd fd = {.events = POLLIN};

	sender = NODE();
	sleeper = NODE(.wait = FI_WAIT_FD);
	struct fid *cq = &sleeper->rx->fid;
	OK(fi_control(cq, FI_GETWAIT, &fd.fd));
	for (int i = 0; i < 3; i++) {
		post_recv(sleeper, FI_ADDR_UNSPEC, 1, NULL, 0);
		OK(fi_trywait(sleeper->fabric, &cq, 1));
		EQ(poll(&fd, 1, 0), 0);
		WHILE_THREAD_RUNS(send_to_sleeper, EQ(TEMP_FAILURE_RETRY(poll(&fd, 1, -1)), 1));
		EQ(fi_trywait(sleeper->fabric, &cq, 1), -FI_EAGAIN);
		done(sleeper->rx, 1);
	}
}

/* counter binds a new counter to an endpoint that is not yet enabled. */
static struct fid_cntr *counter(struct node *n, uint64_t direction)
{
	struct fid_cntr *c;

	OK(fi_cntr_open(n->domain, &(struct fi_cntr_attr) {.wait_obj = FI_WAIT_UNSPEC}, &c, n));
	OK(fi_ep_bind(n->ep, &c->fid, direction));
	close_later(&c->fid);
	return c;
}

CASE(counters_count_each_direction)
{
	struct node *a = NODE(.disabled = true), *b = NODE(.disabled = true);
	struct fid_cntr *sends = counter(a, FI_SEND), *reads = counter(a, FI_READ), *writes = counter(a, FI_WRITE);
	struct fid_cntr *recvs = counter(b, FI_RECV), *served = counter(b, FI_REMOTE_READ), *written = counter(b, FI_REMOTE_WRITE);
	char *buf = zeros(8);

	OK(fi_enable(a->ep));
	OK(fi_enable(b->ep));
	region(b, zeros(8), 8, REMOTE, 1);
	post_recv(b, a->addr, 1, NULL, 0);
	OK(fi_tinject(a->ep, NULL, 0, b->addr, 1)); /* it has no entry, but counts */
	for (int i = 0; i < 2; i++)
		OK(fi_read(a->ep, buf, 8, NULL, b->addr, 0, 1, NULL));
	for (int i = 0; i < 3; i++)
		OK(fi_inject_write(a->ep, "written", 8, b->addr, 0, 1));
	const struct { struct fid_cntr *counter; uint64_t count; } wanted[] = {
		{sends, 1}, {recvs, 1}, {reads, 2}, {served, 2}, {writes, 3}, {written, 3},
	};
	for (size_t i = 0; i < COUNT(wanted); i++)
		OK(fi_cntr_wait(wanted[i].counter, wanted[i].count, -1));
	for (size_t i = 0; i < COUNT(wanted); i++)
		CHECK(fi_cntr_read(wanted[i].counter) == wanted[i].count && !fi_cntr_readerr(wanted[i].counter));

	OK(fi_read(a->ep, buf, 8, NULL, b->addr, 0, 404, NULL));
	UNTIL(fi_cntr_readerr(reads) == 1);
	EQ(fi_cntr_read(reads), 2);
	EQ(fi_close(&reads->fid), -FI_EBUSY);
}

CASE(a_counter_is_set_raised_and_waited_for)
{
	sender = NODE();
	sleeper = NODE(.disabled = true);
	struct fid_cntr *c = counter(sleeper, FI_RECV);
	OK(fi_enable(sleeper->ep));
	OK(fi_cntr_set(c, 40));
	OK(fi_cntr_add(c, 2));
	OK(fi_cntr_seterr(c, 5));
	OK(fi_cntr_adderr(c, 2));
	CHECK(fi_cntr_read(c) == 42 && fi_cntr_readerr(c) == 7);
	OK(fi_cntr_wait(c, 42, 0));
	EQ(fi_cntr_wait(c, 43, 10), -FI_ETIMEDOUT);
	post_recv(sleeper, FI_ADDR_UNSPEC, 1, NULL, 0);
	WHILE_THREAD_RUNS(send_to_sleeper, OK(fi_cntr_wait(c, 43, -1)));
	EQ(fi_cntr_read(c), 43);
}

CASE(a_poll_set_reports_the_members_that_have_news)
{
	struct node *a = NODE(), *b = NODE(.disabled = true);
	struct fid_cntr *sends = counter(b, FI_SEND);
	struct fid_poll *set;
	void *ready[2];

	OK(fi_enable(b->ep));
	OK(fi_poll_open(b->domain, &(struct fi_poll_attr) {0}, &set));
	OK(fi_poll_add(set, &b->rx->fid, 0));
	OK(fi_poll_add(set, &sends->fid, 0));
	EQ(fi_poll(set, ready, 2), 0);
	b->idle = true; /* the set has to drive progress */
	post_recv(b, FI_ADDR_UNSPEC, 1, NULL, 0);
	post_send(a, b->addr, 1, NULL, 0);
	UNTIL(fi_poll(set, ready, 2) == 1);
	EQ(ready[0], b->rx->fid.context);
	OK(fi_poll_del(set, &b->rx->fid, 0));
	EQ(fi_poll(set, ready, 2), 0);
	post_send(b, a->addr, 1, NULL, 0);
	UNTIL(fi_poll(set, ready, 2) == 1);
	EQ(ready[0], sends->fid.context);
	OK(fi_poll_del(set, &sends->fid, 0));
	OK(fi_close(&set->fid));
}

CASE(an_eq_returns_what_the_program_writes)
{
	struct node *a = NODE();
	struct fi_eq_entry got;
	struct fid_eq *eq;
	uint32_t event;

	OK(fi_eq_open(a->fabric, &(struct fi_eq_attr) {.flags = FI_WRITE, .wait_obj = FI_WAIT_UNSPEC}, &eq, NULL));
	for (int i = 1; i <= 2; i++)
		EQ(fi_eq_write(eq, FI_NOTIFY, &(struct fi_eq_entry) {.data = i}, sizeof got, 0), sizeof got);
	EACH(uint64_t, flags, FI_PEEK, 0) {
		EQ(fi_eq_read(eq, &event, &got, sizeof got, flags), sizeof got);
		CHECK(event == FI_NOTIFY && got.data == 1);
	}
	EQ(fi_eq_sread(eq, &event, &got, sizeof got, -1, 0), sizeof got);
	EQ(got.data, 2);
	EQ(fi_eq_read(eq, &event, &got, sizeof got, 0), -FI_EAGAIN);
	EQ(fi_eq_sread(eq, &event, &got, sizeof got, 10, 0), -FI_EAGAIN);
	EQ(fi_eq_readerr(eq, &(struct fi_eq_err_entry) {0}, 0), -FI_EAGAIN);
	OK(fi_close(&eq->fid));
}
