#include "ffi/untyped.h"

#include <dlfcn.h>

#include "base/os.h"

enum { WITH_STATUS = 2, WITH_OPAQUE_AND_STATUS = 3 };

// An XlaCustomCallStatus. Functions carry their own code that writes it, and to that code it is a
// std::optional<std::string>. This is how libstdc++ lays one out. With libc++ the flag is at
// `short_text[8]`, and the message is not read.
typedef struct {
  char *text;
  size_t size;
  char short_text[16];
  bool has_failed;
} call_status;

static void delete_text(char *text) {
  void *library = dlopen(RP_LIBRARY_VERSION("stdc++", "6"), RTLD_LAZY | RTLD_NOLOAD);
  void *symbol = dlsym(RTLD_DEFAULT, "_ZdlPv"); // operator delete
  if (!symbol && library) symbol = dlsym(library, "_ZdlPv");
  void (*delete)(void *);
  memcpy(&delete, &symbol, sizeof symbol);
  if (symbol) delete (text);
  if (library) dlclose(library);
}

static rp_status take_status(call_status *status) {
  if (!status->has_failed)
    return status->short_text[8] == 1 ? rp_error(RP_INTERNAL, "the function failed") : RP_OK;
  rp_status failure = rp_error(RP_INTERNAL, "%.*s", (int)status->size, status->text);
  if (status->text != status->short_text) delete_text(status->text);
  return failure;
}

rp_status rp_call_untyped(const rp_untyped_call *call, void *const *operands,
                          void *const *results) {
  typedef void plain(const void *, void *const *);
  typedef void with_status(const void *, void *const *, call_status *);
  typedef void with_opaque(const void *, void *const *, const char *, size_t, call_status *);
  void (*function)(void) = (void (*)(void))call->function;
  const void *out = call->returns_tuple ? (const void *)results : results[0];
  call_status status = {0};
  if (call->api_version == WITH_OPAQUE_AND_STATUS)
    ((with_opaque *)function)(out, operands, call->opaque.data, call->opaque.size, &status);
  else if (call->api_version == WITH_STATUS) ((with_status *)function)(out, operands, &status);
  else ((plain *)function)(out, operands);
  return take_status(&status);
}
