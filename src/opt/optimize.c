#include "opt/optimize.h"

#include "ir/analysis.h"
#include "ir/reduction.h"
#include "ir/visit.h"
#include "opt/expand/complex.h"
#include "opt/expand/special.h"
#include "opt/passes.h"
#include "opt/shapes.h"

// These expansions may build complex values, and ops that later passes expand further.
static bool expand_high_level(rp_builder *b, const rp_node *node, rp_value **results) {
  return rp_expand_shorthand(b, node, results) || rp_expand_small_lapack(b, node, results) ||
         rp_expand_custom_call(b, node, results) || rp_expand_batch_norm(b, node, results) ||
         rp_expand_linear_algebra(b, node, results) || rp_expand_random(b, node, results) ||
         rp_expand_special(b, node, results) || rp_expand_collective(b, node, results);
}

static void require_core(const rp_node *node, void *arena) {
  for (size_t r = 0; r < node->region_count && !rp_is_control_flow(node); r++)
    if (!rp_is_scalar_code(node->regions[r]))
      rp_fail_at(arena, node, RP_UNIMPLEMENTED,
                 "its region may hold only element-wise ops on scalars");
  if (!rp_op_is(node->op, RP_CORE))
    rp_fail_at(arena, node, RP_UNIMPLEMENTED, "this op is not supported");
}

static void inline_and_expand(rp_module *module) {
  rp_outline_expansions(module);
  rp_inline_calls(module, expand_high_level);
}

const rp_pass rp_passes[] = {
    {"inline", inline_and_expand},
    {"remove-complex", rp_remove_complex},
    {"batch-scan-products", rp_batch_scan_products, .is_optional = true},
    {"turn-weights", rp_turn_weights, .is_optional = true},
    {"channels-last", rp_put_channels_last, .is_optional = true},
    {"expand-to-core", rp_expand_to_core},
    {"localize-updates", rp_localize_updates, .is_optional = true},
    {"prune-control-flow", rp_prune_control_flow, .is_optional = true},
    {"carry-parts", rp_carry_parts, .is_optional = true},
    {"hoist-invariants", rp_hoist_invariants, .is_optional = true},
    {"vectorise-maps", rp_vectorise_maps, .is_optional = true},
    {"split-scans", rp_split_scans, .is_optional = true},
    {"thin-stacks", rp_thin_stacks, .is_optional = true},
    {"skip-eigenvectors", rp_skip_eigenvectors, .is_optional = true},
    {"orient-products", rp_orient_products, .is_optional = true},
    {"orient-reductions", rp_orient_reductions, .is_optional = true},
    {"lay-out", rp_lay_out, .is_optional = true},
    {"split-arg-extremes", rp_split_arg_extremes, .is_optional = true},
    {"select-for-sorts", rp_select_for_sorts, .is_optional = true},
    {"sort-values-alone", rp_sort_values_alone, .is_optional = true},
    {"reduce-by-segments", rp_reduce_by_segments, .is_optional = true},
    {"integer-extremes", rp_scatter_extremes_as_integers, .is_optional = true},
    {"block-products", rp_block_products},
    {"block-scatters", rp_block_scatters},
    {"block-reductions", rp_block_reductions},
    {"split-chains", rp_split_chains, .is_optional = true},
    {"fuse-multiply-adds", rp_fuse_multiply_adds, .is_optional = true},
    {"narrow-products", rp_narrow_products, .is_optional = true},
    {NULL},
};

void rp_run_pass(const rp_pass *pass, rp_module *module) {
  if (!pass->is_optional || !module->is_unoptimized) pass->run(module);
}

void rp_optimize(rp_module *module) {
  for (const rp_pass *pass = rp_passes; pass->name; pass++) rp_run_pass(pass, module);
  rp_order_functions(module);
  rp_visit_module(module, require_core, module->arena);
  rp_fix_reduction_orders(module);
}
