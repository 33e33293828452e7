// Drives any PJRT plugin, as a client would.
#include <dlfcn.h>
#include <stdlib.h>

#include "cli/platform.h"
#include "cli/tiles.h"
#include "pjrt/abi.h"
#include "read/protobuf.h"
#include "read/scanner.h"

typedef struct {
  rp_runner base;
  const char *name;
  const PJRT_Api *api;
  PJRT_Client *client;
  PJRT_LoadedExecutable *loaded;
  PJRT_Device *const *devices;
  size_t device_count;
  PJRT_LogicalDeviceIds *places;            // By device.
  rp_tile_assignment *parameters, *results; // How the partitions share each.
  PJRT_Buffer ***inputs, ***outputs;        // By device, then by position.
  PJRT_Event **events;
  int64_t *kept; // Every position, so that no argument is donated.
} plugin_runner;

// Declares `variable`, a pointer to the arguments of PJRT_`name`.
#define ARGS(name, variable, ...) \
  PJRT_##name##_Args *variable = &(PJRT_##name##_Args) { sizeof *variable, NULL, __VA_ARGS__ }

#define CALL(r, name, args) check((r), #name, (r)->api->PJRT_##name(args))

static void check(const plugin_runner *r, const char *call, PJRT_Error *error) {
  if (!error) return;
  ARGS(Error_Message, message, error);
  r->api->PJRT_Error_Message(message);
  rp_fail(r->base.arena, RP_UNKNOWN, "%s: PJRT_%s failed: %.*s", r->name, call,
          (int)message->message_size, message->message);
}

static void await(const plugin_runner *r, PJRT_Event *event) {
  if (!event) return;
  ARGS(Event_Await, wait, event);
  CALL(r, Event_Await, wait);
  ARGS(Event_Destroy, destroy, event);
  CALL(r, Event_Destroy, destroy);
}

static const PJRT_Api *open_plugin(rp_arena *arena, const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) rp_fail(arena, RP_NOT_FOUND, "cannot load the plugin: %s", dlerror());
  void *symbol = dlsym(library, "GetPjrtApi");
  const PJRT_Api *(*get_api)(void);
  memcpy((void *)&get_api, (void *)&symbol, sizeof symbol); // ISO C has no such cast.
  const PJRT_Api *api = symbol ? get_api() : NULL;
  if (!api) rp_fail(arena, RP_NOT_FOUND, "%s is not a PJRT plugin: it has no GetPjrtApi", path);
  if (!PJRT_HAS(api, PJRT_Buffer_ReadyEvent) ||
      api->pjrt_api_version.major_version != PJRT_API_MAJOR)
    rp_fail(arena, RP_UNIMPLEMENTED, "%s has a version of the PJRT API that redpoll cannot use",
            path);
  return api;
}

// A plugin for CPUs makes as many devices as it is asked for. Others refuse the option.
static void create_client(plugin_runner *r, int64_t devices) {
  static const char name[] = "cpu_device_count";
  PJRT_NamedValue count = {
      sizeof count,           NULL,           name, sizeof name - 1, PJRT_NamedValue_kInt64,
      .int64_value = devices, .value_size = 1};
  ARGS(Client_Create, create, &count, devices > 1);
  PJRT_Error *error = r->api->PJRT_Client_Create(create);
  if (error && create->num_options) {
    create->num_options = 0;
    error = r->api->PJRT_Client_Create(create);
  }
  check(r, "Client_Create", error);
  r->client = create->client;
}

static rp_text compile_options(const rp_subject *subject, rp_bytes code, bool is_unoptimized) {
  enum { BUILD = 3, DEVICE_ORDINAL = 1, REPLICAS = 4, PARTITIONS = 5, SPMD = 6, SHARDY = 19 };
  rp_text build = {.arena = subject->module->arena}, options = build;
  rp_proto_put_integer(&build, DEVICE_ORDINAL, -1);
  rp_proto_put_integer(&build, REPLICAS, subject->replicas);
  rp_proto_put_integer(&build, PARTITIONS, subject->partitions);
  rp_proto_put_integer(&build, SPMD, subject->partitions > 1 && !subject->is_partitioned);
  rp_proto_put_integer(&build, SHARDY, memmem(code.data, code.size, "sdy", 3) != NULL);
  rp_proto_put_bytes(&options, BUILD, (rp_bytes){build.data, build.size});
  if (!is_unoptimized) return options;
  enum { OVERRIDE = 7, NAME = 1, VALUE = 2, TRUTH = 2 };
  rp_text value = {.arena = options.arena}, entry = value;
  rp_proto_put_integer(&value, TRUTH, true);
  rp_proto_put_bytes(&entry, NAME, rp_bytes_of("xla_disable_all_hlo_passes"));
  rp_proto_put_bytes(&entry, VALUE, (rp_bytes){value.data, value.size});
  rp_proto_put_bytes(&options, OVERRIDE, (rp_bytes){entry.data, entry.size});
  return options;
}

static int buffer_type(rp_element element) {
#define TYPE_OF(name, number, ours) [RP_##ours] = (number),
  static const int types[RP_ELEMENT_COUNT] = {PJRT_BUFFER_TYPES(TYPE_OF)};
  return types[element];
}

static PJRT_Buffer_MemoryLayout layout_of(rp_dims order) {
  PJRT_Buffer_MemoryLayout layout = {sizeof layout,
                                     .tiled = {sizeof layout.tiled, NULL, order.at, order.count}};
  return layout;
}

// The order of dimensions in an annotation such as "{0,1}". Empty if there is none.
static rp_dims parameter_order(const rp_module *module, size_t index) {
  const rp_attr **attrs = module->main->parameter_attrs;
  const rp_attr *mode = attrs ? rp_attr_find(attrs[index], "mhlo.layout_mode") : NULL;
  rp_scanner s = rp_scanner_of(module->arena, mode ? mode->text : (rp_bytes){0}, "a layout");
  RP_LIST(int64_t) order = {0};
  while (rp_scan_accept(&s, order.count ? "," : "{") && rp_is_digit(rp_scan_peek(&s)))
    RP_PUSH(module->arena, order, rp_scan_integer(&s));
  return (rp_dims){order.at, order.count};
}

// A token travels as an empty vector, as JAX sends it.
static PJRT_Buffer *upload(plugin_runner *r, PJRT_Device *device, rp_tensor tensor, rp_dims order) {
  PJRT_Buffer_MemoryLayout layout = layout_of(order);
  rp_type type = tensor.type;
  if (type.element == RP_TOKEN) type = (rp_type){RP_I1, rp_dims_new(r->base.arena, 1)};
  ARGS(Client_BufferFromHostBuffer, args, r->client, tensor.data, buffer_type(type.element),
       type.shape.at, type.shape.count, .device = device,
       .device_layout = order.count ? &layout : NULL);
  CALL(r, Client_BufferFromHostBuffer, args);
  await(r, args->done_with_host_buffer);
  return args->buffer;
}

static void download(plugin_runner *r, PJRT_Buffer *buffer, rp_tensor tensor) {
  rp_type type = tensor.type;
  if (!rp_type_bytes(type)) return;
  ARGS(Buffer_ElementType, element, buffer);
  CALL(r, Buffer_ElementType, element);
  ARGS(Buffer_Dimensions, dims, buffer);
  CALL(r, Buffer_Dimensions, dims);
  if (element->type != buffer_type(type.element) ||
      !rp_dims_equal(type.shape, (rp_dims){(int64_t *)dims->dims, dims->num_dims}))
    rp_fail(r->base.arena, RP_UNKNOWN, "%s gave a result that is not a %s", r->name,
            rp_type_text(r->base.arena, type));
  rp_dims order = rp_dims_new(r->base.arena, type.shape.count);
  for (size_t d = 0; d < order.count; d++) order.at[d] = (int64_t)(order.count - 1 - d);
  PJRT_Buffer_MemoryLayout layout = layout_of(order);
  ARGS(Buffer_ToHostBuffer, args, buffer, &layout, tensor.data, (size_t)rp_type_bytes(type));
  CALL(r, Buffer_ToHostBuffer, args);
  await(r, args->event);
}

// One copy's part of an argument or a result.
static rp_tensor own_part(const plugin_runner *r, rp_tensor whole, size_t device) {
  if (r->base.subject->copies == 1 || whole.type.element == RP_TOKEN) return whole;
  rp_type type = {whole.type.element, {whole.type.shape.at + 1, whole.type.shape.count - 1}};
  int64_t copy = r->base.subject->is_partitioned ? (int64_t)device : r->places[device].replica;
  return (rp_tensor){type, (char *)whole.data + copy * rp_type_bytes(type)};
}

static void bind(rp_runner *base, const rp_tensor *arguments) {
  plugin_runner *r = (plugin_runner *)base;
  size_t count = base->subject->parameters.count;
  r->inputs = RP_NEW_ARRAY(base->arena, PJRT_Buffer **, r->device_count);
  r->outputs = RP_NEW_ARRAY(base->arena, PJRT_Buffer **, r->device_count);
  r->events = RP_NEW_ARRAY(base->arena, PJRT_Event *, r->device_count);
  r->kept = rp_dims_range(base->arena, 0, count).at;
  for (size_t d = 0; d < r->device_count; d++) {
    r->inputs[d] = RP_NEW_ARRAY(base->arena, PJRT_Buffer *, count);
    r->outputs[d] = RP_NEW_ARRAY(base->arena, PJRT_Buffer *, base->subject->results.count);
    for (size_t i = 0; i < count; i++)
      r->inputs[d][i] = upload(r, r->devices[d],
                               rp_cut_tile(base->arena, &r->parameters[i], r->places[d].partition,
                                           own_part(r, arguments[i], d)),
                               parameter_order(base->subject->module, i));
  }
}

static void execute(rp_runner *base) {
  plugin_runner *r = (plugin_runner *)base;
  size_t count = base->subject->parameters.count;
  for (size_t d = 0; d < r->device_count; d++)
    for (size_t i = 0; i < base->subject->results.count && r->outputs[d][i]; i++) {
      ARGS(Buffer_Destroy, destroy, r->outputs[d][i]);
      CALL(r, Buffer_Destroy, destroy);
    }
  enum { OPTIONS_BYTES = 144 }; // In version 0.114. Plugins refuse less than their own version's.
  union {
    char room[OPTIONS_BYTES];
    PJRT_ExecuteOptions fields;
  } options = {{0}};
  options.fields = (PJRT_ExecuteOptions){OPTIONS_BYTES, .non_donatable_input_indices = r->kept,
                                         .num_non_donatable_input_indices = count};
  ARGS(LoadedExecutable_Execute, args, r->loaded, &options.fields,
       (PJRT_Buffer *const *const *)r->inputs, r->device_count, count, r->outputs, r->events);
  CALL(r, LoadedExecutable_Execute, args);
  for (size_t d = 0; d < r->device_count; d++) await(r, r->events[d]);
}

static rp_tensor *fetch(rp_runner *base) {
  plugin_runner *r = (plugin_runner *)base;
  rp_types types = base->subject->results;
  rp_tensor *results = RP_NEW_ARRAY(base->arena, rp_tensor, types.count);
  for (size_t i = 0; i < types.count; i++) {
    results[i] = rp_new_tensor(base->arena, types.at[i]);
    for (size_t d = 0; d < r->device_count; d++) {
      rp_tensor whole = own_part(r, results[i], d);
      rp_tensor tile = rp_cut_tile(base->arena, &r->results[i], r->places[d].partition, whole);
      download(r, r->outputs[d][i], tile);
      rp_paste_tile(base->arena, &r->results[i], r->places[d].partition, tile, whole);
    }
  }
  return results;
}

static rp_tile_assignment *read_tilings(const plugin_runner *r, rp_values values, size_t count,
                                        const char *const *shardings, const size_t *sizes) {
  rp_arena *arena = r->base.arena;
  rp_tile_assignment *tilings = RP_NEW_ARRAY(arena, rp_tile_assignment, values.count);
  for (size_t i = 0; shardings && count == values.count && i < count; i++)
    tilings[i] = rp_read_tile_assignment(arena, (rp_bytes){shardings[i], sizes[i]},
                                         rp_rank(values.at[i]), r->base.subject->partitions);
  return tilings;
}

static void ask_for_shardings(plugin_runner *r, PJRT_Executable *executable) {
  const rp_region *body = r->base.subject->module->main->body;
  ARGS(Shardings_PJRT_Executable_ParameterShardings, in, executable);
  ARGS(Shardings_PJRT_Executable_OutputShardings, out, executable);
  if (r->base.subject->partitions > 1 && !r->base.subject->is_partitioned) {
    const PJRT_Extension_Base *found = r->api->extension_start;
    while (found && found->type != PJRT_Extension_Type_Shardings) found = found->next;
    if (!found)
      rp_fail(r->base.arena, RP_UNIMPLEMENTED, "%s cannot say how it partitions arrays", r->name);
    const PJRT_Shardings_Extension *extension = (const PJRT_Shardings_Extension *)found;
    check(r, "ParameterShardings",
          extension->PJRT_Shardings_PJRT_Executable_ParameterShardings(in));
    check(r, "OutputShardings", extension->PJRT_Shardings_PJRT_Executable_OutputShardings(out));
  }
  r->parameters =
      read_tilings(r, body->parameters, in->num_parameters, in->shardings, in->sharding_sizes);
  r->results =
      read_tilings(r, body->results, out->num_outputs, out->shardings, out->sharding_sizes);
}

// Devices come by replica, then by partition.
static void ask_about_executable(plugin_runner *r) {
  const rp_subject *subject = r->base.subject;
  ARGS(LoadedExecutable_AddressableDevices, devices, r->loaded);
  CALL(r, LoadedExecutable_AddressableDevices, devices);
  r->devices = devices->addressable_devices;
  r->device_count = (size_t)(subject->replicas * subject->partitions);
  ARGS(LoadedExecutable_GetExecutable, get, r->loaded);
  CALL(r, LoadedExecutable_GetExecutable, get);
  ARGS(Executable_NumOutputs, outputs, get->executable);
  CALL(r, Executable_NumOutputs, outputs);
  if (devices->num_addressable_devices < r->device_count ||
      outputs->num_outputs != subject->results.count)
    rp_fail(r->base.arena, RP_UNKNOWN,
            "%s made an executable with %zu results on %zu devices, not %zu on %zu", r->name,
            outputs->num_outputs, devices->num_addressable_devices, subject->results.count,
            r->device_count);
  r->places = RP_NEW_ARRAY(r->base.arena, PJRT_LogicalDeviceIds, r->device_count);
  for (int d = 0, partitions = (int)subject->partitions; d < (int)r->device_count; d++)
    r->places[d] = (PJRT_LogicalDeviceIds){d / partitions, d % partitions};
  ask_for_shardings(r, get->executable);
}

rp_runner *rp_compile_through_pjrt(const rp_platform *platform, const rp_compiler *compiler,
                                   const rp_subject *subject) {

  rp_arena *arena = subject->module->arena;
  plugin_runner *r = RP_NEW(arena, plugin_runner);
  *r = (plugin_runner){{arena, subject, .bind = bind, execute, fetch},
                       platform->name,
                       open_plugin(arena, platform->path ? platform->path : rp_find_plugin(arena))};
  ARGS(Plugin_Initialize, initialize, );
  CALL(r, Plugin_Initialize, initialize);
  const char *isa = getenv("REDPOLL_ISA");
  isa = rp_format(arena, "%s", isa ? isa : "");
  if (!platform->path) setenv("REDPOLL_ISA", compiler->target.name, true);
  create_client(r, subject->replicas * subject->partitions);
  setenv("REDPOLL_ISA", isa, true);

  bool takes_file = !platform->path && !subject->checks.count && !subject->invented_constants;
  rp_bytes code = takes_file ? subject->file.content : rp_subject_code(subject);
  rp_text options = compile_options(subject, code, platform->is_unoptimized);
  PJRT_Program program = {sizeof program, NULL, (char *)code.data, code.size, "mlir", 4};
  ARGS(Client_Compile, compile, r->client, &program, options.data, options.size);
  CALL(r, Client_Compile, compile);
  r->loaded = compile->executable;
  ask_about_executable(r);
  return &r->base;
}
