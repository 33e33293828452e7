// Attributes, types and locations of the builtin, VHLO and Shardy dialects.
#include "read/bytecode/reader.h"
#include "read/text/text.h"

enum { UNREAD, IS_VALUE, IS_LOCATION };

static rp_cursor open_entry(const rp_cursor *from, const rp_bytecode_entry *entry) {
  return (rp_cursor){from->file, entry->data, entry->data + entry->size};
}

static void enter(const rp_cursor *c) {
  if (++c->file->nesting > RP_MAX_NESTING)
    rp_cursor_fail(c, "attributes or types nest more than %d deep", RP_MAX_NESTING);
}

static rp_dims take_integers(rp_cursor *c) {
  rp_dims list = rp_dims_new(c->file->arena, rp_take_count(c));
  for (size_t i = 0; i < list.count; i++) list.at[i] = rp_take_signed(c);
  return list;
}

static rp_bytes take_blob(rp_cursor *c) {
  rp_cursor blob = rp_take_bytes(c, rp_take_varint(c));
  return (rp_bytes){(const char *)blob.at, rp_cursor_left(&blob)};
}

static const rp_source_type *take_type(rp_cursor *c) { return rp_type_at(c, rp_take_varint(c)); }
static const rp_attr *take_attr(rp_cursor *c) { return rp_attr_at(c, rp_take_varint(c)); }

static const rp_source_type *take_tensor_type(rp_cursor *c, bool is_ranked) {
  rp_dims shape = is_ranked ? take_integers(c) : rp_dims_filled(c->file->arena, 1, RP_UNKNOWN_RANK);
  for (size_t d = 0; is_ranked && d < shape.count; d++)
    shape.at[d] = rp_max(shape.at[d], RP_UNKNOWN_SIZE);
  const rp_source_type *type = rp_source_tensor(c->file->arena, shape, take_type(c));
  c->file->has_dynamic_types |= type->is_dynamic;
  return type;
}

static const rp_source_type *take_tuple_type(rp_cursor *c) {
  size_t count = rp_take_count(c);
  const rp_source_type **items = RP_NEW_ARRAY(c->file->arena, const rp_source_type *, count);
  for (size_t i = 0; i < count; i++) items[i] = take_type(c);
  return rp_source_tuple(c->file->arena, items, count);
}

// What a type's code stands for: an element, or one of these.
enum {
  UNKNOWN_TYPE = RP_ELEMENT_COUNT,
  INTEGER,
  COMPLEX,
  TENSOR,
  ENCODED,
  UNRANKED,
  TUPLE,
  QUANTIZED,
  FUTURE,
  BUFFER
};

static const uint8_t vhlo_types[] = {
    /*  0 */ RP_I1,
    COMPLEX,
    RP_BF16,
    RP_F16,
    RP_F32,
    RP_F64,
    RP_F8E4M3FN,
    RP_F8E5M2,
    UNKNOWN_TYPE,
    RP_I64,
    /* 10 */ RP_I4,
    RP_I8,
    RP_I16,
    RP_I32,
    RP_I64,
    RP_U4,
    RP_U8,
    RP_U16,
    RP_U32,
    RP_U64,
    /* 20 */ TENSOR,
    ENCODED,
    RP_TOKEN,
    TUPLE,
    QUANTIZED,
    UNRANKED,
    UNKNOWN_TYPE,
    RP_F8E4M3FNUZ,
    RP_F8E5M2FNUZ,
    RP_F8E4M3B11FNUZ,
    /* 30 */ QUANTIZED,
    RP_I2,
    RP_U2,
    UNKNOWN_TYPE,
    UNKNOWN_TYPE,
    RP_F8E4M3,
    RP_F8E3M4,
    RP_F4E2M1FN,
    RP_F6E2M3FN,
    RP_F6E3M2FN,
    /* 40 */ RP_F8E8M0FNU,
    BUFFER,
    FUTURE,
    RP_F8E5M3FNU};

static const uint8_t builtin_types[] = {
    /*  0 */ INTEGER,
    RP_I64,
    UNKNOWN_TYPE,
    RP_BF16,
    RP_F16,
    RP_F32,
    RP_F64,
    UNKNOWN_TYPE,
    UNKNOWN_TYPE,
    COMPLEX,
    /* 10 */ UNKNOWN_TYPE,
    UNKNOWN_TYPE,
    UNKNOWN_TYPE,
    TENSOR,
    ENCODED,
    TUPLE,
    UNKNOWN_TYPE,
    UNKNOWN_TYPE,
    UNRANKED,
    UNKNOWN_TYPE,
    /* 20 */ UNKNOWN_TYPE,
    UNKNOWN_TYPE,
    RP_F8E5M2,
    RP_F8E4M3,
    RP_F8E4M3FN,
    RP_F8E5M2FNUZ,
    RP_F8E4M3FNUZ,
    RP_F8E4M3B11FNUZ,
    RP_F8E3M4,
    RP_F4E2M1FN,
    /* 30 */ RP_F6E2M3FN,
    RP_F6E3M2FN,
    RP_F8E8M0FNU};

static const rp_source_type *take_integer_type(rp_cursor *c) {
  uint64_t packed = rp_take_varint(c);
  rp_element_kind kind = packed >> 2 == 1 ? RP_BOOL : packed % 4 == 2 ? RP_UNSIGNED : RP_SIGNED;
  for (int e = 0; e < RP_ELEMENT_COUNT; e++)
    if (rp_elements[e].kind == kind && (uint64_t)rp_elements[e].bits == packed >> 2)
      return rp_source_element(c->file->arena, (rp_element)e);
  return rp_source_unsupported(c->file->arena, "an integer type of that width");
}

static const rp_source_type *decode_type(rp_cursor *c, const rp_bytecode_entry *entry) {
  rp_arena *arena = c->file->arena;
  if (!entry->is_binary)
    return rp_read_type_text(arena, (rp_bytes){(const char *)c->at, entry->size});
  uint64_t code = rp_take_varint(c);
  int meaning = UNKNOWN_TYPE;
  if (entry->dialect == RP_DIALECT_VHLO && code < sizeof vhlo_types) meaning = vhlo_types[code];
  if (entry->dialect == RP_DIALECT_BUILTIN && code < sizeof builtin_types)
    meaning = builtin_types[code];
  if (entry->dialect == RP_DIALECT_STABLEHLO && code == 0) meaning = RP_TOKEN;
  switch (meaning) {
  case INTEGER: return take_integer_type(c);
  case COMPLEX: return rp_source_complex(arena, take_type(c));
  case ENCODED: rp_take_varint(c); return take_tensor_type(c, true);
  case TENSOR:
  case UNRANKED: return take_tensor_type(c, meaning == TENSOR);
  case FUTURE:
  case TUPLE: return take_tuple_type(c);
  case QUANTIZED: return rp_source_unsupported(arena, "a quantized type");
  case BUFFER: return rp_source_unsupported(arena, "a buffer type");
  case UNKNOWN_TYPE:
    return rp_source_unsupported(
        arena, rp_format(arena, "the type with code %llu", (unsigned long long)code));
  default: return rp_source_element(arena, (rp_element)meaning);
  }
}

const rp_source_type *rp_type_at(const rp_cursor *c, uint64_t index) {
  rp_bytecode_entry *entry =
      &c->file->types[rp_checked_index(c, "type", index, c->file->type_count)];
  if (!entry->decoded) {
    rp_cursor inner = open_entry(c, entry);
    enter(c);
    entry->decoded = decode_type(&inner, entry);
    c->file->nesting--;
  }
  return entry->decoded;
}

static rp_bytes take_string_attr(rp_cursor *c) {
  const rp_attr *attr = take_attr(c);
  if (!attr || attr->kind != RP_ATTR_STRING) rp_cursor_fail(c, "expected a string");
  return attr->text;
}

// Entries are shared, so a small file can describe a tree too deep or too large to walk.
static const rp_attr *item_at(rp_cursor *c, uint64_t index, rp_bytecode_entry *container) {
  enum { MOST_ITEMS = 1 << 22 };
  const rp_attr *item = rp_attr_at(c, index);
  container->weight += c->file->attrs[index].weight + 1;
  container->height = (uint16_t)rp_max(container->height, c->file->attrs[index].height + 1);
  if (container->weight > MOST_ITEMS || container->height > RP_MAX_NESTING)
    rp_cursor_fail(c, "an attribute holds too many others");
  return item;
}

static const rp_attr *take_item(rp_cursor *c, rp_bytecode_entry *container) {
  return item_at(c, rp_take_varint(c), container);
}

static const rp_attr *take_container(rp_cursor *c, rp_bytecode_entry *entry, rp_attr_kind kind) {
  rp_arena *arena = c->file->arena;
  size_t count = rp_take_count(c);
  rp_attr *attr =
      rp_new_attr(arena, (rp_attr){kind, .items = RP_NEW_ARRAY(arena, const rp_attr *, count)});
  if (kind == RP_ATTR_DICT) attr->names = RP_NEW_ARRAY(arena, rp_bytes, count);
  for (size_t i = 0; i < count; i++) {
    if (kind == RP_ATTR_DICT) attr->names[attr->count] = take_string_attr(c);
    const rp_attr *item = take_item(c, entry);
    if (item || kind == RP_ATTR_LIST)
      attr->items[attr->count++] = item ? item : RP_NEW(arena, rp_attr);
  }
  return attr;
}

static const rp_attr *take_scalar(rp_cursor *c) {
  const rp_source_type *type = take_type(c);
  if (!type->is_element || rp_is_complex(type->leaves->element)) return NULL;
  rp_element element = type->leaves->element;
  int64_t bits = rp_element_bits(element) <= 8 ? rp_take_byte(c) : rp_take_signed(c);
  return rp_new_attr(c->file->arena,
                     (rp_attr){RP_ATTR_SCALAR, {element}, rp_integer_to_bits(element, bits)});
}

static const rp_attr *tensor_attr(const rp_cursor *c, const rp_source_type *type, rp_bytes packed) {
  if (type->unsupported) return NULL;
  if (!rp_is_static_tensor(type))
    rp_cursor_fail(c, "dense elements need a tensor type with a static shape");
  const rp_attr *attr = rp_packed_attr(c->file->arena, *type->leaves, packed);
  if (!attr)
    rp_cursor_fail(c, "%zu bytes do not make a %s", packed.size,
                   rp_type_text(c->file->arena, *type->leaves));
  return attr;
}

static const rp_attr *take_tensor(rp_cursor *c) {
  const rp_source_type *type = take_type(c);
  return tensor_attr(c, type, take_blob(c));
}

static const rp_attr *take_array(rp_cursor *c) {
  const rp_source_type *element = take_type(c);
  rp_dims shape = rp_dims_filled(c->file->arena, 1, (int64_t)rp_take_count(c));
  return tensor_attr(c, rp_source_tensor(c->file->arena, shape, element), take_blob(c));
}

static const rp_attr *take_resource(rp_cursor *c) {
  const rp_source_type *type = take_type(c);
  rp_cursor blob =
      c->file->resources
          .at[rp_checked_index(c, "resource", rp_take_varint(c), c->file->resources.count)];
  if (!rp_cursor_left(&blob)) rp_cursor_fail(c, "the file does not hold the data of a resource");
  uint64_t alignment = rp_take_varint(&blob), size = rp_take_varint(&blob);
  rp_cursor_align(&blob, alignment);
  return tensor_attr(c, type,
                     (rp_bytes){(const char *)rp_take_bytes(&blob, size).at, (size_t)size});
}

static const rp_attr *take_type_attr(rp_cursor *c) {
  const rp_source_type *type = take_type(c);
  if (type->leaf_count != 1 || type->is_tuple || type->is_dynamic) return NULL;
  return rp_new_attr(c->file->arena, (rp_attr){RP_ATTR_TYPE, *type->leaves});
}

// A struct becomes a dictionary, under the names that its text has.
static rp_attr *new_struct(const rp_cursor *c) {
  enum { MOST_MEMBERS = 3 };
  rp_arena *arena = c->file->arena;
  return rp_new_attr(arena, (rp_attr){RP_ATTR_DICT,
                                      .items = RP_NEW_ARRAY(arena, const rp_attr *, MOST_MEMBERS),
                                      RP_NEW_ARRAY(arena, rp_bytes, MOST_MEMBERS)});
}

static void add_member(rp_attr *dict, const char *name, const rp_attr *member) {
  if (!member) return;
  dict->names[dict->count] = rp_bytes_of(name);
  dict->items[dict->count++] = member;
}

static const rp_attr *take_number(rp_cursor *c) {
  return rp_integer_attr(c->file->arena, rp_take_signed(c));
}

static const rp_attr *take_alias(rp_cursor *c) {
  rp_attr *alias = new_struct(c);
  add_member(alias, "output_tuple_indices", rp_dims_attr(c->file->arena, take_integers(c)));
  add_member(alias, "operand_index", take_number(c));
  add_member(alias, "operand_tuple_indices", rp_dims_attr(c->file->arena, take_integers(c)));
  return alias;
}

static const rp_attr *take_sub_axis(rp_cursor *c) {
  rp_attr *part = new_struct(c);
  add_member(part, "pre_size", take_number(c));
  add_member(part, "size", take_number(c));
  return part;
}

static const rp_attr *take_axis_reference(rp_cursor *c, rp_bytecode_entry *entry) {
  rp_attr *axis = new_struct(c);
  add_member(axis, "name", take_item(c, entry));
  if (rp_take_varint(c)) add_member(axis, "sub_axis_info", take_item(c, entry));
  return axis;
}

static const rp_attr *take_mesh_groups(rp_cursor *c, rp_bytecode_entry *entry) {
  rp_attr *groups = new_struct(c);
  add_member(groups, "mesh", take_item(c, entry));
  add_member(groups, "axes", take_item(c, entry));
  return groups;
}

static const rp_attr *take_mesh_axis(rp_cursor *c, rp_bytecode_entry *entry) {
  rp_attr *axis = new_struct(c);
  add_member(axis, "name", take_item(c, entry));
  add_member(axis, "size", take_number(c));
  return axis;
}

static const rp_attr *take_mesh(rp_cursor *c, rp_bytecode_entry *entry) {
  rp_attr *mesh = new_struct(c);
  add_member(mesh, "axes", take_item(c, entry));
  bool has_ids;
  uint64_t index = rp_take_flagged(c, &has_ids);
  if (has_ids) add_member(mesh, "device_ids", item_at(c, index, entry));
  return mesh;
}

static const rp_attr *take_string(rp_cursor *c) {
  return rp_string_attr(c->file->arena, rp_string_at(c, rp_take_varint(c)));
}

static const rp_attr *decode_vhlo(rp_cursor *c, rp_bytecode_entry *entry) {
  enum {
    ARRAY = 1,
    BOOL,
    DIRECTION,
    ORDER,
    API_VERSION,
    DICTIONARY,
    FFT,
    FLOAT,
    WHOLE,
    ALIAS,
    PRECISION,
    ALGORITHM,
    DISTRIBUTION,
    STRING,
    ELEMENTS,
    TRANSPOSE,
    TYPE,
    SUB_AXIS = 21,
    AXIS_REFERENCE,
    MESH_GROUPS,
    MESH_AXIS,
    MESH
  };
  switch (rp_take_varint(c)) {
  case ARRAY: return take_container(c, entry, RP_ATTR_LIST);
  case DICTIONARY: return take_container(c, entry, RP_ATTR_DICT);
  case BOOL:
    return rp_new_attr(c->file->arena, (rp_attr){RP_ATTR_SCALAR, {RP_I1}, rp_take_varint(c) != 0});
  case DIRECTION:
  case ORDER:
  case API_VERSION:
  case FFT:
  case PRECISION:
  case ALGORITHM:
  case DISTRIBUTION:
  case TRANSPOSE: return rp_integer_attr(c->file->arena, (int64_t)rp_take_varint(c));
  case FLOAT:
  case WHOLE: return take_scalar(c);
  case ALIAS: return take_alias(c);
  case STRING: return take_string(c);
  case ELEMENTS: return take_tensor(c);
  case TYPE: return take_type_attr(c);
  case SUB_AXIS: return take_sub_axis(c);
  case AXIS_REFERENCE: return take_axis_reference(c, entry);
  case MESH_GROUPS: return take_mesh_groups(c, entry);
  case MESH_AXIS: return take_mesh_axis(c, entry);
  case MESH: return take_mesh(c, entry);
  default: return NULL;
  }
}

static const rp_attr *decode_builtin(rp_cursor *c, rp_bytecode_entry *entry) {
  enum {
    ARRAY,
    DICTIONARY,
    STRING,
    TYPED_STRING,
    SYMBOL,
    TYPE = 6,
    UNIT,
    WHOLE,
    FLOAT,
    RESOURCE = 16,
    DENSE_ARRAY,
    ELEMENTS
  };
  switch (rp_take_varint(c)) {
  case ARRAY: return take_container(c, entry, RP_ATTR_LIST);
  case DICTIONARY: return take_container(c, entry, RP_ATTR_DICT);
  case STRING:
  case TYPED_STRING: return take_string(c);
  case SYMBOL: return rp_string_attr(c->file->arena, take_string_attr(c));
  case TYPE: return take_type_attr(c);
  case UNIT: return RP_NEW(c->file->arena, rp_attr);
  case WHOLE:
  case FLOAT: return take_scalar(c);
  case RESOURCE: return take_resource(c);
  case DENSE_ARRAY: return take_array(c);
  case ELEMENTS: return take_tensor(c);
  default: return NULL;
  }
}

static const rp_attr *decode_shardy(rp_cursor *c, rp_bytecode_entry *entry) {
  enum { PER_VALUE = 7, UNREDUCED_PER_VALUE = 16 };
  uint64_t code = rp_take_varint(c);
  if (code == PER_VALUE || code == UNREDUCED_PER_VALUE)
    return take_container(c, entry, RP_ATTR_LIST);
  return rp_decode_shardy(c, code);
}

static rp_bytecode_entry *attr_entry(const rp_cursor *c, uint64_t index) {
  return &c->file->attrs[rp_checked_index(c, "attribute", index, c->file->attr_count)];
}

const rp_attr *rp_attr_at(const rp_cursor *c, uint64_t index) {
  rp_bytecode_entry *entry = attr_entry(c, index);
  if (entry->state == IS_VALUE) return entry->decoded;
  if (entry->state == IS_LOCATION || !entry->is_binary) return NULL;
  rp_cursor inner = open_entry(c, entry);
  enter(c);
  const rp_attr *attr = entry->dialect == RP_DIALECT_VHLO      ? decode_vhlo(&inner, entry)
                        : entry->dialect == RP_DIALECT_BUILTIN ? decode_builtin(&inner, entry)
                        : entry->dialect == RP_DIALECT_SDY     ? decode_shardy(&inner, entry)
                                                               : NULL;
  c->file->nesting--;
  entry->state = IS_VALUE;
  entry->decoded = attr;
  return attr;
}

enum { CALL_SITE = 10, FILE_LINE, FUSED, FUSED_WITH_METADATA, NAMED, FILE_RANGE = 22 };

static const rp_location *take_location(rp_cursor *c) {
  return rp_location_at(c, rp_take_varint(c));
}

// The innermost of the user's frames, or else of all that have a line, under the outermost name.
// The frames around it stay unread.
static const rp_location *decode_location(rp_cursor *c, uint64_t code) {
  rp_arena *arena = c->file->arena;
  if (code == CALL_SITE || code == FUSED || code == FUSED_WITH_METADATA) {
    const rp_location *location = NULL;
    for (size_t count = code == CALL_SITE ? 2 : rp_take_count(c);
         count-- && !rp_is_users_line(location);)
      location = rp_merge_locations(arena, location, take_location(c));
    return location;
  }
  rp_location *location = RP_NEW(arena, rp_location);
  rp_bytes text = take_string_attr(c);
  if (code == NAMED) {
    const rp_location *inner = take_location(c);
    if (inner) *location = *inner;
    if (text.size) location->name = text;
    return location;
  }
  size_t count = code == FILE_LINE ? 2 : rp_take_count(c);
  location->file = text;
  if (count > 0) location->line = (int64_t)rp_take_varint(c);
  if (count > 1) location->column = (int64_t)rp_take_varint(c);
  return location;
}

const rp_location *rp_location_at(const rp_cursor *c, uint64_t index) {
  rp_bytecode_entry *entry = attr_entry(c, index);
  if (entry->state == IS_LOCATION) return entry->decoded;
  // A stack of callers can be deeper than is safe to follow, and is no reason to refuse a program.
  if (entry->state == IS_VALUE || !entry->is_binary || entry->dialect != RP_DIALECT_BUILTIN ||
      c->file->nesting > RP_MAX_NESTING / 2)
    return NULL;
  rp_cursor inner = open_entry(c, entry);
  uint64_t code = rp_take_varint(&inner);
  if ((code < CALL_SITE || code > NAMED) && code != FILE_RANGE) return NULL;
  entry->state = IS_LOCATION;
  enter(c);
  entry->decoded = decode_location(&inner, code);
  c->file->nesting--;
  return entry->decoded;
}
