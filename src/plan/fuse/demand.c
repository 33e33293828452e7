#include "plan/fuse/demand.h"

#include "ir/reduction.h"
#include "plan/passes.h"

static void add_reader(rp_demand *to, rp_reader added) {
  for (int i = 0; i < rp_known_readers(to); i++)
    if (to->readers[i].key == added.key) return;
  if (to->reader_count < RP_MAX_FUSED_READERS) to->readers[to->reader_count] = added;
  if (to->reader_count <= RP_MAX_FUSED_READERS) to->reader_count++;
}

void rp_add_demand(rp_demand *to, const rp_demand *from) {
  to->parted = !to->depth || to->parted == from->parted ? from->parted : 0;
  to->is_in_window = (!to->depth || to->is_in_window) && from->is_in_window;
  to->is_read_by_runs = (!to->depth || to->is_read_by_runs) && from->is_read_by_runs;
  to->is_read_by_windows = (!to->depth || to->is_read_by_windows) && from->is_read_by_windows;
  to->latest = from->latest > to->latest ? from->latest : to->latest;
  to->most_points = rp_max(to->most_points, from->most_points);
  to->is_read_in_loop |= from->is_read_in_loop;
  to->is_copied_in_loop |= from->is_copied_in_loop;
  for (int i = 0; i < rp_known_readers(from); i++) add_reader(to, from->readers[i]);
  to->reader_count = (int)rp_max(to->reader_count, from->reader_count);
  to->depth = (int)rp_max(to->depth, from->depth);
  to->copies = (int)rp_max(to->copies, from->copies);
  to->repeats |= from->repeats;
  to->is_by_address |= from->is_by_address;
  to->is_copied |= from->is_copied;
  to->is_reshaped |= from->is_reshaped;
  to->is_summed_product |= from->is_summed_product;
  to->is_read_often |= from->is_read_often;
  to->is_streamed |= from->is_streamed;
  to->is_in_summed_product |= from->is_in_summed_product;
  to->burden = rp_max(to->burden, from->burden);
  to->is_gathered |= from->is_gathered;
  to->is_for_index |= from->is_for_index;
  to->is_indexed |= from->is_indexed;
}

bool rp_sums_whole_rows(const rp_node *node) {
  if (node->op != RP_OP_REDUCE || !rp_summed_product(node)) return false;
  rp_dims shape = node->operands.at[0]->type.shape;
  return shape.count && shape.at[shape.count - 1] >= RP_SHORTEST_WINDOWED_ROW &&
         !rp_dims_has(node->attrs->dimensions, (int64_t)shape.count - 1);
}

bool rp_runs_along_rows(const rp_node *view, int64_t d) {
  int64_t last = (int64_t)rp_rank(view->operands.at[0]) - 1;
  return last >= 0 && view->attrs->view.source_dims.at[d] == last &&
         view->attrs->view.steps.at[d] == 1;
}

bool rp_is_parted(const rp_node *node, const rp_demand *wanted) {
  return node->op == RP_OP_CONCATENATE && wanted->parted == node->attrs->dimension + 1;
}

// Whether it sums products along long rows, as a convolution does with one output feature.
static bool sums_along_rows(const rp_node *node) {
  if (node->op != RP_OP_REDUCE || !rp_summed_product(node)) return false;
  rp_dims shape = node->operands.at[0]->type.shape;
  return rp_lane_dimension(node) + 1 == (int64_t)shape.count && node->attrs->dimensions.count > 1 &&
         shape.at[shape.count - 1] >= RP_SHORTEST_WINDOWED_ROW;
}

// How many elements of operand `k` a node asks for when it runs on its own.
static int64_t points_asked(const rp_node *node, size_t k) {
  // Each part of a scatter's index vectors is read once for each vector, as with a gather.
  if (node->op == RP_OP_SCATTER && k == node->results.count &&
      rp_made_by(node->operands.at[k], RP_OP_CONCATENATE))
    return rp_type_count(node->operands.at[k]->type) /
           rp_max((int64_t)node->attrs->indexing.index_map.count, 1);
  bool walks_result = rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES) &&
                      node->op != RP_OP_CONCATENATE && node->op != RP_OP_DYNAMIC_UPDATE_SLICE &&
                      !rp_has_holes(node);
  return rp_type_count((walks_result ? node->results.at[0] : node->operands.at[k])->type);
}

// With few columns, one pass over the left operand serves them all.
static bool streams_left_operand(const rp_node *dot) {
  const rp_value *right = dot->operands.at[1];
  int64_t columns = 1;
  for (size_t d = 0; d < rp_rank(right); d++)
    if (!rp_dims_has(dot->attrs->dot.rhs_batch, (int64_t)d) &&
        !rp_dims_has(dot->attrs->dot.rhs_contracting, (int64_t)d))
      columns *= right->type.shape.at[d];
  return columns <= RP_FEW_ROWS;
}

static bool reads_left_by_runs(const rp_node *dot) {
  const rp_value *left = dot->operands.at[0];
  rp_dims contracted = dot->attrs->dot.lhs_contracting;
  int64_t d = contracted.at[contracted.count - 1];
  return rp_made_by(left, RP_OP_VIEW) && rp_runs_along_rows(left->node, d) &&
         left->type.shape.at[d] >= RP_SHORTEST_WINDOWED_ROW;
}

static bool steps_forwards(const rp_node *node) {
  for (size_t d = 0; node->op == RP_OP_VIEW && d < node->attrs->view.steps.count; d++)
    if (node->attrs->view.steps.at[d] < 0) return false;
  return node->op == RP_OP_VIEW;
}

typedef struct {
  bool overlap, are_strided, slide_along_rows;
} windows;

// Windows overlap in a view if one dimension steps through what another covers.
static windows windows_of(const rp_value *x) {
  windows found = {0};
  if (!rp_made_by(x, RP_OP_VIEW)) return found;
  rp_view view = x->node->attrs->view;
  const int64_t *sizes = x->type.shape.at, *steps = view.steps.at, *sources = view.source_dims.at;
  for (size_t a = 0; a < rp_rank(x); a++)
    for (size_t b = 0; sources[a] >= 0 && b < rp_rank(x); b++) {
      if (a == b || sources[a] != sources[b] || sizes[b] <= 1 || steps[a] > steps[b] ||
          steps[b] > steps[a] * (sizes[a] - 1))
        continue;
      found.overlap = true;
      found.are_strided |= steps[a] < steps[b] && sizes[a] < sizes[b];
      found.slide_along_rows |= sources[a] + 1 == (int64_t)rp_rank(x->node->operands.at[0]);
    }
  return found;
}

// An image with its channels last lies as the left operand of a forward pass wants it. With few
// output features it is the right operand, and in a kernel's gradient its channels are not summed.
// Either costs a band more than strided windows repay. With both, each tap has its own tasks, which
// would each fill a band with the whole image. Those took up to four times as long as a padded
// copy.
static bool suits_bands(const rp_node *dot, size_t k) {
  windows found = k < 2 ? windows_of(dot->operands.at[k]) : (windows){0};
  if (!found.overlap || found.slide_along_rows) return found.overlap;
  const rp_node *view = dot->operands.at[k]->node;
  rp_dims contracted = k ? dot->attrs->dot.rhs_contracting : dot->attrs->dot.lhs_contracting;
  bool sums_channels = false;
  for (size_t i = 0; i < contracted.count; i++)
    sums_channels |= view->attrs->view.source_dims.at[contracted.at[i]] + 1 ==
                     (int64_t)rp_rank(view->operands.at[0]);
  return (k == 1) + !sums_channels + found.are_strided < 2;
}

rp_demand rp_demand_of_bands(const rp_node *node, const rp_demand *wanted) {
  // Bands overlap, so what the pad takes is computed more than once.
  enum { PASSES = 2 };
  int64_t points = rp_saturating_multiply(rp_type_count(node->results.at[0]->type), PASSES);
  rp_demand filling = {.reader_count = wanted->reader_count,
                       .depth = wanted->depth,
                       .copies = 1,
                       .repeats = node->op == RP_OP_PAD,
                       .burden = wanted->burden,
                       .latest = wanted->latest,
                       .most_points = points};
  for (int i = 0; i < rp_known_readers(wanted); i++)
    filling.readers[i] = (rp_reader){wanted->readers[i].key, points};
  return filling;
}

// The dimension of operand `k` that `node` takes apart as it is compiled, or -1.
static int64_t parted_dimension(const rp_node *node, size_t k, const rp_demand *wanted,
                                bool is_fused) {
  if (node->op == RP_OP_GATHER || node->op == RP_OP_SCATTER)
    return k == node->results.count ? node->attrs->indexing.index_vector_dim : -1;
  // A concatenate that is stored takes the operands of another one by one.
  if (node->op == RP_OP_CONCATENATE && (!is_fused || rp_is_parted(node, wanted)))
    return rp_made_by(node->operands.at[k], RP_OP_CONCATENATE) ? node->attrs->dimension : -1;
  return rp_op_is(node->op, RP_ELEMENTWISE) ? wanted->parted - 1 : -1;
}

// Whether operand `k` of a concatenate is another along the same dimension. They act as one.
static bool is_nested(const rp_node *concatenate, size_t k) {
  const rp_node *inner = rp_made_by(concatenate->operands.at[k], RP_OP_CONCATENATE);
  return inner && inner->attrs->dimension == concatenate->attrs->dimension;
}

// Whether any node with the same attributes would ask for the same element of operand `k`.
static bool has_fixed_path(const rp_node *node, size_t k, bool is_fused) {
  if (node->op == RP_OP_CONCATENATE)
    return is_fused && node->operands.at[k]->type.shape.at[node->attrs->dimension] == 1;
  return node->op == RP_OP_VIEW || node->op == RP_OP_RESHAPE ||
         (node->op == RP_OP_GATHER && k == 1);
}

rp_demand rp_pass_demand(const rp_node *node, size_t k, rp_demand wanted, bool is_fused) {
  wanted.depth++;
  if (!is_fused) wanted.most_points = wanted.readers[0].points = points_asked(node, k);
  bool was_parted = rp_is_parted(node, &wanted);
  wanted.parted = parted_dimension(node, k, &wanted, is_fused) + 1;
  wanted.is_by_address |=
      node->op == RP_OP_PAD && ((wanted.is_in_window && wanted.repeats) || wanted.is_read_by_runs);
  wanted.is_read_by_runs = node->op == RP_OP_DOT_GENERAL
                               ? k == 0 && reads_left_by_runs(node)
                               : wanted.is_read_by_runs && node->op == RP_OP_VIEW;
  wanted.is_read_by_windows = node->op == RP_OP_DOT_GENERAL
                                  ? suits_bands(node, k)
                                  : wanted.is_read_by_windows && steps_forwards(node);
  wanted.is_in_window =
      (is_fused ? rp_sums_whole_rows(node) : sums_along_rows(node)) ||
      (wanted.is_in_window &&
       (wanted.is_summed_product || node->op == RP_OP_VIEW || node->op == RP_OP_DYNAMIC_SLICE));
  wanted.is_summed_product = node->op == RP_OP_REDUCE && k == 0 && rp_summed_product(node);
  wanted.is_in_summed_product |=
      wanted.is_summed_product ||
      (node->op == RP_OP_REDUCE && k == 0 && rp_made_by(node->operands.at[0], RP_OP_FMA));
  wanted.is_copied = node->op == RP_OP_COPY || (wanted.is_copied && rp_keeps_bytes(node));
  wanted.is_reshaped = wanted.is_copied && node->op != RP_OP_COPY;
  wanted.is_streamed &= !rp_op_is(node->op, RP_ELEMENTWISE);
  if (rp_op_is(node->op, RP_ELEMENTWISE) || node->op == RP_OP_COPY) return wanted;

  wanted.is_indexed |= k == 0 && (node->op == RP_OP_DYNAMIC_SLICE || node->op == RP_OP_GATHER);
  rp_type from = node->operands.at[k]->type;
  uint64_t path = rp_hash_bytes(rp_hash_attrs(node), from.shape.at, from.shape.count * 8);
  // The operands of a concatenate that interleaves them are all read at one point.
  size_t operand = !is_fused && rp_interleaves(node) ? 0 : k;
  if (!has_fixed_path(node, k, is_fused))
    path = rp_hash_mix(path, node->op == RP_OP_REDUCE ? 0 : (uintptr_t)node + operand);
  int64_t terms = is_fused && node->op == RP_OP_REDUCE ? rp_reduced_count(node) : 1;
  for (int i = 0; i < rp_known_readers(&wanted); i++)
    wanted.readers[i] = (rp_reader){rp_hash_mix(wanted.readers[i].key, path),
                                    rp_saturating_multiply(wanted.readers[i].points, terms)};

  int64_t count = node->results.count ? rp_type_count(node->results.at[0]->type) : 0;
  switch (node->op) {
  case RP_OP_VIEW: wanted.repeats |= count > rp_type_count(from); break;
  case RP_OP_PAD:
    wanted.repeats |= count / 2 >= rp_type_count(from) && (is_fused || !rp_has_holes(node));
    break;
  case RP_OP_CONCATENATE: wanted.repeats |= is_fused && !was_parted && !is_nested(node, k); break;
  case RP_OP_GATHER:
    wanted.is_gathered |= k == 0;
    wanted.is_for_index |= k == 1;
    wanted.repeats |= k == 0 || count > rp_type_count(from);
    break;
  case RP_OP_REDUCE: wanted.copies *= (int)terms; break;
  case RP_OP_DOT_GENERAL:
    // The left operand is read in the innermost loop. The right one is packed first.
    wanted.is_streamed = k == 0 && streams_left_operand(node);
    wanted.repeats = wanted.is_read_often = !wanted.is_streamed;
    // Two of bf16 are one load only if they are stored.
    wanted.is_by_address = (k != 1 && !wanted.is_streamed) || from.element == RP_BF16;
    break;
  default: break;
  }
  return wanted;
}
