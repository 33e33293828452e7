#include "kernel/emit.h"

#include "loop/counted.h"

rp_emitter *rp_emitter_new(rp_frame *frame, const rp_graph *graph) {
  rp_emitter *self = RP_NEW(graph->arena, rp_emitter);
  self->frame = frame;
  self->f = frame->f;
  self->graph = graph;
  self->emitted = RP_NEW_ARRAY(graph->arena, rp_ref, graph->exprs.count);
  self->depths = RP_NEW_ARRAY(graph->arena, uint32_t, graph->exprs.count);
  self->lane_variable = -1;
  self->lanes = self->active = 1;
  return self;
}

rp_emitter *rp_emitter_copy(const rp_emitter *self) {
  rp_arena *arena = self->graph->arena;
  size_t count = self->graph->exprs.count;
  rp_emitter *copy = rp_arena_copy(arena, self, 1, sizeof *self);
  copy->emitted = rp_arena_copy(arena, self->emitted, count, sizeof *self->emitted);
  copy->depths = rp_arena_copy(arena, self->depths, count, sizeof *self->depths);
  copy->live.at = rp_arena_copy(arena, self->live.at, self->live.count, sizeof *self->live.at);
  copy->live.capacity = copy->live.count;
  copy->stack = (rp_exprs){0};
  return copy;
}

void rp_forget(rp_emitter *self, uint64_t depends) {
  size_t kept = 0;
  for (size_t i = 0; i < self->live.count; i++) {
    const rp_expr *expr = self->live.at[i];
    if (expr->depends & depends || self->depths[expr->id] > self->depth)
      self->emitted[expr->id] = 0;
    else self->live.at[kept++] = expr;
  }
  self->live.count = kept;
}

void rp_provide(rp_emitter *self, const rp_expr *expr, rp_ref value) {
  if (!self->emitted[expr->id]) RP_PUSH(self->graph->arena, self->live, expr);
  self->emitted[expr->id] = value;
  self->depths[expr->id] = self->depth;
}

void rp_enter_scope(rp_emitter *self) { self->depth++; }

void rp_leave_scope(rp_emitter *self) {
  self->depth--;
  rp_forget_rows(&self->loaded_rows, self->depth);
  rp_forget(self, 0);
}

void rp_bind_lanes(rp_emitter *self, int variable, rp_ref base, int64_t offset, int lanes,
                   int active) {
  uint64_t bits, changed = rp_variable_bit(variable) | RP_VOLATILE;
  if (base && rp_loop_is_constant(self->f, base, &bits)) {
    offset += (int64_t)bits;
    base = 0;
  }
  rp_variable_binding *binding = &self->bindings[variable];
  bool has_same_lanes =
      variable == self->lane_variable ? lanes == self->lanes && active == self->active : lanes == 1;
  if (has_same_lanes && binding->base == base && binding->offset == offset) return;

  *binding =
      (rp_variable_binding){base, offset, binding->base == base ? binding->age : ++self->clock};
  if (!has_same_lanes) {
    changed |= rp_variable_bit(self->lane_variable);
    self->lane_variable = lanes > 1 ? variable : -1;
    self->lanes = lanes;
    self->active = active;
  }
  rp_forget(self, changed);
}

static uint64_t lane_bits(const rp_emitter *self) {
  return rp_variable_bit(self->lane_variable) |
         (self->rows.length ? rp_variable_bit(self->rows.column) : 0);
}

void rp_bind_rows(rp_emitter *self, int variable, rp_ref base, int64_t offset, rp_row_lanes rows,
                  int lanes) {
  rp_bind_lanes(self, variable, base, offset, lanes,
                (int)rp_min(rows.count * rows.length - rows.start, lanes));
  self->rows = rows;
  rp_forget(self, lane_bits(self));
}

void rp_unbind_rows(rp_emitter *self) {
  if (!self->rows.length) return;
  rp_forget(self, lane_bits(self));
  self->rows.length = 0;
  self->lane_variable = -1;
  self->lanes = self->active = 1;
}

void rp_bind(rp_emitter *self, int variable, rp_ref base, int64_t offset) {
  rp_bind_lanes(self, variable, base, offset, 1, 1);
}

rp_ref rp_conform(rp_loop *f, rp_ref value, rp_element element, int lanes) {
  if (element == RP_I1) value = rp_loop_convert(f, value, rp_held_kind(RP_I1));
  return rp_loop_splat(f, value, lanes);
}

int rp_max_lanes(const rp_graph *graph, rp_exprs exprs, uint64_t varying, int vector_bytes) {
  int widest = 4;
  for (size_t i = 0; i < exprs.count; i++) {
    const rp_expr *expr = exprs.at[i];
    if (!(expr->depends & varying)) continue;
    bool is_atom = expr->kind <= RP_EXPR_QUOTIENT;
    if (is_atom ? graph->has_wide_indices : rp_element_bytes(expr->element) == 8) widest = 8;
  }
  return vector_bytes / widest;
}

int rp_lanes_for(int64_t count, int limit) {
  int lanes = 1;
  while (lanes < count && lanes < limit) lanes *= 2;
  return lanes;
}

static rp_loop_kind lane_index_kind(const rp_emitter *self) {
  return self->graph->has_wide_indices ? RP_LOOP_I64 : RP_LOOP_I32;
}

static bool varies(const rp_emitter *self, const rp_expr *expr) {
  return (expr->depends & lane_bits(self)) != 0;
}

static rp_ref integer_like(rp_loop *f, rp_ref like, int64_t value) {
  rp_loop_kind kind = rp_loop_type_of(f, like).kind;
  return rp_loop_constant(f, (rp_loop_type){kind, 1},
                          kind == RP_LOOP_I32 ? (uint32_t)value : (uint64_t)value);
}

static rp_ref scaled(rp_loop *f, rp_ref x, int64_t scale) {
  return rp_loop_binary(f, RP_LOOP_MUL, x, integer_like(f, x, scale));
}

static rp_ref sum(rp_loop *f, rp_ref a, rp_ref b) {
  return a && b ? rp_loop_binary(f, RP_LOOP_ADD, a, b) : a ? a : b;
}

// An index under the current bindings: constant + the scalar terms + the part along the lanes.
typedef struct {
  int64_t constant, lane_stride;
  // Over rows, lanes may be at known but uneven distances, which are then part of `lane_atoms`.
  const rp_pattern *pattern;           // Null if they are even, or there is more to `lane_atoms`.
  rp_ref lane_atoms;                   // A vector, or zero.
  int64_t atom_reach;                  // A bound on its size.
  int64_t least_known, greatest_known; // Of the active lanes' known distances in `lane_atoms`.
  struct scalar_term {
    rp_ref value;
    int64_t scale;
    uint32_t age;
  } * terms; // Oldest first.
  size_t count;
} bound_index;

static uint32_t age_of(const rp_emitter *self, uint64_t depends) {
  uint32_t age = 0;
  for (depends &= ~RP_VOLATILE; depends; depends &= depends - 1)
    age = (uint32_t)rp_max(age, self->bindings[__builtin_ctzll(depends)].age);
  return age;
}

// Adds the terms of both variables of a strip of rows.
static void bind_row_lanes(rp_emitter *self, bound_index *bound, int64_t row_scale,
                           int64_t column_scale) {
  rp_row_lanes rows = self->rows;
  int64_t down = (rows.count - 1) * row_scale, along = (rows.length - 1) * column_scale;
  rp_pattern pattern = {.least = rp_min(down, 0) + rp_min(along, 0),
                        .greatest = rp_max(down, 0) + rp_max(along, 0)};
  uint64_t bits[RP_MAX_LANES];
  bool is_even = true;
  for (int i = 0; i < self->lanes; i++) {
    int64_t at = rows.start + rp_min(i, self->active - 1), *offsets = pattern.offsets;
    offsets[i] = at / rows.length * row_scale + at % rows.length * column_scale;
    bits[i] = lane_index_kind(self) == RP_LOOP_I32 ? (uint32_t)offsets[i] : (uint64_t)offsets[i];
    if (i > 1 && i < self->active)
      is_even &= offsets[i] - offsets[i - 1] == offsets[1] - offsets[0];
  }
  bound->lane_stride = 0;
  if (is_even) {
    bound->lane_stride = self->active > 1 ? pattern.offsets[1] - pattern.offsets[0] : column_scale;
    bound->constant = rp_wrapping_sum(bound->constant, pattern.offsets[0], 1);
    return;
  }
  bound->least_known = bound->greatest_known = pattern.offsets[0];
  for (int i = 1; i < self->active; i++) {
    bound->least_known = rp_min(bound->least_known, pattern.offsets[i]);
    bound->greatest_known = rp_max(bound->greatest_known, pattern.offsets[i]);
  }
  if (!bound->lane_atoms)
    bound->pattern = rp_arena_copy(self->graph->arena, &pattern, 1, sizeof pattern);
  rp_loop_type type = {lane_index_kind(self), self->lanes};
  bound->lane_atoms = sum(self->f, bound->lane_atoms, rp_loop_constant_lanes(self->f, type, bits));
  bound->atom_reach = rp_saturating_add(bound->atom_reach, pattern.greatest - pattern.least);
}

static bound_index bind_index(rp_emitter *self, rp_index index) {
  bound_index bound = {.constant = index.constant};
  if (index.count) bound.terms = RP_NEW_ARRAY(self->graph->arena, struct scalar_term, index.count);
  for (size_t i = 0; i < index.count; i++) {
    const rp_expr *atom = index.terms[i].atom;
    struct scalar_term term = {0, index.terms[i].scale, age_of(self, atom->depends)};
    if (atom->kind == RP_EXPR_VARIABLE) {
      rp_variable_binding binding = self->bindings[atom->number];
      bound.constant = rp_wrapping_sum(bound.constant, binding.offset, term.scale);
      if (atom->number == self->lane_variable) bound.lane_stride = term.scale;
      term.value = binding.base;
    } else if (varies(self, atom)) {
      // It may be a scalar still: the lanes may lie in one row, or all out of a load's bounds.
      rp_ref lanes = rp_loop_splat(
          self->f, rp_loop_convert(self->f, rp_emit(self, atom), lane_index_kind(self)),
          self->lanes);
      bound.lane_atoms = sum(self->f, bound.lane_atoms, scaled(self->f, lanes, term.scale));
      int64_t reach = rp_saturating_multiply(atom->max, rp_max(term.scale, -term.scale));
      bound.atom_reach = rp_saturating_add(bound.atom_reach, reach);
    } else {
      term.value = rp_emit(self, atom);
    }
    if (!term.value) continue;
    size_t at = bound.count++;
    for (; at && bound.terms[at - 1].age > term.age; at--) bound.terms[at] = bound.terms[at - 1];
    bound.terms[at] = term;
  }
  if (self->rows.length)
    bind_row_lanes(self, &bound, bound.lane_stride, rp_index_scale(index, self->rows.column));
  return bound;
}

// The vector of each lane's offset, or zero if all are alike.
static rp_ref lane_offsets(rp_emitter *self, const bound_index *bound, rp_loop_kind kind) {
  rp_ref atoms = bound->lane_atoms ? rp_loop_convert(self->f, bound->lane_atoms, kind) : 0;
  if (!bound->lane_stride) return atoms;
  return sum(self->f, atoms,
             rp_lane_steps(self->f, (rp_loop_type){kind, self->lanes}, bound->lane_stride));
}

// An I64 scalar, or a vector of `kind`.
static rp_ref bound_value(rp_emitter *self, const bound_index *bound, rp_loop_kind kind) {
  rp_loop *f = self->f;
  rp_ref scalar = 0, lanes = lane_offsets(self, bound, kind);
  for (size_t i = 0; i < bound->count; i++)
    scalar = sum(f, scalar, scaled(f, bound->terms[i].value, bound->terms[i].scale));
  scalar = sum(f, scalar, rp_loop_i64(f, bound->constant));
  return lanes ? sum(f, lanes, rp_loop_convert(f, scalar, kind)) : scalar;
}

static rp_ref index_value(rp_emitter *self, rp_index index, rp_loop_kind kind) {
  bound_index bound = bind_index(self, index);
  return bound_value(self, &bound, kind);
}

// An index fits its lanes, but terms that cancel, as those of a remainder do, may not on their own.
static bool has_overflowing_lanes(const rp_emitter *self, const bound_index *bound) {
  int64_t stride = rp_max(bound->lane_stride, -bound->lane_stride);
  return bound->lane_atoms && lane_index_kind(self) == RP_LOOP_I32 &&
         rp_saturating_add(bound->atom_reach, rp_saturating_multiply(stride, self->lanes)) >
             INT32_MAX;
}

rp_ref rp_emit_outer_terms(rp_emitter *self, rp_index index, uint64_t inner) {
  rp_term *terms = RP_NEW_ARRAY(self->graph->arena, rp_term, index.count);
  rp_index outer = {.constant = index.constant, .terms = terms};
  for (size_t i = 0; i < index.count; i++)
    if (!(index.terms[i].atom->depends & inner)) terms[outer.count++] = index.terms[i];
  return index_value(self, outer, RP_LOOP_I64);
}

// The access to lane 0, or with `is_scattered` to each lane on its own.
static rp_loop_access locate(rp_emitter *self, const rp_address *address, rp_element element,
                             const bound_index *bound, bool is_scattered) {
  rp_loop *f = self->f;
  int64_t bytes = rp_element_bytes(element);
  rp_loop_access access = rp_frame_access(self->frame, address);
  if (has_overflowing_lanes(self, bound)) {
    access.index = bound_value(self, bound, RP_LOOP_I32);
    return access;
  }
  access.offset_bytes = rp_wrapping_sum(access.offset_bytes, bound->constant, bytes);
  for (size_t i = 0; i < bound->count; i++) {
    struct scalar_term term = bound->terms[i];
    if (i + 1 == bound->count && !is_scattered) access.index = scaled(f, term.value, term.scale);
    else
      access.base =
          sum(f, access.base, scaled(f, term.value, rp_wrapping_sum(0, term.scale, bytes)));
  }
  if (is_scattered) access.index = lane_offsets(self, bound, lane_index_kind(self));
  return access;
}

rp_loop_access rp_emit_access(rp_emitter *self, const rp_address *address, rp_element element,
                              rp_index index) {
  bound_index bound = bind_index(self, index);
  return locate(self, address, element, &bound, false);
}

static int idle_from(int active, int lanes) { return active < lanes ? active : 0; }

// Whether a guarded load is better done by rp_load_strided_within than simply with a mask.
static bool is_costly_to_mask(const rp_emitter *self, const rp_expr *load, int64_t stride) {
  int64_t count = load->operands[0]->number;
  bool strays = load->index.min < -self->lanes || load->index.max > count + self->lanes;
  return strays || stride != 1 || rp_element_bytes(load->element) < 4;
}

// A gather whose lanes all lie within a few vectors, as from a small table or along short rows.
// Returns zero for any other.
static rp_ref emit_nearby_gather(rp_emitter *self, const rp_expr *load, rp_strided vector,
                                 bound_index bound) {
  int64_t least, greatest, span = (self->active - 1) * bound.lane_stride;
  if (load->operand_count || load->element == RP_I1 ||
      !rp_index_clamps_reach(load->index, lane_bits(self), &least, &greatest))
    return 0;
  least += bound.least_known + rp_min(span, 0);
  greatest += bound.greatest_known + rp_max(span, 0);
  if (greatest - least >= (int64_t)rp_max_permuted_vectors(self->lanes) * self->lanes) return 0;
  rp_ref picks = lane_offsets(self, &bound, vector.index_kind);
  picks = rp_loop_binary(self->f, RP_LOOP_SUB, picks, integer_like(self->f, picks, least));
  bound.lane_atoms = 0;
  bound.constant = rp_wrapping_sum(bound.constant, least, 1);
  return rp_load_permuted(self->f, vector, picks, (int)(greatest - least + 1),
                          locate(self, &load->address, load->element, &bound, false));
}

// Only with the widest vectors is the instruction quicker than a load for each lane.
static bool gathers_words(const rp_emitter *self, const rp_expr *load) {
  return rp_element_bytes(load->element) < 4 && self->lanes == RP_MAX_LANES &&
         !load->operand_count && !(load->depends & RP_VOLATILE) && load->index.max >= 4 &&
         !self->graph->has_wide_indices;
}

// Zero unless the lanes are one column of whole short rows. At a constant position a load may leave
// its loop, which is better.
static rp_ref emit_column(rp_emitter *self, const rp_expr *load, rp_strided vector,
                          bound_index bound) {
  if (load->operand_count || load->depends & RP_VOLATILE || !bound.count ||
      vector.active < vector.lanes ||
      !rp_splits_rows(&load->address, load->element, vector.stride, vector.lanes,
                      rp_loop_vector_bytes(self->f)))
    return 0;
  for (size_t i = 0; i < bound.count; i++)
    if (bound.terms[i].scale % vector.stride) return 0;
  int64_t column = (bound.constant % vector.stride + vector.stride) % vector.stride;
  bound.constant -= column;
  return rp_load_column(self->f, &self->loaded_rows, vector,
                        locate(self, &load->address, load->element, &bound, false), (int)column,
                        self->depth);
}

static rp_ref emit_load(rp_emitter *self, const rp_expr *load) {
  rp_loop *f = self->f;
  bound_index bound = bind_index(self, load->index);
  rp_ref mask = load->operand_count ? self->emitted[load->operands[0]->id] : 0;
  uint64_t is_inside = true;
  if (mask && rp_loop_is_constant(f, mask, &is_inside)) mask = 0;
  if (!is_inside) return rp_emit_constant(f, load->element, 0, 1);

  rp_strided vector = {load->element, self->lanes, self->active, bound.lane_stride,
                       lane_index_kind(self)};
  if (bound.pattern && !mask) {
    bound.lane_atoms = 0;
    rp_pattern pattern = *bound.pattern;
    // These lanes may be inside the array where the rest of the strip is not.
    if (load->operand_count && !(self->answers && self->answers[load->operands[0]->id])) {
      pattern.least = bound.least_known;
      pattern.greatest = bound.greatest_known;
    }
    return rp_load_pattern(f, vector, &pattern,
                           locate(self, &load->address, load->element, &bound, false));
  }
  rp_ref gathered =
      (bound.lane_atoms ? emit_nearby_gather : emit_column)(self, load, vector, bound);
  if (gathered) return gathered;
  if (bound.lane_atoms && gathers_words(self, load))
    return rp_gather_from_words(f, vector, rp_frame_access(self->frame, &load->address),
                                bound_value(self, &bound, RP_LOOP_I32), load->index.max + 1);
  bool is_regular = vector.stride && !bound.lane_atoms;
  if (mask && is_regular && bound.count && is_costly_to_mask(self, load, vector.stride)) {
    bound.lane_stride = 0;
    return rp_load_strided_within(f, vector, rp_frame_access(self->frame, &load->address),
                                  bound_value(self, &bound, RP_LOOP_I64),
                                  load->operands[0]->number);
  }

  bool is_scattered = bound.lane_atoms || (mask && is_regular && vector.stride != 1);
  rp_loop_access access = locate(self, &load->address, load->element, &bound, is_scattered);
  access.mask = mask;
  bool is_plain = vector.stride == 0 || vector.stride == 1;
  if (!load->operand_count && !bound.count && !bound.lane_atoms &&
      !(is_plain && self->keeps_plain_loads))
    rp_frame_allow_hoisting(self->frame, &load->address, &access);
  if (is_regular && !mask) return rp_load_strided(f, vector, access);
  if (!vector.stride && !is_scattered) return rp_emit_load(f, load->element, 1, access);
  access.count = idle_from(self->active, self->lanes);
  return rp_emit_load(f, load->element, self->lanes, access);
}

void rp_emit_store_at(rp_emitter *self, const rp_address *address, rp_element element,
                      rp_index index, rp_ref value) {
  bound_index bound = bind_index(self, index);
  bool is_scattered = bound.lane_atoms || (bound.lane_stride != 0 && bound.lane_stride != 1);
  rp_loop_access access = locate(self, address, element, &bound, is_scattered);
  if (is_scattered || bound.lane_stride) {
    value = rp_loop_splat(self->f, value, self->lanes);
    access.count = idle_from(self->active, self->lanes);
  }
  rp_emit_store(self->f, element, value, access);
}

static rp_ref emit_clamp(rp_emitter *self, const rp_expr *clamp) {
  rp_loop *f = self->f;
  rp_ref x = rp_emit(self, clamp->operands[0]);
  bool is_signed = rp_is_signed(clamp->operands[0]->element);
  rp_loop_kind kind = varies(self, clamp) ? lane_index_kind(self) : RP_LOOP_I64;
  if (kind == RP_LOOP_I64 && rp_loop_type_of(f, x).kind == RP_LOOP_I32)
    x = is_signed ? rp_loop_convert(f, x, kind) : rp_loop_zero_extend(f, x);
  if (is_signed) x = rp_loop_binary(f, RP_LOOP_MAX, x, integer_like(f, x, 0));
  x = rp_loop_binary(f, is_signed ? RP_LOOP_MIN : RP_LOOP_UMIN, x, integer_like(f, x, clamp->max));
  return rp_loop_convert(f, x, kind);
}

// Its inputs have been emitted.
static rp_ref emit_one(rp_emitter *self, const rp_expr *expr) {
  rp_loop *f = self->f;
  if (self->answers && self->answers[expr->id])
    return rp_emit_constant(f, RP_I1, self->answers[expr->id] == RP_IN_RANGE, 1);
  switch (expr->kind) {
  case RP_EXPR_CLAMP: return emit_clamp(self, expr);
  case RP_EXPR_QUOTIENT:
  case RP_EXPR_IN_RANGE: {
    rp_ref x = index_value(self, expr->index, lane_index_kind(self));
    rp_loop_op op = expr->kind == RP_EXPR_QUOTIENT ? RP_LOOP_UDIV : RP_LOOP_ULT;
    return rp_loop_binary(f, op, x, integer_like(f, x, expr->number));
  }
  case RP_EXPR_CONSTANT: return rp_emit_constant(f, expr->element, (uint64_t)expr->number, 1);
  case RP_EXPR_REGISTER: return rp_frame_import(self->frame, (rp_ref)expr->number, expr->element);
  case RP_EXPR_INDEX: {
    rp_loop_kind kind = rp_held_kind(expr->element);
    return rp_loop_convert(f, index_value(self, expr->index, kind), kind);
  }
  case RP_EXPR_LOAD: return emit_load(self, expr);
  case RP_EXPR_OP: {
    rp_ref operands[3] = {0};
    for (size_t i = 0; i < expr->operand_count; i++)
      operands[i] = self->emitted[expr->operands[i]->id];
    return rp_emit_element_op(f, expr->op, operands);
  }
  case RP_EXPR_VARIABLE:
  case RP_EXPR_PLACEHOLDER: break;
  }
  rp_fail(self->graph->arena, RP_INTERNAL, "redpoll has a bug: a kernel reads an unset value");
}

rp_ref rp_emit(rp_emitter *self, const rp_expr *expr) {
  // The program decides how deep the graph is, so this uses an explicit stack, not recursion.
  rp_arena *arena = self->graph->arena;
  size_t floor = self->stack.count;
  if (!self->emitted[expr->id]) RP_PUSH(arena, self->stack, expr);
  while (self->stack.count > floor) {
    const rp_expr *top = self->stack.at[self->stack.count - 1], *missing = NULL;
    // Ops before loads, so that a load sits next to its use and needs no register meanwhile.
    for (size_t i = 0; i < rp_input_count(top); i++) {
      const rp_expr *input = rp_input(top, i);
      if (input->kind == RP_EXPR_VARIABLE || self->emitted[input->id]) continue;
      if (!missing || (missing->kind != RP_EXPR_OP && input->kind == RP_EXPR_OP)) missing = input;
    }
    if (missing) {
      RP_PUSH(arena, self->stack, missing);
      continue;
    }
    rp_provide(self, top, emit_one(self, top));
    if (self->follower) rp_emit(self->follower, top);
    self->stack.count--;
  }
  return self->emitted[expr->id];
}

void rp_hoist(rp_emitter *self, rp_exprs exprs, uint64_t inner) {
  for (size_t i = 0; i < exprs.count; i++)
    if (!(exprs.at[i]->depends & (inner | RP_VOLATILE)) && exprs.at[i]->kind != RP_EXPR_VARIABLE)
      rp_emit(self, exprs.at[i]);
}
