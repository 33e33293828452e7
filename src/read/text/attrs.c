// Types, attributes and locations.
#include "read/text/parser.h"
#include "read/text/text.h"

static bool is_bound_to(const void *item, const void *name) {
  return rp_bytes_equal(((const rp_binding *)item)->name, *(const rp_bytes *)name);
}

rp_binding *rp_binding_of(rp_arena *arena, rp_table *table, rp_bytes name) {
  uint64_t hash = rp_hash_bytes(0, name.data, name.size);
  rp_binding *binding = rp_table_find(table, hash, is_bound_to, &name);
  if (binding) return binding;
  binding = RP_NEW(arena, rp_binding);
  binding->name = name;
  rp_table_add(arena, table, hash, binding);
  return binding;
}

static void add_named(rp_parser *p, rp_entries *entries, rp_bytes name, const rp_attr *attr) {
  if (!attr) return;
  RP_PUSH(p->arena, entries->names, name);
  RP_PUSH(p->arena, entries->items, attr);
}

void rp_add_entry(rp_parser *p, rp_entries *entries, const char *name, const rp_attr *attr) {
  add_named(p, entries, rp_bytes_of(name), attr);
}

const rp_attr *rp_dict_of(rp_parser *p, const rp_entries *entries) {
  return rp_new_attr(p->arena,
                     (rp_attr){RP_ATTR_DICT, .items = entries->items.at, .names = entries->names.at,
                               .count = entries->items.count});
}

const rp_attr *rp_list_of(rp_parser *p, const rp_entries *entries) {
  return rp_new_attr(
      p->arena, (rp_attr){RP_ATTR_LIST, .items = entries->items.at, .count = entries->items.count});
}

static rp_type_list parse_types(rp_parser *p, const char *closing) {
  rp_type_list types = {0};
  while (rp_scan_next_item(&p->s, types.count, closing)) RP_PUSH(p->arena, types, rp_parse_type(p));
  return types;
}

rp_type_list rp_parse_type_group(rp_parser *p) {
  if (rp_scan_accept(&p->s, "(")) return parse_types(p, ")");
  rp_type_list types = {0};
  RP_PUSH(p->arena, types, rp_parse_type(p));
  return types;
}

static const rp_source_type *parse_tensor(rp_parser *p) {
  rp_scanner *s = &p->s;
  RP_LIST(int64_t) shape = {0};
  for (char c; (c = rp_scan_peek(s)) == '?' || c == '*' || rp_is_digit(c); s->at++) {
    s->at += !rp_is_digit(c);
    RP_PUSH(p->arena, shape,
            c == '?'   ? RP_UNKNOWN_SIZE
            : c == '*' ? RP_UNKNOWN_RANK
                       : rp_scan_integer(s));
    if (rp_scan_peek(s) != 'x') rp_scan_fail(s, "expected 'x' and an element type");
  }
  const rp_source_type *type =
      rp_source_tensor(p->arena, (rp_dims){shape.at, shape.count}, rp_parse_type(p));
  if (rp_scan_accept(s, ",")) rp_parse_attr(p);
  rp_scan_expect(s, ">");
  p->has_dynamic_types |= type->is_dynamic;
  return type;
}

// Most types in a program repeat, so a plain one is looked up by its text.
static const rp_source_type *parse_cached_tensor(rp_parser *p) {
  enum { LONGEST_CACHED = 64 };
  rp_scanner *s = &p->s;
  const char *end = memchr(s->at, '>', (size_t)rp_min(s->end - s->at, LONGEST_CACHED));
  if (!end) return parse_tensor(p);
  rp_binding *cached = rp_binding_of(p->arena, &p->types, (rp_bytes){s->at, (size_t)(end - s->at)});
  if (cached->meaning) {
    s->at = end + 1;
    return cached->meaning;
  }
  const rp_source_type *type = parse_tensor(p);
  if (s->at == end + 1) cached->meaning = type;
  return type;
}

static const rp_source_type *parse_dialect_type(rp_parser *p) {
  rp_scanner *s = &p->s;
  rp_bytes name = rp_scan_word(s);
  if (rp_bytes_are(name, "stablehlo.token") || rp_bytes_are(name, "mhlo.token"))
    return rp_source_element(p->arena, RP_TOKEN);
  const rp_source_type *alias = rp_binding_of(p->arena, &p->type_aliases, name)->meaning;
  if (alias) return alias;
  if (rp_scan_peek(s) == '<') rp_scan_skip_brackets(s);
  bool is_quantized = rp_bytes_are(name, "quant.uniform");
  return rp_source_unsupported(p->arena,
                               is_quantized ? "a quantized type"
                                            : rp_format(p->arena, "the type !%.*s", RP_SPAN(name)));
}

static const rp_source_type *parse_type(rp_parser *p) {
  rp_scanner *s = &p->s;
  if (rp_scan_accept(s, "tensor<")) return parse_cached_tensor(p);
  // Asynchronous work is done where it starts, so a future is its values.
  if (rp_scan_accept(s, "tuple<") || rp_scan_accept(s, "!stablehlo.future<")) {
    rp_type_list items = parse_types(p, ">");
    return rp_source_tuple(p->arena, items.at, items.count);
  }
  if (rp_scan_accept(s, "!")) return parse_dialect_type(p);
  if (rp_scan_accept(s, "complex<")) {
    const rp_source_type *part = rp_parse_type(p);
    rp_scan_expect(s, ">");
    return rp_source_complex(p->arena, part);
  }
  if (rp_scan_peek(s) == '(') {
    rp_parse_type_group(p);
    rp_scan_expect(s, "->");
    rp_parse_type_group(p);
    return rp_source_unsupported(p->arena, "a function type");
  }
  if (!rp_is_letter(rp_scan_peek(s))) rp_scan_fail(s, "expected a type");
  const rp_source_type *type = rp_source_named_element(p->arena, rp_scan_word(s));
  if (type->unsupported && s->at < s->end && *s->at == '<') rp_scan_skip_brackets(s);
  return type;
}

const rp_source_type *rp_parse_type(rp_parser *p) {
  rp_scan_enter(&p->s);
  const rp_source_type *type = parse_type(p);
  rp_scan_leave(&p->s);
  return type;
}

const rp_source_type *rp_read_type_text(rp_arena *arena, rp_bytes text) {
  return rp_parse_type(&(rp_parser){rp_scanner_of(arena, text, "a type in the bytecode"), arena});
}

static void parse_layout(rp_parser *p, rp_entries *entries, const char *letters,
                         const char *const names[3]) {
  rp_scanner *s = &p->s;
  RP_LIST(int64_t) spatial = {0}; // Pairs: a spatial dimension, and its position.
  rp_scan_expect(s, "[");
  for (size_t position = 0; rp_scan_next_item(s, position, "]"); position++) {
    char c = rp_scan_peek(s);
    if (c == letters[0] || c == letters[1]) {
      rp_add_entry(p, entries, names[c == letters[1]],
                   rp_integer_attr(p->arena, (int64_t)position));
      s->at++;
    } else {
      RP_PUSH(p->arena, spatial, rp_scan_integer(s));
      RP_PUSH(p->arena, spatial, (int64_t)position);
    }
  }
  rp_dims positions = rp_dims_filled(p->arena, spatial.count / 2, -1);
  for (size_t i = 0; i < spatial.count; i += 2)
    if ((uint64_t)spatial.at[i] < positions.count) positions.at[spatial.at[i]] = spatial.at[i + 1];
  rp_add_entry(p, entries, names[2], rp_dims_attr(p->arena, positions));
}

void rp_parse_convolution_layout(rp_parser *p, rp_entries *entries) {
  static const char *const names[3][3] = {
      {"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"},
      {"kernel_input_feature_dimension", "kernel_output_feature_dimension",
       "kernel_spatial_dimensions"},
      {"output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"}};
  parse_layout(p, entries, "bf", names[0]);
  rp_scan_expect(&p->s, "x");
  parse_layout(p, entries, "io", names[1]);
  rp_scan_expect(&p->s, "->");
  parse_layout(p, entries, "bf", names[2]);
}

static bool is_dimension_struct(rp_bytes name) {
  return rp_bytes_are(name, "dimension_numbers") || rp_bytes_are(name, "dot_dimension_numbers") ||
         rp_bytes_are(name, "ragged_dot_dimension_numbers") ||
         rp_bytes_are(name, "scatter_dimension_numbers");
}

// `(2)4`.
static const rp_attr *parse_sub_axis(rp_parser *p) {
  rp_entries entries = {0};
  bool is_bracketed = rp_scan_accept(&p->s, "#stablehlo<sub_axis_info");
  rp_scan_expect(&p->s, "(");
  rp_add_entry(p, &entries, "pre_size", rp_integer_attr(p->arena, rp_scan_integer(&p->s)));
  rp_scan_expect(&p->s, ")");
  rp_add_entry(p, &entries, "size", rp_integer_attr(p->arena, rp_scan_integer(&p->s)));
  if (is_bracketed) rp_scan_expect(&p->s, ">");
  return rp_dict_of(p, &entries);
}

static void parse_entries(rp_parser *p, rp_entries *entries, const char *closing, bool is_op) {
  for (size_t i = 0; rp_scan_next_item(&p->s, i, closing); i++) {
    rp_bytes name = rp_scan_name(&p->s);
    bool is_sub_axis = *closing == '>' && rp_bytes_are(name, "sub_axis_info");
    const rp_attr *attr = !rp_scan_accept(&p->s, "=") ? RP_NEW(p->arena, rp_attr)
                          : is_sub_axis               ? parse_sub_axis(p)
                                                      : rp_parse_attr(p);
    if (is_op && attr && attr->kind == RP_ATTR_DICT && is_dimension_struct(name))
      for (size_t k = 0; k < attr->count; k++)
        add_named(p, entries, attr->names[k], attr->items[k]);
    else add_named(p, entries, name, attr);
  }
}

void rp_parse_entries(rp_parser *p, rp_entries *entries, bool is_op) {
  rp_scan_expect(&p->s, "{");
  parse_entries(p, entries, "}", is_op);
}

static const rp_attr *use_alias(rp_parser *p, rp_bytes name) {
  enum { MOST_ALIAS_BYTES = 1 << 20 }; // Aliases of aliases can stand for exponentially much.
  rp_binding *alias = rp_binding_of(p->arena, &p->attr_aliases, name);
  if (!alias->definition && !memchr(name.data, '.', name.size) &&
      !rp_binding_of(p->arena, &p->location_aliases, name)->definition) {
    p->s.at = name.data - 1;
    rp_scan_fail(&p->s, "#%.*s is not defined", RP_SPAN(name));
  }
  const rp_attr *attr = alias->meaning;
  if (!attr || !attr->count) return attr;
  // Read again, so that the bound on nesting covers it.
  p->alias_bytes += alias->count;
  if (p->alias_bytes > MOST_ALIAS_BYTES + 16 * (size_t)(p->s.end - p->s.start))
    rp_scan_fail(&p->s, "aliases stand for too much text");
  const char *resume = p->s.at;
  p->s.at = alias->definition;
  attr = rp_parse_attr(p);
  p->s.at = resume;
  return attr;
}

static bool is_struct(rp_bytes kind) {
  static const char *const kinds[] = {".gather",
                                      ".scatter",
                                      ".dot",
                                      ".ragged_dot",
                                      ".conv",
                                      ".output_operand_alias",
                                      ".channel_handle",
                                      ".replica_group_mesh_axes",
                                      ".mesh",
                                      ".mesh_axis",
                                      ".axis_ref",
                                      ".block_scaling_config",
                                      ".sparsity_config"};
  for (size_t i = 0; i < RP_COUNT_OF(kinds); i++)
    if (rp_bytes_are(kind, kinds[i])) return true;
  return false;
}

// What follows a `#`.
static const rp_attr *parse_dialect_attr(rp_parser *p) {
  rp_scanner *s = &p->s;
  rp_bytes name = rp_scan_word(s);
  if (s->at == s->end || *s->at != '<') return use_alias(p, name);
  const char *dot = memchr(name.data, '.', name.size);
  rp_bytes dialect = {name.data, dot ? (size_t)(dot - name.data) : name.size};
  rp_bytes kind = {name.data + dialect.size, name.size - dialect.size};
  bool is_ours = rp_bytes_are(dialect, "stablehlo") || rp_bytes_are(dialect, "chlo") ||
                 rp_bytes_are(dialect, "mhlo");
  if (rp_bytes_are(dialect, "sdy")) return rp_parse_shardy_attr(p, name);
  if (!is_ours || (dot && !is_struct(kind))) {
    rp_scan_skip_brackets(s);
    return NULL;
  }
  s->at++;
  if (!dot) {
    rp_scan_word(s);
    const rp_attr *choice = rp_string_attr(p->arena, rp_scan_word(s));
    rp_scan_expect(s, ">");
    return choice;
  }
  rp_entries entries = {0};
  if (rp_scan_peek(s) == '[') rp_parse_convolution_layout(p, &entries);
  else rp_scan_accept(s, "raw");
  parse_entries(p, &entries, ">", false);
  return rp_dict_of(p, &entries);
}

static const rp_attr *parse_worded_attr(rp_parser *p) {
  rp_scanner *s = &p->s;
  const rp_source_type *type;
  if (rp_scan_accept(s, "dense")) return rp_parse_dense(p, &type);
  if (rp_scan_accept(s, "dense_resource")) return rp_parse_dense_resource(p, &type);
  if (rp_scan_accept(s, "array")) return rp_parse_array(p);
  if (rp_scan_accept(s, "unit")) return RP_NEW(p->arena, rp_attr);
  bool is_true = rp_scan_accept(s, "true");
  if (is_true || rp_scan_accept(s, "false"))
    return rp_new_attr(p->arena, (rp_attr){RP_ATTR_SCALAR, {RP_I1}, is_true});
  if (rp_scan_accept(s, "loc")) {
    rp_scan_skip_brackets(s);
    return NULL;
  }
  type = rp_parse_type(p);
  if (type->leaf_count != 1 || type->is_tuple || type->is_dynamic) return NULL;
  return rp_new_attr(p->arena, (rp_attr){RP_ATTR_TYPE, *type->leaves});
}

static const rp_attr *parse_attr(rp_parser *p) {
  rp_scanner *s = &p->s;
  rp_entries entries = {0};
  char c = rp_scan_peek(s);
  if (c == '-' || rp_is_digit(c)) return rp_parse_scalar(p, true);
  if (c == '"') return rp_string_attr(p->arena, rp_scan_string(s));
  if (rp_scan_accept(s, "@")) return rp_string_attr(p->arena, rp_scan_name(s));
  if (rp_scan_accept(s, "#")) return parse_dialect_attr(p);
  if (c == '{') {
    rp_parse_entries(p, &entries, false);
    return rp_dict_of(p, &entries);
  }
  if (rp_scan_accept(s, "<")) { // A struct whose kind its place implies.
    parse_entries(p, &entries, ">", false);
    return rp_dict_of(p, &entries);
  }
  if (rp_scan_accept(s, "[")) {
    while (rp_scan_next_item(s, entries.items.count, "]")) {
      const rp_attr *item = rp_parse_attr(p);
      RP_PUSH(p->arena, entries.items, item ? item : RP_NEW(p->arena, rp_attr));
    }
    return rp_list_of(p, &entries);
  }
  if (!rp_is_letter(c) && c != '(' && c != '!') rp_scan_fail(s, "expected an attribute");
  return parse_worded_attr(p);
}

const rp_attr *rp_parse_attr(rp_parser *p) {
  rp_scan_enter(&p->s);
  const rp_attr *attr = parse_attr(p);
  rp_scan_leave(&p->s);
  return attr;
}

void rp_parse_location(rp_parser *p, rp_location *location) {
  if (!rp_scan_accept(&p->s, "loc(")) return;
  if (location) RP_PUSH(p->arena, p->pending_locations, (rp_pending_location){location, p->s.at});
  p->s.at--;
  rp_scan_skip_brackets(&p->s);
}

static const rp_location *resolve(rp_parser *p);

static const rp_location *resolve_alias(rp_parser *p) {
  rp_binding *alias = rp_binding_of(p->arena, &p->location_aliases, rp_scan_word(&p->s));
  if (!alias->definition) return alias->meaning; // An excerpt of a dump lacks the definitions.
  const char *resume = p->s.at;
  p->s.at = alias->definition;
  alias->definition = NULL;
  alias->meaning = resolve(p);
  p->s.at = resume;
  return alias->meaning;
}

// A file's line, or a name around another location.
static const rp_location *resolve_named(rp_parser *p) {
  rp_scanner *s = &p->s;
  rp_location *location = RP_NEW(p->arena, rp_location);
  rp_bytes text = rp_scan_string(s);
  if (!rp_scan_accept(s, ":")) {
    location->name = text;
    if (!rp_scan_accept(s, "(")) return location;
    const rp_location *inner = resolve(p);
    rp_scan_expect(s, ")");
    return rp_merge_locations(p->arena, location, inner);
  }
  location->file = text;
  location->line = rp_scan_integer(s);
  if (rp_scan_accept(s, ":")) location->column = rp_scan_integer(s);
  if (rp_scan_accept(s, "to"))
    while (rp_scan_accept(s, ":") || rp_is_digit(rp_scan_peek(s))) rp_scan_integer(s);
  return location;
}

// The innermost of the user's frames, or else of all that have a line, under the outermost name.
static const rp_location *resolve(rp_parser *p) {
  rp_scanner *s = &p->s;
  const rp_location *location = NULL;
  rp_scan_enter(s);
  if (rp_scan_accept(s, "#")) {
    location = resolve_alias(p);
  } else if (rp_scan_accept(s, "callsite(")) {
    const char *opening = s->at - 1;
    location = resolve(p);
    rp_scan_expect(s, "at");
    // A stack of callers can be deeper than is safe to follow.
    bool looks_further = !rp_is_users_line(location) && s->nesting < RP_MAX_NESTING / 2;
    if (looks_further) location = rp_merge_locations(p->arena, location, resolve(p));
    s->at = opening;
    rp_scan_skip_brackets(s);
  } else if (rp_scan_accept(s, "fused")) {
    if (rp_scan_peek(s) == '<') rp_scan_skip_brackets(s);
    rp_scan_expect(s, "[");
    for (size_t i = 0; rp_scan_next_item(s, i, "]"); i++)
      location = rp_merge_locations(p->arena, location, resolve(p));
  } else if (!rp_scan_accept(s, "unknown")) {
    location = resolve_named(p);
  }
  rp_scan_leave(s);
  return location;
}

void rp_resolve_locations(rp_parser *p) {
  for (size_t i = 0; i < p->pending_locations.count; i++) {
    rp_pending_location pending = p->pending_locations.at[i];
    p->s.at = pending.text;
    *pending.location = *rp_merge_locations(p->arena, resolve(p), pending.location);
  }
}
