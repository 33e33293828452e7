#include "cpu/lookahead.h"

#include "cpu/tuning.h"
#include "loop/counted.h"

static bool is_gathered_along(const rp_expr *load, int variable) {
  if (load->kind != RP_EXPR_LOAD || load->operand_count || load->depends & RP_VOLATILE)
    return false;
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

// The same loops, at the start of a later row.
static rp_emitter *look_ahead(const rp_emitter *emitter, const rp_vector_loops *loops, int variable,
                              rp_ref position) {
  const rp_kernel *kernel = loops->kernel;
  rp_emitter *ahead = rp_emitter_copy(emitter);
  rp_unbind_rows(ahead);
  for (int v = 0; v < (int)kernel->variables.count; v++)
    if (v > variable || v == loops->strip_variable || v == loops->transposed_variable)
      rp_bind(ahead, v, 0, 0);
  position = rp_with_constant(ahead->f, RP_LOOP_ADD, position, RP_PREFETCHED_ROWS);
  rp_bind(
      ahead, variable,
      rp_with_constant(ahead->f, RP_LOOP_MIN, position, kernel->variables.at[variable].size - 1),
      0);
  return ahead;
}

void rp_prefetch_gathered_rows(const rp_emitter *emitter, const rp_vector_loops *loops,
                               int variable, rp_ref position) {
  const rp_kernel *kernel = loops->kernel;
  if (kernel->guard || kernel->prefix_length || rp_loop_step(loops, variable) > 1 ||
      kernel->variables.at[variable].role != RP_ROLE_FREE ||
      kernel->variables.at[variable].size < 4 * RP_PREFETCHED_ROWS)
    return;
  rp_emitter *ahead = NULL;
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *load = loops->exprs.at[i];
    if (!is_gathered_along(load, variable)) continue;
    if (!ahead) ahead = look_ahead(emitter, loops, variable, position);
    rp_emit_prefetch(ahead->f, load->element,
                     rp_emit_access(ahead, &load->address, load->element, load->index));
  }
}
