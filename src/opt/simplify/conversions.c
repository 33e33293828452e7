// Converts and bitcasts.
#include "opt/shapes.h"
#include "opt/simplify/ranges.h"
#include "opt/simplify/simplify.h"

// Whether converting `x` to `middle` and on to `last` is the same as converting it at once.
static bool may_skip(const rp_value *x, rp_element middle, rp_element last) {
  rp_element first = x->type.element;
  if (rp_is_float(middle)) {
    bool widens = rp_is_float(first) && rp_element_bits(first) < rp_element_bits(middle);
    return !rp_is_narrow_float(middle) && (widens || first == RP_I1);
  }
  if (!rp_is_integer(middle)) return false;
  bool truncates = rp_is_integer(last) && rp_element_bits(last) <= rp_element_bits(middle);
  rp_range range;
  return (rp_is_integer(first) && truncates) ||
         (rp_known_range(x, &range) && rp_range_fits(range, middle));
}

static bool is_iota_or_broadcast(rp_value *x) {
  rp_value *base = rp_view_base(x);
  return rp_made_by(base, RP_OP_IOTA) || rp_type_count(base->type) < rp_type_count(x->type);
}

// The low bits of a sum or product depend only on those of its operands. Counters for random
// numbers are such sums, in 64 bits.
static rp_value *narrow_operands(rp_builder *b, const rp_node *wide, rp_element element) {
  if (wide->op != RP_OP_ADD && wide->op != RP_OP_MULTIPLY) return NULL;
  rp_value *x = wide->operands.at[0], *y = wide->operands.at[1];
  if (!is_iota_or_broadcast(x) || !is_iota_or_broadcast(y)) return NULL;
  x = rp_build_convert(b, x, element);
  return rp_build_binary(b, wide->op, x, rp_build_convert(b, y, element));
}

rp_value *rp_simplify_convert(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0];
  rp_type type = rp_result_type(node);
  rp_element from = x->type.element;
  if (from == type.element) return x;
  if (!x->node || !rp_may_look_deeper(b)) return NULL;
  if (x->node->op == RP_OP_CONVERT && may_skip(x->node->operands.at[0], from, type.element))
    return rp_build_convert(b, x->node->operands.at[0], type.element);
  if (!rp_is_integer(from) || !rp_is_integer(type.element)) return NULL;
  if (x->node->op == RP_OP_IOTA) {
    rp_range range = {0, type.shape.at[0] - 1};
    bool is_exact = rp_range_fits(range, from) && rp_range_fits(range, type.element);
    return is_exact ? rp_build_iota(b, type, 0) : NULL;
  }
  bool narrows = rp_element_bits(type.element) < rp_element_bits(from);
  return narrows ? narrow_operands(b, x->node, type.element) : NULL;
}

rp_value *rp_simplify_bitcast(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0];
  rp_element element = rp_result_type(node).element;
  if (x->type.element == element) return x;
  if (!rp_made_by(x, RP_OP_BITCAST_CONVERT)) return NULL;
  return rp_build_bitcast(b, x->node->operands.at[0], element);
}

static rp_element bits_element(rp_builder *b, const rp_node *node, rp_element element) {
  rp_element found = element == RP_I1 ? RP_I1 : rp_unsigned_element(rp_element_bits(element));
  if (found == RP_ELEMENT_COUNT)
    rp_fail_at(b->arena, node, RP_UNIMPLEMENTED, "cannot split or join elements of type %s",
               rp_elements[element].name);
  return found;
}

// Where each piece of `width` bits lies in its word. The least significant comes first.
static rp_value *piece_shifts(rp_builder *b, rp_type type, int width) {
  rp_value *positions = rp_build_iota(b, type, (int64_t)type.shape.count - 1);
  return rp_build_binary(b, RP_OP_MULTIPLY, positions, rp_build_integer(b, type, width));
}

rp_value *rp_expand_resizing_bitcast(rp_builder *b, const rp_node *node) {
  rp_type type = rp_result_type(node);
  rp_value *x = node->operands.at[0];
  x = rp_build_bitcast(b, x, bits_element(b, node, x->type.element));
  rp_element to = bits_element(b, node, type.element);

  if (rp_rank(x) < type.shape.count) {
    rp_value *words = rp_build_broadcast(b, x, rp_dims_range(b->arena, 0, rp_rank(x)), type.shape);
    rp_value *shifts = piece_shifts(b, words->type, rp_element_bits(to));
    rp_value *pieces = rp_build_binary(b, RP_OP_SHIFT_RIGHT_LOGICAL, words, shifts);
    if (to == RP_I1)
      pieces = rp_build_binary(b, RP_OP_AND, pieces, rp_build_bits(b, pieces->type, 1));
    return rp_build_bitcast(b, rp_build_convert(b, pieces, to), type.element);
  }
  rp_value *pieces = rp_build_convert(b, x, to);
  rp_value *shifts = piece_shifts(b, pieces->type, rp_element_bits(x->type.element));
  rp_value *placed = rp_build_binary(b, RP_OP_SHIFT_LEFT, pieces, shifts);
  rp_value *words = rp_build_reduce(b, RP_OP_OR, placed, rp_build_bits(b, rp_scalar_type(to), 0),
                                    RP_DIMS((int64_t)type.shape.count));
  return rp_build_bitcast(b, words, type.element);
}
