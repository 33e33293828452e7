// What a plan needs of memory: in all, step by step, and at its peak.
#pragma once

#include "plan/plan.h"

typedef struct {
  int64_t argument_bytes, constant_bytes, scratch_bytes;
  int64_t result_bytes; // Without those that take over a donated argument.
  int64_t total_bytes;
} rp_usage;

// Of `main`.
rp_usage rp_plan_usage(const rp_plan *plan);

typedef struct {
  int64_t scratch_bytes;  // Temporaries in scratch memory.
  int64_t borrowed_bytes; // Temporaries in the memory of a result.
  int64_t result_bytes;   // Results, and the values that turn into them in place.
} rp_live_bytes;

// What is live at each moment of a function. A moment is an even time and the odd one after it.
typedef struct {
  rp_live_bytes *at;
  size_t count;
  int64_t start;
} rp_timeline;

rp_timeline rp_function_timeline(const rp_plan *plan, const rp_function_plan *function);

// Where temporaries share the results' memory, any of these may be what sets the size of scratch.
typedef enum { RP_ALL_LIVE, RP_IN_SCRATCH, RP_TEMPORARIES, RP_MEASURE_COUNT } rp_measure;

int64_t rp_measure_bytes(rp_live_bytes live, rp_measure measure);

// The first time at which the function has the most bytes by that measure.
int64_t rp_peak_time(const rp_plan *plan, const rp_function_plan *function, rp_measure measure);

// Times outside the function's body count as its first or last moment.
size_t rp_moment_of(const rp_timeline *timeline, int64_t time);

// The block's step that runs at that time, or else the first after it, or else null.
const rp_step *rp_step_at(const rp_block *block, int64_t time);

// One line for each of the largest values that are live at the peak of `main`, with their sources.
void rp_print_largest_values(const rp_plan *plan, rp_text *out);

// "1.5 GiB".
const char *rp_bytes_text(rp_arena *arena, int64_t bytes);

// "add", "copy".
const char *rp_short_name(const rp_node *node);
