#include "jit/emit.h"

// A loop of up to 64 bytes then spans at most two of the blocks that processors fetch and cache.
enum { LOOP_ALIGNMENT = 32 };
enum { MAX_FRAME_BYTES = 1 << 30 };

// Each construct has these labels: a loop's head or the arm that is jumped to, the end, and where
// a loop goes on from its exit.
enum { LABELS = 3 };
static uint32_t inner_label(uint32_t construct) { return LABELS * construct; }
static uint32_t end_label(uint32_t construct) { return LABELS * construct + 1; }
static uint32_t repeat_label(uint32_t construct) { return LABELS * construct + 2; }

uint8_t *rp_byte_buffer_room(rp_arena *arena, rp_byte_buffer *buffer, size_t size_bytes) {
  if (size_bytes >= buffer->capacity - buffer->size) {
    buffer->capacity = 2 * buffer->capacity + size_bytes + 1024;
    uint8_t *larger = rp_arena_reserve(arena, buffer->capacity, 1);
    buffer->data = buffer->size ? memcpy(larger, buffer->data, buffer->size) : larger;
  }
  return buffer->data + buffer->size;
}

void rp_emit_reference(rp_assembler *e, rp_reference_kind kind, size_t field, size_t target) {
  RP_PUSH(e->m->arena, e->references[kind], (rp_reference){field, target});
}

static size_t add_data(rp_assembler *e, const void *data, size_t size, size_t alignment) {
  size_t padding = -e->data.size & (alignment - 1);
  uint8_t *room = rp_byte_buffer_room(e->m->arena, &e->data, padding + size);
  memset(room, 0, padding);
  memcpy(room + padding, data, size);
  e->data.size += padding + size;
  return e->data.size - size;
}

size_t rp_emit_literal(rp_assembler *e, rp_jit_literal *literal, bool is_whole) {
  size_t *offset = &literal->data_offsets[is_whole];
  if (*offset) return *offset - 1;
  if (literal->kind == RP_LITERAL_TABLE) {
    rp_bytes table = e->program->tables.at[literal->bits];
    *offset = add_data(e, table.data, table.size, 64) + 1;
  } else {
    uint64_t words[8];
    size_t size = is_whole ? (size_t)literal->bytes : sizeof *words;
    for (size_t i = 0; i < size / 8; i++)
      words[i] = literal->words ? literal->words[i] : literal->bits;
    *offset = add_data(e, words, size, size) + 1;
  }
  return *offset - 1;
}

void rp_emit_line(rp_assembler *e, size_t offset, const char *text) {
  RP_PUSH(e->m->arena, e->listing, (rp_listing_line){offset, e->code.size - offset, text});
}

void rp_emit_alignment(rp_assembler *e, size_t alignment) {
  e->m->backend->pad(e, -e->code.size & (alignment - 1));
}

static void place_label(rp_assembler *e, uint32_t label) {
  e->labels.at[label] = e->code.size + 1;
  if (e->is_listing) rp_emit_line(e, e->code.size, rp_format(e->m->arena, ".L%u", label));
}

static void emit_moves(rp_assembler *e, const rp_minst *inst) {
  const rp_move *moves = e->m->moves.at;
  if (!inst->last_move) return;
  uint32_t i = inst->last_move;
  do {
    i = moves[i].next;
    e->m->backend->move(e, &moves[i]);
  } while (i != inst->last_move);
}

// Whether no code lies between two markers.
static bool is_empty(const rp_machine *m, uint32_t first, uint32_t last) {
  do first++;
  while (m->insts.at[first].kind == RP_M_DEAD);
  return first == last && !m->insts.at[last].last_move;
}

static void emit_range(rp_assembler *e, uint32_t first, uint32_t last);

// What follows the exit is laid out before the head, so that an iteration takes only one jump.
static void begin_loop(rp_assembler *e, uint32_t number) {
  const rp_construct *loop = &e->m->constructs.at[number];
  bool is_rotated = !is_empty(e->m, loop->middle, loop->end);
  if (is_rotated) e->m->backend->jump(e, RP_ALWAYS, inner_label(number));
  if (!loop->has_inner_loop) rp_emit_alignment(e, LOOP_ALIGNMENT);
  place_label(e, repeat_label(number));
  if (is_rotated) emit_range(e, loop->middle + 1, loop->end);
}

static void exit_loop(rp_assembler *e, rp_minst test) {
  const rp_backend *backend = e->m->backend;
  rp_jit_location flag = test.uses[RP_USE_FLAG];
  int32_t offset = e->m->constructs.at[test.construct].flag_offset;
  if (flag) backend->jump(e, backend->poll(e, flag, offset), end_label(test.construct));
  test.uses[RP_USE_FLAG] = 0;
  backend->instruction(e, &test);
  backend->jump(e, test.condition, repeat_label(test.construct));
  if (flag) place_label(e, end_label(test.construct));
}

// Returns the position after which emission goes on.
static uint32_t emit_marker(rp_assembler *e, const rp_minst *inst, uint32_t position) {
  const rp_backend *backend = e->m->backend;
  uint32_t inner = inner_label(inst->construct), end = end_label(inst->construct);
  const rp_construct *c = &e->m->constructs.at[inst->construct];
  switch (inst->kind) {
  case RP_M_LOOP: begin_loop(e, inst->construct); break;
  case RP_M_EXIT: exit_loop(e, *inst); return c->end;
  case RP_M_END_LOOP: place_label(e, inner); break;
  case RP_M_IF:
    backend->instruction(e, inst);
    backend->jump(e, inst->condition ^ !c->is_unlikely, inner);
    if (!c->is_unlikely) break;
    RP_PUSH(e->m->arena, e->unlikely, inst->construct);
    return c->middle;
  case RP_M_ELSE:
    if (c->is_unlikely || !is_empty(e->m, c->middle, c->end)) backend->jump(e, RP_ALWAYS, end);
    if (!c->is_unlikely) place_label(e, inner);
    break;
  default: place_label(e, end);
  }
  return position;
}

static void emit_range(rp_assembler *e, uint32_t first, uint32_t last) {
  for (uint32_t position = first; position <= last; position++) {
    const rp_minst *inst = &e->m->insts.at[position];
    if (inst->kind == RP_M_DEAD || inst->kind == RP_M_PARAMETER || inst->kind == RP_M_ARGUMENT)
      continue;
    emit_moves(e, inst);
    if (inst->kind >= RP_M_LOOP) position = emit_marker(e, inst, position);
    else e->m->backend->instruction(e, inst);
  }
}

size_t rp_emit_function(rp_assembler *e) {
  rp_machine *m = e->m;
  e->labels.count = e->unlikely.count = e->references[RP_TO_LABEL].count = 0;
  for (size_t i = 0; i < LABELS * m->constructs.count; i++) RP_PUSH(m->arena, e->labels, 0);

  e->frame.stack_area = rp_round_up(m->spill_bytes, 16);
  e->frame.size_bytes = rp_round_up(e->frame.stack_area + m->code.stack_bytes, 16);
  if (e->frame.size_bytes > MAX_FRAME_BYTES)
    rp_fail(m->arena, RP_RESOURCE_EXHAUSTED, "a kernel needs over %d bytes of stack",
            MAX_FRAME_BYTES);
  size_t stack_bytes = m->backend->prologue(e);
  emit_range(e, 1, (uint32_t)m->insts.count - 1);
  for (size_t i = 0; i < e->unlikely.count; i++) {
    const rp_construct *c = &m->constructs.at[e->unlikely.at[i]];
    place_label(e, inner_label(e->unlikely.at[i]));
    emit_range(e, c->begin + 1, c->middle);
  }
  for (size_t i = 0; i < e->references[RP_TO_LABEL].count; i++) {
    rp_reference reference = e->references[RP_TO_LABEL].at[i];
    size_t target = e->labels.at[reference.target] - 1;
    m->backend->patch(e->code.data, reference.field, target);
  }
  return stack_bytes;
}
