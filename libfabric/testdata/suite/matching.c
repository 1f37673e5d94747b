/* Which receive gets which message. */
#include "suite.h"

CASE(tags_match_by_62_bits_less_the_ignored_ones)
{
	const uint64_t highest = ~0ULL >> 2;
	struct node *a = NODE(), *b = NODE();

	OK(fi_trecv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0x1f0, 0xff, CTX(1)));
	post_recv(b, FI_ADDR_UNSPEC, highest, NULL, 0);
	EACH(uint64_t, tag, 0x2f0, highest >> 1, highest, 0x10f)
		OK(fi_tinject(a->ep, NULL, 0, b->addr, tag));
	EQ(done(b->rx, 1).tag, 0x10f);
	EQ(done(b->rx, highest).tag, highest);
	EACH(uint64_t, tag, 1ULL << 62, 1ULL << 63) {
		EQ(fi_tinject(a->ep, NULL, 0, b->addr, tag), -FI_EINVAL);
		EQ(fi_trecv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, tag, 0, NULL), -FI_EINVAL);
	}
}

CASE(tagged_and_untagged_messages_stay_apart)
{
	struct node *a = NODE(), *b = NODE();
	char tagged[9] = "", untagged[9] = "";

	OK(fi_trecv(b->ep, tagged, 9, NULL, FI_ADDR_UNSPEC, 0, ~0ULL, CTX(1)));
	OK(fi_inject(a->ep, "untagged", 9, b->addr));
	OK(fi_tinject(a->ep, "first", 6, b->addr, 0));
	OK(fi_tinject(a->ep, "second", 7, b->addr, 0));
	OK(fi_inject(a->ep, "last", 5, b->addr));
	done(b->rx, 1);
	CHECK(!strcmp(tagged, "first"));
	EACH(size_t, len, 9, 5) {
		OK(fi_recv(b->ep, untagged, 9, NULL, FI_ADDR_UNSPEC, CTX(2)));
		EQ(done(b->rx, 2).len, len);
	}
}

/* Short receives are deferred unless their CQ has a wait object. A run of them fills the ring, and then long ones come between. */
static void match_in_order(struct node *a, struct node *b, bool expected)
{
	enum { RUN = 40, MESSAGES = 80 };
	char *in[MESSAGES], *out[MESSAGES];
	size_t lens[MESSAGES];

	for (int step = 0; step < 2; step++) {
		for (int i = 0; i < MESSAGES; i++) {
			size_t room = i >= RUN && i % 3 == 0 ? 2 * EAGER : SHORT;

			if (step == expected) {
				lens[i] = room - i % 2 * (room - 8);
				post_send(a, b->addr, 7, out[i] = pattern(lens[i]), lens[i]);
			} else {
				OK(fi_trecv(b->ep, in[i] = zeros(room), room, NULL, i % 5 ? FI_ADDR_UNSPEC : a->addr, 7, i % 2, CTX(1 + i)));
			}
		}
		if (!expected && !step)
			settle(a, b);
	}
	for (int i = 0; i < MESSAGES; i++) {
		EQ(done(b->rx, 1 + i).len, lens[i]);
		SAME(in[i], out[i], lens[i]);
		done(a->tx, 7);
	}
}

CASE(receives_match_in_the_order_of_their_calls)
{
	EACH(enum fi_wait_obj, wait, FI_WAIT_NONE, FI_WAIT_UNSPEC) {
		struct node *a = NODE(), *b = NODE(.wait = wait);

		EACH(bool, expected, true, false, true) /* the first has no connection yet */
			match_in_order(a, b, expected);
	}
}

CASE(a_receive_obeys_its_address_only_with_directed_recv)
{
	EACH(uint64_t, directed, FI_DIRECTED_RECV, 0) {
		struct node *a = NODE(), *b = NODE(), *c = NODE(.caps = FI_TAGGED | directed);
		char in = 0;

		post_recv(c, b->addr, 1, &in, 1);
		post_send(a, c->addr, 1, "a", 1);
		settle(a, c);
		post_send(b, c->addr, 1, "b", 1);
		done(c->rx, 1);
		EQ(in, directed ? 'b' : 'a');
	}
}

CASE(a_directed_receive_without_a_connection_precedes_a_later_wildcard)
{
	struct node *b = NODE();

	for (int i = 0; i < 8; i++) { /* the two dials race */
		struct node *a = NODE();
		char in[3] = "";

		post_recv(b, a->addr, 1, &in[0], 1);
		post_recv(b, FI_ADDR_UNSPEC, 1, &in[1], 1);
		if (i % 2)
			progress();
		post_send(a, b->addr, 1, "1", 1);
		post_send(a, b->addr, 1, "2", 1);
		done(b->rx, 1);
		done(b->rx, 1);
		CHECK(!strcmp(in, "12"));
	}
}

CASE(a_directed_receive_finds_the_message_of_a_sender_that_has_closed)
{
	struct node *a = NODE(), *b = NODE();
	char in[5] = "";

	post_send(a, b->addr, 1, "left", 5);
	done(a->tx, 1);
	close_endpoint(a);
	post_send(b, a->addr, 2, zeros(LARGE), LARGE);
	CHECK(ended(b->tx, 2).err); /* so b knows */
	post_recv(b, a->addr, 1, in, 5);
	done(b->rx, 1);
	CHECK(!strcmp(in, "left"));
}

static fi_addr_t source_of_a_message(struct node *from, struct node *to)
{
	struct fi_cq_tagged_entry e;
	fi_addr_t source = 99;

	post_recv(to, FI_ADDR_UNSPEC, 1, NULL, 0);
	post_send(from, to->addr, 1, NULL, 0);
	UNTIL(fi_cq_readfrom(to->rx, &e, 1, &source) == 1);
	return source;
}

CASE(readfrom_names_a_sender_that_is_in_the_av)
{
	struct node *a = NODE(), *b = NODE(), *c = NODE(.caps = FI_TAGGED | FI_SOURCE);

	EQ(source_of_a_message(a, c), a->addr);
	EQ(source_of_a_message(b, c), b->addr);
	EQ(source_of_a_message(c, c), c->addr);
	OK(fi_av_remove(c->av, &b->addr, 1, 0));
	EQ(source_of_a_message(b, c), FI_ADDR_NOTAVAIL);
}

static entry look(struct node *n, struct fi_context *context, void *buf, size_t len, uint64_t flags)
{
	OK(fi_trecvmsg(n->ep, &(struct fi_msg_tagged) {&(struct iovec) {buf, len}, NULL, 1, FI_ADDR_UNSPEC, 0, 0xf, context, 0}, flags));
	return ended(n->rx, (uintptr_t) context);
}

CASE(peek_leaves_a_message_claim_reserves_it_and_discard_drops_it)
{
	struct node *a = NODE(), *b = NODE();
	struct fi_context first, second;

	EACH(size_t, len, SHORT, LARGE) {
		char *out = pattern(len), *in = zeros(len);

		EQ(look(b, &first, NULL, 0, FI_PEEK).err, FI_ENOMSG);
		for (int tag = 1; tag <= 3; tag++)
			OK(fi_tsenddata(a->ep, out, len, NULL, 10 * tag, b->addr, tag, CTX(tag)));
		settle(a, b);
		entry e = look(b, &first, NULL, 0, FI_PEEK);
		CHECK(!e.err && e.tag == 1 && e.len == len && e.data == 10 && e.flags & FI_REMOTE_CQ_DATA);
		EQ(look(b, &first, NULL, 0, FI_PEEK | FI_CLAIM).tag, 1);
		EQ(look(b, &second, NULL, 0, FI_PEEK | FI_DISCARD).tag, 2);
		EQ(look(b, &second, NULL, 0, FI_PEEK | FI_CLAIM).tag, 3);
		EQ(look(b, &second, NULL, 0, FI_CLAIM | FI_DISCARD).err, 0);
		EQ(look(b, &second, NULL, 0, FI_PEEK).err, FI_ENOMSG);
		e = look(b, &first, in, len, FI_CLAIM);
		CHECK(!e.err && e.tag == 1 && e.len == len && e.data == 10);
		SAME(in, out, len);
		for (int tag = 1; tag <= 3; tag++)
			done(a->tx, tag);
	}
}

CASE(a_peek_does_not_see_the_message_of_an_earlier_receive)
{
	struct node *a = NODE(), *b = NODE();
	struct fi_context context;

	post_send(a, b->addr, 1, NULL, 0);
	settle(a, b);
	post_recv(b, FI_ADDR_UNSPEC, 1, NULL, 0);
	EQ(look(b, &context, NULL, 0, FI_PEEK).err, FI_ENOMSG);
	done(b->rx, 1);
}
