// Tiled regions. Where a dimension runs through a stretch of ops without being mixed, the stretch
// becomes a loop over tiles of that dimension. Its intermediates then stay in the cache, and each
// thread takes whole tiles through it, loops included, with no barrier in between.
//
// The loops are ordinary `while` ops that slice what they read and update what they make, so the
// later passes need to know little of them. No result changes by a bit.
#pragma once

#include "plan/cost.h"

typedef struct {
  rp_processor processor;
  bool is_forced; // Tile wherever that is possible, whatever the estimate says.
  bool has_notes; // The runtime can keep notes of arguments and results (base/abi.h).
} rp_tile_options;

// The module has been through rp_optimize, and changes in place.
void rp_tile_module(rp_module *module, rp_tile_options options);
