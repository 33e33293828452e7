// What the text reader's files share.
#pragma once

#include "base/table.h"
#include "read/scanner.h"
#include "read/source.h"

// What a name stands for. Each table of names uses its own few members.
typedef struct {
  rp_bytes name;
  const void *meaning;
  size_t count;
  const char *definition; // In the text.
} rp_binding;

// Adds an empty binding if there is none.
rp_binding *rp_binding_of(rp_arena *arena, rp_table *table, rp_bytes name);

typedef struct {
  rp_location *location;
  const char *text;
} rp_pending_location;

typedef struct {
  rp_scanner s;
  rp_arena *arena;
  rp_table values, kinds, types, attr_aliases, type_aliases, location_aliases, resources;
  RP_LIST(rp_binding *) scope; // The values in sight.
  RP_LIST(rp_pending_location) pending_locations;
  size_t alias_bytes; // Of the text that uses of aliases stand for.
  int region_depth;
  bool has_dynamic_types, has_read_resources;
} rp_parser;

typedef RP_LIST(const rp_source_type *) rp_type_list;

// A dictionary or list in the making.
typedef struct {
  RP_LIST(rp_bytes) names;
  RP_LIST(const rp_attr *) items;
} rp_entries;

// A null `attr` is left out.
void rp_add_entry(rp_parser *p, rp_entries *entries, const char *name, const rp_attr *attr);
const rp_attr *rp_dict_of(rp_parser *p, const rp_entries *entries);
const rp_attr *rp_list_of(rp_parser *p, const rp_entries *entries);

const rp_source_type *rp_parse_type(rp_parser *p);
// One type, or any number in parentheses.
rp_type_list rp_parse_type_group(rp_parser *p);

// Null for an attribute that means nothing to us.
const rp_attr *rp_parse_attr(rp_parser *p);
// `{...}`. With `is_op`, structs of dimension numbers are flattened, as in VHLO.
void rp_parse_entries(rp_parser *p, rp_entries *entries, bool is_op);
const rp_attr *rp_parse_mesh(rp_parser *p);
// What follows `#NAME`, and what follows `keyword=` in one of Shardy's ops.
const rp_attr *rp_parse_shardy_attr(rp_parser *p, rp_bytes name);
const rp_attr *rp_parse_shardy_value(rp_parser *p);
// `[b, 0, f]x[0, i, o]->[b, 0, f]`.
void rp_parse_convolution_layout(rp_parser *p, rp_entries *entries);
// What follows `dense`, `dense_resource` or `array`. `type` gets the tensor's.
const rp_attr *rp_parse_dense(rp_parser *p, const rp_source_type **type);
const rp_attr *rp_parse_dense_resource(rp_parser *p, const rp_source_type **type);
const rp_attr *rp_parse_array(rp_parser *p);
// Of what rp_scan_number gave. In hexadecimal, a float is its bits.
uint64_t rp_number_bits(rp_scanner *s, rp_bytes number, rp_element element);
// A number, with or without a type.
const rp_attr *rp_parse_scalar(rp_parser *p, bool may_have_type);

// Takes a `loc(...)` if one comes next. `location` may be null. It changes in rp_resolve_locations,
// since aliases are defined after their uses.
void rp_parse_location(rp_parser *p, rp_location *location);
void rp_resolve_locations(rp_parser *p);

// An op in the making.
typedef struct {
  const rp_source_kind *kind;
  size_t named_results;
  RP_LIST(rp_source_value *) operands;
  RP_LIST(rp_source_region) regions;
  rp_type_list results;
  rp_entries attrs;
  rp_location *location;
} rp_op_draft;

// A region's parameters, when they stand before its brace.
typedef struct {
  RP_LIST(rp_bytes) names;
  rp_type_list types;
} rp_parameters;

void rp_parse_operand(rp_parser *p, rp_op_draft *draft);
// `%name: type`, with annotations if `annotations` is not null, and a location.
void rp_parse_parameter(rp_parser *p, rp_parameters *parameters, rp_entries *annotations);
// `{...}`, added to the draft. `parameters` may be null.
void rp_parse_region(rp_parser *p, rp_op_draft *draft, const rp_parameters *parameters);
// `(types) -> types`.
void rp_parse_signature(rp_parser *p, rp_op_draft *draft);
// Checks the types that the text gives for the operands.
void rp_check_operand_types(rp_parser *p, const rp_op_draft *draft, const rp_source_type **types,
                            size_t count, const char *place);
// All that follows the name in the pretty form.
void rp_parse_pretty(rp_parser *p, rp_op_draft *draft);
const rp_source_kind *rp_parse_kind(rp_parser *p);

bool rp_is_check(const rp_source_kind *kind);
void rp_parse_pretty_check(rp_parser *p, rp_op_draft *draft);
void rp_check_to_custom_call(rp_parser *p, rp_op_draft *draft);
