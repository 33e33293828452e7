#include "gpu/codegen/builder.h"

rp_gpu_builder *rp_begin_kernel(rp_gpu_lowerer *self, const rp_node *node, int64_t blocks,
                                int64_t threads) {
  rp_arena *arena = self->arena;
  rp_gpu_builder *k = RP_NEW(arena, rp_gpu_builder);
  *k = (rp_gpu_builder){.lowerer = self, .node = node};
  rp_status status = rp_plan_grid(self->limits, blocks, threads, &k->grid);
  if (status)
    rp_throw(arena, rp_annotate(status, "for %s at %s", rp_ops[node->op].name,
                                rp_location_text(arena, node->location)));
  RP_ASSERT(arena, blocks > 0); // Empty tensors get no steps.

  k->frame = rp_outline(arena, self->out.code, rp_ops[node->op].name, RP_KERNEL_PARAMETERS);
  rp_loop *f = k->f = k->frame->f;
  k->block = rp_loop_parameter(f, RP_KERNEL_BLOCK);
  k->thread = threads == 1 ? rp_loop_i64(f, 0) : rp_loop_parameter(f, RP_KERNEL_THREAD);
  k->is_needed = rp_grid_overshoots(&k->grid, blocks)
                     ? rp_with_constant(f, RP_LOOP_ULT, k->block, blocks)
                     : rp_emit_constant(f, RP_I1, 1, 1);
  if (blocks == 1) k->block = rp_loop_i64(f, 0);
  rp_when(f, k->is_needed);
  return k;
}

rp_gpu_builder *rp_begin_spread(rp_gpu_lowerer *self, const rp_node *node, int64_t count,
                                rp_ref *number, rp_ref *is_active) {
  int64_t threads =
      rp_block_threads(self->limits, rp_min(rp_power_above(count), RP_GPU_BLOCK_THREADS));
  int64_t blocks = rp_ceil_div(count, threads);
  rp_gpu_builder *k = rp_begin_kernel(self, node, blocks, threads);
  *number = rp_times_plus(k->f, k->block, threads, k->thread);
  *is_active = rp_is_below(k->f, *number, rp_saturating_multiply(blocks, threads), count);
  return k;
}

rp_turns rp_begin_turns(rp_gpu_builder *k, int64_t count) {
  rp_loop *f = k->f;
  int64_t threads = k->grid.threads;
  rp_turns self = {rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, count), threads, NULL, 0)};
  self.number = rp_loop_binary(f, RP_LOOP_ADD, self.loop.position, k->thread);
  self.exists = rp_is_below(f, self.number, rp_round_up(count, threads), count);
  rp_when(f, self.exists);
  return self;
}

void rp_end_turns(const rp_turns *self) {
  rp_end_when(self->loop.f, self->exists);
  rp_counted_end(&self->loop, NULL, 0);
}

typedef struct {
  rp_gpu_kernel kernel;
  int64_t number;
} known_kernel;

static bool is_same_kernel(const void *item, const void *key) {
  const rp_gpu_kernel *a = item, *b = key;
  return a->function == b->function && a->shared_bytes == b->shared_bytes &&
         a->address_count == b->address_count && !memcmp(&a->grid, &b->grid, sizeof a->grid);
}

static int64_t kernel_number(rp_gpu_lowerer *self, const rp_node *node, rp_gpu_kernel kernel) {
  rp_arena *arena = self->arena;
  rp_gpu_program *program = &self->out.program;
  uint64_t hash = rp_hash_bytes((uint64_t)kernel.function, &kernel.grid, sizeof kernel.grid);
  known_kernel *known = rp_table_find(&self->known_kernels, hash, is_same_kernel, &kernel);
  if (known) return known->number;
  known = RP_NEW(arena, known_kernel);
  *known = (known_kernel){kernel, (int64_t)program->kernels.count};
  rp_table_add(arena, &self->known_kernels, hash, known);
  RP_PUSH(self->lasting, program->kernels, kernel);
  RP_PUSH(arena, self->out.kernel_nodes, node);
  if (kernel.takes_table)
    program->table_bytes =
        rp_max(program->table_bytes, kernel.address_count * (int64_t)sizeof(void *));
  return known->number;
}

rp_gpu_command rp_end_kernel(rp_gpu_builder *k) {
  rp_gpu_lowerer *self = k->lowerer;
  rp_end_when(k->f, k->is_needed);
  if (k->shared_bytes > self->limits->shared_bytes)
    rp_fail_at(self->arena, k->node, RP_RESOURCE_EXHAUSTED,
               "a block needs %lld bytes of shared memory, but the device has %lld",
               (long long)k->shared_bytes, (long long)self->limits->shared_bytes);
  int64_t count = (int64_t)k->frame->captures.count;
  rp_gpu_kernel kernel = {k->grid, k->shared_bytes, count, count > self->limits->addresses,
                          rp_loop_finish(k->f, 0)};
  rp_gpu_command launch = {RP_COMMAND_LAUNCH, kernel_number(self, k->node, kernel), .count = 1};
  for (int64_t i = 0; i < count; i++) {
    rp_capture capture = k->frame->captures.at[i];
    rp_add_place(self, &launch, (rp_address){.slot = capture.slot, .outer = capture.outer_value});
  }
  return launch;
}

void rp_add_command(rp_gpu_lowerer *self, rp_gpu_command command) {
  rp_end_small_steps(self);
  RP_PUSH(self->lasting, *self->commands, command);
}

static rp_place place_of(const rp_gpu_lowerer *self, rp_address address) {
  const rp_slot *slot = address.slot;
  if (!slot) // An empty tensor has no memory of its own.
    return address.outer ? self->places.at[address.outer - 1] : (rp_place){RP_PLACE_SCRATCH};
  switch (slot->kind) {
  case RP_SLOT_ARGUMENT: return (rp_place){RP_PLACE_BUFFER, 0, slot->at};
  case RP_SLOT_RESULT:
    return (rp_place){RP_PLACE_BUFFER, slot->offset_bytes,
                      (int64_t)self->parameter_count + slot->at};
  case RP_SLOT_CONSTANT:
    return (rp_place){RP_PLACE_CONSTANTS, self->out.constants.at[slot->at].offset};
  default: return (rp_place){RP_PLACE_SCRATCH, slot->at};
  }
}

void rp_add_place(rp_gpu_lowerer *self, rp_gpu_command *command, rp_address address) {
  RP_PUSH(self->lasting, command->places, place_of(self, address));
}

static rp_address memory_at(rp_gpu_lowerer *self, rp_place place) {
  RP_PUSH(self->arena, self->places, place);
  return (rp_address){.outer = (rp_ref)self->places.count};
}

static int64_t aligned(int64_t size_bytes) {
  return rp_saturating_multiply(rp_ceil_div(size_bytes, RP_DEVICE_ALIGNMENT), RP_DEVICE_ALIGNMENT);
}

void rp_workspace_parts(rp_gpu_lowerer *self, const int64_t *bytes, rp_address *parts, int count) {
  int64_t end = 0;
  for (int i = 0; i < count; end = rp_saturating_add(end, aligned(bytes[i++])))
    parts[i] = memory_at(self, (rp_place){RP_PLACE_WORKSPACE, end});
  self->out.program.workspace_bytes = rp_max(self->out.program.workspace_bytes, end);
}

void rp_workspace(rp_gpu_lowerer *self, int64_t part_bytes, rp_address *parts, int count) {
  rp_workspace_parts(self, rp_dims_filled(self->arena, (size_t)count, part_bytes).at, parts, count);
}

rp_address rp_add_constant(rp_gpu_lowerer *self, rp_bytes data) {
  int64_t offset = self->out.program.constant_bytes;
  RP_PUSH(self->arena, self->out.constants, (rp_gpu_constant){data, offset});
  self->out.program.constant_bytes += aligned((int64_t)data.size);
  return memory_at(self, (rp_place){RP_PLACE_CONSTANTS, offset});
}

rp_loop_access rp_shared_memory(rp_gpu_builder *k, int64_t offset, int64_t size_bytes) {
  k->shared_bytes = rp_max(k->shared_bytes, offset + size_bytes);
  return (rp_loop_access){.base = rp_loop_parameter(k->f, RP_KERNEL_SHARED),
                          .offset_bytes = offset};
}

void rp_barrier(rp_gpu_builder *k) {
  rp_loop_call(k->f, rp_loop_i64(k->f, RP_INTRINSIC_BARRIER), NULL, 0);
}

rp_ref rp_is_below(rp_loop *f, rp_ref number, int64_t range, int64_t limit) {
  return range <= limit && range < INT64_MAX ? rp_emit_constant(f, RP_I1, 1, 1)
                                             : rp_with_constant(f, RP_LOOP_ULT, number, limit);
}

rp_ref rp_take_short_coordinate(rp_loop *f, rp_ref *number, int64_t *range, int64_t size) {
  if (size == 1 || size == *range || *range > INT32_MAX)
    return rp_take_coordinate(f, number, range, size);
  rp_ref whole = rp_loop_convert(f, *number, RP_LOOP_I32);
  rp_ref base = rp_emit_constant(f, RP_I32, (uint64_t)size, 1);
  rp_ref rest = rp_loop_binary(f, RP_LOOP_UDIV, whole, base);
  *number = rp_loop_zero_extend(f, rest);
  *range /= size;
  return rp_loop_zero_extend(
      f, rp_loop_binary(f, RP_LOOP_SUB, whole, rp_loop_binary(f, RP_LOOP_MUL, rest, base)));
}
