#include "ffi/attributes.h"

#include <stdlib.h>

#define TYPE_OF_ELEMENT(name, number, element) [RP_##element] = (number),
const int rp_ffi_data_types[RP_ELEMENT_COUNT] = {XLA_FFI_DATA_TYPES(TYPE_OF_ELEMENT)};

int rp_ffi_data_type(rp_arena *arena, const rp_node *node, rp_element element) {
  if (!rp_ffi_data_types[element])
    rp_fail_at(arena, node, RP_UNIMPLEMENTED, "the FFI has no type for %s",
               rp_elements[element].name);
  return rp_ffi_data_types[element];
}

typedef struct {
  rp_bytes name;
  const rp_attr *value;
} entry;

static int compare_names(const void *left, const void *right) {
  rp_bytes a = ((const entry *)left)->name, b = ((const entry *)right)->name;
  size_t common = a.size < b.size ? a.size : b.size;
  int order = common ? memcmp(a.data, b.data, common) : 0;
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

// Some handlers wrongly count on a NUL after a span, and XLA happens to give them one.
static XLA_FFI_ByteSpan *encode_text(rp_arena *arena, rp_bytes text) {
  char *copy = RP_NEW_ARRAY(arena, char, text.size + 1);
  if (text.size) memcpy(copy, text.data, text.size);
  return rp_arena_copy(arena, &(XLA_FFI_ByteSpan){copy, text.size}, 1, sizeof(XLA_FFI_ByteSpan));
}

static XLA_FFI_Array *new_array(rp_arena *arena, const rp_node *node, rp_element element,
                                size_t count) {
  XLA_FFI_Array array = {rp_ffi_data_type(arena, node, element), count,
                         rp_arena_array(arena, count, (size_t)rp_element_bytes(element))};
  return rp_arena_copy(arena, &array, 1, sizeof array);
}

// A handler gets every element of a splat, so a few bytes of program could fill the host's memory.
enum { MOST_SPLAT_MIB = 64 };

static XLA_FFI_Array *encode_tensor(rp_arena *arena, const rp_node *node, const rp_attr *attr) {
  if (attr->literal.is_splat && rp_type_bytes(attr->type) > MOST_SPLAT_MIB << 20)
    rp_fail_at(arena, node, RP_INVALID_ARGUMENT,
               "an attribute repeats one element over more than %d MiB, as a %s", MOST_SPLAT_MIB,
               rp_type_text(arena, attr->type));
  XLA_FFI_Array *array =
      new_array(arena, node, attr->type.element, (size_t)rp_type_count(attr->type));
  size_t bytes = (size_t)rp_element_bytes(attr->type.element);
  for (size_t i = 0; i < array->size; i++)
    memcpy((char *)array->data + i * bytes,
           (const char *)attr->literal.data + (attr->literal.is_splat ? 0 : i * bytes), bytes);
  return array;
}

// Null unless the items are scalars of one type.
static XLA_FFI_Array *encode_list(rp_arena *arena, const rp_node *node, const rp_attr *list) {
  rp_element element = list->count ? list->items[0]->type.element : RP_I64;
  for (size_t i = 0; i < list->count; i++)
    if (list->items[i]->kind != RP_ATTR_SCALAR || list->items[i]->type.element != element)
      return NULL;
  XLA_FFI_Array *array = new_array(arena, node, element, list->count);
  for (size_t i = 0; i < list->count; i++)
    rp_element_store(element, array->data, (int64_t)i, list->items[i]->bits);
  return array;
}

static XLA_FFI_Scalar *encode_scalar(rp_arena *arena, const rp_node *node, const rp_attr *attr) {
  XLA_FFI_Scalar scalar = {rp_ffi_data_type(arena, node, attr->type.element),
                           RP_NEW(arena, uint64_t)};
  rp_element_store(attr->type.element, scalar.value, 0, attr->bits);
  return rp_arena_copy(arena, &scalar, 1, sizeof scalar);
}

static XLA_FFI_Attrs *encode_dictionary(rp_arena *arena, const rp_node *node, const rp_attr *dict);

// Null if the FFI has no form for it.
static void *encode(rp_arena *arena, const rp_node *node, const rp_attr *attr, int *type) {
  switch (attr->kind) {
  case RP_ATTR_SCALAR: *type = XLA_FFI_AttrType_SCALAR; return encode_scalar(arena, node, attr);
  case RP_ATTR_STRING: *type = XLA_FFI_AttrType_STRING; return encode_text(arena, attr->text);
  case RP_ATTR_TENSOR: *type = XLA_FFI_AttrType_ARRAY; return encode_tensor(arena, node, attr);
  case RP_ATTR_LIST: *type = XLA_FFI_AttrType_ARRAY; return encode_list(arena, node, attr);
  case RP_ATTR_DICT:
    *type = XLA_FFI_AttrType_DICTIONARY;
    return encode_dictionary(arena, node, attr);
  default: return NULL;
  }
}

static XLA_FFI_Attrs *encode_dictionary(rp_arena *arena, const rp_node *node, const rp_attr *dict) {
  size_t count = dict ? dict->count : 0;
  entry *entries = RP_NEW_ARRAY(arena, entry, count);
  for (size_t i = 0; i < count; i++) entries[i] = (entry){dict->names[i], dict->items[i]};
  qsort(entries, count, sizeof *entries, compare_names);

  XLA_FFI_Attrs attrs = {sizeof attrs,
                         NULL,
                         (int64_t)count,
                         RP_NEW_ARRAY(arena, int, count),
                         RP_NEW_ARRAY(arena, XLA_FFI_ByteSpan *, count),
                         RP_NEW_ARRAY(arena, void *, count)};
  for (size_t i = 0; i < count; i++) {
    attrs.names[i] = encode_text(arena, entries[i].name);
    attrs.attrs[i] = encode(arena, node, entries[i].value, &attrs.types[i]);
    if (!attrs.attrs[i])
      rp_fail_at(arena, node, RP_INVALID_ARGUMENT,
                 "the attribute \"%.*s\" must be a scalar, an array, a string or a dictionary",
                 RP_SPAN(entries[i].name));
  }
  return rp_arena_copy(arena, &attrs, 1, sizeof attrs);
}

XLA_FFI_Attrs rp_ffi_encode_attributes(rp_arena *arena, const rp_node *node) {
  const rp_attr *config = node->attrs->custom_call.config;
  if (config && config->kind != RP_ATTR_DICT)
    rp_fail_at(arena, node, RP_INVALID_ARGUMENT,
               "the backend_config of a typed custom call must be a dictionary");
  return *encode_dictionary(arena, node, config);
}

XLA_FFI_Attrs rp_ffi_encode_dictionary(rp_arena *arena, const rp_attr *dictionary) {
  return *encode_dictionary(arena, NULL, dictionary);
}
