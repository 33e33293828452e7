#include "kernel/frame.h"

#include "kernel/elements.h"

rp_frame *rp_outline(rp_arena *arena, rp_loop_program *program, const char *name,
                     int parameter_count) {
  rp_frame *frame = RP_NEW(arena, rp_frame);
  frame->f = rp_loop_function(program, name, parameter_count);
  frame->closure = rp_loop_parameter(frame->f, 0);
  return frame;
}

typedef struct {
  rp_capture capture;
  size_t position;
} placed_capture;

static bool same_capture(const void *item, const void *key) {
  const rp_capture *a = &((const placed_capture *)item)->capture, *b = key;
  return a->slot == b->slot && a->outer_value == b->outer_value && a->element == b->element;
}

static size_t place_capture(rp_frame *frame, rp_capture wanted) {
  rp_arena *arena = rp_loop_arena(frame->f);
  uint64_t hash = rp_hash_mix(rp_hash_mix(0, (uintptr_t)wanted.slot), wanted.outer_value);
  placed_capture *placed = rp_table_find(&frame->capture_positions, hash, same_capture, &wanted);
  if (placed) return placed->position;
  placed = RP_NEW(arena, placed_capture);
  *placed = (placed_capture){wanted, frame->captures.count};
  rp_table_add(arena, &frame->capture_positions, hash, placed);
  RP_PUSH(arena, frame->captures, wanted);
  return placed->position;
}

static rp_ref load_capture(rp_frame *frame, rp_capture wanted) {
  size_t position = place_capture(frame, wanted);
  rp_loop_access access = {.base = frame->closure,
                           .offset_bytes = (int64_t)position * RP_WORD_BYTES,
                           .is_invariant = true};
  return rp_emit_load(frame->f, wanted.element, 1, access);
}

rp_ref rp_frame_import(rp_frame *frame, rp_ref outer_value, rp_element element) {
  return frame->closure ? load_capture(frame, (rp_capture){NULL, outer_value, element})
                        : outer_value;
}

rp_loop_access rp_frame_access(rp_frame *frame, const rp_address *address) {
  const rp_slot *slot = address->slot;
  if (address->inner) return (rp_loop_access){.base = address->inner};
  if (!slot) return (rp_loop_access){.base = rp_frame_import(frame, address->outer, RP_I64)};
  if (slot->kind == RP_SLOT_LOCAL)
    return (rp_loop_access){.base = frame->local, .offset_bytes = slot->at};
  if (!frame->closure) return frame->find_slot(frame->back_end, slot);
  return (rp_loop_access){.base = load_capture(frame, (rp_capture){slot, 0, RP_I64})};
}

rp_ref rp_frame_address(rp_frame *frame, const rp_address *address) {
  rp_loop_access access = rp_frame_access(frame, address);
  return rp_loop_binary(frame->f, RP_LOOP_ADD, access.base,
                        rp_loop_i64(frame->f, access.offset_bytes));
}

static bool is_read_only(const rp_slot *slot) {
  return slot && (slot->kind == RP_SLOT_ARGUMENT || slot->kind == RP_SLOT_CONSTANT);
}

static int steady_depth(const rp_frame *frame, const rp_slot *slot) {
  if (!slot || slot->kind == RP_SLOT_LOCAL || slot->number >= frame->steady_depths.count) return 0;
  return (int)rp_max(frame->steady_depths.at[slot->number], 0);
}

bool rp_frame_is_steady(const rp_frame *frame, const rp_address *address) {
  return is_read_only(address->slot) || steady_depth(frame, address->slot);
}

void rp_frame_allow_hoisting(const rp_frame *frame, const rp_address *address,
                             rp_loop_access *access) {
  access->is_invariant = is_read_only(address->slot);
  access->steady_depth = steady_depth(frame, address->slot);
}
