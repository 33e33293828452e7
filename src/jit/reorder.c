// Orders the instructions in the straight-line blocks of loops, in two passes.
//
// A block that holds more values than there are registers computes each when it is first needed,
// if that leaves fewer to spill.
//
// A processor looks ahead only as far as its queues reach, and one long chain of dependent
// instructions fills them. So where the next instruction would wait for an operand, a later one
// that would not goes first, as long as there are registers to spare. Otherwise the order stays.
#include "jit/select.h"

enum {
  ISSUE_WIDTH = 4, // Time counts in the slots of a processor this wide.
  FEWEST_INSTS = 16,
  // These bound the search for an instruction to move, which keeps the pass linear.
  MAX_DISTANCE = 512,
  MAX_CANDIDATES = 12,
  // Only what leads a chain this long is worth a register. A loop's counter stays at its end.
  LEAST_HEIGHT = 6 * ISSUE_WIDTH,
};

// An instruction of the block, or a value from outside of it.
typedef struct {
  uint32_t arrival; // Of its operands; once it is placed, of its result.
  uint32_t height;  // The longest chain from the block's start to it, or from it to the end.
  uint32_t uses_left;
  uint32_t counted_in; // For a value from outside: the last block that used it.
  uint32_t first_use;  // A list of `next_use`, each a position times RP_INST_ARGS plus an argument.
  uint32_t next_use[RP_INST_ARGS];
  rp_ref last_store;           // Before it.
  int16_t live[RP_BANK_COUNT]; // Just before it, in the original order.
  uint8_t waiting, latency, bank;
  bool is_placed;
} node;

typedef struct rp_reorderer {
  rp_machine *m;
  const rp_inst *insts;
  node *nodes;
  rp_ref *places; // The new position of each instruction.
  uint64_t *ready;
  size_t capacity;
  RP_LIST(rp_ref) stack, order;

  rp_ref first, end, oldest; // The block, and the first of it that has no place yet.
  uint32_t block;
  int live[RP_BANK_COUNT], spare[RP_BANK_COUNT];
} reorderer;

// In cycles, typical of current processors. Loads run ahead by themselves.
static int latency_of(const rp_inst *inst) {
  switch (inst->op) {
  case RP_LOOP_LOAD:
  case RP_LOOP_STORE:
  case RP_LOOP_PREFETCH:
  case RP_LOOP_BITCAST: return 0;
  case RP_LOOP_FDIV:
  case RP_LOOP_SDIV:
  case RP_LOOP_UDIV: return 13;
  case RP_LOOP_SQRT: return 18;
  case RP_LOOP_FMA:
  case RP_LOOP_MUL:
  case RP_LOOP_DOT:
  case RP_LOOP_CONVERT: return rp_is_general(inst) ? 2 : 4;
  default: return rp_is_general(inst) ? 1 : rp_inst_is(inst, RP_INST_COMPARES) ? 4 : 2;
  }
}

static uint32_t later(uint32_t x, uint32_t y) { return x > y ? x : y; }

// Whether an ideal order would save much of the time that issuing in this order takes.
static bool has_avoidable_stalls(reorderer *r) {
  uint32_t clock = 0, longest = 0;
  for (rp_ref at = r->first; at < r->end; at++) {
    uint32_t depth = 0, latency = ISSUE_WIDTH * (uint32_t)latency_of(&r->insts[at]);
    for (int k = 0; k < RP_INST_ARGS; k++) {
      rp_ref arg = r->insts[at].args[k];
      if (arg < r->first) continue;
      clock = later(clock, r->nodes[arg].arrival);
      depth = later(depth, r->nodes[arg].height);
    }
    r->nodes[at] = (node){clock++ + latency, depth + latency, .latency = (uint8_t)latency};
    longest = later(longest, depth + latency);
  }
  return 4 * (uint64_t)clock > 5 * (uint64_t)later(longest, 2 * (r->end - r->first));
}

static rp_bank bank_of(const reorderer *r, const rp_inst *inst) {
  if (rp_is_general(inst)) return RP_GENERAL;
  bool is_predicate = rp_kind_is_mask(inst->kind) && r->m->backend->banks[RP_PREDICATE];
  return is_predicate ? RP_PREDICATE : RP_VECTOR;
}

// Counts the registers that the values from outside take. Literals can be loaded again.
static void count_outsider(reorderer *r, rp_ref value, int *literals) {
  const rp_inst *inst = &r->insts[value];
  if (r->nodes[value].counted_in == r->block) return;
  r->nodes[value].counted_in = r->block;
  if (!rp_inst_is(inst, RP_INST_LITERAL)) r->spare[bank_of(r, inst)]--;
  else *literals += bank_of(r, inst) == RP_VECTOR;
}

// Links each value to its uses, and finds the registers that the original order leaves.
static void survey(reorderer *r) {
  const rp_backend *backend = r->m->backend;
  int literals = 0, live[RP_BANK_COUNT] = {0}, peak[RP_BANK_COUNT] = {0};
  for (int bank = 0; bank < RP_BANK_COUNT; bank++)
    r->spare[bank] = __builtin_popcountll(backend->banks[bank]);
  rp_ref last_store = 0;
  for (rp_ref at = r->first; at < r->end; at++) {
    const rp_inst *inst = &r->insts[at];
    node *n = &r->nodes[at];
    *n = (node){.uses_left = inst->uses, .latency = n->latency, .bank = (uint8_t)bank_of(r, inst)};
    if (inst->op == RP_LOOP_LOAD) n->last_store = last_store;
    if (inst->op == RP_LOOP_STORE) last_store = at;
    for (int bank = 0; bank < RP_BANK_COUNT; bank++)
      n->live[bank] = (int16_t)rp_min(live[bank], INT16_MAX);
    for (int k = 0; k < RP_INST_ARGS; k++) {
      node *operand = &r->nodes[inst->args[k]];
      if (inst->args[k] < r->first) {
        if (inst->args[k]) count_outsider(r, inst->args[k], &literals);
        continue;
      }
      n->waiting++;
      n->next_use[k] = operand->first_use;
      operand->first_use = at * RP_INST_ARGS + (uint32_t)k;
      live[operand->bank] -= --operand->uses_left == 0;
    }
    if (inst->uses && ++live[n->bank] > peak[n->bank]) peak[n->bank] = live[n->bank];
  }
  for (int bank = 0; bank < RP_BANK_COUNT; bank++) r->spare[bank] -= peak[bank];
  r->spare[RP_VECTOR] -= (int)rp_min(literals, backend->literal_registers);

  for (rp_ref at = r->end; at-- > r->first;) {
    node *n = &r->nodes[at];
    n->uses_left = r->insts[at].uses;
    for (uint32_t use = n->first_use; use;) {
      const node *user = &r->nodes[use / RP_INST_ARGS];
      n->height = later(n->height, user->height);
      use = user->next_use[use % RP_INST_ARGS];
    }
    n->height += n->latency;
    if (!n->waiting) r->ready[at / 64] |= UINT64_C(1) << at % 64;
  }
}

// Stores lead no chain, so they keep their order, and no load passes one.
static bool may_go_early(const reorderer *r, rp_ref at) {
  const node *n = &r->nodes[at];
  if (n->height < LEAST_HEIGHT || n->last_store >= r->oldest) return false;
  for (int k = 0; k < RP_INST_ARGS; k++) {
    rp_ref arg = r->insts[at].args[k];
    if (arg >= r->first && r->nodes[arg].uses_left == 1 && r->nodes[arg].bank == n->bank)
      return true;
  }
  return r->live[n->bank] - r->nodes[r->oldest].live[n->bank] < r->spare[n->bank];
}

// The first instruction that need not wait, or else the one that waits least.
static rp_ref choose(const reorderer *r, uint32_t clock) {
  rp_ref best = r->oldest, end = (rp_ref)rp_min(r->end, r->oldest + MAX_DISTANCE);
  int candidates = 0;
  for (rp_ref word = best / 64; word * 64 < end; word++)
    for (uint64_t bits = r->ready[word]; bits; bits &= bits - 1) {
      if (r->nodes[best].arrival <= clock || candidates++ == MAX_CANDIDATES) return best;
      rp_ref at = word * 64 + (rp_ref)__builtin_ctzll(bits);
      if (r->nodes[at].arrival < r->nodes[best].arrival && may_go_early(r, at)) best = at;
    }
  return best;
}

static void place(reorderer *r, rp_ref at, uint32_t clock) {
  node *n = &r->nodes[at];
  n->is_placed = true;
  r->ready[at / 64] &= ~(UINT64_C(1) << at % 64);
  r->live[n->bank] += n->uses_left != 0;
  for (int k = 0; k < RP_INST_ARGS; k++) {
    rp_ref arg = r->insts[at].args[k];
    if (arg >= r->first) r->live[r->nodes[arg].bank] -= --r->nodes[arg].uses_left == 0;
  }
  for (uint32_t use = n->first_use; use;) {
    rp_ref user_at = use / RP_INST_ARGS;
    node *user = &r->nodes[user_at];
    user->arrival = later(user->arrival, clock + n->latency);
    if (--user->waiting == 0) r->ready[user_at / 64] |= UINT64_C(1) << user_at % 64;
    use = user->next_use[use % RP_INST_ARGS];
  }
  while (r->oldest < r->end && r->nodes[r->oldest].is_placed) r->oldest++;
}

static bool hide_latency(reorderer *r) {
  if (!has_avoidable_stalls(r)) return false;
  r->block++;
  survey(r);
  memset(r->live, 0, sizeof r->live);
  r->oldest = r->first;
  bool has_moved = false;
  uint32_t clock = 0;
  for (rp_ref position = r->first; position < r->end; position++) {
    rp_ref at = choose(r, clock);
    clock = later(clock, r->nodes[at].arrival);
    place(r, at, clock++);
    r->places[at] = position;
    has_moved |= at != position;
  }
  return has_moved;
}

// How many vectors are live beyond the registers, summed over the block. Without an `order` it is
// in its own. What remains in `uses_left` is the uses outside of it.
static int64_t excess_of(reorderer *r, const rp_ref *order) {
  int64_t excess = 0, live = 0, registers = __builtin_popcountll(r->m->backend->banks[RP_VECTOR]);
  for (rp_ref i = 0; i < r->end - r->first; i++) {
    rp_ref at = order ? order[i] : r->first + i;
    const rp_inst *inst = &r->insts[at];
    node *n = &r->nodes[at];
    *n = (node){.uses_left = inst->uses, .bank = (uint8_t)bank_of(r, inst)};
    for (int k = 0; k < RP_INST_ARGS; k++) {
      if (inst->args[k] < r->first) continue;
      node *operand = &r->nodes[inst->args[k]];
      n->height = later(n->height, operand->height + 1);
      live -= --operand->uses_left == 0 && operand->bank == RP_VECTOR;
    }
    live += inst->uses && n->bank == RP_VECTOR;
    excess += rp_max(0, live - registers);
  }
  return excess;
}

// Appends the instruction to the order, after the operands that it lacks, the deepest first.
static void demand(reorderer *r, rp_ref root) {
  if (root < r->first || r->nodes[root].is_placed) return;
  RP_PUSH(r->m->arena, r->stack, root);
  while (r->stack.count) {
    rp_ref at = r->stack.at[r->stack.count - 1], deepest = 0;
    for (int k = 0; k < RP_INST_ARGS; k++) {
      rp_ref arg = r->insts[at].args[k];
      if (arg >= r->first && !r->nodes[arg].is_placed &&
          (!deepest || r->nodes[arg].height > r->nodes[deepest].height))
        deepest = arg;
    }
    if (deepest) {
      RP_PUSH(r->m->arena, r->stack, deepest);
      continue;
    }
    r->nodes[at].is_placed = true;
    RP_PUSH(r->m->arena, r->order, at);
    r->stack.count--;
  }
}

// Effects and the values that leave the block keep their order, and no load passes a store.
static bool relieve_pressure(reorderer *r) {
  int64_t excess = excess_of(r, NULL);
  if (!excess) return false;
  r->order.count = 0;
  for (rp_ref at = r->first, unloaded = at; at < r->end; at++) {
    if (r->insts[at].op == RP_LOOP_STORE) {
      demand(r, r->insts[at].args[RP_ARG_VALUE]);
      for (; unloaded < at; unloaded++)
        if (r->insts[unloaded].op == RP_LOOP_LOAD) demand(r, unloaded);
    }
    if (r->nodes[at].uses_left || !r->insts[at].uses) demand(r, at);
  }
  RP_ASSERT(r->m->arena, r->order.count == r->end - r->first);
  if (4 * excess_of(r, r->order.at) > 3 * excess) return false;
  for (rp_ref i = 0; i < r->order.count; i++) r->places[r->order.at[i]] = r->first + i;
  return true;
}

static reorderer *start(rp_machine *m, const rp_loop_code *code) {
  if (!m->reorderer) m->reorderer = RP_NEW(m->arena, reorderer);
  reorderer *r = m->reorderer;
  r->m = m;
  r->insts = code->insts;
  if (r->capacity < code->count) {
    r->capacity = (size_t)rp_max((int64_t)code->count, 2 * (int64_t)r->capacity);
    r->nodes = RP_NEW_ARRAY(m->arena, node, r->capacity);
    r->places = rp_arena_reserve(m->arena, r->capacity, sizeof *r->places);
    r->ready = RP_NEW_ARRAY(m->arena, uint64_t, r->capacity / 64 + 1);
  }
  for (rp_ref at = 0; at < code->count; at++) r->places[at] = at;
  return r;
}

// `pass` sets the places of a block's instructions, and returns whether any has moved.
static rp_loop_code run_pass(rp_machine *m, rp_loop_code code, bool (*pass)(reorderer *)) {
  reorderer *r = start(m, &code);
  bool has_moved = false;
  int depth = 0;
  r->first = 1;
  for (r->end = 1; r->end < code.count; r->end++) {
    int op = code.insts[r->end].op;
    if (op < RP_LOOP_LOOP) continue;
    if (depth && r->end - r->first >= FEWEST_INSTS) has_moved |= pass(r);
    depth += (op == RP_LOOP_LOOP) - (op == RP_LOOP_END_LOOP);
    r->first = r->end + 1;
  }
  if (!has_moved) return code;

  code.insts = rp_arena_reserve(m->arena, code.count, sizeof *code.insts);
  for (rp_ref at = 0; at < code.count; at++) {
    rp_inst *inst = &code.insts[r->places[at]];
    *inst = r->insts[at];
    for (int k = 0; k < RP_INST_ARGS; k++) inst->args[k] = r->places[inst->args[k]];
  }
  return code;
}

rp_loop_code rp_reorder(rp_machine *m, rp_loop_code code) {
  return run_pass(m, run_pass(m, code, relieve_pressure), hide_latency);
}
