// An execution context: the data that a caller attaches to executions, one item for each type.
//
// It is reference counted, and each execution that uses it holds a reference. Any thread may call.
#pragma once

#include "ffi/registry.h"

typedef struct rp_user_data rp_user_data;

// The item of this type is an XLA_FFI_Attrs: the execution's custom options.
#define RP_CUSTOM_OPTIONS_TYPE INT64_MIN

// Null on exhaustion. What the set lacks is looked for in `parent`, which may be null.
rp_user_data *rp_user_data_create(rp_user_data *parent);
// Both accept null. The last release runs the deleters. It fits rp_launch's `release`.
rp_user_data *rp_user_data_retain(rp_user_data *set);
void rp_user_data_release(void *set);

// Without a deleter, `data` is only borrowed. On failure it stays the caller's.
rp_status rp_user_data_add(rp_user_data *set, int64_t type_id, void *data, rp_ffi_deleter *deleter);
// A null set is an empty one.
bool rp_user_data_get(rp_user_data *set, int64_t type_id, void **out);
// Likewise, but a missing item is an error.
rp_status rp_user_data_find(rp_user_data *set, int64_t type_id, void **out);
