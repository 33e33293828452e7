// An execution's custom options, as the dictionary that handlers read.
#include "base/memory.h"
#include "ffi/attributes.h"
#include "pjrt/adapter.h"

typedef struct {
  rp_arena arena;
  const PJRT_ExecuteOptions *given; // Only while it is being copied.
  XLA_FFI_Attrs dictionary;
} custom_options;

static rp_attr scalar(rp_element element, const void *value) {
  return (rp_attr){RP_ATTR_SCALAR, {element}, rp_element_load(element, value, 0)};
}

static rp_attr read_option(rp_arena *arena, const PJRT_NamedValue *option) {
  switch (option->type) {
  case PJRT_NamedValue_kBool: return scalar(RP_I1, &option->bool_value);
  case PJRT_NamedValue_kInt64: return scalar(RP_I64, &option->int64_value);
  case PJRT_NamedValue_kFloat: return scalar(RP_F32, &option->float_value);
  case PJRT_NamedValue_kString:
    if (!option->string_value && option->value_size) break;
    return (rp_attr){RP_ATTR_STRING, .text = {option->string_value, option->value_size}};
  case PJRT_NamedValue_kInt64List:
    if (!option->int64_array_value && option->value_size) break;
    rp_dims shape = rp_dims_new(arena, 1);
    shape.at[0] = (int64_t)option->value_size;
    return (rp_attr){RP_ATTR_TENSOR, {RP_I64, shape}, .literal.data = option->int64_array_value};
  default: break;
  }
  rp_fail(arena, RP_INVALID_ARGUMENT, "the custom option \"%.*s\" has no value of a known type",
          (int)option->name_size, option->name);
}

static void copy_options(rp_arena *arena, void *data) {
  custom_options *self = data;
  size_t count = self->given->num_custom_options;
  rp_attr dictionary = {RP_ATTR_DICT, .items = RP_NEW_ARRAY(arena, const rp_attr *, count),
                        .names = RP_NEW_ARRAY(arena, rp_bytes, count), .count = count};
  rp_attr *values = RP_NEW_ARRAY(arena, rp_attr, count);
  for (size_t i = 0; i < count; i++) {
    const PJRT_NamedValue *option = &self->given->custom_options[i];
    if (!option->name) rp_fail(arena, RP_INVALID_ARGUMENT, "custom option %zu has no name", i);
    values[i] = read_option(arena, option);
    dictionary.names[i] = (rp_bytes){option->name, option->name_size};
    dictionary.items[i] = &values[i];
  }
  self->dictionary = rp_ffi_encode_dictionary(arena, &dictionary);
}

static void delete_options(void *dictionary) {
  custom_options *self = (void *)((char *)dictionary - offsetof(custom_options, dictionary));
  rp_arena_destroy(&self->arena);
  rp_free(self);
}

static rp_status add_options(const PJRT_ExecuteOptions *given, rp_user_data *set) {
  RP_REQUIRE_POINTER(given->custom_options, "custom_options");
  custom_options *self = rp_calloc(1, sizeof *self);
  if (!self) return rp_out_of_memory();
  self->given = given;
  rp_status status = rp_arena_run(&self->arena, copy_options, self);
  if (!status)
    status = rp_user_data_add(set, RP_CUSTOM_OPTIONS_TYPE, &self->dictionary, delete_options);
  if (status) delete_options(&self->dictionary);
  return status;
}

rp_status rp_pjrt_execution_data(const PJRT_ExecuteOptions *options, rp_user_data **out) {
  rp_user_data *context =
      options && PJRT_HAS(options, context) ? (rp_user_data *)options->context : NULL;
  if (!options || !PJRT_HAS(options, num_custom_options) || !options->num_custom_options) {
    *out = rp_user_data_retain(context);
    return RP_OK;
  }
  rp_user_data *set = rp_user_data_create(context);
  rp_status status = set ? add_options(options, set) : rp_out_of_memory();
  if (status) rp_user_data_release(set);
  else *out = set;
  return status;
}
