// A stand-in for cuBLAS's handles and products. Its other routines are with cuSOLVER's.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "simulator.h"

enum { NOT_INITIALIZED = 1, INVALID_VALUE = 7, ARCH_MISMATCH = 8, NOT_SUPPORTED = 15 };
enum { F32 = 0, F64 = 1, F16 = 2, BF16 = 14, COMPUTE_F32 = 68, COMPUTE_F64 = 70 };

int cublasCreate_v2(stream ***handle) {
  if (!has_context()) return NOT_INITIALIZED;
  *handle = calloc(1, sizeof(stream *));
  return 0;
}

int cublasSetStream_v2(stream **handle, stream *s) { return *handle = s, 0; }

int cublasSetWorkspace_v2(stream **handle, void *workspace, size_t bytes) {
  return *handle && is_allocated(workspace, bytes, 256) ? 0 : INVALID_VALUE;
}

typedef struct {
  const char *data;
  int type, is_transposed, leading;
  long long stride;
} matrix;

typedef struct {
  matrix a, b, c;
  int m, n, k, batches;
  double alpha, beta;
} product;

static size_t bytes_of(int type) { return type == F64 ? 8 : type == F32 ? 4 : 2; }

static const char *address_of(matrix x, long long batch, long long i, long long j) {
  long long at = batch * x.stride + (x.is_transposed ? j + i * x.leading : i + j * x.leading);
  return x.data + at * (long long)bytes_of(x.type);
}

static double value_at(int type, const void *address) {
  if (type == F64) return *(const double *)address;
  if (type == F32) return *(const float *)address;
  int bits = *(const uint16_t *)address, width = type == F16 ? 10 : 7, top = 0x7fff >> width;
  int exponent = bits >> width & top, fraction = bits & ((1 << width) - 1);
  double size = exponent == top ? (fraction ? NAN : INFINITY)
                : exponent      ? ldexp(fraction + (1 << width), exponent - top / 2 - width)
                                : ldexp(fraction, 1 - top / 2 - width);
  return bits >> 15 ? -size : size;
}

static void multiply(const void *arguments) {
  const product *p = arguments;
  for (int batch = 0; batch < p->batches; batch++)
    for (int i = 0; i < p->m; i++)
      for (int j = 0; j < p->n; j++) {
        double sum = 0;
        for (int k = 0; k < p->k; k++)
          sum += value_at(p->a.type, address_of(p->a, batch, i, k)) *
                 value_at(p->b.type, address_of(p->b, batch, k, j));
        void *to = (void *)address_of(p->c, batch, i, j);
        sum = p->alpha * sum + (p->beta != 0 ? p->beta * value_at(p->c.type, to) : 0);
        if (p->c.type == F64) *(double *)to = sum;
        else *(float *)to = (float)sum;
      }
}

// Tensor cores may need narrow matrices to be aligned, as far as the depth is.
static bool is_valid(matrix x, int rows, int columns, const product *p) {
  if (x.is_transposed < 0 || x.is_transposed > 2) return false;
  for (int batch = 0; batch < p->batches; batch++) {
    const char *start = address_of(x, batch, 0, 0);
    uintptr_t alignment = bytes_of(x.type) > 2 ? 1 : p->k % 8 == 0 ? 16 : p->k % 2 == 0 ? 4 : 2;
    if ((uintptr_t)start % alignment ||
        !is_matrix(start, x.is_transposed ? columns : rows, x.is_transposed ? rows : columns,
                   x.leading, bytes_of(x.type)))
      return false;
  }
  return true;
}

int cublasGemmStridedBatchedEx(stream **handle, int ta, int tb, int m, int n, int k,
                               const void *alpha, const void *a, int a_type, int lda, long long sa,
                               const void *b, int b_type, int ldb, long long sb, const void *beta,
                               void *c, int c_type, int ldc, long long sc, int batches, int compute,
                               int algorithm) {
  bool is_narrow = a_type == F16 || a_type == BF16;
  if (a_type != b_type || c_type != (is_narrow ? F32 : a_type) ||
      (c_type != F32 && c_type != F64) || compute != (c_type == F64 ? COMPUTE_F64 : COMPUTE_F32) ||
      algorithm != -1)
    return NOT_SUPPORTED;
  if (a_type == BF16 && architecture() < 80) return ARCH_MISMATCH;
  product p = {
      {a, a_type, ta, lda, sa}, {b, b_type, tb, ldb, sb}, {c, c_type, 0, ldc, sc}, m, n, k, batches,
      value_at(c_type, alpha),  value_at(c_type, beta)};
  if (batches < 0 || !is_valid(p.a, m, k, &p) || !is_valid(p.b, k, n, &p) ||
      !is_valid(p.c, m, n, &p) || (batches > 1 && sc < (long long)ldc * n) || c == a || c == b)
    return INVALID_VALUE;
  count_call(is_narrow ? "narrow gemm" : "gemm");
  return defer(*handle, multiply, &p, sizeof p) ? 0 : NOT_INITIALIZED;
}
