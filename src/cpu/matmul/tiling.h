// How a matrix product is cut up for the registers, the caches and the threads. No choice here can
// change a result.
//
// A tile of the result stays in registers. A panel is the part of the right operand that one tile
// reads. A task takes a group of adjacent panels, which stays in the second-level cache, and passes
// a chunk of tile rows over it.
#pragma once

#include "kernel/emit.h"
#include "kernel/kernel.h"
#include "target/target.h"

enum {
  RP_MAX_TILE_ROWS = 14, // More rows than this thrash the first-level cache's sets.
  RP_MAX_TILE_VECTORS = 8,
};

typedef struct {
  const rp_kernel *kernel;
  const rp_expr *left, *right;
  const rp_expr *left_load, *right_load; // The largest in each, for its first term. Or null.
  // If not null, the left operand is the padding wherever the test fails (cpu/matmul/padding.h).
  const rp_expr *left_test, *left_padding;
  int64_t element_bytes;
  int terms; // That a step of the contraction takes: several, with a dot instruction.

  // Variables. A tile spans part of `row` and of `column`, and the contracted ones come last.
  int row, column, first_reduced;
  int lanes, tile_rows, tile_vectors;
  int64_t panel_columns, group_columns;
  // Tile rows are numbered through all the variables whose role is a row.
  int64_t row_tiles, chunk_tiles;
  bool does_row_lead; // `row` comes first in that numbering, and the others in their order.
  // Cache blocking cuts the contraction at the variable `blocked`. A panel holds one value of each
  // contracted variable before it, `run` values of it, and all of those after it.
  int blocked;
  int64_t run, panel_depth, depth;
  bool packs_left, packs_right;
  bool is_packed_ahead; // The right operand is (cpu/matmul/weights.h), so no task packs it.
  // If the left operand is stored by columns that lie far apart, the bytes between them. Else zero.
  int64_t left_column_bytes;
  // The contracted variables from `first_dense` on may cover `dense_depth` adjacent elements of the
  // right operand in another order than their own, as a kernel's taps and input channels do. A
  // panel then keeps the order of `dense_right`, which is otherwise null.
  const rp_expr *dense_right;
  int first_dense;
  int64_t dense_depth;
  // The right operand's main load, if it is read in place, a few long rows at a time.
  const rp_expr *streamed_right;
  // The left operand is computed, so a tile's rows are first stored, a vector of terms at a time.
  bool unpacks_left;
  // The load that brings in most of the left operand, if that is read once and in order.
  const rp_expr *streamed_left;
  int64_t tasks, cost_ns;
  // Tasks are numbered by chunk and then by group, so that each thread takes a run of rows.
  bool shares_by_rows;
} rp_tiling;

// `kernel` is a matmul's.
rp_tiling rp_choose_tiling(const rp_kernel *kernel, const rp_target *target, int threads,
                           bool is_packed_ahead);

// After the kernel's left or right factor has changed in nothing but the strides of its loads.
void rp_renew_operand(rp_tiling *t, size_t side);

// Whether it is from the thread's band, and so is in the cache.
static inline bool rp_is_from_band(const rp_expr *load) {
  return load && load->address.slot && load->address.slot->kind == RP_SLOT_LOCAL;
}

static inline int64_t rp_size_of(const rp_tiling *t, int variable) {
  return t->kernel->variables.at[variable].size;
}

static inline int rp_last_reduced(const rp_tiling *t) {
  return (int)t->kernel->variables.count - 1;
}

// The variable at a place in the numbering of tile rows and of groups.
static inline int rp_variable_at(const rp_tiling *t, int place) {
  return !t->does_row_lead || place > t->row ? place : place ? place - 1 : t->row;
}

static inline bool rp_is_blocked(const rp_tiling *t) { return t->panel_depth < t->depth; }

// Whether a step takes a word from where `left_load` points, rather than compute one.
static inline bool rp_is_left_in_memory(const rp_tiling *t) {
  return t->kernel->matmul.is_left_in_memory && !rp_is_op(t->left, RP_OP_SELECT);
}

static inline bool rp_reads_panels(const rp_tiling *t) {
  return t->packs_right || t->is_packed_ahead;
}

// Whether a vector that packs a panel stays out of the next.
static inline bool rp_has_whole_vectors(const rp_tiling *t, const rp_target *target) {
  return t->panel_columns * t->element_bytes >= target->vector_bytes ||
         rp_size_of(t, t->column) <= t->panel_columns;
}

// index + scale * variable
static inline rp_index rp_plus_variable(const rp_tiling *t, rp_index index, int variable,
                                        int64_t scale) {
  rp_graph *graph = &t->kernel->body->graph;
  return rp_index_add(graph, index, rp_index_variable(graph, variable, rp_size_of(t, variable)),
                      scale);
}

// A copy of the kernel, without stores, in which the variables of `free_bits` loop and the rest are
// given.
rp_kernel rp_derive_kernel(const rp_tiling *t, uint64_t free_bits);

// How many loads like `load` a step takes, each from its own row of the operand.
static inline int rp_loads_per_step(const rp_tiling *t, const rp_expr *load) {
  return t->terms * rp_element_bytes(load->element) == t->element_bytes ? t->terms : 1;
}

// How many values a variable has in the numbering of tile rows, or of groups.
int64_t rp_tiling_steps(const rp_tiling *t, int variable);
