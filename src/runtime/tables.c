#include "runtime/tables.h"

#include "base/memory.h"
#include "runtime/allocator.h"
#include "runtime/tuning.h"

typedef struct rp_kept_table {
  struct rp_kept_table *next;
  int64_t key;
  void *memory;
  size_t size_bytes;
} kept_table;

static atomic_size_t kept_bytes;

static const void *find(const kept_table *table, int64_t key) {
  while (table && table->key != key) table = table->next;
  return table ? table->memory : NULL;
}

const void *rp_tables_find(rp_tables *tables, int64_t key) { return find(*tables, key); }

bool rp_tables_keep(rp_tables *tables, int64_t key, void *memory, size_t size_bytes) {
  bool has_room = atomic_fetch_add(&kept_bytes, size_bytes) + size_bytes <= RP_KEPT_TABLE_BYTES;
  kept_table *table = has_room ? rp_malloc(sizeof *table) : NULL;
  if (table) {
    *table = (kept_table){*tables, key, memory, size_bytes};
    while (!find(table->next, key))
      if (atomic_compare_exchange_weak(tables, &table->next, table)) return true;
  }
  rp_free(table);
  atomic_fetch_sub(&kept_bytes, size_bytes);
  return false;
}

void rp_tables_destroy(rp_tables *tables) {
  for (kept_table *table = atomic_exchange(tables, NULL), *next; table; table = next) {
    next = table->next;
    atomic_fetch_sub(&kept_bytes, table->size_bytes);
    rp_deallocate(table->memory, table->size_bytes);
    rp_free(table);
  }
}
