// The function tables, and the checks that every call shares.
#include "pjrt/adapter.h"

static PJRT_Error *short_struct(const char *name, const size_t *args, const char *field) {
  if (!args) return rp_pjrt_error(rp_error(RP_INVALID_ARGUMENT, "PJRT_%s got no arguments", name));
  return rp_pjrt_error(rp_error(RP_INVALID_ARGUMENT,
                                "PJRT_%s_Args has a struct_size of %zu, which ends before `%s`",
                                name, *args, field));
}

static PJRT_Error *null_handle(const char *name, const char *field) {
  return rp_pjrt_error(
      rp_error(RP_INVALID_ARGUMENT, "`%s` of PJRT_%s_Args is a null pointer", field, name));
}

static PJRT_Error *absent(const char *name) {
  return rp_pjrt_error(rp_error(RP_UNIMPLEMENTED, "redpoll does not implement PJRT_%s", name));
}

#define CHECKED(name, handle, last)                                                        \
  static PJRT_Error *call_##name(PJRT_##name##_Args *args) {                               \
    if (!args || !PJRT_HAS(args, last)) return short_struct(#name, (size_t *)args, #last); \
    if (!args->handle) return null_handle(#name, #handle);                                 \
    return rp_pjrt_error(rp_pjrt_##name(args));                                            \
  }
#define REFUSED(name)                          \
  static PJRT_Error *call_##name(void *args) { \
    (void)args;                                \
    return absent(#name);                      \
  }
PJRT_CORE_SLOTS(CHECKED, REFUSED)
PJRT_LAYOUTS_SLOTS(CHECKED, REFUSED)
PJRT_FFI_SLOTS(CHECKED, REFUSED)
PJRT_STREAM_SLOTS(CHECKED, REFUSED)
PJRT_SHARDINGS_SLOTS(CHECKED, REFUSED)

#define ENTRY(name, handle, last) call_##name,
#define REFUSED_ENTRY(name) call_##name,

static const Redpoll_Ownership_Extension ownership = {
    sizeof ownership, Redpoll_Extension_Type_Ownership, NULL, rp_pjrt_adopt_user_data};

static const PJRT_Profiler_Extension profiler = {
    {sizeof profiler, PJRT_Extension_Type_Profiler, (const PJRT_Extension_Base *)&ownership},
    &rp_pjrt_profiler};

static const PJRT_FFI_Extension ffi = {{sizeof ffi, PJRT_Extension_Type_FFI, &profiler.base},
                                       PJRT_FFI_SLOTS(ENTRY, REFUSED_ENTRY)};

static const PJRT_Stream_Extension streams = {
    {sizeof streams, PJRT_Extension_Type_Stream, &ffi.base},
    PJRT_STREAM_SLOTS(ENTRY, REFUSED_ENTRY)};

static const PJRT_Shardings_Extension shardings = {
    {sizeof shardings, PJRT_Extension_Type_Shardings, &streams.base},
    PJRT_SHARDINGS_SLOTS(ENTRY, REFUSED_ENTRY)};

static const PJRT_Layouts_Extension layouts = {
    {sizeof layouts, PJRT_Extension_Type_Layouts, &shardings.base},
    PJRT_LAYOUTS_SLOTS(ENTRY, REFUSED_ENTRY)};

static const PJRT_Api api = {sizeof api,
                             (PJRT_Extension_Base *)&layouts.base,
                             {sizeof(PJRT_Api_Version), NULL, PJRT_API_MAJOR, PJRT_API_MINOR},
                             rp_pjrt_Error_Destroy,
                             rp_pjrt_Error_Message,
                             PJRT_CORE_SLOTS(ENTRY, REFUSED_ENTRY)};

const PJRT_Api *GetPjrtApi(void) { return &api; }

RP_SERVE(Plugin_Initialize) {
  (void)args;
  return RP_OK;
}

#define VERSION_ATTRIBUTE(name, ...)                                                   \
  {                                                                                    \
    sizeof(PJRT_NamedValue), NULL, name, sizeof(name) - 1, PJRT_NamedValue_kInt64List, \
        .int64_array_value = (const int64_t[]){__VA_ARGS__}, .value_size = 3           \
  }

// A client writes the older of its own version and this one.
static const PJRT_NamedValue attributes[] = {
    VERSION_ATTRIBUTE("stablehlo_current_version", 1, 25, 0),
    VERSION_ATTRIBUTE("stablehlo_minimum_version", 0, 9, 0),
};

RP_SERVE(Plugin_Attributes) {
  args->attributes = attributes;
  args->num_attributes = RP_COUNT_OF(attributes);
  return RP_OK;
}
