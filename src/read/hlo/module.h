// An HLO module as both of its formats have it. Everything is defined before its uses.
#pragma once

#include "read/groups.h"
#include "read/text/parser.h"

typedef struct {
  rp_dims minor_to_major; // Empty for row-major.
  bool is_tiled;
} rp_hlo_layout;

typedef struct {
  const rp_source_type *type;
  const rp_hlo_layout *layouts; // By leaf.
} rp_hlo_shape;

typedef RP_LIST(rp_hlo_shape) rp_hlo_shapes;

typedef struct rp_hlo_instruction {
  rp_bytes name, opcode;
  rp_hlo_shape shape;
  RP_LIST(struct rp_hlo_instruction *) operands;
  // As in the protocol buffer: a loop's body comes before its condition.
  RP_LIST(struct rp_hlo_computation *) callees;
  // Under StableHLO's names where it has them. A constant's "value" is a list of its leaves.
  rp_entries attrs;
  rp_location location;
  int64_t frame; // The stack frame's id, or 0.
  int64_t parameter_number;
  rp_source_value *value; // Belongs to the translation.
} rp_hlo_instruction;

typedef struct rp_hlo_computation {
  rp_bytes name;
  RP_LIST(rp_hlo_instruction *) instructions;
  rp_hlo_instruction *root;
  size_t uses;
  rp_bytes symbol; // Belongs to the translation.
} rp_hlo_computation;

typedef struct {
  int64_t file, line, column;
} rp_hlo_place;

typedef struct {
  rp_arena *arena;
  rp_bytes name;
  rp_hlo_computation *entry;
  int64_t replicas, partitions; // 0 if not given.
  bool is_scheduled, is_partitioned;
  rp_entries attrs;         // The frontend attributes that matter.
  RP_LIST(int64_t) donated; // Numbers of parameters.
  // The ids in these tables count from 1.
  RP_LIST(rp_bytes) files;
  RP_LIST(rp_hlo_place) places;
  RP_LIST(int64_t) frames; // The place of each.
} rp_hlo_module;

// RP_ELEMENT_COUNT if we have no such type.
rp_element rp_hlo_named_element(rp_bytes name);
rp_element rp_hlo_numbered_element(int64_t number);

// `element` may be RP_ELEMENT_COUNT, and a size negative. The shape is then unsupported.
rp_hlo_shape rp_hlo_array(rp_arena *arena, rp_element element, rp_dims sizes, rp_hlo_layout layout);
rp_hlo_shape rp_hlo_tuple(rp_arena *arena, rp_hlo_shapes items);
bool rp_hlo_same_leaves(const rp_source_type *a, const rp_source_type *b);
// The dimensions of a leaf, from major to minor.
rp_dims rp_hlo_memory_order(rp_arena *arena, rp_hlo_shape shape, size_t leaf);
// StableHLO's list of minor-to-major tensors.
const rp_attr *rp_hlo_layouts_attr(rp_arena *arena, rp_hlo_shape shape);

// An attribute whose value is simple, in both formats.
typedef enum { RP_HLO_INTEGER, RP_HLO_DIMS, RP_HLO_WORD, RP_HLO_STRING } rp_hlo_value_kind;
typedef struct {
  const char *text_name;    // Null if the text has it in another form.
  unsigned field, subfield; // In HloInstructionProto, and in the message there unless that is 0.
  rp_hlo_value_kind kind;
  const char *name; // Ours, if it is not the text's.
} rp_hlo_attribute;

enum { RP_HLO_TEXT_ONLY = 255 }; // As a subfield.

// Ends with a field of 0.
extern const rp_hlo_attribute rp_hlo_attributes[];

void rp_hlo_set(rp_arena *arena, rp_entries *entries, const char *name, const rp_attr *attr);
const rp_attr *rp_hlo_get(const rp_entries *entries, const char *name);
const rp_attr *rp_hlo_dict(rp_arena *arena, rp_entries entries);
const rp_attr *rp_hlo_list(rp_arena *arena, rp_entries entries);

// A window, slice or padding has a row of numbers for each dimension, in the protocol buffer's
// order.
enum {
  RP_HLO_SIZE,
  RP_HLO_STRIDE,
  RP_HLO_PAD_LOW,
  RP_HLO_PAD_HIGH,
  RP_HLO_WINDOW_DILATION,
  RP_HLO_BASE_DILATION,
  RP_HLO_REVERSAL,
  RP_HLO_ROW_LENGTH
};
typedef struct {
  int64_t at[RP_HLO_ROW_LENGTH];
} rp_hlo_row;
typedef RP_LIST(rp_hlo_row) rp_hlo_rows;

void rp_hlo_set_window(rp_arena *arena, rp_entries *attrs, rp_hlo_rows rows);
void rp_hlo_set_slice(rp_arena *arena, rp_entries *attrs, rp_hlo_rows rows);
void rp_hlo_set_padding(rp_arena *arena, rp_entries *attrs, rp_hlo_rows rows);
// Only Shardy's matter.
void rp_hlo_set_frontend_attribute(rp_arena *arena, rp_entries *attrs, rp_bytes key,
                                   rp_bytes value);
const rp_attr *rp_hlo_alias(rp_arena *arena, rp_dims output, int64_t operand, rp_dims path);

bool rp_hlo_is_supported(rp_bytes opcode);
rp_source_program rp_hlo_translate(rp_hlo_module *module);
