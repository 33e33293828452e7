// The thresholds of lowering. None of them can change a result.
#pragma once

#include "plan/cost.h"

enum {
  // A kernel is cut into about this many tasks, but none shorter than RP_SHORTEST_TASK_NS.
  RP_WANTED_TASKS = 256,
  RP_SHORTEST_TASK_NS = 1000,

  // A loop body is repeated until it has about this many instructions.
  RP_UNROLLED_OPS = 48,
  RP_MAX_UNROLL = 4,
  // A longer body is mostly one dependency chain, too long for the processor to overlap with
  // the next iteration. So copies of it take turns (unroll and jam), as far as the registers allow.
  RP_MAX_JAMMED_OPS = 600,
  RP_MIN_JAMMED_POINTS = 1024,
  RP_REGISTERS_PER_PART = 5,
  RP_REGISTERS_PER_LONG_PART = 8,
  RP_STRIPS_PER_EDGE = 16,
  // A loop with two sides has three copies of its body.
  RP_MAX_TWO_SIDED_EXPRS = 64,
  // Each result has its own accumulator, so unrolling across results hides more latency.
  RP_MAX_REDUCTION_UNROLL = 8,
  // A sum streams an operand of this size, and prefetches this far ahead in it.
  RP_MIN_STREAMED_BYTES = 48 << 10,
  RP_PREFETCHED_BYTES = 1024,
  // The hardware follows strips this wide down a matrix. Prefetching them costs 10% on a Zen 5.
  RP_FOLLOWED_STRIP_BYTES = 512,
  // Transposing in registers repeats the body once a lane, so only short bodies get it.
  RP_MAX_TRANSPOSED_OPS = 32,
  // A short last dimension is unrolled only in a kernel this long, with a body this small.
  RP_SHORTEST_INTERLEAVED_NS = 50,
  RP_MAX_INTERLEAVED_EXPRS = 48,
  // Rows of up to this length may lie end to end in vectors, in a loop body of this size.
  RP_LONGEST_JOINED_ROW = 60,
  RP_MAX_JOINED_OPS = 400,
  // So may those of a concatenate of few parts, or of a transpose in few tiles, if it is this
  // large.
  RP_MAX_JOINED_PARTS = 4,
  RP_FEWEST_JOINED_POINTS = 16 << 10,
  // The columns of short rows share their loads in a body of up to this size, once unrolled.
  RP_MAX_COLUMN_EXPRS = 256,
  // A store of at most this many elements from registers is not a loop.
  RP_UNROLLED_POINTS = 16,

  // A gather of rows from a table of this size prefetches the row of this many indices later.
  RP_LEAST_PREFETCHED_TABLE_BYTES = 1 << 20,
  RP_PREFETCHED_ROWS = 24,
  RP_SHORTEST_PREFETCHED_ROW_BYTES = 512, // For a gather along rows. The hardware follows the rest.

  // A kernel that runs this often, with at most this many points and instructions, has no loops.
  // Its values then pass to the next kernel in registers, and it gathers steady operands only once.
  RP_FEWEST_UNROLLED_REPEATS = 32,
  RP_UNROLLED_KERNEL_POINTS = 4096,
  RP_UNROLLED_KERNEL_OPS = 640,
  RP_HOISTED_KERNEL_OPS = 3072,
  // A loop should fit the processor's cache of decoded instructions, and compiling stay quick.
  RP_UNROLLED_LOOP_OPS = 2048,
  RP_UNROLLED_PROGRAM_OPS = 16384,

  // A scatter of this many elements, in rows this long, is staged in strips of this many.
  RP_FEWEST_STAGED_UPDATES = 512,
  RP_SHORTEST_STAGED_ROW = 16,
  RP_STAGED_UPDATES = 256,
  RP_GROUPED_UPDATES = 8,
  // Threads take ranges of a scatter's result only if it is this long, since they first sample and
  // measure its parts.
  RP_SHARED_SCATTER_NS = 50000,
  RP_SHORTEST_PART_NS = 2000,
  RP_PARTS_PER_THREAD = 16,
  // What an update loses to a branch on its position, and to a result larger than this.
  RP_MISPREDICTED_NS = 4,
  RP_MISS_NS = 2,
  RP_SHARED_HITS_PER_NS = 2, // If the cache that cores share still holds it.
  RP_CACHED_SCATTER_BYTES = 1 << 21,
  // Staging prefetches this far ahead in arrays of that length. It saves 15 to 30% on a Zen 5.
  RP_PREFETCHED_UPDATES = 512,
  RP_FEWEST_PREFETCHED_UPDATES = 1 << 16,
  RP_RUN_UPDATES = 8, // One test finds this many more updates of a run.
  // What a segment takes beside its elements, and the fewest strips of those for a task.
  RP_SEGMENT_NS = 4,
  RP_STRIPS_PER_TASK = 16,

  // A thread that will update an array of these sizes alone also fills it, if that takes up to this
  // many ops. It fills that many bytes while one line would come from another core.
  RP_LEAST_OWN_FILL_BYTES = 1 << 14,
  RP_MOST_OWN_FILL_BYTES = 1 << 22,
  RP_FILLING_OPS = 4,
  RP_FILLED_BYTES_PER_MISS = 256,

  // A kernel of this many points runs its interior before it awaits a halo. The search for the
  // edges doubles their width up to the second. Along the last dimension they are whole vectors.
  RP_FEWEST_OVERLAPPED_POINTS = 4096,
  RP_WIDEST_EDGE = 256,
  RP_EDGE_COLUMNS = 16,

  // The profiler times a step of at least this many flops and bytes. Reading the clock would
  // distort a smaller one, which counts towards its loop.
  RP_MARKED_TRAFFIC = 4096,

  // A loop known to be no longer than either does not check whether the execution was stopped.
  RP_UNPOLLED_TRIPS = 4096,
  RP_UNPOLLED_NS = 1000 * 1000,
};
