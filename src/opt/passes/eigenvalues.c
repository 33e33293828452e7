// JAX's `eigvalsh` asks LAPACK for the eigenvectors too, and drops them. They are most of the work.
#include "ir/analysis.h"
#include "ir/visit.h"
#include "opt/passes.h"

static bool has_unused_eigenvectors(const rp_node *node) {
  static const char *const targets[] = {"lapack_ssyevd_ffi", "lapack_dsyevd_ffi",
                                        "lapack_cheevd_ffi", "lapack_zheevd_ffi"};
  if (node->op != RP_OP_CUSTOM_CALL || !node->results.count || node->results.at[0]->uses)
    return false;
  for (size_t i = 0; i < RP_COUNT_OF(targets); i++)
    if (rp_bytes_are(node->attrs->custom_call.target, targets[i])) return true;
  return false;
}

static void skip_vectors(const rp_node *node, void *arena) {
  const rp_attr *old = has_unused_eigenvectors(node) ? node->attrs->custom_call.config : NULL;
  const rp_attr *mode = rp_attr_find(old, "mode");
  if (!mode || mode->kind != RP_ATTR_SCALAR || mode->bits != 'V') return;
  rp_attr *values_only = rp_arena_copy(arena, mode, 1, sizeof *mode);
  values_only->bits = 'N';
  rp_attr *config = rp_arena_copy(arena, old, 1, sizeof *old);
  config->items = RP_NEW_ARRAY(arena, const rp_attr *, old->count);
  for (size_t i = 0; i < old->count; i++)
    config->items[i] = old->items[i] == mode ? values_only : old->items[i];
  rp_attrs *attrs = rp_arena_copy(arena, node->attrs, 1, sizeof *attrs);
  attrs->custom_call.config = config;
  ((rp_node *)node)->attrs = attrs;
}

void rp_skip_eigenvectors(rp_module *module) {
  rp_visit_module(module, skip_vectors, module->arena);
}
