// Runs regions, node by node, and gives control flow and element-wise ops their meaning.
#include "eval/evaluator.h"
#include "ir/collectives.h"

// Regions and calls together. Each level takes about 500 bytes of the thread's stack.
enum { MAX_DEPTH = 2 * RP_MAX_REGION_DEPTH };

typedef struct {
  const rp_value *value;
  void *data;
} binding;

// The values of one running function, in a hash table that has room for all of them.
typedef struct rp_eval_frame {
  binding *bindings;
  size_t mask, depth;
  const rp_call_server *server; // May be null.
} frame;

static size_t count_values(rp_region *const *regions, size_t region_count) {
  size_t count = 0;
  for (size_t r = 0; r < region_count; r++) {
    count += regions[r]->parameters.count;
    for (size_t i = 0; i < regions[r]->nodes.count; i++) {
      const rp_node *node = regions[r]->nodes.at[i];
      count += node->results.count + count_values(node->regions, node->region_count);
    }
  }
  return count;
}

static frame new_frame(rp_arena *arena, rp_region *const *regions, size_t count, size_t depth) {
  size_t capacity = 1;
  for (size_t needed = 2 * count_values(regions, count); capacity < needed;) capacity *= 2;
  return (frame){RP_NEW_ARRAY(arena, binding, capacity), capacity - 1, depth};
}

static binding *find_binding(const frame *values, const rp_value *value) {
  size_t slot = (size_t)rp_hash_mix(0, value->id) & values->mask;
  while (values->bindings[slot].value && values->bindings[slot].value != value)
    slot = (slot + 1) & values->mask;
  return &values->bindings[slot];
}

static void bind(const frame *values, rp_values names, const rp_tensor *tensors) {
  for (size_t i = 0; i < names.count; i++)
    *find_binding(values, names.at[i]) = (binding){names.at[i], tensors[i].data};
}

static rp_tensor *look_up(rp_arena *arena, const frame *values, rp_values names) {
  rp_tensor *tensors = RP_NEW_ARRAY(arena, rp_tensor, names.count);
  for (size_t i = 0; i < names.count; i++) {
    const binding *found = find_binding(values, names.at[i]);
    RP_ASSERT(arena, found->value);
    tensors[i] = (rp_tensor){names.at[i]->type, found->data};
  }
  return tensors;
}

static rp_tensor *new_tensors(rp_arena *arena, rp_values values) {
  rp_tensor *tensors = RP_NEW_ARRAY(arena, rp_tensor, values.count);
  for (size_t i = 0; i < values.count; i++) tensors[i] = rp_tensor_new(arena, values.at[i]->type);
  return tensors;
}

static void copy_all(const rp_tensor *to, const rp_tensor *from, size_t count) {
  for (size_t i = 0; i < count; i++) rp_tensor_copy(to[i], from[i]);
}

static void eval_elementwise(const rp_eval_step *step) {
  rp_op op = step->node->op;
  rp_element element = step->in[step->in_count - 1].type.element;
  if (op == RP_OP_REMAINDER && rp_is_complex(element))
    rp_fail_at(step->arena, step->node, RP_UNIMPLEMENTED, "complex numbers have no remainder");
  for (int64_t i = 0, count = rp_type_count(step->out->type); i < count; i++) {
    rp_item operands[3];
    // The bounds of `clamp` and the test of `select` may be scalars.
    for (size_t k = 0; k < step->in_count; k++)
      operands[k] = rp_tensor_get(step->in[k], step->in[k].type.shape.count ? i : 0);
    rp_tensor_set(*step->out, i, rp_item_apply(op, step->attrs, element, operands));
  }
}

static void eval_copy(const rp_eval_step *step) { copy_all(step->out, step->in, step->out_count); }

// The only device is number zero, and a token holds nothing.
static void eval_zero(const rp_eval_step *step) { (void)step; }

// What the only device gets from itself. For more, collectives are expanded before they get here.
static void eval_collective(const rp_eval_step *step) {
  rp_module one_device = {step->arena};
  if (!rp_device_groups(&one_device, step->node).count) return;
  for (size_t i = 0; i < step->out_count; i++) {
    if (!rp_dims_equal(step->in[i].type.shape, step->out[i].type.shape))
      rp_fail_at(step->arena, step->node, RP_INVALID_ARGUMENT, "its shapes need several devices");
    rp_tensor_copy(step->out[i], step->in[i]);
  }
}

static void eval_call(const rp_eval_step *step) {
  rp_eval_function(step, step->attrs->call.callee, step->in, step->out);
}

static void eval_branch(const rp_eval_step *step) {
  const rp_node *node = step->node;
  uint64_t index = rp_tensor_get(step->in[0], 0).bits;
  if (node->op == RP_OP_IF) index = !index;
  rp_eval_region(step, node->regions[index < node->region_count ? index : node->region_count - 1],
                 NULL, step->out);
}

static void eval_while(const rp_eval_step *step) {
  const rp_node *node = step->node;
  rp_tensor *spare = new_tensors(step->arena, node->results);
  const rp_tensor *carried = step->in;
  for (;;) {
    uint8_t goes_on = 0;
    rp_eval_region(step, node->regions[0], carried, &(rp_tensor){rp_scalar_type(RP_I1), &goes_on});
    if (!goes_on) break;
    rp_tensor *next = carried == step->out ? spare : step->out;
    rp_eval_region(step, node->regions[1], carried, next);
    carried = next;
  }
  copy_all(step->out, carried, step->out_count);
}

static rp_op_meaning *const meanings[RP_OP_COUNT] = {
    [RP_OP_AFTER_ALL] = eval_zero,
    [RP_OP_ALL_GATHER] = eval_collective,
    [RP_OP_ALL_REDUCE] = eval_collective,
    [RP_OP_ALL_TO_ALL] = eval_collective,
    [RP_OP_ARGPARTITION] = rp_eval_argpartition,
    [RP_OP_ARGSORT] = rp_eval_argsort,
    [RP_OP_ARGSORT_BY] = rp_eval_argsort,
    [RP_OP_BATCH_NORM_GRAD] = rp_eval_batch_norm,
    [RP_OP_BATCH_NORM_INFERENCE] = rp_eval_batch_norm,
    [RP_OP_BATCH_NORM_TRAINING] = rp_eval_batch_norm,
    [RP_OP_BITCAST_CONVERT] = rp_eval_bitcast,
    [RP_OP_BROADCAST] = rp_eval_view,
    [RP_OP_BROADCAST_IN_DIM] = rp_eval_view,
    [RP_OP_CALL] = eval_call,
    [RP_OP_CASE] = eval_branch,
    [RP_OP_CHOLESKY] = rp_eval_cholesky,
    [RP_OP_COLLECTIVE_BROADCAST] = eval_collective,
    [RP_OP_COLLECTIVE_PERMUTE] = eval_collective,
    [RP_OP_COLLECTIVE_REDUCE] = eval_collective,
    [RP_OP_COMPOSITE] = eval_call,
    [RP_OP_CONCATENATE] = rp_eval_concatenate,
    [RP_OP_CONSTANT] = rp_eval_constant,
    [RP_OP_CONVERT] = eval_copy,
    [RP_OP_CONVOLUTION] = rp_eval_convolution,
    [RP_OP_CUSTOM_CALL] = rp_eval_custom_call,
    [RP_OP_DOT] = rp_eval_dot,
    [RP_OP_DOT_GENERAL] = rp_eval_dot,
    [RP_OP_DYNAMIC_SLICE] = rp_eval_dynamic_slice,
    [RP_OP_DYNAMIC_UPDATE_SLICE] = rp_eval_dynamic_update_slice,
    [RP_OP_FFT] = rp_eval_fft,
    [RP_OP_FFT_ALONG] = rp_eval_fft_along,
    [RP_OP_GATHER] = rp_eval_gather,
    [RP_OP_IF] = eval_branch,
    [RP_OP_IOTA] = rp_eval_iota,
    [RP_OP_MAP] = rp_eval_map,
    [RP_OP_OPTIMIZATION_BARRIER] = eval_copy,
    [RP_OP_PAD] = rp_eval_pad,
    [RP_OP_PARTITION_ID] = eval_zero,
    [RP_OP_REDUCE] = rp_eval_reduce,
    [RP_OP_REDUCE_SCATTER] = eval_collective,
    [RP_OP_REDUCE_SEGMENTS] = rp_eval_reduce_segments,
    [RP_OP_REDUCE_WINDOW] = rp_eval_reduce_window,
    [RP_OP_REPLICA_ID] = eval_zero,
    [RP_OP_COPY] = eval_copy,
    [RP_OP_RESHAPE] = eval_copy,
    [RP_OP_UNDEFINED] = eval_zero,
    [RP_OP_REVERSE] = rp_eval_view,
    [RP_OP_RNG] = rp_eval_rng,
    [RP_OP_RNG_BIT_GENERATOR] = rp_eval_rng_bit_generator,
    [RP_OP_SCAN] = rp_eval_scan,
    [RP_OP_SCATTER] = rp_eval_scatter,
    [RP_OP_SELECT_AND_SCATTER] = rp_eval_select_and_scatter,
    [RP_OP_SLICE] = rp_eval_view,
    [RP_OP_SORT] = rp_eval_sort,
    [RP_OP_SORT_KEYS] = rp_eval_sort_keys,
    [RP_OP_TOP_K] = rp_eval_top_k,
    [RP_OP_TRANSPOSE] = rp_eval_view,
    [RP_OP_TRIANGULAR_SOLVE] = rp_eval_triangular_solve,
    [RP_OP_VIEW] = rp_eval_view,
    [RP_OP_WHILE] = eval_while,
};

static void run_node(rp_arena *arena, frame *values, const rp_node *node, const rp_tensor *operands,
                     rp_tensor *results) {
  bool has_work = false;
  for (size_t i = 0; i < node->results.count; i++) has_work |= rp_type_count(results[i].type) != 0;
  if (!has_work && !rp_has_effects(node)) return;

  const rp_call_server *server = node->op == RP_OP_CUSTOM_CALL ? values->server : NULL;
  if (server && server->serve(server->data, arena, node, operands, results)) return;
  rp_op_meaning *meaning = meanings[node->op];
  if (!meaning && !rp_op_is(node->op, RP_ELEMENTWISE))
    rp_fail_at(arena, node, RP_UNIMPLEMENTED, "the evaluator does not have this op");
  rp_arena mark = *arena;
  rp_eval_step step = {arena,    values,
                       node,     node->attrs,
                       operands, node->operands.count,
                       results,  node->results.count};
  (meaning ? meaning : eval_elementwise)(&step);
  rp_arena_rewind(arena, &mark);
}

void rp_eval_region(const rp_eval_step *step, const rp_region *region, const rp_tensor *arguments,
                    rp_tensor *results) {
  rp_arena *arena = step->arena;
  frame *values = step->frame;
  if (++values->depth > MAX_DEPTH)
    rp_fail_at(arena, step->node, RP_RESOURCE_EXHAUSTED, "calls and regions nest more than %d deep",
               MAX_DEPTH);
  rp_arena mark = *arena;
  bind(values, region->parameters, arguments);
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    rp_tensor *made = new_tensors(arena, node->results);
    run_node(arena, values, node, look_up(arena, values, node->operands), made);
    bind(values, node->results, made);
  }
  copy_all(results, look_up(arena, values, region->results), region->results.count);
  rp_arena_rewind(arena, &mark);
  values->depth--;
}

void rp_eval_function(const rp_eval_step *step, const rp_function *function,
                      const rp_tensor *arguments, rp_tensor *results) {
  rp_arena mark = *step->arena;
  frame values = new_frame(step->arena, &function->body, 1, step->frame->depth);
  values.server = step->frame->server;
  rp_eval_region(&(rp_eval_step){step->arena, &values, step->node}, function->body, arguments,
                 results);
  rp_arena_rewind(step->arena, &mark);
}

void rp_eval_module(rp_arena *arena, const rp_module *module, const rp_tensor *arguments,
                    rp_tensor *results) {
  rp_eval_module_with(arena, module, NULL, arguments, results);
}

void rp_eval_module_with(rp_arena *arena, const rp_module *module, const rp_call_server *server,
                         const rp_tensor *arguments, rp_tensor *results) {
  rp_eval_function(&(rp_eval_step){arena, &(frame){.server = server}}, module->main, arguments,
                   results);
}

void rp_eval_node(rp_arena *arena, const rp_node *node, const rp_tensor *operands,
                  rp_tensor *results) {
  for (size_t i = 0; i < node->results.count; i++)
    results[i] = rp_tensor_new(arena, node->results.at[i]->type);
  frame values = new_frame(arena, node->regions, node->region_count, 0);
  run_node(arena, &values, node, operands, results);
}
