#include "read/hlo/module.h"

#include "ir/verify.h"

// With PrimitiveType's numbers.
static const struct {
  const char *name;
  int64_t number;
} elements[RP_ELEMENT_COUNT] = {
    // clang-format off
    [RP_I1] = {"pred", 1}, [RP_I2] = {"s2", 26}, [RP_I4] = {"s4", 21}, [RP_I8] = {"s8", 2},
    [RP_I16] = {"s16", 3}, [RP_I32] = {"s32", 4}, [RP_I64] = {"s64", 5}, [RP_U2] = {"u2", 27},
    [RP_U4] = {"u4", 22}, [RP_U8] = {"u8", 6}, [RP_U16] = {"u16", 7}, [RP_U32] = {"u32", 8},
    [RP_U64] = {"u64", 9}, [RP_F4E2M1FN] = {"f4e2m1fn", 32}, [RP_F6E2M3FN] = {"f6e2m3fn", 36},
    [RP_F6E3M2FN] = {"f6e3m2fn", 35}, [RP_F8E3M4] = {"f8e3m4", 29}, [RP_F8E4M3] = {"f8e4m3", 28},
    [RP_F8E4M3FN] = {"f8e4m3fn", 20}, [RP_F8E4M3FNUZ] = {"f8e4m3fnuz", 25},
    [RP_F8E4M3B11FNUZ] = {"f8e4m3b11fnuz", 23}, [RP_F8E5M2] = {"f8e5m2", 19},
    [RP_F8E5M2FNUZ] = {"f8e5m2fnuz", 24}, [RP_F8E5M3FNU] = {"f8e5m3fnu", 37},
    [RP_F8E8M0FNU] = {"f8e8m0fnu", 33},
    [RP_BF16] = {"bf16", 16}, [RP_F16] = {"f16", 10}, [RP_F32] = {"f32", 11}, [RP_F64] = {"f64", 12},
    [RP_C64] = {"c64", 15}, [RP_C128] = {"c128", 18}, [RP_TOKEN] = {"token", 17},
    // clang-format on
};

rp_element rp_hlo_named_element(rp_bytes name) {
  int e = RP_ELEMENT_COUNT;
  while (e-- > 0)
    if (elements[e].name && rp_bytes_are(name, elements[e].name)) return (rp_element)e;
  return RP_ELEMENT_COUNT;
}

rp_element rp_hlo_numbered_element(int64_t number) {
  for (int e = 0; e < RP_ELEMENT_COUNT; e++)
    if (elements[e].name && elements[e].number == number) return (rp_element)e;
  return RP_ELEMENT_COUNT;
}

static bool is_permutation(rp_dims order, size_t rank) {
  return order.count == rank && rank <= RP_MAX_RANK && rp_is_permutation(order);
}

rp_hlo_shape rp_hlo_array(rp_arena *arena, rp_element element, rp_dims sizes,
                          rp_hlo_layout layout) {
  if (element == RP_ELEMENT_COUNT)
    return (rp_hlo_shape){rp_source_unsupported(arena, "this type of element")};
  const rp_source_type *type = rp_source_element(arena, element);
  if (element != RP_TOKEN) type = rp_source_tensor(arena, sizes, type);
  if (type->is_dynamic) type = rp_source_unsupported(arena, "a dynamic shape");
  if (layout.minor_to_major.count &&
      (element == RP_TOKEN || !is_permutation(layout.minor_to_major, sizes.count)))
    type = rp_source_unsupported(arena, "a layout that does not list each dimension once");
  return (rp_hlo_shape){type, rp_arena_copy(arena, &layout, 1, sizeof layout)};
}

rp_hlo_shape rp_hlo_tuple(rp_arena *arena, rp_hlo_shapes items) {
  const rp_source_type **types = RP_NEW_ARRAY(arena, const rp_source_type *, items.count);
  for (size_t i = 0; i < items.count; i++) types[i] = items.at[i].type;
  const rp_source_type *type = rp_source_tuple(arena, types, items.count);
  rp_hlo_layout *layouts = RP_NEW_ARRAY(arena, rp_hlo_layout, type->leaf_count), *next = layouts;
  for (size_t i = 0; i < items.count && !type->unsupported; i++)
    for (size_t k = 0; k < types[i]->leaf_count; k++) *next++ = items.at[i].layouts[k];
  return (rp_hlo_shape){type, layouts};
}

static rp_dims reversed(rp_arena *arena, rp_dims dims) {
  rp_dims result = rp_dims_new(arena, dims.count);
  for (size_t d = 0; d < dims.count; d++) result.at[d] = dims.at[dims.count - 1 - d];
  return result;
}

rp_dims rp_hlo_memory_order(rp_arena *arena, rp_hlo_shape shape, size_t leaf) {
  rp_dims order = shape.layouts[leaf].minor_to_major;
  return order.count ? reversed(arena, order)
                     : rp_dims_range(arena, 0, shape.type->leaves[leaf].shape.count);
}

const rp_attr *rp_hlo_layouts_attr(rp_arena *arena, rp_hlo_shape shape) {
  rp_entries list = {0};
  for (size_t i = 0; i < shape.type->leaf_count; i++)
    RP_PUSH(arena, list.items,
            rp_dims_attr(arena, reversed(arena, rp_hlo_memory_order(arena, shape, i))));
  return rp_hlo_list(arena, list);
}

const rp_hlo_attribute rp_hlo_attributes[] = {
    {"index", 13, 0, RP_HLO_INTEGER},
    {"dimensions", 14, 0, RP_HLO_DIMS},
    {"iota_dimension", 14, RP_HLO_TEXT_ONLY, RP_HLO_INTEGER},
    {NULL, 16, 3, RP_HLO_INTEGER, "kernel_input_feature_dimension"},
    {NULL, 16, 4, RP_HLO_INTEGER, "kernel_output_feature_dimension"},
    {NULL, 16, 6, RP_HLO_DIMS, "kernel_spatial_dimensions"},
    {NULL, 16, 7, RP_HLO_INTEGER, "input_batch_dimension"},
    {NULL, 16, 8, RP_HLO_INTEGER, "input_feature_dimension"},
    {NULL, 16, 9, RP_HLO_INTEGER, "output_batch_dimension"},
    {NULL, 16, 10, RP_HLO_INTEGER, "output_feature_dimension"},
    {NULL, 16, 11, RP_HLO_DIMS, "input_spatial_dimensions"},
    {NULL, 16, 12, RP_HLO_DIMS, "output_spatial_dimensions"},
    {"exponent_bits", 18, 0, RP_HLO_INTEGER},
    {"mantissa_bits", 19, 0, RP_HLO_INTEGER},
    {"dynamic_slice_sizes", 20, 0, RP_HLO_DIMS, "slice_sizes"},
    {"distribution", 23, 0, RP_HLO_WORD, "rng_distribution"},
    {"feature_index", 25, 0, RP_HLO_INTEGER},
    {"channel_id", 26, 0, RP_HLO_INTEGER},
    {"custom_call_target", 28, 0, RP_HLO_STRING, "call_target_name"},
    {"lhs_contracting_dims", 30, 1, RP_HLO_DIMS, "lhs_contracting_dimensions"},
    {"rhs_contracting_dims", 30, 2, RP_HLO_DIMS, "rhs_contracting_dimensions"},
    {"lhs_batch_dims", 30, 3, RP_HLO_DIMS, "lhs_batching_dimensions"},
    {"rhs_batch_dims", 30, 4, RP_HLO_DIMS, "rhs_batching_dimensions"},
    {"fft_type", 31, 0, RP_HLO_WORD},
    {"fft_length", 32, 0, RP_HLO_DIMS},
    {"offset_dims", 33, 1, RP_HLO_DIMS},
    {"collapsed_slice_dims", 33, 2, RP_HLO_DIMS},
    {"start_index_map", 33, 3, RP_HLO_DIMS},
    {"index_vector_dim", 33, 4, RP_HLO_INTEGER},
    {"operand_batching_dims", 33, 5, RP_HLO_DIMS},
    {"start_indices_batching_dims", 33, 6, RP_HLO_DIMS},
    {"slice_sizes", 34, 0, RP_HLO_DIMS},
    {"backend_config", 43, 0, RP_HLO_STRING},
    {"update_window_dims", 48, 1, RP_HLO_DIMS},
    {"inserted_window_dims", 48, 2, RP_HLO_DIMS},
    {"scatter_dims_to_operand_dims", 48, 3, RP_HLO_DIMS},
    {"index_vector_dim", 48, 4, RP_HLO_INTEGER},
    {"input_batching_dims", 48, 5, RP_HLO_DIMS},
    {"scatter_indices_batching_dims", 48, 6, RP_HLO_DIMS},
    {"feature_group_count", 50, 0, RP_HLO_INTEGER},
    {"batch_group_count", 58, 0, RP_HLO_INTEGER},
    {"left_side", 59, 1, RP_HLO_INTEGER},
    {"lower", 59, 2, RP_HLO_INTEGER},
    {"unit_diagonal", 59, 3, RP_HLO_INTEGER},
    {"transpose_a", 59, 4, RP_HLO_WORD},
    {"is_stable", 60, 0, RP_HLO_INTEGER},
    {"lower", 62, 1, RP_HLO_INTEGER},
    {"direction", 63, 0, RP_HLO_WORD, "comparison_direction"},
    {"custom_call_has_side_effect", 65, 0, RP_HLO_INTEGER, "has_side_effect"},
    {"indices_are_sorted", 67, 0, RP_HLO_INTEGER},
    {"unique_indices", 69, 0, RP_HLO_INTEGER},
    {"algorithm", 70, 0, RP_HLO_WORD, "rng_algorithm"},
    {"use_global_device_ids", 71, 0, RP_HLO_INTEGER},
    {"type", 72, 0, RP_HLO_WORD, "compare_type"},
    {"api_version", 77, 0, RP_HLO_WORD},
    {"k", 81, 0, RP_HLO_INTEGER},
    {"largest", 85, 0, RP_HLO_INTEGER},
    {"lhs_ragged_dims", 90, 2, RP_HLO_DIMS, "lhs_ragged_dimensions"},
    {"rhs_group_dims", 90, 3, RP_HLO_DIMS, "rhs_group_dimensions"},
    {"has_dynamic_root", 100, 0, RP_HLO_INTEGER},
    {"order", 102, 0, RP_HLO_WORD},
    {"mode", 103, RP_HLO_TEXT_ONLY, RP_HLO_WORD},
    {"shifts", 103, RP_HLO_TEXT_ONLY, RP_HLO_DIMS},
    {NULL},
};

void rp_hlo_set(rp_arena *arena, rp_entries *entries, const char *name, const rp_attr *attr) {
  rp_add_entry(&(rp_parser){.arena = arena}, entries, name, attr);
}

const rp_attr *rp_hlo_get(const rp_entries *entries, const char *name) {
  return rp_attr_find(&(rp_attr){RP_ATTR_DICT, .items = entries->items.at,
                                 .names = entries->names.at, .count = entries->items.count},
                      name);
}

const rp_attr *rp_hlo_dict(rp_arena *arena, rp_entries entries) {
  return rp_dict_of(&(rp_parser){.arena = arena}, &entries);
}

const rp_attr *rp_hlo_list(rp_arena *arena, rp_entries entries) {
  return rp_list_of(&(rp_parser){.arena = arena}, &entries);
}

static void set_columns(rp_arena *arena, rp_entries *attrs, const char *name, rp_hlo_rows rows,
                        size_t first, size_t count) {
  rp_dims dims = rp_dims_new(arena, rows.count * count);
  for (size_t i = 0; i < dims.count; i++) dims.at[i] = rows.at[i / count].at[first + i % count];
  rp_hlo_set(arena, attrs, name, rp_dims_attr(arena, dims));
}

void rp_hlo_set_window(rp_arena *arena, rp_entries *attrs, rp_hlo_rows rows) {
  set_columns(arena, attrs, "window_dimensions", rows, RP_HLO_SIZE, 1);
  set_columns(arena, attrs, "window_strides", rows, RP_HLO_STRIDE, 1);
  set_columns(arena, attrs, "padding", rows, RP_HLO_PAD_LOW, 2);
  set_columns(arena, attrs, "window_dilations", rows, RP_HLO_WINDOW_DILATION, 1);
  set_columns(arena, attrs, "rhs_dilation", rows, RP_HLO_WINDOW_DILATION, 1);
  set_columns(arena, attrs, "base_dilations", rows, RP_HLO_BASE_DILATION, 1);
  set_columns(arena, attrs, "lhs_dilation", rows, RP_HLO_BASE_DILATION, 1);
  set_columns(arena, attrs, "window_reversal", rows, RP_HLO_REVERSAL, 1);
}

void rp_hlo_set_slice(rp_arena *arena, rp_entries *attrs, rp_hlo_rows rows) {
  static const char *const names[] = {"start_indices", "limit_indices", "strides"};
  for (size_t i = 0; i < RP_COUNT_OF(names); i++) set_columns(arena, attrs, names[i], rows, i, 1);
}

void rp_hlo_set_padding(rp_arena *arena, rp_entries *attrs, rp_hlo_rows rows) {
  static const char *const names[] = {"edge_padding_low", "edge_padding_high", "interior_padding"};
  for (size_t i = 0; i < RP_COUNT_OF(names); i++) set_columns(arena, attrs, names[i], rows, i, 1);
}

const rp_attr *rp_hlo_alias(rp_arena *arena, rp_dims output, int64_t operand, rp_dims path) {
  rp_entries alias = {0};
  rp_hlo_set(arena, &alias, "output_tuple_indices", rp_dims_attr(arena, output));
  rp_hlo_set(arena, &alias, "operand_index", rp_integer_attr(arena, operand));
  rp_hlo_set(arena, &alias, "operand_tuple_indices", rp_dims_attr(arena, path));
  return rp_hlo_dict(arena, alias);
}

void rp_hlo_set_frontend_attribute(rp_arena *arena, rp_entries *attrs, rp_bytes key,
                                   rp_bytes value) {
  if (key.size > 8 && !memcmp(key.data, "xla.sdy.", 8))
    rp_hlo_set(arena, attrs, rp_format(arena, "%.*s", RP_SPAN(key)), rp_string_attr(arena, value));
}

bool rp_hlo_same_leaves(const rp_source_type *a, const rp_source_type *b) {
  if (a->leaf_count != b->leaf_count || a->is_tuple != b->is_tuple) return false;
  for (size_t i = 0; i < a->leaf_count; i++)
    if (!rp_type_equal(a->leaves[i], b->leaves[i])) return false;
  return true;
}
