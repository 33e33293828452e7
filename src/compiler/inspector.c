#include "compiler/inspector.h"

#include <stdatomic.h>

static rp_inspector *_Atomic current;

void rp_set_inspector(rp_inspector *inspector) { atomic_store(&current, inspector); }

void rp_report_inspections(rp_arena *arena, const rp_port_shardings *shardings) {
  rp_inspector *inspector = atomic_load(&current);
  for (size_t i = 0; inspector && i < shardings->inspection_count; i++) {
    rp_inspection one = shardings->inspections[i];
    const char *error = inspector(one.key.data, one.key.size, one.sharding.data, one.sharding.size);
    if (error)
      rp_fail(arena, RP_UNKNOWN, "the callback that inspects a sharding failed: %s", error);
  }
}
