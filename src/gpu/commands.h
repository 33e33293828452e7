// What a program becomes for a GPU: kernels, and the commands through which the host runs them.
// Every tensor is in the device's memory. The host reads only what decides a loop or a branch.
#pragma once

#include "base/arena.h"
#include "base/element.h"
#include "gpu/codegen/grid.h"

typedef enum {
  RP_PLACE_BUFFER,
  RP_PLACE_SCRATCH, // The function's.
  RP_PLACE_CONSTANTS,
  RP_PLACE_WORKSPACE, // Lasts for the commands of one step.
} rp_place_kind;

typedef struct {
  rp_place_kind kind;
  int64_t offset; // In bytes.
  int64_t buffer; // Among the function's arguments, then its results.
} rp_place;

// Every kernel takes this many integers after its addresses.
enum { RP_KERNEL_NUMBERS = 2, RP_DEVICE_ALIGNMENT = 256 };

// Column-major, as BLAS has it: c = a b, for each of `batches`, where a is m x k and b is k x n.
typedef struct {
  rp_element element; // Of a and b. That of c is f64 if they are, and otherwise f32.
  int64_t m, n, k, batches;
  struct rp_gemm_operand {
    bool is_transposed;
    int64_t offset, leading, batch_stride; // In elements.
  } a, b;
} rp_gemm;

// Transforms each row of interleaved complex numbers in place. An inverse is not scaled.
typedef struct {
  rp_element element; // Of the parts.
  int64_t rows, length;
  bool is_inverse;
} rp_gpu_fft;

typedef enum {
  RP_COMMAND_LAUNCH,      // Kernel `number`, `count` times, adding 1 to its first number each time.
  RP_COMMAND_COPY,        // `count` bytes, to the first place from the second.
  RP_COMMAND_GEMM,        // The places are a, b and c.
  RP_COMMAND_FFT,         // Of the one place.
  RP_COMMAND_SEED,        // Puts a fresh ui64 at the one place.
  RP_COMMAND_REPEAT,      // The one block, `count` times.
  RP_COMMAND_WHILE,       // The first block leaves a bool at the one place. The second is the body.
  RP_COMMAND_CASE,        // The i32 at the one place picks one of `count` blocks.
  RP_COMMAND_CALL,        // Function `number`. The places are its buffers, then its scratch.
  RP_COMMAND_CUSTOM_CALL, // Site `number`. The places are its operands, then its results.
  // The one block, of `count` commands, which may be replayed from the recordings of this `number`.
  // The places are the starts of all the memory that it reaches.
  RP_COMMAND_RECORDED,
} rp_command_kind;

typedef RP_LIST(struct rp_gpu_command) rp_gpu_commands;

typedef struct rp_gpu_command {
  rp_command_kind kind;
  int64_t number, count;
  RP_LIST(rp_place) places;
  int64_t numbers[RP_KERNEL_NUMBERS];
  const rp_gemm *gemm;
  const rp_gpu_fft *fft;
  rp_gpu_commands *blocks;
} rp_gpu_command;

// Kernel n is called "kn" in the source.
typedef struct {
  rp_grid grid;
  int64_t shared_bytes, address_count;
  bool takes_table; // It has too many addresses, and gets that of a table of them instead.
  int function;     // In loop IR.
} rp_gpu_kernel;

typedef struct {
  RP_LIST(rp_gpu_kernel) kernels;
  rp_gpu_commands *functions;
  size_t main;
  int64_t scratch_bytes, workspace_bytes, table_bytes, constant_bytes;
  int64_t recorded_count;
  bool may_never_end;
} rp_gpu_program;
