#include "runtime/program.h"

#include "base/memory.h"
#include "base/os.h"
#include "base/pages.h"
#include "routines/routines.h"
#include "runtime/allocator.h"
#include "runtime/tuning.h"

enum { STACK_SCRATCH_BYTES = 4096 };

static _Thread_local int run_depth;

rp_program *rp_program_create(const rp_options *options) {
  rp_program *program = rp_calloc(1, sizeof *program);
  if (!program) return NULL;
  atomic_init(&program->references, 1);
  program->options = *options;
  program->replicas = program->partitions = 1;
  return program;
}

rp_program *rp_program_retain(rp_program *program) {
  atomic_fetch_add(&program->references, 1);
  return program;
}

static size_t kept_weights_count(const rp_program *program) {
  return program->packed_parameter_count ? rp_program_device_count(program) : 1;
}

static int64_t kept_weights_bytes(const rp_program *program) {
  return (int64_t)(program->packed_bytes * kept_weights_count(program));
}

void rp_program_release(rp_program *program) {
  if (!program || atomic_fetch_sub(&program->references, 1) > 1) return;
  if (program->device_code) program->release_device_code(program->device_code);
  if (program->release_calls) program->release_calls(program->calls);
  rp_program_release(program->calls_owner);
  if (program->code) rp_pages_unmap(program->code, program->code_bytes);
  rp_deallocate(program->constant_data, program->constant_bytes);
  for (size_t i = 0; program->packer && i < kept_weights_count(program); i++)
    rp_packed_weights_release(program->kept_weights[i]);
  if (program->packer) rp_packed_weights_count(-kept_weights_bytes(program));
  rp_tables_destroy(&program->tables);
  rp_free((void *)program->constants);
  rp_arena_destroy(&program->arena);
  rp_free(program);
}

void rp_program_share_calls(rp_program *program, rp_program *owner) {
  program->calls_owner = rp_program_retain(owner);
  program->calls = owner->calls;
  program->custom_call = owner->custom_call;
  program->needs_caller = owner->needs_caller;
}

static rp_entry *function_at(const rp_program *program, size_t offset) {
  char *code = (char *)program->code + offset;
  rp_entry *function;
  memcpy((void *)&function, (void *)&code, sizeof code); // ISO C has no such cast.
  return function;
}

rp_status rp_program_load_code(rp_program *program, rp_bytes image, size_t entry_offset) {
  rp_status status = rp_code_map(image, &program->code);
  if (status) return status;
  program->code_bytes = image.size;
  program->entry = function_at(program, entry_offset);
  return RP_OK;
}

void rp_program_set_packer(rp_program *program, size_t code_offset, size_t packed_bytes,
                           const bool *is_packed) {
  size_t *parameters = RP_NEW_ARRAY(&program->arena, size_t, program->parameter_count);
  for (size_t i = 0; i < program->parameter_count; i++)
    if (is_packed[i]) parameters[program->packed_parameter_count++] = i;
  program->packed_parameters = parameters;
  program->kept_weights =
      RP_NEW_ARRAY(&program->arena, rp_packed_weights *, kept_weights_count(program));
  program->packed_bytes = packed_bytes;
  program->packer = function_at(program, code_offset);
  rp_packed_weights_count(kept_weights_bytes(program));
}

static size_t aligned_size(size_t bytes) {
  return (size_t)rp_round_up((int64_t)bytes, RP_BUFFER_ALIGNMENT);
}

rp_status rp_program_load_constants(rp_program *program, const rp_bytes *constants, size_t count) {
  for (size_t i = 0; i < count; i++) program->constant_bytes += aligned_size(constants[i].size);
  program->constants = rp_calloc(count, sizeof *program->constants);
  program->constant_data = rp_allocate(program->constant_bytes);
  if (!program->constants || !program->constant_data)
    return rp_allocation_failure(program->constant_bytes);
  char *next = program->constant_data;
  for (size_t i = 0; i < count; i++) {
    if (constants[i].size) memcpy(next, constants[i].data, constants[i].size);
    program->constants[i] = next;
    next += aligned_size(constants[i].size);
  }
  return RP_OK;
}

static void fail(rp_context *context, rp_status status) {
  rp_status none = RP_OK;
  if (!atomic_compare_exchange_strong(&((rp_run *)context)->failure, &none, status))
    rp_status_free(status);
  atomic_store(&context->is_stopped, 1);
}

static void run_kernel(rp_run *run, const rp_pool_kernel *kernel) {
  rp_profile *profile = run->program->profile;
  bool has_run = profile ? rp_profile_run(profile, &run->cursor, &run->pool, kernel)
                         : rp_pool_run(&run->pool, kernel);
  if (!has_run) fail(&run->context, rp_allocation_failure(run->pool.local_bytes));
}

static void parallel_for(rp_context *context, rp_task_function *function, const void *closure,
                         int64_t tasks, int64_t cost_ns) {
  run_kernel((rp_run *)context, &(rp_pool_kernel){function, closure, tasks, cost_ns, true});
}

static void routine_for(rp_context *context, rp_task_function *function, const void *closure,
                        int64_t tasks, int64_t cost_ns) {
  run_kernel((rp_run *)context, &(rp_pool_kernel){function, closure, tasks, cost_ns, false});
}

static void *allocate(rp_context *context, size_t size_bytes) {
  void *memory = rp_allocate(size_bytes);
  if (!memory) fail(context, rp_allocation_failure(size_bytes));
  return memory;
}

static void release(rp_context *context, void *memory, size_t size_bytes) {
  (void)context;
  rp_deallocate(memory, size_bytes);
}

static rp_tables *tables_of(rp_context *context) {
  return (rp_tables *)&((rp_run *)context)->program->tables;
}

static const void *find_table(rp_context *context, int64_t key) {
  return rp_tables_find(tables_of(context), key);
}

static bool keep_table(rp_context *context, int64_t key, void *memory, size_t size_bytes) {
  return rp_tables_keep(tables_of(context), key, memory, size_bytes);
}

static void mark(rp_context *context, int64_t step, int64_t begins) {
  rp_run *run = (rp_run *)context;
  if (run->program->profile) rp_profile_mark(run->program->profile, &run->cursor, step, begins);
}

static void exchange(rp_context *context, int64_t site, void *const *buffers) {
  if (site == RP_AWAIT_PERMUTES) rp_exchange_await(context);
  else rp_exchange_run(context, &((rp_run *)context)->program->exchanges[site], buffers);
}

void rp_run_prepare(rp_run *run, const rp_program *program, void *const *buffers) {
  bool fits_workers = program->stack_bytes <= RP_THREAD_STACK_BYTES - RP_STACK_RESERVE_BYTES;
  int threads = fits_workers ? program->options.threads : 1;
  *run = (rp_run){
      .context = {.buffers = buffers,
                  .constants = program->constants,
                  .parallel_for = parallel_for,
                  .argsort = rp_argsort,
                  .argpartition = rp_argpartition,
                  .scatter = rp_scatter,
                  .fft = rp_fft,
                  .custom_call = program->custom_call,
                  .exchange = exchange,
                  .fail = fail,
                  .allocate = allocate,
                  .release = release,
                  .mark = mark,
                  .routine_for = routine_for,
                  .threads = threads,
                  .find_table = find_table,
                  .keep_table = keep_table},
      .program = program,
      .pool = {.threads = threads,
               .keep_subnormals = program->options.keep_subnormals,
               .local_bytes = program->local_bytes,
               .cost_ns = program->cost_ns},
  };
}

// A run that is stopped may leave them half written, so it keeps none.
static void find_or_pack_weights(rp_run *run) {
  const rp_program *program = run->program;
  size_t count = program->packed_parameter_count;
  rp_packed_weights **kept = &program->kept_weights[count ? run->number : 0];
  bool are_known = run->versions || !count;
  run->weights = are_known ? rp_packed_weights_find(kept, run->versions) : NULL;
  if (run->weights) {
    run->context.packed_weights = run->weights->data;
    return;
  }
  run->weights =
      rp_packed_weights_create(program->packed_bytes, run->versions, are_known ? count : 0);
  if (!run->weights) {
    fail(&run->context,
         rp_annotate(rp_allocation_failure(program->packed_bytes), "for packed weights"));
    return;
  }
  run->context.packed_weights = run->weights->data;
  program->packer(&run->context);
  if (are_known && !atomic_load(&run->context.is_stopped))
    rp_packed_weights_keep(kept, run->weights);
}

rp_status rp_program_pack_constants(rp_program *program, const void *const *constants) {
  rp_run run;
  rp_run_prepare(&run, program, NULL);
  run.context.constants = constants;
  run.only_packs = true;
  return rp_run_to_end(&run, RP_INLINE_STACK_BYTES);
}

static void *enter(void *data) {
  rp_run *run = data;
  uint64_t float_state = rp_float_state_enter(run->program->options.keep_subnormals);
  run_depth++;
  rp_profile *profile = run->program->profile;
  if (profile) rp_profile_begin(profile, &run->cursor, run->device_ordinal);
  if (run->program->packer) find_or_pack_weights(run);
  if (!run->only_packs && (run->weights || !run->program->packer))
    run->program->entry(&run->context);
  rp_packed_weights_release(run->weights);
  if (profile) rp_profile_end(profile, &run->cursor);
  if (run->end_calls) run->end_calls(run);
  run_depth--;
  rp_float_state_restore(float_state);
  return NULL;
}

static void enter_on_new_stack(rp_run *run) {
  size_t bytes = run->program->stack_bytes + RP_STACK_RESERVE_BYTES;
  pthread_t thread;
  rp_status status = rp_thread_start("redpoll-deep", bytes, enter, run, &thread);
  if (status) fail(&run->context, status);
  else pthread_join(thread, NULL);
}

rp_status rp_run_to_end(rp_run *run, size_t stack_bytes) {
  const rp_program *program = run->program;
  _Alignas(RP_BUFFER_ALIGNMENT) char small[STACK_SCRATCH_BYTES];
  size_t local_bytes = aligned_size(program->local_bytes);
  size_t bytes = (size_t)rp_saturating_add((int64_t)local_bytes, (int64_t)program->scratch_bytes);
  if (run->only_packs) bytes = local_bytes;
  if (program->device_code) bytes = 0;
  char *memory = bytes <= sizeof small ? small : rp_allocate(bytes);
  if (!memory) return rp_annotate(rp_allocation_failure(bytes), "for temporary arrays");
  run->context.local = run->pool.local = memory;
  run->context.scratch = memory + local_bytes;

  if (program->stack_bytes <= stack_bytes) enter(run);
  else enter_on_new_stack(run);

  rp_pool_leave(&run->pool);
  run->context.local = run->context.scratch = run->pool.local = NULL;
  if (memory != small) rp_deallocate(memory, bytes);
  return atomic_load(&run->failure);
}

bool rp_is_inside_run(void) { return run_depth > 0 || rp_caller_is_serving(); }

rp_status rp_program_run(const rp_program *program, void *const *arguments, void *const *results) {
  if (rp_program_device_count(program) > 1)
    return rp_error(RP_INVALID_ARGUMENT, "%.*s runs on %zu devices, not on one",
                    RP_SPAN(program->name), rp_program_device_count(program));
  size_t ports = program->parameter_count + program->result_count;
  void **buffers =
      rp_calloc(1, ports * sizeof *buffers + 2 * program->noted_count * sizeof(int32_t));
  if (!buffers) return rp_out_of_memory();
  for (size_t i = 0; i < program->parameter_count; i++) buffers[i] = arguments[i];
  for (size_t i = 0; i < program->result_count; i++) {
    const rp_port *result = &program->results[i];
    buffers[program->parameter_count + i] = results[i];
    if (result->donor < 0) continue;
    rp_copy_to_dense(&result->shape, results[i], arguments[result->donor], NULL, 1);
    buffers[result->donor] = results[i];
  }
  rp_run run;
  rp_run_prepare(&run, program, buffers);
  int32_t *notes = (int32_t *)(buffers + ports); // The caller's memory keeps none.
  run.context.old_notes = notes;
  run.context.new_notes = notes + program->noted_count;
  rp_status status = rp_run_to_end(&run, RP_INLINE_STACK_BYTES);
  rp_free((void *)buffers);
  return status;
}
