// Lowers a LAPACK call to tasks that each call a generated function, for one matrix of the batch or
// a few columns of a solve.
#include "cpu/linalg/dense.h"
#include "cpu/steps.h"
#include "kernel/emit.h"
#include "loop/math_ops.h"

enum { MAX_PORTS = 4 };

static const struct {
  const char *name;
  void (*emit)(const rp_dense *d);
  int step_ns;      // The latency from one pivot or reflection to the next.
  int terms_per_ns; // Of rows x columns x steps.
} routines[] = {
    [RP_DENSE_SOLVE] = {"triangular solve", rp_emit_solve, 4, 32},
    [RP_DENSE_CHOLESKY] = {"Cholesky", rp_emit_cholesky, 16, 96},
    [RP_DENSE_LU] = {"LU", rp_emit_lu, 30, 48},
    [RP_DENSE_QR] = {"QR", rp_emit_qr, 60, 8},
    [RP_DENSE_FORM_Q] = {"Q", rp_emit_form_q, 30, 8},
    [RP_DENSE_MULTIPLY_Q] = {"product with Q", rp_emit_multiply_q, 30, 6},
};

static int64_t workspace_bytes(rp_dense_problem p) {
  int64_t bytes = rp_element_bytes(p.element);
  if (p.routine == RP_DENSE_SOLVE || p.routine == RP_DENSE_CHOLESKY) return 0;
  if (p.routine != RP_DENSE_LU) return rp_padded_length(p.element, p.rows) * bytes;
  return p.rows * rp_padded_length(p.element, p.columns) * bytes + RP_DENSE_LINE_BYTES;
}

static int64_t estimate_ns(rp_dense_problem p) {
  int64_t steps = p.steps ? p.steps : p.rows;
  return steps *
         (routines[p.routine].step_ns + p.rows * p.columns / routines[p.routine].terms_per_ns);
}

typedef struct {
  rp_dense_problem problem;
  int function;
} generated;

static bool has_problem(const void *item, const void *key) {
  const rp_dense_problem *a = item, *b = key;
  return a->routine == b->routine && a->element == b->element && a->rows == b->rows &&
         a->columns == b->columns && a->steps == b->steps && a->is_lower == b->is_lower &&
         a->has_unit_diagonal == b->has_unit_diagonal && a->transposes_q == b->transposes_q;
}

static int function_for(rp_lowerer *self, rp_dense_problem p, int parameter_count) {
  uint64_t hash = rp_hash_mix(rp_hash_mix(p.routine, (uint64_t)p.rows), (uint64_t)p.columns);
  generated *known = rp_table_find(self->dense_functions, hash, has_problem, &p);
  if (known) return known->function;

  rp_loop *f = rp_loop_function(self->out.program, routines[p.routine].name, parameter_count);
  int64_t length = rp_max(p.routine == RP_DENSE_LU ? p.columns : p.rows, 2);
  rp_dense d = {f, p, rp_held_kind(p.element),
                rp_lanes_for(length, self->target->vector_bytes / rp_element_bytes(p.element)),
                self->target->vector_registers};
  routines[p.routine].emit(&d);
  known = RP_NEW(self->arena, generated);
  *known = (generated){p, rp_loop_finish(f, 0)};
  rp_table_add(self->arena, self->dense_functions, hash, known);
  return known->function;
}

typedef struct {
  rp_address address;
  int64_t matrix_bytes, group_bytes;
} port;

typedef struct {
  port ports[MAX_PORTS];
  int port_count, parameter_count;
  int64_t matrices, groups; // The groups are of each matrix's columns.
  int function, last_function;
} batch;

static void emit_calls(rp_frame *frame, rp_ref begin, rp_ref end, void *context) {
  const batch *self = context;
  rp_loop *f = frame->f;
  rp_counted loop = rp_counted_begin(f, begin, end, 1, NULL, 0);
  rp_ref matrix = loop.position, arguments[MAX_PORTS + 1];
  int64_t range = self->matrices * self->groups;
  rp_ref group = rp_take_coordinate(f, &matrix, &range, self->groups);
  for (int i = 0; i < self->port_count; i++) {
    const port *p = &self->ports[i];
    rp_ref offset = add(f, rp_with_constant(f, RP_LOOP_MUL, matrix, p->matrix_bytes),
                        rp_with_constant(f, RP_LOOP_MUL, group, p->group_bytes));
    arguments[i] = add(f, rp_frame_address(frame, &p->address), offset);
  }
  arguments[self->port_count] = frame->local;
  rp_ref callee = choose(f, rp_with_constant(f, RP_LOOP_EQ, group, self->groups - 1),
                         rp_loop_function_address(f, self->last_function),
                         rp_loop_function_address(f, self->function));
  rp_loop_call(f, callee, arguments, self->parameter_count);
  rp_counted_end(&loop, NULL, 0);
}

void rp_lower_dense_problem(rp_lowerer *self, const rp_node *node, rp_dense_problem problem) {
  batch work = {.matrices =
                    rp_type_count(node->results.at[0]->type) / problem.rows / problem.columns,
                .groups = 1};
  size_t operands = node->operands.count;
  for (size_t i = 0; i < operands + node->results.count - 1; i++) {
    const rp_value *value =
        i < operands ? node->operands.at[i] : node->results.at[i - operands + 1];
    work.ports[work.port_count++] =
        (port){rp_address_of(&self->kernels, value), rp_type_bytes(value->type) / work.matrices};
  }
  work.parameter_count = work.port_count + (workspace_bytes(problem) > 0);
  self->out.local_bytes = rp_max(self->out.local_bytes, workspace_bytes(problem));

  rp_dense_problem last = problem;
  if (problem.routine == RP_DENSE_SOLVE) {
    work.groups = rp_ceil_div(problem.columns, RP_TILE_COLUMNS);
    problem.columns = rp_ceil_div(problem.columns, work.groups);
    last.columns -= (work.groups - 1) * problem.columns;
    work.ports[1].group_bytes = problem.columns * problem.rows * rp_element_bytes(problem.element);
  }
  work.function = function_for(self, problem, work.parameter_count);
  work.last_function = function_for(self, last, work.parameter_count);
  int64_t tasks = work.matrices * work.groups;
  rp_run_tasks(self, node, tasks, rp_saturating_multiply(tasks, estimate_ns(problem)), emit_calls,
               &work);
}
