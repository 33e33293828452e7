#include "compiler/exchanges.h"

#include "runtime/tuning.h"

typedef struct {
  rp_arena *arena;
  const rp_node *node;
  int64_t device_count;
} binder;

static void require(const binder *b, bool holds) {
  if (!holds)
    rp_fail_at(b->arena, b->node, RP_INVALID_ARGUMENT,
               "its configuration does not suit its types and the program's %lld devices",
               (long long)b->device_count);
}

static const rp_attr *entry(const binder *b, const char *name, rp_attr_kind kind) {
  const rp_attr *attr = rp_attr_find(b->node->attrs->custom_call.config, name);
  require(b, attr && attr->kind == kind && attr->type.element == RP_I64);
  return attr;
}

// Of device numbers and -1.
static rp_dims read_list(const binder *b, const char *name, uint64_t *hash) {
  const rp_attr *attr = entry(b, name, RP_ATTR_TENSOR);
  require(b, rp_type_count(attr->type) <= 2 * b->device_count);
  rp_dims list = rp_dims_new(b->arena, (size_t)rp_type_count(attr->type));
  for (size_t i = 0; i < list.count; i++) {
    list.at[i] = (int64_t)rp_element_load(RP_I64, attr->literal.data,
                                          attr->literal.is_splat ? 0 : (int64_t)i);
    require(b, list.at[i] >= -1 && list.at[i] < b->device_count);
  }
  *hash = rp_hash_bytes(*hash, list.at, list.count * sizeof *list.at);
  return list;
}

static bool sizes_fit(const rp_exchange *x, size_t members) {
  switch (x->kind) {
  case RP_EXCHANGE_GATHER: return x->result_bytes / members >= x->operand_bytes;
  case RP_EXCHANGE_TRANSPOSE:
    return x->result_bytes == x->operand_bytes && x->operand_bytes % members == 0;
  case RP_EXCHANGE_COPY: return x->result_bytes == x->operand_bytes;
  case RP_EXCHANGE_SUM: return x->result_bytes == x->operand_bytes && rp_exchange_sums(x->element);
  case RP_EXCHANGE_SUM_SCATTER:
    return x->operand_bytes % members == 0 && x->operand_bytes / members == x->result_bytes &&
           rp_exchange_sums(x->element);
  default: return true;
  }
}

static const rp_role *read_roles(const binder *b, rp_exchange *x) {
  rp_dims groups = read_list(b, "groups", &x->signature);
  rp_dims sources = read_list(b, "sources", &x->signature);
  require(b, !groups.count || groups.at[groups.count - 1] < 0);
  rp_role *roles = RP_NEW_ARRAY(b->arena, rp_role, (size_t)b->device_count);
  for (size_t first = 0, end = 0; first < groups.count; first = ++end) {
    while (groups.at[end] >= 0) end++;
    require(b, end > first && sizes_fit(x, end - first));
    for (size_t i = first; i < end; i++) {
      require(b, !roles[groups.at[i]].size);
      roles[groups.at[i]] =
          (rp_role){groups.at + first, (int64_t)(end - first), (int64_t)(i - first)};
    }
  }
  x->is_permute = x->kind == RP_EXCHANGE_COPY && x->operand_bytes &&
                  x->operand_bytes <= RP_MOST_OVERLAPPED_BYTES;
  for (size_t device = 0; device < (size_t)b->device_count; device++) roles[device].target = -1;
  for (size_t device = 0; device < (size_t)b->device_count; device++) {
    int64_t source = roles[device].source = device < sources.count ? sources.at[device] : -1;
    require(b, source < 0 || (roles[device].size && roles[source].group == roles[device].group));
    if (source >= 0 && roles[source].target >= 0) x->is_permute = false;
    else if (source >= 0) roles[source].target = (int64_t)device;
  }
  return roles;
}

static rp_exchange bind_site(const binder *b) {
  const rp_node *node = b->node;
  rp_exchange x = {RP_EXCHANGE_DEVICE};
  if (node->attrs->custom_call.config) {
    uint64_t kind = entry(b, "kind", RP_ATTR_SCALAR)->bits;
    require(b, kind < RP_EXCHANGE_KIND_COUNT);
    x.kind = (rp_exchange_kind)kind;
    x.channel = (int64_t)entry(b, "channel", RP_ATTR_SCALAR)->bits;
  }
  bool is_send = x.kind == RP_EXCHANGE_SEND || x.kind == RP_EXCHANGE_TO_HOST;
  bool meets = x.kind > RP_EXCHANGE_DEVICE && x.kind < RP_EXCHANGE_SEND;
  require(b, node->operands.count == (meets || is_send) && node->results.count == !is_send &&
                 !node->attrs->custom_call.aliases.count);
  if (node->operands.count) x.operand_bytes = (size_t)rp_type_bytes(node->operands.at[0]->type);
  if (node->results.count) {
    x.result_bytes = (size_t)rp_type_bytes(node->results.at[0]->type);
    x.element = rp_real_element(node->results.at[0]->type.element);
  }
  x.place = rp_format(b->arena, "the %s at %s", meets ? "collective" : "transfer",
                      rp_location_text(b->arena, node->location));
  if (x.kind == RP_EXCHANGE_DEVICE) {
    require(b, x.result_bytes == sizeof(uint32_t));
    return x;
  }
  uint64_t facts[] = {x.kind, x.element, x.operand_bytes, x.result_bytes};
  x.signature = rp_hash_bytes(0, facts, sizeof facts);
  x.roles = read_roles(b, &x);
  return x;
}

void rp_bind_exchanges(rp_program *program, const rp_node *const *nodes, size_t count) {
  if (!count) return;
  rp_exchange *sites = RP_NEW_ARRAY(&program->arena, rp_exchange, count);
  for (size_t i = 0; i < count; i++) {
    sites[i] =
        bind_site(&(binder){&program->arena, nodes[i], (int64_t)rp_program_device_count(program)});
    program->devices_meet |= sites[i].kind != RP_EXCHANGE_DEVICE;
  }
  program->exchanges = sites;
  program->exchange_count = count;
}
