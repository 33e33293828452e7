// Chooses a program's steps, and its results.
#include "ir/analysis.h"
#include "support/generator.h"

static const struct {
  step *take;
  int weight;
} steps[] = {
    {step_unary, 8},         {step_binary, 18},         {step_multiply_add, 4},
    {step_select, 6},        {step_convert, 5},         {step_bitcast, 2},
    {step_map, 1},           {step_broadcast, 5},       {step_transpose, 6},
    {step_slice, 6},         {step_reverse, 3},         {step_reshape, 7},
    {step_pad, 5},           {step_concatenate, 5},     {step_dynamic_slice, 4},
    {step_update, 6},        {step_gather, 4},          {step_scatter, 4},
    {step_reduce, 8},        {step_variadic_reduce, 3}, {step_row_chain, 4},
    {step_reduce_window, 2}, {step_cumulative, 3},      {step_select_and_scatter, 1},
    {step_sort, 2},          {step_top_k, 1},           {step_dot, 12},
    {step_convolution, 2},   {step_while, 6},           {step_case, 3},
    {step_call, 2},          {step_barrier, 1},         {step_tangle, 2},
    {step_scan_loop, 3},     {step_hazard, 14},         {step_sparse_loop, 10},
    {step_long_sum, 2},      {step_region, 6},
};

rp_value *random_step(generator *g, rp_value *x) {
  for (;;) {
    size_t choice = (size_t)between(g, 0, RP_COUNT_OF(steps) - 1);
    if (between(g, 1, 18) > steps[choice].weight) continue;
    rp_value *result = steps[choice].take(g, x);
    if (!result) continue;
    RP_PUSH(g->arena, g->pool, result);
    return result;
  }
}

void add_result(generator *g, rp_value *x, tolerance allowed) {
  RP_PUSH(g->arena, g->results, x);
  RP_PUSH(g->arena, g->tolerances, allowed);
}

const rp_attr *donation_for(rp_arena *arena, uint64_t result) {
  rp_attr *number = RP_NEW(arena, rp_attr), *dict = RP_NEW(arena, rp_attr);
  *number = (rp_attr){RP_ATTR_SCALAR, rp_scalar_type(RP_I32), result};
  *dict = (rp_attr){RP_ATTR_DICT, .items = RP_NEW(arena, const rp_attr *),
                    .names = RP_NEW(arena, rp_bytes), .count = 1};
  dict->items[0] = number;
  dict->names[0] = rp_bytes_of("tf.aliasing_output");
  return dict;
}

static void donate(generator *g, rp_function *main) {
  main->parameter_attrs = RP_NEW_ARRAY(g->arena, const rp_attr *, g->parameters.count);
  for (size_t r = 0; r < g->results.count; r++)
    for (size_t p = 0; p < g->parameters.count; p++) {
      if (main->parameter_attrs[p] || percent(g, 25) ||
          !rp_type_equal(g->parameters.at[p]->type, g->results.at[r]->type))
        continue;
      main->parameter_attrs[p] = donation_for(g->arena, r);
      break;
    }
}

static void add_input(generator *g) {
  rp_element element = random_element(g);
  rp_value *input = new_input(g, (rp_type){element, random_shape(g, g->size_limit)});
  RP_PUSH(g->arena, g->pool, input);
}

test_program random_program(rp_arena *arena, uint64_t seed, scatter_order order) {
  rp_module *module = RP_NEW(arena, rp_module);
  *module = (rp_module){arena, rp_bytes_of("random"), .main = RP_NEW(arena, rp_function)};
  rp_builder builder = {.module = module, .arena = arena};
  generator *g = &(generator){
      &builder, arena, rp_hash_mix(1, seed), .repeats = 1, .is_in_main = true, .scatters = order};
  g->size_limit = percent(g, 7) ? ONE_OF(g, 30000, 70000, 150000, 300000)
                                : ONE_OF(g, 1, 4, 16, 16, 60, 60, 300, 300, 1500, 1500, 8000);
  // Only a long program of large values gives the scheduler and the packer much to choose from.
  bool is_long = seed % 16 == 15;
  if (is_long) g->size_limit = 8000;
  g->favourite = (rp_element)ONE_OF(g, RP_F32, RP_F32, RP_F32, RP_I32, RP_I32, RP_F64, RP_I64);
  g->favourite = random_element(g);

  module->main->name = rp_bytes_of("main");
  module->main->body = rp_open_region(g->b, NULL, 0);
  RP_PUSH(arena, module->functions, module->main);
  add_input(g);
  int64_t most_steps = g->size_limit > 8000 ? 7 : ONE_OF(g, 4, 10, 24);
  for (int64_t left = is_long ? 60 : between(g, 1, most_steps); left; left--) {
    if (percent(g, 8)) add_input(g);
    random_step(g, pick_value(g));
  }

  // Whatever nothing else reads is a result, and a few more values are, some of them twice.
  module->main->body->parameters = (rp_values){g->parameters.at, g->parameters.count};
  rp_count_uses(module);
  for (size_t i = 0; i < g->pool.count; i++)
    if (!g->pool.at[i]->uses || percent(g, 6)) add_result(g, g->pool.at[i], (tolerance){0});
  if (!g->results.count || percent(g, 15)) add_result(g, pick_value(g), (tolerance){0});
  while (percent(g, 25)) add_approximate_result(g, pick_value(g));
  rp_close_region(g->b, (rp_values){g->results.at, g->results.count})->parameters =
      (rp_values){g->parameters.at, g->parameters.count};

  if (percent(g, 35)) donate(g, module->main);
  rp_order_functions(module);
  return (test_program){module, g->arguments.at, g->tolerances.at};
}
