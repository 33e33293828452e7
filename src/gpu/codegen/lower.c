// Lowers functions, blocks and control flow to commands, and hands every other step to its kernels.
#include "gpu/codegen/builder.h"
#include "ir/collectives.h"
#include "ir/visit.h"

static void lower_block(rp_gpu_lowerer *self, const rp_block *block, rp_gpu_commands *commands);

static void add_value(rp_gpu_lowerer *self, rp_gpu_command *command, const rp_value *value) {
  rp_add_place(self, command, rp_address_of(&self->kernels, value));
}

static void add_blocks(rp_gpu_lowerer *self, rp_gpu_command command, const rp_block *blocks,
                       size_t count) {
  rp_end_small_steps(self);
  command.blocks = RP_NEW_ARRAY(self->lasting, rp_gpu_commands, count);
  for (size_t i = 0; i < count; i++) lower_block(self, &blocks[i], &command.blocks[i]);
  rp_add_command(self, command);
}

// With a known length and nothing else to do, the condition need not run, and the host need not
// wait.
static void lower_while(rp_gpu_lowerer *self, const rp_step *step) {
  const rp_region *condition = step->node->regions[0];
  int64_t trips = step->node->attrs->loop.trip_count;
  bool is_counted = trips >= 0;
  for (size_t i = 0; i < condition->nodes.count; i++)
    is_counted &= !rp_has_effects(condition->nodes.at[i]);
  if (is_counted) {
    add_blocks(self, (rp_gpu_command){RP_COMMAND_REPEAT, .count = trips}, &step->blocks[1], 1);
    return;
  }
  rp_gpu_command loop = {RP_COMMAND_WHILE};
  add_value(self, &loop, condition->results.at[0]);
  add_blocks(self, loop, step->blocks, 2);
}

static void lower_case(rp_gpu_lowerer *self, const rp_step *step) {
  rp_gpu_command branch = {RP_COMMAND_CASE, .count = (int64_t)step->node->region_count};
  add_value(self, &branch, step->node->operands.at[0]);
  add_blocks(self, branch, step->blocks, step->node->region_count);
}

static void lower_call(rp_gpu_lowerer *self, const rp_step *step) {
  const rp_node *node = step->node;
  rp_gpu_command call = {node->op == RP_OP_CALL ? RP_COMMAND_CALL : RP_COMMAND_CUSTOM_CALL};
  for (size_t i = 0; i < node->operands.count; i++) add_value(self, &call, node->operands.at[i]);
  for (size_t i = 0; i < node->results.count; i++) add_value(self, &call, node->results.at[i]);
  if (node->op == RP_OP_CALL) {
    call.number = (int64_t)rp_function_number(self->plan, node->attrs->call.callee);
    rp_add_place(self, &call, (rp_address){.slot = step->frame});
  } else if (rp_bytes_are(node->attrs->custom_call.target, RP_SEED_CALL) &&
             call.places.count == 1 && node->results.count == 1 &&
             rp_type_equal(node->results.at[0]->type, rp_scalar_type(RP_U64))) {
    call.kind = RP_COMMAND_SEED;
  } else if (rp_bytes_are(node->attrs->custom_call.target, RP_EXCHANGE_CALL)) {
    rp_fail_at(self->arena, node, RP_UNIMPLEMENTED,
               "collectives, device ids and transfers to the host are not supported on a GPU");
  } else {
    call.number = (int64_t)self->out.custom_calls.count;
    RP_PUSH(self->arena, self->out.custom_calls, node);
  }
  rp_add_command(self, call);
}

static void lower_parts(rp_gpu_lowerer *self, const rp_step *step) {
  rp_descriptions parts = rp_describe_parts(&self->kernels, step);
  for (size_t i = 0; i < parts.count; i++)
    rp_gpu_run_kernel(self, step->node, rp_build_kernel(&self->kernels, parts.at[i], NULL));
}

static void lower_node(rp_gpu_lowerer *self, const rp_step *step) {
  const rp_node *node = step->node;
  switch (node->op) {
  case RP_OP_WHILE:
  case RP_OP_CASE:
    if (rp_run_in_one_block(self, step)) break;
    (node->op == RP_OP_WHILE ? lower_while : lower_case)(self, step);
    break;
  case RP_OP_CONCATENATE:
  case RP_OP_PAD:
  case RP_OP_DYNAMIC_UPDATE_SLICE: lower_parts(self, step); break;
  case RP_OP_SCATTER:
    rp_gpu_run_scatter(self, node, rp_build_scatter_kernel(&self->kernels, node, 1));
    break;
  case RP_OP_SCAN: rp_gpu_run_scan(self, node, rp_build_scan_kernel(&self->kernels, node)); break;
  case RP_OP_CALL:
  case RP_OP_CUSTOM_CALL: lower_call(self, step); break;
  case RP_OP_ARGPARTITION:
  case RP_OP_ARGSORT:
  case RP_OP_ARGSORT_BY: rp_gpu_lower_sort(self, node); break;
  case RP_OP_FFT_ALONG: rp_gpu_lower_fft(self, node); break;
  case RP_OP_AFTER_ALL: break;
  default: rp_fail_at(self->arena, node, RP_UNIMPLEMENTED, "the op cannot run on a GPU");
  }
}

bool rp_is_copied_in_place(const rp_gpu_lowerer *self, const rp_step *copy) {
  return rp_placement_of(self->plan, copy->node->results.at[0])->slot ==
         rp_placement_of(self->plan, copy->source)->slot;
}

// A swap is a copy here. A small one joins the steps before it, if they have a kernel open.
static void lower_copy(rp_gpu_lowerer *self, const rp_step *step) {
  const rp_value *result = step->node->results.at[0];
  if (rp_is_copied_in_place(self, step)) return;
  if (self->is_in_small_loop ||
      (self->small && rp_type_count(result->type) <= RP_GPU_SMALL_POINTS)) {
    lower_parts(self, step);
    return;
  }
  rp_gpu_command copy = {RP_COMMAND_COPY, .count = rp_type_bytes(result->type)};
  add_value(self, &copy, result);
  add_value(self, &copy, step->source);
  rp_add_command(self, copy);
}

void rp_gpu_lower_step(rp_gpu_lowerer *self, const rp_step *step) {
  RP_ASSERT(self->arena, step->kind != RP_STEP_SCALARS);
  if (step->kind == RP_STEP_COPY) lower_copy(self, step);
  else if (step->kind == RP_STEP_NODE) lower_node(self, step);
  else if (step->nests.count > 1) rp_gpu_lower_rows(self, step);
  else if (step->nests.at[0]->matmul) rp_gpu_lower_matmul(self, step->nests.at[0]);
  else
    rp_gpu_run_kernel(self, step->node, rp_build_nest_kernel(&self->kernels, step->nests.at[0], 0));
}

static void lower_block(rp_gpu_lowerer *self, const rp_block *block, rp_gpu_commands *commands) {
  rp_gpu_commands *outer = self->commands;
  self->commands = commands;
  for (size_t s = 0; s < block->steps.count; s++) rp_gpu_lower_step(self, block->steps.at[s]);
  rp_end_small_steps(self);
  self->commands = outer;
}

static bool is_of_unknown_length(const rp_node *node) {
  return node->op == RP_OP_WHILE && node->attrs->loop.trip_count < 0;
}

rp_gpu_lowered rp_gpu_lower(const rp_plan *plan, const rp_gpu_limits *limits, rp_arena *lasting) {
  rp_arena *arena = plan->arena;
  rp_loop_program *code = rp_loop_program_new(arena, RP_NO_VECTORS);
  rp_gpu_lowerer self = {
      .arena = arena,
      .plan = plan,
      .kernels = {plan},
      .limits = limits,
      .lasting = lasting,
      .out = {.code = code},
  };
  for (size_t i = 0; i < plan->constants.count; i++) rp_add_constant(&self, plan->constants.at[i]);

  rp_gpu_program *program = &self.out.program;
  program->may_never_end = rp_any_node(plan->module, is_of_unknown_length);
  program->functions = RP_NEW_ARRAY(lasting, rp_gpu_commands, plan->module->functions.count);
  for (size_t i = 0; i < plan->module->functions.count; i++) {
    self.parameter_count = plan->functions[i].body.region->parameters.count;
    lower_block(&self, &plan->functions[i].body, &program->functions[i]);
    rp_mark_recorded(&self, &program->functions[i]);
  }
  program->main = rp_function_number(plan, plan->module->main);
  program->scratch_bytes = plan->functions[program->main].scratch_bytes;
  self.out.donors = plan->functions[program->main].donors;
  return self.out;
}

void rp_gpu_print_launches(const rp_gpu_lowered *lowered, rp_text *out) {
  for (size_t i = 0; i < lowered->program.kernels.count; i++) {
    const rp_gpu_kernel *kernel = &lowered->program.kernels.at[i];
    const rp_node *node = lowered->kernel_nodes.at[i];
    const int64_t *grid = kernel->grid.grid;
    rp_append(out, "k%zu grid=(%lld,%lld,%lld) block=(%lld,1,1) shared=%lld %s at %s\n", i,
              (long long)grid[0], (long long)grid[1], (long long)grid[2],
              (long long)kernel->grid.threads, (long long)kernel->shared_bytes,
              rp_ops[node->op].name, rp_location_text(out->arena, node->location));
  }
  for (size_t i = 0; i < lowered->library_calls.count; i++) {
    rp_gpu_library_call call = lowered->library_calls.at[i];
    rp_append(out, "%s %s from %s %s at %s\n", call.library,
              rp_type_text(out->arena, call.node->results.at[0]->type),
              rp_elements[call.element].name, rp_ops[call.node->op].name,
              rp_location_text(out->arena, call.node->location));
  }
}
