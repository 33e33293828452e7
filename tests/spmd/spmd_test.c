// The partitioner: which collectives each case needs, the shardings that results get, and what is
// said about bad annotations. spmd_programs_test.c checks values.
#include "spmd/spmd.h"

#include "ir/verify.h"
#include "ir/visit.h"
#include "read/read.h"
#include "support/check.h"

// In `program`, T stands for tensor<8x8xf32>, and ' for a double quote.
typedef struct {
  const char *program;
  const char *outcome; // The collectives, a bar and the result's sharding; or a part of an error.
} example;

#define UNARY(from, body) "(%x: T " from ") -> T {" body " return %r : T}"
#define MOVE(from, to) "(%x: T " from ") -> (T " to ") {return %x : T}"
#define DOT(x, y, result)                          \
  "(%x: T " x ", %y: T " y ") -> (T " result ") {" \
  "%r = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (T, T) -> T return %r : T}"
#define MANUAL(in, axes, type)                                                                     \
  UNARY("",                                                                                        \
        "%r = sdy.manual_computation(%x) in_shardings=[" in "] out_shardings=[<@m, [{'x'}, {}]>] " \
        "manual_axes={" axes "} (%p: " type ") {sdy.return %p : " type "} : (T) -> T")
#define ON(dims) "{sdy.sharding = #sdy.sharding<@m, " dims ">}"
#define HLO(text) "{mhlo.sharding = '" text "'}"
#define ROWS ON("[{'x'}, {}]")
#define COLUMNS ON("[{}, {'x'}]")
#define WHOLE ON("[{}, {}]")
#define BY_ROWS "{devices=[2,1,2]0,1,2,3 last_tile_dim_replicate}"
#define BY_COLUMNS "{devices=[1,2,2]0,1,2,3 last_tile_dim_replicate}"

// clang-format off
static const example examples[] = {
  {MOVE(WHOLE, ROWS), "|" BY_ROWS},
  {MOVE(ROWS, WHOLE), "all_gather |{replicated}"},
  {MOVE(ROWS, COLUMNS), "all_to_all |" BY_COLUMNS},
  {MOVE(ROWS, ON("[{'y'}, {}]")), "collective_permute |{devices=[2,1,2]0,2,1,3 last_tile_dim_replicate}"},
  {MOVE(ON("[{'x', 'y'}, {}]"), "{sdy.sharding = #sdy.sharding<mesh<['z'=4]>, [{'z'}, {}]>}"), "|{devices=[4,1]0,1,2,3}"},
  {MOVE(ROWS, "{sdy.sharding = #sdy.sharding<mesh<['z'=4]>, [{'z':(1)2}, {}]>}"), "|" BY_ROWS},
  {MOVE(ON("[{'x'}, {'y'}]"), "{sdy.sharding = #sdy.sharding<mesh<['a'=2, 'b'=2], device_ids=[3, 1, 2, 0]>, [{'a'}, {'b'}]>}"),
   "collective_permute |{devices=[2,2]3,1,2,0}"},
  {MOVE(HLO("{devices=[2,1,2]<=[2,2]T(1,0) last_tile_dim_replicate}"), ON("[{'y'}, {}]")), "|{devices=[2,1,2]0,2,1,3 last_tile_dim_replicate}"},
  {MOVE(HLO("{maximal device=2}"), ""), "collective_broadcast |{replicated}"},
  {MOVE(ON("[{}, {}], unreduced={'x'}"), WHOLE), "all_reduce |{replicated}"},
  {MOVE(ON("[{}, {}], unreduced={'x'}"), ROWS), "reduce_scatter |" BY_ROWS},
  {MOVE(ROWS, ON("[{?}, {?}], replicated={'x'}")), "all_gather |{replicated}"},

  {DOT(ROWS, ON("[{}, {'y'}]"), ""), "|{devices=[2,2]0,1,2,3}"},
  {DOT(COLUMNS, ROWS, ""), "all_reduce |{replicated}"},
  {DOT(COLUMNS, ROWS, ROWS), "reduce_scatter |" BY_ROWS},
  {DOT(COLUMNS, ROWS, ON("[{}, {}], unreduced={'x'}")), "|{devices=[1,1,2,2]0,1,2,3 last_tile_dims={unreduced, replicated}}"},
  {DOT(ROWS, ROWS, ""), "all_gather |" BY_ROWS},
  {UNARY(ROWS, "%r = stablehlo.transpose %x, dims = [1, 0] : (T) -> T"), "|" BY_COLUMNS},
  {UNARY(ROWS, "%0 = stablehlo.reshape %x : (T) -> tensor<4x16xf32> %r = stablehlo.reshape %0 : (tensor<4x16xf32>) -> T"), "|" BY_ROWS},
  {UNARY(COLUMNS, "%0 = stablehlo.reshape %x : (T) -> tensor<64xf32> %r = stablehlo.reshape %0 : (tensor<64xf32>) -> T"), "all_gather |{replicated}"},
  {UNARY(ROWS, "%r = stablehlo.reverse %x, dims = [1] : T"), "|" BY_ROWS},
  {UNARY(ROWS, "%r = stablehlo.custom_call @unknown(%x) : (T) -> T"), "all_gather |{replicated}"},
  {UNARY(ROWS, "%r = stablehlo.custom_call @batched(%x) {mhlo.frontend_attributes = {num_batch_dims = '1'}} : (T) -> T"), "|" BY_ROWS},
  {UNARY(ROWS, "%r = sdy.propagation_barrier %x allowed_direction=BACKWARD : T"), "all_gather |{replicated}"},
  {UNARY(ROWS, "%r = stablehlo.iota dim = 0 : T sdy.sharding_group %x group_id=3 : T"
               "%s = stablehlo.negate %r : T sdy.sharding_group %s group_id=3 : T return %s : T} func.func private @unused(%r: T) -> T {"), "|" BY_ROWS},
  {UNARY(ROWS, "%t = stablehlo.constant dense<true> : tensor<i1> %r = stablehlo.while(%p = %x) : T cond {stablehlo.return %t : tensor<i1>}"
               "do {%q = stablehlo.sine %p : T stablehlo.return %q : T}"), "|" BY_ROWS},
  {UNARY(ROWS, "%i = stablehlo.iota dim = 0 : tensor<8x1xi32> %r = 'stablehlo.gather'(%x, %i) {dimension_numbers = #stablehlo.gather<offset_dims = [1], "
               "collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 8>} : (T, tensor<8x1xi32>) -> T"),
   "all_reduce |{replicated}"},
  {UNARY(ROWS, "%i = stablehlo.iota dim = 0 : tensor<8x1xi32> %u = stablehlo.iota dim = 1 : T %r = 'stablehlo.scatter'(%x, %i, %u) ({^bb0(%a: tensor<f32>, %b: tensor<f32>): "
               "stablehlo.return %b : tensor<f32>}) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], "
               "scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (T, tensor<8x1xi32>, T) -> T"), "|" BY_ROWS},
  {UNARY(ROWS, "%k = stablehlo.iota dim = 0 : T %r = stablehlo.convolution(%x, %k) dim_numbers = [b, f]x[i, o]->[b, f], window = {} "
               "{batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (T, T) -> T"), "|" BY_ROWS},
  {MANUAL("<@m, [{'x'}, {}]>", "'x'", "tensor<4x8xf32>"), "|" BY_ROWS},
};

static const example mistakes[] = {
  {MOVE(ON("[{'z'}, {}]"), ""), "the mesh has no axis \"z\""},
  {MOVE(ON("[{'x'}, {'x'}]"), ""), "an axis is used twice"},
  {MOVE("", ON("[{'x'}]")), "the sharding of result 0:1:13: this is for a tensor of rank 1, not 2"},
  {MOVE(ON("[{'x':(1)3}, {}]"), ""), "does not divide"},
  {MOVE("{sdy.sharding = #sdy.sharding<@other, [{}, {}]>}", ""), "there is no mesh @other"},
  {MOVE("{sdy.sharding = #sdy.sharding<mesh<['z'=8]>, [{}, {}]>}", ""), "for 8 devices, but the program has 4 partitions"},
  {MOVE(HLO("{devices=[2,2]0,1,1,3}"), ""), "is not a permutation"},
  {MOVE(HLO("{maximal device=4}"), ""), "there is no device 4"},
  {MANUAL("<@m, [{'x'}, {}]>", "'x'", "T"), "not a shard of [8, 8]"},
  {MANUAL("<@m, [{'y', 'x'}, {}]>", "'x'", "tensor<4x8xf32>"), "manual axes must come before"},
  {MANUAL("", "'x'", "tensor<4x8xf32>"), "in_shardings and its body must each have 1 values"},
  {UNARY(ROWS, "%r = stablehlo.custom_call @CustomSPMDPartitioning(%x) : (T) -> T"), "custom_partitioning calls into XLA's partitioner"},
  {UNARY(ROWS, "%r = stablehlo.custom_call @SPMDFullToShardShape(%x) : (T) -> T %s = stablehlo.custom_call @SPMDShardToFullShape(%r) : (T) -> tensor<9x8xf32>"),
   "is not a shard of tensor<9x8xf32>"},
};
// clang-format on

typedef struct {
  rp_text source, outcome;
} trial;

static void list_collective(const rp_node *node, void *out) {
  if (rp_op_is(node->op, RP_COLLECTIVE))
    rp_append(out, "%s ", strchr(rp_ops[node->op].name, '.') + 1);
}

static void partition(rp_arena *arena, void *data) {
  trial *t = data;
  rp_module *module = rp_read_module(arena, (rp_bytes){t->source.data, t->source.size}, "test");
  rp_partition(module, &(rp_spmd_options){.free_results = RP_DIMS(1)});
  rp_verify_module(module);
  rp_visit_module(module, list_collective, &t->outcome);
  const rp_attr *result = rp_attr_find(module->attrs, "mhlo.spmd_output_sharding");
  if (result) rp_append(&t->outcome, "|%.*s", RP_SPAN(result->text));
}

static trial trial_of(rp_arena *arena, const char *program) {
  trial t = {{arena}, {arena}};
  rp_append(&t.source, "module attributes {mhlo.num_partitions = 4 : i32} {\n"
                       "sdy.mesh @m = <[\"x\"=2, \"y\"=2]>\nfunc.func @main");
  for (const char *c = program; *c; c++) {
    if (*c == 'T' && c[1] != '(' && (c[-1] < 'A' || c[-1] > 'z'))
      rp_append(&t.source, "tensor<8x8xf32>");
    else rp_append(&t.source, "%c", *c == '\'' ? '"' : *c);
  }
  rp_append(&t.source, "}");
  return t;
}

// With any one character changed to a likely other, it is partitioned correctly or refused.
static void check_damaged(trial t) {
  static const char replacements[] = "0139xy?{}],-";
  for (size_t i = 0; i < t.source.size; i++) {
    char original = t.source.data[i];
    rp_arena arena = {0};
    t.source.data[i] = replacements[(i + t.source.size) % (sizeof replacements - 1)];
    if (original >= '0' && original <= '9') t.source.data[i] = replacements[i % 4];
    t.outcome = (rp_text){&arena};
    rp_status status = rp_arena_run(&arena, partition, &t);
    CHECK_MESSAGE(!status || rp_status_code(status) != RP_INTERNAL, "%s\n%s", t.source.data,
                  status ? rp_status_message(status) : "");
    rp_status_free(status);
    rp_arena_destroy(&arena);
    t.source.data[i] = original;
  }
}

static void check_all(rp_arena *arena, void *unused) {
  (void)unused;
  for (size_t i = 0; i < RP_COUNT_OF(examples); i++) {
    trial t = trial_of(arena, examples[i].program);
    if (CHECK_OK(rp_annotate(rp_arena_run(arena, partition, &t), "in %s", t.source.data)))
      CHECK_MESSAGE(!strcmp(t.outcome.data, examples[i].outcome), "%s\ngives %s, not %s",
                    t.source.data, t.outcome.data, examples[i].outcome);
    check_damaged(t);
  }
  for (size_t i = 0; i < RP_COUNT_OF(mistakes); i++) {
    trial t = trial_of(arena, mistakes[i].program);
    CHECK_ERROR(rp_arena_run(arena, partition, &t), mistakes[i].outcome);
  }
}

int main(void) {
  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, check_all, NULL));
  rp_arena_destroy(&arena);
  return check_exit_status();
}
