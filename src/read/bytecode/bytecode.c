// The container: its sections, and the ops in it.
#include "read/bytecode/bytecode.h"

#include <inttypes.h>

#include "read/bytecode/reader.h"

static const char magic[] = {'M', 'L', (char)0xEF, 'R'};

// The version of the container that brought each change.
enum {
  DIALECT_VERSIONS = 1,
  NESTED_SECTIONS = 2,
  USE_LISTS = 3,
  OPTIONAL_LOCATIONS = 4,
  PROPERTIES = 5,
  NEWEST_VERSION = 6,
};

enum {
  STRINGS,
  DIALECTS,
  ENTRIES,
  ENTRY_SIZES,
  OPS,
  RESOURCES,
  RESOURCE_INDEX,
  DIALECT_VERSION,
  BLOBS,
  SECTION_COUNT
};

static const char *const section_names[SECTION_COUNT] = {
    "strings",   "op names",           "attributes and types", "sizes of attributes", "ops",
    "resources", "sizes of resources", "a dialect's version",  "properties"};

typedef struct {
  rp_bytes dialect, name;
  rp_op_schema schema; // Looked up on first use.
} op_name;

// Ops share equal blobs, so each remembers how it was last read.
typedef struct {
  rp_cursor bytes;
  const op_name *reader;
  const rp_attr *properties;
} property_blob;

typedef struct {
  rp_bytecode file;
  rp_cursor sections[SECTION_COUNT];
  RP_LIST(rp_bytes) dialects;
  RP_LIST(op_name) op_names;
  property_blob *blobs;
  size_t blob_count;
  // A slot for each value of the open regions, null until the value is defined.
  RP_LIST(rp_source_value *) values;
  size_t first_visible;
  int depth;
} reader;

void rp_cursor_fail(const rp_cursor *c, const char *format, ...) {
  const rp_bytecode *file = c->file;
  const char *in = "";
  if (file->op)
    in = rp_format(file->arena, ", in %s at %s", file->op->kind->name,
                   rp_location_text(file->arena, file->op->location));
  va_list args;
  va_start(args, format);
  rp_status cause = rp_error_v(RP_INVALID_ARGUMENT, format, args);
  va_end(args);
  rp_status status = rp_error(
      RP_INVALID_ARGUMENT, "the bytecode is truncated or corrupt at byte %td of %zu%s: %s",
      (const char *)c->at - file->source.data, file->source.size, in, rp_status_message(cause));
  rp_status_free(cause);
  rp_throw(file->arena, status);
}

rp_cursor rp_take_bytes(rp_cursor *c, uint64_t size) {
  if (size > rp_cursor_left(c))
    rp_cursor_fail(c, "expected %" PRIu64 " more bytes, but found %zu", size, rp_cursor_left(c));
  c->at += size;
  return (rp_cursor){c->file, c->at - size, c->at};
}

uint64_t rp_take_long_varint(rp_cursor *c) {
  uint8_t first = rp_take_byte(c);
  int more = first ? __builtin_ctz(first) : 8;
  const uint8_t *bytes = rp_take_bytes(c, (uint64_t)more).at;
  uint64_t value = 0;
  for (int i = more; i-- > 0;) value = value << 8 | bytes[i];
  return first ? (value << 8 | first) >> (more + 1) : value;
}

void rp_cursor_align(rp_cursor *c, uint64_t alignment) {
  if (!alignment || alignment & (alignment - 1))
    rp_cursor_fail(c, "an alignment must be a power of two");
  rp_take_bytes(c, (0 - (uint64_t)((const char *)c->at - c->file->source.data)) & (alignment - 1));
}

static rp_cursor take_section(rp_cursor *c, size_t *id) {
  enum { IS_ALIGNED = 0x80 };
  uint8_t head = rp_take_byte(c);
  *id = rp_checked_index(c, "section", head & ~IS_ALIGNED, SECTION_COUNT);
  uint64_t size = rp_take_varint(c);
  if (head & IS_ALIGNED) rp_cursor_align(c, rp_take_varint(c));
  if (size > rp_cursor_left(c))
    rp_cursor_fail(c, "the section of %s has only %zu of its %" PRIu64 " bytes", section_names[*id],
                   rp_cursor_left(c), size);
  return rp_take_bytes(c, size);
}

static rp_cursor take_section_of(rp_cursor *c, size_t expected) {
  size_t id;
  rp_cursor section = take_section(c, &id);
  if (id != expected)
    rp_cursor_fail(&section, "expected the section of %s", section_names[expected]);
  return section;
}

static void read_sections(reader *r) {
  rp_bytecode *file = &r->file;
  const uint8_t *start = (const uint8_t *)file->source.data;
  rp_cursor c = {file, start, start + file->source.size};
  rp_take_bytes(&c, sizeof magic);
  file->version = rp_take_varint(&c);
  if (file->version > NEWEST_VERSION)
    rp_fail(file->arena, RP_UNIMPLEMENTED,
            "the bytecode has version %" PRIu64 ", but the newest supported is %d", file->version,
            NEWEST_VERSION);
  while (rp_take_byte(&c)) continue; // The producer's name.
  while (rp_cursor_left(&c)) {
    size_t id;
    rp_cursor section = take_section(&c, &id);
    if (r->sections[id].file)
      rp_cursor_fail(&section, "the section of %s comes twice", section_names[id]);
    r->sections[id] = section;
  }
  for (size_t id = 0; id < SECTION_COUNT; id++) {
    if (r->sections[id].file) continue;
    if (id <= OPS || (id == BLOBS && file->version >= PROPERTIES))
      rp_cursor_fail(&c, "the section of %s is missing", section_names[id]);
    r->sections[id] = c;
  }
}

// Sizes and strings both run from the last string, the sizes forwards and the strings backwards.
static void read_strings(rp_bytecode *file, rp_cursor c) {
  file->string_count = rp_take_count(&c);
  file->strings = RP_NEW_ARRAY(file->arena, rp_bytes, file->string_count);
  for (size_t i = file->string_count; i-- > 0;) {
    size_t size = rp_take_count(&c);
    if (!size) rp_cursor_fail(&c, "a string lacks its terminator");
    c.end -= size;
    file->strings[i] = (rp_bytes){(const char *)c.end, size - 1};
  }
}

static uint64_t take_flagged_since(rp_cursor *c, uint64_t version, bool *flag) {
  return c->file->version >= version ? rp_take_flagged(c, flag) : rp_take_varint(c);
}

static rp_bytes take_dialect(const reader *r, rp_cursor *c) {
  return r->dialects.at[rp_checked_index(c, "dialect", rp_take_varint(c), r->dialects.count)];
}

static void read_names(reader *r, rp_cursor c) {
  rp_arena *arena = r->file.arena;
  for (size_t count = rp_take_count(&c); count--;) {
    bool has_version = false;
    RP_PUSH(arena, r->dialects,
            rp_string_at(&c, take_flagged_since(&c, DIALECT_VERSIONS, &has_version)));
    if (has_version) take_section_of(&c, DIALECT_VERSION);
  }
  if (r->file.version >= OPTIONAL_LOCATIONS) rp_take_varint(&c); // How many names follow.
  while (rp_cursor_left(&c)) {
    rp_bytes dialect = take_dialect(r, &c);
    bool is_registered;
    for (size_t count = rp_take_count(&c); count--;)
      RP_PUSH(
          arena, r->op_names,
          (op_name){dialect, rp_string_at(&c, take_flagged_since(&c, PROPERTIES, &is_registered))});
  }
}

static rp_dialect dialect_named(rp_bytes name) {
  if (rp_bytes_are(name, "builtin")) return RP_DIALECT_BUILTIN;
  if (rp_bytes_are(name, "vhlo")) return RP_DIALECT_VHLO;
  if (rp_bytes_are(name, "sdy")) return RP_DIALECT_SDY;
  return rp_bytes_are(name, "stablehlo") ? RP_DIALECT_STABLEHLO : RP_DIALECT_OTHER;
}

static void index_entries(reader *r, rp_cursor sizes, rp_cursor data) {
  rp_bytecode *file = &r->file;
  file->attr_count = rp_take_count(&sizes);
  file->type_count = rp_take_count(&sizes);
  size_t total = file->attr_count + file->type_count;
  file->attrs = RP_NEW_ARRAY(file->arena, rp_bytecode_entry, total);
  file->types = file->attrs + file->attr_count;
  for (size_t next = 0; next < total;) {
    rp_dialect dialect = dialect_named(take_dialect(r, &sizes));
    size_t count = rp_checked_index(&sizes, "entry", rp_take_varint(&sizes), total - next + 1);
    for (rp_bytecode_entry *entry = file->attrs + next; count--; entry++, next++) {
      entry->size = (size_t)rp_take_flagged(&sizes, &entry->is_binary);
      entry->data = rp_take_bytes(&data, entry->size).at;
      entry->dialect = (uint8_t)dialect;
    }
  }
}

static void index_resource_group(reader *r, rp_cursor *index, rp_cursor *data, bool has_handles) {
  rp_take_varint(index); // Its owner.
  for (size_t count = rp_take_count(index); count--;) {
    rp_take_varint(index); // The key.
    rp_cursor bytes = rp_take_bytes(data, rp_take_varint(index));
    bool is_blob = rp_take_byte(index) == 0;
    if (!is_blob) bytes.end = bytes.at;
    if (has_handles) RP_PUSH(r->file.arena, r->file.resources, bytes);
  }
}

static void index_resources(reader *r, rp_cursor index, rp_cursor data) {
  if (!rp_cursor_left(&index)) return;
  for (size_t external = rp_take_count(&index); external--;)
    index_resource_group(r, &index, &data, false);
  while (rp_cursor_left(&index)) index_resource_group(r, &index, &data, true);
}

static void index_blobs(reader *r, rp_cursor c) {
  r->blob_count = rp_cursor_left(&c) ? rp_take_count(&c) : 0;
  r->blobs = RP_NEW_ARRAY(r->file.arena, property_blob, r->blob_count);
  for (size_t i = 0; i < r->blob_count; i++)
    r->blobs[i].bytes = rp_take_bytes(&c, rp_take_varint(&c));
}

static const rp_attr *take_properties(reader *r, rp_cursor *c, const op_name *name) {
  property_blob *blob =
      &r->blobs[rp_checked_index(c, "set of properties", rp_take_varint(c), r->blob_count)];
  const rp_op_schema *schema = &name->schema;
  if (!schema->property_count) return NULL;
  if (blob->reader == name) return blob->properties;

  rp_arena *arena = r->file.arena;
  rp_attr *dict = RP_NEW(arena, rp_attr);
  *dict =
      (rp_attr){RP_ATTR_DICT, .items = RP_NEW_ARRAY(arena, const rp_attr *, schema->property_count),
                RP_NEW_ARRAY(arena, rp_bytes, schema->property_count)};
  rp_cursor bytes = blob->bytes;
  for (size_t i = 0; i < schema->property_count; i++) {
    bool is_present = true;
    uint64_t index = schema->kind->form == RP_FORM_MODULE ? rp_take_flagged(&bytes, &is_present)
                                                          : rp_take_varint(&bytes);
    if (!is_present || !schema->properties[i].size) continue;
    dict->names[dict->count] = schema->properties[i];
    dict->items[dict->count] = rp_attr_at(&bytes, index);
    dict->count += dict->items[dict->count] != NULL;
  }
  blob->reader = name;
  blob->properties = dict;
  return dict;
}

static void skip_use_lists(rp_cursor *c, size_t value_count) {
  for (size_t lists = value_count > 1 ? rp_take_count(c) : 1; lists--;) {
    if (value_count > 1) rp_take_varint(c);
    bool is_pairs;
    for (size_t uses = rp_checked_count(c, rp_take_flagged(c, &is_pairs)); uses--;)
      rp_take_varint(c);
  }
}

static void define(reader *r, const rp_cursor *c, size_t *next_slot, rp_source_value *values,
                   size_t count) {
  if (count > r->values.count - *next_slot)
    rp_cursor_fail(c, "a region defines more values than it declares");
  for (size_t i = 0; i < count; i++) r->values.at[(*next_slot)++] = &values[i];
}

static void read_region(reader *r, rp_cursor *c, rp_source_region *region);

static void read_regions(reader *r, rp_cursor *c, rp_source_op *op) {
  bool is_isolated;
  op->region_count = rp_checked_count(c, rp_take_flagged(c, &is_isolated));
  op->regions = RP_NEW_ARRAY(r->file.arena, rp_source_region, op->region_count);
  // The module's own region is not one of tensor IR's.
  if (r->depth++ > RP_MAX_REGION_DEPTH)
    rp_cursor_fail(c, "regions nest more than %d deep", RP_MAX_REGION_DEPTH);
  size_t outer_visible = r->first_visible;
  if (is_isolated) r->first_visible = r->values.count;
  rp_cursor nested;
  if (is_isolated && r->file.version >= NESTED_SECTIONS) {
    nested = take_section_of(c, OPS);
    c = &nested;
  }
  for (size_t i = 0; i < op->region_count; i++) {
    read_region(r, c, &op->regions[i]);
    r->file.op = op;
  }
  r->first_visible = outer_visible;
  r->depth--;
}

static void read_operands(reader *r, rp_cursor *c, rp_source_op *op) {
  op->operand_count = rp_take_count(c);
  op->operands = RP_NEW_ARRAY(r->file.arena, rp_source_value *, op->operand_count);
  for (size_t i = 0; i < op->operand_count; i++) {
    uint64_t number = rp_take_varint(c);
    if (number < r->values.count - r->first_visible)
      op->operands[i] = r->values.at[r->first_visible + number];
    if (!op->operands[i]) rp_cursor_fail(c, "operand %zu is not defined here", i);
  }
}

static void read_op(reader *r, rp_cursor *c, rp_source_op *op) {
  enum {
    HAS_ATTRIBUTES = 1,
    HAS_RESULTS = 2,
    HAS_OPERANDS = 4,
    HAS_REGIONS = 16,
    HAS_USE_LISTS = 32,
    HAS_PROPERTIES = 64
  };
  op_name *name =
      &r->op_names.at[rp_checked_index(c, "op name", rp_take_varint(c), r->op_names.count)];
  if (!name->schema.kind) name->schema = rp_schema_of(r->file.arena, name->dialect, name->name);
  op->kind = name->schema.kind;
  r->file.op = op;
  uint8_t parts = rp_take_byte(c);
  op->location = rp_location_at(c, rp_take_varint(c));
  if (parts &
      ~(HAS_ATTRIBUTES | HAS_RESULTS | HAS_OPERANDS | HAS_REGIONS | HAS_USE_LISTS | HAS_PROPERTIES))
    rp_cursor_fail(c, "the op has successors or unknown parts");
  if (parts & HAS_ATTRIBUTES) {
    op->attributes = rp_attr_at(c, rp_take_varint(c));
    if (!op->attributes || op->attributes->kind != RP_ATTR_DICT)
      rp_cursor_fail(c, "expected a dictionary");
  }
  if (parts & HAS_PROPERTIES) op->properties = take_properties(r, c, name);
  if (parts & HAS_RESULTS) {
    op->result_count = rp_take_count(c);
    op->results = RP_NEW_ARRAY(r->file.arena, rp_source_value, op->result_count);
    for (size_t i = 0; i < op->result_count; i++)
      op->results[i].type = rp_type_at(c, rp_take_varint(c));
  }
  if (parts & HAS_OPERANDS) read_operands(r, c, op);
  if (parts & HAS_USE_LISTS) skip_use_lists(c, op->result_count);
  if (parts & HAS_REGIONS) read_regions(r, c, op);
}

static void read_parameters(reader *r, rp_cursor *c, rp_source_region *region) {
  region->parameter_count = rp_take_count(c);
  region->parameters = RP_NEW_ARRAY(r->file.arena, rp_source_value, region->parameter_count);
  for (size_t i = 0; i < region->parameter_count; i++) {
    bool has_location = true;
    region->parameters[i].type =
        rp_type_at(c, take_flagged_since(c, OPTIONAL_LOCATIONS, &has_location));
    if (has_location) rp_take_varint(c);
  }
  if (r->file.version >= USE_LISTS && rp_take_byte(c)) skip_use_lists(c, region->parameter_count);
}

static void read_block(reader *r, rp_cursor *c, rp_source_region *region, size_t next_slot) {
  bool has_parameters;
  size_t count = rp_checked_count(c, rp_take_flagged(c, &has_parameters));
  if (has_parameters) read_parameters(r, c, region);
  define(r, c, &next_slot, region->parameters, region->parameter_count);
  for (rp_source_op **link = &region->first; count--; link = &(*link)->next) {
    *link = RP_NEW(r->file.arena, rp_source_op);
    read_op(r, c, *link);
    define(r, c, &next_slot, (*link)->results, (*link)->result_count);
  }
}

static void read_region(reader *r, rp_cursor *c, rp_source_region *region) {
  uint64_t blocks = rp_take_varint(c);
  if (blocks > 1) rp_cursor_fail(c, "a region must have only one block");
  if (!blocks) return;
  size_t first_slot = r->values.count, count = rp_take_count(c);
  if (first_slot + count > r->file.source.size)
    rp_cursor_fail(c, "regions declare more values than the file can hold");
  while (count--) RP_PUSH(r->file.arena, r->values, NULL);
  read_block(r, c, region, first_slot);
  r->values.count = first_slot;
}

bool rp_is_bytecode(rp_bytes source) {
  return source.size &&
         !memcmp(source.data, magic, source.size < sizeof magic ? source.size : sizeof magic);
}

rp_source_program rp_read_bytecode(rp_arena *arena, rp_bytes source) {
  reader r = {.file = {arena, source}};
  read_sections(&r);
  read_strings(&r.file, r.sections[STRINGS]);
  read_names(&r, r.sections[DIALECTS]);
  index_entries(&r, r.sections[ENTRY_SIZES], r.sections[ENTRIES]);
  index_resources(&r, r.sections[RESOURCE_INDEX], r.sections[RESOURCES]);
  index_blobs(&r, r.sections[BLOBS]);
  rp_source_program program = {0};
  read_block(&r, &r.sections[OPS], &program.top, 0);
  program.has_dynamic_types = r.file.has_dynamic_types;
  return program;
}
