// Cuts an array into the tiles that a program's partitions hold, and puts them together again.
#pragma once

#include "eval/eval.h"

// Zeroed, it gives each partition the whole array.
typedef struct {
  rp_dims counts;     // Of tiles along each dimension, then along those that replicate.
  rp_dims partitions; // By tile, in row-major order.
} rp_tile_assignment;

// From XLA's OpSharding message.
rp_tile_assignment rp_read_tile_assignment(rp_arena *arena, rp_bytes sharding, size_t rank,
                                           int64_t partitions);

// A tile past the array's end is padded with zeros. An uncut array is not copied.
rp_tensor rp_cut_tile(rp_arena *arena, const rp_tile_assignment *, int64_t partition,
                      rp_tensor whole);
void rp_paste_tile(rp_arena *arena, const rp_tile_assignment *, int64_t partition, rp_tensor tile,
                   rp_tensor whole);

// Copies the elements that both have, with `part`'s first at `starts` in `whole`.
void rp_copy_block(rp_arena *arena, rp_tensor part, rp_tensor whole, rp_dims starts, bool to_whole);

// The start or the end of each dimension. Where `shape` is larger, the rest is zeros.
rp_tensor rp_cropped(rp_arena *arena, rp_tensor whole, rp_dims shape, bool keeps_end);
