#include "ir/print.h"

#include <inttypes.h>

#include "ir/analysis.h"

typedef struct {
  rp_text *out;
  size_t *numbers; // By value id: the number in its name.
  size_t result_count, parameter_count;
  int depth;
} printer;

#define PUT(p, ...) rp_append((p)->out, __VA_ARGS__)

static void print_block(printer *p, const rp_region *region, const char *terminator);

static void new_line(printer *p) { PUT(p, "\n%*s", 2 * p->depth, ""); }
static const char *comma(size_t index) { return index ? ", " : ""; }
static const char *type_text(printer *p, const rp_value *value) {
  return rp_type_text(p->out->arena, value->type);
}
static const char *dims_text(printer *p, rp_dims dims) { return rp_dims_text(p->out->arena, dims); }

static void print_value(printer *p, const rp_value *value) {
  PUT(p, "%%%s%zu", value->node ? "" : "arg", p->numbers[value->id]);
  if (value->node && value->node->results.count > 1) PUT(p, "#%" PRIu32, value->index);
}

static void print_values(printer *p, rp_values values) {
  for (size_t i = 0; i < values.count; i++) {
    PUT(p, "%s", comma(i));
    print_value(p, values.at[i]);
  }
}

static void print_arguments(printer *p, rp_values values) {
  PUT(p, "(");
  print_values(p, values);
  PUT(p, ")");
}

static void print_types(printer *p, rp_values values) {
  for (size_t i = 0; i < values.count; i++) PUT(p, "%s%s", comma(i), type_text(p, values.at[i]));
}

static void print_signature(printer *p, const rp_node *node) {
  PUT(p, " : (");
  print_types(p, node->operands);
  PUT(p, node->results.count == 1 ? ") -> " : ") -> (");
  print_types(p, node->results);
  if (node->results.count != 1) PUT(p, ")");
}

static void print_annotations(printer *p, const rp_attr *const *attrs, size_t index) {
  if (!attrs || !attrs[index] || !attrs[index]->count) return;
  PUT(p, " ");
  rp_print_attr(p->out, attrs[index]);
}

static void print_parameters(printer *p, rp_values parameters, const rp_attr *const *attrs) {
  PUT(p, "(");
  for (size_t i = 0; i < parameters.count; i++) {
    p->numbers[parameters.at[i]->id] = p->parameter_count;
    PUT(p, "%s%%arg%zu: %s", comma(i), p->parameter_count++, type_text(p, parameters.at[i]));
    print_annotations(p, attrs, i);
  }
  PUT(p, ")");
}

static void print_symbol(printer *p, rp_bytes name) {
  PUT(p, "@");
  rp_print_name(p->out, name);
}

static const void *member(const rp_node *node, const rp_field *field) {
  return (const char *)node->attrs + field->offset;
}

// A field as it stands after a keyword, or inside a struct.
static void print_plain_field(printer *p, const rp_node *node, const rp_field *field) {
  const void *value = member(node, field);
  if (field->kind == RP_FIELD_DIMS) PUT(p, "%s", dims_text(p, *(const rp_dims *)value));
  else if (field->kind == RP_FIELD_BOOL) PUT(p, *(const bool *)value ? "true" : "false");
  else if (field->choices) PUT(p, "%s", field->choices[*(const int64_t *)value]);
  else PUT(p, "%" PRId64, *(const int64_t *)value);
}

static void print_array(printer *p, rp_dims dims, bool is_bool) {
  PUT(p, is_bool ? "array<i1" : "array<i64");
  for (size_t i = 0; i < dims.count; i++) {
    PUT(p, i ? ", " : ": ");
    if (is_bool) PUT(p, dims.at[i] ? "true" : "false");
    else PUT(p, "%" PRId64, dims.at[i]);
  }
  PUT(p, ">");
}

// A field as it stands in the generic form.
static void print_field(printer *p, const rp_node *node, const rp_field *field) {
  const void *value = member(node, field);
  const rp_dims *dims = value;
  PUT(p, "%s = ", field->name);
  switch (field->kind) {
  case RP_FIELD_DIMS: print_array(p, *dims, !strcmp(field->name, "window_reversal")); break;
  case RP_FIELD_PAIRS: {
    rp_attr pairs = {
        RP_ATTR_TENSOR, {RP_I64, RP_DIMS((int64_t)dims->count / 2, 2)}, .literal = {dims->at}};
    rp_print_attr(p->out, &pairs);
    break;
  }
  case RP_FIELD_FLOAT: {
    uint64_t bits = rp_float_to_bits(RP_F32, *(const double *)value);
    rp_print_attr(p->out, &(rp_attr){RP_ATTR_SCALAR, {RP_F32}, bits});
    break;
  }
  default:
    if (field->choices) PUT(p, "#stablehlo<transpose ");
    print_plain_field(p, node, field);
    if (field->kind == RP_FIELD_INTEGER) PUT(p, field->choices ? ">" : " : i64");
  }
}

static void print_layout(printer *p, int64_t first, int64_t second, rp_dims spatial,
                         const char *letters) {
  PUT(p, "[");
  for (int64_t d = 0; d < (int64_t)spatial.count + 2; d++) {
    if (d == first || d == second) PUT(p, "%s%c", comma((size_t)d), letters[d == second]);
    else PUT(p, "%s%" PRId64, comma((size_t)d), rp_dims_find(spatial, d));
  }
  PUT(p, "]");
}

// Prints the fields that StableHLO keeps in one struct, if the op has any.
static void print_struct(printer *p, const rp_node *node) {
  if (node->op == RP_OP_CONVOLUTION) {
    const rp_convolution *n = &node->attrs->convolution;
    PUT(p, "dimension_numbers = #stablehlo.conv<");
    print_layout(p, n->input_batch, n->input_feature, n->input_spatial, "bf");
    PUT(p, "x");
    print_layout(p, n->kernel_input, n->kernel_output, n->kernel_spatial, "io");
    PUT(p, "->");
    print_layout(p, n->output_batch, n->output_feature, n->output_spatial, "bf");
    PUT(p, ">, ");
  } else if (node->op == RP_OP_GATHER || node->op == RP_OP_SCATTER) {
    PUT(p, node->op == RP_OP_GATHER ? "dimension_numbers = #stablehlo.gather<"
                                    : "scatter_dimension_numbers = #stablehlo.scatter<");
    for (const rp_field *field = rp_ops[node->op].fields;; field++) {
      if (field->kind == RP_FIELD_DIMS && !((const rp_dims *)member(node, field))->count) continue;
      PUT(p, "%s = ", field->name);
      print_plain_field(p, node, field);
      PUT(p, field->kind == RP_FIELD_DIMS ? ", " : ">, ");
      if (field->kind != RP_FIELD_DIMS) break;
    }
  }
}

// StableHLO has a handle in place of a channel's number, and flags that are there or not.
static void print_collective_fields(printer *p, const rp_node *node) {
  const rp_collective *attrs = &node->attrs->collective;
  size_t printed = 0;
  for (const rp_field *field = rp_ops[node->op].fields; field->name; field++) {
    const void *value = member(node, field);
    if (value == &attrs->channel) {
      int type = !attrs->is_host_transfer ? 1 : node->op == RP_OP_SEND ? 2 : 3;
      if (attrs->channel || rp_has_effects(node))
        PUT(p, "%schannel_handle = #stablehlo.channel_handle<handle = %" PRId64 ", type = %d>",
            comma(printed++), attrs->channel, type);
    } else if (field->kind == RP_FIELD_ATTR) {
      if (!attrs->groups) continue;
      PUT(p, "%s%s = ", comma(printed++), field->name);
      rp_print_attr(p->out, attrs->groups);
    } else if (field->kind == RP_FIELD_BOOL && value != &attrs->is_host_transfer) {
      if (*(const bool *)value) PUT(p, "%s%s", comma(printed++), field->name);
    } else {
      PUT(p, "%s", comma(printed++));
      print_field(p, node, field);
    }
  }
}

static bool is_own_attribute(rp_op op, const rp_field *field) {
  if (rp_op_is(op, RP_COLLECTIVE)) return false;
  switch (op) {
  case RP_OP_CONVOLUTION: return !strstr(field->name, "_dimension");
  case RP_OP_GATHER:
  case RP_OP_SCATTER: return field->offset >= offsetof(rp_indexing, slice_sizes);
  case RP_OP_SELECT_AND_SCATTER: return !strstr(field->name, "_dilations");
  default: return true;
  }
}

static void print_generic(printer *p, const rp_node *node) {
  const rp_op_info *info = &rp_ops[node->op];
  PUT(p, "\"%s\"", info->name);
  print_arguments(p, node->operands);
  if (info->fields->name) {
    PUT(p, " <{");
    print_struct(p, node);
    if (rp_op_is(node->op, RP_COLLECTIVE)) print_collective_fields(p, node);
    size_t printed = 0;
    for (const rp_field *field = info->fields; field->name; field++) {
      if (!is_own_attribute(node->op, field)) continue;
      PUT(p, "%s", comma(printed++));
      print_field(p, node, field);
    }
    PUT(p, "}>");
  }
  for (size_t r = 0; r < node->region_count; r++) {
    PUT(p, r ? ", {" : " ({");
    if (node->regions[r]->parameters.count) {
      new_line(p);
      PUT(p, "^bb0");
      print_parameters(p, node->regions[r]->parameters, NULL);
      PUT(p, ":");
    }
    print_block(p, node->regions[r], "stablehlo.return");
  }
  if (node->region_count) PUT(p, ")");
  print_signature(p, node);
}

static void print_while(printer *p, const rp_node *node) {
  PUT(p, "(");
  for (size_t i = 0; i < node->operands.count; i++) {
    for (size_t r = 0; r < 2; r++)
      p->numbers[node->regions[r]->parameters.at[i]->id] = p->parameter_count;
    PUT(p, "%s%%arg%zu = ", comma(i), p->parameter_count++);
    print_value(p, node->operands.at[i]);
  }
  PUT(p, node->operands.count ? ") : " : ")");
  print_types(p, node->operands);
  new_line(p);
  PUT(p, "cond {");
  print_block(p, node->regions[0], "stablehlo.return");
  PUT(p, " do {");
  print_block(p, node->regions[1], "stablehlo.return");
}

static void print_layouts(printer *p, const char *name, const rp_attr *layouts) {
  PUT(p, ", %s = [", name);
  for (size_t i = 0; layouts && i < layouts->count; i++) {
    const rp_attr *layout = layouts->items[i];
    PUT(p, "%s", comma(i));
    rp_print_literal(p->out, layout->type, layout->literal);
    PUT(p, " : tensor<%" PRId64 "xindex>", rp_type_count(layout->type));
  }
  PUT(p, "]");
}

static void print_custom_call(printer *p, const rp_node *node) {
  const rp_custom_call *call = &node->attrs->custom_call;
  print_symbol(p, call->target);
  print_arguments(p, node->operands);
  PUT(p, " {api_version = %" PRId64 " : i32", call->api_version);
  if (call->has_side_effect) PUT(p, ", has_side_effect = true");
  if (call->is_laid_out) PUT(p, ", redpoll.laid_out");
  if (call->annotations) {
    PUT(p, ", redpoll.annotations = ");
    rp_print_attr(p->out, call->annotations);
  }
  if (call->config) {
    PUT(p, ", backend_config = ");
    rp_print_attr(p->out, call->config);
  }
  if (call->computation) {
    PUT(p, ", called_computations = [");
    print_symbol(p, call->computation->name);
    PUT(p, "]");
  }
  if (call->operand_layouts || call->result_layouts) {
    print_layouts(p, "operand_layouts", call->operand_layouts);
    print_layouts(p, "result_layouts", call->result_layouts);
  }
  for (size_t i = 0; i < call->aliases.count; i += 2)
    PUT(p,
        "%s#stablehlo.output_operand_alias<output_tuple_indices = %s, operand_index = %" PRId64
        ", operand_tuple_indices = []>",
        i ? ", " : ", output_operand_aliases = [",
        dims_text(p, (rp_dims){call->aliases.at + i, node->results.count > 1}),
        call->aliases.at[i + 1]);
  PUT(p, call->aliases.count ? "]}" : "}");
}

static void print_composite(printer *p, const rp_node *node) {
  rp_print_string(p->out, node->attrs->call.name);
  PUT(p, " ");
  print_values(p, node->operands);
  PUT(p, " {decomposition = ");
  print_symbol(p, node->attrs->call.callee->name);
  if (node->attrs->call.attributes) {
    PUT(p, ", composite_attributes = ");
    rp_print_attr(p->out, node->attrs->call.attributes);
  }
  PUT(p, "}");
}

// Whether the region is what `applies OP` stands for.
static bool applies_one_op(const rp_node *reduce) {
  const rp_region *body = reduce->regions[0];
  if (rp_combiner_op(body) == RP_OP_NONE || body->nodes.count != 1) return false;
  return body->nodes.at[0]->operands.at[0] == body->parameters.at[0] &&
         body->parameters.at[0]->type.element == reduce->operands.at[0]->type.element;
}

static bool has_pretty_form(const rp_node *node) {
  switch (node->op) {
  case RP_OP_CALL:
  case RP_OP_COMPARE:
  case RP_OP_COMPOSITE:
  case RP_OP_CONSTANT:
  case RP_OP_CUSTOM_CALL:
  case RP_OP_DOT_GENERAL:
  case RP_OP_REDUCE_PRECISION:
  case RP_OP_SLICE:
  case RP_OP_WHILE: return true;
  case RP_OP_REDUCE: return applies_one_op(node);
  case RP_OP_AFTER_ALL:
  case RP_OP_OPTIMIZATION_BARRIER: return node->operands.count > 0;
  default: break;
  }
  for (const rp_field *field = rp_ops[node->op].fields; field->name; field++)
    if (!field->keyword) return false;
  return !node->region_count;
}

// What follows the operands, up to the types.
static void print_clauses(printer *p, const rp_node *node) {
  const rp_attrs *attrs = node->attrs;
  const rp_field *fields = rp_ops[node->op].fields;
  switch (node->op) {
  case RP_OP_COMPARE:
    if (attrs->compare.order) PUT(p, ", %s", fields[1].choices[attrs->compare.order]);
    return;
  case RP_OP_CONSTANT: rp_print_literal(p->out, node->results.at[0]->type, attrs->literal); return;
  case RP_OP_DOT_GENERAL:
    if (attrs->dot.lhs_batch.count)
      PUT(p, ", batching_dims = %s x %s", dims_text(p, attrs->dot.lhs_batch),
          dims_text(p, attrs->dot.rhs_batch));
    PUT(p, ", contracting_dims = %s x %s", dims_text(p, attrs->dot.lhs_contracting),
        dims_text(p, attrs->dot.rhs_contracting));
    return;
  case RP_OP_REDUCE_PRECISION:
    PUT(p, ", format = e%" PRId64 "m%" PRId64, attrs->precision.exponent_bits,
        attrs->precision.mantissa_bits);
    return;
  case RP_OP_SLICE:
    PUT(p, " [");
    for (size_t d = 0; d < attrs->slice.starts.count; d++) {
      PUT(p, "%s%" PRId64 ":%" PRId64, comma(d), attrs->slice.starts.at[d],
          attrs->slice.limits.at[d]);
      if (attrs->slice.strides.at[d] != 1) PUT(p, ":%" PRId64, attrs->slice.strides.at[d]);
    }
    PUT(p, "]");
    return;
  default:
    for (const rp_field *field = fields; field->name; field++) {
      PUT(p, "%s%s = ", comma(node->operands.count), field->keyword);
      print_plain_field(p, node, field);
    }
  }
}

static void print_pretty_types(printer *p, const rp_node *node) {
  const char *name = rp_ops[node->op].name;
  bool is_uniform = !node->operands.count || rp_op_is(node->op, RP_ELEMENTWISE);
  for (size_t i = 0; i < node->operands.count; i++)
    is_uniform = is_uniform && rp_type_equal(node->operands.at[i]->type, node->results.at[0]->type);
  if (!strncmp(name, "chlo.", 5)) {
    PUT(p, " : ");
    print_types(p, node->operands);
    PUT(p, " -> %s", type_text(p, node->results.at[0]));
  } else if (node->op == RP_OP_OPTIMIZATION_BARRIER || node->op == RP_OP_AFTER_ALL ||
             (is_uniform && node->op != RP_OP_COMPARE && node->op != RP_OP_SELECT &&
              node->op != RP_OP_BITCAST_CONVERT)) {
    PUT(p, " : ");
    print_types(p, node->results);
  } else {
    print_signature(p, node);
  }
}

static void print_pretty(printer *p, const rp_node *node) {
  const rp_op_info *info = &rp_ops[node->op];
  PUT(p, "%s%s", info->name, node->op == RP_OP_WHILE || node->op == RP_OP_REDUCE ? "" : " ");
  switch (node->op) {
  case RP_OP_WHILE: print_while(p, node); return;
  case RP_OP_COMPOSITE: print_composite(p, node); break;
  case RP_OP_CUSTOM_CALL: print_custom_call(p, node); break;
  case RP_OP_CALL:
    print_symbol(p, node->attrs->call.callee->name);
    print_arguments(p, node->operands);
    break;
  case RP_OP_REDUCE:
    PUT(p, "(");
    print_value(p, node->operands.at[0]);
    PUT(p, " init: ");
    print_value(p, node->operands.at[1]);
    PUT(p, ") applies %s across dimensions = %s", rp_ops[rp_combiner_op(node->regions[0])].name,
        dims_text(p, node->attrs->dimensions));
    break;
  default:
    if (node->op == RP_OP_COMPARE)
      PUT(p, "%s, ", info->fields[0].choices[node->attrs->compare.direction]);
    print_values(p, node->operands);
    print_clauses(p, node);
    print_pretty_types(p, node);
    return;
  }
  print_signature(p, node);
}

static void print_block(printer *p, const rp_region *region, const char *terminator) {
  p->depth++;
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    new_line(p);
    for (size_t k = 0; k < node->results.count; k++)
      p->numbers[node->results.at[k]->id] = p->result_count;
    if (node->results.count == 1) PUT(p, "%%%zu = ", p->result_count++);
    if (node->results.count > 1) PUT(p, "%%%zu:%zu = ", p->result_count++, node->results.count);
    if (has_pretty_form(node)) print_pretty(p, node);
    else print_generic(p, node);
  }
  new_line(p);
  PUT(p, "%s%s", terminator, region->results.count ? " " : "");
  print_values(p, region->results);
  if (region->results.count) PUT(p, " : ");
  print_types(p, region->results);
  p->depth--;
  new_line(p);
  PUT(p, "}");
}

static void print_function(printer *p, const rp_function *function, bool is_main) {
  rp_values results = function->body->results;
  p->result_count = p->parameter_count = 0;
  new_line(p);
  PUT(p, is_main ? "func.func " : "func.func private ");
  print_symbol(p, is_main ? rp_bytes_of("main") : function->name);
  print_parameters(p, function->body->parameters, function->parameter_attrs);
  for (size_t i = 0; i < results.count; i++) {
    PUT(p, "%s%s", i ? ", " : " -> (", type_text(p, results.at[i]));
    print_annotations(p, function->result_attrs, i);
  }
  PUT(p, results.count ? ") {" : " {");
  print_block(p, function->body, "return");
}

void rp_print_module(const rp_module *module, rp_text *out) {
  printer p = {out, RP_NEW_ARRAY(out->arena, size_t, module->value_count), .depth = 1};
  PUT(&p, "module");
  if (module->name.size) {
    PUT(&p, " ");
    print_symbol(&p, module->name);
  }
  if (module->attrs && module->attrs->count) PUT(&p, " attributes");
  print_annotations(&p, &module->attrs, 0);
  PUT(&p, " {");
  for (size_t i = 0; i < module->functions.count; i++)
    print_function(&p, module->functions.at[i], module->functions.at[i] == module->main);
  PUT(&p, "\n}\n");
}
