#include "cli/tiles.h"

#include "cli/tensors.h"
#include "read/protobuf.h"

static bool is_permutation(rp_dims dims, int64_t count) {
  return (int64_t)dims.count == count && rp_is_permutation(dims);
}

rp_tile_assignment rp_read_tile_assignment(rp_arena *arena, rp_bytes sharding, size_t rank,
                                           int64_t partitions) {
  enum { KIND = 1, COUNTS = 3, PARTITIONS = 4, IOTA_SHAPE = 9, IOTA_ORDER = 10, FIELD_END };
  enum { REPLICATED = 0, TILED = 3, MANUAL = 4 };
  rp_proto message = {arena, sharding, "the plugin's sharding is not one that redpoll can follow"};
  rp_dims lists[FIELD_END] = {0};
  int64_t kind = REPLICATED;
  for (rp_proto_field f; rp_proto_next(&message, &f);) {
    if (f.number == KIND) kind = f.integer;
    bool is_list = f.number == COUNTS || f.number == PARTITIONS || f.number == IOTA_SHAPE ||
                   f.number == IOTA_ORDER;
    while (is_list && f.inner.rest.size) {
      uint64_t item = rp_proto_take_varint(&f.inner);
      if (item > (uint64_t)partitions + rank) rp_proto_fail(&message, "a number is too large");
      lists[f.number] = rp_dims_join(arena, lists[f.number], RP_DIMS((int64_t)item));
    }
  }
  if (kind == REPLICATED || kind == MANUAL) return (rp_tile_assignment){0};
  rp_tile_assignment tiling = {lists[COUNTS], lists[PARTITIONS]};
  if (rp_dims_product(lists[IOTA_SHAPE]) == partitions &&
      is_permutation(lists[IOTA_ORDER], (int64_t)lists[IOTA_SHAPE].count))
    tiling.partitions = rp_transposed_iota(arena, lists[IOTA_SHAPE], lists[IOTA_ORDER]);
  if (kind != TILED || tiling.counts.count < rank || rp_dims_product(tiling.counts) != partitions ||
      !is_permutation(tiling.partitions, partitions))
    rp_proto_fail(&message, "it does not give each partition a tile");
  return tiling;
}

void rp_copy_block(rp_arena *arena, rp_tensor part, rp_tensor whole, rp_dims starts,
                   bool to_whole) {
  rp_dims rows = rp_dims_copy(arena, part.type.shape), index = rp_dims_new(arena, rows.count);
  for (size_t d = 0; d < rows.count; d++)
    rows.at[d] = rp_max(0, rp_min(rows.at[d], whole.type.shape.at[d] - starts.at[d]));
  if (!rp_dims_product(rows)) return;
  int64_t size = rp_element_bytes(part.type.element),
          length = rows.count ? rows.at[--rows.count] : 1;
  do {
    int64_t in_part = 0, in_whole = 0;
    for (size_t d = 0; d < index.count; d++) {
      in_part = in_part * part.type.shape.at[d] + index.at[d];
      in_whole = in_whole * whole.type.shape.at[d] + starts.at[d] + index.at[d];
    }
    char *small = (char *)part.data + in_part * size, *large = (char *)whole.data + in_whole * size;
    memcpy(to_whole ? large : small, to_whole ? small : large, (size_t)(length * size));
  } while (rp_dims_advance(rows, index.at));
}

static rp_dims tile_starts(rp_arena *arena, const rp_tile_assignment *tiling, int64_t partition,
                           rp_dims tile) {
  rp_dims starts = rp_dims_strides(arena, tiling->counts);
  int64_t position = rp_dims_find(tiling->partitions, partition);
  for (size_t d = 0; d < tile.count; d++)
    starts.at[d] = position / starts.at[d] % tiling->counts.at[d] * tile.at[d];
  return starts;
}

rp_tensor rp_cut_tile(rp_arena *arena, const rp_tile_assignment *tiling, int64_t partition,
                      rp_tensor whole) {
  if (!tiling->counts.count) return whole;
  rp_dims shape = rp_dims_copy(arena, whole.type.shape);
  for (size_t d = 0; d < shape.count; d++)
    shape.at[d] = rp_ceil_div(shape.at[d], tiling->counts.at[d]);
  rp_tensor tile = rp_new_tensor(arena, (rp_type){whole.type.element, shape});
  rp_copy_block(arena, tile, whole, tile_starts(arena, tiling, partition, shape), false);
  return tile;
}

void rp_paste_tile(rp_arena *arena, const rp_tile_assignment *tiling, int64_t partition,
                   rp_tensor tile, rp_tensor whole) {
  if (tiling->counts.count)
    rp_copy_block(arena, tile, whole, tile_starts(arena, tiling, partition, tile.type.shape), true);
}

rp_tensor rp_cropped(rp_arena *arena, rp_tensor whole, rp_dims shape, bool keeps_end) {
  rp_dims starts = rp_dims_new(arena, shape.count);
  for (size_t d = 0; keeps_end && d < shape.count; d++)
    starts.at[d] = rp_max(whole.type.shape.at[d] - shape.at[d], 0);
  rp_tensor part = rp_new_tensor(arena, (rp_type){whole.type.element, shape});
  rp_copy_block(arena, part, whole, starts, false);
  return part;
}
