//go:build !purego && !race

#include "textflag.h"

// Every function here is a func(dst, a, b []byte) for a multiple of 32 bytes.

// ARGS points DI, SI and DX at dst, a and b, and puts their length in CX.
#define ARGS \
	MOVQ dst_base+0(FP), DI; \
	MOVQ a_base+24(FP), SI;  \
	MOVQ b_base+48(FP), DX;  \
	MOVQ dst_len+8(FP), CX

#define ADVANCE(n) \
	ADDQ $n, DI; \
	ADDQ $n, SI; \
	ADDQ $n, DX; \
	SUBQ $n, CX

// BLOCKS runs STEP on each remaining block and returns. STEP has a in Y0 and b in Y1, and leaves dst in Y0.
#define BLOCKS(STEP) \
	JMP     more;     \
block:                \
	VMOVDQU (SI), Y0; \
	VMOVDQU (DX), Y1; \
	STEP;             \
	VMOVDQU Y0, (DI); \
	ADVANCE(32);      \
more:                 \
	TESTQ   CX, CX;   \
	JNZ     block;    \
	VZEROUPPER;       \
	RET

// COMPOUND is the body of a kernel whose operation takes several instructions.
#define COMPOUND(STEP) ARGS; BLOCKS(STEP)

#define APPLY(OP) OP Y1, Y0, Y0

#define FOUR_BLOCKS(OP, at) \
	VMOVDQU (at+0)(SI), Y0;      \
	VMOVDQU (at+32)(SI), Y1;     \
	VMOVDQU (at+64)(SI), Y2;     \
	VMOVDQU (at+96)(SI), Y3;     \
	OP      (at+0)(DX), Y0, Y0;  \
	OP      (at+32)(DX), Y1, Y1; \
	OP      (at+64)(DX), Y2, Y2; \
	OP      (at+96)(DX), Y3, Y3; \
	VMOVDQU Y0, (at+0)(DI);      \
	VMOVDQU Y1, (at+32)(DI);     \
	VMOVDQU Y2, (at+64)(DI);     \
	VMOVDQU Y3, (at+96)(DI)

// SIMPLE is the body of a kernel whose operation is one instruction. It is unrolled eight times.
#define SIMPLE(OP) \
	ARGS;                 \
	CMPQ CX, $256;        \
	JB   rest;            \
	PCALIGN $32;          \
unrolled:                 \
	FOUR_BLOCKS(OP, 0);   \
	FOUR_BLOCKS(OP, 128); \
	ADVANCE(256);         \
	CMPQ CX, $256;        \
	JAE  unrolled;        \
rest:                     \
	BLOCKS(APPLY(OP))

// SPLAT fills the register Y, whose lower half is X, with a 64-bit constant.
#define SPLAT(bits, X, Y) \
	MOVQ         $bits, AX; \
	VMOVQ        AX, X;     \
	VPBROADCASTQ X, Y

// AVX2 cannot multiply bytes, so the even and the odd bytes are multiplied as words. Y15 masks the even bytes.
#define PRODUCT8 \
	VPMULLW Y1, Y0, Y2;  \
	VPAND   Y2, Y15, Y2; \
	VPSRLW  $8, Y0, Y0;  \
	VPANDN  Y1, Y15, Y1; \
	VPMULLW Y1, Y0, Y0;  \
	VPOR    Y2, Y0, Y0

// In terms of 32-bit halves, the product is low(a)*low(b) + (high(a)*low(b) + low(a)*high(b))<<32.
#define PRODUCT64 \
	VPSRLQ   $32, Y0, Y2; \
	VPSRLQ   $32, Y1, Y3; \
	VPMULUDQ Y1, Y2, Y2;  \
	VPMULUDQ Y0, Y3, Y3;  \
	VPMULUDQ Y1, Y0, Y0;  \
	VPADDQ   Y3, Y2, Y2;  \
	VPSLLQ   $32, Y2, Y2; \
	VPADDQ   Y2, Y0, Y0

// PICK_SIGNED takes b where x > y, and a elsewhere.
#define PICK_SIGNED(x, y) \
	VPCMPGTQ  y, x, Y2; \
	VBLENDVPD Y2, Y1, Y0, Y0

// AVX2 only compares signed integers, so PICK_UNSIGNED first flips the sign bits, which Y15 masks.
#define PICK_UNSIGNED(x, y) \
	VPXOR x, Y15, Y2; \
	VPXOR y, Y15, Y3; \
	PICK_SIGNED(Y2, Y3)

// MIN returns its second operand if either is a NaN or both are zeros. The OR of its results for both
// orders is then a NaN, or -0 if either zero is negative, as in Go.
#define MIN_FLOAT(MIN) \
	MIN   Y0, Y1, Y2; \
	MIN   Y1, Y0, Y0; \
	VORPS Y2, Y0, Y0

// The maximum is -min(-a, -b). Y15 masks the sign bits.
#define MAX_FLOAT(MIN) \
	VXORPS Y15, Y0, Y0; \
	VXORPS Y15, Y1, Y1; \
	MIN_FLOAT(MIN);     \
	VXORPS Y15, Y0, Y0

// HALVES runs STEP(x, y), which computes x from x and y, on both halves of a block. It is for operations
// that widen their elements.
#define HALVES(STEP) \
	VEXTRACTI128 $1, Y0, X4; \
	VEXTRACTI128 $1, Y1, X5; \
	STEP(X0, X1);            \
	STEP(X4, X5);            \
	VINSERTI128  $1, X4, Y0, Y0

// The immediate 0 selects rounding to nearest even.
#define SUM_F16(x, y) \
	VCVTPH2PS x, Y2;      \
	VCVTPH2PS y, Y3;      \
	VADDPS    Y3, Y2, Y2; \
	VCVTPS2PH $0, Y2, x

// Go multiplies complex64 values in float64 and rounds at the end, so the kernel does too.
#define PRODUCT_C64(x, y) \
	VCVTPS2PD  x, Y2;       \
	VCVTPS2PD  y, Y3;       \
	VMOVDDUP   Y2, Y6;      \ // real(a), real(a)
	VPERMILPD  $15, Y2, Y2; \ // imag(a), imag(a)
	VPERMILPD  $5, Y3, Y7;  \ // imag(b), real(b)
	VMULPD     Y3, Y6, Y6;  \
	VMULPD     Y7, Y2, Y2;  \
	VADDSUBPD  Y2, Y6, Y6;  \
	VCVTPD2PSY Y6, x

// ROUND_BF16 rounds the float32 values in Y to their upper halves, as shiftRounded does. Y13 holds 1 and
// Y14 holds 0x7fff. A NaN needs no special case, because its lower half is zero here and causes no carry.
#define ROUND_BF16(Y) \
	VPSRLD $16, Y, Y3;  \
	VPAND  Y13, Y3, Y3; \
	VPADDD Y14, Y, Y;   \
	VPADDD Y3, Y, Y

// The even elements are added in Y2 and the odd elements, which Y15 masks, in Y0.
#define SUM_BF16 \
	VPSLLD   $16, Y0, Y2; \
	VPSLLD   $16, Y1, Y3; \
	VPAND    Y15, Y0, Y0; \
	VPAND    Y15, Y1, Y1; \
	VADDPS   Y3, Y2, Y2;  \
	VADDPS   Y1, Y0, Y0;  \
	ROUND_BF16(Y2);       \
	ROUND_BF16(Y0);       \
	VPSRLD   $16, Y2, Y2; \
	VPBLENDW $0x55, Y2, Y0, Y0

TEXT ·sum8(SB), NOSPLIT, $0-72
	SIMPLE(VPADDB)

TEXT ·sum16(SB), NOSPLIT, $0-72
	SIMPLE(VPADDW)

TEXT ·sum32(SB), NOSPLIT, $0-72
	SIMPLE(VPADDD)

TEXT ·sum64(SB), NOSPLIT, $0-72
	SIMPLE(VPADDQ)

TEXT ·sumF32(SB), NOSPLIT, $0-72
	SIMPLE(VADDPS)

TEXT ·sumF64(SB), NOSPLIT, $0-72
	SIMPLE(VADDPD)

TEXT ·sumF16(SB), NOSPLIT, $0-72
	COMPOUND(HALVES(SUM_F16))

TEXT ·sumBF16(SB), NOSPLIT, $0-72
	SPLAT(0x0000000100000001, X13, Y13)
	SPLAT(0x00007fff00007fff, X14, Y14)
	SPLAT(0xffff0000ffff0000, X15, Y15)
	COMPOUND(SUM_BF16)

TEXT ·product8(SB), NOSPLIT, $0-72
	SPLAT(0x00ff00ff00ff00ff, X15, Y15)
	COMPOUND(PRODUCT8)

TEXT ·product16(SB), NOSPLIT, $0-72
	SIMPLE(VPMULLW)

TEXT ·product32(SB), NOSPLIT, $0-72
	SIMPLE(VPMULLD)

TEXT ·product64(SB), NOSPLIT, $0-72
	COMPOUND(PRODUCT64)

TEXT ·productF32(SB), NOSPLIT, $0-72
	SIMPLE(VMULPS)

TEXT ·productF64(SB), NOSPLIT, $0-72
	SIMPLE(VMULPD)

TEXT ·productC64(SB), NOSPLIT, $0-72
	COMPOUND(HALVES(PRODUCT_C64))

TEXT ·minI8(SB), NOSPLIT, $0-72
	SIMPLE(VPMINSB)

TEXT ·minI16(SB), NOSPLIT, $0-72
	SIMPLE(VPMINSW)

TEXT ·minI32(SB), NOSPLIT, $0-72
	SIMPLE(VPMINSD)

TEXT ·minI64(SB), NOSPLIT, $0-72
	COMPOUND(PICK_SIGNED(Y0, Y1))

TEXT ·minU8(SB), NOSPLIT, $0-72
	SIMPLE(VPMINUB)

TEXT ·minU16(SB), NOSPLIT, $0-72
	SIMPLE(VPMINUW)

TEXT ·minU32(SB), NOSPLIT, $0-72
	SIMPLE(VPMINUD)

TEXT ·minU64(SB), NOSPLIT, $0-72
	SPLAT(0x8000000000000000, X15, Y15)
	COMPOUND(PICK_UNSIGNED(Y0, Y1))

TEXT ·minF32(SB), NOSPLIT, $0-72
	COMPOUND(MIN_FLOAT(VMINPS))

TEXT ·minF64(SB), NOSPLIT, $0-72
	COMPOUND(MIN_FLOAT(VMINPD))

TEXT ·maxI8(SB), NOSPLIT, $0-72
	SIMPLE(VPMAXSB)

TEXT ·maxI16(SB), NOSPLIT, $0-72
	SIMPLE(VPMAXSW)

TEXT ·maxI32(SB), NOSPLIT, $0-72
	SIMPLE(VPMAXSD)

TEXT ·maxI64(SB), NOSPLIT, $0-72
	COMPOUND(PICK_SIGNED(Y1, Y0))

TEXT ·maxU8(SB), NOSPLIT, $0-72
	SIMPLE(VPMAXUB)

TEXT ·maxU16(SB), NOSPLIT, $0-72
	SIMPLE(VPMAXUW)

TEXT ·maxU32(SB), NOSPLIT, $0-72
	SIMPLE(VPMAXUD)

TEXT ·maxU64(SB), NOSPLIT, $0-72
	SPLAT(0x8000000000000000, X15, Y15)
	COMPOUND(PICK_UNSIGNED(Y1, Y0))

TEXT ·maxF32(SB), NOSPLIT, $0-72
	SPLAT(0x8000000080000000, X15, Y15)
	COMPOUND(MAX_FLOAT(VMINPS))

TEXT ·maxF64(SB), NOSPLIT, $0-72
	SPLAT(0x8000000000000000, X15, Y15)
	COMPOUND(MAX_FLOAT(VMINPD))

TEXT ·andBits(SB), NOSPLIT, $0-72
	SIMPLE(VPAND)

TEXT ·orBits(SB), NOSPLIT, $0-72
	SIMPLE(VPOR)

TEXT ·xorBits(SB), NOSPLIT, $0-72
	SIMPLE(VPXOR)
