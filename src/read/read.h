// Reads a program in any supported format, which it tells from the content.
#pragma once

#include "ir/ir.h"
#include "read/markers.h"

// Returns a verified module that has been through rp_order_functions, or fails the arena with an
// error that says where. The module may point into `source`. `file_name` is for locations in text.
rp_module *rp_read_module(rp_arena *arena, rp_bytes source, const char *file_name);

typedef enum {
  RP_FORMAT_TEXT,
  RP_FORMAT_BYTECODE,
  RP_FORMAT_HLO_TEXT,
  RP_FORMAT_HLO_PROTO
} rp_format_kind;
rp_format_kind rp_format_of(rp_bytes source);

// Whether MLIR's own readers take `source` as it is.
bool rp_is_plain_mlir(rp_bytes source);
