// Replica groups that are given as axes of a mesh, which is StableHLO's own or one of Shardy's.
#include "read/groups.h"
#include "base/exchange.h"
#include "ir/verify.h"
#include "read/import/importer.h"
#include "read/scanner.h"

typedef struct {
  RP_LIST(rp_bytes) names;
  RP_LIST(int64_t) sizes, devices;
} mesh;

static const rp_attr *member(rp_importer *im, const rp_attr *dict, const char *name,
                             rp_attr_kind kind) {
  const rp_attr *attr = rp_attr_find(dict, name);
  RP_IMPORT_REQUIRE(im, attr && attr->kind == kind, "replica_groups lacks a valid %s", name);
  return attr;
}

static int64_t positive_member(rp_importer *im, const rp_attr *dict, const char *name) {
  int64_t value = (int64_t)member(im, dict, name, RP_ATTR_SCALAR)->bits;
  RP_IMPORT_REQUIRE(im, value > 0, "a %s in replica_groups is not positive", name);
  return value;
}

static mesh inline_mesh(rp_importer *im, const rp_attr *attr) {
  mesh m = {0};
  const rp_attr *axes = member(im, attr, "axes", RP_ATTR_LIST);
  for (size_t i = 0; i < axes->count; i++) {
    RP_PUSH(im->arena, m.names, member(im, axes->items[i], "name", RP_ATTR_STRING)->text);
    RP_PUSH(im->arena, m.sizes, positive_member(im, axes->items[i], "size"));
  }
  rp_dims devices =
      rp_import_integers(im, "device_ids", rp_attr_find(attr, "device_ids"), RP_MAX_DEVICES);
  for (size_t i = 0; i < devices.count; i++) RP_PUSH(im->arena, m.devices, devices.at[i]);
  return m;
}

// `<["x"=2, "y"=2], device_ids=[3, 1, 2, 0]>`.
static mesh named_mesh(rp_importer *im, rp_bytes name) {
  const char *symbol = rp_format(im->arena, "@%.*s", RP_SPAN(name));
  const rp_attr *definition = rp_attr_find(im->meshes, symbol + 1);
  RP_IMPORT_REQUIRE(im, definition, "there is no mesh %s", symbol);
  rp_scanner s = rp_scanner_of(im->arena, definition->text, symbol);
  mesh m = {0};
  rp_scan_expect(&s, "<");
  if (rp_scan_accept(&s, "["))
    while (rp_scan_next_item(&s, m.names.count, "]")) {
      RP_PUSH(im->arena, m.names, rp_scan_string(&s));
      rp_scan_expect(&s, "=");
      RP_PUSH(im->arena, m.sizes, rp_scan_integer(&s));
    }
  rp_scan_accept(&s, ",");
  if (!rp_scan_accept(&s, "device_ids")) return m;
  rp_scan_expect(&s, "=");
  rp_scan_expect(&s, "[");
  while (rp_scan_next_item(&s, m.devices.count, "]"))
    RP_PUSH(im->arena, m.devices, rp_scan_integer(&s));
  return m;
}

static rp_group_axis find_axis(rp_importer *im, const mesh *m, const rp_attr *reference) {
  rp_group_axis axis = {0};
  rp_bytes name;
  if (reference->kind == RP_ATTR_STRING) { // Shardy's: `"x"`, or `"x":(2)4`.
    rp_scanner s = rp_scanner_of(im->arena, reference->text, "an axis in replica_groups");
    name = rp_scan_string(&s);
    if (rp_scan_accept(&s, ":")) {
      rp_scan_expect(&s, "(");
      axis.before = rp_scan_integer(&s);
      rp_scan_expect(&s, ")");
      axis.size = rp_scan_integer(&s);
    }
  } else {
    name = member(im, reference, "name", RP_ATTR_STRING)->text;
    const rp_attr *part = rp_attr_find(reference, "sub_axis_info");
    if (part) axis.before = positive_member(im, part, "pre_size");
    if (part) axis.size = positive_member(im, part, "size");
  }
  for (; (size_t)axis.axis < m->names.count; axis.axis++)
    if (rp_bytes_equal(m->names.at[axis.axis], name)) return axis;
  rp_import_fail(im, RP_INVALID_ARGUMENT, "the mesh has no axis \"%.*s\"", RP_SPAN(name));
}

const rp_attr *rp_import_groups(rp_importer *im, const rp_attr *groups) {
  const rp_attr *given = rp_attr_find(groups, "mesh");
  if (!given) return groups;
  mesh m = given->kind == RP_ATTR_STRING ? named_mesh(im, given->text) : inline_mesh(im, given);
  const rp_attr *references = member(im, groups, "axes", RP_ATTR_LIST);
  RP_IMPORT_REQUIRE(im, m.names.count <= RP_MAX_RANK && references->count <= RP_MAX_RANK,
                    "replica_groups has more than %d axes", RP_MAX_RANK);
  rp_group_axis *axes = RP_NEW_ARRAY(im->arena, rp_group_axis, references->count);
  for (size_t i = 0; i < references->count; i++) axes[i] = find_axis(im, &m, references->items[i]);

  rp_dims sizes = {m.sizes.at, m.sizes.count}, listed = {m.devices.at, m.devices.count};
  const rp_dims *in_order = rp_device_iota(im->arena, sizes, (rp_dims){0});
  RP_IMPORT_REQUIRE(im, in_order, "a mesh of the shape %s must have from 1 to %d devices",
                    rp_dims_text(im->arena, sizes), RP_MAX_DEVICES);
  RP_IMPORT_REQUIRE(im, !listed.count || listed.count == in_order->count,
                    "the mesh has %zu devices, but lists %zu", in_order->count, listed.count);
  const rp_attr *matrix =
      rp_mesh_groups(im->arena, sizes, listed.count ? &listed : in_order, axes, references->count);
  RP_IMPORT_REQUIRE(im, matrix, "the axes in replica_groups overlap, or do not divide the mesh's");
  return matrix;
}
