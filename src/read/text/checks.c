// The ops of StableHLO's `check` dialect. Each becomes a custom call of its own name, whose
// configuration holds its attributes. `redpoll run` honours those.
#include "read/text/parser.h"

bool rp_is_check(const rp_source_kind *kind) {
  return kind->form == RP_FORM_UNSUPPORTED && !strncmp(kind->name, "check.expect_", 13);
}

// `%a, %b, name = 1 : types {attributes}`, in which a literal may stand for `%b` and the types.
void rp_parse_pretty_check(rp_parser *p, rp_op_draft *draft) {
  rp_scanner *s = &p->s;
  do {
    if (rp_scan_peek(s) == '%') {
      rp_parse_operand(p, draft);
    } else if (rp_scan_accept(s, "dense")) {
      const rp_source_type *type;
      rp_add_entry(p, &draft->attrs, "value", rp_parse_dense(p, &type));
    } else {
      rp_bytes name = rp_scan_word(s);
      rp_scan_expect(s, "=");
      rp_add_entry(p, &draft->attrs, rp_format(p->arena, "%.*s", RP_SPAN(name)),
                   rp_parse_scalar(p, false));
    }
  } while (rp_scan_accept(s, ","));
  if (rp_scan_peek(s) == '{') rp_parse_entries(p, &draft->attrs, false);
  if (rp_scan_accept(s, ":")) {
    do rp_parse_type(p);
    while (rp_scan_accept(s, ","));
  }
  if (rp_scan_peek(s) == '{') rp_parse_entries(p, &draft->attrs, false);
}

void rp_check_to_custom_call(rp_parser *p, rp_op_draft *draft) {
  // The ops' defaults are stricter than the custom calls'.
  rp_attr tolerance = {RP_ATTR_SCALAR, {RP_F64}, rp_float_to_bits(RP_F64, 1e-4)};
  const char *name = draft->kind->name;
  if (strstr(name, "almost") && !rp_attr_find(rp_dict_of(p, &draft->attrs), "tolerance"))
    rp_add_entry(p, &draft->attrs, "tolerance", rp_new_attr(p->arena, tolerance));
  if (strstr(name, "close") && !rp_attr_find(rp_dict_of(p, &draft->attrs), "max_ulp_difference"))
    rp_add_entry(p, &draft->attrs, "max_ulp_difference", rp_integer_attr(p->arena, 1));
  const rp_attr *config = draft->attrs.items.count ? rp_dict_of(p, &draft->attrs) : NULL;
  draft->attrs = (rp_entries){0};
  rp_add_entry(p, &draft->attrs, "call_target_name", rp_string_attr(p->arena, rp_bytes_of(name)));
  rp_add_entry(p, &draft->attrs, "has_side_effect", rp_integer_attr(p->arena, 1));
  rp_add_entry(p, &draft->attrs, "backend_config", config);
  draft->kind = rp_source_kind_of(p->arena, rp_bytes_of(rp_ops[RP_OP_CUSTOM_CALL].name));
}
