#include "ffi/calls.h"

#include "base/memory.h"
#include "base/os.h"
#include "base/table.h"
#include "ffi/site.h"
#include "runtime/accelerator.h"
#include "runtime/allocator.h"

enum { STACK_BUFFERS = 16 };

typedef struct {
  rp_ffi_site **by_site; // Copies of one op, as in an unrolled loop, share theirs.
  RP_LIST(rp_ffi_site *) distinct;
} call_sites;

// What a site keeps from its first call in a run to the end of that run.
typedef struct {
  bool has_begun;
  rp_ffi_state prepared, initialized;
} site_run;

static void delete_state(rp_ffi_state *state) {
  if (state->deleter) state->deleter(state->data);
}

static void release_sites(void *data) {
  call_sites *sites = data;
  for (size_t i = sites->distinct.count; i-- > 0;) delete_state(&sites->distinct.at[i]->instance);
}

static void end_run(rp_run *run) {
  const call_sites *sites = run->program->calls;
  site_run *states = run->call_states;
  for (size_t i = sites->distinct.count; i-- > 0;) {
    delete_state(&states[i].initialized);
    delete_state(&states[i].prepared);
  }
  rp_free(states);
}

static rp_status run_stages(rp_run *run, rp_ffi_site *site, void **buffers) {
  XLA_FFI_Handler *const *handlers = site->target.stages;
  XLA_FFI_InvokeContext ctx = {&run->program->options,
                               run,
                               XLA_FFI_ExecutionStage_EXECUTE,
                               site->minor_version,
                               {&site->instance},
                               site->target.data};
  if (handlers[XLA_FFI_ExecutionStage_PREPARE] || handlers[XLA_FFI_ExecutionStage_INITIALIZE]) {
    const call_sites *sites = run->program->calls;
    if (!run->call_states) run->call_states = rp_calloc(sites->distinct.count, sizeof(site_run));
    if (!run->call_states) return rp_out_of_memory();
    run->end_calls = end_run;
    site_run *own = (site_run *)run->call_states + site->number;
    ctx.states[XLA_FFI_ExecutionStage_PREPARE] = &own->prepared;
    ctx.states[XLA_FFI_ExecutionStage_INITIALIZE] = &own->initialized;
    if (!own->has_begun) ctx.stage = XLA_FFI_ExecutionStage_PREPARE;
    own->has_begun = true;
  }
  rp_status status = RP_OK;
  for (int stage = ctx.stage; stage < RP_FFI_STAGES && !status; stage++) {
    if (!handlers[stage]) continue;
    ctx.stage = stage;
    XLA_FFI_CallFrame frame = rp_ffi_site_frame(site, &ctx, buffers);
    status = rp_ffi_invoke(handlers[stage], &frame);
  }
  return status;
}

static rp_status call_target(rp_run *run, rp_ffi_site *site, void *const *data) {
  if (site->untyped.function)
    return rp_call_untyped(&site->untyped, data, data + site->operand_count);

  size_t count = site->operand_count + site->result_count;
  XLA_FFI_Buffer few[STACK_BUFFERS], *buffers = few;
  void *few_pointers[STACK_BUFFERS], **pointers = few_pointers;
  if (count > STACK_BUFFERS) {
    buffers = rp_calloc(count, sizeof *buffers + sizeof *pointers);
    if (!buffers) return rp_out_of_memory();
    pointers = (void **)(buffers + count);
  }
  for (size_t i = 0; i < count; i++) {
    buffers[i] = site->buffers[i];
    buffers[i].data = data[i];
    pointers[i] = &buffers[i];
  }
  rp_status status = run_stages(run, site, pointers);
  if (buffers != few) rp_free(buffers);
  return status;
}

static size_t element_count(const XLA_FFI_Buffer *buffer) {
  return (size_t)rp_dims_product((rp_dims){buffer->dims, (size_t)buffer->rank});
}

// The first element goes to the lowest bits.
static void pack(uint8_t *to, const uint8_t *from, size_t count, size_t bits) {
  memset(to, 0, count);
  for (size_t i = 0; i < count; i++)
    to[i * bits / 8] |= (uint8_t)((from[i] & ((1u << bits) - 1)) << i * bits % 8);
}

// In place, so from the end.
static void unpack(uint8_t *data, size_t count, size_t bits) {
  for (size_t i = count; i-- > 0;)
    data[i] = data[i * bits / 8] >> i * bits % 8 & ((1u << bits) - 1);
}

// A result has room for its packed form, and so has an operand that a result overwrites. The other
// operands must stay as they are.
static rp_status call_with_packing(rp_run *run, rp_ffi_site *site, void *const *data) {
  size_t operands = site->operand_count, count = operands + site->result_count;
  void **packed = rp_calloc(count, sizeof *packed);
  if (!packed) return rp_out_of_memory();
  memcpy(packed, data, count * sizeof *packed);
  rp_status status = RP_OK;
  for (size_t i = 0; i < operands && !status; i++) {
    size_t size = element_count(&site->buffers[i]);
    if (!site->packed_bits[i] || !size) continue;
    packed[i] = rp_allocate(size);
    if (packed[i]) pack(packed[i], data[i], size, (size_t)site->packed_bits[i]);
    else status = rp_allocation_failure(size);
    for (size_t k = operands; k < count && !status; k++) {
      if (data[k] != data[i] || !element_count(&site->buffers[k])) continue;
      memcpy(data[k], packed[i], size);
      rp_deallocate(packed[i], size);
      packed[i] = data[k];
      break;
    }
  }
  if (!status) status = call_target(run, site, packed);
  for (size_t i = 0; i < count; i++) {
    size_t size = element_count(&site->buffers[i]), bits = (size_t)site->packed_bits[i];
    if (packed[i] != data[i]) rp_deallocate(packed[i], size);
    else if (bits && i >= operands && !status) unpack(data[i], size, bits);
  }
  rp_free((void *)packed);
  return status;
}

static bool calls_client(const rp_ffi_site *site) {
  return site->target.traits & RP_FFI_TRAIT_CALLS_CLIENT;
}

typedef struct {
  rp_run *run;
  rp_ffi_site *site;
  void *const *data;
} call;

static rp_status make_call(void *data) {
  const call *c = data;
  if (atomic_load(&c->run->context.is_stopped)) return RP_OK; // The operands may be garbage.
  uint64_t float_state =
      rp_float_state_enter(calls_client(c->site) || c->run->program->options.keep_subnormals);
  rp_status status = c->site->packed_bits ? call_with_packing(c->run, c->site, c->data)
                                          : call_target(c->run, c->site, c->data);
  rp_float_state_restore(float_state);
  return status;
}

static rp_status call_on_its_thread(call c) {
  return c.run->caller && calls_client(c.site) ? rp_caller_call(c.run->caller, make_call, &c)
                                               : make_call(&c);
}

// An aliased result shares its operand's copy.
static rp_status copy_to_host(call c, rp_accelerator *devices, void **copies, bool *is_own) {
  size_t operands = c.site->operand_count, *bytes = c.site->buffer_bytes;
  rp_status status = devices->drain(c.run->device_state);
  for (size_t i = 0; i < operands + c.site->result_count && !status; i++) {
    for (size_t k = 0; i >= operands && k < operands; k++)
      if (bytes[i] && bytes[k] == bytes[i] && c.data[k] == c.data[i]) copies[i] = copies[k];
    if (copies[i]) continue;
    is_own[i] = (copies[i] = rp_allocate(bytes[i])) != NULL;
    if (!is_own[i]) status = rp_allocation_failure(bytes[i]);
    else if (i >= operands) memset(copies[i], 0, bytes[i]);
    else if (bytes[i])
      status =
          devices->copy(devices, c.run->device_ordinal, copies[i], c.data[i], bytes[i], RP_TO_HOST);
  }
  return status;
}

static rp_status call_on_host(call c, rp_accelerator *devices) {
  size_t count = c.site->operand_count + c.site->result_count, *bytes = c.site->buffer_bytes;
  void **copies = rp_calloc(count + 1, sizeof *copies + sizeof(bool));
  if (!copies) return rp_out_of_memory();
  bool *is_own = (bool *)(copies + count);
  rp_status status = copy_to_host(c, devices, copies, is_own);
  if (!status) status = call_on_its_thread((call){c.run, c.site, copies});
  for (size_t i = c.site->operand_count; i < count && !status; i++)
    if (bytes[i])
      status = devices->copy(devices, c.run->device_ordinal, c.data[i], copies[i], bytes[i],
                             RP_TO_DEVICE);
  for (size_t i = 0; i < count; i++)
    if (is_own[i]) rp_deallocate(copies[i], bytes[i]);
  rp_free((void *)copies);
  return status;
}

static void serve(rp_context *context, int64_t index, void *const *data) {
  rp_run *run = (rp_run *)context;
  call c = {run, ((const call_sites *)run->program->calls)->by_site[index], data};
  if (!rp_pool_is_sharing(&run->pool)) { // Otherwise other threads are reading the run.
    if (!run->id) run->id = (int64_t)rp_fresh_seed() + 1;
    rp_pool_leave(&run->pool); // Workers must not spin beside the handler's own threads.
  }
  rp_accelerator *devices = rp_device_accelerator;
  rp_status status = devices && c.site->target.traits & RP_FFI_TRAIT_ON_HOST
                         ? call_on_host(c, devices)
                         : call_on_its_thread(c);
  if (status) context->fail(context, rp_annotate(status, "%s", c.site->description));
}

typedef struct {
  const rp_node *node;
  rp_ffi_site *site;
} bound_node;

static bool same_types(rp_values a, rp_values b) {
  for (size_t i = 0; i < a.count && a.count == b.count; i++)
    if (!rp_type_equal(a.at[i]->type, b.at[i]->type)) return false;
  return a.count == b.count;
}

// Copies of a node share its attributes.
static bool is_copy(const void *item, const void *key) {
  const rp_node *a = ((const bound_node *)item)->node, *b = key;
  return a->attrs == b->attrs && same_types(a->operands, b->operands) &&
         same_types(a->results, b->results);
}

void rp_ffi_bind(rp_program *program, const rp_node *const *nodes, size_t count,
                 rp_ffi_finder *own) {
  if (!count) return;
  rp_arena *arena = &program->arena;
  call_sites *sites = RP_NEW(arena, call_sites);
  sites->by_site = RP_NEW_ARRAY(arena, rp_ffi_site *, count);
  program->calls = sites;
  program->custom_call = serve;
  program->release_calls = release_sites;

  rp_table bound = {0};
  for (size_t i = 0; i < count; i++) {
    uint64_t hash = rp_hash_mix(0, (uintptr_t)nodes[i]->attrs);
    bound_node *known = rp_table_find(&bound, hash, is_copy, nodes[i]);
    if (!known) {
      known = RP_NEW(arena, bound_node);
      *known = (bound_node){nodes[i], rp_ffi_site_create(arena, nodes[i], own)};
      rp_table_add(arena, &bound, hash, known);
      known->site->number = sites->distinct.count;
      RP_PUSH(arena, sites->distinct, known->site);
      program->needs_caller |= calls_client(known->site);
    }
    sites->by_site[i] = known->site;
  }
  for (size_t i = 0; i < sites->distinct.count; i++)
    rp_ffi_site_instantiate(arena, sites->distinct.at[i], &program->options);
}
