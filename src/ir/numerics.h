// The constants that decide a result's bits. They are the same on every machine, and only a
// program's shapes and sizes are compared with them. docs/numerics.md has the bounds that follow
// from them.
//
// The approximations of functions keep their coefficients beside their formulas. Two layers
// cannot include this file: `loop` keeps the ranges of its functions too, and the FFT in `routines`
// has MAX_RADIX in fft_stages.h, TWISTED_LANES in fft_batch.h and SPLIT_MIN in fft_rows.h.
#pragma once

#include "ir/ir.h"

enum {
  // A reduction along adjacent elements keeps this many running values, whatever a vector holds.
  RP_REDUCTION_LANES = 16,
  RP_SHORTEST_CONTIGUOUS_LANES = 8,
  RP_SHORTEST_STRIDED_LANES = 32,
  // With this many adjacent results, or that many in all, vectors are better spent on the results.
  RP_ENOUGH_ADJACENT_RESULTS = 4,
  RP_ENOUGH_RESULTS = 8,

  // A chain is the terms that one running sum takes. Its error grows with its length.
  RP_LONGEST_CHAIN = 4096,
  // A long reduction is cut into chains of this length, once it is this many blocks long.
  RP_REDUCTION_CHAIN = 256,
  RP_FEWEST_BLOCKS = 4,
  RP_SCAN_BLOCK = RP_LONGEST_CHAIN / RP_FEWEST_BLOCKS,

  // In a loop of up to this many nodes, a chain of these lengths that follows from the state is cut
  // in two, or from a length on in four. More results would hide its latency themselves.
  RP_LATENCY_BOUND_NODES = 512,
  RP_SHORTEST_SPLIT_CHAIN = 4,
  RP_QUARTERED_CHAIN = 16,
  RP_LONGEST_SPLIT_CHAIN = 1024,
  RP_MOST_SPLIT_RESULTS = 16,

  // Work on this many elements is worth sharing between threads. For that, a reduction needs this
  // many independent chains, and a scan this many rows.
  RP_SHARED_ELEMENTS = 1 << 16,
  RP_SHARED_CHAINS = 512,
  RP_SHARED_SCAN_ROWS = 16,

  // The partial results of a product's blocks may take this share of its operands' size, or else
  // this many elements. Otherwise up to this many parts are multiplied and added one after another.
  RP_OPERANDS_PER_PARTIAL = 64,
  RP_FREE_PARTIALS = 1 << 18,
  RP_SERIAL_PARTS = 8,

  // A block of a scatter starts from a fresh result, which this many updates for each place repay.
  RP_UPDATES_PER_PLACE = 16,
  // Threads need no more blocks than this.
  RP_SHARED_BLOCKS = 256,

  // A scatter of this many updates becomes a reduction of segments, if its indices come from their
  // starts and they have these lengths on average. Each takes this many chains.
  RP_FEWEST_SEGMENTED = 4096,
  RP_SHORTEST_MEAN_SEGMENT = 4,
  RP_LONGEST_MEAN_SEGMENT = 512,
  RP_SEGMENT_CHAINS = 8,
};

// These choose between two algorithms, which round differently.
enum {
  // A product with no more multiplications for each matrix, or no greater depth, would not fill a
  // tile. It becomes a multiply and a reduce, which sums in another order than a matmul's chain.
  RP_UNTILED_WORK = 64,
  RP_UNTILED_DEPTH = 2,
  RP_UNTILED_SIDE = 4, // Likewise if neither the depth nor the columns are more.
  RP_FEW_SUMS = 9,     // Or if a long contraction has no more results.
  // Tiles are vectors along the columns. So a product with fewer columns than this and at least
  // that many rows is transposed, which decides the strides that a later sum over it goes by.
  RP_ENOUGH_COLUMNS = 8,
  RP_TRANSPOSED_ROWS = 16,
  // A contracted dimension of this size is summed innermost if it is the densest in memory.
  RP_SHORTEST_INNER_DEPTH = 16,

  // A group of a ragged product is covered by windows of up to this many sizes. They are multiples
  // of a step, which is whole tiles of rows.
  RP_RAGGED_WINDOWS = 6,
  RP_RAGGED_STEP = 6,
  RP_LONGEST_RAGGED_STEP = 48,

  // A product has few rows up to the first number. Its time is then that of reading the other
  // operand. Up to the second, a sum along that operand's rows beats a tile.
  RP_FEW_ROWS = 16,
  RP_SUMMED_ROWS = 4,
  // Such an operand counts as weights from this many elements in each matrix, and along each side.
  RP_LEAST_WEIGHTS = 1 << 14,
  RP_LEAST_WEIGHTS_SIDE = 64,
  // A sum down the columns of weights takes this many rows at a time, so memory is read in order.
  // That pays from this many elements in a row, and in all.
  RP_STREAMED_CHAIN = 32,
  RP_LEAST_STREAMED_ROW = 128,
  RP_LEAST_STREAMED_WEIGHTS = 1 << 16,

  // The products of a loop's steps become one, from this many steps of at most that many rows. What
  // is then stored for all steps may be this many times larger than the weights and the inputs.
  RP_FEWEST_BATCHED_STEPS = 8,
  RP_THIN_STEP_ROWS = 64,
  RP_STACKED_GROWTH = 8,

  // A loop of this many steps repays transposing the weights of a vector, from these sizes on. All
  // that its products read must stay in the caches.
  RP_FEWEST_TURNING_STEPS = 128,
  RP_LEAST_TURNED_SIDE = 256,
  RP_LEAST_TURNED_BYTES = 3 << 20,
  RP_MOST_TURNED_BYTES = 20 << 20,

  // Convolutions of at least this many channels may get them last. A term of a depthwise one takes
  // as long as this many of a product. The whole must save that many terms for each element of its
  // largest image, as what goes in and what comes out is transposed.
  RP_FEWEST_TURNED_CHANNELS = 12,
  RP_DEPTHWISE_COST = 16,
  RP_TURNING_COST = 64,
  // Dot instructions take adjacent channels of 8 or 16 bits at least this many times as quickly.
  // Not every CPU has them for bf16, so that needs enough channels to hide the transposes.
  RP_NARROW_SPEEDUP = 2,
  RP_FEWEST_TURNED_BFLOATS = 32,
  // A kernel whose taps are adjacent in memory is summed over this many input channels at a time.
  RP_CHANNEL_BLOCK = 64,

  // A convolution of a dilated input is split into phases from this many multiplications, or
  // elements of the dilated input. Their sums are shorter, and so are cut into other blocks.
  RP_LEAST_PHASED_WORK = 1 << 18,
  // Each of its products takes a while to compile, so phases share them down to the first number.
  // Only more than five dilated dimensions can exceed the second, and are then not split.
  RP_PHASE_PRODUCTS = 32,
  RP_MAX_PHASE_PRODUCTS = 256,
  RP_MAX_TAP_RESIDUES = 1 << 20, // Bounds the time that finding the phases takes.

  // A dimension of at least the first size may move last, past rows shorter than the second, if
  // that saves the work of this many elements.
  RP_SHORTEST_BATCH = 8,
  RP_LONG_ROW = 32,
  RP_LEAST_LAYOUT_GAIN = 4096,

  // An FFT across fewer adjacent signals would leave lanes idle, so they are transposed to rows.
  RP_FEWEST_FFT_COLUMNS = 4,

  // A scan regroups a window's terms. Unless the op is known to allow that, it waits for a window
  // this long.
  RP_SCANNED_WINDOW = 32,

  // Matrices of up to this side are factored and solved by unrolled code rather than by LAPACK.
  // Pivoting exchanges whole rows, so LU's code grows fastest.
  RP_UNROLLED_SIDE = 8,
  RP_UNROLLED_LU_SIDE = 6,
  // Up to this side, a CPU runs loops that are generated for the size. Reflections have that many
  // columns, and this many elements in the matrix that they change.
  RP_COMPILED_SIDE = 64,
  RP_COMPILED_REFLECTED_ELEMENTS = 1 << 14,
  RP_COMPILED_TRIANGLE_SIDE = 128, // For Cholesky and solves, which keep tiles in registers.
  RP_FEW_SOLVED_COLUMNS = 4, // These read a larger triangle once, where LAPACK would pack it first.
  // Complex matrices and orthogonal factorisations take more code, which only a large batch repays.
  RP_LONE_SIDE = 4,
  RP_BATCHED_SIDE = 6,
  RP_LARGE_BATCH = 256,
  // Jacobi's vectors may differ from LAPACK's in sign, so smaller batches keep LAPACK's.
  RP_JACOBI_BATCH = 64,
  // StableHLO's own Cholesky and triangular solve are halved until they are leaves, which go row by
  // row. Leaves have at least this many rows, and grow to stay that few, which bounds the code.
  RP_LEAST_LEAF_ROWS = 32,
  RP_MAX_LEAVES = 16,
};

// Where an approximation changes its method, or stops.
enum {
  RP_ZETA_TERMS = 10, // After this many, the Euler-Maclaurin formula gives the rest.
  // Convergence is quadratic, so a matrix seldom takes more than six.
  RP_JACOBI_SWEEPS = 30,
};

// A sum that is cut between devices adds each shard's terms first. These decide which ops are cut,
// and along what.
enum {
  // An op is cut as one of its first few tensors is, whichever is cheapest. This many steps of its
  // work cost as much as moving one byte between partitions.
  RP_CUT_LEADERS = 8,
  RP_STEPS_PER_MOVED_BYTE = 4,
  // A constant or an iota behind this many broadcasts is made afresh for each user.
  RP_GENERATED_BROADCASTS = 3,
  // Each operand of a concatenation costs a pass over the result's shard.
  RP_MOST_CUT_CONCATENATED = 8,
  // An index counts as constant through this many ops: enough for JAX's wrapping of a negative one.
  RP_STATIC_INDEX_DEPTH = 6,
};

// A product is fused into its addition, and so not rounded, only if both are in one region with
// nothing between them. These decide where that is so.
enum {
  // Inlining and unrolling may each add this many nodes, and this many for each that there was.
  RP_FREE_GROWTH = 50000,
  RP_GROWTH_FACTOR = 8,
  // For all of a program's unrolled factorisations and solves. Equal calls share their code long
  // before this, and the rest stay calls to LAPACK.
  RP_UNROLLED_LAPACK_NODES = 4 * RP_FREE_GROWTH,

  // A function of up to this many nodes is always inlined, and one of more than that many only at
  // its single call. Those between share the budget.
  RP_ALWAYS_INLINED_NODES = 32,
  RP_MAX_INLINED_NODES = 4000,
  // Inlining recurses through regions and calls, to this depth at most.
  RP_MAX_INLINED_DEPTH = RP_MAX_REGION_DEPTH / 2,

  // A loop of element-wise work is unrolled up to this many iterations and nodes. Threefry has 5
  // iterations of 45 nodes.
  RP_UNROLLED_TRIPS = 8,
  RP_UNROLLED_LOOP_NODES = 400,
  // The iterations of a `lax.map` run along vectors if none of its values has more elements.
  RP_VECTORISED_ELEMENTS = 16,
  // Work on up to this many elements leaves a scan of these sizes, and becomes such a map. Its
  // stacks may take this many bytes, or this many times those that the scan has.
  RP_MAPPED_ELEMENTS = 4,
  RP_FEWEST_SPLIT_STEPS = 32,
  RP_MOST_SPLIT_NODES = 2048,
  RP_FREELY_STACKED_BYTES = 1 << 20,
  RP_SPLIT_STACK_GROWTH = 2,
  // Computing both branches beats a mispredicted jump up to about this many operations.
  RP_IF_CONVERTED_OPS = 12,
  // A cheap value leaves its loop only if it is no larger than its inputs, or than this.
  RP_FREELY_HOISTED_BYTES = 4096,
  // An optimisation barrier lets values up to this size through, since they hold little memory.
  RP_BARRIER_FREE_ELEMENTS = 16,
  // A folded product is rounded. The evaluator is slow: a node of this many elements costs about
  // what compiling it would.
  RP_FOLDED_ELEMENTS = 256,
};
