// Bounds on integers that follow from the counters of loops. They remove the clamps of the indices
// with which a loop walks its arrays.
#include "loop/builder.h"

// Each query walks a tree of this depth, and looks this many scopes out for a counter.
enum { SEARCH_DEPTH = 5, SEARCHED_SCOPES = 12 };

typedef struct {
  int64_t least, most;
} range;

void rp_loop_assume_range(rp_loop *f, rp_ref carried, int64_t least, int64_t most) {
  rp_loop_scope *scope = &f->scopes.at[f->scope];
  rp_inst inst = rp_loop_at(f, carried);
  bool is_in_loop = scope->kind == RP_SCOPE_BEFORE_EXIT || scope->kind == RP_SCOPE_AFTER_EXIT;
  RP_ASSERT(f->arena, is_in_loop && inst.op == RP_LOOP_CARRY && inst.lanes == 1 &&
                          rp_kind_is_integer(inst.kind));
  scope->counter = carried;
  scope->least = least;
  scope->most = most;
}

static bool find_counter(const rp_loop *f, rp_ref value, range *out) {
  const rp_loop_scope *scope = &f->scopes.at[f->scope];
  for (int i = 0; i < SEARCHED_SCOPES && scope->counter != value; i++)
    scope = &f->scopes.at[scope->parent];
  *out = (range){scope->least, scope->most};
  return scope->counter == value;
}

// Only bounds that fit 32 bits count, so nothing wraps, here or in the program.
static bool find_range(const rp_loop *f, rp_ref value, int depth, range *out) {
  const rp_inst *inst = &f->insts.at[value];
  range x, y;
  if (!depth || inst->lanes > 1 || !rp_kind_is_integer(inst->kind)) return false;
  switch (inst->op) {
  case RP_LOOP_CONSTANT: out->least = out->most = rp_kind_signed(inst->kind, inst->bits); break;
  case RP_LOOP_CARRY:
    if (!find_counter(f, value, out)) return false;
    break;
  case RP_LOOP_CONVERT: return find_range(f, inst->args[0], depth - 1, out);
  case RP_LOOP_ADD:
  case RP_LOOP_SUB:
    if (!find_range(f, inst->args[0], depth - 1, &x) ||
        !find_range(f, inst->args[1], depth - 1, &y))
      return false;
    *out = inst->op == RP_LOOP_ADD ? (range){x.least + y.least, x.most + y.most}
                                   : (range){x.least - y.most, x.most - y.least};
    break;
  case RP_LOOP_MAX:
    if (!find_range(f, inst->args[0], depth - 1, &x) ||
        !find_range(f, inst->args[1], depth - 1, &y))
      return false;
    *out = (range){rp_max(x.least, y.least), rp_max(x.most, y.most)};
    break;
  default: return false;
  }
  return out->least >= INT32_MIN && out->most <= INT32_MAX;
}

rp_ref rp_loop_settle_by_ranges(rp_loop *f, rp_loop_op op, rp_ref x, rp_ref y) {
  range left, right;
  if (!find_range(f, x, SEARCH_DEPTH, &left) || !find_range(f, y, SEARCH_DEPTH, &right)) return 0;
  if (op == RP_LOOP_MIN || op == RP_LOOP_MAX) {
    if (left.most <= right.least) return op == RP_LOOP_MIN ? x : y;
    if (right.most <= left.least) return op == RP_LOOP_MIN ? y : x;
    return 0;
  }
  int64_t gap = op == RP_LOOP_LT;
  bool holds = left.most + gap <= right.least, fails = left.least + gap > right.most;
  rp_loop_type mask = {rp_mask_kind(f->insts.at[x].kind), 1};
  return holds || fails ? rp_loop_constant(f, mask, holds) : 0;
}
