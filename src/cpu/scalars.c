#include "cpu/scalars.h"

#include "ir/analysis.h"
#include "kernel/body.h"
#include "kernel/emit.h"

static int packed_lanes(const rp_loop *f, rp_element element, int64_t count) {
  return rp_lanes_for(count, rp_loop_vector_bytes(f) / rp_loop_kind_bytes(rp_held_kind(element)));
}

// Rows that would straddle vectors get their own, so that a product finds them whole.
rp_packing rp_packing_of(const rp_loop *f, rp_element element, rp_dims shape) {
  int count = (int)rp_dims_product(shape), row = 1;
  for (size_t d = shape.count; d-- > 0 && row == 1;) row = (int)shape.at[d];
  int lanes = packed_lanes(f, element, count), row_lanes = packed_lanes(f, element, row);
  return row < row_lanes ? (rp_packing){row, row_lanes} : (rp_packing){lanes, lanes};
}

void rp_store_scalars(rp_loop *f, rp_element element, const rp_ref *scalars, int count,
                      rp_loop_access access) {
  int widest = packed_lanes(f, element, count);
  for (int i = 0, stored; i < count; i += stored) {
    stored = (int)rp_min(count - i, widest);
    while (stored > 1 &&
           !rp_loop_packs_cheaply(f, scalars + i, stored, rp_lanes_for(stored, widest)))
      stored--;
    int lanes = rp_lanes_for(stored, widest);
    access.count = stored > 1 && stored < lanes ? stored : 0;
    rp_emit_store(f, element, stored > 1 ? rp_loop_pack(f, scalars + i, stored, lanes) : scalars[i],
                  access);
    access.offset_bytes += (int64_t)stored * rp_element_bytes(element);
  }
}

// Reads the elements of a value, or computes them from its node's operands.
static const rp_expr **describe(rp_body *body, const rp_value *value, bool computes) {
  int64_t count = rp_type_count(value->type);
  const rp_expr **exprs = RP_NEW_ARRAY(body->graph.arena, const rp_expr *, (size_t)count);
  for (int64_t i = 0; i < count; i++) {
    const rp_point *point = rp_point_at(body, value->type.shape, i);
    exprs[i] =
        computes ? rp_compute_element(body, value, point) : rp_element_at(body, value, point);
  }
  return exprs;
}

static void unpack(rp_loop *f, rp_ref vector, rp_ref *scalars, int count) {
  bool is_scalar = rp_loop_type_of(f, vector).lanes == 1;
  for (int i = 0; i < count; i++) scalars[i] = is_scalar ? vector : rp_loop_extract(f, vector, i);
}

static const rp_packing unpacked = {1, 1};

// Contiguous elements are loaded as vectors.
static rp_ref *emit_elements(rp_emitter *emitter, const rp_expr *const *exprs, int count,
                             rp_packing packing) {
  rp_ref *scalars = RP_NEW_ARRAY(emitter->graph->arena, rp_ref, (size_t)count);
  for (int i = 0; i < count; i += packing.step) {
    int active = (int)rp_min(count - i, packing.step);
    rp_ref vector = active > 1 ? rp_load_superword(emitter, exprs + i, active, packing.lanes) : 0;
    if (vector) unpack(emitter->f, vector, scalars + i, active);
    for (int k = i; !vector && k < i + active; k++) scalars[k] = rp_emit(emitter, exprs[k]);
  }
  return scalars;
}

static rp_ref *scalars_of(rp_lowerer *self, const rp_value *value, rp_packing packing) {
  if (self->values[value->id].scalars) return self->values[value->id].scalars;
  int count = (int)rp_type_count(value->type);
  uint64_t bits;
  if (rp_splat_bits(value, &bits)) {
    rp_ref *scalars = RP_NEW_ARRAY(self->arena, rp_ref, (size_t)count);
    unpack(self->frame.f, rp_emit_constant(self->frame.f, value->type.element, bits, 1), scalars,
           count);
    return scalars;
  }
  rp_body *body = rp_body_new(&self->kernels);
  const rp_expr **exprs = describe(body, value, false);
  return emit_elements(rp_emitter_new(&self->frame, &body->graph), exprs, count, packing);
}

// Packing costs an instruction an element, and so does taking a vector apart.
static bool is_best_packed(rp_loop *f, const rp_node *node, rp_ref *const *operands, int count,
                           int lanes) {
  if (count == 1) return false;
  if (rp_op_is(node->op, RP_COSTLY) && rp_is_float(node->results.at[0]->type.element)) return true;
  int loose = 0, packed = 0;
  for (size_t k = 0; k < node->operands.count; k++) {
    if (!rp_loop_packs_cheaply(f, operands[k], count, lanes)) loose++;
    else if (operands[k][0] != operands[k][count - 1]) packed++;
  }
  return count > 2 && packed > 0 && loose <= packed;
}

// Where an operand is two whole vectors, as after a concatenation, returns the first one's count.
// Working on them apart takes a second instruction, but no shuffle now or when they are sliced
// again.
static int find_cut(rp_loop *f, const rp_node *node, rp_ref *const *operands, int count,
                    rp_packing packing) {
  if (rp_op_is(node->op, RP_COSTLY) || count > 2 * packing.step) return 0;
  int cut = 0;
  for (size_t k = 0; k < node->operands.count; k++) {
    int first = rp_loop_leading_lanes(f, operands[k], count), rest = count - first;
    if (first > 1 && rest > 1 && rp_max(first, rest) <= packing.lanes &&
        rp_loop_leading_lanes(f, operands[k] + first, rest) == rest)
      cut = first;
  }
  return cut == packing.step ? 0 : cut;
}

static rp_ref *lower_elementwise(rp_lowerer *self, const rp_node *node) {
  rp_loop *f = self->frame.f;
  rp_type type = node->results.at[0]->type;
  size_t arity = node->operands.count;
  rp_element_op op = {node->op, node->attrs, node->operands.at[arity - 1]->type.element,
                      type.element};
  int count = (int)rp_type_count(type);
  rp_packing packing =
      rp_packing_of(f, rp_element_bytes(op.operand) == 8 ? op.operand : op.result, type.shape);
  int lanes = packing.lanes;
  rp_ref *operands[3], *results = RP_NEW_ARRAY(self->arena, rp_ref, (size_t)count);
  for (size_t k = 0; k < arity; k++)
    operands[k] = scalars_of(self, node->operands.at[k], count > 2 ? packing : unpacked);

  int cut = find_cut(f, node, operands, count, packing);
  int step =
      is_best_packed(f, node, operands, (int)rp_min(count, packing.step), lanes) ? packing.step : 1;
  for (int i = 0, active; i < count; i += active) {
    active = !cut ? (int)rp_min(count - i, step) : i ? count - cut : cut;
    if (cut) lanes = rp_lanes_for(active, packing.lanes);
    rp_ref inputs[3] = {0};
    for (size_t k = 0; k < arity; k++)
      inputs[k] = active == 1 ? operands[k][i] : rp_loop_pack(f, operands[k] + i, active, lanes);
    unpack(f, rp_emit_element_op(f, op, inputs), results + i, active);
  }
  return results;
}

void rp_lower_scalars(rp_lowerer *self, const rp_node *node) {
  rp_values results = node->results;
  int count = (int)rp_type_count(results.at[0]->type);
  self->cost_ns = rp_saturating_add(self->cost_ns, 1 + count / 4);
  if (rp_op_is(node->op, RP_ELEMENTWISE)) {
    self->values[results.at[0]->id].scalars = lower_elementwise(self, node);
    return;
  }
  if (node->op == RP_OP_COPY || node->op == RP_OP_RESHAPE) {
    self->values[results.at[0]->id].scalars = scalars_of(self, node->operands.at[0], unpacked);
    return;
  }
  rp_body *body = rp_body_new(&self->kernels);
  const rp_expr ***exprs = RP_NEW_ARRAY(self->arena, const rp_expr **, results.count);
  for (size_t k = 0; k < results.count; k++) exprs[k] = describe(body, results.at[k], true);
  rp_emitter *emitter = rp_emitter_new(&self->frame, &body->graph);
  for (size_t k = 0; k < results.count; k++) {
    rp_type type = results.at[k]->type;
    rp_packing packing = rp_packing_of(emitter->f, type.element, type.shape);
    rp_ref *scalars = RP_NEW_ARRAY(self->arena, rp_ref, (size_t)count);
    if (node->op != RP_OP_REDUCE || count == 1 ||
        !rp_emit_superwords(emitter, exprs[k], count, packing, scalars))
      scalars = emit_elements(emitter, exprs[k], count, count > 3 ? packing : unpacked);
    self->values[results.at[k]->id].scalars = scalars;
  }
}
