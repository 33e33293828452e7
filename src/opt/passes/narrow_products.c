// Gives a product of small integers the 8- or 16-bit operands that the target's dot instructions
// take. Integer sums are exact, so this is the one pass that may depend on the machine.
//
// An operand of the wrong signedness is moved by 128, and a sum over the other makes up for that.
#include "base/dots.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/ranges.h"
#include "opt/simplify/simplify.h"

// An operand is `offset` more than its elements.
typedef struct {
  rp_element element;
  int64_t offset;
} narrow_form;

static bool fits(const rp_value *x, rp_element element) {
  rp_range range;
  return rp_known_range(x, &range) && rp_range_fits(range, element);
}

static bool find_byte_form(const rp_value *x, rp_element wanted, narrow_form *form) {
  bool is_signed = wanted == RP_I8;
  *form = (narrow_form){wanted, fits(x, wanted) ? 0 : is_signed ? 128 : -128};
  return !form->offset || fits(x, is_signed ? RP_U8 : RP_I8);
}

// The left operand is read in place, so it keeps its signedness where it can.
static bool choose_forms(unsigned dots, rp_values operands, narrow_form *forms) {
  const rp_value *x = operands.at[0], *y = operands.at[1];
  if (dots & RP_DOT_OF_MIXED_BYTES) {
    bool is_left_unsigned = fits(x, RP_U8) && (!fits(x, RP_I8) || fits(y, RP_I8));
    if (find_byte_form(x, is_left_unsigned ? RP_U8 : RP_I8, &forms[0]) &&
        find_byte_form(y, is_left_unsigned ? RP_I8 : RP_U8, &forms[1]))
      return true;
  }
  if (dots & RP_DOT_OF_BYTES && find_byte_form(x, RP_I8, &forms[0]) &&
      find_byte_form(y, RP_I8, &forms[1]))
    return true;
  forms[0] = forms[1] = (narrow_form){RP_I16};
  return dots & RP_DOT_OF_SHORTS && fits(x, RP_I16) && fits(y, RP_I16);
}

static rp_value *constant_like(rp_builder *b, const rp_value *x, int64_t integer) {
  rp_value *scalar = rp_build_integer(b, rp_scalar_type(x->type.element), integer);
  return rp_rank(x) ? rp_build_broadcast(b, scalar, (rp_dims){0}, x->type.shape) : scalar;
}

// Goes past the widening and the data movement, so that no wide copy is left.
static rp_value *narrowed(rp_builder *b, rp_value *x, narrow_form form, int depth) {
  const rp_node *node = depth ? x->node : NULL;
  rp_op op = node ? node->op : RP_OP_NONE;
  if (op == RP_OP_VIEW || op == RP_OP_RESHAPE || op == RP_OP_PAD) {
    rp_values operands = rp_values_new(b->arena, node->operands.count);
    for (size_t k = 0; k < operands.count; k++)
      operands.at[k] = narrowed(b, node->operands.at[k], form, depth - 1);
    return rp_build(b, op, operands, node->attrs, (rp_type){form.element, x->type.shape});
  }
  const rp_value *source = op == RP_OP_CONVERT ? node->operands.at[0] : NULL;
  if (source && rp_is_integer(source->type.element) &&
      rp_element_bits(source->type.element) < rp_element_bits(x->type.element))
    return narrowed(b, node->operands.at[0], form, depth - 1);
  x = rp_build_convert(b, x, form.element);
  if (!form.offset) return x;
  // In a byte, adding 128 and subtracting it both flip the highest bit.
  return rp_build_binary(b, RP_OP_XOR, x, constant_like(b, x, -form.offset));
}

static rp_dims contracted_by(const rp_dot *dot, size_t side) {
  return side ? dot->rhs_contracting : dot->lhs_contracting;
}

// The terms that a lane holds must be whole, so a lone contracted dimension is padded with zeros.
static rp_value *in_whole_lanes(rp_builder *b, rp_value *x, rp_dims contracted) {
  int64_t d = contracted.at[contracted.count - 1], size = x->type.shape.at[d];
  int64_t missing = rp_round_up(size, 4 / rp_element_bytes(x->type.element)) - size;
  if (!missing || contracted.count > 1) return x;
  rp_value *zero = rp_build_integer(b, rp_scalar_type(x->type.element), 0);
  return rp_build_pad_in_dim(b, x, zero, d, 0, missing);
}

// The sums of a narrow operand along its contraction, in the shape of the product.
static rp_value *sums_of(rp_builder *b, const rp_node *product, size_t side, rp_value *x) {
  rp_arena *arena = b->arena;
  const rp_dot *dot = &product->attrs->dot;
  rp_type type = rp_result_type(product);
  rp_dims batch = side ? dot->rhs_batch : dot->lhs_batch;
  rp_dims kept = rp_dims_others(arena, rp_rank(x), contracted_by(dot, side));
  rp_dims places = rp_dims_new(arena, kept.count);
  int64_t next = (int64_t)(side ? type.shape.count - (kept.count - batch.count) : batch.count);
  for (size_t i = 0; i < kept.count; i++)
    places.at[i] = rp_dims_has(batch, kept.at[i]) ? rp_dims_find(batch, kept.at[i]) : next++;
  rp_value *sums = rp_build_reduce(b, RP_OP_ADD, rp_build_convert(b, x, type.element),
                                   rp_build_integer(b, rp_scalar_type(type.element), 0),
                                   rp_dims_others(arena, rp_rank(x), kept));
  return rp_build_broadcast(b, sums, places, type.shape);
}

static bool is_integer_product(const rp_node *node) {
  if (node->op != RP_OP_DOT_GENERAL) return false;
  rp_element element = rp_result_type(node).element;
  return element == RP_I32 || element == RP_U32;
}

// (x + c)(y + d) = xy + cy + dx + cd
static bool copy_narrowed(rp_builder *b, const rp_node *node, rp_value **results) {
  enum { SEARCH_DEPTH = 6 };
  narrow_form forms[2];
  if (!is_integer_product(node) || !choose_forms(b->module->integer_dots, node->operands, forms))
    return false;
  const rp_dot *dot = &node->attrs->dot;
  rp_value *narrow[2], *padded[2];
  for (size_t side = 0; side < 2; side++) {
    narrow[side] = narrowed(b, node->operands.at[side], forms[side], SEARCH_DEPTH);
    padded[side] = in_whole_lanes(b, narrow[side], contracted_by(dot, side));
  }
  rp_value *sum = rp_build_dot(b, padded[0], padded[1], *dot, rp_result_type(node).element);
  for (size_t side = 0; side < 2; side++) {
    if (!forms[!side].offset) continue;
    rp_value *missing = rp_build_binary(b, RP_OP_MULTIPLY, sums_of(b, node, side, narrow[side]),
                                        constant_like(b, sum, forms[!side].offset));
    sum = rp_build_binary(b, RP_OP_ADD, sum, missing);
  }
  int64_t depth =
      rp_dims_product(rp_dims_pick(b->arena, narrow[0]->type.shape, dot->lhs_contracting));
  int64_t rest = rp_wrapping_sum(0, depth, forms[0].offset * forms[1].offset);
  results[0] = rest ? rp_build_binary(b, RP_OP_ADD, sum, constant_like(b, sum, rest)) : sum;
  return true;
}

void rp_narrow_products(rp_module *module) {
  if (!module->integer_dots || !rp_any_node(module, is_integer_product)) return;
  // The simplifier would widen them again.
  rp_builder b = {
      .module = module, .arena = module->arena, .copy_rule = copy_narrowed, .merges_equals = true};
  rp_rewrite_module(&b);
  rp_remove_dead_code(module);
}
