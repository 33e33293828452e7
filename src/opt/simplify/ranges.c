#include "opt/simplify/ranges.h"

#include "ir/analysis.h"

// Each query walks a tree of this depth.
enum { SEARCH_DEPTH = 5 };

static rp_range type_range(rp_element element) {
  int value_bits = (int)rp_min(rp_element_bits(element) - rp_is_signed(element), 63);
  int64_t most = (int64_t)((UINT64_C(1) << value_bits) - 1);
  return (rp_range){rp_is_signed(element) ? -most - 1 : 0, most};
}

bool rp_range_fits(rp_range range, rp_element element) {
  rp_range limits = type_range(element);
  return range.least >= limits.least && range.most <= limits.most;
}

// The range of `op`'s exact result, which may not fit its type.
static bool combine(rp_op op, rp_range x, rp_range y, rp_range *out) {
  bool is_natural = x.least >= 0 && y.least >= 0;
  switch (op) {
  case RP_OP_ADD:
    return !__builtin_add_overflow(x.least, y.least, &out->least) &&
           !__builtin_add_overflow(x.most, y.most, &out->most);
  case RP_OP_SUBTRACT:
    return !__builtin_sub_overflow(x.least, y.most, &out->least) &&
           !__builtin_sub_overflow(x.most, y.least, &out->most);
  case RP_OP_PAD: *out = (rp_range){rp_min(x.least, y.least), rp_max(x.most, y.most)}; return true;
  case RP_OP_MULTIPLY:
    return is_natural && !__builtin_mul_overflow(x.least, y.least, &out->least) &&
           !__builtin_mul_overflow(x.most, y.most, &out->most);
  case RP_OP_MAXIMUM:
    *out = (rp_range){rp_max(x.least, y.least), rp_max(x.most, y.most)};
    return true;
  case RP_OP_MINIMUM:
    *out = (rp_range){rp_min(x.least, y.least), rp_min(x.most, y.most)};
    return true;
  case RP_OP_AND:
    *out = (rp_range){0, is_natural ? rp_min(x.most, y.most) : y.most};
    return y.least >= 0;
  default: return false;
  }
}

static bool find_range(const rp_value *value, int depth, rp_range *range);

static bool range_from_producer(const rp_value *value, int depth, rp_range *range) {
  const rp_node *node = value->node;
  uint64_t bits;
  rp_range x, y;
  switch (node->op) {
  case RP_OP_CONSTANT:
    if (!rp_splat_bits(value, &bits)) return false;
    range->least = range->most = rp_integer_from_bits(value->type.element, bits);
    return true;
  case RP_OP_IOTA:
    *range = (rp_range){0, value->type.shape.at[node->attrs->dimension] - 1};
    return true;
  case RP_OP_ARGSORT:
  case RP_OP_ARGSORT_BY:
    *range = (rp_range){0, node->operands.at[0]->type.shape.at[rp_rank(value) - 1] - 1};
    return true;
  case RP_OP_VIEW:
  case RP_OP_RESHAPE: return find_range(node->operands.at[0], depth, range);
  case RP_OP_CONVERT: return find_range(node->operands.at[0], depth, range);
  case RP_OP_PAD:
  case RP_OP_ADD:
  case RP_OP_SUBTRACT:
  case RP_OP_MULTIPLY:
  case RP_OP_MAXIMUM:
  case RP_OP_MINIMUM:
  case RP_OP_AND:
    return find_range(node->operands.at[0], depth, &x) &&
           find_range(node->operands.at[1], depth, &y) && combine(node->op, x, y, range);
  default: return false;
  }
}

static bool find_range(const rp_value *value, int depth, rp_range *range) {
  rp_element element = value->type.element;
  if (element != RP_I1 && !rp_is_integer(element)) return false;
  if (depth < SEARCH_DEPTH && value->node && range_from_producer(value, depth + 1, range) &&
      rp_range_fits(*range, element))
    return true;
  *range = type_range(element);
  return element != RP_U64;
}

bool rp_known_range(const rp_value *value, rp_range *range) { return find_range(value, 0, range); }
