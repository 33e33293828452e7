// A compiled program, and how it runs on plain memory.
//
// A program does not change once built, but for its routines' tables and its packed weights. It is
// reference counted, and any number of threads may run it at once.
#pragma once

#include "base/abi.h"
#include "base/arena.h"
#include "base/options.h"
#include "runtime/buffer.h"
#include "runtime/caller.h"
#include "runtime/exchange.h"
#include "runtime/pool.h"
#include "runtime/profile.h"
#include "runtime/tables.h"
#include "runtime/weights.h"

// A parameter or a result.
typedef struct {
  rp_shape shape;
  rp_memory_kind memory_kind;
  rp_bytes sharding; // In a partitioned program: a serialized OpSharding. `shape` is a shard's.
  bool is_donated;   // Parameters only.
  int64_t donor;     // Results only: the parameter whose memory it takes over, or -1.
} rp_port;

typedef struct {
  double flops, transcendentals, bytes_accessed;
} rp_work;

typedef struct rp_program {
  atomic_size_t references;
  rp_arena arena; // Owns the arrays.
  rp_bytes name;
  rp_options options;
  rp_port *parameters, *results;
  size_t parameter_count, result_count;

  rp_entry *entry;
  void *code;
  size_t code_bytes;
  const void **constants;
  char *constant_data;
  size_t constant_count, constant_bytes, scratch_bytes, local_bytes, stack_bytes;

  // If not null, it fills the context's `packed_weights` from constants and from these parameters.
  rp_entry *packer;
  size_t packed_bytes, packed_parameter_count;
  const size_t *packed_parameters;
  rp_packed_weights **kept_weights; // By device, or one for all if no parameter is packed.

  // Positions among the parameters and then the results, in order, of those that have notes.
  const size_t *noted_ports;
  size_t noted_count;

  rp_tables tables;
  rp_profile *profile; // Null unless its code marks steps.
  rp_work work;
  int64_t cost_ns; // INT64_MAX if it may never end.
  // Its last run was short and on one thread. Kept only where there is no estimate: if it may
  // never end, or is for an accelerator.
  atomic_bool was_brief;
  bool has_effects;
  bool needs_caller; // It calls back into the client, so must have ended when the launch returns.

  int64_t replicas, partitions;
  bool is_partitioned;          // Rather than run as written by every partition.
  const rp_exchange *exchanges; // By site. Null if there is none.
  size_t exchange_count;
  bool devices_meet; // Whether an exchange may wait for another device, or the host.

  // For an accelerator: what `entry` runs there. It allocates the scratch memory itself.
  void *device_code;
  void (*release_device_code)(void *device_code);

  // Serves the context's `custom_call`. `release_calls`, if set, runs when the program is freed.
  void (*custom_call)(rp_context *, int64_t site, void *const *buffers);
  void (*release_calls)(void *calls);
  void *calls;
  struct rp_program *calls_owner; // If they are another program's.
} rp_program;

static inline size_t rp_program_device_count(const rp_program *program) {
  return (size_t)(program->replicas * program->partitions);
}

// An empty program for the compiler to fill. Null on exhaustion.
rp_program *rp_program_create(const rp_options *options);
rp_program *rp_program_retain(rp_program *program);
// Accepts null, and a half-built program.
void rp_program_release(rp_program *program);

// For a program that has the same custom calls as `owner`, in the same order.
void rp_program_share_calls(rp_program *program, rp_program *owner);

// Maps the image, never writable and executable at once, and sets `entry`.
rp_status rp_program_load_code(rp_program *program, rp_bytes image, size_t entry_offset);
// Makes aligned copies.
rp_status rp_program_load_constants(rp_program *program, const rp_bytes *constants, size_t count);

// After the code is loaded. `is_packed` has an entry for each parameter. Exhaustion unwinds to the
// program's arena.
void rp_program_set_packer(rp_program *program, size_t code_offset, size_t packed_bytes,
                           const bool *is_packed);
// Runs a packer that reads no parameter, on these constants rather than the program's.
rp_status rp_program_pack_constants(rp_program *program, const void *const *constants);

// One run. A context that the runtime passes to a program is the start of one.
typedef struct rp_run {
  rp_context context;
  const rp_program *program;
  _Atomic(rp_status) failure;
  const uint64_t *versions; // Of the arguments that are packed. Null if they are not known.
  rp_packed_weights *weights;
  bool only_packs;
  rp_pool_user pool;
  rp_profile_cursor cursor;
  struct rp_member *member; // Its place in a team, or null.
  rp_caller *caller;        // If set, the client's code must run there.
  int device_ordinal;
  int64_t number; // The device's, in the program.
  void *stream;   // An accelerator's, for custom calls.
  void *device_state;
  int64_t id;       // Zero until something asks for one.
  void *attachment; // The launch's, for custom calls.

  // What custom calls keep for the rest of the run. `end_calls`, if set, runs as it ends.
  void *call_states;
  void (*end_calls)(struct rp_run *);
} rp_run;

// `buffers` is as base/abi.h says: a donor and its result are one pointer.
void rp_run_prepare(rp_run *run, const rp_program *program, void *const *buffers);
// Runs to the end, in the program's floating-point state. `stack_bytes` is what this thread can
// spare; a program that needs more gets a thread of its own.
rp_status rp_run_to_end(rp_run *run, size_t stack_bytes);

// Whether this thread is inside a program, as in a callback.
bool rp_is_inside_run(void);

// For one device. Runs on the caller's thread and memory, with the pool's help. Arguments are
// aligned to their element and are never written, donated or not; results are aligned to
// RP_BUFFER_ALIGNMENT.
rp_status rp_program_run(const rp_program *program, void *const *arguments, void *const *results);
