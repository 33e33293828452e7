// Sorting against qsort, and the FFT against its definition.
#include <math.h>
#include <stdlib.h>

#include "routines/routines.h"
#include "support/check.h"
#include "target/target.h"

static uint64_t seed = 1;
static uint64_t next_random(void) { return seed = rp_hash_mix(seed, 0x2545f4914f6cdd1du); }

static int64_t live_bytes, allocations_left = -1, task_size = 3;

// Runs the tasks a few at a time, from the end, as no real schedule would.
static void run_backwards(rp_context *context, rp_task_function *kernel, const void *closure,
                          int64_t tasks, int64_t cost_ns) {
  CHECK(tasks > 0 && cost_ns >= 0);
  for (int64_t end = tasks; end > 0; end -= task_size)
    kernel(closure, rp_max(end - task_size, 0), end, context->local);
}

static void *allocate(rp_context *context, size_t bytes) {
  if (allocations_left-- == 0) {
    context->is_stopped = 1;
    return NULL;
  }
  void *memory = NULL;
  if (posix_memalign(&memory, RP_BUFFER_ALIGNMENT, bytes)) abort();
  live_bytes += (int64_t)bytes;
  return memset(memory, 0xff, bytes);
}

static void release(rp_context *context, void *memory, size_t bytes) {
  (void)context;
  live_bytes -= (int64_t)bytes;
  free(memory);
}

static struct {
  int64_t key;
  void *memory;
  size_t bytes;
} tables[32];
static size_t table_count, table_limit = RP_COUNT_OF(tables), tables_made;

static const void *find_table(rp_context *context, int64_t key) {
  (void)context;
  for (size_t i = 0; i < table_count; i++)
    if (tables[i].key == key) return tables[i].memory;
  return NULL;
}

static bool keep_table(rp_context *context, int64_t key, void *memory, size_t bytes) {
  CHECK(!context->is_stopped && !find_table(context, key));
  tables_made++;
  if (table_count >= table_limit) return false;
  tables[table_count].key = key;
  tables[table_count].memory = memory;
  tables[table_count++].bytes = bytes;
  return true;
}

static void drop_tables(void) {
  for (; table_count; table_count--)
    release(NULL, tables[table_count - 1].memory, tables[table_count - 1].bytes);
}

static rp_context context = {.routine_for = run_backwards,
                             .allocate = allocate,
                             .release = release,
                             .threads = 3,
                             .find_table = find_table,
                             .keep_table = keep_table};

static void *zeros(int64_t count, int64_t item_bytes) {
  void *memory = calloc((size_t)count, (size_t)item_bytes);
  if (!memory) abort();
  return memory;
}

typedef struct {
  uint64_t key;
  int64_t position;
} entry;

static int compare_entries(const void *first, const void *second) {
  const entry *a = first, *b = second;
  if (a->key != b->key) return a->key < b->key ? -1 : 1;
  return a->position < b->position ? -1 : 1;
}

static int64_t less_entry(const void *closure, int64_t i, int64_t j) {
  return ((const entry *)closure)[i].key < ((const entry *)closure)[j].key;
}

enum { KEY_PATTERNS = 10 };

static uint64_t patterned_key(int pattern, int64_t i) {
  switch (pattern) {
  case 0: return next_random();
  case 1: return next_random() % 5;
  case 2: return UINT64_MAX - (uint64_t)i;
  case 3: return next_random() & 0xc000000100000103u;
  case 4: return (UINT64_C(1) << 63) + next_random() % (UINT64_C(1) << 34) - 1000;
  case 5: return next_random() >> next_random() % 64;          // Crowded at every scale.
  case 6: return i == 3 ? UINT64_MAX : next_random() % 100000; // All but one in one bin.
  case 7: return i % 16 && i % 27 ? next_random() % 70000 : next_random();   // Misleads a sample.
  case 8: return i % 8 ? UINT64_MAX - next_random() % 3 : next_random() % 2; // In one column.
  default: return UINT64_MAX;
  }
}

// A `key_bytes` of zero sorts with a comparator.
static void test_sort(int64_t length, int64_t count, int64_t key_bytes, int pattern) {
  int64_t rows = length < 1000    ? 4
                 : length < 10000 ? 2
                                  : 1,
          position_bytes = pattern % 2 ? 4 : 8, wrong = 0;
  entry *entries = zeros(rows * length, sizeof *entries);
  char *keys = zeros(rows * length, 8), *positions = zeros(rows * count, position_bytes);
  for (int64_t i = 0; i < rows * length; i++) {
    uint64_t key = patterned_key(pattern, i);
    entries[i] = (entry){key_bytes == 4 ? (uint32_t)key : key, i % length};
    memcpy(keys + i * key_bytes, &key, (size_t)key_bytes);
  }
  rp_argsort(&context, &(rp_argsort_call){rows, length, count, key_bytes, position_bytes,
                                          key_bytes ? keys : NULL, positions, less_entry, entries});
  char *sorted = key_bytes && count == length ? zeros(rows * length, key_bytes) : NULL;
  if (sorted)
    rp_argsort(&context, &(rp_argsort_call){rows, length, length, key_bytes, 0, keys, sorted});
  for (int64_t row = 0; row < rows; row++) {
    qsort(entries + row * length, (size_t)length, sizeof *entries, compare_entries);
    for (int64_t i = 0; i < count; i++)
      wrong += memcmp(positions + (row * count + i) * position_bytes,
                      &entries[row * length + i].position, (size_t)position_bytes) != 0;
  }
  for (int64_t i = 0; sorted && i < rows * length; i++)
    wrong += memcmp(sorted + i * key_bytes, &entries[i].key, (size_t)key_bytes) != 0;
  free(sorted);
  CHECK_MESSAGE(!wrong, "first %d of %d, %d-byte keys, pattern %d", (int)count, (int)length,
                (int)key_bytes, pattern);
  free(entries);
  free(keys);
  free(positions);
}

static int64_t less_at_random(const void *closure, int64_t i, int64_t j) {
  int64_t length = *(const int64_t *)closure;
  CHECK(i >= 0 && j >= 0 && i < 2 * length && i / length == j / length);
  return (int64_t)(next_random() >> 63);
}

static void test_inconsistent_order(int64_t length) {
  int32_t *positions = zeros(2 * length, 4), *seen = zeros(length, 4);
  rp_argsort(&context,
             &(rp_argsort_call){2, length, length, 0, 4, NULL, positions, less_at_random, &length});
  for (int64_t i = 0; i < 2 * length; i++)
    CHECK(positions[i] >= 0 && positions[i] < length && seen[positions[i]]++ == i / length);
  free(positions);
  free(seen);
}

static void test_sort_without_memory(int64_t count) {
  enum { LENGTH = 30000 };
  uint32_t *keys = zeros(LENGTH, 4), *positions = zeros(count, 4);
  for (int64_t i = 0; i < LENGTH; i++) keys[i] = (uint32_t)patterned_key(6, i);
  int64_t limit = 0;
  do {
    allocations_left = limit++;
    context.is_stopped = 0;
    rp_argsort(&context, &(rp_argsort_call){1, LENGTH, count, 4, 4, keys, positions});
    CHECK(live_bytes == 0);
  } while (context.is_stopped);
  CHECK(limit > 2);
  allocations_left = -1;
  free(keys);
  free(positions);
}

enum { FORWARD, INVERSE, REAL_FORWARD, REAL_INVERSE };

// Part 0 or 1 of element k of a signal. Signals are numbered through the columns of each row.
static double element(const rp_fft_call *call, bool is_output, int64_t signal, int64_t k,
                      int part) {
  bool is_real = call->type == (is_output ? REAL_INVERSE : REAL_FORWARD);
  if (is_real && part) return 0;
  int64_t length = is_real || call->type < REAL_FORWARD ? call->length : call->length / 2 + 1;
  int64_t i = (signal / call->columns * length + k) * call->columns + signal % call->columns;
  if (!is_real) i = 2 * i + part;
  const void *data = is_output ? call->out : call->in;
  return call->float_bytes == 4 ? ((const float *)data)[i] : ((const double *)data)[i];
}

static void *random_plane(int64_t count, int64_t float_bytes) {
  void *plane = zeros(count, float_bytes);
  for (int64_t i = 0; i < count; i++) {
    double value = (double)(int64_t)next_random() * 0x1p-63;
    if (float_bytes == 4) ((float *)plane)[i] = (float)value;
    else ((double *)plane)[i] = value;
  }
  return plane;
}

static int64_t in_length(const rp_fft_call *call) {
  return call->type == REAL_INVERSE ? call->length / 2 + 1 : call->length;
}

static int64_t out_length(const rp_fft_call *call) {
  return call->type == REAL_FORWARD ? call->length / 2 + 1 : call->length;
}

static rp_fft_call new_call(int64_t type, int64_t rows, int64_t length, int64_t columns,
                            int64_t float_bytes) {
  rp_fft_call call = {type, rows, length, float_bytes, .columns = columns};
  int64_t signals = rows * columns;
  call.in = random_plane(signals * in_length(&call) * (type == REAL_FORWARD ? 1 : 2), float_bytes);
  call.out =
      random_plane(signals * out_length(&call) * (type == REAL_INVERSE ? 1 : 2), float_bytes);
  return call;
}

static void free_call(rp_fft_call call) {
  free((void *)call.in);
  free(call.out);
}

// How far output k is from its definition, relative to a typical output. `circle` holds the cosines
// and sines of the length's angles.
static double fft_error(const rp_fft_call *call, const long double *circle, int64_t row,
                        int64_t k) {
  int64_t n = call->length;
  bool is_inverse = call->type == INVERSE || call->type == REAL_INVERSE;
  long double real = 0, imag = 0;
  for (int64_t j = 0; j < n; j++) {
    bool is_mirrored = j >= in_length(call);
    int64_t at = is_mirrored ? n - j : j, angle = j * k % n;
    long double x = element(call, false, row, at, 0);
    long double y = element(call, false, row, at, 1) * (is_mirrored ? -1 : 1);
    long double cosine = circle[2 * angle], sine = circle[2 * angle + 1] * (is_inverse ? 1 : -1);
    real += x * cosine - y * sine;
    imag += x * sine + y * cosine;
  }
  long double scale = is_inverse ? (long double)n : 1;
  real -= scale * element(call, true, row, k, 0);
  imag = call->type == REAL_INVERSE ? 0 : imag - scale * element(call, true, row, k, 1);
  return (double)(hypotl(real, imag) / sqrtl((long double)n));
}

// Runs a call, and again with the widest vectors, which must give the same bits.
static void run_fft_each_way(const rp_fft_call *call) {
  rp_fft(&context, call);
  if (!rp_host_supports(RP_ISA_AVX512)) return;
  rp_fft_call wide = *call;
  int64_t count =
      call->rows * call->columns * out_length(call) * (call->type == REAL_INVERSE ? 1 : 2);
  wide.vector_bytes = 64;
  wide.out = random_plane(count, call->float_bytes);
  rp_fft(&context, &wide);
  CHECK_MESSAGE(!memcmp(call->out, wide.out, (size_t)(count * call->float_bytes)),
                "type %d, %d x %d x %d", (int)call->type, (int)call->rows, (int)call->length,
                (int)call->columns);
  free(wide.out);
}

static void test_fft_of_columns(int64_t rows, int64_t length, int64_t columns) {
  long double *circle = zeros(2 * length, sizeof *circle), turn = 8 * atanl(1);
  for (int64_t k = 0; k < length; k++) {
    circle[2 * k] = cosl(turn * (long double)k / (long double)length);
    circle[2 * k + 1] = sinl(turn * (long double)k / (long double)length);
  }
  for (int variant = 0; variant < (columns > 1 ? 4 : 8); variant++) {
    rp_fft_call call = new_call(variant / 2, rows, length, columns, variant % 2 ? 8 : 4);
    run_fft_each_way(&call);
    int64_t count = rows * columns * out_length(&call),
            samples = rp_min(count, 20 + 40000 / length);
    double bound = 16 * (variant % 2 ? 0x1p-53 : 0x1p-24);
    for (int64_t i = 0; i < samples; i++) {
      int64_t at = samples == count || i == 0 ? i
                   : i == 1                   ? count - 1
                                              : (int64_t)(next_random() % (uint64_t)count);
      double error = fft_error(&call, circle, at / out_length(&call), at % out_length(&call));
      if (!CHECK_MESSAGE(error < bound, "type %d, %d x %d, element %d: %g over %g", variant / 2,
                         (int)rows, (int)length, (int)at, error, bound))
        break;
    }
    free_call(call);
  }
  free(circle);
  drop_tables();
}

static void test_fft(int64_t rows, int64_t length) {
  test_fft_of_columns(rows, length, 1);
  test_fft_of_columns(2, length, rows + 1);
}

static void test_fft_ignores_schedule(int64_t rows, int64_t length) {
  rp_fft_call call = new_call(REAL_FORWARD, rows, length, 1, 4), again = call;
  int64_t count = 2 * rows * out_length(&call);
  again.out = zeros(count, 4);
  rp_fft(&context, &call);
  task_size += 1000;
  context.threads += 60;
  size_t made = tables_made;
  rp_fft(&context, &again);
  CHECK(tables_made == made);
  task_size -= 1000;
  context.threads -= 60;
  drop_tables();
  CHECK(memcmp(call.out, again.out, (size_t)count * 4) == 0);
  free(again.out);
  free_call(call);
}

// The last row is of negative zeros, whose signs show a needless multiplication.
static void test_fft_row_alone(int64_t length) {
  enum { ROWS = 9 };
  for (int variant = 0; variant < 8; variant++) {
    int64_t bytes = variant % 2 ? 8 : 4;
    rp_fft_call all = new_call(variant / 2, ROWS, length, 1, bytes);
    int64_t in_bytes = in_length(&all) * (all.type == REAL_FORWARD ? 1 : 2) * bytes;
    int64_t out_bytes = out_length(&all) * (all.type == REAL_INVERSE ? 1 : 2) * bytes;
    char *last = (char *)all.in + (ROWS - 1) * in_bytes;
    for (int64_t i = 0; i < in_bytes; i++) last[i] = (char)((i + 1) % bytes ? 0 : 0x80);
    run_fft_each_way(&all);
    rp_fft_call room = new_call(all.type, 1, length, 1, bytes), one = room;
    for (int64_t row = 2; row < ROWS; row += 6) {
      one.in = (const char *)all.in + row * in_bytes;
      run_fft_each_way(&one);
      CHECK_MESSAGE(!memcmp(one.out, (char *)all.out + row * out_bytes, (size_t)out_bytes),
                    "variant %d, length %d, row %d", variant, (int)length, (int)row);
    }
    free_call(all);
    free_call(room);
  }
  drop_tables();
}

static void test_fft_without_memory(int64_t type, int64_t length) {
  rp_fft_call call = new_call(type, 1, length, 1, 4);
  int64_t limit = 0;
  do {
    allocations_left = limit++;
    context.is_stopped = 0;
    rp_fft(&context, &call);
    drop_tables();
    CHECK(live_bytes == 0);
  } while (context.is_stopped);
  CHECK(limit > 2);
  allocations_left = -1;
  free_call(call);
}

int main(void) {
  static const int64_t sort_lengths[] = {1,  2,  7,   8,   9,    16,   17,   32,  33,
                                         64, 97, 201, 600, 2048, 2049, 4097, 9001};
  for (size_t i = 0; i < RP_COUNT_OF(sort_lengths); i++) {
    int64_t length = sort_lengths[i];
    for (int variant = 0; variant < 3 * KEY_PATTERNS; variant++) {
      int64_t counts[] = {length, 1, rp_min(length, 40)}, key_bytes = INT64_C(4) * (variant % 3);
      for (size_t c = 0; c < RP_COUNT_OF(counts); c++)
        test_sort(length, counts[c], key_bytes, variant / 3);
    }
    test_inconsistent_order(length);
  }
  for (int pattern = 0; pattern < KEY_PATTERNS; pattern++) {
    context.threads = 1 + pattern % 3 * 7;
    test_sort(50001, 50001, 4 + pattern / 2 % 2 * 4, pattern);
    test_sort(50001, pattern % 2 ? 3000 : 20000, 8 - pattern / 2 % 2 * 4, pattern);
    test_sort(50001, 5, 4, pattern);
  }
  test_sort(30000, 30000, 0, 1);
  test_inconsistent_order(21000);
  test_sort_without_memory(30000);
  test_sort_without_memory(3000);

  for (int64_t length = 1; length <= 66; length++) test_fft(1 + length * 5 % 37, length);
  static const int64_t fft_lengths[] = {127,  131,  254,  256,  262,  381,   512,   1000,
                                        1001, 2018, 4099, 8192, 8258, 16129, 30030, 65536};
  for (size_t i = 0; i < RP_COUNT_OF(fft_lengths); i++) {
    test_fft(1, fft_lengths[i]);
    if (fft_lengths[i] >= 10000) continue;
    test_fft(9, fft_lengths[i]);
    test_fft_row_alone(fft_lengths[i]);
  }
  table_limit = 0;
  test_fft(1, 1009);
  test_fft(2, 8258);
  table_limit = RP_COUNT_OF(tables);
  test_fft_ignores_schedule(37, 100);
  test_fft_ignores_schedule(2, 20014);
  for (int64_t type = FORWARD; type <= REAL_INVERSE; type++) {
    test_fft_without_memory(type, 1009);
    test_fft_without_memory(type, 2018);
  }
  CHECK(live_bytes == 0);
  return check_exit_status();
}
