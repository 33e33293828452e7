#include "cli/compare.h"

#include <inttypes.h>
#include <math.h>

#include "ir/print.h"

// Counts representable values from zero.
static int64_t float_ordinal(rp_element element, uint64_t bits) {
  if (rp_is_unsigned_float(element)) return (int64_t)bits;
  uint64_t sign = UINT64_C(1) << (rp_element_bits(element) - 1);
  return bits & sign ? -(int64_t)(bits ^ sign) : (int64_t)bits;
}

static uint64_t gap(bool is_less, uint64_t a, uint64_t b) { return is_less ? b - a : a - b; }

static rp_distance distance_of(rp_element element, uint64_t actual, uint64_t expected) {
  if (!rp_is_float(element)) {
    int64_t a = rp_integer_from_bits(element, actual), e = rp_integer_from_bits(element, expected);
    bool is_signed = rp_is_signed(element);
    uint64_t steps = gap(is_signed ? a < e : actual < expected, (uint64_t)a, (uint64_t)e);
    double size = is_signed ? fabs((double)e) : (double)expected;
    return (rp_distance){(double)steps, steps ? (double)steps / size : 0, steps};
  }
  double a = rp_float_from_bits(element, actual), e = rp_float_from_bits(element, expected);
  if (a == e || (isnan(a) && isnan(e))) return (rp_distance){0};
  if (!isfinite(a) || !isfinite(e)) return (rp_distance){INFINITY, INFINITY, UINT64_MAX};
  return (rp_distance){fabs(a - e), fabs(a - e) / fabs(e),
                       gap(a < e, (uint64_t)float_ordinal(element, actual),
                           (uint64_t)float_ordinal(element, expected))};
}

static bool agrees(rp_element element, rp_distance d, rp_bounds bounds) {
  if (!rp_is_float(element) || d.ulps == UINT64_MAX) return !d.ulps;
  return (double)d.ulps >= bounds.least_ulps &&
         (d.absolute <= bounds.absolute || d.relative <= bounds.relative ||
          (double)d.ulps <= bounds.ulps);
}

rp_difference rp_compare(rp_tensor actual, rp_tensor expected, rp_bounds bounds) {
  rp_difference difference = {actual, expected, .worst = -1};
  size_t size = (size_t)rp_type_bytes(actual.type);
  if (!size || (!bounds.least_ulps && !memcmp(actual.data, expected.data, size))) return difference;
  rp_element element = rp_real_element(actual.type.element);
  int64_t parts = rp_is_complex(actual.type.element) ? 2 : 1, last_mismatch = -1;
  for (int64_t i = 0, count = parts * rp_type_count(actual.type); i < count; i++) {
    rp_distance d = distance_of(element, rp_element_load(element, actual.data, i),
                                rp_element_load(element, expected.data, i));
    bool is_mismatch = !agrees(element, d, bounds);
    if (!is_mismatch && difference.mismatches) continue;
    if (d.absolute > difference.distance.absolute || (is_mismatch && !difference.mismatches)) {
      difference.worst = i / parts;
      difference.distance = d;
    }
    if (!is_mismatch) continue;
    difference.mismatches += i / parts != last_mismatch;
    last_mismatch = i / parts;
  }
  return difference;
}

static void append_special(rp_text *out, double value, bool is_json) {
  rp_append(out, is_json ? "\"%s\"" : "%s", isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
}

void rp_append_element(rp_text *out, rp_tensor tensor, int64_t index, bool is_json) {
  rp_element element = tensor.type.element;
  if (rp_is_complex(element)) {
    tensor.type.element = rp_real_element(element);
    rp_append(out, is_json ? "[" : "(");
    rp_append_element(out, tensor, 2 * index, is_json);
    rp_append(out, ", ");
    rp_append_element(out, tensor, 2 * index + 1, is_json);
    rp_append(out, is_json ? "]" : ")");
    return;
  }
  uint64_t bits = rp_element_load(element, tensor.data, index);
  double value = rp_is_float(element) ? rp_float_from_bits(element, bits) : 0;
  if (isfinite(value)) rp_print_element(out, element, tensor.data, index);
  else append_special(out, value, is_json);
}

static const char *worst_index_text(rp_arena *arena, const rp_difference *difference) {
  rp_dims shape = difference->actual.type.shape, index = rp_dims_strides(arena, shape);
  for (size_t d = 0; d < index.count; d++)
    index.at[d] = difference->worst / index.at[d] % shape.at[d];
  return rp_dims_text(arena, index);
}

void rp_append_difference(rp_text *out, const rp_difference *difference) {
  if (difference->worst < 0) {
    rp_append(out, "equal");
    return;
  }
  if (difference->mismatches)
    rp_append(out, "%" PRId64 " of %" PRId64 " elements differ", difference->mismatches,
              rp_type_count(difference->actual.type));
  else rp_append(out, "within the bounds");
  rp_append(out, "; the worst, at %s, is ", worst_index_text(out->arena, difference));
  rp_append_element(out, difference->actual, difference->worst, false);
  rp_append(out, " for ");
  rp_append_element(out, difference->expected, difference->worst, false);
  rp_distance d = difference->distance;
  if (d.ulps != UINT64_MAX && rp_is_float(rp_real_element(difference->actual.type.element)))
    rp_append(out, " (absolute error %.3g, relative %.3g, %" PRIu64 " ulp)", d.absolute, d.relative,
              d.ulps);
}

static void append_error(rp_text *out, const char *name, double value) {
  rp_append(out, ", \"%s\": ", name);
  if (isfinite(value)) rp_append(out, "%.17g", value);
  else append_special(out, value, true);
}

void rp_append_difference_json(rp_text *out, const rp_difference *difference) {
  rp_append(out, "\"mismatches\": %" PRId64 ", \"worst\": ", difference->mismatches);
  if (difference->worst < 0) {
    rp_append(out, "null");
    return;
  }
  rp_append(out, "{\"index\": %s, \"actual\": ", worst_index_text(out->arena, difference));
  rp_append_element(out, difference->actual, difference->worst, true);
  rp_append(out, ", \"expected\": ");
  rp_append_element(out, difference->expected, difference->worst, true);
  append_error(out, "absolute_error", difference->distance.absolute);
  append_error(out, "relative_error", difference->distance.relative);
  if (difference->distance.ulps == UINT64_MAX) rp_append(out, ", \"ulps\": \"inf\"}");
  else rp_append(out, ", \"ulps\": %" PRIu64 "}", difference->distance.ulps);
}
