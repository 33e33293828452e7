#include "ir/collectives.h"

#include <inttypes.h>

// What the numbers in an op's matrix are, and what its groups are repeated for or joined over.
typedef struct {
  const char *noun;
  int64_t count, stride;
  int64_t copies, copy_stride;
  bool joins_copies;
} numbering;

static numbering numbering_of(const rp_module *module, const rp_node *node) {
  const rp_collective *c = &node->attrs->collective;
  int64_t replicas = rp_replica_count(module), partitions = rp_partition_count(module);
  if (c->uses_global_ids) return (numbering){"device", replicas * partitions, 1, 1};
  bool has_global_form = node->op == RP_OP_ALL_GATHER || node->region_count;
  if (c->channel > 0 && !has_global_form)
    return (numbering){"partition", partitions, 1, replicas, partitions};
  return (numbering){"replica", replicas, partitions, partitions, 1, c->channel > 0};
}

static bool takes_pairs(rp_op op) {
  return op == RP_OP_COLLECTIVE_PERMUTE || op == RP_OP_SEND || op == RP_OP_RECV;
}

// The matrix as lists that -1 ends. In the matrix, -1 pads a short group.
static rp_dims read_rows(rp_arena *arena, const rp_node *node, numbering ids) {
  const rp_attr *matrix = node->attrs->collective.groups;
  int64_t count = matrix ? rp_type_count(matrix->type) : 0;
  bool is_pairs = takes_pairs(node->op);
  if (!count && !is_pairs)
    return rp_dims_join(arena, rp_dims_range(arena, 0, (size_t)ids.count), RP_DIMS(-1));

  RP_LIST(int64_t) rows = {0};
  bool *is_used = RP_NEW_ARRAY(arena, bool, 2 * (size_t)ids.count);
  for (int64_t i = 0; i < count; i++) {
    int64_t id =
        (int64_t)rp_element_load(RP_I64, matrix->literal.data, matrix->literal.is_splat ? 0 : i);
    int64_t column = i % matrix->type.shape.at[1];
    if (id != -1 || is_pairs || !column) {
      if (id < 0 || id >= ids.count)
        rp_fail_at(arena, node, RP_INVALID_ARGUMENT,
                   "it names %s %" PRId64 ", but the program runs on %" PRId64
                   " %s%s. The redpoll command takes --replicas and --partitions",
                   ids.noun, id, ids.count, ids.noun, ids.count == 1 ? "" : "s");
      bool *used = &is_used[2 * id + (is_pairs ? column : 0)];
      if (*used)
        rp_fail_at(arena, node, RP_INVALID_ARGUMENT, "it names %s %" PRId64 " twice", ids.noun, id);
      *used = true;
      RP_PUSH(arena, rows, id);
    }
    if (column + 1 == matrix->type.shape.at[1]) RP_PUSH(arena, rows, -1);
  }
  for (int64_t id = 0; id < ids.count && !is_pairs && node->op != RP_OP_COLLECTIVE_BROADCAST; id++)
    if (!is_used[2 * id])
      rp_fail_at(arena, node, RP_INVALID_ARGUMENT,
                 "the program runs on %" PRId64 " %ss, but no group has %s %" PRId64, ids.count,
                 ids.noun, ids.noun, id);
  return (rp_dims){rows.at, rows.count};
}

rp_dims rp_device_groups(const rp_module *module, const rp_node *node) {
  rp_arena *arena = module->arena;
  numbering ids = numbering_of(module, node);
  rp_dims rows = read_rows(arena, node, ids);
  RP_LIST(int64_t) groups = {0};
  for (size_t first = 0, end = 0; first < rows.count; first = ++end) {
    while (rows.at[end] >= 0) end++;
    for (int64_t copy = 0; copy < ids.copies; copy++) {
      for (size_t i = first; i < end; i++)
        RP_PUSH(arena, groups, rows.at[i] * ids.stride + copy * ids.copy_stride);
      if (!ids.joins_copies || copy + 1 == ids.copies) RP_PUSH(arena, groups, -1);
    }
  }
  return (rp_dims){groups.at, groups.count};
}

static rp_value *build(rp_builder *b, rp_op op, rp_value *x, rp_groups groups, rp_collective attrs,
                       rp_dims shape, rp_region *combiner) {
  attrs.channel = 1;
  attrs.uses_global_ids = op == RP_OP_ALL_GATHER || combiner;
  size_t count = groups.ids.count;
  size_t copies = attrs.uses_global_ids ? (size_t)rp_replica_count(b->module) : 1;
  rp_dims ids = rp_dims_new(b->arena, copies * count);
  for (size_t i = 0; i < ids.count; i++)
    ids.at[i] = (int64_t)(i / count) * rp_partition_count(b->module) + groups.ids.at[i % count];
  rp_attr *matrix = RP_NEW(b->arena, rp_attr);
  rp_dims sizes = rp_dims_copy(b->arena, RP_DIMS((int64_t)ids.count / groups.size, groups.size));
  *matrix = (rp_attr){RP_ATTR_TENSOR, {RP_I64, sizes}, .literal = {ids.at}};
  attrs.groups = matrix;
  rp_type type = {x->type.element, shape};
  return rp_build_node(b, &(rp_node_spec){op, RP_VALUES(x), &(rp_attrs){.collective = attrs}, &type,
                                          1, &combiner, combiner != NULL})
      .at[0];
}

rp_value *rp_build_all_reduce(rp_builder *b, rp_value *x, rp_groups groups, rp_region *combiner) {
  return build(b, RP_OP_ALL_REDUCE, x, groups, (rp_collective){0}, x->type.shape, combiner);
}

rp_value *rp_build_reduce_scatter(rp_builder *b, rp_value *x, rp_groups groups, rp_region *combiner,
                                  int64_t dimension) {
  rp_dims shape = rp_dims_copy(b->arena, x->type.shape);
  shape.at[dimension] /= groups.size;
  return build(b, RP_OP_REDUCE_SCATTER, x, groups, (rp_collective){.split_dimension = dimension},
               shape, combiner);
}

rp_value *rp_build_all_gather(rp_builder *b, rp_value *x, rp_groups groups, int64_t dimension) {
  rp_dims shape = rp_dims_copy(b->arena, x->type.shape);
  shape.at[dimension] *= groups.size;
  return build(b, RP_OP_ALL_GATHER, x, groups, (rp_collective){.concat_dimension = dimension},
               shape, NULL);
}

rp_value *rp_build_all_to_all(rp_builder *b, rp_value *x, rp_groups groups, int64_t split_dimension,
                              int64_t concat_dimension) {
  rp_dims shape = rp_dims_copy(b->arena, x->type.shape);
  shape.at[split_dimension] /= groups.size;
  shape.at[concat_dimension] *= groups.size;
  rp_collective attrs = {.split_dimension = split_dimension,
                         .concat_dimension = concat_dimension,
                         .split_count = groups.size};
  return build(b, RP_OP_ALL_TO_ALL, x, groups, attrs, shape, NULL);
}

rp_value *rp_build_collective_broadcast(rp_builder *b, rp_value *x, rp_groups groups) {
  return build(b, RP_OP_COLLECTIVE_BROADCAST, x, groups, (rp_collective){0}, x->type.shape, NULL);
}

rp_value *rp_build_permute(rp_builder *b, rp_value *x, rp_dims pairs) {
  return build(b, RP_OP_COLLECTIVE_PERMUTE, x, (rp_groups){pairs, 2}, (rp_collective){0},
               x->type.shape, NULL);
}

rp_value *rp_build_partition_id(rp_builder *b) {
  return rp_build(b, RP_OP_PARTITION_ID, (rp_values){0}, NULL, rp_scalar_type(RP_U32));
}
