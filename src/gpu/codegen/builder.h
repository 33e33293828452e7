// The state of GPU lowering, and the kernel that code is going into.
#pragma once

#include "gpu/codegen/lower.h"
#include "gpu/codegen/tuning.h"
#include "kernel/emit.h"
#include "kernel/steps.h"
#include "loop/counted.h"

typedef struct rp_gpu_builder rp_gpu_builder;

typedef struct {
  rp_arena *arena;
  const rp_plan *plan;
  rp_kernel_context kernels;
  size_t parameter_count; // Of the function being lowered.
  const rp_gpu_limits *limits;
  rp_arena *lasting;
  rp_gpu_lowered out;
  rp_table known_kernels;
  RP_LIST(rp_place) places; // What an rp_address's outer address stands for, from 1.
  rp_gpu_commands *commands;

  rp_gpu_builder *small; // One block that is collecting small steps, or null.
  int small_steps;
  bool is_in_small_loop; // Or branch. Every step then goes into that block.
} rp_gpu_lowerer;

struct rp_gpu_builder {
  rp_gpu_lowerer *lowerer;
  const rp_node *node;
  rp_frame *frame;
  rp_loop *f;
  rp_grid grid;
  rp_ref block, thread, is_needed;
  int64_t shared_bytes; // All that it uses.
  int64_t kept_bytes;   // At the start of that, what lasts from one kernel to the next.
};

// builder.c

// What follows runs in each of `blocks`. `threads` comes from rp_block_threads.
rp_gpu_builder *rp_begin_kernel(rp_gpu_lowerer *self, const rp_node *node, int64_t blocks,
                                int64_t threads);
// A kernel with a thread for each of `count` items. Sets its number, and whether there is one.
rp_gpu_builder *rp_begin_spread(rp_gpu_lowerer *self, const rp_node *node, int64_t count,
                                rp_ref *number, rp_ref *is_active);
// Returns the command that launches it once.
rp_gpu_command rp_end_kernel(rp_gpu_builder *k);

// A loop in which a block's threads take turns at some items.
typedef struct {
  rp_counted loop;
  rp_ref number, exists;
} rp_turns;

rp_turns rp_begin_turns(rp_gpu_builder *k, int64_t count);
void rp_end_turns(const rp_turns *self);

void rp_add_command(rp_gpu_lowerer *self, rp_gpu_command command);
void rp_add_place(rp_gpu_lowerer *self, rp_gpu_command *command, rp_address address);

// Memory of these sizes, for the current step. Parts are aligned, and one call gives them all.
void rp_workspace_parts(rp_gpu_lowerer *self, const int64_t *bytes, rp_address *parts, int count);
void rp_workspace(rp_gpu_lowerer *self, int64_t part_bytes, rp_address *parts, int count);
// `data` must last as long as the plan.
rp_address rp_add_constant(rp_gpu_lowerer *self, rp_bytes data);

// The block's memory at this offset, of which `size_bytes` are used.
rp_loop_access rp_shared_memory(rp_gpu_builder *k, int64_t offset, int64_t size_bytes);
// Every thread of the block must reach it.
void rp_barrier(rp_gpu_builder *k);

// Whether `number`, which is below `range`, is below `limit`.
rp_ref rp_is_below(rp_loop *f, rp_ref number, int64_t range, int64_t limit);
// Like rp_take_coordinate, but in 32 bits where they are enough, since that is what GPUs compute
// in.
rp_ref rp_take_short_coordinate(rp_loop *f, rp_ref *number, int64_t *range, int64_t size);

static inline rp_ref rp_times_plus(rp_loop *f, rp_ref x, int64_t factor, rp_ref addend) {
  return rp_loop_binary(f, RP_LOOP_ADD, rp_with_constant(f, RP_LOOP_MUL, x, factor), addend);
}

static inline rp_loop_access rp_access_at(rp_loop_access access, rp_ref index) {
  access.index = index;
  return access;
}

// lower.c

void rp_gpu_lower_step(rp_gpu_lowerer *self, const rp_step *step);
bool rp_is_copied_in_place(const rp_gpu_lowerer *self, const rp_step *copy);

// recorded.c

void rp_mark_recorded(rp_gpu_lowerer *self, rp_gpu_commands *commands);

// small.c

// The block that takes a step of this many points, or null if the step is worth a launch.
rp_gpu_builder *rp_small_step(rp_gpu_lowerer *self, const rp_node *node, int64_t points);
// Ends the small steps' kernel, if there is one.
void rp_end_small_steps(rp_gpu_lowerer *self);
// For a loop or a branch. Does nothing and returns false if its steps are not all small.
bool rp_run_in_one_block(rp_gpu_lowerer *self, const rp_step *step);

// kernels.c

// A set of roles.
typedef unsigned rp_roles;
#define RP_ROLES(name) (1u << RP_ROLE_##name)

int64_t rp_count_points(const rp_kernel *kernel, rp_roles roles);
// Binds the variables of these roles to the point with this number, in row-major order.
void rp_bind_point(rp_emitter *emitter, const rp_kernel *kernel, rp_roles roles, rp_ref number);
void rp_emit_stores(rp_emitter *emitter, const rp_stores *stores);

typedef struct {
  int64_t width, count; // Threads in a team, and teams in a block.
  bool is_contiguous;   // Neighbouring threads are in one team. Otherwise neighbouring teams are.
} rp_teams;

// The number of this thread's team in the block. Sets its lane in that team.
rp_ref rp_find_team(rp_gpu_builder *k, rp_teams teams, rp_ref *lane);
rp_ref rp_combine(rp_loop *f, const rp_accumulator *accumulator, rp_ref a, rp_ref b);

void rp_gpu_run_kernel(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel);
// For a kernel of several nests, which has a block for each row.
int64_t rp_count_rows(const rp_step *step);
void rp_gpu_lower_rows(rp_gpu_lowerer *self, const rp_step *step);

// matmul.c

// Whether an operand of a matmul is contiguous along the contraction.
bool rp_lies_along_depth(const rp_kernel *kernel, const rp_expr *operand);
// Does a matmul's stores, given `parts` dense products that add up to its own.
void rp_run_epilogue(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel,
                     const rp_address *partials, int64_t parts);
// The element-wise points that would take one block as long. Likewise for a scatter, below.
int64_t rp_matmul_points(const rp_nest *nest);
void rp_gpu_lower_matmul(rp_gpu_lowerer *self, const rp_nest *nest);

// The files of these names. The first two do nothing and return false if the kernel does not suit.
bool rp_run_with_blas(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel);
bool rp_run_as_transpose(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel);
void rp_gpu_run_scan(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel);
int64_t rp_scatter_points(const rp_node *node);
void rp_gpu_run_scatter(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel);
void rp_gpu_lower_sort(rp_gpu_lowerer *self, const rp_node *node);
void rp_gpu_lower_fft(rp_gpu_lowerer *self, const rp_node *node);
