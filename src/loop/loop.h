// Loop IR: structured loops and branches in SSA form, over scalars and fixed-width vectors.
//
// This header is how the IR is built. As it builds, the builder folds constants, reuses equal pure
// instructions and hoists pure instructions out of the loops that they do not depend on; unused
// ones cost nothing later. So callers emit plainly, where they need a value. Loads, stores and
// calls keep their place and order, but a load of what was just stored is that value. Float
// arithmetic is never reassociated, contracted or folded in a way that changes a bit.
//
// Everything lives in the program's arena, and misuse fails it with RP_INTERNAL.
#pragma once

#include "base/dots.h"
#include "base/text.h"

// An address is an RP_LOOP_I64. A mask has the width of the lanes that were compared.
typedef enum {
  RP_LOOP_I32,
  RP_LOOP_I64,
  RP_LOOP_F32,
  RP_LOOP_F64,
  RP_LOOP_M32,
  RP_LOOP_M64
} rp_loop_kind;

enum { RP_MAX_LANES = 16 };

// One lane is a scalar. A vector has 2, 4, 8 or 16 and must fit a register of the target.
typedef struct {
  rp_loop_kind kind;
  int lanes;
} rp_loop_type;

static inline int rp_loop_kind_bytes(rp_loop_kind kind) { return kind % 2 ? 8 : 4; }

// A value of one function. Zero is no value.
typedef uint32_t rp_ref;

// Operands have the same kind. The builder splats a scalar that meets a vector, and resizes a mask
// to suit its use. Integers wrap. "Unspecified" never means a trap, unless it says so.
typedef enum {
  // Integers and floats. MIN and MAX are signed; on floats they return NaN if either operand is,
  // and order -0 below +0.
  RP_LOOP_ADD,
  RP_LOOP_SUB,
  RP_LOOP_MUL,
  RP_LOOP_MIN,
  RP_LOOP_MAX,
  // Integers, masks, and the bits of floats. AND_NOT is a & ~b.
  RP_LOOP_AND,
  RP_LOOP_AND_NOT,
  RP_LOOP_OR,
  RP_LOOP_XOR,
  // Integers. A count outside the width gives an unspecified result.
  RP_LOOP_SHL,
  RP_LOOP_SHR,
  RP_LOOP_SAR,
  RP_LOOP_ROTATE_LEFT,
  RP_LOOP_UMIN,
  RP_LOOP_UMAX,
  RP_LOOP_MUL_HIGH,
  RP_LOOP_UMUL_HIGH,
  // Integers; the caller rules out a divisor of zero and overflow, which may trap. A constant
  // divisor becomes shifts and multiplies; any other may be divided lane by lane.
  RP_LOOP_SDIV,
  RP_LOOP_UDIV,
  // Floats. LESSER is a < b ? a : b, and GREATER a > b ? a : b: cheaper than MIN and MAX.
  RP_LOOP_FDIV,
  RP_LOOP_LESSER,
  RP_LOOP_GREATER,
  // Comparisons, giving masks. LT and LE are signed. With a NaN, only NE is true.
  RP_LOOP_EQ,
  RP_LOOP_NE,
  RP_LOOP_LT,
  RP_LOOP_LE,
  RP_LOOP_ULT,
  RP_LOOP_ULE,

  // Unary: integers and masks.
  RP_LOOP_NOT,
  // Unary: floats.
  RP_LOOP_SQRT,
  RP_LOOP_FLOOR,
  RP_LOOP_CEIL,
  RP_LOOP_TRUNC,
  RP_LOOP_ROUND_EVEN,
  // Unary: IEEE binary16 in the low half of an I32, to and from F32. Subnormal halves are kept.
  RP_LOOP_HALF_TO_FLOAT,
  RP_LOOP_FLOAT_TO_HALF,
  // Unary: a mask, to a scalar mask.
  RP_LOOP_ANY,

  RP_LOOP_FIRST_PRIVATE_OP // The rest are made by the functions below.
} rp_loop_op;

typedef struct rp_loop_program rp_loop_program;
typedef struct rp_loop rp_loop; // A function, and the builder's state for it.

// `vector_bytes` is the widest vector that the target holds. With RP_NO_VECTORS, the elementary
// functions of scalars are scalar code that calls nothing.
enum { RP_NO_VECTORS = 8 };
rp_loop_program *rp_loop_program_new(rp_arena *arena, int vector_bytes);

// Functions follow the C calling convention, with up to six 64-bit parameters and an optional
// 64-bit result. Several may be under construction at once. `name` must last.
rp_loop *rp_loop_function(rp_loop_program *program, const char *name, int parameter_count);
rp_ref rp_loop_parameter(rp_loop *f, int index);

// Ends the function; `result` is an I64 or zero. Returns the function's number, which is that of an
// earlier function if the two are the same, so that identical kernels are compiled once.
int rp_loop_finish(rp_loop *f, rp_ref result);

rp_arena *rp_loop_arena(const rp_loop *f);
int rp_loop_vector_bytes(const rp_loop *f);
rp_loop_type rp_loop_type_of(const rp_loop *f, rp_ref value);

// Constants occupy no register until they are used. A mask's lane is true if its bits are not zero.
rp_ref rp_loop_constant(rp_loop *f, rp_loop_type type, uint64_t bits);
rp_ref rp_loop_constant_lanes(rp_loop *f, rp_loop_type type, const uint64_t *bits);
rp_ref rp_loop_float(rp_loop *f, rp_loop_type type, double value);
rp_ref rp_loop_i64(rp_loop *f, int64_t value);
// Whether all lanes are one constant; its bits are zero-extended, and 1 for a true mask.
bool rp_loop_is_constant(const rp_loop *f, rp_ref value, uint64_t *bits);

// The address of a read-only copy of `data`, aligned to 64 bytes. One copy a program for each
// `data`.
rp_ref rp_loop_table(rp_loop *f, const void *data, size_t size_bytes);
// The address of `size_bytes` of the function's stack frame, aligned to 16 bytes. The function
// reaches them only by adding to this value, never through a pointer that it loads.
rp_ref rp_loop_stack(rp_loop *f, size_t size_bytes);
// Likewise for four of the widest vectors, but the same memory on every call.
rp_ref rp_loop_scratch(rp_loop *f);

rp_ref rp_loop_unary(rp_loop *f, rp_loop_op op, rp_ref x);
rp_ref rp_loop_binary(rp_loop *f, rp_loop_op op, rp_ref x, rp_ref y);
rp_ref rp_loop_fma(rp_loop *f, rp_ref x, rp_ref y, rp_ref addend);
// On vectors of the sums' kind. The target must have it. Of mixed bytes, those of `x` are unsigned.
rp_ref rp_loop_dot(rp_loop *f, rp_narrow_dot dot, rp_ref x, rp_ref y, rp_ref sums);
// These take vectors of floats, and only a target with vectors of 64 bytes has them.
static inline bool rp_loop_has_exponent_ops(const rp_loop *f) {
  return rp_loop_vector_bytes(f) == 64;
}
// x 2^k, for a whole k, rounded once.
rp_ref rp_loop_scale(rp_loop *f, rp_ref x, rp_ref k);
// floor(log2 |x|).
rp_ref rp_loop_exponent(rp_loop *f, rp_ref x);
// x times the power of two that brings it into [3/4, 3/2). It is 1 for zero and +infinity, and NaN
// below zero.
rp_ref rp_loop_mantissa(rp_loop *f, rp_ref x);
// On vectors of I32, whose lanes hold fields of 8 or 16 bits: ADD, SUB, MIN, MAX, UMIN or UMAX on
// each field by itself, or MUL on those of 16 bits.
rp_ref rp_loop_fields(rp_loop *f, rp_loop_op op, int bits, rp_ref x, rp_ref y);
// Keeps the chosen operand's bits. It may choose between masks.
rp_ref rp_loop_select(rp_loop *f, rp_ref mask, rp_ref if_true, rp_ref if_false);

// By value, keeping the lanes. Integers are signed and narrow by wrapping. Conversion to a float
// rounds once, to nearest even. A float truncates to an integer, unspecified if it does not fit. A
// mask gives an integer 0 or 1, or a mask of the other width.
rp_ref rp_loop_convert(rp_loop *f, rp_ref x, rp_loop_kind kind);
rp_ref rp_loop_zero_extend(rp_loop *f, rp_ref i32);
// Between the integer and the float of one width.
rp_ref rp_loop_bitcast(rp_loop *f, rp_ref x, rp_loop_kind kind);

// These take masks too. A splat of something that already has `lanes` is that thing.
rp_ref rp_loop_splat(rp_loop *f, rp_ref scalar, int lanes);
rp_ref rp_loop_extract(rp_loop *f, rp_ref vector, int lane);
// A vector of `count` scalars, whose other lanes are unspecified. Lanes extracted from one or two
// vectors of this type become that vector or a shuffle, and equal lanes a splat.
rp_ref rp_loop_pack(rp_loop *f, const rp_ref *scalars, int count, int lanes);
// Whether rp_loop_pack would need at most about one instruction.
bool rp_loop_packs_cheaply(const rp_loop *f, const rp_ref *scalars, int count, int lanes);
// How many of the scalars, from the first on, are the first lanes of one vector in order.
int rp_loop_leading_lanes(const rp_loop *f, const rp_ref *scalars, int count);
// Lane i is lane picks[i] of x followed by y, or unspecified for a pick of -1.
rp_ref rp_loop_shuffle(rp_loop *f, rp_ref x, rp_ref y, const int *picks);
// Lane i is lane picks[i] of a vector of numbers, modulo its lanes. Picks are integers as wide as
// those numbers.
rp_ref rp_loop_permute(rp_loop *f, rp_ref x, rp_ref picks);
// Half 0 or 1 of the lanes, and the inverse. Half of two lanes is a scalar.
rp_ref rp_loop_half(rp_loop *f, rp_ref vector, int half);
rp_ref rp_loop_join(rp_loop *f, rp_ref low, rp_ref high);

// How a lane is stored. The narrow ones are for I32: a load extends, and a store truncates.
typedef enum { RP_FULL, RP_BYTE, RP_SIGNED_BYTE, RP_SHORT, RP_SIGNED_SHORT } rp_loop_width;

// The memory at base + index * (the stored size of a lane) + offset_bytes, at any alignment.
typedef struct {
  rp_ref base;
  rp_ref index; // Zero; a scalar I64, for consecutive lanes; or an I32 or I64 vector, one a lane.
  int64_t offset_bytes;
  rp_loop_width width;
  // Lanes from `count` on (0 means none), and those that a nonzero `mask` clears, are not touched
  // and load as zero. Scalars may be masked too. Scattered lanes are stored in ascending order.
  int count;
  rp_ref mask;
  // Nothing writes this memory while the function runs and it is always readable, so the load is
  // pure.
  bool is_invariant;
  // If not zero, the same holds while the open loop of this depth runs. The outermost has depth 1.
  int steady_depth;
} rp_loop_access;

rp_ref rp_loop_load(rp_loop *f, rp_loop_type type, rp_loop_access access);
void rp_loop_store(rp_loop *f, rp_ref value, rp_loop_access access);
// A hint; the address need not be valid. An index counts lanes of `kind`.
void rp_loop_prefetch(rp_loop *f, rp_loop_kind kind, rp_loop_access access);

// A loop repeats until its one exit is taken:
//
//   rp_loop_begin(f);
//   rp_ref i = rp_loop_carry(f, zero);   // All carries come first.
//   ...
//   rp_loop_exit_unless(f, test);        // Once, anywhere directly in the loop; best last.
//   ...
//   rp_loop_next(f, i, incremented);     // At any point. All take effect together, at the end.
//   rp_loop_end(f);
//
// After the loop, the carried values and all that was made before the exit hold what they held in
// the last iteration.
void rp_loop_begin(rp_loop *f);
rp_ref rp_loop_carry(rp_loop *f, rp_ref initial);
void rp_loop_exit_unless(rp_loop *f, rp_ref scalar_mask);
// Also leaves if the 32 bits at `base` plus a small offset are not zero. Another thread may set
// them.
void rp_loop_polling_exit_unless(rp_loop *f, rp_ref scalar_mask, rp_ref base, int offset_bytes);
void rp_loop_next(rp_loop *f, rp_ref carried, rp_ref value);
void rp_loop_end(rp_loop *f);
// How many loops are open.
int rp_loop_depth(const rp_loop *f);

// Promises bounds on a carried scalar integer, as a signed number, from here to the loop's end.
void rp_loop_assume_range(rp_loop *f, rp_ref carried, int64_t least, int64_t most);
// Whether a value is a literal, or is made outside the innermost open loop.
bool rp_loop_is_invariant(rp_loop *f, rp_ref value);

// A branch: if, else, end_if, always all three. Each arm yields `count` values of matching types,
// and end_if replaces its array's contents with the merged ones. Nothing is hoisted out of an
// unlikely arm, and its calls and spills do not burden the code around it.
void rp_loop_if(rp_loop *f, rp_ref scalar_mask, bool is_unlikely);
void rp_loop_else(rp_loop *f, const rp_ref *values, size_t count);
void rp_loop_end_if(rp_loop *f, rp_ref *values, size_t count);

// The address of a finished function.
rp_ref rp_loop_function_address(rp_loop *f, int function);
// The address of the function that `build` finishes. It is built once a program for each `variant`.
typedef int rp_loop_recipe(rp_loop_program *program, int variant);
rp_ref rp_loop_shared_function(rp_loop *f, rp_loop_recipe *build, int variant);
// Calls an address with I64 arguments, and returns its I64 result.
rp_ref rp_loop_call(rp_loop *f, rp_ref address, const rp_ref *arguments, int count);

// Fails the arena if a finished function breaks a rule above.
void rp_loop_verify(const rp_loop_program *program);
void rp_loop_print(const rp_loop_program *program, rp_text *out);
