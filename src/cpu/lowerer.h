// The state of lowering for a CPU, and the function that steps go into. That is the main function
// of the program or one that it calls; a large kernel is outlined from it.
#pragma once

#include "cpu/lower.h"
#include "kernel/body.h"

typedef struct {
  rp_ref *scalars; // For a value in registers.
  rp_ref spilled;  // The address of a copy on the stack, if the current block can see one.
} rp_lowered_value;

// A slot whose address an enclosing loop carries, because the loop swaps it with another.
typedef struct {
  const rp_slot *slot;
  rp_ref address;
} rp_swapped_slot;

typedef struct {
  int number;
  int64_t cost_ns;
} rp_lowered_function;

typedef struct {
  rp_arena *arena;
  const rp_plan *plan;
  const rp_target *target;
  rp_lower_options options;
  rp_kernel_context kernels;
  rp_lowered out;
  int64_t open_mark;                                 // Of the innermost marked step.
  rp_lowered_value *values;                          // By id.
  rp_lowered_function *functions;                    // In the module's order.
  rp_table *dense_functions;                         // Of linalg/batches.c.
  RP_LIST(const struct rp_packed_operand *) weights; // Of matmul/weights.c, as is their table.
  rp_table known_weights;

  // Of the function being lowered.
  rp_frame frame;
  bool is_in_main;
  const rp_input_reads *reads; // Where it notes what it reads.
  rp_frame *task;       // If that is the body of a parallel loop, how it reaches what is outside.
  bool keeps_to_thread; // The current step is not shared (cpu/affinity.h).
  rp_ref context, buffers, scratch;
  size_t parameter_count;
  int64_t cost_ns;
  RP_LIST(const rp_value *) spills;
  RP_LIST(rp_swapped_slot) swapped; // Innermost loop last.
  int64_t repeats;                  // About how often the enclosing loops run the current step.
  // The instructions that unrolled kernels may still take in the innermost loop, and in the
  // program.
  int64_t loop_allowance, program_allowance;
  rp_ref call_area;
  size_t call_area_words;
} rp_lowerer;

rp_lowerer *rp_lowerer_new(const rp_plan *plan, const rp_target *target, rp_lower_options options);

// Makes `function` the one that steps go into.
void rp_begin_function(rp_lowerer *self, const rp_function_plan *function, const char *name);

// The innermost entry for a slot, or null.
rp_swapped_slot *rp_find_swapped(const rp_lowerer *self, const rp_slot *slot);

// A pointer-sized field of the rp_context.
rp_ref rp_context_field(rp_lowerer *self, size_t offset);

// Stores words in the stack, where they stay until the next use, and returns their address.
rp_ref rp_pass_words(rp_lowerer *self, const rp_ref *words, size_t count);

// Ends an outlined function. Gives its address, and a closure that lasts as rp_pass_words' do.
void rp_finish_outline(rp_lowerer *self, rp_frame *outlined, rp_ref result, rp_ref *address,
                       rp_ref *closure);
