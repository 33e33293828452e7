// Shares a sort's rows among threads, or else each row's work.
#include "routines/routines.h"
#include "routines/sort.h"

enum { SHARED_ROW_NS = 100 * 1000 }; // A shorter row's passes are not worth their forks and joins.

static bool is_merged(const rp_argsort_call *call) {
  return !call->keys || call->length > UINT32_MAX;
}

// In place, so from the end.
static void widen_positions(char *positions, int64_t count) {
  for (int64_t i = count; i-- > 0;) {
    uint32_t narrow;
    memcpy(&narrow, positions + i * 4, sizeof narrow);
    memcpy(positions + i * 8, &(uint64_t){narrow}, sizeof(uint64_t));
  }
}

static void sort_row(rp_context *context, const rp_argsort_call *call, int64_t row) {
  if (is_merged(call)) {
    rp_merge_sort(context, call, row);
    return;
  }
  const void *keys = (const char *)call->keys + row * call->length * call->key_bytes;
  if (!call->position_bytes) {
    void *sorted = (char *)call->positions + row * call->length * call->key_bytes;
    if (call->key_bytes == 4) rp_sort_values_u32(context, keys, call->length, sorted);
    else rp_sort_values_u64(context, keys, call->length, sorted);
    return;
  }
  void *positions = (char *)call->positions + row * call->count * call->position_bytes;
  if (call->key_bytes == 4) rp_sort_keys_u32(context, keys, call->length, call->count, positions);
  else rp_sort_keys_u64(context, keys, call->length, call->count, positions);
  if (call->position_bytes == 8) widen_positions(positions, call->count);
}

typedef struct {
  rp_context *context;
  const rp_argsort_call *call;
} sort_job;

static void sort_rows(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const sort_job *job = closure;
  for (int64_t row = begin; row < end && !job->context->is_stopped; row++)
    sort_row(job->context, job->call, row);
}

static int64_t row_cost_ns(const rp_argsort_call *call) {
  if (is_merged(call)) return rp_saturating_multiply(call->length, 50);
  return rp_min(5 * call->length, call->length / 3 + 16 * call->count);
}

void rp_argsort(rp_context *context, const rp_argsort_call *call) {
  if (call->rows <= 0 || call->count <= 0) return;
  sort_job job = {context, call};
  int64_t row_ns = row_cost_ns(call), rows = call->rows;
  // Rows that would leave threads idle are shared one at a time.
  if (row_ns >= SHARED_ROW_NS && rows < 4 * context->threads) rows -= rows % context->threads;
  if (rows)
    context->routine_for(context, sort_rows, &job, rows, rp_saturating_multiply(rows, row_ns));
  sort_rows(&job, rows, call->rows, NULL);
}
