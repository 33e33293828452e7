// Stand-ins for cuSOLVER, and for cuBLAS's routines other than products. Each checks its arguments
// as NVIDIA documents them, spoils its working memory, and has the system's LAPACK compute.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simulator.h"

enum { NOT_INITIALIZED = 1, INVALID_VALUE = 3, MAX_WORDS = 20 };

// Matrix a is m x n, unless the routine says otherwise.
typedef struct call {
  char type; // S, D, C or Z.
  void (*run)(const struct call *);
  int m, n, k, lda, ldb, ldc, work_count;
  char letters[4];
  void *a, *b, *c, *vector, *work;
  int *info;
  double alpha[2];
  int batches; // If not zero, a and b are tables of addresses.
} call;

static bool is_complex(const call *c) { return c->type == 'C' || c->type == 'Z'; }
static size_t real_bytes(const call *c) { return c->type == 'S' || c->type == 'C' ? 4 : 8; }
static size_t bytes(const call *c) { return real_bytes(c) * (is_complex(c) ? 2 : 1); }
static int least(int a, int b) { return a < b ? a : b; }
static int work_for(int m, int n) { return 3 * m + 5 * n + 7; }

// An enum's value as LAPACK's letter, or zero.
static char letter(const char *letters, int value) {
  return value >= 0 && value < (int)strlen(letters) ? letters[value] : '\0';
}

// Fortran takes everything by address, and then the length of each string.
static void fortran(const call *c, const char *real, const char *complex, const void *const *words,
                    size_t count) {
  char name[16];
  snprintf(name, sizeof name, "%c%s_", c->type - 'A' + 'a', is_complex(c) ? complex : real);
  void *library = dlopen("liblapack.so.3", RTLD_NOW),
       *symbol = library ? dlsym(library, name) : NULL;
  if (!symbol) {
    fprintf(stderr, "the simulator needs %s from liblapack.so.3\n", name);
    abort();
  }
  typedef uintptr_t w;
  w a[MAX_WORDS];
  for (size_t i = 0; i < MAX_WORDS; i++) a[i] = i < count ? (w)words[i] : 1;
  void (*function)(w, w, w, w, w, w, w, w, w, w, w, w, w, w, w, w, w, w);
  memcpy((void *)&function, (void *)&symbol, sizeof symbol);
  function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13],
           a[14], a[15], a[16], a[17]);
}

#define LAPACK(real, complex, ...)                           \
  fortran(c, #real, #complex, (const void *[]){__VA_ARGS__}, \
          sizeof((const void *[]){__VA_ARGS__}) / sizeof(void *))

// LAPACK's own working memory. One routine runs at a time.
static void *host_work, *host_reals;
static int host_count;
#define WORK host_work, &host_count

static void run_call(const void *arguments) {
  const call *c = arguments;
  if (c->work) memset(c->work, 0xff, (size_t)c->work_count * bytes(c));
  host_count = 64 * (c->m + c->n + 100);
  host_work = calloc((size_t)host_count, 16);
  host_reals = calloc((size_t)host_count, 8);
  if (!c->batches) c->run(c);
  for (int i = 0; i < c->batches; i++) {
    call one = *c;
    one.a = ((void **)c->a)[i];
    if (c->b) one.b = ((void **)c->b)[i];
    if (c->vector) one.vector = (int *)c->vector + (size_t)i * (size_t)c->n;
    if (c->info) one.info += i;
    c->run(&one);
  }
  free(host_work);
  free(host_reals);
}

static int submit(const char *routine, stream **handle, call c, bool is_valid) {
  if (!is_valid) return INVALID_VALUE;
  count_call(routine);
  return handle && defer(*handle, run_call, &c, sizeof c) ? 0 : NOT_INITIALIZED;
}

static bool holds(const void *address, long long count, size_t element_bytes) {
  return count >= 0 && is_allocated(address, (size_t)count * element_bytes, element_bytes);
}

static bool has_a(const call *c) { return is_matrix(c->a, c->m, c->n, c->lda, bytes(c)); }

static bool has_work(const call *c) {
  return c->work_count >= work_for(c->m, c->n) && holds(c->work, c->work_count, bytes(c)) &&
         holds(c->info, 1, sizeof(int));
}

static int answer(stream **handle, int m, int n, bool is_valid, int *count) {
  *count = work_for(m, n);
  return !handle ? NOT_INITIALIZED : m < 0 || n < 0 || !is_valid ? INVALID_VALUE : 0;
}

// Defines a routine for each element type, whose letter is `type` in `body`.
#define ONE(name, letter, parameters, ...) \
  int name parameters {                    \
    const char type = letter;              \
    (void)type;                            \
    __VA_ARGS__                            \
  }
#define TYPED(prefix, real, complex, parameters, ...)   \
  ONE(prefix##S##real, 'S', parameters, __VA_ARGS__)    \
  ONE(prefix##D##real, 'D', parameters, __VA_ARGS__)    \
  ONE(prefix##C##complex, 'C', parameters, __VA_ARGS__) \
  ONE(prefix##Z##complex, 'Z', parameters, __VA_ARGS__)

int cusolverDnCreate(stream ***handle) {
  if (!has_context()) return NOT_INITIALIZED;
  *handle = calloc(1, sizeof(stream *));
  return 0;
}

int cusolverDnSetStream(stream **handle, stream *s) { return *handle = s, 0; }

static void getrf(const call *c) {
  LAPACK(getrf, getrf, &c->m, &c->n, c->a, &c->lda, c->vector, c->info);
}
static void potrf(const call *c) {
  LAPACK(potrf, potrf, c->letters, &c->n, c->a, &c->lda, c->info);
}

static void geqrf(const call *c) {
  LAPACK(geqrf, geqrf, &c->m, &c->n, c->a, &c->lda, c->vector, WORK, c->info);
}

static void orgqr(const call *c) {
  LAPACK(orgqr, ungqr, &c->m, &c->n, &c->k, c->a, &c->lda, c->vector, WORK, c->info);
}

static void ormqr(const call *c) {
  LAPACK(ormqr, unmqr, &c->letters[0], &c->letters[1], &c->m, &c->n, &c->k, c->b, &c->ldb,
         c->vector, c->a, &c->lda, WORK, c->info);
}

static void syevd(const call *c) {
  if (is_complex(c))
    LAPACK(syev, heev, &c->letters[0], &c->letters[1], &c->n, c->a, &c->lda, c->vector, WORK,
           host_reals, c->info);
  else
    LAPACK(syev, heev, &c->letters[0], &c->letters[1], &c->n, c->a, &c->lda, c->vector, WORK,
           c->info);
}

static void gesvd(const call *c) {
  LAPACK(gesvd, gesvd, &c->letters[0], &c->letters[1], &c->m, &c->n, c->a, &c->lda, c->vector, c->b,
         &c->ldb, c->c, &c->ldc, WORK, is_complex(c) ? host_reals : c->info, c->info);
}

// Here b is the triangle, and a the right-hand sides.
static void trsm(const call *c) {
  LAPACK(trsm, trsm, &c->letters[0], &c->letters[1], &c->letters[2], &c->letters[3], &c->m, &c->n,
         c->alpha, c->b, &c->ldb, c->a, &c->lda);
}

// a is b's transpose or adjoint.
static void transpose(const call *c) {
  for (size_t j = 0; j < (size_t)c->n; j++)
    for (size_t i = 0; i < (size_t)c->m; i++) {
      unsigned char *to = (unsigned char *)c->a + (i + j * (size_t)c->lda) * bytes(c);
      memcpy(to, (char *)c->b + (j + i * (size_t)c->ldb) * bytes(c), bytes(c));
      if (is_complex(c) && c->letters[0] == 'C') to[bytes(c) - 1] ^= 0x80;
    }
}

static bool is_number(const call *c, const void *scalar, int value) {
  if ((uintptr_t)scalar % bytes(c) || is_allocated(scalar, 1, 1)) return false;
  return !memcmp(scalar,
                 real_bytes(c) == 4 ? (void *)(float[]){(float)value, 0} : (double[]){value, 0},
                 bytes(c));
}

static int solve(stream **handle, call c, int side, int part, int form, int diagonal,
                 const void *alpha) {
  memcpy(
      c.letters,
      (char[]){letter("LR", side), letter("LU", part), letter("NTC", form), letter("NU", diagonal)},
      4);
  memcpy(c.alpha, alpha, bytes(&c));
  int order = side ? c.n : c.m;
  bool has_matrices = c.batches ? holds(c.a, c.batches, 8) && holds(c.b, c.batches, 8) &&
                                      c.lda >= c.m && c.ldb >= order
                                : has_a(&c) && is_matrix(c.b, order, order, c.ldb, bytes(&c));
  return submit(c.batches ? "batched trsm" : "trsm", handle, c,
                has_matrices && !memchr(c.letters, 0, 4));
}

static bool has_vectors(const call *c) {
  char left = c->letters[0], right = c->letters[1];
  return strchr("ASN", left) && strchr("ASN", right) && c->ldb >= c->m && c->ldc >= c->n &&
         (left == 'N' || is_matrix(c->b, c->m, left == 'A' ? c->m : c->n, c->ldb, bytes(c))) &&
         (right == 'N' || is_matrix(c->c, c->n, c->n, c->ldc, bytes(c)));
}

// clang-format off
#define HANDLE stream **h
TYPED(cusolverDn, getrf_bufferSize, getrf_bufferSize, (HANDLE, int m, int n, void *a, int lda, int *count),
  return answer(h, m, n, a && lda >= m, count);)
TYPED(cusolverDn, getrf, getrf, (HANDLE, int m, int n, void *a, int lda, void *work, int *pivots, int *info),
  call c = {type, getrf, m, n, .lda = lda, .work_count = work_for(m, n), .a = a, .vector = pivots, work, info};
  return submit("getrf", h, c, has_a(&c) && has_work(&c) && holds(pivots, least(m, n), sizeof(int)));)
TYPED(cublas, getrfBatched, getrfBatched, (HANDLE, int n, void *a, int lda, int *pivots, int *info, int count),
  call c = {type, getrf, n, n, .lda = lda, .a = a, .vector = pivots, .info = info, .batches = count};
  return submit("batched getrf", h, c, lda >= n && holds(a, count, 8) && holds(info, count, sizeof(int)) &&
                                       holds(pivots, (long long)count * n, sizeof(int)));)

TYPED(cusolverDn, potrf_bufferSize, potrf_bufferSize, (HANDLE, int part, int n, void *a, int lda, int *count),
  return answer(h, n, n, letter("LU", part) && a && lda >= n, count);)
TYPED(cusolverDn, potrf, potrf, (HANDLE, int part, int n, void *a, int lda, void *work, int count, int *info),
  call c = {type, potrf, n, n, .lda = lda, .work_count = count, {letter("LU", part)}, a, .work = work, info};
  return submit("potrf", h, c, c.letters[0] && has_a(&c) && has_work(&c));)
TYPED(cusolverDn, potrfBatched, potrfBatched, (HANDLE, int part, int n, void *a, int lda, int *info, int count),
  call c = {type, potrf, n, n, .lda = lda, .letters = {letter("LU", part)}, a, .info = info, .batches = count};
  return submit("batched potrf", h, c, c.letters[0] && lda >= n && holds(a, count, 8) &&
                                       holds(info, count, sizeof(int)));)

TYPED(cusolverDn, geqrf_bufferSize, geqrf_bufferSize, (HANDLE, int m, int n, void *a, int lda, int *count),
  return answer(h, m, n, a && lda >= m, count);)
TYPED(cusolverDn, geqrf, geqrf, (HANDLE, int m, int n, void *a, int lda, void *tau, void *work, int count, int *info),
  call c = {type, geqrf, m, n, .lda = lda, .work_count = count, .a = a, .vector = tau, work, info};
  return submit("geqrf", h, c, has_a(&c) && has_work(&c) && holds(tau, least(m, n), bytes(&c)));)

TYPED(cusolverDn, orgqr_bufferSize, ungqr_bufferSize, (HANDLE, int m, int n, int k, void *a, int lda, void *tau, int *count),
  return answer(h, m, n, k >= 0 && k <= n && n <= m && a && lda >= m && (tau || !k), count);)
TYPED(cusolverDn, orgqr, ungqr, (HANDLE, int m, int n, int k, void *a, int lda, void *tau, void *work, int count, int *info),
  call c = {type, orgqr, m, n, k, lda, .work_count = count, .a = a, .vector = tau, work, info};
  return submit("orgqr", h, c, k <= n && n <= m && has_a(&c) && has_work(&c) && holds(tau, k, bytes(&c)));)

TYPED(cusolverDn, ormqr_bufferSize, unmqr_bufferSize,
  (HANDLE, int side, int form, int m, int n, int k, void *q, int ldq, void *tau, void *a, int lda, int *count),
  return answer(h, m, n, letter("NTC", form) && k >= 0 && q && ldq >= (side ? n : m) && tau && a && lda >= m, count);)
TYPED(cusolverDn, ormqr, unmqr,
  (HANDLE, int side, int form, int m, int n, int k, void *q, int ldq, void *tau, void *a, int lda, void *work, int count, int *info),
  call c = {type, ormqr, m, n, k, lda, ldq, 0, count, {letter("LR", side), letter("NTC", form)}, a, q, NULL, tau, work, info};
  bool has_form = !form || c.letters[1] == (is_complex(&c) ? 'C' : 'T');
  return submit("ormqr", h, c, c.letters[0] && has_form && k <= (side ? n : m) && has_a(&c) && has_work(&c) &&
                               is_matrix(q, side ? n : m, k, ldq, bytes(&c)) && holds(tau, k, bytes(&c)));)

TYPED(cusolverDn, syevd_bufferSize, heevd_bufferSize, (HANDLE, int mode, int part, int n, void *a, int lda, void *w, int *count),
  return answer(h, n, n, letter("NV", mode) && letter("LU", part) && a && lda >= n && w, count);)
TYPED(cusolverDn, syevd, heevd, (HANDLE, int mode, int part, int n, void *a, int lda, void *w, void *work, int count, int *info),
  call c = {type, syevd, n, n, .lda = lda, .work_count = count, {letter("NV", mode), letter("LU", part)}, a,
            .vector = w, work, info};
  return submit("syevd", h, c, !memchr(c.letters, 0, 2) && has_a(&c) && has_work(&c) && holds(w, n, real_bytes(&c)));)

TYPED(cusolverDn, gesvd_bufferSize, gesvd_bufferSize, (HANDLE, int m, int n, int *count),
  return answer(h, m, n, m >= n, count);)
TYPED(cusolverDn, gesvd, gesvd,
  (HANDLE, signed char left, signed char right, int m, int n, void *a, int lda, void *s, void *u, int ldu, void *v, int ldv,
   void *work, int count, void *reals, int *info),
  call c = {type, gesvd, m, n, 0, lda, ldu, ldv, count, {(char)left, (char)right}, a, u, v, s, work, info};
  return submit("gesvd", h, c, m >= n && has_a(&c) && has_work(&c) && has_vectors(&c) && holds(s, n, real_bytes(&c)) &&
                               (!reals || holds(reals, n - 1, real_bytes(&c))));)

TYPED(cublas, trsm_v2, trsm_v2,
  (HANDLE, int side, int part, int form, int diagonal, int m, int n, const void *alpha, void *t, int ldt, void *a, int lda),
  return solve(h, (call){type, trsm, m, n, 0, lda, ldt, .a = a, t}, side, part, form, diagonal, alpha);)
TYPED(cublas, trsmBatched, trsmBatched,
  (HANDLE, int side, int part, int form, int diagonal, int m, int n, const void *alpha, void *t, int ldt, void *a, int lda, int count),
  return solve(h, (call){type, trsm, m, n, 0, lda, ldt, .a = a, t, .batches = count}, side, part, form, diagonal, alpha);)

// Only as a transpose, with the result in the place of the second term.
TYPED(cublas, geam, geam,
  (HANDLE, int form, int second_form, int m, int n, const void *alpha, void *b, int ldb, const void *beta, void *second,
   int second_leading, void *a, int lda),
  call c = {type, transpose, m, n, 0, lda, ldb, .letters = {letter("NTC", form)}, a, b};
  return submit("geam", h, c, form && c.letters[0] && !second_form && second == a && second_leading == lda && a != b &&
                              is_number(&c, alpha, 1) && is_number(&c, beta, 0) && has_a(&c) &&
                              is_matrix(b, n, m, ldb, bytes(&c)));)
// clang-format on
