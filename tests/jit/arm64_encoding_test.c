// Every AArch64 form, with seeded operands, means what its listing says: the GNU assembler reads
// the listing, and the disassembler must see the same instructions in its words as in ours.
#include "jit/arm64/encode.h"
#include "support/check.h"
#include "support/disassembler.h"

enum { SAMPLES_PER_FORM = 96 };

static int below(int limit) { return (int)operand_below((uint64_t)limit); }

// `ones` set bits in every `period`, rotated left.
static uint64_t repeated_run(int period, int ones, int rotation) {
  uint64_t value = 0;
  for (int bit = 0; bit < 64; bit++)
    value |= (uint64_t)((bit + 64 - rotation) % period < ones) << bit;
  return value;
}

static void check_patterns(void) {
  for (int period = 2; period <= 64; period *= 2)
    for (int ones = 1; ones < period; ones++)
      for (int rotation = 0; rotation < period; rotation++) {
        uint64_t value = repeated_run(period, ones, rotation),
                 other = value ^ (uint64_t)1 << below(64);
        CHECK(rp_arm64_pattern_value(rp_arm64_pattern(value, true), true) == value);
        int pattern = rp_arm64_pattern(other, true);
        CHECK(pattern < 0 || rp_arm64_pattern_value(pattern, true) == other);
        pattern = rp_arm64_pattern((uint32_t)value, false);
        CHECK(pattern < 0 ? period == 64
                          : rp_arm64_pattern_value(pattern, false) == (uint32_t)value);
      }
}

static void choose_address(rp_arm64_inst *inst) {
  int bytes = rp_arm64_memory_bytes(inst->form, inst->is_wide);
  uint8_t *index = &inst->registers[strlen(rp_arm64_forms[inst->form].fields) - 1];
  *index = 0;
  if (below(3)) {
    inst->immediate = below(2) ? bytes * below(4096) : below(512) - 256;
    return;
  }
  *index = (uint8_t)below(31);
  inst->scale = (uint8_t)(below(2) ? bytes : 1);
}

static int random_immediate(int kind, bool is_wide) {
  int width = 32 << is_wide, lanes = 4 >> is_wide, period = width >> below(5);
  switch (kind) {
  case RP_ARM64_TWELVE_BITS: return below(4096) << 12 * below(2);
  case RP_ARM64_PATTERN:
    return rp_arm64_pattern(repeated_run(period, 1 + below(period - 1), below(period)), is_wide);
  case RP_ARM64_QUARTER: return below(width / 16 << 16);
  case RP_ARM64_SHIFTED:
  case RP_ARM64_LEFT:
  case RP_ARM64_RIGHT:
  case RP_ARM64_ROTATION:
  case RP_ARM64_LANES_LEFT: return below(width);
  case RP_ARM64_LANES_RIGHT: return 1 + below(width);
  case RP_ARM64_CONDITION:
  case RP_ARM64_OPPOSITE: return below(RP_ARM64_CONDITION_COUNT);
  case RP_ARM64_LANE:
  case RP_ARM64_FACTOR_LANE: return below(lanes);
  case RP_ARM64_TWO_LANES: return below(lanes) + 4 * below(lanes);
  case RP_ARM64_BYTE_COUNT: return below(16);
  case RP_ARM64_LANE_BYTE: return below(1024);
  case RP_ARM64_BYTE_MASK: return below(256);
  case RP_ARM64_PAIR_OFFSET: return 8 * below(64);
  default: return 0;
  }
}

static rp_arm64_inst random_instruction(int form) {
  const rp_arm64_form_info *info = &rp_arm64_forms[form];
  rp_arm64_inst inst = {(uint16_t)form, info->wide && below(2)};
  // The text of a general register's number alone cannot say 31. A pair's registers must differ.
  int limit = strstr(info->text, "xN") || strstr(info->text, "wN") ? 31 : 32;
  for (int i = 0; info->fields[i]; i++) inst.registers[i] = (uint8_t)below(limit);
  if (info->immediate == RP_ARM64_PAIR_OFFSET && inst.registers[0] == inst.registers[1])
    return random_instruction(form);
  inst.immediate = random_immediate(info->immediate, inst.is_wide);
  if (info->immediate == RP_ARM64_OFFSET) choose_address(&inst);
  return inst;
}

// Label zero is at the start, where the header puts it.
static void add_jumps(rp_assembler *e) {
  RP_PUSH(e->m->arena, e->labels, 1);
  for (int condition = RP_ALWAYS; condition < RP_ARM64_CONDITION_COUNT; condition++) {
    rp_arm64_jump(e, condition, 0);
    rp_arm64_patch(e->code.data, e->code.size - 4, 0);
  }
}

static void check_forms(rp_arena *arena, void *tools) {
  rp_assembler e = {.m = &(rp_machine){.arena = arena}, .is_listing = true};
  for (int form = RP_ARM64_NO_FORM + 1; form < RP_ARM64_FORM_COUNT; form++)
    for (int i = 0; i < SAMPLES_PER_FORM; i++) rp_arm64_encode(&e, random_instruction(form));
  add_jumps(&e);
  check_listing(&e, tools, ".arch armv8.2-a+dotprod\n.L0:", ".inst", 4);
}

int main(void) {
  char *tools = find_binutils("aarch64");
  if (!tools) return check_skip("needs GNU binutils for AArch64");
  check_patterns();
  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, check_forms, tools));
  rp_arena_destroy(&arena);
  return check_exit_status();
}
