#include "kernel/expr.h"

// Bounds stick at this magnitude, which no tensor that can be allocated reaches.
#define UNBOUNDED (INT64_MAX / 2)

static bool same_expr(const void *item, const void *key) {
  const rp_expr *a = item, *b = key;
  return a->kind == b->kind && a->element == b->element && a->number == b->number &&
         a->max == b->max && a->depends == b->depends && a->operand_count == b->operand_count &&
         a->operands[0] == b->operands[0] && a->operands[1] == b->operands[1] &&
         a->operands[2] == b->operands[2] && a->op.op == b->op.op && a->op.attrs == b->op.attrs &&
         a->address.slot == b->address.slot && a->address.outer == b->address.outer &&
         rp_index_equal(a->index, b->index);
}

static rp_expr *append(rp_graph *graph, const rp_expr *wanted) {
  rp_expr *expr = rp_arena_copy(graph->arena, wanted, 1, sizeof *wanted);
  expr->id = (uint32_t)graph->exprs.count;
  RP_PUSH(graph->arena, graph->exprs, expr);
  return expr;
}

static const rp_expr *intern(rp_graph *graph, rp_expr wanted) {
  uint64_t hash = rp_hash_mix(wanted.kind + 16 * wanted.op.op, (uint64_t)wanted.number);
  hash = rp_hash_mix(hash, (uintptr_t)wanted.address.slot + wanted.address.outer);
  hash = rp_index_hash(hash, wanted.index);
  for (size_t i = 0; i < wanted.operand_count; i++)
    hash = rp_hash_mix(hash, wanted.operands[i]->id);
  for (size_t i = 0; i < rp_input_count(&wanted); i++)
    wanted.depends |= rp_input(&wanted, i)->depends;

  rp_expr *expr = rp_table_find(&graph->known, hash, same_expr, &wanted);
  if (!expr) rp_table_add(graph->arena, &graph->known, hash, expr = append(graph, &wanted));
  return expr;
}

rp_exprs rp_reachable(const rp_graph *graph, rp_exprs roots) {
  bool *is_needed = RP_NEW_ARRAY(graph->arena, bool, graph->exprs.count);
  for (size_t i = 0; i < roots.count; i++) is_needed[roots.at[i]->id] = true;
  for (size_t id = graph->exprs.count; id-- > 0;) {
    if (!is_needed[id]) continue;
    const rp_expr *expr = graph->exprs.at[id];
    for (size_t i = 0; i < rp_input_count(expr); i++) is_needed[rp_input(expr, i)->id] = true;
  }
  // Counted afterwards: a matmul's product gets its index late, from variables that may be newer.
  size_t count = 0;
  for (size_t id = 0; id < graph->exprs.count; id++) count += is_needed[id];
  rp_exprs needed = {RP_NEW_ARRAY(graph->arena, const rp_expr *, count), 0, count};
  for (size_t id = 0; id < graph->exprs.count; id++)
    if (is_needed[id]) needed.at[needed.count++] = graph->exprs.at[id];
  return needed;
}

// a + scale * b, for a lower bound if `unbounded` is negative and otherwise for an upper one.
static int64_t bound(int64_t a, int64_t b, int64_t scale, int64_t unbounded) {
  int64_t product, sum;
  if (a <= -UNBOUNDED || a >= UNBOUNDED || b <= -UNBOUNDED || b >= UNBOUNDED ||
      __builtin_mul_overflow(b, scale, &product) || __builtin_add_overflow(a, product, &sum) ||
      sum <= -UNBOUNDED || sum >= UNBOUNDED)
    return unbounded;
  return sum;
}

// The bounds that follow from the terms alone.
static rp_index with_term_bounds(rp_index index) {
  index.min = index.max = index.constant;
  for (size_t i = 0; i < index.count; i++) {
    rp_term term = index.terms[i];
    if (term.scale < 0) index.min = bound(index.min, term.atom->max, term.scale, -UNBOUNDED);
    else index.max = bound(index.max, term.atom->max, term.scale, UNBOUNDED);
  }
  // Terms this large may have wrapped around, and then bound neither side.
  if (index.min <= -UNBOUNDED || index.max >= UNBOUNDED) {
    index.min = -UNBOUNDED;
    index.max = UNBOUNDED;
  }
  return index;
}

static rp_index atom_index(rp_graph *graph, rp_expr atom) {
  if (atom.max == 0) return rp_index_constant(0);
  atom.element = RP_I64;
  rp_term *term = RP_NEW(graph->arena, rp_term);
  *term = (rp_term){intern(graph, atom), 1};
  graph->has_wide_indices |= atom.max > INT32_MAX;
  return (rp_index){0, 0, atom.max, term, 1};
}

rp_index rp_index_variable(rp_graph *graph, int number, int64_t size) {
  return atom_index(graph, (rp_expr){.kind = RP_EXPR_VARIABLE,
                                     .depends = rp_variable_bit(number),
                                     .number = number,
                                     .max = size - 1});
}

rp_index rp_index_add(rp_graph *graph, rp_index a, rp_index b, int64_t scale) {
  if (scale == 0) return a;
  rp_index sum = {
      .constant = rp_wrapping_sum(a.constant, b.constant, scale), a.min, a.max, a.terms, a.count};
  if (b.count) {
    rp_term *terms = RP_NEW_ARRAY(graph->arena, rp_term, a.count + b.count);
    sum.terms = terms;
    sum.count = 0;
    for (size_t i = 0, k = 0; i < a.count || k < b.count;) {
      uint32_t left = i < a.count ? a.terms[i].atom->id : UINT32_MAX;
      uint32_t right = k < b.count ? b.terms[k].atom->id : UINT32_MAX;
      rp_term term = left <= right ? a.terms[i++] : (rp_term){b.terms[k].atom, 0};
      if (right <= left) term.scale = rp_wrapping_sum(term.scale, b.terms[k++].scale, scale);
      if (term.scale) terms[sum.count++] = term;
    }
  }
  sum = with_term_bounds(sum);
  sum.min = rp_max(sum.min, bound(a.min, scale < 0 ? b.max : b.min, scale, -UNBOUNDED));
  sum.max = rp_min(sum.max, bound(a.max, scale < 0 ? b.min : b.max, scale, UNBOUNDED));
  // Half the range, so that the part of an index that varies between lanes fits too.
  graph->has_wide_indices |= sum.count && (sum.min < INT32_MIN / 2 || sum.max > INT32_MAX / 2);
  return sum;
}

rp_index rp_index_shift(rp_graph *graph, rp_index index, int64_t offset) {
  return rp_index_add(graph, index, rp_index_constant(offset), 1);
}

static int64_t floor_divide(int64_t a, int64_t b) { return a / b - (a % b < 0); }

static rp_index clamped_atom(rp_graph *graph, const rp_expr *integer, int64_t max) {
  return atom_index(
      graph,
      (rp_expr){.kind = RP_EXPR_CLAMP, .operands = {integer}, .operand_count = 1, .max = max});
}

// The terms of a remainder cancel, and each reshape in a chain multiplies them. Before they can
// overflow, they become one atom.
static rp_index with_modest_terms(rp_graph *graph, rp_index index) {
  enum { MODEST_SPAN = 1 << 30, MOST_CANCELLED = 16 };
  rp_index terms = with_term_bounds(index);
  int64_t span = index.max / 2 - index.min / 2, term_span = terms.max / 2 - terms.min / 2;
  if (term_span < MODEST_SPAN || term_span / MOST_CANCELLED < span) return index;
  rp_index from_zero = rp_index_shift(graph, index, -index.min);
  const rp_expr *value =
      rp_expr_index(graph, from_zero.max > INT32_MAX ? RP_I64 : RP_I32, from_zero);
  return rp_index_shift(graph, clamped_atom(graph, value, from_zero.max), index.min);
}

rp_index rp_index_divide(rp_graph *graph, rp_index index, int64_t divisor, rp_index *remainder) {
  index = with_modest_terms(graph, index);
  rp_term *whole_terms = RP_NEW_ARRAY(graph->arena, rp_term, index.count);
  rp_index whole = {.terms = whole_terms};
  for (size_t i = 0; i < index.count; i++)
    if (index.terms[i].scale % divisor == 0)
      whole_terms[whole.count++] = (rp_term){index.terms[i].atom, index.terms[i].scale / divisor};
  whole = with_term_bounds(whole);

  // Shifts the rest of the dividend by a multiple of the divisor, so that it is never negative.
  rp_index rest = rp_index_add(graph, index, whole, -divisor);
  int64_t moved = floor_divide(rest.min, divisor);
  rest = rp_index_shift(graph, rest, -moved * divisor);
  rp_index part = atom_index(graph, (rp_expr){.kind = RP_EXPR_QUOTIENT,
                                              .index = rest,
                                              .number = divisor,
                                              .max = rest.max / divisor});
  *remainder = rp_index_add(graph, rest, part, -divisor);
  remainder->min = rp_max(remainder->min, 0);
  remainder->max = rp_min(remainder->max, divisor - 1);

  rp_index quotient = rp_index_add(graph, rp_index_shift(graph, whole, moved), part, 1);
  if (index.min > -UNBOUNDED) quotient.min = rp_max(quotient.min, floor_divide(index.min, divisor));
  if (index.max < UNBOUNDED) quotient.max = rp_min(quotient.max, floor_divide(index.max, divisor));
  return quotient;
}

// Whether an integer is sums and multiples of indices, as `arange` makes them, and never wraps.
static bool is_affine(rp_graph *graph, const rp_expr *integer, int depth, rp_index *out) {
  enum { MODEST = 1 << 29 };
  if (integer->element != RP_I32 && integer->element != RP_I64) return false;
  rp_index x, y;
  rp_op op = integer->kind == RP_EXPR_OP && depth ? integer->op.op : RP_OP_NONE;
  if (integer->kind == RP_EXPR_INDEX) {
    *out = integer->index;
  } else if (integer->kind == RP_EXPR_CONSTANT) {
    *out = rp_index_constant(rp_integer_from_bits(integer->element, (uint64_t)integer->number));
  } else if (op == RP_OP_CONVERT) {
    return is_affine(graph, integer->operands[0], depth - 1, out);
  } else if ((op != RP_OP_ADD && op != RP_OP_SUBTRACT && op != RP_OP_MULTIPLY) ||
             !is_affine(graph, integer->operands[0], depth - 1, &x) ||
             !is_affine(graph, integer->operands[1], depth - 1, &y)) {
    return false;
  } else if (op != RP_OP_MULTIPLY) {
    *out = rp_index_add(graph, x, y, op == RP_OP_ADD ? 1 : -1);
  } else {
    if ((x.count && y.count) || rp_max(x.max, -x.min) * rp_max(y.max, -y.min) >= MODEST)
      return false;
    *out = rp_index_add(graph, rp_index_constant(0), x.count ? x : y,
                        x.count ? y.constant : x.constant);
  }
  return out->min > -MODEST && out->max < MODEST;
}

rp_index rp_index_clamp(rp_graph *graph, const rp_expr *integer, int64_t max) {
  if (integer->kind == RP_EXPR_CONSTANT) {
    int64_t value = rp_integer_from_bits(integer->element, (uint64_t)integer->number);
    if (value < 0) value = rp_is_signed(integer->element) ? 0 : max;
    return rp_index_constant(rp_min(value, max));
  }
  if (integer->kind == RP_EXPR_INDEX && integer->index.min >= 0 && integer->index.max <= max)
    return integer->index;
  enum { AFFINE_DEPTH = 4 };
  rp_index index;
  if (is_affine(graph, integer, AFFINE_DEPTH, &index) && index.min >= 0 && index.max <= max)
    return index;
  return clamped_atom(graph, integer, max);
}

int64_t rp_index_scale(rp_index index, int variable) {
  for (size_t i = 0; i < index.count; i++)
    if (index.terms[i].atom->kind == RP_EXPR_VARIABLE && index.terms[i].atom->number == variable)
      return index.terms[i].scale;
  return 0;
}

uint64_t rp_index_depends(rp_index index) {
  uint64_t depends = 0;
  for (size_t i = 0; i < index.count; i++) depends |= index.terms[i].atom->depends;
  return depends;
}

bool rp_index_is_linear_in(rp_index index, int variable) {
  for (size_t i = 0; i < index.count; i++) {
    const rp_expr *atom = index.terms[i].atom;
    if (atom->kind != RP_EXPR_VARIABLE && atom->depends & rp_variable_bit(variable)) return false;
  }
  return true;
}

bool rp_index_clamps_reach(rp_index index, uint64_t depends, int64_t *down, int64_t *up) {
  *down = *up = 0;
  for (size_t i = 0; i < index.count; i++) {
    rp_term term = index.terms[i];
    if (term.atom->kind == RP_EXPR_VARIABLE || !(term.atom->depends & depends)) continue;
    if (term.atom->kind != RP_EXPR_CLAMP) return false;
    if (term.scale < 0) *down = bound(*down, term.atom->max, term.scale, -UNBOUNDED);
    else *up = bound(*up, term.atom->max, term.scale, UNBOUNDED);
  }
  return *down > -UNBOUNDED && *up < UNBOUNDED;
}

bool rp_index_equal(rp_index a, rp_index b) {
  if (a.constant != b.constant || a.count != b.count) return false;
  for (size_t i = 0; i < a.count; i++)
    if (a.terms[i].atom != b.terms[i].atom || a.terms[i].scale != b.terms[i].scale) return false;
  return true;
}

uint64_t rp_index_hash(uint64_t hash, rp_index index) {
  hash = rp_hash_mix(hash, (uint64_t)index.constant);
  for (size_t i = 0; i < index.count; i++)
    hash = rp_hash_mix(hash + index.terms[i].atom->id, (uint64_t)index.terms[i].scale);
  return hash;
}

const rp_expr *rp_expr_constant(rp_graph *graph, rp_element element, uint64_t bits) {
  return intern(graph,
                (rp_expr){.kind = RP_EXPR_CONSTANT, .element = element, .number = (int64_t)bits});
}

const rp_expr *rp_expr_register(rp_graph *graph, rp_element element, rp_ref outer_value) {
  return intern(graph,
                (rp_expr){.kind = RP_EXPR_REGISTER, .element = element, .number = outer_value});
}

rp_expr *rp_expr_placeholder(rp_graph *graph, rp_element element, uint64_t depends) {
  return append(graph,
                &(rp_expr){.kind = RP_EXPR_PLACEHOLDER, .element = element, .depends = depends});
}

const rp_expr *rp_expr_index(rp_graph *graph, rp_element element, rp_index index) {
  rp_element holder = index.max > INT32_MAX || rp_element_bits(element) == 64 ? RP_I64 : RP_I32;
  const rp_expr *integer =
      index.count
          ? intern(graph, (rp_expr){.kind = RP_EXPR_INDEX, .element = holder, .index = index})
          : rp_expr_constant(graph, holder, rp_integer_to_bits(holder, index.constant));
  return rp_expr_convert(graph, integer, element);
}

const rp_expr *rp_expr_in_range(rp_graph *graph, rp_index index, int64_t size) {
  if (index.min >= 0 && index.max < size) return rp_expr_constant(graph, RP_I1, 1);
  if (index.max < 0 || index.min >= size) return rp_expr_constant(graph, RP_I1, 0);
  graph->has_wide_indices |= size > INT32_MAX;
  return intern(
      graph, (rp_expr){.kind = RP_EXPR_IN_RANGE, .element = RP_I1, .index = index, .number = size});
}

const rp_expr *rp_expr_load(rp_graph *graph, rp_element element, rp_address address, rp_index index,
                            int64_t count, bool is_volatile) {
  const rp_expr *guard = rp_expr_in_range(graph, index, count);
  if (rp_expr_is(guard, 0)) return rp_expr_constant(graph, element, 0);
  bool is_guarded = !rp_expr_is(guard, 1);
  return intern(graph, (rp_expr){.kind = RP_EXPR_LOAD,
                                 .element = element,
                                 .depends = is_volatile ? RP_VOLATILE : 0,
                                 .operands = {is_guarded ? guard : NULL},
                                 .operand_count = is_guarded,
                                 .index = index,
                                 .address = address});
}

const rp_expr *rp_expr_op(rp_graph *graph, rp_op op, const rp_attrs *attrs, rp_element result,
                          const rp_expr *const *operands) {
  if (op == RP_OP_SELECT && operands[0]->kind == RP_EXPR_CONSTANT)
    return operands[operands[0]->number ? 1 : 2];
  size_t count = (size_t)rp_ops[op].operands;
  rp_expr wanted = {.kind = RP_EXPR_OP, .element = result, .operand_count = count};
  for (size_t i = 0; i < count; i++) wanted.operands[i] = operands[i];
  wanted.op = (rp_element_op){op, rp_ops[op].fields->name ? attrs : NULL,
                              operands[count - 1]->element, result};
  return intern(graph, wanted);
}

const rp_expr *rp_expr_and(rp_graph *graph, const rp_expr *a, const rp_expr *b) {
  if (a->kind == RP_EXPR_CONSTANT) return a->number ? b : a;
  if (b->kind == RP_EXPR_CONSTANT) return b->number ? a : b;
  return rp_expr_op(graph, RP_OP_AND, NULL, RP_I1, (const rp_expr *[]){a, b});
}

const rp_expr *rp_expr_select(rp_graph *graph, const rp_expr *test, const rp_expr *if_true,
                              const rp_expr *if_false) {
  return rp_expr_op(graph, RP_OP_SELECT, NULL, if_true->element,
                    (const rp_expr *[]){test, if_true, if_false});
}

const rp_expr *rp_expr_convert(rp_graph *graph, const rp_expr *x, rp_element element) {
  return x->element == element ? x : rp_expr_op(graph, RP_OP_CONVERT, NULL, element, &x);
}
