#include "cpu/matmul/padding.h"

#include "loop/counted.h"

static bool implies(const rp_expr *test, const rp_expr *part) {
  return test == part || (rp_is_op(test, RP_OP_AND) &&
                          (implies(test->operands[0], part) || implies(test->operands[1], part)));
}

// The same load wherever `test` holds, without the clamps that keep it inside elsewhere.
static const rp_expr *without_clamps(rp_graph *graph, const rp_expr *load, const rp_expr *test) {
  rp_index index = rp_index_constant(load->index.constant);
  for (size_t i = 0; i < load->index.count; i++) {
    rp_term term = load->index.terms[i];
    const rp_expr *clamped = term.atom->kind == RP_EXPR_CLAMP ? term.atom->operands[0] : NULL;
    rp_index part = {.max = term.atom->max, .terms = &(rp_term){term.atom, 1}, .count = 1};
    if (clamped && clamped->kind == RP_EXPR_INDEX && clamped->element == RP_I64 &&
        implies(test, rp_expr_in_range(graph, clamped->index, term.atom->max + 1)))
      part = clamped->index;
    index = rp_index_add(graph, index, part, term.scale);
  }
  rp_expr *bare = rp_expr_placeholder(graph, load->element, load->depends);
  bare->kind = RP_EXPR_LOAD;
  bare->address = load->address;
  bare->index = index;
  return bare;
}

void rp_separate_padding(rp_tiling *t) {
  const rp_expr *select = t->left, *load = t->left_load;
  int last = rp_last_reduced(t);
  if (!rp_is_op(select, RP_OP_SELECT) || !load || load->operand_count) return;
  const rp_expr *test = select->operands[0], *padding = select->operands[2];
  bool is_in_memory = select->operands[1] == load || t->kernel->matmul.is_left_in_memory;
  if (!is_in_memory || test->depends & rp_variable_bit(last) || padding->depends ||
      rp_index_scale(load->index, last) * rp_element_bytes(load->element) != t->element_bytes)
    return;
  load = without_clamps(&t->kernel->body->graph, load, test);
  for (int v = 0; v <= last; v++)
    if (!rp_index_is_linear_in(load->index, v)) return;
  t->left_test = test;
  t->left_padding = padding;
  t->left = t->left_load = load;
}

int64_t rp_padding_bytes(const rp_tiling *t) {
  return t->left_test ? rp_round_up(rp_size_of(t, rp_last_reduced(t)), t->lanes) * t->element_bytes
                      : 0;
}

void rp_fill_padding(rp_matmul_task *self) {
  const rp_tiling *t = self->t;
  rp_loop *f = self->f;
  if (!t->left_test) return;
  rp_element element = self->matmul->element;
  rp_ref vector = rp_loop_splat(f, rp_emit(self->emitter, t->left_padding), t->lanes);
  rp_counted loop =
      rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, rp_padding_bytes(t) / t->element_bytes),
                       t->lanes, NULL, 0);
  rp_emit_store(f, element, vector,
                (rp_loop_access){.base = self->emitter->frame->local,
                                 .index = loop.position,
                                 .offset_bytes = self->matmul->padding_offset});
  rp_counted_end(&loop, NULL, 0);
}

void rp_choose_row_starts(rp_matmul_task *self) {
  const rp_tiling *t = self->t;
  rp_emitter *emitter = self->emitter;
  rp_loop *f = self->f;
  const rp_expr *load = t->left_load;
  int64_t bytes = rp_element_bytes(load->element);
  rp_bind(emitter, t->row, self->first_row, 0);
  rp_ref first = rp_loop_binary(
      f, RP_LOOP_ADD, rp_frame_address(emitter->frame, &load->address),
      rp_with_constant(
          f, RP_LOOP_MUL,
          rp_emit_outer_terms(emitter, load->index, rp_variable_bit(rp_last_reduced(t))), bytes));
  rp_ref padding =
      rp_with_constant(f, RP_LOOP_ADD, emitter->frame->local, self->matmul->padding_offset);
  for (int i = 0; i < self->rows; i++) {
    rp_bind(emitter, t->row, self->first_row, i);
    rp_ref inside =
        rp_with_constant(f, RP_LOOP_ADD, first, i * rp_index_scale(load->index, t->row) * bytes);
    self->row_starts[i] = rp_loop_select(f, rp_emit(emitter, t->left_test), inside, padding);
  }
  rp_bind(emitter, t->row, self->first_row, 0);
}
