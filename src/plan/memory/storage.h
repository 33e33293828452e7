// Storage: a set of values that take turns in one slot, and the times at which each is there.
#pragma once

#include "plan/plan.h"

// Its times are those of an rp_span.
typedef struct {
  int64_t first, last;
  const rp_value *content; // A copy has the content of its source.
} rp_lifetime;

typedef struct rp_storage {
  struct rp_storage *merged_into;
  RP_LIST(rp_lifetime) lifetimes; // Disjoint, latest first.
  int64_t size_bytes;
  const rp_value *content; // If there is only one.
  // Memory from outside, if the storage has any: a parameter or a constant, and a result's
  // position.
  const rp_value *given;
  bool is_donated;
  int64_t result;
  rp_step *task; // The parallel loop, if each of its threads has a copy.
  rp_slot *slot;
  rp_span reserved; // If not zero, times at which its memory is in use too.
} rp_storage;

rp_storage *rp_storage_new(rp_arena *arena, int64_t size_bytes, const rp_value *content);
rp_storage *rp_storage_root(rp_storage *storage);
void rp_storage_occupy(rp_arena *arena, rp_storage *root, rp_lifetime lifetime);

// Whether the storage holds anything at that time.
bool rp_storage_is_live(const rp_storage *root, int64_t time);

// Merges the two, unless that would put different contents in one slot at one time, or overwrite
// read-only memory from outside. Returns whether it did.
bool rp_storage_merge(rp_arena *arena, rp_storage *a, rp_storage *b);

// A step's writes may overlap its reads only in the very same slot. To any other, memory is in use
// from the start of the step that writes it.
static inline rp_span rp_exclusive_span(int64_t first, int64_t last) {
  return (rp_span){first / 2 * 2, last};
}

// From its first use to its last, as other slots see it.
rp_span rp_storage_life(const rp_storage *root);

// Rounds up to the alignment of buffers. Saturates, so that allocating it fails later.
int64_t rp_aligned_size(int64_t size_bytes);
