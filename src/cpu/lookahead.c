#include "cpu/lookahead.h"

#include "cpu/tuning.h"
#include "loop/counted.h"

static bool picks_rows(const rp_expr *load, int variable) {
  int64_t least = RP_LEAST_PREFETCHED_TABLE_BYTES / rp_element_bytes(load->element);
  bool is_far = false;
  for (size_t i = 0; i < load->index.count; i++) {
    rp_term term = load->index.terms[i];
    if (term.atom->kind != RP_EXPR_CLAMP || term.atom->depends < rp_variable_bit(variable))
      continue;
    if (!rp_is_innermost_dependency(term.atom, variable)) return false;
    is_far |= rp_saturating_multiply(term.atom->max, rp_max(term.scale, 0)) >= least;
  }
  return is_far;
}

// If the load picks along `variable` from one row after another, their length. Otherwise zero.
static int64_t picked_row_length(const rp_expr *load, int variable) {
  int64_t length = 0;
  for (size_t i = 0; i < load->index.count; i++) {
    rp_term term = load->index.terms[i];
    if (term.atom->depends < rp_variable_bit(variable)) continue;
    if (length || term.atom->kind != RP_EXPR_CLAMP || term.scale != 1) return 0;
    length = term.atom->max + 1;
  }
  return variable && rp_index_scale(load->index, variable - 1) == length ? length : 0;
}

// With the inner loops at their starts.
static rp_emitter *bind_ahead(const rp_emitter *emitter, const rp_vector_loops *loops, int variable,
                              rp_ref position) {
  rp_emitter *ahead = rp_emitter_copy(emitter);
  rp_unbind_rows(ahead);
  for (int v = 0; v < (int)loops->kernel->variables.count; v++)
    if (v > variable || v == loops->strip_variable || v == loops->transposed_variable)
      rp_bind(ahead, v, 0, 0);
  rp_bind(ahead, variable, position, 0);
  return ahead;
}

static void prefetch_later_pick(const rp_emitter *emitter, const rp_vector_loops *loops,
                                const rp_expr *load, int variable, rp_ref position) {
  rp_loop *f = emitter->f;
  int64_t size = loops->kernel->variables.at[variable].size;
  if (size < 4L * RP_PREFETCHED_ROWS || rp_loop_step(loops, variable) > 1) return;
  position = rp_with_constant(f, RP_LOOP_ADD, position, RP_PREFETCHED_ROWS);
  rp_emitter *ahead =
      bind_ahead(emitter, loops, variable, rp_with_constant(f, RP_LOOP_MIN, position, size - 1));
  rp_emit_prefetch(f, load->element,
                   rp_emit_access(ahead, &load->address, load->element, load->index));
}

// The loop passes evenly over the next row, if it will pick from most of that row's cache lines.
static void prefetch_next_row(const rp_emitter *emitter, const rp_vector_loops *loops,
                              const rp_expr *load, int variable, rp_ref position) {
  enum { LINE_BYTES = 64, MOST_SPACING = 4 };
  int64_t bytes = rp_element_bytes(load->element), length = picked_row_length(load, variable);
  int64_t spacing = rp_ceil_div(length, loops->kernel->variables.at[variable].size);
  if (length * bytes < RP_SHORTEST_PREFETCHED_ROW_BYTES ||
      length > RP_LEAST_PREFETCHED_TABLE_BYTES / 2 / bytes || spacing > MOST_SPACING)
    return;
  rp_loop *f = emitter->f;
  rp_emitter *ahead = bind_ahead(emitter, loops, variable, position);
  rp_loop_access access = rp_frame_access(ahead->frame, &load->address);
  access.index = rp_loop_binary(
      f, RP_LOOP_ADD, rp_emit_outer_terms(ahead, load->index, rp_variables_from(variable)),
      rp_with_constant(f, RP_LOOP_MUL, position, spacing));
  access.offset_bytes += length * bytes;
  for (int64_t done = 0; done < rp_loop_step(loops, variable) * spacing * bytes;
       done += LINE_BYTES) {
    rp_emit_prefetch(f, load->element, access);
    access.offset_bytes += LINE_BYTES;
  }
}

void rp_prefetch_gathers(const rp_emitter *emitter, const rp_vector_loops *loops, int variable,
                         rp_ref position) {
  const rp_kernel *kernel = loops->kernel;
  if (kernel->guard || kernel->prefix_length || kernel->variables.at[variable].role != RP_ROLE_FREE)
    return;
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *load = loops->exprs.at[i];
    if (load->kind != RP_EXPR_LOAD || load->operand_count || load->depends & RP_VOLATILE ||
        load->index.max < RP_LEAST_PREFETCHED_TABLE_BYTES / rp_element_bytes(load->element))
      continue;
    if (picks_rows(load, variable)) prefetch_later_pick(emitter, loops, load, variable, position);
    else if (variable + 1 == (int)kernel->variables.count)
      prefetch_next_row(emitter, loops, load, variable, position);
  }
}
