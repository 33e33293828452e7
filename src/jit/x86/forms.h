// Every x86 instruction that the back end uses, one row each.
//
// A row is F(identifier, name, encoding, prefix, map, opcode, W, operands, element bytes). A name
// "a/b" is a under VEX and b under EVEX. The element is what a memory operand may broadcast.
//
// An operand is two letters. The first is its field: r and m of the ModRM byte, v for vvvv, o for
// the opcode's low bits, s for the immediate's high bits. The second is its class:
//
//   g  general, of the instruction's size     x  vector, of the instruction's size
//   b w d q  general, of 1, 2, 4 or 8 bytes   h u  half or a quarter of that
//   k  predicate                              4 8 X Y  vector, of 4, 8, 16 or 32 bytes
//   a  an address that is not read            z y  an address indexed by an x or an h
//
// An immediate is i and its size in bytes.
#pragma once

#include "base/basics.h"

typedef enum {
  RP_X86_LEGACY,
  RP_X86_CONDITIONAL, // Legacy, with the condition added to the opcode and the name.
  RP_X86_VEX,
  RP_X86_VEX_LONG, // With the length bit set.
  RP_X86_EVEX,
  RP_X86_EITHER, // VEX where it can express the operands, as it is shorter.
} rp_x86_encoding;

enum { RP_X86_P00, RP_X86_P66, RP_X86_PF3, RP_X86_PF2 };
enum { RP_X86_M00, RP_X86_M0F, RP_X86_M38, RP_X86_M3A };
// W is clear, set, set for a size of 8, or set under EVEX alone.
enum { RP_X86_W0, RP_X86_W1, RP_X86_WS, RP_X86_WE };

// An opcode that continues in the r field.
#define RP_X86_EXTENDED(opcode, digit) ((opcode) | (digit) << 8)

// clang-format off
// Variants are adjacent, so that a selector adds to the first: 1 for 64-bit lanes, 2 for a scalar.
#define RP_X86_PACKED(F, id, name, encoding, opcode, operands) \
  F(id##PS, name "ps", encoding, P00, M0F, opcode, W0, operands, 4) \
  F(id##PD, name "pd", encoding, P66, M0F, opcode, WE, operands, 8)
#define RP_X86_FLOATS(F, id, name, opcode) \
  RP_X86_PACKED(F, id, name, EITHER, opcode, "rxvxmx") \
  F(id##SS, name "ss", EITHER, PF3, M0F, opcode, W0, "r4v4m4", 0) \
  F(id##SD, name "sd", EITHER, PF2, M0F, opcode, WE, "r8v8m8", 0)
#define RP_X86_FUSED(F, id, name, opcode) \
  F(id##PS, name "ps", EITHER, P66, M38, opcode, W0, "rxvxmx", 4) \
  F(id##PD, name "pd", EITHER, P66, M38, opcode, W1, "rxvxmx", 8) \
  F(id##SS, name "ss", EITHER, P66, M38, (opcode) + 1, W0, "r4v4m4", 0) \
  F(id##SD, name "sd", EITHER, P66, M38, (opcode) + 1, W1, "r8v8m8", 0)
#define RP_X86_FUSED_ORDERS(F, id, name, opcode) \
  RP_X86_FUSED(F, id##132, name "132", opcode) \
  RP_X86_FUSED(F, id##213, name "213", (opcode) + 0x10) \
  RP_X86_FUSED(F, id##231, name "231", (opcode) + 0x20)
#define RP_X86_BITWISE(F, id, name, opcode) \
  F(id##D, name "/" name "d", EITHER, P66, M0F, opcode, W0, "rxvxmx", 4) \
  F(id##Q, name "/" name "q", EITHER, P66, M0F, opcode, WE, "rxvxmx", 8)
#define RP_X86_INTEGERS(F, id, name, narrow, wide, map, opcode, operands) \
  F(id##D, name "d", narrow, P66, map, opcode, W0, operands, 4) \
  F(id##Q, name "q", wide, P66, map, opcode, W1, operands, 8)
// The form with an immediate follows the other.
#define RP_X86_ARITHMETIC(F, id, name, digit) \
  F(id, name, LEGACY, P00, M00, 8 * (digit) + 3, WS, "rgmg", 0) \
  F(id##_BY, name, LEGACY, P00, M00, RP_X86_EXTENDED(0x81, digit), WS, "mgi4", 0)
#define RP_X86_SHIFT(F, id, name, prefix, digit) \
  F(id, name "x", VEX, prefix, M38, 0xf7, WS, "rgmgvg", 0) \
  F(id##_BY, name, LEGACY, P00, M00, RP_X86_EXTENDED(0xc1, digit), WS, "mgi1", 0)

#define RP_X86_GENERAL_FORMS(F) \
  RP_X86_ARITHMETIC(F, ADD, "add", 0) \
  RP_X86_ARITHMETIC(F, OR, "or", 1) \
  RP_X86_ARITHMETIC(F, AND, "and", 4) \
  RP_X86_ARITHMETIC(F, SUB, "sub", 5) \
  RP_X86_ARITHMETIC(F, XOR, "xor", 6) \
  RP_X86_ARITHMETIC(F, CMP, "cmp", 7) \
  F(TEST, "test", LEGACY, P00, M00, 0x85, WS, "mgrg", 0) \
  F(TEST_BY, "test", LEGACY, P00, M00, RP_X86_EXTENDED(0xf7, 0), WS, "mgi4", 0) \
  F(IMUL, "imul", LEGACY, P00, M0F, 0xaf, WS, "rgmg", 0) \
  F(IMUL_BY, "imul", LEGACY, P00, M00, 0x69, WS, "rgmgi4", 0) \
  RP_X86_SHIFT(F, SHL, "shl", P66, 4) \
  RP_X86_SHIFT(F, SHR, "shr", PF2, 5) \
  RP_X86_SHIFT(F, SAR, "sar", PF3, 7) \
  F(RORX, "rorx", VEX, PF2, M3A, 0xf0, WS, "rgmgi1", 0) \
  F(ANDN, "andn", VEX, P00, M38, 0xf2, WS, "rgvgmg", 0) \
  F(NOT, "not", LEGACY, P00, M00, RP_X86_EXTENDED(0xf7, 2), WS, "mg", 0) \
  F(NEG, "neg", LEGACY, P00, M00, RP_X86_EXTENDED(0xf7, 3), WS, "mg", 0) \
  F(MUL_WIDE, "mul", LEGACY, P00, M00, RP_X86_EXTENDED(0xf7, 4), WS, "mg", 0) \
  F(IMUL_WIDE, "imul", LEGACY, P00, M00, RP_X86_EXTENDED(0xf7, 5), WS, "mg", 0) \
  F(DIV, "div", LEGACY, P00, M00, RP_X86_EXTENDED(0xf7, 6), WS, "mg", 0) \
  F(IDIV, "idiv", LEGACY, P00, M00, RP_X86_EXTENDED(0xf7, 7), WS, "mg", 0) \
  F(CDQ, "cdq", LEGACY, P00, M00, 0x99, W0, "", 0) \
  F(CQO, "cqo", LEGACY, P00, M00, 0x99, W1, "", 0) \
  F(CMOV, "cmov", CONDITIONAL, P00, M0F, 0x40, WS, "rgmg", 0) \
  F(SET, "set", CONDITIONAL, P00, M0F, 0x90, W0, "mb", 0) \
  F(LEA, "lea", LEGACY, P00, M00, 0x8d, WS, "rgma", 0) \
  F(MOV, "mov", LEGACY, P00, M00, 0x8b, WS, "rgmg", 0) \
  F(MOVZX_BYTE, "movzx", LEGACY, P00, M0F, 0xb6, W0, "rdmb", 0) \
  F(MOVSX_BYTE, "movsx", LEGACY, P00, M0F, 0xbe, W0, "rdmb", 0) \
  F(MOVZX_SHORT, "movzx", LEGACY, P00, M0F, 0xb7, W0, "rdmw", 0) \
  F(MOVSX_SHORT, "movsx", LEGACY, P00, M0F, 0xbf, W0, "rdmw", 0) \
  F(MOVSXD, "movsxd", LEGACY, P00, M00, 0x63, W1, "rqmd", 0) \
  F(MOV_UNSIGNED, "mov", LEGACY, P00, M00, 0xb8, W0, "odi4", 0) \
  F(MOV_SIGNED, "mov", LEGACY, P00, M00, RP_X86_EXTENDED(0xc7, 0), WS, "mgi4", 0) \
  F(MOVABS, "movabs", LEGACY, P00, M00, 0xb8, W1, "oqi8", 0) \
  F(STORE, "mov", LEGACY, P00, M00, 0x89, WS, "mgrg", 0) \
  F(STORE_BYTE, "mov", LEGACY, P00, M00, 0x88, W0, "mbrb", 0) \
  F(STORE_SHORT, "mov", LEGACY, P66, M00, 0x89, W0, "mwrw", 0) \
  F(PREFETCH, "prefetcht0", LEGACY, P00, M0F, RP_X86_EXTENDED(0x18, 1), W0, "ma", 0) \
  F(PUSH, "push", LEGACY, P00, M00, 0x50, W0, "oq", 0) \
  F(POP, "pop", LEGACY, P00, M00, 0x58, W0, "oq", 0) \
  F(CALL, "call", LEGACY, P00, M00, RP_X86_EXTENDED(0xff, 2), W0, "mq", 0) \
  F(RET, "ret", LEGACY, P00, M00, 0xc3, W0, "", 0)

#define RP_X86_FLOAT_FORMS(F) \
  RP_X86_FLOATS(F, VADD, "vadd", 0x58) \
  RP_X86_FLOATS(F, VMUL, "vmul", 0x59) \
  RP_X86_FLOATS(F, VSUB, "vsub", 0x5c) \
  RP_X86_FLOATS(F, VMIN, "vmin", 0x5d) \
  RP_X86_FLOATS(F, VDIV, "vdiv", 0x5e) \
  RP_X86_FLOATS(F, VMAX, "vmax", 0x5f) \
  RP_X86_FUSED_ORDERS(F, VFMADD, "vfmadd", 0x98) \
  RP_X86_FUSED_ORDERS(F, VFMSUB, "vfmsub", 0x9a) \
  RP_X86_FUSED_ORDERS(F, VFNMADD, "vfnmadd", 0x9c) \
  RP_X86_FUSED_ORDERS(F, VFNMSUB, "vfnmsub", 0x9e) \
  RP_X86_PACKED(F, VAND, "vand", EITHER, 0x54, "rxvxmx") \
  RP_X86_PACKED(F, VANDN, "vandn", EITHER, 0x55, "rxvxmx") \
  RP_X86_PACKED(F, VOR, "vor", EITHER, 0x56, "rxvxmx") \
  RP_X86_PACKED(F, VXOR, "vxor", EITHER, 0x57, "rxvxmx") \
  RP_X86_PACKED(F, VSQRT, "vsqrt", EITHER, 0x51, "rxmx") \
  F(VSQRTSS, "vsqrtss", EITHER, PF3, M0F, 0x51, W0, "r4v4m4", 0) \
  F(VSQRTSD, "vsqrtsd", EITHER, PF2, M0F, 0x51, WE, "r8v8m8", 0) \
  F(VSCALEFPS, "vscalefps", EVEX, P66, M38, 0x2c, W0, "rxvxmx", 4) \
  F(VSCALEFPD, "vscalefpd", EVEX, P66, M38, 0x2c, W1, "rxvxmx", 8) \
  F(VGETEXPPS, "vgetexpps", EVEX, P66, M38, 0x42, W0, "rxmx", 4) \
  F(VGETEXPPD, "vgetexppd", EVEX, P66, M38, 0x42, W1, "rxmx", 8) \
  F(VGETMANTPS, "vgetmantps", EVEX, P66, M3A, 0x26, W0, "rxmxi1", 4) \
  F(VGETMANTPD, "vgetmantpd", EVEX, P66, M3A, 0x26, W1, "rxmxi1", 8) \
  F(VROUNDPS, "vroundps/vrndscaleps", EITHER, P66, M3A, 0x08, W0, "rxmxi1", 4) \
  F(VROUNDPD, "vroundpd/vrndscalepd", EITHER, P66, M3A, 0x09, WE, "rxmxi1", 8) \
  F(VROUNDSS, "vroundss/vrndscaless", EITHER, P66, M3A, 0x0a, W0, "r4v4m4i1", 0) \
  F(VROUNDSD, "vroundsd/vrndscalesd", EITHER, P66, M3A, 0x0b, WE, "r8v8m8i1", 0) \
  RP_X86_PACKED(F, VCMP, "vcmp", VEX, 0xc2, "rxvxmxi1") \
  F(VCMPSS, "vcmpss", VEX, PF3, M0F, 0xc2, W0, "r4v4m4i1", 0) \
  F(VCMPSD, "vcmpsd", VEX, PF2, M0F, 0xc2, W0, "r8v8m8i1", 0) \
  RP_X86_PACKED(F, KCMP, "vcmp", EVEX, 0xc2, "rkvxmxi1") \
  F(KCMPSS, "vcmpss", EVEX, PF3, M0F, 0xc2, W0, "rkv4m4i1", 0) \
  F(KCMPSD, "vcmpsd", EVEX, PF2, M0F, 0xc2, W1, "rkv8m8i1", 0) \
  F(VUCOMISS, "vucomiss", EITHER, P00, M0F, 0x2e, W0, "r4m4", 0) \
  F(VUCOMISD, "vucomisd", EITHER, P66, M0F, 0x2e, WE, "r8m8", 0)

#define RP_X86_INTEGER_FORMS(F) \
  F(VPADDD, "vpaddd", EITHER, P66, M0F, 0xfe, W0, "rxvxmx", 4) \
  F(VPADDQ, "vpaddq", EITHER, P66, M0F, 0xd4, WE, "rxvxmx", 8) \
  F(VPSUBD, "vpsubd", EITHER, P66, M0F, 0xfa, W0, "rxvxmx", 4) \
  F(VPSUBQ, "vpsubq", EITHER, P66, M0F, 0xfb, WE, "rxvxmx", 8) \
  F(VPMULUDQ, "vpmuludq", EITHER, P66, M0F, 0xf4, WE, "rxvxmx", 8) \
  F(VPMADDWD, "vpmaddwd", EITHER, P66, M0F, 0xf5, W0, "rxvxmx", 0) \
  F(VPDPWSSD, "{vex} vpdpwssd", VEX, P66, M38, 0x52, W0, "rxvxmx", 0) \
  F(WIDE_VPDPWSSD, "vpdpwssd", EVEX, P66, M38, 0x52, W0, "rxvxmx", 4) \
  F(VPDPBUSD, "{vex} vpdpbusd", VEX, P66, M38, 0x50, W0, "rxvxmx", 0) \
  F(WIDE_VPDPBUSD, "vpdpbusd", EVEX, P66, M38, 0x50, W0, "rxvxmx", 4) \
  F(VDPBF16PS, "vdpbf16ps", EVEX, PF3, M38, 0x52, W0, "rxvxmx", 4) \
  RP_X86_INTEGERS(F, VPMULL, "vpmull", EITHER, EVEX, M38, 0x40, "rxvxmx") \
  RP_X86_INTEGERS(F, VPMINS, "vpmins", EITHER, EVEX, M38, 0x39, "rxvxmx") \
  RP_X86_INTEGERS(F, VPMINU, "vpminu", EITHER, EVEX, M38, 0x3b, "rxvxmx") \
  RP_X86_INTEGERS(F, VPMAXS, "vpmaxs", EITHER, EVEX, M38, 0x3d, "rxvxmx") \
  RP_X86_INTEGERS(F, VPMAXU, "vpmaxu", EITHER, EVEX, M38, 0x3f, "rxvxmx") \
  RP_X86_BITWISE(F, VPAND, "vpand", 0xdb) \
  RP_X86_BITWISE(F, VPANDN, "vpandn", 0xdf) \
  RP_X86_BITWISE(F, VPOR, "vpor", 0xeb) \
  RP_X86_BITWISE(F, VPXOR, "vpxor", 0xef) \
  RP_X86_INTEGERS(F, VPSLLV, "vpsllv", EITHER, EITHER, M38, 0x47, "rxvxmx") \
  F(VPSLLD, "vpslld", EITHER, P66, M0F, RP_X86_EXTENDED(0x72, 6), W0, "vxmxi1", 0) \
  F(VPSLLQ, "vpsllq", EITHER, P66, M0F, RP_X86_EXTENDED(0x73, 6), WE, "vxmxi1", 0) \
  RP_X86_INTEGERS(F, VPSRLV, "vpsrlv", EITHER, EITHER, M38, 0x45, "rxvxmx") \
  F(VPSRLD, "vpsrld", EITHER, P66, M0F, RP_X86_EXTENDED(0x72, 2), W0, "vxmxi1", 0) \
  F(VPSRLQ, "vpsrlq", EITHER, P66, M0F, RP_X86_EXTENDED(0x73, 2), WE, "vxmxi1", 0) \
  RP_X86_INTEGERS(F, VPSRAV, "vpsrav", EITHER, EVEX, M38, 0x46, "rxvxmx") \
  F(VPSRAD, "vpsrad", EITHER, P66, M0F, RP_X86_EXTENDED(0x72, 4), W0, "vxmxi1", 0) \
  F(VPSRAQ, "vpsraq", EVEX, P66, M0F, RP_X86_EXTENDED(0x72, 4), W1, "vxmxi1", 0) \
  RP_X86_INTEGERS(F, VPROLV, "vprolv", EVEX, EVEX, M38, 0x15, "rxvxmx") \
  RP_X86_INTEGERS(F, VPROL, "vprol", EVEX, EVEX, M0F, RP_X86_EXTENDED(0x72, 1), "vxmxi1") \
  F(VPCMPEQD, "vpcmpeqd", VEX, P66, M0F, 0x76, W0, "rxvxmx", 0) \
  F(VPCMPEQQ, "vpcmpeqq", VEX, P66, M38, 0x29, W0, "rxvxmx", 0) \
  F(VPCMPGTD, "vpcmpgtd", VEX, P66, M0F, 0x66, W0, "rxvxmx", 0) \
  F(VPCMPGTQ, "vpcmpgtq", VEX, P66, M38, 0x37, W0, "rxvxmx", 0) \
  RP_X86_INTEGERS(F, KPCMP, "vpcmp", EVEX, EVEX, M3A, 0x1f, "rkvxmxi1") \
  RP_X86_INTEGERS(F, KPCMPU, "vpcmpu", EVEX, EVEX, M3A, 0x1e, "rkvxmxi1")

// On fields: the form for 16 bits follows that for 8.
#define RP_X86_FIELD_FORMS(F) \
  F(VPADDB, "vpaddb", EITHER, P66, M0F, 0xfc, W0, "rxvxmx", 0) \
  F(VPADDW, "vpaddw", EITHER, P66, M0F, 0xfd, W0, "rxvxmx", 0) \
  F(VPSUBB, "vpsubb", EITHER, P66, M0F, 0xf8, W0, "rxvxmx", 0) \
  F(VPSUBW, "vpsubw", EITHER, P66, M0F, 0xf9, W0, "rxvxmx", 0) \
  F(VPMINSB, "vpminsb", EITHER, P66, M38, 0x38, W0, "rxvxmx", 0) \
  F(VPMINSW, "vpminsw", EITHER, P66, M0F, 0xea, W0, "rxvxmx", 0) \
  F(VPMAXSB, "vpmaxsb", EITHER, P66, M38, 0x3c, W0, "rxvxmx", 0) \
  F(VPMAXSW, "vpmaxsw", EITHER, P66, M0F, 0xee, W0, "rxvxmx", 0) \
  F(VPMINUB, "vpminub", EITHER, P66, M0F, 0xda, W0, "rxvxmx", 0) \
  F(VPMINUW, "vpminuw", EITHER, P66, M38, 0x3a, W0, "rxvxmx", 0) \
  F(VPMAXUB, "vpmaxub", EITHER, P66, M0F, 0xde, W0, "rxvxmx", 0) \
  F(VPMAXUW, "vpmaxuw", EITHER, P66, M38, 0x3e, W0, "rxvxmx", 0) \
  F(VPMULLW, "vpmullw", EITHER, P66, M0F, 0xd5, W0, "rxvxmx", 0)

#define RP_X86_MASK_FORMS(F) \
  F(KAND, "kandw", VEX_LONG, P00, M0F, 0x41, W0, "rkvkmk", 0) \
  F(KANDN, "kandnw", VEX_LONG, P00, M0F, 0x42, W0, "rkvkmk", 0) \
  F(KOR, "korw", VEX_LONG, P00, M0F, 0x45, W0, "rkvkmk", 0) \
  F(KXNOR, "kxnorw", VEX_LONG, P00, M0F, 0x46, W0, "rkvkmk", 0) \
  F(KXOR, "kxorw", VEX_LONG, P00, M0F, 0x47, W0, "rkvkmk", 0) \
  F(KNOT, "knotw", VEX, P00, M0F, 0x44, W0, "rkmk", 0) \
  F(KMOV, "kmovw", VEX, P00, M0F, 0x90, W0, "rkmk", 0) \
  F(KMOV_STORE, "kmovw", VEX, P00, M0F, 0x91, W0, "mkrk", 0) \
  F(KMOV_IN, "kmovw", VEX, P00, M0F, 0x92, W0, "rkmd", 0) \
  F(KMOV_OUT, "kmovw", VEX, P00, M0F, 0x93, W0, "rdmk", 0) \
  F(KORTESTW, "kortestw", VEX, P00, M0F, 0x98, W0, "rkmk", 0) \
  F(KORTESTB, "kortestb", VEX, P66, M0F, 0x98, W0, "rkmk", 0) \
  RP_X86_PACKED(F, VMOVMSK, "vmovmsk", VEX, 0x50, "rdmx") \
  F(VBLENDVPS, "vblendvps", VEX, P66, M3A, 0x4a, W0, "rxvxmxsx", 0) \
  F(VBLENDVPD, "vblendvpd", VEX, P66, M3A, 0x4b, W0, "rxvxmxsx", 0) \
  F(VBLENDMPS, "vblendmps", EVEX, P66, M38, 0x65, W0, "rxvxmx", 4) \
  F(VBLENDMPD, "vblendmpd", EVEX, P66, M38, 0x65, W1, "rxvxmx", 8)

#define RP_X86_CONVERSION_FORMS(F) \
  F(VCVTDQ2PS, "vcvtdq2ps", EITHER, P00, M0F, 0x5b, W0, "rxmx", 4) \
  F(VCVTDQ2PD, "vcvtdq2pd", EITHER, PF3, M0F, 0xe6, W0, "rxmh", 0) \
  F(VCVTQQ2PS, "vcvtqq2ps", EVEX, P00, M0F, 0x5b, W1, "rhmx", 0) \
  F(VCVTQQ2PD, "vcvtqq2pd", EVEX, PF3, M0F, 0xe6, W1, "rxmx", 8) \
  F(VCVTTPS2DQ, "vcvttps2dq", EITHER, PF3, M0F, 0x5b, W0, "rxmx", 4) \
  F(VCVTTPS2QQ, "vcvttps2qq", EVEX, P66, M0F, 0x7a, W0, "rxmh", 0) \
  F(VCVTTPD2DQ, "vcvttpd2dq", EITHER, P66, M0F, 0xe6, WE, "rhmx", 0) \
  F(VCVTTPD2QQ, "vcvttpd2qq", EVEX, P66, M0F, 0x7a, W1, "rxmx", 8) \
  F(VCVTPS2PD, "vcvtps2pd", EITHER, P00, M0F, 0x5a, W0, "rxmh", 0) \
  F(VCVTPD2PS, "vcvtpd2ps", EITHER, P66, M0F, 0x5a, WE, "rhmx", 0) \
  F(VCVTSS2SD, "vcvtss2sd", EITHER, PF3, M0F, 0x5a, W0, "r8v8m4", 0) \
  F(VCVTSD2SS, "vcvtsd2ss", EITHER, PF2, M0F, 0x5a, WE, "r4v4m8", 0) \
  F(VCVTSI2SS, "vcvtsi2ss", EITHER, PF3, M0F, 0x2a, WS, "r4v4mg", 0) \
  F(VCVTSI2SD, "vcvtsi2sd", EITHER, PF2, M0F, 0x2a, WS, "r8v8mg", 0) \
  F(VCVTTSS2SI, "vcvttss2si", EITHER, PF3, M0F, 0x2c, WS, "rgm4", 0) \
  F(VCVTTSD2SI, "vcvttsd2si", EITHER, PF2, M0F, 0x2c, WS, "rgm8", 0) \
  F(VCVTPH2PS, "vcvtph2ps", EITHER, P66, M38, 0x13, W0, "rxmh", 0) \
  F(VCVTPS2PH, "vcvtps2ph", EITHER, P66, M3A, 0x1d, W0, "mhrxi1", 0) \
  F(VPMOVZXBD, "vpmovzxbd", EITHER, P66, M38, 0x31, W0, "rxmu", 0) \
  F(VPMOVSXBD, "vpmovsxbd", EITHER, P66, M38, 0x21, W0, "rxmu", 0) \
  F(VPMOVZXWD, "vpmovzxwd", EITHER, P66, M38, 0x33, W0, "rxmh", 0) \
  F(VPMOVSXWD, "vpmovsxwd", EITHER, P66, M38, 0x23, W0, "rxmh", 0) \
  F(VPMOVZXDQ, "vpmovzxdq", EITHER, P66, M38, 0x35, W0, "rxmh", 0) \
  F(VPMOVSXDQ, "vpmovsxdq", EITHER, P66, M38, 0x25, W0, "rxmh", 0) \
  F(VPMOVDB, "vpmovdb", EVEX, PF3, M38, 0x31, W0, "murx", 0) \
  F(VPMOVDW, "vpmovdw", EVEX, PF3, M38, 0x33, W0, "mhrx", 0) \
  F(VPMOVQD, "vpmovqd", EVEX, PF3, M38, 0x35, W0, "mhrx", 0)

#define RP_X86_LANE_FORMS(F) \
  F(VMOVD_IN, "vmovd", EITHER, P66, M0F, 0x6e, W0, "r4md", 0) \
  F(VMOVQ_IN, "vmovq", EITHER, P66, M0F, 0x6e, W1, "r8mq", 0) \
  F(VMOVD_OUT, "vmovd", EITHER, P66, M0F, 0x7e, W0, "mdr4", 0) \
  F(VMOVQ_OUT, "vmovq", EITHER, P66, M0F, 0x7e, W1, "mqr8", 0) \
  RP_X86_INTEGERS(F, VPEXTR, "vpextr", EITHER, EITHER, M3A, 0x16, "mgrXi1") \
  RP_X86_INTEGERS(F, VPINSR, "vpinsr", EITHER, EITHER, M3A, 0x22, "rXvXmgi1") \
  F(VINSERTPS, "vinsertps", EITHER, P66, M3A, 0x21, W0, "rXvXm4i1", 0) \
  F(VBROADCASTSS, "vbroadcastss", EITHER, P66, M38, 0x18, W0, "rxm4", 0) \
  F(VBROADCASTSD, "vbroadcastsd", EITHER, P66, M38, 0x19, WE, "rxm8", 0) \
  F(VBROADCAST_PAIR, "vpbroadcastq", EITHER, P66, M38, 0x59, WE, "rXm8", 0) \
  F(VPBROADCASTD, "vpbroadcastd", EVEX, P66, M38, 0x7c, W0, "rxmd", 0) \
  F(VPBROADCASTQ, "vpbroadcastq", EVEX, P66, M38, 0x7c, W1, "rxmq", 0) \
  F(VEXTRACT128, "vextractf128/vextractf32x4", EITHER, P66, M3A, 0x19, W0, "mXrxi1", 0) \
  F(VEXTRACT256, "vextractf64x4", EVEX, P66, M3A, 0x1b, W1, "mYrxi1", 0) \
  F(VINSERT128, "vinsertf128/vinsertf32x4", EITHER, P66, M3A, 0x18, W0, "rxvxmXi1", 0) \
  F(VINSERT256, "vinsertf64x4", EVEX, P66, M3A, 0x1a, W1, "rxvxmYi1", 0) \
  F(VUNPCKLPS, "vunpcklps", EITHER, P00, M0F, 0x14, W0, "rxvxmx", 4) \
  F(VUNPCKHPS, "vunpckhps", EITHER, P00, M0F, 0x15, W0, "rxvxmx", 4) \
  F(VSHUFPS, "vshufps", EITHER, P00, M0F, 0xc6, W0, "rxvxmxi1", 4) \
  F(VBLENDPS, "vblendps", VEX, P66, M3A, 0x0c, W0, "rxvxmxi1", 0) \
  F(VPSHUFB, "vpshufb", VEX, P66, M38, 0x00, W0, "rxvxmx", 0) \
  F(VPERMILPS, "vpermilps", EITHER, P66, M38, 0x0c, W0, "rxvxmx", 4) \
  F(VPERMPS, "vpermps", EITHER, P66, M38, 0x16, W0, "rxvxmx", 4) \
  F(VPERMT2PS, "vpermt2ps", EVEX, P66, M38, 0x7f, W0, "rxvxmx", 4) \
  F(VPERM2F128, "vperm2f128", VEX, P66, M3A, 0x06, W0, "rYvYmYi1", 0) \
  F(VSHUFF32X4, "vshuff32x4", EVEX, P66, M3A, 0x23, W0, "rxvxmxi1", 4)

// Gathers and scatters add 1 for 64-bit lanes, and 2 for 64-bit indices.
#define RP_X86_MEMORY_FORMS(F) \
  F(VMOVAPS, "vmovaps", EITHER, P00, M0F, 0x28, W0, "rxmx", 0) \
  F(VMOVDQU8, "vmovdqu8", EVEX, PF2, M0F, 0x6f, W0, "rxmx", 0) \
  F(VMOVDQU16, "vmovdqu16", EVEX, PF2, M0F, 0x6f, W1, "rxmx", 0) \
  F(VMOVUPS, "vmovups", EITHER, P00, M0F, 0x10, W0, "rxmx", 0) \
  F(VMOVUPD, "vmovupd", EITHER, P66, M0F, 0x10, WE, "rxmx", 0) \
  F(VMOVSS, "vmovss", EITHER, PF3, M0F, 0x10, W0, "r4m4", 0) \
  F(VMOVSD, "vmovsd", EITHER, PF2, M0F, 0x10, WE, "r8m8", 0) \
  F(VMOVUPS_STORE, "vmovups", EITHER, P00, M0F, 0x11, W0, "mxrx", 0) \
  F(VMOVUPD_STORE, "vmovupd", EITHER, P66, M0F, 0x11, WE, "mxrx", 0) \
  F(VMOVSS_STORE, "vmovss", EITHER, PF3, M0F, 0x11, W0, "m4r4", 0) \
  F(VMOVSD_STORE, "vmovsd", EITHER, PF2, M0F, 0x11, WE, "m8r8", 0) \
  F(VMASKMOVPS, "vmaskmovps", VEX, P66, M38, 0x2c, W0, "rxvxmx", 0) \
  F(VMASKMOVPD, "vmaskmovpd", VEX, P66, M38, 0x2d, W0, "rxvxmx", 0) \
  F(VMASKMOVPS_STORE, "vmaskmovps", VEX, P66, M38, 0x2e, W0, "mxvxrx", 0) \
  F(VMASKMOVPD_STORE, "vmaskmovpd", VEX, P66, M38, 0x2f, W0, "mxvxrx", 0) \
  F(VGATHERDPS, "vgatherdps", VEX, P66, M38, 0x92, W0, "rxmzvx", 4) \
  F(VGATHERDPD, "vgatherdpd", VEX, P66, M38, 0x92, W1, "rxmyvx", 8) \
  F(VGATHERQPS, "vgatherqps", VEX, P66, M38, 0x93, W0, "rhmzvh", 4) \
  F(VGATHERQPD, "vgatherqpd", VEX, P66, M38, 0x93, W1, "rxmzvx", 8) \
  F(KGATHERDPS, "vgatherdps", EVEX, P66, M38, 0x92, W0, "rxmz", 4) \
  F(KGATHERDPD, "vgatherdpd", EVEX, P66, M38, 0x92, W1, "rxmy", 8) \
  F(KGATHERQPS, "vgatherqps", EVEX, P66, M38, 0x93, W0, "rhmz", 4) \
  F(KGATHERQPD, "vgatherqpd", EVEX, P66, M38, 0x93, W1, "rxmz", 8) \
  F(VSCATTERDPS, "vscatterdps", EVEX, P66, M38, 0xa2, W0, "mzrx", 4) \
  F(VSCATTERDPD, "vscatterdpd", EVEX, P66, M38, 0xa2, W1, "myrx", 8) \
  F(VSCATTERQPS, "vscatterqps", EVEX, P66, M38, 0xa3, W0, "mzrh", 4) \
  F(VSCATTERQPD, "vscatterqpd", EVEX, P66, M38, 0xa3, W1, "mzrx", 8) \
  F(VZEROUPPER, "vzeroupper", VEX, P00, M0F, 0x77, W0, "", 0)

#define RP_X86_FORMS(F) \
  RP_X86_GENERAL_FORMS(F) RP_X86_FLOAT_FORMS(F) RP_X86_INTEGER_FORMS(F) RP_X86_MASK_FORMS(F) \
  RP_X86_FIELD_FORMS(F) RP_X86_CONVERSION_FORMS(F) RP_X86_LANE_FORMS(F) RP_X86_MEMORY_FORMS(F)
// clang-format on

#define RP_X86_IDENTIFIER(id, ...) RP_X86_##id,
typedef enum { RP_X86_NO_FORM, RP_X86_FORMS(RP_X86_IDENTIFIER) RP_X86_FORM_COUNT } rp_x86_form;

// The distances between the rows of fused multiply-adds.
enum { RP_X86_NEXT_ORDER = 4, RP_X86_NEGATED_ADDEND = 12, RP_X86_NEGATED_PRODUCT = 24 };

typedef struct {
  const char *name;
  char operands[9];
  uint8_t encoding, prefix, map, w, element_bytes;
  uint16_t opcode;
} rp_x86_form_info;

extern const rp_x86_form_info rp_x86_forms[RP_X86_FORM_COUNT];

// The bytes that an operand of a class covers in memory.
int rp_x86_class_bytes(const rp_x86_form_info *form, char class, int size);
// Likewise for the operand in the m field.
int rp_x86_memory_bytes(rp_x86_form form, int size);
