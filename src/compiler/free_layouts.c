#include "compiler/free_layouts.h"

#include "ir/analysis.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "opt/optimize.h"

static bool is_free(const rp_attr *const *attrs, rp_values ports, size_t index) {
  const rp_attr *mode = attrs ? rp_attr_find(attrs[index], "mhlo.layout_mode") : NULL;
  return mode && rp_bytes_are(mode->text, "auto") && rp_rank(ports.at[index]) > 1;
}

static bool is_any_free(const rp_attr *const *attrs, rp_values ports) {
  for (size_t i = 0; i < ports.count; i++)
    if (is_free(attrs, ports, i)) return true;
  return false;
}

// Whether a view takes each element once, with each dimension whole and forwards.
static bool only_permutes(const rp_node *node) {
  if (!node || node->op != RP_OP_VIEW) return false;
  rp_type from = node->operands.at[0]->type, to = node->results.at[0]->type;
  const rp_view *view = &node->attrs->view;
  for (size_t r = 0; r < to.shape.count; r++) {
    int64_t source = view->source_dims.at[r];
    if (to.shape.at[r] > 1 &&
        (source < 0 || from.shape.at[source] != to.shape.at[r] || view->steps.at[r] != 1))
      return false;
  }
  return rp_type_count(from) == rp_type_count(to);
}

// `major_first` lists the port's long dimensions, and perhaps the parts of a complex number, which
// must stay together. Dimensions of size 1 become the most major.
static int64_t *minor_to_major(rp_arena *arena, rp_dims major_first, const rp_value *port) {
  size_t rank = rp_rank(port);
  if (rp_is_complex(port->type.element) &&
      (!major_first.count || major_first.at[--major_first.count] != (int64_t)rank))
    return NULL;
  bool is_ascending = true;
  for (size_t i = 1; i < major_first.count; i++)
    is_ascending &= major_first.at[i - 1] < major_first.at[i];
  if (is_ascending) return NULL;
  rp_dims all = rp_dims_join(arena, rp_dims_others(arena, rank, major_first), major_first);
  int64_t *order = RP_NEW_ARRAY(arena, int64_t, rank);
  for (size_t i = 0; i < rank; i++) order[i] = all.at[rank - 1 - i];
  return order;
}

static int64_t *layout_of_result(rp_arena *arena, const rp_node *view, const rp_value *port) {
  rp_dims sources = view->attrs->view.source_dims,
          order = {rp_dims_new(arena, sources.count).at, 0};
  for (size_t d = 0; d < rp_rank(view->operands.at[0]); d++)
    if (rp_dims_has(sources, (int64_t)d))
      order.at[order.count++] = rp_dims_find(sources, (int64_t)d);
  return minor_to_major(arena, order, port);
}

static int64_t *layout_of_parameter(rp_arena *arena, const rp_node *view, const rp_value *port) {
  rp_dims sources = view->attrs->view.source_dims,
          order = {rp_dims_new(arena, sources.count).at, 0};
  for (size_t r = 0; r < sources.count; r++)
    if (sources.at[r] >= 0) order.at[order.count++] = sources.at[r];
  return minor_to_major(arena, order, port);
}

// The layout that the program itself asks for, through any other annotations. Otherwise null.
static int64_t *constrained_layout(rp_arena *arena, const rp_value *result) {
  for (const rp_node *call;
       (call = rp_made_by(result, RP_OP_CUSTOM_CALL)) && rp_is_identity_call(call);
       result = call->operands.at[result->index]) {
    const rp_attr *layouts = call->attrs->custom_call.result_layouts;
    if (!layouts || !rp_bytes_are(call->attrs->custom_call.target, "LayoutConstraint")) continue;
    rp_literal layout = layouts->items[result->index]->literal;
    int64_t *order = RP_NEW_ARRAY(arena, int64_t, rp_rank(result));
    for (size_t d = 0; d < rp_rank(result); d++)
      order[d] = (int64_t)rp_element_load(RP_I64, layout.data, layout.is_splat ? 0 : (int64_t)d);
    return order;
  }
  return NULL;
}

static void note_view(const rp_node *node, void *views) {
  if (only_permutes(node)) ((const rp_node **)views)[node->operands.at[0]->id] = node;
}

rp_free_layouts rp_choose_free_layouts(rp_module *module) {
  rp_arena *arena = module->arena;
  const rp_function *main_function = module->main;
  rp_values parameters = main_function->body->parameters, results = main_function->body->results;
  rp_free_layouts chosen = {RP_NEW_ARRAY(arena, int64_t *, parameters.count),
                            RP_NEW_ARRAY(arena, int64_t *, results.count)};
  if (!is_any_free(main_function->parameter_attrs, parameters) &&
      !is_any_free(main_function->result_attrs, results))
    return chosen;

  rp_order_functions(module);
  rp_module *trial = rp_clone_module(module);
  rp_optimize(trial);
  const rp_region *body = trial->main->body;
  const rp_node **views = RP_NEW_ARRAY(arena, const rp_node *, trial->value_count);
  rp_visit_region(body, note_view, (void *)views);
  for (size_t i = 0; i < results.count; i++) {
    const rp_node *view = body->results.at[i]->node;
    if (!is_free(main_function->result_attrs, results, i)) continue;
    chosen.results[i] = constrained_layout(arena, results.at[i]);
    if (chosen.results[i] || !only_permutes(view)) continue;
    chosen.results[i] = layout_of_result(arena, view, results.at[i]);
    views[view->operands.at[0]->id] = NULL; // If that is an argument, it must not turn as well.
  }
  for (size_t i = 0; i < parameters.count; i++) {
    const rp_value *parameter = body->parameters.at[i];
    if (is_free(main_function->parameter_attrs, parameters, i) && parameter->uses == 1 &&
        views[parameter->id])
      chosen.parameters[i] = layout_of_parameter(arena, views[parameter->id], parameters.at[i]);
  }
  return chosen;
}
