// The attributes of instructions and of the module, in HLO text.
#include "read/hlo/text_reader.h"

typedef struct {
  rp_hlo_reader *reader;
  rp_scanner *s;
  rp_arena *arena;
  rp_hlo_instruction *instruction;
  rp_entries *attrs;
  const char *name;
  size_t position; // Of the callee.
} place;

// Hints to XLA's passes, which change no value.
static const char hints[] =
    " async_execution_thread constrain_layout control-predecessors cross_program_prefetch_index"
    " delta entry execution_thread exit infeed_config is_composite is_host_transfer kind literal"
    " operand_precision origin original_value outfeed_config outfeed_shape padding_type"
    " parameter_replication result_accuracy schedule statistics domain conv_kind"
    " convolution_kind inferred_dimension ";

// `2x3`, `0_1x1_1` or `0_0_1`, into the columns from `first`. New rows start as `blank`.
static void scan_columns(const place *p, rp_hlo_rows *rows, rp_hlo_row blank, size_t first,
                         size_t least, size_t most) {
  rp_scanner *s = p->s;
  bool is_first = !rows->count;
  size_t count = 0;
  for (bool goes_on = true; goes_on; count++, s->at += goes_on = s->at < s->end && *s->at == 'x') {
    if (count == rows->count) RP_PUSH(p->arena, *rows, blank);
    size_t filled = 0;
    for (; filled < most && (!filled || (s->at < s->end && *s->at == '_')); filled++) {
      s->at += filled > 0;
      rows->at[count].at[first + filled] = rp_scan_integer(s);
    }
    if (filled < least) rp_scan_fail(s, "expected '_' and the high padding");
  }
  if (!is_first && (count != rows->count)) rp_scan_fail(s, "this has too few dimensions");
}

static void parse_window(const place *p) {
  static const char *const keys[RP_HLO_ROW_LENGTH] = {"size",       "stride",     "pad",         "",
                                                      "rhs_dilate", "lhs_dilate", "rhs_reversal"};
  rp_hlo_rows rows = {0};
  rp_scan_expect(p->s, "{");
  while (!rp_scan_accept(p->s, "}")) {
    size_t column = 0, rank = rows.count;
    while (column < RP_HLO_ROW_LENGTH && !(*keys[column] && rp_scan_accept(p->s, keys[column])))
      column++;
    if (column == RP_HLO_ROW_LENGTH)
      rp_scan_fail(p->s, "expected a part of a window, such as size");
    rp_scan_expect(p->s, "=");
    size_t width = column == RP_HLO_PAD_LOW ? 2 : 1;
    scan_columns(p, &rows, (rp_hlo_row){{1, 1, 0, 0, 1, 1, 0}}, column, width, width);
    if (rank && rank != rows.count) rp_scan_fail(p->s, "this has too many dimensions");
  }
  rp_hlo_set_window(p->arena, p->attrs, rows);
}

static void parse_padding(const place *p) {
  rp_hlo_rows rows = {0};
  scan_columns(p, &rows, (rp_hlo_row){0}, 0, 2, 3);
  rp_hlo_set_padding(p->arena, p->attrs, rows);
}

static void parse_slice(const place *p) {
  rp_hlo_rows rows = {0};
  rp_scan_expect(p->s, "{");
  while (rp_scan_next_item(p->s, rows.count, "}")) {
    rp_hlo_row row;
    for (int i = 0; i < 2; i++) {
      rp_scan_expect(p->s, i ? ":" : "[");
      row.at[i] = rp_scan_integer(p->s);
    }
    row.at[2] = rp_scan_accept(p->s, ":") ? rp_scan_integer(p->s) : 1;
    rp_scan_expect(p->s, "]");
    RP_PUSH(p->arena, rows, row);
  }
  rp_hlo_set_slice(p->arena, p->attrs, rows);
}

// One third of `b01f_01io->b01f`.
static void scan_labels(const place *p, const char *tensor, const char *letters,
                        const char *const *roles) {
  rp_scanner *s = p->s;
  const char *start = s->at;
  while (s->at < s->end && *s->at != '_' && (rp_is_letter(*s->at) || rp_is_digit(*s->at))) s->at++;
  size_t rank = (size_t)(s->at - start);
  rp_dims positions = rp_dims_new(p->arena, rank < 2 ? 2 : rank);
  for (size_t i = 0; i < positions.count; i++) {
    const char *found = memchr(start, i < 2 ? letters[i] : (int)('0' + i - 2), rank);
    if (!found) {
      s->at = start;
      rp_scan_fail(s, "expected '%c', '%c' and the digits from 0, each once", letters[0],
                   letters[1]);
    }
    positions.at[i] = found - start;
  }
  for (int i = 0; i < 2; i++)
    rp_hlo_set(p->arena, p->attrs, rp_format(p->arena, "%s_%s_dimension", tensor, roles[i]),
               rp_integer_attr(p->arena, positions.at[i]));
  rp_hlo_set(p->arena, p->attrs, rp_format(p->arena, "%s_spatial_dimensions", tensor),
             rp_dims_attr(p->arena, (rp_dims){positions.at + 2, rank - 2}));
}

static void parse_labels(const place *p) {
  static const char *const data[] = {"batch", "feature"}, *const kernel[] = {"input_feature",
                                                                             "output_feature"};
  rp_scan_peek(p->s);
  scan_labels(p, "input", "bf", data);
  if (p->s->at == p->s->end || *p->s->at != '_') rp_scan_fail(p->s, "expected '_'");
  p->s->at++;
  scan_labels(p, "kernel", "io", kernel);
  rp_scan_expect(p->s, "->");
  scan_labels(p, "output", "bf", data);
}

static void parse_epsilon(const place *p) {
  rp_entries leaves = {0};
  rp_hlo_shape scalar = rp_hlo_array(p->arena, RP_F32, (rp_dims){0}, (rp_hlo_layout){0});
  if (rp_scan_peek(p->s) == '{') rp_scan_fail(p->s, "expected a number");
  rp_hlo_scan_literal(p->s, scalar.type, &leaves);
  uint64_t bits = rp_element_load(RP_F32, leaves.items.at[0]->literal.data, 0);
  rp_hlo_set(p->arena, p->attrs, p->name,
             rp_new_attr(p->arena, (rp_attr){RP_ATTR_SCALAR, {RP_F32}, bits}));
}

// `[2,4]T(1,0)`.
static const rp_dims *scan_iota(rp_scanner *s) {
  rp_dims shape = rp_hlo_scan_dims(s, "[]"), order = {0};
  if (rp_scan_accept(s, "T(")) {
    s->at--;
    order = rp_hlo_scan_dims(s, "()");
  }
  return rp_device_iota(s->arena, shape, order);
}

static rp_bytes scan_axis_name(rp_scanner *s) {
  if (!rp_scan_accept(s, "'")) return rp_scan_word(s);
  const char *start = s->at;
  while (s->at < s->end && *s->at != '\'') s->at++;
  rp_scan_expect(s, "'");
  return (rp_bytes){start, (size_t)(s->at - 1 - start)};
}

// What follows `mesh` in `mesh['x'=2,'y'=4], device_ids=([2,4]T(1,0)) {'x','y':(2)2}`.
static const rp_attr *scan_mesh_groups(rp_scanner *s) {
  RP_LIST(rp_bytes) names = {0};
  RP_LIST(int64_t) sizes = {0};
  rp_scan_expect(s, "[");
  while (rp_scan_next_item(s, names.count, "]")) {
    RP_PUSH(s->arena, names, scan_axis_name(s));
    rp_scan_expect(s, "=");
    RP_PUSH(s->arena, sizes, rp_scan_integer(s));
  }
  rp_dims mesh = {sizes.at, sizes.count}, listed;
  const rp_dims *devices = rp_device_iota(s->arena, mesh, (rp_dims){0});
  if (rp_scan_accept(s, ",")) {
    rp_scan_expect(s, "device_ids");
    rp_scan_expect(s, "=");
    if (rp_scan_accept(s, "([")) {
      s->at--;
      devices = scan_iota(s);
      rp_scan_expect(s, ")");
    } else {
      listed = rp_hlo_scan_dims(s, "()");
      devices = &listed;
    }
  }
  RP_LIST(rp_group_axis) axes = {0};
  rp_scan_expect(s, "{");
  while (rp_scan_next_item(s, axes.count, "}")) {
    rp_bytes name = scan_axis_name(s);
    rp_group_axis axis = {0};
    while ((size_t)axis.axis < names.count && !rp_bytes_equal(names.at[axis.axis], name))
      axis.axis++;
    if (rp_scan_accept(s, ":(")) {
      axis.before = rp_scan_integer(s);
      rp_scan_expect(s, ")");
      axis.size = rp_scan_integer(s);
    }
    RP_PUSH(s->arena, axes, axis);
  }
  return rp_mesh_groups(s->arena, mesh, devices, axes.at, axes.count);
}

static const rp_attr *scan_groups(rp_scanner *s) {
  if (rp_scan_accept(s, "mesh")) return scan_mesh_groups(s);
  if (rp_scan_peek(s) == '[') {
    rp_dims shape = rp_hlo_scan_dims(s, "[]");
    rp_scan_expect(s, "<=");
    return rp_equal_groups(s->arena, scan_iota(s), shape.count == 2 ? shape.at[1] : 0);
  }
  rp_device_lists groups = {0};
  rp_scan_expect(s, "{");
  while (rp_scan_next_item(s, groups.count, "}"))
    RP_PUSH(s->arena, groups, rp_hlo_scan_dims(s, "{}"));
  return rp_listed_groups(s->arena, groups);
}

static void parse_groups(const place *p) {
  const char *start = p->s->at;
  const rp_attr *groups = scan_groups(p->s);
  rp_hlo_set(p->arena, p->attrs, p->name, groups);
  if (groups) return;
  p->s->at = start;
  rp_scan_fail(p->s, "these groups are malformed, or have too many devices");
}

static void parse_callee(const place *p) {
  rp_hlo_instruction *instruction = p->instruction;
  rp_hlo_computation *callee = rp_hlo_parse_callee(p->reader);
  while (instruction->callees.count <= p->position) RP_PUSH(p->arena, instruction->callees, NULL);
  instruction->callees.at[p->position] = callee;
}

static void parse_callees(const place *p) {
  rp_scan_expect(p->s, "{");
  for (size_t i = 0; rp_scan_next_item(p->s, i, "}"); i++)
    RP_PUSH(p->arena, p->instruction->callees, rp_hlo_parse_callee(p->reader));
}

static void parse_operand_layouts(const place *p) {
  rp_hlo_shapes shapes = {0};
  rp_scan_expect(p->s, "{");
  while (rp_scan_next_item(p->s, shapes.count, "}"))
    RP_PUSH(p->arena, shapes, rp_hlo_scan_shape(p->s));
  rp_hlo_set(p->arena, p->attrs, "operand_layouts",
             rp_hlo_layouts_attr(p->arena, rp_hlo_tuple(p->arena, shapes)));
}

// `(1, {0})`, with a kind of alias before the last bracket or without.
static int64_t scan_aliased_operand(rp_scanner *s, rp_dims *path) {
  rp_scan_expect(s, "(");
  int64_t operand = rp_scan_integer(s);
  rp_scan_expect(s, ",");
  *path = rp_hlo_scan_dims(s, "{}");
  if (rp_scan_accept(s, ",")) rp_hlo_scan_raw(s);
  rp_scan_expect(s, ")");
  return operand;
}

static void parse_aliases(const place *p) {
  rp_entries aliases = {0};
  rp_scan_expect(p->s, "{");
  while (rp_scan_next_item(p->s, aliases.items.count, "}")) {
    rp_dims output = rp_hlo_scan_dims(p->s, "{}"), path;
    rp_scan_expect(p->s, ":");
    int64_t operand = scan_aliased_operand(p->s, &path);
    RP_PUSH(p->arena, aliases.items, rp_hlo_alias(p->arena, output, operand, path));
  }
  rp_hlo_set(p->arena, p->attrs, "output_operand_aliases", rp_hlo_list(p->arena, aliases));
}

static void parse_metadata(const place *p) {
  rp_scanner *s = p->s;
  rp_location *location = &p->instruction->location, source = {0};
  rp_scan_expect(s, "{");
  for (; !rp_scan_accept(s, "}"); rp_scan_accept(s, ",")) {
    rp_bytes key = rp_scan_word(s);
    rp_scan_expect(s, "=");
    if (rp_bytes_are(key, "op_name")) location->name = rp_hlo_scan_string(s);
    else if (rp_bytes_are(key, "source_file")) source.file = rp_hlo_scan_string(s);
    else if (rp_bytes_are(key, "source_line")) source.line = rp_scan_integer(s);
    else if (rp_bytes_are(key, "source_column")) source.column = rp_scan_integer(s);
    else if (rp_bytes_are(key, "stack_frame_id")) p->instruction->frame = rp_scan_integer(s);
    else rp_hlo_scan_raw(s);
  }
  source.name = location->name;
  if (source.line > 0 && source.file.size) *location = source;
}

static rp_bytes scan_string_or_raw(rp_scanner *s) {
  return rp_scan_peek(s) == '"' ? rp_hlo_scan_string(s) : rp_hlo_scan_raw(s);
}

static void scan_frontend_attributes(rp_scanner *s, rp_entries *attrs) {
  rp_scan_expect(s, "{");
  for (size_t i = 0; rp_scan_next_item(s, i, "}"); i++) {
    rp_bytes key = rp_scan_peek(s) == '"' ? rp_hlo_scan_string(s) : rp_hlo_scan_name(s);
    rp_scan_expect(s, "=");
    rp_hlo_set_frontend_attribute(s->arena, attrs, key, scan_string_or_raw(s));
  }
}

static void parse_frontend_attributes(const place *p) { scan_frontend_attributes(p->s, p->attrs); }

static void keep_text(const place *p) {
  rp_hlo_set(p->arena, p->attrs, p->name, rp_string_attr(p->arena, rp_hlo_scan_raw(p->s)));
}

static const struct {
  const char *name;
  void (*parse)(const place *);
  size_t position;
} structured[] = {
    {"metadata", parse_metadata},
    {"calls", parse_callee},
    {"to_apply", parse_callee},
    {"body", parse_callee},
    {"condition", parse_callee, 1},
    {"select", parse_callee},
    {"scatter", parse_callee, 1},
    {"true_computation", parse_callee},
    {"false_computation", parse_callee, 1},
    {"branch_computations", parse_callees},
    {"called_computations", parse_callees},
    {"window", parse_window},
    {"padding", parse_padding},
    {"slice", parse_slice},
    {"dim_labels", parse_labels},
    {"epsilon", parse_epsilon},
    {"replica_groups", parse_groups},
    {"source_target_pairs", parse_groups},
    {"operand_layout_constraints", parse_operand_layouts},
    {"output_to_operand_aliasing", parse_aliases},
    {"frontend_attributes", parse_frontend_attributes},
    {"sharding", keep_text},
    {"block_scaling_config", keep_text},
    {"sparsity_config", keep_text},
};

// As StableHLO spells it: `rng_three_fry` is THREE_FRY.
static const rp_attr *scan_choice(rp_scanner *s) {
  static const char *const versions[] = {"UNSPECIFIED", "ORIGINAL", "STATUS_RETURNING",
                                         "STATUS_RETURNING_UNIFIED", "TYPED_FFI"};
  rp_bytes word = rp_scan_word(s);
  char *name = RP_NEW_ARRAY(s->arena, char, word.size + 1);
  for (size_t i = 0; i < word.size; i++)
    name[i] = word.data[i] >= 'a' && word.data[i] <= 'z' ? word.data[i] - 'a' + 'A' : word.data[i];
  for (size_t i = 0; i < RP_COUNT_OF(versions) && !strncmp(name, "API_VERSION_", 12); i++)
    if (!strcmp(name + 12, versions[i])) return rp_integer_attr(s->arena, (int64_t)i);
  return rp_string_attr(s->arena, rp_bytes_of(strncmp(name, "RNG_", 4) ? name : name + 4));
}

static int64_t scan_whole(rp_scanner *s) {
  if (rp_scan_accept(s, "true")) return 1;
  return rp_scan_accept(s, "false") ? 0 : rp_scan_integer(s);
}

static const rp_attr *scan_simple(rp_scanner *s, rp_hlo_value_kind kind) {
  switch (kind) {
  case RP_HLO_INTEGER: return rp_integer_attr(s->arena, scan_whole(s));
  case RP_HLO_DIMS: return rp_dims_attr(s->arena, rp_hlo_scan_dims(s, "{}"));
  case RP_HLO_WORD: return scan_choice(s);
  default: return rp_string_attr(s->arena, scan_string_or_raw(s));
  }
}

static void parse_attribute(place *p) {
  rp_bytes name = rp_hlo_scan_name(p->s);
  rp_scan_expect(p->s, "=");
  for (size_t i = 0; i < RP_COUNT_OF(structured); i++) {
    if (!rp_bytes_are(name, structured[i].name)) continue;
    p->name = structured[i].name;
    p->position = structured[i].position;
    structured[i].parse(p);
    return;
  }
  for (const rp_hlo_attribute *a = rp_hlo_attributes; a->field; a++) {
    if (!a->text_name || !rp_bytes_are(name, a->text_name)) continue;
    const char *ours = a->name ? a->name : a->text_name;
    if (rp_hlo_get(p->attrs, ours)) {
      p->s->at = name.data;
      rp_scan_fail(p->s, "%s is given twice", a->text_name);
    }
    rp_hlo_set(p->arena, p->attrs, ours, scan_simple(p->s, a->kind));
    return;
  }
  if (!strstr(hints, rp_format(p->arena, " %.*s ", RP_SPAN(name)))) {
    p->s->at = name.data;
    rp_scan_fail(p->s, "the attribute %.*s is unknown", RP_SPAN(name));
  }
  if (rp_bytes_are(name, "literal")) rp_hlo_scan_shape(p->s);
  rp_hlo_scan_raw(p->s);
}

void rp_hlo_parse_attributes(rp_hlo_reader *r, rp_hlo_instruction *instruction) {
  place p = {r, &r->s, r->arena, instruction, &instruction->attrs};
  while (rp_scan_accept(p.s, ",")) parse_attribute(&p);
}

// `{ {0}: (1, {}, may-alias) }` or `{ (1, {}) }`.
static void scan_donations(rp_hlo_reader *r) {
  rp_scanner *s = &r->s;
  rp_scan_expect(s, "{");
  for (size_t i = 0; rp_scan_next_item(s, i, "}"); i++) {
    if (rp_scan_peek(s) == '{') {
      rp_hlo_scan_dims(s, "{}");
      rp_scan_expect(s, ":");
    }
    rp_dims path;
    int64_t parameter = scan_aliased_operand(s, &path);
    if (!path.count) RP_PUSH(r->arena, r->module.donated, parameter);
  }
}

void rp_hlo_parse_module_attributes(rp_hlo_reader *r) {
  rp_scanner *s = &r->s;
  while (rp_scan_accept(s, ",")) {
    rp_bytes name = rp_hlo_scan_name(s);
    rp_scan_expect(s, "=");
    if (rp_bytes_are(name, "replica_count")) r->module.replicas = rp_scan_integer(s);
    else if (rp_bytes_are(name, "num_partitions")) r->module.partitions = rp_scan_integer(s);
    else if (rp_bytes_are(name, "is_scheduled")) r->module.is_scheduled = scan_whole(s);
    else if (rp_bytes_are(name, "frontend_attributes"))
      scan_frontend_attributes(s, &r->module.attrs);
    else if (rp_bytes_are(name, "input_output_alias") || rp_bytes_are(name, "buffer_donor"))
      scan_donations(r);
    else rp_hlo_scan_raw(s);
  }
}
