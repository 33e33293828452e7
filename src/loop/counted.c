#include "loop/counted.h"

rp_counted rp_counted_begin(rp_loop *f, rp_ref begin, rp_ref end, int64_t step, rp_ref *carried,
                            size_t count) {
  rp_counted loop = {f, begin, end, step, false, NULL};
  uint64_t first, limit;
  if (rp_loop_is_constant(f, begin, &first) && rp_loop_is_constant(f, end, &limit) &&
      limit - first <= (uint64_t)step)
    return loop;

  loop.is_loop = true;
  rp_loop_begin(f);
  loop.position = rp_loop_carry(f, begin);
  for (size_t i = 0; i < count; i++) carried[i] = rp_loop_carry(f, carried[i]);
  loop.carries = rp_arena_copy(rp_loop_arena(f), carried, count, sizeof *carried);
  return loop;
}

void rp_counted_end(const rp_counted *loop, const rp_ref *carried, size_t count) {
  if (!loop->is_loop) return;
  rp_loop *f = loop->f;
  rp_ref next = rp_with_constant(f, RP_LOOP_ADD, loop->position, loop->step);
  rp_loop_exit_unless(f, rp_loop_binary(f, RP_LOOP_LT, next, loop->end));
  rp_loop_next(f, loop->position, next);
  for (size_t i = 0; i < count; i++) rp_loop_next(f, loop->carries[i], carried[i]);
  rp_loop_end(f);
}

bool rp_when(rp_loop *f, rp_ref test) {
  uint64_t holds;
  if (rp_loop_is_constant(f, test, &holds)) return holds;
  rp_loop_if(f, test, false);
  return true;
}

void rp_end_when(rp_loop *f, rp_ref test) {
  uint64_t holds;
  if (rp_loop_is_constant(f, test, &holds)) return;
  rp_loop_else(f, NULL, 0);
  rp_loop_end_if(f, NULL, 0);
}

rp_ref rp_take_coordinate(rp_loop *f, rp_ref *number, int64_t *range, int64_t size) {
  if (size == 1) return rp_loop_i64(f, 0);
  rp_ref whole = *number;
  *range /= size;
  *number = *range == 1 ? rp_loop_i64(f, 0) : rp_with_constant(f, RP_LOOP_UDIV, whole, size);
  return rp_loop_binary(f, RP_LOOP_SUB, whole, rp_with_constant(f, RP_LOOP_MUL, *number, size));
}
