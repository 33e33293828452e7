// The products and the gather that the specification leaves out, in terms of its ops.
#include <inttypes.h>

#include "ir/build.h"
#include "read/import/importer.h"

// A tensor, with a letter for each dimension.
typedef struct {
  rp_value *value;
  rp_dims letters;
} labelled;

// Takes letters up to `ending`, which is empty for the end of the text.
static rp_dims take_letters(rp_importer *im, rp_bytes *text, const char *ending) {
  RP_LIST(int64_t) letters = {0};
  for (size_t size = strlen(ending);; text->data++, text->size--) {
    if (size ? text->size >= size && !memcmp(text->data, ending, size) : !text->size) {
      *text = (rp_bytes){text->data + size, text->size - size};
      return (rp_dims){letters.at, letters.count};
    }
    RP_IMPORT_REQUIRE(im, text->size, "einsum_config lacks '%s'", ending);
    unsigned char c = (unsigned char)*text->data;
    if (c == ' ') continue;
    if (c == '.' || rp_dims_has((rp_dims){letters.at, letters.count}, c))
      rp_import_fail(im, RP_UNIMPLEMENTED, "an ellipsis or a repeated letter is not supported");
    RP_IMPORT_REQUIRE(im, (c | 32) >= 'a' && (c | 32) <= 'z', "einsum_config must hold letters");
    RP_PUSH(im->arena, letters, c);
  }
}

// The positions of those `letters` that are, or are not, among `others`.
static rp_dims positions_where(rp_arena *arena, rp_dims letters, bool is_among, rp_dims others) {
  RP_LIST(int64_t) found = {0};
  for (size_t d = 0; d < letters.count; d++)
    if (rp_dims_has(others, letters.at[d]) == is_among) RP_PUSH(arena, found, (int64_t)d);
  return (rp_dims){found.at, found.count};
}

static rp_dims letters_where(rp_arena *arena, rp_dims letters, bool is_among, rp_dims others) {
  return rp_dims_pick(arena, letters, positions_where(arena, letters, is_among, others));
}

static rp_dims positions_of(rp_importer *im, rp_dims wanted, rp_dims letters) {
  rp_dims positions = rp_dims_new(im->arena, wanted.count);
  for (size_t i = 0; i < wanted.count; i++) {
    positions.at[i] = rp_dims_find(letters, wanted.at[i]);
    RP_IMPORT_REQUIRE(im, positions.at[i] >= 0, "no operand has the letter %c", (char)wanted.at[i]);
  }
  return positions;
}

static labelled summed_to(rp_importer *im, labelled x, rp_dims kept) {
  rp_dims summed = positions_where(im->arena, x.letters, false, kept);
  if (!summed.count) return x;
  rp_value *zero = rp_build_bits(&im->builder, rp_scalar_type(x.value->type.element), 0);
  return (labelled){rp_build_reduce(&im->builder, RP_OP_ADD, x.value, zero, summed),
                    letters_where(im->arena, x.letters, true, kept)};
}

static labelled multiplied(rp_importer *im, labelled x, labelled y, rp_dims kept, rp_type type) {
  rp_arena *arena = im->arena;
  x = summed_to(im, x, rp_dims_join(arena, kept, y.letters));
  y = summed_to(im, y, rp_dims_join(arena, kept, x.letters));
  rp_dims shared = letters_where(arena, x.letters, true, y.letters);
  rp_dims batch = letters_where(arena, shared, true, kept);
  rp_dims summed = letters_where(arena, shared, false, kept);
  rp_attrs attrs = {.dot = {positions_of(im, batch, x.letters), positions_of(im, batch, y.letters),
                            positions_of(im, summed, x.letters),
                            positions_of(im, summed, y.letters)}};
  rp_dims own = letters_where(arena, rp_dims_join(arena, x.letters, y.letters), false, shared);
  return (labelled){
      rp_import_build(im, RP_OP_DOT_GENERAL, RP_VALUES(x.value, y.value), &attrs, type),
      rp_dims_join(arena, batch, own)};
}

rp_value *rp_import_einsum(rp_importer *im, rp_values operands, rp_type type) {
  const rp_attr *config = rp_source_attr(im->op, "einsum_config");
  RP_IMPORT_REQUIRE(im, config && config->kind == RP_ATTR_STRING, "einsum_config must be a string");
  rp_bytes text = config->text;
  labelled in[2];
  for (size_t i = 0; i < operands.count; i++) {
    in[i] =
        (labelled){operands.at[i], take_letters(im, &text, i + 1 < operands.count ? "," : "->")};
    RP_IMPORT_REQUIRE(im, in[i].value->type.element != RP_TOKEN, "it takes only tensors");
    RP_IMPORT_REQUIRE(im, in[i].letters.count == rp_rank(in[i].value),
                      "operand %zu has %zu dimensions, but %zu letters", i, rp_rank(in[i].value),
                      in[i].letters.count);
  }
  rp_dims kept = take_letters(im, &text, "");
  labelled out =
      operands.count == 2 ? multiplied(im, in[0], in[1], kept, type) : summed_to(im, in[0], kept);
  rp_attrs attrs = {.permutation = positions_of(im, kept, out.letters)};
  return rp_import_build(im, RP_OP_TRANSPOSE, RP_VALUES(out.value), &attrs, type);
}

// The result has the operand's dimensions, with those of the index in place of `dim`.
rp_value *rp_import_index_select(rp_importer *im, rp_value *x, rp_value *index, rp_type type) {
  rp_arena *arena = im->arena;
  int64_t rank = (int64_t)rp_rank(x), index_rank = (int64_t)rp_rank(index);
  int64_t dim = rp_import_integer(im, "dim"), batch = rp_import_integer(im, "batch_dims");
  if (dim < 0) dim += rank;
  if (batch < 0) batch += index_rank;
  RP_IMPORT_REQUIRE(im, 0 <= batch && batch <= dim && dim < rank && batch <= index_rank,
                    "dim %" PRId64 " and batch_dims %" PRId64 " do not suit the operands", dim,
                    batch);
  rp_dims batches = rp_dims_range(arena, 0, (size_t)batch),
          sizes = rp_dims_copy(arena, x->type.shape);
  for (int64_t d = 0; d <= dim; d++)
    if (d < batch || d == dim) sizes.at[d] = rp_min(sizes.at[d], 1);
  rp_dims window =
      rp_dims_join(arena, rp_dims_range(arena, batch, (size_t)(dim - batch)),
                   rp_dims_range(arena, dim + index_rank - batch, (size_t)(rank - dim - 1)));
  rp_attrs attrs = {.indexing = {.window_dims = window,
                                 .collapsed_dims = RP_DIMS(dim),
                                 .operand_batching_dims = batches,
                                 .index_batching_dims = batches,
                                 .index_map = RP_DIMS(dim),
                                 .index_vector_dim = index_rank,
                                 .slice_sizes = sizes}};
  return rp_import_build(im, RP_OP_GATHER, RP_VALUES(x, index), &attrs, type);
}

static rp_value *with_integer(rp_builder *b, rp_op op, rp_value *x, int64_t integer) {
  return rp_build_binary(b, op, x, rp_build_integer(b, x->type, integer));
}

rp_value *rp_import_high_product(rp_importer *im, rp_value *x, rp_value *y) {
  rp_builder *b = &im->builder;
  rp_element element = x->type.element;
  RP_IMPORT_REQUIRE(im, rp_is_integer(element) && rp_type_equal(x->type, y->type),
                    "it takes integers of one type");
  int bits = rp_element_bits(element);
  rp_op down = rp_is_signed(element) ? RP_OP_SHIFT_RIGHT_ARITHMETIC : RP_OP_SHIFT_RIGHT_LOGICAL;
  if (bits < 64) {
    rp_element wide = bits < 32 ? RP_I32 : RP_I64;
    x = rp_build_convert(b, x, wide);
    rp_value *product = rp_build_binary(b, RP_OP_MULTIPLY, x, rp_build_convert(b, y, wide));
    return rp_build_convert(b, with_integer(b, down, product, bits), element);
  }
  // Long multiplication in halves, of which only the upper ones have signs.
  rp_value *x_low = with_integer(b, RP_OP_AND, x, UINT32_MAX),
           *x_high = with_integer(b, down, x, 32);
  rp_value *y_low = with_integer(b, RP_OP_AND, y, UINT32_MAX),
           *y_high = with_integer(b, down, y, 32);
  rp_value *carry = with_integer(b, RP_OP_SHIFT_RIGHT_LOGICAL,
                                 rp_build_binary(b, RP_OP_MULTIPLY, x_low, y_low), 32);
  rp_value *first =
      rp_build_binary(b, RP_OP_ADD, carry, rp_build_binary(b, RP_OP_MULTIPLY, x_high, y_low));
  carry = with_integer(b, RP_OP_AND, first, UINT32_MAX);
  rp_value *second =
      rp_build_binary(b, RP_OP_ADD, carry, rp_build_binary(b, RP_OP_MULTIPLY, x_low, y_high));
  rp_value *high = rp_build_binary(b, RP_OP_MULTIPLY, x_high, y_high);
  high = rp_build_binary(b, RP_OP_ADD, high, with_integer(b, down, first, 32));
  return rp_build_binary(b, RP_OP_ADD, high, with_integer(b, down, second, 32));
}
