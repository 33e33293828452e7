// Properties have no names in bytecode: an op's version decides what they are.
#include "read/bytecode/reader.h"

#define CONVOLUTION                                                                          \
  "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "     \
  "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension " \
  "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "  \
  "output_spatial_dimensions "
#define WINDOW "rhs_dilation window_reversal window_strides"
#define GATHER "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "
#define CUSTOM_CALL                                                                  \
  "api_version backend_config call_target_name called_computations has_side_effect " \
  "operand_layouts output_operand_aliases result_layouts"
#define SCHEMA(name, properties) \
  { name, sizeof(name) - 1, properties }

// A dash is a property that we ignore. A first version is left out if it has none that we use.
static const struct {
  const char *name;
  size_t name_size;
  const char *properties;
} schemas[] = {
    SCHEMA("all_gather_v1", "all_gather_dim channel_id replica_groups use_global_device_ids"),
    SCHEMA("all_gather_v2", "all_gather_dim channel_id replica_groups use_global_device_ids"),
    SCHEMA("all_reduce_v1", "channel_id replica_groups use_global_device_ids"),
    SCHEMA("all_reduce_v2", "channel_id replica_groups use_global_device_ids"),
    SCHEMA("all_to_all_v1",
           "channel_id concat_dimension replica_groups split_count split_dimension"),
    SCHEMA("all_to_all_v2",
           "channel_id concat_dimension replica_groups split_count split_dimension"),
    SCHEMA("batch_norm_grad_v1", "epsilon feature_index"),
    SCHEMA("batch_norm_inference_v1", "epsilon feature_index"),
    SCHEMA("batch_norm_training_v1", "epsilon feature_index"),
    SCHEMA("broadcast_in_dim_v1", "broadcast_dimensions"),
    SCHEMA("broadcast_v1", "broadcast_sizes"),
    SCHEMA("call_v1", "callee"),
    SCHEMA("cbrt_v2", ""),
    SCHEMA("cholesky_v1", "lower"),
    SCHEMA("collective_broadcast_v1", "channel_id replica_groups"),
    SCHEMA("collective_broadcast_v2", "channel_id has_dynamic_root replica_groups"),
    SCHEMA("collective_reduce_v1",
           "channel_id has_dynamic_root replica_groups use_global_device_ids"),
    SCHEMA("collective_permute_v1", "channel_id source_target_pairs"),
    SCHEMA("compare_v1", "compare_type comparison_direction"),
    SCHEMA("composite_v1", "composite_attributes decomposition name"),
    SCHEMA("composite_v2", "composite_attributes decomposition name"),
    SCHEMA("concatenate_v1", "dimension"),
    SCHEMA("constant_v1", "value"),
    SCHEMA("convolution_v1", CONVOLUTION "padding - " WINDOW),
    SCHEMA("cosine_v2", ""),
    SCHEMA("cross-replica-sum_v1", "replica_groups"),
    SCHEMA("custom_call_v1", CUSTOM_CALL),
    SCHEMA("custom_call_v2", CUSTOM_CALL),
    SCHEMA("dot_general_v1", "lhs_batching_dimensions lhs_contracting_dimensions - "
                             "rhs_batching_dimensions rhs_contracting_dimensions"),
    SCHEMA("dot_general_v2", "- - lhs_batching_dimensions - lhs_contracting_dimensions - - - "
                             "rhs_batching_dimensions - rhs_contracting_dimensions"),
    SCHEMA("dot_general_v3", "- - block_scaling_config lhs_batching_dimensions - "
                             "lhs_contracting_dimensions - - - rhs_batching_dimensions - "
                             "rhs_contracting_dimensions - sparsity_config"),
    SCHEMA("dynamic_broadcast_in_dim_v1", "broadcast_dimensions"),
    SCHEMA("dynamic_conv_v1", CONVOLUTION "padding - " WINDOW),
    SCHEMA("dynamic_conv_v2", CONVOLUTION "- " WINDOW),
    SCHEMA("dynamic_gather_v1", GATHER "start_index_map"),
    SCHEMA("dynamic_gather_v2",
           GATHER "operand_batching_dims start_index_map start_indices_batching_dims"),
    SCHEMA("dynamic_iota_v1", "iota_dimension"),
    SCHEMA("dynamic_slice_v1", "slice_sizes"),
    SCHEMA("einsum_v1", "einsum_config"),
    SCHEMA("exponential_minus_one_v2", ""),
    SCHEMA("exponential_v2", ""),
    SCHEMA("fft_v1", "fft_length fft_type"),
    SCHEMA("func_v1", "arg_attrs - res_attrs sym_name sym_visibility"),
    SCHEMA("gather_v1", GATHER "slice_sizes start_index_map"),
    SCHEMA("gather_v2",
           GATHER "operand_batching_dims slice_sizes start_index_map start_indices_batching_dims"),
    SCHEMA("get_dimension_size_v1", "dimension"),
    SCHEMA("get_tuple_element_v1", "index"),
    SCHEMA("iota_v1", "iota_dimension"),
    SCHEMA("log_plus_one_v2", ""),
    SCHEMA("logistic_v2", ""),
    SCHEMA("log_v2", ""),
    SCHEMA("map_v1", "dimensions"),
    SCHEMA("pad_v1", "edge_padding_high edge_padding_low interior_padding"),
    SCHEMA("recv_v1", "channel_id - is_host_transfer"),
    SCHEMA("recv_v2", "channel_id - is_host_transfer source_target_pairs"),
    SCHEMA("reduce_v1", "dimensions"),
    SCHEMA("reduce_precision_v1", "exponent_bits mantissa_bits"),
    SCHEMA("reduce_scatter_v1",
           "channel_id replica_groups scatter_dimension use_global_device_ids"),
    SCHEMA("reduce_window_v1",
           "base_dilations padding window_dilations window_dimensions window_strides"),
    SCHEMA("reverse_v1", "dimensions"),
    SCHEMA("rng_bit_generator_v1", "rng_algorithm"),
    SCHEMA("rng_v1", "rng_distribution"),
    SCHEMA("rsqrt_v2", ""),
    SCHEMA("scatter_v1", "index_vector_dim indices_are_sorted inserted_window_dims "
                         "scatter_dims_to_operand_dims unique_indices update_window_dims"),
    SCHEMA("scatter_v2", "index_vector_dim indices_are_sorted input_batching_dims "
                         "inserted_window_dims scatter_dims_to_operand_dims "
                         "scatter_indices_batching_dims unique_indices update_window_dims"),
    SCHEMA("select_and_scatter_v1", "padding window_dimensions window_strides"),
    SCHEMA("send_v1", "channel_id - is_host_transfer"),
    SCHEMA("send_v2", "channel_id - is_host_transfer source_target_pairs"),
    SCHEMA("set_dimension_size_v1", "dimension"),
    SCHEMA("sine_v2", ""),
    SCHEMA("slice_v1", "limit_indices start_indices strides"),
    SCHEMA("sort_v1", "dimension is_stable"),
    SCHEMA("sqrt_v2", ""),
    SCHEMA("tan_v2", ""),
    SCHEMA("tanh_v2", ""),
    SCHEMA("torch_index_select_v1", "batch_dims dim"),
    SCHEMA("transpose_v1", "permutation"),
    SCHEMA("triangular_solve_v1", "left_side lower transpose_a unit_diagonal"),
    SCHEMA("unary_einsum_v1", "einsum_config"),
};

static rp_op_schema with_properties(rp_arena *arena, const rp_source_kind *kind, const char *list) {
  RP_LIST(rp_bytes) names = {0};
  while (*list) {
    size_t size = strcspn(list, " ");
    RP_PUSH(arena, names, (rp_bytes){list, *list == '-' ? 0 : size});
    list += size + (list[size] != 0);
  }
  return (rp_op_schema){kind, names.at, names.count};
}

static const rp_source_kind *kind_in(rp_arena *arena, rp_bytes dialect, rp_bytes name) {
  rp_text text = {.arena = arena};
  rp_append_bytes(&text, dialect.data, dialect.size);
  rp_append_bytes(&text, ".", 1);
  rp_append_bytes(&text, name.data, name.size);
  return rp_source_kind_of(arena, (rp_bytes){text.data, text.size});
}

static rp_op_schema versioned_schema(rp_arena *arena, rp_bytes name) {
  bool is_first = name.size > 3 && !memcmp(name.data + name.size - 3, "_v1", 3);
  const char *properties = NULL;
  for (size_t i = 0; i < RP_COUNT_OF(schemas) && !properties; i++)
    if (rp_bytes_equal(name, (rp_bytes){schemas[i].name, schemas[i].name_size}))
      properties = schemas[i].properties;
  // A version from the future keeps its name, and so is unsupported.
  if (!properties && !is_first) return (rp_op_schema){kind_in(arena, rp_bytes_of("vhlo"), name)};
  name.size -= 3;
  bool is_func = rp_bytes_are(name, "func") || rp_bytes_are(name, "call");
  return with_properties(arena, kind_in(arena, rp_bytes_of(is_func ? "func" : "stablehlo"), name),
                         properties ? properties : "");
}

static const char *unversioned_properties(const rp_source_kind *kind) {
  switch (kind->form) {
  case RP_FORM_MODULE: return "sym_name";
  case RP_FORM_MESH: return "mesh sym_name";
  case RP_FORM_PLAIN: return "value";
  case RP_FORM_MANUAL: return "in_shardings manual_axes out_shardings";
  case RP_FORM_CONSTRAINT: return "sharding";
  case RP_FORM_BARRIER: return "allowed_direction";
  case RP_FORM_HINT: return "group_id";
  default: return "";
  }
}

rp_op_schema rp_schema_of(rp_arena *arena, rp_bytes dialect, rp_bytes name) {
  if (rp_bytes_are(dialect, "vhlo")) return versioned_schema(arena, name);
  const rp_source_kind *kind = kind_in(arena, dialect, name);
  if (kind->form != RP_FORM_UNSUPPORTED && !rp_bytes_are(dialect, "sdy") &&
      !rp_bytes_are(dialect, "builtin"))
    rp_fail(arena, RP_UNIMPLEMENTED,
            "%s: bytecode must hold versioned ops; write a StableHLO portable artifact, or text",
            kind->name);
  return with_properties(arena, kind, unversioned_properties(kind));
}
