// Store-to-load forwarding. A trip through memory takes a processor over ten cycles, and about
// twenty if the store was masked or narrower than the load.
#include "loop/builder.h"

// More scalars than this take longer to insert into a vector than to load.
enum { MAX_INSERTED_LANES = 4, SEARCH_DEPTH = 3 };

void rp_loop_remember_store(rp_loop *f, rp_ref store) {
  f->stores[f->store_count++ % RP_REMEMBERED_STORES] = store;
}

static bool may_point_into_stack(const rp_loop *f, rp_ref address, int depth) {
  const rp_inst *inst = &f->insts.at[address];
  switch (inst->op) {
  case RP_LOOP_CONSTANT:
  case RP_LOOP_LOAD:
  case RP_LOOP_PARAMETER:
  case RP_LOOP_MUL:
  case RP_LOOP_SHL: return false;
  case RP_LOOP_ADD:
    return !depth || may_point_into_stack(f, inst->args[0], depth - 1) ||
           may_point_into_stack(f, inst->args[1], depth - 1);
  default: return true;
  }
}

static bool are_apart(const rp_loop *f, rp_ref x, rp_ref y) {
  bool is_x_stack = f->insts.at[x].op == RP_LOOP_STACK;
  bool is_y_stack = f->insts.at[y].op == RP_LOOP_STACK;
  if (is_x_stack == is_y_stack) return is_x_stack && x != y;
  return !may_point_into_stack(f, is_x_stack ? y : x, SEARCH_DEPTH);
}

static bool is_consecutive(const rp_loop *f, const rp_inst *access) {
  return !access->args[RP_ARG_INDEX] || f->insts.at[access->args[RP_ARG_INDEX]].lanes == 1;
}

// Whether the two addresses differ only in their offsets.
static bool are_comparable(const rp_inst *x, const rp_inst *y) {
  return x->args[RP_ARG_BASE] == y->args[RP_ARG_BASE] &&
         x->args[RP_ARG_INDEX] == y->args[RP_ARG_INDEX] &&
         (!x->args[RP_ARG_INDEX] || rp_inst_stored_bytes(x) == rp_inst_stored_bytes(y));
}

typedef struct {
  rp_ref value;
  int lane;
} stored_lane;

// Finds the latest store to each lane of the load. False if one is unknown, or of another type.
static bool find_lanes(const rp_loop *f, const rp_inst *load, stored_lane *lanes) {
  int64_t bytes = rp_inst_stored_bytes(load);
  int missing = load->count;
  for (size_t age = 1; missing && age <= f->store_count && age <= RP_REMEMBERED_STORES; age++) {
    const rp_inst *store = &f->insts.at[f->stores[(f->store_count - age) % RP_REMEMBERED_STORES]];
    if (!are_comparable(load, store)) {
      if (are_apart(f, load->args[RP_ARG_BASE], store->args[RP_ARG_BASE])) continue;
      return false;
    }
    int64_t begin = store->number - load->number;
    int64_t end = begin + (int64_t)store->count * rp_inst_stored_bytes(store);
    if (end <= 0 || begin >= load->count * bytes) continue;
    if (store->kind != load->kind || store->width != RP_FULL || store->args[RP_ARG_MASK] ||
        begin % bytes)
      return false;
    for (int64_t i = rp_max(begin / bytes, 0); i < rp_min(end / bytes, load->count); i++) {
      if (lanes[i].value) continue;
      lanes[i] = (stored_lane){store->args[RP_ARG_VALUE], (int)(i - begin / bytes)};
      missing--;
    }
  }
  return !missing;
}

// Zero if that would take too many instructions.
static rp_ref assemble(rp_loop *f, const rp_inst *load, const stored_lane *lanes) {
  bool is_whole = f->insts.at[lanes[0].value].lanes == load->lanes;
  for (int i = 0; i < load->count; i++)
    is_whole &= lanes[i].value == lanes[0].value && lanes[i].lane == i;
  if (is_whole) return lanes[0].value;

  rp_ref scalars[RP_MAX_LANES] = {0};
  for (int i = 0; i < load->count; i++)
    scalars[i] = rp_loop_extract(f, lanes[i].value, lanes[i].lane);
  if (load->lanes == 1) return scalars[0];
  bool pays = load->count <= MAX_INSERTED_LANES ||
              rp_loop_packs_cheaply(f, scalars, load->count, load->lanes);
  return pays ? rp_loop_pack(f, scalars, load->count, load->lanes) : 0;
}

rp_ref rp_loop_forward(rp_loop *f, const rp_inst *load) {
  if (!f->store_count || f->expander || load->width != RP_FULL || load->args[RP_ARG_MASK] ||
      !is_consecutive(f, load))
    return 0;
  stored_lane lanes[RP_MAX_LANES] = {{0}};
  rp_ref value = find_lanes(f, load, lanes) ? assemble(f, load, lanes) : 0;
  if (!value || load->count == load->lanes) return value;

  uint64_t kept[RP_MAX_LANES];
  for (int i = 0; i < load->lanes; i++) kept[i] = i < load->count ? UINT64_MAX : 0;
  return rp_loop_binary(f, RP_LOOP_AND, value, rp_loop_constant_lanes(f, rp_inst_type(load), kept));
}
