// A stand-in for cuFFT: dense complex transforms of one dimension, by their definition.
#include <complex.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "simulator.h"

enum { INVALID_PLAN = 1, ALLOC_FAILED = 2, INVALID_TYPE = 3, INVALID_VALUE = 4, INVALID_SIZE = 8 };
enum { C2C = 0x29, Z2Z = 0x69, MAX_PLANS = 256 };

static struct plan {
  _Atomic bool exists;
  _Atomic int queued;
  int type;
  long long length, rows;
  stream *stream;
} plans[MAX_PLANS];

static struct plan *find(int handle) {
  return handle >= 0 && handle < MAX_PLANS && plans[handle].exists ? &plans[handle] : NULL;
}

int cufftCreate(int *handle) {
  for (*handle = 0; *handle < MAX_PLANS; ++*handle)
    if (!atomic_exchange(&plans[*handle].exists, true)) return plans[*handle].type = 0;
  return ALLOC_FAILED;
}

int cufftDestroy(int handle) {
  struct plan *p = find(handle);
  if (!p || p->queued) abort(); // Nobody would see an error.
  p->stream = NULL;
  p->exists = false;
  return 0;
}

// Without embeddings, strides and distances are ignored.
int cufftMakePlanMany64(int handle, int rank, long long *sizes, long long *in_embedding,
                        long long in_stride, long long in_distance, long long *out_embedding,
                        long long out_stride, long long out_distance, int type, long long batch,
                        size_t *work_bytes) {
  (void)in_stride, (void)in_distance, (void)out_stride, (void)out_distance;
  struct plan *p = find(handle);
  if (!p || p->type || !has_context()) return INVALID_PLAN;
  if (type != C2C && type != Z2Z) return INVALID_TYPE;
  if (rank != 1 || in_embedding || out_embedding || !work_bytes) return INVALID_VALUE;
  if (sizes[0] < 1 || batch < 1) return INVALID_SIZE;
  p->type = type;
  p->length = sizes[0];
  p->rows = batch;
  *work_bytes = 0;
  count_call("fft plan");
  return 0;
}

int cufftSetStream(int handle, stream *s) {
  return find(handle) ? plans[handle].stream = s, 0 : INVALID_PLAN;
}

typedef struct {
  struct plan *plan;
  void *from, *to;
  int sign;
} transform;

static void run(const void *arguments) {
  const transform *t = arguments;
  long long n = t->plan->length;
  bool is_wide = t->plan->type == Z2Z;
  double complex *x = malloc(2 * (size_t)n * sizeof *x), *roots = x + n;
  for (long long i = 0; i < n; i++) roots[i] = cexp(t->sign * 2 * M_PI * I * (double)i / (double)n);
  for (long long start = 0; start < t->plan->rows * n; start += n) {
    for (long long i = 0; i < n; i++)
      x[i] =
          is_wide ? ((double complex *)t->from)[start + i] : ((float complex *)t->from)[start + i];
    for (long long k = 0; k < n; k++) {
      double complex sum = 0;
      for (long long i = 0; i < n; i++) sum += x[i] * roots[i * k % n];
      if (is_wide) ((double complex *)t->to)[start + k] = sum;
      else ((float complex *)t->to)[start + k] = (float complex)sum;
    }
  }
  free(x);
  t->plan->queued--;
}

static int execute(int type, int handle, void *from, void *to, int sign) {
  struct plan *p = find(handle);
  if (!p || p->type != type) return INVALID_PLAN;
  size_t element = type == Z2Z ? 16 : 8, bytes = (size_t)(p->rows * p->length) * element;
  if (abs(sign) != 1 || !is_allocated(from, bytes, element) || !is_allocated(to, bytes, element))
    return INVALID_VALUE;
  count_call("fft");
  p->queued++;
  return defer(p->stream, run, &(transform){p, from, to, sign}, sizeof(transform)) ? 0
                                                                                   : INVALID_PLAN;
}

int cufftExecC2C(int plan, void *from, void *to, int sign) {
  return execute(C2C, plan, from, to, sign);
}
int cufftExecZ2Z(int plan, void *from, void *to, int sign) {
  return execute(Z2Z, plan, from, to, sign);
}
