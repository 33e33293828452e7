#include "read/source.h"

#include "ir/verify.h"

static rp_source_type *single(rp_arena *arena, rp_type leaf) {
  rp_source_type *type = RP_NEW(arena, rp_source_type);
  type->leaves = rp_arena_copy(arena, &leaf, 1, sizeof leaf);
  type->leaf_count = 1;
  return type;
}

const rp_source_type *rp_source_unsupported(rp_arena *arena, const char *what) {
  rp_source_type *type = RP_NEW(arena, rp_source_type);
  type->unsupported = what;
  return type;
}

const rp_source_type *rp_source_element(rp_arena *arena, rp_element element) {
  rp_source_type *type = single(arena, rp_scalar_type(element));
  type->is_element = element != RP_TOKEN;
  return type;
}

const rp_source_type *rp_source_named_element(rp_arena *arena, rp_bytes name) {
  if (rp_bytes_are(name, "index")) return rp_source_element(arena, RP_I64);
  if (name.size > 2 && !memcmp(name.data, "si", 2)) name = (rp_bytes){name.data + 1, name.size - 1};
  for (int e = RP_TOKEN; e-- > 0;)
    if (rp_bytes_are(name, rp_elements[e].name)) return rp_source_element(arena, (rp_element)e);
  return rp_source_unsupported(arena, rp_format(arena, "the type %.*s", RP_SPAN(name)));
}

const rp_source_type *rp_source_complex(rp_arena *arena, const rp_source_type *part) {
  if (part->is_element && part->leaves->element == RP_F32) return rp_source_element(arena, RP_C64);
  if (part->is_element && part->leaves->element == RP_F64) return rp_source_element(arena, RP_C128);
  return rp_source_unsupported(arena, "a complex type whose parts are not f32 or f64");
}

const rp_source_type *rp_source_tensor(rp_arena *arena, rp_dims shape,
                                       const rp_source_type *element) {
  if (element->unsupported) return element;
  if (!element->is_element) return rp_source_unsupported(arena, "a tensor of anything but numbers");
  rp_source_type *type = single(arena, (rp_type){element->leaves->element, shape});
  for (size_t d = 0; d < shape.count; d++) type->is_dynamic |= shape.at[d] < 0;
  if (shape.count > RP_MAX_RANK)
    return rp_source_unsupported(arena, rp_format(arena, "a rank above %d", RP_MAX_RANK));
  if (!type->is_dynamic && rp_type_defect(*type->leaves))
    return rp_source_unsupported(
        arena, rp_format(arena, "a tensor as large as %s", rp_type_text(arena, *type->leaves)));
  return type;
}

const rp_source_type *rp_source_tuple(rp_arena *arena, const rp_source_type **items, size_t count) {
  enum { MOST_LEAVES = 1 << 16 }; // Bytecode can double the number with each few bytes.
  rp_source_type *type = RP_NEW(arena, rp_source_type);
  *type = (rp_source_type){.items = items, .item_count = count, .is_tuple = true};
  for (size_t i = 0; i < count; i++) {
    if (items[i]->unsupported) return items[i];
    type->leaf_count += items[i]->leaf_count;
    type->is_dynamic |= items[i]->is_dynamic;
    if (type->leaf_count > MOST_LEAVES)
      return rp_source_unsupported(arena,
                                   rp_format(arena, "a tuple of over %d tensors", MOST_LEAVES));
  }
  rp_type *leaves = RP_NEW_ARRAY(arena, rp_type, type->leaf_count);
  type->leaves = leaves;
  for (size_t i = 0; i < count; i++)
    for (size_t k = 0; k < items[i]->leaf_count; k++) *leaves++ = items[i]->leaves[k];
  return type;
}

#define BROADCASTING(name, op) \
  { "chlo.broadcast_" name, RP_FORM_BROADCASTING, RP_OP_##op }

const rp_source_kind rp_other_kinds[] = {
    {"builtin.module", RP_FORM_MODULE},
    {"builtin.unrealized_conversion_cast", RP_FORM_IDENTITY},
    {"func.func", RP_FORM_FUNCTION},
    {"func.return", RP_FORM_RETURN},
    {"stablehlo.return", RP_FORM_RETURN},
    {"stablehlo.create_token", RP_FORM_PLAIN, RP_OP_AFTER_ALL},
    {"stablehlo.tuple", RP_FORM_TUPLE},
    {"stablehlo.get_tuple_element", RP_FORM_TUPLE_ELEMENT},
    {"stablehlo.get_dimension_size", RP_FORM_GET_SIZE},
    {"stablehlo.set_dimension_size", RP_FORM_SET_SIZE},
    {"stablehlo.dynamic_broadcast_in_dim", RP_FORM_DYNAMIC, RP_OP_BROADCAST_IN_DIM},
    {"stablehlo.dynamic_conv", RP_FORM_DYNAMIC, RP_OP_CONVOLUTION},
    {"stablehlo.dynamic_gather", RP_FORM_DYNAMIC, RP_OP_GATHER},
    {"stablehlo.dynamic_iota", RP_FORM_DYNAMIC, RP_OP_IOTA},
    {"stablehlo.dynamic_pad", RP_FORM_DYNAMIC, RP_OP_PAD},
    {"stablehlo.dynamic_reshape", RP_FORM_DYNAMIC, RP_OP_RESHAPE},
    {"stablehlo.real_dynamic_slice", RP_FORM_DYNAMIC, RP_OP_SLICE},
    {"stablehlo.cross-replica-sum", RP_FORM_REPLICA_SUM, RP_OP_ALL_REDUCE},
    {"stablehlo.async_start", RP_FORM_INLINE},
    {"stablehlo.async_done", RP_FORM_IDENTITY},
    {"stablehlo.einsum", RP_FORM_EINSUM, RP_OP_DOT_GENERAL},
    {"stablehlo.unary_einsum", RP_FORM_EINSUM, RP_OP_TRANSPOSE},
    {"stablehlo.torch_index_select", RP_FORM_INDEX_SELECT, RP_OP_GATHER},
    {"stablehlo.infeed", RP_FORM_FEED},
    {"stablehlo.outfeed", RP_FORM_FEED},
    {"sdy.constant", RP_FORM_PLAIN, RP_OP_CONSTANT},
    {"sdy.data_flow_edge", RP_FORM_IDENTITY},
    {"sdy.func_data_flow_edge", RP_FORM_IDENTITY},
    {"sdy.manual_computation", RP_FORM_MANUAL},
    {"sdy.mesh", RP_FORM_MESH},
    {"sdy.named_computation", RP_FORM_INLINE},
    {"sdy.propagation_barrier", RP_FORM_BARRIER},
    {"sdy.reshard", RP_FORM_CONSTRAINT},
    {"sdy.return", RP_FORM_RETURN},
    {"sdy.sharding_constraint", RP_FORM_CONSTRAINT},
    {"sdy.sharding_group", RP_FORM_HINT},
    {"sdy.all_gather", RP_FORM_COLLECTIVE},
    {"sdy.all_reduce", RP_FORM_COLLECTIVE},
    {"sdy.all_slice", RP_FORM_COLLECTIVE},
    {"sdy.all_to_all", RP_FORM_COLLECTIVE},
    {"sdy.collective_permute", RP_FORM_COLLECTIVE},
    {"sdy.reduce_scatter", RP_FORM_COLLECTIVE},
    {"sdy.replicated_to_unreduced", RP_FORM_COLLECTIVE},
    {"sdy.sharded_to_unreduced", RP_FORM_COLLECTIVE},
    {"chlo.conj", RP_FORM_CONJUGATE},
    {"chlo.constant", RP_FORM_PLAIN, RP_OP_CONSTANT},
    {"chlo.constant_like", RP_FORM_CONSTANT_LIKE},
    {"chlo.is_inf", RP_FORM_IS_INFINITE},
    {"chlo.is_neg_inf", RP_FORM_IS_INFINITE},
    {"chlo.is_pos_inf", RP_FORM_IS_INFINITE},
    {"chlo.mulhi", RP_FORM_HIGH_PRODUCT, RP_OP_MULTIPLY},
    {"chlo.ragged_dot", RP_FORM_RAGGED_DOT, RP_OP_DOT_GENERAL},
    {"chlo.tan", RP_FORM_PLAIN, RP_OP_TAN},
    BROADCASTING("add", ADD),
    BROADCASTING("and", AND),
    BROADCASTING("atan2", ATAN2),
    BROADCASTING("compare", COMPARE),
    BROADCASTING("complex", COMPLEX),
    BROADCASTING("divide", DIVIDE),
    BROADCASTING("maximum", MAXIMUM),
    BROADCASTING("minimum", MINIMUM),
    BROADCASTING("multiply", MULTIPLY),
    BROADCASTING("next_after", NEXT_AFTER),
    BROADCASTING("or", OR),
    BROADCASTING("polygamma", POLYGAMMA),
    BROADCASTING("power", POWER),
    BROADCASTING("remainder", REMAINDER),
    BROADCASTING("select", SELECT),
    BROADCASTING("shift_left", SHIFT_LEFT),
    BROADCASTING("shift_right_arithmetic", SHIFT_RIGHT_ARITHMETIC),
    BROADCASTING("shift_right_logical", SHIFT_RIGHT_LOGICAL),
    BROADCASTING("subtract", SUBTRACT),
    BROADCASTING("xor", XOR),
    BROADCASTING("zeta", ZETA),
    {NULL},
};

#define PLAIN_KIND(id, name, ...) {name, RP_FORM_PLAIN, RP_OP_##id},
static const rp_source_kind plain_kinds[] = {RP_OPS(PLAIN_KIND)};
#define NAME_SIZE(id, name, ...) sizeof(name) - 1,
static const uint8_t plain_name_sizes[] = {RP_OPS(NAME_SIZE)};

const rp_source_kind *rp_source_kind_of(rp_arena *arena, rp_bytes name) {
  for (size_t i = 0; i < RP_OP_COUNT; i++)
    if (rp_bytes_equal(name, (rp_bytes){plain_kinds[i].name, plain_name_sizes[i]}))
      return &plain_kinds[i];
  for (const rp_source_kind *kind = rp_other_kinds; kind->name; kind++)
    if (rp_bytes_are(name, kind->name)) return kind;
  rp_source_kind *kind = RP_NEW(arena, rp_source_kind);
  kind->name = rp_format(arena, "%.*s", RP_SPAN(name));
  return kind;
}

rp_attr *rp_new_attr(rp_arena *arena, rp_attr attr) {
  return rp_arena_copy(arena, &attr, 1, sizeof attr);
}

const rp_attr *rp_integer_attr(rp_arena *arena, int64_t value) {
  return rp_new_attr(arena, (rp_attr){RP_ATTR_SCALAR, {RP_I64}, (uint64_t)value});
}

const rp_attr *rp_string_attr(rp_arena *arena, rp_bytes text) {
  return rp_new_attr(arena, (rp_attr){RP_ATTR_STRING, .text = text});
}

const rp_attr *rp_dims_attr(rp_arena *arena, rp_dims dims) {
  rp_type type = {RP_I64, rp_dims_filled(arena, 1, (int64_t)dims.count)};
  return rp_new_attr(arena, (rp_attr){RP_ATTR_TENSOR, type, .literal = {dims.at}});
}

// A copy in which each element has a byte, and that byte no other bits.
static const void *unpack(rp_arena *arena, rp_element element, rp_bytes packed, int64_t count) {
  uint8_t *bytes = RP_NEW_ARRAY(arena, uint8_t, (size_t)count);
  for (int64_t i = 0; i < count; i++)
    bytes[i] = (int64_t)packed.size == count ? (uint8_t)rp_element_load(element, packed.data, i)
                                             : (uint8_t)packed.data[i / 8] >> i % 8 & 1;
  return bytes;
}

const rp_attr *rp_packed_attr(rp_arena *arena, rp_type type, rp_bytes packed) {
  int64_t count = rp_type_count(type), size = (int64_t)packed.size;
  bool has_bits = type.element == RP_I1 && size == rp_ceil_div(count, 8);
  bool is_splat = size == rp_element_bytes(type.element) && (!has_bits || count == 1);
  if (!is_splat && !has_bits && size != rp_type_bytes(type)) return NULL;
  rp_literal literal = {packed.data, is_splat && count};
  if (rp_element_bits(type.element) < 8)
    literal.data = unpack(arena, type.element, packed, is_splat ? 1 : count);
  return rp_new_attr(arena, (rp_attr){RP_ATTR_TENSOR, type, .literal = literal});
}

const rp_location *rp_merge_locations(rp_arena *arena, const rp_location *first,
                                      const rp_location *second) {
  if (!first || !second) return first ? first : second;
  bool keeps_line = first->line && (rp_is_users_line(first) || !rp_is_users_line(second));
  if (keeps_line && (first->name.size || !second->name.size)) return first;
  rp_location merged = keeps_line ? *first : *second;
  merged.name = first->name.size ? first->name : second->name;
  return rp_arena_copy(arena, &merged, 1, sizeof merged);
}
