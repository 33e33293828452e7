// Loads a library at run time, and for good. Any thread may call.
#pragma once

#include "base/status.h"

// A function to look up, and the offset of its pointer in a table.
typedef struct {
  const char *name;
  size_t offset;
} rp_symbol;

// Fills the table from the first of `files` that loads. Both lists end with a null name. `what`
// names the library for the user.
rp_status rp_load_library(const char *what, const char *const *files, const rp_symbol *symbols,
                          void *table);
