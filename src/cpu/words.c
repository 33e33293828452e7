#include "cpu/words.h"

enum { WORD_BYTES = 4, UNSUPPORTED = -1 };

// Instructions for a vector of words, and for a vector of widened elements.
enum { BOOL_LOAD_OPS = 2, EQUAL_OPS = 3, LESS_OPS = 4, SELECT_OPS = 4, SHIFT_OPS = 2 };
enum { SIGNED_SHIFT_OPS = 4, BYTE_PRODUCT_OPS = 6, WIDE_OPS = 2, WIDE_STORE_OPS = 4 };

static int packed_variable(const rp_vector_loops *loops) {
  return loops->lane_variable >= 0 ? loops->lane_variable : loops->strip_variable;
}

static bool varies(const rp_vector_loops *loops, const rp_expr *expr) {
  return expr->depends & (rp_variable_bit(packed_variable(loops)) | RP_VOLATILE);
}

static bool is_contiguous(const rp_vector_loops *loops, rp_index index) {
  return rp_index_scale(index, packed_variable(loops)) == 1 &&
         rp_index_is_linear_in(index, packed_variable(loops));
}

static bool fills_field(rp_element element, int bytes) {
  return element == RP_I1 || rp_element_bits(element) == 8 * bytes;
}

// Whether it is made of range tests, whose answers are the same for a whole strip.
static bool is_range_test(const rp_expr *expr) {
  while (expr->kind == RP_EXPR_OP && expr->op.op == RP_OP_AND &&
         expr->operands[1]->kind == RP_EXPR_IN_RANGE)
    expr = expr->operands[0];
  return expr->kind == RP_EXPR_IN_RANGE;
}

static int shift_cost(const rp_expr *expr, int bytes) {
  const rp_expr *count = expr->operands[1];
  if (count->kind != RP_EXPR_CONSTANT || (uint64_t)count->number >= 8U * (unsigned)bytes)
    return UNSUPPORTED;
  return expr->op.op == RP_OP_SHIFT_RIGHT_ARITHMETIC ? SIGNED_SHIFT_OPS : SHIFT_OPS;
}

static int op_cost(const rp_expr *expr, int bytes) {
  rp_element from = expr->op.operand, to = expr->op.result;
  if (!fills_field(from, bytes) || !fills_field(to, bytes)) return UNSUPPORTED;
  if (expr->op.op == RP_OP_SELECT) return is_range_test(expr->operands[0]) ? 0 : SELECT_OPS;
  if (expr->op.op == RP_OP_BITCAST_CONVERT && from != RP_I1 && to != RP_I1) return 0;
  if (rp_is_float(from) || rp_is_float(to)) return UNSUPPORTED;
  switch (expr->op.op) {
  case RP_OP_ADD:
  case RP_OP_AND:
  case RP_OP_MAXIMUM:
  case RP_OP_MINIMUM:
  case RP_OP_NEGATE:
  case RP_OP_NOT:
  case RP_OP_OR:
  case RP_OP_SUBTRACT:
  case RP_OP_XOR: return 1;
  case RP_OP_ABS: return 2;
  case RP_OP_CONVERT: return to == RP_I1;
  case RP_OP_MULTIPLY: return bytes == 1 ? BYTE_PRODUCT_OPS : 1;
  case RP_OP_COMPARE: {
    int64_t direction = expr->op.attrs->compare.direction;
    return direction == RP_EQ || direction == RP_NE ? EQUAL_OPS : LESS_OPS;
  }
  case RP_OP_SHIFT_LEFT:
  case RP_OP_SHIFT_RIGHT_ARITHMETIC:
  case RP_OP_SHIFT_RIGHT_LOGICAL: return shift_cost(expr, bytes);
  default: return UNSUPPORTED;
  }
}

static int word_cost(const rp_vector_loops *loops, const rp_expr *expr, int bytes) {
  switch (expr->kind) {
  case RP_EXPR_VARIABLE: return 0;
  case RP_EXPR_IN_RANGE:
  case RP_EXPR_PLACEHOLDER: // A running value. Only a loop without those has an interior.
    return (expr->kind == RP_EXPR_PLACEHOLDER) == (loops->kernel->accumulators.count > 0)
               ? 0
               : UNSUPPORTED;
  case RP_EXPR_OP: return op_cost(expr, bytes);
  case RP_EXPR_LOAD:
    if (expr->depends & RP_VOLATILE || !is_contiguous(loops, expr->index) ||
        rp_element_bytes(expr->element) != bytes || !fills_field(expr->element, bytes))
      return UNSUPPORTED;
    return expr->element == RP_I1 ? BOOL_LOAD_OPS : 1;
  default: return UNSUPPORTED;
  }
}

// What happens at each point, without what starts from the totals.
static rp_exprs exprs_of_points(const rp_vector_loops *loops) {
  const rp_kernel *kernel = loops->kernel;
  if (!kernel->accumulators.count) return loops->exprs;
  rp_exprs roots = {0};
  for (size_t i = 0; i < kernel->accumulators.count; i++)
    RP_PUSH(kernel->body->graph.arena, roots, kernel->accumulators.at[i].next);
  return rp_reachable(&kernel->body->graph, roots);
}

// The size of the elements that the kernel makes, or zero if it cannot be packed.
static int made_bytes(const rp_kernel *kernel) {
  if (!kernel->accumulators.count)
    return kernel->stores.count ? rp_element_bytes(kernel->stores.at[0].value->element) : 0;
  if (!kernel->is_order_free || kernel->stores.count || kernel->prefix_length) return 0;
  int bytes = rp_element_bytes(kernel->accumulators.at[0].next->element);
  for (size_t i = 0; i < kernel->accumulators.count; i++) {
    const rp_expr *next = kernel->accumulators.at[i].next;
    if (rp_element_bytes(next->element) != bytes || !(next->depends & RP_VOLATILE)) return 0;
  }
  return bytes;
}

int rp_choose_packing(const rp_vector_loops *loops) {
  const rp_kernel *kernel = loops->kernel;
  int bytes = made_bytes(kernel), packing = bytes ? WORD_BYTES / bytes : 1;
  if (packing < 2 || kernel->guard || loops->lanes == 1 ||
      kernel->variables.at[packed_variable(loops)].size < (int64_t)loops->lanes * packing)
    return 1;
  int64_t packed_ops = 0, wide_ops = 0;
  for (size_t i = 0; i < kernel->stores.count; i++) {
    rp_element element = kernel->stores.at[i].value->element;
    if (rp_element_bytes(element) != bytes || !fills_field(element, bytes) ||
        !is_contiguous(loops, kernel->stores.at[i].index))
      return 1;
    packed_ops++;
    wide_ops += WIDE_STORE_OPS;
  }
  rp_exprs exprs = exprs_of_points(loops);
  for (size_t i = 0; i < exprs.count; i++) {
    const rp_expr *expr = exprs.at[i];
    if (!varies(loops, expr)) continue;
    int cost = word_cost(loops, expr, bytes);
    if (cost == UNSUPPORTED) return 1;
    packed_ops += cost;
    wide_ops += rp_min(cost, WIDE_OPS);
  }
  return packed_ops < wide_ops * packing ? packing : 1;
}

bool rp_can_emit_words(const rp_emitter *emitter, const rp_vector_loops *loops) {
  if (loops->packing < 2) return false;
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *expr = loops->exprs.at[i];
    if (expr->kind == RP_EXPR_IN_RANGE && varies(loops, expr) &&
        !(emitter->answers && emitter->answers[expr->id]))
      return false;
  }
  return true;
}

// A field is one element's bits in a word. That of a bool is 0 or 1.
typedef struct {
  rp_emitter *emitter;
  rp_loop *f;
  rp_loop_type type;
  int bits;              // Of a field.
  uint32_t ones, filled; // The lowest bit of each field, and all of the first.
  rp_ref *words;         // By expression id. Zero where all elements are the same.
} word_emitter;

static rp_ref apply(const word_emitter *self, rp_loop_op op, rp_ref x, rp_ref y) {
  return rp_loop_binary(self->f, op, x, y);
}

static rp_ref with(const word_emitter *self, rp_loop_op op, rp_ref x, uint32_t constant) {
  return apply(self, op, x, rp_loop_constant(self->f, rp_loop_type_of(self->f, x), constant));
}

static rp_ref on_fields(const word_emitter *self, rp_loop_op op, rp_ref x, rp_ref y) {
  return rp_loop_fields(self->f, op, self->bits, x, y);
}

static rp_ref repeated(const word_emitter *self, uint32_t field) {
  return rp_loop_constant(self->f, self->type, (uint64_t)(field & self->filled) * self->ones);
}

static rp_ref word_of(const word_emitter *self, const rp_expr *expr) {
  if (self->words[expr->id]) return self->words[expr->id];
  rp_ref x = rp_loop_convert(self->f, rp_emit(self->emitter, expr), RP_LOOP_I32);
  x = with(self, RP_LOOP_MUL, with(self, RP_LOOP_AND, x, self->filled), self->ones);
  return rp_loop_splat(self->f, x, self->type.lanes);
}

static rp_ref negated(const word_emitter *self, rp_ref x) {
  return on_fields(self, RP_LOOP_SUB, repeated(self, 0), x);
}

static rp_ref is_nonzero(const word_emitter *self, rp_ref x) {
  return on_fields(self, RP_LOOP_UMIN, x, repeated(self, 1));
}

static rp_ref greater_of(const word_emitter *self, rp_element element, rp_ref x, rp_ref y) {
  return on_fields(self, rp_is_signed(element) ? RP_LOOP_MAX : RP_LOOP_UMAX, x, y);
}

// x < y where their maximum is not x.
static rp_ref compare(const word_emitter *self, rp_element_op op, rp_ref x, rp_ref y) {
  int64_t direction = op.attrs->compare.direction;
  if (direction == RP_LT || direction == RP_GE) y = greater_of(self, op.operand, x, y);
  if (direction == RP_GT || direction == RP_LE) x = greater_of(self, op.operand, x, y);
  rp_ref differ = is_nonzero(self, apply(self, RP_LOOP_XOR, x, y));
  bool is_strict = direction == RP_NE || direction == RP_LT || direction == RP_GT;
  return is_strict ? differ : with(self, RP_LOOP_XOR, differ, self->ones);
}

static rp_ref choose(const word_emitter *self, const rp_expr *select) {
  rp_ref test = self->words[select->operands[0]->id];
  rp_ref x = word_of(self, select->operands[1]), y = word_of(self, select->operands[2]);
  if (!test) return rp_loop_select(self->f, rp_emit(self->emitter, select->operands[0]), x, y);
  rp_ref change = apply(self, RP_LOOP_AND, apply(self, RP_LOOP_XOR, x, y), negated(self, test));
  return apply(self, RP_LOOP_XOR, y, change);
}

// x86 has no product of bytes, so the even ones and the odd take one of 16 bits each.
static rp_ref multiply(const word_emitter *self, rp_ref x, rp_ref y) {
  const uint32_t even_bytes = 0x00ff00ff;
  rp_ref even = rp_loop_fields(self->f, RP_LOOP_MUL, 16, x, y);
  if (self->bits == 16) return even;
  rp_ref odd = rp_loop_fields(self->f, RP_LOOP_MUL, 16, with(self, RP_LOOP_SHR, x, 8),
                              with(self, RP_LOOP_AND, y, ~even_bytes));
  return apply(self, RP_LOOP_OR, with(self, RP_LOOP_AND, even, even_bytes), odd);
}

static rp_ref shift(const word_emitter *self, rp_op op, rp_ref x, uint32_t count) {
  uint32_t kept = (self->filled >> count) * self->ones;
  if (op == RP_OP_SHIFT_LEFT)
    return with(self, RP_LOOP_SHL, with(self, RP_LOOP_AND, x, kept), count);
  x = with(self, RP_LOOP_AND, with(self, RP_LOOP_SHR, x, count), kept);
  if (op == RP_OP_SHIFT_RIGHT_LOGICAL) return x;
  rp_ref sign = repeated(self, 1U << (self->bits - 1) >> count);
  return on_fields(self, RP_LOOP_SUB, apply(self, RP_LOOP_XOR, x, sign), sign);
}

static rp_ref emit_op(const word_emitter *self, const rp_expr *expr) {
  rp_element_op op = expr->op;
  if (op.op == RP_OP_SELECT) return choose(self, expr);
  const rp_expr *last = expr->operands[expr->operand_count - 1];
  rp_ref x = word_of(self, expr->operands[0]), y = word_of(self, last);
  bool is_bool = op.operand == RP_I1, is_signed = rp_is_signed(op.operand);
  switch (op.op) {
  case RP_OP_AND: return apply(self, RP_LOOP_AND, x, y);
  case RP_OP_OR: return apply(self, RP_LOOP_OR, x, y);
  case RP_OP_XOR: return apply(self, RP_LOOP_XOR, x, y);
  case RP_OP_NOT: return with(self, RP_LOOP_XOR, x, is_bool ? self->ones : UINT32_MAX);
  case RP_OP_ADD: return on_fields(self, is_bool ? RP_LOOP_UMAX : RP_LOOP_ADD, x, y);
  case RP_OP_SUBTRACT: return on_fields(self, RP_LOOP_SUB, x, y);
  case RP_OP_NEGATE: return negated(self, x);
  case RP_OP_ABS: return is_signed ? greater_of(self, op.operand, x, negated(self, x)) : x;
  case RP_OP_MULTIPLY: return multiply(self, x, y);
  case RP_OP_MAXIMUM: return greater_of(self, op.operand, x, y);
  case RP_OP_MINIMUM: return on_fields(self, is_signed ? RP_LOOP_MIN : RP_LOOP_UMIN, x, y);
  case RP_OP_COMPARE: return compare(self, op, x, y);
  case RP_OP_SHIFT_LEFT:
  case RP_OP_SHIFT_RIGHT_ARITHMETIC:
  case RP_OP_SHIFT_RIGHT_LOGICAL: return shift(self, op.op, x, (uint32_t)last->number);
  default: return op.result == RP_I1 && !is_bool ? is_nonzero(self, x) : x; // Or a bitcast.
  }
}

// An index counts elements, and the access is to words.
static rp_loop_access word_access(const word_emitter *self, const rp_address *address,
                                  rp_element element, rp_index index) {
  return rp_without_index(self->f, rp_emit_access(self->emitter, address, element, index),
                          rp_element_bytes(element));
}

static rp_ref emit_load(const word_emitter *self, const rp_expr *load) {
  if (load->operand_count && self->emitter->answers[load->operands[0]->id] != RP_IN_RANGE)
    return rp_loop_constant(self->f, self->type, 0);
  rp_ref word = rp_loop_load(self->f, self->type,
                             word_access(self, &load->address, load->element, load->index));
  return load->element == RP_I1 ? is_nonzero(self, word) : word;
}

static word_emitter start(rp_emitter *emitter, const rp_vector_loops *loops) {
  word_emitter self = {emitter, emitter->f, {RP_LOOP_I32, loops->lanes}, 32 / loops->packing};
  self.filled = (1U << self.bits) - 1;
  self.ones = UINT32_MAX / self.filled;
  return self;
}

void rp_emit_words(rp_emitter *emitter, const rp_vector_loops *loops, rp_ref *running) {
  const rp_kernel *kernel = loops->kernel;
  word_emitter self = start(emitter, loops);
  self.words = RP_NEW_ARRAY(emitter->graph->arena, rp_ref, emitter->graph->exprs.count);
  for (size_t i = 0; i < kernel->accumulators.count; i++)
    self.words[kernel->accumulators.at[i].running->id] = running[i];
  rp_exprs exprs = exprs_of_points(loops);
  for (size_t i = 0; i < exprs.count; i++) {
    const rp_expr *expr = exprs.at[i];
    bool reads_words = false;
    for (size_t k = 0; k < expr->operand_count; k++)
      reads_words |= self.words[expr->operands[k]->id] != 0;
    if (expr->kind == RP_EXPR_LOAD && varies(loops, expr))
      self.words[expr->id] = emit_load(&self, expr);
    else if (reads_words) self.words[expr->id] = emit_op(&self, expr);
  }
  for (size_t i = 0; i < kernel->accumulators.count; i++)
    running[i] = word_of(&self, kernel->accumulators.at[i].next);
  // A result may share its slot with an input, so all loads come before all stores.
  const rp_stores *stores = &kernel->stores;
  for (size_t i = 0; i < stores->count; i++)
    self.words[stores->at[i].value->id] = word_of(&self, stores->at[i].value);
  for (size_t i = 0; i < stores->count; i++) {
    const rp_store *store = &stores->at[i];
    rp_loop_store(self.f, self.words[store->value->id],
                  word_access(&self, &store->address, store->value->element, store->index));
  }
}

rp_ref rp_repeat_in_words(rp_emitter *emitter, const rp_vector_loops *loops, uint64_t bits) {
  word_emitter self = start(emitter, loops);
  return repeated(&self, (uint32_t)bits);
}

void rp_unpack_words(rp_loop *f, rp_ref words, rp_element element, rp_ref *vectors) {
  int lanes = rp_loop_type_of(f, words).lanes, bytes = rp_element_bytes(element);
  rp_loop_access access = {rp_loop_scratch(f)};
  rp_loop_store(f, words, access);
  for (int i = 0; i < WORD_BYTES / bytes; i++, access.offset_bytes += (int64_t)lanes * bytes)
    vectors[i] = rp_emit_load(f, element, lanes, access);
}
