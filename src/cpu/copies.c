// Lowers the copies that the planner could not remove, and the swaps that stand in for some.
#include "cpu/steps.h"
#include "loop/counted.h"

void rp_lower_copy(rp_lowerer *self, const rp_step *step) {
  const rp_slot *to = rp_placement_of(self->plan, step->node->results.at[0])->slot;
  const rp_slot *from = rp_placement_of(self->plan, step->source)->slot;
  if (to == from) return;
  RP_ASSERT(self->arena, !self->task || to->kind == RP_SLOT_TASK); // Or threads would race.
  if (!step->is_swap) {
    rp_lower_parts(self, step);
    return;
  }
  rp_swapped_slot *a = rp_find_swapped(self, to), *b = rp_find_swapped(self, from);
  rp_ref address = a->address;
  a->address = b->address;
  b->address = address;
}

typedef struct {
  rp_address sides[2];
  rp_element element;
  int64_t count;
} swap;

static void describe_swap(rp_kernel *kernel, const rp_point *point, const void *data) {
  const swap *self = data;
  rp_graph *graph = &kernel->body->graph;
  for (int side = 0; side < 2; side++) {
    const rp_expr *other =
        rp_expr_load(graph, self->element, self->sides[!side], point->at[0], self->count, false);
    RP_PUSH(graph->arena, kernel->stores, (rp_store){self->sides[side], point->at[0], other});
  }
}

void rp_restore_swapped(rp_lowerer *self, const rp_step *loop, rp_ref *addresses) {
  rp_loop *f = self->frame.f;
  for (size_t i = 0; i < loop->swapped.count; i++) {
    const rp_slot *slot = loop->swapped.at[i];
    rp_ref original = rp_frame_address(&self->frame, &(rp_address){.slot = slot});
    // The slot that now lies at this one's original address moves to where this one is.
    bool has_partner = false;
    for (size_t k = i + 1; k < loop->swapped.count; k++) {
      if (loop->swapped.at[k]->size_bytes != slot->size_bytes) continue;
      has_partner = true;
      addresses[k] = rp_loop_select(f, rp_loop_binary(f, RP_LOOP_EQ, addresses[k], original),
                                    addresses[i], addresses[k]);
    }
    rp_ref has_moved = rp_loop_binary(f, RP_LOOP_NE, addresses[i], original);
    if (!has_partner || !rp_when(f, has_moved)) continue;
    rp_element element = slot->size_bytes % 4 ? RP_U8 : RP_U32;
    swap both = {{{.outer = original}, {.outer = addresses[i]}},
                 element,
                 slot->size_bytes / rp_element_bytes(element)};
    rp_run_description(self, loop->node,
                       (rp_description){RP_DIMS(both.count), describe_swap, &both}, false);
    rp_end_when(f, has_moved);
  }
}
