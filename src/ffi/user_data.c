#include "ffi/user_data.h"

#include <stdatomic.h>

#include "base/memory.h"

typedef struct item {
  struct item *next;
  int64_t type_id;
  void *data;
  rp_ffi_deleter *deleter;
} item;

struct rp_user_data {
  atomic_size_t references;
  rp_user_data *parent;
  _Atomic(item *) items; // Only ever grows, at the front.
};

rp_user_data *rp_user_data_create(rp_user_data *parent) {
  rp_user_data *set = rp_malloc(sizeof *set);
  if (!set) return NULL;
  atomic_init(&set->references, 1);
  atomic_init(&set->items, NULL);
  set->parent = rp_user_data_retain(parent);
  return set;
}

rp_user_data *rp_user_data_retain(rp_user_data *set) {
  if (set) atomic_fetch_add(&set->references, 1);
  return set;
}

void rp_user_data_release(void *data) {
  rp_user_data *set = data;
  if (!set || atomic_fetch_sub(&set->references, 1) > 1) return;
  for (item *at = atomic_load(&set->items), *next; at; at = next) {
    next = at->next;
    if (at->deleter) at->deleter(at->data);
    rp_free(at);
  }
  rp_user_data_release(set->parent);
  rp_free(set);
}

static const item *find(const item *at, int64_t type_id) {
  while (at && at->type_id != type_id) at = at->next;
  return at;
}

rp_status rp_user_data_add(rp_user_data *set, int64_t type_id, void *data,
                           rp_ffi_deleter *deleter) {
  if (!type_id)
    return rp_error(RP_INVALID_ARGUMENT, "user data has the type id 0: register its type first");
  item *fresh = rp_malloc(sizeof *fresh);
  if (!fresh) return rp_out_of_memory();
  *fresh = (item){atomic_load(&set->items), type_id, data, deleter};
  while (!find(fresh->next, type_id))
    if (atomic_compare_exchange_weak(&set->items, &fresh->next, fresh)) return RP_OK;
  rp_free(fresh);
  return rp_error(RP_ALREADY_EXISTS, "the execution context already has user data of %s",
                  rp_ffi_describe_type(type_id).text);
}

bool rp_user_data_get(rp_user_data *set, int64_t type_id, void **out) {
  const item *found = NULL;
  for (; set && !found; set = set->parent) found = find(atomic_load(&set->items), type_id);
  if (found) *out = found->data;
  return found != NULL;
}

rp_status rp_user_data_find(rp_user_data *set, int64_t type_id, void **out) {
  if (rp_user_data_get(set, type_id, out)) return RP_OK;
  return rp_error(RP_NOT_FOUND, "the execution context has no user data of %s",
                  rp_ffi_describe_type(type_id).text);
}
