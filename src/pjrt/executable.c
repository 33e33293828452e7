// What clients ask about an executable.
#include "base/memory.h"
#include "pjrt/adapter.h"

typedef struct {
  const char **kinds;
  size_t *kind_sizes;
  const char **shardings;
  size_t *sharding_sizes;
  PJRT_Layouts_MemoryLayout **layouts;
} port_answers;

// The arrays that answers point to, which must last as long as the executable.
struct rp_executable_answers {
  port_answers parameters, results;
  int *result_types;
  size_t *result_ranks;
  RP_LIST(int64_t) result_dims;
  PJRT_NamedValue costs[3];
};

static port_answers describe_ports(rp_arena *arena, const rp_port *ports, size_t count) {
  port_answers answers = {
      RP_NEW_ARRAY(arena, const char *, count), RP_NEW_ARRAY(arena, size_t, count),
      RP_NEW_ARRAY(arena, const char *, count), RP_NEW_ARRAY(arena, size_t, count),
      RP_NEW_ARRAY(arena, PJRT_Layouts_MemoryLayout *, count)};
  for (size_t i = 0; i < count; i++) {
    answers.kinds[i] = rp_memory_kind_names[ports[i].memory_kind];
    answers.kind_sizes[i] = strlen(answers.kinds[i]);
    answers.shardings[i] = ports[i].sharding.data;
    answers.sharding_sizes[i] = ports[i].sharding.size;
    answers.layouts[i] = rp_arena_array(arena, 1, rp_pjrt_layout_bytes(&ports[i].shape));
    rp_pjrt_write_layout(&ports[i].shape, answers.layouts[i]);
  }
  return answers;
}

static PJRT_NamedValue cost(const char *name, double value) {
  return (PJRT_NamedValue){
      sizeof(PJRT_NamedValue),     NULL,           name, strlen(name), PJRT_NamedValue_kFloat,
      .float_value = (float)value, .value_size = 1};
}

static void prepare_answers(rp_arena *arena, void *data) {
  PJRT_Executable *wrapper = data;
  const rp_program *program = wrapper->executable->program;
  struct rp_executable_answers *a = wrapper->answers = RP_NEW(arena, struct rp_executable_answers);
  a->parameters = describe_ports(arena, program->parameters, program->parameter_count);
  a->results = describe_ports(arena, program->results, program->result_count);
  a->result_types = RP_NEW_ARRAY(arena, int, program->result_count);
  a->result_ranks = RP_NEW_ARRAY(arena, size_t, program->result_count);
  for (size_t i = 0; i < program->result_count; i++) {
    const rp_shape *shape = &program->results[i].shape;
    a->result_types[i] = rp_pjrt_buffer_type(shape->element);
    a->result_ranks[i] = shape->rank;
    for (size_t d = 0; d < shape->rank; d++) RP_PUSH(arena, a->result_dims, shape->dims[d]);
  }
  a->costs[0] = cost("flops", program->work.flops);
  a->costs[1] = cost("transcendentals", program->work.transcendentals);
  a->costs[2] = cost("bytes accessed", program->work.bytes_accessed);
}

rp_status rp_pjrt_executable_create(const rp_compiler *compiler, rp_source source,
                                    PJRT_Executable **out) {
  PJRT_Executable *wrapper = rp_calloc(1, sizeof *wrapper);
  if (!wrapper) return rp_out_of_memory();
  atomic_init(&wrapper->references, 1);
  rp_status status = rp_executable_compile(compiler, source, &wrapper->executable);
  if (!status) status = rp_arena_run(&wrapper->executable->arena, prepare_answers, wrapper);
  if (status) rp_pjrt_executable_release(wrapper);
  else *out = wrapper;
  return status;
}

void rp_pjrt_executable_release(PJRT_Executable *executable) {
  if (!executable || atomic_fetch_sub(&executable->references, 1) > 1) return;
  rp_executable_destroy(executable->executable);
  rp_free(executable);
}

static const rp_program *program_of(const PJRT_Executable *wrapper) {
  return wrapper->executable->program;
}

RP_SERVE(Executable_Destroy) {
  rp_pjrt_executable_release(args->executable);
  return RP_OK;
}

RP_SERVE(Executable_Name) {
  args->executable_name = program_of(args->executable)->name.data;
  args->executable_name_size = program_of(args->executable)->name.size;
  return RP_OK;
}

RP_SERVE(Executable_NumReplicas) {
  args->num_replicas = (size_t)args->executable->executable->placement.replicas;
  return RP_OK;
}

RP_SERVE(Executable_NumPartitions) {
  args->num_partitions = (size_t)args->executable->executable->placement.partitions;
  return RP_OK;
}

RP_SERVE(Executable_NumOutputs) {
  args->num_outputs = program_of(args->executable)->result_count;
  return RP_OK;
}

RP_SERVE(Executable_SizeOfGeneratedCodeInBytes) {
  args->size_in_bytes = (int64_t)program_of(args->executable)->code_bytes;
  return RP_OK;
}

RP_SERVE(Executable_GetCostAnalysis) {
  args->properties = args->executable->answers->costs;
  args->num_properties = RP_COUNT_OF(args->executable->answers->costs);
  return RP_OK;
}

RP_SERVE(Executable_OutputMemoryKinds) {
  args->num_outputs = program_of(args->executable)->result_count;
  args->memory_kinds = args->executable->answers->results.kinds;
  args->memory_kind_sizes = args->executable->answers->results.kind_sizes;
  return RP_OK;
}

RP_SERVE(Executable_ParameterMemoryKinds) {
  args->num_parameters = program_of(args->executable)->parameter_count;
  args->memory_kinds = args->executable->answers->parameters.kinds;
  args->memory_kind_sizes = args->executable->answers->parameters.kind_sizes;
  return RP_OK;
}

RP_SERVE(Executable_OutputElementTypes) {
  args->output_types = args->executable->answers->result_types;
  args->num_output_types = program_of(args->executable)->result_count;
  return RP_OK;
}

RP_SERVE(Executable_OutputDimensions) {
  args->num_outputs = program_of(args->executable)->result_count;
  args->dims = args->executable->answers->result_dims.at;
  args->dim_sizes = args->executable->answers->result_ranks;
  return RP_OK;
}

static void write_program(rp_arena *arena, void *data) {
  PJRT_Executable_OptimizedProgram_Args *args = data;
  PJRT_Program *program = args->program;
  rp_bytes code = rp_executable_device_code(arena, args->executable->executable);
  if (program->code && program->code_size < code.size)
    rp_fail(arena, RP_INVALID_ARGUMENT, "the program takes %zu bytes, but there is room for %zu",
            code.size, program->code_size);
  if (program->code) memcpy(program->code, code.data, code.size);
  program->code_size = code.size;
}

// Clients parse the answer, and they do not know our core ops, so it is from before `opt`.
RP_SERVE(Executable_OptimizedProgram) {
  PJRT_Program *program = args->program;
  RP_REQUIRE_POINTER(program && PJRT_HAS(program, format_size), "the program");
  program->format = "mlir";
  program->format_size = strlen(program->format);
  rp_arena arena = {0};
  rp_status status = rp_arena_run(&arena, write_program, args);
  rp_arena_destroy(&arena);
  return status;
}

RP_SERVE(Executable_Fingerprint) {
  RP_SET_TEXT(executable_fingerprint, args->executable->executable->fingerprint);
  return RP_OK;
}

RP_SERVE(Executable_Serialize) {
  char *bytes;
  rp_status status = rp_source_serialize(args->executable->executable->source, &bytes,
                                         &args->serialized_bytes_size);
  if (status) return status;
  args->serialized_bytes = args->serialized_executable = bytes;
  args->serialized_executable_deleter = rp_free;
  return RP_OK;
}

RP_SERVE(Executable_GetCompileOptions) {
  return RP_HAND_OVER(serialized_compile_options, args->executable->executable->source.options);
}

RP_SERVE(Executable_GetCompiledMemoryStats) {
  const rp_program *program = program_of(args->executable);
  PJRT_Executable_GetCompiledMemoryStats_Args all = {args->struct_size, args->extension_start,
                                                     args->executable};
  for (size_t i = 0; i < program->parameter_count; i++)
    all.argument_size_in_bytes =
        rp_saturating_add(all.argument_size_in_bytes, program->parameters[i].shape.size_bytes);
  for (size_t i = 0; i < program->result_count; i++) {
    int64_t bytes = program->results[i].shape.size_bytes;
    all.output_size_in_bytes = rp_saturating_add(all.output_size_in_bytes, bytes);
    if (program->results[i].donor >= 0)
      all.alias_size_in_bytes = rp_saturating_add(all.alias_size_in_bytes, bytes);
  }
  int64_t kept_bytes = (int64_t)(program->constant_bytes + program->packed_bytes);
  all.generated_code_size_in_bytes = (int64_t)program->code_bytes + kept_bytes;
  all.temp_size_in_bytes =
      rp_saturating_add((int64_t)program->scratch_bytes,
                        rp_working_bytes(&program->options, (int64_t)program->local_bytes));
  all.peak_memory_in_bytes =
      rp_saturating_add(rp_saturating_add(all.argument_size_in_bytes, all.temp_size_in_bytes),
                        all.output_size_in_bytes - all.alias_size_in_bytes);
  all.peak_memory_in_bytes = rp_saturating_add(all.peak_memory_in_bytes, kept_bytes);
  all.total_size_in_bytes = all.total_allocation_bytes = all.peak_memory_in_bytes;
  memcpy(args, &all, (size_t)rp_min((int64_t)args->struct_size, sizeof all));
  return RP_OK;
}

RP_SERVE(Layouts_PJRT_Executable_GetOutputLayouts) {
  args->num_outputs = program_of(args->executable)->result_count;
  args->layouts = args->executable->answers->results.layouts;
  return RP_OK;
}

RP_SERVE(Layouts_PJRT_Executable_GetParameterLayouts) {
  args->num_parameters = program_of(args->executable)->parameter_count;
  args->layouts = args->executable->answers->parameters.layouts;
  return RP_OK;
}

// Only a partitioned program has shardings.
RP_SERVE(Shardings_PJRT_Executable_ParameterShardings) {
  const rp_program *program = program_of(args->executable);
  const port_answers *answers = &args->executable->answers->parameters;
  args->num_parameters = program->is_partitioned ? program->parameter_count : 0;
  args->shardings = program->is_partitioned ? answers->shardings : NULL;
  args->sharding_sizes = program->is_partitioned ? answers->sharding_sizes : NULL;
  return RP_OK;
}

// To XLA, no results are one empty tuple, which is replicated: an OpSharding with no fields.
RP_SERVE(Shardings_PJRT_Executable_OutputShardings) {
  static const char *const replicated = "";
  static const size_t replicated_size = 0;
  const rp_program *program = program_of(args->executable);
  const port_answers *answers = &args->executable->answers->results;
  args->num_outputs = program->is_partitioned ? program->result_count : 0;
  args->shardings = program->is_partitioned ? answers->shardings : NULL;
  args->sharding_sizes = program->is_partitioned ? answers->sharding_sizes : NULL;
  if (program->is_partitioned && !program->result_count) {
    args->num_outputs = 1;
    args->shardings = &replicated;
    args->sharding_sizes = &replicated_size;
  }
  return RP_OK;
}
