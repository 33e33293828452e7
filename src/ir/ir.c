#include "ir/ir.h"

#include <inttypes.h>

rp_values rp_values_new(rp_arena *arena, size_t count) {
  return (rp_values){RP_NEW_ARRAY(arena, rp_value *, count), count};
}

rp_values rp_values_join(rp_arena *arena, rp_values first, rp_values second) {
  rp_values joined = rp_values_new(arena, first.count + second.count);
  for (size_t i = 0; i < first.count; i++) joined.at[i] = first.at[i];
  for (size_t i = 0; i < second.count; i++) joined.at[first.count + i] = second.at[i];
  return joined;
}

rp_value *rp_append_value(rp_module *module, rp_type type, rp_node *node, rp_values *list) {
  rp_value *value = RP_NEW(module->arena, rp_value);
  *value = (rp_value){type, node, (uint32_t)list->count, module->value_count++};
  *list = rp_values_join(module->arena, *list, RP_VALUES(value));
  return value;
}

bool rp_has_effects(const rp_node *node) {
  if (rp_op_is(node->op, RP_EFFECTS)) return true;
  if (node->op == RP_OP_CUSTOM_CALL) return node->attrs->custom_call.has_side_effect;
  if (node->op == RP_OP_CALL || node->op == RP_OP_COMPOSITE)
    return node->attrs->call.callee->has_effects;
  for (size_t r = 0; r < node->region_count; r++)
    for (size_t i = 0; i < node->regions[r]->nodes.count; i++)
      if (rp_has_effects(node->regions[r]->nodes.at[i])) return true;
  return false;
}

// The bytes that tell one value of a field from another.
static rp_bytes field_content(const rp_node *node, const rp_field *field) {
  const char *member = (const char *)node->attrs + field->offset;
  switch (field->kind) {
  case RP_FIELD_BOOL: return (rp_bytes){member, sizeof(bool)};
  case RP_FIELD_INTEGER:
  case RP_FIELD_FLOAT: return (rp_bytes){member, sizeof(int64_t)};
  case RP_FIELD_FUNCTION:
  case RP_FIELD_ATTR: return (rp_bytes){member, sizeof(void *)};
  case RP_FIELD_STRING: return *(const rp_bytes *)member;
  case RP_FIELD_DIMS:
  case RP_FIELD_PAIRS: {
    const rp_dims *dims = (const rp_dims *)member;
    return (rp_bytes){(const char *)dims->at, dims->count * sizeof(int64_t)};
  }
  case RP_FIELD_LITERAL: break;
  }
  const rp_literal *literal = (const rp_literal *)member;
  rp_type type = node->results.at[0]->type;
  int64_t bytes = literal->is_splat ? rp_element_bytes(type.element) : rp_type_bytes(type);
  return (rp_bytes){literal->data, (size_t)bytes};
}

bool rp_same_attrs(const rp_node *a, const rp_node *b) {
  if (a->op != b->op) return false;
  if (a->attrs == b->attrs) return true;
  for (const rp_field *field = rp_ops[a->op].fields; field->name; field++)
    if (!rp_bytes_equal(field_content(a, field), field_content(b, field))) return false;
  return true;
}

// All of it counts, as masks and tables may differ only in one late byte. A constant may be
// megabytes long, and independent lanes hash it as fast as it can be read.
static uint64_t hash_content(uint64_t hash, rp_bytes content) {
  uint64_t lanes[8] = {0}, words[RP_COUNT_OF(lanes)];
  if (content.size < sizeof words) return rp_hash_bytes(hash, content.data, content.size);
  for (; content.size >= sizeof words; content.data += sizeof words, content.size -= sizeof words) {
    memcpy(words, content.data, sizeof words);
    for (size_t i = 0; i < RP_COUNT_OF(lanes); i++) lanes[i] = rp_hash_mix(lanes[i], words[i] + 1);
  }
  return rp_hash_bytes(rp_hash_bytes(hash, lanes, sizeof lanes), content.data, content.size);
}

uint64_t rp_hash_attrs(const rp_node *node) {
  uint64_t hash = rp_hash_mix(0, node->op);
  for (const rp_field *field = rp_ops[node->op].fields; field->name; field++)
    hash = hash_content(hash, field_content(node, field));
  return hash;
}

bool rp_is_users_line(const rp_location *location) {
  static const char folder_end[] = "-packages/"; // Of site-packages, and of Debian's dist-packages.
  return location && location->line &&
         (!location->file.size ||
          !memmem(location->file.data, location->file.size, folder_end, sizeof folder_end - 1));
}

const rp_location *rp_location_in_call(rp_arena *arena, const rp_location *own,
                                       const rp_location *call) {
  if (!call) return own;
  if (own && own->line && !own->is_of_a_call && (rp_is_users_line(own) || !rp_is_users_line(call)))
    return own;
  rp_location place = *call;
  if (own && own->name.size) place.name = own->name;
  place.is_of_a_call = true;
  return rp_arena_copy(arena, &place, 1, sizeof place);
}

const char *rp_location_text(rp_arena *arena, const rp_location *location) {
  if (!location || (!location->line && !location->name.size)) return "an unknown location";
  if (!location->line) return rp_format(arena, "%.*s", RP_SPAN(location->name));
  rp_text text = {.arena = arena};
  rp_append(&text, "%.*s:%" PRId64 ":%" PRId64, RP_SPAN(location->file), location->line,
            location->column);
  if (location->name.size) rp_append(&text, " (%.*s)", RP_SPAN(location->name));
  return text.data;
}

void rp_fail_at(rp_arena *arena, const rp_node *node, rp_error_code code, const char *format, ...) {
  const char *place = rp_location_text(arena, node->location);
  va_list args;
  va_start(args, format);
  rp_status cause = rp_error_v(code, format, args);
  va_end(args);
  rp_status status =
      rp_error(code, "%s at %s: %s", rp_ops[node->op].name, place, rp_status_message(cause));
  rp_status_free(cause);
  rp_throw(arena, status);
}
