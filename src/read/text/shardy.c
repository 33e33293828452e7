// Shardy's attributes, which stay text for spmd/annotation.h to parse.
#include "read/text/parser.h"

// With a space after each comma, as MLIR prints it.
static rp_attr *text_since(rp_parser *p, const char *start) {
  rp_text text = {.arena = p->arena};
  bool is_quoted = false;
  for (const char *c = start; c < p->s.at; c++) {
    rp_append_bytes(&text, c, 1);
    is_quoted ^= *c == '"';
    if (*c == ',' && !is_quoted && c + 1 < p->s.at && c[1] != ' ') rp_append_bytes(&text, " ", 1);
  }
  return rp_new_attr(p->arena, (rp_attr){RP_ATTR_STRING, .text = {text.data, text.size}});
}

static const rp_attr *parse_bracketed(rp_parser *p) {
  rp_scan_peek(&p->s);
  const char *start = p->s.at;
  rp_scan_skip_brackets(&p->s);
  return text_since(p, start);
}

const rp_attr *rp_parse_mesh(rp_parser *p) {
  rp_scanner *s = &p->s;
  rp_scan_peek(s);
  const char *start = s->at;
  int64_t devices = 1;
  rp_scan_expect(s, "<");
  if (rp_scan_accept(s, "["))
    for (size_t i = 0; rp_scan_next_item(s, i, "]"); i++) {
      rp_scan_string(s);
      rp_scan_expect(s, "=");
      devices = rp_saturating_multiply(devices, rp_max(rp_scan_integer(s), 1));
    }
  s->at = start;
  rp_scan_skip_brackets(s);
  rp_attr *mesh = text_since(p, start);
  mesh->bits = (uint64_t)devices;
  return mesh;
}

const rp_attr *rp_parse_shardy_value(rp_parser *p) {
  static const char *const directions[] = {"NONE", "FORWARD", "BACKWARD", "BOTH"};
  rp_scanner *s = &p->s;
  for (size_t i = 0; i < RP_COUNT_OF(directions); i++)
    if (rp_scan_accept(s, directions[i]))
      return rp_new_attr(p->arena, (rp_attr){RP_ATTR_SCALAR, {RP_I32}, i});
  if (rp_is_digit(rp_scan_peek(s))) return rp_integer_attr(p->arena, rp_scan_integer(s));
  if (!rp_scan_accept(s, "[")) return parse_bracketed(p);
  rp_entries shardings = {0};
  while (rp_scan_next_item(s, shardings.items.count, "]"))
    RP_PUSH(p->arena, shardings.items, parse_bracketed(p));
  return rp_list_of(p, &shardings);
}

const rp_attr *rp_parse_shardy_attr(rp_parser *p, rp_bytes name) {
  rp_scanner *s = &p->s;
  if (rp_bytes_are(name, "sdy.mesh")) return rp_parse_mesh(p);
  if (rp_bytes_are(name, "sdy.sharding")) return parse_bracketed(p);
  if (rp_scan_accept(s, "<axis_ref")) {
    const char *start = s->at;
    rp_scan_string(s);
    while (s->at < s->end && *s->at != '>') s->at++;
    const rp_attr *axis = text_since(p, start);
    rp_scan_expect(s, ">");
    return axis;
  }
  if (!rp_scan_accept(s, "<manual_axes") &&
      !(rp_bytes_are(name, "sdy.sharding_per_value") && rp_scan_accept(s, "<"))) {
    rp_scan_skip_brackets(s);
    return NULL;
  }
  const rp_attr *value = rp_parse_shardy_value(p);
  rp_scan_expect(s, ">");
  return value;
}
