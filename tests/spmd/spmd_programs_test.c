// Random programs, with random shardings on their values, give the evaluator's results on every
// device.
#include "compiler/compiler.h"
#include "ir/rewrite.h"
#include "read/read.h"
#include "runtime/launch.h"
#include "spmd/annotation.h"
#include "support/check.h"
#include "support/differential.h"

enum { MOST_PARTITIONS = 12, MOST_MESHES = 2 };

typedef struct {
  uint64_t state;
  rp_device_grid grid;
  rp_axes meshes[MOST_MESHES]; // The second has its devices shuffled.
} annotator;

static size_t below(annotator *a, size_t limit) {
  a->state = rp_hash_mix(a->state, 1);
  return (size_t)(a->state >> 32) % limit;
}

static void make_meshes(annotator *a) {
  int64_t count = a->grid.partitions;
  int64_t *positions = rp_dims_range(a->grid.arena, 0, (size_t)count).at;
  a->meshes[0] = rp_axes_of(&a->grid, positions, 1, count);
  for (size_t i = 1; i < (size_t)count; i++) {
    size_t other = below(a, i + 1);
    positions[i] = positions[other];
    positions[other] = (int64_t)i;
  }
  a->meshes[1] = rp_axes_of(&a->grid, positions, 1, count);
}

// Mostly even.
static rp_sharding random_sharding(annotator *a, rp_dims shape) {
  rp_arena *arena = a->grid.arena;
  rp_sharding sharding = rp_replicated(arena, shape.count);
  rp_axes mesh = a->meshes[!below(a, 5)];
  for (size_t i = 0, first = below(a, mesh.count); i < mesh.count; i++) {
    rp_axes axis = {&mesh.at[(first + i) % mesh.count], 1};
    for (size_t tries = below(a, 2 * shape.count + 1); tries--;) {
      size_t d = below(a, shape.count);
      rp_axes longer = rp_axes_join(arena, sharding.dims[d], axis);
      if (shape.at[d] % rp_axes_size(longer) && below(a, 16)) continue;
      sharding.dims[d] = longer;
      break;
    }
  }
  return sharding;
}

static rp_value *constrained(rp_builder *b, rp_value *x) {
  annotator *a = b->context;
  if (!rp_rank(x) || below(a, 2)) return x;
  struct {
    rp_attr dict, text;
    const rp_attr *item;
    rp_bytes name;
  } *notes = rp_arena_array(b->arena, 1, sizeof *notes);
  const char *text = rp_write_sharding_text(&a->grid, random_sharding(a, x->type.shape));
  notes->text = (rp_attr){RP_ATTR_STRING, .text = rp_bytes_of(text)};
  notes->item = &notes->text;
  notes->name = rp_bytes_of("mhlo.sharding");
  notes->dict = (rp_attr){RP_ATTR_DICT, .items = &notes->item, &notes->name, 1};
  rp_attrs attrs = {.custom_call = {rp_bytes_of(RP_SHARDING_CALL), 1, .annotations = &notes->dict}};
  return rp_build(b, RP_OP_CUSTOM_CALL, RP_VALUES(x), &attrs, x->type);
}

static bool constrain_operands(rp_builder *b, const rp_node *node, rp_value **results) {
  if (b->rule_depth > 1) return false;
  rp_values operands = rp_values_new(b->arena, node->operands.count);
  for (size_t i = 0; i < operands.count; i++) operands.at[i] = constrained(b, node->operands.at[i]);
  rp_node_spec spec = {node->op,
                       operands,
                       node->attrs,
                       rp_types_of(b->arena, node->results),
                       node->results.count,
                       node->regions,
                       node->region_count};
  rp_build_into(b, &spec, results);
  return true;
}

static void require_ok(rp_arena *arena, rp_status status) {
  if (status) rp_throw(arena, status);
}

static rp_program *compile_sharded(rp_arena *arena, const trial *t) {
  static const int64_t counts[] = {2, 2, 3, 4, 4, 6, 8, MOST_PARTITIONS};
  rp_module *module = rp_read_module(arena, t->text, "random.mlir");
  annotator a = {rp_hash_bytes(0, t->text.data, t->text.size), {arena}};
  module->partitions = a.grid.partitions = counts[below(&a, RP_COUNT_OF(counts))];
  make_meshes(&a);
  rp_rewrite_module(&(rp_builder){module, arena, .rule = constrain_operands, .context = &a});

  rp_compiler compiler;
  require_ok(arena, rp_compiler_from_environment(&compiler));
  compiler.options =
      (rp_options){.threads = threads_for(t), .keep_subnormals = true, .verify = true};
  compiler.request = &(rp_compile_options){.is_spmd = true};
  rp_program *program;
  require_ok(arena, rp_compile_module(&compiler, module, &program));
  return program;
}

static void check_sharded(rp_arena *arena, const trial *t) {
  rp_program *program = compile_sharded(arena, t);
  size_t devices = (size_t)program->partitions;
  rp_launch launches[MOST_PARTITIONS];
  rp_buffer **results[MOST_PARTITIONS];
  for (size_t n = 0; n < devices; n++) {
    rp_memory *memory = RP_NEW(arena, rp_memory);
    require_ok(arena, rp_device_get((int)n, &memory->device));
    rp_buffer **arguments = RP_NEW_ARRAY(arena, rp_buffer *, program->parameter_count);
    for (size_t i = 0; i < program->parameter_count; i++)
      require_ok(arena, rp_buffer_from_host(memory, &program->parameters[i].shape,
                                            t->program.arguments[i].data, NULL, &arguments[i]));
    launches[n] =
        (rp_launch){program, {memory}, arguments, program->parameter_count, .number = (int64_t)n};
    results[n] = RP_NEW_ARRAY(arena, rp_buffer *, program->result_count);
  }
  require_ok(arena, rp_launch_start_all(launches, devices, rp_dims_range(arena, 0, devices).at,
                                        results, NULL));
  for (size_t n = 0; n < devices; n++) {
    for (size_t r = 0; r < program->result_count; r++) {
      void *data = rp_arena_array(arena, (size_t)rp_type_bytes(t->expected[r].type), 1);
      rp_event *done;
      require_ok(arena, rp_buffer_to_host(results[n][r], &program->results[r].shape, data, &done));
      require_ok(arena, rp_event_await(done));
      require_close(arena, rp_format(arena, "on device %zu of %zu, result %zu", n, devices, r),
                    t->expected[r], data, t->program.tolerances[r]);
      rp_event_release(done);
      rp_buffer_destroy(results[n][r]);
    }
    for (size_t i = 0; i < program->parameter_count; i++)
      rp_buffer_destroy(launches[n].arguments[i]);
  }
  rp_program_release(program);
}

int main(void) {
  check_random_programs(check_sharded, 300, 4000, SCATTERS_IN_ANY_ORDER);
  return check_exit_status();
}
