// Every x86 form, with seeded operands, means what its listing says: the GNU assembler reads the
// listing, and the disassembler must see the same instructions in its bytes as in ours.
#include "jit/x86/encode.h"
#include "support/check.h"
#include "support/disassembler.h"

enum { SAMPLES_PER_FORM = 96 };

static bool has_class(const rp_x86_form_info *form, const char *classes) {
  for (const char *letters = form->operands; *letters; letters += 2)
    if (*letters != 'i' && strchr(classes, letters[1])) return true;
  return false;
}

static bool is_between(int form, int first, int last) { return form >= first && form <= last; }

static bool needs_memory(int form) {
  return has_class(&rp_x86_forms[form], "azy") || form == RP_X86_KMOV_STORE ||
         is_between(form, RP_X86_VMOVSS, RP_X86_VMASKMOVPD_STORE) ||
         is_between(form, RP_X86_STORE, RP_X86_STORE_SHORT);
}

static bool needs_register(int form) {
  const rp_x86_form_info *info = &rp_x86_forms[form];
  return (info->operands[0] == 'v' && info->encoding != RP_X86_EVEX) ||
         (is_between(form, RP_X86_KAND, RP_X86_VMOVMSKPD) && form != RP_X86_KMOV) ||
         is_between(form, RP_X86_VPBROADCASTD, RP_X86_VPBROADCASTQ);
}

static bool takes_mask(int form) {
  return is_between(form, RP_X86_VBLENDMPS, RP_X86_VBLENDMPD) ||
         is_between(form, RP_X86_VPMOVZXBD, RP_X86_VPMOVQD) ||
         is_between(form, RP_X86_VMOVDQU8, RP_X86_VMOVSD_STORE);
}

static int random_size(int form, bool may_use_evex) {
  const rp_x86_form_info *info = &rp_x86_forms[form];
  if (is_between(form, RP_X86_VPEXTRD, RP_X86_VPINSRQ)) return 4 << info->w;
  if (has_class(info, "g")) return 4 << operand_below(2);
  if (has_class(info, "Y")) return may_use_evex ? 64 : 32;
  if (!has_class(info, "xz")) return 16;
  bool crosses_groups = has_class(info, "X") || form == RP_X86_VBROADCASTSD ||
                        form == RP_X86_VPERMPS || form == RP_X86_VSHUFF32X4;
  return 16 << (crosses_groups + operand_below(2 + may_use_evex - crosses_groups));
}

static rp_x86_operand random_address(const rp_x86_inst *inst, bool may_use_evex, int vector) {
  static const int32_t offsets[] = {0,   1,    -4,  8,   16,   -32,   64,
                                    127, -128, 128, 508, 8128, -8192, 1 << 20};
  const rp_x86_form_info *form = &rp_x86_forms[inst->form];
  rp_x86_operand address = {.kind = RP_X86_ADDRESS,
                            .reg = (uint8_t)(RP_RAX + operand_below(16)),
                            .index = (uint8_t)(operand_below(2) ? 0 : RP_RAX + operand_below(16)),
                            .scale = (uint8_t)(1 << operand_below(4)),
                            .offset = offsets[operand_below(RP_COUNT_OF(offsets))]};
  if (address.index == RP_RSP) address.index = 0;
  if (has_class(form, "zy")) address.index = (uint8_t)vector;
  else
    address.is_broadcast =
        may_use_evex && form->element_bytes && !has_class(form, "g") && operand_below(2);
  return address;
}

static int64_t random_immediate(int form, int size_bytes) {
  if (size_bytes == 8) return (int64_t)(operand_below(1u << 31) << 32 | 5);
  if (size_bytes == 1)
    return 2 + (int64_t)operand_below(has_class(&rp_x86_forms[form], "g") ? 29 : 253);
  int64_t limit = operand_below(2) ? 200 : INT32_MAX;
  return (int64_t)operand_below((uint64_t)limit) -
         (form == RP_X86_MOV_UNSIGNED ? 0 : limit * 2 / 3);
}

static rp_x86_inst random_instruction(int form) {
  const rp_x86_form_info *info = &rp_x86_forms[form];
  bool may_use_evex =
      info->encoding == RP_X86_EVEX || (info->encoding == RP_X86_EITHER && operand_below(2));
  rp_x86_inst inst = {.form = (uint16_t)form,
                      .size = (uint8_t)random_size(form, may_use_evex),
                      .condition = (uint8_t)operand_below(16)};
  // A gather's registers must differ, and a step of 5 keeps them so.
  uint64_t next_vector = operand_below(32);
  rp_x86_operand *operand = inst.operands;
  for (const char *letters = info->operands; *letters; letters += 2, operand++) {
    int vector = RP_XMM0 + (int)((next_vector += 5) % (may_use_evex ? 32 : 16));
    if (*letters == 'i') inst.immediate = random_immediate(form, letters[1] - '0');
    else if (*letters == 'm' && (needs_memory(form) || (!needs_register(form) && operand_below(2))))
      *operand = random_address(&inst, may_use_evex, vector);
    else if (letters[1] == 'k') operand->reg = (uint8_t)(RP_K0 + operand_below(8));
    else
      operand->reg =
          (uint8_t)(strchr("gbwdq", letters[1]) ? RP_RAX + (int)operand_below(16) : vector);
  }
  bool is_indexed = has_class(info, "zy");
  if (may_use_evex && (is_indexed || (takes_mask(form) && operand_below(2)))) {
    inst.mask = (uint8_t)(RP_K0 + 1 + operand_below(7));
    inst.is_zeroing = !is_indexed && inst.operands[0].kind == RP_X86_REGISTER && operand_below(2);
  }
  return inst;
}

static void check_forms(rp_arena *arena, void *tools) {
  rp_assembler e = {.m = &(rp_machine){.arena = arena}, .is_listing = true};
  for (int form = RP_X86_NO_FORM + 1; form < RP_X86_FORM_COUNT; form++)
    for (int i = 0; i < SAMPLES_PER_FORM; i++) {
      rp_x86_inst inst = random_instruction(form);
      rp_x86_encode(&e, &inst);
    }
  check_listing(&e, tools, ".intel_syntax noprefix", ".byte", 1);
}

int main(void) {
  char *tools = find_binutils("x86_64");
  if (!tools) return check_skip("needs GNU binutils for x86-64");
  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, check_forms, tools));
  rp_arena_destroy(&arena);
  return check_exit_status();
}
