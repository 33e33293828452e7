#include "base/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

rp_status rp_load_library(const char *what, const char *const *files, const rp_symbol *symbols,
                          void *table) {
  // One that the process has already is the one that its other libraries agree with.
  void *library = NULL;
  for (size_t i = 0; files[i] && !library; i++) library = dlopen(files[i], RTLD_NOW | RTLD_NOLOAD);
  char reason[512] = "";
  for (size_t i = 0; files[i] && !library; i++) {
    library = dlopen(files[i], RTLD_NOW | RTLD_LOCAL);
    if (!library && i == 0) snprintf(reason, sizeof reason, "%s", dlerror());
  }
  if (!library) return rp_error(RP_FAILED_PRECONDITION, "cannot load %s: %s", what, reason);
  for (; symbols->name; symbols++) {
    void *function = dlsym(library, symbols->name);
    if (!function)
      return rp_error(RP_FAILED_PRECONDITION, "%s is too old: it lacks %s", what, symbols->name);
    memcpy((char *)table + symbols->offset, &function, sizeof function);
  }
  return RP_OK;
}
