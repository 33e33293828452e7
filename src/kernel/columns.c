#include "kernel/columns.h"

bool rp_splits_rows(const rp_address *address, rp_element element, int64_t length, int lanes,
                    int vector_bytes) {
  int64_t bytes = rp_element_bytes(element);
  // Without a shuffle of any two vectors, longer rows do better lane by lane.
  int longest = vector_bytes == 64 ? (int)rp_min(2L * lanes, RP_LONGEST_SPLIT_ROW) : lanes / 2 + 2;
  // The last row must be there whole, even if only its first column is wanted.
  return bytes >= 4 && lanes >= 4 && length >= 2 && length <= longest && address->slot &&
         address->slot->size_bytes % (length * bytes) == 0;
}

int64_t rp_splitting_ops(int64_t length, int vector_bytes) {
  int halvings = __builtin_ctzll((uint64_t)length);
  int shuffle_ops = vector_bytes == 32 ? 2 : 1; // AVX2 has no shuffle of any two vectors.
  return length * (1 + shuffle_ops * (halvings + (length >> halvings) - 1));
}

static bool holds(const rp_loaded_rows *rows, rp_strided column, rp_loop_access start) {
  return rows->vectors[0] && rows->start.base == start.base && rows->start.index == start.index &&
         rows->start.offset_bytes == start.offset_bytes && rows->column.stride == column.stride &&
         rows->column.element == column.element && rows->column.lanes == column.lanes;
}

static const rp_loaded_rows *load_rows(rp_loop *f, rp_row_cache *cache, rp_strided column,
                                       rp_loop_access start, uint32_t depth) {
  for (size_t i = 0; i < RP_REMEMBERED_ROWS; i++)
    if (holds(&cache->at[i], column, start)) return &cache->at[i];
  rp_loaded_rows *rows = &cache->at[cache->count++ % RP_REMEMBERED_ROWS];
  *rows = (rp_loaded_rows){start, column, depth};
  for (int i = 0; i < column.stride; i++) {
    rows->vectors[i] = rp_emit_load(f, column.element, column.lanes, start);
    start.offset_bytes += (int64_t)column.lanes * rp_element_bytes(column.element);
  }
  return rows;
}

// Equal shuffles are one instruction, so the columns share those that halve the rows.
rp_ref rp_load_column(rp_loop *f, rp_row_cache *cache, rp_strided vector, rp_loop_access start,
                      int column, uint32_t depth) {
  rp_ref vectors[RP_LONGEST_SPLIT_ROW];
  memcpy(vectors, load_rows(f, cache, vector, start, depth)->vectors, sizeof vectors);
  int lanes = vector.lanes, length = (int)vector.stride, picks[RP_MAX_LANES];
  for (; length % 2 == 0; length /= 2, column /= 2) {
    for (int i = 0; i < lanes; i++) picks[i] = 2 * i + column % 2;
    for (int i = 0; i < length; i += 2)
      vectors[i / 2] = rp_loop_shuffle(f, vectors[i], vectors[i + 1], picks);
  }
  for (int part = 1; part < length; part++) {
    for (int i = 0; i < lanes; i++) {
      int at = i * length + column;
      if (at / lanes == part) picks[i] = lanes + at % lanes;
      else picks[i] = at / lanes > part ? -1 : part == 1 ? at : i;
    }
    vectors[0] = rp_loop_shuffle(f, vectors[0], vectors[part], picks);
  }
  return vectors[0];
}

void rp_forget_rows(rp_row_cache *cache, uint32_t depth) {
  for (size_t i = 0; i < RP_REMEMBERED_ROWS; i++)
    if (cache->at[i].depth > depth) cache->at[i].vectors[0] = 0;
}
