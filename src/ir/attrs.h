// The attributes of ops: one typed struct a family, and a description of its fields, through which
// readers fill them, the printer prints them and passes copy and compare them.
#pragma once

#include "ir/attr.h"

struct rp_function;

// The numbers are VHLO's.
typedef enum { RP_EQ, RP_NE, RP_GE, RP_GT, RP_LE, RP_LT } rp_direction;
typedef enum {
  RP_ORDER_NATURAL, // This, SIGNED and UNSIGNED: whatever the element type implies.
  RP_ORDER_FLOAT,
  RP_ORDER_TOTAL,
  RP_ORDER_SIGNED,
  RP_ORDER_UNSIGNED,
  RP_ORDER_WEAK // Zeros are equal, and NaNs equal and greatest. The importer rewrites it.
} rp_order;
typedef enum { RP_FFT_FORWARD, RP_FFT_INVERSE, RP_FFT_REAL, RP_FFT_REAL_INVERSE } rp_fft_type;
typedef enum { RP_RNG_DEFAULT, RP_RNG_THREEFRY, RP_RNG_PHILOX } rp_rng_algorithm;
typedef enum { RP_RNG_UNIFORM = 1, RP_RNG_NORMAL } rp_rng_distribution;
typedef enum { RP_NO_TRANSPOSE = 1, RP_TRANSPOSE, RP_ADJOINT } rp_transposition;

// Gather's and scatter's dimension numbers, under common names. The windowed tensor is gather's
// result, or scatter's updates.
typedef struct {
  rp_dims window_dims;    // Of the windowed tensor: offset_dims, update_window_dims.
  rp_dims collapsed_dims; // Of the operand: collapsed_slice_dims, inserted_window_dims.
  rp_dims operand_batching_dims, index_batching_dims;
  rp_dims index_map; // start_index_map, scatter_dims_to_operand_dims.
  int64_t index_vector_dim;
  rp_dims slice_sizes; // Gather only.
  bool is_sorted, is_unique;
} rp_indexing;

// Readers fill in defaults, so each list has an entry for every windowed dimension, and `padding`
// two: low, then high.
typedef struct {
  rp_dims sizes; // Not for convolution.
  rp_dims strides, padding, base_dilations, window_dilations;
} rp_window;

typedef struct {
  rp_window window;
  rp_dims reversal;
  int64_t input_batch, input_feature, kernel_input, kernel_output, output_batch, output_feature;
  rp_dims input_spatial, kernel_spatial, output_spatial;
  int64_t feature_groups, batch_groups;
} rp_convolution;

typedef struct {
  rp_dims lhs_batch, rhs_batch, lhs_contracting, rhs_contracting;
} rp_dot;

typedef struct {
  rp_dims source_dims, steps; // By result dimension.
  rp_dims offsets;            // By operand dimension.
} rp_view;

// The target of our own custom call, whose only result is a ui64 that is new at each execution.
#define RP_SEED_CALL "redpoll.seed"

// Until `spmd` has run: the targets that stand for a sharding constraint and for a manual
// computation, whose body is the called computation, and the module's dictionary of meshes.
#define RP_SHARDING_CALL "Sharding"
#define RP_MANUAL_CALL "sdy.manual_computation"
#define RP_MESHES_ATTRIBUTE "redpoll.meshes"

typedef struct {
  rp_bytes target;
  int64_t api_version;
  bool has_side_effect;
  const rp_attr *config;                           // A dictionary, a string or null.
  const rp_attr *operand_layouts, *result_layouts; // Lists of minor-to-major tensors, or null.
  rp_dims aliases;                                 // Pairs: a result, then its operand.
  struct rp_function *computation;                 // The first called computation, or null.
  const rp_attr *annotations; // Ours: a dictionary of what it says about shardings, or null.
  bool returns_tuple;         // Of one element, before the reader flattened it.
  bool is_laid_out;           // Ours: operands and results are already transposed to their layouts.
} rp_custom_call;

typedef struct {
  const rp_attr *groups; // A matrix: replica_groups, or source_target_pairs.
  int64_t channel;
  int64_t split_dimension, concat_dimension, split_count;
  bool uses_global_ids, has_dynamic_root, is_host_transfer;
} rp_collective;

typedef union {
  rp_literal literal;  // constant
  int64_t dimension;   // concatenate, iota
  rp_dims dimensions;  // broadcast's sizes, broadcast_in_dim, map, reduce, reverse
  rp_dims permutation; // transpose
  rp_dims slice_sizes; // dynamic_slice
  int64_t k;           // top_k
  bool is_in_place;    // dynamic_update_slice, in the planner: its operand stays in memory
  bool lower;          // cholesky
  int64_t rng;         // An rp_rng_algorithm or rp_rng_distribution.
  rp_indexing indexing;
  rp_window window;
  rp_convolution convolution;
  rp_dot dot;
  rp_view view;
  rp_custom_call custom_call;
  rp_collective collective;
  struct {
    rp_dims dimensions;
    int64_t lane_dimension; // This and the rest are set once `opt` has run: see ir/reduction.h.
    bool sums_products, is_fixed;
  } reduce;
  struct {              // `while`, in the planner.
    int64_t trip_count; // What rp_trip_count said.
    bool is_tiled;      // The planner made it.
    bool is_parallel;   // Its iterations may run at once, each with its value of this parameter:
    size_t counter;
    int64_t first, last; // The counter's values in the body, if the trips are known.
  } loop;
  struct {
    int64_t direction, order;
  } compare;
  struct {
    int64_t exponent_bits, mantissa_bits;
  } precision;
  struct {
    rp_dims low, high, interior;
  } pad;
  struct {
    rp_dims starts, limits, strides;
  } slice;
  struct {
    double epsilon;
    int64_t feature_index;
  } batch_norm;
  struct {
    int64_t type;
    rp_dims lengths;
    int64_t dimension; // Of an fft_along.
  } fft;
  struct {
    int64_t dimension;
    bool is_stable;
  } sort;
  struct {
    int64_t dimension;
    bool reverse;
  } scan;
  struct {
    bool left_side, lower, unit_diagonal;
    int64_t transpose;
  } triangular_solve;
  struct {
    struct rp_function *callee;
    rp_bytes name;             // Composite only.
    const rp_attr *attributes; // Composite only.
  } call;
} rp_attrs;

typedef enum {
  RP_FIELD_INTEGER, // int64_t. With `choices`, an enum.
  RP_FIELD_BOOL,
  RP_FIELD_FLOAT, // double
  RP_FIELD_DIMS,
  RP_FIELD_PAIRS, // rp_dims, written as an N x 2 matrix.
  RP_FIELD_STRING,
  RP_FIELD_LITERAL, // Has the type of the op's result.
  RP_FIELD_FUNCTION,
  RP_FIELD_ATTR,
} rp_field_kind;

typedef struct {
  const char *name; // VHLO's.
  rp_field_kind kind;
  size_t offset;              // In rp_attrs.
  const char *const *choices; // An enum's names by value, ending with null.
  const char *keyword;        // What the op's pretty form calls it, as in `dims = [1, 0]`, or null.
} rp_field;
