// Moves signals between their arrays and the lanes of vectors. A template, as fft_stages.h is.
#pragma once

#include "routines/fft_stages.h"

#ifdef WIDE_VECTORS
#include <immintrin.h>
#endif

enum {
  MAX_PANEL = 256 / VECTOR_BYTES,
  LINE_BYTES = 64,
  PREFETCHED_ROWS = 8,
  PREFETCHED_BYTES = 256,
  NEAR_BYTES = 1 << 16, // A matrix of up to this size is probably in the cache.
};

// Element k of signal s is at k * step + s * signal_step.
typedef struct {
  real *re, *im;
  int64_t step, signal_step;
} planes;

typedef real loose_vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real))));

#define MIRRORED(lane, unused) (LANES - 1 - (lane))
#define EVERY_OTHER(lane, first) (2 * (lane) + (first))
#define ALTERNATING(lane, first) ((first) + (lane) / 2 + (lane) % 2 * LANES)

INLINE vector reversed(vector x) { return SHUFFLE(picks, x, x, EACH_LANE(MIRRORED, 0)); }

#define LOW_BLOCKS(lane, size) ((lane) & (size) ? LANES + (lane) - (size) : (lane))
#define HIGH_BLOCKS(lane, size) ((lane) & (size) ? LANES + (lane) : ((lane) + (size)) % LANES)
#define EXCHANGE_BLOCKS(rows, size)                                               \
  _Pragma("GCC unroll 16") for (int i = 0; i + (size) < LANES; i++) {             \
    if (i & (size)) continue;                                                     \
    vector low = (rows)[i], high = (rows)[i + (size)];                            \
    (rows)[i] = SHUFFLE(picks, low, high, EACH_LANE(LOW_BLOCKS, size));           \
    (rows)[i + (size)] = SHUFFLE(picks, low, high, EACH_LANE(HIGH_BLOCKS, size)); \
  }

// Transposes a square, of which only the first rows may exist on either side. Each side's rows are
// `step` elements apart.
INLINE void transpose(real *to, int64_t to_step, int64_t to_rows, const real *from,
                      int64_t from_step, int64_t from_rows) {
  vector rows[LANES];
#pragma GCC unroll 16
  for (int i = 0; i < LANES; i++, from += i < from_rows ? from_step : 0)
    rows[i] = *(const loose_vector *)from;
  EXCHANGE_BLOCKS(rows, 8)
  EXCHANGE_BLOCKS(rows, 4)
  EXCHANGE_BLOCKS(rows, 2)
  EXCHANGE_BLOCKS(rows, 1)
#pragma GCC unroll 16
  for (int i = 0; i < LANES; i++)
    if (i < to_rows) *(loose_vector *)(to + i * to_step) = rows[i];
}

// For any step, an element at a time. The other lanes are zeros.
__attribute__((noinline)) VECTORISED static void gather(vector *value, const real *from,
                                                        int64_t step, int64_t lanes) {
  *value = (vector){0};
  for (int64_t lane = 0; lane < lanes; lane++) (*value)[lane] = from[lane * step];
}

#ifdef WIDE_VECTORS
INLINE __mmask16 first_words(int64_t lanes) {
  return (__mmask16)((1u << (size_t)lanes * sizeof(real) / 4) - 1);
}
#endif

INLINE vector read_lanes(const real *from, int64_t step, int64_t lanes) {
  if (lanes == LANES && step == 1) return *(const loose_vector *)from;
  if (lanes == LANES && step == -1) return reversed(*(const loose_vector *)(from + 1 - LANES));
#ifdef WIDE_VECTORS
  if (step == 1) return (vector)_mm512_maskz_loadu_ps(first_words(lanes), from);
#endif
  if (lanes == 1) return (vector){*from};
  vector value;
  gather(&value, from, step, lanes);
  return value;
}

INLINE void write_lanes(real *to, int64_t step, int64_t lanes, vector value) {
  if (lanes == LANES && step == 1) *(loose_vector *)to = value;
  else if (lanes == LANES && step == -1) *(loose_vector *)(to + 1 - LANES) = reversed(value);
#ifdef WIDE_VECTORS
  else if (step == 1) _mm512_mask_storeu_ps(to, first_words(lanes), (__m512)value);
#endif
  else
    for (int64_t lane = 0; lane < lanes; lane++) to[lane * step] = value[lane];
}

// Whether points that are `step` apart are one run of interleaved parts, in either order.
INLINE bool is_run(planes x, int64_t step, int64_t lanes) {
  return (step == 2 || (step == -2 && lanes == LANES)) && (x.im == x.re + 1 || x.re == x.im + 1);
}

INLINE real *run_at(planes x, int64_t offset, int64_t step) {
  return (x.re < x.im ? x.re : x.im) + offset + (step < 0 ? step * (LANES - 1) : 0);
}

INLINE point mirrored(point a) { return (point){reversed(a.re), reversed(a.im)}; }

INLINE point read_point(planes from, int64_t offset, int64_t step, int64_t lanes) {
  if (!is_run(from, step, lanes))
    return (point){read_lanes(from.re + offset, step, lanes),
                   read_lanes(from.im + offset, step, lanes)};
  const real *run = run_at(from, offset, step);
  vector low = read_lanes(run, 1, rp_min(2 * lanes, LANES)), high = {0};
  if (2 * lanes > LANES) high = read_lanes(run + LANES, 1, 2 * lanes - LANES);
  point value = {SHUFFLE(picks, low, high, EACH_LANE(EVERY_OTHER, 0)),
                 SHUFFLE(picks, low, high, EACH_LANE(EVERY_OTHER, 1))};
  if (from.im < from.re) value = swapped(value);
  return step < 0 ? mirrored(value) : value;
}

INLINE void write_point(planes to, int64_t offset, int64_t step, int64_t lanes, point value) {
  if (!is_run(to, step, lanes)) {
    write_lanes(to.re + offset, step, lanes, value.re);
    write_lanes(to.im + offset, step, lanes, value.im);
    return;
  }
  real *run = run_at(to, offset, step);
  if (step < 0) value = mirrored(value);
  if (to.im < to.re) value = swapped(value);
  write_lanes(run, 1, rp_min(2 * lanes, LANES),
              SHUFFLE(picks, value.re, value.im, EACH_LANE(ALTERNATING, 0)));
  if (2 * lanes > LANES)
    write_lanes(run + LANES, 1, 2 * lanes - LANES,
                SHUFFLE(picks, value.re, value.im, EACH_LANE(ALTERNATING, LANES / 2)));
}

INLINE void prefetch(const real *at, bool is_read) {
  if (is_read) __builtin_prefetch(at, 0);
  else __builtin_prefetch(at, 1);
}

// Moves `count` adjacent numbers of each of `lanes` signals, `pitch` apart, to or from vectors that
// are `step` numbers apart. The last square overlaps the one before.
INLINE void move_squares(real *outside, int64_t pitch, int64_t lanes, real *inside, int64_t step,
                         int64_t count, bool is_read) {
  for (int64_t next = 0; next < count; next += LANES) {
    int64_t k = rp_min(next, count - LANES);
    // Stores wait for their lines in turn, which is slow if another core has them.
    int64_t ahead = k + PREFETCHED_BYTES / (int64_t)sizeof(real);
    if (!is_read && (size_t)next * sizeof(real) % LINE_BYTES == 0 && ahead < count)
#pragma GCC unroll 16
      for (int i = 0; i < lanes; i++) prefetch(outside + i * pitch + ahead, false);
    if (is_read) transpose(inside + k * step, step, LANES, outside + k, pitch, lanes);
    else transpose(outside + k, pitch, lanes, inside + k * step, step, LANES);
  }
}

// A vector of signals, each of which is contiguous or has its planes interleaved.
INLINE void move_rows(planes x, int64_t start, int64_t lanes, point *work, int64_t length,
                      bool is_read) {
  for (int plane = 0; plane < (x.step == 1 && x.im ? 2 : 1); plane++) {
    real *outside = (plane ? x.im : x.re) + start, *inside = (real *)work + (int64_t)plane * LANES;
    int64_t step = x.step == 1 ? 2 * LANES : LANES, count = length * x.step;
    if (count < LANES) {
      for (int64_t lane = 0; lane < lanes; lane++, outside += x.signal_step)
        for (int64_t k = 0; k < count; k++)
          if (is_read) inside[k * step + lane] = outside[k];
          else outside[k] = inside[k * step + lane];
    } else if (lanes == LANES) {
      move_squares(outside, x.signal_step, LANES, inside, step, count, is_read);
    } else {
      move_squares(outside, x.signal_step, lanes, inside, step, count, is_read);
    }
  }
}

// Neighbouring vectors of signals, each in an array of its own. Where the signals are a matrix's
// columns, they move together, so that each visit to a row uses whole cache lines.
typedef struct {
  int64_t first, signals;
  point *vectors[MAX_PANEL], *spare;
} panel;

INLINE void prefetch_row(planes x, int64_t at, int64_t signals, bool is_read) {
  for (int64_t i = 0; i < signals * x.signal_step; i += LINE_BYTES / sizeof(real)) {
    prefetch(x.re + at + i, is_read);
    if (x.signal_step == 1) prefetch(x.im + at + i, is_read);
  }
}

INLINE void move_columns(const panel *p, planes x, int64_t start, int64_t length, bool is_read) {
  int64_t whole = p->signals / LANES, rest = p->signals % LANES;
  // The hardware does not prefetch from one page to the next.
  bool is_far = x.step > LINE_BYTES && (size_t)(x.step * length) * sizeof(real) > NEAR_BYTES;
  int64_t ahead = is_far && x.signal_step <= 2 ? PREFETCHED_ROWS : length;
  for (int64_t k = 0; k < length; k++) {
    int64_t at = start + k * x.step;
    if (k + ahead < length) prefetch_row(x, at + ahead * x.step, p->signals, is_read);
    for (int64_t v = 0; v < whole; v++, at += LANES * x.signal_step)
      if (is_read) set(p->vectors[v] + k, read_point(x, at, x.signal_step, LANES));
      else write_point(x, at, x.signal_step, LANES, get(p->vectors[v] + k));
    if (!rest) continue;
    if (is_read) set(p->vectors[whole] + k, read_point(x, at, x.signal_step, rest));
    else write_point(x, at, x.signal_step, rest, get(p->vectors[whole] + k));
  }
}

// The first `length` elements of each signal. Only rows may lack their imaginary parts.
INLINE void move_panel(const panel *p, planes x, int64_t start, int64_t length, bool is_read) {
  start += p->first * x.signal_step;
  if (x.step == 1 || (x.step == 2 && x.im == x.re + 1)) {
    for (int64_t first = 0; first < p->signals; first += LANES)
      move_rows(x, start + first * x.signal_step, rp_min(p->signals - first, LANES),
                p->vectors[first / LANES], length, is_read);
  } else if (x.signal_step == 1) { // Constant steps take the tests out of the loop.
    move_columns(p, (planes){x.re, x.im, x.step, 1}, start, length, is_read);
  } else if (x.signal_step == 2 && x.im == x.re + 1) {
    move_columns(p, (planes){x.re, x.re + 1, x.step, 2}, start, length, is_read);
  } else {
    move_columns(p, x, start, length, is_read);
  }
}

__attribute__((noinline)) VECTORISED static void read_panel(const panel *p, planes x, int64_t start,
                                                            int64_t length) {
  move_panel(p, x, start, length, true);
}

__attribute__((noinline)) VECTORISED static void write_panel(const panel *p, planes x,
                                                             int64_t start, int64_t length) {
  move_panel(p, x, start, length, false);
}
