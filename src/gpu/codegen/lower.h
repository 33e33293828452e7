// Lowers a plan to kernels in loop IR, and to the commands that run them.
#pragma once

#include "gpu/commands.h"
#include "loop/loop.h"
#include "plan/plan.h"

// A kernel is a function of scalars with these parameters. It loads its addresses from the first,
// and does nothing to an address but add to it.
enum {
  RP_KERNEL_ADDRESSES,
  RP_KERNEL_BLOCK,
  RP_KERNEL_THREAD,
  RP_KERNEL_SHARED, // The address of the block's memory.
  RP_KERNEL_FIRST_NUMBER,
  RP_KERNEL_PARAMETERS = RP_KERNEL_FIRST_NUMBER + RP_KERNEL_NUMBERS
};

// What a kernel may call, by these numbers in place of addresses.
typedef enum {
  RP_INTRINSIC_BARRIER = 1, // Waits for the block's threads, and orders all their accesses.
  // (address, expected, desired): an atomic compare-and-swap, which returns what was there.
  RP_INTRINSIC_SWAP_32,
  RP_INTRINSIC_SWAP_64,
} rp_intrinsic;

typedef struct {
  rp_bytes data;
  int64_t offset;
} rp_gpu_constant;

typedef struct {
  const char *library;
  rp_element element; // Of the operands.
  const rp_node *node;
} rp_gpu_library_call;

// In the plan's arena, apart from what `program` points to.
typedef struct {
  rp_gpu_program program;
  rp_loop_program *code;
  RP_LIST(const rp_node *) kernel_nodes; // What each kernel was first made for.
  RP_LIST(rp_gpu_library_call) library_calls;
  RP_LIST(rp_gpu_constant) constants;
  RP_LIST(const rp_node *) custom_calls; // By site.
  const int64_t *donors;                 // As in rp_function_plan.
} rp_gpu_lowered;

// The plan has no registers, and stays as it is. The commands go into `lasting`.
rp_gpu_lowered rp_gpu_lower(const rp_plan *plan, const rp_gpu_limits *limits, rp_arena *lasting);

// A line for each kernel and for each call of a vendor's library.
void rp_gpu_print_launches(const rp_gpu_lowered *lowered, rp_text *out);
