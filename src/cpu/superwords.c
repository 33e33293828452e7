#include "cpu/superwords.h"

// Bounds the recursion, since the program decides how long a reduction's function is.
enum { MAX_DEPTH = 256 };

// One expression for each active lane. The rest are null.
typedef struct {
  const rp_expr *exprs[RP_MAX_LANES];
  rp_ref vector;
} superword;

typedef struct {
  rp_emitter *emitter;
  int active, lanes;
  rp_table known;
  int64_t saved; // Instructions, against scalar code.
} packer;

rp_ref rp_load_superword(rp_emitter *emitter, const rp_expr *const *exprs, int count, int lanes) {
  const rp_expr *first = exprs[0];
  for (int i = 0; i < count; i++) {
    rp_index expected = first->index;
    expected.constant += i;
    if (exprs[i]->kind != RP_EXPR_LOAD || exprs[i]->operand_count ||
        exprs[i]->address.slot != first->address.slot ||
        exprs[i]->address.outer != first->address.outer ||
        !rp_index_equal(exprs[i]->index, expected))
      return 0;
  }
  rp_loop_access access = rp_emit_access(emitter, &first->address, first->element, first->index);
  access.count = count < lanes ? count : 0;
  if (!first->index.count) rp_frame_allow_hoisting(emitter->frame, &first->address, &access);
  return rp_emit_load(emitter->f, first->element, lanes, access);
}

static bool fits(const packer *self, rp_element element) {
  return rp_loop_kind_bytes(rp_held_kind(element)) * self->lanes <=
         rp_loop_vector_bytes(self->emitter->f);
}

static bool is_one_op(const packer *self, const superword *word) {
  rp_element_op first = word->exprs[0]->op;
  for (int i = 0; i < self->active; i++) {
    const rp_expr *expr = word->exprs[i];
    if (expr->kind != RP_EXPR_OP || expr->op.op != first.op || expr->op.attrs != first.attrs ||
        expr->op.operand != first.operand || expr->op.result != first.result)
      return false;
  }
  return fits(self, first.operand);
}

static rp_ref pack_inputs(packer *self, const superword *word, bool is_splat) {
  rp_loop *f = self->emitter->f;
  rp_ref scalars[RP_MAX_LANES] = {0};
  rp_ref vector =
      is_splat ? 0 : rp_load_superword(self->emitter, word->exprs, self->active, self->lanes);
  if (vector) return vector;
  for (int i = 0; i < self->active; i++) scalars[i] = rp_emit(self->emitter, word->exprs[i]);
  vector = rp_loop_pack(f, scalars, self->active, self->lanes);
  if (rp_loop_is_invariant(f, vector)) return vector;
  // Scalar code would have to extract the lanes of what is a vector already.
  self->saved += is_splat                                                       ? -1
                 : rp_loop_packs_cheaply(f, scalars, self->active, self->lanes) ? self->active - 1
                                                                                : 1 - self->active;
  return vector;
}

static bool has_same_exprs(const void *item, const void *key) {
  return !memcmp(item, key, offsetof(superword, vector));
}

static rp_ref emit_superword(packer *self, const superword *word, int depth) {
  uint64_t hash = 0;
  bool is_splat = true;
  for (int i = 0; i < self->active; i++) {
    hash = rp_hash_mix(hash, word->exprs[i]->id);
    is_splat &= word->exprs[i] == word->exprs[0];
  }
  superword *known = rp_table_find(&self->known, hash, has_same_exprs, word);
  if (known) return known->vector;

  rp_arena *arena = self->emitter->graph->arena;
  known = rp_arena_copy(arena, word, 1, sizeof *word);
  rp_table_add(arena, &self->known, hash, known);
  if (is_splat || depth == MAX_DEPTH || !is_one_op(self, word))
    return known->vector = pack_inputs(self, word, is_splat);
  rp_ref operands[3] = {0};
  for (size_t k = 0; k < word->exprs[0]->operand_count; k++) {
    superword operand = {0};
    for (int i = 0; i < self->active; i++) operand.exprs[i] = word->exprs[i]->operands[k];
    operands[k] = emit_superword(self, &operand, depth + 1);
  }
  self->saved += self->active - 1;
  return known->vector = rp_emit_element_op(self->emitter->f, word->exprs[0]->op, operands);
}

bool rp_emit_superwords(rp_emitter *emitter, const rp_expr *const *exprs, int count,
                        rp_packing packing, rp_ref *scalars) {
  packer self = {emitter, .lanes = packing.lanes};
  for (int first = 0; first < count; first += packing.step) {
    self.active = (int)rp_min(count - first, packing.step);
    superword word = {0};
    for (int i = 0; i < self.active; i++) word.exprs[i] = exprs[first + i];
    rp_ref vector = emit_superword(&self, &word, 0);
    for (int i = 0; i < self.active; i++)
      scalars[first + i] = rp_loop_extract(emitter->f, vector, i);
  }
  return self.saved > 0;
}
