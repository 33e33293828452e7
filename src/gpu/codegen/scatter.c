// Scatters. Updates that cannot collide run at once, and a few that can run in order. Of many that
// overwrite, the last is elected to store. Many that combine go through compare-and-swap, in an
// order that may differ from one run to the next.
#include "gpu/codegen/builder.h"
#include "ir/analysis.h"

static bool is_old_element(const rp_expr *expr, const rp_store *store) {
  return expr->kind == RP_EXPR_LOAD && expr->depends & RP_VOLATILE &&
         expr->address.slot == store->address.slot;
}

// A store that would put back what it loaded must not happen, since another thread may have written
// there in between. Returns what is left to store, and when; null for never and for always.
static const rp_expr *changed_value(const rp_store *store, const rp_expr **guard) {
  const rp_expr *value = store->value;
  bool is_guarded = value->kind == RP_EXPR_OP && value->op.op == RP_OP_SELECT &&
                    is_old_element(value->operands[2], store);
  *guard = is_guarded ? value->operands[0] : NULL;
  if (is_guarded) value = value->operands[1];
  return is_old_element(value, store) ? NULL : value;
}

static void emit_plain_update(rp_emitter *emitter, const rp_stores *stores) {
  for (int is_storing = 0; is_storing < 2; is_storing++)
    for (size_t i = 0; i < stores->count; i++) {
      const rp_store *store = &stores->at[i];
      const rp_expr *guard, *value = changed_value(store, &guard);
      if (!value) continue;
      rp_ref mask = guard ? rp_emit(emitter, guard) : 0, element = rp_emit(emitter, value);
      if (!is_storing) continue;
      rp_loop_access access =
          rp_emit_access(emitter, &store->address, value->element, store->index);
      access.mask = mask;
      rp_emit_store(emitter->f, value->element, element, access);
    }
}

static rp_ref recast(rp_loop *f, rp_ref x, rp_element from, rp_element to) {
  if (from == to) return x;
  rp_op op = from == RP_I1 || to == RP_I1 ? RP_OP_CONVERT : RP_OP_BITCAST_CONVERT;
  return rp_emit_element_op(f, (rp_element_op){op, NULL, from, to}, &x);
}

// Ends a loop that carries `expected`, once the word at `address` has gone from that to `desired`.
static void swap_or_retry(rp_loop *f, rp_ref address, rp_ref expected, rp_ref desired) {
  rp_loop_kind kind = rp_loop_type_of(f, expected).kind;
  rp_ref arguments[] = {address, rp_loop_convert(f, expected, RP_LOOP_I64),
                        rp_loop_convert(f, desired, RP_LOOP_I64)};
  rp_ref swap = rp_loop_i64(f, kind == RP_LOOP_I64 ? RP_INTRINSIC_SWAP_64 : RP_INTRINSIC_SWAP_32);
  rp_ref found = rp_loop_convert(f, rp_loop_call(f, swap, arguments, 3), kind);
  rp_loop_next(f, expected, found);
  rp_loop_exit_unless(f, rp_loop_binary(f, RP_LOOP_NE, found, expected));
  rp_loop_end(f);
}

// An element narrower than a word is swapped as part of the word that holds it.
static void emit_atomic_update(rp_emitter *emitter, const rp_kernel *kernel, const rp_store *store,
                               const rp_expr *position) {
  rp_loop *f = emitter->f;
  rp_element element = store->value->element;
  int bytes = rp_element_bytes(element);
  rp_element raw = bytes == 1 ? RP_U8 : bytes == 2 ? RP_U16 : bytes == 4 ? RP_U32 : RP_U64;
  rp_loop_type word = {rp_held_kind(raw), 1};
  rp_exprs exprs = rp_kernel_exprs(kernel);
  rp_hoist(emitter, exprs, 0);

  rp_ref offset = rp_with_constant(f, RP_LOOP_MUL, rp_emit(emitter, position), bytes);
  rp_ref within = rp_with_constant(f, RP_LOOP_AND, offset, bytes < 4 ? 3 : 0);
  rp_ref address = rp_loop_binary(f, RP_LOOP_ADD, rp_frame_address(emitter->frame, &store->address),
                                  rp_loop_binary(f, RP_LOOP_SUB, offset, within));
  rp_ref shift = rp_loop_convert(f, rp_with_constant(f, RP_LOOP_MUL, within, 8), word.kind);
  rp_ref ones = rp_loop_constant(f, word, UINT64_MAX >> (64 - 8 * bytes));
  rp_ref guess = rp_loop_load(f, word, (rp_loop_access){.base = address});

  rp_loop_begin(f);
  rp_ref expected = rp_loop_carry(f, guess);
  rp_ref old =
      rp_loop_binary(f, RP_LOOP_AND, rp_loop_binary(f, RP_LOOP_SHR, expected, shift), ones);
  for (size_t i = 0; i < exprs.count; i++)
    if (is_old_element(exprs.at[i], store))
      rp_provide(emitter, exprs.at[i], recast(f, old, raw, element));
  rp_ref change =
      rp_loop_binary(f, RP_LOOP_XOR, old, recast(f, rp_emit(emitter, store->value), element, raw));
  rp_ref desired =
      rp_loop_binary(f, RP_LOOP_XOR, expected, rp_loop_binary(f, RP_LOOP_SHL, change, shift));
  swap_or_retry(f, address, expected, desired);
}

enum { CLEAR, BID, STORE, ELECTION_LAUNCHES };

// Each element has a word in the workspace, for the greatest number of a thread that would store
// there. Threads that can collide are in one batch, so their numbers are in their updates' order.
static void emit_election(rp_gpu_builder *k, rp_emitter *emitter, const rp_kernel *kernel,
                          const rp_expr *position, rp_ref number, rp_element bid_element) {
  rp_loop *f = k->f;
  int bytes = rp_element_bytes(bid_element);
  rp_loop_type word = {rp_held_kind(bid_element), 1};
  rp_address bids;
  rp_workspace(k->lowerer,
               rp_saturating_multiply(rp_type_count(k->node->results.at[0]->type), bytes), &bids,
               1);
  rp_loop_access best = {.base = rp_times_plus(f, rp_emit(emitter, position), bytes,
                                               rp_frame_address(k->frame, &bids))};
  const rp_expr *guard;
  changed_value(&kernel->stores.at[0], &guard);
  rp_ref stores = guard ? rp_emit(emitter, guard) : rp_emit_constant(f, RP_I1, 1, 1);
  rp_ref bid = rp_loop_convert(f, number, word.kind);
  for (int phase = CLEAR; phase < ELECTION_LAUNCHES; phase++) {
    rp_ref acts = rp_loop_binary(
        f, RP_LOOP_AND, stores,
        rp_with_constant(f, RP_LOOP_EQ, rp_loop_parameter(f, RP_KERNEL_FIRST_NUMBER), phase));
    if (!rp_when(f, acts)) continue;
    rp_ref seen = phase == CLEAR ? 0 : rp_loop_load(f, word, best);
    if (phase == CLEAR) {
      rp_loop_store(f, rp_loop_constant(f, word, 0), best);
    } else if (phase == BID) {
      rp_loop_begin(f);
      seen = rp_loop_carry(f, seen);
      swap_or_retry(f, best.base, seen, rp_loop_binary(f, RP_LOOP_UMAX, seen, bid));
    } else {
      rp_ref has_won = rp_loop_binary(f, RP_LOOP_EQ, seen, bid);
      rp_when(f, has_won);
      emit_plain_update(emitter, &kernel->stores);
      rp_end_when(f, has_won);
    }
    rp_end_when(f, acts);
  }
}

// Whether what is stored does not depend on what was there, and all results are stored together.
static bool only_overwrites(const rp_stores *stores) {
  const rp_expr *first_guard = NULL;
  for (size_t i = 0; i < stores->count; i++) {
    const rp_expr *guard, *value = changed_value(&stores->at[i], &guard);
    if (i == 0) first_guard = guard;
    if (!value || guard != first_guard ||
        (value->depends | (guard ? guard->depends : 0)) & RP_VOLATILE)
      return false;
  }
  return true;
}

// Whether each result is a sum of its own, as the parts of a complex number are.
static bool only_adds(const rp_stores *stores) {
  for (size_t i = 0; i < stores->count; i++) {
    const rp_store *store = &stores->at[i];
    const rp_expr *guard, *sum = changed_value(store, &guard);
    if (!sum || sum->kind != RP_EXPR_OP || sum->op.op != RP_OP_ADD ||
        rp_element_bits(sum->element) < 8 || (guard && guard->depends & RP_VOLATILE))
      return false;
    for (int k = 0; k < 2; k++)
      if (sum->operands[k]->depends & RP_VOLATILE && !is_old_element(sum->operands[k], store))
        return false;
  }
  return true;
}

// Whether two updates can meet at different points of their windows.
static bool windows_may_overlap(const rp_node *node) {
  const rp_indexing *indexing = &node->attrs->indexing;
  rp_dims target = node->results.at[0]->type.shape;
  rp_dims updates = node->operands.at[node->results.count + 1]->type.shape;
  for (int64_t d = 0, window = 0; d < (int64_t)target.count; d++) {
    if (rp_dims_has(indexing->collapsed_dims, d) || rp_dims_has(indexing->operand_batching_dims, d))
      continue;
    int64_t size = updates.at[indexing->window_dims.at[window++]];
    if (size > 1 && size < target.at[d] && rp_dims_has(indexing->index_map, d)) return true;
  }
  return false;
}

typedef enum { AT_ONCE, BY_ELECTION, ATOMICALLY, IN_A_LOOP, LAUNCH_BY_LAUNCH } strategy;

static strategy choose_strategy(const rp_node *node, const rp_kernel *kernel, int64_t updates) {
  if (updates == 1 || node->attrs->indexing.is_unique) return AT_ONCE;
  if (updates > RP_GPU_ORDERED_UPDATES && only_overwrites(&kernel->stores)) return BY_ELECTION;
  if (updates > RP_GPU_ORDERED_UPDATES && only_adds(&kernel->stores)) return ATOMICALLY;
  rp_element element = node->results.at[0]->type.element;
  bool commutes = rp_combiner_op(node->regions[0]) != RP_OP_NONE;
  if (kernel->stores.count == 1 && (element == RP_I1 || rp_element_bits(element) >= 8) &&
      updates > (commutes ? RP_GPU_ORDERED_COMMUTING_UPDATES : RP_GPU_ORDERED_UPDATES))
    return ATOMICALLY;
  return windows_may_overlap(node) ? LAUNCH_BY_LAUNCH : IN_A_LOOP;
}

static void emit_in_block(rp_gpu_builder *k, const rp_node *node, const rp_kernel *kernel) {
  rp_loop *f = k->f;
  rp_roles in_turn = node->attrs->indexing.is_unique ? 0 : RP_ROLES(ORDERED);
  rp_roles spread = (RP_ROLES(FREE) | RP_ROLES(ORDERED)) & ~in_turn;
  rp_ref turns = rp_loop_i64(f, rp_count_points(kernel, in_turn));
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), turns, 1, NULL, 0);
  rp_turns each = rp_begin_turns(k, rp_count_points(kernel, spread));
  rp_emitter *emitter = rp_emitter_new(k->frame, &kernel->body->graph);
  rp_bind_point(emitter, kernel, in_turn, loop.position);
  rp_bind_point(emitter, kernel, spread, each.number);
  emit_plain_update(emitter, &kernel->stores);
  rp_end_turns(&each);
  if (loop.is_loop && windows_may_overlap(node)) rp_barrier(k);
  rp_counted_end(&loop, NULL, 0);
}

int64_t rp_scatter_points(const rp_node *node) {
  const rp_indexing *indexing = &node->attrs->indexing;
  rp_dims updates = node->operands.at[node->results.count + 1]->type.shape;
  int64_t at_once = 1, turns = 1;
  for (int64_t d = 0, index = 0; d < (int64_t)updates.count; d++) {
    bool is_window = rp_dims_has(indexing->window_dims, d);
    if (!is_window) index += index == indexing->index_vector_dim;
    bool is_batch = !is_window && rp_dims_has(indexing->index_batching_dims, index++);
    *(is_window || is_batch || indexing->is_unique ? &at_once : &turns) *= updates.at[d];
  }
  return turns == 1 ? at_once
                    : rp_saturating_multiply(turns, rp_round_up(at_once, RP_GPU_BLOCK_THREADS));
}

void rp_gpu_run_scatter(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel) {
  if (!kernel->stores.count) return;
  rp_gpu_builder *small = rp_small_step(self, node, rp_scatter_points(node));
  if (small) {
    emit_in_block(small, node, kernel);
    return;
  }
  int64_t updates = rp_count_points(kernel, RP_ROLES(ORDERED));
  strategy how = choose_strategy(node, kernel, updates);
  rp_roles spread = RP_ROLES(FREE) | (how < IN_A_LOOP ? RP_ROLES(ORDERED) : 0);
  const rp_expr *position = rp_expr_index(&kernel->body->graph, RP_I64, kernel->stores.at[0].index);

  rp_ref number, is_active;
  int64_t points = rp_count_points(kernel, spread);
  rp_gpu_builder *k = rp_begin_spread(self, node, points, &number, &is_active);
  rp_loop *f = k->f;
  rp_when(f, is_active);
  rp_emitter *emitter = rp_emitter_new(k->frame, &kernel->body->graph);
  rp_bind_point(emitter, kernel, spread, number);
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0),
                                     rp_loop_i64(f, how == IN_A_LOOP ? updates : 1), 1, NULL, 0);
  if (!(spread & RP_ROLES(ORDERED)))
    rp_bind_point(emitter, kernel, RP_ROLES(ORDERED),
                  how == IN_A_LOOP ? loop.position : rp_loop_parameter(f, RP_KERNEL_FIRST_NUMBER));
  if (how == ATOMICALLY)
    for (size_t i = 0; i < kernel->stores.count; i++)
      emit_atomic_update(emitter, kernel, &kernel->stores.at[i], position);
  else if (how == BY_ELECTION)
    emit_election(k, emitter, kernel, position, number, points > UINT32_MAX ? RP_U64 : RP_U32);
  else emit_plain_update(emitter, &kernel->stores);
  rp_counted_end(&loop, NULL, 0);
  rp_end_when(f, is_active);

  rp_gpu_command launch = rp_end_kernel(k);
  if (how == LAUNCH_BY_LAUNCH) launch.count = updates;
  if (how == BY_ELECTION) launch.count = ELECTION_LAUNCHES;
  rp_add_command(self, launch);
}
