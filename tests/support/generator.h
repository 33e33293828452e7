// What the files of the random program generator share.
//
// Sums, products and fused multiply-adds of small integers are exact in any order. So the generator
// keeps facts about each float value, and before an op whose result would otherwise depend on order
// or on contraction, it tames the operands into small integers.
#pragma once

#include <math.h>

#include "ir/build.h"
#include "support/random_program.h"

// About a float value, or both parts of a complex one.
typedef struct {
  double bound;        // Finite elements are integers of at most this size. Infinite if unknown.
  bool is_finite;      // No element is NaN or infinite.
  bool has_no_product; // No rewrite can expose a rounded product, to fuse it into an addition.
} facts;

typedef RP_LIST(rp_value *) value_list;

typedef struct {
  rp_builder *b;
  rp_arena *arena;
  uint64_t state;
  int64_t size_limit; // Roughly the most elements in a value.
  int64_t repeats;    // How often the open region may run.
  int depth;
  rp_element favourite;
  scatter_order scatters;
  value_list pool;   // The values in scope.
  rp_value *counter; // Of the innermost loop, or null.
  bool is_in_main;   // Only there can a new parameter be used.
  value_list parameters, results;
  RP_LIST(rp_tensor) arguments;
  RP_LIST(tolerance) tolerances;
  RP_LIST(facts) facts; // By value id.
} generator;

// Chance.
uint64_t random_bits(generator *g);
int64_t between(generator *g, int64_t least, int64_t most);
bool percent(generator *g, int chance);
#define ONE_OF(g, ...) one_of((g), RP_DIMS(__VA_ARGS__))
int64_t one_of(generator *g, rp_dims choices);
rp_dims random_permutation(generator *g, size_t count);
// Ascending numbers below `count`.
rp_dims random_subset(generator *g, size_t count, int chance);
int64_t random_size(generator *g, int64_t most);
rp_dims random_shape(generator *g, int64_t most_elements);
// A plain window has no dilation, and always covers an element.
rp_window random_window(generator *g, size_t rank, bool is_plain);
int64_t count_windows(const rp_window *window, size_t d, int64_t size, int64_t window_size);
rp_element random_element(generator *g);
rp_element random_index_element(generator *g);

// Facts. A value about which nothing was noted may hold anything.
facts facts_of(const generator *g, const rp_value *x);
rp_value *noting(generator *g, rp_value *x, facts known);
facts either(facts a, facts b);
// The largest integer up to which all are exact.
double exact_limit(rp_element element);

// Values.
static inline bool is_inexact(rp_element e) { return rp_is_float(rp_real_element(e)); }
static inline rp_type type_like(const rp_value *x, rp_element e) {
  return (rp_type){e, x->type.shape};
}
bool is_affordable(const generator *g, rp_dims shape);
rp_value *new_input(generator *g, rp_type type);
rp_value *small_constant(generator *g, rp_type type, int64_t value);
rp_value *pick_value(generator *g);
// Some value of that type, usually made from those in scope.
rp_value *value_like(generator *g, rp_type type);
// Some integers, mostly near the range from 0 to `most`.
rp_value *indices_like(generator *g, rp_type type, int64_t most);
rp_value *converted(generator *g, rp_value *x, rp_element element);
rp_value *fitted(generator *g, rp_value *x, rp_type type);
// Floats become integers of at most `bound`, in a type that can hold sums. Integers stay.
rp_value *tamed(generator *g, rp_value *x, double bound, bool must_be_finite);
// Gives every NaN the same bits.
rp_value *with_one_nan(generator *g, rp_value *x);
// A StableHLO op with one result that only moves elements of its operands.
rp_value *moved(generator *g, rp_op op, rp_values operands, rp_attrs attrs, rp_dims shape);
rp_value *broadcast_to(generator *g, rp_value *x, rp_dims dimensions, rp_dims shape);
void add_result(generator *g, rp_value *x, tolerance allowed);

// A step builds something from `x`, and returns it, or null if `x` does not suit it.
typedef rp_value *step(generator *g, rp_value *x);

// Takes a step that suits `x`, and adds its result to the pool.
step random_step;
step step_tangle, step_unary, step_binary, step_multiply_add, step_select, step_convert,
    step_bitcast, step_map;
step step_broadcast, step_transpose, step_slice, step_reverse, step_reshape, step_pad,
    step_concatenate, step_dynamic_slice, step_update, step_gather, step_scatter;
step step_reduce, step_variadic_reduce, step_row_chain, step_reduce_window, step_cumulative,
    step_select_and_scatter, step_sort, step_top_k;
step step_dot, step_convolution, step_hazard, step_long_sum, step_region;
step step_scan_loop, step_sparse_loop, step_while, step_case, step_call, step_barrier;

// Adds a result of `main` that is computed from `x` and is only close to the evaluator's.
void add_approximate_result(generator *g, rp_value *x);
