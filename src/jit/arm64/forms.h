// Every AArch64 instruction that the back end uses, one row each. All but sdot are in Armv8.0.
//
// A row is F(identifier, bits, wide, fields, immediate, text). `wide` is the bits that flip for
// 64-bit registers or lanes, or NARROW if the form has one width. `fields` says where each register
// goes: d, n, a and m are bits 0, 5, 10 and 16. In the text, a capital takes the next register:
//
//   G  general, of the instruction's width    V  vector, with lanes of that width
//   S  the same, where 31 is the stack        F  the lowest lane of a vector
//   P  64 bits, where 31 is the stack         E  the lane that the immediate names
//   B  a vector of bytes                      N  the register's number alone
//   A  an address, of one or two registers
//
// I is the immediate, and U a "u" if the address has an unscaled offset.
#pragma once

#include "base/basics.h"

typedef enum {
  RP_ARM64_NONE,
  RP_ARM64_TWELVE_BITS, // Possibly times 4096.
  RP_ARM64_PATTERN,     // As rp_arm64_pattern encodes it.
  RP_ARM64_QUARTER,     // 16 bits, and above them which quarter of the register.
  RP_ARM64_SHIFTED,     // How far the last operand moves left.
  RP_ARM64_LEFT,
  RP_ARM64_RIGHT,
  RP_ARM64_ROTATION,
  RP_ARM64_CONDITION,
  RP_ARM64_OPPOSITE, // A condition that is encoded negated.
  RP_ARM64_LANES_LEFT,
  RP_ARM64_LANES_RIGHT,
  RP_ARM64_LANE,
  RP_ARM64_LANE_ZERO, // Only the width is encoded.
  RP_ARM64_TWO_LANES, // The result's, plus four times the source's.
  RP_ARM64_FACTOR_LANE,
  RP_ARM64_BYTE_COUNT,
  RP_ARM64_LANE_BYTE, // 8 bits, and above them which byte of each lane.
  RP_ARM64_BYTE_MASK, // A bit for each byte of a 64-bit lane.
  RP_ARM64_OFFSET,
  RP_ARM64_PAIR_OFFSET,
} rp_arm64_immediate;

// clang-format off
enum {
  RP_ARM64_NARROW = 0, RP_ARM64_SAME = 1, // With SAME, only the immediate's encoding has the width.
  RP_ARM64_SF = INT32_MIN, RP_ARM64_SZ = 1 << 22, RP_ARM64_SF_SZ = INT32_MIN + (1 << 22),
  RP_ARM64_Q = 1 << 30, RP_ARM64_LIST = 1 << 10,
};

// Where a selector adds to a form, the variants are adjacent.
#define RP_ARM64_GENERAL_FORMS(F) \
  F(ADD,         0x0b000000, SF,     "dnm",  SHIFTED,     "add G, G, GI") \
  F(ADD_BY,      0x11000000, SF,     "dn",   TWELVE_BITS, "add S, S, I") \
  F(SUB,         0x4b000000, SF,     "dnm",  SHIFTED,     "sub G, G, GI") \
  F(SUB_BY,      0x51000000, SF,     "dn",   TWELVE_BITS, "sub S, S, I") \
  F(ADD_STACK,   0x8b206000, NARROW, "dnm",  NONE,        "add P, P, xN, uxtx") \
  F(SUB_STACK,   0xcb206000, NARROW, "dnm",  NONE,        "sub P, P, xN, uxtx") \
  F(AND,         0x0a000000, SF,     "dnm",  SHIFTED,     "and G, G, GI") \
  F(AND_BY,      0x12000000, SF,     "dn",   PATTERN,     "and S, G, I") \
  F(ORR,         0x2a000000, SF,     "dnm",  SHIFTED,     "orr G, G, GI") \
  F(ORR_BY,      0x32000000, SF,     "dn",   PATTERN,     "orr S, G, I") \
  F(EOR,         0x4a000000, SF,     "dnm",  SHIFTED,     "eor G, G, GI") \
  F(EOR_BY,      0x52000000, SF,     "dn",   PATTERN,     "eor S, G, I") \
  F(BIC,         0x0a200000, SF,     "dnm",  NONE,        "bic G, G, G") \
  F(MOV,         0x2a0003e0, SF,     "dm",   NONE,        "mov G, G") \
  F(MVN,         0x2a2003e0, SF,     "dm",   NONE,        "mvn G, G") \
  F(NEG,         0x4b0003e0, SF,     "dm",   NONE,        "neg G, G") \
  F(MOVZ,        0x52800000, SF,     "d",    QUARTER,     "movz G, I") \
  F(MOVN,        0x12800000, SF,     "d",    QUARTER,     "movn G, I") \
  F(MOVK,        0x72800000, SF,     "d",    QUARTER,     "movk G, I") \
  F(SXTW,        0x93407c00, NARROW, "dn",   NONE,        "sxtw xN, wN") \
  F(LSL,         0x1ac02000, SF,     "dnm",  NONE,        "lsl G, G, G") \
  F(LSL_BY,      0x53000000, SF_SZ,  "dn",   LEFT,        "lsl G, G, I") \
  F(LSR,         0x1ac02400, SF,     "dnm",  NONE,        "lsr G, G, G") \
  F(LSR_BY,      0x53000000, SF_SZ,  "dn",   RIGHT,       "lsr G, G, I") \
  F(ASR,         0x1ac02800, SF,     "dnm",  NONE,        "asr G, G, G") \
  F(ASR_BY,      0x13000000, SF_SZ,  "dn",   RIGHT,       "asr G, G, I") \
  F(ROR,         0x1ac02c00, SF,     "dnm",  NONE,        "ror G, G, G") \
  F(ROR_BY,      0x13800000, SF_SZ,  "dn",   ROTATION,    "ror G, G, I") \
  F(MUL,         0x1b007c00, SF,     "dnm",  NONE,        "mul G, G, G") \
  F(MADD,        0x1b000000, SF,     "dnma", NONE,        "madd G, G, G, G") \
  F(MSUB,        0x1b008000, SF,     "dnma", NONE,        "msub G, G, G, G") \
  F(SMULL,       0x9b207c00, NARROW, "dnm",  NONE,        "smull xN, wN, wN") \
  F(SMULH,       0x9b407c00, NARROW, "dnm",  NONE,        "smulh xN, xN, xN") \
  F(UMULL,       0x9ba07c00, NARROW, "dnm",  NONE,        "umull xN, wN, wN") \
  F(UMULH,       0x9bc07c00, NARROW, "dnm",  NONE,        "umulh xN, xN, xN") \
  F(SDIV,        0x1ac00c00, SF,     "dnm",  NONE,        "sdiv G, G, G") \
  F(UDIV,        0x1ac00800, SF,     "dnm",  NONE,        "udiv G, G, G") \
  F(CMP,         0x6b00001f, SF,     "nm",   NONE,        "cmp G, G") \
  F(CMP_BY,      0x7100001f, SF,     "n",    TWELVE_BITS, "cmp S, I") \
  F(CMN_BY,      0x3100001f, SF,     "n",    TWELVE_BITS, "cmn S, I") \
  F(TST,         0x6a00001f, SF,     "nm",   NONE,        "tst G, G") \
  F(TST_BY,      0x7200001f, SF,     "n",    PATTERN,     "tst G, I") \
  F(CSEL,        0x1a800000, SF,     "dnm",  CONDITION,   "csel G, G, G, I") \
  F(CSET,        0x1a9f07e0, SF,     "d",    OPPOSITE,    "cset G, I") \
  F(BLR,         0xd63f0000, NARROW, "n",    NONE,        "blr xN") \
  F(RET,         0xd65f03c0, NARROW, "",     NONE,        "ret") \
  F(NOP,         0xd503201f, NARROW, "",     NONE,        "nop")

#define RP_ARM64_INTEGER_FORMS(F) \
  F(VADD,        0x4ea08400, SZ,     "dnm",  NONE,        "add V, V, V") \
  F(VSUB,        0x6ea08400, SZ,     "dnm",  NONE,        "sub V, V, V") \
  F(VNEG,        0x6ea0b800, SZ,     "dn",   NONE,        "neg V, V") \
  F(VMUL,        0x4ea09c00, NARROW, "dnm",  NONE,        "mul V, V, V") \
  F(VMLA,        0x4ea09400, NARROW, "dnm",  NONE,        "mla V, V, V") \
  F(SDOT,        0x4e809400, NARROW, "dnm",  NONE,        "sdot V, B, B") \
  F(VSMULL,      0x0ea0c000, NARROW, "dnm",  NONE,        "smull vN.2d, vN.2s, vN.2s") \
  F(VSMULL2,     0x4ea0c000, NARROW, "dnm",  NONE,        "smull2 vN.2d, V, V") \
  F(VUMULL,      0x2ea0c000, NARROW, "dnm",  NONE,        "umull vN.2d, vN.2s, vN.2s") \
  F(VUMULL2,     0x6ea0c000, NARROW, "dnm",  NONE,        "umull2 vN.2d, V, V") \
  F(SMIN,        0x4ea06c00, NARROW, "dnm",  NONE,        "smin V, V, V") \
  F(SMAX,        0x4ea06400, NARROW, "dnm",  NONE,        "smax V, V, V") \
  F(UMIN,        0x6ea06c00, NARROW, "dnm",  NONE,        "umin V, V, V") \
  F(UMAX,        0x6ea06400, NARROW, "dnm",  NONE,        "umax V, V, V") \
  F(UMAXP,       0x6ea0a400, NARROW, "dnm",  NONE,        "umaxp V, V, V") \
  F(CMEQ,        0x6ea08c00, SZ,     "dnm",  NONE,        "cmeq V, V, V") \
  F(CMGT,        0x4ea03400, SZ,     "dnm",  NONE,        "cmgt V, V, V") \
  F(CMGE,        0x4ea03c00, SZ,     "dnm",  NONE,        "cmge V, V, V") \
  F(CMHI,        0x6ea03400, SZ,     "dnm",  NONE,        "cmhi V, V, V") \
  F(CMHS,        0x6ea03c00, SZ,     "dnm",  NONE,        "cmhs V, V, V") \
  F(USHL,        0x6ea04400, SZ,     "dnm",  NONE,        "ushl V, V, V") \
  F(SSHL,        0x4ea04400, SZ,     "dnm",  NONE,        "sshl V, V, V") \
  F(SHL,         0x4f005400, SAME,   "dn",   LANES_LEFT,  "shl V, V, I") \
  F(USHR,        0x6f000400, SAME,   "dn",   LANES_RIGHT, "ushr V, V, I") \
  F(SSHR,        0x4f000400, SAME,   "dn",   LANES_RIGHT, "sshr V, V, I") \
  F(SRI,         0x6f004400, SAME,   "dn",   LANES_RIGHT, "sri V, V, I") \
  F(VAND,        0x4e201c00, SAME,   "dnm",  NONE,        "and B, B, B") \
  F(VBIC,        0x4e601c00, SAME,   "dnm",  NONE,        "bic B, B, B") \
  F(VORR,        0x4ea01c00, SAME,   "dnm",  NONE,        "orr B, B, B") \
  F(VEOR,        0x6e201c00, SAME,   "dnm",  NONE,        "eor B, B, B") \
  F(VNOT,        0x6e205800, SAME,   "dn",   NONE,        "mvn B, B") \
  F(BSL,         0x6e601c00, SAME,   "dnm",  NONE,        "bsl B, B, B") \
  F(BIF,         0x6ee01c00, SAME,   "dnm",  NONE,        "bif B, B, B") \
  F(BIT,         0x6ea01c00, SAME,   "dnm",  NONE,        "bit B, B, B") \
  F(MOVI,        0x4f000400, NARROW, "d",    LANE_BYTE,   "movi V, I") \
  F(MVNI,        0x6f000400, NARROW, "d",    LANE_BYTE,   "mvni V, I") \
  F(MOVI_BYTES,  0x6f00e400, NARROW, "d",    BYTE_MASK,   "movi vN.2d, I")

#define RP_ARM64_FIELD_FORMS(F) \
  F(ADD_BYTES, 0x4e208400, NARROW, "dnm", NONE, "add B, B, B") \
  F(ADD_SHORTS, 0x4e608400, NARROW, "dnm", NONE, "add vN.8h, vN.8h, vN.8h") \
  F(SUB_BYTES, 0x6e208400, NARROW, "dnm", NONE, "sub B, B, B") \
  F(SUB_SHORTS, 0x6e608400, NARROW, "dnm", NONE, "sub vN.8h, vN.8h, vN.8h") \
  F(SMIN_BYTES, 0x4e206c00, NARROW, "dnm", NONE, "smin B, B, B") \
  F(SMIN_SHORTS, 0x4e606c00, NARROW, "dnm", NONE, "smin vN.8h, vN.8h, vN.8h") \
  F(SMAX_BYTES, 0x4e206400, NARROW, "dnm", NONE, "smax B, B, B") \
  F(SMAX_SHORTS, 0x4e606400, NARROW, "dnm", NONE, "smax vN.8h, vN.8h, vN.8h") \
  F(UMIN_BYTES, 0x6e206c00, NARROW, "dnm", NONE, "umin B, B, B") \
  F(UMIN_SHORTS, 0x6e606c00, NARROW, "dnm", NONE, "umin vN.8h, vN.8h, vN.8h") \
  F(UMAX_BYTES, 0x6e206400, NARROW, "dnm", NONE, "umax B, B, B") \
  F(UMAX_SHORTS, 0x6e606400, NARROW, "dnm", NONE, "umax vN.8h, vN.8h, vN.8h") \
  F(MUL_SHORTS, 0x4e609c00, NARROW, "dnm", NONE, "mul vN.8h, vN.8h, vN.8h")

#define RP_ARM64_FLOAT_FORMS(F) \
  F(FADD,        0x4e20d400, SZ,     "dnm",  NONE,        "fadd V, V, V") \
  F(FADD_ONE,    0x1e202800, SZ,     "dnm",  NONE,        "fadd F, F, F") \
  F(FSUB,        0x4ea0d400, SZ,     "dnm",  NONE,        "fsub V, V, V") \
  F(FSUB_ONE,    0x1e203800, SZ,     "dnm",  NONE,        "fsub F, F, F") \
  F(FMUL,        0x6e20dc00, SZ,     "dnm",  NONE,        "fmul V, V, V") \
  F(FMUL_ONE,    0x1e200800, SZ,     "dnm",  NONE,        "fmul F, F, F") \
  F(FDIV,        0x6e20fc00, SZ,     "dnm",  NONE,        "fdiv V, V, V") \
  F(FDIV_ONE,    0x1e201800, SZ,     "dnm",  NONE,        "fdiv F, F, F") \
  F(FSQRT,       0x6ea1f800, SZ,     "dn",   NONE,        "fsqrt V, V") \
  F(FSQRT_ONE,   0x1e21c000, SZ,     "dn",   NONE,        "fsqrt F, F") \
  F(FMLA,        0x4e20cc00, SZ,     "dnm",  NONE,        "fmla V, V, V") \
  F(FMLS,        0x4ea0cc00, SZ,     "dnm",  NONE,        "fmls V, V, V") \
  F(FMLA_LANE,   0x4f801000, SZ,     "dnm",  FACTOR_LANE, "fmla V, V, E") \
  F(FMLS_LANE,   0x4f805000, SZ,     "dnm",  FACTOR_LANE, "fmls V, V, E") \
  F(FMADD,       0x1f000000, SZ,     "dnma", NONE,        "fmadd F, F, F, F") \
  F(FMSUB,       0x1f008000, SZ,     "dnma", NONE,        "fmsub F, F, F, F") \
  F(FNMSUB,      0x1f208000, SZ,     "dnma", NONE,        "fnmsub F, F, F, F") \
  F(FNMADD,      0x1f200000, SZ,     "dnma", NONE,        "fnmadd F, F, F, F") \
  F(FMIN,        0x4ea0f400, SZ,     "dnm",  NONE,        "fmin V, V, V") \
  F(FMAX,        0x4e20f400, SZ,     "dnm",  NONE,        "fmax V, V, V") \
  F(FABS,        0x4ea0f800, SZ,     "dn",   NONE,        "fabs V, V") \
  F(FNEG,        0x6ea0f800, SZ,     "dn",   NONE,        "fneg V, V") \
  F(FRINTN,      0x4e218800, SZ,     "dn",   NONE,        "frintn V, V") \
  F(FRINTM,      0x4e219800, SZ,     "dn",   NONE,        "frintm V, V") \
  F(FRINTP,      0x4ea18800, SZ,     "dn",   NONE,        "frintp V, V") \
  F(FRINTZ,      0x4ea19800, SZ,     "dn",   NONE,        "frintz V, V") \
  F(FCMEQ,       0x4e20e400, SZ,     "dnm",  NONE,        "fcmeq V, V, V") \
  F(FCMGT,       0x6ea0e400, SZ,     "dnm",  NONE,        "fcmgt V, V, V") \
  F(FCMGE,       0x6e20e400, SZ,     "dnm",  NONE,        "fcmge V, V, V") \
  F(FCMP,        0x1e202000, SZ,     "nm",   NONE,        "fcmp F, F") \
  F(FCSEL,       0x1e200c00, SZ,     "dnm",  CONDITION,   "fcsel F, F, F, I")

#define RP_ARM64_CONVERSION_FORMS(F) \
  F(SCVTF,       0x4e21d800, SZ,     "dn",   NONE,        "scvtf V, V") \
  F(SCVTF_W,     0x1e220000, SZ,     "dn",   NONE,        "scvtf F, wN") \
  F(SCVTF_X,     0x9e220000, SZ,     "dn",   NONE,        "scvtf F, xN") \
  F(FCVTZS,      0x4ea1b800, SZ,     "dn",   NONE,        "fcvtzs V, V") \
  F(FCVTZS_W,    0x1e380000, SZ,     "dn",   NONE,        "fcvtzs wN, F") \
  F(FCVTZS_X,    0x9e380000, SZ,     "dn",   NONE,        "fcvtzs xN, F") \
  F(FCVTL_HALF,  0x0e217800, NARROW, "dn",   NONE,        "fcvtl vN.4s, vN.4h") \
  F(FCVTL,       0x0e617800, NARROW, "dn",   NONE,        "fcvtl vN.2d, vN.2s") \
  F(FCVTN_HALF,  0x0e216800, NARROW, "dn",   NONE,        "fcvtn vN.4h, vN.4s") \
  F(FCVTN,       0x0e616800, NARROW, "dn",   NONE,        "fcvtn vN.2s, vN.2d") \
  F(XTN_BYTE,    0x0e212800, NARROW, "dn",   NONE,        "xtn vN.8b, vN.8h") \
  F(XTN_SHORT,   0x0e612800, NARROW, "dn",   NONE,        "xtn vN.4h, vN.4s") \
  F(XTN,         0x0ea12800, NARROW, "dn",   NONE,        "xtn vN.2s, vN.2d") \
  F(UXTL_BYTE,   0x2f08a400, NARROW, "dn",   NONE,        "uxtl vN.8h, vN.8b") \
  F(SXTL_BYTE,   0x0f08a400, NARROW, "dn",   NONE,        "sxtl vN.8h, vN.8b") \
  F(UXTL_SHORT,  0x2f10a400, NARROW, "dn",   NONE,        "uxtl vN.4s, vN.4h") \
  F(SXTL_SHORT,  0x0f10a400, NARROW, "dn",   NONE,        "sxtl vN.4s, vN.4h") \
  F(UXTL,        0x2f20a400, NARROW, "dn",   NONE,        "uxtl vN.2d, vN.2s") \
  F(SXTL,        0x0f20a400, NARROW, "dn",   NONE,        "sxtl vN.2d, vN.2s")

#define RP_ARM64_LANE_FORMS(F) \
  F(FMOV_IN,     0x1e270000, SF_SZ,  "dn",   NONE,        "fmov F, G") \
  F(FMOV_OUT,    0x1e260000, SF_SZ,  "dn",   NONE,        "fmov G, F") \
  F(UMOV,        0x0e003c00, Q,      "dn",   LANE,        "umov G, E") \
  F(DUP,         0x4e000400, SAME,   "dn",   LANE,        "dup V, E") \
  F(DUP_IN,      0x4e000c00, SAME,   "dn",   LANE_ZERO,   "dup V, G") \
  F(INS,         0x6e000400, SAME,   "dn",   TWO_LANES,   "ins E, E") \
  F(INS_IN,      0x4e001c00, SAME,   "dn",   LANE,        "ins E, G") \
  F(ZIP1,        0x4e803800, SZ,     "dnm",  NONE,        "zip1 V, V, V") \
  F(ZIP2,        0x4e807800, SZ,     "dnm",  NONE,        "zip2 V, V, V") \
  F(UZP1,        0x4e801800, SZ,     "dnm",  NONE,        "uzp1 V, V, V") \
  F(UZP2,        0x4e805800, SZ,     "dnm",  NONE,        "uzp2 V, V, V") \
  F(TRN1,        0x4e802800, SZ,     "dnm",  NONE,        "trn1 V, V, V") \
  F(TRN2,        0x4e806800, SZ,     "dnm",  NONE,        "trn2 V, V, V") \
  F(EXT,         0x6e000000, NARROW, "dnm",  BYTE_COUNT,  "ext B, B, B, I") \
  F(REV64,       0x4ea00800, NARROW, "dn",   NONE,        "rev64 V, V") \
  F(TBL,         0x4e000000, NARROW, "dnm",  NONE,        "tbl B, {B}, B") \
  F(TBX,         0x4e001000, NARROW, "dnm",  NONE,        "tbx B, {B}, B")

// General loads are in the order of rp_loop_width, and the others in that of their size.
#define RP_ARM64_MEMORY_FORMS(F) \
  F(LDR,         0xb8400000, Q,      "dnm",  OFFSET,      "ldUr G, A") \
  F(LDRB,        0x38400000, NARROW, "dnm",  OFFSET,      "ldUrb G, A") \
  F(LDRSB,       0x38c00000, NARROW, "dnm",  OFFSET,      "ldUrsb G, A") \
  F(LDRH,        0x78400000, NARROW, "dnm",  OFFSET,      "ldUrh G, A") \
  F(LDRSH,       0x78c00000, NARROW, "dnm",  OFFSET,      "ldUrsh G, A") \
  F(STRB,        0x38000000, NARROW, "dnm",  OFFSET,      "stUrb G, A") \
  F(STRH,        0x78000000, NARROW, "dnm",  OFFSET,      "stUrh G, A") \
  F(STR,         0xb8000000, Q,      "dnm",  OFFSET,      "stUr G, A") \
  F(LDR_B,       0x3c400000, NARROW, "dnm",  OFFSET,      "ldUr bN, A") \
  F(LDR_H,       0x7c400000, NARROW, "dnm",  OFFSET,      "ldUr hN, A") \
  F(LDR_S,       0xbc400000, NARROW, "dnm",  OFFSET,      "ldUr sN, A") \
  F(LDR_D,       0xfc400000, NARROW, "dnm",  OFFSET,      "ldUr dN, A") \
  F(LDR_Q,       0x3cc00000, NARROW, "dnm",  OFFSET,      "ldUr qN, A") \
  F(STR_B,       0x3c000000, NARROW, "dnm",  OFFSET,      "stUr bN, A") \
  F(STR_H,       0x7c000000, NARROW, "dnm",  OFFSET,      "stUr hN, A") \
  F(STR_S,       0xbc000000, NARROW, "dnm",  OFFSET,      "stUr sN, A") \
  F(STR_D,       0xfc000000, NARROW, "dnm",  OFFSET,      "stUr dN, A") \
  F(STR_Q,       0x3c800000, NARROW, "dnm",  OFFSET,      "stUr qN, A") \
  F(PRFM,        0xf8800000, NARROW, "nm",   OFFSET,      "prfUm pldl1keep, A") \
  F(LD1R,        0x4d40c800, LIST,   "dn",   NONE,        "ld1r {V}, [P]") \
  F(STP,         0xa9000000, NARROW, "dan",  PAIR_OFFSET, "stp xN, xN, [P, I]") \
  F(LDP,         0xa9400000, NARROW, "dan",  PAIR_OFFSET, "ldp xN, xN, [P, I]") \
  F(STP_D,       0x6d000000, NARROW, "dan",  PAIR_OFFSET, "stp dN, dN, [P, I]") \
  F(LDP_D,       0x6d400000, NARROW, "dan",  PAIR_OFFSET, "ldp dN, dN, [P, I]")

#define RP_ARM64_FORMS(F) \
  RP_ARM64_GENERAL_FORMS(F) RP_ARM64_INTEGER_FORMS(F) RP_ARM64_FIELD_FORMS(F) \
  RP_ARM64_FLOAT_FORMS(F) RP_ARM64_CONVERSION_FORMS(F) RP_ARM64_LANE_FORMS(F) RP_ARM64_MEMORY_FORMS(F)
// clang-format on

#define RP_ARM64_FORM_ENUM(id, ...) RP_ARM64_##id,
typedef enum {
  RP_ARM64_NO_FORM,
  RP_ARM64_FORMS(RP_ARM64_FORM_ENUM) RP_ARM64_FORM_COUNT
} rp_arm64_form;
#undef RP_ARM64_FORM_ENUM

typedef struct {
  const char *text;
  uint32_t bits, wide;
  char fields[5];
  uint8_t immediate;
} rp_arm64_form_info;

extern const rp_arm64_form_info rp_arm64_forms[RP_ARM64_FORM_COUNT];

// The bytes that a load or store of one register moves.
int rp_arm64_memory_bytes(int form, bool is_wide);

// Whether the offset of an access can count in units of its size, and whether it fits at all.
static inline bool rp_arm64_is_scaled(int64_t offset, int bytes) {
  return offset >= 0 && offset % bytes == 0 && offset / bytes < 4096;
}

static inline bool rp_arm64_is_offset(int64_t offset, int bytes) {
  return rp_arm64_is_scaled(offset, bytes) || (offset >= -256 && offset < 256);
}

static inline bool rp_arm64_is_twelve_bits(uint64_t value) {
  return value < 4096 || (value % 4096 == 0 && value < 1 << 24);
}

// A logical immediate is a rotated run of ones, repeated. Returns its 13 bits, or -1.
int rp_arm64_pattern(uint64_t value, bool is_wide);
uint64_t rp_arm64_pattern_value(int pattern, bool is_wide);
