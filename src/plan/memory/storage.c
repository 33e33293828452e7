#include "plan/memory/storage.h"

#include "base/abi.h"

rp_storage *rp_storage_new(rp_arena *arena, int64_t size_bytes, const rp_value *content) {
  rp_storage *storage = RP_NEW(arena, rp_storage);
  *storage = (rp_storage){.size_bytes = size_bytes, .content = content, .result = -1};
  return storage;
}

rp_storage *rp_storage_root(rp_storage *storage) {
  while (storage->merged_into) {
    if (storage->merged_into->merged_into) storage->merged_into = storage->merged_into->merged_into;
    storage = storage->merged_into;
  }
  return storage;
}

// The position of the latest lifetime that starts at or before `time`.
static size_t position_at(const rp_storage *storage, int64_t time) {
  size_t low = 0, high = storage->lifetimes.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (storage->lifetimes.at[middle].first > time) low = middle + 1;
    else high = middle;
  }
  return low;
}

static bool conflicts(const rp_storage *storage, rp_lifetime lifetime) {
  for (size_t i = position_at(storage, lifetime.last);
       i < storage->lifetimes.count && storage->lifetimes.at[i].last >= lifetime.first; i++)
    if (storage->lifetimes.at[i].content != lifetime.content) return true;
  return false;
}

bool rp_storage_is_live(const rp_storage *root, int64_t time) {
  return conflicts(root, (rp_lifetime){time, time, NULL});
}

void rp_storage_occupy(rp_arena *arena, rp_storage *root, rp_lifetime lifetime) {
  size_t begin = position_at(root, lifetime.last), end = begin, count = root->lifetimes.count;
  for (; end < count && root->lifetimes.at[end].last >= lifetime.first; end++) {
    lifetime.first = rp_min(lifetime.first, root->lifetimes.at[end].first);
    lifetime.last = rp_max(lifetime.last, root->lifetimes.at[end].last);
  }
  RP_PUSH(arena, root->lifetimes, lifetime);
  rp_lifetime *at = root->lifetimes.at;
  memmove(at + begin + 1, at + end, (count - end) * sizeof *at);
  at[begin] = lifetime;
  root->lifetimes.count = begin + 1 + count - end;
}

static bool may_merge(const rp_storage *a, const rp_storage *b) {
  if (a->size_bytes != b->size_bytes || (a->given && b->given) ||
      (a->result >= 0 && b->result >= 0))
    return false;
  if (a->given || b->given) {
    bool has_result = a->result >= 0 || b->result >= 0;
    if (has_result ? !a->is_donated && !b->is_donated : !a->content || a->content != b->content)
      return false;
  }
  for (size_t i = 0; i < b->lifetimes.count; i++)
    if (conflicts(a, b->lifetimes.at[i])) return false;
  return true;
}

bool rp_storage_merge(rp_arena *arena, rp_storage *a, rp_storage *b) {
  a = rp_storage_root(a);
  b = rp_storage_root(b);
  if (a == b) return true;
  if (a->lifetimes.count < b->lifetimes.count) {
    rp_storage *larger = b;
    b = a;
    a = larger;
  }
  if (!may_merge(a, b)) return false;

  for (size_t i = 0; i < b->lifetimes.count; i++) rp_storage_occupy(arena, a, b->lifetimes.at[i]);
  if (a->content != b->content) a->content = NULL;
  if (b->given) a->given = b->given;
  a->is_donated |= b->is_donated;
  a->result = rp_max(a->result, b->result);
  b->merged_into = a;
  return true;
}

rp_span rp_storage_life(const rp_storage *root) {
  rp_span life = rp_exclusive_span(root->lifetimes.at[root->lifetimes.count - 1].first,
                                   root->lifetimes.at[0].last);
  if (!root->reserved.last) return life;
  return (rp_span){rp_min(life.first, root->reserved.first),
                   rp_max(life.last, root->reserved.last)};
}

int64_t rp_aligned_size(int64_t size_bytes) {
  return rp_saturating_multiply(rp_ceil_div(size_bytes, RP_BUFFER_ALIGNMENT), RP_BUFFER_ALIGNMENT);
}
