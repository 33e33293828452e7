#include "ffi/lapack.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

#include "base/os.h"
#include "ffi/api.h"
#include "ffi/attributes.h"
#include "ffi/lapack_routines.h"
#include "ir/type.h"
#include "runtime/allocator.h"

// What `info` says of a matrix with a NaN or an infinity, on which LAPACK may end the process.
enum { NOT_FINITE = -4 };

typedef struct {
  rp_lapack_name name;
  void (*function)(void);
} target;

typedef rp_lapack_port port;
typedef rp_lapack_batch batch;

static rp_element element_of(char type, rp_element element) {
  rp_element real = rp_real_element(element);
  if (type == 'C') return real == RP_F32 ? RP_C64 : RP_C128;
  return type == 'T' ? element : type == 'R' ? real : RP_I32;
}

static bool match_buffer(batch *b, port *p) {
  rp_element element = element_of(p->text[0], b->call.element);
  int64_t own = (int64_t)strcspn(p->text, " ") - 1, leading = p->from->rank - own;
  if (leading < 0 || p->from->dtype != rp_ffi_data_types[element]) return false;
  int64_t count = rp_dims_product((rp_dims){p->from->dims, (size_t)leading});
  if (b->count < 0) b->count = count;
  p->matrix_bytes = (size_t)rp_element_bytes(element);
  for (int64_t d = 0; d < own; d++) {
    int *size = &b->call.sizes[(int)p->text[1 + d]];
    int64_t actual = p->from->dims[leading + d];
    if (*size < 0 && actual <= INT32_MAX) *size = (int)actual;
    if (*size != actual) return false;
    p->matrix_bytes *= (size_t)actual;
  }
  return count == b->count;
}

static bool match_ports(batch *b, const char *text, port *ports, void **buffers, int64_t count) {
  int64_t next = 0;
  for (port *p = ports; *text; p++, text += strcspn(text, " "), text += *text == ' ') {
    if (*text == '?' && rp_is_complex(b->call.element)) continue;
    if (next == count) return false;
    *p = (port){text + (*text == '?'), buffers[next++], .copied = -1};
    if (*text >= '0' && *text <= '9') {
      p->copied = *text - '0';
      p->text = b->in[p->copied].text;
    }
    if (!match_buffer(b, p)) return false;
  }
  return next == count;
}

static bool match_signature(batch *b, const XLA_FFI_CallFrame *frame) {
  int *sizes = b->call.sizes;
  for (size_t i = 0; i < RP_COUNT_OF(b->call.sizes); i++) sizes[i] = -1;
  if (!match_ports(b, b->routine->operands, b->in, frame->args.args, frame->args.size))
    return false;
  sizes['k'] = (int)rp_min(sizes['m'], sizes['n']);
  sizes['p'] = (int)rp_max(sizes['n'] - 1, 0);
  return match_ports(b, b->routine->results, b->out, frame->rets.rets, frame->rets.size);
}

static rp_status read_option(const XLA_FFI_Attrs *attrs, const char *wanted, int *out) {
  rp_bytes name = {wanted, strcspn(wanted, ":")};
  const char *choices = wanted[name.size] ? wanted + name.size + 1 : NULL;
  for (int64_t i = 0; i < attrs->size; i++) {
    const XLA_FFI_Scalar *scalar = attrs->attrs[i];
    if (attrs->types[i] != XLA_FFI_AttrType_SCALAR ||
        !rp_bytes_equal(name, (rp_bytes){attrs->names[i]->ptr, attrs->names[i]->len}))
      continue;
    if (scalar->dtype == XLA_FFI_DataType_S32) *out = *(const int32_t *)scalar->value;
    else if (scalar->dtype == XLA_FFI_DataType_U8 || scalar->dtype == XLA_FFI_DataType_PRED)
      *out = *(const uint8_t *)scalar->value;
    else break;
    if (!choices || (*out > 0 && *out <= INT8_MAX && strchr(choices, *out))) return RP_OK;
  }
  return rp_error(RP_INVALID_ARGUMENT, "the attribute \"%.*s\" must be %s%s", RP_SPAN(name),
                  choices ? "the ui8 code of a letter in " : "an i1 or an i32",
                  choices ? choices : "");
}

void rp_lapack_point_at(batch *b, int64_t index) {
  for (size_t i = 0; i < RP_LAPACK_MAX_PORTS; i++) {
    const port *in = &b->in[i], *out = &b->out[i];
    if (in->from) b->call.in[i] = (char *)in->from->data + (size_t)index * in->matrix_bytes;
    if (out->from) b->call.out[i] = (char *)out->from->data + (size_t)index * out->matrix_bytes;
  }
}

// Routines leave some results unwritten, and no result may depend on what was in memory.
static void start_results(const batch *b) {
  for (const port *p = b->out; p < b->out + RP_LAPACK_MAX_PORTS; p++) {
    size_t bytes = p->matrix_bytes * (size_t)b->count;
    if (!bytes) continue;
    if (p->copied < 0) memset(p->from->data, 0, bytes);
    else if (p->from->data != b->in[p->copied].from->data)
      memcpy(p->from->data, b->in[p->copied].from->data, bytes);
  }
}

static double real_at(rp_element element, const void *data, size_t index) {
  if (rp_real_element(element) == RP_F32) return ((const float *)data)[index];
  return ((const double *)data)[index];
}

// Of the part of the first operand that the routine reads.
static bool is_finite(const batch *b) {
  const rp_lapack_call *c = &b->call;
  size_t parts = rp_is_complex(c->element) ? 2 : 1, columns = (size_t)c->sizes['n'];
  size_t rows = (size_t)c->sizes[(int)b->in[0].text[1]];
  int triangle = c->options[1] == 'L' || c->options[1] == 'U' ? c->options[1] : 0;
  for (size_t j = 0; j < columns; j++) {
    size_t first = triangle == 'L' ? j : 0, end = triangle == 'U' ? j + 1 : rows;
    for (size_t at = (j * rows + first) * parts; at < (j * rows + end) * parts; at++)
      if (!isfinite(real_at(c->element, c->in[0], at))) return false;
  }
  return true;
}

static void run_matrices(batch *b) {
  size_t last = RP_LAPACK_MAX_PORTS - 1;
  while (!b->out[last].from) last--;
  for (int64_t i = 0; i < b->count; i++) {
    rp_lapack_point_at(b, i);
    if (b->routine->needs_finite && !is_finite(b)) *(int *)b->call.out[last] = NOT_FINITE;
    else b->routine->run(&b->call);
  }
}

static rp_status too_large(void) {
  return rp_error(RP_INVALID_ARGUMENT, "the matrix is too large for LAPACK's 32-bit indices");
}

static rp_status run_with_work(batch *b) {
  rp_lapack_call *c = &b->call;
  double count = 0;
  if (b->routine->has_work) {
    double answer[2] = {0};
    c->work = answer;
    c->work_count = -1;
    rp_lapack_point_at(b, 0);
    b->routine->run(c);
    count = real_at(c->element, answer, 0) * (1 + 0x1p-22); // An f32 may have been rounded down.
  }
  // Routines ask for too little when a matrix is empty.
  count += (double)rp_max(c->sizes['m'], 0) + 3 * (double)rp_max(c->sizes['n'], 0) + 1;
  if (!(count > 0 && count <= INT32_MAX)) return too_large();
  c->work_count = (int)count;
  size_t bytes = (size_t)c->work_count * (size_t)rp_element_bytes(c->element);
  c->work = rp_allocate(bytes);
  if (!c->work) return rp_allocation_failure(bytes);
  run_matrices(b);
  rp_deallocate(c->work, bytes);
  return RP_OK;
}

static size_t block_bytes(int64_t count, rp_element element) {
  return (size_t)rp_round_up((count + 1) * rp_element_bytes(element), RP_BUFFER_ALIGNMENT);
}

static rp_status run_batch(batch *b, rp_lapack_needs needs) {
  rp_lapack_call *c = &b->call;
  if (needs.reals > INT32_MAX || needs.integers > INT32_MAX || needs.copies > INT64_MAX / 64)
    return too_large();
  size_t reals = block_bytes(needs.reals, rp_real_element(c->element));
  size_t integers = block_bytes(needs.integers, RP_I32);
  size_t bytes = reals + integers + block_bytes(needs.copies, c->element);
  char *memory = rp_allocate(bytes);
  if (!memory) return rp_allocation_failure(bytes);
  c->real_work = memory;
  c->integer_work = memory + reals;
  c->copies = memory + reals + integers;
  c->real_count = (int)needs.reals;
  c->integer_count = (int)needs.integers;
  start_results(b);
  rp_status status = run_with_work(b);
  rp_deallocate(memory, bytes);
  return status;
}

rp_status rp_lapack_read_call(rp_lapack_name name, const XLA_FFI_CallFrame *frame, batch *b) {
  const rp_lapack_routine *routine = name.routine;
  *b = (batch){routine, {.element = name.element}, -1};
  rp_status status = RP_OK;
  for (size_t i = 0; i < RP_LAPACK_MAX_OPTIONS && routine->attributes[i] && !status; i++)
    status = read_option(&frame->attrs, routine->attributes[i], &b->call.options[i]);
  if (!status &&
      (!match_signature(b, frame) || (routine->check && !routine->check(&b->call, &b->needs))))
    status = rp_error(RP_INVALID_ARGUMENT,
                      "the operands, results and attributes do not suit each other or the routine");
  return status;
}

static XLA_FFI_Error *execute(XLA_FFI_CallFrame *frame) {
  const target *t = frame->ctx->target_data;
  batch b;
  rp_status status = rp_lapack_read_call(t->name, frame, &b);
  b.call.function = t->function;
  if (!status && b.count) status = run_batch(&b, b.needs);
  return rp_ffi_error(status);
}

// A library stays loaded. Opening it again only counts another reference.
static void *open_library(rp_arena *arena) {
  static const char *const names[] = {RP_LIBRARY_VERSION("lapack", "3"),
                                      RP_LIBRARY_VERSION("openblas", "0"), RP_SYSTEM_LAPACK};
  const char *chosen = getenv("REDPOLL_LAPACK");
  if (chosen && *chosen) {
    void *library = dlopen(chosen, RTLD_NOW);
    if (library) return library;
    rp_fail(arena, RP_FAILED_PRECONDITION, "REDPOLL_LAPACK names no library: %s", dlerror());
  }
  for (size_t i = 0; i < RP_COUNT_OF(names); i++) {
    void *library = dlopen(names[i], RTLD_NOW);
    if (library) return library;
  }
  rp_fail(arena, RP_FAILED_PRECONDITION,
          "this program needs LAPACK: install liblapack.so.3 or OpenBLAS, or set REDPOLL_LAPACK");
}

bool rp_lapack_read_name(rp_bytes name, rp_lapack_name *out) {
  static const char prefix[] = "lapack_", suffix[] = "_ffi", letters[] = {'s', 'd', 'c', 'z'};
  static const rp_element elements[] = {RP_F32, RP_F64, RP_C64, RP_C128};
  size_t before = sizeof prefix - 1, after = sizeof suffix - 1;
  if (name.size <= before + after || memcmp(name.data, prefix, before) != 0 ||
      memcmp(name.data + name.size - after, suffix, after) != 0)
    return false;
  rp_bytes core = {name.data + before, name.size - before - after};
  const char *letter = memchr(letters, core.data[0], sizeof letters);
  if (!letter) return false;
  rp_element element = elements[letter - letters];
  rp_bytes routine = {core.data + 1, core.size - 1};
  *out = (rp_lapack_name){rp_lapack_routine_named(routine, rp_is_complex(element)), element, core};
  return out->routine != NULL;
}

bool rp_lapack_find_target(rp_arena *arena, rp_bytes name, rp_ffi_target *out) {
  target t;
  if (!rp_lapack_read_name(name, &t.name)) return false;
  rp_bytes core = t.name.core;
  void *symbol = dlsym(open_library(arena), rp_format(arena, "%.*s_", RP_SPAN(core)));
  if (!symbol)
    rp_fail(arena, RP_FAILED_PRECONDITION, "the system's LAPACK has no %.*s_", RP_SPAN(core));
  memcpy(&t.function, &symbol, sizeof symbol);
  *out = (rp_ffi_target){.stages[XLA_FFI_ExecutionStage_EXECUTE] = execute,
                         .traits = RP_FFI_TRAIT_ON_HOST,
                         .data = rp_arena_copy(arena, &t, 1, sizeof t)};
  return true;
}
