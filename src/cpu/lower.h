// Lowers a planned module to loop IR that keeps the contract in base/abi.h.
#pragma once

#include "loop/loop.h"
#include "plan/plan.h"
#include "target/target.h"

typedef RP_LIST(const rp_node *) rp_sites;

// Which of the program's constants and parameters some code reads, by position.
typedef struct {
  bool *constants, *parameters;
} rp_input_reads;

// In the module's arena.
typedef struct {
  rp_loop_program *program;
  int entry; // The number of the rp_entry function.
  int64_t scratch_bytes, local_bytes;

  // What context->constants must point to, as aligned copies.
  RP_LIST(rp_bytes) constants;
  // If there are any bytes of packed weights: the number of the rp_entry function that writes them.
  int64_t packed_bytes;
  int packer;
  rp_input_reads packer_reads, program_reads;
  // The custom_call nodes, by site. Those that are exchanges between devices have their own sites.
  rp_sites custom_calls, exchanges;
  // The steps that the code marks, numbered from 1.
  RP_LIST(const rp_step *) marked;

  // For each result, the donated argument whose memory it takes over, or -1. The caller passes one
  // writable, aligned buffer for both; if the argument cannot be given up, a copy of it.
  int64_t *donors;

  // Estimated time on one core. INT64_MAX if a loop's length is unknown.
  int64_t cost_ns;
} rp_lowered;

typedef struct {
  int threads; // How many the work is cut up for. Any number can run it.
  // Calls context->mark around loops, and around steps that are long enough to time.
  bool marks_steps;
  // Up to this many bytes of weights are packed ahead (cpu/matmul/weights.h): constants, and the
  // parameters of `main` that are marked here, if this is not null.
  int64_t most_packed_bytes;
  const bool *is_constant_parameter;
} rp_lower_options;

rp_lowered rp_lower(const rp_plan *plan, const rp_target *target, rp_lower_options options);
