// A program as its file has it: what each format's reader makes, and read/import/import.h takes.
//
// Unlike tensor IR it has tuples, unknown sizes, attributes by name and ops that we do not support.
// Readers resolve names and bound nesting; they check no types. All of it lives in the arena.
#pragma once

#include "ir/ir.h"

// In a shape. An unranked tensor has RP_UNKNOWN_RANK as its only size.
enum { RP_UNKNOWN_SIZE = -1, RP_UNKNOWN_RANK = -2 };

// For attributes, types and locations.
enum { RP_MAX_NESTING = 256 };

typedef struct rp_source_type {
  const rp_type *leaves; // One, but for a tuple.
  size_t leaf_count;
  const struct rp_source_type **items; // A tuple's.
  size_t item_count;
  bool is_tuple;
  bool is_element;         // Not a tensor: `leaves` holds the scalar type of that element.
  bool is_dynamic;         // Some size is unknown.
  const char *unsupported; // What it is, if we have no such type. Then there are no leaves.
} rp_source_type;

const rp_source_type *rp_source_element(rp_arena *arena, rp_element element);
const rp_source_type *rp_source_tensor(rp_arena *arena, rp_dims shape,
                                       const rp_source_type *element);
const rp_source_type *rp_source_complex(rp_arena *arena, const rp_source_type *part);
const rp_source_type *rp_source_tuple(rp_arena *arena, const rp_source_type **items, size_t count);
const rp_source_type *rp_source_unsupported(rp_arena *arena, const char *what);
// By MLIR's name, such as "ui8" or "index".
const rp_source_type *rp_source_named_element(rp_arena *arena, rp_bytes name);

static inline bool rp_is_static_tensor(const rp_source_type *type) {
  return type->leaf_count == 1 && !type->is_tuple && !type->is_element && !type->is_dynamic &&
         type->leaves->element != RP_TOKEN;
}

// What the importer does with an op.
typedef enum {
  RP_FORM_UNSUPPORTED,
  RP_FORM_PLAIN, // It is `op`.
  RP_FORM_MODULE,
  RP_FORM_FUNCTION,
  RP_FORM_RETURN,
  RP_FORM_MESH,
  RP_FORM_HINT,
  RP_FORM_IDENTITY,
  RP_FORM_INLINE,
  RP_FORM_MANUAL,
  RP_FORM_CONSTRAINT,
  RP_FORM_BARRIER,
  RP_FORM_COLLECTIVE, // Shardy's: to the whole value, a constraint.
  RP_FORM_REPLICA_SUM,
  RP_FORM_FEED,
  RP_FORM_TUPLE,
  RP_FORM_TUPLE_ELEMENT,
  RP_FORM_GET_SIZE,
  RP_FORM_SET_SIZE,
  RP_FORM_DYNAMIC,      // `op`, with operands in place of some attributes.
  RP_FORM_BROADCASTING, // `op`, on operands that are first broadcast to one shape.
  RP_FORM_CONSTANT_LIKE,
  RP_FORM_CONJUGATE,
  RP_FORM_IS_INFINITE,
  RP_FORM_EINSUM, // Sums, `op` and a transpose.
  RP_FORM_INDEX_SELECT,
  RP_FORM_HIGH_PRODUCT,
  RP_FORM_RAGGED_DOT,
} rp_form;

typedef struct {
  const char *name;
  rp_form form;
  rp_op op;
} rp_source_kind;

// The ops that tensor IR lacks, or has under another name. Ends with a null name.
extern const rp_source_kind rp_other_kinds[];

// `name` has its dialect, and no version.
const rp_source_kind *rp_source_kind_of(rp_arena *arena, rp_bytes name);

typedef struct {
  const rp_source_type *type;
  rp_values leaves; // Belongs to the importer.
} rp_source_value;

typedef struct {
  rp_source_value *parameters;
  size_t parameter_count;
  struct rp_source_op *first;
} rp_source_region;

typedef struct rp_source_op {
  struct rp_source_op *next;
  const rp_source_kind *kind;
  const rp_location *location;
  rp_source_value **operands, *results;
  rp_source_region *regions;
  size_t operand_count, result_count, region_count;
  // Dictionaries or null, under VHLO's names. An enum is its name or its number, and a sharding or
  // a mesh is its text. A mesh also has the number of its devices in `bits`.
  const rp_attr *properties, *attributes;
} rp_source_op;

typedef struct {
  rp_source_region top; // Holds a module, or else what a module would.
  bool has_dynamic_types;
} rp_source_program;

static inline const rp_attr *rp_source_attr(const rp_source_op *op, const char *name) {
  const rp_attr *attr = rp_attr_find(op->properties, name);
  return attr ? attr : rp_attr_find(op->attributes, name);
}

rp_attr *rp_new_attr(rp_arena *arena, rp_attr attr);
const rp_attr *rp_integer_attr(rp_arena *arena, int64_t value);
const rp_attr *rp_string_attr(rp_arena *arena, rp_bytes text);
const rp_attr *rp_dims_attr(rp_arena *arena, rp_dims dims);

// Elements as MLIR packs them, for a static tensor. Null if their size does not suit the type.
const rp_attr *rp_packed_attr(rp_arena *arena, rp_type type, rp_bytes packed);

// `first`, with what it lacks taken from `second`. A library's line gives way to a user's. Either
// may be null.
const rp_location *rp_merge_locations(rp_arena *arena, const rp_location *first,
                                      const rp_location *second);
