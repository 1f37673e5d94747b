#include "suite.h"

/* Small numbers, which every type has. Between them they tell all the operations apart. */
enum { VALUES = 5, KEY = 1 };
static const int targets[VALUES] = {6, 6, 6, 0, 5}, operands[VALUES] = {3, 3, 9, 3, 0}, comparands[VALUES] = {5, 6, 7, 0, 4};

static int result_of(enum fi_op op, int t, int o, int c)
{
	const int results[] = {
		[FI_MIN] = o < t ? o : t, [FI_MAX] = o > t ? o : t, [FI_SUM] = t + o, [FI_PROD] = t * o,
		[FI_LOR] = t || o, [FI_LAND] = t && o, [FI_LXOR] = !t != !o, [FI_BOR] = t | o, [FI_BAND] = t & o, [FI_BXOR] = t ^ o,
		[FI_ATOMIC_READ] = t, [FI_ATOMIC_WRITE] = o, [FI_CSWAP] = c == t ? o : t, [FI_CSWAP_NE] = c != t ? o : t,
		[FI_CSWAP_LE] = c <= t ? o : t, [FI_CSWAP_LT] = c < t ? o : t, [FI_CSWAP_GE] = c >= t ? o : t, [FI_CSWAP_GT] = c > t ? o : t,
		[FI_MSWAP] = (o & c) | (t & ~c),
	};

	return results[op];
}

typedef struct {
	_Alignas(16) char bytes[(VALUES + 1) * 32];
} array;

static array encode(const int *values, enum fi_datatype type, size_t size)
{
	array a = {0};

	for (int i = 0; i < VALUES; i++) {
		void *at = a.bytes + i * size;

		if (type == FI_FLOAT || type == FI_FLOAT_COMPLEX)
			*(float *) at = values[i];
		else if (type == FI_DOUBLE)
			*(double *) at = values[i];
		else
			*(char *) at = values[i]; /* little-endian */
	}
	return a;
}

enum form { PLAIN, VECTOR, MSG, INJECT };

struct atomic {
	uint64_t kind; /* 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC */
	enum fi_datatype type;
	enum fi_op op;
	size_t size;
	array operand, compare, old;
};

static ssize_t post(struct atomic *x, enum form form, struct fid_ep *ep, fi_addr_t to)
{
#define PIECES(a, cut) {{x->a.bytes, cut}, {x->a.bytes + cut * x->size, VALUES - cut}}
#define AT to, sizeof(array), KEY, x->type, x->op
	struct fi_ioc operand[] = PIECES(operand, 1), compare[] = PIECES(compare, 2), old[] = PIECES(old, 3);
	struct fi_msg_atomic msg = {operand, NULL, 2, to, &(struct fi_rma_ioc) {sizeof(array), VALUES, KEY}, 1, x->type, x->op, CTX(1), 0};

	if (x->kind == FI_COMPARE_ATOMIC)
		return form == PLAIN ? fi_compare_atomic(ep, &x->operand, VALUES, NULL, &x->compare, NULL, &x->old, NULL, AT, CTX(1)) :
		       form == VECTOR ? fi_compare_atomicv(ep, operand, NULL, 2, compare, NULL, 2, old, NULL, 2, AT, CTX(1)) :
					fi_compare_atomicmsg(ep, &msg, compare, NULL, 2, old, NULL, 2, 0);
	if (x->kind == FI_FETCH_ATOMIC)
		return form == PLAIN ? fi_fetch_atomic(ep, x->op == FI_ATOMIC_READ ? NULL : &x->operand, VALUES, NULL, &x->old, NULL, AT, CTX(1)) :
		       form == VECTOR ? fi_fetch_atomicv(ep, operand, NULL, 2, old, NULL, 2, AT, CTX(1)) :
					fi_fetch_atomicmsg(ep, &msg, old, NULL, 2, 0);
	return form == PLAIN ? fi_atomic(ep, &x->operand, VALUES, NULL, AT, CTX(1)) :
	       form == VECTOR ? fi_atomicv(ep, operand, NULL, 2, AT, CTX(1)) :
	       form == MSG ? fi_atomicmsg(ep, &msg, 0) : fi_inject_atomic(ep, &x->operand, VALUES, AT);
}

/* try_atomic reports whether the atomic is supported. */
static bool try_atomic(struct node *a, struct node *b, array *memory, struct atomic x)
{
	struct fi_atomic_attr attr = {0};
	size_t count = 0;
	int results[VALUES], err = fi_query_atomic(a->domain, x.type, x.op, &attr, x.kind);

	EQ((x.kind == FI_COMPARE_ATOMIC ? fi_compare_atomicvalid : x.kind ? fi_fetch_atomicvalid : fi_atomicvalid)(a->ep, x.type, x.op, &count), err);
	if (err) {
		EQ(err, -FI_EOPNOTSUPP);
		EQ(post(&x, PLAIN, a->ep, b->addr), err);
		return false;
	}
	CHECK(count == attr.count && count >= VALUES);
	for (int i = 0; i < VALUES; i++)
		results[i] = result_of(x.op, targets[i], operands[i], comparands[i]);
	x.size = attr.size;
	array before = encode(targets, x.type, x.size), after = encode(results, x.type, x.size);
	for (enum form form = PLAIN; form <= (x.kind ? MSG : INJECT); form++) {
		*memory = before;
		x.operand = encode(operands, x.type, x.size);
		x.compare = encode(comparands, x.type, x.size);
		x.old = (array) {0};
		OK(post(&x, form, a->ep, b->addr));
		if (form == INJECT) {
			x.operand = (array) {0};
			settle(a, b);
		} else {
			EQ(done(a->tx, 1).flags, FI_ATOMIC | (x.kind ? FI_READ : FI_WRITE));
		}
		SAME(memory, &after, sizeof after);
		if (x.kind)
			SAME(&x.old, &before, sizeof before);
	}
	return true;
}

CASE(an_atomic_works_in_every_form_exactly_if_the_queries_say_so)
{
	static array memory[2]; /* the second is the target */
	struct node *a = NODE(), *b = NODE();

	region(b, memory, sizeof memory, REMOTE, KEY);
	EACH(uint64_t, kind, 0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC) {
		for (enum fi_datatype type = FI_INT8; type <= FI_LONG_DOUBLE_COMPLEX; type++) {
			for (enum fi_op op = FI_MIN; op <= FI_MSWAP; op++) {
				bool exists = (kind == FI_COMPARE_ATOMIC) == (op >= FI_CSWAP) && (kind || op != FI_ATOMIC_READ);
				bool works = try_atomic(a, b, &memory[1], (struct atomic) {.kind = kind, .type = type, .op = op});

				if (type <= FI_UINT64 || !exists || (type <= FI_FLOAT_COMPLEX && op == FI_SUM))
					EQ(works, exists);
			}
		}
	}
	SAME(&memory[0], &(array) {0}, sizeof(array));
	CHECK(empty(a->tx));
}

CASE(each_fetch_and_add_sees_another_value)
{
	enum { ROUNDS = 50 };
	struct node *target = NODE(), *adders[] = {NODE(), NODE(), target};
	static uint64_t sum, old[3 * ROUNDS];
	bool seen[COUNT(old)] = {0};

	region(target, &sum, sizeof sum, REMOTE, KEY);
	for (size_t i = 0; i < COUNT(old); i++) {
		static const uint64_t one = 1;

		OK(fi_fetch_atomic(adders[i % 3]->ep, &one, 1, NULL, &old[i], NULL, target->addr, 0, KEY, FI_UINT64, FI_SUM, &old[i]));
	}
	for (size_t i = 0; i < COUNT(old); i++) {
		done(adders[i % 3]->tx, (uintptr_t) &old[i]);
		CHECK(old[i] < COUNT(old) && !seen[old[i]]);
		seen[old[i]] = true;
	}
	EQ(sum, COUNT(old));
}
