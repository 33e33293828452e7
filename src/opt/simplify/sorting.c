// Sort and top_k become a search for positions, by unsigned keys where the comparator allows, and
// gathers. All of it works along the last dimension.
#include "opt/shapes.h"
#include "opt/simplify/serial.h"
#include "opt/simplify/simplify.h"

enum { LONGEST_RANKED_ROW = 16, FEWEST_RANKED_ROWS = 256 };

// The low `bits` of `value`, an unsigned integer, ascend in the wanted order.
typedef struct {
  rp_value *value;
  int bits;
} sort_key;

static rp_value *with_bits(rp_builder *b, rp_op op, rp_value *x, uint64_t bits) {
  return rp_build_binary(b, op, x, rp_build_bits(b, x->type, bits));
}

static sort_key build_key(rp_builder *b, rp_value *x, bool is_total, bool descends) {
  rp_element element = x->type.element;
  if (element == RP_I1) x = rp_build_convert(b, x, RP_U2);
  if (rp_is_float(element) && rp_elements[element].specials != RP_SPECIALS_IEEE)
    x = rp_build_convert(b, x, RP_F32);
  if (rp_is_float(element) && !is_total) {
    rp_value *zero = rp_build_bits(b, x->type, 0);
    x = rp_build_select(b, rp_build_compare(b, RP_EQ, x, zero), zero, x);
  }
  int bits = rp_element_bits(x->type.element);
  uint64_t sign = UINT64_C(1) << (bits - 1);
  rp_value *key = rp_build_bitcast(b, x, rp_unsigned_element(bits));
  if (rp_is_signed(element)) key = with_bits(b, RP_OP_XOR, key, sign);
  if (rp_is_float(element)) {
    // Negative numbers descend as their magnitudes ascend.
    rp_value *if_negative = with_bits(b, RP_OP_SHIFT_RIGHT_ARITHMETIC, key, (uint64_t)bits - 1);
    key = rp_build_binary(b, RP_OP_XOR, key, with_bits(b, RP_OP_OR, if_negative, sign));
  }
  return (sort_key){descends ? rp_build_unary(b, RP_OP_NOT, key) : key, bits};
}

static rp_value *word_of(rp_builder *b, sort_key key, int bits) {
  return rp_build_convert(b, key.value, bits > 32 ? RP_U64 : RP_U32);
}

static sort_key join_keys(rp_builder *b, sort_key major, sort_key minor) {
  int bits = major.bits + minor.bits;
  rp_value *high = with_bits(b, RP_OP_SHIFT_LEFT, word_of(b, major, bits), (uint64_t)minor.bits);
  return (sort_key){rp_build_binary(b, RP_OP_OR, high, word_of(b, minor, bits)), bits};
}

// A comparator that has been applied with the same tensors on both its sides. Equal nodes merge, so
// two of its values have become one if they are the same function of their sides.
typedef struct {
  rp_builder *b;
  rp_dims shape;
  uint32_t first_id;
  unsigned char *sides; // By id, from `first_id`.
} comparison;

enum { LEFT = 1, RIGHT = 2 };

static unsigned side_of(const comparison *c, const rp_value *value) {
  return value->id < c->first_id ? 0 : c->sides[value->id - c->first_id];
}

static comparison analyse(rp_builder *b, const rp_region *region, rp_values inputs) {
  comparison c = {b, inputs.at[0]->type.shape, region->parameters.at[0]->id};
  c.sides = RP_NEW_ARRAY(b->arena, unsigned char, b->module->value_count - c.first_id);
  rp_values arguments = rp_values_new(b->arena, 2 * inputs.count);
  for (size_t i = 0; i < arguments.count; i++) {
    arguments.at[i] = inputs.at[i / 2];
    c.sides[i] = i % 2 ? RIGHT : LEFT;
  }
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t k = 0; k < node->operands.count; k++)
      c.sides[node->results.at[0]->id - c.first_id] |= side_of(&c, node->operands.at[k]);
  }
  rp_apply_region(b, region, arguments);
  return c;
}

// What `test` compares, if it compares one function of the left side with the same of the right.
static rp_value *compared_function(const comparison *c, const rp_value *test) {
  if (!rp_made_by(test, RP_OP_COMPARE)) return NULL;
  rp_value *x = test->node->operands.at[0], *y = test->node->operands.at[1];
  if (side_of(c, x) * side_of(c, y) != LEFT * RIGHT) return NULL;
  rp_value *function = rp_applied_value(c->b, x, c->shape);
  return function == rp_applied_value(c->b, y, c->shape) ? function : NULL;
}

static bool match_strict_order(const comparison *c, const rp_value *test, sort_key *key) {
  rp_value *function = compared_function(c, test);
  if (!function) return false;
  int64_t direction = test->node->attrs->compare.direction;
  if (direction != RP_LT && direction != RP_GT) return false;
  bool descends = (direction == RP_GT) == (side_of(c, test->node->operands.at[0]) == LEFT);
  *key = build_key(c->b, function, test->node->attrs->compare.order == RP_ORDER_TOTAL, descends);
  return true;
}

// For `before || (tied && rest)`, where `before` and `tied` compare the same thing: `rest`.
static const rp_value *match_tie_break(const comparison *c, const rp_value *before,
                                       const rp_value *both) {
  if (!rp_made_by(both, RP_OP_AND) || !compared_function(c, before)) return NULL;
  for (size_t i = 0; i < 2; i++) {
    const rp_value *tied = both->node->operands.at[i];
    if (compared_function(c, tied) == compared_function(c, before) &&
        tied->node->attrs->compare.direction == RP_EQ &&
        tied->node->attrs->compare.order == before->node->attrs->compare.order)
      return both->node->operands.at[1 - i];
  }
  return NULL;
}

typedef RP_LIST(sort_key) key_list;

// Finds the keys of a lexicographic comparator, the most significant first.
static bool match_keys(const comparison *c, const rp_value *test, key_list *keys) {
  while (test) {
    const rp_value *before = test, *rest = NULL;
    if (rp_made_by(test, RP_OP_OR)) {
      rp_value *const *either = test->node->operands.at;
      size_t first = rp_made_by(either[0], RP_OP_COMPARE) ? 0 : 1;
      before = either[first];
      rest = match_tie_break(c, before, either[1 - first]);
      if (!rest) return false;
    }
    sort_key key;
    if (!match_strict_order(c, before, &key)) return false;
    sort_key *last = keys->count ? &keys->at[keys->count - 1] : NULL;
    if (last && last->bits + key.bits <= 64) *last = join_keys(c->b, *last, key);
    else RP_PUSH(c->b->arena, *keys, key);
    test = rest;
  }
  return true;
}

static int64_t row_length(const rp_value *x) { return x->type.shape.at[rp_rank(x) - 1]; }

static rp_type positions_type(rp_arena *arena, const rp_value *x, int64_t count) {
  rp_dims shape = rp_dims_copy(arena, x->type.shape);
  shape.at[shape.count - 1] = count;
  return (rp_type){rp_index_element(row_length(x)), shape};
}

// Many short rows are sorted along vectors, by comparing all pairs. An element's rank is the number
// of those that go before it.
static rp_value *positions_by_ranks(rp_builder *b, rp_value *keys, rp_type type) {
  size_t last = rp_rank(keys) - 1;
  rp_dims rows = rp_dims_range(b->arena, 0, last), pairs = RP_DIMS((int64_t)last + 1);
  rp_dims along_first = rp_dims_range(b->arena, 0, last + 1);
  rp_dims along_second = rp_dims_join(b->arena, rows, pairs);
  rp_type square = {type.element,
                    rp_dims_join(b->arena, keys->type.shape, RP_DIMS(row_length(keys)))};
  rp_value *own = rp_build_broadcast(b, keys, along_first, square.shape);
  rp_value *other = rp_build_broadcast(b, keys, along_second, square.shape);
  rp_value *other_is_earlier = rp_build_compare(b, RP_LT, rp_build_iota(b, square, pairs.at[0]),
                                                rp_build_iota(b, square, (int64_t)last));
  rp_value *is_before = rp_build_binary(
      b, RP_OP_OR, rp_build_compare(b, RP_LT, other, own),
      rp_build_binary(b, RP_OP_AND, other_is_earlier, rp_build_compare(b, RP_EQ, other, own)));
  rp_value *zero = rp_build_bits(b, rp_scalar_type(type.element), 0);
  rp_value *ranks =
      rp_build_reduce(b, RP_OP_ADD, rp_build_convert(b, is_before, type.element), zero, pairs);

  square.shape = rp_dims_join(b->arena, type.shape, RP_DIMS(row_length(keys)));
  rp_value *goes_here =
      rp_build_compare(b, RP_EQ, rp_build_broadcast(b, ranks, along_second, square.shape),
                       rp_build_iota(b, square, (int64_t)last));
  rp_value *found = rp_build_select(b, goes_here, rp_build_iota(b, square, pairs.at[0]),
                                    rp_build_bits(b, square, 0));
  return rp_build_reduce(b, RP_OP_OR, found, zero, pairs);
}

static rp_value *build_argsort(rp_builder *b, sort_key key, int64_t count) {
  rp_type type = positions_type(b->arena, key.value, count);
  if (row_length(key.value) == 1) return rp_build_bits(b, type, 0);
  if (row_length(key.value) <= LONGEST_RANKED_ROW &&
      rp_type_count(key.value->type) / row_length(key.value) >= FEWEST_RANKED_ROWS)
    return positions_by_ranks(b, word_of(b, key, key.bits), type);
  return rp_build(b, RP_OP_ARGSORT, RP_VALUES(word_of(b, key, key.bits)), NULL, type);
}

static bool counts_along_rows(rp_value *x) {
  if (!rp_made_by(rp_view_base(x), RP_OP_IOTA)) return false;
  if (rp_view_base(x) == x) return true;
  rp_view view = x->node->attrs->view;
  size_t last = rp_rank(x) - 1;
  return rp_dims_find(view.source_dims, 0) == (int64_t)last && view.steps.at[last] == 1 &&
         view.offsets.at[0] == 0;
}

static rp_value *take_from_rows(rp_builder *b, rp_value *x, rp_value *positions) {
  if (row_length(x) == 1) return x;
  if (counts_along_rows(x)) return rp_build_convert(b, positions, x->type.element);
  size_t rank = rp_rank(x);
  rp_dims rows = rp_dims_range(b->arena, 0, rank - 1), last = RP_DIMS((int64_t)rank - 1);
  rp_attrs attrs = {.indexing = {.collapsed_dims = last,
                                 .operand_batching_dims = rows,
                                 .index_batching_dims = rows,
                                 .index_map = last,
                                 .index_vector_dim = (int64_t)rank,
                                 .slice_sizes = rp_dims_filled(b->arena, rank, 1)}};
  return rp_build(b, RP_OP_GATHER, RP_VALUES(x, positions), &attrs,
                  (rp_type){x->type.element, positions->type.shape});
}

// Sorting is stable, so keys too wide for one word are sorted in turn, the least significant first.
static rp_value *positions_by_keys(rp_builder *b, key_list keys, int64_t count) {
  rp_value *positions = NULL;
  for (size_t i = keys.count; i-- > 0;) {
    sort_key key = keys.at[i];
    if (positions) key.value = take_from_rows(b, key.value, positions);
    rp_value *order = build_argsort(b, key, i ? row_length(key.value) : count);
    positions = positions ? take_from_rows(b, positions, order) : order;
  }
  return positions;
}

// Whether the elements at `first` go before those at `second`. Ties go by position.
static rp_value *goes_before(rp_builder *b, rp_values inputs, const rp_region *comparator,
                             rp_value *first, rp_value *second) {
  rp_values forward = rp_values_new(b->arena, 2 * inputs.count),
            backward = rp_values_new(b->arena, forward.count);
  for (size_t i = 0; i < forward.count; i++)
    backward.at[i ^ 1] = forward.at[i] =
        take_from_rows(b, inputs.at[i / 2], i % 2 ? second : first);
  rp_value *is_less = rp_apply_region(b, comparator, forward).at[0];
  rp_value *is_greater = rp_apply_region(b, comparator, backward).at[0];
  return rp_build_select(b, rp_build_compare(b, RP_LT, first, second),
                         rp_build_unary(b, RP_OP_NOT, is_greater), is_less);
}

// A bitonic network in a loop. At each stage an element meets the one whose index differs by a
// mask, if the row is that long, and the earlier place takes the lesser.
static rp_value *positions_by_network(rp_builder *b, rp_values inputs,
                                      const rp_region *comparator) {
  int64_t length = row_length(inputs.at[0]);
  rp_type type = positions_type(b->arena, inputs.at[0], length);
  rp_value *places = rp_build_iota(b, type, (int64_t)type.shape.count - 1);
  RP_LIST(int64_t) masks = {0};
  for (int64_t half = 1; half < length; half *= 2)
    for (int64_t gap = half; gap; gap /= 2)
      RP_PUSH(b->arena, masks, gap == half ? 2 * half - 1 : gap);
  if (!masks.count) return places;
  rp_value *table = rp_build(b, RP_OP_CONSTANT, (rp_values){0}, &(rp_attrs){.literal = {masks.at}},
                             (rp_type){RP_I64, RP_DIMS((int64_t)masks.count)});

  rp_counted_loop loop = rp_begin_loop(b, (int64_t)masks.count, RP_VALUES(places));
  rp_value *mask = rp_build_convert(b, rp_build_item_at(b, table, loop.index), type.element);
  rp_value *partners = rp_build_binary(b, RP_OP_XOR, places, rp_build_splat(b, mask, type.shape));
  rp_value *own = loop.carried.at[0], *other = take_from_rows(b, own, partners);
  rp_value *swaps = rp_build_compare(b, RP_EQ, goes_before(b, inputs, comparator, other, own),
                                     rp_build_compare(b, RP_LT, places, partners));
  swaps = rp_build_binary(b, RP_OP_AND, swaps,
                          rp_build_compare(b, RP_LT, partners, rp_build_integer(b, type, length)));
  return rp_end_loop(b, &loop, RP_VALUES(rp_build_select(b, swaps, other, own))).at[0];
}

// The first `count` positions, and perhaps more.
static rp_value *sorted_positions(rp_builder *b, rp_values inputs, rp_region *comparator,
                                  int64_t count) {
  rp_remove_dead_nodes(comparator);
  if (!rp_is_scalar_code(comparator)) return positions_by_network(b, inputs, comparator);
  comparison c = analyse(b, comparator, inputs);
  key_list keys = {0};
  if (match_keys(&c, comparator->results.at[0], &keys)) return positions_by_keys(b, keys, count);
  rp_type type = positions_type(b->arena, inputs.at[0], row_length(inputs.at[0]));
  rp_node_spec spec = {RP_OP_ARGSORT_BY, inputs, NULL, &type, 1, &comparator, 1};
  return rp_build_node(b, &spec).at[0];
}

void rp_expand_sort(rp_builder *b, const rp_node *node, rp_region *comparator, int64_t count,
                    rp_value **results) {
  int64_t rank = (int64_t)rp_rank(node->operands.at[0]);
  int64_t dimension = (node->attrs->sort.dimension + rank) % rank;
  rp_dims swap = rp_dims_range(b->arena, 0, (size_t)rank);
  swap.at[dimension] = rank - 1;
  swap.at[rank - 1] = dimension;
  rp_values inputs = rp_values_new(b->arena, node->operands.count);
  for (size_t i = 0; i < inputs.count; i++)
    inputs.at[i] = rp_build_transpose(b, node->operands.at[i], swap);

  rp_value *positions = sorted_positions(b, inputs, comparator, count);
  positions = rp_build_slice_in_dim(b, positions, rank - 1, 0, count, 1);
  for (size_t i = 0; i < inputs.count; i++) {
    rp_value *x = inputs.at[i], *zero = rp_build_bits(b, rp_scalar_type(x->type.element), 0);
    rp_value *sorted = rp_build_transpose(b, take_from_rows(b, x, positions), swap);
    results[i] = rp_build_pad_in_dim(b, sorted, zero, dimension, 0, row_length(x) - count);
  }
}

bool rp_expand_top_k(rp_builder *b, const rp_node *node, rp_value **results) {
  rp_value *x = node->operands.at[0];
  rp_value *positions = build_argsort(b, build_key(b, x, true, true), node->attrs->k);
  results[0] = take_from_rows(b, x, positions);
  results[1] = rp_build_convert(b, positions, node->results.at[1]->type.element);
  return true;
}
