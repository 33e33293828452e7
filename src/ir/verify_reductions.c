// Type rules for ops that combine elements: reductions, windows, products and transforms.
#include "ir/analysis.h"
#include "ir/verify_rules.h"

// Checks the inputs and initial values, and returns the inputs' shape.
static rp_dims check_reducer(const rp_check *c) {
  size_t count = c->node->operands.count / 2;
  RP_REQUIRE(c, count && c->node->operands.count % 2 == 0,
             "it needs one initial value for each input");
  rp_expect_combiner(c, 0, 0, count);
  for (size_t i = 0; i < count; i++) {
    rp_expect_promotable(c, count + i, rp_combined_element(c, 0, i));
    rp_expect_operand(c, count + i, rp_scalar_type(rp_check_operand(c, count + i).element));
  }
  return rp_check_common_shape(c, 0, count);
}

static void expect_reduced(const rp_check *c, rp_dims shape) {
  rp_expect_result_count(c, c->node->operands.count / 2);
  for (size_t i = 0; i < c->node->results.count; i++)
    rp_expect_result(c, i, (rp_type){rp_combined_element(c, 0, i), shape});
}

void rp_check_reduce(const rp_check *c) {
  rp_dims shape = check_reducer(c);
  rp_expect_distinct(c, "dimensions", c->attrs->dimensions, shape.count);
  expect_reduced(c, rp_dims_pick(c->arena, shape,
                                 rp_dims_others(c->arena, shape.count, c->attrs->dimensions)));
}

void rp_check_scan(const rp_check *c) {
  rp_dims shape = rp_check_operand(c, 0).shape;
  rp_expect_dimension(c, "dimension", c->attrs->scan.dimension, shape.count);
  rp_expect_combiner(c, 0, 0, 1);
  rp_expect_only_result(c, rp_combined_element(c, 0, 0), shape);
}

void rp_check_reduce_segments(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0), bounds = rp_check_operand(c, 1);
  RP_REQUIRE(c, x.shape.count == 1 && x.shape.at[0] > 0 && x.shape.at[0] <= INT32_MAX,
             "the operand must be a vector, neither empty nor of 2^31 elements");
  RP_REQUIRE(c, !rp_is_complex(x.element) && rp_element_bits(x.element) >= 32,
             "the elements must be real, and of 32 or 64 bits");
  RP_REQUIRE(c, bounds.element == RP_I32 && bounds.shape.count == 1 && bounds.shape.at[0] > 0,
             "the bounds must be a vector of i32, and not empty");
  rp_expect_combiner(c, 0, 0, 1);
  RP_REQUIRE(c,
             rp_combined_element(c, 0, 0) == x.element &&
                 rp_combiner_op(c->node->regions[0]) != RP_OP_NONE,
             "the region must be one commutative op on the operand's type");
  rp_expect_only_result(c, x.element, RP_DIMS(bounds.shape.at[0] - 1));
}

// How many windows of `sizes` fit along each dimension of `shape`.
static rp_dims count_windows(const rp_check *c, const rp_window *window, rp_dims sizes,
                             rp_dims shape) {
  rp_expect_length(c, "the window's size", sizes, shape.count);
  rp_expect_length(c, "the stride", window->strides, shape.count);
  rp_expect_length(c, "the padding", window->padding, 2 * shape.count);
  rp_expect_length(c, "the base dilation", window->base_dilations, shape.count);
  rp_expect_length(c, "the window dilation", window->window_dilations, shape.count);
  rp_expect_within(c, "the window's size", sizes, c->node->op == RP_OP_CONVOLUTION ? 0 : 1);
  rp_expect_within(c, "the stride", window->strides, 1);
  rp_expect_within(c, "the padding", window->padding, -RP_MAX_EXTENT);
  rp_expect_within(c, "the base dilation", window->base_dilations, 1);
  rp_expect_within(c, "the window dilation", window->window_dilations, 1);
  rp_dims counts = rp_dims_new(c->arena, shape.count);
  for (size_t d = 0; d < shape.count; d++) {
    int64_t padded =
        rp_check_padded_size(c, shape.at[d], window->padding.at[2 * d],
                             window->padding.at[2 * d + 1], window->base_dilations.at[d] - 1);
    int64_t span = rp_check_padded_size(c, sizes.at[d], 0, 0, window->window_dilations.at[d] - 1);
    counts.at[d] = padded <= 0 || span > padded ? 0 : (padded - span) / window->strides.at[d] + 1;
  }
  return counts;
}

void rp_check_reduce_window(const rp_check *c) {
  expect_reduced(c, count_windows(c, &c->attrs->window, c->attrs->window.sizes, check_reducer(c)));
}

void rp_check_select_and_scatter(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  const rp_window *window = &c->attrs->window;
  rp_expect_operand(c, 1, (rp_type){x.element, count_windows(c, window, window->sizes, x.shape)});
  RP_REQUIRE(c,
             rp_dims_product(window->base_dilations) == 1 &&
                 rp_dims_product(window->window_dilations) == 1,
             "it takes no dilation");
  rp_expect_operand(c, 2, rp_scalar_type(x.element));
  rp_expect_comparator(c, 1);
  rp_expect_combiner(c, 1, 1, 1);
  rp_expect_only_result(c, rp_combined_element(c, 1, 0), x.shape);
}

static void expect_layout(const rp_check *c, const char *what, rp_dims others, rp_dims spatial,
                          size_t rank) {
  rp_dims all = rp_dims_join(c->arena, others, spatial);
  rp_expect_length(c, what, all, rank);
  rp_expect_distinct(c, what, all, rank);
}

// The operands of a product may differ from each other and from the result, but not in this.
static rp_element product_element(const rp_check *c) {
  rp_element element = rp_check_result_element(c, 0);
  for (size_t i = 0; i < 2; i++)
    RP_REQUIRE(c, rp_is_complex(element) || !rp_is_complex(rp_check_operand(c, i).element),
               "operand %zu is complex, but the result is not", i);
  return element;
}

void rp_check_convolution(const rp_check *c) {
  const rp_convolution *n = &c->attrs->convolution;
  rp_dims input = rp_check_operand(c, 0).shape, kernel = rp_check_operand(c, 1).shape;
  size_t rank = input.count;
  rp_expect_length(c, "the kernel's shape", kernel, rank);
  expect_layout(c, "the input's layout", RP_DIMS(n->input_batch, n->input_feature),
                n->input_spatial, rank);
  expect_layout(c, "the kernel's layout", RP_DIMS(n->kernel_input, n->kernel_output),
                n->kernel_spatial, rank);
  expect_layout(c, "the output's layout", RP_DIMS(n->output_batch, n->output_feature),
                n->output_spatial, rank);
  rp_expect_length(c, "the reversal", n->reversal, rank - 2);

  rp_expect_within(c, "the group count", RP_DIMS(n->feature_groups, n->batch_groups), 1);
  RP_REQUIRE(c, n->feature_groups == 1 || n->batch_groups == 1,
             "it has both feature and batch groups");
  int64_t batch = input.at[n->input_batch], features = input.at[n->input_feature];
  int64_t outputs = kernel.at[n->kernel_output];
  RP_REQUIRE(c,
             batch % n->batch_groups == 0 && outputs % (n->batch_groups * n->feature_groups) == 0,
             "the groups do not divide the batch or the output features");
  RP_REQUIRE(c, rp_saturating_multiply(kernel.at[n->kernel_input], n->feature_groups) == features,
             "the input has %" PRId64 " features, but the kernel takes %" PRId64
             " in each of %" PRId64 " groups",
             features, kernel.at[n->kernel_input], n->feature_groups);

  rp_dims counts = count_windows(c, &n->window, rp_dims_pick(c->arena, kernel, n->kernel_spatial),
                                 rp_dims_pick(c->arena, input, n->input_spatial));
  rp_dims shape = rp_dims_new(c->arena, rank);
  shape.at[n->output_batch] = batch / n->batch_groups;
  shape.at[n->output_feature] = outputs;
  for (size_t d = 0; d < counts.count; d++) shape.at[n->output_spatial.at[d]] = counts.at[d];
  rp_expect_only_result(c, product_element(c), shape);
}

static void check_product(const rp_check *c, const rp_dot *dot) {
  rp_arena *arena = c->arena;
  rp_dims lhs = rp_check_operand(c, 0).shape, rhs = rp_check_operand(c, 1).shape;
  rp_expect_length(c, "the right batching list", dot->rhs_batch, dot->lhs_batch.count);
  rp_expect_length(c, "the right contracting list", dot->rhs_contracting,
                   dot->lhs_contracting.count);
  rp_dims lhs_paired = rp_dims_join(arena, dot->lhs_batch, dot->lhs_contracting);
  rp_dims rhs_paired = rp_dims_join(arena, dot->rhs_batch, dot->rhs_contracting);
  rp_expect_distinct(c, "the left batching and contracting list", lhs_paired, lhs.count);
  rp_expect_distinct(c, "the right batching and contracting list", rhs_paired, rhs.count);
  for (size_t i = 0; i < lhs_paired.count; i++)
    RP_REQUIRE(c, lhs.at[lhs_paired.at[i]] == rhs.at[rhs_paired.at[i]],
               "dimension %" PRId64 " of %s and dimension %" PRId64 " of %s differ in size",
               lhs_paired.at[i], rp_dims_text(arena, lhs), rhs_paired.at[i],
               rp_dims_text(arena, rhs));
  rp_dims lhs_kept =
      rp_dims_join(arena, dot->lhs_batch, rp_dims_others(arena, lhs.count, lhs_paired));
  rp_dims rhs_kept = rp_dims_others(arena, rhs.count, rhs_paired);
  rp_expect_only_result(
      c, product_element(c),
      rp_dims_join(arena, rp_dims_pick(arena, lhs, lhs_kept), rp_dims_pick(arena, rhs, rhs_kept)));
}

void rp_check_dot_general(const rp_check *c) { check_product(c, &c->attrs->dot); }

void rp_check_dot(const rp_check *c) {
  size_t left = rp_check_operand(c, 0).shape.count, right = rp_check_operand(c, 1).shape.count;
  RP_REQUIRE(c, left >= 1 && left <= 2 && right >= 1 && right <= 2,
             "it takes only vectors and matrices");
  check_product(
      c, &(rp_dot){.lhs_contracting = RP_DIMS((int64_t)left - 1), .rhs_contracting = RP_DIMS(0)});
}

void rp_check_batch_norm(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  RP_REQUIRE(c, rp_is_float(x.element), "it takes only floats");
  rp_expect_dimension(c, "feature_index", c->attrs->batch_norm.feature_index, x.shape.count);
  rp_type feature = {x.element, RP_DIMS(x.shape.at[c->attrs->batch_norm.feature_index])};
  for (size_t i = 1; i < c->node->operands.count; i++)
    rp_expect_operand(c, i, c->node->op == RP_OP_BATCH_NORM_GRAD && i == 4 ? x : feature);
  rp_expect_result_count(c, c->node->op == RP_OP_BATCH_NORM_INFERENCE ? 1 : 3);
  for (size_t i = 0; i < c->node->results.count; i++) rp_expect_result(c, i, i ? feature : x);
}

static rp_type square_matrices(const rp_check *c) {
  rp_type a = rp_check_operand(c, 0);
  size_t rank = a.shape.count;
  RP_REQUIRE(c,
             rp_is_float(rp_real_element(a.element)) && rank >= 2 &&
                 a.shape.at[rank - 1] == a.shape.at[rank - 2],
             "operand 0 is %s, but must hold square matrices of floats or complex numbers",
             rp_type_text(c->arena, a));
  return a;
}

void rp_check_cholesky(const rp_check *c) {
  rp_type a = square_matrices(c);
  rp_expect_only_result(c, a.element, a.shape);
}

void rp_check_triangular_solve(const rp_check *c) {
  rp_type a = square_matrices(c);
  rp_dims b = rp_check_operand(c, 1).shape, shape = rp_dims_copy(c->arena, a.shape);
  RP_REQUIRE(c, c->attrs->triangular_solve.transpose >= RP_NO_TRANSPOSE, "transpose_a is invalid");
  rp_expect_length(c, "the shape of operand 1", b, shape.count);
  size_t free_dim = shape.count - (c->attrs->triangular_solve.left_side ? 1 : 2);
  shape.at[free_dim] = b.at[free_dim];
  rp_expect_operand(c, 1, (rp_type){a.element, shape});
  rp_expect_only_result(c, a.element, shape);
}

// The result's shape, from the operand's.
static rp_dims transformed_shape(const rp_check *c, rp_type x) {
  rp_dims lengths = c->attrs->fft.lengths;
  rp_element real = rp_real_element(x.element);
  RP_REQUIRE(c, real == RP_F32 || real == RP_F64, "it does not take elements of %s",
             rp_elements[x.element].name);
  RP_REQUIRE(c, lengths.count >= 1 && lengths.count <= x.shape.count,
             "length must have from 1 to %zu entries", x.shape.count);
  rp_expect_within(c, "length", lengths, 0);
  rp_dims signal =
      rp_dims_join(c->arena, (rp_dims){x.shape.at, x.shape.count - lengths.count}, lengths);
  rp_dims spectrum = rp_dims_copy(c->arena, signal);
  int64_t type = c->attrs->fft.type, *last = &spectrum.at[spectrum.count - 1];
  if ((type == RP_FFT_REAL || type == RP_FFT_REAL_INVERSE) && *last) *last = *last / 2 + 1;
  bool is_inverse = type == RP_FFT_REAL_INVERSE;
  rp_expect_operand(c, 0, (rp_type){x.element, is_inverse ? spectrum : signal});
  return is_inverse ? signal : spectrum;
}

void rp_check_fft(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  rp_dims shape = transformed_shape(c, x);
  RP_REQUIRE(c, rp_is_complex(x.element) == (c->attrs->fft.type != RP_FFT_REAL),
             "RFFT takes real numbers, and the other types complex ones");
  rp_element real = rp_real_element(x.element), pair = real == RP_F32 ? RP_C64 : RP_C128;
  rp_expect_only_result(c, c->attrs->fft.type == RP_FFT_REAL_INVERSE ? real : pair, shape);
}

void rp_check_fft_along(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  int64_t type = c->attrs->fft.type, d = c->attrs->fft.dimension;
  RP_REQUIRE(c, x.element == RP_F32 || x.element == RP_F64, "it takes f32 or f64");
  if (type != RP_FFT_REAL) {
    RP_REQUIRE(c, x.shape.count && x.shape.at[x.shape.count - 1] == 2,
               "its operand's last dimension must be 2");
    x.shape.count--;
  }
  int64_t last = (int64_t)x.shape.count - 1;
  bool is_real = type == RP_FFT_REAL || type == RP_FFT_REAL_INVERSE;
  RP_REQUIRE(c, d >= 0 && d <= last && (d == last || !is_real),
             "it cannot go along that dimension");
  rp_expect_length(c, "length", c->attrs->fft.lengths, 1);
  int64_t signal = c->attrs->fft.lengths.at[0], spectrum = is_real ? signal / 2 + 1 : signal;
  bool is_real_inverse = type == RP_FFT_REAL_INVERSE;
  RP_REQUIRE(c, signal > 0 && x.shape.at[d] == (is_real_inverse ? spectrum : signal),
             "its length does not suit its operand");
  rp_dims shape = rp_dims_join(c->arena, x.shape, RP_DIMS(2));
  shape.at[d] = is_real_inverse ? signal : spectrum;
  shape.count -= is_real_inverse;
  rp_expect_only_result(c, x.element, shape);
}
