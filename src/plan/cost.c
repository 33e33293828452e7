#include "plan/cost.h"

#include <math.h>

enum {
  // Instructions for each element, where elements are handled one at a time.
  GATHER_OPS = 3,
  SCATTER_OPS = 6,
  PARTITION_OPS = 12,
  SORT_OPS = 60,
  FFT_OPS = 15, // For each float, of which a point has two.
  // A range test and a blend, for a pad or a concatenation.
  SELECTION_OPS = 2,
  // A call of LAPACK, for each matrix.
  FACTORISATION_NS = 300,
  // The allocator keeps about this much between runs.
  KEPT_BYTES = 64 << 20,
  FAULTED_BYTES_PER_NS = 4,
};

// Of one step that waits for the one before it. Independent steps overlap, so this is under half
// the latency of a multiplication.
static const double dependent_op_ns = 0.5;

// Threads neither start together nor run at one speed, so the last ends this part of a task late.
static const double straggling_tasks = 0.1;

// For an F32 or I32. A division counts for the time that it takes.
static int plain_cost(rp_op op, bool is_float) {
  switch (op) {
  case RP_OP_POWER: return is_float ? 100 : 40;
  case RP_OP_DIGAMMA:
  case RP_OP_LGAMMA: return 90;
  case RP_OP_CBRT:
  case RP_OP_LOG2:
  case RP_OP_ATAN2:
  case RP_OP_TAN: return 45;
  case RP_OP_TANH:
  case RP_OP_LOGISTIC:
  case RP_OP_LOG1P: return 35;
  case RP_OP_LOG:
  case RP_OP_SINE:
  case RP_OP_COSINE: return 30;
  case RP_OP_CLZ:
  case RP_OP_REMAINDER: return 25;
  case RP_OP_EXP:
  case RP_OP_EXP2:
  case RP_OP_EXPM1: return 20;
  case RP_OP_POPCNT:
  case RP_OP_RSQRT: return 14;
  case RP_OP_DIVIDE: return is_float ? 6 : 20;
  case RP_OP_REDUCE_PRECISION:
  case RP_OP_SQRT: return 8;
  case RP_OP_MAXIMUM:
  case RP_OP_MINIMUM:
  case RP_OP_CONVERT:
  case RP_OP_ROUND_AWAY:
  case RP_OP_SIGN: return is_float ? 4 : 2;
  default: return 1;
  }
}

// Of widening an element, or of rounding or wrapping to it.
static int narrowness_cost(rp_element element) {
  if (element == RP_I1 || rp_element_bits(element) >= 32) return 0;
  if (!rp_is_float(element) || element == RP_F16) return 1;
  return element == RP_BF16 ? 4 : 12;
}

int rp_op_instructions(rp_op op, rp_element operand, rp_element result) {
  if (op == RP_OP_SELECT || op == RP_OP_BITCAST_CONVERT) return 1;
  int cost = op == RP_OP_CONVERT && rp_is_float(result) ? 1 : plain_cost(op, rp_is_float(operand));
  if (operand == RP_F64 && rp_op_is(op, RP_ELEMENTARY)) cost += cost / 3;
  return cost + narrowness_cost(operand) + narrowness_cost(result);
}

static double extent(const rp_value *x, rp_dims dimensions) {
  double product = 1;
  for (size_t i = 0; i < dimensions.count; i++)
    product *= (double)x->type.shape.at[dimensions.at[i]];
  return product;
}

// `ops` instructions for each vector of a part of `x`.
static double vector_ns(const rp_target *target, const rp_value *x, rp_work_part part, double ops) {
  int64_t lanes = target->vector_bytes / rp_max(rp_element_bytes(x->type.element), 4);
  double elements = (double)rp_type_count(x->type) * part.share;
  double idle_lanes = part.run ? (double)rp_round_up(part.run, lanes) / (double)part.run : 1;
  double vectors = ceil(elements * idle_lanes / (double)lanes);
  return ops * fmax(vectors / RP_OPS_PER_NS, dependent_op_ns);
}

static double scalar_ns(const rp_value *x, rp_work_part part, double ops) {
  return (double)rp_type_count(x->type) * part.share * ops / RP_OPS_PER_NS;
}

// Windows that are whole vectors move as such.
static double indexing_ns(const rp_target *target, const rp_node *node, const rp_value *windowed,
                          rp_work_part part, int ops) {
  double window = extent(windowed, node->attrs->indexing.window_dims);
  return scalar_ns(windowed, part, ops) / window + vector_ns(target, windowed, part, 1);
}

static double factorisation_ns(const rp_node *node, rp_work_part part) {
  rp_dims shape = node->operands.count ? node->operands.at[0]->type.shape : (rp_dims){0};
  if (shape.count < 2) return FACTORISATION_NS;
  double side = (double)shape.at[shape.count - 1];
  double matrices = (double)rp_dims_product((rp_dims){shape.at, shape.count - 2});
  return matrices * part.share * FACTORISATION_NS + scalar_ns(node->operands.at[0], part, side);
}

double rp_arithmetic_ns(const rp_target *target, const rp_node *node, rp_work_part part) {
  if (!node->results.count || !node->operands.count) return 0;
  const rp_value *first = node->operands.at[0], *result = node->results.at[0];
  const rp_value *last = node->operands.at[node->operands.count - 1];
  if (rp_op_is(node->op, RP_ELEMENTWISE))
    return vector_ns(target, result, part,
                     rp_op_instructions(node->op, last->type.element, result->type.element));
  switch (node->op) {
  case RP_OP_DOT_GENERAL:
    return vector_ns(target, result, part, extent(first, node->attrs->dot.lhs_contracting));
  case RP_OP_REDUCE:
  case RP_OP_REDUCE_SEGMENTS:
  case RP_OP_SCAN: return vector_ns(target, first, part, (double)node->regions[0]->nodes.count);
  case RP_OP_CONCATENATE:
  case RP_OP_PAD: return vector_ns(target, result, part, SELECTION_OPS);
  case RP_OP_GATHER: return indexing_ns(target, node, result, part, GATHER_OPS);
  case RP_OP_SCATTER: return indexing_ns(target, node, last, part, SCATTER_OPS);
  case RP_OP_ARGPARTITION: return scalar_ns(first, part, PARTITION_OPS);
  case RP_OP_SORT_KEYS:
  case RP_OP_ARGSORT:
  case RP_OP_ARGSORT_BY: return scalar_ns(first, part, SORT_OPS);
  case RP_OP_FFT_ALONG: return scalar_ns(first, part, FFT_OPS);
  case RP_OP_CUSTOM_CALL: return factorisation_ns(node, part);
  default: return 0;
  }
}

double rp_traffic_ns(rp_processor processor, double bytes, double held_bytes) {
  if (held_bytes <= (double)processor.target->l2_bytes * processor.threads)
    return bytes / RP_CACHED_BYTES_PER_NS;
  return bytes /
         (held_bytes <= RP_SHARED_CACHE_BYTES ? RP_SHARED_BYTES_PER_NS : RP_MEMORY_BYTES_PER_NS);
}

double rp_allocation_ns(double bytes) { return fmax(bytes - KEPT_BYTES, 0) / FAULTED_BYTES_PER_NS; }

double rp_tasks_ns(int threads, int64_t tasks, double each_ns) {
  if (threads == 1) return (double)tasks * each_ns;
  return RP_FORK_NS + ((double)rp_ceil_div(tasks, threads) + straggling_tasks) * each_ns;
}

double rp_shared_ns(int threads, double work_ns) {
  return threads == 1 || work_ns < RP_THREADED_COST_NS ? work_ns : RP_FORK_NS + work_ns / threads;
}
