#include "compiler/profiled.h"

#include "ir/analysis.h"
#include "plan/traffic.h"

static bool only_moves(const rp_node *node) {
  return node->op == RP_OP_COPY || node->op == RP_OP_VIEW || node->op == RP_OP_RESHAPE ||
         node->op == RP_OP_DYNAMIC_SLICE;
}

// The op that computes what `node` stores. Null if it only moves a stored value, `*source`.
static const rp_node *computing_node(const rp_plan *plan, const rp_node *node,
                                     const rp_value **source) {
  while (only_moves(node)) {
    *source = node->operands.at[0];
    node = (*source)->node;
    if (!node || node->op == RP_OP_CONSTANT ||
        rp_placement_of(plan, *source)->home != RP_HOME_FUSED)
      return NULL;
  }
  return node;
}

static const char *short_name(const rp_plan *plan, const rp_node *node) {
  const rp_value *source = NULL;
  node = computing_node(plan, node, &source);
  if (!node) {
    uint64_t bits;
    return rp_type_count(source->type) == 1 || rp_splat_bits(source, &bits) ? "fill" : "copy";
  }
  const char *name = rp_ops[node->op].name, *dot = strchr(name, '.');
  return dot ? dot + 1 : name;
}

static bool computes(const rp_plan *plan, const rp_step *step) {
  const rp_value *source;
  return step->nests.count > 1 || (step->nests.count && step->nests.at[0]->roots.count > 1) ||
         computing_node(plan, step->node, &source);
}

// An update's shape is that of the part that it writes.
static rp_dims shape_of(const rp_step *step) {
  if (step->nests.count) return step->nests.at[step->nests.count - 1]->shape;
  if (step->node->op == RP_OP_DYNAMIC_UPDATE_SLICE) return step->node->operands.at[1]->type.shape;
  return step->node->results.at[0]->type.shape;
}

enum { MAX_NAMES = 3 };

typedef struct {
  const char *at[MAX_NAMES];
  size_t count;
} names;

// The first few different ops that a loop's steps compute.
static void find_names(const rp_plan *plan, const rp_step *loop, names *found) {
  const rp_block *body = &loop->blocks[1];
  for (size_t s = 0; s < body->steps.count && found->count < MAX_NAMES; s++) {
    const rp_step *step = body->steps.at[s];
    if (step->node->op == RP_OP_WHILE) find_names(plan, step, found);
    bool is_store = step->node->op == RP_OP_DYNAMIC_UPDATE_SLICE;
    if (is_store || !rp_step_traffic(plan, step).bytes || !computes(plan, step)) continue;
    const char *name = short_name(plan, step->node);
    size_t i = 0;
    while (i < found->count && strcmp(found->at[i], name) != 0) i++;
    if (i == found->count) found->at[found->count++] = name;
  }
}

// Its steps are not timed apart, and the user may have written no loop at all.
static const char *parallel_loop_name(const rp_plan *plan, const rp_step *loop) {
  names found = {0};
  find_names(plan, loop, &found);
  rp_text name = {.arena = plan->arena};
  rp_append(&name, "parallel loop");
  for (size_t i = 0; i < found.count; i++) rp_append(&name, "%s%s", i ? "+" : " of ", found.at[i]);
  return name.data;
}

// A kernel is named for the first root of each nest, and the shape of the last.
static const char *step_name(const rp_plan *plan, const rp_step *step) {
  if (rp_is_parallel_loop(step->node)) return parallel_loop_name(plan, step);
  rp_arena *arena = plan->arena;
  rp_text name = {.arena = arena};
  if (step->node->op == RP_OP_CUSTOM_CALL)
    return rp_format(arena, "%.*s", RP_SPAN(step->node->attrs->custom_call.target));
  rp_append(&name, "%s", short_name(plan, step->node));
  for (size_t i = 1; i < step->nests.count && i < MAX_NAMES; i++)
    rp_append(&name, "+%s", short_name(plan, step->nests.at[i]->roots.at[0]));
  if (step->blocks || !step->node->results.count) return name.data;
  rp_dims shape = shape_of(step);
  for (size_t d = 0; d < shape.count; d++)
    rp_append(&name, "%c%lld", d ? 'x' : ' ', (long long)shape.at[d]);
  return name.data;
}

void rp_describe_for_profile(rp_program *program, const rp_plan *plan, const rp_lowered *lowered,
                             const rp_machine_code *code) {
  rp_arena *arena = plan->arena;
  for (size_t i = 0; program->options.names_code && i < code->function_count; i++)
    rp_name_code((const char *)program->code + code->functions[i].offset,
                 code->functions[i].size_bytes, program->name, code->functions[i].name);
  if (!program->options.is_profiled) return;

  size_t count = lowered->marked.count + 1;
  rp_step_facts *facts = RP_NEW_ARRAY(arena, rp_step_facts, count);
  facts[0] = (rp_step_facts){.name = "(small steps)", .place = ""};
  for (size_t i = 1; i < count; i++) {
    const rp_step *step = lowered->marked.at[i - 1];
    rp_traffic traffic = rp_step_traffic(plan, step);
    facts[i] = (rp_step_facts){step_name(plan, step), rp_location_text(arena, step->node->location),
                               computes(plan, step) ? traffic.flops : 0, traffic.bytes};
  }
  program->profile = rp_profile_add(program->name, facts, count);
  if (!program->profile) rp_throw(arena, rp_out_of_memory());
}
