// The runtime's thresholds. None of them changes a result.
#pragma once

enum {
  // A fork and join costs 0.2 us with spinning workers, and 20 to 35 us if they must be woken.
  RP_SHARE_NS = 1500,  // The least work worth giving to another thread.
  RP_CHUNK_NS = 4000,  // The least work worth claiming on its own.
  RP_USUAL_CHUNKS = 8, // Of one thread's share.
  // Threads end up to one chunk apart, so a long share is cut finer, into chunks no shorter than
  // this.
  RP_LONG_CHUNK_NS = 250 * 1000,
  RP_MOST_CHUNKS = 32,
  // A longer share reads so much that little of it stays in a core's cache.
  RP_TURNING_SHARE_NS = 100 * 1000,
  // A look at another's share misses the cache, at about 100 ns. This much work pays for one.
  RP_WORK_PER_VICTIM_NS = 2000,
  RP_WAKE_NS = 100 * 1000, // The least work, in a whole program, worth waking workers for.
  RP_IDLE_SPIN_NS = 100 * 1000,
  RP_BUSY_SPIN_NS = 2000 * 1000, // Between the kernels of a running program.

  // A trip to the device's thread and back wakes two sleepers, so this keeps it near 2% of a run.
  RP_INLINE_NS = 4000 * 1000,
  // A caller spins for a program of unknown length whose last run was shorter than this.
  RP_BRIEF_NS = 1000 * 1000,
  RP_TAKE_TURNS_NS = 100 * 1000,    // For several devices together, which could run side by side.
  RP_INLINE_STACK_BYTES = 64 << 10, // All that we ask of a stack that is not ours.
  RP_THREAD_STACK_BYTES = 16 << 20,
  RP_STACK_RESERVE_BYTES = 8 << 20, // Of our own stacks, for routines and handlers.

  RP_INTERRUPT_POLL_NS = 50 * 1000 * 1000, // The longest that a wait ignores Ctrl-C.

  // A permute of up to this size sends a copy, so that its device need not wait. For a larger one
  // the copy costs more than the wait, and MPI would move it only during the wait anyway.
  RP_MOST_OVERLAPPED_BYTES = 1 << 20,
  // From this size, the members of a group share the work of a sum, at the price of a barrier.
  RP_SPLIT_SUM_BYTES = 32 << 10,
  RP_MPI_SPLIT_SUM_BYTES = 128 << 10, // Of all members' operands together.
  RP_SUM_BLOCK_BYTES = 8 << 10,
  // Polling for another process adds at most this fraction to a wait.
  RP_POLLS_PER_WAIT = 64,
  RP_LONGEST_POLL_NS = 1000 * 1000,

  // Results are allocated when a run is queued, so a long queue wastes memory.
  RP_QUEUE_JOBS = 32,
  RP_QUEUE_BYTES = 64 << 20,

  // Fresh pages cost 13 times a pass over reused ones. Smaller blocks are left to malloc.
  RP_CACHED_BLOCK_BYTES = 64 << 10,
  RP_CACHED_BLOCKS = 4096,
  RP_CACHE_SLACK_BYTES = 64 << 20,

  // A client's array of this size is used where it lies, if it may be. Below it a copy takes a few
  // microseconds, and leaves the client free to write its array again.
  RP_BORROWED_BYTES = 256 << 10,

  RP_KEPT_TABLE_BYTES = 128 << 20, // In all programs. Tables past this are made for each call.
  // All programs keep packed weights of at most the memory and swap, over this.
  RP_PACKED_WEIGHTS_SHARE = 16,
};
