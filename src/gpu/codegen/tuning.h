// The thresholds of GPU lowering. They are conventional values: none has been tuned on a GPU.
#pragma once

enum {
  RP_GPU_BLOCK_THREADS = 256,
  RP_GPU_WARP = 32,  // Neighbouring threads, whose accesses should be neighbours too.
  RP_GPU_SECTOR = 8, // The fewest neighbours whose floats fill a transfer from memory.
  RP_GPU_POINTS_PER_THREAD = 4,
  // A kernel with this many threads fills a device.
  RP_GPU_ENOUGH_THREADS = 1 << 16,
  RP_GPU_UNROLLED_EXPRS = 32,

  // Steps of up to this many points cost less than a launch, so a run of them shares one block.
  RP_GPU_SMALL_POINTS = 1024,
  RP_GPU_MAX_SMALL_STEPS = 16,
  // A loop or a branch takes one block up to these sizes. Its data stays in that core's cache.
  RP_GPU_LOOPED_POINTS = 8192,
  RP_GPU_LOOPED_ROWS = 16,
  RP_GPU_MAX_LOOPED_STEPS = 512,
  RP_GPU_FUEL = 1 << 16,      // By estimate, 10 ms.
  RP_GPU_TERMS_PER_POINT = 8, // Of a product. Its loads overlap, as no store comes between them.

  RP_GPU_SHORTEST_SHARED_SCAN = 32, // One thread takes a shorter row.

  // The commands in a recording.
  RP_GPU_FEWEST_RECORDED = 4,
  RP_GPU_MOST_RECORDED = 2048,

  // A scatter does up to this many updates one after another: if its combiner commutes, and if not.
  RP_GPU_ORDERED_COMMUTING_UPDATES = 32,
  RP_GPU_ORDERED_UPDATES = 1024,

  // A matmul's block is a square of threads, each with a square of results.
  RP_GPU_TILE_THREADS = 16,
  RP_GPU_TILE_RESULTS = 4,
  RP_GPU_TILE_DEPTH = 16,
  // A matmul with fewer blocks than this is split, into parts of the contraction at least that
  // long.
  RP_GPU_ENOUGH_BLOCKS = 128,
  RP_GPU_SHORTEST_PART = 128,
  // An operand is packed for BLAS if each element has this many uses, among that many
  // multiplications.
  RP_GPU_PACKED_USES = 32,
  RP_GPU_PACKED_WORK = 1 << 20,
  RP_GPU_MAX_PACKED_BYTES = 1 << 28,

  // A transpose moves squares of a warp's side, if both its sides are at least this long.
  RP_GPU_SHORTEST_TRANSPOSED = 16,

  RP_GPU_SORTING_THREADS = 512, // Each has two elements of a segment.
  RP_GPU_FFT_RADIX = 8,
};
