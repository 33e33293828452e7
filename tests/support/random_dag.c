#include "support/random_dag.h"

#include "support/generator.h"

rp_dag random_dag(rp_arena *arena, uint64_t seed, uint32_t op_count, uint32_t reach) {
  generator *g = &(generator){.state = rp_hash_mix(1, seed)};
  rp_dag dag = {arena};
  uint32_t *makers = RP_NEW_ARRAY(arena, uint32_t, 3 * (size_t)op_count);
  int64_t ends = percent(g, 25) ? between(g, 0, op_count / 4) : 0;
  for (int64_t op = 0; op < op_count; op++) {
    rp_phase phase = op < ends ? RP_SET_UP : op < op_count - ends ? RP_BODY : RP_TEAR_DOWN;
    rp_dag_add_op(&dag, phase, percent(g, 10) ? between(g, 1, 1000) : 0);
    int64_t made = (int64_t)dag.buffers.count;
    for (int64_t inputs = made ? ONE_OF(g, 0, 1, 1, 2, 2, 3) : 0; inputs; inputs--) {
      int64_t first = percent(g, 2) ? 0 : rp_max(made - reach, 0);
      uint32_t buffer = (uint32_t)between(g, first, made - 1);
      rp_dag_follow(&dag, makers[buffer]);
      rp_dag_use(&dag, buffer);
    }
    if (op && percent(g, 5)) rp_dag_follow(&dag, (uint32_t)between(g, 0, op - 1));
    for (int64_t results = ONE_OF(g, 1, 1, 1, 1, 2, 3); results; results--) {
      makers[dag.buffers.count] = (uint32_t)op;
      rp_dag_use(&dag, rp_dag_add_buffer(&dag, between(g, 1, ONE_OF(g, 64, 1024, 4096))));
    }
  }
  rp_dag_finish(&dag);
  return dag;
}
