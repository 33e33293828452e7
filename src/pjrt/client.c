// Clients, and their devices and memories.
#include <stdio.h>

#include "base/memory.h"
#include "pjrt/adapter.h"
#include "runtime/allocator.h"
#include "runtime/world.h"

struct rp_memory_note {
  struct rp_memory_note *next;
  const void *key;
  void *data;
  void (*deleter)(void *);
};

static void *get_note(PJRT_Memory *memory, const void *key) {
  rp_runtime_lock();
  const struct rp_memory_note *note = memory->notes;
  while (note && note->key != key) note = note->next;
  rp_runtime_unlock();
  return note ? note->data : NULL;
}

// A later note hides an earlier one. This call has no way to fail, so exhaustion drops the note.
static void set_note(PJRT_Memory *memory, const void *key, void *data, void (*deleter)(void *)) {
  struct rp_memory_note *note = rp_malloc(sizeof *note);
  if (!note) return;
  rp_runtime_lock();
  *note = (struct rp_memory_note){memory->notes, key, data, deleter};
  memory->notes = note;
  rp_runtime_unlock();
}

static const PJRT_Memory_FunctionTable memory_table = {sizeof memory_table, NULL,
                                                       sizeof(PJRT_Memory), get_note, set_note};

static void destroy_client(PJRT_Client *client) {
  if (!client) return;
  for (size_t i = 0; i < client->addressable_count * RP_MEMORY_KIND_COUNT; i++)
    for (struct rp_memory_note *note = client->memories[i]->notes, *next; note; note = next) {
      next = note->next;
      if (note->deleter) note->deleter(note->data);
      rp_free(note);
    }
  rp_free(client->device_array);
  rp_free((void *)client->devices);
  rp_free((void *)client->memories);
  rp_free(client);
}

static const char *platform_name(void) {
  return rp_accelerator_platform() ? rp_accelerator_platform() : "cpu";
}

static rp_status add_device(PJRT_Client *client, int process_index, int local_index) {
  int id = (int)client->device_count++;
  PJRT_Device *device = client->devices[id] = &client->device_array[id];
  *device = (PJRT_Device){client, id, process_index, local_index};
  snprintf(device->name, sizeof device->name, "%s:%d", platform_name(), id);
  snprintf(device->description, sizeof device->description, "RedpollDevice(id=%d)", id);
  if (!rp_pjrt_is_addressable(device)) return RP_OK;

  rp_device *queue;
  rp_status status = rp_device_get(id, &queue);
  if (status) return status;
  for (int kind = 0; kind < RP_MEMORY_KIND_COUNT; kind++) {
    PJRT_Memory *memory = &device->memories[kind];
    *memory = (PJRT_Memory){&memory_table,
                            {queue, (rp_memory_kind)kind, client->compiler.options.threads},
                            device,
                            id * RP_MEMORY_KIND_COUNT + kind};
    snprintf(memory->description, sizeof memory->description, "RedpollMemory(id=%d, kind=%s)",
             memory->id, rp_memory_kind_names[kind]);
    client->memories[local_index * RP_MEMORY_KIND_COUNT + kind] = memory;
  }
  client->addressable = client->devices + id - local_index;
  client->addressable_count++;
  return RP_OK;
}

typedef struct {
  int64_t device_count, process_count, process_index;
  char mpi_directory[4096];
} membership;

static rp_status read_integer(const PJRT_NamedValue *option, int64_t least, int64_t most,
                              int64_t *out) {
  if (option->type != PJRT_NamedValue_kInt64 || option->int64_value < least ||
      option->int64_value > most)
    return rp_error(RP_INVALID_ARGUMENT, "the option %.*s must be an integer from %lld to %lld",
                    (int)option->name_size, option->name, (long long)least, (long long)most);
  *out = option->int64_value;
  return RP_OK;
}

static rp_status read_memory_limit(const PJRT_NamedValue *option, int64_t *bytes) {
  if (option->type != PJRT_NamedValue_kString) return read_integer(option, 1, INT64_MAX, bytes);
  RP_REQUIRE_POINTER(option->string_value, "the value of memory_limit");
  return rp_parse_memory_limit("the option memory_limit",
                               (rp_bytes){option->string_value, option->value_size}, bytes);
}

// Options of XLA's clients that only tune its allocator, transfers or dispatch.
static bool is_ignored(rp_bytes name) {
  static const char *const names[] = {"abort_collectives_on_failure",
                                      "allocator",
                                      "asynchronous",
                                      "collective_memory_size",
                                      "max_inflight_computations",
                                      "memory_fraction",
                                      "partition_index",
                                      "preallocate",
                                      "should_stage_host_to_device_transfers",
                                      "use_tfrt_gpu_client"};
  for (size_t i = 0; i < RP_COUNT_OF(names); i++)
    if (rp_bytes_are(name, names[i])) return true;
  return false;
}

static rp_status read_option(const PJRT_NamedValue *option, PJRT_Client *client, membership *m) {
  RP_REQUIRE_POINTER(option->name, "an option's name");
  rp_bytes name = {option->name, option->name_size};
  if (rp_bytes_are(name, "cpu_device_count"))
    return read_integer(option, 1, RP_MAX_DEVICES, &m->device_count);
  if (rp_bytes_are(name, "memory_limit"))
    return read_memory_limit(option, &client->compiler.options.memory_limit_bytes);
  if (rp_bytes_are(name, "num_nodes"))
    return read_integer(option, 1, RP_MAX_DEVICES, &m->process_count);
  if (rp_bytes_are(name, "node_id") || rp_bytes_are(name, "process_id"))
    return read_integer(option, 0, RP_MAX_DEVICES - 1, &m->process_index);
  if (is_ignored(name)) return RP_OK;
  if (rp_bytes_are(name, "mpi_directory")) {
    if (option->type != PJRT_NamedValue_kString || !option->string_value ||
        option->value_size >= sizeof m->mpi_directory)
      return rp_error(RP_INVALID_ARGUMENT, "the option mpi_directory must be a path");
    snprintf(m->mpi_directory, sizeof m->mpi_directory, "%.*s", (int)option->value_size,
             option->string_value);
    return RP_OK;
  }
  if (!rp_bytes_are(name, "threads"))
    return rp_error(RP_INVALID_ARGUMENT, "there is no client option \"%.*s\"", RP_SPAN(name));
  int64_t threads = 1;
  rp_status status = read_integer(option, 1, RP_MAX_THREADS, &threads);
  client->compiler.options.threads = (int)threads;
  return status;
}

static rp_status add_devices(PJRT_Client *client, const rp_world *world) {
  size_t own_count = (size_t)world->processes[world->own_index].device_count;
  client->process_index = world->own_index;
  client->device_array = rp_calloc((size_t)world->device_count, sizeof(PJRT_Device));
  client->devices = rp_calloc((size_t)world->device_count, sizeof(PJRT_Device *));
  client->memories = rp_calloc(own_count * RP_MEMORY_KIND_COUNT, sizeof(PJRT_Memory *));
  if (!client->device_array || !client->devices || !client->memories) return rp_out_of_memory();
  rp_status status = RP_OK;
  for (int p = 0; p < world->process_count; p++)
    for (int i = 0; i < world->processes[p].device_count && !status; i++)
      status = add_device(client, p, i);
  return status;
}

static rp_status find_devices(PJRT_Client *client, const membership *m) {
  int count = (int)m->device_count;
  if (m->process_index >= m->process_count)
    return rp_error(RP_INVALID_ARGUMENT, "node_id is %lld, but num_nodes is %lld",
                    (long long)m->process_index, (long long)m->process_count);
  if (m->process_count == 1)
    return add_devices(client, &(rp_world){1, 0, count, &(rp_process){.device_count = count}});
  const rp_world *world;
  rp_status status =
      rp_world_join(m->mpi_directory, (int)m->process_count, (int)m->process_index, count, &world);
  return status ? status : add_devices(client, world);
}

__attribute__((weak)) rp_status rp_pjrt_open_gpu(rp_gpu **out) {
  (void)out;
  return RP_OK;
}

static void describe_devices(PJRT_Client *client, const rp_accelerator *devices) {
  static const char name[] = "compute_capability";
  if (!*devices->compute_capability) return;
  client->device_attributes[client->device_attribute_count++] =
      (PJRT_NamedValue){sizeof(PJRT_NamedValue),
                        NULL,
                        name,
                        sizeof name - 1,
                        PJRT_NamedValue_kString,
                        .string_value = devices->compute_capability,
                        .value_size = strlen(devices->compute_capability)};
}

static rp_status set_up_client(PJRT_Client *client, const PJRT_Client_Create_Args *args) {
  membership m = {1, 1};
  rp_status status = rp_compiler_from_environment(&client->compiler);
  for (size_t i = 0; i < args->num_options && !status; i++)
    status = read_option(&args->create_options[i], client, &m);
  if (!status) status = rp_pjrt_open_gpu(&client->compiler.gpu);
  if (status) return status;
  const rp_gpu *gpu = client->compiler.gpu;
  if (gpu && m.process_count > 1)
    return rp_error(RP_UNIMPLEMENTED, "on %s, redpoll runs in one process, but num_nodes is %lld",
                    platform_name(), (long long)m.process_count);
  if (gpu) m.device_count = gpu->accelerator.device_count;
  if (gpu) describe_devices(client, &gpu->accelerator);
  snprintf(client->version, sizeof client->version, "redpoll %s (%s%s%s)", RP_VERSION,
           gpu ? platform_name() : client->compiler.target.name, gpu ? ", " : "",
           gpu ? gpu->accelerator.model : "");
  rp_allocator_set_limit(client->compiler.options.cache_bytes);
  return find_devices(client, &m);
}

RP_SERVE(Client_Create) {
  RP_REQUIRE_POINTER(args->create_options || !args->num_options, "create_options");
  PJRT_Client *client = rp_calloc(1, sizeof *client);
  if (!client) return rp_out_of_memory();
  rp_status status = set_up_client(client, args);
  if (status) destroy_client(client);
  else args->client = client;
  return status;
}

RP_SERVE(Client_Destroy) {
  destroy_client(args->client);
  return RP_OK;
}

RP_SERVE(Client_PlatformName) {
  RP_SET_TEXT(platform_name, platform_name());
  return RP_OK;
}

RP_SERVE(Client_PlatformVersion) {
  RP_SET_TEXT(platform_version, args->client->version);
  return RP_OK;
}

RP_SERVE(Client_ProcessIndex) {
  args->process_index = args->client->process_index;
  return RP_OK;
}

// Processes hear of each other's end through MPI and its launcher.
RP_SERVE(Client_UpdateGlobalProcessInfo) {
  (void)args;
  return RP_OK;
}

RP_SERVE(Client_Devices) {
  args->devices = args->client->devices;
  args->num_devices = args->client->device_count;
  return RP_OK;
}

RP_SERVE(Client_AddressableDevices) {
  args->addressable_devices = args->client->addressable;
  args->num_addressable_devices = args->client->addressable_count;
  return RP_OK;
}

rp_status rp_pjrt_find_device(const PJRT_Client *client, int64_t id, PJRT_Device **out) {
  if ((uint64_t)id >= client->device_count)
    return rp_error(RP_INVALID_ARGUMENT, "there is no device %lld: the client has %zu",
                    (long long)id, client->device_count);
  *out = client->devices[id];
  return RP_OK;
}

rp_status rp_pjrt_require_addressable(const PJRT_Device *device) {
  if (rp_pjrt_is_addressable(device)) return RP_OK;
  return rp_error(RP_INVALID_ARGUMENT, "device %d belongs to process %d, but this is process %d",
                  device->id, device->process_index, device->client->process_index);
}

RP_SERVE(Client_LookupDevice) { return rp_pjrt_find_device(args->client, args->id, &args->device); }

RP_SERVE(Client_LookupAddressableDevice) {
  if ((size_t)args->local_hardware_id >= args->client->addressable_count)
    return rp_error(RP_INVALID_ARGUMENT, "there is no device %d in this process: it has %zu",
                    args->local_hardware_id, args->client->addressable_count);
  args->addressable_device = args->client->addressable[args->local_hardware_id];
  return RP_OK;
}

RP_SERVE(Client_AddressableMemories) {
  args->addressable_memories = args->client->memories;
  args->num_addressable_memories = args->client->addressable_count * RP_MEMORY_KIND_COUNT;
  return RP_OK;
}

RP_SERVE(Client_DefaultDeviceAssignment) {
  RP_REQUIRE_POINTER(args->default_assignment, "default_assignment");
  int64_t count = (int64_t)args->num_replicas * args->num_partitions;
  if (args->num_replicas < 1 || args->num_partitions < 1 ||
      (size_t)count > args->client->device_count || (size_t)count > args->default_assignment_size)
    return rp_error(RP_INVALID_ARGUMENT,
                    "cannot assign %d replicas of %d partitions, with %zu devices and room for %zu",
                    args->num_replicas, args->num_partitions, args->client->device_count,
                    args->default_assignment_size);
  for (int i = 0; i < count; i++) args->default_assignment[i] = i;
  return RP_OK;
}

static const PJRT_Device *described(const PJRT_DeviceDescription *description) {
  return (const PJRT_Device *)description;
}

RP_SERVE(DeviceDescription_Id) {
  args->id = described(args->device_description)->id;
  return RP_OK;
}

RP_SERVE(DeviceDescription_ProcessIndex) {
  args->process_index = described(args->device_description)->process_index;
  return RP_OK;
}

RP_SERVE(DeviceDescription_Attributes) {
  const PJRT_Client *client = described(args->device_description)->client;
  args->attributes = client->device_attributes;
  args->num_attributes = client->device_attribute_count;
  return RP_OK;
}

RP_SERVE(DeviceDescription_Kind) {
  const rp_gpu *gpu = described(args->device_description)->client->compiler.gpu;
  RP_SET_TEXT(device_kind, gpu ? gpu->accelerator.model : "cpu");
  return RP_OK;
}

RP_SERVE(DeviceDescription_DebugString) {
  RP_SET_TEXT(debug_string, described(args->device_description)->name);
  return RP_OK;
}

RP_SERVE(DeviceDescription_ToString) {
  RP_SET_TEXT(to_string, described(args->device_description)->description);
  return RP_OK;
}

RP_SERVE(Device_GetDescription) {
  args->device_description = (PJRT_DeviceDescription *)args->device;
  return RP_OK;
}

RP_SERVE(Device_GetAttributes) {
  args->attributes = args->device->client->device_attributes;
  args->num_attributes = args->device->client->device_attribute_count;
  args->device_attributes = NULL;
  args->attributes_deleter = rp_free;
  return RP_OK;
}

RP_SERVE(Device_IsAddressable) {
  args->is_addressable = rp_pjrt_is_addressable(args->device);
  return RP_OK;
}

RP_SERVE(Device_LocalHardwareId) {
  args->local_hardware_id = args->device->local_index;
  return RP_OK;
}

RP_SERVE(Device_AddressableMemories) {
  args->num_memories = rp_pjrt_is_addressable(args->device) ? RP_MEMORY_KIND_COUNT : 0;
  args->memories =
      args->device->client->memories + (size_t)args->device->local_index * args->num_memories;
  return RP_OK;
}

RP_SERVE(Device_DefaultMemory) {
  if (!rp_pjrt_is_addressable(args->device)) return rp_pjrt_require_addressable(args->device);
  args->memory = &args->device->memories[RP_MEMORY_DEVICE];
  return RP_OK;
}

RP_SERVE(Device_MemoryStats) {
  if (!rp_pjrt_is_addressable(args->device)) return rp_pjrt_require_addressable(args->device);
  const rp_device *queue = args->device->memories[0].memory.device;
  size_t first = offsetof(PJRT_Device_MemoryStats_Args, bytes_in_use);
  memset((char *)args + first, 0, (size_t)rp_min((int64_t)args->struct_size, sizeof *args) - first);
  args->bytes_in_use = atomic_load(&queue->bytes_in_use);
  args->peak_bytes_in_use = atomic_load(&queue->peak_bytes_in_use);
  args->pool_bytes = args->bytes_in_use + rp_allocator_cached_bytes();
  args->peak_bytes_in_use_is_set = true;
  args->pool_bytes_is_set = !args->device->client->compiler.gpu;
  return RP_OK;
}

RP_SERVE(Device_ClearMemoryStats) {
  if (!rp_pjrt_is_addressable(args->device)) return rp_pjrt_require_addressable(args->device);
  rp_device *queue = args->device->memories[0].memory.device;
  atomic_store(&queue->peak_bytes_in_use, atomic_load(&queue->bytes_in_use));
  return RP_OK;
}

RP_SERVE(Memory_Id) {
  args->id = args->memory->id;
  return RP_OK;
}

RP_SERVE(Memory_Kind) {
  RP_SET_TEXT(kind, rp_memory_kind_names[args->memory->memory.kind]);
  return RP_OK;
}

RP_SERVE(Memory_Kind_Id) {
  args->kind_id = (int)args->memory->memory.kind;
  return RP_OK;
}

RP_SERVE(Memory_DebugString) {
  RP_SET_TEXT(debug_string, args->memory->description);
  return RP_OK;
}

RP_SERVE(Memory_ToString) {
  RP_SET_TEXT(to_string, args->memory->description);
  return RP_OK;
}

RP_SERVE(Memory_AddressableByDevices) {
  args->devices = &args->memory->device;
  args->num_devices = 1;
  return RP_OK;
}
