// Types and attributes of the tensor IR, as handlers see them.
#pragma once

#include "ffi/abi.h"
#include "ir/ir.h"

// XLA_FFI_DataType_INVALID where there is none.
extern const int rp_ffi_data_types[RP_ELEMENT_COUNT];

// Failures unwind to `arena` and name the custom call `node`.
int rp_ffi_data_type(rp_arena *arena, const rp_node *node, rp_element element);

// The node's configuration, sorted by name, in `arena`.
XLA_FFI_Attrs rp_ffi_encode_attributes(rp_arena *arena, const rp_node *node);
// Likewise, for one that holds nothing that the FFI would refuse.
XLA_FFI_Attrs rp_ffi_encode_dictionary(rp_arena *arena, const rp_attr *dictionary);
