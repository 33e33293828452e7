// The contract between generated code, the routines that it calls and the runtime.
//
// Generated code is position-independent, and reaches everything through one context pointer.
// Every pointer in the context is aligned to RP_BUFFER_ALIGNMENT, except that an argument may be
// aligned only to its element. Generated code touches no byte outside a buffer.
#pragma once

#include <stdatomic.h>

#include "base/basics.h"
#include "base/status.h"

enum { RP_BUFFER_ALIGNMENT = 64 };

typedef struct rp_context rp_context;

// The program.
typedef void rp_entry(rp_context *context);

// Runs tasks [begin, end). `local` is memory of the program's `local_bytes` that nothing else uses
// until it returns. Tasks may be long and uneven, but must not wait for each other.
//
// A task, on any thread, may call `parallel_for`, the routines, and `custom_call` for a target
// that keeps no state and does not call the client, as LAPACK's. It must not call `exchange`, nor
// use the context's `local`.
typedef void rp_task_function(const void *closure, int64_t begin, int64_t end, void *local);

// Whether element `i` sorts before element `j`. Both are flat indices into the sorted operands.
typedef int64_t rp_less(const void *closure, int64_t i, int64_t j);

// Generated code fills the records below word by word, so all their fields are 64 bits wide.
typedef struct {
  int64_t rows, length, count; // The first `count` positions of each row are wanted.
  // With positions of no bytes, whole rows of the keys themselves are written in their place.
  int64_t key_bytes, position_bytes;
  const void *keys; // Unsigned. Null if `less` decides.
  void *positions;
  rp_less *less;
  const void *closure;
} rp_argsort_call;

typedef struct {
  int64_t rows, length, place_count;
  int64_t key_bytes, position_bytes;
  const void *keys;      // Unsigned.
  const int64_t *places; // Flat indices into `positions`, which is written only there.
  void *positions;
} rp_argpartition_call;

typedef struct {
  int64_t type; // Forward, inverse, real, real inverse: 0 to 3. An inverse divides by `length`.
  int64_t rows, length, float_bytes;
  const void *in; // Complex numbers are interleaved.
  void *out;
  // The arrays are [rows, length, columns], and each column is a signal. A real transform has one.
  int64_t columns;
  int64_t vector_bytes; // Of the instructions that the caller uses. No result depends on it.
} rp_fft_call;

// Positions in a scatter's result, of the first elements of windows.
typedef struct {
  int64_t least, most;
  int64_t sample; // Any one, or -1.
} rp_scatter_span;

enum { RP_SCATTER_APPLY, RP_SCATTER_MEASURE, RP_SCATTER_SAMPLE };
enum { RP_MAX_SCATTER_PARTS = 1024 };

// Goes over parts [begin, end) of a scatter's updates. It applies those that fall in the span; or
// sets the span to cover them, with a negative `most` if all are dropped; or sets just its sample.
typedef void rp_scatter_pass(const void *closure, int64_t begin, int64_t end, rp_scatter_span *span,
                             int64_t task);

typedef struct {
  int64_t parts, places, threads;
  int64_t find_ns, apply_ns; // To find where all the updates go, and then to apply them.
  rp_scatter_pass *pass;
  const void *closure;
} rp_scatter_call;

// What is known of whether all of an array's elements are finite. Of an array that is made from
// others, the least of their notes holds.
typedef enum {
  RP_NOTE_NONE,
  RP_NOTE_UNCERTAIN, // Some may not be, and it is no use looking again.
  RP_NOTE_SEEN,      // An earlier run could have used the answer, so this one should find it.
  RP_NOTE_FINITE,
} rp_note;

struct rp_context {
  void *const *buffers; // The arguments, then the results.
  char *scratch;
  char *local; // For code outside tasks. A `parallel_for` there overwrites it.
  const void *const *constants;

  // Once set to 1, loops of unknown length end and routines may do nothing. Results are then
  // garbage.
  atomic_int is_stopped;

  // Returns when all tasks have run, each once. `cost_ns` estimates their total time on one core,
  // and is INT64_MAX if that is unknown. Inside a task that has others running beside it, the inner
  // tasks all run on this thread. They never get the outer task's `local`.
  void (*parallel_for)(rp_context *, rp_task_function *, const void *closure, int64_t tasks,
                       int64_t cost_ns);
  void (*argsort)(rp_context *, const rp_argsort_call *);
  void (*fft)(rp_context *, const rp_fft_call *);
  // `buffers` holds the operands, then the results, of the program's custom call number `site`.
  void (*custom_call)(rp_context *, int64_t site, void *const *buffers);
  // Likewise for its exchange with other devices number `site`, or RP_AWAIT_PERMUTES.
  void (*exchange)(rp_context *, int64_t site, void *const *buffers);

  // For routines, on any thread. `fail` takes the status, keeps the first and sets `is_stopped`.
  // `allocate` returns aligned memory, or fails the execution and returns null.
  void (*fail)(rp_context *, rp_status);
  void *(*allocate)(rp_context *, size_t size_bytes);
  void (*release)(rp_context *, void *memory, size_t size_bytes);

  // In code compiled for profiling: `step` begins, or else resumes after one inside it.
  void (*mark)(rp_context *, int64_t step, int64_t begins);

  // As `parallel_for`, for routines, whose tasks must not use `local`.
  void (*routine_for)(rp_context *, rp_task_function *, const void *closure, int64_t tasks,
                      int64_t cost_ns);
  void (*argpartition)(rp_context *, const rp_argpartition_call *);
  void (*scatter)(rp_context *, const rp_scatter_call *);
  int64_t threads; // The most that may share a loop. No result may depend on it.

  // What a routine makes once for a program. `find_table` returns null if it has none of that key.
  // `keep_table` takes over memory from `allocate`, unless it returns false.
  const void *(*find_table)(rp_context *, int64_t key);
  bool (*keep_table)(rp_context *, int64_t key, void *memory, size_t size_bytes);

  void *packed_weights; // The program's packer writes them, and its entry reads them.

  // For each of the program's noted ports, an rp_note as the run begins, and as it ends. These are
  // aligned only to their element.
  const int32_t *old_notes;
  int32_t *new_notes;
};
