#include "spmd/neighbours.h"

#include "ir/analysis.h"
#include "ir/numerics.h"
#include "spmd/static_indices.h"

// With these, arithmetic on positions cannot overflow.
enum { MOST_STEP = 1 << 10 };
static const int64_t most_position = INT64_C(1) << 36;

bool rp_is_movement(const rp_node *node) {
  switch (node->op) {
  case RP_OP_PAD:
  case RP_OP_REVERSE:
  case RP_OP_SLICE: return true;
  case RP_OP_CONCATENATE: return node->operands.count <= RP_MOST_CUT_CONCATENATED;
  case RP_OP_DYNAMIC_UPDATE_SLICE:
    for (size_t i = 2; i < node->operands.count; i++)
      if (!rp_known_index(node->operands.at[i], 0, &(int64_t){0})) return false;
    return true;
  default: return false;
  }
}

int64_t rp_operand_offset(const rp_node *node, size_t operand, size_t d) {
  rp_value *const *in = node->operands.at;
  int64_t start = 0;
  if (node->op == RP_OP_SLICE) return node->attrs->slice.starts.at[d];
  if (node->op == RP_OP_PAD) return -rp_max(node->attrs->pad.low.at[d], -most_position);
  if (node->op == RP_OP_CONCATENATE && (int64_t)d == node->attrs->dimension)
    for (size_t i = 0; i < operand; i++) start += in[i]->type.shape.at[d];
  if (node->op == RP_OP_DYNAMIC_UPDATE_SLICE && operand && rp_known_index(in[2 + d], 0, &start))
    start = rp_max(rp_min(start, in[0]->type.shape.at[d] - in[1]->type.shape.at[d]), 0);
  return -start;
}

rp_factoring rp_factor_with_updates(rp_arena *arena, const rp_node *node) {
  rp_factoring f = rp_factor_node(arena, node);
  if (node->op != RP_OP_DYNAMIC_UPDATE_SLICE || !rp_is_movement(node)) return f;
  for (size_t u = 0, count = f.uses.count; u < count; u++) {
    rp_factor_use use = f.uses.at[u];
    if (!use.tensor && f.factors.at[use.factor].kind == RP_FACTOR_WHOLE)
      RP_PUSH(arena, f.uses, (rp_factor_use){1, use.dim, use.factor});
  }
  return f;
}

// Whether what lies beyond the end of a shard can do no harm, or can be masked.
static bool allows_padded_shards(const rp_node *node) {
  switch (node->op) {
  case RP_OP_BROADCAST_IN_DIM:
  case RP_OP_CONCATENATE:
  case RP_OP_CONVOLUTION:
  case RP_OP_DOT:
  case RP_OP_DOT_GENERAL:
  case RP_OP_FFT:
  case RP_OP_REDUCE:
  case RP_OP_REDUCE_WINDOW:
  case RP_OP_RESHAPE:
  case RP_OP_SELECT_AND_SCATTER:
  case RP_OP_SORT:
  case RP_OP_TOP_K:
  case RP_OP_TRANSPOSE: return true;
  default: return rp_op_is(node->op, RP_ELEMENTWISE) || rp_is_movement(node);
  }
}

static bool is_modest(int64_t position) {
  return position > -most_position && position < most_position;
}

static bool is_modest_window(const rp_window *w, size_t i) {
  return w->strides.at[i] <= MOST_STEP && is_modest(w->padding.at[2 * i]) &&
         (!w->sizes.count || is_modest(w->sizes.at[i])) &&
         (!w->base_dilations.count || w->base_dilations.at[i] <= MOST_STEP) &&
         (!w->window_dilations.count || w->window_dilations.at[i] <= MOST_STEP);
}

// Padding must add nothing to a window, which takes a known op's identity.
static bool can_slide(const rp_node *node, size_t d) {
  const rp_window *w = &node->attrs->window;
  bool is_padded = w->padding.at[2 * d] || w->padding.at[2 * d + 1];
  if (!is_modest_window(w, d) ||
      node->operands.at[0]->type.element != node->results.at[0]->type.element)
    return false;
  if (node->op == RP_OP_SELECT_AND_SCATTER)
    return !is_padded && rp_combiner_op(node->regions[1]) == RP_OP_ADD;
  return rp_combiner_op(node->regions[0]) != RP_OP_NONE ||
         (!is_padded && w->base_dilations.at[d] == 1);
}

// The kind that a factor has with halos, by its first use and the next.
static rp_factor_kind kind_with_halos(const rp_node *node, const rp_factor_use *use) {
  const rp_attrs *a = node->attrs;
  size_t d = use->dim;
  bool is_possible = rp_is_movement(node);
  if (node->op == RP_OP_SLICE) is_possible = a->slice.strides.at[d] <= MOST_STEP;
  if (node->op == RP_OP_PAD)
    is_possible = a->pad.interior.at[d] < MOST_STEP && is_modest(a->pad.low.at[d]);
  if (node->op == RP_OP_REDUCE_WINDOW || node->op == RP_OP_SELECT_AND_SCATTER)
    is_possible = can_slide(node, d);
  if (node->op == RP_OP_CONVOLUTION && !use->tensor) {
    int64_t i = rp_dims_find(a->convolution.input_spatial, (int64_t)d);
    is_possible = i >= 0 && is_modest_window(&a->convolution.window, (size_t)i);
    if (is_possible && use[1].tensor == 1) // A kernel's gradient sums over the image.
      return a->convolution.reversal.at[i] ? RP_FACTOR_WHOLE : RP_FACTOR_REDUCED;
  }
  return is_possible ? RP_FACTOR_PARALLEL : RP_FACTOR_WHOLE;
}

rp_cut_freedom *rp_free_factors(rp_arena *arena, const rp_node *node, rp_factoring *f) {
  rp_cut_freedom *freedom = RP_NEW_ARRAY(arena, rp_cut_freedom, f->factors.count);
  if (!allows_padded_shards(node)) return freedom;
  for (size_t u = 0; u < f->uses.count; u++) {
    rp_type type = rp_node_tensor(node, f->uses.at[u].tensor)->type;
    bool has_zero = rp_elements[type.element].specials != RP_SPECIALS_SCALE;
    if (!has_zero || !is_modest(type.shape.at[f->uses.at[u].dim])) return freedom;
  }
  bool *is_seen = RP_NEW_ARRAY(arena, bool, f->factors.count);
  for (size_t u = 0; u < f->uses.count; u++) {
    size_t i = f->uses.at[u].factor;
    rp_factor_kind *kind = &f->factors.at[i].kind;
    if (!is_seen[i] && *kind != RP_FACTOR_WHOLE) freedom[i] = RP_CUT_ANYWHERE;
    else if (!is_seen[i] && (*kind = kind_with_halos(node, &f->uses.at[u])) != RP_FACTOR_WHOLE)
      freedom[i] = RP_CUT_WITH_HALOS;
    is_seen[i] = true;
    if (rp_continues_dimension(f, u) || rp_continues_dimension(f, u + 1))
      freedom[i] = RP_CUT_EVENLY;
  }
  return freedom;
}
