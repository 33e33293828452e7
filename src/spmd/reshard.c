#include "spmd/reshard.h"

#include "ir/analysis.h"
#include "ir/build.h"

rp_value *rp_build_spread(rp_builder *b, rp_value *x, rp_dims dimensions, rp_dims shape) {
  return rp_build(b, RP_OP_BROADCAST_IN_DIM, RP_VALUES(x), &(rp_attrs){.dimensions = dimensions},
                  (rp_type){x->type.element, shape});
}

rp_value *rp_build_filled(rp_builder *b, rp_value *scalar, rp_dims shape) {
  return shape.count ? rp_build_spread(b, scalar, (rp_dims){0}, shape) : scalar;
}

rp_value *rp_build_range(rp_builder *b, rp_value *x, size_t d, int64_t start, int64_t size) {
  int64_t length = x->type.shape.at[d];
  if (!start && size == length) return x;
  rp_type type = {x->type.element, rp_dims_copy(b->arena, x->type.shape)};
  type.shape.at[d] = size;
  if (start >= length || start + size <= 0) return rp_build_integer(b, type, 0);
  rp_dims none = rp_dims_new(b->arena, rp_rank(x)), low = rp_dims_copy(b->arena, none);
  if (start >= 0 && start + size <= length) {
    rp_attrs attrs = {.slice = {low, rp_dims_copy(b->arena, type.shape),
                                rp_dims_filled(b->arena, rp_rank(x), 1)}};
    low.at[d] = start;
    attrs.slice.limits.at[d] += start;
    return rp_build(b, RP_OP_SLICE, RP_VALUES(x), &attrs, type);
  }
  rp_dims high = rp_dims_copy(b->arena, none);
  low.at[d] = -start;
  high.at[d] = start + size - length;
  return rp_build_pad(b, x, rp_build_integer(b, rp_scalar_type(type.element), 0), low, high, none);
}

static rp_value *build_index(rp_builder *b, int64_t value) {
  return rp_build_integer(b, rp_scalar_type(RP_I64), value);
}

rp_value *rp_build_place(rp_shard_builder *s, rp_axes axes, int64_t scale) {
  rp_dims entries = rp_dims_new(s->b.arena, (size_t)rp_axes_size(axes));
  for (size_t i = 0; i < entries.count; i++) entries.at[i] = (int64_t)i * scale;
  return rp_build_by_place(s, axes, entries);
}

rp_value *rp_build_by_place(rp_shard_builder *s, rp_axes axes, rp_dims entries) {
  rp_builder *b = &s->b;
  if (!axes.count) return build_index(b, entries.at[0]);
  rp_dims table = rp_dims_new(b->arena, (size_t)s->grid->partitions);
  for (int64_t p = 0; p < s->grid->partitions; p++)
    table.at[p] = entries.at[rp_axes_place(axes, p)];
  rp_value *all = rp_build(b, RP_OP_CONSTANT, (rp_values){0}, &(rp_attrs){.literal = {table.at}},
                           (rp_type){RP_I64, RP_DIMS(s->grid->partitions)});
  rp_value *id = rp_build_partition_id(b);
  return rp_build_reshape(b, rp_build_dynamic_slice(b, all, RP_VALUES(id), RP_DIMS(1)),
                          (rp_dims){0});
}

void rp_note_gather(rp_shard_builder *s, rp_type type) {
  if (rp_type_bytes(type) <= s->gathered_bytes) return;
  s->gathered_bytes = rp_type_bytes(type);
  s->gathered_at = s->b.location;
}

static bool is_idempotent(rp_op op) {
  return op != RP_OP_ADD && op != RP_OP_MULTIPLY && op != RP_OP_XOR;
}

static rp_value *build_identity(rp_builder *b, rp_op op, rp_type type) {
  if (rp_is_complex(type.element) && op == RP_OP_ADD) { // Both parts are -0.
    rp_value *part = build_identity(b, op, (rp_type){rp_real_element(type.element), type.shape});
    return rp_build(b, RP_OP_COMPLEX, RP_VALUES(part, part), NULL, type);
  }
  return op == RP_OP_MULTIPLY ? rp_build_integer(b, type, 1)
                              : rp_build_bits(b, type, rp_identity_bits(op, type.element));
}

rp_value *rp_build_neutral(rp_builder *b, rp_op op, rp_value *initial) {
  return is_idempotent(op) ? initial : build_identity(b, op, initial->type);
}

rp_value *rp_build_once(rp_shard_builder *s, rp_value *x, rp_axes axes, rp_op op) {
  rp_builder *b = &s->b;
  uint64_t bits;
  if (!axes.count || is_idempotent(op) || (rp_splat_bits(x, &bits) && !bits)) return x;
  rp_value *identity = build_identity(b, op, x->type);
  rp_value *is_first = rp_build_compare(b, RP_EQ, rp_build_place(s, axes, 1), build_index(b, 0));
  return rp_build_select(b, rp_build_filled(b, is_first, x->type.shape), x, identity);
}

rp_groups rp_groups_across(const rp_shard_builder *s, rp_axes across, rp_axes held) {
  rp_arena *arena = s->b.arena;
  rp_axes fixed = rp_axes_join(arena, s->manual, rp_axes_without(arena, held, across));
  return (rp_groups){rp_group_partitions(s->grid, across, fixed), rp_axes_size(across)};
}

// Each step brings `now` closer to `to` and returns true, or else does nothing.
typedef struct {
  rp_shard_builder *s;
  rp_arena *arena;
  rp_value *x;
  rp_sharding now, to;
} move;

static rp_axes held(const move *m) { return rp_sharding_axes(m->arena, m->now); }

static rp_groups across(const move *m, rp_axes axes) {
  return rp_groups_across(m->s, axes, held(m));
}

// What a dimension has that must go, and what it can take once that is gone.
static rp_axes excess(const move *m, size_t d) {
  return rp_axes_after(m->now.dims[d], rp_axes_common_prefix(m->now.dims[d], m->to.dims[d]));
}

static rp_axes wanted(const move *m, size_t d) {
  return excess(m, d).count ? (rp_axes){0} : rp_axes_after(m->to.dims[d], m->now.dims[d].count);
}

static void append(move *m, size_t d, rp_axes axes) {
  m->now.dims[d] = rp_axes_join(m->arena, m->now.dims[d], axes);
}

static rp_axes prefix_among(rp_axes axes, rp_axes others) {
  size_t count = 0;
  while (count < axes.count && rp_axes_have(others, axes.at[count])) count++;
  return rp_axes_first(axes, count);
}

static rp_axes suffix_where(rp_axes axes, rp_axes others, bool is_among) {
  size_t kept = axes.count;
  while (kept && rp_axes_have(others, axes.at[kept - 1]) == is_among) kept--;
  return rp_axes_after(axes, kept);
}

// Where this partition's part starts, along one dimension.
static rp_values starts_of(const move *m, size_t dim, rp_axes axes, int64_t size) {
  rp_values starts = rp_values_new(m->arena, m->now.rank);
  for (size_t d = 0; d < starts.count; d++)
    starts.at[d] = rp_build_place(m->s, d == dim ? axes : (rp_axes){0}, size);
  return starts;
}

static bool slice(move *m) {
  for (size_t d = 0; d < m->now.rank; d++) {
    rp_axes axes = rp_axes_independent(m->s->grid, wanted(m, d),
                                       rp_axes_join(m->arena, m->s->manual, held(m)));
    if (!axes.count) continue;
    rp_dims shape = rp_dims_copy(m->arena, m->x->type.shape);
    shape.at[d] /= rp_axes_size(axes);
    m->x = rp_build_dynamic_slice(&m->s->b, m->x, starts_of(m, d, axes, shape.at[d]), shape);
    append(m, d, axes);
    return true;
  }
  return false;
}

static bool reduce(move *m) {
  rp_builder *b = &m->s->b;
  rp_axes kept = m->now.reduction == m->to.reduction ? m->to.unreduced : (rp_axes){0};
  rp_axes axes = rp_axes_without(m->arena, m->now.unreduced, kept);
  if (!axes.count) return false;
  rp_region *combiner = rp_build_combiner(b, rp_reduction_op(m->now.reduction), m->x->type.element);
  size_t d = 0;
  while (d < m->now.rank && !prefix_among(wanted(m, d), axes).count) d++;
  if (d < m->now.rank) {
    axes = prefix_among(wanted(m, d), axes);
    m->x = rp_build_reduce_scatter(b, m->x, across(m, axes), combiner, (int64_t)d);
    append(m, d, axes);
  } else {
    m->x = rp_build_all_reduce(b, m->x, across(m, axes), combiner);
  }
  m->now.unreduced = rp_axes_without(m->arena, m->now.unreduced, axes);
  return true;
}

// The partitions in the order of the tiles that they have.
static rp_dims by_tile(const move *m, rp_axes axes) {
  return rp_group_partitions(m->s->grid, (rp_axes){0}, rp_axes_join(m->arena, m->s->manual, axes));
}

// When the tiles are the same and only their owners differ. An owner that can keep its tile does.
static bool permute(move *m) {
  bool differs = false;
  for (size_t d = 0; d < m->now.rank; d++) {
    if (rp_axes_size(m->now.dims[d]) != rp_axes_size(m->to.dims[d])) return false;
    differs |= excess(m, d).count > 0;
  }
  if (!differs) return false;
  rp_axes from = held(m);
  memcpy(m->now.dims, m->to.dims, m->now.rank * sizeof *m->now.dims);
  rp_axes to = held(m);
  rp_dims sources = by_tile(m, from), targets = by_tile(m, to);
  rp_dims pairs = rp_dims_new(m->arena, 2 * targets.count);
  size_t next = 0;
  for (size_t i = 0; i < targets.count; i++) {
    int64_t target = pairs.at[2 * i + 1] = pairs.at[2 * i] = targets.at[i];
    if (rp_axes_place(from, target) == rp_axes_place(to, target)) continue;
    while (rp_axes_place(from, sources.at[next]) == rp_axes_place(to, sources.at[next])) next++;
    pairs.at[2 * i] = sources.at[next++];
  }
  if (next) m->x = rp_build_permute(&m->s->b, m->x, pairs);
  return true;
}

static bool exchange(move *m) {
  for (size_t from = 0; from < m->now.rank; from++)
    for (rp_axes axes = excess(m, from); axes.count; axes = rp_axes_after(axes, 1))
      for (size_t to = 0; to < m->now.rank; to++) {
        if (!rp_axes_start(wanted(m, to), axes)) continue;
        m->x = rp_build_all_to_all(&m->s->b, m->x, across(m, axes), (int64_t)to, (int64_t)from);
        m->now.dims[from].count -= axes.count;
        append(m, to, axes);
        return true;
      }
  return false;
}

// A shard among zeros is an addend of the whole.
static bool embed(move *m) {
  if (m->to.reduction != RP_REDUCTION_SUM) return false;
  for (size_t d = 0; d < m->now.rank; d++) {
    rp_axes axes = suffix_where(excess(m, d), m->to.unreduced, true);
    if (!axes.count) continue;
    rp_type type = {m->x->type.element, rp_dims_copy(m->arena, m->x->type.shape)};
    rp_values starts = starts_of(m, d, axes, type.shape.at[d]);
    type.shape.at[d] *= rp_axes_size(axes);
    m->x = rp_build_dynamic_update(&m->s->b, rp_build_integer(&m->s->b, type, 0), m->x, starts);
    m->now.dims[d].count -= axes.count;
    m->now.unreduced = rp_axes_join(m->arena, m->now.unreduced, axes);
    m->now.reduction = RP_REDUCTION_SUM;
    return true;
  }
  return false;
}

static bool gather_all_but(move *m, rp_axes spared) {
  for (size_t d = 0; d < m->now.rank; d++) {
    rp_axes axes = suffix_where(excess(m, d), spared, false);
    if (!axes.count) continue;
    m->x = rp_build_all_gather(&m->s->b, m->x, across(m, axes), (int64_t)d);
    m->now.dims[d].count -= axes.count;
    return true;
  }
  return false;
}

static bool gather(move *m) {
  return gather_all_but(m, rp_sharding_axes(m->arena, m->to)) || gather_all_but(m, (rp_axes){0});
}

rp_value *rp_reshard(rp_shard_builder *s, rp_shard from, rp_sharding to) {
  rp_arena *arena = s->b.arena;
  if (rp_sharding_equal(from.sharding, to) || from.value->type.element == RP_TOKEN)
    return from.value;
  move m = {s, arena, from.value, rp_sharding_copy(arena, from.sharding), to};
  while (slice(&m) || reduce(&m) || permute(&m) || exchange(&m) || embed(&m) || gather(&m))
    continue;
  for (size_t d = 0; d < to.rank; d++) RP_ASSERT(arena, rp_axes_equal(m.now.dims[d], to.dims[d]));
  return rp_build_once(s, m.x, rp_axes_without(arena, to.unreduced, m.now.unreduced),
                       rp_reduction_op(to.reduction));
}
