#include "pjrt/xspace.h"

#include <stdlib.h>

#include "base/table.h"
#include "read/protobuf.h"

// Field numbers.
enum { SPACE_PLANES = 1 };
enum { PLANE_ID = 1, PLANE_NAME, PLANE_LINES, PLANE_EVENT_METADATA, PLANE_STAT_METADATA };
enum { LINE_ID = 1, LINE_NAME, LINE_TIMESTAMP_NS, LINE_EVENTS };
enum { EVENT_METADATA_ID = 1, EVENT_OFFSET_PS, EVENT_DURATION_PS, EVENT_STATS };
enum { STAT_METADATA_ID = 1, STAT_INTEGER = 4, STAT_REFERENCE = 7 };
enum { METADATA_ID = 1, METADATA_NAME };
enum { MAP_KEY = 1, MAP_VALUE };

enum { PS_PER_NS = 1000 };

typedef struct {
  rp_arena *arena;
  rp_text out;
  rp_table texts, kinds;
  rp_text event; // Reused, as there are many.
} plane;

static rp_bytes bytes_of(rp_text text) { return (rp_bytes){text.data, text.size}; }

static void put_text(rp_text *out, unsigned number, const char *text) {
  rp_proto_put_bytes(out, number, (rp_bytes){text, strlen(text)});
}

// An entry in one of the plane's two maps of names.
static void put_metadata(plane *p, unsigned map, int64_t id, const char *name) {
  rp_text value = {.arena = p->arena}, entry = {.arena = p->arena};
  rp_proto_put_integer(&value, METADATA_ID, id);
  put_text(&value, METADATA_NAME, name);
  rp_proto_put_integer(&entry, MAP_KEY, id);
  rp_proto_put_bytes(&entry, MAP_VALUE, bytes_of(value));
  rp_proto_put_bytes(&p->out, map, bytes_of(entry));
}

typedef struct {
  const char *text;
  int64_t id;
} known_text;

static bool has_text(const void *item, const void *text) {
  return strcmp(((const known_text *)item)->text, text) == 0;
}

// The names of stats and their values share one map.
static int64_t text_id(plane *p, const char *text) {
  uint64_t hash = rp_hash_bytes(0, text, strlen(text));
  known_text *known = rp_table_find(&p->texts, hash, has_text, text);
  if (known) return known->id;
  known = RP_NEW(p->arena, known_text);
  *known = (known_text){text, (int64_t)p->texts.count + 1};
  rp_table_add(p->arena, &p->texts, hash, known);
  put_metadata(p, PLANE_STAT_METADATA, known->id, text);
  return known->id;
}

static void put_stat(plane *p, rp_text *event, const char *name, unsigned number, int64_t value) {
  rp_text stat = {.arena = p->arena};
  rp_proto_put_integer(&stat, STAT_METADATA_ID, text_id(p, name));
  rp_proto_put_integer(&stat, number, value);
  rp_proto_put_bytes(event, EVENT_STATS, bytes_of(stat));
}

static void put_amount(plane *p, rp_text *event, const char *name, double amount) {
  if (amount > 0 && amount < 0x1p63) put_stat(p, event, name, STAT_INTEGER, (int64_t)amount);
}

// The fields that all the events of one label have in common.
typedef struct {
  const rp_trace_label *label;
  rp_text fields;
} event_kind;

static bool has_label(const void *item, const void *label) {
  return ((const event_kind *)item)->label == label;
}

static const event_kind *kind_of(plane *p, const rp_trace_label *label) {
  uint64_t hash = rp_hash_mix(0, (uintptr_t)label);
  event_kind *kind = rp_table_find(&p->kinds, hash, has_label, label);
  if (kind) return kind;
  kind = RP_NEW(p->arena, event_kind);
  *kind = (event_kind){label, {.arena = p->arena}};
  rp_table_add(p->arena, &p->kinds, hash, kind);
  put_metadata(p, PLANE_EVENT_METADATA, (int64_t)p->kinds.count, label->name);
  rp_proto_put_integer(&kind->fields, EVENT_METADATA_ID, (int64_t)p->kinds.count);
  put_stat(p, &kind->fields, "hlo_module", STAT_REFERENCE, text_id(p, label->program));
  put_stat(p, &kind->fields, "hlo_op", STAT_REFERENCE, text_id(p, label->name));
  if (*label->place) put_stat(p, &kind->fields, "source", STAT_REFERENCE, text_id(p, label->place));
  put_amount(p, &kind->fields, "flops", label->flops);
  put_amount(p, &kind->fields, "bytes_accessed", label->bytes);
  return kind;
}

static void put_line(plane *p, const rp_trace_span *first, const rp_trace_span *end,
                     int64_t epoch_ns) {
  rp_text line = {.arena = p->arena};
  rp_proto_put_integer(&line, LINE_ID, first->thread);
  put_text(&line, LINE_NAME, rp_format(p->arena, "thread %d", first->thread));
  rp_proto_put_integer(&line, LINE_TIMESTAMP_NS, first->start_ns + epoch_ns);
  for (const rp_trace_span *span = first; span < end; span++) {
    p->event.size = 0;
    rp_proto_put_integer(&p->event, EVENT_OFFSET_PS,
                         rp_saturating_multiply(span->start_ns - first->start_ns, PS_PER_NS));
    rp_proto_put_integer(&p->event, EVENT_DURATION_PS,
                         rp_saturating_multiply(span->end_ns - span->start_ns, PS_PER_NS));
    // These go last since they never end in a zero byte, which some clients strip.
    rp_text fields = kind_of(p, span->label)->fields;
    rp_append_bytes(&p->event, fields.data, fields.size);
    rp_proto_put_bytes(&line, LINE_EVENTS, bytes_of(p->event));
  }
  rp_proto_put_bytes(&p->out, PLANE_LINES, bytes_of(line));
}

// Viewers show a plane only if its name begins in one of a few ways.
static rp_bytes write_plane(rp_arena *arena, const rp_trace_span *first, const rp_trace_span *end,
                            int64_t epoch_ns) {
  plane p = {arena, .out = {.arena = arena}, .event = {.arena = arena}};
  rp_proto_put_integer(&p.out, PLANE_ID, first->device);
  put_text(&p.out, PLANE_NAME, rp_format(arena, "/device:CUSTOM:%d (redpoll)", first->device));
  for (const rp_trace_span *next = first; first < end; first = next) {
    while (next < end && next->thread == first->thread) next++;
    put_line(&p, first, next, epoch_ns);
  }
  return bytes_of(p.out);
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

// Of two that start together, the outer one comes first.
static int by_device_thread_and_time(const void *left, const void *right) {
  const rp_trace_span *a = left, *b = right;
  if (a->device != b->device) return compare(a->device, b->device);
  if (a->thread != b->thread) return compare(a->thread, b->thread);
  return a->start_ns != b->start_ns ? compare(a->start_ns, b->start_ns)
                                    : compare(b->end_ns, a->end_ns);
}

rp_bytes rp_write_xspace(rp_arena *arena, const rp_trace *trace, int64_t epoch_ns) {
  rp_text space = {.arena = arena};
  if (!trace->count) return bytes_of(space);
  rp_trace_span *spans = rp_arena_copy(arena, trace->spans, trace->count, sizeof *spans);
  qsort(spans, trace->count, sizeof *spans, by_device_thread_and_time);
  for (const rp_trace_span *first = spans, *next = first, *end = first + trace->count; first < end;
       first = next) {
    while (next < end && next->device == first->device) next++;
    rp_proto_put_bytes(&space, SPACE_PLANES, write_plane(arena, first, next, epoch_ns));
  }
  return bytes_of(space);
}
