//go:build !purego && !race

#include "textflag.h"

// Every function here is a func(dst, a, b []byte) for a multiple of 32 bytes.

// Go's assembler lacks these instructions. Each opcode has zeros in its register fields.
#define MUL_16B   0x4e209c00 // mul Vd.16b, Vn.16b, Vm.16b
#define MUL_8H    0x4e609c00 // mul Vd.8h, Vn.8h, Vm.8h
#define MUL_4S    0x4ea09c00 // mul Vd.4s, Vn.4s, Vm.4s
#define SMIN_16B  0x4e206c00 // smin Vd.16b, Vn.16b, Vm.16b
#define SMIN_8H   0x4e606c00 // smin Vd.8h, Vn.8h, Vm.8h
#define SMIN_4S   0x4ea06c00 // smin Vd.4s, Vn.4s, Vm.4s
#define SMAX_16B  0x4e206400 // smax Vd.16b, Vn.16b, Vm.16b
#define SMAX_8H   0x4e606400 // smax Vd.8h, Vn.8h, Vm.8h
#define SMAX_4S   0x4ea06400 // smax Vd.4s, Vn.4s, Vm.4s
#define CMGT_2D   0x4ee03400 // cmgt Vd.2d, Vn.2d, Vm.2d
#define CMHI_2D   0x6ee03400 // cmhi Vd.2d, Vn.2d, Vm.2d
#define FADD_4S   0x4e20d400 // fadd Vd.4s, Vn.4s, Vm.4s
#define FADD_2D   0x4e60d400 // fadd Vd.2d, Vn.2d, Vm.2d
#define FMUL_4S   0x6e20dc00 // fmul Vd.4s, Vn.4s, Vm.4s
#define FMUL_2D   0x6e60dc00 // fmul Vd.2d, Vn.2d, Vm.2d
#define FMIN_4S   0x4ea0f400 // fmin Vd.4s, Vn.4s, Vm.4s
#define FMIN_2D   0x4ee0f400 // fmin Vd.2d, Vn.2d, Vm.2d
#define FMAX_4S   0x4e20f400 // fmax Vd.4s, Vn.4s, Vm.4s
#define FMAX_2D   0x4e60f400 // fmax Vd.2d, Vn.2d, Vm.2d
#define FCVTL_4S  0x0e217800 // fcvtl Vd.4s, Vn.4h
#define FCVTL2_4S 0x4e217800 // fcvtl2 Vd.4s, Vn.8h
#define FCVTL_2D  0x0e617800 // fcvtl Vd.2d, Vn.2s
#define FCVTL2_2D 0x4e617800 // fcvtl2 Vd.2d, Vn.4s
#define FCVTN_4H  0x0e216800 // fcvtn Vd.4h, Vn.4s
#define FCVTN2_8H 0x4e216800 // fcvtn2 Vd.8h, Vn.4s
#define FCVTN_2S  0x0e616800 // fcvtn Vd.2s, Vn.2d

// BINARY and UNARY encode an instruction. They take register numbers in Go's order, with the result last.
#define BINARY(opcode, m, n, d) WORD $(opcode | m<<16 | n<<5 | d)
#define UNARY(opcode, n, d) WORD $(opcode | n<<5 | d)

// ARGS points R0, R1 and R2 at dst, a and b, and puts their length in R3.
#define ARGS \
	MOVD dst_base+0(FP), R0; \
	MOVD a_base+24(FP), R1;  \
	MOVD b_base+48(FP), R2;  \
	MOVD dst_len+8(FP), R3

// BLOCKS runs STEP on each remaining block and returns. STEP has a in V0 and V1 and b in V4 and V5, and
// leaves dst in V0 and V1.
#define BLOCKS(STEP) \
	CBZ    R3, done;                 \
block:                               \
	VLD1.P 32(R1), [V0.B16, V1.B16]; \
	VLD1.P 32(R2), [V4.B16, V5.B16]; \
	STEP;                            \
	VST1.P [V0.B16, V1.B16], 32(R0); \
	SUBS   $32, R3;                  \
	BNE    block;                    \
done:                                \
	RET

// COMPOUND is the body of a kernel whose operation takes several instructions.
#define COMPOUND(STEP) ARGS; BLOCKS(STEP)

// FIRST is a STEP, and SECOND does the same for the next block, which is in V2, V3, V6 and V7.
#define TWO_BLOCKS(FIRST, SECOND) \
	VLD1.P 64(R1), [V0.B16, V1.B16, V2.B16, V3.B16]; \
	VLD1.P 64(R2), [V4.B16, V5.B16, V6.B16, V7.B16]; \
	FIRST;                                           \
	SECOND;                                          \
	VST1.P [V0.B16, V1.B16, V2.B16, V3.B16], 64(R0)

#define UNROLLED(FIRST, SECOND) \
	ARGS;                      \
	CMP $128, R3;              \
	BLO rest;                  \
unrolled:                      \
	TWO_BLOCKS(FIRST, SECOND); \
	TWO_BLOCKS(FIRST, SECOND); \
	SUB $128, R3;              \
	CMP $128, R3;              \
	BHS unrolled;              \
rest:                          \
	BLOCKS(FIRST)

// SIMPLE is the body of a kernel whose operation is one instruction, OP, on the arrangement T.
#define APPLY(OP, x, y) OP y, x, x
#define SIMPLE(OP, T) UNROLLED(APPLY(OP, V0.T, V4.T); APPLY(OP, V1.T, V5.T), APPLY(OP, V2.T, V6.T); APPLY(OP, V3.T, V7.T))

// ENCODED is SIMPLE for one of the opcodes above.
#define ENCODED(op) UNROLLED(BINARY(op, 4, 0, 0); BINARY(op, 5, 1, 1), BINARY(op, 6, 2, 2); BINARY(op, 7, 3, 3))

// NEON has no minimum or maximum of 64-bit integers. PICK compares a > b, and SELECT then takes b where
// that is true (VBIT) or false (VBIF).
#define PICK(greater, SELECT) \
	BINARY(greater, 4, 0, 2);      \
	BINARY(greater, 5, 1, 3);      \
	SELECT V2.B16, V4.B16, V0.B16; \
	SELECT V3.B16, V5.B16, V1.B16

// SUM_F16 adds register y to register x in float32, since arithmetic in float16 is an optional extension.
#define SUM_F16(x, y) \
	UNARY(FCVTL_4S, x, 16);      \
	UNARY(FCVTL2_4S, x, 17);     \
	UNARY(FCVTL_4S, y, 18);      \
	UNARY(FCVTL2_4S, y, 19);     \
	BINARY(FADD_4S, 18, 16, 16); \
	BINARY(FADD_4S, 19, 17, 17); \
	UNARY(FCVTN_4H, 16, x);      \
	UNARY(FCVTN2_8H, 17, x)

// ROUND_BF16 rounds the float32 values in V to their upper halves, as shiftRounded does. V29 holds 1 and
// V30 holds 0x7fff. A NaN needs no special case, because its lower half is zero here and causes no carry.
#define ROUND_BF16(V) \
	VUSHR $16, V.S4, V18.S4;         \
	VAND  V29.B16, V18.B16, V18.B16; \
	VADD  V30.S4, V.S4, V.S4;        \
	VADD  V18.S4, V.S4, V.S4

// SUM_BF16 adds y to x. It widens the elements by interleaving them with the zeros in V31.
#define SUM_BF16(x, y) \
	VZIP1 x.H8, V31.H8, V16.H8;  \
	VZIP2 x.H8, V31.H8, V17.H8;  \
	VZIP1 y.H8, V31.H8, V18.H8;  \
	VZIP2 y.H8, V31.H8, V19.H8;  \
	BINARY(FADD_4S, 18, 16, 16); \
	BINARY(FADD_4S, 19, 17, 17); \
	ROUND_BF16(V16);             \
	ROUND_BF16(V17);             \
	VUZP2 V17.H8, V16.H8, x.H8

// PRODUCT_C64 multiplies x by y. Go multiplies complex64 values in float64 and rounds at
// the end, so the kernel does too. The products are exact, so fusing them with the sums changes nothing.
#define PRODUCT_C64(x, y) \
	VUZP1 y.S4, x.S4, V2.S4;      \
	VUZP2 y.S4, x.S4, V3.S4;      \
	UNARY(FCVTL_2D, 2, 16);       \ // real(a)
	UNARY(FCVTL_2D, 3, 17);       \ // imag(a)
	UNARY(FCVTL2_2D, 2, 18);      \ // real(b)
	UNARY(FCVTL2_2D, 3, 19);      \ // imag(b)
	BINARY(FMUL_2D, 18, 16, 2);   \
	BINARY(FMUL_2D, 19, 16, 3);   \
	VFMLS V19.D2, V17.D2, V2.D2;  \
	VFMLA V18.D2, V17.D2, V3.D2;  \
	UNARY(FCVTN_2S, 2, 2);        \
	UNARY(FCVTN_2S, 3, 3);        \
	VZIP1 V3.S4, V2.S4, x.S4

TEXT ·sum8(SB), NOSPLIT, $0-72
	SIMPLE(VADD, B16)

TEXT ·sum16(SB), NOSPLIT, $0-72
	SIMPLE(VADD, H8)

TEXT ·sum32(SB), NOSPLIT, $0-72
	SIMPLE(VADD, S4)

TEXT ·sum64(SB), NOSPLIT, $0-72
	SIMPLE(VADD, D2)

TEXT ·sumF32(SB), NOSPLIT, $0-72
	ENCODED(FADD_4S)

TEXT ·sumF64(SB), NOSPLIT, $0-72
	ENCODED(FADD_2D)

TEXT ·sumF16(SB), NOSPLIT, $0-72
	COMPOUND(SUM_F16(0, 4); SUM_F16(1, 5))

TEXT ·sumBF16(SB), NOSPLIT, $0-72
	MOVD $1, R4
	VDUP R4, V29.S4
	MOVD $0x7fff, R4
	VDUP R4, V30.S4
	VEOR V31.B16, V31.B16, V31.B16
	COMPOUND(SUM_BF16(V0, V4); SUM_BF16(V1, V5))

TEXT ·product8(SB), NOSPLIT, $0-72
	ENCODED(MUL_16B)

TEXT ·product16(SB), NOSPLIT, $0-72
	ENCODED(MUL_8H)

TEXT ·product32(SB), NOSPLIT, $0-72
	ENCODED(MUL_4S)

TEXT ·productF32(SB), NOSPLIT, $0-72
	ENCODED(FMUL_4S)

TEXT ·productF64(SB), NOSPLIT, $0-72
	ENCODED(FMUL_2D)

TEXT ·productC64(SB), NOSPLIT, $0-72
	COMPOUND(PRODUCT_C64(V0, V4); PRODUCT_C64(V1, V5))

TEXT ·minI8(SB), NOSPLIT, $0-72
	ENCODED(SMIN_16B)

TEXT ·minI16(SB), NOSPLIT, $0-72
	ENCODED(SMIN_8H)

TEXT ·minI32(SB), NOSPLIT, $0-72
	ENCODED(SMIN_4S)

TEXT ·minI64(SB), NOSPLIT, $0-72
	COMPOUND(PICK(CMGT_2D, VBIT))

TEXT ·minU8(SB), NOSPLIT, $0-72
	SIMPLE(VUMIN, B16)

TEXT ·minU16(SB), NOSPLIT, $0-72
	SIMPLE(VUMIN, H8)

TEXT ·minU32(SB), NOSPLIT, $0-72
	SIMPLE(VUMIN, S4)

TEXT ·minU64(SB), NOSPLIT, $0-72
	COMPOUND(PICK(CMHI_2D, VBIT))

TEXT ·minF32(SB), NOSPLIT, $0-72
	ENCODED(FMIN_4S)

TEXT ·minF64(SB), NOSPLIT, $0-72
	ENCODED(FMIN_2D)

TEXT ·maxI8(SB), NOSPLIT, $0-72
	ENCODED(SMAX_16B)

TEXT ·maxI16(SB), NOSPLIT, $0-72
	ENCODED(SMAX_8H)

TEXT ·maxI32(SB), NOSPLIT, $0-72
	ENCODED(SMAX_4S)

TEXT ·maxI64(SB), NOSPLIT, $0-72
	COMPOUND(PICK(CMGT_2D, VBIF))

TEXT ·maxU8(SB), NOSPLIT, $0-72
	SIMPLE(VUMAX, B16)

TEXT ·maxU16(SB), NOSPLIT, $0-72
	SIMPLE(VUMAX, H8)

TEXT ·maxU32(SB), NOSPLIT, $0-72
	SIMPLE(VUMAX, S4)

TEXT ·maxU64(SB), NOSPLIT, $0-72
	COMPOUND(PICK(CMHI_2D, VBIF))

TEXT ·maxF32(SB), NOSPLIT, $0-72
	ENCODED(FMAX_4S)

TEXT ·maxF64(SB), NOSPLIT, $0-72
	ENCODED(FMAX_2D)

TEXT ·andBits(SB), NOSPLIT, $0-72
	SIMPLE(VAND, B16)

TEXT ·orBits(SB), NOSPLIT, $0-72
	SIMPLE(VORR, B16)

TEXT ·xorBits(SB), NOSPLIT, $0-72
	SIMPLE(VEOR, B16)
