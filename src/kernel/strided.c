#include "kernel/strided.h"

#include "loop/counted.h"

enum { WORD_BYTES = 4 };

// The run of memory that holds all the lanes' elements, counted from that of lane 0.
typedef struct {
  int64_t lowest, length;
} run;

static run run_of(rp_strided vector) {
  int64_t reach = (vector.active - 1) * vector.stride;
  return (run){rp_min(reach, 0), rp_max(reach, -reach) + 1};
}

static int idle_from(int active, int lanes) { return active < lanes ? active : 0; }

rp_loop_access rp_without_index(rp_loop *f, rp_loop_access access, int element_bytes) {
  if (access.index)
    access.base = rp_loop_binary(f, RP_LOOP_ADD, access.base,
                                 rp_with_constant(f, RP_LOOP_MUL, access.index, element_bytes));
  access.index = 0;
  return access;
}

rp_ref rp_lane_steps(rp_loop *f, rp_loop_type type, int64_t stride) {
  uint64_t steps[RP_MAX_LANES];
  for (int i = 0; i < type.lanes; i++) {
    steps[i] = (uint64_t)i * (uint64_t)stride;
    if (type.kind == RP_LOOP_I32) steps[i] = (uint32_t)steps[i];
  }
  return rp_loop_constant_lanes(f, type, steps);
}

static rp_ref load_and_shuffle(rp_loop *f, rp_strided vector, rp_loop_access access) {
  int lanes = vector.lanes, lowest = (int)run_of(vector).lowest,
      length = (int)run_of(vector).length;
  int64_t bytes = rp_element_bytes(vector.element);
  access.offset_bytes += lowest * bytes;
  rp_ref result = 0;
  for (int start = 0; start < length; start += lanes) {
    // The last part overlaps the one before, since a partial load costs more than a whole one.
    int overlap = start ? (int)rp_max(start + lanes - length, 0) : 0;
    access.offset_bytes -= overlap * bytes;
    access.count = idle_from(length, lanes);
    rp_ref part = rp_emit_load(f, vector.element, lanes, access);
    access.offset_bytes += lanes * bytes;
    if (start == 0 && length > lanes) {
      result = part; // The first two parts share a shuffle.
      continue;
    }
    int picks[RP_MAX_LANES];
    for (int i = 0; i < lanes; i++) {
      int at = i * (int)vector.stride - lowest;
      if (i >= vector.active || at >= start + lanes) picks[i] = -1;
      else if (start && at >= start) picks[i] = lanes + at - start + overlap;
      else picks[i] = start <= lanes ? at : i;
    }
    result = rp_loop_shuffle(f, result ? result : part, part, picks);
  }
  return result;
}

// Narrow elements are loaded as words of four bytes, from both ends of the run. Each lane then
// takes the word that holds its element, and shifts the rest away.
static rp_ref load_from_words(rp_loop *f, rp_strided vector, rp_loop_access access) {
  int lanes = vector.lanes, bytes = rp_element_bytes(vector.element);
  int lowest = (int)run_of(vector).lowest, run_bytes = (int)run_of(vector).length * bytes;
  int words = 1;
  while (words < lanes && 2 * words * WORD_BYTES < run_bytes) words *= 2;
  int second_start = run_bytes - words * WORD_BYTES;
  bool is_joined = 2 * words == lanes;
  rp_loop_type type = {RP_LOOP_I32, lanes}, end_type = {RP_LOOP_I32, is_joined ? words : lanes};
  access = rp_without_index(f, access, bytes);
  access.count = idle_from(words, end_type.lanes);
  access.offset_bytes += (int64_t)lowest * bytes;
  rp_ref first = rp_loop_load(f, end_type, access);
  access.offset_bytes += second_start;
  rp_ref second = rp_loop_load(f, end_type, access);
  if (is_joined) first = second = rp_loop_join(f, first, second);

  int picks[RP_MAX_LANES];
  uint64_t bits_above[RP_MAX_LANES];
  for (int i = 0; i < lanes; i++) {
    int at = ((int)rp_min(i, vector.active - 1) * (int)vector.stride - lowest) * bytes;
    if (at >= words * WORD_BYTES) at += end_type.lanes * WORD_BYTES - second_start;
    picks[i] = at / WORD_BYTES;
    bits_above[i] = 8 * (uint64_t)(WORD_BYTES - bytes - at % WORD_BYTES);
  }
  rp_ref tops = rp_loop_binary(f, RP_LOOP_SHL, rp_loop_shuffle(f, first, second, picks),
                               rp_loop_constant_lanes(f, type, bits_above));
  return rp_emit_top_element(f, vector.element, tops);
}

// Takes any stride, and a mask.
static rp_ref load_lanes(rp_loop *f, rp_strided vector, rp_loop_access access) {
  access.count = idle_from(vector.active, vector.lanes);
  if (vector.stride != 1) {
    access = rp_without_index(f, access, rp_element_bytes(vector.element));
    access.index = rp_lane_steps(f, (rp_loop_type){vector.index_kind, vector.lanes}, vector.stride);
  }
  return rp_emit_load(f, vector.element, vector.lanes, access);
}

rp_ref rp_load_strided(rp_loop *f, rp_strided vector, rp_loop_access access) {
  int64_t bytes = rp_element_bytes(vector.element), run_bytes = run_of(vector).length * bytes;
  if (vector.stride == 1) return load_lanes(f, vector, access);
  if (bytes < WORD_BYTES && run_bytes >= WORD_BYTES && run_bytes <= 2L * WORD_BYTES * vector.lanes)
    return load_from_words(f, vector, access);
  bool is_near = rp_max(vector.stride, -vector.stride) <=
                 rp_max_shuffled_stride(rp_loop_vector_bytes(f), vector.lanes);
  return (is_near ? load_and_shuffle : load_lanes)(f, vector, access);
}

rp_ref rp_load_pattern(rp_loop *f, rp_strided vector, const rp_pattern *pattern,
                       rp_loop_access access) {
  int lanes = vector.lanes, length = (int)rp_min(pattern->greatest - pattern->least + 1, lanes);
  int64_t origin_bytes = access.offset_bytes;
  access.count = idle_from(length, lanes);
  // Until the second window arrives, `picks` still points into the first.
  int picks[RP_MAX_LANES];
  memset(picks, -1, sizeof picks);
  rp_ref result = 0;
  for (;;) {
    int64_t start = INT64_MAX;
    for (int i = 0; i < vector.active; i++)
      if (picks[i] < 0) start = rp_min(start, pattern->offsets[i]);
    if (start == INT64_MAX) return rp_loop_shuffle(f, result, 0, picks);
    start = rp_min(start, pattern->greatest - length + 1);
    access.offset_bytes = origin_bytes + start * rp_element_bytes(vector.element);
    rp_ref window = rp_emit_load(f, vector.element, lanes, access);
    for (int i = 0; i < vector.active; i++)
      if (picks[i] < 0 && pattern->offsets[i] < start + length)
        picks[i] = (int)(pattern->offsets[i] - start) + (result ? lanes : 0);
    bool is_first = !result;
    result = is_first ? window : rp_loop_shuffle(f, result, window, picks);
    for (int i = 0; !is_first && i < vector.active; i++)
      if (picks[i] >= 0) picks[i] = i;
  }
}

rp_ref rp_load_permuted(rp_loop *f, rp_strided vector, rp_ref picks, int length,
                        rp_loop_access access) {
  int lanes = vector.lanes, bytes = rp_element_bytes(vector.element);
  rp_loop_type type = {bytes == 8 ? RP_LOOP_I64 : RP_LOOP_I32, lanes};
  picks = rp_loop_convert(f, picks, type.kind);
  rp_ref result = 0;
  for (int start = 0; start < length; start += lanes) {
    access.count = idle_from(length - start, lanes);
    rp_ref part = rp_loop_permute(f, rp_emit_load(f, vector.element, lanes, access), picks);
    access.offset_bytes += (int64_t)lanes * bytes;
    rp_ref is_earlier =
        rp_loop_binary(f, RP_LOOP_LT, picks, rp_loop_constant(f, type, (uint64_t)start));
    result = result ? rp_loop_select(f, is_earlier, result, part) : part;
  }
  return result;
}

static rp_ref with_word(rp_loop *f, rp_loop_op op, rp_ref x, int64_t value) {
  return rp_loop_binary(f, op, x,
                        rp_loop_constant(f, (rp_loop_type){RP_LOOP_I32, 1}, (uint32_t)value));
}

rp_ref rp_gather_from_words(rp_loop *f, rp_strided vector, rp_loop_access array, rp_ref positions,
                            int64_t count) {
  int64_t bytes = rp_element_bytes(vector.element), packing = WORD_BYTES / bytes;
  int64_t whole = count / packing, rest = count % packing;
  rp_ref numbers = with_word(f, RP_LOOP_SHR, positions, packing / 2);
  rp_loop_access access = array;
  access.index = rest ? with_word(f, RP_LOOP_UMIN, numbers, whole - 1) : numbers;
  access.count = idle_from(vector.active, vector.lanes);
  rp_ref words = rp_loop_load(f, (rp_loop_type){RP_LOOP_I32, vector.lanes}, access);
  if (rest) { // The last elements come from the word that ends with them.
    array.offset_bytes += count * bytes - WORD_BYTES;
    rp_ref last = with_word(f, RP_LOOP_SHR, rp_loop_load(f, (rp_loop_type){RP_LOOP_I32, 1}, array),
                            8 * bytes * (packing - rest));
    words = rp_loop_select(f, with_word(f, RP_LOOP_LT, numbers, whole), words, last);
  }
  rp_ref above = with_word(f, RP_LOOP_AND, rp_loop_unary(f, RP_LOOP_NOT, positions), packing - 1);
  rp_ref tops = rp_loop_binary(f, RP_LOOP_SHL, words, with_word(f, RP_LOOP_MUL, above, 8 * bytes));
  return rp_emit_top_element(f, vector.element, tops);
}

static rp_ref lanes_within(rp_loop *f, rp_strided vector, rp_ref position, int64_t count) {
  rp_loop_type type = {vector.index_kind, vector.lanes};
  rp_ref positions = rp_loop_binary(f, RP_LOOP_ADD, rp_lane_steps(f, type, vector.stride),
                                    rp_loop_convert(f, position, type.kind));
  return rp_loop_binary(f, RP_LOOP_ULT, positions, rp_loop_constant(f, type, (uint64_t)count));
}

rp_ref rp_load_strided_within(rp_loop *f, rp_strided vector, rp_loop_access array, rp_ref position,
                              int64_t count) {
  run span = run_of(vector);
  rp_ref first = rp_with_constant(f, RP_LOOP_ADD, position, span.lowest);
  rp_ref last = rp_with_constant(f, RP_LOOP_ADD, first, span.length - 1);
  rp_ref touches = rp_with_constant(f, RP_LOOP_ULT, last, count + span.length - 1);
  // A vector that is all outside reads the array's start instead. Even with every lane masked off,
  // an unmapped address takes a processor hundreds of cycles.
  rp_ref harmless = rp_loop_i64(f, -span.lowest);
  bool has_masked_load = vector.stride == 1 && rp_element_bytes(vector.element) >= 4;
  if (has_masked_load || span.length > count) {
    array.index = rp_loop_select(f, touches, position, harmless);
    array.mask = lanes_within(f, vector, position, count);
    return load_lanes(f, vector, array);
  }

  rp_ref fits = rp_with_constant(f, RP_LOOP_ULT, first, count - span.length + 1);
  rp_loop_if(f, rp_loop_binary(f, RP_LOOP_AND_NOT, touches, fits), true);
  rp_loop_access masked = array;
  masked.index = position;
  masked.mask = lanes_within(f, vector, position, count);
  rp_ref value = load_lanes(f, vector, masked);
  rp_loop_else(f, &value, 1);
  array.index = rp_loop_select(f, fits, position, harmless);
  value = rp_load_strided(f, vector, array);
  rp_loop_end_if(f, &value, 1);
  return value;
}
