// Merges loop nests. Nests over one shape become one nest, with several outputs or as a
// matmul's epilogue. On a GPU, which is not tiled, nests that depend on each other only within a
// row become one kernel, which gives each row a block of threads.
#include "ir/reduction.h"
#include "plan/passes.h"
#include "plan/tuning.h"

typedef struct {
  rp_step *step;
  size_t position;
  bool is_pinned; // It cannot move to a later position.
} group;

typedef struct {
  group *producer;
  group *last_reader; // Of every element, in the block `reader_block`.
  const rp_block *reader_block;
  bool leaves_nest, leaves_kernel;
} value_state;

struct rp_group_tables {
  value_state *values;
};

typedef struct {
  rp_plan *plan;
  const rp_block *block;
  value_state *values;
  RP_LIST(group *) order; // With gaps where a group has moved on.
} grouper;

static group *producer_of(const grouper *self, const rp_value *value) {
  bool is_local = rp_placement_of(self->plan, value)->region == self->block->region;
  return is_local ? self->values[value->id].producer : NULL;
}

static size_t fewer(size_t a, size_t b) { return a < b ? a : b; }

// The most leading dimensions that a nest can treat as rows.
static size_t row_rank_limit(const rp_nest *nest) {
  size_t limit = nest->shape.count;
  rp_dims reduced = nest->reduction ? nest->reduction->attrs->dimensions : (rp_dims){0};
  for (size_t i = 0; i < reduced.count; i++) limit = fewer(limit, (size_t)reduced.at[i]);
  return limit;
}

static bool reduce_alike(const rp_node *a, const rp_node *b) {
  return rp_dims_equal(a->attrs->dimensions, b->attrs->dimensions) &&
         rp_lane_dimension(a) == rp_lane_dimension(b);
}

// Whether a reduction's loop order also suits an element-wise result of its operand's shape.
static bool reads_contiguously(const rp_node *reduce) {
  enum { SHORTEST_RUN = 8 };
  rp_dims shape = reduce->operands.at[0]->type.shape;
  int64_t last = (int64_t)shape.count - 1;
  if (last < 0 || shape.at[last] < SHORTEST_RUN) return false;
  return rp_lane_dimension(reduce) == (rp_dims_has(reduce->attrs->dimensions, last) ? last : -1);
}

static bool have_same_points(const rp_nest *target, const rp_nest *added) {
  const rp_prefix *a = target->prefix, *b = added->prefix;
  if (a && a->kind != RP_PREFIX_OF_POINTS) a = NULL;
  if (a && b ? a->dimension != b->dimension || a->length != b->length : a != b) return false;
  return rp_dims_equal(target->shape, added->shape);
}

static bool can_share_loops(const rp_nest *target, const rp_nest *added) {
  if (!have_same_points(target, added) || target->roots.count >= RP_MAX_NEST_ROOTS ||
      target->op_count + added->op_count > RP_MAX_NEST_OPS)
    return false;
  if (target->reduction && added->reduction)
    return reduce_alike(target->reduction, added->reduction);
  if (added->reduction) return !target->matmul && reads_contiguously(added->reduction);
  return !target->reduction || reads_contiguously(target->reduction);
}

static rp_read *find_read(const rp_nest *nest, const rp_value *value) {
  for (size_t i = 0; i < nest->reads.count; i++)
    if (nest->reads.at[i].value == value) return &nest->reads.at[i];
  return NULL;
}

// Whether `added` can become part of the kernel's last nest.
static bool can_join_nest(const grouper *self, const rp_step *kernel, const rp_nest *added) {
  const rp_nest *target = kernel->nests.at[kernel->nests.count - 1];
  if (!can_share_loops(target, added) || target->reads.count > RP_MAX_COMPARED_READS ||
      row_rank_limit(added) < kernel->row_rank)
    return false;

  bool reads_target = false;
  size_t streams = 0;
  for (size_t i = 0; i < target->reads.count; i++)
    streams += target->reads.at[i].is_flat &&
               rp_placement_of(self->plan, target->reads.at[i].value)->nest != target;
  for (size_t i = 0; i < added->reads.count; i++) {
    rp_read read = added->reads.at[i];
    const rp_placement *placement = rp_placement_of(self->plan, read.value);
    if (placement->nest == target) {
      reads_target = true;
      if (read.value->node->op == RP_OP_REDUCE || read.aligned_rank < added->shape.count)
        return false;
    } else if (placement->step == kernel && read.aligned_rank < kernel->row_rank) {
      return false;
    } else {
      streams += read.is_flat && !find_read(target, read.value);
    }
  }
  return streams <= RP_MAX_NEST_READS && (reads_target || !target->matmul);
}

// The row rank at which `added` can follow the kernel's nests, or 0.
static size_t shared_row_rank(const grouper *self, const rp_step *kernel, const rp_nest *added) {
  const rp_nest *first = kernel->nests.at[0];
  if (first->matmul || kernel->nests.count >= RP_MAX_KERNEL_NESTS) return 0;
  size_t rank = kernel->row_rank ? kernel->row_rank : row_rank_limit(first);
  rank = fewer(rank, row_rank_limit(added));
  bool reads_kernel = false;
  for (size_t i = 0; i < added->reads.count; i++) {
    if (rp_placement_of(self->plan, added->reads.at[i].value)->step != kernel) continue;
    rank = fewer(rank, added->reads.at[i].aligned_rank);
    reads_kernel = true;
  }
  if (!reads_kernel) return 0;

  int64_t rows = rp_dims_product((rp_dims){first->shape.at, rank});
  int64_t elements = rp_dims_product(first->shape) / rows;
  int64_t added_elements = rp_dims_product(added->shape) / rows;
  // One value a row is computed by one thread, which only a long row pays for.
  int64_t ops = added->op_count + RP_OPS_PER_FUNCTION * added->function_count;
  if (added_elements == 1 && ops * RP_ROW_ELEMENTS_PER_OP > elements) return 0;
  bool is_good = rows >= RP_MIN_ROWS && elements >= RP_MIN_ROW_ELEMENTS &&
                 rp_max(elements, added_elements) <= RP_MAX_ROW_ELEMENTS;
  return is_good ? rank : 0;
}

static void append_group(grouper *self, group *appended) {
  appended->position = self->order.count;
  RP_PUSH(self->plan->arena, self->order, appended);
}

// Gives `target` a position at which the added nest's other inputs are ready, if there is one.
static bool bring_together(grouper *self, group *target, const rp_nest *added) {
  bool is_ready = true;
  for (size_t i = 0; i < added->reads.count; i++) {
    const group *producer = producer_of(self, added->reads.at[i].value);
    is_ready &= !producer || producer->position <= target->position;
  }
  if (is_ready) return true;
  if (target->is_pinned) return false;
  self->order.at[target->position] = NULL;
  append_group(self, target);
  return true;
}

static void join_nest(grouper *self, rp_nest *target, const rp_nest *added) {
  rp_arena *arena = self->plan->arena;
  RP_PUSH(arena, target->roots, added->roots.at[0]);
  if (!target->reduction) target->reduction = added->reduction;
  target->op_count += added->op_count;
  target->function_count += added->function_count;
  for (size_t i = 0; i < added->reads.count; i++) {
    rp_read read = added->reads.at[i], *earlier = find_read(target, read.value);
    if (!earlier) {
      RP_PUSH(arena, target->reads, read);
      continue;
    }
    earlier->aligned_rank = fewer(earlier->aligned_rank, read.aligned_rank);
    earlier->is_flat &= read.is_flat;
  }
}

static bool try_merge(grouper *self, group *target, rp_nest *added, bool by_rows) {
  if (!target || target->step->kind != RP_STEP_KERNEL) return false;
  rp_step *kernel = target->step;
  if (rp_crosses_barrier(self->plan, kernel->node, added->roots.at[0])) return false;
  size_t row_rank = by_rows ? shared_row_rank(self, kernel, added) : 0;
  if (by_rows ? !row_rank : !can_join_nest(self, kernel, added)) return false;
  if (!bring_together(self, target, added)) return false;

  if (by_rows) {
    kernel->row_rank = row_rank;
    RP_PUSH(self->plan->arena, kernel->nests, added);
  } else {
    join_nest(self, kernel->nests.at[kernel->nests.count - 1], added);
  }
  rp_values results = added->roots.at[0]->results;
  for (size_t k = 0; k < results.count; k++) {
    rp_placement *placement = rp_placement_of(self->plan, results.at[k]);
    placement->step = kernel;
    placement->nest = kernel->nests.at[kernel->nests.count - 1];
  }
  return true;
}

// Whether a nest sweeps through the value, so that another which does would share its traffic. A
// reduction may take one of a few interleaved parts, as of a complex number, or each element
// for a few results. In a loop, it may take a tile of something larger.
static bool is_swept(const grouper *self, const rp_nest *nest, rp_read read) {
  enum { MOST_PARTS = 4 };
  int64_t count = rp_type_count(read.value->type), points = rp_dims_product(nest->shape);
  bool may_be_sliced = rp_placement_of(self->plan, read.value)->region != self->block->region;
  return read.is_flat || (nest->reduction && (may_be_sliced || count / MOST_PARTS <= points) &&
                          points / MOST_PARTS <= count);
}

// Merges a nest into a producer's kernel, or else into one that reads the same data.
static group *find_target(grouper *self, rp_nest *added) {
  if (added->matmul || added->reads.count > RP_MAX_COMPARED_READS) return NULL;
  // The latest producer need not move, which would keep its inputs live for longer.
  group *latest = NULL;
  for (size_t i = 0; i < added->reads.count; i++) {
    group *producer = producer_of(self, added->reads.at[i].value);
    if (producer && (!latest || producer->position > latest->position)) latest = producer;
  }
  if (try_merge(self, latest, added, false)) return latest;
  for (int by_rows = 0; by_rows <= self->plan->module->is_for_gpu; by_rows++)
    for (size_t i = 0; i < added->reads.count; i++) {
      group *producer = producer_of(self, added->reads.at[i].value);
      if (try_merge(self, producer, added, by_rows)) return producer;
    }
  for (size_t i = 0; i < added->reads.count; i++) {
    const value_state *value = &self->values[added->reads.at[i].value->id];
    group *sibling = value->reader_block == self->block ? value->last_reader : NULL;
    if (sibling && is_swept(self, added, added->reads.at[i]) &&
        self->order.count - sibling->position <= RP_MAX_SIBLING_DISTANCE &&
        try_merge(self, sibling, added, false))
      return sibling;
  }
  return NULL;
}

static void add_step(grouper *self, rp_step *step) {
  bool is_kernel = step->kind == RP_STEP_KERNEL;
  group *target = is_kernel ? find_target(self, step->nests.at[0]) : NULL;
  if (!target) {
    target = RP_NEW(self->plan->arena, group);
    target->step = step;
    append_group(self, target);
  }
  const rp_reads *reads = rp_read_list(step, 0);
  for (size_t i = 0; i < reads->count; i++) {
    const rp_value *value = reads->at[i].value;
    group *producer = producer_of(self, value);
    if (producer && producer != target) producer->is_pinned = true;
    if (!is_kernel) continue;
    if (is_swept(self, step->nests.at[0], reads->at[i])) {
      self->values[value->id].last_reader = target;
      self->values[value->id].reader_block = self->block;
    }
    // Taking a part of something larger must not slip past an in-place update of the whole.
    if (rp_type_count(value->type) / 2 >= rp_dims_product(step->nests.at[0]->shape) &&
        !step->nests.at[0]->matmul)
      target->is_pinned = true;
  }
  for (size_t k = 0; k < step->node->results.count; k++)
    self->values[step->node->results.at[k]->id].producer = target;
}

static void note_escapes(grouper *self, const rp_step *step) {
  for (size_t list = 0; list < rp_read_list_count(step); list++) {
    const rp_reads *reads = rp_read_list(step, list);
    for (size_t i = 0; i < reads->count; i++) {
      const rp_placement *placement = rp_placement_of(self->plan, reads->at[i].value);
      value_state *value = &self->values[reads->at[i].value->id];
      if (placement->region != self->block->region) continue;
      if (placement->step != step) value->leaves_kernel = true;
      else if (placement->nest != step->nests.at[list]) value->leaves_nest = true;
    }
  }
}

// A value that only its own kernel reads needs no buffer. Copies exist to be read from outside.
static void shrink_homes(grouper *self, const rp_step *kernel) {
  for (size_t n = 0; n < kernel->nests.count; n++) {
    const rp_nest *nest = kernel->nests.at[n];
    for (size_t r = 0; r < nest->roots.count; r++) {
      const rp_node *root = nest->roots.at[r];
      for (size_t k = 0; root->op != RP_OP_COPY && k < root->results.count; k++) {
        const value_state *value = &self->values[root->results.at[k]->id];
        if (value->leaves_kernel) continue;
        rp_placement_of(self->plan, root->results.at[k])->home =
            value->leaves_nest ? RP_HOME_ROW : RP_HOME_NEST;
      }
    }
  }
}

void rp_group_block(rp_plan *plan, rp_block *block, rp_group_tables **tables) {
  if (!*tables) {
    *tables = RP_NEW(plan->arena, rp_group_tables);
    (*tables)->values = RP_NEW_ARRAY(plan->arena, value_state, plan->module->value_count);
  }
  grouper self = {plan, block, (*tables)->values};
  for (size_t s = 0; s < block->steps.count; s++) add_step(&self, block->steps.at[s]);

  block->steps.count = 0;
  for (size_t s = 0; s < self.order.count; s++)
    if (self.order.at[s]) RP_PUSH(plan->arena, block->steps, self.order.at[s]->step);
  for (size_t s = 0; s < block->steps.count; s++) note_escapes(&self, block->steps.at[s]);
  for (size_t s = 0; s < block->steps.count; s++) shrink_homes(&self, block->steps.at[s]);
}
