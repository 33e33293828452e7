// Compiling for a client's devices, and executing.
#include "base/memory.h"
#include "ffi/user_data.h"
#include "pjrt/adapter.h"
#include "runtime/launch.h"

struct PJRT_LoadedExecutable {
  PJRT_Executable *wrapper;
  // Those in this process, by replica and then by partition. None if it is portable.
  size_t device_count;
  PJRT_Device **devices;
  PJRT_LogicalDeviceIds *logical_ids;
  atomic_bool is_deleted;
};

static void destroy_loaded(PJRT_LoadedExecutable *loaded) {
  if (!loaded) return;
  rp_pjrt_executable_release(loaded->wrapper);
  rp_free((void *)loaded->devices);
  rp_free(loaded->logical_ids);
  rp_free(loaded);
}

static rp_status find_devices(const PJRT_Client *client, PJRT_LoadedExecutable *loaded) {
  const rp_executable *executable = loaded->wrapper->executable;
  const rp_program *program = executable->program;
  size_t count = rp_program_device_count(program);
  if (count > client->device_count)
    return rp_error(RP_INVALID_ARGUMENT,
                    "%lld replicas of %lld partitions need %zu devices, but the client has %zu",
                    (long long)program->replicas, (long long)program->partitions, count,
                    client->device_count);
  loaded->devices = rp_calloc(count, sizeof(PJRT_Device *));
  loaded->logical_ids = rp_calloc(count, sizeof *loaded->logical_ids);
  if (!loaded->devices || !loaded->logical_ids) return rp_out_of_memory();
  for (int number = 0; number < (int)count && executable->device_ids; number++) {
    PJRT_Device *device;
    rp_status status = rp_pjrt_find_device(client, executable->device_ids[number], &device);
    if (status) return status;
    if (!rp_pjrt_is_addressable(device)) continue;
    loaded->logical_ids[loaded->device_count] = (PJRT_LogicalDeviceIds){
        number / (int)program->partitions, number % (int)program->partitions};
    loaded->devices[loaded->device_count++] = device;
  }
  return RP_OK;
}

static rp_status load(const PJRT_Client *client, rp_source source, PJRT_LoadedExecutable **out) {
  RP_REQUIRE_POINTER(source.options.data || !source.options.size, "the options' data");
  PJRT_LoadedExecutable *loaded = rp_calloc(1, sizeof *loaded);
  if (!loaded) return rp_out_of_memory();
  rp_status status = rp_pjrt_executable_create(&client->compiler, source, &loaded->wrapper);
  if (!status) status = find_devices(client, loaded);
  if (status) destroy_loaded(loaded);
  else *out = loaded;
  return status;
}

RP_SERVE(Client_Compile) {
  const PJRT_Program *program = args->program;
  RP_REQUIRE_POINTER(program, "the program");
  if (!PJRT_HAS(program, format_size))
    return rp_error(RP_INVALID_ARGUMENT, "PJRT_Program has a struct_size of only %zu",
                    program->struct_size);
  RP_REQUIRE_POINTER(program->code && program->format, "the program's code or format");
  rp_bytes format = {program->format, program->format_size};
  if (!rp_bytes_are(format, "mlir") && !rp_bytes_are(format, "hlo"))
    return rp_error(RP_UNIMPLEMENTED,
                    "the program's format is \"%.*s\", but must be \"mlir\" or \"hlo\"",
                    RP_SPAN(format));
  rp_source source = {{program->code, program->code_size},
                      {args->compile_options, args->compile_options_size}};
  return load(args->client, source, &args->executable);
}

RP_SERVE(Executable_DeserializeAndLoad) {
  RP_REQUIRE_POINTER(args->serialized_executable, "serialized_executable");
  rp_source source;
  rp_status status = rp_source_deserialize(
      (rp_bytes){args->serialized_executable, args->serialized_executable_size}, &source);
  if (status) return status;
  if (PJRT_HAS(args, overridden_serialized_compile_options_size) &&
      args->overridden_serialized_compile_options_size)
    source.options = (rp_bytes){args->overridden_serialized_compile_options,
                                args->overridden_serialized_compile_options_size};
  return load(args->client, source, &args->loaded_executable);
}

RP_SERVE(LoadedExecutable_Destroy) {
  destroy_loaded(args->executable);
  return RP_OK;
}

RP_SERVE(LoadedExecutable_GetExecutable) {
  args->executable = args->loaded_executable->wrapper;
  atomic_fetch_add(&args->executable->references, 1);
  return RP_OK;
}

RP_SERVE(LoadedExecutable_Delete) {
  atomic_store(&args->executable->is_deleted, true);
  return RP_OK;
}

RP_SERVE(LoadedExecutable_IsDeleted) {
  args->is_deleted = atomic_load(&args->executable->is_deleted);
  return RP_OK;
}

RP_SERVE(LoadedExecutable_Fingerprint) {
  RP_SET_TEXT(executable_fingerprint, args->executable->wrapper->executable->fingerprint);
  return RP_OK;
}

RP_SERVE(LoadedExecutable_AddressableDevices) {
  args->addressable_devices = args->executable->devices;
  args->num_addressable_devices = args->executable->device_count;
  return RP_OK;
}

RP_SERVE(LoadedExecutable_AddressableDeviceLogicalIds) {
  args->addressable_device_logical_ids = args->executable->logical_ids;
  args->num_addressable_device_logical_ids = args->executable->device_count;
  return RP_OK;
}

RP_SERVE(LoadedExecutable_GetDeviceAssignment) {
  return RP_HAND_OVER(serialized_device_assignment,
                      args->executable->wrapper->executable->device_assignment);
}

// Finds where in the executable's devices the lists of arguments begin.
static rp_status check_devices(const PJRT_LoadedExecutable_Execute_Args *args, size_t *first) {
  const PJRT_LoadedExecutable *loaded = args->executable;
  const rp_executable *executable = loaded->wrapper->executable;
  const PJRT_Device *named = args->execute_device;
  if (!executable->device_ids && !named)
    return rp_error(RP_INVALID_ARGUMENT, "a portable executable needs an execute_device");
  size_t count = named ? 1 : loaded->device_count;
  if (args->num_devices != count)
    return rp_error(RP_INVALID_ARGUMENT,
                    "the execution runs on %zu device%s of this process, but got %zu lists of "
                    "arguments",
                    count, count == 1 ? "" : "s", args->num_devices);
  if (!named) return RP_OK;
  if (!executable->device_ids) return rp_pjrt_require_addressable(named);

  while (*first < loaded->device_count && loaded->devices[*first] != named) ++*first;
  size_t total = rp_program_device_count(executable->program);
  if (*first == loaded->device_count)
    return rp_error(RP_INVALID_ARGUMENT, "the executable is for device %lld%s, not for device %d",
                    (long long)executable->device_ids[0], total > 1 ? " and others" : "",
                    named->id);
  if (loaded->device_count > 1 && executable->program->devices_meet)
    return rp_error(RP_INVALID_ARGUMENT,
                    "the executable's %zu devices exchange data, so one call must start them all, "
                    "not just device %d",
                    loaded->device_count, named->id);
  return RP_OK;
}

static rp_status check_execution(const PJRT_LoadedExecutable_Execute_Args *args, size_t *first) {
  if (atomic_load(&args->executable->is_deleted))
    return rp_error(RP_FAILED_PRECONDITION, "the executable has been deleted");
  rp_status status = check_devices(args, first);
  if (status) return status;
  for (size_t i = 0; i < args->num_devices; i++) {
    RP_REQUIRE_POINTER(!args->num_args || (args->argument_lists && args->argument_lists[i]),
                       "the list of arguments");
    RP_REQUIRE_POINTER(!args->executable->wrapper->executable->program->result_count ||
                           (args->output_lists && args->output_lists[i]),
                       "the list of outputs");
  }
  const PJRT_ExecuteOptions *options = args->options;
  RP_REQUIRE_POINTER(!options || !PJRT_HAS(options, num_non_donatable_input_indices) ||
                         options->non_donatable_input_indices ||
                         !options->num_non_donatable_input_indices,
                     "non_donatable_input_indices");
  return RP_OK;
}

// For the `list`th list of arguments, on the executable's `index`th device.
static void describe_launch(const PJRT_LoadedExecutable_Execute_Args *args, size_t list,
                            size_t index, rp_program *program, rp_user_data *data,
                            rp_launch *launch) {
  const PJRT_LoadedExecutable *loaded = args->executable;
  PJRT_Device *device = args->execute_device ? args->execute_device : loaded->devices[index];
  launch->program = program;
  launch->arguments = args->num_args ? (rp_buffer *const *)args->argument_lists[list] : NULL;
  launch->argument_count = args->num_args;
  launch->number = loaded->logical_ids[index].replica * launch->program->partitions +
                   loaded->logical_ids[index].partition;
  for (int kind = 0; kind < RP_MEMORY_KIND_COUNT; kind++)
    launch->memories[kind] = &device->memories[kind].memory;
  const PJRT_ExecuteOptions *options = args->options;
  if (options && PJRT_HAS(options, num_non_donatable_input_indices)) {
    launch->kept = options->non_donatable_input_indices;
    launch->kept_count = options->num_non_donatable_input_indices;
  }
  launch->attachment = rp_user_data_retain(data);
  launch->release = rp_user_data_release;
}

RP_SERVE(LoadedExecutable_Execute) {
  size_t first = 0, count = args->num_devices;
  rp_status status = check_execution(args, &first);
  if (status) return status;
  rp_launch one = {0}, *launches = count == 1 ? &one : rp_calloc(count, sizeof *launches);
  if (!launches) return rp_out_of_memory();
  rp_program *program = rp_executable_program(args->executable->wrapper->executable);
  rp_user_data *data = NULL;
  status = rp_pjrt_execution_data(args->options, &data);
  for (size_t i = 0; i < count && !status; i++)
    status = rp_pjrt_host_create(args->options, i, &launches[i].host);
  for (size_t i = 0; i < count; i++) {
    if (status) rp_free(launches[i].host);
    else describe_launch(args, i, first + i, program, data, &launches[i]);
  }
  if (!status)
    status = rp_launch_start_all(launches, count, args->executable->wrapper->executable->device_ids,
                                 (rp_buffer * *const *)args->output_lists,
                                 (rp_event **)args->device_complete_events);
  rp_user_data_release(data);
  if (launches != &one) rp_free(launches);
  return status;
}
