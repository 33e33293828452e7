// Fourier transforms. They go to the vendor's library if there is one. Otherwise they take
// Stockham's form: one launch for each factor of the length, and one thread for each element that
// it makes. A pass costs its factor an element, so a prime length is then quadratic.
#include "gpu/codegen/builder.h"
#include "routines/fft_roots.h"

enum { REAL, IMAG, PLANES };

typedef struct {
  rp_gpu_lowerer *lowerer;
  const rp_node *node;
  rp_fft_type type;
  rp_element element;
  int64_t rows, length; // Each column counts as a row.
  int64_t columns;
  rp_address roots; // Interleaved, and already conjugated for an inverse.
} transform;

// Combines `radix` transforms of length `done` into one.
typedef struct {
  int64_t done, radix;
  const rp_address *from, *to; // Between passes, each signal is contiguous.
} pass;

static bool is_inverse(const transform *self) {
  return self->type == RP_FFT_INVERSE || self->type == RP_FFT_REAL_INVERSE;
}

static rp_address make_roots(const transform *self) {
  rp_arena *arena = self->lowerer->arena;
  size_t bytes = PLANES * (size_t)rp_element_bytes(self->element);
  rp_roots roots =
      rp_roots_in(rp_arena_array(arena, rp_roots_bytes(self->length), 1), self->length);
  char *table = rp_arena_array(arena, (size_t)self->length, bytes);
  for (int64_t i = 0; i < self->length; i++) {
    rp_root root = rp_root_at(&roots, i);
    double parts[PLANES] = {root.real, is_inverse(self) ? -root.imag : root.imag};
    for (int p = 0; p < PLANES; p++)
      rp_element_store(self->element, table, PLANES * i + p,
                       rp_float_to_bits(self->element, parts[p]));
  }
  return rp_add_constant(self->lowerer, (rp_bytes){table, (size_t)self->length * bytes});
}

static rp_ref load(const transform *self, rp_gpu_builder *k, const rp_address *address,
                   rp_ref index) {
  return rp_emit_load(k->f, self->element, 1,
                      rp_access_at(rp_frame_access(k->frame, address), index));
}

static rp_ref negated(rp_loop *f, rp_ref x) {
  return rp_loop_binary(f, RP_LOOP_XOR, x, rp_loop_float(f, rp_loop_type_of(f, x), -0.0));
}

// Where a part of element `at` is, among signals of `length` that lie side by side in `columns`.
static rp_ref position_of(rp_loop *f, rp_ref row, rp_ref at, int64_t length, int64_t columns,
                          int part) {
  rp_ref matrix = rp_with_constant(f, RP_LOOP_UDIV, row, columns);
  rp_ref column = rp_times_plus(f, matrix, -columns, row);
  rp_ref point = rp_times_plus(f, rp_times_plus(f, matrix, length, at), columns, column);
  return rp_times_plus(f, point, PLANES, rp_loop_i64(f, part));
}

// A real inverse is given half of its input; the rest mirrors it, and the two ends are real.
static void load_input(const transform *self, rp_gpu_builder *k, pass p, rp_ref row, rp_ref at,
                       rp_ref *z) {
  rp_loop *f = k->f;
  rp_ref zero = rp_emit_constant(f, self->element, 0, 1);
  if (p.done == 1 && self->type == RP_FFT_REAL) {
    z[REAL] = load(self, k, p.from, rp_times_plus(f, row, self->length, at));
    z[IMAG] = zero;
    return;
  }
  if (p.done > 1 || self->type != RP_FFT_REAL_INVERSE) {
    int64_t columns = p.done == 1 ? self->columns : 1;
    for (int i = 0; i < PLANES; i++)
      z[i] = load(self, k, p.from, position_of(f, row, at, self->length, columns, i));
    return;
  }
  rp_ref mirror = rp_loop_binary(f, RP_LOOP_SUB, rp_loop_i64(f, self->length), at);
  rp_ref source = rp_loop_binary(f, RP_LOOP_MIN, at, mirror);
  for (int i = 0; i < PLANES; i++)
    z[i] = load(self, k, p.from, position_of(f, row, source, self->length / 2 + 1, 1, i));
  rp_ref imag =
      rp_loop_select(f, rp_loop_binary(f, RP_LOOP_LT, mirror, at), negated(f, z[IMAG]), z[IMAG]);
  rp_ref is_end = rp_loop_binary(f, RP_LOOP_OR, rp_with_constant(f, RP_LOOP_EQ, at, 0),
                                 rp_loop_binary(f, RP_LOOP_EQ, at, mirror));
  z[IMAG] = rp_loop_select(f, is_end, zero, imag);
}

static void store_pair(const transform *self, rp_gpu_builder *k, const rp_address *to,
                       rp_ref number, const rp_ref *z) {
  for (int i = 0; i < PLANES; i++)
    rp_emit_store(k->f, self->element, z[i],
                  rp_access_at(rp_frame_access(k->frame, to),
                               rp_times_plus(k->f, number, PLANES, rp_loop_i64(k->f, i))));
}

static int64_t result_length(const transform *self) {
  return self->type == RP_FFT_REAL ? self->length / 2 + 1 : self->length;
}

static void store_result(const transform *self, rp_gpu_builder *k, const rp_address *to, rp_ref row,
                         rp_ref at, const rp_ref *z) {
  rp_loop *f = k->f;
  bool is_real = self->type == RP_FFT_REAL_INVERSE;
  for (int i = 0; i < (is_real ? 1 : PLANES); i++) {
    rp_ref position = is_real ? rp_times_plus(f, row, self->length, at)
                              : position_of(f, row, at, result_length(self), self->columns, i);
    rp_ref value = z[i];
    if (is_inverse(self))
      value = rp_loop_binary(f, RP_LOOP_FDIV, value,
                             rp_loop_float(f, rp_loop_type_of(f, value), (double)self->length));
    rp_emit_store(f, self->element, value, rp_access_at(rp_frame_access(k->frame, to), position));
  }
}

static void run_pass(const transform *self, pass p) {
  int64_t length = self->length, combined = p.done * p.radix, groups = length / combined;
  bool is_last = groups == 1;
  int64_t made = is_last ? result_length(self) : combined;
  int64_t range = self->rows * groups * made;
  rp_ref number, is_active;
  rp_gpu_builder *k = rp_begin_spread(self->lowerer, self->node, range, &number, &is_active);
  rp_loop *f = k->f;
  rp_when(f, is_active);
  rp_ref row = number, frequency = rp_take_short_coordinate(f, &row, &range, made);
  rp_ref group = rp_take_short_coordinate(f, &row, &range, groups), high = frequency;
  rp_ref first =
      rp_times_plus(f, group, p.done, rp_take_short_coordinate(f, &high, &combined, p.done));
  rp_ref turn = rp_with_constant(f, RP_LOOP_MUL, frequency, groups);

  enum { ANGLE = PLANES, CARRIED };
  rp_ref zero = rp_emit_constant(f, self->element, 0, 1);
  rp_ref state[CARRIED] = {zero, zero, rp_loop_i64(f, 0)}, z[PLANES], w[PLANES];
  rp_counted loop =
      rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, p.radix), 1, state, CARRIED);
  load_input(self, k, p, row, rp_times_plus(f, loop.position, length / p.radix, first), z);
  for (int i = 0; i < PLANES; i++)
    w[i] = load(self, k, &self->roots, rp_times_plus(f, state[ANGLE], PLANES, rp_loop_i64(f, i)));
  state[REAL] =
      rp_loop_fma(f, z[REAL], w[REAL], rp_loop_fma(f, negated(f, z[IMAG]), w[IMAG], state[REAL]));
  state[IMAG] = rp_loop_fma(f, z[IMAG], w[REAL], rp_loop_fma(f, z[REAL], w[IMAG], state[IMAG]));
  rp_ref angle = rp_loop_binary(f, RP_LOOP_ADD, state[ANGLE], turn);
  state[ANGLE] =
      rp_loop_binary(f, RP_LOOP_UMIN, angle, rp_with_constant(f, RP_LOOP_SUB, angle, length));
  rp_counted_end(&loop, state, CARRIED);

  if (is_last) store_result(self, k, p.to, row, frequency, state);
  else store_pair(self, k, p.to, number, state);
  rp_end_when(f, is_active);
  rp_add_command(self->lowerer, rp_end_kernel(k));
}

// The library sees whole, contiguous, complex signals. This fills them from the operand, or else
// the result from them.
static void move_signals(const transform *self, const rp_address *signals, const rp_address *tensor,
                         bool is_result) {
  int64_t width = is_result ? result_length(self) : self->length, range = self->rows * width;
  rp_ref number, is_active, z[PLANES];
  rp_gpu_builder *k = rp_begin_spread(self->lowerer, self->node, range, &number, &is_active);
  rp_loop *f = k->f;
  rp_when(f, is_active);
  rp_ref row = number, at = rp_take_short_coordinate(f, &row, &range, width);
  if (is_result) {
    for (int i = 0; i < PLANES; i++)
      z[i] = load(self, k, signals, position_of(f, row, at, self->length, 1, i));
    store_result(self, k, tensor, row, at, z);
  } else {
    load_input(self, k, (pass){.done = 1, .from = tensor}, row, at, z);
    store_pair(self, k, signals, number, z);
  }
  rp_end_when(f, is_active);
  rp_add_command(self->lowerer, rp_end_kernel(k));
}

static void call_library(const transform *self, const rp_address *signals) {
  rp_gpu_lowerer *lowerer = self->lowerer;
  rp_gpu_fft fft = {self->element, self->rows, self->length, is_inverse(self)};
  rp_gpu_command command = {RP_COMMAND_FFT,
                            .fft = rp_arena_copy(lowerer->lasting, &fft, 1, sizeof fft)};
  rp_add_place(lowerer, &command, *signals);
  rp_add_command(lowerer, command);
  RP_PUSH(lowerer->arena, lowerer->out.library_calls,
          (rp_gpu_library_call){"fft", self->element, self->node});
}

// The largest small factor, or else the smallest prime one.
static int64_t choose_radix(int64_t n) {
  for (int64_t radix = RP_GPU_FFT_RADIX; radix > 1; radix--)
    if (n % radix == 0) return radix;
  for (int64_t radix = RP_GPU_FFT_RADIX + 1; radix <= n / radix; radix++)
    if (n % radix == 0) return radix;
  return n;
}

void rp_gpu_lower_fft(rp_gpu_lowerer *lowerer, const rp_node *node) {
  rp_type input = node->operands.at[0]->type;
  rp_fft_type type = (rp_fft_type)node->attrs->fft.type;
  rp_dims outer = {input.shape.at, (size_t)node->attrs->fft.dimension};
  int64_t signals =
      rp_type_count(input) / input.shape.at[outer.count] / (type == RP_FFT_REAL ? 1 : PLANES);
  transform self = {lowerer,
                    node,
                    type,
                    input.element,
                    signals,
                    node->attrs->fft.lengths.at[0],
                    signals / rp_dims_product(outer)};
  rp_address given = rp_address_of(&lowerer->kernels, node->operands.at[0]);
  rp_address result = rp_address_of(&lowerer->kernels, node->results.at[0]), between[2];
  int64_t point_bytes = (int64_t)PLANES * rp_element_bytes(self.element);
  bool uses_library = lowerer->limits->fft && self.length > RP_GPU_FFT_RADIX; // Else one launch.
  rp_workspace(lowerer, rp_saturating_multiply(self.rows * self.length, point_bytes), between,
               uses_library ? 1 : 2);
  if (uses_library) {
    move_signals(&self, between, &given, false);
    call_library(&self, between);
    move_signals(&self, between, &result, true);
    return;
  }

  self.roots = make_roots(&self);
  pass p = {.done = 1, .from = &given};
  do {
    p.radix = choose_radix(self.length / p.done);
    p.to = p.from == between ? between + 1 : between;
    if (p.done * p.radix == self.length) p.to = &result;
    run_pass(&self, p);
    p.done *= p.radix;
    p.from = p.to;
  } while (p.done < self.length);
}
