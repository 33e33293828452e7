#include "cpu/interior.h"

#include "cpu/tuning.h"
#include "loop/counted.h"

// A test's index, by the loops that its terms belong to.
typedef struct {
  int64_t outer_centre;    // The constant and the outer terms, in the middle of their loops.
  int64_t outer_quarter;   // What a quarter of the outer loops adds.
  int64_t least, greatest; // Of the terms of loops inside the strip variable's.
  int64_t scale;           // Of the strip variable.
  bool has_outer_terms;
} parts;

static uint64_t inner_bits(const rp_vector_loops *loops) {
  return ~(rp_variable_bit(loops->strip_variable) - 1);
}

static bool take_apart(const rp_vector_loops *loops, const rp_expr *test, parts *p) {
  *p = (parts){.outer_centre = test->index.constant};
  for (size_t i = 0; i < test->index.count; i++) {
    rp_term term = test->index.terms[i];
    bool is_variable = term.atom->kind == RP_EXPR_VARIABLE;
    int64_t last =
        is_variable ? loops->kernel->variables.at[term.atom->number].size - 1 : term.atom->max;
    if (!(term.atom->depends & inner_bits(loops))) {
      p->outer_centre += last / 2 * term.scale;
      if (is_variable) p->outer_quarter += last / 4 * term.scale;
      p->has_outer_terms |= last > 0;
    } else if (!is_variable) {
      return false;
    } else if (term.atom->number == loops->strip_variable) {
      p->scale = term.scale;
    } else {
      *(term.scale < 0 ? &p->least : &p->greatest) += last * term.scale;
    }
  }
  return p->scale != 0;
}

static rp_range_answer answer_at(const rp_expr *test, const parts *p, int64_t position) {
  int64_t index = p->outer_centre + position * p->scale;
  if (index + p->greatest < 0) return RP_BELOW_RANGE;
  if (index + p->least >= test->number) return RP_ABOVE_RANGE;
  return index + p->least >= 0 && index + p->greatest < test->number ? RP_IN_RANGE : RP_UNANSWERED;
}

// The position nearest to `limit` at which the test has the same answer as at `centre`. Answers are
// monotonic.
static int64_t reach(const rp_expr *test, const parts *p, int64_t centre, int64_t limit) {
  rp_range_answer answer = answer_at(test, p, centre);
  while (centre != limit) {
    int64_t middle = limit - (limit - centre) / 2;
    if (answer_at(test, p, middle) == answer) centre = middle;
    else limit = middle + (middle > centre ? -1 : 1);
  }
  return centre;
}

// A quarter of the way through the loops, or three quarters.
static rp_range_answer answer_on_side(const rp_expr *test, parts p, int64_t size, int side) {
  p.outer_centre += side ? p.outer_quarter : -p.outer_quarter;
  return answer_at(test, &p, side ? size - size / 4 : size / 4);
}

static void set_answers(const rp_graph *graph, rp_interior *interior, const rp_expr *test,
                        rp_range_answer first, rp_range_answer second) {
  for (int side = 0; side < RP_MAX_SIDES; side++) {
    if (!interior->sides)
      interior->answers[side] = RP_NEW_ARRAY(graph->arena, rp_range_answer, graph->exprs.count);
    interior->answers[side][test->id] = side ? second : first;
  }
  interior->sides = (int)rp_max(interior->sides, first == second ? 1 : 2);
}

rp_interior rp_find_interior(const rp_vector_loops *loops) {
  enum { FEWEST_VECTORS = 4 };
  const rp_graph *graph = &loops->kernel->body->graph;
  int v = loops->strip_variable;
  if (v < 0 || loops->lanes == 1 || loops->transposed_variable >= 0 || loops->lane_variable >= 0 ||
      graph->has_wide_indices ||
      loops->kernel->variables.at[v].size < FEWEST_VECTORS * loops->lanes)
    return (rp_interior){0};
  int64_t size = loops->kernel->variables.at[v].size;
  rp_interior interior = {.end = size};
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *test = loops->exprs.at[i];
    parts p;
    if (test->kind != RP_EXPR_IN_RANGE || !take_apart(loops, test, &p)) continue;
    rp_range_answer first = answer_on_side(test, p, size, 0),
                    second = answer_on_side(test, p, size, 1);
    if (first && second && first != second && loops->exprs.count <= RP_MAX_TWO_SIDED_EXPRS) {
      set_answers(graph, &interior, test, first, second);
      RP_PUSH(graph->arena, interior.dividing, test);
      continue;
    }
    int64_t begin = rp_max(interior.begin, reach(test, &p, size / 2, 0));
    int64_t end = rp_min(interior.end, reach(test, &p, size / 2, size - 1) + 1);
    if (!answer_at(test, &p, size / 2) || end - begin <= size / 2 + loops->lanes) continue;
    interior.begin = begin;
    interior.end = end;
    set_answers(graph, &interior, test, answer_at(test, &p, size / 2),
                answer_at(test, &p, size / 2));
    if (p.has_outer_terms) RP_PUSH(graph->arena, interior.checked, test);
  }
  return interior;
}

// Whether the checked tests have their answers throughout the interior.
static rp_ref emit_checks(rp_emitter *emitter, const rp_vector_loops *loops,
                          const rp_interior *interior) {
  rp_loop *f = emitter->f;
  rp_ref holds = rp_emit_constant(f, RP_I1, 1, 1);
  for (size_t i = 0; i < interior->checked.count; i++) {
    const rp_expr *test = interior->checked.at[i];
    parts p;
    take_apart(loops, test, &p);
    int64_t first = interior->begin * p.scale, last = (interior->end - 1) * p.scale;
    int64_t least = p.least + rp_min(first, last), greatest = p.greatest + rp_max(first, last);
    rp_ref outer = rp_emit_outer_terms(emitter, test->index, inner_bits(loops)), agrees;
    if (interior->answers[0][test->id] == RP_BELOW_RANGE)
      agrees = rp_with_constant(f, RP_LOOP_LT, outer, -greatest);
    else if (interior->answers[0][test->id] == RP_ABOVE_RANGE)
      agrees = rp_loop_binary(f, RP_LOOP_LE, rp_loop_i64(f, test->number - least), outer);
    else
      agrees = rp_with_constant(f, RP_LOOP_ULT, rp_with_constant(f, RP_LOOP_ADD, outer, least),
                                test->number - (greatest - least));
    holds = rp_loop_binary(f, RP_LOOP_AND, holds, agrees);
  }
  return holds;
}

// Narrows a range to the positions at which scale * position + offset is not negative.
static void require(rp_loop *f, rp_ref *begin, rp_ref *end, int64_t scale, rp_ref offset) {
  int64_t step = rp_max(scale, -scale);
  rp_ref room = scale > 0 ? rp_loop_binary(f, RP_LOOP_SUB, rp_loop_i64(f, step - 1), offset)
                          : rp_with_constant(f, RP_LOOP_ADD, offset, step);
  rp_ref limit = rp_with_constant(f, RP_LOOP_UDIV, rp_with_constant(f, RP_LOOP_MAX, room, 0), step);
  if (scale > 0) *begin = rp_loop_binary(f, RP_LOOP_MAX, *begin, limit);
  else *end = rp_loop_binary(f, RP_LOOP_MIN, *end, limit);
}

rp_strip_starts rp_emit_interior_starts(rp_emitter *emitter, const rp_vector_loops *loops,
                                        const rp_interior *interior, int side, int64_t width) {
  rp_loop *f = emitter->f;
  rp_ref begin = rp_loop_i64(f, interior->begin), end = rp_loop_i64(f, interior->end);
  for (size_t i = 0; i < interior->dividing.count; i++) {
    const rp_expr *test = interior->dividing.at[i];
    parts p;
    take_apart(loops, test, &p);
    rp_ref outer = rp_emit_outer_terms(emitter, test->index, inner_bits(loops));
    rp_range_answer answer = interior->answers[side][test->id];
    int64_t lowest = answer == RP_IN_RANGE ? 0 : test->number;
    int64_t highest = answer == RP_IN_RANGE ? test->number - 1 : -1;
    if (answer != RP_BELOW_RANGE)
      require(f, &begin, &end, p.scale, rp_with_constant(f, RP_LOOP_ADD, outer, p.least - lowest));
    if (answer != RP_ABOVE_RANGE)
      require(f, &begin, &end, -p.scale,
              rp_loop_binary(f, RP_LOOP_SUB, rp_loop_i64(f, highest - p.greatest), outer));
  }
  rp_ref count =
      rp_with_constant(f, RP_LOOP_SUB, rp_loop_binary(f, RP_LOOP_SUB, end, begin), width - 1);
  count = rp_with_constant(f, RP_LOOP_MAX, count, 0);
  return (rp_strip_starts){
      begin, rp_loop_select(f, emit_checks(emitter, loops, interior), count, rp_loop_i64(f, 0))};
}
