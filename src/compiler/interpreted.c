#include "compiler/interpreted.h"

#include "compiler/exchanges.h"
#include "compiler/interpreted_calls.h"
#include "eval/eval.h"
#include "ffi/calls.h"
#include "ir/collectives.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "opt/passes.h"

// The evaluator recurses over regions and calls, with no bound of its own.
enum { EVALUATOR_STACK_BYTES = 4 << 20 };

typedef RP_LIST(const rp_node *) site_list;

// The program's one constant points to this.
typedef struct {
  const rp_module *module;
  site_list exchanges, handler_calls;
} script;

static const script *script_of(const rp_context *context) {
  return *(const void *const *)context->constants[0];
}

static rp_tensor *bind_tensors(rp_arena *arena, rp_values values, void *const *buffers) {
  rp_tensor *tensors = RP_NEW_ARRAY(arena, rp_tensor, values.count);
  for (size_t i = 0; i < values.count; i++)
    tensors[i] = (rp_tensor){values.at[i]->type, buffers[i]};
  return tensors;
}

static bool find_site(const site_list *sites, const rp_node *node, size_t *site) {
  for (*site = 0; *site < sites->count; ++*site)
    if (sites->at[*site] == node) return true;
  return false;
}

static bool serve_call(void *data, rp_arena *arena, const rp_node *node, const rp_tensor *operands,
                       const rp_tensor *results) {
  rp_context *context = data;
  const script *s = script_of(context);
  size_t site;
  if (find_site(&s->exchanges, node, &site)) {
    void *buffers[2] = {0};
    if (node->operands.count) buffers[0] = operands->data;
    if (node->results.count) buffers[node->operands.count] = results->data;
    context->exchange(context, (int64_t)site, buffers);
    context->exchange(context, RP_AWAIT_PERMUTES, NULL);
  } else if (find_site(&s->handler_calls, node, &site)) {
    rp_call_from_evaluator(arena, context, site, node, operands, results);
  } else {
    return false;
  }
  if (atomic_load(&context->is_stopped)) rp_fail(arena, RP_CANCELLED, "the execution was stopped");
  return true;
}

static void evaluate(rp_arena *arena, void *data) {
  rp_context *context = data;
  const rp_module *module = script_of(context)->module;
  const rp_region *body = module->main->body;
  rp_eval_module_with(
      arena, module, &(rp_call_server){serve_call, context},
      bind_tensors(arena, body->parameters, context->buffers),
      bind_tensors(arena, body->results, context->buffers + body->parameters.count));
}

static void enter(rp_context *context) {
  rp_arena arena = {0};
  rp_status status = rp_arena_run(&arena, evaluate, context);
  rp_arena_destroy(&arena);
  if (status) context->fail(context, status);
}

static void note_call(const rp_node *node, void *data) {
  if (node->op != RP_OP_CUSTOM_CALL) return;
  script *s = data;
  rp_bytes target = node->attrs->custom_call.target;
  if (rp_bytes_are(target, RP_EXCHANGE_CALL)) RP_PUSH(s->module->arena, s->exchanges, node);
  else if (!rp_eval_knows_target(target)) RP_PUSH(s->module->arena, s->handler_calls, node);
}

rp_status rp_program_interpret(rp_program *program, rp_module *module) {
  if (rp_program_device_count(program) > 1 || rp_module_has(module, RP_OP_SEND) ||
      rp_module_has(module, RP_OP_RECV))
    rp_rewrite_module(
        &(rp_builder){.module = module, .arena = module->arena, .rule = rp_expand_collective});
  script *s = RP_NEW(&program->arena, script);
  s->module = module;
  rp_visit_module(module, note_call, s);
  rp_bind_exchanges(program, s->exchanges.at, s->exchanges.count);
  rp_ffi_bind(program, s->handler_calls.at, s->handler_calls.count, NULL);

  program->entry = enter;
  program->cost_ns = INT64_MAX;
  program->stack_bytes = EVALUATOR_STACK_BYTES;
  const void *address = s;
  return rp_program_load_constants(program, &(rp_bytes){(const char *)&address, sizeof address}, 1);
}
