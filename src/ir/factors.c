#include "ir/factors.h"

#include <stdlib.h>

#include "ir/analysis.h"

size_t rp_add_factor(rp_arena *arena, rp_factoring *f, int64_t size, rp_factor_kind kind) {
  RP_PUSH(arena, f->factors, (rp_factor){size, kind});
  return f->factors.count - 1;
}

rp_factoring rp_identity_factoring(rp_arena *arena, rp_dims shape, size_t count) {
  rp_factoring f = {0};
  for (size_t d = 0; d < shape.count; d++) {
    rp_add_factor(arena, &f, shape.at[d], RP_FACTOR_PARALLEL);
    for (size_t t = 0; t < count; t++) RP_PUSH(arena, f.uses, (rp_factor_use){t, d, d});
  }
  return f;
}

bool rp_continues_dimension(const rp_factoring *f, size_t use) {
  const rp_factor_use *uses = f->uses.at;
  return use > 0 && use < f->uses.count && uses[use - 1].tensor == uses[use].tensor &&
         uses[use - 1].dim == uses[use].dim;
}

rp_element rp_summable_bits(rp_element element) {
  if (element == RP_I1 || rp_is_integer(element)) return element;
  for (rp_element e = RP_U8; e <= RP_U64 && rp_is_float(element); e++)
    if (rp_element_bits(e) == rp_element_bits(element)) return e;
  return RP_TOKEN;
}

typedef struct {
  rp_arena *arena;
  const rp_node *node;
  size_t result, count; // The first result's number, and how many tensors there are.
  rp_factoring f;
} rule;

static rp_dims shape_of(const rule *r, size_t tensor) {
  return rp_node_tensor(r->node, tensor)->type.shape;
}

// Gives the newest factor to a dimension.
static void share(rule *r, size_t tensor, int64_t dim) {
  RP_PUSH(r->arena, r->f.uses, (rp_factor_use){tensor, (size_t)dim, r->f.factors.count - 1});
}

// Gives the newest factor to a dimension of `count` tensors.
static void share_all(rule *r, size_t first, size_t count, int64_t dim) {
  for (size_t t = first; t < first + count; t++) share(r, t, dim);
}

// Starts a factor that is all of a dimension.
static void start(rule *r, rp_factor_kind kind, size_t tensor, int64_t dim) {
  rp_add_factor(r->arena, &r->f, shape_of(r, tensor).at[dim], kind);
  share(r, tensor, dim);
}

static rp_factor *newest(const rule *r) { return &r->f.factors.at[r->f.factors.count - 1]; }

static rp_factor_kind parallel_if(bool condition) {
  return condition ? RP_FACTOR_PARALLEL : RP_FACTOR_WHOLE;
}

// One factor for dimension `dim` of every tensor that has one.
static void line_up(rule *r, int64_t dim, rp_factor_kind kind) {
  bool has_started = false;
  for (size_t t = 0; t < r->count; t++) {
    if ((size_t)dim >= shape_of(r, t).count) continue;
    if (has_started) share(r, t, dim);
    else start(r, kind, t, dim);
    has_started = true;
  }
}

// Whether an op whose tensors' dimensions line up treats each index of `d` alike and alone.
static bool leaves_alone(const rp_node *node, int64_t d) {
  const rp_attrs *a = node->attrs;
  rp_dims shape = node->operands.at[0]->type.shape;
  int64_t rank = (int64_t)shape.count;
  switch (node->op) {
  case RP_OP_CONCATENATE: return d != a->dimension;
  case RP_OP_SORT: return d != a->sort.dimension;
  case RP_OP_REVERSE: return !rp_dims_has(a->dimensions, d);
  case RP_OP_SLICE: return node->results.at[0]->type.shape.at[d] == shape.at[d];
  case RP_OP_PAD: return !a->pad.low.at[d] && !a->pad.high.at[d] && !a->pad.interior.at[d];
  case RP_OP_REDUCE_WINDOW:
  case RP_OP_SELECT_AND_SCATTER:
    return a->window.sizes.at[d] == 1 && a->window.strides.at[d] == 1 &&
           a->window.base_dilations.at[d] == 1 && !a->window.padding.at[2 * d] &&
           !a->window.padding.at[2 * d + 1];
  case RP_OP_FFT: return d < rank - (int64_t)a->fft.lengths.count;
  case RP_OP_ARGSORT:
  case RP_OP_ARGSORT_BY:
  case RP_OP_SORT_KEYS:
  case RP_OP_TOP_K: return d < rank - 1;
  case RP_OP_FFT_ALONG: return d < a->fft.dimension;
  case RP_OP_SCAN: return d != a->scan.dimension;
  case RP_OP_CHOLESKY: return d < rank - 2;
  case RP_OP_BITCAST_CONVERT: return d < rp_min(rank, (int64_t)rp_rank(node->results.at[0]));
  default: return true;
  }
}

static void factor_aligned(rule *r) {
  for (size_t d = 0; d < shape_of(r, r->result).count; d++)
    line_up(r, (int64_t)d, parallel_if(leaves_alone(r->node, (int64_t)d)));
}

// The first `count` dimensions of every tensor are a batch.
static void factor_batch(rule *r, int64_t count) {
  for (size_t t = 0; t < r->count; t++) {
    rp_dims shape = shape_of(r, t);
    if ((int64_t)shape.count < count) return;
    for (int64_t d = 0; d < count; d++)
      if (shape.at[d] != shape_of(r, 0).at[d]) return;
  }
  for (int64_t d = 0; d < count; d++) line_up(r, d, RP_FACTOR_PARALLEL);
}

// A collective in partly manual code runs on each shard by itself.
static void factor_collective(rule *r) {
  if (r->count != 2 || rp_has_effects(r->node)) return;
  const rp_collective *c = &r->node->attrs->collective;
  rp_op op = r->node->op;
  bool splits = op == RP_OP_ALL_TO_ALL || op == RP_OP_REDUCE_SCATTER;
  bool joins = op == RP_OP_ALL_TO_ALL || op == RP_OP_ALL_GATHER;
  for (int64_t d = 0; d < (int64_t)shape_of(r, 0).count; d++)
    line_up(
        r, d,
        parallel_if(!(splits && d == c->split_dimension) && !(joins && d == c->concat_dimension)));
}

static void factor_custom_call(rule *r) {
  const rp_custom_call *call = &r->node->attrs->custom_call;
  const rp_attr *count = rp_attr_find(call->annotations, "num_batch_dims");
  if (count && !call->has_side_effect)
    factor_batch(r, strtoll(rp_format(r->arena, "%.*s", RP_SPAN(count->text)), NULL, 10));
  else if (call->is_laid_out && rp_is_lapack_call(r->node))
    factor_batch(r, (int64_t)shape_of(r, 0).count - 2);
  else if (rp_is_identity_call(r->node) && r->count == 2) factor_aligned(r);
}

static void factor_broadcast(rule *r, rp_dims places) {
  for (int64_t d = 0; d < (int64_t)shape_of(r, 1).count; d++) {
    int64_t source = rp_dims_find(places, d);
    start(r, RP_FACTOR_PARALLEL, 1, d);
    if (source >= 0 && shape_of(r, 0).at[source] == shape_of(r, 1).at[d]) share(r, 0, source);
  }
}

// Whether dimension `d` of a view steps through all of its source in equal blocks, which the other
// dimensions stay within.
static bool is_major_part(rp_view view, rp_dims from, rp_dims to, size_t d) {
  int64_t source = view.source_dims.at[d], step = view.steps.at[d];
  if (step * to.at[d] != from.at[source]) return false;
  int64_t least = view.offsets.at[source], most = least;
  for (size_t other = 0; other < to.count; other++)
    if (other != d && view.source_dims.at[other] == source)
      *(view.steps.at[other] < 0 ? &least : &most) += view.steps.at[other] * (to.at[other] - 1);
  return least >= 0 && most < step;
}

static void factor_view(rule *r) {
  rp_view view = r->node->attrs->view;
  for (size_t d = 0; d < shape_of(r, 1).count; d++) {
    int64_t source = view.source_dims.at[d];
    if (source >= 0 && !is_major_part(view, shape_of(r, 0), shape_of(r, 1), d)) continue;
    start(r, RP_FACTOR_PARALLEL, 1, (int64_t)d);
    if (source >= 0) share(r, 0, source);
  }
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

// Walks both shapes from the major end. Where they cut the elements differently, each side has
// factors of its own until they meet again.
static void factor_reshape(rule *r) {
  struct {
    rp_dims shape;
    size_t next;
    int64_t left, done; // Of the current dimension, and of the whole.
    RP_LIST(rp_factor_use) uses;
  } sides[2] = {{shape_of(r, 0), 0, 1, 1}, {shape_of(r, 1), 0, 1, 1}};
  int64_t total = rp_dims_product(sides[0].shape);
  while (sides[0].done < total || sides[1].done < total) {
    for (size_t t = 0; t < 2; t++)
      while (sides[t].left == 1 && sides[t].done < total)
        sides[t].left = sides[t].shape.at[sides[t].next++];
    int64_t common =
        sides[0].done == sides[1].done ? common_divisor(sides[0].left, sides[1].left) : 1;
    size_t behind = sides[1].done < sides[0].done;
    int64_t size = common > 1 ? common : sides[behind].left;
    size_t factor = rp_add_factor(r->arena, &r->f, size, parallel_if(common > 1));
    for (size_t t = 0; t < 2; t++) {
      if (common == 1 && t != behind) continue;
      RP_PUSH(r->arena, sides[t].uses, (rp_factor_use){t, sides[t].next - 1, factor});
      sides[t].left /= size;
      sides[t].done *= size;
    }
  }
  for (size_t t = 0; t < 2; t++)
    for (size_t i = 0; i < sides[t].uses.count; i++)
      RP_PUSH(r->arena, r->f.uses, sides[t].uses.at[i]);
}

static void factor_reduce(rule *r) {
  int64_t kept = 0;
  for (int64_t d = 0; d < (int64_t)shape_of(r, 0).count; d++) {
    bool is_reduced = rp_dims_has(r->node->attrs->dimensions, d);
    start(r, is_reduced ? RP_FACTOR_REDUCED : RP_FACTOR_PARALLEL, 0, d);
    share_all(r, 1, r->node->results.count - 1, d);
    if (is_reduced) continue;
    size_t count = r->node->results.count;
    if (shape_of(r, count).count) share_all(r, count, count, kept);
    share_all(r, r->result, count, kept++);
  }
}

// The tensors from 2 on are the result, perhaps after the sum that it continues.
static void factor_dot(rule *r, rp_dot dot) {
  rp_dims batch[2] = {dot.lhs_batch, dot.rhs_batch};
  rp_dims contracting[2] = {dot.lhs_contracting, dot.rhs_contracting};
  int64_t next = 0;
  for (size_t i = 0; i < batch[0].count; i++) {
    start(r, RP_FACTOR_PARALLEL, 2, next);
    share_all(r, 3, r->count - 3, next++);
    for (size_t t = 0; t < 2; t++) share(r, t, batch[t].at[i]);
  }
  for (size_t t = 0; t < 2; t++)
    for (int64_t d = 0; d < (int64_t)shape_of(r, t).count; d++) {
      if (rp_dims_has(batch[t], d) || rp_dims_has(contracting[t], d)) continue;
      start(r, RP_FACTOR_PARALLEL, 2, next);
      share_all(r, 3, r->count - 3, next++);
      share(r, t, d);
    }
  for (size_t i = 0; i < contracting[0].count; i++) {
    start(r, RP_FACTOR_REDUCED, 0, contracting[0].at[i]);
    share(r, 1, contracting[1].at[i]);
  }
}

static void factor_convolution(rule *r) {
  const rp_convolution *c = &r->node->attrs->convolution;
  start(r, parallel_if(c->batch_groups == 1), 2, c->output_batch);
  if (c->batch_groups == 1) share(r, 0, c->input_batch);
  start(r, parallel_if(c->batch_groups == 1 && c->feature_groups == 1), 2, c->output_feature);
  share(r, 1, c->kernel_output);
  if (c->feature_groups == 1) {
    start(r, RP_FACTOR_REDUCED, 0, c->input_feature);
    share(r, 1, c->kernel_input);
  } else {
    share(r, 0, c->input_feature);
  }
  for (size_t i = 0; i < c->input_spatial.count; i++) {
    // In a kernel's gradient, the image corresponds to the window rather than to the result.
    bool is_gradient =
        shape_of(r, 1).at[c->kernel_spatial.at[i]] > shape_of(r, 2).at[c->output_spatial.at[i]];
    start(r, RP_FACTOR_WHOLE, 0, c->input_spatial.at[i]);
    if (is_gradient) share(r, 1, c->kernel_spatial.at[i]);
    else share(r, 2, c->output_spatial.at[i]);
  }
}

// Whether the partition that holds an index can be found by arithmetic in i64.
static bool is_locatable(const rp_value *index) { return index->type.element != RP_U64; }

static bool can_pick_from_shards(const rp_node *node) {
  return is_locatable(node->operands.at[1]) &&
         rp_summable_bits(node->operands.at[0]->type.element) != RP_TOKEN;
}

static void factor_dynamic_slice(rule *r) {
  for (int64_t d = 0; d < (int64_t)shape_of(r, 0).count; d++) {
    int64_t size = shape_of(r, r->result).at[d];
    if (size == shape_of(r, 0).at[d]) line_up(r, d, RP_FACTOR_PARALLEL);
    else if (size == 1 && can_pick_from_shards(r->node)) start(r, RP_FACTOR_REDUCED, 0, d);
  }
}

static void factor_dynamic_update(rule *r) {
  for (int64_t d = 0; d < (int64_t)shape_of(r, 0).count; d++) {
    int64_t size = shape_of(r, 1).at[d];
    bool is_all = size == shape_of(r, 0).at[d];
    start(r, parallel_if(is_all || (size == 1 && is_locatable(r->node->operands.at[2]))), 0, d);
    share(r, r->result, d);
    newest(r)->is_indexed = !is_all;
    if (is_all) share(r, 1, d);
  }
}

// Whether parts of the updates can be applied to copies of the operand, which are then combined.
static bool can_split_updates(const rp_node *scatter) {
  const rp_region *combiner = scatter->regions[0];
  return rp_combiner_op(combiner) != RP_OP_NONE &&
         combiner->results.at[0]->type.element == scatter->operands.at[0]->type.element;
}

// The tensors are: `count` operands, the indices, `count` windowed ones, and a scatter's results.
static void factor_indexing(rule *r) {
  const rp_indexing *x = &r->node->attrs->indexing;
  bool is_scatter = r->node->op == RP_OP_SCATTER;
  size_t count = r->node->results.count, indices = count, windowed = count + 1;
  size_t results = is_scatter ? count : 0;
  rp_dims shape = shape_of(r, 0), windowed_shape = shape_of(r, windowed);

  rp_dims batch = rp_dims_others(r->arena, windowed_shape.count, x->window_dims);
  for (int64_t i = 0; i < (int64_t)batch.count; i++) {
    int64_t dim = i + (i >= x->index_vector_dim), pair = rp_dims_find(x->index_batching_dims, dim);
    rp_factor_kind kind = pair >= 0 || !is_scatter     ? RP_FACTOR_PARALLEL
                          : can_split_updates(r->node) ? RP_FACTOR_REDUCED
                                                       : RP_FACTOR_WHOLE;
    start(r, kind, indices, dim);
    share_all(r, windowed, count, batch.at[i]);
    if (pair < 0) continue;
    share_all(r, 0, count, x->operand_batching_dims.at[pair]);
    share_all(r, r->result, results, x->operand_batching_dims.at[pair]);
  }

  size_t next_window = 0;
  for (int64_t d = 0; d < (int64_t)shape.count; d++) {
    if (rp_dims_has(x->operand_batching_dims, d)) continue;
    int64_t window = rp_dims_has(x->collapsed_dims, d) ? -1 : x->window_dims.at[next_window++];
    int64_t size = window < 0 ? 1 : windowed_shape.at[window];
    bool is_indexed = rp_dims_has(x->index_map, d);
    bool is_all = window >= 0 && size == shape.at[d] && !(is_scatter && is_indexed);
    bool is_picked =
        !is_all && size == 1 && is_indexed &&
        (is_scatter ? is_locatable(r->node->operands.at[indices]) : can_pick_from_shards(r->node));
    start(r, is_picked && !is_scatter ? RP_FACTOR_REDUCED : parallel_if(is_all || is_picked), 0, d);
    newest(r)->is_indexed = !is_all;
    share_all(r, 1, count - 1, d);
    share_all(r, r->result, results, d);
    if (is_all) share_all(r, windowed, count, window);
  }
}

static void apply_rule(rule *r) {
  const rp_node *node = r->node;
  int64_t rank = (int64_t)shape_of(r, 0).count;
  switch (node->op) {
  case RP_OP_ARGSORT:
  case RP_OP_ARGSORT_BY:
  case RP_OP_CHOLESKY:
  case RP_OP_CONCATENATE:
  case RP_OP_FFT:
  case RP_OP_FFT_ALONG:
  case RP_OP_SCAN:
  case RP_OP_MAP:
  case RP_OP_PAD:
  case RP_OP_REDUCE_WINDOW:
  case RP_OP_REVERSE:
  case RP_OP_SELECT_AND_SCATTER:
  case RP_OP_SLICE:
  case RP_OP_SORT:
  case RP_OP_SORT_KEYS:
  case RP_OP_TOP_K: factor_aligned(r); break;
  case RP_OP_BROADCAST_IN_DIM: factor_broadcast(r, node->attrs->dimensions); break;
  case RP_OP_TRANSPOSE:
    for (int64_t d = 0; d < rank; d++) {
      start(r, RP_FACTOR_PARALLEL, 1, d);
      share(r, 0, node->attrs->permutation.at[d]);
    }
    break;
  case RP_OP_VIEW: factor_view(r); break;
  case RP_OP_RESHAPE: factor_reshape(r); break;
  case RP_OP_REDUCE: factor_reduce(r); break;
  case RP_OP_DOT: factor_dot(r, (rp_dot){{0}, {0}, RP_DIMS(rank - 1), RP_DIMS(0)}); break;
  case RP_OP_DOT_GENERAL: factor_dot(r, node->attrs->dot); break;
  case RP_OP_CONVOLUTION: factor_convolution(r); break;
  case RP_OP_TRIANGULAR_SOLVE: factor_batch(r, rank - 2); break;
  case RP_OP_DYNAMIC_SLICE: factor_dynamic_slice(r); break;
  case RP_OP_DYNAMIC_UPDATE_SLICE: factor_dynamic_update(r); break;
  case RP_OP_GATHER:
  case RP_OP_SCATTER: factor_indexing(r); break;
  case RP_OP_CUSTOM_CALL: factor_custom_call(r); break;
  default:
    if (rp_op_is(node->op, RP_ELEMENTWISE)) factor_aligned(r);
    else if (rp_op_is(node->op, RP_COLLECTIVE)) factor_collective(r);
  }
}

rp_factoring rp_factor_node(rp_arena *arena, const rp_node *node) {
  rule r = {arena, node, node->operands.count, node->operands.count + node->results.count};
  if (!node->results.count || !node->operands.count) return r.f;
  for (size_t t = 0; t < r.count; t++)
    if (!rp_dims_product(shape_of(&r, t))) return r.f;
  apply_rule(&r);
  return r.f;
}
