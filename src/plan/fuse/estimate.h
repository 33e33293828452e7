// Whether a value is stored or computed again, by the cost model's estimate of each.
#pragma once

#include "plan/fuse/demand.h"

// What it takes to compute a value from those that will probably be stored. Zero for one of those.
typedef struct {
  bool is_computed, has_costly_op;
  int64_t ops, instructions; // For one vector of its elements.
  bool has_indexing;
  int64_t loaded_bytes; // The sizes of the stored values, added up.
  // If that is the same element of one stored value however often, that value. Otherwise null.
  const rp_value *sole_input;
} rp_element_cost;

// For a pointwise node. `earlier` is by value id, and has its operands'.
rp_element_cost rp_element_cost_of(const rp_node *node, const rp_element_cost *earlier);

bool rp_is_best_fused(const rp_target *target, const rp_value *value, const rp_element_cost *cost,
                      const rp_demand *wanted);
