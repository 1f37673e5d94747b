/* Registration, reads and writes, and the capabilities that each operation needs. */
#include "suite.h"

enum form { PLAIN, VECTOR, MSG, DATA, INJECT, INJECT_DATA };

struct target {
	fi_addr_t peer;
	uint64_t addr, key;
};

#define PIECES {{buf, len / 3}, {buf + len / 3, len - len / 3}}
#define MESSAGE (&(struct fi_msg_rma) {iov, NULL, 2, t.peer, &(struct fi_rma_iov) {t.addr, len, t.key}, 1, CTX(1), 0})

static ssize_t write_in_form(enum form form, struct fid_ep *ep, char *buf, size_t len, struct target t, uint64_t data)
{
	struct iovec iov[] = PIECES;

	switch (form) {
	case PLAIN:
		return fi_write(ep, buf, len, NULL, t.peer, t.addr, t.key, CTX(1));
	case VECTOR:
		return fi_writev(ep, iov, NULL, 2, t.peer, t.addr, t.key, CTX(1));
	case MSG:
		return fi_writemsg(ep, MESSAGE, FI_DELIVERY_COMPLETE);
	case DATA:
		return fi_writedata(ep, buf, len, NULL, data, t.peer, t.addr, t.key, CTX(1));
	case INJECT:
		return fi_inject_write(ep, buf, len, t.peer, t.addr, t.key);
	default:
		return fi_inject_writedata(ep, buf, len, data, t.peer, t.addr, t.key);
	}
}

static ssize_t read_in_form(enum form form, struct fid_ep *ep, char *buf, size_t len, struct target t)
{
	struct iovec iov[] = PIECES;

	switch (form) {
	case VECTOR:
		return fi_readv(ep, iov, NULL, 2, t.peer, t.addr, t.key, CTX(1));
	case MSG:
		return fi_readmsg(ep, MESSAGE, 0);
	default:
		return fi_read(ep, buf, len, NULL, t.peer, t.addr, t.key, CTX(1));
	}
}

static void access_in_every_form(int mr_mode, uint64_t key)
{
	const size_t offset = 13, size = offset + LARGE;
	struct node *a = NODE(.mr_mode = mr_mode), *b = NODE(.mr_mode = mr_mode);
	char *memory = zeros(size);
	struct target t = {b->addr, offset + (mr_mode == FI_MR_BASIC ? (uintptr_t) memory : 0), fi_mr_key(region(b, memory, size, REMOTE, key))};

	EQ(b->info->domain_attr->mr_mode, mr_mode);
	EQ(t.key != key, mr_mode && !key);
	EACH(size_t, len, 0, 1, SHORT, EAGER, LARGE) {
		for (enum form form = PLAIN; form <= (len <= EAGER ? INJECT_DATA : DATA); form++) {
			char *want = pattern(len), *out = memcpy(zeros(len), want, len), *in = zeros(len);
			uint64_t data = len % 2 ? 0xfedcba9876543210 : 0;

			OK(write_in_form(form, a->ep, out, len, t, data));
			if (form < INJECT)
				EQ(done(a->tx, 1).flags, FI_RMA | FI_WRITE);
			memset(out, 0, len);
			if (form == DATA || form == INJECT_DATA) {
				entry e = done(b->rx, 0);
				CHECK(e.flags == (FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA) && e.len == len && e.data == data);
				SAME(memory + offset, want, len);
			}
			OK(read_in_form(form, a->ep, in, len, t));
			EQ(done(a->tx, 1).flags, FI_RMA | FI_READ);
			SAME(in, want, len + 1);
			SAME(memory + offset, want, len + 1);
			CHECK(!memory[offset - 1] && empty(a->tx) && empty(b->rx));
		}
	}
}

CASE(rma_works_in_every_form_with_the_programs_keys)
{
	access_in_every_form(0, 0);
}

CASE(rma_works_in_every_form_with_the_providers_keys)
{
	access_in_every_form(FI_MR_PROV_KEY, 0);
}

CASE(rma_works_in_every_form_with_virtual_addresses)
{
	access_in_every_form(FI_MR_BASIC, 7);
}

CASE(a_region_of_several_buffers_is_one_range)
{
	struct node *a = NODE(), *b = NODE();

	EACH(bool, by_attributes, false, true) {
		struct iovec iov[] = {{zeros(3), 3}, {zeros(5), 5}};
		struct fi_mr_attr attr = {.mr_iov = iov, .iov_count = 2, .access = REMOTE, .requested_key = 1 + by_attributes, .context = CTX(1)};
		struct fid_mr *mr;

		OK(by_attributes ? fi_mr_regattr(b->domain, &attr, 0, &mr) : fi_mr_regv(b->domain, iov, 2, REMOTE, 0, 1, 0, &mr, CTX(1)));
		close_later(&mr->fid);
		CHECK(mr->fid.context == CTX(1) && fi_mr_key(mr) == attr.requested_key);
		OK(fi_write(a->ep, "abcdefgh", 8, NULL, b->addr, 0, fi_mr_key(mr), CTX(1)));
		done(a->tx, 1);
		CHECK(!strcmp(iov[0].iov_base, "abc") && !strcmp(iov[1].iov_base, "defgh"));
	}
}

/* These two return the error of the operation's entry. */

static int write_at(struct node *a, struct target t, char *buf, size_t len)
{
	OK(write_in_form(PLAIN, a->ep, buf, len, t, 0));
	return ended(a->tx, 1).err;
}

static int read_at(struct node *a, struct target t, char *buf, size_t len)
{
	OK(read_in_form(PLAIN, a->ep, buf, len, t));
	return ended(a->tx, 1).err;
}

CASE(a_closed_key_can_name_another_region)
{
	struct node *a = NODE(), *b = NODE();
	struct target t = {b->addr, 0, 7};
	struct fid_mr *mr, *twin;

	EACH(size_t, len, SHORT, LARGE, SHORT) {
		char *memory = zeros(len), *out = pattern(len);

		OK(fi_mr_reg(b->domain, memory, len, REMOTE, 0, t.key, 0, &mr, NULL));
		EQ(fi_mr_reg(b->domain, memory, len, REMOTE, 0, t.key, 0, &twin, NULL), -FI_ENOKEY);
		OK(write_at(a, t, out, len));
		SAME(memory, out, len);
		OK(fi_close(&mr->fid));
	}
	EQ(write_at(a, t, "x", 1), FI_EKEYREJECTED);
}

CASE(a_refused_access_is_an_error_entry_and_changes_nothing)
{
	enum { READABLE = 1, WRITABLE, LOCAL, UNKNOWN };
	struct node *a = NODE(), *b = NODE();
	char *memory = zeros(SHORT), *buf = pattern(SHORT);

	region(b, memory, SHORT, FI_REMOTE_READ, READABLE);
	region(b, memory, SHORT, FI_REMOTE_WRITE, WRITABLE);
	region(b, memory, SHORT, FI_SEND | FI_RECV, LOCAL);
	EQ(write_at(a, (struct target) {b->addr, 0, UNKNOWN}, buf, 1), FI_EKEYREJECTED);
	EQ(read_at(a, (struct target) {b->addr, 0, LOCAL}, buf, 1), FI_EKEYREJECTED);
	EQ(write_at(a, (struct target) {b->addr, 0, READABLE}, buf, 1), FI_EACCES);
	EQ(read_at(a, (struct target) {b->addr, 0, WRITABLE}, buf, 1), FI_EACCES);
	EACH(uint64_t, offset, 1, SHORT, INT64_MAX, -1) {
		EQ(write_at(a, (struct target) {b->addr, offset, WRITABLE}, buf, SHORT), FI_EINVAL);
		EQ(read_at(a, (struct target) {b->addr, offset, READABLE}, buf, SHORT), FI_EINVAL);
	}
	SAME(memory, zeros(SHORT), SHORT + 1);
	EQ(strlen(buf), SHORT);
	OK(write_at(a, (struct target) {b->addr, 0, WRITABLE}, buf, SHORT));
}

CASE(a_write_precedes_a_later_send)
{
	struct node *a = NODE(), *b = NODE();
	char *memory = zeros(LARGE);

	region(b, memory, LARGE, REMOTE, 1);
	EACH(size_t, len, LARGE, SHORT, LARGE, SHORT) { /* the first has neither the connection nor the key yet */
		char *out = pattern(len);

		post_recv(b, FI_ADDR_UNSPEC, 2, NULL, 0);
		OK(fi_write(a->ep, out, len, NULL, b->addr, 0, 1, CTX(1)));
		OK(fi_tinject(a->ep, NULL, 0, b->addr, 2));
		done(b->rx, 2);
		SAME(memory, out, len);
		done(a->tx, 1);
	}
}

CASE(a_target_that_makes_no_call_is_served)
{
	struct node *a = NODE(), *b = NODE();
	struct target t = {b->addr, 0, 1};
	char *memory = zeros(LARGE), *out = pattern(LARGE), *in = zeros(LARGE);

	region(b, memory, LARGE, REMOTE, t.key);
	b->idle = true;
	OK(write_at(a, t, out, LARGE));
	OK(read_at(a, t, in, LARGE));
	SAME(in, out, LARGE);
	OK(fi_atomic(a->ep, out, 1, NULL, t.peer, 0, t.key, FI_UINT8, FI_BXOR, CTX(1)));
	done(a->tx, 1);
	EQ(memory[0], 0);
}

enum operation { SEND, READ, WRITE, ADD, FETCH, FETCH_AND_ADD, OPERATIONS };

/* The table of docs/remote-memory.md. */
static const struct {
	uint64_t class, initiator, target;
} needs[] = {
	[SEND] = {FI_MSG, FI_SEND, FI_RECV},
	[READ] = {FI_RMA, FI_READ, FI_REMOTE_READ},
	[WRITE] = {FI_RMA, FI_WRITE, FI_REMOTE_WRITE},
	[ADD] = {FI_ATOMIC, FI_WRITE, FI_REMOTE_WRITE},
	[FETCH] = {FI_ATOMIC, FI_READ, FI_REMOTE_READ},
	[FETCH_AND_ADD] = {FI_ATOMIC, FI_READ | FI_WRITE, REMOTE},
};

/* outcome returns the call's negative error, or else that of the entry. */
static int outcome(enum operation op, struct node *a, struct node *b)
{
	uint64_t value = 1, old;
	ssize_t err = op == SEND ? fi_send(a->ep, &value, 8, NULL, b->addr, CTX(1)) :
		      op == READ ? fi_read(a->ep, &old, 8, NULL, b->addr, 0, 1, CTX(1)) :
		      op == WRITE ? fi_write(a->ep, &value, 8, NULL, b->addr, 0, 1, CTX(1)) :
		      op == ADD ? fi_atomic(a->ep, &value, 1, NULL, b->addr, 0, 1, FI_UINT64, FI_SUM, CTX(1)) :
		      fi_fetch_atomic(a->ep, &value, 1, NULL, &old, NULL, b->addr, 0, 1, FI_UINT64, op == FETCH ? FI_ATOMIC_READ : FI_SUM, CTX(1));

	return err ? err : ended(a->tx, 1).err;
}

static void check_capabilities(bool of_target)
{
	struct node *full = NODE();

	region(full, zeros(8), 8, REMOTE, 1);
	EACH(uint64_t, caps, FI_MSG | FI_SEND, FI_MSG | FI_RECV, FI_RMA | FI_READ | FI_REMOTE_WRITE, FI_RMA | FI_WRITE | FI_REMOTE_READ,
	     FI_RMA | FI_WRITE, FI_ATOMIC | FI_READ | FI_WRITE, FI_ATOMIC | REMOTE, FI_ATOMIC | FI_WRITE | FI_REMOTE_READ,
	     FI_ATOMIC | FI_READ | FI_REMOTE_WRITE) {
		struct node *limited = NODE(.caps = caps);

		region(limited, zeros(8), 8, REMOTE, 1);
		for (enum operation op = SEND; op < OPERATIONS; op++) {
			printf("operation %d with %s\n", op, fi_tostr(&caps, FI_TYPE_CAPS));
			if (of_target)
				EQ(outcome(op, full, limited), (needs[op].class | needs[op].target) & ~caps ? FI_EACCES : 0);
			else
				EQ(outcome(op, limited, full), (needs[op].class | needs[op].initiator) & ~caps ? -FI_EOPNOTSUPP : 0);
		}
		if (!of_target)
			EQ(fi_recv(limited->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL), caps & FI_RECV ? 0 : -FI_EOPNOTSUPP);
	}
}

CASE(a_call_without_its_capability_is_refused)
{
	check_capabilities(false);
}

CASE(a_target_without_the_capability_gives_an_error_entry)
{
	check_capabilities(true);
}
