// Serves LAPACK's targets on the device, through cuSOLVER and cuBLAS. The routines that are not
// here run on the host.
#include <pthread.h>

#include "base/memory.h"
#include "ffi/api.h"
#include "ffi/lapack.h"
#include "gpu/drivers/cuda.h"

// The libraries' batched routines are meant for many matrices of up to about this side.
enum { MAX_BATCHED_SIDE = 256, SCRATCH_PARTS = 5 };

typedef struct {
  RP_TYPED_CUBLAS_CALLS(RP_TYPED_CUDA_FIELD)
  RP_TYPED_CUSOLVER_CALLS(RP_TYPED_CUDA_FIELD)
} typed_calls;

static struct solver_calls {
  RP_CUSOLVER_CALLS(RP_CUDA_FIELD)
  typed_calls S, D, C, Z;
} calls;

#define PLAIN(name, ...) {#name, offsetof(struct solver_calls, name)},
#define ONE(prefix, letter, name, field) \
  { prefix #letter #name, offsetof(struct solver_calls, letter.field) }
#define FOUR(prefix, real, complex)                                                      \
  ONE(prefix, S, real, real), ONE(prefix, D, real, real), ONE(prefix, C, complex, real), \
      ONE(prefix, Z, complex, real),
#define BLAS(real, complex, ...) FOUR("cublas", real, complex)
#define SOLVER(real, complex, ...) FOUR("cusolverDn", real, complex)

static bool is_loaded;

static void load(void) {
  static const rp_symbol blas[] = {RP_TYPED_CUBLAS_CALLS(BLAS){NULL}};
  static const rp_symbol solver[] = {RP_CUSOLVER_CALLS(PLAIN)
                                         RP_TYPED_CUSOLVER_CALLS(SOLVER){NULL}};
  rp_status missing = rp_cuda_load(RP_CUBLAS, blas, &calls);
  if (!missing) missing = rp_cuda_load(RP_CUSOLVER, solver, &calls);
  is_loaded = !missing;
  rp_status_free(missing);
}

// One custom call. After a failure, the functions below do nothing more.
typedef struct {
  rp_lapack_batch batch;
  const typed_calls *f;
  rp_context *context;
  rp_stream *stream;
  void *blas, *solver;
  int m, n;
  const int *sizes, *options;
  char **in, **out; // The current matrix's.
  struct {
    void *memory;
    size_t size_bytes;
  } scratch[SCRATCH_PARTS];
  size_t scratch_count;
  rp_status status;
} job;

// Each is the status of a call that is made only if nothing has failed.
#define UNLESS_FAILED(j, call) ((j)->status = (j)->status ? (j)->status : (call))
#define SOLVE(j, name, ...)                                                                        \
  UNLESS_FAILED(j,                                                                                 \
                rp_cuda_library_check("cuSOLVER's " #name, (j)->f->name((j)->solver, __VA_ARGS__), \
                                      RP_CUSOLVER_STATUS_ALLOC_FAILED))
#define CALL_BLAS(j, name, ...)                                                                   \
  UNLESS_FAILED(j, rp_cuda_library_check("cuBLAS's " #name, (j)->f->name((j)->blas, __VA_ARGS__), \
                                         RP_CUBLAS_STATUS_ALLOC_FAILED))

// Device memory that lasts for the job.
static void *scratch(job *j, size_t size_bytes) {
  if (j->status) return NULL;
  void *memory = j->context->allocate(j->context, size_bytes);
  if (!memory) {
    j->status = rp_error(RP_RESOURCE_EXHAUSTED,
                         "out of memory: cannot allocate %zu bytes for cuSOLVER", size_bytes);
    return NULL;
  }
  j->scratch[j->scratch_count].memory = memory;
  j->scratch[j->scratch_count++].size_bytes = size_bytes;
  return memory;
}

static void *elements(job *j, int64_t count) {
  return scratch(j, (size_t)count * (size_t)rp_element_bytes(j->batch.call.element));
}

// Points at matrix `index`, and says whether to go on with it.
static bool at_matrix(job *j, int64_t index) {
  if (j->status || index == j->batch.count) return false;
  rp_lapack_point_at(&j->batch, index);
  return true;
}

static bool is_batched(const job *j) {
  return j->batch.count > 1 && j->batch.count <= INT32_MAX &&
         rp_max(j->m, j->n) <= MAX_BATCHED_SIDE;
}

// The addresses of a port's matrices, on the device.
static void *addresses_of(job *j, const rp_lapack_port *port) {
  size_t count = (size_t)j->batch.count;
  void *table = scratch(j, count * sizeof(char *));
  char **addresses = rp_calloc(count, sizeof *addresses);
  UNLESS_FAILED(j, addresses ? RP_OK : rp_out_of_memory());
  for (size_t i = 0; addresses && i < count; i++)
    addresses[i] = (char *)port->from->data + i * port->matrix_bytes;
  UNLESS_FAILED(j, rp_vendor_copy(j->stream, table, (void *)addresses, count * sizeof *addresses,
                                  RP_TO_DEVICE));
  UNLESS_FAILED(j, rp_vendor_wait(j->stream));
  rp_free((void *)addresses);
  return table;
}

static int triangle(int letter) {
  return letter == 'L' ? RP_CUBLAS_FILL_MODE_LOWER : RP_CUBLAS_FILL_MODE_UPPER;
}

static int side(bool is_left) { return is_left ? RP_CUBLAS_SIDE_LEFT : RP_CUBLAS_SIDE_RIGHT; }

static int adjoint(const job *j) {
  return rp_is_complex(j->batch.call.element) ? RP_CUBLAS_OP_C : RP_CUBLAS_OP_T;
}

// 0 or 1, as the job's element. cuBLAS reads a complex one as an aligned pair.
static const void *scalar(const job *j, int value) {
  static _Alignas(16) const float floats[][2] = {{0, 0}, {1, 0}};
  static _Alignas(16) const double doubles[][2] = {{0, 0}, {1, 0}};
  if (rp_real_element(j->batch.call.element) == RP_F32) return floats[value];
  return doubles[value];
}

static void getrf(job *j) {
  int m = j->m, n = j->n, count = 0;
  if (m == n && is_batched(j)) {
    void *matrices = addresses_of(j, &j->batch.out[0]);
    CALL_BLAS(j, getrfBatched, n, matrices, n, j->out[1], j->out[2], (int)j->batch.count);
    return;
  }
  SOLVE(j, getrf_bufferSize, m, n, j->out[0], m, &count);
  void *work = elements(j, count);
  for (int64_t i = 0; at_matrix(j, i); i++)
    SOLVE(j, getrf, m, n, j->out[0], m, work, j->out[1], j->out[2]);
}

static void potrf(job *j) {
  int n = j->n, part = triangle(j->options[0]), count = 0;
  if (is_batched(j)) {
    void *matrices = addresses_of(j, &j->batch.out[0]);
    SOLVE(j, potrfBatched, part, n, matrices, n, j->out[1], (int)j->batch.count);
    return;
  }
  SOLVE(j, potrf_bufferSize, part, n, j->out[0], n, &count);
  void *work = elements(j, count);
  for (int64_t i = 0; at_matrix(j, i); i++)
    SOLVE(j, potrf, part, n, j->out[0], n, work, count, j->out[1]);
}

static void geqrf(job *j) {
  int m = j->m, n = j->n, count = 0;
  SOLVE(j, geqrf_bufferSize, m, n, j->out[0], m, &count);
  void *work = elements(j, count), *info = scratch(j, sizeof(int));
  for (int64_t i = 0; at_matrix(j, i); i++)
    SOLVE(j, geqrf, m, n, j->out[0], m, j->out[1], work, count, info);
}

static void orgqr(job *j) {
  int m = j->m, n = j->n, reflectors = j->sizes['q'], count = 0;
  SOLVE(j, orgqr_bufferSize, m, n, reflectors, j->out[0], m, j->in[1], &count);
  void *work = elements(j, count), *info = scratch(j, sizeof(int));
  for (int64_t i = 0; at_matrix(j, i); i++)
    SOLVE(j, orgqr, m, n, reflectors, j->out[0], m, j->in[1], work, count, info);
}

static void ormqr(job *j) {
  int m = j->m, n = j->n, reflectors = j->sizes['q'], rows = j->sizes['a'], count = 0;
  int from = side(j->options[0]), form = j->options[1] ? adjoint(j) : RP_CUBLAS_OP_N;
  if (!reflectors) return;
  SOLVE(j, ormqr_bufferSize, from, form, m, n, reflectors, j->in[0], rows, j->in[1], j->out[0], m,
        &count);
  void *work = elements(j, count), *info = scratch(j, sizeof(int));
  for (int64_t i = 0; at_matrix(j, i); i++)
    SOLVE(j, ormqr, from, form, m, n, reflectors, j->in[0], rows, j->in[1], j->out[0], m, work,
          count, info);
}

static void syevd(job *j) {
  int n = j->n, part = triangle(j->options[1]), count = 0;
  int mode = j->options[0] == 'V' ? RP_CUSOLVER_EIG_MODE_VECTOR : RP_CUSOLVER_EIG_MODE_NOVECTOR;
  SOLVE(j, syevd_bufferSize, mode, part, n, j->out[0], n, j->out[1], &count);
  void *work = elements(j, count);
  for (int64_t i = 0; at_matrix(j, i); i++)
    SOLVE(j, syevd, mode, part, n, j->out[0], n, j->out[1], work, count, j->out[2]);
}

// `to` has this many rows and columns.
static void copy_adjoint(job *j, void *to, const void *from, int rows, int columns) {
  CALL_BLAS(j, geam, adjoint(j), RP_CUBLAS_OP_N, rows, columns, scalar(j, 1), from, columns,
            scalar(j, 0), to, rows, to, rows);
}

// cuSOLVER takes no wide matrix. If the adjoint of one is u s v, it is itself v* s u*.
static void gesvd(job *j) {
  int rows = (int)rp_max(j->m, j->n), columns = (int)rp_min(j->m, j->n), count = 0;
  signed char mode = (signed char)j->options[0];
  int vectors = mode == 'A' ? rows : mode == 'S' ? columns : 0;
  SOLVE(j, gesvd_bufferSize, rows, columns, &count);
  void *work = elements(j, count);
  if (j->m >= j->n) {
    for (int64_t i = 0; at_matrix(j, i); i++)
      SOLVE(j, gesvd, mode, mode, rows, columns, j->out[0], rows, j->out[1], j->out[2], rows,
            j->out[3], columns, work, count, NULL, j->out[4]);
    return;
  }
  void *tall = elements(j, (int64_t)rows * columns), *u = elements(j, (int64_t)rows * vectors);
  void *v = elements(j, (int64_t)columns * columns);
  for (int64_t i = 0; at_matrix(j, i); i++) {
    copy_adjoint(j, tall, j->out[0], rows, columns);
    SOLVE(j, gesvd, mode, mode, rows, columns, tall, rows, j->out[1], u, rows, v, columns, work,
          count, NULL, j->out[4]);
    if (!vectors) continue;
    copy_adjoint(j, j->out[2], v, columns, columns);
    copy_adjoint(j, j->out[3], u, vectors, rows);
  }
}

static void trsm(job *j) {
  int m = j->m, n = j->n, rows = j->sizes['a'];
  int from = side(j->options[0] == 'L'), part = triangle(j->options[1]);
  int form = j->options[2] == 'N'   ? RP_CUBLAS_OP_N
             : j->options[2] == 'T' ? RP_CUBLAS_OP_T
                                    : adjoint(j);
  int diagonal = j->options[3] == 'U' ? RP_CUBLAS_DIAG_UNIT : RP_CUBLAS_DIAG_NON_UNIT;
  if (is_batched(j)) {
    void *a = addresses_of(j, &j->batch.in[0]), *b = addresses_of(j, &j->batch.out[0]);
    CALL_BLAS(j, trsmBatched, from, part, form, diagonal, m, n, scalar(j, 1), a, rows, b, m,
              (int)j->batch.count);
    return;
  }
  for (int64_t i = 0; at_matrix(j, i); i++)
    CALL_BLAS(j, trsm_v2, from, part, form, diagonal, m, n, scalar(j, 1), j->in[0], rows, j->out[0],
              m);
}

typedef struct {
  rp_lapack_name name;
  void (*run)(job *);
} target;

static rp_status take_handles(job *j) {
  rp_cuda_stream *stream = (rp_cuda_stream *)j->stream;
  void *handle = stream->solver;
  int error = handle ? 0 : calls.cusolverDnCreate(&handle);
  if (!error && !stream->solver) error = calls.cusolverDnSetStream(handle, j->stream->native);
  if (error) return rp_cuda_library_check("cuSOLVER", error, RP_CUSOLVER_STATUS_ALLOC_FAILED);
  j->solver = stream->solver = handle;
  return rp_cublas_handle(j->stream, &j->blas);
}

// Routines leave some results unwritten, and no result may depend on what was in memory.
static void start_results(job *j) {
  const rp_lapack_batch *b = &j->batch;
  for (const rp_lapack_port *p = b->out; p < b->out + RP_LAPACK_MAX_PORTS; p++) {
    size_t bytes = p->matrix_bytes * (size_t)b->count;
    if (!bytes) continue;
    void *to = p->from->data, *from = p->copied < 0 ? NULL : b->in[p->copied].from->data;
    if (!from) UNLESS_FAILED(j, rp_cuda_zero(j->stream, to, bytes));
    else if (from != to) UNLESS_FAILED(j, rp_vendor_copy(j->stream, to, from, bytes, RP_ON_DEVICE));
  }
}

static XLA_FFI_Error *execute(XLA_FFI_CallFrame *frame) {
  const target *t = frame->ctx->target_data;
  rp_element element = t->name.element;
  job j = {.f = element == RP_F32   ? &calls.S
                : element == RP_F64 ? &calls.D
                : element == RP_C64 ? &calls.C
                                    : &calls.Z,
           .context = &frame->ctx->run->context,
           .stream = rp_stream_of_run(frame->ctx->run)};
  j.status = rp_lapack_read_call(t->name, frame, &j.batch);
  if (j.status) return rp_ffi_error(j.status);
  rp_lapack_call *call = &j.batch.call;
  j.sizes = call->sizes;
  j.options = call->options;
  j.in = call->in;
  j.out = call->out;
  j.n = j.sizes['n'];
  j.m = j.sizes['m'] < 0 ? j.n : j.sizes['m'];
  start_results(&j);
  UNLESS_FAILED(&j, take_handles(&j));
  if (j.m && j.n && at_matrix(&j, 0)) t->run(&j);
  for (size_t i = 0; i < j.scratch_count; i++)
    j.context->release(j.context, j.scratch[i].memory, j.scratch[i].size_bytes);
  return rp_ffi_error(j.status);
}

bool rp_cusolver_find_target(rp_arena *arena, rp_bytes name, rp_ffi_target *out) {
  static const struct {
    const char *name;
    void (*run)(job *);
  } routines[] = {{"getrf", getrf}, {"potrf", potrf}, {"geqrf", geqrf},
                  {"orgqr", orgqr}, {"ormqr", ormqr}, {"syevd", syevd},
                  {"gesvd", gesvd}, {"gesdd", gesvd}, {"trsm", trsm}};
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  target t = {0};
  if (!rp_lapack_read_name(name, &t.name)) return false;
  for (size_t i = 0; i < RP_COUNT_OF(routines); i++)
    if (!strcmp(routines[i].name, t.name.routine->real_name)) t.run = routines[i].run;
  if (t.run) pthread_once(&once, load);
  if (!t.run || !is_loaded) return false;
  *out = (rp_ffi_target){.stages[XLA_FFI_ExecutionStage_EXECUTE] = execute,
                         .data = rp_arena_copy(arena, &t, 1, sizeof t)};
  return true;
}
