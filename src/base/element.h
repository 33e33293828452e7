// Element types and their exact conversions.
//
// In memory an element takes whole bytes. One narrower than a byte sits in the low bits of its own
// byte: writers clear the other bits and readers ignore them. A bool is written as 0 or 1, and any
// byte but 0 reads as true. A complex number is its real part, then its imaginary part.
#pragma once

#include "base/basics.h"

typedef enum { RP_BOOL, RP_SIGNED, RP_UNSIGNED, RP_FLOAT, RP_COMPLEX, RP_OPAQUE } rp_element_kind;

// How a float format spends its special encodings.
typedef enum {
  RP_SPECIALS_IEEE,      // The top exponent holds the infinities and NaNs.
  RP_SPECIALS_NAN_ONES,  // No infinity; NaN is all ones in exponent and mantissa.
  RP_SPECIALS_NAN_MINUS, // No infinity and no -0; NaN takes the place of -0.
  RP_SPECIALS_NONE,      // Every encoding is finite.
  RP_SPECIALS_UNSIGNED,  // No sign or infinity; NaN is all ones.
  RP_SPECIALS_SCALE,     // No sign, zero or subnormal; NaN is all ones.
} rp_float_specials;

// clang-format off
#define RP_ELEMENTS(X)                                                                  \
  /* id            name             kind         bits exponent bias  specials */        \
  X(I1,            "i1",            RP_BOOL,     1,   0,       0,    NONE)              \
  X(I2,            "i2",            RP_SIGNED,   2,   0,       0,    NONE)              \
  X(I4,            "i4",            RP_SIGNED,   4,   0,       0,    NONE)              \
  X(I8,            "i8",            RP_SIGNED,   8,   0,       0,    NONE)              \
  X(I16,           "i16",           RP_SIGNED,   16,  0,       0,    NONE)              \
  X(I32,           "i32",           RP_SIGNED,   32,  0,       0,    NONE)              \
  X(I64,           "i64",           RP_SIGNED,   64,  0,       0,    NONE)              \
  X(U2,            "ui2",           RP_UNSIGNED, 2,   0,       0,    NONE)              \
  X(U4,            "ui4",           RP_UNSIGNED, 4,   0,       0,    NONE)              \
  X(U8,            "ui8",           RP_UNSIGNED, 8,   0,       0,    NONE)              \
  X(U16,           "ui16",          RP_UNSIGNED, 16,  0,       0,    NONE)              \
  X(U32,           "ui32",          RP_UNSIGNED, 32,  0,       0,    NONE)              \
  X(U64,           "ui64",          RP_UNSIGNED, 64,  0,       0,    NONE)              \
  X(F4E2M1FN,      "f4E2M1FN",      RP_FLOAT,    4,   2,       1,    NONE)              \
  X(F6E2M3FN,      "f6E2M3FN",      RP_FLOAT,    6,   2,       1,    NONE)              \
  X(F6E3M2FN,      "f6E3M2FN",      RP_FLOAT,    6,   3,       3,    NONE)              \
  X(F8E3M4,        "f8E3M4",        RP_FLOAT,    8,   3,       3,    IEEE)              \
  X(F8E4M3,        "f8E4M3",        RP_FLOAT,    8,   4,       7,    IEEE)              \
  X(F8E4M3FN,      "f8E4M3FN",      RP_FLOAT,    8,   4,       7,    NAN_ONES)          \
  X(F8E4M3FNUZ,    "f8E4M3FNUZ",    RP_FLOAT,    8,   4,       8,    NAN_MINUS)         \
  X(F8E4M3B11FNUZ, "f8E4M3B11FNUZ", RP_FLOAT,    8,   4,       11,   NAN_MINUS)         \
  X(F8E5M2,        "f8E5M2",        RP_FLOAT,    8,   5,       15,   IEEE)              \
  X(F8E5M2FNUZ,    "f8E5M2FNUZ",    RP_FLOAT,    8,   5,       16,   NAN_MINUS)         \
  X(F8E5M3FNU,     "f8E5M3FNU",     RP_FLOAT,    8,   5,       15,   UNSIGNED)          \
  X(F8E8M0FNU,     "f8E8M0FNU",     RP_FLOAT,    8,   8,       127,  SCALE)             \
  X(BF16,          "bf16",          RP_FLOAT,    16,  8,       127,  IEEE)              \
  X(F16,           "f16",           RP_FLOAT,    16,  5,       15,   IEEE)              \
  X(F32,           "f32",           RP_FLOAT,    32,  8,       127,  IEEE)              \
  X(F64,           "f64",           RP_FLOAT,    64,  11,      1023, IEEE)              \
  X(C64,           "complex<f32>",  RP_COMPLEX,  64,  0,       0,    NONE)              \
  X(C128,          "complex<f64>",  RP_COMPLEX,  128, 0,       0,    NONE)              \
  X(TOKEN,         "token",         RP_OPAQUE,   0,   0,       0,    NONE)
// clang-format on

#define RP_ELEMENT_ENUM(id, ...) RP_##id,
typedef enum { RP_ELEMENTS(RP_ELEMENT_ENUM) RP_ELEMENT_COUNT } rp_element;
#undef RP_ELEMENT_ENUM

typedef struct {
  const char *name; // As MLIR spells it.
  rp_element_kind kind;
  int bits, exponent_bits, mantissa_bits, bias;
  rp_float_specials specials;
} rp_element_info;

extern const rp_element_info rp_elements[RP_ELEMENT_COUNT];

static inline int rp_element_bits(rp_element e) { return rp_elements[e].bits; }
static inline int rp_element_bytes(rp_element e) { return (rp_elements[e].bits + 7) / 8; }
static inline bool rp_is_signed(rp_element e) { return rp_elements[e].kind == RP_SIGNED; }
static inline bool rp_is_unsigned(rp_element e) { return rp_elements[e].kind == RP_UNSIGNED; }
static inline bool rp_is_integer(rp_element e) { return rp_is_signed(e) || rp_is_unsigned(e); }
static inline bool rp_is_float(rp_element e) { return rp_elements[e].kind == RP_FLOAT; }
static inline bool rp_is_complex(rp_element e) { return rp_elements[e].kind == RP_COMPLEX; }
static inline bool rp_is_narrow_float(rp_element e) {
  return rp_is_float(e) && rp_element_bits(e) < 32;
}

static inline bool rp_is_unsigned_float(rp_element e) {
  return rp_elements[e].specials == RP_SPECIALS_UNSIGNED ||
         rp_elements[e].specials == RP_SPECIALS_SCALE;
}

// The type of a complex number's parts. Any other type is its own.
static inline rp_element rp_real_element(rp_element e) {
  return e == RP_C64 ? RP_F32 : e == RP_C128 ? RP_F64 : e;
}

// The functions below take no complex type. `bits` is an element's pattern, zero-extended.
uint64_t rp_element_load(rp_element element, const void *data, int64_t index);
void rp_element_store(rp_element element, void *data, int64_t index, uint64_t bits);

// Sign-extends a signed integer, and leaves any other pattern as it is.
int64_t rp_integer_from_bits(rp_element element, uint64_t bits);
// Wraps.
uint64_t rp_integer_to_bits(rp_element element, int64_t value);

// Exact, whatever the thread's floating-point state.
double rp_float_from_bits(rp_element element, uint64_t bits);
// Rounds once, to nearest even. Overflow gives infinity, or else NaN, or else the largest value.
uint64_t rp_float_to_bits(rp_element element, double value);
