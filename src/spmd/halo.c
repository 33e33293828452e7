#include "spmd/halo.h"

#include "ir/build.h"

// With more permutes than this, one gather is quicker.
enum { MOST_PERMUTES = 16 };

// A run of positions that one place needs from another. Offsets are within their shards.
typedef struct {
  int64_t source, target, source_offset, target_offset, size;
  int64_t round;
} run;

typedef struct {
  rp_shard_builder *s;
  rp_builder *b;
  rp_arena *arena;
  rp_value *x;
  size_t d, places;
  rp_axes axes;
  rp_groups groups;
  rp_shard_span from, to;
  RP_LIST(run) runs;
} halo;

rp_value *rp_build_between(rp_shard_builder *s, rp_axes axes, size_t d, rp_dims firsts,
                           rp_dims ends, rp_value *x, rp_value *other) {
  rp_builder *b = &s->b;
  rp_dims shape = x->type.shape;
  int64_t size = shape.at[d];
  rp_type line = {size <= INT32_MAX ? RP_I32 : RP_I64, RP_DIMS(size)};
  rp_value *mask = NULL;
  for (int is_end = 0; is_end < 2; is_end++) {
    rp_dims bounds = rp_dims_copy(b->arena, is_end ? ends : firsts);
    bool matters = false;
    for (size_t i = 0; i < bounds.count; i++) {
      bounds.at[i] = rp_min(rp_max(bounds.at[i], 0), size);
      matters |= bounds.at[i] != (is_end ? size : 0);
    }
    if (!matters) continue;
    rp_value *bound = rp_build_convert(b, rp_build_by_place(s, axes, bounds), line.element);
    rp_value *holds = rp_build_compare(b, is_end ? RP_LT : RP_GE, rp_build_iota(b, line, 0),
                                       rp_build_filled(b, bound, line.shape));
    mask = mask ? rp_build_binary(b, RP_OP_AND, mask, holds) : holds;
  }
  if (!mask) return x;
  if (!rp_rank(other)) other = rp_build_filled(b, other, shape);
  return rp_build_select(b, rp_build_spread(b, mask, RP_DIMS((int64_t)d), shape), x, other);
}

// `size` indices of dimension `d`, from an offset that goes by the place. Zeros lie beyond `x`.
static rp_value *build_shifted(rp_shard_builder *s, rp_value *x, rp_axes axes, size_t d,
                               rp_dims offsets, int64_t size) {
  rp_builder *b = &s->b;
  int64_t length = x->type.shape.at[d], least = length, most = -size;
  for (size_t i = 0; i < offsets.count; i++) {
    offsets.at[i] = rp_min(rp_max(offsets.at[i], -size), length);
    least = rp_min(least, offsets.at[i]);
    most = rp_max(most, offsets.at[i]);
  }
  x = rp_build_range(b, x, d, least, most - least + size);
  if (least == most) return x;
  for (size_t i = 0; i < offsets.count; i++) offsets.at[i] -= least;
  rp_values starts = rp_values_new(b->arena, rp_rank(x));
  for (size_t e = 0; e < starts.count; e++)
    starts.at[e] =
        e == d ? rp_build_by_place(s, axes, offsets) : rp_build_place(s, (rp_axes){0}, 0);
  rp_dims shape = rp_dims_copy(b->arena, x->type.shape);
  shape.at[d] = size;
  return rp_build_dynamic_slice(b, x, starts, shape);
}

rp_value *rp_pick_span(rp_shard_builder *s, rp_value *x, rp_shard_placement to, size_t d) {
  rp_shard_span span = to.spans[d];
  rp_dims offsets = rp_dims_new(s->b.arena, (size_t)rp_axes_size(to.sharding.dims[d]));
  for (size_t i = 0; i < offsets.count; i++) offsets.at[i] = span.start + (int64_t)i * span.stride;
  if (span.period) x = rp_build_concatenate(&s->b, RP_VALUES(x, x, x), (int64_t)d);
  return build_shifted(s, x, to.sharding.dims[d], d, offsets, span.size);
}

// Returns false if a place needs too many.
static bool find_runs(halo *h) {
  for (int64_t target = 0; target < (int64_t)h->places; target++) {
    int64_t first = h->to.start + target * h->to.stride;
    int64_t end = rp_min(first + h->to.size, h->to.high), count = 0;
    for (int64_t at = rp_max(first, h->to.low); at < end; count++) {
      if (count > MOST_PERMUTES) return false;
      int64_t position = h->to.period ? at % h->to.period : at, held = position - h->from.start;
      int64_t offset = held % h->from.size;
      int64_t size = rp_min(rp_min(end - at, h->from.size - offset), h->from.high - position);
      RP_PUSH(h->arena, h->runs, (run){held / h->from.size, target, offset, at - first, size});
      at += size;
    }
  }
  return true;
}

static rp_value *send_round(const halo *h, rp_value *piece, int64_t round) {
  RP_LIST(int64_t) pairs = {0};
  bool travels = false;
  for (const run *r = h->runs.at; r && r < h->runs.at + h->runs.count; r++) {
    if (r->round != round) continue;
    travels |= r->source != r->target;
    for (size_t group = 0; group < h->groups.ids.count; group += h->places) {
      RP_PUSH(h->arena, pairs, h->groups.ids.at[group + (size_t)r->source]);
      RP_PUSH(h->arena, pairs, h->groups.ids.at[group + (size_t)r->target]);
    }
  }
  return travels ? rp_build_permute(h->b, piece, (rp_dims){pairs.at, pairs.count}) : piece;
}

static rp_value *build_zeros(const halo *h, int64_t size) {
  rp_type type = {h->x->type.element, rp_dims_copy(h->arena, h->x->type.shape)};
  type.shape.at[h->d] = size;
  return rp_build_integer(h->b, type, 0);
}

// Whether all places meet the edges of their sources' shards at the same offsets.
static bool is_regular(const halo *h) {
  return (h->to.stride == h->from.size || h->to.stride == -h->from.size) &&
         h->to.size / h->from.size < MOST_PERMUTES &&
         (!h->to.period || h->to.period == h->from.size * (int64_t)h->places);
}

// The result is a concatenation of static slices, which fuses into whatever reads it.
static rp_value *join_pieces(halo *h) {
  int64_t shard = h->from.size, lead = ((h->to.start - h->from.start) % shard + shard) % shard;
  RP_LIST(rp_value *) pieces = {0};
  int64_t done = 0;
  for (int64_t round = 0; round * shard < lead + h->to.size; round++) {
    int64_t first = h->to.size, end = 0;
    for (run *r = h->runs.at; r && r < h->runs.at + h->runs.count; r++) {
      r->round = (lead + r->target_offset) / shard;
      if (r->round != round) continue;
      first = rp_min(first, r->target_offset);
      end = rp_max(end, r->target_offset + r->size);
    }
    if (first >= end) continue;
    if (first > done) RP_PUSH(h->arena, pieces, build_zeros(h, first - done));
    rp_value *piece = rp_build_range(h->b, h->x, h->d, lead + first - round * shard, end - first);
    RP_PUSH(h->arena, pieces, send_round(h, piece, round));
    done = end;
  }
  if (done < h->to.size) RP_PUSH(h->arena, pieces, build_zeros(h, h->to.size - done));
  if (pieces.count == 1) return pieces.at[0];
  return rp_build_concatenate(h->b, (rp_values){pieces.at, pieces.count}, (int64_t)h->d);
}

// In a round, a place sends at most one run and gets at most one. Round 0 has those that stay
// where they are. Returns the last round.
static int64_t assign_rounds(halo *h) {
  uint64_t *sends = RP_NEW_ARRAY(h->arena, uint64_t, h->places);
  uint64_t *gets = RP_NEW_ARRAY(h->arena, uint64_t, h->places);
  int64_t last = 0;
  for (run *r = h->runs.at; r && r < h->runs.at + h->runs.count && last <= MOST_PERMUTES; r++) {
    r->round = r->source != r->target;
    while ((sends[r->source] | gets[r->target]) >> r->round & 1) r->round++;
    sends[r->source] |= UINT64_C(1) << r->round;
    gets[r->target] |= UINT64_C(1) << r->round;
    last = rp_max(last, r->round);
  }
  return last;
}

// Lays the runs of one round over `result`, which is null at first. Offsets come from tables.
static rp_value *overlay_round(const halo *h, rp_value *result, int64_t round) {
  rp_dims taken = rp_dims_new(h->arena, h->places), put = rp_dims_new(h->arena, h->places);
  rp_dims firsts = rp_dims_new(h->arena, h->places), ends = rp_dims_new(h->arena, h->places);
  int64_t longest = 0;
  for (const run *r = h->runs.at; r && r < h->runs.at + h->runs.count; r++) {
    if (r->round != round) continue;
    taken.at[r->source] = r->source_offset;
    put.at[r->target] = (round ? 0 : r->source_offset) - r->target_offset;
    firsts.at[r->target] = r->target_offset;
    ends.at[r->target] = r->target_offset + r->size;
    longest = rp_max(longest, r->size);
  }
  if (!longest) return result;
  rp_value *piece = h->x;
  if (round) piece = send_round(h, build_shifted(h->s, h->x, h->axes, h->d, taken, longest), round);
  piece = build_shifted(h->s, piece, h->axes, h->d, put, h->to.size);
  return result ? rp_build_between(h->s, h->axes, h->d, firsts, ends, piece, result) : piece;
}

static rp_value *exchange(halo *h, rp_shard_placement to) {
  bool is_near = find_runs(h);
  if (is_near && (is_regular(h) || !h->runs.count)) {
    return h->runs.count ? join_pieces(h) : build_zeros(h, h->to.size);
  }
  int64_t last = is_near ? assign_rounds(h) : 0;
  if (!is_near || last > MOST_PERMUTES) {
    rp_value *all = rp_build_all_gather(h->b, h->x, h->groups, (int64_t)h->d);
    rp_note_gather(h->s, all->type);
    return rp_pick_span(h->s, rp_build_range(h->b, all, h->d, -h->from.start, h->from.high), to,
                        h->d);
  }
  rp_value *result = NULL;
  for (int64_t round = 0; round <= last; round++) result = overlay_round(h, result, round);
  return result;
}

typedef struct rp_known_halo {
  rp_value *x, *result;
  size_t d;
  rp_axes axes;
  rp_shard_span from, to;
} known_halo;

static bool is_same_halo(const void *item, const void *key) {
  const known_halo *a = item, *b = key;
  return a->x == b->x && a->d == b->d && rp_axes_equal(a->axes, b->axes) &&
         !memcmp(&a->from, &b->from, sizeof a->from) && !memcmp(&a->to, &b->to, sizeof a->to);
}

rp_value *rp_exchange_halos(rp_shard_builder *s, rp_value *x, rp_shard_span from,
                            rp_shard_placement to, size_t d) {
  rp_arena *arena = s->b.arena;
  rp_axes axes = to.sharding.dims[d];
  known_halo key = {x, NULL, d, axes, from, to.spans[d]};
  uint64_t hash = rp_hash_bytes(x->id, &key.to, sizeof key.to);
  const known_halo *known = rp_table_find(&s->halos, hash, is_same_halo, &key);
  if (known) return known->result;
  rp_groups groups = rp_groups_across(s, axes, rp_sharding_axes(arena, to.sharding));
  halo h = {s, &s->b, arena, x, d, (size_t)groups.size, axes, groups, from, key.to};
  key.result = exchange(&h, to);
  rp_table_add(arena, &s->halos, hash, rp_arena_copy(arena, &key, 1, sizeof key));
  return key.result;
}
