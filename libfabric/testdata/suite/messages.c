/* Sending and receiving, and when each completes. */
#include "suite.h"

enum form { PLAIN, VECTOR, MSG, DATA, MSG_DATA, INJECT, INJECT_DATA };

struct transfer {
	enum form form;
	bool tagged;
	size_t len;
	uint64_t data;
};

#define TAG 0x2bcdef0123456789
#define PIECES(buf, len, cut) {{buf, cut}, {NULL, 0}, {buf + cut, len - cut}}

static ssize_t send_in_form(struct transfer t, struct fid_ep *ep, char *buf, fi_addr_t to)
{
	struct iovec iov[] = PIECES(buf, t.len, t.len / 3);
	uint64_t flags = t.form == MSG_DATA ? FI_REMOTE_CQ_DATA : 0;

	switch (t.form) {
	case PLAIN:
		return t.tagged ? fi_tsend(ep, buf, t.len, NULL, to, TAG, CTX(1)) : fi_send(ep, buf, t.len, NULL, to, CTX(1));
	case VECTOR:
		return t.tagged ? fi_tsendv(ep, iov, NULL, 3, to, TAG, CTX(1)) : fi_sendv(ep, iov, NULL, 3, to, CTX(1));
	case DATA:
		return t.tagged ? fi_tsenddata(ep, buf, t.len, NULL, t.data, to, TAG, CTX(1)) : fi_senddata(ep, buf, t.len, NULL, t.data, to, CTX(1));
	case INJECT:
		return t.tagged ? fi_tinject(ep, buf, t.len, to, TAG) : fi_inject(ep, buf, t.len, to);
	case INJECT_DATA:
		return t.tagged ? fi_tinjectdata(ep, buf, t.len, t.data, to, TAG) : fi_injectdata(ep, buf, t.len, t.data, to);
	default:
		return t.tagged ? fi_tsendmsg(ep, &(struct fi_msg_tagged) {iov, NULL, 3, to, TAG, 0, CTX(1), t.data}, flags) :
				  fi_sendmsg(ep, &(struct fi_msg) {iov, NULL, 3, to, CTX(1), t.data}, flags);
	}
}

/* The buffer is one byte longer than the message, and is cut at another place. */
static ssize_t recv_in_form(struct transfer t, struct fid_ep *ep, char *buf)
{
	const fi_addr_t any = FI_ADDR_UNSPEC;
	struct iovec iov[] = PIECES(buf, t.len + 1, t.len / 2);

	switch (t.form) {
	case VECTOR:
		return t.tagged ? fi_trecvv(ep, iov, NULL, 3, any, TAG, 0, CTX(2)) : fi_recvv(ep, iov, NULL, 3, any, CTX(2));
	case MSG:
		return t.tagged ? fi_trecvmsg(ep, &(struct fi_msg_tagged) {iov, NULL, 3, any, TAG, 0, CTX(2), 0}, 0) :
				  fi_recvmsg(ep, &(struct fi_msg) {iov, NULL, 3, any, CTX(2), 0}, 0);
	default:
		return t.tagged ? fi_trecv(ep, buf, t.len + 1, NULL, any, TAG, 0, CTX(2)) : fi_recv(ep, buf, t.len + 1, NULL, any, CTX(2));
	}
}

static void transfer(struct node *a, struct node *b, struct transfer t, const char *want, bool expected)
{
	uint64_t class = t.tagged ? FI_TAGGED : FI_MSG;
	bool has_data = t.form == DATA || t.form == MSG_DATA || t.form == INJECT_DATA;
	char *out = memcpy(malloc(t.len + 1), want, t.len + 1), *in = calloc(t.len + 1, 1);

	if (expected)
		OK(recv_in_form(t, b->ep, in));
	OK(send_in_form(t, a->ep, out, b->addr));
	if (t.form >= INJECT)
		memset(out, 0, t.len);
	if (!expected) {
		settle(a, b);
		OK(recv_in_form(t, b->ep, in));
	}
	entry e = done(b->rx, 2);
	EQ(e.flags, class | FI_RECV | (has_data ? FI_REMOTE_CQ_DATA : 0));
	EQ(e.len, t.len);
	EQ(e.tag, t.tagged ? TAG : 0);
	if (has_data)
		EQ(e.data, t.data);
	SAME(in, want, t.len + 1);
	if (t.form < INJECT)
		EQ(done(a->tx, 1).flags, class | FI_SEND);
	CHECK(empty(a->tx));
	free(out);
	free(in);
}

static void transfer_everything(struct node *a, struct node *b)
{
	EACH(size_t, len, 1, 0, 256, 257, EAGER - 1, EAGER, EAGER + 1, LARGE, 5 << 20) {
		char *want = pattern(len);
		enum form last = len <= EAGER ? INJECT_DATA : len <= LARGE ? MSG_DATA : VECTOR;

		for (enum form form = PLAIN; form <= last; form++)
			for (int i = 0; i < 4; i++)
				transfer(a, b, (struct transfer) {form, i & 1, len, len % 2 ? 0xfedcba9876543210 : 0}, want, i & 2);
	}
	EQ(fi_inject(a->ep, zeros(EAGER + 1), EAGER + 1, b->addr), -FI_EMSGSIZE);
}

CASE(messages_arrive_in_every_form_and_size)
{
	struct node *a = NODE();

	transfer_everything(a, NODE());
}

CASE(an_endpoint_sends_to_itself)
{
	struct node *a = NODE();

	transfer_everything(a, a);
}

CASE(a_truncated_message_leaves_the_next_whole)
{
	struct node *a = NODE(), *b = NODE();

	EACH(size_t, len, SHORT, EAGER, LARGE) {
		EACH(size_t, room, 0, 10, len - 1) {
			char *out = pattern(len), *cut = zeros(room), *whole = zeros(len);

			post_recv(b, a->addr, 1, cut, room);
			post_recv(b, a->addr, 1, whole, len);
			post_send(a, b->addr, 1, out, len);
			entry e = failed(b->rx, 1, FI_ETRUNC);
			CHECK(e.len == room && e.olen == len - room && e.tag == 1 && e.flags == (FI_TAGGED | FI_RECV));
			SAME(cut, out, room);
			EQ(cut[room], 0);
			done(a->tx, 1);
			post_send(a, b->addr, 1, out, len);
			EQ(done(b->rx, 1).len, len);
			SAME(whole, out, len);
			done(a->tx, 1);
		}
	}
}

/* Three messages leave less than the minimum, so the fourth goes to the next buffer. */
static void fill_multi_receives(struct node *a, struct node *b, size_t len, bool by_default)
{
	size_t room = 4 * len + 8, least = len + 16, got = 0;
	char *in[] = {zeros(room), zeros(room)}, *out = pattern(4 * len);

	OK(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least));
	OK(fi_getopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &got, &(size_t) {sizeof got}));
	EQ(got, least);
	for (int i = 0; i < 2; i++) {
		struct fi_msg msg = {&(struct iovec) {in[i], room}, NULL, 1, FI_ADDR_UNSPEC, CTX(1 + i), 0};

		OK(by_default ? fi_recv(b->ep, in[i], room, NULL, msg.addr, msg.context) : fi_recvmsg(b->ep, &msg, FI_MULTI_RECV));
	}
	for (int i = 0; i < 4; i++) {
		OK(fi_send(a->ep, out + i * len, len, NULL, b->addr, CTX(1)));
		entry e = done(b->rx, 1 + i / 3);
		EQ(e.flags, FI_MSG | FI_RECV | (i == 2 ? FI_MULTI_RECV : 0));
		CHECK(e.len == len && e.buf == in[i / 3] + i % 3 * len);
		SAME(e.buf, out + i * len, len);
		done(a->tx, 1);
	}
	OK(fi_cancel(&b->ep->fid, CTX(2)));
	CHECK(failed(b->rx, 2, FI_ECANCELED).flags & FI_MULTI_RECV);
}

CASE(a_multi_receive_ends_below_its_minimum)
{
	struct node *a = NODE(), *b = NODE(), *c = NODE(.rx_flags = FI_MULTI_RECV);

	EACH(size_t, len, 64, 8 * EAGER) {
		fill_multi_receives(a, b, len, false);
		fill_multi_receives(a, c, len, true);
	}
}

CASE(selective_completion_reports_what_asks_for_it_and_errors)
{
	struct node *a = NODE(.bind_flags = FI_SELECTIVE_COMPLETION);
	struct node *b = NODE(.bind_flags = FI_SELECTIVE_COMPLETION, .tx_flags = FI_COMPLETION, .rx_flags = FI_COMPLETION);
	char in[4] = "";

	post_recv(a, b->addr, 1, in, 4);
	post_send(b, a->addr, 1, "one", 4);
	done(b->tx, 1);
	UNTIL(!strcmp(in, "one"));
	post_recv(b, a->addr, 2, in, 4);
	post_send(a, b->addr, 2, "two", 4);
	done(b->rx, 2);
	OK(recv_with(b, b->addr, 3, in, 4, 0)); /* flags replace the defaults */
	OK(send_with(b, b->addr, 3, "own", 4, 0));
	UNTIL(!strcmp(in, "own"));
	post_recv(a, b->addr, 4, in, 1);
	OK(fi_tinject(b->ep, "cut", 4, a->addr, 4));
	failed(a->rx, 4, FI_ETRUNC);
	settle(a, b);
	settle(b, a);
	CHECK(empty(a->tx) && empty(a->rx) && empty(b->tx) && empty(b->rx));
}

CASE(match_complete_waits_for_the_receive)
{
	struct node *a = NODE(.tx_flags = FI_MATCH_COMPLETE), *b = NODE();

	post_send(a, b->addr, 1, "by default", 11);
	OK(send_with(a, b->addr, 2, "by flag", 8, FI_MATCH_COMPLETE));
	settle(a, b);
	settle(b, a);
	EACH(int, tag, 2, 1) {
		CHECK(empty(a->tx));
		post_recv(b, a->addr, tag, zeros(SHORT), SHORT);
		done(a->tx, tag);
	}
}

static bool peek_discards(struct node *n, fi_addr_t from, size_t len)
{
	OK(recv_with(n, from, 1, NULL, 0, FI_PEEK | FI_DISCARD));
	entry e = ended(n->rx, 1);
	CHECK(e.err == FI_ENOMSG || (!e.err && e.len == len));
	return !e.err;
}

/* On shared memory the message may still be in the receiver's ring, where one peek can miss it. */
CASE(a_confirmed_send_is_with_its_receiver)
{
	struct node *a = NODE(), *b = NODE();
	const char *transports = getenv("FI_WEFT_TRANSPORTS");
	bool over_tcp = transports && !strcmp(transports, "tcp");

	EACH(uint64_t, level, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE) {
		for (int i = 0; i < 20; i++) {
			OK(send_with(a, b->addr, 1, pattern(EAGER), EAGER, level));
			done(a->tx, 1);
			if (over_tcp)
				CHECK(peek_discards(b, a->addr, EAGER));
			else
				UNTIL(peek_discards(b, a->addr, EAGER));
		}
	}
}

CASE(an_inject_just_before_closing_arrives)
{
	struct node *b = NODE();

	EACH(bool, connected, false, true) {
		struct node *a = NODE();
		char *out = pattern(EAGER), *in = zeros(EAGER);

		if (connected)
			settle(a, b);
		OK(fi_tinject(a->ep, out, EAGER, b->addr, 1));
		close_endpoint(a);
		post_recv(b, FI_ADDR_UNSPEC, 1, in, EAGER);
		done(b->rx, 1);
		SAME(in, out, EAGER);
	}
}

CASE(a_cancelled_operation_takes_no_part)
{
	struct node *a = NODE(), *b = NODE();
	char *unused = zeros(LARGE), *in = zeros(LARGE);

	EACH(fi_addr_t, from, a->addr, FI_ADDR_UNSPEC, a->addr) { /* the first has no connection yet */
		EACH(size_t, len, SHORT, LARGE) {
			post_recv(b, from, 1, unused, len);
			OK(fi_cancel(&b->ep->fid, CTX(1)));
			EQ(failed(b->rx, 1, FI_ECANCELED).flags, FI_TAGGED | FI_RECV);
		}
		settle(a, b);
	}
	post_send(a, b->addr, 1, pattern(LARGE), LARGE);
	settle(a, b);
	OK(fi_cancel(&a->ep->fid, CTX(1)));
	failed(a->tx, 1, FI_ECANCELED);
	post_send(a, b->addr, 1, "next", 5);
	settle(a, b);
	post_recv(b, a->addr, 1, in, LARGE);
	EQ(done(b->rx, 1).len, 5);
	CHECK(!strcmp(in, "next") && !unused[0]);
	OK(fi_cancel(&b->ep->fid, CTX(1))); /* too late */
	CHECK(empty(b->rx));
}

enum { THREADS = 4, PER_THREAD = 2000, TOTAL = THREADS * PER_THREAD };

static struct {
	struct node *a, *b;
	int out[TOTAL], in[TOTAL];
	_Atomic int next, completions, sends[TOTAL], arrivals[TOTAL];
} shared;

static void count_completions(struct fid_cq *cq, _Atomic int *counts)
{
	struct fi_cq_tagged_entry entries[4];
	ssize_t n = fi_cq_read(cq, entries, COUNT(entries));

	CHECK(n > 0 || n == -FI_EAGAIN);
	for (ssize_t i = 0; i < n; i++, shared.completions++)
		counts[*(int *) entries[i].op_context]++;
}

static bool take_a_turn(void)
{
	int i = shared.next++;

	if (i < TOTAL) {
		shared.out[i] = i;
		OK(fi_recv(shared.b->ep, &shared.in[i], sizeof(int), NULL, FI_ADDR_UNSPEC, &shared.in[i]));
		OK(fi_send(shared.a->ep, &shared.out[i], sizeof(int), NULL, shared.b->addr, &shared.out[i]));
	}
	count_completions(shared.a->tx, shared.sends);
	count_completions(shared.b->rx, shared.arrivals);
	return shared.completions >= 2 * TOTAL;
}

static void *take_turns(void *unused)
{
	UNTIL(take_a_turn());
	return NULL;
}

CASE(threads_share_an_endpoint_and_see_every_message_once)
{
	pthread_t threads[THREADS];

	shared.a = NODE();
	shared.b = NODE();
	for (int i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, take_turns, NULL));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
	for (int i = 0; i < TOTAL; i++)
		CHECK(shared.sends[i] == 1 && shared.arrivals[i] == 1);
	CHECK(empty(shared.a->tx) && empty(shared.b->rx));
}
