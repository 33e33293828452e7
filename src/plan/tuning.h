// The planner's thresholds. None of them can change a result; those that can are in ir/numerics.h.
#pragma once

enum {
  // Tensors of up to this many elements live in registers. Straight-line code runs once, so there
  // the shorter code of a vector loop wins sooner.
  RP_TINY_IN_LOOP = 16,
  RP_TINY_ELSEWHERE = 4,
  // A tiny reduction is unrolled if it reads at most this many times the limit: a 4 x 4 matmul.
  RP_TINY_REDUCTION_FACTOR = 4,

  // A reduction of up to this many elements is unrolled in its reader. Nested ones multiply the
  // copies of their operands' code, which the second number bounds.
  RP_FUSED_REDUCTION_SIZE = 4,
  RP_MAX_FUSED_COPIES = 16,
  // So is a sum of up to this many products of rows, if the rows have at least that many elements.
  RP_FUSED_WINDOW_SIZE = 9,
  RP_SHORTEST_WINDOWED_ROW = 16,
  RP_FUSED_CONCATENATE_OPERANDS = 3,
  RP_FUSED_CONCATENATE_OPS = 8,
  RP_LONGEST_INTERLEAVED = 4,
  // A band of a padded image takes this share of the second-level cache. A smaller image is stored.
  RP_BANDS_IN_CACHE = 4,

  // Up to this size, a strided view that a sum of products reads many times is stored.
  RP_MAX_STAGED_ELEMENTS = 64 << 10,
  RP_STAGED_TRANSPOSE_READS = 8,
  // A value is unpacked if each element comes from fewer stored bytes than this, by so few ops.
  RP_MOST_PACKED_BYTES = 3,
  RP_MOST_UNPACKING_OPS = 8,

  // Each reader of a fused value gets its own copy of the code.
  RP_MAX_FUSED_READERS = 6,
  // Longer code than this is copied only for a value of at least this size.
  RP_MOST_COPIED_INSTRUCTIONS = 48,
  RP_MIN_SPLIT_BYTES = 64 << 10,
  // A temporary is oversized if it is larger than any cache, and RP_OVERSIZED_FACTOR times larger
  // than the program's arguments and results. Rather than store it, its readers may compute it up
  // to RP_OVERSIZED_PASSES times.
  RP_MIN_OVERSIZED_BYTES = 32 << 20,
  RP_OVERSIZED_FACTOR = 4,
  RP_OVERSIZED_PASSES = 4,

  // Bounds the recursion over fused ops. Threefry's twenty rounds are about 70 deep.
  RP_MAX_FUSED_DEPTH = 160,

  // Merging stops where a nest would run out of registers or of hardware prefetch streams.
  RP_MAX_NEST_ROOTS = 8,
  RP_MAX_NEST_READS = 16,
  RP_MAX_COMPARED_READS = 64, // Of any kind. Comparing two nests' reads takes quadratic time.
  RP_MAX_NEST_OPS = 400,
  RP_MAX_KERNEL_NESTS = 16,
  // How many steps earlier a nest may move to share a read, keeping its result live meanwhile.
  RP_MAX_SIBLING_DISTANCE = 256,

  // A GPU's row-wise kernels need rows that keep a block of threads busy, and enough of them.
  RP_MIN_ROW_ELEMENTS = 32,
  RP_MAX_ROW_ELEMENTS = 64 << 10,
  RP_MIN_ROWS = 8,
  RP_ROW_ELEMENTS_PER_OP = 4,
  RP_OPS_PER_FUNCTION = 32,

  // A region takes in matmuls and loops only through values of at least this share of its seed's
  // size, and other ops through this many smaller values in a row.
  RP_LARGE_SHARE_OF_SEED = 8,
  RP_MAX_SMALL_HOPS = 4,
  // It stays within this many nodes of its seed. A loop's gradient may be far away.
  RP_REACH_OF_VALUE = 192,
  RP_REACH_OF_LOOP = 4096,
  // The estimate is rough, so tiles must promise to save this share of the time, and this much.
  RP_LEAST_TILING_GAIN = 6,
  RP_LEAST_TILING_GAIN_NS = 20 * 1000,
  // Less can go wrong in a row-wise region.
  RP_LEAST_ROW_TILING_GAIN = 12,
  RP_LEAST_ROW_TILING_GAIN_NS = 5 * 1000,
  // A kernel keeps about this many values of its size in use.
  RP_VALUES_AT_ONCE = 3,
  // Reading a run of a larger array also fetches the ends of cache lines, and what follows them.
  RP_WASTED_BYTES_PER_RUN = 128,
  RP_STRIDING_PENALTY = 2, // Times the traffic, on top of it.
  RP_GUESSED_TRIPS = 100,
  // A value too large for the shared cache is computed again for late readers, if its inputs are
  // this many times smaller. Saving its memory is worth this many times the time of storing it.
  RP_SMALLER_INPUTS = 2,
  RP_RECOMPUTING_ALLOWANCE = 2,
  // In shorter rows, a mask leaves too little to skip.
  RP_SHORTEST_MASKED_ROW = 256,
  RP_MOST_MASKED_ROWS = 64, // Of a mask that is searched whole, rather than by tiles.
  // From these sizes on, skipping a cache's unused values repays the search for the last weight.
  RP_FEWEST_CACHE_SLOTS = 512,
  RP_NARROWEST_CACHE = 16,
  RP_LEAST_CACHE_ELEMENTS = 32 << 10,
  // A value is read to see that it is finite if this many times as much might then be skipped.
  RP_SAVED_PER_CHECKED = 32,
  // Each round may tile along one more axis, and all together visit at most this many nodes.
  RP_TILING_ROUNDS = 3,
  RP_TILING_BUDGET = 100 * 1000,
  RP_TILING_BUDGET_PER_VALUE = 30,

  // A loop swaps buffers instead of copying them if that outweighs putting them back afterwards.
  RP_MIN_SWAPPED_BYTES = 4096,
  RP_MIN_SWAPPING_TRIPS = 8,
  RP_MAX_SWAPPED_SLOTS = 64,

  // Less than this is not worth another order, or a second way of packing.
  RP_MIN_SAVED_BYTES = 16 << 10,
  // A smaller temporary stays out of the results' memory, whose address costs a load.
  RP_MIN_BORROWED_BYTES = 4096,
  // These keep packing linear: at most about 2 ms for the pairs, and 1 us a slot for the gaps.
  RP_MAX_PAIRED_SLOTS = 1024,
  RP_MAX_LENDERS = 128,
  RP_MAX_LENDER_LIFETIMES = 4,
  RP_MAX_GAPS = 256,

  // Under a memory limit.
  RP_MIN_DROPPED_BYTES = 64,   // A smaller value is not worth computing twice.
  RP_MAX_RECOMPUTED_OPS = 512, // For one value.
  RP_SMALL_INPUT = 16, // An input this many times smaller than the value is kept, not recomputed.
  // Each round lowers one peak by this fraction of scratch, and plans the whole module again.
  RP_SAVED_FRACTION = 6,
  RP_MIN_ROUNDS = 16,
  RP_MAX_STALLS = 40,
  RP_REPLANNED_VALUES = 200 * 1000,
  RP_MAX_GROWTH = 8,
};
