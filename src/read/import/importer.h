// What the importer's files share.
#pragma once

#include "ir/builder.h"
#include "read/source.h"

typedef struct {
  rp_arena *arena;
  rp_builder builder;
  const rp_source_op *op;       // The one being imported.
  const rp_location *call_site; // Of some call to the function being imported.
  // With unknown sizes about, a function is imported once for each list of argument types and
  // known integers. Otherwise it is imported once, after its caller.
  bool specializes;
  bool keeps_shardings;
  const rp_attr *meshes; // The text of Shardy's, by name.
  int depth;
  rp_table functions, instances, known_integers;
  RP_LIST(struct rp_function_instance *) pending;
} rp_importer;

// Makes `op` the one being imported. JAX gives no line to the ops in its own library's functions,
// so those take the line of a call.
void rp_import_focus(rp_importer *im, const rp_source_op *op);

// Fails with "OP at LOCATION: MESSAGE".
_Noreturn void rp_import_fail(const rp_importer *im, rp_error_code code, const char *format, ...)
    RP_PRINTF(3, 4);

#define RP_IMPORT_REQUIRE(im, condition, ...) \
  ((condition) ? (void)0 : rp_import_fail((im), RP_INVALID_ARGUMENT, __VA_ARGS__))

// Imports the region's ops to the open region, and returns what it returns.
rp_values rp_import_inline(rp_importer *im, const rp_source_region *region, rp_values arguments);

// A region of its own. `parameters` may be null, for the types that the region declares.
rp_region *rp_import_region(rp_importer *im, const rp_source_region *region,
                            const rp_values *parameters);

// The function of that name, for a call with these arguments, which may be null.
rp_function *rp_import_callee(rp_importer *im, rp_bytes name, const rp_values *arguments);

// The leaves of the types of `values`.
const rp_type *rp_import_types(rp_importer *im, const rp_source_value *values, size_t count,
                               size_t *leaf_count);

// The attributes of `op`, from those of the op being imported. Null if it has none.
rp_attrs *rp_import_attrs(rp_importer *im, rp_op op, rp_values operands);
int64_t rp_import_integer(rp_importer *im, const char *name);
// Empty if there is no such attribute.
rp_dims rp_import_dims(rp_importer *im, const char *name);
// Of a list or a tensor, which may be null. `name` is for errors.
rp_dims rp_import_integers(rp_importer *im, const char *name, const rp_attr *attr, int64_t most);
// As a matrix, if they are given as axes of a mesh. Anything else is returned as it is.
const rp_attr *rp_import_groups(rp_importer *im, const rp_attr *groups);

// The results of an op whose form is neither plain nor to do with a program's structure.
rp_values rp_import_rewritten(rp_importer *im, rp_values operands);
// Builds and checks one op. The shape of `type` counts only where the operands do not decide it.
rp_value *rp_import_build(rp_importer *im, rp_op op, rp_values operands, const rp_attrs *attrs,
                          rp_type type);
// A comparison's operands. If its order is the weak one, these and `attrs` change to the total one.
rp_values rp_import_compared(rp_importer *im, rp_values operands, rp_attrs *attrs);
// For one operand or two.
rp_value *rp_import_einsum(rp_importer *im, rp_values operands, rp_type type);
rp_value *rp_import_index_select(rp_importer *im, rp_value *x, rp_value *index, rp_type type);
rp_value *rp_import_high_product(rp_importer *im, rp_value *x, rp_value *y);
rp_value *rp_import_ragged_dot(rp_importer *im, rp_values operands, rp_type type);

// Puts the meshes among the module's attributes, and sets `keeps_shardings`.
void rp_import_meshes(rp_importer *im, const rp_source_region *top);
// What the op being imported says about shardings, as a dictionary or null.
const rp_attr *rp_import_annotations(rp_importer *im);
// `results`, constrained to the shardings that the op being imported gives them.
rp_values rp_import_result_shardings(rp_importer *im, rp_values results);
rp_values rp_import_constraint(rp_importer *im, rp_values operands);
rp_values rp_import_manual(rp_importer *im, rp_values operands);

// The elements of a small tensor of integers, if constants decide them. Otherwise null.
const rp_dims *rp_known_integers(rp_importer *im, const rp_value *value);
