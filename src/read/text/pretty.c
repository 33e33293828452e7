// The pretty forms of ops. Most are a run of operands and clauses, then types.
#include "read/text/parser.h"

static void add_integer(rp_parser *p, rp_op_draft *draft, const char *name, int64_t value) {
  rp_add_entry(p, &draft->attrs, name, rp_integer_attr(p->arena, value));
}

static void add_symbol(rp_parser *p, rp_op_draft *draft, const char *name) {
  rp_scan_expect(&p->s, "@");
  rp_add_entry(p, &draft->attrs, name, rp_string_attr(p->arena, rp_scan_name(&p->s)));
}

static void parse_keyword_attributes(rp_parser *p, rp_op_draft *draft) {
  if (rp_scan_accept(&p->s, "attributes")) rp_parse_entries(p, &draft->attrs, true);
}

static void parse_module(rp_parser *p, rp_op_draft *draft) {
  if (rp_scan_peek(&p->s) == '@') add_symbol(p, draft, "sym_name");
  parse_keyword_attributes(p, draft);
  rp_parse_region(p, draft, NULL);
}

static void check_returned_types(rp_parser *p, const rp_op_draft *draft, rp_type_list types,
                                 const char *place) {
  const rp_source_op *last = draft->regions.at[0].first;
  while (last && last->next) last = last->next;
  if (!last || last->kind->form != RP_FORM_RETURN) return;
  const char *outer_name = p->s.op_name;
  p->s.op_name = last->kind->name;
  rp_check_operand_types(p, &(rp_op_draft){.operands = {last->operands, last->operand_count}},
                         types.at, types.count, place);
  p->s.op_name = outer_name;
}

static void parse_function(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  if (rp_is_letter(rp_scan_peek(s)))
    rp_add_entry(p, &draft->attrs, "sym_visibility", rp_string_attr(p->arena, rp_scan_word(s)));
  add_symbol(p, draft, "sym_name");
  rp_parameters parameters = {0};
  rp_entries parameter_attrs = {0}, result_attrs = {0};
  rp_scan_expect(s, "(");
  for (size_t i = 0; rp_scan_next_item(s, i, ")"); i++) {
    rp_entries annotations = {0};
    if (rp_scan_peek(s) == '%') rp_parse_parameter(p, &parameters, &annotations);
    else rp_parse_type(p); // Of a declaration.
    RP_PUSH(p->arena, parameter_attrs.items, rp_dict_of(p, &annotations));
  }

  rp_type_list results = {0};
  bool has_results = rp_scan_accept(s, "->");
  const char *results_place = s->at;
  if (has_results && rp_scan_accept(s, "(")) {
    while (rp_scan_next_item(s, results.count, ")")) {
      rp_entries annotations = {0};
      RP_PUSH(p->arena, results, rp_parse_type(p));
      if (rp_scan_peek(s) == '{') rp_parse_entries(p, &annotations, false);
      RP_PUSH(p->arena, result_attrs.items, rp_dict_of(p, &annotations));
    }
  } else if (has_results) {
    results = rp_parse_type_group(p);
  }
  rp_add_entry(p, &draft->attrs, "arg_attrs", rp_list_of(p, &parameter_attrs));
  rp_add_entry(p, &draft->attrs, "res_attrs", rp_list_of(p, &result_attrs));
  parse_keyword_attributes(p, draft);
  if (rp_scan_peek(s) != '{') return;
  rp_parse_region(p, draft, &parameters);
  check_returned_types(p, draft, results, results_place);
}

static void parse_mesh(rp_parser *p, rp_op_draft *draft) {
  add_symbol(p, draft, "sym_name");
  rp_scan_expect(&p->s, "=");
  rp_add_entry(p, &draft->attrs, "mesh", rp_parse_mesh(p));
  if (rp_scan_peek(&p->s) == '{') rp_parse_entries(p, &draft->attrs, true);
}

static rp_type_list parse_type_list(rp_parser *p) {
  rp_type_list types = {0};
  do RP_PUSH(p->arena, types, rp_parse_type(p));
  while (rp_scan_accept(&p->s, ","));
  return types;
}

// `: one type for each operand`, if there are any.
static rp_type_list parse_operand_types(rp_parser *p, const rp_op_draft *draft) {
  if (!draft->operands.count) return (rp_type_list){0};
  rp_scan_expect(&p->s, ":");
  const char *place = p->s.at;
  rp_type_list types = parse_type_list(p);
  rp_check_operand_types(p, draft, types.at, types.count, place);
  return types;
}

static void parse_return(rp_parser *p, rp_op_draft *draft) {
  if (rp_scan_peek(&p->s) == '%') {
    do rp_parse_operand(p, draft);
    while (rp_scan_accept(&p->s, ","));
  }
  if (rp_scan_peek(&p->s) == '{') rp_parse_entries(p, &draft->attrs, true);
  parse_operand_types(p, draft);
}

static void parse_constant(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  if (rp_scan_peek(s) == '{') rp_parse_entries(p, &draft->attrs, true);
  const rp_source_type *type;
  bool is_resource = rp_scan_accept(s, "dense_resource");
  if (!is_resource) rp_scan_expect(s, "dense");
  rp_add_entry(p, &draft->attrs, "value",
               (is_resource ? rp_parse_dense_resource : rp_parse_dense)(p, &type));
  RP_PUSH(p->arena, draft->results, type);
}

static void parse_while(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  rp_parameters carried = {0};
  rp_scan_expect(s, "(");
  while (rp_scan_next_item(s, draft->operands.count, ")")) {
    rp_scan_expect(s, "%");
    RP_PUSH(p->arena, carried.names, rp_scan_value_name(s));
    rp_scan_expect(s, "=");
    rp_parse_operand(p, draft);
  }
  draft->results = carried.types = parse_operand_types(p, draft);
  parse_keyword_attributes(p, draft);
  rp_scan_expect(s, "cond");
  rp_parse_region(p, draft, &carried);
  rp_scan_expect(s, "do");
  rp_parse_region(p, draft, &carried);
}

// The region that `applies OP` stands for.
static rp_source_region applying(rp_parser *p, const rp_op_draft *draft,
                                 const rp_source_kind *kind) {
  const rp_source_type *type = draft->operands.at[0]->type;
  if (type->leaf_count)
    type = rp_source_tensor(p->arena, (rp_dims){0},
                            rp_source_element(p->arena, type->leaves->element));
  rp_source_value *values = RP_NEW_ARRAY(p->arena, rp_source_value, 3);
  rp_source_value **uses = RP_NEW_ARRAY(p->arena, rp_source_value *, 3);
  for (size_t i = 0; i < 3; i++) {
    values[i].type = type;
    uses[i] = &values[i];
  }
  static const rp_source_kind return_kind = {"stablehlo.return", RP_FORM_RETURN};
  rp_source_op *ops = RP_NEW_ARRAY(p->arena, rp_source_op, 2);
  ops[0] = (rp_source_op){
      &ops[1], kind, draft->location, uses, &values[2], .operand_count = 2, .result_count = 1};
  ops[1] = (rp_source_op){NULL, &return_kind, draft->location, &uses[2], .operand_count = 1};
  return (rp_source_region){values, 2, ops};
}

// `reducer(%a0: t, %b0: t) (%a1: t, %b1: t) {...}`, whose parameters go a0, a1, b0, b1.
static void parse_reducer(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  rp_parameters first = {0}, second = {0};
  rp_scan_expect(s, "reducer");
  while (rp_scan_accept(s, "(")) {
    rp_parse_parameter(p, &first, NULL);
    rp_scan_expect(s, ",");
    rp_parse_parameter(p, &second, NULL);
    rp_scan_expect(s, ")");
  }
  for (size_t i = 0; i < second.names.count; i++) {
    RP_PUSH(p->arena, first.names, second.names.at[i]);
    RP_PUSH(p->arena, first.types, second.types.at[i]);
  }
  rp_parse_region(p, draft, &first);
}

static void parse_reduce(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  rp_op_draft initial = {0};
  do {
    rp_scan_expect(s, "(");
    rp_parse_operand(p, draft);
    rp_scan_expect(s, "init");
    rp_scan_expect(s, ":");
    rp_parse_operand(p, &initial);
    rp_scan_expect(s, ")");
  } while (rp_scan_accept(s, ","));
  for (size_t i = 0; i < initial.operands.count; i++)
    RP_PUSH(p->arena, draft->operands, initial.operands.at[i]);

  const rp_source_kind *applied = rp_scan_accept(s, "applies") ? rp_parse_kind(p) : NULL;
  rp_scan_expect(s, "across");
  rp_scan_expect(s, "dimensions");
  rp_scan_expect(s, "=");
  rp_add_entry(p, &draft->attrs, "dimensions", rp_parse_attr(p));
  if (rp_scan_peek(s) == '{') rp_parse_entries(p, &draft->attrs, true);
  rp_scan_expect(s, ":");
  rp_parse_signature(p, draft);
  if (applied) RP_PUSH(p->arena, draft->regions, applying(p, draft, applied));
  else parse_reducer(p, draft);
}

static void parse_shardy_clause(rp_parser *p, rp_op_draft *draft, rp_bytes keyword) {
  rp_add_entry(p, &draft->attrs, rp_format(p->arena, "%.*s", RP_SPAN(keyword)),
               rp_parse_shardy_value(p));
}

// Shardy's computations: operands, shardings, then parameters and a body.
static void parse_computation(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  if (rp_scan_peek(s) == '<') rp_scan_skip_brackets(s);
  rp_scan_expect(s, "(");
  while (rp_scan_next_item(s, draft->operands.count, ")")) rp_parse_operand(p, draft);
  while (!rp_scan_accept(s, "(")) {
    rp_bytes keyword = rp_scan_word(s);
    rp_scan_expect(s, "=");
    parse_shardy_clause(p, draft, keyword);
  }
  rp_parameters parameters = {0};
  for (size_t i = 0; rp_scan_next_item(s, i, ")"); i++) rp_parse_parameter(p, &parameters, NULL);
  rp_parse_region(p, draft, &parameters);
  if (rp_scan_peek(s) == '{') rp_parse_entries(p, &draft->attrs, true);
  rp_scan_expect(s, ":");
  rp_parse_signature(p, draft);
}

// `[start:limit:stride, ...]`.
static void parse_slice_ranges(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  RP_LIST(int64_t) lists[3] = {{0}};
  rp_scan_expect(s, "[");
  while (rp_scan_next_item(s, lists[0].count, "]")) {
    RP_PUSH(p->arena, lists[0], rp_scan_integer(s));
    rp_scan_expect(s, ":");
    RP_PUSH(p->arena, lists[1], rp_scan_integer(s));
    RP_PUSH(p->arena, lists[2], rp_scan_accept(s, ":") ? rp_scan_integer(s) : 1);
  }
  for (size_t i = 0; i < 3; i++)
    rp_add_entry(p, &draft->attrs, rp_ops[RP_OP_SLICE].fields[i].name,
                 rp_dims_attr(p->arena, (rp_dims){lists[i].at, lists[i].count}));
}

// `e5m10`.
static void parse_float_format(rp_parser *p, rp_op_draft *draft) {
  for (size_t i = 0; i < 2; i++) {
    if (rp_scan_peek(&p->s) != "em"[i]) rp_scan_fail(&p->s, "expected a format such as e5m10");
    p->s.at++;
    add_integer(p, draft, rp_ops[RP_OP_REDUCE_PRECISION].fields[i].name, rp_scan_integer(&p->s));
  }
}

static const rp_field *field_for(const rp_op_draft *draft, rp_bytes keyword) {
  rp_form form = draft->kind->form;
  rp_op op =
      form == RP_FORM_GET_SIZE || form == RP_FORM_SET_SIZE ? RP_OP_CONCATENATE : draft->kind->op;
  for (const rp_field *field = rp_ops[op].fields; field->name; field++)
    if (rp_bytes_are(keyword, field->keyword ? field->keyword : field->name)) return field;
  return NULL;
}

static bool is_shardy(const rp_op_draft *draft) { return !strncmp(draft->kind->name, "sdy.", 4); }

static void parse_keyed_value(rp_parser *p, rp_op_draft *draft, rp_bytes keyword) {
  rp_scanner *s = &p->s;
  const rp_field *field = field_for(draft, keyword);
  char c = rp_scan_peek(s);
  if (field) {
    const rp_attr *attr = field->choices               ? rp_string_attr(p->arena, rp_scan_word(s))
                          : c == '-' || rp_is_digit(c) ? rp_parse_scalar(p, false)
                                                       : rp_parse_attr(p);
    rp_add_entry(p, &draft->attrs, field->name, attr);
  } else if (is_shardy(draft)) {
    parse_shardy_clause(p, draft, keyword);
  } else if (rp_bytes_are(keyword, "is_stable") && draft->kind->op == RP_OP_TOP_K) {
    rp_scan_word(s); // Ours always is.
  } else if (!rp_bytes_are(keyword, "precision") && !rp_bytes_are(keyword, "algorithm")) {
    s->at = keyword.data;
    rp_scan_fail(s, "this op has no clause '%.*s'", RP_SPAN(keyword));
  } else if (c == '[' || c == '<') {
    rp_scan_skip_brackets(s);
  } else {
    rp_scan_word(s);
  }
}

// `keyword = value`, or one of compare's two bare words.
static void parse_clause(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  rp_bytes keyword = rp_scan_word(s);
  if (draft->kind->op == RP_OP_COMPARE) {
    rp_add_entry(p, &draft->attrs, draft->operands.count ? "compare_type" : "comparison_direction",
                 rp_string_attr(p->arena, keyword));
    return;
  }
  if (is_shardy(draft) && rp_scan_peek(s) != '=') return;
  rp_scan_expect(s, "=");
  bool is_batching = rp_bytes_are(keyword, "batching_dims");
  if (is_batching || rp_bytes_are(keyword, "contracting_dims")) {
    const rp_field *sides = rp_ops[RP_OP_DOT_GENERAL].fields + (is_batching ? 0 : 2);
    rp_add_entry(p, &draft->attrs, sides[0].name, rp_parse_attr(p));
    rp_scan_expect(s, "x");
    rp_add_entry(p, &draft->attrs, sides[1].name, rp_parse_attr(p));
  } else if (rp_bytes_are(keyword, "dim_numbers")) {
    rp_parse_convolution_layout(p, &draft->attrs);
  } else if (rp_bytes_are(keyword, "config") && draft->kind->form == RP_FORM_EINSUM) {
    rp_add_entry(p, &draft->attrs, "einsum_config", rp_parse_attr(p));
  } else if (rp_bytes_are(keyword, "format")) {
    parse_float_format(p, draft);
  } else if (rp_bytes_are(keyword, "window")) {
    rp_scan_expect(s, "{");
    for (size_t i = 0; rp_scan_next_item(s, i, "}"); i++) {
      keyword = rp_scan_word(s);
      rp_scan_expect(s, "=");
      parse_keyed_value(p, draft, keyword);
    }
  } else {
    parse_keyed_value(p, draft, keyword);
  }
}

// One operand, clause or piece of punctuation.
static void parse_piece(rp_parser *p, rp_op_draft *draft, char c) {
  rp_scanner *s = &p->s;
  rp_op op = draft->kind->op;
  if (c == '%') {
    rp_parse_operand(p, draft);
  } else if (c == ',' || c == '(' || c == ')') {
    s->at++;
  } else if (rp_is_letter(c)) {
    parse_clause(p, draft);
  } else if (is_shardy(draft) && c == '<') {
    parse_shardy_clause(p, draft, rp_bytes_of("sharding"));
  } else if (is_shardy(draft) && (c == '[' || c == '{')) {
    rp_scan_skip_brackets(s);
  } else if (c == '{') {
    rp_parse_entries(p, &draft->attrs, true);
  } else if (c == '@' && (op == RP_OP_CALL || op == RP_OP_CUSTOM_CALL)) {
    add_symbol(p, draft, rp_ops[op].fields->name);
  } else if (c == '"' && op == RP_OP_COMPOSITE) {
    rp_add_entry(p, &draft->attrs, "name", rp_parse_attr(p));
  } else if (c == '[' && op == RP_OP_SLICE) {
    parse_slice_ranges(p, draft);
  } else if (op == RP_OP_DOT_GENERAL && rp_scan_accept(s, "[")) {
    for (size_t i = 0; rp_scan_next_item(s, i, "]"); i++) rp_parse_operand(p, draft);
  } else if (draft->kind->form == RP_FORM_TUPLE_ELEMENT && rp_scan_accept(s, "[")) {
    add_integer(p, draft, "index", rp_scan_integer(s));
    rp_scan_expect(s, "]");
  } else {
    rp_scan_fail(s, "expected an operand, a clause, or ':' and types");
  }
}

static void parse_regular(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  bool is_barrier = draft->kind->op == RP_OP_OPTIMIZATION_BARRIER;
  if (is_barrier && rp_scan_accept(s, "()")) return;
  while (!rp_scan_accept(s, ":")) parse_piece(p, draft, rp_scan_peek(s));
  if (rp_scan_peek(s) == '(') {
    rp_parse_signature(p, draft);
    return;
  }
  const char *place = s->at;
  rp_type_list types = parse_type_list(p);
  if (rp_scan_accept(s, "->") || rp_scan_accept(s, "to")) {
    rp_check_operand_types(p, draft, types.at, types.count, place);
    draft->results = rp_scan_peek(s) == '(' ? rp_parse_type_group(p) : parse_type_list(p);
  } else if (is_barrier) {
    draft->results = types;
  } else if (types.count > (draft->kind->op == RP_OP_SELECT ? 2 : 1)) {
    s->at = place;
    rp_scan_fail(s, "expected one type, or '(operand types) -> result types'");
  } else if (draft->kind->form != RP_FORM_HINT) {
    RP_PUSH(p->arena, draft->results, types.at[types.count - 1]);
  }
}

// There is no telling where an unknown op's text ends, unless its line ends with a location. Then
// the importer reports it there.
static void skip_unsupported(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  const char *end = memchr(s->at, '\n', (size_t)(s->end - s->at));
  size_t size = (size_t)((end ? end : s->end) - s->at);
  const char *location = memmem(s->at, size, " loc(#", 6);
  if (!location || memchr(location, '{', size - (size_t)(location - s->at)) ||
      draft->named_results > size)
    rp_fail(p->arena, RP_UNIMPLEMENTED, "%s at %s: this op is not supported", draft->kind->name,
            rp_location_text(p->arena, draft->location));
  s->at = location;
  const rp_source_type *unknown = rp_source_unsupported(p->arena, "an unknown op's result");
  while (draft->results.count < draft->named_results) RP_PUSH(p->arena, draft->results, unknown);
}

void rp_parse_pretty(rp_parser *p, rp_op_draft *draft) {
  switch (draft->kind->form) {
  case RP_FORM_UNSUPPORTED: skip_unsupported(p, draft); return;
  case RP_FORM_MODULE: parse_module(p, draft); return;
  case RP_FORM_FUNCTION: parse_function(p, draft); return;
  case RP_FORM_RETURN: parse_return(p, draft); return;
  case RP_FORM_MESH: parse_mesh(p, draft); return;
  case RP_FORM_INLINE:
  case RP_FORM_MANUAL: parse_computation(p, draft); return;
  default: break;
  }
  switch (draft->kind->op) {
  case RP_OP_CONSTANT: parse_constant(p, draft); return;
  case RP_OP_REDUCE: parse_reduce(p, draft); return;
  case RP_OP_WHILE: parse_while(p, draft); return;
  default: parse_regular(p, draft);
  }
}
