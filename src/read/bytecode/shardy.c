// Shardy's attributes. Each becomes the text that MLIR prints for it, so that one parser
// (spmd/annotation.h) serves every format.
#include <inttypes.h>

#include "ir/print.h"
#include "read/bytecode/reader.h"

enum {
  MANUAL_AXES,
  MESH_AXIS,
  MESH,
  SUB_AXIS,
  AXIS,
  DIMENSION,
  SHARDING,
  UNREDUCED_SHARDING = 15,
  ANY_REDUCTION_SHARDING = 17,
  MANUAL_SUB_AXES
};

// Entries are shared, so a small file can describe very much text.
static void put(const rp_cursor *c, rp_text *out, rp_bytes text) {
  enum { FREE_BYTES = 1 << 22, GROWTH_FACTOR = 64 };
  c->file->shardy_bytes += text.size;
  if (c->file->shardy_bytes > FREE_BYTES + GROWTH_FACTOR * c->file->source.size)
    rp_cursor_fail(c, "the shardings stand for too much text");
  rp_append_bytes(out, text.data, text.size);
}

static void put_name(const rp_cursor *c, rp_text *out, rp_bytes name) {
  rp_text quoted = {.arena = out->arena};
  rp_print_string(&quoted, name);
  put(c, out, (rp_bytes){quoted.data, quoted.size});
}

static const rp_attr *part_at(const rp_cursor *c, uint64_t index) {
  const rp_attr *part = rp_attr_at(c, index);
  if (!part || part->kind != RP_ATTR_STRING) rp_cursor_fail(c, "expected a part of a sharding");
  return part;
}

// Returns how many there were. Multiplies `devices`, if it is not null, by their sizes.
static size_t put_parts(rp_cursor *c, rp_text *out, int64_t *devices) {
  size_t count = rp_take_count(c);
  for (size_t i = 0; i < count; i++) {
    const rp_attr *part = part_at(c, rp_take_varint(c));
    rp_append(out, "%s", i ? ", " : "");
    put(c, out, part->text);
    if (devices) *devices = rp_saturating_multiply(*devices, rp_max((int64_t)part->bits, 1));
  }
  return count;
}

static int64_t put_mesh(rp_cursor *c, rp_text *out) {
  int64_t devices = 1;
  rp_append(out, "<[");
  put_parts(c, out, &devices);
  size_t count = rp_take_count(c);
  for (size_t i = 0; i < count; i++)
    rp_append(out, "%s%" PRId64, i ? ", " : "], device_ids=[", rp_take_signed(c));
  rp_append(out, "]>");
  return devices;
}

static void put_dimension(rp_cursor *c, rp_text *out) {
  rp_append(out, "{");
  size_t count = put_parts(c, out, NULL);
  rp_append(out, "%s}", rp_take_byte(c) ? "" : count ? ", ?" : "?");
  bool has_priority;
  uint64_t priority = rp_take_flagged(c, &has_priority);
  if (has_priority) rp_append(out, "p%" PRIu64, priority);
}

static void put_sharding(rp_cursor *c, rp_text *out, uint64_t code) {
  const rp_attr *mesh = part_at(c, rp_take_varint(c));
  rp_text name = {.arena = out->arena};
  if (!mesh->bits) rp_print_name(&name, mesh->text);
  rp_append(out, "<%s", mesh->bits ? "mesh" : "@");
  put(c, out, mesh->bits ? mesh->text : (rp_bytes){name.data, name.size});
  rp_append(out, ", [");
  put_parts(c, out, NULL);
  rp_append(out, "]");
  rp_text replicated = {.arena = out->arena}, unreduced = replicated;
  if (put_parts(c, &replicated, NULL) && replicated.size)
    rp_append(out, ", replicated={%s}", replicated.data);
  if (code != SHARDING && put_parts(c, &unreduced, NULL) && unreduced.size) {
    int64_t reduction = code == ANY_REDUCTION_SHARDING ? rp_take_signed(c) : 0;
    rp_append(out, ", unreduced=%s{%s}",
              !reduction       ? ""
              : reduction == 1 ? "max"
                               : "min",
              unreduced.data);
  }
  rp_append(out, ">");
}

const rp_attr *rp_decode_shardy(rp_cursor *c, uint64_t code) {
  rp_text out = {.arena = c->file->arena};
  int64_t devices = 0;
  switch (code) {
  case MANUAL_AXES:
    rp_append(&out, "{");
    for (size_t i = 0, count = rp_take_count(c); i < count; i++) {
      rp_append(&out, "%s", i ? ", " : "");
      put_name(c, &out, part_at(c, rp_take_varint(c))->text);
    }
    rp_append(&out, "}");
    break;
  case MANUAL_SUB_AXES:
    rp_append(&out, "{");
    put_parts(c, &out, NULL);
    rp_append(&out, "}");
    break;
  case MESH_AXIS:
    put_name(c, &out, rp_string_at(c, rp_take_varint(c)));
    devices = rp_take_signed(c);
    rp_append(&out, "=%" PRId64, devices);
    break;
  case MESH: devices = put_mesh(c, &out); break;
  case SUB_AXIS:
    rp_append(&out, ":(%" PRId64 ")", rp_take_signed(c));
    rp_append(&out, "%" PRId64, rp_take_signed(c));
    break;
  case AXIS: {
    put_name(c, &out, rp_string_at(c, rp_take_varint(c)));
    bool is_part;
    uint64_t index = rp_take_flagged(c, &is_part);
    if (is_part) put(c, &out, part_at(c, index)->text);
    break;
  }
  case DIMENSION: put_dimension(c, &out); break;
  case SHARDING:
  case UNREDUCED_SHARDING:
  case ANY_REDUCTION_SHARDING: put_sharding(c, &out, code); break;
  default: return NULL;
  }
  return rp_new_attr(out.arena, (rp_attr){RP_ATTR_STRING, .bits = (uint64_t)devices,
                                          .text = {out.data, out.size}});
}
