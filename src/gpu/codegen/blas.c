// Hands a product to the vendor's BLAS. An operand that is not a plain matrix, such as the windows
// of a convolution, is first packed into one if the product is large enough to repay that. Operands
// that were widened from f16 or bf16 go as they were, so that tensor cores multiply them.
#include "gpu/codegen/builder.h"

enum { A, B, PRODUCT, PLACES };

// Tensor cores read narrow matrices in pieces of this many elements, which must be aligned.
enum { NARROW_ALIGNMENT = 8 };

// The stride of an index along the points of a role, in row-major order. False if it has no one
// stride.
static bool find_stride(const rp_kernel *kernel, rp_index index, rp_roles role, int64_t *stride) {
  int64_t inner = 1;
  *stride = 0;
  for (int v = (int)kernel->variables.count; v-- > 0;) {
    rp_variable variable = kernel->variables.at[v];
    if (!(role >> variable.role & 1) || variable.size == 1) continue;
    int64_t scale = rp_index_scale(index, v);
    if (inner == 1) *stride = scale;
    if (scale < 0 || scale != rp_saturating_multiply(*stride, inner)) return false;
    inner *= variable.size;
  }
  return true;
}

// Describes an operand as a column-major matrix whose rows and columns have these roles.
static bool is_plain_matrix(const rp_kernel *kernel, const rp_expr *load, rp_roles rows,
                            rp_roles columns, struct rp_gemm_operand *out) {
  if (load->kind != RP_EXPR_LOAD || load->operand_count) return false;
  for (size_t i = 0; i < load->index.count; i++)
    if (load->index.terms[i].atom->kind != RP_EXPR_VARIABLE) return false;
  int64_t down, across;
  if (!find_stride(kernel, load->index, rows, &down) ||
      !find_stride(kernel, load->index, columns, &across) ||
      !find_stride(kernel, load->index, RP_ROLES(GIVEN), &out->batch_stride))
    return false;
  out->offset = load->index.constant;
  out->is_transposed = down != 1;
  out->leading = down == 1 ? across : down;
  return (down == 1 || across == 1) && out->leading <= INT32_MAX &&
         out->leading >= rp_count_points(kernel, down == 1 ? rows : columns);
}

// Whether the kernel does nothing but store the product, densely and in the order of its variables.
static bool stores_only_product(const rp_kernel *kernel) {
  if (kernel->stores.count != 1 || kernel->stores.at[0].value != kernel->matmul.product)
    return false;
  int64_t stride = 1;
  for (int v = (int)kernel->variables.count; v-- > 0;) {
    rp_variable variable = kernel->variables.at[v];
    if (variable.role == RP_ROLE_REDUCED || variable.size == 1) continue;
    if (rp_index_scale(kernel->stores.at[0].index, v) != stride) return false;
    stride *= variable.size;
  }
  return true;
}

// The 16-bit float that an operand widens, or null.
static const rp_expr *narrow_source(const rp_gpu_limits *limits, const rp_expr *operand) {
  if (operand->kind != RP_EXPR_OP || operand->op.op != RP_OP_CONVERT || operand->element != RP_F32)
    return NULL;
  const rp_expr *source = operand->operands[0];
  return source->element == RP_F16 || (source->element == RP_BF16 && limits->bf16) ? source : NULL;
}

// As BLAS sees it.
typedef struct {
  const rp_expr *value;
  rp_roles rows, columns;
  struct rp_gemm_operand *matrix;
} operand;

static bool can_read_in_place(const rp_kernel *kernel, operand x) {
  if (!is_plain_matrix(kernel, x.value, x.rows, x.columns, x.matrix)) return false;
  return rp_element_bytes(x.value->element) >= (int)sizeof(float) ||
         (x.matrix->offset % NARROW_ALIGNMENT == 0 &&
          x.matrix->batch_stride % NARROW_ALIGNMENT == 0);
}

// Keeps the order in which the operand lies, so that both loads and stores are contiguous.
static void pack(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel, operand x,
                 const rp_address *to) {
  bool is_transposed = rp_lies_along_depth(kernel, x.value) == (x.columns == RP_ROLES(REDUCED));
  rp_roles order[] = {is_transposed ? x.columns : x.rows, is_transposed ? x.rows : x.columns,
                      RP_ROLES(GIVEN)};
  *x.matrix = (struct rp_gemm_operand){is_transposed, 0, rp_count_points(kernel, order[0]),
                                       rp_count_points(kernel, x.rows | x.columns)};
  int64_t range = rp_count_points(kernel, x.rows | x.columns | RP_ROLES(GIVEN));
  rp_ref number, is_active;
  rp_gpu_builder *k = rp_begin_spread(self, node, range, &number, &is_active);
  rp_when(k->f, is_active);
  rp_emitter *emitter = rp_emitter_new(k->frame, &kernel->body->graph);
  rp_ref rest = number;
  for (size_t i = 0; i < RP_COUNT_OF(order); i++)
    rp_bind_point(emitter, kernel, order[i],
                  rp_take_short_coordinate(k->f, &rest, &range, rp_count_points(kernel, order[i])));
  rp_emit_store(k->f, x.value->element, rp_emit(emitter, x.value),
                rp_access_at(rp_frame_access(k->frame, to), number));
  rp_end_when(k->f, is_active);
  rp_add_command(self, rp_end_kernel(k));
}

static bool repays_packing(const rp_kernel *kernel, operand x, int64_t packed_bytes) {
  rp_roles all = RP_ROLES(GIVEN) | RP_ROLES(ROW) | RP_ROLES(COLUMN) | RP_ROLES(REDUCED);
  int64_t uses = rp_count_points(kernel, all & ~(RP_ROLES(GIVEN) | x.rows | x.columns));
  return uses >= RP_GPU_PACKED_USES && rp_count_points(kernel, all) >= RP_GPU_PACKED_WORK &&
         packed_bytes <= RP_GPU_MAX_PACKED_BYTES;
}

// A row-major product is the column-major one of its operands in the other order.
bool rp_run_with_blas(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel) {
  rp_type type = node->results.at[0]->type;
  const rp_expr *left = kernel->matmul.left, *right = kernel->matmul.right;
  const rp_expr *narrow_left = narrow_source(self->limits, left);
  const rp_expr *narrow_right = narrow_source(self->limits, right);
  if (narrow_left && narrow_right && narrow_left->element == narrow_right->element) {
    left = narrow_left;
    right = narrow_right;
  }
  rp_gemm gemm = {left->element, rp_count_points(kernel, RP_ROLES(COLUMN)),
                  rp_count_points(kernel, RP_ROLES(ROW)),
                  rp_count_points(kernel, RP_ROLES(REDUCED)),
                  rp_count_points(kernel, RP_ROLES(GIVEN))};
  if (!self->limits->blas || !rp_is_float(type.element) ||
      rp_max(rp_max(gemm.m, gemm.n), rp_max(gemm.k, gemm.batches)) > INT32_MAX)
    return false;

  operand operands[] = {[A] = {right, RP_ROLES(COLUMN), RP_ROLES(REDUCED), &gemm.a},
                        [B] = {left, RP_ROLES(REDUCED), RP_ROLES(ROW), &gemm.b}};
  int64_t bytes[PLACES] = {[PRODUCT] = stores_only_product(kernel) ? 0 : rp_type_bytes(type)};
  for (int i = A; i <= B; i++) {
    operand x = operands[i];
    if (can_read_in_place(kernel, x)) continue;
    bytes[i] = rp_saturating_multiply(rp_count_points(kernel, RP_ROLES(GIVEN) | x.rows | x.columns),
                                      rp_element_bytes(gemm.element));
    if (!repays_packing(kernel, x, bytes[i])) return false;
  }

  rp_address places[PLACES];
  rp_workspace_parts(self, bytes, places, PLACES);
  for (int i = A; i <= B; i++) {
    if (bytes[i]) pack(self, node, kernel, operands[i], &places[i]);
    else places[i] = operands[i].value->address;
  }
  if (!bytes[PRODUCT]) places[PRODUCT] = kernel->stores.at[0].address;
  rp_gpu_command command = {RP_COMMAND_GEMM,
                            .gemm = rp_arena_copy(self->lasting, &gemm, 1, sizeof gemm)};
  for (int i = 0; i < PLACES; i++) rp_add_place(self, &command, places[i]);
  rp_add_command(self, command);
  RP_PUSH(self->arena, self->out.library_calls, (rp_gpu_library_call){"blas", gemm.element, node});
  if (bytes[PRODUCT]) rp_run_epilogue(self, node, kernel, &places[PRODUCT], 1);
  return true;
}
