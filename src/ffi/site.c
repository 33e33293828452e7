#include "ffi/site.h"

#include "ffi/attributes.h"
#include "ffi/builtins.h"
#include "runtime/accelerator.h"

enum { TYPED_API_VERSION = 4 };

static bool is_untyped(const rp_node *node) {
  return node->attrs->custom_call.api_version < TYPED_API_VERSION;
}

XLA_FFI_CallFrame rp_ffi_site_frame(const rp_ffi_site *site, XLA_FFI_InvokeContext *ctx,
                                    void **buffers) {
  size_t operands = buffers ? site->operand_count : 0, results = buffers ? site->result_count : 0;
  return (XLA_FFI_CallFrame){
      .struct_size = XLA_FFI_SIZE_TO(XLA_FFI_CallFrame, attrs),
      .api = rp_ffi_api_for(&site->target),
      .ctx = ctx,
      .stage = ctx ? ctx->stage : XLA_FFI_ExecutionStage_EXECUTE,
      .args = {sizeof(XLA_FFI_Args), NULL, (int64_t)operands, site->buffer_kinds, buffers},
      .rets = {sizeof(XLA_FFI_Rets), NULL, (int64_t)results, site->buffer_kinds,
               buffers ? buffers + operands : NULL},
      .attrs = site->attrs};
}

// Every registered handler answers this question without doing its work.
static int ask_minor_version(rp_arena *arena, const rp_ffi_site *site) {
  XLA_FFI_Metadata metadata = {XLA_FFI_SIZE_TO(XLA_FFI_Metadata, traits),
                               {sizeof(XLA_FFI_Api_Version)}};
  XLA_FFI_Metadata_Extension question = {{sizeof question, XLA_FFI_Extension_Metadata}, &metadata};
  XLA_FFI_CallFrame frame = rp_ffi_site_frame(site, NULL, NULL);
  frame.extension_start = &question.extension_base;
  rp_status status = rp_ffi_invoke(site->target.stages[XLA_FFI_ExecutionStage_EXECUTE], &frame);
  XLA_FFI_Api_Version version = metadata.api_version;
  if (!status && (version.major_version != XLA_FFI_API_MAJOR || version.minor_version < 1))
    status = rp_error(RP_FAILED_PRECONDITION,
                      "the handler reports the FFI version %d.%d, but redpoll serves 0.1 to 0.%d",
                      version.major_version, version.minor_version, XLA_FFI_API_MINOR);
  if (status) rp_throw(arena, rp_annotate(status, "%s", site->description));
  return version.minor_version;
}

static void find_target(rp_arena *arena, const rp_node *node, rp_ffi_finder *own,
                        rp_ffi_site *site) {
  rp_bytes name = node->attrs->custom_call.target;
  const rp_ffi_target *target = rp_ffi_find_target(name, is_untyped(node));
  site->minor_version = XLA_FFI_API_MINOR;
  if (own && !is_untyped(node) && own(arena, name, &site->target)) return;
  if (target) {
    site->target = *target;
    if (!is_untyped(node)) site->minor_version = ask_minor_version(arena, site);
    return;
  }
  if (is_untyped(node) || !rp_ffi_find_builtin(arena, name, &site->target))
    rp_fail_at(arena, node, RP_NOT_FOUND, "No FFI handler registered for %.*s%s", RP_SPAN(name),
               !rp_ffi_find_target(name, !is_untyped(node)) ? ""
               : is_untyped(node) ? " as an untyped function: the typed one needs api_version 4"
                                  : " as a typed handler: the untyped one needs an api_version "
                                    "below 4");
}

// The type that the source gave operand or result `index`, before it was laid out in memory.
static rp_type logical_type(rp_arena *arena, const rp_node *node, size_t index) {
  const rp_custom_call *call = &node->attrs->custom_call;
  bool is_operand = index < node->operands.count;
  size_t position = is_operand ? index : index - node->operands.count;
  rp_type stored = (is_operand ? node->operands : node->results).at[position]->type;
  rp_type type = {stored.element, rp_dims_copy(arena, stored.shape)};
  const rp_attr *layouts = is_operand ? call->operand_layouts : call->result_layouts;
  if (!layouts || !call->is_laid_out) return type;
  if (layouts->items[position]->type.shape.at[0] < (int64_t)type.shape.count) { // Pairs of parts.
    type.element = type.element == RP_F32 ? RP_C64 : RP_C128;
    type.shape.count--;
  }
  rp_literal minor_to_major = layouts->items[position]->literal;
  for (size_t d = 0, rank = type.shape.count; d < rank; d++) {
    int64_t at = minor_to_major.is_splat ? 0 : (int64_t)d;
    type.shape.at[rp_element_load(RP_I64, minor_to_major.data, at)] = stored.shape.at[rank - 1 - d];
  }
  return type;
}

static void describe_buffers(rp_arena *arena, const rp_node *node, rp_ffi_site *site) {
  site->operand_count = node->operands.count;
  site->result_count = node->results.count;
  size_t count = site->operand_count + site->result_count;
  site->buffers = RP_NEW_ARRAY(arena, XLA_FFI_Buffer, count);
  site->buffer_bytes = RP_NEW_ARRAY(arena, size_t, count);
  site->buffer_kinds = RP_NEW_ARRAY(arena, int, count);
  for (size_t i = 0; i < count; i++) {
    rp_type type = logical_type(arena, node, i);
    site->buffer_bytes[i] = type.element == RP_TOKEN ? 0 : (size_t)rp_type_bytes(type);
    site->buffer_kinds[i] = XLA_FFI_ArgType_BUFFER;
    site->buffers[i] = (XLA_FFI_Buffer){.struct_size = sizeof(XLA_FFI_Buffer),
                                        .dtype = rp_ffi_data_type(arena, node, type.element),
                                        .rank = (int64_t)type.shape.count,
                                        .dims = type.shape.at};
    int bits = rp_element_bits(type.element);
    if ((bits != 2 && bits != 4) || site->target.traits & RP_FFI_TRAIT_UNPACKED) continue;
    if (!site->packed_bits) site->packed_bits = RP_NEW_ARRAY(arena, int, count);
    site->packed_bits[i] = bits;
  }
}

static rp_untyped_call describe_untyped(rp_arena *arena, const rp_node *node,
                                        const rp_ffi_target *target) {
  const rp_custom_call *call = &node->attrs->custom_call;
  rp_bytes opaque = call->config ? call->config->text : (rp_bytes){0};
  char *copy = RP_NEW_ARRAY(arena, char, opaque.size + 1);
  if (opaque.size) memcpy(copy, opaque.data, opaque.size);
  return (rp_untyped_call){target->stages[XLA_FFI_ExecutionStage_EXECUTE],
                           call->api_version,
                           {copy, opaque.size},
                           call->returns_tuple || node->results.count != 1};
}

rp_ffi_site *rp_ffi_site_create(rp_arena *arena, const rp_node *node, rp_ffi_finder *own) {
  rp_ffi_site *site = RP_NEW(arena, rp_ffi_site);
  site->description =
      rp_format(arena, "in the custom call \"%.*s\" at %s",
                RP_SPAN(node->attrs->custom_call.target), rp_location_text(arena, node->location));
  if (!is_untyped(node)) site->attrs = rp_ffi_encode_attributes(arena, node);
  find_target(arena, node, own, site);
  describe_buffers(arena, node, site);
  if (rp_accelerator_platform() && (is_untyped(node) || site->packed_bits))
    rp_fail_at(arena, node, RP_UNIMPLEMENTED,
               "on %s, a custom call needs api_version 4 and elements of whole bytes",
               rp_accelerator_platform());
  if (is_untyped(node)) site->untyped = describe_untyped(arena, node, &site->target);
  return site;
}

void rp_ffi_site_instantiate(rp_arena *arena, rp_ffi_site *site, const rp_options *options) {
  XLA_FFI_Handler *handler = site->target.stages[XLA_FFI_ExecutionStage_INSTANTIATE];
  if (!handler) return;
  size_t count = site->operand_count + site->result_count;
  void **buffers = RP_NEW_ARRAY(arena, void *, count);
  for (size_t i = 0; i < count; i++) buffers[i] = &site->buffers[i];
  XLA_FFI_InvokeContext ctx = {
      options, NULL, XLA_FFI_ExecutionStage_INSTANTIATE, site->minor_version, {&site->instance}};

  // This stage began to see the buffers' types during version 0.2. Older handlers refuse them.
  XLA_FFI_CallFrame frame = rp_ffi_site_frame(site, &ctx, site->minor_version > 2 ? buffers : NULL);
  rp_status status = rp_ffi_invoke(handler, &frame);
  if (status && site->minor_version == 2 && strstr(rp_status_message(status), "Wrong number of")) {
    rp_status_free(status);
    frame = rp_ffi_site_frame(site, &ctx, buffers);
    status = rp_ffi_invoke(handler, &frame);
  }
  if (status) rp_throw(arena, rp_annotate(status, "%s", site->description));
}
