// The op table. The enum, both readers, the printer and the verifier expand this one list, and
// passes ask about flags rather than listing ops.
//
// StableHLO and CHLO ops mean what their specifications say. Ours, which `opt` introduces:
//
//   view(x)             result[i] = x[j], where j[d] = offsets[d] + the sum of steps[r] * i[r] over
//                       the result dimensions r with source_dims[r] == d. A source of -1 repeats.
//                       Broadcast, transpose, slice, reverse and sliding windows are all views.
//   scan(x)             running combination along `dimension`, own element included; from the end
//                       if `reverse`. The region takes the running value, then the next element.
//   argsort(keys)       the positions, as i32 or i64, of the smallest ui32 or ui64 keys along the
//                       last dimension, ascending and stable. The result's shape says how many.
//   argsort_by(x...)    likewise for all positions, under a comparator region as `sort` has it.
//   argpartition(keys, places)
//                       a whole `argsort`, but defined only at these row-major places: a vector of
//                       i64, in which those outside the result count for nothing.
//   sort_keys(keys)     those keys themselves, in order. For CPUs only, as is the next.
//   reduce_segments(x, bounds)
//                       result[k] combines x[bounds[k]] up to x[bounds[k + 1]], without that one,
//                       by a region of one commutative op. A bound outside x is its end. Element i
//                       of a segment goes to chain i % RP_SEGMENT_CHAINS, which then fold in
//                       halves.
//   fft_along(x)        a one-dimensional `fft` along `dimension`, which for a real signal is the
//                       last. A complex operand or result is real, with an extra dimension of 2.
//
// `plan` introduces two more:
//
//   copy(x)             x, in a place of its own.
//   undefined()         memory whose contents do not matter.
//
// It may also continue a sum: a dot_general then starts from a third operand, and a reduce from
// initial values of its results' shape.
#pragma once

#include "ir/attrs.h"

enum {
  RP_ELEMENTWISE = 1 << 0, // result[i] depends on operands[i] alone.
  RP_COMMUTES = 1 << 1,
  RP_REINDEXES = 1 << 2,   // Each result element is an element of an operand.
  RP_COSTLY = 1 << 3,      // Takes many instructions, or a slow one.
  RP_ELEMENTARY = 1 << 4,  // Not correctly rounded, so never folded.
  RP_EFFECTS = 1 << 5,     // Neither removed, merged nor reordered. See also rp_has_effects.
  RP_CORE = 1 << 6,        // May remain after `opt`; see opt/optimize.h.
  RP_COLLECTIVE = 1 << 15, // Moves data between devices, or between a device and the host.
};

enum { RP_ANY = -1 };

// clang-format off
#define RP_EXACT (RP_ELEMENTWISE | RP_CORE)
#define RP_MONOID (RP_EXACT | RP_COMMUTES)
#define RP_FUNCTION (RP_EXACT | RP_COSTLY | RP_ELEMENTARY)
#define RP_SPECIAL (RP_ELEMENTWISE | RP_COSTLY | RP_ELEMENTARY)
#define RP_MOVES (RP_REINDEXES | RP_CORE)
#define RP_TRANSFER (RP_COLLECTIVE | RP_EFFECTS)

#define RP_OPS(X)                                                                                        \
  /* id                 name                              operands regions flags      attributes   type rule */ \
  X(ABS,                "stablehlo.abs",                    1,      0,  RP_EXACT,     none,        magnitude) \
  X(ADD,                "stablehlo.add",                    2,      0,  RP_MONOID,    none,        same_any) \
  X(AND,                "stablehlo.and",                    2,      0,  RP_MONOID,    none,        same_bits) \
  X(ATAN2,              "stablehlo.atan2",                  2,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(BITCAST_CONVERT,    "stablehlo.bitcast_convert",        1,      0,  RP_EXACT,     none,        bitcast) \
  X(CBRT,               "stablehlo.cbrt",                   1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(CEIL,               "stablehlo.ceil",                   1,      0,  RP_EXACT,     none,        same_float) \
  X(CLAMP,              "stablehlo.clamp",                  3,      0,  RP_ELEMENTWISE, none,      clamp) \
  X(CLZ,                "stablehlo.count_leading_zeros",    1,      0,  RP_EXACT,     none,        same_integer) \
  X(COMPARE,            "stablehlo.compare",                2,      0,  RP_EXACT,     compare,     compare) \
  X(COMPLEX,            "stablehlo.complex",                2,      0,  RP_ELEMENTWISE, none,      complex_pair) \
  X(CONVERT,            "stablehlo.convert",                1,      0,  RP_EXACT,     none,        convert) \
  X(COSINE,             "stablehlo.cosine",                 1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(DIVIDE,             "stablehlo.divide",                 2,      0,  RP_EXACT | RP_COSTLY, none, same_number) \
  X(EXP,                "stablehlo.exponential",            1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(EXP2,               "stablehlo.exp2",                   1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(EXPM1,              "stablehlo.exponential_minus_one",  1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(FLOOR,              "stablehlo.floor",                  1,      0,  RP_EXACT,     none,        same_float) \
  X(FMA,                "stablehlo.fma",                    3,      0,  RP_EXACT,     none,        same_float) \
  X(IMAG,               "stablehlo.imag",                   1,      0,  RP_ELEMENTWISE, none,      complex_part) \
  X(IS_FINITE,          "stablehlo.is_finite",              1,      0,  RP_EXACT,     none,        float_test) \
  X(LOG,                "stablehlo.log",                    1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(LOG2,               "stablehlo.log2",                   1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(LOG1P,              "stablehlo.log_plus_one",           1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(LOGISTIC,           "stablehlo.logistic",               1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(MAXIMUM,            "stablehlo.maximum",                2,      0,  RP_MONOID,    none,        same_any) \
  X(MINIMUM,            "stablehlo.minimum",                2,      0,  RP_MONOID,    none,        same_any) \
  X(MULTIPLY,           "stablehlo.multiply",               2,      0,  RP_MONOID,    none,        same_any) \
  X(NEGATE,             "stablehlo.negate",                 1,      0,  RP_EXACT,     none,        same_number) \
  X(NOT,                "stablehlo.not",                    1,      0,  RP_EXACT,     none,        same_bits) \
  X(OR,                 "stablehlo.or",                     2,      0,  RP_MONOID,    none,        same_bits) \
  X(POPCNT,             "stablehlo.popcnt",                 1,      0,  RP_EXACT,     none,        same_integer) \
  X(POWER,              "stablehlo.power",                  2,      0,  RP_FUNCTION,  none,        same_number) \
  X(REAL,               "stablehlo.real",                   1,      0,  RP_ELEMENTWISE, none,      complex_part) \
  X(REDUCE_PRECISION,   "stablehlo.reduce_precision",       1,      0,  RP_EXACT,     precision,   reduce_precision) \
  X(REMAINDER,          "stablehlo.remainder",              2,      0,  RP_EXACT | RP_COSTLY, none, same_number) \
  X(ROUND_AWAY,         "stablehlo.round_nearest_afz",      1,      0,  RP_EXACT,     none,        same_float) \
  X(ROUND_EVEN,         "stablehlo.round_nearest_even",     1,      0,  RP_EXACT,     none,        same_float) \
  X(RSQRT,              "stablehlo.rsqrt",                  1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(SELECT,             "stablehlo.select",                 3,      0,  RP_EXACT,     none,        select) \
  X(SHIFT_LEFT,         "stablehlo.shift_left",             2,      0,  RP_EXACT,     none,        same_integer) \
  X(SHIFT_RIGHT_ARITHMETIC, "stablehlo.shift_right_arithmetic", 2,  0,  RP_EXACT,     none,        same_integer) \
  X(SHIFT_RIGHT_LOGICAL, "stablehlo.shift_right_logical",   2,      0,  RP_EXACT,     none,        same_integer) \
  X(SIGN,               "stablehlo.sign",                   1,      0,  RP_EXACT,     none,        same_number) \
  X(SINE,               "stablehlo.sine",                   1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(SQRT,               "stablehlo.sqrt",                   1,      0,  RP_EXACT | RP_COSTLY, none, same_inexact) \
  X(SUBTRACT,           "stablehlo.subtract",               2,      0,  RP_EXACT,     none,        same_number) \
  X(TAN,                "stablehlo.tan",                    1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(TANH,               "stablehlo.tanh",                   1,      0,  RP_FUNCTION,  none,        same_inexact) \
  X(XOR,                "stablehlo.xor",                    2,      0,  RP_MONOID,    none,        same_bits) \
                                                                                                         \
  X(CONSTANT,           "stablehlo.constant",               0,      0,  RP_CORE,      constant,    constant) \
  X(IOTA,               "stablehlo.iota",                   0,      0,  RP_CORE,      iota,        iota) \
  X(BROADCAST,          "stablehlo.broadcast",              1,      0,  RP_REINDEXES, broadcast,   broadcast) \
  X(BROADCAST_IN_DIM,   "stablehlo.broadcast_in_dim",       1,      0,  RP_REINDEXES, broadcast_in_dim, broadcast_in_dim) \
  X(CONCATENATE,        "stablehlo.concatenate",            RP_ANY, 0,  RP_MOVES,     dimension,   concatenate) \
  X(DYNAMIC_SLICE,      "stablehlo.dynamic_slice",          RP_ANY, 0,  RP_MOVES,     dynamic_slice, dynamic_slice) \
  X(DYNAMIC_UPDATE_SLICE, "stablehlo.dynamic_update_slice", RP_ANY, 0,  RP_MOVES,     none,        dynamic_update_slice) \
  X(GATHER,             "stablehlo.gather",                 2,      0,  RP_MOVES,     gather,      gather) \
  X(PAD,                "stablehlo.pad",                    2,      0,  RP_MOVES,     pad,         pad) \
  X(RESHAPE,            "stablehlo.reshape",                1,      0,  RP_MOVES,     none,        reshape) \
  X(REVERSE,            "stablehlo.reverse",                1,      0,  RP_REINDEXES, dimensions,  reverse) \
  X(SLICE,              "stablehlo.slice",                  1,      0,  RP_REINDEXES, slice,       slice) \
  X(TRANSPOSE,          "stablehlo.transpose",              1,      0,  RP_REINDEXES, transpose,   transpose) \
                                                                                                         \
  X(BATCH_NORM_GRAD,    "stablehlo.batch_norm_grad",        5,      0,  0,            batch_norm,  batch_norm) \
  X(BATCH_NORM_INFERENCE, "stablehlo.batch_norm_inference", 5,      0,  0,            batch_norm,  batch_norm) \
  X(BATCH_NORM_TRAINING, "stablehlo.batch_norm_training",   3,      0,  0,            batch_norm,  batch_norm) \
  X(CHOLESKY,           "stablehlo.cholesky",               1,      0,  0,            cholesky,    cholesky) \
  X(CONVOLUTION,        "stablehlo.convolution",            2,      0,  0,            convolution, convolution) \
  X(DOT,                "stablehlo.dot",                    2,      0,  0,            none,        dot) \
  X(DOT_GENERAL,        "stablehlo.dot_general",            2,      0,  RP_CORE,      dot,         dot_general) \
  X(FFT,                "stablehlo.fft",                    1,      0,  0,            fft,         fft) \
  X(MAP,                "stablehlo.map",                    RP_ANY, 1,  0,            dimensions,  map) \
  X(REDUCE,             "stablehlo.reduce",                 RP_ANY, 1,  RP_CORE,      dimensions,  reduce) \
  X(REDUCE_WINDOW,      "stablehlo.reduce_window",          RP_ANY, 1,  0,            window,      reduce_window) \
  X(RNG,                "stablehlo.rng",                    3,      0,  RP_EFFECTS,   rng,         rng) \
  X(RNG_BIT_GENERATOR,  "stablehlo.rng_bit_generator",      1,      0,  0,            rng_bits,    rng_bit_generator) \
  X(SCATTER,            "stablehlo.scatter",                RP_ANY, 1,  RP_CORE,      scatter,     scatter) \
  X(SELECT_AND_SCATTER, "stablehlo.select_and_scatter",     3,      2,  0,            window,      select_and_scatter) \
  X(SORT,               "stablehlo.sort",                   RP_ANY, 1,  0,            sort,        sort) \
  X(TRIANGULAR_SOLVE,   "stablehlo.triangular_solve",       2,      0,  0,            triangular_solve, triangular_solve) \
                                                                                                         \
  X(AFTER_ALL,          "stablehlo.after_all",              RP_ANY, 0,  RP_CORE,      none,        after_all) \
  X(CALL,               "func.call",                        RP_ANY, 0,  RP_CORE,      call,        call) \
  X(CASE,               "stablehlo.case",                   1, RP_ANY,  RP_CORE,      none,        branches) \
  X(COMPOSITE,          "stablehlo.composite",              RP_ANY, 0,  0,            composite,   call) \
  X(CUSTOM_CALL,        "stablehlo.custom_call",            RP_ANY, 0,  RP_CORE,      custom_call, custom_call) \
  X(IF,                 "stablehlo.if",                     1,      2,  0,            none,        branches) \
  X(OPTIMIZATION_BARRIER, "stablehlo.optimization_barrier", RP_ANY, 0,  RP_CORE,      none,        identity) \
  X(PARTITION_ID,       "stablehlo.partition_id",           0,      0,  0,            none,        device_id) \
  X(REPLICA_ID,         "stablehlo.replica_id",             0,      0,  0,            none,        device_id) \
  X(WHILE,              "stablehlo.while",                  RP_ANY, 2,  RP_CORE,      none,        while_loop) \
                                                                                                         \
  X(ALL_GATHER,         "stablehlo.all_gather",             RP_ANY, 0,  RP_COLLECTIVE, all_gather,  all_gather) \
  X(ALL_REDUCE,         "stablehlo.all_reduce",             RP_ANY, 1,  RP_COLLECTIVE, all_reduce,  all_reduce) \
  X(ALL_TO_ALL,         "stablehlo.all_to_all",             RP_ANY, 0,  RP_COLLECTIVE, all_to_all,  all_to_all) \
  X(COLLECTIVE_BROADCAST, "stablehlo.collective_broadcast",   RP_ANY, 0,  RP_COLLECTIVE, from_root,   collective_broadcast) \
  X(COLLECTIVE_PERMUTE, "stablehlo.collective_permute",     1,      0,  RP_COLLECTIVE, permute,     collective_permute) \
  X(COLLECTIVE_REDUCE,  "stablehlo.collective_reduce",      RP_ANY, 1,  RP_COLLECTIVE, to_root,     all_reduce) \
  X(RECV,               "stablehlo.recv",                   1,      0,  RP_TRANSFER,  transfer,    recv) \
  X(REDUCE_SCATTER,     "stablehlo.reduce_scatter",         1,      1,  RP_COLLECTIVE, reduce_scatter, reduce_scatter) \
  X(SEND,               "stablehlo.send",                   RP_ANY, 0,  RP_TRANSFER,  transfer,    send) \
                                                                                                         \
  X(ACOS,               "chlo.acos",                        1,      0,  RP_SPECIAL,   none,        same_inexact) \
  X(ACOSH,              "chlo.acosh",                       1,      0,  RP_SPECIAL,   none,        same_inexact) \
  X(ASIN,               "chlo.asin",                        1,      0,  RP_SPECIAL,   none,        same_inexact) \
  X(ASINH,              "chlo.asinh",                       1,      0,  RP_SPECIAL,   none,        same_inexact) \
  X(ATAN,               "chlo.atan",                        1,      0,  RP_SPECIAL,   none,        same_inexact) \
  X(ATANH,              "chlo.atanh",                       1,      0,  RP_SPECIAL,   none,        same_inexact) \
  X(BESSEL_I1E,         "chlo.bessel_i1e",                  1,      0,  RP_SPECIAL,   none,        same_float) \
  X(COSH,               "chlo.cosh",                        1,      0,  RP_SPECIAL,   none,        same_inexact) \
  X(DIGAMMA,            "chlo.digamma",                     1,      0,  RP_FUNCTION,  none,        same_float) \
  X(ERF,                "chlo.erf",                         1,      0,  RP_SPECIAL,   none,        same_float) \
  X(ERFC,               "chlo.erfc",                        1,      0,  RP_SPECIAL,   none,        same_float) \
  X(ERF_INV,            "chlo.erf_inv",                     1,      0,  RP_SPECIAL,   none,        same_float) \
  X(LGAMMA,             "chlo.lgamma",                      1,      0,  RP_FUNCTION,  none,        same_float) \
  X(NEXT_AFTER,         "chlo.next_after",                  2,      0,  RP_ELEMENTWISE, none,      same_float) \
  X(POLYGAMMA,          "chlo.polygamma",                   2,      0,  RP_SPECIAL,   none,        same_float) \
  X(SINH,               "chlo.sinh",                        1,      0,  RP_SPECIAL,   none,        same_inexact) \
  X(SQUARE,             "chlo.square",                      1,      0,  RP_ELEMENTWISE, none,      same_number) \
  X(TOP_K,              "chlo.top_k",                       1,      0,  0,            top_k,       top_k) \
  X(ZETA,               "chlo.zeta",                        2,      0,  RP_SPECIAL,   none,        same_float) \
                                                                                                         \
  X(ARGSORT,            "redpoll.argsort",                  1,      0,  RP_CORE,      none,        argsort) \
  X(ARGPARTITION,       "redpoll.argpartition",             2,      0,  RP_CORE,      none,        argpartition) \
  X(ARGSORT_BY,         "redpoll.argsort_by",               RP_ANY, 1,  RP_CORE,      none,        argsort_by) \
  X(COPY,               "redpoll.copy",                     1,      0,  RP_MOVES,     none,        same_any) \
  X(FFT_ALONG,          "redpoll.fft_along",                1,      0,  RP_CORE,      fft_along,   fft_along) \
  X(REDUCE_SEGMENTS,    "redpoll.reduce_segments",          2,      1,  RP_CORE,      none,        reduce_segments) \
  X(SCAN,               "redpoll.scan",                     1,      1,  RP_CORE,      scan,        scan) \
  X(SORT_KEYS,          "redpoll.sort_keys",                1,      0,  RP_CORE,      none,        sort_keys) \
  X(UNDEFINED,          "redpoll.undefined",                0,      0,  RP_CORE,      none,        undefined) \
  X(VIEW,               "redpoll.view",                     1,      0,  RP_MOVES,     view,        view)
// clang-format on

#define RP_OP_ENUM(id, ...) RP_OP_##id,
// RP_OP_NONE has no row. It is the answer where a question about an op has none.
typedef enum { RP_OPS(RP_OP_ENUM) RP_OP_COUNT, RP_OP_NONE } rp_op;
#undef RP_OP_ENUM

typedef struct {
  const char *name;
  int operands, regions; // A count, or RP_ANY.
  unsigned flags;
  const rp_field *fields; // Ends with a null name.
} rp_op_info;

extern const rp_op_info rp_ops[RP_OP_COUNT];

static inline bool rp_op_is(rp_op op, unsigned flags) { return (rp_ops[op].flags & flags) != 0; }
