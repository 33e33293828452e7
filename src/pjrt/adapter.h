// What the adapter's files share. Buffers and events are the runtime's own, under other names.
#pragma once

#include "compiler/executable.h"
#include "ffi/user_data.h"
#include "gpu/gpu.h"
#include "pjrt/abi.h"
#include "pjrt/ownership.h"
#include "runtime/team.h"

#define RP_DECLARE(name, handle, last) rp_status rp_pjrt_##name(PJRT_##name##_Args *args);
#define RP_IGNORE(name)
PJRT_CORE_SLOTS(RP_DECLARE, RP_IGNORE)
PJRT_LAYOUTS_SLOTS(RP_DECLARE, RP_IGNORE)
PJRT_FFI_SLOTS(RP_DECLARE, RP_IGNORE)
PJRT_STREAM_SLOTS(RP_DECLARE, RP_IGNORE)
PJRT_SHARDINGS_SLOTS(RP_DECLARE, RP_IGNORE)
#undef RP_DECLARE
#undef RP_IGNORE

// Begins the definition of a call that pjrt/slots.h lists.
#define RP_SERVE(name) rp_status rp_pjrt_##name(PJRT_##name##_Args *args)

// Sets a field and its `_size` twin.
#define RP_SET_TEXT(field, text) (args->field = (text), args->field##_size = strlen(args->field))

#define RP_REQUIRE_POINTER(condition, what) \
  if (!(condition)) return rp_error(RP_INVALID_ARGUMENT, "%s is a null pointer", what)

struct PJRT_Memory {
  const PJRT_Memory_FunctionTable *table;
  rp_memory memory;
  PJRT_Device *device;
  int id;
  char description[64];
  struct rp_memory_note *notes; // The client's data, under the runtime's lock.
};

// Also serves as its own description. One of another process has no memories.
struct PJRT_Device {
  PJRT_Client *client;
  int id, process_index;
  int local_index; // Among its process's devices.
  char name[24], description[40];
  PJRT_Memory memories[RP_MEMORY_KIND_COUNT];
};

struct PJRT_Client {
  rp_compiler compiler;
  char version[192];
  PJRT_NamedValue device_attributes[1];
  size_t device_attribute_count;
  int process_index;
  size_t device_count, addressable_count;
  PJRT_Device *device_array, **devices; // By id.
  PJRT_Device **addressable;            // A stretch of `devices`.
  PJRT_Memory **memories;               // By addressable device, then by kind.
};

// The text that stands for it, such as "{1,0}".
struct PJRT_Layouts_MemoryLayout {
  size_t size;
  char text[];
};

// The devices of a plugin for a GPU. For the CPU, it leaves `*out` alone.
rp_status rp_pjrt_open_gpu(rp_gpu **out);

// Takes the status. Success is null.
PJRT_Error *rp_pjrt_error(rp_status status);
// A failure that the client reports. It is one even if the code says otherwise.
rp_status rp_pjrt_client_error(int code, const char *message, size_t size);
void rp_pjrt_Error_Destroy(PJRT_Error_Destroy_Args *args);
void rp_pjrt_Error_Message(PJRT_Error_Message_Args *args);

PJRT_Error *rp_pjrt_adopt_user_data(Redpoll_UserData_Adopt_Args *args);

extern const PLUGIN_Profiler_Api rp_pjrt_profiler;

int rp_pjrt_buffer_type(rp_element element);
// `layout` may be null. The shape points into the arguments.
rp_status rp_pjrt_read_shape(int type, size_t rank, const int64_t *dims,
                             const PJRT_Buffer_MemoryLayout *layout, rp_shape *out);

rp_status rp_pjrt_find_device(const PJRT_Client *client, int64_t id, PJRT_Device **out);

static inline bool rp_pjrt_is_addressable(const PJRT_Device *device) {
  return device->process_index == device->client->process_index;
}
rp_status rp_pjrt_require_addressable(const PJRT_Device *device);

// The callbacks for one of an execution's lists of arguments. Leaves `*out` alone if it has none.
rp_status rp_pjrt_host_create(const PJRT_ExecuteOptions *options, size_t device, rp_host **out);

// What handlers may read during an execution: its context, and a copy of its custom options. The
// caller gets a reference, or null if there is neither.
rp_status rp_pjrt_execution_data(const PJRT_ExecuteOptions *options, rp_user_data **out);

// Writing needs that many bytes.
size_t rp_pjrt_layout_bytes(const rp_shape *shape);
void rp_pjrt_write_layout(const rp_shape *shape, PJRT_Layouts_MemoryLayout *out);

// Fills the fields of a PJRT_SERIALIZED with a copy of the bytes.
#define RP_HAND_OVER(owner, bytes)                                                              \
  rp_pjrt_hand_over(bytes, &args->serialized_bytes, &args->serialized_bytes_size, &args->owner, \
                    &args->owner##_deleter)
rp_status rp_pjrt_hand_over(rp_bytes bytes, const char **data, size_t *size, void **owner,
                            void (**deleter)(void *));

// A client's view of an executable, shared by all its handles. It is reference counted.
struct PJRT_Executable {
  atomic_size_t references;
  rp_executable *executable;
  struct rp_executable_answers *answers;
};

rp_status rp_pjrt_executable_create(const rp_compiler *compiler, rp_source source,
                                    PJRT_Executable **out);
void rp_pjrt_executable_release(PJRT_Executable *executable);
