// What the files of the tiler share.
//
// An axis is one dimension of each of some values, such that each op between them treats its
// positions alike and apart. It has a number of units, which divides each of those dimensions. A
// tile is a run of units, and a region is the ops of one block that go into the loop over tiles.
#pragma once

#include "ir/builder.h"
#include "ir/factors.h"
#include "plan/plan.h"
#include "plan/tile/tile.h"

enum { RP_NO_DIM = -1, RP_TRIED_DIMS = 32 };

// Operand `index` of `node`, or else result `index` of its region `region`.
typedef struct {
  const rp_node *node;
  size_t index;
  const rp_region *region;
} rp_value_use;

// How a node is cut along the axis.
typedef struct {
  int *dims;       // By tensor, as rp_factoring numbers them. Null for control flow.
  bool is_reduced; // The results lack the axis: each tile continues from the one before.
} rp_axis_cut;

// What is known of a value, and of its node if it is the first result.
typedef struct {
  RP_LIST(rp_value_use) uses;
  const rp_node *owner; // Of its region, or null in a function's body.
  uint32_t depth;       // Of its region.
  uint32_t position;    // Of its node in that region.
  bool is_fused;
  bool is_settled;     // As a seed, it has had its chance.
  bool is_taken;       // By a region of this round.
  uint32_t tried_dims; // A bit for each along which it has been in a region that was estimated.
  uint32_t lightly_tried_dims; // Likewise, in one of light ops alone.
  bool is_read_whole;          // By a region of this round.
  const rp_factoring *factoring;

  // The rest is about one axis, and zero at first.
  struct rp_axis_facts {
    uint32_t axis;
    bool is_on_axis, is_followed;
    int dim;
    int hops; // Small stored values since the last large one, on the way from the seed.
    const rp_axis_cut *cut;
    bool is_tiled; // It is computed from tiles, or is a stored value that is computed in tiles.
    uint32_t level;
    int64_t tiled_bytes; // Of the stored, tiled values that it is made from.
    bool is_member, is_needed_outside, is_exported;
    bool follows_reduction; // Among the members.
    bool comes_first;       // A member needs it, or an op with effects does.
    uint32_t last_estimate; // That counted a read of it.
    rp_value *tile;
    int tile_dim;
    const rp_region *tile_region; // Where `tile` was built.
  } along;
} rp_tile_facts;

typedef struct rp_axis_facts rp_axis_facts;

typedef struct {
  rp_module *module;
  rp_arena *arena;
  rp_tile_options options;
  rp_tile_facts *facts; // By value id, for the values that the round began with.
  uint32_t axes;        // How many have been traced.
  uint32_t estimates;   // How many have been made.
  int64_t budget;       // Visits of nodes that are left, which keeps compiling linear.
} rp_tiler;

typedef RP_LIST(const rp_node *) rp_node_list;

typedef struct {
  rp_tiler *tiler;
  const rp_region *block;
  uint32_t depth;
  int64_t units;
  bool may_accumulate;
  int64_t repeats;        // How many tiles of enclosing regions run it.
  bool is_in_masked_tile; // Its block is a tile's, and masks a product.
  bool must_be_light;     // Only light ops may join it.
  uint32_t first, last;   // The positions in the block between which the members lie.
  uint32_t level;
  uint32_t *levels, first_levelled; // Of the nodes from that position on.
  rp_node_list members;             // In program order.
  rp_value_list exports;            // What the rest of the program reads.
  bool is_light;                    // All its members are.
  // It is light, and goes over large values again once it has reduced them, as a softmax does. No
  // merging of nests can spare it those passes.
  bool is_row_wise;
  int64_t rows; // How many then lie one after another. Beyond its units, they have another axis.
  bool accumulates;   // So its tiles run in order.
  int64_t least_tile; // In units.
} rp_tiled_region;

static inline rp_tile_facts *rp_facts_of(const rp_tiler *self, const rp_value *value) {
  return &self->facts[value->id];
}

static inline uint32_t rp_level_at(const rp_tiled_region *region, uint32_t position) {
  return region->levels[position - region->first_levelled];
}

static inline bool rp_is_tiled_loop(const rp_node *node) {
  return node && node->op == RP_OP_WHILE && node->attrs->loop.is_tiled;
}

// An op that does little with each element, so that its time is mostly that of moving them.
static inline bool rp_is_light(const rp_node *node) {
  return rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES) || node->op == RP_OP_REDUCE ||
         node->op == RP_OP_SCAN || node->op == RP_OP_SCATTER;
}

// What a seed stands for: a reduction for all that it reads.
static inline int64_t rp_seed_bytes(const rp_value *seed) {
  bool is_reduced = rp_made_by(seed, RP_OP_REDUCE) && !seed->node->attrs->reduce.sums_products;
  return rp_type_bytes((is_reduced ? seed->node->operands.at[0] : seed)->type);
}

// axis.c

// For the axis that was traced last.
rp_axis_facts *rp_along(const rp_tiler *self, const rp_value *value);
// The node's cut along that axis, or null.
const rp_axis_cut *rp_cut_of(const rp_tiler *self, const rp_node *node);
// The cut in which `dim` of that tensor is on the axis, or null.
const rp_axis_cut *rp_find_cut(const rp_tiled_region *region, const rp_node *node, size_t tensor,
                               int dim);
// Follows the axis from a dimension of `seed`, and sets the region's positions.
void rp_trace_axis(rp_tiled_region *region, const rp_value *seed, int dim);

// members.c

// Traces the axis, and chooses the region's members among the nodes on it. False if the seed cannot
// be one, or if another region is in the way.
bool rp_grow_region(rp_tiled_region *region, const rp_value *seed, int dim);

// loops.c

// Whether the node, with all that it runs, may be part of a thread's task.
bool rp_runs_in_task(const rp_node *node);
// Whether the loop runs until no member of a batch goes on, and leaves alone those that are done.
bool rp_members_stop_alone(const rp_node *loop);
// The position of the loop's counter if its iterations are independent: besides counting from zero,
// they only store each to its own part of the results. Otherwise -1.
int64_t rp_independent_counter(const rp_tiler *self, const rp_node *loop);
// Whether the loop stores to all of carried value `k`, and never reads it.
bool rp_overwrites_whole(const rp_tiler *self, const rp_node *loop, size_t k);
bool rp_has_only_light_ops(const rp_region *block);

// masks.c

// For a `select` that puts a constant in place of part of a product: the product's operand. Or 0.
size_t rp_masked_operand(const rp_node *node);
// Makes loops over tiles stop where such a mask keeps nothing more. `uses` is set.
void rp_skip_masked_tails(rp_module *module);
// The length of a prefix along `dim`. It passes all that a mask keeps by at least a block, so a
// maximum meets the tail's value too.
rp_value *rp_build_kept_length(rp_builder *b, rp_value *keeps, int64_t dim);
// Of floats. The answer is an i1.
rp_value *rp_build_has_negative_zero(rp_builder *b, rp_value *x);

// slots.c

// By value id, for the first `count`: a prefix's length past which the value's rows are zero, or
// null.
typedef struct {
  rp_value **at;
  size_t count;
} rp_zero_tails;

// Makes a product and its softmax stop where a mask of few rows keeps nothing more.
rp_zero_tails rp_skip_unused_slots(rp_module *module);

// zero_weights.c

// Makes attention's product with a cache of values stop after the last weight that is not zero.
void rp_skip_zero_weights(rp_module *module, rp_zero_tails zeros, bool has_notes);

// stores.c

// The update by which a loop over tiles stores its part of result `k`, or null.
rp_node *rp_tile_store(const rp_node *loop, size_t k);
// After the last round. `uses` is set.
void rp_store_tiles_in_place(rp_module *module);

// rematerialize.c

// Clones huge values for their late readers. It leaves the facts out of date if it traces any axis.
void rp_rematerialize(rp_tiler *self, rp_region *block);

// estimate.c

typedef struct {
  int64_t tile; // In units.
  double gain_ns, untiled_ns;
  double unavoidable_ns; // Of the untiled time: that of getting memory for the exports.
} rp_tile_choice;

// The best size of a tile. `threads` are those that the block can use.
rp_tile_choice rp_choose_tile(const rp_tiled_region *region, int threads, bool may_tile_again);
// The time of one iteration of a loop.
double rp_iteration_ns(rp_tiler *self, const rp_node *loop, int threads);

// build.c

// What takes the place of the block's nodes from `first` to `last`.
typedef struct {
  uint32_t first, last;
  rp_node_list nodes;
  rp_value_list exports;
  rp_values made; // For each export.
} rp_replacement;

rp_replacement rp_build_region(const rp_tiled_region *region, int64_t tile, bool is_parallel);
