// Numbers and tensors.
#include "base/decimal.h"
#include "read/text/parser.h"

static bool is_hex(rp_bytes number) { return memchr(number.data, 'x', number.size); }

static bool is_fractional(rp_bytes number) {
  return !is_hex(number) &&
         (memchr(number.data, '.', number.size) || memchr(number.data, 'e', number.size) ||
          memchr(number.data, 'E', number.size));
}

static _Noreturn void reject_number(rp_scanner *s, rp_bytes number, rp_element element) {
  s->at = number.data;
  rp_scan_fail(s, "%.*s is not a value of %s", RP_SPAN(number), rp_elements[element].name);
}

uint64_t rp_number_bits(rp_scanner *s, rp_bytes number, rp_element element) {
  bool is_negative = number.data[0] == '-', has_prefix = is_hex(number);
  if (rp_is_float(element) && !has_prefix)
    return rp_float_to_bits(element, rp_parse_decimal(number));
  if (is_fractional(number)) reject_number(s, number, element);
  uint64_t magnitude = 0;
  for (size_t i = (size_t)is_negative + (has_prefix ? 2 : 0); i < number.size; i++)
    if (__builtin_mul_overflow(magnitude, has_prefix ? 16 : 10, &magnitude) ||
        __builtin_add_overflow(magnitude, rp_hex_digit(number.data[i]), &magnitude))
      reject_number(s, number, element);
  // MLIR's integers are signless, so i8 takes -128 to 255.
  uint64_t all = rp_integer_to_bits(element, -1);
  if (magnitude > (!is_negative                                ? all
                   : rp_is_signed(element) || element == RP_I1 ? all / 2 + 1
                                                               : 0))
    reject_number(s, number, element);
  return (is_negative ? 0 - magnitude : magnitude) & all;
}

static rp_element parse_real_element(rp_parser *p) {
  rp_scan_peek(&p->s);
  const char *start = p->s.at;
  const rp_source_type *type = rp_parse_type(p);
  if (type->is_element && !rp_is_complex(type->leaves->element)) return type->leaves->element;
  p->s.at = start;
  rp_scan_fail(&p->s, "expected an integer or float type");
}

const rp_attr *rp_parse_scalar(rp_parser *p, bool may_have_type) {
  rp_bytes number = rp_scan_number(&p->s);
  rp_element element = is_fractional(number) ? RP_F64 : RP_I64;
  if (may_have_type && rp_scan_accept(&p->s, ":")) element = parse_real_element(p);
  return rp_new_attr(p->arena,
                     (rp_attr){RP_ATTR_SCALAR, {element}, rp_number_bits(&p->s, number, element)});
}

static void parse_element(rp_scanner *s, rp_element element, rp_text *data) {
  if (rp_is_complex(element)) {
    rp_scan_expect(s, "(");
    parse_element(s, rp_real_element(element), data);
    rp_scan_expect(s, ",");
    parse_element(s, rp_real_element(element), data);
    rp_scan_expect(s, ")");
    return;
  }
  uint64_t bits = element == RP_I1 && rp_scan_accept(s, "true");
  if (!bits && !(element == RP_I1 && rp_scan_accept(s, "false")))
    bits = rp_number_bits(s, rp_scan_number(s), element);
  rp_append_bytes(data, &bits, (size_t)rp_element_bytes(element));
}

static void parse_nested(rp_scanner *s, rp_type type, size_t dimension, rp_text *data) {
  if (dimension == type.shape.count) {
    parse_element(s, type.element, data);
    return;
  }
  rp_scan_expect(s, "[");
  size_t count = 0;
  for (; rp_scan_next_item(s, count, "]"); count++) parse_nested(s, type, dimension + 1, data);
  if ((int64_t)count == type.shape.at[dimension]) return;
  s->at--;
  rp_scan_fail(s, "this list has %zu entries, which does not suit %s", count,
               rp_type_text(s->arena, type));
}

static rp_bytes parse_hex(rp_scanner *s) {
  rp_scan_peek(s);
  const char *start = s->at;
  rp_bytes text = rp_scan_string(s);
  bool is_valid = text.size >= 2 && text.size % 2 == 0 && !memcmp(text.data, "0x", 2);
  size_t size = is_valid ? text.size / 2 - 1 : 0;
  char *bytes = RP_NEW_ARRAY(s->arena, char, size);
  for (size_t i = 0; i < size; i++) {
    int high = rp_hex_digit(text.data[2 * i + 2]), low = rp_hex_digit(text.data[2 * i + 3]);
    is_valid &= high >= 0 && low >= 0;
    bytes[i] = (char)(16 * high + low);
  }
  if (is_valid) return (rp_bytes){bytes, size};
  s->at = start;
  rp_scan_fail(s, "expected bytes in hexadecimal, as in \"0x00FF\"");
}

// False for a type that we do not support, which is an error only if a value has it.
static bool parse_literal_type(rp_parser *p, const rp_source_type **type) {
  rp_scan_expect(&p->s, ":");
  const char *start = p->s.at;
  *type = rp_parse_type(p);
  if ((*type)->unsupported) return false;
  if (rp_is_static_tensor(*type)) return true;
  p->s.at = start;
  rp_scan_fail(&p->s, "expected a tensor type with a static shape");
}

static const rp_attr *packed_at(rp_parser *p, const char *place, rp_type type, rp_bytes packed) {
  const rp_attr *attr = rp_packed_attr(p->arena, type, packed);
  if (attr) return attr;
  p->s.at = place;
  rp_scan_fail(&p->s, "%zu bytes do not make a %s", packed.size, rp_type_text(p->arena, type));
}

const rp_attr *rp_parse_dense(rp_parser *p, const rp_source_type **type) {
  rp_scanner *s = &p->s;
  rp_scan_expect(s, "<");
  const char *elements = s->at--;
  rp_scan_skip_brackets(s);
  if (!parse_literal_type(p, type)) return NULL;
  rp_type tensor = *(*type)->leaves;
  const char *resume = s->at;
  s->at = elements;

  const rp_attr *attr;
  char c = rp_scan_peek(s);
  if (c == '"') {
    attr = packed_at(p, elements, tensor, parse_hex(s));
  } else {
    rp_text data = {.arena = p->arena};
    bool is_empty = rp_type_count(tensor) == 0;
    if (c == '[') parse_nested(s, tensor, 0, &data);
    else if (c != '>' || !is_empty) parse_element(s, tensor.element, &data);
    attr = rp_new_attr(p->arena,
                       (rp_attr){RP_ATTR_TENSOR, tensor,
                                 .literal = {data.size ? data.data : "", c != '[' && !is_empty}});
  }
  rp_scan_expect(s, ">");
  s->at = resume;
  return attr;
}

// Notes where each string stands in the nested dictionaries of `{-# ... #-}`.
static void index_resources(rp_parser *p, const char *closing) {
  rp_scanner *s = &p->s;
  rp_scan_enter(s);
  for (size_t i = 0; rp_scan_next_item(s, i, closing); i++) {
    rp_bytes name = rp_scan_name(s);
    rp_scan_expect(s, ":");
    if (rp_scan_accept(s, "{")) {
      index_resources(p, "}");
    } else {
      rp_binding_of(p->arena, &p->resources, name)->definition = s->at;
      rp_scan_name(s);
    }
  }
  rp_scan_leave(s);
}

static const rp_bytes *find_resource(rp_parser *p, rp_bytes name) {
  rp_scanner *s = &p->s;
  if (!p->has_read_resources) {
    p->has_read_resources = true;
    const char *metadata = s->end - 3;
    while (metadata > s->at && memcmp(metadata, "{-#", 3) != 0) metadata--;
    if (metadata <= s->at) return NULL;
    s->at = metadata + 3;
    index_resources(p, "#-}");
  }
  rp_binding *resource = rp_binding_of(p->arena, &p->resources, name);
  if (resource->definition && !resource->meaning) {
    s->at = resource->definition;
    rp_bytes blob = parse_hex(s);
    resource->meaning = rp_arena_copy(p->arena, &blob, 1, sizeof blob);
  }
  return resource->meaning;
}

const rp_attr *rp_parse_dense_resource(rp_parser *p, const rp_source_type **type) {
  enum { ALIGNMENT_BYTES = 4 }; // A blob starts with its alignment.
  rp_scanner *s = &p->s;
  rp_scan_expect(s, "<");
  const char *place = s->at;
  rp_bytes name = rp_scan_name(s);
  rp_scan_expect(s, ">");
  if (!parse_literal_type(p, type)) return NULL;
  const char *resume = s->at;
  const rp_bytes *blob = find_resource(p, name);
  if (!blob || blob->size < ALIGNMENT_BYTES) {
    s->at = place;
    rp_scan_fail(s, "the file does not hold the data of the resource %.*s", RP_SPAN(name));
  }
  s->at = resume;
  return packed_at(p, place, *(*type)->leaves,
                   (rp_bytes){blob->data + ALIGNMENT_BYTES, blob->size - ALIGNMENT_BYTES});
}

const rp_attr *rp_parse_array(rp_parser *p) {
  rp_scanner *s = &p->s;
  rp_scan_expect(s, "<");
  rp_element element = parse_real_element(p);
  rp_scan_accept(s, ":");
  rp_text data = {.arena = p->arena};
  size_t count = 0;
  for (; rp_scan_next_item(s, count, ">"); count++) parse_element(s, element, &data);
  rp_type type = {element, rp_dims_filled(p->arena, 1, (int64_t)count)};
  return rp_new_attr(p->arena,
                     (rp_attr){RP_ATTR_TENSOR, type, .literal = {count ? data.data : ""}});
}
