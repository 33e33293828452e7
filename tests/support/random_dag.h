// Seeded random graphs for the scheduler.
#pragma once

#include "schedule/dag.h"

// Ops with up to three results and three inputs, of sizes from 1 to 4096. Most inputs are made at
// most `reach` ops earlier. Some graphs have set-up and tear-down ops, and edges without data.
rp_dag random_dag(rp_arena *arena, uint64_t seed, uint32_t op_count, uint32_t reach);
