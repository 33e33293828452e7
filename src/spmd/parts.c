// One partition's part of an op. Most are the same op on smaller tensors. Where an index may point
// into another partition's shard, it is shifted to this one's, and what falls outside is masked.
#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "spmd/cut.h"

typedef struct {
  rp_shard_builder *s;
  rp_builder *b;
  rp_arena *arena;
  const rp_node *node;
  const rp_cut *cut;
  rp_values operands;
  rp_attrs attrs;
  rp_type *types;
  rp_region **regions;
  rp_placed *results;
} part;

static void build_op(part *p) {
  const rp_node *node = p->node;
  rp_node_spec spec = {node->op,           p->operands,         &p->attrs,
                       p->types,           node->results.count, p->regions,
                       node->region_count, .is_lasting = true};
  spec.attrs = rp_arena_copy(p->arena, &p->attrs, 1, sizeof p->attrs);
  rp_values made = rp_build_node(p->b, &spec);
  for (size_t i = 0; i < made.count; i++) p->results[i].value = made.at[i];
}

static rp_groups reduced_groups(const part *p) {
  return rp_groups_across(p->s, p->cut->reduced,
                          rp_sharding_axes(p->arena, p->results->at.sharding));
}

// A sum is left to resharding, which may scatter it or keep its addends. So is an extreme that is
// wanted unreduced.
static void combine(part *p, rp_op op) {
  rp_placed *result = p->results;
  if (!p->cut->reduced.count) return;
  if (op == RP_OP_ADD) result->at.sharding.reduction = RP_REDUCTION_SUM;
  if (op == rp_reduction_op(result->at.sharding.reduction))
    result->at.sharding.unreduced =
        rp_axes_join(p->arena, result->at.sharding.unreduced, p->cut->reduced);
  else
    result->value = rp_build_all_reduce(p->b, result->value, reduced_groups(p),
                                        rp_build_combiner(p->b, op, result->value->type.element));
}

// Sums and products of narrow floats are rounded once, so the partitions' parts stay in f32.
static bool widen_parts(part *p, rp_op op) {
  bool widens = p->cut->reduced.count && rp_accumulates_in_f32(op, p->types->element);
  if (widens) p->types->element = RP_F32;
  return widens;
}

static void build_contraction(part *p) {
  widen_parts(p, RP_OP_ADD);
  build_op(p);
  combine(p, RP_OP_ADD);
}

// Any reducer, such as argmax's: gathers the partitions' results and reduces those.
static void reduce_again(part *p) {
  size_t count = p->node->results.count;
  rp_dims shape = rp_dims_join(p->arena, RP_DIMS(1), p->types->shape);
  for (size_t i = 0; i < count; i++) {
    rp_value *own = rp_build_reshape(p->b, p->results[i].value, shape);
    p->operands.at[i] = rp_build_all_gather(p->b, own, reduced_groups(p), 0);
    p->operands.at[count + i] =
        rp_build_convert(p->b, p->operands.at[count + i], own->type.element);
  }
  p->attrs.dimensions = rp_dims_new(p->arena, 1);
  p->regions[0] = rp_copy_region(p->b, p->regions[0]);
  build_op(p);
}

static void build_reduce(part *p) {
  rp_op op = rp_combiner_op(p->regions[0]);
  rp_element element = p->types->element;
  if (widen_parts(p, op)) {
    for (rp_value **x = p->operands.at; x < p->operands.at + 2; x++)
      *x = rp_build_convert(p->b, rp_build_convert(p->b, *x, element), RP_F32);
    p->regions[0] = rp_build_combiner(p->b, op, RP_F32);
  }
  if (op != RP_OP_NONE)
    p->operands.at[1] = rp_build_once(p->s, p->operands.at[1], p->cut->reduced, op);
  build_op(p);
  if (op != RP_OP_NONE) combine(p, op);
  else if (p->cut->reduced.count) reduce_again(p);
}

static rp_axes operand_axes(const part *p, int64_t d) { return p->cut->shardings[0].dims[d]; }
static int64_t whole_size(const part *p, size_t operand, int64_t d) {
  return p->node->operands.at[operand]->type.shape.at[d];
}
static int64_t own_size(const part *p, int64_t d) { return p->operands.at[0]->type.shape.at[d]; }

// Indices into dimension `d` of the first operand, as i64 from the start of this partition's shard.
static rp_value *shifted(part *p, rp_value *index, int64_t d, bool clamps) {
  rp_builder *b = p->b;
  index = rp_build_convert(b, index, RP_I64);
  if (clamps) {
    index = rp_build_binary(b, RP_OP_MAXIMUM, index, rp_build_integer(b, index->type, 0));
    index = rp_build_binary(b, RP_OP_MINIMUM, index,
                            rp_build_integer(b, index->type, whole_size(p, 0, d) - 1));
  }
  rp_value *start = rp_build_place(p->s, operand_axes(p, d), own_size(p, d));
  return rp_build_binary(b, RP_OP_SUBTRACT, index, rp_build_filled(b, start, index->type.shape));
}

// `mask` may be null.
static rp_value *and_is_own(part *p, rp_value *mask, rp_value *index, int64_t d) {
  rp_value *wrapped = rp_build_bitcast(p->b, index, RP_U64);
  rp_value *is_own =
      rp_build_compare(p->b, RP_LT, wrapped, rp_build_integer(p->b, wrapped->type, own_size(p, d)));
  return mask ? rp_build_binary(p->b, RP_OP_AND, mask, is_own) : is_own;
}

// Exactly one partition has each element, so a sum of bit patterns with zeros copies it.
static void keep_own_elements(part *p, rp_value *mask) {
  rp_value *x = p->results->value;
  if (!p->results->at.sharding.unreduced.count)
    x = rp_build_bitcast(p->b, x, rp_summable_bits(x->type.element));
  p->results->value = rp_build_select(p->b, mask, x, rp_build_bits(p->b, x->type, 0));
  combine(p, RP_OP_ADD);
}

// For a dynamic slice or update whose extent is `sizes`. Returns whether this partition has the
// place, or null if all have.
static rp_value *shift_starts(part *p, rp_dims sizes) {
  rp_value **starts = p->operands.at + p->operands.count - sizes.count, *mask = NULL;
  for (int64_t d = 0; d < (int64_t)sizes.count; d++) {
    if (!operand_axes(p, d).count || sizes.at[d] == whole_size(p, 0, d)) continue;
    starts[d] = shifted(p, starts[d], d, true);
    mask = and_is_own(p, mask, starts[d], d);
  }
  for (size_t d = 0; mask && d < sizes.count; d++)
    starts[d] = rp_build_convert(p->b, starts[d], RP_I64);
  return mask;
}

static void build_dynamic_slice(part *p) {
  rp_value *mask = shift_starts(p, p->attrs.slice_sizes);
  p->attrs.slice_sizes = p->types->shape;
  build_op(p);
  if (mask) keep_own_elements(p, rp_build_filled(p->b, mask, p->types->shape));
}

static void build_dynamic_update(part *p) {
  rp_value *mask = shift_starts(p, p->node->operands.at[1]->type.shape), **in = p->operands.at;
  if (mask) {
    rp_dims shape = in[1]->type.shape;
    rp_value *old =
        rp_build_dynamic_slice(p->b, in[0], rp_values_part(p->operands, 2, shape.count), shape);
    in[1] = rp_build_select(p->b, rp_build_filled(p->b, mask, shape), in[1], old);
  }
  build_op(p);
}

// Shifts the components of a gather's or scatter's indices that point into cut dimensions. Returns,
// for each component, whether it is within this partition's shard; null if nothing was shifted.
static rp_value *shift_indices(part *p, rp_value **indices, bool is_gather) {
  rp_builder *b = p->b;
  rp_indexing *x = &p->attrs.indexing;
  rp_value *mask = NULL;
  for (size_t k = 0; k < x->index_map.count; k++) {
    int64_t d = x->index_map.at[k];
    if (!operand_axes(p, d).count || (is_gather && x->slice_sizes.at[d] == whole_size(p, 0, d)))
      continue;
    rp_value *moved = shifted(p, *indices, d, is_gather), *checked = moved;
    if (x->index_map.count > 1) {
      rp_value *is_this =
          rp_build_compare(b, RP_EQ, rp_build_iota(b, moved->type, x->index_vector_dim),
                           rp_build_integer(b, moved->type, (int64_t)k));
      checked = rp_build_select(b, is_this, moved, rp_build_integer(b, moved->type, 0));
      moved = rp_build_select(b, is_this, moved, rp_build_convert(b, *indices, RP_I64));
    }
    mask = and_is_own(p, mask, checked, d);
    *indices = moved;
    x->is_sorted = false;
  }
  return mask;
}

static void build_gather(part *p) {
  rp_indexing *x = &p->attrs.indexing;
  rp_value *mask = shift_indices(p, &p->operands.at[1], true);
  x->slice_sizes = rp_dims_copy(p->arena, x->slice_sizes);
  for (int64_t d = 0; d < (int64_t)x->slice_sizes.count; d++)
    x->slice_sizes.at[d] = rp_min(x->slice_sizes.at[d], own_size(p, d));
  build_op(p);
  if (!mask) return;
  if (x->index_vector_dim < (int64_t)rp_rank(mask))
    mask = rp_build_reduce(p->b, RP_OP_AND, mask, rp_build_bits(p->b, rp_scalar_type(RP_I1), 1),
                           RP_DIMS(x->index_vector_dim));
  rp_dims shape = p->types->shape;
  keep_own_elements(
      p, rp_build_spread(p->b, mask, rp_dims_others(p->arena, shape.count, x->window_dims), shape));
}

// A scatter drops the updates that fall outside, so it needs no mask.
static void build_scatter(part *p) {
  shift_indices(p, &p->operands.at[p->node->results.count], false);
  rp_op op = rp_combiner_op(p->regions[0]);
  p->operands.at[0] = rp_build_once(p->s, p->operands.at[0], p->cut->reduced, op);
  build_op(p);
  combine(p, op);
}

static void build_slice(part *p) {
  rp_dims limits = p->attrs.slice.limits = rp_dims_copy(p->arena, p->attrs.slice.limits);
  for (int64_t d = 0; d < (int64_t)limits.count; d++)
    limits.at[d] = rp_min(limits.at[d], own_size(p, d));
  build_op(p);
}

// What lies beyond the end of a shard must add nothing to a reduction.
static void mask_reduced_factors(part *p, const rp_shard_placement *at) {
  const rp_factoring *f = &p->cut->factoring;
  for (const rp_factor_use *use = f->uses.at; use && use < f->uses.at + f->uses.count; use++) {
    if (f->factors.at[use->factor].kind != RP_FACTOR_REDUCED || !p->cut->axes[use->factor].count ||
        p->cut->freedom[use->factor] == RP_CUT_EVENLY)
      continue;
    rp_value **x = &p->operands.at[use->tensor];
    rp_value *neutral =
        p->node->op == RP_OP_REDUCE
            ? rp_build_neutral(p->b, rp_combiner_op(p->regions[0]), x[p->node->results.count])
            : rp_build_integer(p->b, rp_scalar_type((*x)->type.element), 0);
    *x = rp_build_within(p->s, at[use->tensor], use->dim, 0,
                         whole_size(p, use->tensor, (int64_t)use->dim), *x, neutral);
  }
}

void rp_build_part(rp_shard_builder *s, const rp_node *node, const rp_cut *cut,
                   const rp_shard_placement *at, rp_values operands, rp_region **regions,
                   rp_placed *results) {
  rp_arena *arena = s->b.arena;
  part p = {s,       &s->b,    arena,        node,
            cut,     operands, *node->attrs, rp_types_of(arena, node->results),
            regions, results};
  for (size_t i = 0; i < node->results.count; i++) {
    results[i].at = at[operands.count + i];
    p.types[i] = rp_placed_type(arena, p.types[i].element, results[i].at);
  }
  mask_reduced_factors(&p, at);
  switch (node->op) {
  case RP_OP_REDUCE: build_reduce(&p); break;
  case RP_OP_CONVOLUTION:
  case RP_OP_DOT:
  case RP_OP_DOT_GENERAL: build_contraction(&p); break;
  case RP_OP_DYNAMIC_SLICE: build_dynamic_slice(&p); break;
  case RP_OP_DYNAMIC_UPDATE_SLICE: build_dynamic_update(&p); break;
  case RP_OP_GATHER: build_gather(&p); break;
  case RP_OP_SCATTER: build_scatter(&p); break;
  case RP_OP_SLICE: build_slice(&p); break;
  case RP_OP_CUSTOM_CALL:
    p.attrs.custom_call.annotations = NULL;
    build_op(&p);
    break;
  default: build_op(&p);
  }
}
