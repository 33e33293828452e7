// What the bytecode reader's files share.
#pragma once

#include "read/source.h"

typedef struct rp_bytecode rp_bytecode;

// The unread part of a section or an entry.
typedef struct {
  rp_bytecode *file;
  const uint8_t *at, *end;
} rp_cursor;

typedef enum {
  RP_DIALECT_OTHER,
  RP_DIALECT_BUILTIN,
  RP_DIALECT_VHLO,
  RP_DIALECT_SDY,
  RP_DIALECT_STABLEHLO
} rp_dialect;

// An attribute or a type, which is decoded when it is first needed.
typedef struct {
  const uint8_t *data;
  const void *decoded;
  size_t size;
  uint32_t weight; // How many attributes it holds, with repeats.
  uint16_t height; // How deeply they nest.
  uint8_t dialect;
  uint8_t state;
  bool is_binary;
} rp_bytecode_entry;

struct rp_bytecode {
  rp_arena *arena;
  rp_bytes source;
  uint64_t version;
  rp_bytes *strings;
  rp_bytecode_entry *attrs, *types;
  size_t string_count, attr_count, type_count;
  RP_LIST(rp_cursor) resources;
  const rp_source_op *op; // For errors: the one being read, or null.
  size_t shardy_bytes;    // Of the text that Shardy's attributes have become.
  int nesting;
  bool has_dynamic_types;
};

// Fails with the cursor's offset, and the op being read.
_Noreturn void rp_cursor_fail(const rp_cursor *c, const char *format, ...) RP_PRINTF(2, 3);

static inline size_t rp_cursor_left(const rp_cursor *c) { return (size_t)(c->end - c->at); }
rp_cursor rp_take_bytes(rp_cursor *c, uint64_t size);
uint64_t rp_take_long_varint(rp_cursor *c);

static inline uint64_t rp_take_varint(rp_cursor *c) {
  if (c->at < c->end && *c->at & 1) return *c->at++ >> 1;
  if (rp_cursor_left(c) < 2 || !(*c->at & 2)) return rp_take_long_varint(c);
  c->at += 2;
  return (uint64_t)(c->at[-2] | c->at[-1] << 8) >> 2;
}

// A varint whose lowest bit is a flag.
static inline uint64_t rp_take_flagged(rp_cursor *c, bool *flag) {
  uint64_t value = rp_take_varint(c);
  *flag = value & 1;
  return value >> 1;
}

static inline int64_t rp_take_signed(rp_cursor *c) {
  uint64_t zigzag = rp_take_varint(c);
  return (int64_t)(zigzag >> 1 ^ (0 - (zigzag & 1)));
}

static inline uint8_t rp_take_byte(rp_cursor *c) {
  return c->at < c->end ? *c->at++ : *rp_take_bytes(c, 1).at;
}

static inline size_t rp_checked_index(const rp_cursor *c, const char *what, uint64_t index,
                                      size_t count) {
  if (index >= count)
    rp_cursor_fail(c, "there is no %s number %llu", what, (unsigned long long)index);
  return (size_t)index;
}

// For things that each take at least one of the cursor's bytes.
static inline size_t rp_checked_count(const rp_cursor *c, uint64_t count) {
  if (count > rp_cursor_left(c))
    rp_cursor_fail(c, "%llu items cannot fit in %zu bytes", (unsigned long long)count,
                   rp_cursor_left(c));
  return (size_t)count;
}

static inline size_t rp_take_count(rp_cursor *c) { return rp_checked_count(c, rp_take_varint(c)); }

static inline rp_bytes rp_string_at(const rp_cursor *c, uint64_t index) {
  return c->file->strings[rp_checked_index(c, "string", index, c->file->string_count)];
}

// Skips padding, up to a multiple of `alignment` from the start of the file.
void rp_cursor_align(rp_cursor *c, uint64_t alignment);

// `c` is where the index stood. An attribute that means nothing to us is null, as is an unknown
// location.
const rp_attr *rp_attr_at(const rp_cursor *c, uint64_t index);
const rp_source_type *rp_type_at(const rp_cursor *c, uint64_t index);
const rp_location *rp_location_at(const rp_cursor *c, uint64_t index);

// What follows `code` in one of Shardy's attributes, but for a list of shardings.
const rp_attr *rp_decode_shardy(rp_cursor *c, uint64_t code);

// An op's name, and the names of its properties as the bytecode orders them.
typedef struct {
  const rp_source_kind *kind;
  rp_bytes
      *properties; // Empty for one that we ignore. Those after the last that we use are left out.
  size_t property_count;
} rp_op_schema;

rp_op_schema rp_schema_of(rp_arena *arena, rp_bytes dialect, rp_bytes name);
