// Builds the ops that move lanes.
#include "loop/builder.h"

enum { GROUP_BYTES = 16, WIDEST_BYTES = 64 };

static rp_ref numbered(rp_loop *f, int op, rp_loop_type type, rp_ref x, rp_ref y, int number) {
  rp_inst inst = rp_inst_of(op, type, x, y);
  inst.number = number;
  return rp_loop_pure(f, inst);
}

// Crossing groups of 16 bytes is slow on some processors unless a whole group moves. So the lane's
// group is spread first, which its neighbours share. Those with the widest vectors need only one
// step.
static rp_ref spread_lane(rp_loop *f, rp_ref vector, int lane, int lanes) {
  rp_loop_type type = rp_loop_type_of(f, vector);
  int group = (int)rp_min(type.lanes, GROUP_BYTES / rp_loop_kind_bytes(type.kind));
  int picks[RP_MAX_LANES] = {0};
  if (f->program->vector_bytes == WIDEST_BYTES) group = type.lanes;
  for (; type.lanes > rp_max(lanes, group); type.lanes /= 2, lane %= type.lanes)
    vector = rp_loop_half(f, vector, lane / (type.lanes / 2));
  for (int i = 0; i < type.lanes; i++) picks[i] = lane / group * group + i % group;
  vector = rp_loop_shuffle(f, vector, 0, picks);
  for (int i = 0; i < type.lanes; i++) picks[i] = i / group * group + lane % group;
  vector = rp_loop_shuffle(f, vector, 0, picks);
  for (; type.lanes > lanes; type.lanes /= 2) vector = rp_loop_half(f, vector, 0);
  return vector;
}

rp_ref rp_loop_splat(rp_loop *f, rp_ref scalar, int lanes) {
  rp_inst x = rp_loop_at(f, scalar);
  if (x.lanes == lanes) return scalar;
  RP_ASSERT(f->arena, x.lanes == 1 && lanes > 1 && lanes <= RP_MAX_LANES);
  rp_loop_type type = {x.kind, lanes};
  if (x.kind == RP_LOOP_M64 && 8 * lanes > f->program->vector_bytes)
    return rp_loop_splat(f, rp_loop_convert(f, scalar, RP_LOOP_M32), lanes);
  if (x.op == RP_LOOP_CONSTANT) return rp_loop_constant(f, type, x.bits);
  if (x.op == RP_LOOP_EXTRACT && x.number && !rp_kind_is_mask(x.kind) && !f->expander &&
      f->insts.at[x.args[0]].lanes >= lanes && !rp_loop_has_escaped(f, scalar))
    return spread_lane(f, x.args[0], (int)x.number, lanes);
  return numbered(f, RP_LOOP_SPLAT, type, scalar, 0, 0);
}

rp_ref rp_loop_extract(rp_loop *f, rp_ref vector, int lane) {
  enum { MAX_STEPS = 8 };
  rp_inst x = rp_loop_at(f, vector);
  RP_ASSERT(f->arena, lane >= 0 && lane < x.lanes);
  if (x.lanes == 1) return vector;
  rp_loop_type type = {x.kind, 1};
  for (int step = 0; step < MAX_STEPS && !rp_loop_has_escaped(f, vector); step++) {
    if (rp_inst_has_lanes(&x)) return rp_loop_constant(f, type, rp_inst_lane(&x, lane));
    if (x.op == RP_LOOP_SPLAT) return x.args[0];
    if (x.op == RP_LOOP_INSERT && x.number == lane) return x.args[1];
    if (x.op == RP_LOOP_INSERT) {
      vector = x.args[0];
    } else if (x.op == RP_LOOP_HALF) {
      vector = x.args[0];
      lane += (int)x.number * x.lanes;
    } else if (x.op == RP_LOOP_JOIN) {
      vector = x.args[lane / (x.lanes / 2)];
      lane %= x.lanes / 2;
    } else if (x.op == RP_LOOP_SHUFFLE) {
      int pick = (int)rp_max(0, (int32_t)rp_inst_lane(&f->insts.at[x.args[2]], lane));
      vector = x.args[pick / x.lanes];
      lane = pick % x.lanes;
    } else {
      break;
    }
    x = f->insts.at[vector];
  }
  return numbered(f, RP_LOOP_EXTRACT, type, vector, 0, lane);
}

rp_ref rp_loop_shuffle(rp_loop *f, rp_ref x, rp_ref y, const int *picks) {
  rp_loop_type type = rp_loop_type_of(f, x);
  int lanes = type.lanes;
  y = y ? rp_loop_coerce(f, y, type) : x;
  bool reads[2] = {false, false}, stays = true;
  for (int i = 0; i < lanes; i++) {
    RP_ASSERT(f->arena, picks[i] >= -1 && picks[i] < 2 * lanes);
    if (picks[i] < 0) continue;
    reads[picks[i] >= lanes] = true;
    stays &= picks[i] % lanes == i;
  }
  if (!reads[1]) y = x;
  if (!reads[0]) x = y;
  if (x == y && (stays || f->insts.at[x].op == RP_LOOP_SPLAT)) return x;

  const rp_inst *sources[2] = {&f->insts.at[x], &f->insts.at[y]};
  bool is_constant = rp_inst_has_lanes(sources[0]) && rp_inst_has_lanes(sources[1]);
  uint64_t bits[RP_MAX_LANES];
  for (int i = 0; i < lanes; i++) {
    int pick = x == y && picks[i] >= lanes ? picks[i] - lanes : picks[i];
    if (!is_constant) bits[i] = (uint64_t)pick;
    else bits[i] = rp_inst_lane(sources[pick >= lanes], pick < 0 ? 0 : pick % lanes);
  }
  if (is_constant) return rp_loop_constant_lanes(f, type, bits);
  rp_inst inst = rp_inst_of(RP_LOOP_SHUFFLE, type, x, y);
  inst.args[2] = rp_loop_constant_lanes(f, (rp_loop_type){RP_LOOP_I32, lanes}, bits);
  return rp_loop_pure(f, inst);
}

rp_ref rp_loop_permute(rp_loop *f, rp_ref x, rp_ref picks) {
  rp_loop_type type = rp_loop_type_of(f, x), index = {rp_integer_kind(type.kind), type.lanes};
  RP_ASSERT(f->arena, type.lanes > 1 && !rp_kind_is_mask(type.kind));
  picks = rp_loop_coerce(f, picks, index);
  // Such a vector is only half of the smallest register.
  if (type.lanes * rp_loop_kind_bytes(type.kind) < GROUP_BYTES)
    picks = rp_loop_binary(f, RP_LOOP_AND, picks, rp_loop_constant(f, index, 1));
  return numbered(f, RP_LOOP_PERMUTE, type, x, picks, 0);
}

rp_ref rp_loop_half(rp_loop *f, rp_ref vector, int half) {
  rp_inst x = rp_loop_at(f, vector);
  RP_ASSERT(f->arena, x.lanes > 1 && (half == 0 || half == 1));
  rp_loop_type type = {x.kind, x.lanes / 2};
  if (type.lanes == 1) return rp_loop_extract(f, vector, half);
  if (x.op == RP_LOOP_CONSTANT) return rp_loop_constant(f, type, x.bits);
  if (x.op == RP_LOOP_VECTOR)
    return rp_loop_constant_lanes(f, type, x.lane_bits + (half ? type.lanes : 0));
  if (x.op == RP_LOOP_SPLAT) return rp_loop_splat(f, x.args[0], type.lanes);
  if (x.op == RP_LOOP_JOIN) return x.args[half];
  return numbered(f, RP_LOOP_HALF, type, vector, 0, half);
}

rp_ref rp_loop_join(rp_loop *f, rp_ref low, rp_ref high) {
  rp_loop_type type = rp_loop_type_of(f, low);
  high = rp_loop_coerce(f, high, type);
  if (type.lanes == 1) return rp_loop_pack(f, (rp_ref[]){low, high}, 2, 2);
  rp_inst x = f->insts.at[low], y = f->insts.at[high];
  type.lanes *= 2;
  RP_ASSERT(f->arena, type.lanes <= RP_MAX_LANES);
  if (rp_inst_has_lanes(&x) && rp_inst_has_lanes(&y)) {
    uint64_t bits[RP_MAX_LANES];
    for (int i = 0; i < type.lanes; i++) bits[i] = rp_inst_lane(i < x.lanes ? &x : &y, i % x.lanes);
    return rp_loop_constant_lanes(f, type, bits);
  }
  if (x.op == RP_LOOP_HALF && y.op == RP_LOOP_HALF && x.args[0] == y.args[0] && x.number < y.number)
    return x.args[0];
  if (low == high && x.op == RP_LOOP_SPLAT) return rp_loop_splat(f, x.args[0], type.lanes);
  return numbered(f, RP_LOOP_JOIN, type, low, high, 0);
}

// Where the scalars of a pack come from.
typedef struct {
  bool is_splat, is_constant;
  bool is_shuffle; // Of `sources`, the second of which may be zero.
  rp_ref sources[2];
  int picks[RP_MAX_LANES]; // Those from the second source count from RP_MAX_LANES.
} origin;

static origin find_origin(const rp_loop *f, const rp_ref *scalars, int count, int lanes) {
  RP_ASSERT(f->arena, count >= 1 && count <= lanes && lanes <= RP_MAX_LANES);
  origin o = {.is_splat = true, .is_constant = true, .is_shuffle = true};
  memset(o.picks, -1, sizeof o.picks);
  for (int i = 0; i < count; i++) {
    rp_inst x = rp_loop_at(f, scalars[i]);
    RP_ASSERT(f->arena, x.lanes == 1);
    o.is_splat &= scalars[i] == scalars[0];
    o.is_constant &= x.op == RP_LOOP_CONSTANT;
    o.is_shuffle &= x.op == RP_LOOP_EXTRACT;
    if (!o.is_shuffle) continue;
    const rp_inst *vector = &f->insts.at[x.args[0]];
    int side = i > 0 && x.args[0] != o.sources[0];
    if (!o.sources[side]) o.sources[side] = x.args[0];
    // Masks have no cheap join.
    bool needs_join = vector->lanes < lanes || vector->lanes != f->insts.at[o.sources[0]].lanes;
    o.is_shuffle = o.sources[side] == x.args[0] && vector->kind == f->insts.at[scalars[0]].kind &&
                   !(needs_join && (rp_kind_is_mask(vector->kind) || f->expander));
    o.picks[i] = side * RP_MAX_LANES + (int)x.number;
  }
  return o;
}

bool rp_loop_packs_cheaply(const rp_loop *f, const rp_ref *scalars, int count, int lanes) {
  origin o = find_origin(f, scalars, count, lanes);
  return o.is_splat || o.is_constant || o.is_shuffle;
}

int rp_loop_leading_lanes(const rp_loop *f, const rp_ref *scalars, int count) {
  rp_ref vector = rp_loop_at(f, scalars[0]).args[0];
  for (int i = 0; i < count; i++) {
    rp_inst x = rp_loop_at(f, scalars[i]);
    if (x.op != RP_LOOP_EXTRACT || x.args[0] != vector || x.number != i) return i;
  }
  return count;
}

static rp_ref pack_by_inserting(rp_loop *f, const rp_ref *scalars, int count, rp_loop_type type) {
  if (rp_loop_kind_bytes(type.kind) * type.lanes > GROUP_BYTES) {
    int half = type.lanes / 2;
    rp_ref low = rp_loop_pack(f, scalars, (int)rp_min(count, half), half);
    return rp_loop_join(f, low,
                        count > half ? rp_loop_pack(f, scalars + half, count - half, half) : low);
  }
  // A lane that is about to be replaced is not worth spreading.
  rp_ref vector = f->insts.at[scalars[0]].op == RP_LOOP_EXTRACT
                      ? numbered(f, RP_LOOP_SPLAT, type, scalars[0], 0, 0)
                      : rp_loop_splat(f, scalars[0], type.lanes);
  for (int i = 1; i < count; i++)
    if (scalars[i] != scalars[0]) {
      rp_ref scalar = rp_loop_coerce(f, scalars[i], (rp_loop_type){type.kind, 1});
      vector = numbered(f, RP_LOOP_INSERT, type, vector, scalar, i);
    }
  return vector;
}

static rp_ref pack_masks(rp_loop *f, const rp_ref *masks, int count, rp_loop_type type) {
  rp_ref integers[RP_MAX_LANES] = {0};
  type.kind = rp_integer_kind(type.kind);
  for (int i = 0; i < count; i++) integers[i] = rp_loop_convert(f, masks[i], type.kind);
  rp_ref packed = rp_loop_pack(f, integers, count, type.lanes);
  return rp_loop_binary(f, RP_LOOP_NE, packed, rp_loop_constant(f, type, 0));
}

static rp_ref pack_by_shuffling(rp_loop *f, origin *o, int count, int lanes) {
  rp_ref x = o->sources[0], y = o->sources[1] ? o->sources[1] : x;
  int x_lanes = f->insts.at[x].lanes, y_lanes = f->insts.at[y].lanes;
  int width = (int)rp_max(lanes, rp_max(x_lanes, y_lanes)), second = width;
  if (x_lanes == y_lanes && x_lanes < width) {
    x = y = rp_loop_join(f, x, y);
    second = x_lanes;
  }
  while (f->insts.at[x].lanes < width) x = rp_loop_join(f, x, x);
  while (f->insts.at[y].lanes < width) y = rp_loop_join(f, y, y);
  for (int i = 0; i < count; i++)
    if (o->picks[i] >= RP_MAX_LANES) o->picks[i] += second - RP_MAX_LANES;
  rp_ref vector = rp_loop_shuffle(f, x, y, o->picks);
  for (; width > lanes; width /= 2) vector = rp_loop_half(f, vector, 0);
  return vector;
}

rp_ref rp_loop_pack(rp_loop *f, const rp_ref *scalars, int count, int lanes) {
  origin o = find_origin(f, scalars, count, lanes);
  rp_loop_type type = {f->insts.at[scalars[0]].kind, lanes};
  if (type.kind == RP_LOOP_M64 && 8 * lanes > f->program->vector_bytes) type.kind = RP_LOOP_M32;
  bool is_one_lane = o.is_splat && (count > 1 || f->insts.at[o.sources[0]].lanes < lanes);
  if (o.is_shuffle && lanes > 1 && (!is_one_lane || rp_kind_is_mask(type.kind)))
    return pack_by_shuffling(f, &o, count, lanes);
  if (o.is_splat) return rp_loop_splat(f, scalars[0], lanes);
  if (o.is_constant) {
    uint64_t bits[RP_MAX_LANES];
    for (int i = 0; i < lanes; i++) bits[i] = f->insts.at[scalars[rp_min(i, count - 1)]].bits;
    return rp_loop_constant_lanes(f, type, bits);
  }
  return rp_kind_is_mask(type.kind) ? pack_masks(f, scalars, count, type)
                                    : pack_by_inserting(f, scalars, count, type);
}
