#include "jit/x86/encode.h"

enum { MAX_INSTRUCTION_BYTES = 16 };

// The hardware's register numbers, sorted into the fields of an encoding.
typedef struct {
  int r, v, in_opcode, in_immediate;
  int b, x; // The m field's register or base, and its index.
  int immediate_bytes;
  const rp_x86_operand *m;
  char m_class;
  bool needs_rex, has_vector_index;
} fields;

static fields sort_operands(const rp_x86_form_info *form, const rp_x86_inst *inst) {
  fields f = {.r = form->opcode >> 8};
  const rp_x86_operand *operand = inst->operands;
  for (const char *letters = form->operands; *letters; letters += 2, operand++) {
    if (*letters == 'i') {
      f.immediate_bytes = letters[1] - '0';
      break;
    }
    int number = rp_x86_number(operand->reg);
    // Without a REX prefix, these numbers are the second bytes of the first four registers.
    f.needs_rex |= letters[1] == 'b' && operand->kind == RP_X86_REGISTER && number >= 4;
    switch (*letters) {
    case 'r': f.r = number; break;
    case 'v': f.v = number; break;
    case 'o': f.b = f.in_opcode = number; break;
    case 's':
      f.in_immediate = number << 4;
      f.immediate_bytes = 1;
      break;
    default:
      f.m = operand;
      f.m_class = letters[1];
      f.b = number;
      f.x = rp_x86_number(operand->index);
      f.has_vector_index = operand->index >= RP_XMM0;
    }
  }
  return f;
}

static bool takes_evex(const rp_x86_form_info *form, const rp_x86_inst *inst, const fields *f) {
  if (form->encoding != RP_X86_EITHER) return form->encoding == RP_X86_EVEX;
  return inst->size == 64 || (f->r | f->v | f->b) >= 16 || inst->mask || f->m->is_broadcast;
}

static uint8_t *put(uint8_t *p, int64_t value, int size_bytes) {
  for (int i = 0; i < size_bytes; i++) *p++ = (uint8_t)((uint64_t)value >> 8 * i);
  return p;
}

static uint8_t *legacy_prefix(uint8_t *p, const rp_x86_form_info *form, const fields *f, int w) {
  if (form->prefix == RP_X86_P66) *p++ = 0x66;
  int rex = w << 3 | f->r >> 3 << 2 | f->x >> 3 << 1 | f->b >> 3;
  if (rex || f->needs_rex) *p++ = (uint8_t)(0x40 | rex);
  if (form->map == RP_X86_M0F) *p++ = 0x0f;
  return p;
}

static uint8_t *vex_prefix(uint8_t *p, const rp_x86_form_info *form, const fields *f, int w,
                           bool is_long) {
  int last = (~f->v & 15) << 3 | is_long << 2 | form->prefix;
  if (!w && form->map == RP_X86_M0F && (f->x | f->b) < 8) {
    *p++ = 0xc5;
    *p++ = (uint8_t)((~f->r & 8) << 4 | last);
    return p;
  }
  *p++ = 0xc4;
  *p++ = (uint8_t)((~f->r & 8) << 4 | (~f->x & 8) << 3 | (~f->b & 8) << 2 | form->map);
  *p++ = (uint8_t)(w << 7 | last);
  return p;
}

static uint8_t *evex_prefix(uint8_t *p, const rp_x86_form_info *form, const fields *f, int w,
                            const rp_x86_inst *inst) {
  int x = f->m->kind == RP_X86_REGISTER ? f->b >> 1 : f->x;
  int v_high = (f->has_vector_index ? f->x : f->v) & 16;
  *p++ = 0x62;
  *p++ = (uint8_t)((~f->r & 8) << 4 | (~x & 8) << 3 | (~f->b & 8) << 2 | (~f->r & 16) | form->map);
  *p++ = (uint8_t)(w << 7 | (~f->v & 15) << 3 | 4 | form->prefix);
  *p++ = (uint8_t)(inst->is_zeroing << 7 | inst->size / 32 << 5 | f->m->is_broadcast << 4 |
                   !v_high << 3 | (inst->mask & 7));
  return p;
}

// A displacement of one byte counts in `unit`s.
static uint8_t *address(uint8_t *p, const fields *f, int unit) {
  enum { NEEDS_SIB = 4, NEEDS_DISPLACEMENT = 5 };
  int32_t offset = f->m->offset, units = offset >> __builtin_ctz((unsigned)unit);
  int base = f->b & 7;
  int mode = offset == 0 && base != NEEDS_DISPLACEMENT              ? 0
             : (offset & (unit - 1)) == 0 && units == (int8_t)units ? 1
                                                                    : 2;
  bool has_sib = f->m->index || base == NEEDS_SIB;
  *p++ = (uint8_t)(mode << 6 | (f->r & 7) << 3 | (has_sib ? NEEDS_SIB : base));
  if (f->m->index) *p++ = (uint8_t)(__builtin_ctz(f->m->scale) << 6 | (f->x & 7) << 3 | base);
  else if (has_sib) *p++ = (uint8_t)(NEEDS_SIB << 3 | base);
  return mode == 1 ? put(p, units, 1) : put(p, offset, 2 * mode);
}

// The field starts with the distance from the end of the instruction back to itself.
static uint8_t *relative_address(rp_assembler *e, uint8_t *p, const fields *f) {
  *p++ = (uint8_t)((f->r & 7) << 3 | 5);
  rp_emit_reference(e, f->m->kind == RP_X86_DATA ? RP_TO_DATA : RP_TO_FUNCTION,
                    (size_t)(p - e->code.data), (size_t)f->m->offset);
  return put(p, -4 - f->immediate_bytes, 4);
}

void rp_x86_encode(rp_assembler *e, const rp_x86_inst *inst) {
  const rp_x86_form_info *form = &rp_x86_forms[inst->form];
  fields f = sort_operands(form, inst);
  bool is_evex = takes_evex(form, inst, &f);
  int w = form->w == RP_X86_WS ? inst->size == 8 : form->w == RP_X86_WE ? is_evex : form->w;
  int opcode = (form->opcode & 0xff) + (f.in_opcode & 7);
  if (form->encoding == RP_X86_CONDITIONAL) opcode += inst->condition;
  bool has_short_variant = f.immediate_bytes == 4 && (opcode == 0x81 || opcode == 0x69);
  if (has_short_variant && inst->immediate == (int8_t)inst->immediate) {
    opcode += 2;
    f.immediate_bytes = 1;
  }

  size_t start = e->code.size;
  uint8_t *p = rp_byte_buffer_room(e->m->arena, &e->code, MAX_INSTRUCTION_BYTES);
  if (is_evex) p = evex_prefix(p, form, &f, w, inst);
  else if (form->encoding <= RP_X86_CONDITIONAL) p = legacy_prefix(p, form, &f, w);
  else p = vex_prefix(p, form, &f, w, inst->size == 32 || form->encoding == RP_X86_VEX_LONG);
  *p++ = (uint8_t)opcode;

  if (f.m && f.m->kind == RP_X86_REGISTER) {
    *p++ = (uint8_t)(0xc0 | (f.r & 7) << 3 | (f.b & 7));
  } else if (f.m && f.m->kind == RP_X86_ADDRESS) {
    int unit = !is_evex            ? 1
               : f.m->is_broadcast ? form->element_bytes
                                   : rp_x86_class_bytes(form, f.m_class, inst->size);
    p = address(p, &f, unit);
  } else if (f.m) {
    p = relative_address(e, p, &f);
  }
  p = put(p, inst->immediate | f.in_immediate, f.immediate_bytes);
  e->code.size = (size_t)(p - e->code.data);
  if (e->is_listing) rp_emit_line(e, start, rp_x86_text(e->m->arena, inst, is_evex));
}

void rp_x86_jump(rp_assembler *e, int condition, uint32_t label) {
  size_t start = e->code.size, placed = e->labels.at[label];
  uint8_t *p = rp_byte_buffer_room(e->m->arena, &e->code, MAX_INSTRUCTION_BYTES);
  int64_t distance = (int64_t)placed - 1 - (int64_t)(start + 2);
  if (placed && distance >= INT8_MIN) {
    *p++ = (uint8_t)(condition == RP_ALWAYS ? 0xeb : 0x70 + condition);
    p = put(p, distance, 1);
  } else {
    if (condition != RP_ALWAYS) *p++ = 0x0f;
    *p++ = (uint8_t)(condition == RP_ALWAYS ? 0xe9 : 0x80 + condition);
    rp_emit_reference(e, RP_TO_LABEL, (size_t)(p - e->code.data), label);
    p = put(p, -4, 4);
  }
  e->code.size = (size_t)(p - e->code.data);
  if (!e->is_listing) return;
  const char *name = condition == RP_ALWAYS ? "mp" : rp_x86_condition_names[condition];
  rp_emit_line(e, start, rp_format(e->m->arena, "j%s .L%u", name, label));
}

void rp_x86_pad(rp_assembler *e, size_t size_bytes) {
  enum { LONGEST = 9 };
  static const uint8_t no_operations[LONGEST][LONGEST] = {
      {0x90},
      {0x66, 0x90},
      {0x0f, 0x1f, 0x00},
      {0x0f, 0x1f, 0x40},
      {0x0f, 0x1f, 0x44},
      {0x66, 0x0f, 0x1f, 0x44},
      {0x0f, 0x1f, 0x80},
      {0x0f, 0x1f, 0x84},
      {0x66, 0x0f, 0x1f, 0x84},
  };
  while (size_bytes) {
    size_t length = size_bytes < LONGEST ? size_bytes : LONGEST;
    memcpy(rp_byte_buffer_room(e->m->arena, &e->code, length), no_operations[length - 1], length);
    e->code.size += length;
    size_bytes -= length;
    if (e->is_listing) rp_emit_line(e, e->code.size - length, "nop");
  }
}

void rp_x86_patch(uint8_t *image, size_t field, size_t target) {
  put(image + field, (int64_t)(target - field) + (int8_t)image[field], 4);
}
