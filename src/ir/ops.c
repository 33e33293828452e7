#include "ir/ops.h"

// clang-format off
#define FIELD(name, kind, member) {name, RP_FIELD_##kind, offsetof(rp_attrs, member), NULL}
#define KEYED(name, kind, member, keyword) \
  {name, RP_FIELD_##kind, offsetof(rp_attrs, member), NULL, keyword}
#define CHOICE(name, member, keyword, ...)             \
  {name, RP_FIELD_INTEGER, offsetof(rp_attrs, member), \
   (const char *const[]){__VA_ARGS__, NULL}, keyword}
#define FIELDS(family, ...) static const rp_field family##_fields[] = {__VA_ARGS__, {NULL}}

static const rp_field none_fields[] = {{NULL}};
#define CHANNEL FIELD("channel_id", INTEGER, collective.channel)
#define GROUPS FIELD("replica_groups", ATTR, collective.groups), CHANNEL
#define GLOBAL_GROUPS GROUPS, FIELD("use_global_device_ids", BOOL, collective.uses_global_ids)
#define ROOT FIELD("has_dynamic_root", BOOL, collective.has_dynamic_root)
#define ROUTES FIELD("source_target_pairs", ATTR, collective.groups), CHANNEL
FIELDS(all_gather, GLOBAL_GROUPS, FIELD("all_gather_dim", INTEGER, collective.concat_dimension));
FIELDS(all_reduce, GLOBAL_GROUPS);
FIELDS(all_to_all, GROUPS,
       FIELD("split_dimension", INTEGER, collective.split_dimension),
       FIELD("concat_dimension", INTEGER, collective.concat_dimension),
       FIELD("split_count", INTEGER, collective.split_count));
FIELDS(from_root, GROUPS, ROOT);
FIELDS(permute, ROUTES);
FIELDS(reduce_scatter, GLOBAL_GROUPS,
       FIELD("scatter_dimension", INTEGER, collective.split_dimension));
FIELDS(to_root, GLOBAL_GROUPS, ROOT);
FIELDS(transfer, ROUTES, FIELD("is_host_transfer", BOOL, collective.is_host_transfer));

FIELDS(batch_norm,
       FIELD("epsilon", FLOAT, batch_norm.epsilon),
       FIELD("feature_index", INTEGER, batch_norm.feature_index));
FIELDS(broadcast, KEYED("broadcast_sizes", DIMS, dimensions, "sizes"));
FIELDS(broadcast_in_dim, KEYED("broadcast_dimensions", DIMS, dimensions, "dims"));
FIELDS(call, FIELD("callee", FUNCTION, call.callee));
FIELDS(cholesky, KEYED("lower", BOOL, lower, "lower"));
FIELDS(compare,
       CHOICE("comparison_direction", compare.direction, NULL, "EQ", "NE", "GE", "GT", "LE", "LT"),
       CHOICE("compare_type", compare.order, NULL,
              "NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED", "WEAKORDER"));
FIELDS(composite,
       FIELD("name", STRING, call.name),
       FIELD("decomposition", FUNCTION, call.callee),
       FIELD("composite_attributes", ATTR, call.attributes));
FIELDS(constant, FIELD("value", LITERAL, literal));
FIELDS(convolution,
       KEYED("window_strides", DIMS, convolution.window.strides, "stride"),
       KEYED("padding", PAIRS, convolution.window.padding, "pad"),
       KEYED("lhs_dilation", DIMS, convolution.window.base_dilations, "lhs_dilate"),
       KEYED("rhs_dilation", DIMS, convolution.window.window_dilations, "rhs_dilate"),
       KEYED("window_reversal", DIMS, convolution.reversal, "reverse"),
       FIELD("input_batch_dimension", INTEGER, convolution.input_batch),
       FIELD("input_feature_dimension", INTEGER, convolution.input_feature),
       FIELD("input_spatial_dimensions", DIMS, convolution.input_spatial),
       FIELD("kernel_input_feature_dimension", INTEGER, convolution.kernel_input),
       FIELD("kernel_output_feature_dimension", INTEGER, convolution.kernel_output),
       FIELD("kernel_spatial_dimensions", DIMS, convolution.kernel_spatial),
       FIELD("output_batch_dimension", INTEGER, convolution.output_batch),
       FIELD("output_feature_dimension", INTEGER, convolution.output_feature),
       FIELD("output_spatial_dimensions", DIMS, convolution.output_spatial),
       FIELD("feature_group_count", INTEGER, convolution.feature_groups),
       FIELD("batch_group_count", INTEGER, convolution.batch_groups));
FIELDS(custom_call,
       FIELD("call_target_name", STRING, custom_call.target),
       FIELD("api_version", INTEGER, custom_call.api_version),
       FIELD("has_side_effect", BOOL, custom_call.has_side_effect),
       FIELD("backend_config", ATTR, custom_call.config),
       FIELD("operand_layouts", ATTR, custom_call.operand_layouts),
       FIELD("result_layouts", ATTR, custom_call.result_layouts),
       FIELD("output_operand_aliases", PAIRS, custom_call.aliases),
       FIELD("called_computations", FUNCTION, custom_call.computation),
       FIELD("redpoll.annotations", ATTR, custom_call.annotations),
       FIELD("redpoll.returns_tuple", BOOL, custom_call.returns_tuple),
       FIELD("redpoll.laid_out", BOOL, custom_call.is_laid_out));
FIELDS(dimension, KEYED("dimension", INTEGER, dimension, "dim"));
FIELDS(dimensions, KEYED("dimensions", DIMS, dimensions, "dims"));
FIELDS(dot,
       FIELD("lhs_batching_dimensions", DIMS, dot.lhs_batch),
       FIELD("rhs_batching_dimensions", DIMS, dot.rhs_batch),
       FIELD("lhs_contracting_dimensions", DIMS, dot.lhs_contracting),
       FIELD("rhs_contracting_dimensions", DIMS, dot.rhs_contracting));
FIELDS(dynamic_slice, KEYED("slice_sizes", DIMS, slice_sizes, "sizes"));
FIELDS(fft,
       CHOICE("fft_type", fft.type, "type", "FFT", "IFFT", "RFFT", "IRFFT"),
       KEYED("fft_length", DIMS, fft.lengths, "length"));
FIELDS(fft_along,
       CHOICE("fft_type", fft.type, "type", "FFT", "IFFT", "RFFT", "IRFFT"),
       KEYED("fft_length", DIMS, fft.lengths, "length"),
       FIELD("dimension", INTEGER, fft.dimension));
FIELDS(gather,
       FIELD("offset_dims", DIMS, indexing.window_dims),
       FIELD("collapsed_slice_dims", DIMS, indexing.collapsed_dims),
       FIELD("operand_batching_dims", DIMS, indexing.operand_batching_dims),
       FIELD("start_indices_batching_dims", DIMS, indexing.index_batching_dims),
       FIELD("start_index_map", DIMS, indexing.index_map),
       FIELD("index_vector_dim", INTEGER, indexing.index_vector_dim),
       FIELD("slice_sizes", DIMS, indexing.slice_sizes),
       FIELD("indices_are_sorted", BOOL, indexing.is_sorted));
FIELDS(iota, KEYED("iota_dimension", INTEGER, dimension, "dim"));
FIELDS(pad,
       KEYED("edge_padding_low", DIMS, pad.low, "low"),
       KEYED("edge_padding_high", DIMS, pad.high, "high"),
       KEYED("interior_padding", DIMS, pad.interior, "interior"));
FIELDS(precision,
       FIELD("exponent_bits", INTEGER, precision.exponent_bits),
       FIELD("mantissa_bits", INTEGER, precision.mantissa_bits));
FIELDS(rng, CHOICE("rng_distribution", rng, "distribution", "INVALID", "UNIFORM", "NORMAL"));
FIELDS(rng_bits, CHOICE("rng_algorithm", rng, "algorithm", "DEFAULT", "THREE_FRY", "PHILOX"));
FIELDS(scan,
       FIELD("dimension", INTEGER, scan.dimension),
       FIELD("reverse", BOOL, scan.reverse));
FIELDS(scatter,
       FIELD("update_window_dims", DIMS, indexing.window_dims),
       FIELD("inserted_window_dims", DIMS, indexing.collapsed_dims),
       FIELD("input_batching_dims", DIMS, indexing.operand_batching_dims),
       FIELD("scatter_indices_batching_dims", DIMS, indexing.index_batching_dims),
       FIELD("scatter_dims_to_operand_dims", DIMS, indexing.index_map),
       FIELD("index_vector_dim", INTEGER, indexing.index_vector_dim),
       FIELD("indices_are_sorted", BOOL, indexing.is_sorted),
       FIELD("unique_indices", BOOL, indexing.is_unique));
FIELDS(slice,
       FIELD("start_indices", DIMS, slice.starts),
       FIELD("limit_indices", DIMS, slice.limits),
       FIELD("strides", DIMS, slice.strides));
FIELDS(sort,
       FIELD("dimension", INTEGER, sort.dimension),
       FIELD("is_stable", BOOL, sort.is_stable));
FIELDS(top_k, FIELD("k", INTEGER, k));
FIELDS(transpose, KEYED("permutation", DIMS, permutation, "dims"));
FIELDS(triangular_solve,
       FIELD("left_side", BOOL, triangular_solve.left_side),
       FIELD("lower", BOOL, triangular_solve.lower),
       FIELD("unit_diagonal", BOOL, triangular_solve.unit_diagonal),
       CHOICE("transpose_a", triangular_solve.transpose, NULL,
              "TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"));
FIELDS(view,
       KEYED("source_dims", DIMS, view.source_dims, "dims"),
       KEYED("steps", DIMS, view.steps, "steps"),
       KEYED("offsets", DIMS, view.offsets, "offsets"));
FIELDS(window,
       FIELD("window_dimensions", DIMS, window.sizes),
       FIELD("window_strides", DIMS, window.strides),
       FIELD("padding", PAIRS, window.padding),
       FIELD("base_dilations", DIMS, window.base_dilations),
       FIELD("window_dilations", DIMS, window.window_dilations));
// clang-format on

#define OP_INFO(id, name, operands, regions, flags, attributes, rule) \
  {name, operands, regions, flags, attributes##_fields},
const rp_op_info rp_ops[RP_OP_COUNT] = {RP_OPS(OP_INFO)};
