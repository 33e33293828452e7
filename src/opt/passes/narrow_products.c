// Gives a product of small integers, or of bf16, the narrow operands that the target's dot
// instructions take. No bit changes, so this is the one pass that may depend on the machine.
//
// An integer operand of the wrong signedness is moved by 128, and a sum over the other makes up for
// that.
#include "base/dots.h"
#include "ir/numerics.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/products.h"
#include "opt/simplify/ranges.h"
#include "opt/simplify/simplify.h"

enum { SEARCH_DEPTH = 6 };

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

// Whether it is windows that overlap, of a padded image.
static bool is_padded_image(rp_value *x) {
  const rp_value *image = rp_view_base(x);
  return rp_made_by(image, RP_OP_PAD) && rp_type_count(x->type) > rp_type_count(image->type);
}

// The left operand is read in place, so it keeps its signedness where it can. But moving a large
// image is less work than a sum over all its windows, which would also need a padded copy.
static bool choose_forms(unsigned dots, rp_values operands, narrow_form *forms) {
  const rp_value *x = operands.at[0], *y = operands.at[1];
  if (dots & RP_DOT_OF_MIXED_BYTES) {
    bool is_left_unsigned = fits(x, RP_U8) && (!fits(x, RP_I8) || fits(y, RP_I8));
    is_left_unsigned |= fits(y, RP_I8) && is_padded_image(operands.at[0]) &&
                        rp_type_count(x->type) > rp_type_count(y->type);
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

static bool is_zero(const rp_value *x) {
  uint64_t bits;
  return rp_splat_bits(x, &bits) && !bits;
}

// Whether a convert neither wraps nor rounds.
static bool keeps_values(const rp_node *convert) {
  const rp_value *source = convert->operands.at[0];
  rp_element element = rp_result_type(convert).element;
  return rp_is_integer(element) ? fits(source, element)
                                : source->type.element == RP_BF16 && element == RP_F32;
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
  if (!rp_rank(x) && is_zero(x) && !form.offset)
    return rp_build_bits(b, rp_scalar_type(form.element), 0);
  const rp_value *source = op == RP_OP_CONVERT && keeps_values(node) ? node->operands.at[0] : NULL;
  if (source && source->type.element == form.element && !form.offset) return node->operands.at[0];
  if (source && rp_is_integer(source->type.element) && rp_is_integer(form.element) &&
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

static rp_multiplicand multiplicand_of(rp_arena *arena, const rp_node *product, size_t side) {
  const rp_dot *dot = &product->attrs->dot;
  return rp_multiplicand_of(arena, product->operands.at[side],
                            side ? dot->rhs_batch : dot->lhs_batch, contracted_by(dot, side));
}

static int64_t free_count(rp_arena *arena, rp_multiplicand x) {
  return rp_dims_product(rp_dims_pick(arena, x.value->type.shape, x.free));
}

static int64_t densest_dimension(rp_arena *arena, rp_multiplicand x) {
  return rp_memory_order(arena, x).at[rp_rank(x.value) - 1];
}

// Views in the shape of the product what has the dimensions of an operand, less the contracted.
static rp_value *spread(rp_builder *b, const rp_node *product, size_t side, rp_value *x) {
  rp_multiplicand operand = multiplicand_of(b->arena, product, side);
  rp_dims shape = rp_result_type(product).shape, batch = operand.batch;
  rp_dims kept = rp_dims_others(b->arena, rp_rank(operand.value), operand.contracting);
  rp_dims places = rp_dims_new(b->arena, kept.count);
  int64_t next = (int64_t)(side ? shape.count - operand.free.count : batch.count);
  for (size_t i = 0; i < kept.count; i++)
    places.at[i] = rp_dims_has(batch, kept.at[i]) ? rp_dims_find(batch, kept.at[i]) : next++;
  return rp_build_broadcast(b, x, places, shape);
}

// The product of term `k` of each narrow operand, added to `sum`.
static rp_value *add_term(rp_builder *b, const rp_node *product, rp_value *const *narrow, int64_t k,
                          rp_value *sum) {
  rp_value *factors[2];
  for (size_t side = 0; side < 2; side++) {
    rp_dims contracted = contracted_by(&product->attrs->dot, side);
    rp_value *x = rp_build_slice_in_dim(b, narrow[side], contracted.at[0], k, 1, 1);
    x = rp_build_keeping(b, x, rp_dims_others(b->arena, rp_rank(x), contracted));
    factors[side] = spread(b, product, side, rp_build_convert(b, x, sum->type.element));
  }
  if (rp_is_float(sum->type.element))
    return rp_build(b, RP_OP_FMA, RP_VALUES(factors[0], factors[1], sum), NULL, sum->type);
  return rp_build_binary(b, RP_OP_ADD, sum,
                         rp_build_binary(b, RP_OP_MULTIPLY, factors[0], factors[1]));
}

// Beside a thin operand, a padded copy of the other takes as long as the product. Returns the side
// of such a one if it needs no copy, and otherwise -1. The right needs adjacent columns for that. A
// tile reads the left's integers at any address.
static int side_to_keep(rp_arena *arena, const rp_node *product, int64_t depth) {
  enum { TERMS_PER_COLUMN = 4 };
  rp_multiplicand x = multiplicand_of(arena, product, 0), y = multiplicand_of(arena, product, 1);
  int64_t rows = free_count(arena, x), columns = free_count(arena, y);
  if (depth < RP_SHORTEST_INNER_DEPTH) return -1;
  if (rows < rp_min(depth, columns))
    return rp_dims_has(y.free, densest_dimension(arena, y)) ? 1 : -1;
  return rp_is_integer(x.value->type.element) && columns < rp_min(depth / TERMS_PER_COLUMN, rows)
             ? 0
             : -1;
}

// The terms that a lane holds must be whole. So a lone contracted dimension is padded with zeros,
// or its last terms are added afterwards.
static rp_value *multiply_narrow(rp_builder *b, const rp_node *product, rp_value *const *narrow) {
  const rp_dot *dot = &product->attrs->dot;
  rp_element element = rp_result_type(product).element;
  int64_t depth = narrow[0]->type.shape.at[dot->lhs_contracting.at[0]];
  int64_t terms = rp_element_bytes(element) / rp_element_bytes(narrow[0]->type.element);
  int64_t rest = dot->lhs_contracting.count > 1 ? 0 : depth % terms;
  int kept = rest ? side_to_keep(b->arena, product, depth) : -1;
  bool adds_last = kept >= 0;
  rp_value *whole[] = {narrow[0], narrow[1]};
  for (size_t side = 0; rest && side < 2; side++) {
    int64_t d = contracted_by(dot, side).at[0];
    rp_value *zero = rp_build_bits(b, rp_scalar_type(whole[side]->type.element), 0);
    // Even one that is then cut short gains rows that start at whole lanes.
    if ((int)side != kept)
      whole[side] = rp_build_pad_in_dim(b, whole[side], zero, d, 0, terms - rest);
    if (adds_last) whole[side] = rp_build_slice_in_dim(b, whole[side], d, 0, depth - rest, 1);
  }
  rp_value *sum = rp_build_dot(b, whole[0], whole[1], *dot, element);
  for (int64_t k = depth - rest; adds_last && k < depth; k++)
    sum = add_term(b, product, narrow, k, sum);
  return sum;
}

// The sums of a narrow operand along its contraction, in the shape of the product.
static rp_value *sums_of(rp_builder *b, const rp_node *product, size_t side, rp_value *x) {
  rp_arena *arena = b->arena;
  rp_element element = rp_result_type(product).element;
  rp_dims kept = rp_dims_others(arena, rp_rank(x), contracted_by(&product->attrs->dot, side));
  rp_value *sums = rp_build_reduce(b, RP_OP_ADD, rp_build_convert(b, x, element),
                                   rp_build_integer(b, rp_scalar_type(element), 0),
                                   rp_dims_others(arena, rp_rank(x), kept));
  return spread(b, product, side, sums);
}

// (x + c)(y + d) = xy + cy + dx + cd
static rp_value *multiply_integers(rp_builder *b, const rp_node *node) {
  narrow_form forms[2];
  if (!choose_forms(b->module->narrow_dots, node->operands, forms)) return NULL;
  const rp_dot *dot = &node->attrs->dot;
  rp_value *narrow[2];
  for (size_t side = 0; side < 2; side++)
    narrow[side] = narrowed(b, node->operands.at[side], forms[side], SEARCH_DEPTH);
  rp_value *sum = multiply_narrow(b, node, narrow);
  for (size_t side = 0; side < 2; side++) {
    if (!forms[!side].offset) continue;
    rp_value *missing = rp_build_binary(b, RP_OP_MULTIPLY, sums_of(b, node, side, narrow[side]),
                                        constant_like(b, sum, forms[!side].offset));
    sum = rp_build_binary(b, RP_OP_ADD, sum, missing);
  }
  int64_t depth =
      rp_dims_product(rp_dims_pick(b->arena, narrow[0]->type.shape, dot->lhs_contracting));
  int64_t rest = rp_wrapping_sum(0, depth, forms[0].offset * forms[1].offset);
  return rest ? rp_build_binary(b, RP_OP_ADD, sum, constant_like(b, sum, rest)) : sum;
}

// Weights whose terms are adjacent would be padded as a right operand, if their rows are not whole
// lanes. On the left they are read in place.
static bool should_swap(rp_arena *arena, const rp_node *product) {
  enum { TERMS_PER_LANE = 4 };
  rp_multiplicand x = multiplicand_of(arena, product, 0), y = multiplicand_of(arena, product, 1);
  int64_t last = y.contracting.at[y.contracting.count - 1];
  return rp_are_weights(arena, y, x) && densest_dimension(arena, y) == last &&
         y.value->type.shape.at[last] % TERMS_PER_LANE;
}

static rp_value *multiply_either_way(rp_builder *b, const rp_node *node) {
  if (!should_swap(b->arena, node)) return multiply_integers(b, node);
  rp_type type = rp_result_type(node);
  rp_value *wide = rp_build_swapped_dot(b, node->operands.at[0], node->operands.at[1],
                                        node->attrs->dot, type.element);
  rp_value *narrow = multiply_integers(b, rp_view_base(wide)->node);
  return narrow ? rp_build_view(b, narrow, wide->node->attrs->view, type.shape) : NULL;
}

// The bf16 tensor whose elements `x` holds, rearranged or among zeros. Null if there is none.
static rp_value *widened_bfloats(const rp_value *x) {
  for (int depth = 0; x->node && depth < SEARCH_DEPTH; depth++) {
    const rp_node *node = x->node;
    if (node->op == RP_OP_CONVERT && node->operands.at[0]->type.element == RP_BF16)
      return node->operands.at[0];
    bool adds_zeros = node->op == RP_OP_PAD && is_zero(node->operands.at[1]);
    if (node->op != RP_OP_VIEW && node->op != RP_OP_RESHAPE && !adds_zeros) break;
    x = node->operands.at[0];
  }
  return NULL;
}

// Pairs must be stored, so weights that are computed as they are read stay floats. So do few rows,
// which read their right operand in place.
static bool suits_pairs(rp_arena *arena, const rp_node *product, size_t side) {
  enum { ROWS_THAT_REPAY_GATHERS = 128 }; // As of a kernel whose taps are adjacent.
  rp_multiplicand x = multiplicand_of(arena, product, side);
  rp_value *source = widened_bfloats(x.value);
  if (!source || rp_is_unpacked(source)) return false;
  int64_t last = x.contracting.at[x.contracting.count - 1], densest = densest_dimension(arena, x);
  int64_t size = x.value->type.shape.at[last];
  if (size < RP_SHORTEST_INNER_DEPTH || (size % 2 && x.contracting.count > 1)) return false;
  bool is_gathered = densest != last && !rp_dims_has(x.free, densest);
  if (side)
    return !is_gathered ||
           free_count(arena, multiplicand_of(arena, product, 0)) >= ROWS_THAT_REPAY_GATHERS;
  const rp_node *maker = rp_view_base(source)->node;
  return !is_gathered && free_count(arena, x) > RP_FEW_ROWS &&
         (free_count(arena, multiplicand_of(arena, product, 1)) > RP_FEW_ROWS || !maker ||
          !rp_op_is(maker->op, RP_ELEMENTWISE));
}

static rp_value *multiply_bfloats(rp_builder *b, const rp_node *node) {
  if (!(b->module->narrow_dots & RP_DOT_OF_BFLOATS) || !suits_pairs(b->arena, node, 0) ||
      !suits_pairs(b->arena, node, 1))
    return NULL;
  rp_value *x = narrowed(b, node->operands.at[0], (narrow_form){RP_BF16}, SEARCH_DEPTH);
  rp_value *y = narrowed(b, node->operands.at[1], (narrow_form){RP_BF16}, SEARCH_DEPTH);
  return multiply_narrow(b, node, (rp_value *[]){x, y});
}

static bool may_be_narrow(const rp_node *node) {
  if (node->op != RP_OP_DOT_GENERAL) return false;
  rp_element element = rp_result_type(node).element;
  return element == RP_I32 || element == RP_U32 ||
         (element == RP_F32 && widened_bfloats(node->operands.at[0]));
}

static bool copy_narrowed(rp_builder *b, const rp_node *node, rp_value **results) {
  if (!may_be_narrow(node)) return false;
  bool is_float = rp_is_float(rp_result_type(node).element);
  results[0] = is_float ? multiply_bfloats(b, node) : multiply_either_way(b, node);
  return results[0];
}

static bool compose_views(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_VIEW) return false;
  const rp_value *x = node->operands.at[0];
  bool changes_nothing = rp_type_equal(x->type, rp_result_type(node)) &&
                         rp_only_reshapes(b->arena, x, node->attrs->view, x->type.shape);
  if (!changes_nothing && !rp_made_by(x, RP_OP_VIEW)) return false;
  results[0] = rp_simplify_view(b, node);
  return true;
}

void rp_narrow_products(rp_module *module) {
  if (!module->narrow_dots || !rp_any_node(module, may_be_narrow)) return;
  // The rest of the simplifier would widen them again.
  rp_builder b = {.module = module,
                  .arena = module->arena,
                  .rule = compose_views,
                  .copy_rule = copy_narrowed,
                  .merges_equals = true};
  rp_rewrite_module(&b);
  rp_remove_dead_code(module);
}
