// Generates the factorisations and solves of matrices that fit the cache, for their exact sizes.
//
// A matrix is in columns, as LAPACK has it, and is overwritten. Every element takes its terms in an
// order that does not depend on the vectors' width, so all machines give the same bits.
#pragma once

#include "ir/lapack.h"
#include "loop/counted.h"

typedef struct {
  rp_loop *f;
  rp_dense_problem problem;
  rp_loop_kind kind;
  int lanes;     // Of the vectors that run down a column.
  int registers; // Of the target.
} rp_dense;

// Each emits the body of a function. Its parameters are the addresses of the call's operands, then
// of its results after the first, and then of a workspace if it needs one.
void rp_emit_solve(const rp_dense *d); // Of at most RP_TILE_COLUMNS columns.
void rp_emit_cholesky(const rp_dense *d);
void rp_emit_lu(const rp_dense *d);
void rp_emit_qr(const rp_dense *d);
void rp_emit_form_q(const rp_dense *d);
void rp_emit_multiply_q(const rp_dense *d);

enum { RP_TILE_COLUMNS = 4 };

// A workspace's rows or columns are whole vectors on any machine.
enum { RP_DENSE_LINE_BYTES = 64 };

static inline int64_t rp_padded_length(rp_element element, int64_t length) {
  return rp_round_up(length, RP_DENSE_LINE_BYTES / rp_element_bytes(element));
}

// The address of an element, from its index in an array.
static inline rp_ref rp_dense_advance(const rp_dense *d, rp_ref array, rp_ref index,
                                      int64_t stride) {
  return rp_loop_binary(
      d->f, RP_LOOP_ADD, array,
      rp_with_constant(d->f, RP_LOOP_MUL, index, stride * rp_loop_kind_bytes(d->kind)));
}

// Up to a vector of the `count` elements from array[index + offset]. `index` may be zero.
static inline rp_loop_access rp_dense_access(const rp_dense *d, rp_ref array, rp_ref index,
                                             int64_t offset, int64_t count) {
  return (rp_loop_access){array, index, offset * rp_loop_kind_bytes(d->kind),
                          .count = (int)rp_min(count, d->lanes)};
}

static inline rp_ref rp_dense_load(const rp_dense *d, rp_loop_access access) {
  return rp_loop_load(d->f, (rp_loop_type){d->kind, d->lanes}, access);
}

static inline rp_ref rp_dense_scalar(const rp_dense *d, rp_ref array, rp_ref index,
                                     int64_t offset) {
  return rp_loop_load(d->f, (rp_loop_type){d->kind, 1},
                      rp_dense_access(d, array, index, offset, 1));
}

// The integers first + offset, first + offset + 1, ..., as wide as the elements. `first` may be
// zero.
static inline rp_ref rp_dense_positions(const rp_dense *d, rp_ref first, int64_t offset) {
  uint64_t steps[RP_MAX_LANES];
  for (int i = 0; i < d->lanes; i++) steps[i] = (uint64_t)(offset + i);
  rp_loop_type type = {d->kind == RP_LOOP_F64 ? RP_LOOP_I64 : RP_LOOP_I32, d->lanes};
  rp_ref positions = rp_loop_constant_lanes(d->f, type, steps);
  if (!first) return positions;
  return rp_loop_binary(d->f, RP_LOOP_ADD, positions, rp_loop_convert(d->f, first, type.kind));
}

// A loop from `begin` up to `end` that may not run at all. Returns its position.
static inline rp_ref rp_begin_range(rp_loop *f, rp_ref begin, rp_ref end, rp_ref *carried,
                                    size_t count) {
  rp_loop_begin(f);
  rp_ref position = rp_loop_carry(f, begin);
  for (size_t i = 0; i < count; i++) carried[i] = rp_loop_carry(f, carried[i]);
  rp_loop_exit_unless(f, rp_loop_binary(f, RP_LOOP_LT, position, end));
  return position;
}

static inline void rp_end_range(rp_loop *f, rp_ref position, int64_t step) {
  rp_loop_next(f, position, rp_with_constant(f, RP_LOOP_ADD, position, step));
  rp_loop_end(f);
}
