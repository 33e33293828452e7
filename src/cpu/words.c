#include "cpu/words.h"

enum { WORD_BYTES = 4, UNSUPPORTED = -1 };

// Instructions for a vector of words, and for a vector of widened elements.
enum { BOOL_LOAD_OPS = 4, ADD_OPS = 6, EQUAL_OPS = 5, LESS_OPS = 8, SELECT_OPS = 7, SHIFT_OPS = 2 };
enum { WIDE_OPS = 2, WIDE_STORE_OPS = 4 };

static bool varies(const rp_vector_loops *loops, const rp_expr *expr) {
  return expr->depends & (rp_variable_bit(loops->strip_variable) | RP_VOLATILE);
}

static bool is_contiguous(const rp_vector_loops *loops, rp_index index) {
  return rp_index_scale(index, loops->strip_variable) == 1 &&
         rp_index_is_linear_in(index, loops->strip_variable);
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

static int op_cost(const rp_expr *expr, int bytes) {
  rp_element from = expr->op.operand, to = expr->op.result;
  if (!fills_field(from, bytes) || !fills_field(to, bytes)) return UNSUPPORTED;
  if (expr->op.op == RP_OP_SELECT) return is_range_test(expr->operands[0]) ? 0 : SELECT_OPS;
  if (expr->op.op == RP_OP_BITCAST_CONVERT && from != RP_I1 && to != RP_I1) return 0;
  if (rp_is_float(from) || rp_is_float(to)) return UNSUPPORTED;
  switch (expr->op.op) {
  case RP_OP_AND:
  case RP_OP_NOT:
  case RP_OP_OR:
  case RP_OP_XOR: return 1;
  case RP_OP_CONVERT: return from == RP_I1 || to == RP_I1 ? BOOL_LOAD_OPS : 0;
  default: break;
  }
  if (from == RP_I1) return UNSUPPORTED;
  switch (expr->op.op) {
  case RP_OP_ADD:
  case RP_OP_SUBTRACT: return ADD_OPS;
  case RP_OP_COMPARE: {
    int64_t direction = expr->op.attrs->compare.direction;
    return direction == RP_EQ || direction == RP_NE ? EQUAL_OPS : LESS_OPS;
  }
  case RP_OP_SHIFT_LEFT:
  case RP_OP_SHIFT_RIGHT_LOGICAL: {
    const rp_expr *count = expr->operands[1];
    bool is_known =
        count->kind == RP_EXPR_CONSTANT && (uint64_t)count->number < 8U * (unsigned)bytes;
    return is_known ? SHIFT_OPS : UNSUPPORTED;
  }
  default: return UNSUPPORTED;
  }
}

static int word_cost(const rp_vector_loops *loops, const rp_expr *expr, int bytes) {
  switch (expr->kind) {
  case RP_EXPR_VARIABLE:
  case RP_EXPR_IN_RANGE: return 0;
  case RP_EXPR_OP: return op_cost(expr, bytes);
  case RP_EXPR_LOAD:
    if (expr->depends & RP_VOLATILE || !is_contiguous(loops, expr->index) ||
        rp_element_bytes(expr->element) != bytes || !fills_field(expr->element, bytes))
      return UNSUPPORTED;
    return expr->element == RP_I1 ? BOOL_LOAD_OPS : 1;
  default: return UNSUPPORTED;
  }
}

int rp_choose_packing(const rp_vector_loops *loops) {
  const rp_kernel *kernel = loops->kernel;
  if (kernel->accumulators.count || kernel->guard || !kernel->stores.count || loops->lanes == 1)
    return 1;
  int bytes = rp_element_bytes(kernel->stores.at[0].value->element), packing = WORD_BYTES / bytes;
  if (packing < 2 ||
      kernel->variables.at[loops->strip_variable].size < (int64_t)loops->lanes * packing)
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
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *expr = loops->exprs.at[i];
    if (!varies(loops, expr)) continue;
    int cost = word_cost(loops, expr, bytes);
    if (cost == UNSUPPORTED) return 1;
    packed_ops += cost;
    wide_ops += rp_min(cost, WIDE_OPS);
  }
  return packed_ops < wide_ops * packing ? packing : 1;
}

bool rp_can_emit_words(const rp_emitter *emitter, const rp_vector_loops *loops) {
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *expr = loops->exprs.at[i];
    if (expr->kind == RP_EXPR_IN_RANGE && varies(loops, expr) &&
        !(emitter->answers && emitter->answers[expr->id]))
      return false;
  }
  return true;
}

// A field is one element's bits in a word. A bool is its field's top bit, whatever the others are.
typedef struct {
  rp_emitter *emitter;
  rp_loop *f;
  rp_loop_type type;
  int bits;                    // Of a field.
  uint32_t ones, tops, filled; // The lowest bit of each field, the highest, and all of the first.
  rp_ref *words;               // By expression id. Zero where all elements are the same.
} word_emitter;

static rp_ref apply(const word_emitter *self, rp_loop_op op, rp_ref x, rp_ref y) {
  return rp_loop_binary(self->f, op, x, y);
}

static rp_ref with(const word_emitter *self, rp_loop_op op, rp_ref x, uint32_t constant) {
  return apply(self, op, x, rp_loop_constant(self->f, rp_loop_type_of(self->f, x), constant));
}

static rp_ref inverted(const word_emitter *self, rp_ref x) {
  return rp_loop_unary(self->f, RP_LOOP_NOT, x);
}

static rp_ref word_of(const word_emitter *self, const rp_expr *expr) {
  if (self->words[expr->id]) return self->words[expr->id];
  rp_ref x = rp_loop_convert(self->f, rp_emit(self->emitter, expr), RP_LOOP_I32);
  x = with(self, RP_LOOP_MUL, with(self, RP_LOOP_AND, x, self->filled),
           expr->element == RP_I1 ? self->tops : self->ones);
  return rp_loop_splat(self->f, x, self->type.lanes);
}

static rp_ref below_tops(const word_emitter *self, rp_ref x) {
  return with(self, RP_LOOP_AND, x, ~self->tops);
}

static rp_ref is_nonzero(const word_emitter *self, rp_ref x) {
  return apply(self, RP_LOOP_OR, with(self, RP_LOOP_ADD, below_tops(self, x), ~self->tops), x);
}

static rp_ref zero_or_one(const word_emitter *self, rp_ref test) {
  return with(self, RP_LOOP_AND, with(self, RP_LOOP_SHR, test, (uint32_t)self->bits - 1),
              self->ones);
}

// x - y without their top bits. The result's are clear where that borrows.
static rp_ref low_difference(const word_emitter *self, rp_ref x, rp_ref y) {
  return apply(self, RP_LOOP_SUB, with(self, RP_LOOP_OR, x, self->tops), below_tops(self, y));
}

// If the top bits differ, they decide: the one that is set makes a number negative, or large.
static rp_ref is_at_least(const word_emitter *self, rp_ref x, rp_ref y, bool is_signed) {
  rp_ref differ = apply(self, RP_LOOP_XOR, x, y);
  return apply(self, RP_LOOP_OR, apply(self, RP_LOOP_AND, differ, is_signed ? y : x),
               apply(self, RP_LOOP_AND_NOT, low_difference(self, x, y), differ));
}

static rp_ref compare(const word_emitter *self, rp_element_op op, rp_ref x, rp_ref y) {
  bool is_signed = rp_is_signed(op.operand);
  switch (op.attrs->compare.direction) {
  case RP_EQ: return inverted(self, is_nonzero(self, apply(self, RP_LOOP_XOR, x, y)));
  case RP_NE: return is_nonzero(self, apply(self, RP_LOOP_XOR, x, y));
  case RP_GE: return is_at_least(self, x, y, is_signed);
  case RP_LE: return is_at_least(self, y, x, is_signed);
  case RP_LT: return inverted(self, is_at_least(self, x, y, is_signed));
  default: return inverted(self, is_at_least(self, y, x, is_signed));
  }
}

static rp_ref choose(const word_emitter *self, const rp_expr *select) {
  rp_ref test = self->words[select->operands[0]->id];
  rp_ref x = word_of(self, select->operands[1]), y = word_of(self, select->operands[2]);
  if (!test) return rp_loop_select(self->f, rp_emit(self->emitter, select->operands[0]), x, y);
  rp_ref one = zero_or_one(self, test);
  rp_ref mask = apply(self, RP_LOOP_SUB, with(self, RP_LOOP_SHL, one, (uint32_t)self->bits), one);
  return apply(self, RP_LOOP_OR, apply(self, RP_LOOP_AND, x, mask),
               apply(self, RP_LOOP_AND_NOT, y, mask));
}

static rp_ref add_or_subtract(const word_emitter *self, rp_op op, rp_ref x, rp_ref y) {
  rp_ref differ = apply(self, RP_LOOP_XOR, x, y);
  rp_ref low = op == RP_OP_ADD ? apply(self, RP_LOOP_ADD, below_tops(self, x), below_tops(self, y))
                               : low_difference(self, x, y);
  rp_ref flips = op == RP_OP_ADD ? differ : inverted(self, differ);
  return apply(self, RP_LOOP_XOR, low, with(self, RP_LOOP_AND, flips, self->tops));
}

static rp_ref shift(const word_emitter *self, rp_op op, rp_ref x, uint32_t count) {
  uint32_t kept = (self->filled >> count) * self->ones;
  return op == RP_OP_SHIFT_LEFT ? with(self, RP_LOOP_SHL, with(self, RP_LOOP_AND, x, kept), count)
                                : with(self, RP_LOOP_AND, with(self, RP_LOOP_SHR, x, count), kept);
}

static rp_ref emit_op(const word_emitter *self, const rp_expr *expr) {
  rp_element_op op = expr->op;
  if (op.op == RP_OP_SELECT) return choose(self, expr);
  const rp_expr *last = expr->operands[expr->operand_count - 1];
  rp_ref x = word_of(self, expr->operands[0]), y = word_of(self, last);
  switch (op.op) {
  case RP_OP_AND: return apply(self, RP_LOOP_AND, x, y);
  case RP_OP_OR: return apply(self, RP_LOOP_OR, x, y);
  case RP_OP_XOR: return apply(self, RP_LOOP_XOR, x, y);
  case RP_OP_NOT: return inverted(self, x);
  case RP_OP_ADD:
  case RP_OP_SUBTRACT: return add_or_subtract(self, op.op, x, y);
  case RP_OP_COMPARE: return compare(self, op, x, y);
  case RP_OP_SHIFT_LEFT:
  case RP_OP_SHIFT_RIGHT_LOGICAL: return shift(self, op.op, x, (uint32_t)last->number);
  default: // A conversion or a bitcast.
    if (op.operand == op.result) return x;
    return op.result == RP_I1    ? is_nonzero(self, x)
           : op.operand == RP_I1 ? zero_or_one(self, x)
                                 : x;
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

void rp_emit_words(rp_emitter *emitter, const rp_vector_loops *loops) {
  word_emitter self = {emitter, emitter->f, {RP_LOOP_I32, loops->lanes}, 32 / loops->packing};
  self.filled = (1U << self.bits) - 1;
  self.ones = UINT32_MAX / self.filled;
  self.tops = self.ones << (self.bits - 1);
  self.words = RP_NEW_ARRAY(emitter->graph->arena, rp_ref, emitter->graph->exprs.count);
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *expr = loops->exprs.at[i];
    bool reads_words = false;
    for (size_t k = 0; k < expr->operand_count; k++)
      reads_words |= self.words[expr->operands[k]->id] != 0;
    if (expr->kind == RP_EXPR_LOAD && varies(loops, expr))
      self.words[expr->id] = emit_load(&self, expr);
    else if (reads_words) self.words[expr->id] = emit_op(&self, expr);
  }
  // A result may share its slot with an input, so all loads come before all stores.
  const rp_stores *stores = &loops->kernel->stores;
  for (size_t i = 0; i < stores->count; i++)
    self.words[stores->at[i].value->id] = word_of(&self, stores->at[i].value);
  for (size_t i = 0; i < stores->count; i++) {
    const rp_store *store = &stores->at[i];
    rp_ref word = self.words[store->value->id];
    rp_loop_store(self.f, store->value->element == RP_I1 ? zero_or_one(&self, word) : word,
                  word_access(&self, &store->address, store->value->element, store->index));
  }
}
