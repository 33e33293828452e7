// A product whose only use is a view that runs along its rows is computed with its operands
// swapped. Gradients and attention come in this form. Each element keeps its bits, as
// multiplication commutes.
#include "opt/passes.h"

#include "ir/numerics.h"
#include "ir/visit.h"
#include "opt/shapes.h"
#include "opt/simplify/products.h"
#include "opt/simplify/simplify.h"

// The product that only `view` reads, perhaps through a convert. Otherwise null.
static const rp_node *product_under(const rp_node *view) {
  if (view->op != RP_OP_VIEW) return NULL;
  const rp_value *x = view->operands.at[0];
  if (x->uses == 1 && rp_made_by(x, RP_OP_CONVERT)) x = x->node->operands.at[0];
  return x->uses == 1 ? rp_made_by(x, RP_OP_DOT_GENERAL) : NULL;
}

// Windows over an image with its channels last. As a right operand they would be transposed.
static bool are_windows_of_channels(rp_arena *arena, const rp_node *product) {
  rp_value *left = product->operands.at[0];
  const rp_dot *dot = &product->attrs->dot;
  if (rp_type_count(rp_view_base(left)->type) >= rp_type_count(left->type)) return false;
  rp_multiplicand x = rp_multiplicand_of(arena, left, dot->lhs_batch, dot->lhs_contracting);
  return rp_dims_has(x.contracting, rp_memory_order(arena, x).at[rp_rank(left) - 1]);
}

// Whether the view's last dimension steps along the last rows of a product, and would fill vectors
// about as well as the columns do.
static bool reads_along_rows(const rp_node *view) {
  const rp_node *product = product_under(view);
  if (!product) return false;
  rp_dims shape = rp_result_type(view).shape, sizes = rp_result_type(product).shape;
  size_t rank = shape.count;
  while (rank && shape.at[rank - 1] == 1) rank--;
  size_t last_row =
      rp_rank(product->operands.at[0]) - product->attrs->dot.lhs_contracting.count - 1;
  // Rows that are adjacent in the left operand merge into one run.
  const rp_value *left = product->operands.at[0];
  int64_t run = sizes.at[last_row];
  if (last_row > product->attrs->dot.lhs_batch.count &&
      rp_type_count(rp_view_base((rp_value *)left)->type) == rp_type_count(left->type))
    run *= sizes.at[last_row - 1];
  return rank && view->attrs->view.source_dims.at[rank - 1] == (int64_t)last_row &&
         view->attrs->view.steps.at[rank - 1] == 1 &&
         run >= rp_min(sizes.at[sizes.count - 1], RP_ENOUGH_COLUMNS);
}

static bool copy_oriented(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_VIEW || !reads_along_rows(rp_original(node))) return false;
  const rp_node *product = product_under(rp_original(node));
  if (are_windows_of_channels(b->arena, product)) return false;
  rp_values factors = rp_renamed(b->arena, product->operands);
  rp_type type = rp_result_type(node);
  b->location = product->location;
  rp_value *same =
      rp_build_swapped_dot(b, factors.at[0], factors.at[1], product->attrs->dot, type.element);
  results[0] = rp_build_view(b, same, node->attrs->view, type.shape);
  return true;
}

void rp_orient_products(rp_module *module) {
  if (rp_any_node(module, reads_along_rows)) rp_simplify_module(module, copy_oriented, NULL);
}
