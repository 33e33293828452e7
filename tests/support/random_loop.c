#include "support/random_loop.h"

#include "support/samples.h"

enum { MAX_DEPTH = 3, MAX_CARRIED = 40, SLACK_BYTES = 512 };

typedef struct {
  rp_ref ref;
  bool has_any_nan; // The bits of its NaNs are unspecified.
} known;

typedef struct {
  rp_loop *f;
  uint64_t state;
  RP_LIST(known) values; // Those in reach.
  rp_loop_type favourites[3];
  rp_ref counter; // Of the innermost loop.
  int depth, budget, callee;
  int64_t next_output;
} generator;

static uint64_t below(generator *g, uint64_t limit) {
  g->state = rp_hash_mix(rp_hash_mix(g->state, 1), 2);
  return (g->state >> 8) % limit;
}

static bool one_in(generator *g, uint64_t n) { return below(g, n) == 0; }

static int most_lanes(const generator *g, int kind) {
  return rp_loop_vector_bytes(g->f) / rp_loop_kind_bytes(kind);
}

static rp_loop_type random_type(generator *g) {
  if (g->favourites[2].lanes && !one_in(g, 4)) return g->favourites[below(g, 3)];
  rp_loop_kind kind = (rp_loop_kind)below(g, RP_LOOP_M64 + 1);
  return (rp_loop_type){kind, (int)rp_min(1 << below(g, 5), most_lanes(g, kind))};
}

static rp_loop_type number_type(generator *g) {
  rp_loop_type type = random_type(g);
  if (rp_kind_is_mask(type.kind)) type.kind -= 2 + 2 * below(g, 2);
  return type;
}

static rp_loop_type of_kind(rp_loop_type type, int kind) {
  return (rp_loop_type){kind, type.lanes};
}

static uint64_t random_bits(generator *g, int kind) {
  static const rp_element elements[] = {RP_I32, RP_I64, RP_F32, RP_F64};
  if (rp_kind_is_mask(kind)) return below(g, 2);
  rp_element element = elements[kind];
  switch (below(g, 6)) {
  case 0: return sample_bits(element, (int64_t)below(g, (uint64_t)edge_count(element)), 0);
  case 1: return sample_bits(element, 1 << 20, below(g, 1 << 30));
  case 2: return (below(g, 256) << below(g, 64) ^ -below(g, 2)) & rp_kind_ones(kind);
  case 3: return one_in(g, 2) ? 0 : rp_kind_sign(kind) - below(g, 2);
  default:
    if (rp_kind_is_integer(kind)) return (below(g, 80) - 16) & rp_kind_ones(kind);
    return rp_float_to_bits(element, ((double)below(g, 80) - 40) / 4);
  }
}

static rp_ref constant(generator *g, rp_loop_type type) {
  uint64_t bits[RP_MAX_LANES];
  for (int i = 0; i < type.lanes; i++) bits[i] = random_bits(g, type.kind);
  return one_in(g, 4) ? rp_loop_constant_lanes(g->f, type, bits)
                      : rp_loop_constant(g->f, type, *bits);
}

static rp_ref with(generator *g, rp_loop_op op, rp_ref x, uint64_t bits) {
  rp_loop_type type = rp_loop_type_of(g->f, x);
  return rp_loop_binary(g->f, op, x, rp_loop_constant(g->f, type, bits & rp_kind_ones(type.kind)));
}

static known exact(rp_ref ref) { return (known){ref, false}; }

static known rounded(generator *g, rp_ref ref) {
  return (known){ref, rp_kind_is_float(rp_loop_type_of(g->f, ref).kind)};
}

static rp_ref settled(generator *g, known x) {
  if (!x.has_any_nan) return x.ref;
  return rp_loop_select(g->f, rp_loop_binary(g->f, RP_LOOP_EQ, x.ref, x.ref), x.ref,
                        rp_loop_float(g->f, rp_loop_type_of(g->f, x.ref), 1.25));
}

static known make(generator *g, rp_loop_type type);
static rp_ref load(generator *g, rp_loop_type type);
static rp_ref comparison(generator *g, rp_loop_type type);

static known operand(generator *g, rp_loop_type type) {
  if (one_in(g, 8)) return exact(constant(g, type));
  if (one_in(g, 6)) return make(g, type);
  size_t count = g->values.count, start = count && one_in(g, 2) ? below(g, count) : 0;
  for (size_t i = 0; i < count && !one_in(g, 64); i++) {
    known x = g->values.at[count - 1 - (start + i) % count];
    rp_loop_type found = rp_loop_type_of(g->f, x.ref);
    if (found.kind == type.kind && found.lanes == type.lanes && !one_in(g, 3)) return x;
  }
  return exact(rp_kind_is_mask(type.kind) ? comparison(g, type) : load(g, type));
}

static rp_ref bits_of(generator *g, rp_loop_type type) { return settled(g, operand(g, type)); }

static rp_ref mask_for(generator *g, rp_loop_type type) {
  return operand(g, of_kind(type, rp_mask_kind(type.kind))).ref;
}

static rp_ref first_lanes(generator *g, rp_loop_type type, int count) {
  uint64_t bits[RP_MAX_LANES];
  for (int i = 0; i < type.lanes; i++) bits[i] = i < count;
  return rp_loop_constant_lanes(g->f, of_kind(type, rp_mask_kind(type.kind)), bits);
}

static rp_loop_access random_access(generator *g, rp_loop_type type, int parameter) {
  rp_loop_access access = {rp_loop_parameter(g->f, parameter)};
  if (type.kind == RP_LOOP_I32 && one_in(g, 2)) access.width = (rp_loop_width)below(g, 5);
  int64_t bytes = access.width ? 1 + (access.width >= RP_SHORT) : rp_loop_kind_bytes(type.kind);
  int touched = one_in(g, 3) ? 1 + (int)below(g, (uint64_t)type.lanes) : type.lanes;
  if (one_in(g, 4)) access.mask = mask_for(g, type);
  if (access.mask && one_in(g, 2))
    access.mask = rp_loop_binary(g->f, RP_LOOP_AND, access.mask, first_lanes(g, type, touched));
  else access.count = touched;

  access.offset_bytes =
      SLACK_BYTES + (int64_t)below(g, one_in(g, 2) ? 64 : LOOP_BUFFER_BYTES - 2 * SLACK_BYTES);
  if (!one_in(g, 4)) access.offset_bytes &= -16;
  if (one_in(g, 2)) {
    rp_loop_type index = {RP_LOOP_I64, 1};
    if (type.lanes > 1 && one_in(g, 2))
      index = of_kind(type, type.lanes <= most_lanes(g, RP_LOOP_I64) ? (int)below(g, 2) : 0);
    access.index = with(g, RP_LOOP_AND, operand(g, index).ref, 31);
    access.index = with(g, RP_LOOP_SUB, access.index, 16 * below(g, 2));
    if (parameter == LOOP_INPUT && one_in(g, 2)) access.offset_bytes = 16 * bytes;
  } else if (one_in(g, 2)) {
    access.offset_bytes = LOOP_BUFFER_BYTES - touched * bytes;
  }
  if (one_in(g, 8)) {
    access.base = rp_loop_parameter(g->f, parameter + 2);
    access.offset_bytes += parameter == LOOP_INPUT ? LOOP_FAR_BYTES : -LOOP_FAR_BYTES;
  }
  return access;
}

static rp_ref load(generator *g, rp_loop_type type) {
  static uint64_t table[LOOP_BUFFER_BYTES / 8];
  if (!table[0]) random_loop_input(table, 1), table[0] |= 1;
  if (g->budget-- < 0)
    return rp_loop_load(g->f, type, (rp_loop_access){rp_loop_parameter(g->f, LOOP_INPUT)});
  int parameter = one_in(g, 4) ? LOOP_OUTPUT : LOOP_INPUT;
  rp_loop_access access = random_access(g, type, parameter);
  access.is_invariant = parameter == LOOP_INPUT && one_in(g, 3);
  if (access.base == rp_loop_parameter(g->f, LOOP_INPUT) && one_in(g, 6))
    access.base = rp_loop_table(g->f, table, sizeof table);
  return rp_loop_load(g->f, type, access);
}

static rp_loop_op op_for(generator *g, int kind, int first, int last) {
  for (;;) {
    int op = first + (int)below(g, (uint64_t)last - (uint64_t)first + 1);
    if (rp_loop_ops[op].kinds >> kind & 1) return (rp_loop_op)op;
  }
}

static rp_ref comparison(generator *g, rp_loop_type type) {
  type.kind -= 2 + 2 * below(g, 2);
  rp_ref x = operand(g, type).ref, y = operand(g, type).ref;
  if (one_in(g, 6) && rp_kind_is_integer(type.kind)) {
    x = with(g, RP_LOOP_AND, x, random_bits(g, type.kind));
    y = rp_loop_constant(g->f, type, 0);
  }
  return rp_loop_binary(g->f, op_for(g, type.kind, RP_LOOP_EQ, RP_LOOP_ULE), x, y);
}

static known binary(generator *g, rp_loop_type type) {
  rp_loop *f = g->f;
  rp_loop_op op = op_for(g, type.kind, RP_LOOP_ADD, RP_LOOP_GREATER);
  known x = operand(g, type), y = operand(g, one_in(g, 6) ? (rp_loop_type){type.kind, 1} : type);
  if (op >= RP_LOOP_AND && op <= RP_LOOP_XOR) {
    x.ref = settled(g, x);
    return exact(rp_loop_binary(f, op, x.ref, settled(g, y)));
  }
  if (op >= RP_LOOP_SHL && op <= RP_LOOP_ROTATE_LEFT)
    y.ref = with(g, RP_LOOP_AND, one_in(g, 2) ? constant(g, type) : y.ref,
                 (uint64_t)rp_kind_bits(type.kind) - 1);
  if (op == RP_LOOP_SDIV || op == RP_LOOP_UDIV)
    y.ref = rp_loop_select(f, with(g, RP_LOOP_ULE, with(g, RP_LOOP_ADD, y.ref, 1), 1),
                           rp_loop_constant(f, type, 7), y.ref);
  return rounded(g, rp_loop_binary(f, op, x.ref, y.ref));
}

static rp_ref fields(generator *g, rp_loop_type type) {
  static const rp_loop_op ops[] = {RP_LOOP_ADD, RP_LOOP_SUB,  RP_LOOP_MUL, RP_LOOP_MIN,
                                   RP_LOOP_MAX, RP_LOOP_UMIN, RP_LOOP_UMAX};
  rp_loop_op op = ops[below(g, RP_COUNT_OF(ops))];
  int bits = op == RP_LOOP_MUL || one_in(g, 2) ? 16 : 8;
  rp_ref x = operand(g, type).ref;
  return rp_loop_fields(g->f, op, bits, x, operand(g, type).ref);
}

static rp_ref factor(generator *g, rp_loop_type type) {
  if (one_in(g, 4)) return with(g, RP_LOOP_XOR, operand(g, type).ref, rp_kind_sign(type.kind));
  if (!one_in(g, 3)) return operand(g, type).ref;
  if (one_in(g, 2)) return operand(g, (rp_loop_type){type.kind, 1}).ref;
  rp_ref vector = operand(g, type).ref;
  return rp_loop_extract(g->f, vector, (int)below(g, (uint64_t)type.lanes));
}

static known multiply_add(generator *g, rp_loop_type type) {
  rp_ref x = factor(g, type), y = factor(g, type),
         addend = rp_loop_splat(g->f, factor(g, type), type.lanes);
  if (rp_kind_is_float(type.kind)) return rounded(g, rp_loop_fma(g->f, x, y, addend));
  rp_ref product = rp_loop_binary(g->f, RP_LOOP_MUL, x, y);
  return exact(rp_loop_binary(g->f, one_in(g, 2) ? RP_LOOP_ADD : RP_LOOP_SUB, addend, product));
}

static known convert(generator *g, rp_loop_type type) {
  rp_loop *f = g->f;
  int from = rp_kind_is_mask(type.kind) ? RP_LOOP_M32 + (int)below(g, 2)
                                        : (int)below(g, rp_kind_is_float(type.kind) ? 4 : 6);
  if (type.lanes > most_lanes(g, from)) from--;
  known x = operand(g, of_kind(type, from));
  if (from == RP_LOOP_I32 && type.kind == RP_LOOP_I64 && one_in(g, 2))
    return exact(rp_loop_zero_extend(f, x.ref));
  if (from == RP_LOOP_I32 && type.kind == RP_LOOP_F32 && one_in(g, 3))
    return rounded(g, rp_loop_unary(f, RP_LOOP_HALF_TO_FLOAT, x.ref));
  if (from == RP_LOOP_F32 && type.kind == RP_LOOP_I32 && one_in(g, 3)) {
    // No tie, which Bochs rounds wrongly.
    x = rounded(g, with(g, RP_LOOP_OR, settled(g, x), 1));
    return exact(rp_loop_unary(f, RP_LOOP_FLOAT_TO_HALF, settled(g, x)));
  }
  if ((from ^ 2) == (int)type.kind && one_in(g, 2))
    return exact(rp_loop_bitcast(f, settled(g, x), type.kind));
  if (rp_kind_is_float(from) && rp_kind_is_integer(type.kind)) {
    rp_ref limit = rp_loop_float(f, of_kind(type, from), (double)rp_kind_sign(type.kind));
    rp_ref fits =
        rp_loop_binary(f, RP_LOOP_LT, with(g, RP_LOOP_AND, x.ref, rp_kind_sign(from) - 1), limit);
    x.ref = rp_loop_select(f, fits, x.ref, rp_loop_float(f, of_kind(type, from), -2.5));
  }
  return rounded(g, rp_loop_convert(f, x.ref, type.kind));
}

// Picks mostly have the patterns that single instructions serve.
static rp_ref shuffle(generator *g, rp_loop_type type) {
  int picks[RP_MAX_LANES], n = type.lanes, pattern = (int)below(g, 8), within[4];
  int a = (int)below(g, 2), shift = (int)below(g, 2 * (uint64_t)n),
      group = (int)rp_min(n, 2 << below(g, 2));
  uint64_t is_picked[RP_MAX_LANES];
  for (int i = 0; i < 4; i++) within[i] = (int)below(g, 2 * (uint64_t)n);
  bool has_gaps = one_in(g, 3);
  for (int i = 0; i < n; i++) {
    int start = i / group * group, chosen = within[i % group];
    int options[] = {(int)below(g, 2 * (uint64_t)n),
                     2 * i + a,
                     i + shift,
                     i ^ shift,
                     start + i % group / 2 + a * group / 2 + i % 2 * n,
                     start + chosen % group + chosen / n * n,
                     within[i / group % 4] / group * group + i % group,
                     shift % 2 ? i + n * (int)below(g, 2) : (i & -2) + a + i % 2 * n};
    is_picked[i] = !has_gaps || !one_in(g, 3);
    picks[i] = is_picked[i] ? options[pattern] % (2 * n) : -1;
  }
  rp_ref x = bits_of(g, type), y = one_in(g, 3) ? x : bits_of(g, type);
  rp_ref mask = rp_loop_constant_lanes(g->f, of_kind(type, rp_mask_kind(type.kind)), is_picked);
  return rp_loop_select(g->f, mask, rp_loop_shuffle(g->f, x, y, picks), x);
}

static rp_ref move_lanes(generator *g, rp_loop_type type) {
  rp_loop *f = g->f;
  rp_loop_type scalar = {type.kind, 1}, widest = {type.kind, most_lanes(g, type.kind)};
  if (type.lanes == 1) {
    rp_loop_type vector = {type.kind, (int)rp_max(2, widest.lanes >> below(g, 3))};
    rp_ref x = bits_of(g, vector);
    if (rp_kind_is_mask(type.kind) && one_in(g, 2)) return rp_loop_unary(f, RP_LOOP_ANY, x);
    return rp_loop_extract(f, x, (int)below(g, (uint64_t)vector.lanes));
  }
  rp_ref parts[RP_MAX_LANES];
  switch (below(g, 6)) {
  case 0:
    return rp_loop_splat(f, one_in(g, 2) ? bits_of(g, scalar) : move_lanes(g, scalar), type.lanes);
  case 1:
    for (int i = 0; i < 2; i++) parts[i] = bits_of(g, (rp_loop_type){type.kind, type.lanes / 2});
    return rp_loop_join(f, parts[0], parts[1]);
  case 2:
    parts[0] = one_in(g, 2) ? bits_of(g, scalar) : move_lanes(g, scalar);
    for (int i = 1, repeats = one_in(g, 2); i < type.lanes; i++)
      parts[i] = repeats ? parts[0] : bits_of(g, scalar);
    return rp_loop_pack(f, parts, type.lanes, type.lanes);
  case 3:
    if (type.lanes == widest.lanes) return shuffle(g, type);
    parts[0] = bits_of(g, (rp_loop_type){type.kind, 2 * type.lanes});
    return rp_loop_half(f, parts[0], (int)below(g, 2));
  case 4:
    if (rp_kind_is_mask(type.kind) || one_in(g, 2)) return shuffle(g, type);
    parts[0] = bits_of(g, type);
    return rp_loop_permute(f, parts[0], bits_of(g, of_kind(type, rp_integer_kind(type.kind))));
  default: return shuffle(g, type);
  }
}

static known make(generator *g, rp_loop_type type) {
  if (g->budget-- < 0) return exact(constant(g, type));
  bool is_mask = rp_kind_is_mask(type.kind);
  switch (below(g, 12)) {
  case 0: return exact(is_mask ? comparison(g, type) : load(g, type));
  case 1: return is_mask ? exact(comparison(g, type)) : multiply_add(g, type);
  case 2:
  case 3: return convert(g, type);
  case 4:
  case 5: return exact(move_lanes(g, type));
  case 6: {
    rp_ref mask = mask_for(g, one_in(g, 4) ? (rp_loop_type){type.kind, 1} : type);
    known x = operand(g, type), y = operand(g, type);
    return (known){rp_loop_select(g->f, mask, x.ref, y.ref), x.has_any_nan || y.has_any_nan};
  }
  case 7: {
    rp_loop_op op = op_for(g, type.kind, RP_LOOP_NOT, RP_LOOP_ROUND_EVEN);
    return rounded(g, rp_loop_unary(g->f, op, operand(g, type).ref));
  }
  case 8:
    return type.kind == RP_LOOP_I32 && type.lanes > 1 ? exact(fields(g, type)) : binary(g, type);
  default: return binary(g, type);
  }
}

static void add(generator *g, known x) { RP_PUSH(rp_loop_arena(g->f), g->values, x); }

// Stores the values from `first` on, each to a place of its own until the output is full.
static void reveal(generator *g, size_t first) {
  for (size_t i = first; i < g->values.count; i++) {
    if (one_in(g, 5)) continue;
    rp_ref x = settled(g, g->values.at[i]);
    rp_loop_type type = rp_loop_type_of(g->f, x);
    if (rp_kind_is_mask(type.kind)) x = rp_loop_convert(g->f, x, rp_integer_kind(type.kind));
    rp_loop_store(
        g->f, x,
        (rp_loop_access){rp_loop_parameter(g->f, LOOP_OUTPUT), g->counter, g->next_output});
    g->next_output += type.lanes * rp_loop_kind_bytes(type.kind) + 24 * (g->counter != 0);
    g->next_output %= LOOP_BUFFER_BYTES - SLACK_BYTES;
  }
}

static void add_statements(generator *g, int count);

static void forget(generator *g, size_t first) {
  reveal(g, first);
  g->values.count = first;
}

static size_t carried_count(generator *g) { return below(g, one_in(g, 4) ? MAX_CARRIED : 5); }

static void add_loop(generator *g) {
  rp_loop *f = g->f;
  rp_ref carried[MAX_CARRIED], outer_counter = g->counter;
  size_t count = carried_count(g);
  for (size_t i = 0; i < count; i++) carried[i] = operand(g, random_type(g)).ref;
  rp_ref limit = with(g, RP_LOOP_AND, operand(g, (rp_loop_type){RP_LOOP_I64, 1}).ref, 3);
  rp_loop_begin(f);
  rp_ref counter = g->counter = rp_loop_carry(f, rp_loop_i64(f, 0));
  for (size_t i = 0; i < count; i++) add(g, rounded(g, carried[i] = rp_loop_carry(f, carried[i])));
  add(g, exact(counter));
  add_statements(g, (int)below(g, 12));
  rp_ref goes_on = rp_loop_binary(f, RP_LOOP_LT, counter, limit);
  static const uint32_t flags[] = {0, 0, 1, 1u << 31};
  if (one_in(g, 4))
    rp_loop_polling_exit_unless(f, goes_on, rp_loop_table(f, flags, sizeof flags),
                                (int)(sizeof *flags * below(g, RP_COUNT_OF(flags))));
  else rp_loop_exit_unless(f, goes_on);
  size_t escaping = g->values.count;
  if (one_in(g, 2)) add_statements(g, (int)below(g, 8));
  rp_loop_next(f, counter, with(g, RP_LOOP_ADD, counter, 1));
  for (size_t i = 0; i < count; i++)
    rp_loop_next(f, carried[i], operand(g, rp_loop_type_of(f, carried[i])).ref);
  forget(g, escaping);
  rp_loop_end(f);
  g->counter = outer_counter;
}

static void add_branch(generator *g) {
  rp_ref yields[MAX_CARRIED];
  rp_loop_type types[MAX_CARRIED];
  size_t count = carried_count(g), first = g->values.count;
  for (size_t i = 0; i < count; i++) types[i] = random_type(g);
  rp_ref test = make(g, (rp_loop_type){RP_LOOP_M32 + below(g, 2), 1}).ref;
  rp_loop_if(g->f, test, one_in(g, 3));
  for (int arm = 0; arm < 2; arm++) {
    add_statements(g, (int)below(g, 8));
    for (size_t i = 0; i < count; i++) yields[i] = operand(g, types[i]).ref;
    forget(g, first);
    if (arm == 0) rp_loop_else(g->f, yields, count);
  }
  rp_loop_end_if(g->f, yields, count);
  for (size_t i = 0; i < count; i++) add(g, rounded(g, yields[i]));
}

static void add_call(generator *g) {
  bool is_generated = g->callee >= 0 && one_in(g, 2);
  rp_ref arguments[RP_MAX_PARAMETERS];
  for (int i = 0; i < RP_MAX_PARAMETERS; i++)
    arguments[i] = is_generated && i != LOOP_SALT ? rp_loop_parameter(g->f, i)
                                                  : operand(g, (rp_loop_type){RP_LOOP_I64, 1}).ref;
  rp_ref address = is_generated ? rp_loop_function_address(g->f, g->callee)
                                : rp_loop_parameter(g->f, LOOP_CALLEE);
  add(g, exact(rp_loop_call(g->f, address, arguments, RP_MAX_PARAMETERS)));
}

static void pass_through_stack(generator *g) {
  rp_loop_type type = number_type(g);
  int64_t size = 64 << (one_in(g, 8) ? below(g, 12) : 1);
  rp_loop_access access = {rp_loop_stack(g->f, (size_t)size + 32), one_in(g, 2) ? g->counter : 0,
                           size - 64};
  rp_loop_store(g->f, bits_of(g, type), access);
  add_statements(g, (int)below(g, 3));
  add(g, exact(rp_loop_load(g->f, type, access)));
}

static void add_statements(generator *g, int count) {
  g->depth++;
  for (int i = 0; i < count && g->budget > 0; i++) {
    uint64_t choice = below(g, 40) + (g->depth > MAX_DEPTH ? 5 : 0);
    rp_loop_type type = number_type(g);
    if (choice < 2) add_loop(g);
    else if (choice < 4) add_branch(g);
    else if (choice == 4) pass_through_stack(g);
    else if (choice == 5) add_call(g);
    else if (choice == 6)
      rp_loop_prefetch(g->f, RP_LOOP_I32,
                       random_access(g, (rp_loop_type){RP_LOOP_I32, 1}, LOOP_INPUT));
    else if (choice > 11) add(g, make(g, random_type(g)));
    else {
      rp_ref x = bits_of(g, type);
      rp_loop_store(g->f, x, random_access(g, type, LOOP_OUTPUT));
    }
  }
  g->depth--;
}

rp_loop_program *random_loop_program(rp_arena *arena, int vector_bytes, uint64_t seed) {
  rp_loop_program *program = rp_loop_program_new(arena, vector_bytes);
  for (int i = 0, callee = -1; i < 2; i++) {
    generator g = {rp_loop_function(program, i ? "main" : "callee", RP_MAX_PARAMETERS),
                   2 * seed + (uint64_t)i, .callee = callee};
    // Small programs come often, since their failures are easy to read.
    g.budget = 4 << below(&g, i ? 8 : 5);
    for (size_t k = 0; k < RP_COUNT_OF(g.favourites); k++) g.favourites[k] = random_type(&g);
    add(&g, exact(rp_loop_parameter(g.f, LOOP_SALT)));
    add_statements(&g, g.budget);
    reveal(&g, 0);
    callee = rp_loop_finish(g.f, operand(&g, (rp_loop_type){RP_LOOP_I64, 1}).ref);
  }
  return program;
}

void random_loop_input(void *input, uint64_t seed) {
  generator g = {.state = ~seed};
  for (char *at = input; at < (char *)input + LOOP_BUFFER_BYTES;) {
    int kind = (int)below(&g, 4), bytes = rp_loop_kind_bytes(kind);
    for (char *end = at + 16; at < end; at += bytes) {
      uint64_t bits = random_bits(&g, kind);
      memcpy(at, &bits, (size_t)bytes);
    }
  }
}
