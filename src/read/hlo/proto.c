// HloModuleProto. A field that is zero is absent.
#include <inttypes.h>

#include "read/hlo/hlo.h"
#include "read/hlo/module.h"
#include "read/protobuf.h"

bool rp_is_hlo_proto(rp_bytes content) {
  // Its first byte is also a newline, but text has none of the tags that follow.
  enum { NAME = 0x0a, ENTRY_NAME = 0x12, COMPUTATION = 0x1a, SAMPLE_BYTES = 1024 };
  size_t size = (size_t)rp_min((int64_t)content.size, SAMPLE_BYTES);
  return size &&
         (content.data[0] == NAME || content.data[0] == ENTRY_NAME ||
          content.data[0] == COMPUTATION) &&
         memchr(content.data, ENTRY_NAME, size);
}

// The last field of that number, or else an empty one.
static rp_proto_field field_of(rp_proto message, unsigned number) {
  rp_proto_field found = {.inner = {message.arena, {0}, message.complaint}};
  for (rp_proto_field f; rp_proto_next(&message, &f);)
    if (f.number == number) found = f;
  return found;
}

static int64_t integer_of(rp_proto message, unsigned number) {
  return field_of(message, number).integer;
}

static rp_dims dims_of(rp_proto message, unsigned number) {
  RP_LIST(int64_t) dims = {0};
  for (rp_proto_field f; rp_proto_next(&message, &f);)
    while (f.number == number && f.inner.rest.size)
      RP_PUSH(message.arena, dims, (int64_t)rp_proto_take_varint(&f.inner));
  return (rp_dims){dims.at, dims.count};
}

typedef RP_LIST(rp_proto) messages;

static messages messages_of(rp_proto message, unsigned number) {
  messages list = {0};
  for (rp_proto_field f; rp_proto_next(&message, &f);)
    if (f.number == number) RP_PUSH(message.arena, list, f.inner);
  return list;
}

static rp_hlo_shape read_shape(rp_proto message, int depth) {
  enum { ELEMENT = 2, SIZES = 3, ITEMS = 4, LAYOUT = 5, IS_DYNAMIC = 6 };
  enum { TUPLE = 13, MINOR_TO_MAJOR = 1, TILES = 6 };
  rp_arena *arena = message.arena;
  if (depth > RP_MAX_NESTING) rp_proto_fail(&message, "tuples nest too deeply");
  int64_t element = integer_of(message, ELEMENT);
  if (element == TUPLE) {
    messages list = messages_of(message, ITEMS);
    rp_hlo_shapes items = {0};
    for (size_t i = 0; i < list.count; i++)
      RP_PUSH(arena, items, read_shape(list.at[i], depth + 1));
    return rp_hlo_tuple(arena, items);
  }
  if (rp_hlo_numbered_element(element) == RP_ELEMENT_COUNT)
    return (rp_hlo_shape){
        rp_source_unsupported(arena, rp_format(arena, "PrimitiveType %" PRId64, element))};
  rp_dims sizes = dims_of(message, SIZES);
  if (sizes.count && rp_dims_has(dims_of(message, IS_DYNAMIC), 1)) sizes.at[0] = RP_UNKNOWN_SIZE;
  rp_proto layout = field_of(message, LAYOUT).inner;
  return rp_hlo_array(
      arena, rp_hlo_numbered_element(element), sizes,
      (rp_hlo_layout){dims_of(layout, MINOR_TO_MAJOR), field_of(layout, TILES).number});
}

// The elements as they lie in memory. A literal has one field for them, which its type decides.
static rp_text literal_bytes(rp_proto message, rp_element element) {
  enum { SHAPE = 1, PREDS = 2, S32S = 4, U64S = 7 };
  rp_text data = {.arena = message.arena};
  rp_append_bytes(&data, "", 0);
  for (rp_proto_field f; rp_proto_next(&message, &f);) {
    if (f.number != SHAPE && f.number != PREDS && (f.number < S32S || f.number > U64S))
      rp_append_bytes(&data, f.inner.rest.data, f.inner.rest.size);
    else
      while (f.number != SHAPE && f.inner.rest.size) {
        uint64_t words[2] = {rp_proto_take_varint(&f.inner)};
        rp_append_bytes(&data, words, (size_t)rp_element_bytes(element));
      }
  }
  for (size_t i = 0; rp_element_bits(element) < 8 && i < data.size; i++)
    data.data[i] = (char)rp_element_load(element, data.data, (int64_t)i);
  return data;
}

static void read_literal(rp_proto message, const rp_source_type *type, rp_entries *leaves) {
  enum { SHAPE = 1, ITEMS = 10 };
  rp_arena *arena = message.arena;
  if (type->is_tuple) {
    messages items = messages_of(message, ITEMS);
    if (items.count != type->item_count)
      rp_proto_fail(&message, "a literal does not suit its tuple");
    for (size_t i = 0; i < items.count; i++) read_literal(items.at[i], type->items[i], leaves);
    return;
  }
  rp_type leaf = *type->leaves;
  rp_hlo_shape shape = read_shape(field_of(message, SHAPE).inner, 0);
  rp_text stored = literal_bytes(message, leaf.element);
  if (!rp_hlo_same_leaves(shape.type, type) || leaf.element == RP_TOKEN ||
      (int64_t)stored.size != rp_type_bytes(leaf))
    rp_proto_fail(&message, "a literal does not suit its shape");
  char *data = stored.data;
  rp_dims order = rp_hlo_memory_order(arena, shape, 0);
  if (stored.size && !rp_dims_equal(order, rp_dims_range(arena, 0, order.count))) {
    rp_dims places = rp_transposed_iota(arena, leaf.shape, order);
    size_t size = (size_t)rp_element_bytes(leaf.element);
    data = rp_arena_reserve(arena, stored.size, 1);
    for (size_t i = 0; i < places.count; i++)
      memcpy(data + (size_t)places.at[i] * size, stored.data + i * size, size);
  }
  RP_PUSH(arena, leaves->items,
          rp_new_attr(arena, (rp_attr){RP_ATTR_TENSOR, leaf, .literal = {data}}));
}

static rp_hlo_rows rows_of(rp_proto message, unsigned number) {
  messages list = messages_of(message, number);
  rp_hlo_rows rows = {RP_NEW_ARRAY(message.arena, rp_hlo_row, list.count), list.count};
  for (size_t i = 0; i < list.count; i++)
    for (rp_proto_field f; rp_proto_next(&list.at[i], &f);)
      if (f.number - 1 < RP_HLO_ROW_LENGTH) rows.at[i].at[f.number - 1] = f.integer;
  return rows;
}

static const rp_attr *listed_groups(rp_proto message, unsigned number) {
  messages list = messages_of(message, number);
  rp_device_lists groups = {0};
  for (size_t i = 0; i < list.count; i++) RP_PUSH(message.arena, groups, dims_of(list.at[i], 1));
  return rp_listed_groups(message.arena, groups);
}

static const rp_attr *iota_groups(rp_proto message) {
  enum { GROUP_SIZE = 2, SHAPE = 3, ORDER = 4 };
  return rp_equal_groups(
      message.arena,
      rp_device_iota(message.arena, dims_of(message, SHAPE), dims_of(message, ORDER)),
      integer_of(message, GROUP_SIZE));
}

static const rp_attr *mesh_groups(rp_proto message) {
  enum { MESH = 1, AXES = 2, MESH_AXES = 1, DEVICES = 2, IOTA = 3 };
  rp_arena *arena = message.arena;
  rp_proto mesh = field_of(message, MESH).inner, iota = field_of(mesh, IOTA).inner;
  messages declared = messages_of(mesh, MESH_AXES), used = messages_of(message, AXES);
  rp_dims sizes = rp_dims_new(arena, declared.count), listed = dims_of(mesh, DEVICES);
  for (size_t i = 0; i < sizes.count; i++) sizes.at[i] = integer_of(declared.at[i], 2);
  rp_group_axis *axes = RP_NEW_ARRAY(arena, rp_group_axis, used.count);
  for (size_t i = 0; i < used.count; i++) {
    rp_proto part = field_of(used.at[i], 2).inner;
    axes[i] = (rp_group_axis){integer_of(used.at[i], 1), integer_of(part, 1), integer_of(part, 2)};
  }
  const rp_dims *devices =
      listed.count
          ? &listed
          : rp_device_iota(arena, iota.rest.size ? dims_of(iota, 1) : sizes, dims_of(iota, 2));
  return rp_mesh_groups(arena, sizes, devices, axes, used.count);
}

static void append_list(rp_text *out, const char *before, rp_dims dims, const char *after) {
  for (size_t i = 0; i < dims.count; i++)
    rp_append(out, "%s%" PRId64, i ? "," : before, dims.at[i]);
  if (dims.count) rp_append(out, "%s", after);
}

// An OpSharding, as the text has it.
static void append_sharding(rp_text *out, rp_proto message, bool is_item) {
  enum { KIND = 1, TILES = 3, DEVICES = 4, ITEMS = 5, REPLICATES = 6, LAST = 8, SHAPE, ORDER };
  enum { REPLICATED, MAXIMAL, TUPLE, TILED };
  static const char *const kinds[] = {"replicated", "maximal", "",         "",
                                      "manual",     "unknown", "unreduced"};
  uint64_t kind = (uint64_t)integer_of(message, KIND);
  if (kind >= RP_COUNT_OF(kinds) || (kind == TUPLE && is_item))
    rp_proto_fail(&message, "a sharding has an unknown kind");
  rp_append(out, "{%s", kinds[kind]);
  messages items = kind == TUPLE ? messages_of(message, ITEMS) : (messages){0};
  for (size_t i = 0; i < items.count; i++) {
    if (i) rp_append(out, ", ");
    append_sharding(out, items.at[i], true);
  }
  if (kind == TILED) append_list(out, "devices=[", dims_of(message, TILES), "]");
  append_list(out, kind == MAXIMAL ? " device=" : "", dims_of(message, DEVICES), "");
  append_list(out, "<=[", dims_of(message, SHAPE), "]");
  append_list(out, "T(", dims_of(message, ORDER), ")");
  if (integer_of(message, REPLICATES)) rp_append(out, " last_tile_dim_replicate");
  rp_dims last = dims_of(message, LAST);
  for (size_t i = 0; i < last.count; i++)
    rp_append(out, "%s%s", i ? ", " : " last_tile_dims={",
              kinds[(uint64_t)last.at[i] % RP_COUNT_OF(kinds)]);
  rp_append(out, last.count ? "}}" : "}");
}

static void read_frontend_attributes(rp_proto message, rp_entries *attrs) {
  messages entries = messages_of(message, 1);
  for (size_t i = 0; i < entries.count; i++)
    rp_hlo_set_frontend_attribute(message.arena, attrs, field_of(entries.at[i], 1).bytes,
                                  field_of(entries.at[i], 2).bytes);
}

static void read_metadata(rp_proto message, rp_hlo_instruction *instruction) {
  enum { OP_NAME = 2, FILE_NAME = 3, LINE = 4, FRAME = 15, COLUMN = 18 };
  for (rp_proto_field f; rp_proto_next(&message, &f);) {
    if (f.number == OP_NAME) instruction->location.name = f.bytes;
    if (f.number == FILE_NAME) instruction->location.file = f.bytes;
    if (f.number == LINE) instruction->location.line = f.integer;
    if (f.number == COLUMN) instruction->location.column = f.integer;
    if (f.number == FRAME) instruction->frame = f.integer;
  }
}

enum {
  NAME = 1,
  OPCODE = 2,
  SHAPE = 3,
  METADATA = 7,
  LITERAL = 8,
  PARAMETER_NUMBER = 9,
  WINDOW = 15,
  SLICE = 17,
  PADDING = 21,
  EPSILON = 24,
  DOT = 30,
  ID = 35,
  OPERANDS = 36,
  CALLEES = 38,
  SHARDING = 40,
  GROUPS = 49,
  PAIRS = 52,
  CONSTRAINS_LAYOUT = 56,
  OPERAND_SHAPES = 57,
  FRONTEND = 68,
  ALIASES = 74,
  LISTED_GROUPS = 87,
  RAGGED_DOT = 90,
  IOTA_GROUPS = 92,
  MESH_GROUPS = 93,
  SPARSITY = 98,
  PAYLOAD = 99,
  BLOCK_SCALING = 101,
  SHUFFLE_MODE = 103,
  FIELD_END
};

static void set_groups(rp_proto message, rp_entries *attrs, const char *name,
                       const rp_attr *groups) {
  if (!groups) rp_proto_fail(&message, "groups are malformed, or have too many devices");
  rp_hlo_set(message.arena, attrs, name, groups);
}

static const rp_attr *route_pairs(rp_proto message) {
  rp_hlo_rows rows = rows_of(message, PAIRS);
  rp_device_lists pairs = {0};
  for (size_t i = 0; i < rows.count; i++)
    RP_PUSH(message.arena, pairs, (rp_dims){rows.at[i].at, 2});
  return rp_listed_groups(message.arena, pairs);
}

static const rp_attr *operand_layouts(rp_proto message) {
  messages list = messages_of(message, OPERAND_SHAPES);
  rp_hlo_shapes shapes = {0};
  for (size_t i = 0; i < list.count; i++) RP_PUSH(message.arena, shapes, read_shape(list.at[i], 0));
  return rp_hlo_layouts_attr(message.arena, rp_hlo_tuple(message.arena, shapes));
}

static const rp_attr *aliases(rp_proto message) {
  messages list = messages_of(message, ALIASES);
  rp_entries items = {0};
  for (size_t i = 0; i < list.count; i++)
    RP_PUSH(message.arena, items.items,
            rp_hlo_alias(message.arena, dims_of(list.at[i], 1), integer_of(list.at[i], 2),
                         dims_of(list.at[i], 3)));
  return rp_hlo_list(message.arena, items);
}

typedef struct {
  rp_hlo_module module;
  rp_table computations;
  messages payloads;
} reader;

static void read_simple(rp_proto message, rp_proto_field f, rp_entries *attrs) {
  rp_arena *arena = message.arena;
  for (const rp_hlo_attribute *a = rp_hlo_attributes; a->field; a++) {
    if (a->field != f.number || a->subfield == RP_HLO_TEXT_ONLY) continue;
    rp_proto_field value = a->subfield ? field_of(f.inner, a->subfield) : f;
    rp_hlo_set(arena, attrs, a->name ? a->name : a->text_name,
               a->kind == RP_HLO_DIMS
                   ? rp_dims_attr(arena, a->subfield ? dims_of(f.inner, a->subfield)
                                                     : dims_of(message, a->field))
               : value.bytes.data ? rp_string_attr(arena, value.bytes)
                                  : rp_integer_attr(arena, value.integer));
  }
}

// Takes the field's first occurrence, and reads all of them.
static void read_structured(const reader *r, rp_proto message, rp_proto_field f,
                            rp_hlo_instruction *instruction) {
  rp_arena *arena = message.arena;
  rp_entries *attrs = &instruction->attrs, leaves = {0};
  rp_text text = {.arena = arena};
  switch (f.number) {
  case METADATA: read_metadata(f.inner, instruction); break;
  case PARAMETER_NUMBER: instruction->parameter_number = f.integer; break;
  case WINDOW: rp_hlo_set_window(arena, attrs, rows_of(f.inner, 1)); break;
  case SLICE: rp_hlo_set_slice(arena, attrs, rows_of(message, SLICE)); break;
  case PADDING: rp_hlo_set_padding(arena, attrs, rows_of(f.inner, 1)); break;
  case GROUPS: set_groups(message, attrs, "replica_groups", listed_groups(message, GROUPS)); break;
  case IOTA_GROUPS: set_groups(message, attrs, "replica_groups", iota_groups(f.inner)); break;
  case MESH_GROUPS: set_groups(message, attrs, "replica_groups", mesh_groups(f.inner)); break;
  case PAIRS: set_groups(message, attrs, "source_target_pairs", route_pairs(message)); break;
  case CONSTRAINS_LAYOUT:
    rp_hlo_set(arena, attrs, "operand_layouts", operand_layouts(message));
    break;
  case ALIASES: rp_hlo_set(arena, attrs, "output_operand_aliases", aliases(message)); break;
  case FRONTEND: read_frontend_attributes(f.inner, attrs); break;
  case LISTED_GROUPS: // Earlier versions keep the iota form here too.
    f = field_of(f.inner, 2).number ? field_of(f.inner, 2) : f;
    set_groups(message, attrs, "replica_groups",
               f.number == LISTED_GROUPS ? listed_groups(f.inner, 1) : iota_groups(f.inner));
    break;
  case SPARSITY:
  case BLOCK_SCALING:
    if (!f.inner.rest.size) break;
    rp_hlo_set(arena, attrs, f.number == SPARSITY ? "sparsity_config" : "block_scaling_config",
               RP_NEW(arena, rp_attr));
    break;
  case RAGGED_DOT: // It begins with what a plain product has in a field of its own.
    read_simple(message, (rp_proto_field){DOT, .inner = field_of(f.inner, 1).inner}, attrs);
    break;
  case SHUFFLE_MODE: // One field for each mode, of which the first is to rotate.
    if (!field_of(f.inner, 1).number) break;
    rp_hlo_set(arena, attrs, "mode", rp_string_attr(arena, rp_bytes_of("ROTATE")));
    rp_hlo_set(arena, attrs, "shifts", rp_dims_attr(arena, dims_of(field_of(f.inner, 1).inner, 1)));
    break;
  case EPSILON:
    rp_hlo_set(arena, attrs, "epsilon",
               rp_new_attr(arena, (rp_attr){RP_ATTR_SCALAR, {RP_F32}, (uint32_t)f.integer}));
    break;
  case LITERAL:
    if (!rp_bytes_are(instruction->opcode, "constant")) break;
    read_literal(f.inner, instruction->shape.type, &leaves);
    rp_hlo_set(arena, attrs, "value", rp_hlo_list(arena, leaves));
    break;
  case SHARDING:
    append_sharding(&text, f.inner, false);
    rp_hlo_set(arena, attrs, "sharding", rp_string_attr(arena, (rp_bytes){text.data, text.size}));
    break;
  case PAYLOAD: { // The configuration itself, or its position in the module.
    rp_proto_field position = field_of(f.inner, 2);
    if (position.number && (uint64_t)position.integer >= r->payloads.count)
      rp_proto_fail(&message, "a configuration is missing");
    rp_bytes config =
        position.number ? r->payloads.at[position.integer].rest : field_of(f.inner, 1).bytes;
    rp_hlo_set(arena, attrs, "backend_config", rp_string_attr(arena, config));
    break;
  }
  }
}

static void fill_in_zeros(rp_arena *arena, rp_hlo_instruction *instruction) {
  static const char *const zeros[][2] = {
      {"get-tuple-element", "index"},
      {"reduce-precision", "mantissa_bits"},
      {"fft", "fft_type"},
      {"topk", "k"},
      {"topk", "largest"},
      {"batch-norm-grad", "feature_index"},
      {"batch-norm-inference", "feature_index"},
      {"batch-norm-training", "feature_index"},
      {"rng-bit-generator", "rng_algorithm"},
  };
  for (size_t i = 0; i < RP_COUNT_OF(zeros); i++)
    if (rp_bytes_are(instruction->opcode, zeros[i][0]) &&
        !rp_hlo_get(&instruction->attrs, zeros[i][1]))
      rp_hlo_set(arena, &instruction->attrs, zeros[i][1], rp_integer_attr(arena, 0));
}

// The high half of an instruction's id names its computation, and not every writer includes it.
static rp_binding *binding_of(rp_arena *arena, rp_table *table, int64_t id) {
  uint32_t low = (uint32_t)id;
  return rp_binding_of(arena, table,
                       (rp_bytes){rp_arena_copy(arena, &low, 1, sizeof low), sizeof low});
}

static void *find(rp_proto message, rp_table *table, int64_t id) {
  const void *meaning = binding_of(message.arena, table, id)->meaning;
  if (!meaning) rp_proto_fail(&message, "an id is not defined before its use");
  return (void *)meaning;
}

static rp_hlo_instruction *read_instruction(reader *r, rp_proto message, rp_table *scope) {
  rp_arena *arena = message.arena;
  rp_hlo_instruction *instruction = RP_NEW(arena, rp_hlo_instruction);
  instruction->location.name = instruction->name = field_of(message, NAME).bytes;
  instruction->opcode = field_of(message, OPCODE).bytes;
  instruction->shape = read_shape(field_of(message, SHAPE).inner, 0);
  if (instruction->shape.type->unsupported)
    rp_fail(arena, RP_UNIMPLEMENTED, "the instruction %.*s: %s is not supported",
            RP_SPAN(instruction->name), instruction->shape.type->unsupported);
  bool is_read[FIELD_END] = {0};
  rp_proto rest = message;
  for (rp_proto_field f; rp_proto_next(&rest, &f);) {
    if (f.number >= FIELD_END || is_read[f.number]) continue;
    is_read[f.number] = true;
    read_structured(r, message, f, instruction);
    read_simple(message, f, &instruction->attrs);
  }
  fill_in_zeros(arena, instruction);
  rp_dims operands = dims_of(message, OPERANDS), callees = dims_of(message, CALLEES);
  for (size_t i = 0; i < operands.count; i++)
    RP_PUSH(arena, instruction->operands, find(message, scope, operands.at[i]));
  for (size_t i = 0; i < callees.count; i++) {
    RP_PUSH(arena, instruction->callees, find(message, &r->computations, callees.at[i]));
    instruction->callees.at[i]->uses++;
  }
  binding_of(arena, scope, integer_of(message, ID))->meaning = instruction;
  return instruction;
}

static void read_computation(reader *r, rp_proto message) {
  enum { INSTRUCTIONS = 2, OWN_ID = 5, ROOT = 6 };
  rp_arena *arena = message.arena;
  rp_hlo_computation *computation = RP_NEW(arena, rp_hlo_computation);
  computation->name = field_of(message, NAME).bytes;
  rp_table scope = {0};
  messages instructions = messages_of(message, INSTRUCTIONS);
  for (size_t i = 0; i < instructions.count; i++)
    RP_PUSH(arena, computation->instructions, read_instruction(r, instructions.at[i], &scope));
  computation->root = find(message, &scope, integer_of(message, ROOT));
  binding_of(arena, &r->computations, integer_of(message, OWN_ID))->meaning = computation;
}

static void read_stack_frames(rp_proto message, rp_hlo_module *module) {
  enum { FILES = 1, PLACES = 3, FRAMES = 4 };
  for (rp_proto_field f; rp_proto_next(&message, &f);) {
    if (f.number == FILES) RP_PUSH(module->arena, module->files, f.bytes);
    if (f.number == FRAMES) RP_PUSH(module->arena, module->frames, integer_of(f.inner, 1));
    if (f.number == PLACES)
      RP_PUSH(
          module->arena, module->places,
          (rp_hlo_place){integer_of(f.inner, 1), integer_of(f.inner, 3), integer_of(f.inner, 4)});
  }
}

// Each entry has a parameter's number in the field `number`, and a path into it in the next.
static void read_donations(rp_proto message, unsigned number, rp_hlo_module *module) {
  messages entries = messages_of(message, 1);
  for (size_t i = 0; i < entries.count; i++)
    if (!dims_of(entries.at[i], number + 1).count)
      RP_PUSH(module->arena, module->donated, integer_of(entries.at[i], number));
}

rp_source_program rp_read_hlo_proto(rp_arena *arena, rp_bytes content, const char *file_name) {
  enum { COMPUTATIONS = 3, ENTRY = 6, ALIASED = 8, FRAMES = 17, DONORS = 18, ATTRS, PAYLOADS = 22 };
  rp_proto message = {arena, content,
                      rp_format(arena, "%s is not a whole HloModuleProto", file_name)};
  // A snapshot holds an HloProto, which holds the module, each where a module has its name.
  for (int i = 0; i < 2 && rp_is_hlo_proto(field_of(message, NAME).bytes); i++)
    message = field_of(message, NAME).inner;
  reader r = {{arena, field_of(message, NAME).bytes}, .payloads = messages_of(message, PAYLOADS)};
  messages computations = messages_of(message, COMPUTATIONS);
  if (!computations.count) rp_proto_fail(&message, "it has no computation");
  for (size_t i = 0; i < computations.count; i++) read_computation(&r, computations.at[i]);
  r.module.entry = find(message, &r.computations, integer_of(message, ENTRY));
  read_stack_frames(field_of(message, FRAMES).inner, &r.module);
  read_donations(field_of(message, ALIASED).inner, 2, &r.module);
  read_donations(field_of(message, DONORS).inner, 1, &r.module);
  read_frontend_attributes(field_of(message, ATTRS).inner, &r.module.attrs);
  return rp_hlo_translate(&r.module);
}
