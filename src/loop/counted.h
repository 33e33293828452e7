// Counted loops and index arithmetic in loop IR, on I64 scalars.
#pragma once

#include "loop/loop.h"

typedef struct {
  rp_loop *f;
  rp_ref position, end;
  int64_t step;
  bool is_loop;
  rp_ref *carries;
} rp_counted;

// Runs for position = begin, begin + step, ... below `end`, and at least once. The caller updates
// `carried` in the body, and finds the final values there afterwards.
rp_counted rp_counted_begin(rp_loop *f, rp_ref begin, rp_ref end, int64_t step, rp_ref *carried,
                            size_t count);
void rp_counted_end(const rp_counted *loop, const rp_ref *carried, size_t count);

// Code that runs if `test` holds. rp_when returns false if it never does; then skip to after
// rp_end_when.
bool rp_when(rp_loop *f, rp_ref test);
void rp_end_when(rp_loop *f, rp_ref test);

static inline rp_ref rp_with_constant(rp_loop *f, rp_loop_op op, rp_ref x, int64_t constant) {
  return rp_loop_binary(f, op, x, rp_loop_i64(f, constant));
}

// Delinearises: `*number`, which is below `*range`, is a row-major position. Returns its coordinate
// along a last dimension of `size`, and leaves the position among the other dimensions.
rp_ref rp_take_coordinate(rp_loop *f, rp_ref *number, int64_t *range, int64_t size);
