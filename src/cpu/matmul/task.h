// The state that the parts of a matmul's lowering share.
#pragma once

#include "cpu/loops.h"
#include "cpu/matmul/tiling.h"

enum { RP_MATMUL_LINE_BYTES = 64 };

// The memory that a load covers: evenly spaced runs of cache lines.
typedef struct {
  const rp_expr *load; // Null if there is none.
  int64_t runs, run_lines, stride_bytes;
} rp_footprint;

typedef struct {
  rp_tiling tiling;
  rp_arena *arena;
  rp_graph *graph;
  rp_element element;
  rp_kernel pack, unpack, epilogue;
  rp_vector_loops pack_loops, unpack_loops, epilogue_loops;
  bool packs_by_rows; // The pack kernel is of one row of a panel, rather than of the panel.
  rp_expr *product;   // What the epilogue reads.
  const rp_expr *packed_right; // A load of a step's first element, if it was packed ahead.
  rp_exprs operand_exprs;
  int left_lanes, unroll;
  bool finishes_in_registers; // A tile goes through the epilogue before it is stored.
  const rp_prefix *prefix;    // Or null.
  rp_index prefix_position;
  bool has_column_prefix; // Nothing reads the result past it, and it is along the panels.
  // These count from the start of the tensors, so users shift the memory's address back to suit.
  rp_index panel_row, left_column;
  rp_index step;            // The number of a step of the contraction.
  rp_index position_in_run; // The last contracted variable.
  rp_index next_tile;       // Passes evenly over the next tile's streamed rows, in one sweep.
  rp_footprint right_block; // What a group's panels are packed from, if that is prefetched.
  struct rp_matmul_band *bands[2]; // Of each operand, or null.
  int64_t batch_tasks;             // So many run together, since they share a band.
  // The thread's own memory holds the panels, then the left operand's tile, then a run of its
  // padding, then the sums, then the bands.
  int64_t panel_bytes, left_offset, padding_offset, sums_offset;
} rp_matmul;

// What is being emitted: one task, and within it one tile.
typedef struct {
  rp_matmul *matmul;
  const rp_tiling *t;
  rp_loop *f;
  rp_emitter *emitter;
  rp_loop_range ranges[RP_MAX_VARIABLES], group, chunk;
  rp_ref is_first_block, is_last_block;
  rp_ref prefix_length;
  rp_ref next_task_right,
      next_right; // Where the next task's and the next block's footprints start.
  rp_address panel, left;
  rp_ref row_sums, sums; // Of the first element of the row of tiles, and of the tile.

  rp_ref tile_in_chunk, first_row, first_column,
      accumulators[RP_MAX_TILE_ROWS * RP_MAX_TILE_VECTORS];
  rp_ref row_starts[RP_MAX_TILE_ROWS]; // Of a padded left operand.
  int rows, vectors;
  int64_t columns;
} rp_matmul_task;
