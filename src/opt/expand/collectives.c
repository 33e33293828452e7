// Expands collectives, transfers and device ids into the exchanges of base/exchange.h. Those move
// whole parts of dense memory and know one reduction, so everything else is ordinary code here.
#include <inttypes.h>

#include "base/exchange.h"
#include "ir/collectives.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/serial.h"
#include "opt/simplify/simplify.h"

// Up to this size of all operands together, each member reduces all: that saves a second barrier.
enum { SMALL_REDUCTION_BYTES = 64 << 10 };

typedef struct {
  rp_builder *b;
  rp_arena *arena;
  const rp_node *node;
  const rp_collective *attrs;
  size_t device_count;
  rp_dims groups;
  rp_dims positions, sizes; // By device: its place in its group, and that group's size, or 0.
  rp_dims sources;          // By device, or -1. Empty if the op has none.
  int64_t size;             // Of the largest group.
  bool is_even;
} expansion;

static const rp_attr *new_attr(rp_arena *arena, rp_attr attr) {
  return rp_arena_copy(arena, &attr, 1, sizeof attr);
}

static const rp_attr *list_attr(rp_arena *arena, rp_dims list) {
  rp_type type = {RP_I64, rp_dims_filled(arena, 1, (int64_t)list.count)};
  return new_attr(arena, (rp_attr){RP_ATTR_TENSOR, type, .literal = {list.at}});
}

// `x` and `type` may be null.
static rp_value *build_exchange(const expansion *e, rp_exchange_kind kind, rp_value *x,
                                const rp_type *type) {
  bool is_transfer = kind >= RP_EXCHANGE_SEND;
  uint64_t channel = is_transfer ? (uint64_t)e->attrs->channel : 0;
  const rp_attr *items[] = {new_attr(e->arena, (rp_attr){RP_ATTR_SCALAR, {RP_I64}, kind}),
                            new_attr(e->arena, (rp_attr){RP_ATTR_SCALAR, {RP_I64}, channel}),
                            list_attr(e->arena, e->groups), list_attr(e->arena, e->sources)};
  rp_bytes names[] = {rp_bytes_of("kind"), rp_bytes_of("channel"), rp_bytes_of("groups"),
                      rp_bytes_of("sources")};
  size_t count = RP_COUNT_OF(items);
  rp_attr config = {RP_ATTR_DICT, .items = rp_arena_copy(e->arena, items, count, sizeof(void *)),
                    .names = rp_arena_copy(e->arena, names, count, sizeof *names), .count = count};
  rp_attrs attrs = {.custom_call = {.target = rp_bytes_of(RP_EXCHANGE_CALL),
                                    .api_version = 4,
                                    .has_side_effect = is_transfer,
                                    .config = new_attr(e->arena, config)}};
  rp_values results = rp_build_node(
      e->b, &(rp_node_spec){RP_OP_CUSTOM_CALL, {&x, x != NULL}, &attrs, type, type != NULL});
  return type ? results.at[0] : NULL;
}

// Without a configuration, so that equal calls merge.
static rp_value *device_number(rp_builder *b) {
  if (rp_replica_count(b->module) * rp_partition_count(b->module) == 1)
    return rp_build_bits(b, rp_scalar_type(RP_U32), 0);
  rp_attrs attrs = {.custom_call = {.target = rp_bytes_of(RP_EXCHANGE_CALL), .api_version = 4}};
  return rp_build(b, RP_OP_CUSTOM_CALL, (rp_values){0}, &attrs, rp_scalar_type(RP_U32));
}

static rp_value *expand_id(rp_builder *b, rp_op op) {
  rp_type type = rp_scalar_type(RP_U32);
  int64_t replicas = rp_replica_count(b->module), partitions = rp_partition_count(b->module);
  if ((op == RP_OP_REPLICA_ID ? replicas : partitions) == 1) return rp_build_bits(b, type, 0);
  if (replicas == 1 || partitions == 1) return device_number(b);
  return rp_build_binary(b, op == RP_OP_REPLICA_ID ? RP_OP_DIVIDE : RP_OP_REMAINDER,
                         device_number(b), rp_build_integer(b, type, partitions));
}

// Whether this device's entry of `table` compares so with the scalar `other`, for each element.
static rp_value *own_entry_is(const expansion *e, rp_dims table, rp_direction direction,
                              rp_value *other, rp_dims shape) {
  rp_builder *b = e->b;
  rp_value *entries =
      rp_build(b, RP_OP_CONSTANT, (rp_values){0}, &(rp_attrs){.literal = {table.at}},
               (rp_type){RP_I64, RP_DIMS((int64_t)table.count)});
  rp_value *own = rp_build_item_at(b, entries, device_number(b));
  return rp_build_splat(b, rp_build_compare(b, direction, own, rp_build_convert(b, other, RP_I64)),
                        shape);
}

static rp_value *build_index(rp_builder *b, int64_t index) {
  return rp_build_integer(b, rp_scalar_type(RP_I64), index);
}

static rp_value *zeros_like(rp_builder *b, const rp_value *x) {
  return rp_build_number(b, x->type, 0);
}

static void describe_groups(expansion *e) {
  e->positions = rp_dims_new(e->arena, e->device_count);
  e->sizes = rp_dims_new(e->arena, e->device_count);
  e->is_even = true;
  for (size_t first = 0, end = 0; first < e->groups.count; first = ++end) {
    while (e->groups.at[end] >= 0) end++;
    int64_t size = (int64_t)(end - first);
    for (size_t i = first; i < end; i++) {
      e->positions.at[e->groups.at[i]] = (int64_t)(i - first);
      e->sizes.at[e->groups.at[i]] = size;
    }
    e->is_even &= !first || size == e->size;
    e->size = rp_max(e->size, size);
  }
}

// Replaces pairs by the chains and rings that they form, so that a device meets only its own.
static void link_pairs(expansion *e) {
  rp_dims targets = rp_dims_filled(e->arena, e->device_count, -1);
  e->sources = rp_dims_copy(e->arena, targets);
  for (size_t i = 0; i < e->groups.count; i += 3) {
    targets.at[e->groups.at[i]] = e->groups.at[i + 1];
    e->sources.at[e->groups.at[i + 1]] = e->groups.at[i];
  }
  RP_LIST(int64_t) groups = {0};
  bool *is_listed = RP_NEW_ARRAY(e->arena, bool, e->device_count);
  for (int wants_rings = 0; wants_rings < 2; wants_rings++)
    for (size_t first = 0; first < e->device_count; first++) {
      if (is_listed[first] || targets.at[first] < 0) continue;
      if (!wants_rings && e->sources.at[first] >= 0) continue;
      for (int64_t at = (int64_t)first; at >= 0 && !is_listed[at]; at = targets.at[at]) {
        is_listed[at] = true;
        RP_PUSH(e->arena, groups, at);
      }
      RP_PUSH(e->arena, groups, -1);
    }
  e->groups = (rp_dims){groups.at, groups.count};
}

static void expect_parts(const expansion *e, int64_t whole, int64_t part) {
  if (!e->is_even)
    rp_fail_at(e->arena, e->node, RP_INVALID_ARGUMENT, "its groups must all have one size");
  if (whole != rp_saturating_multiply(part, e->size))
    rp_fail_at(e->arena, e->node, RP_INVALID_ARGUMENT,
               "its groups have %" PRId64 " devices, so a size of %" PRId64
               " cannot have parts of %" PRId64,
               e->size, whole, part);
}

// The parts of `x` along `dimension`, as the items of a new first dimension.
static rp_value *split_parts(const expansion *e, rp_value *x, int64_t dimension) {
  rp_value *blocks =
      rp_build_blocks(e->b, x, dimension, e->size, x->type.shape.at[dimension] / e->size);
  rp_dims others = rp_dims_others(e->arena, rp_rank(blocks), RP_DIMS(dimension));
  return rp_build_transpose(e->b, blocks, rp_dims_join(e->arena, RP_DIMS(dimension), others));
}

static rp_value *join_parts(const expansion *e, rp_value *parts, int64_t dimension, rp_dims shape) {
  rp_dims order = rp_dims_range(e->arena, 0, rp_rank(parts));
  for (int64_t d = 0; d <= dimension; d++) order.at[d] = d < dimension ? d + 1 : 0;
  return rp_build_reshape(e->b, rp_build_transpose(e->b, parts, order), shape);
}

static rp_value *gather_parts(const expansion *e, rp_value *x) {
  rp_type type = {x->type.element, rp_dims_join(e->arena, RP_DIMS(e->size), x->type.shape)};
  if (e->size == 1) return rp_build_reshape(e->b, x, type.shape);
  return build_exchange(e, RP_EXCHANGE_GATHER, x, &type);
}

static rp_value *transpose_parts(const expansion *e, rp_value *parts) {
  return build_exchange(e, RP_EXCHANGE_TRANSPOSE, parts, &parts->type);
}

// Combines the items of `parts` in order. Narrow sums and products are kept in f32.
static rp_value *combine_parts(const expansion *e, rp_value *parts) {
  rp_builder *b = e->b;
  const rp_region *region = e->node->regions[0];
  rp_op op = rp_combiner_op(region);
  rp_element element = parts->type.element;
  bool widens = rp_is_narrow_float(element) && (op == RP_OP_ADD || op == RP_OP_MULTIPLY);
  if (widens) parts = rp_build_convert(b, parts, RP_F32);
  rp_dims shape = {parts->type.shape.at + 1, rp_rank(parts) - 1};
  rp_value *total = NULL;
  for (int64_t i = 0; i < e->size; i++) {
    rp_value *next = rp_build_reshape(b, rp_build_slice_in_dim(b, parts, 0, i, 1, 1), shape);
    if (i)
      next = widens ? rp_build_binary(b, op, total, next)
                    : rp_apply_region(b, region, RP_VALUES(total, next)).at[0];
    if (i && !e->is_even)
      next = rp_build_select(b, own_entry_is(e, e->sizes, RP_GT, build_index(b, i), shape), next,
                             total);
    total = next;
  }
  return rp_build_convert(b, total, element);
}

// A complex number reaches the runtime as its two parts.
static bool is_plain_sum(const expansion *e, const rp_value *x) {
  return rp_combiner_op(e->node->regions[0]) == RP_OP_ADD &&
         rp_exchange_sums(rp_real_element(x->type.element));
}

static rp_value *reduce_scatter(const expansion *e, rp_value *parts) {
  rp_type type = {parts->type.element, {parts->type.shape.at + 1, rp_rank(parts) - 1}};
  if (is_plain_sum(e, parts)) return build_exchange(e, RP_EXCHANGE_SUM_SCATTER, parts, &type);
  return combine_parts(e, transpose_parts(e, parts));
}

static rp_value *all_reduce(const expansion *e, rp_value *x) {
  if (e->size == 1) return x;
  if (is_plain_sum(e, x)) return build_exchange(e, RP_EXCHANGE_SUM, x, &x->type);
  if (!e->is_even || rp_type_bytes(x->type) <= SMALL_REDUCTION_BYTES / e->size)
    return combine_parts(e, gather_parts(e, x));
  rp_builder *b = e->b;
  int64_t count = rp_type_count(x->type);
  rp_value *zero = rp_build_number(b, rp_scalar_type(x->type.element), 0);
  rp_value *padded = rp_build_pad_in_dim(b, rp_build_flat(b, x), zero, 0, 0,
                                         rp_ceil_div(count, e->size) * e->size - count);
  rp_value *all = rp_build_flat(b, gather_parts(e, reduce_scatter(e, split_parts(e, padded, 0))));
  return rp_build_reshape(b, rp_build_slice_in_dim(b, all, 0, 0, count, 1), x->type.shape);
}

static rp_value *root_of(const expansion *e, size_t index) {
  rp_value *roots = e->node->operands.at[e->node->operands.count - 1];
  if (!e->attrs->has_dynamic_root) return build_index(e->b, 0);
  return rp_build_item_at(e->b, roots, build_index(e->b, (int64_t)index));
}

static rp_value *copy_from_source(const expansion *e, rp_value *x) {
  if (!e->groups.count) return zeros_like(e->b, x);
  return e->device_count == 1 ? x : build_exchange(e, RP_EXCHANGE_COPY, x, &x->type);
}

static rp_value *broadcast(expansion e, rp_value *x, size_t index) {
  if (e.attrs->has_dynamic_root && e.size > 1)
    return rp_build_item_at(e.b, gather_parts(&e, x), root_of(&e, index));
  e.sources = rp_dims_filled(e.arena, e.device_count, -1);
  for (size_t i = 0; i < e.groups.count; i++) {
    int64_t device = e.groups.at[i];
    if (device >= 0) e.sources.at[device] = e.groups.at[i - (size_t)e.positions.at[device]];
  }
  return copy_from_source(&e, x);
}

static rp_value *expand_result(const expansion *e, size_t index) {
  rp_builder *b = e->b;
  rp_value *x = e->node->operands.at[index];
  rp_type type = e->node->results.at[index]->type;
  int64_t split = e->attrs->split_dimension, joined = e->attrs->concat_dimension;
  rp_op op = e->node->op;
  if (op == RP_OP_ALL_GATHER) expect_parts(e, type.shape.at[joined], x->type.shape.at[joined]);
  if (op == RP_OP_REDUCE_SCATTER) expect_parts(e, x->type.shape.at[split], type.shape.at[split]);
  if (op == RP_OP_ALL_TO_ALL) expect_parts(e, e->attrs->split_count, 1);
  if (type.element == RP_TOKEN) return x;
  if (!rp_type_count(type)) return rp_build_number(b, type, 0);

  x = rp_build_convert(b, x, type.element);
  switch (op) {
  case RP_OP_ALL_GATHER: return join_parts(e, gather_parts(e, x), joined, type.shape);
  case RP_OP_ALL_REDUCE: return all_reduce(e, x);
  case RP_OP_ALL_TO_ALL:
    if (e->size == 1) return x;
    return join_parts(e, transpose_parts(e, split_parts(e, x, split)), joined, type.shape);
  case RP_OP_COLLECTIVE_BROADCAST: return broadcast(*e, x, index);
  case RP_OP_COLLECTIVE_PERMUTE: return copy_from_source(e, x);
  case RP_OP_COLLECTIVE_REDUCE:
    return rp_build_select(b, own_entry_is(e, e->positions, RP_EQ, root_of(e, index), type.shape),
                           all_reduce(e, x), zeros_like(b, x));
  default: return e->size == 1 ? x : reduce_scatter(e, split_parts(e, x, split));
  }
}

// Exchanges with effects keep their order, so the token has nothing to carry.
static void expand_transfer(expansion *e, rp_value **results) {
  const rp_node *node = e->node;
  bool is_host = e->attrs->is_host_transfer;
  if (!is_host && !e->attrs->groups)
    rp_fail_at(e->arena, node, RP_INVALID_ARGUMENT,
               "a transfer between devices needs source_target_pairs");
  size_t last = node->operands.count - 1;
  for (size_t i = 0; i < last; i++)
    build_exchange(e, is_host ? RP_EXCHANGE_TO_HOST : RP_EXCHANGE_SEND, node->operands.at[i], NULL);
  for (size_t i = 0; i + 1 < node->results.count; i++)
    results[i] = build_exchange(e, is_host ? RP_EXCHANGE_FROM_HOST : RP_EXCHANGE_RECEIVE, NULL,
                                &node->results.at[i]->type);
  results[node->results.count - 1] = node->operands.at[last];
}

static expansion begin_expansion(rp_builder *b, const rp_node *node, const rp_node *grouping) {
  expansion e = {b, b->arena, node, &grouping->attrs->collective,
                 (size_t)(rp_replica_count(b->module) * rp_partition_count(b->module))};
  if (!e.attrs->is_host_transfer) e.groups = rp_device_groups(b->module, grouping);
  return e;
}

enum {
  RAGGED_INPUT,
  RAGGED_OUTPUT,
  INPUT_OFFSETS,
  SEND_SIZES,
  OUTPUT_OFFSETS,
  RAGGED_OPERANDS = 6
};

static bool is_valid_ragged(const rp_node *node, const rp_attr *groups) {
  if (node->operands.count != RAGGED_OPERANDS || node->results.count != 1 || !groups ||
      groups->kind != RP_ATTR_TENSOR || groups->type.element != RP_I64 ||
      groups->type.shape.count != 2)
    return false;
  rp_value *const *in = node->operands.at;
  for (size_t i = INPUT_OFFSETS; i < RAGGED_OPERANDS; i++)
    if (!rp_is_integer(in[i]->type.element) || rp_rank(in[i]) != 1 || rp_is_empty(in[i]) ||
        !rp_dims_equal(in[i]->type.shape, in[INPUT_OFFSETS]->type.shape))
      return false;
  rp_type from = in[RAGGED_INPUT]->type, to = in[RAGGED_OUTPUT]->type;
  return rp_type_equal(to, rp_result_type(node)) && from.element == to.element &&
         from.shape.count && to.shape.count &&
         rp_dims_equal((rp_dims){from.shape.at + 1, from.shape.count - 1},
                       (rp_dims){to.shape.at + 1, to.shape.count - 1});
}

// What the senders say of the slices that they have for this device: by sender, slice and row.
static rp_value *senders_view(const expansion *e, size_t operand, rp_dims shape) {
  rp_value *list = rp_build_convert(e->b, e->node->operands.at[operand], RP_I64);
  list = rp_build_reshape(e->b, list, (rp_dims){shape.at, 2});
  return rp_build_broadcast(e->b, e->size > 1 ? transpose_parts(e, list) : list, RP_DIMS(0, 1),
                            shape);
}

// For each row of the output, the row of the gathered inputs that lands there, or -1.
static rp_value *ragged_sources(const expansion *e, int64_t input_rows, int64_t output_rows) {
  rp_builder *b = e->b;
  int64_t slices = e->node->operands.at[INPUT_OFFSETS]->type.shape.at[0];
  expect_parts(e, slices, slices / e->size);
  rp_type type = {RP_I64, RP_DIMS(e->size, slices / e->size, output_rows)};
  rp_value *within = rp_build_binary(b, RP_OP_SUBTRACT, rp_build_iota(b, type, 2),
                                     senders_view(e, OUTPUT_OFFSETS, type.shape));
  rp_value *lands = rp_build_binary(
      b, RP_OP_AND, rp_build_compare(b, RP_GE, within, rp_build_integer(b, type, 0)),
      rp_build_compare(b, RP_LT, within, senders_view(e, SEND_SIZES, type.shape)));
  rp_value *first = rp_build_binary(b, RP_OP_MULTIPLY, rp_build_iota(b, type, 0),
                                    rp_build_integer(b, type, input_rows));
  first = rp_build_binary(b, RP_OP_ADD, first, senders_view(e, INPUT_OFFSETS, type.shape));
  rp_value *source = rp_build_select(b, lands, rp_build_binary(b, RP_OP_ADD, first, within),
                                     rp_build_integer(b, type, -1));
  return rp_build_reduce(b, RP_OP_MAXIMUM, source, build_index(b, -1), RP_DIMS(0, 1));
}

// The sizes are data, so every device gathers all the inputs and picks its rows.
static rp_value *expand_ragged_all_to_all(rp_builder *b, const rp_node *node) {
  const rp_attr *config = node->attrs->custom_call.config;
  const rp_attr *groups = rp_attr_find(config, "replica_groups");
  const rp_attr *channel = rp_attr_find(config, "channel_id");
  if (!is_valid_ragged(node, groups))
    rp_fail_at(b->arena, node, RP_INVALID_ARGUMENT,
               "@ragged_all_to_all needs an input and an output with equal rows, four lists of "
               "integers of one length, and replica_groups");
  rp_attrs attrs = {.collective = {groups, channel ? (int64_t)channel->bits : 0}};
  rp_node grouping = {RP_OP_ALL_TO_ALL, .attrs = &attrs, .location = node->location};
  expansion e = begin_expansion(b, node, &grouping);
  describe_groups(&e);
  rp_value *input = node->operands.at[RAGGED_INPUT], *output = node->operands.at[RAGGED_OUTPUT];
  if (rp_is_empty(input) || rp_is_empty(output)) return output;

  rp_dims shape = rp_dims_copy(b->arena, input->type.shape), row = rp_dims_copy(b->arena, shape);
  rp_value *sources = ragged_sources(&e, shape.at[0], output->type.shape.at[0]);
  shape.at[0] *= e.size;
  row.at[0] = 1;
  rp_indexing picks = {.window_dims = rp_dims_range(b->arena, 1, shape.count - 1),
                       .collapsed_dims = RP_DIMS(0),
                       .index_map = RP_DIMS(0),
                       .index_vector_dim = 1,
                       .slice_sizes = row};
  rp_value *all = rp_build_reshape(b, gather_parts(&e, input), shape);
  rp_value *rows = rp_build(b, RP_OP_GATHER, RP_VALUES(all, sources),
                            &(rp_attrs){.indexing = picks}, output->type);
  rp_value *lands = rp_build_compare(b, RP_GE, sources, zeros_like(b, sources));
  return rp_build_select(b, rp_build_broadcast(b, lands, RP_DIMS(0), output->type.shape), rows,
                         output);
}

bool rp_expand_collective(rp_builder *b, const rp_node *node, rp_value **results) {
  rp_op op = node->op;
  if (op == RP_OP_PARTITION_ID || op == RP_OP_REPLICA_ID) {
    results[0] = expand_id(b, op);
    return true;
  }
  if (op == RP_OP_CUSTOM_CALL &&
      rp_bytes_are(node->attrs->custom_call.target, "ragged_all_to_all")) {
    results[0] = expand_ragged_all_to_all(b, node);
    return true;
  }
  if (!rp_op_is(op, RP_COLLECTIVE)) return false;
  expansion e = begin_expansion(b, node, node);
  bool is_transfer = op == RP_OP_SEND || op == RP_OP_RECV;
  if (is_transfer || op == RP_OP_COLLECTIVE_PERMUTE) link_pairs(&e);
  describe_groups(&e);
  if (is_transfer) expand_transfer(&e, results);
  for (size_t i = 0; i < node->results.count && !is_transfer; i++)
    results[i] = expand_result(&e, i);
  return true;
}
