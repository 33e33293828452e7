// Two packers. A sweep through time is quick and often perfect. Placing the largest first comes
// closer otherwise and can use the results' memory, but compares every pair, so it takes only the
// largest few and leaves the rest to the sweep.
#include "plan/memory/pack.h"

#include <stdlib.h>

#include "base/heap.h"
#include "plan/tuning.h"

typedef struct {
  int64_t offset, size_bytes;
  rp_span life;
} item;

typedef struct {
  item item;
  rp_slot *slot;
} temporary;

static int64_t end_of(const item *placed) {
  return rp_saturating_add(placed->offset, rp_aligned_size(placed->size_bytes));
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

// A slot's number breaks ties, as qsort need not.
static int by_size(const void *left, const void *right) {
  const rp_slot *a = ((const temporary *)left)->slot, *b = ((const temporary *)right)->slot;
  int order = compare(b->size_bytes, a->size_bytes);
  if (!order) order = compare(a->life.first, b->life.first);
  return order ? order : compare(a->number, b->number);
}

static int by_start(const void *left, const void *right) {
  const rp_slot *a = ((const temporary *)left)->slot, *b = ((const temporary *)right)->slot;
  return a->life.first != b->life.first ? compare(a->life.first, b->life.first)
                                        : by_size(left, right);
}

typedef struct {
  int64_t offset, end;
} gap;

// The free memory below `top`, by offset.
typedef struct {
  gap at[RP_MAX_GAPS + 1];
  size_t count;
  int64_t top;
} free_list;

static void drop_gap(free_list *gaps, size_t i) {
  memmove(&gaps->at[i], &gaps->at[i + 1], (--gaps->count - i) * sizeof(gap));
}

// The smallest gap that is large enough, or the count.
static size_t best_gap(const free_list *gaps, int64_t size_bytes) {
  size_t best = gaps->count;
  int64_t least = INT64_MAX;
  for (size_t i = 0; i < gaps->count; i++) {
    int64_t room = gaps->at[i].end - gaps->at[i].offset;
    if (room < size_bytes || room >= least) continue;
    least = room;
    best = i;
  }
  return best;
}

static void release(free_list *gaps, gap freed) {
  size_t i = 0;
  while (i < gaps->count && gaps->at[i].end < freed.offset) i++;
  while (i < gaps->count && gaps->at[i].offset <= freed.end) {
    freed = (gap){rp_min(freed.offset, gaps->at[i].offset), rp_max(freed.end, gaps->at[i].end)};
    drop_gap(gaps, i);
  }
  if (freed.end == gaps->top) {
    gaps->top = freed.offset;
    return;
  }
  memmove(&gaps->at[i + 1], &gaps->at[i], (gaps->count++ - i) * sizeof(gap));
  gaps->at[i] = freed;
  if (gaps->count > RP_MAX_GAPS) drop_gap(gaps, best_gap(gaps, 0));
}

// Packs upwards from `base`, and returns the end.
static int64_t sweep(rp_arena *arena, temporary *all, size_t count, int64_t base) {
  qsort(all, count, sizeof *all, by_start);
  free_list gaps;
  gaps.count = 0;
  gaps.top = base;
  rp_heap live = {0};
  int64_t end = base;
  for (uint32_t i = 0; i < count; i++) {
    item *next = &all[i].item;
    while (live.count && live.at[0].key < next->life.first) {
      const item *dead = &all[rp_heap_pop(&live).id].item;
      release(&gaps, (gap){dead->offset, end_of(dead)});
    }
    size_t best = best_gap(&gaps, next->size_bytes);
    int64_t *start = best < gaps.count ? &gaps.at[best].offset : &gaps.top;
    next->offset = *start;
    *start = end_of(next);
    if (best < gaps.count && *start == gaps.at[best].end) drop_gap(&gaps, best);
    end = rp_max(end, gaps.top);
    rp_heap_push(arena, &live, next->life.last, i);
  }
  return end;
}

// Temporaries may borrow a result's memory while it holds nothing. So the packer sees one range of
// addresses: the results that lend, then scratch memory. An empty item that is always live ends
// each result, so that no temporary straddles two.
typedef struct {
  RP_LIST(item) placed; // By offset.
  RP_LIST(temporary) lenders;
  int64_t scratch_offset;
} layout;

static void add_lender(rp_arena *arena, layout *space, const rp_storage *result) {
  item whole = {space->scratch_offset, result->size_bytes, result->slot->life};
  RP_PUSH(arena, space->lenders, (temporary){whole, result->slot});
  bool has_usable_gaps =
      result->lifetimes.count <= RP_MAX_LENDER_LIFETIMES && !result->reserved.last;
  if (!has_usable_gaps) RP_PUSH(arena, space->placed, whole);
  for (size_t i = 0; has_usable_gaps && i < result->lifetimes.count; i++) {
    whole.life = rp_exclusive_span(result->lifetimes.at[i].first, result->lifetimes.at[i].last);
    RP_PUSH(arena, space->placed, whole);
  }
  item boundary = {whole.offset + whole.size_bytes, 0, {0, INT64_MAX}};
  RP_PUSH(arena, space->placed, boundary);
  space->scratch_offset = end_of(&whole);
}

static layout lay_out_lenders(rp_arena *arena, rp_storage_list results) {
  rp_heap largest = {0};
  for (uint32_t i = 0; i < results.count; i++)
    if (results.at[i]->size_bytes >= RP_MIN_BORROWED_BYTES &&
        results.at[i]->size_bytes < INT64_MAX / 4 / RP_MAX_LENDERS)
      rp_heap_push(arena, &largest, -results.at[i]->size_bytes, i);
  layout space = {0};
  while (largest.count && space.lenders.count < RP_MAX_LENDERS)
    add_lender(arena, &space, results.at[rp_heap_pop(&largest).id]);
  return space;
}

// Best fit: into the smallest gap between the items that are live with it, or else above them all.
static void place(rp_arena *arena, layout *space, item *next) {
  int64_t end = next->size_bytes < RP_MIN_BORROWED_BYTES ? space->scratch_offset : 0;
  int64_t least = INT64_MAX;
  for (size_t i = 0; i < space->placed.count; i++) {
    const item *other = &space->placed.at[i];
    if (other->life.last < next->life.first || other->life.first > next->life.last) continue;
    int64_t room = other->offset - end;
    if (room >= next->size_bytes && room < least) {
      least = room;
      next->offset = end;
    }
    end = rp_max(end, rp_aligned_size(rp_saturating_add(other->offset, other->size_bytes)));
  }
  if (least == INT64_MAX) next->offset = end;

  RP_PUSH(arena, space->placed, *next);
  size_t i = space->placed.count - 1;
  for (; i && space->placed.at[i - 1].offset > next->offset; i--)
    space->placed.at[i] = space->placed.at[i - 1];
  space->placed.at[i] = *next;
}

static int64_t pack_largest_first(rp_arena *arena, layout *space, temporary *all, size_t count) {
  qsort(all, count, sizeof *all, by_size);
  size_t largest = (size_t)rp_min((int64_t)count, RP_MAX_PAIRED_SLOTS);
  int64_t end = space->scratch_offset;
  for (size_t i = 0; i < largest; i++) {
    place(arena, space, &all[i].item);
    end = rp_max(end, end_of(&all[i].item));
  }
  return sweep(arena, all + largest, count - largest, end);
}

static void set_address(const layout *space, const temporary *packed) {
  rp_slot *slot = packed->slot;
  int64_t offset = packed->item.offset;
  if (offset >= space->scratch_offset) {
    slot->at = offset - space->scratch_offset;
    return;
  }
  size_t h = space->lenders.count - 1;
  while (space->lenders.at[h].item.offset > offset) h--;
  slot->kind = RP_SLOT_RESULT;
  slot->at = space->lenders.at[h].slot->at;
  slot->offset_bytes = offset - space->lenders.at[h].item.offset;
}

int64_t rp_pack(rp_arena *arena, rp_storage_list temporaries, rp_storage_list results) {
  rp_arena mark = *arena;
  size_t count = temporaries.count;
  temporary *all = RP_NEW_ARRAY(arena, temporary, count);
  for (size_t i = 0; i < count; i++) {
    rp_slot *slot = temporaries.at[i]->slot;
    all[i] = (temporary){{0, slot->size_bytes, slot->life}, slot};
  }
  int64_t total = sweep(arena, all, count, 0);
  for (size_t i = 0; i < count; i++) all[i].slot->at = all[i].item.offset;

  if (total >= RP_MIN_SAVED_BYTES) {
    layout space = lay_out_lenders(arena, results);
    int64_t end = pack_largest_first(arena, &space, all, count);
    if (end < INT64_MAX && end - space.scratch_offset < total) {
      total = end - space.scratch_offset;
      for (size_t i = 0; i < count; i++) set_address(&space, &all[i]);
    }
  }
  rp_arena_rewind(arena, &mark);
  return total;
}
