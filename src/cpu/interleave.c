#include "cpu/interleave.h"

size_t rp_consecutive_stores(const rp_stores *stores, size_t first) {
  const rp_store *start = &stores->at[first];
  size_t count = 1;
  for (; first + count < stores->count; count++) {
    const rp_store *next = start + count;
    rp_index expected = start->index;
    expected.constant += (int64_t)count;
    if (next->address.slot != start->address.slot || !rp_index_equal(next->index, expected) ||
        next->value->element != start->value->element)
      break;
  }
  return count;
}

size_t rp_interleaved_stores(const rp_stores *stores, size_t first, int variable) {
  const rp_store *start = &stores->at[first];
  int64_t stride = variable < 0 ? 0 : rp_index_scale(start->index, variable);
  bool can_interleave = stride > 1 && stride <= RP_MAX_INTERLEAVED_STORES &&
                        start->value->element != RP_I1 &&
                        rp_index_is_linear_in(start->index, variable);
  return can_interleave && rp_consecutive_stores(stores, first) >= (size_t)stride ? (size_t)stride
                                                                                  : 1;
}

// The vector that starts at element `start` of the interleaved run, which has `length` more.
static rp_ref interleave(const rp_emitter *emitter, const rp_store *first, const rp_ref *values,
                         int count, int start, int length) {
  int lanes = emitter->lanes;
  rp_ref mixed = rp_conform(emitter->f, values[0], first->value->element, lanes);
  for (int k = 1; k < count; k++) {
    int picks[RP_MAX_LANES];
    for (int i = 0; i < lanes; i++) {
      int source = (start + i) % count, lane = (start + i) / count;
      if (i >= length || source > k) picks[i] = -1;
      else if (source == k) picks[i] = lanes + lane;
      else picks[i] = k == 1 ? lane : i;
    }
    mixed = rp_loop_shuffle(emitter->f, mixed,
                            rp_conform(emitter->f, values[k], first->value->element, lanes), picks);
  }
  return mixed;
}

void rp_emit_interleaved_stores(rp_emitter *emitter, const rp_store *first, const rp_ref *values,
                                int count) {
  rp_element element = first->value->element;
  rp_loop_access access = rp_emit_access(emitter, &first->address, element, first->index);
  int lanes = emitter->lanes, total = emitter->active * count;
  for (int start = 0; start < total; start += lanes) {
    access.count = total - start < lanes ? total - start : 0;
    rp_emit_store(emitter->f, element,
                  interleave(emitter, first, values, count, start, total - start), access);
    access.offset_bytes += (int64_t)lanes * rp_element_bytes(element);
  }
}
