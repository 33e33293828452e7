// Discrete Fourier transforms, split by prime factors.
#include <math.h>

#include "eval/evaluator.h"

typedef struct {
  int64_t length;
  rp_number *roots; // Of unity, in the transform's direction.
  rp_number *spare;
} transform;

// The transform of x[0], x[stride], ... into consecutive `out`.
static void transform_every(const transform *t, const rp_number *x, int64_t stride,
                            rp_number *out) {
  int64_t n = t->length / stride, factor = 2;
  if (n == 1) {
    out[0] = x[0];
    return;
  }
  while (n % factor) factor = factor * factor > n ? n : factor + 1;
  int64_t part = n / factor;
  for (int64_t r = 0; r < factor; r++)
    transform_every(t, x + r * stride, stride * factor, out + r * part);
  for (int64_t k = 0; k < n; k++) {
    rp_number sum = out[k % part];
    for (int64_t r = 1, turn = k; r < factor; r++, turn = (turn + k) % n)
      sum += rp_number_product(out[r * part + k % part], t->roots[turn * stride]);
    t->spare[k] = sum;
  }
  memcpy(out, t->spare, (size_t)n * sizeof *out);
}

// A real transform keeps only the first half of its spectrum: the rest is its mirror image.
static rp_tensor transform_along(rp_arena *arena, rp_tensor x, int64_t dimension, int64_t length,
                                 int64_t result_length, bool is_inverse) {
  rp_type type = {RP_C128, rp_dims_copy(arena, x.type.shape)};
  type.shape.at[dimension] = result_length;
  rp_tensor result = rp_tensor_new(arena, type);
  rp_lines from = rp_lines_of(arena, x, dimension), to = rp_lines_of(arena, result, dimension);

  rp_number *memory = RP_NEW_ARRAY(arena, rp_number, 4 * (size_t)length);
  transform t = {length, memory, memory + length};
  rp_number *in = memory + 2 * length, *out = memory + 3 * length;
  long double turn = (is_inverse ? 2 : -2) * acosl(-1) / (long double)length;
  for (int64_t k = 0; k < length; k++) t.roots[k] = cexpl(rp_number_of(0, turn * (long double)k));

  for (size_t line = 0; line < from.starts.count; line++) {
    for (int64_t k = 0; k < length; k++)
      in[k] = k < from.length ? rp_tensor_number(x, from.starts.at[line] + k * from.stride)
                              : conjl(in[length - k]);
    transform_every(&t, in, 1, out);
    for (int64_t k = 0; k < result_length; k++)
      rp_tensor_set_number(result, to.starts.at[line] + k * to.stride,
                           is_inverse ? out[k] / (long double)length : out[k]);
  }
  return result;
}

void rp_eval_fft(const rp_eval_step *step) {
  rp_tensor result = *step->out, x = *step->in;
  size_t count = step->attrs->fft.lengths.count;
  if (rp_type_count(x.type) == 0) return;
  int64_t type = step->attrs->fft.type, rank = (int64_t)x.type.shape.count;
  bool is_inverse = type == RP_FFT_INVERSE || type == RP_FFT_REAL_INVERSE;
  // The last dimension is the real one: first on the way there, and last on the way back.
  for (int64_t i = 0; i < (int64_t)count; i++) {
    int64_t d = is_inverse ? rank - (int64_t)count + i : rank - 1 - i;
    int64_t result_length = result.type.shape.at[d];
    x = transform_along(step->arena, x, d, is_inverse ? result_length : x.type.shape.at[d],
                        result_length, is_inverse);
  }
  rp_tensor_copy(result, x);
}

// A real tensor whose last dimension is 2, as the complex one that has the same bytes.
static rp_tensor as_complex(rp_tensor x) {
  x.type.element = x.type.element == RP_F32 ? RP_C64 : RP_C128;
  x.type.shape.count--;
  return x;
}

void rp_eval_fft_along(const rp_eval_step *step) {
  int64_t type = step->attrs->fft.type, d = step->attrs->fft.dimension;
  rp_tensor x = type == RP_FFT_REAL ? *step->in : as_complex(*step->in);
  rp_tensor result = type == RP_FFT_REAL_INVERSE ? *step->out : as_complex(*step->out);
  bool is_inverse = type == RP_FFT_INVERSE || type == RP_FFT_REAL_INVERSE;
  if (rp_type_count(x.type))
    rp_tensor_copy(result, transform_along(step->arena, x, d, step->attrs->fft.lengths.at[0],
                                           result.type.shape.at[d], is_inverse));
}
