// NumPy's .npy files.
//
// NumPy has no name for bfloat16, 8-bit floats or narrower types. Their bits travel as unsigned
// integers of the same size in bytes, or as the raw bytes that `np.save` makes of them.
#pragma once

#include "ir/type.h"

typedef struct {
  rp_type type;
  bool is_raw;      // The file names no type. `type` has the unsigned integer of that size.
  const void *data; // Row-major and little-endian. It may point into the file, at any alignment.
} rp_array;

bool rp_is_npy(rp_bytes content);

// Fails the arena with a message that starts with `name`.
rp_array rp_read_npy(rp_arena *arena, rp_bytes content, const char *name);

// Whether the array's bytes are elements of that type.
bool rp_array_holds(rp_array array, rp_element element);

// All that comes before the elements.
rp_bytes rp_npy_header(rp_arena *arena, rp_type type);
