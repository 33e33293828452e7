// Loads of vectors whose elements lie a constant distance apart. None is a gather by run-time
// indices, and one that may leave its array needs masks only where it crosses an end.
#pragma once

#include "kernel/elements.h"

// Loads up to this far apart are contiguous loads and shuffles, rather than a load for each lane.
// Vectors of 64 bytes have more lanes to fill, and one instruction to shuffle any two.
enum { RP_MAX_SHUFFLED_STRIDE = 4, RP_MAX_WIDE_SHUFFLED_STRIDE = 7 };

static inline int rp_max_shuffled_stride(int vector_bytes, int lanes) {
  return vector_bytes == 64 && lanes >= 8 ? RP_MAX_WIDE_SHUFFLED_STRIDE : RP_MAX_SHUFFLED_STRIDE;
}

typedef struct {
  rp_element element;
  int lanes, active; // Lanes from `active` on touch no memory.
  int64_t stride;    // In elements. Not zero.
  rp_loop_kind index_kind;
} rp_strided;

// The same place, with its scalar index added to the base.
rp_loop_access rp_without_index(rp_loop *f, rp_loop_access access, int element_bytes);

// The vector of each lane's distance from the first.
rp_ref rp_lane_steps(rp_loop *f, rp_loop_type type, int64_t stride);

// `access` is to the element of lane 0.
rp_ref rp_load_strided(rp_loop *f, rp_strided vector, rp_loop_access access);

// Where each lane's element is. All from `least` to `greatest` may be read.
typedef struct {
  int64_t offsets[RP_MAX_LANES], least, greatest;
} rp_pattern;

// Loads whole vectors that cover the offsets from `access`, and shuffles them. Ignores the stride.
rp_ref rp_load_pattern(rp_loop *f, rp_strided vector, const rp_pattern *pattern,
                       rp_loop_access access);

// A gather within a run of at most this many vectors loads them all and permutes them.
static inline int rp_max_permuted_vectors(int lanes) { return (int)rp_min(lanes / 2, 4); }

// Each lane takes the element that `picks` names, of the `length` that start at `access`. Ignores
// the stride.
rp_ref rp_load_permuted(rp_loop *f, rp_strided vector, rp_ref picks, int length,
                        rp_loop_access access);

// Gathers narrow elements with the words that hold them, as no instruction gathers less.
// `positions` are I32, and below `count`, which is at least a word's. Ignores the stride.
rp_ref rp_gather_from_words(rp_loop *f, rp_strided vector, rp_loop_access array, rp_ref positions,
                            int64_t count);

// Lane 0 is element `position`, an I64, of the `count` that start at `array`. Lanes outside them
// are unspecified.
rp_ref rp_load_strided_within(rp_loop *f, rp_strided vector, rp_loop_access array, rp_ref position,
                              int64_t count);
