// Lowers the plan's loop nests, and the steps that store part by part.
#include "cpu/interior.h"
#include "cpu/interleave.h"
#include "cpu/loops.h"
#include "cpu/steps.h"
#include "cpu/tuning.h"

static bool reads_register_vector(const rp_lowerer *self, const rp_reads *reads) {
  for (size_t i = 0; i < reads->count; i++) {
    const rp_value *value = reads->at[i].value;
    if (rp_placement_of(self->plan, value)->home == RP_HOME_REGISTERS &&
        rp_type_count(value->type) > 1)
      return true;
  }
  return false;
}

static bool can_unroll(const rp_kernel *kernel, size_t v) {
  rp_variable variable = kernel->variables.at[v];
  bool is_innermost_part = v + 1 == kernel->variables.count ||
                           kernel->variables.at[v + 1].dimension != variable.dimension;
  return variable.size <= RP_MAX_INTERLEAVED_STORES && variable.size == variable.own_size &&
         is_innermost_part && !kernel->prefix_length;
}

// Whether each value of an outer variable takes one of the interleaved parts of some memory.
static bool sweeps_again(const rp_vector_loops *loops, size_t v) {
  for (size_t i = 0; (int)v < loops->strip_variable && i < loops->exprs.count; i++) {
    const rp_expr *load = loops->exprs.at[i];
    if (load->kind == RP_EXPR_LOAD && rp_index_scale(load->index, (int)v) == 1 &&
        rp_index_scale(load->index, loops->strip_variable) > 1)
      return true;
  }
  return false;
}

// A variable that is too short for vectors may do better unrolled. Its values then share their work
// and their loads, need no masks to choose a part of a concatenation, and interleave their stores.
static const rp_kernel *cheaper_kernel(const rp_lowerer *self, const rp_kernel *looped,
                                       rp_description description) {
  size_t v = looped->variables.count;
  while (v && !can_unroll(looped, v - 1)) v--;
  if (looped->variables.count < 2 || !v--) return looped;
  rp_vector_loops loops = rp_vectorise(looped, self->target);
  if (loops.cost_ns < RP_SHORTEST_INTERLEAVED_NS || loops.exprs.count > RP_MAX_INTERLEAVED_EXPRS)
    return looped;
  const rp_kernel *unrolled = rp_unroll_variable(looped, v, description);
  // The estimate is rough, and unrolling lengthens the code, so it must save a quarter. The
  // estimate does not know how often memory is swept.
  int64_t wanted_ns = loops.cost_ns + (sweeps_again(&loops, v) ? 1 : -1) * loops.cost_ns / 4;
  return rp_vectorise(unrolled, self->target).cost_ns < wanted_ns ? unrolled : looped;
}

void rp_run_description(rp_lowerer *self, const rp_node *node, rp_description description,
                        bool reads_registers) {
  // A loop could reach values in registers only through memory.
  const rp_kernel *kernel =
      reads_registers && rp_dims_product(description.shape) <= RP_UNROLLED_POINTS
          ? rp_build_unrolled_kernel(&self->kernels, description)
          : cheaper_kernel(self, rp_build_kernel(&self->kernels, description, NULL), description);
  rp_run_kernel(self, node, kernel);
}

// Each part of short rows is a pass over all of the result, with masked stores. One pass that lays
// the rows end to end may do better. Returns null if not.
static const rp_kernel *joined_rows(const rp_lowerer *self, const rp_node *node,
                                    rp_descriptions parts) {
  if (node->op != RP_OP_CONCATENATE || parts.count < 2 || parts.count > RP_MAX_JOINED_PARTS)
    return NULL;
  rp_dims shape = node->results.at[0]->type.shape;
  if (node->attrs->dimension + 1 != (int64_t)shape.count ||
      shape.at[shape.count - 1] > RP_LONGEST_JOINED_ROW ||
      rp_dims_product(shape) < RP_FEWEST_JOINED_POINTS)
    return NULL;
  const rp_kernel *whole =
      rp_build_kernel(&self->kernels, rp_describe_whole(self->arena, node), NULL);
  rp_vector_loops loops = rp_vectorise(whole, self->target);
  if (!loops.row_length || !rp_find_interior(&loops).sides) return NULL;
  int64_t pass_ns = 2 * rp_type_bytes(node->results.at[0]->type) / RP_CACHED_BYTES_PER_NS,
          parts_ns = 0;
  for (size_t i = 0; i < parts.count; i++)
    parts_ns +=
        pass_ns +
        rp_vectorise(rp_build_kernel(&self->kernels, parts.at[i], NULL), self->target).cost_ns;
  return loops.cost_ns < parts_ns ? whole : NULL;
}

void rp_lower_parts(rp_lowerer *self, const rp_step *step) {
  rp_descriptions parts = rp_describe_parts(&self->kernels, step);
  const rp_kernel *joined = joined_rows(self, step->node, parts);
  if (joined) {
    rp_run_kernel(self, step->node, joined);
    return;
  }
  bool reads_registers = reads_register_vector(self, &step->reads);
  for (size_t i = 0; i < parts.count; i++)
    rp_run_description(self, step->node, parts.at[i], reads_registers);
}

// A few sums may read the same row of a large matrix. If they are unrolled, a strip takes several
// such rows, and its sums are enough to hide each other's latency.
static const rp_kernel *reduction_kernel(const rp_lowerer *self, const rp_nest *nest) {
  const rp_kernel *looped = rp_build_nest_kernel(&self->kernels, nest, 0);
  if (looped->variables.count < 3) return looped;
  rp_vector_loops loops = rp_vectorise(looped, self->target);
  int v = loops.strip_variable;
  if (loops.lane_variable < 0 || !loops.streamed || v < 1 ||
      loops.streamed->depends & rp_variable_bit(v) || !can_unroll(looped, (size_t)v))
    return looped;
  const rp_kernel *unrolled =
      rp_unroll_variable(looped, (size_t)v, rp_describe_nest(self->arena, nest));
  return rp_vectorise(unrolled, self->target).strip_parts > 1 ? unrolled : looped;
}

void rp_lower_nests(rp_lowerer *self, const rp_step *step) {
  const rp_nest *nest = step->nests.at[0];
  if (nest->matmul) rp_lower_matmul(self, nest);
  else if (nest->reduction) rp_run_kernel(self, step->node, reduction_kernel(self, nest));
  else
    rp_run_description(self, step->node, rp_describe_nest(self->arena, nest),
                       reads_register_vector(self, &nest->reads));
}
