#include "spmd/annotation.h"

#include <inttypes.h>

#include "read/protobuf.h"
#include "read/scanner.h"

typedef struct {
  rp_annotation_reader *reader;
  rp_device_grid *grid;
  rp_arena *arena;
  rp_scanner s;
} parser;

static parser parser_of(rp_annotation_reader *reader, const rp_attr *text, const char *place) {
  rp_arena *arena = reader->grid->arena;
  if (!text || text->kind != RP_ATTR_STRING || !text->text.size)
    rp_fail(arena, RP_INVALID_ARGUMENT, "%s: it is missing, or is not a sharding", place);
  return (parser){reader, reader->grid, arena, rp_scanner_of(arena, text->text, place)};
}

// After the opening bracket.
static rp_dims parse_integers(parser *p, const char *closing) {
  RP_LIST(int64_t) list = {0};
  while (rp_scan_next_item(&p->s, list.count, closing))
    RP_PUSH(p->arena, list, rp_scan_integer(&p->s));
  return (rp_dims){list.at, list.count};
}

static int64_t checked_size(parser *p, int64_t size) {
  if (size < 1) rp_scan_fail(&p->s, "a size must be positive");
  return size;
}

static void require_all_partitions(parser *p, int64_t count) {
  if (count != p->grid->partitions)
    rp_scan_fail(&p->s,
                 "this is for %" PRId64 " devices, but the program has %" PRId64 " partitions",
                 count, p->grid->partitions);
}

static rp_dims parse_device_shape(parser *p) {
  rp_scan_expect(&p->s, "[");
  rp_dims shape = parse_integers(p, "]");
  for (size_t d = 0; d < shape.count; d++) checked_size(p, shape.at[d]);
  require_all_partitions(p, rp_dims_product(shape));
  return shape;
}

static int64_t checked_device(parser *p, int64_t id) {
  if (id < 0 || id >= p->grid->partitions)
    rp_scan_fail(&p->s, "there is no device %" PRId64 " among %" PRId64 " partitions", id,
                 p->grid->partitions);
  return id;
}

static const int64_t *inverse_of(parser *p, rp_dims order) {
  rp_dims inverse = rp_dims_filled(p->arena, order.count, -1);
  for (size_t i = 0; i < order.count; i++) {
    if ((uint64_t)order.at[i] >= order.count || inverse.at[order.at[i]] >= 0)
      rp_scan_fail(&p->s, "%s is not a permutation", rp_dims_text(p->arena, order));
    inverse.at[order.at[i]] = (int64_t)i;
  }
  return inverse.at;
}

// `<["x"=2, "y"=2], device_ids=[3, 1, 2, 0]>`.
static void parse_mesh(parser *p, rp_mesh *mesh) {
  rp_scanner *s = &p->s;
  int64_t size = 1;
  rp_scan_expect(s, "<");
  if (rp_scan_accept(s, "["))
    while (rp_scan_next_item(s, mesh->names.count, "]")) {
      rp_mesh_axis named = {rp_scan_string(s)};
      rp_scan_expect(s, "=");
      named.size = checked_size(p, rp_scan_integer(s));
      size = rp_saturating_multiply(size, named.size);
      RP_PUSH(p->arena, mesh->names, named);
    }
  if (size > 1) require_all_partitions(p, size);
  rp_dims ids = rp_dims_range(p->arena, 0, (size_t)size);
  rp_scan_accept(s, ",");
  if (rp_scan_accept(s, "device_ids")) {
    rp_scan_expect(s, "=");
    rp_scan_expect(s, "[");
    ids = parse_integers(p, "]");
    if ((int64_t)ids.count != size) rp_scan_fail(s, "the mesh needs %" PRId64 " device ids", size);
    if (size == 1) mesh->device = checked_device(p, ids.at[0]);
  }
  rp_scan_expect(s, ">");
  if (size > 1) mesh->positions = inverse_of(p, ids);
  for (size_t i = 0; i < mesh->names.count; i++) {
    rp_mesh_axis *named = &mesh->names.at[i];
    named->stride = size /= named->size;
    named->axes = rp_axes_of(p->grid, mesh->positions, named->stride, named->size);
  }
}

// `@name`, or `mesh<...>`.
static const rp_mesh *parse_mesh_reference(parser *p) {
  rp_scanner *s = &p->s;
  rp_attr definition = {RP_ATTR_STRING};
  if (rp_scan_accept(s, "@")) {
    rp_bytes word = rp_scan_name(s);
    const char *name = rp_format(p->arena, "%.*s", RP_SPAN(word));
    const rp_attr *symbol = rp_attr_find(p->reader->symbols, name);
    if (!symbol) rp_scan_fail(s, "there is no mesh @%s", name);
    definition = *symbol;
  } else {
    rp_scan_expect(s, "mesh");
    const char *start = s->at;
    rp_scan_skip_brackets(s);
    definition.text = (rp_bytes){start, (size_t)(s->at - start)};
  }
  for (size_t i = 0; i < p->reader->meshes.count; i++)
    if (rp_bytes_equal(p->reader->meshes.at[i]->text, definition.text))
      return p->reader->meshes.at[i];
  rp_mesh *mesh = RP_NEW(p->arena, rp_mesh);
  *mesh = (rp_mesh){definition.text, .device = -1};
  parser inner = parser_of(p->reader, &definition, s->file_name);
  parse_mesh(&inner, mesh);
  RP_PUSH(p->arena, p->reader->meshes, mesh);
  return mesh;
}

// `"x"`, or the sub-axis `"x":(2)4`.
static rp_axes parse_axis(parser *p, const rp_mesh *mesh) {
  rp_scanner *s = &p->s;
  rp_bytes name = rp_scan_string(s);
  size_t i = 0;
  while (i < mesh->names.count && !rp_bytes_equal(mesh->names.at[i].name, name)) i++;
  if (i == mesh->names.count) rp_scan_fail(s, "the mesh has no axis \"%.*s\"", RP_SPAN(name));
  const rp_mesh_axis *named = &mesh->names.at[i];
  if (!rp_scan_accept(s, ":")) return named->axes;
  rp_scan_expect(s, "(");
  int64_t before = checked_size(p, rp_scan_integer(s));
  rp_scan_expect(s, ")");
  int64_t size = checked_size(p, rp_scan_integer(s)), both = rp_saturating_multiply(before, size);
  if (named->size % both) rp_scan_fail(s, "the sub-axis does not divide its axis");
  return rp_axes_of(p->grid, mesh->positions, named->stride * (named->size / both), size);
}

static rp_axes checked_join(parser *p, rp_axes taken, rp_axes more) {
  if (rp_axes_independent(p->grid, more, taken).count < more.count)
    rp_scan_fail(&p->s, "an axis is used twice");
  return rp_axes_join(p->arena, taken, more);
}

// `{"x", "y", ?}`. `is_open` may be null.
static rp_axes parse_axes(parser *p, const rp_mesh *mesh, bool *is_open) {
  rp_axes axes = {0};
  rp_scan_expect(&p->s, "{");
  for (size_t i = 0; rp_scan_next_item(&p->s, i, "}"); i++) {
    if (is_open && rp_scan_accept(&p->s, "?")) *is_open = true;
    else axes = checked_join(p, axes, parse_axis(p, mesh));
  }
  return axes;
}

static void require_rank(parser *p, const rp_annotation *made, size_t rank) {
  if (rank != made->sharding.rank)
    rp_scan_fail(&p->s, "this is for a tensor of rank %zu, not %zu", rank, made->sharding.rank);
}

static rp_reduction parse_reduction(rp_scanner *s) {
  if (rp_scan_accept(s, "max")) return RP_REDUCTION_MAX;
  if (rp_scan_accept(s, "min")) return RP_REDUCTION_MIN;
  rp_scan_accept(s, "sum");
  return RP_REDUCTION_SUM;
}

// `<@mesh, [{"x"}, {?}p1], replicated={"y"}, unreduced=max{"z"}>`.
static void parse_shardy(parser *p, rp_annotation *made) {
  rp_scanner *s = &p->s;
  rp_scan_expect(s, "<");
  made->mesh = parse_mesh_reference(p);
  made->device = made->mesh->device;
  rp_scan_expect(s, ",");
  rp_scan_expect(s, "[");
  rp_axes taken = {0};
  size_t rank = 0;
  for (; rp_scan_next_item(s, rank, "]"); rank++) {
    bool is_open = false;
    rp_axes axes = parse_axes(p, made->mesh, &is_open);
    taken = checked_join(p, taken, axes);
    if (rp_scan_peek(s) == 'p') rp_scan_word(s); // A priority.
    if (rank >= made->sharding.rank) continue;
    made->sharding.dims[rank] = axes;
    made->is_open[rank] = is_open;
  }
  if (taken.count || (rank && made->sharding.rank)) require_rank(p, made, rank);
  while (rp_scan_accept(s, ",")) {
    bool is_unreduced = rp_scan_accept(s, "unreduced");
    if (!is_unreduced) rp_scan_expect(s, "replicated");
    rp_scan_expect(s, "=");
    if (is_unreduced) made->sharding.reduction = parse_reduction(s);
    rp_axes axes = parse_axes(p, made->mesh, NULL);
    taken = checked_join(p, taken, axes);
    *(is_unreduced ? &made->sharding.unreduced : &made->replicated) = axes;
  }
  rp_scan_expect(s, ">");
}

// `<=[2,4]T(1,0)`, or a list.
static rp_dims parse_tile_order(parser *p) {
  rp_scanner *s = &p->s;
  if (!rp_scan_accept(s, "<=")) {
    RP_LIST(int64_t) ids = {0};
    do RP_PUSH(p->arena, ids, rp_scan_integer(s));
    while (rp_scan_accept(s, ","));
    require_all_partitions(p, (int64_t)ids.count);
    return (rp_dims){ids.at, ids.count};
  }
  rp_dims shape = parse_device_shape(p);
  rp_dims order =
      rp_scan_accept(s, "T(") ? parse_integers(p, ")") : rp_dims_range(p->arena, 0, shape.count);
  if (order.count != shape.count) rp_scan_fail(s, "the permutation has the wrong length");
  inverse_of(p, order);
  rp_dims strides = rp_dims_pick(p->arena, rp_dims_strides(p->arena, shape), order);
  rp_dims ids = rp_dims_new(p->arena, (size_t)p->grid->partitions);
  shape = rp_dims_pick(p->arena, shape, order);
  int64_t *index = rp_dims_new(p->arena, shape.count).at;
  for (size_t i = 0; i < ids.count; i++, rp_dims_advance(shape, index))
    for (size_t d = 0; d < shape.count; d++) ids.at[i] += index[d] * strides.at[d];
  return ids;
}

static void note_tile_dimension(parser *p, rp_axes axes) {
  rp_mesh *tiled = &p->reader->tiled;
  for (size_t i = 0; i < tiled->names.count; i++)
    if (rp_axes_equal(tiled->names.at[i].axes, axes)) return;
  RP_PUSH(p->arena, tiled->names, (rp_mesh_axis){.axes = axes});
}

// What follows `devices=`.
static void parse_tiles(parser *p, rp_annotation *made) {
  rp_scanner *s = &p->s;
  rp_dims tiles = parse_device_shape(p), strides = rp_dims_strides(p->arena, tiles);
  const int64_t *positions = inverse_of(p, parse_tile_order(p));
  RP_LIST(rp_bytes) last = {0};
  if (rp_scan_accept(s, "last_tile_dim_replicate")) {
    RP_PUSH(p->arena, last, rp_bytes_of("replicated"));
  } else if (rp_scan_accept(s, "last_tile_dims={")) {
    while (rp_scan_next_item(s, last.count, "}")) RP_PUSH(p->arena, last, rp_scan_word(s));
  }
  if (last.count > tiles.count) rp_scan_fail(s, "there are too few tile dimensions");
  size_t rank = tiles.count - last.count;
  require_rank(p, made, rank);
  for (size_t d = 0; d < tiles.count; d++) {
    rp_axes axes = rp_axes_of(p->grid, positions, strides.at[d], tiles.at[d]);
    note_tile_dimension(p, axes);
    if (d < rank) {
      made->sharding.dims[d] = axes;
    } else if (rp_bytes_are(last.at[d - rank], "manual")) {
      made->is_manual = true;
      made->manual = rp_axes_join(p->arena, made->manual, axes);
    } else if (rp_bytes_are(last.at[d - rank], "unreduced")) {
      made->sharding.unreduced = rp_axes_join(p->arena, made->sharding.unreduced, axes);
    } else if (!rp_bytes_are(last.at[d - rank], "replicated")) {
      rp_scan_fail(s, "a tile dimension cannot be \"%.*s\"", RP_SPAN(last.at[d - rank]));
    }
  }
}

static rp_axes all_partitions(parser *p) {
  int64_t count = p->grid->partitions;
  return rp_axes_of(p->grid, rp_dims_range(p->arena, 0, (size_t)count).at, 1, count);
}

// Of a tuple's shardings, this reads the first. Metadata may follow.
static void parse_hlo(parser *p, rp_annotation *made) {
  rp_scanner *s = &p->s;
  while (rp_scan_accept(s, "{")) continue;
  if (rp_scan_accept(s, "devices=")) {
    parse_tiles(p, made);
  } else if (rp_scan_accept(s, "maximal")) {
    rp_scan_expect(s, "device=");
    made->device = checked_device(p, rp_scan_integer(s));
  } else if (rp_scan_accept(s, "manual")) {
    made->is_manual = true;
    made->manual = all_partitions(p);
  } else if (rp_scan_accept(s, "unreduced")) {
    made->sharding.unreduced = all_partitions(p);
  } else if (rp_scan_accept(s, "unknown")) {
    for (size_t d = 0; d < made->sharding.rank; d++) made->is_open[d] = true;
  } else if (!rp_scan_accept(s, "}")) {
    rp_scan_expect(s, "replicated");
  }
}

rp_annotation *rp_read_annotation(rp_annotation_reader *reader, const rp_attr *text, size_t rank,
                                  const char *place) {
  parser p = parser_of(reader, text, place);
  rp_annotation *made = RP_NEW(p.arena, rp_annotation);
  *made = (rp_annotation){rp_replicated(p.arena, rank), RP_NEW_ARRAY(p.arena, bool, rank),
                          .device = -1};
  if (rp_scan_peek(&p.s) == '{') parse_hlo(&p, made);
  else parse_shardy(&p, made);
  return made;
}

rp_axes rp_read_axis_names(rp_annotation_reader *reader, const rp_mesh *mesh, const rp_attr *text,
                           const char *place) {
  parser p = parser_of(reader, text, place);
  return parse_axes(&p, mesh, NULL);
}

void rp_read_unspecified_dims(rp_annotation_reader *reader, const rp_attr *config,
                              rp_annotation *annotation, const char *place) {
  parser p = parser_of(reader, config, place);
  if (!rp_scan_accept(&p.s, "unspecified_dims=[")) return;
  rp_dims dims = parse_integers(&p, "]");
  for (size_t d = 0; d < annotation->sharding.rank; d++)
    annotation->is_open[d] = rp_dims_has(dims, (int64_t)d);
}

const rp_attr *rp_sharding_text(const rp_attr *attributes) {
  const rp_attr *text = rp_attr_find(attributes, "sdy.sharding");
  if (text && text->kind == RP_ATTR_LIST) text = text->count ? text->items[0] : NULL;
  if (!text) text = rp_attr_find(attributes, "mhlo.sharding");
  return text && text->text.size ? text : NULL;
}

// Tile dimensions overlap, so the first that fits may not lead to the longest prefix.
static size_t named_count(const rp_mesh *mesh, rp_axes axes) {
  uint64_t ends = 1; // Bit n: the first n axes are whole ones. Each at least doubles the devices.
  size_t longest = 0;
  for (size_t count = 0; count <= axes.count; count++) {
    if (!(ends >> count & 1)) continue;
    longest = count;
    for (size_t i = 0; i < mesh->names.count; i++)
      if (rp_axes_start(rp_axes_after(axes, count), mesh->names.at[i].axes))
        ends |= UINT64_C(1) << (count + mesh->names.at[i].axes.count);
  }
  return longest;
}

rp_axes rp_named_prefix(const rp_annotation_reader *reader, rp_axes axes) {
  int64_t most = (int64_t)named_count(&reader->tiled, axes);
  for (size_t i = 0; i < reader->meshes.count; i++)
    most = rp_max(most, (int64_t)named_count(reader->meshes.at[i], axes));
  return rp_axes_first(axes, (size_t)most);
}

typedef struct {
  RP_LIST(int64_t) counts; // The tensor's dimensions, then the unreduced one and the replicas.
  rp_dims ids;
  bool has_unreduced, has_replicas, is_all_unreduced;
} tiling;

static tiling tiling_of(const rp_device_grid *grid, rp_sharding sharding) {
  rp_arena *arena = grid->arena;
  rp_axes all = rp_sharding_axes(arena, sharding);
  int64_t replicas = grid->partitions / rp_axes_size(all);
  tiling t = {.ids = rp_group_partitions(grid, (rp_axes){0}, all),
              .has_unreduced = sharding.unreduced.count > 0,
              .has_replicas = replicas > 1,
              .is_all_unreduced = rp_axes_size(sharding.unreduced) == grid->partitions};
  for (size_t d = 0; d < sharding.rank; d++)
    RP_PUSH(arena, t.counts, rp_axes_size(sharding.dims[d]));
  if (t.has_unreduced) RP_PUSH(arena, t.counts, rp_axes_size(sharding.unreduced));
  if (t.has_replicas) RP_PUSH(arena, t.counts, replicas);
  return t;
}

// An OpSharding has no field for it, so XLA keeps it in the metadata.
static void put_reduction(rp_text *out, rp_reduction reduction) {
  enum { METADATA = 7, OP_TYPE = 1, OP_NAME = 2 };
  rp_text entry = {.arena = out->arena};
  rp_proto_put_bytes(&entry, OP_TYPE, rp_bytes_of("sdy::reduction_op"));
  rp_proto_put_bytes(&entry, OP_NAME, rp_bytes_of(reduction == RP_REDUCTION_MAX ? "MAX" : "MIN"));
  rp_proto_put_bytes(out, METADATA, (rp_bytes){entry.data, entry.size});
}

rp_bytes rp_write_op_sharding(const rp_device_grid *grid, rp_sharding sharding) {
  enum { TYPE = 1, TILE_COUNTS = 3, DEVICES = 4, REPLICATES_LAST = 6, LAST_TYPES = 8 };
  enum { REPLICATED = 0, TILED = 3, UNREDUCED = 6 };
  rp_text out = {.arena = grid->arena};
  tiling t = tiling_of(grid, sharding);
  int type = rp_is_replicated(sharding) ? REPLICATED : t.is_all_unreduced ? UNREDUCED : TILED;
  rp_proto_put_integer(&out, TYPE, type);
  if (type == TILED) {
    for (size_t i = 0; i < t.counts.count; i++)
      rp_proto_put_integer(&out, TILE_COUNTS, t.counts.at[i]);
    for (size_t i = 0; i < t.ids.count; i++) rp_proto_put_integer(&out, DEVICES, t.ids.at[i]);
    if (t.has_unreduced) rp_proto_put_integer(&out, LAST_TYPES, UNREDUCED);
    if (t.has_unreduced && t.has_replicas) rp_proto_put_integer(&out, LAST_TYPES, REPLICATED);
    else if (t.has_replicas) rp_proto_put_integer(&out, REPLICATES_LAST, true);
  }
  if (t.has_unreduced && sharding.reduction != RP_REDUCTION_SUM)
    put_reduction(&out, sharding.reduction);
  return (rp_bytes){out.data, out.size};
}

static void append_integers(rp_text *out, const int64_t *at, size_t count) {
  for (size_t i = 0; i < count; i++) rp_append(out, "%s%" PRId64, i ? "," : "", at[i]);
}

const char *rp_write_sharding_text(const rp_device_grid *grid, rp_sharding sharding) {
  if (rp_is_replicated(sharding)) return "{replicated}";
  tiling t = tiling_of(grid, sharding);
  if (t.is_all_unreduced) return "{unreduced}";
  rp_text out = {.arena = grid->arena};
  rp_append(&out, "{devices=[");
  append_integers(&out, t.counts.at, t.counts.count);
  rp_append(&out, "]");
  append_integers(&out, t.ids.at, t.ids.count);
  if (t.has_unreduced)
    rp_append(&out, " last_tile_dims={unreduced%s}", t.has_replicas ? ", replicated" : "");
  else if (t.has_replicas) rp_append(&out, " last_tile_dim_replicate");
  rp_append(&out, "}");
  return out.data;
}
