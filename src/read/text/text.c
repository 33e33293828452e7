// The file, regions, values and the generic form of an op.
#include "read/text/text.h"

#include "read/text/parser.h"

static void define(rp_parser *p, rp_bytes name, rp_source_value *values, size_t count) {
  rp_binding *binding = rp_binding_of(p->arena, &p->values, name);
  if (binding->count) {
    p->s.at = name.data - 1;
    rp_scan_fail(&p->s, "%%%.*s is already defined", RP_SPAN(name));
  }
  binding->meaning = values;
  binding->count = count;
  RP_PUSH(p->arena, p->scope, binding);
}

void rp_parse_operand(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  if (!rp_scan_accept(s, "%")) rp_scan_fail(s, "expected a value, such as %%0");
  rp_bytes name = rp_scan_value_name(s);
  int64_t index = 0;
  if (s->at < s->end && *s->at == '#') {
    s->at++;
    index = rp_scan_integer(s);
  }
  rp_binding *binding = rp_binding_of(p->arena, &p->values, name);
  if ((uint64_t)index >= binding->count) {
    name.size = (size_t)(s->at - name.data);
    s->at = name.data - 1;
    rp_scan_fail(s, "%%%.*s is not defined", RP_SPAN(name));
  }
  RP_PUSH(p->arena, draft->operands, (rp_source_value *)binding->meaning + index);
}

void rp_parse_parameter(rp_parser *p, rp_parameters *parameters, rp_entries *annotations) {
  rp_scan_expect(&p->s, "%");
  RP_PUSH(p->arena, parameters->names, rp_scan_value_name(&p->s));
  rp_scan_expect(&p->s, ":");
  RP_PUSH(p->arena, parameters->types, rp_parse_type(p));
  if (annotations && rp_scan_peek(&p->s) == '{') rp_parse_entries(p, annotations, false);
  rp_parse_location(p, NULL);
}

void rp_check_operand_types(rp_parser *p, const rp_op_draft *draft, const rp_source_type **types,
                            size_t count, const char *place) {
  const char *resume = p->s.at;
  p->s.at = place;
  if (count != draft->operands.count)
    rp_scan_fail(&p->s, "there are %zu types for %zu operands", count, draft->operands.count);
  for (size_t i = 0; i < count; i++) {
    const rp_source_type *given = types[i], *actual = draft->operands.at[i]->type;
    if (given == actual || given->unsupported || actual->unsupported) continue;
    if (given->leaf_count != actual->leaf_count)
      rp_scan_fail(&p->s, "operand %zu has another type", i);
    for (size_t k = 0; k < given->leaf_count; k++)
      if (!rp_type_equal(given->leaves[k], actual->leaves[k]))
        rp_scan_fail(&p->s, "operand %zu is %s, not %s", i,
                     rp_type_text(p->arena, actual->leaves[k]),
                     rp_type_text(p->arena, given->leaves[k]));
  }
  p->s.at = resume;
}

void rp_parse_signature(rp_parser *p, rp_op_draft *draft) {
  if (rp_scan_peek(&p->s) != '(') rp_scan_expect(&p->s, "(");
  const char *place = p->s.at;
  rp_type_list operands = rp_parse_type_group(p);
  rp_check_operand_types(p, draft, operands.at, operands.count, place);
  rp_scan_expect(&p->s, "->");
  draft->results = rp_parse_type_group(p);
}

static void parse_generic(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  rp_scan_expect(s, "(");
  while (rp_scan_next_item(s, draft->operands.count, ")")) rp_parse_operand(p, draft);
  if (rp_scan_accept(s, "<")) {
    rp_parse_entries(p, &draft->attrs, true);
    rp_scan_expect(s, ">");
  }
  if (rp_scan_accept(s, "("))
    while (rp_scan_next_item(s, draft->regions.count, ")")) rp_parse_region(p, draft, NULL);
  if (rp_scan_peek(s) == '{') rp_parse_entries(p, &draft->attrs, true);
  rp_scan_expect(s, ":");
  rp_parse_signature(p, draft);
}

// The dialect that a name may leave out, or that stands for StableHLO.
static rp_bytes full_name(rp_arena *arena, rp_bytes name) {
  if (name.size > 5 && !memcmp(name.data, "mhlo.", 5))
    return rp_bytes_of(rp_format(arena, "stable%.*s", (int)name.size - 1, name.data + 1));
  if (memchr(name.data, '.', name.size)) return name;
  if (rp_bytes_are(name, "return") || rp_bytes_are(name, "call"))
    return rp_bytes_of(rp_format(arena, "func.%.*s", RP_SPAN(name)));
  if (rp_bytes_are(name, "module") || rp_bytes_are(name, "unrealized_conversion_cast"))
    return rp_bytes_of(rp_format(arena, "builtin.%.*s", RP_SPAN(name)));
  return name;
}

const rp_source_kind *rp_parse_kind(rp_parser *p) {
  char c = rp_scan_peek(&p->s);
  if (c != '"' && !rp_is_letter(c)) rp_scan_fail(&p->s, "expected an op");
  rp_binding *kind = rp_binding_of(p->arena, &p->kinds, rp_scan_name(&p->s));
  if (!kind->meaning) kind->meaning = rp_source_kind_of(p->arena, full_name(p->arena, kind->name));
  return kind->meaning;
}

static rp_source_value *values_of(rp_parser *p, const rp_type_list *types) {
  rp_source_value *values = RP_NEW_ARRAY(p->arena, rp_source_value, types->count);
  for (size_t i = 0; i < types->count; i++) values[i].type = types->at[i];
  return values;
}

typedef RP_LIST(rp_binding) result_names;

// `%a, %b:2 =`. Returns the number of results.
static size_t parse_result_names(rp_parser *p, result_names *names) {
  rp_scanner *s = &p->s;
  size_t total = 0;
  if (rp_scan_peek(s) != '%') return 0;
  while (rp_scan_next_item(s, names->count, "=")) {
    rp_scan_expect(s, "%");
    rp_bytes name = rp_scan_value_name(s);
    int64_t count = rp_scan_accept(s, ":") ? rp_scan_integer(s) : 1;
    if (count < 1 || count > s->end - s->start)
      rp_scan_fail(s, "an op cannot have that many results");
    RP_PUSH(p->arena, *names, (rp_binding){name, .count = (size_t)count});
    total += (size_t)count;
  }
  return total;
}

static rp_source_op *parse_op(rp_parser *p) {
  rp_scanner *s = &p->s;
  rp_op_draft draft = {.location = RP_NEW(p->arena, rp_location)};
  *draft.location = rp_scan_location(s);
  const char *start = s->at, *outer_name = s->op_name;
  result_names names = {0};
  draft.named_results = parse_result_names(p, &names);
  bool is_generic = rp_scan_peek(s) == '"';
  draft.kind = rp_parse_kind(p);
  s->op_name = draft.kind->name;
  if (is_generic) parse_generic(p, &draft);
  else if (rp_is_check(draft.kind)) rp_parse_pretty_check(p, &draft);
  else rp_parse_pretty(p, &draft);
  if (rp_is_check(draft.kind)) rp_check_to_custom_call(p, &draft);
  rp_parse_location(p, draft.location);
  if (names.count && draft.named_results != draft.results.count) {
    s->at = start;
    rp_scan_fail(s, "%zu results have names, but %zu have types", draft.named_results,
                 draft.results.count);
  }

  rp_source_op *op = RP_NEW(p->arena, rp_source_op);
  *op = (rp_source_op){
      .kind = draft.kind,
      .location = draft.location,
      .operands = draft.operands.at,
      .operand_count = draft.operands.count,
      .results = values_of(p, &draft.results),
      .result_count = draft.results.count,
      .regions = draft.regions.at,
      .region_count = draft.regions.count,
      .attributes = draft.attrs.items.count ? rp_dict_of(p, &draft.attrs) : NULL,
  };
  for (size_t i = 0, first = 0; i < names.count; first += names.at[i++].count)
    define(p, names.at[i].name, op->results + first, names.at[i].count);
  s->op_name = outer_name;
  return op;
}

static void parse_block_label(rp_parser *p, rp_parameters *parameters) {
  rp_scanner *s = &p->s;
  rp_scan_value_name(s);
  if (rp_scan_accept(s, "("))
    for (size_t i = 0; rp_scan_next_item(s, i, ")"); i++) rp_parse_parameter(p, parameters, NULL);
  rp_scan_expect(s, ":");
}

void rp_parse_region(rp_parser *p, rp_op_draft *draft, const rp_parameters *parameters) {
  rp_scanner *s = &p->s;
  rp_scan_expect(s, "{");
  // The module's own region is not one of tensor IR's.
  if (p->region_depth++ > RP_MAX_REGION_DEPTH)
    rp_scan_fail(s, "regions nest more than %d deep", RP_MAX_REGION_DEPTH);
  rp_parameters labelled = {0};
  if (!parameters && rp_scan_accept(s, "^")) parse_block_label(p, &labelled);
  if (!parameters) parameters = &labelled;

  size_t outer_count = p->scope.count;
  rp_source_region region = {values_of(p, &parameters->types), parameters->types.count};
  for (size_t i = 0; i < region.parameter_count; i++)
    define(p, parameters->names.at[i], &region.parameters[i], 1);
  for (rp_source_op **link = &region.first; !rp_scan_accept(s, "}"); link = &(*link)->next) {
    if (rp_scan_peek(s) == '^') rp_scan_fail(s, "a region must have only one block");
    if (s->at == s->end) rp_scan_expect(s, "}");
    *link = parse_op(p);
  }
  while (p->scope.count > outer_count) p->scope.at[--p->scope.count]->count = 0;
  p->region_depth--;
  RP_PUSH(p->arena, draft->regions, region);
}

static void parse_alias(rp_parser *p, char sigil) {
  rp_scanner *s = &p->s;
  s->at++;
  rp_bytes name = rp_scan_word(s);
  rp_scan_expect(s, "=");
  if (sigil == '!') {
    const rp_source_type *type = rp_parse_type(p);
    rp_binding_of(p->arena, &p->type_aliases, name)->meaning = type;
  } else if (rp_scan_accept(s, "loc(")) {
    rp_binding_of(p->arena, &p->location_aliases, name)->definition = s->at--;
    rp_scan_skip_brackets(s);
  } else {
    const char *start = s->at;
    const rp_attr *attr = rp_parse_attr(p);
    *rp_binding_of(p->arena, &p->attr_aliases, name) =
        (rp_binding){name, attr, (size_t)(s->at - start), start};
  }
}

rp_source_program rp_read_text(rp_arena *arena, rp_bytes text, const char *file_name) {
  rp_parser p = {rp_scanner_of(arena, text, file_name), arena};
  rp_scanner *s = &p.s;
  rp_source_program program = {0};
  rp_source_op **link = &program.top.first;
  for (char c = rp_scan_peek(s); s->at < s->end; c = rp_scan_peek(s)) {
    if (c == '#' || c == '!') {
      parse_alias(&p, c);
    } else if (rp_scan_accept(s, "{-#")) {
      s->at -= 3;
      rp_scan_skip_brackets(s);
    } else if (rp_scan_accept(s, "```")) { // A Markdown fence, and its language.
      while (s->at < s->end && *s->at != '\n') s->at++;
    } else {
      *link = parse_op(&p);
      link = &(*link)->next;
    }
  }
  rp_resolve_locations(&p);
  program.has_dynamic_types = p.has_dynamic_types;
  return program;
}
