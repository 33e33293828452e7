#include "read/numpy/npy.h"

#include <inttypes.h>

#include "ir/verify.h"
#include "read/scanner.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, HEADER_ALIGNMENT = 64 };

static const struct {
  const char *code;
  rp_element element;
} dtypes[] = {
    {"b1", RP_I1},  {"i1", RP_I8},  {"i2", RP_I16}, {"i4", RP_I32},   {"i8", RP_I64},
    {"u1", RP_U8},  {"u2", RP_U16}, {"u4", RP_U32}, {"u8", RP_U64},   {"f2", RP_F16},
    {"f4", RP_F32}, {"f8", RP_F64}, {"c8", RP_C64}, {"c16", RP_C128},
};

static const char *code_of(rp_element element) {
  for (size_t i = 0; i < RP_COUNT_OF(dtypes); i++)
    if (dtypes[i].element == element) return dtypes[i].code;
  return NULL;
}

static rp_element carrier_of(rp_element element) {
  return code_of(element) ? element : rp_element_bytes(element) == 2 ? RP_U16 : RP_U8;
}

bool rp_array_holds(rp_array array, rp_element element) {
  return array.type.element == carrier_of(element) && !(array.is_raw && code_of(element));
}

bool rp_is_npy(rp_bytes content) {
  return content.size >= MAGIC_BYTES && !memcmp(content.data, MAGIC, MAGIC_BYTES);
}

typedef struct {
  rp_array array;
  bool is_big_endian, is_column_major;
} header;

static rp_bytes scan_quoted(rp_scanner *s) {
  if (rp_scan_peek(s) == '"') return rp_scan_string(s);
  rp_scan_expect(s, "'");
  const char *start = s->at;
  while (s->at < s->end && *s->at != '\'') s->at++;
  rp_bytes text = {start, (size_t)(s->at - start)};
  rp_scan_expect(s, "'");
  return text;
}

static void scan_dtype(rp_scanner *s, header *h) {
  if (rp_scan_peek(s) == '[') rp_scan_fail(s, "arrays of records are not supported");
  const char *start = s->at;
  rp_bytes code = scan_quoted(s);
  if (code.size && !rp_is_letter(code.data[0])) {
    h->is_big_endian = code.data[0] == '>';
    code = (rp_bytes){code.data + 1, code.size - 1};
  }
  h->array.is_raw =
      rp_bytes_are(code, "V1") || rp_bytes_are(code, "f1") || rp_bytes_are(code, "V2");
  if (h->array.is_raw) code = rp_bytes_of(code.data[1] == '1' ? "u1" : "u2");
  for (size_t i = 0; i < RP_COUNT_OF(dtypes); i++) {
    h->array.type.element = dtypes[i].element;
    if (rp_bytes_are(code, dtypes[i].code)) return;
  }
  s->at = start;
  rp_scan_fail(s, "this dtype is not a type of number that programs have");
}

static rp_dims scan_shape(rp_scanner *s) {
  RP_LIST(int64_t) shape = {0};
  rp_scan_expect(s, "(");
  while (!rp_scan_accept(s, ")")) {
    RP_PUSH(s->arena, shape, rp_scan_integer(s));
    rp_scan_accept(s, "L"); // From Python 2.
    if (rp_scan_peek(s) != ')') rp_scan_expect(s, ",");
  }
  return (rp_dims){shape.at, shape.count};
}

static header scan_header(rp_scanner *s) {
  enum { DTYPE = 1, ORDER = 2, SHAPE = 4 };
  header h = {0};
  int seen = 0;
  rp_scan_expect(s, "{");
  for (; !rp_scan_accept(s, "}"); rp_scan_accept(s, ",")) {
    rp_bytes key = scan_quoted(s);
    rp_scan_expect(s, ":");
    if (rp_bytes_are(key, "descr")) {
      scan_dtype(s, &h);
      seen |= DTYPE;
    } else if (rp_bytes_are(key, "shape")) {
      h.array.type.shape = scan_shape(s);
      seen |= SHAPE;
    } else if (rp_bytes_are(key, "fortran_order")) {
      h.is_column_major = rp_scan_accept(s, "True");
      if (!h.is_column_major) rp_scan_expect(s, "False");
      seen |= ORDER;
    } else {
      rp_scan_fail(s, "the header has an unknown key");
    }
  }
  if (seen != (DTYPE | ORDER | SHAPE)) rp_scan_fail(s, "the header lacks a key");
  const char *defect = rp_type_defect(h.array.type);
  if (defect) rp_scan_fail(s, "the shape is impossible: %s", defect);
  return h;
}

static const void *normalized(rp_arena *arena, const header *h, const char *from) {
  rp_type type = h->array.type;
  if ((!h->is_big_endian && !h->is_column_major) || !rp_type_count(type)) return from;
  int size = rp_element_bytes(type.element);
  int flip = h->is_big_endian ? rp_element_bytes(rp_real_element(type.element)) - 1 : 0;
  rp_dims strides = rp_dims_strides(arena, type.shape), index = rp_dims_new(arena, strides.count);
  for (size_t d = 0; h->is_column_major && d < strides.count; d++)
    strides.at[d] = d ? strides.at[d - 1] * type.shape.at[d - 1] : 1;
  char *data = rp_arena_reserve(arena, (size_t)rp_type_bytes(type), 1), *next = data;
  do {
    int64_t offset = 0;
    for (size_t d = 0; d < index.count; d++) offset += index.at[d] * strides.at[d];
    for (int byte = 0; byte < size; byte++) *next++ = from[offset * size + (byte ^ flip)];
  } while (rp_dims_advance(type.shape, index.at));
  return data;
}

rp_array rp_read_npy(rp_arena *arena, rp_bytes content, const char *name) {
  if (!rp_is_npy(content)) rp_fail(arena, RP_INVALID_ARGUMENT, "%s is not a NumPy file", name);
  int version = content.size > MAGIC_BYTES ? (uint8_t)content.data[MAGIC_BYTES] : 1;
  if (version < 1 || version > 3)
    rp_fail(arena, RP_UNIMPLEMENTED, "%s has version %d of NumPy's format", name, version);
  size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes, length = 0;
  if (content.size >= start) memcpy(&length, content.data + MAGIC_BYTES + 2, length_bytes);
  if (content.size < start + length) rp_fail(arena, RP_INVALID_ARGUMENT, "%s is truncated", name);

  rp_scanner s = rp_scanner_of(arena, (rp_bytes){content.data + start, length}, name);
  header h = scan_header(&s);
  size_t size = content.size - start - length;
  if (size != (size_t)rp_type_bytes(h.array.type))
    rp_fail(arena, RP_INVALID_ARGUMENT, "%s has %zu bytes of data, but a %s takes %" PRId64, name,
            size, rp_type_text(arena, h.array.type), rp_type_bytes(h.array.type));
  h.array.data = normalized(arena, &h, content.data + start + length);
  return h.array;
}

rp_bytes rp_npy_header(rp_arena *arena, rp_type type) {
  if (type.element == RP_TOKEN) type = (rp_type){RP_I1, rp_dims_new(arena, 1)};
  rp_text dict = {.arena = arena}, out = {.arena = arena};
  rp_append(&dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
            rp_element_bytes(type.element) == 1 ? '|' : '<', code_of(carrier_of(type.element)));
  for (size_t d = 0; d < type.shape.count; d++) rp_append(&dict, "%" PRId64 ",", type.shape.at[d]);
  rp_append(&dict, ")}");
  int start = MAGIC_BYTES + 4;
  uint16_t length =
      (uint16_t)(rp_round_up(start + (int64_t)dict.size + 1, HEADER_ALIGNMENT) - start);
  rp_append_bytes(&out, MAGIC "\1\0", MAGIC_BYTES + 2);
  rp_append_bytes(&out, &length, sizeof length);
  rp_append(&out, "%-*s\n", length - 1, dict.data);
  return (rp_bytes){out.data, out.size};
}
