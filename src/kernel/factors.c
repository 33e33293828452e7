#include "kernel/factors.h"

enum { MOST_PARTS = 4 };

static const rp_expr *with_constant(rp_graph *graph, rp_op op, const rp_expr *x, uint64_t bits) {
  const rp_expr *operands[] = {x, rp_expr_constant(graph, x->element, bits)};
  return rp_expr_op(graph, op, NULL, x->element, operands);
}

bool rp_are_adjacent_loads(rp_graph *graph, const rp_expr *const *parts, int count) {
  const rp_expr *first = parts[0];
  if (first->kind != RP_EXPR_LOAD || rp_element_bits(first->element) % 8) return false;
  // Equal expressions are one, so this also tells that no part has a guard.
  for (int i = 0; i < count; i++)
    if (parts[i] != rp_expr_load(graph, first->element, first->address,
                                 rp_index_shift(graph, first->index, i), INT64_MAX,
                                 first->depends & RP_VOLATILE) ||
        parts[i]->operand_count)
      return false;
  return true;
}

// One load of all the parts, as an unsigned integer. Null unless they are adjacent and aligned.
static const rp_expr *load_together(rp_graph *graph, const rp_expr *const *parts, int count) {
  const rp_expr *first = parts[0];
  int bits = rp_element_bits(first->element);
  if ((!rp_is_integer(first->element) && first->element != RP_BF16) || bits * count > 32 ||
      !rp_are_adjacent_loads(graph, parts, count))
    return NULL;
  bool is_volatile = first->depends & RP_VOLATILE;
  rp_index rest, index = rp_index_divide(graph, first->index, count, &rest);
  if (rest.count || rest.constant) return NULL;
  return rp_expr_load(graph, bits * count == 32 ? RP_I32 : RP_U16, first->address, index, INT64_MAX,
                      is_volatile);
}

// Whether every part is this op, of the same type and with the same other operand. If so, sets
// `inner` to their first operands.
static bool share_op(const rp_expr *const *parts, int count, rp_op op, const rp_expr **inner) {
  for (int i = 0; i < count; i++) {
    if (!rp_is_op(parts[i], op)) return false;
    inner[i] = parts[i]->operands[0];
    if (inner[i]->element != inner[0]->element || parts[i]->operands[1] != parts[0]->operands[1])
      return false;
  }
  return true;
}

static const rp_expr *join(rp_graph *graph, const rp_expr *const *parts, int count) {
  int bits = 32 / count;
  const rp_expr *word = NULL;
  for (int i = 0; i < count; i++) {
    const rp_expr *part = rp_expr_convert(graph, parts[i], bits == 8 ? RP_U8 : RP_U16);
    part = with_constant(graph, RP_OP_SHIFT_LEFT, rp_expr_convert(graph, part, RP_I32),
                         (uint64_t)i * (uint64_t)bits);
    word = i ? rp_expr_op(graph, RP_OP_OR, NULL, RP_I32, (const rp_expr *[]){word, part}) : part;
  }
  return word;
}

static const rp_expr *bits_of(rp_graph *graph, const rp_expr *x, rp_element element) {
  return rp_expr_op(graph, RP_OP_BITCAST_CONVERT, NULL, element, &x);
}

const rp_expr *rp_expr_bfloat_pair(rp_graph *graph, const rp_expr *const *parts) {
  const rp_expr *loaded = load_together(graph, parts, 2);
  if (!loaded) {
    const rp_expr *swapped[] = {bits_of(graph, parts[1], RP_U16), bits_of(graph, parts[0], RP_U16)};
    return bits_of(graph, join(graph, swapped, 2), RP_F32);
  }
  const rp_expr *halves[] = {with_constant(graph, RP_OP_SHIFT_LEFT, loaded, 16),
                             with_constant(graph, RP_OP_SHIFT_RIGHT_LOGICAL, loaded, 16)};
  return bits_of(graph, rp_expr_op(graph, RP_OP_OR, NULL, RP_I32, halves), RP_F32);
}

const rp_expr *rp_expr_word(rp_graph *graph, const rp_expr *const *parts, int count) {
  const rp_expr *inner[MOST_PARTS], *loaded = load_together(graph, parts, count);
  if (loaded) return loaded;
  int bits = 32 / count;
  if (share_op(parts, count, RP_OP_XOR, inner) && parts[0]->operands[1]->kind == RP_EXPR_CONSTANT) {
    uint64_t ones = (UINT64_C(1) << bits) - 1,
             flips = (uint64_t)parts[0]->operands[1]->number & ones;
    return with_constant(graph, RP_OP_XOR, rp_expr_word(graph, inner, count),
                         UINT32_MAX / ones * flips);
  }
  if (!share_op(parts, count, RP_OP_CONVERT, inner) || !rp_is_integer(inner[0]->element))
    return join(graph, parts, count);
  if (rp_element_bits(inner[0]->element) == bits) return rp_expr_word(graph, inner, count);
  // Two bytes that are widened.
  loaded = load_together(graph, inner, count);
  if (!loaded) return join(graph, parts, count);
  for (int i = 0; i < count; i++) {
    const rp_expr *byte = with_constant(graph, RP_OP_SHIFT_RIGHT_LOGICAL, loaded, 8 * (uint64_t)i);
    inner[i] =
        rp_expr_convert(graph, rp_expr_convert(graph, byte, inner[i]->element), parts[i]->element);
  }
  return join(graph, inner, count);
}
