// Object files for macOS: one nameless segment, the oldest system that they run on, and symbols.
#include "cli/object.h"

typedef struct {
  char name[16], segment[16];
  uint64_t address, size;
  uint32_t offset, alignment_log2, relocations_offset, relocation_count, flags, reserved[3];
} section_header;

// The file's header and its three load commands.
typedef struct {
  struct {
    uint32_t magic, cpu, cpu_subtype, type, command_count, commands_size, flags, reserved;
  } file;
  struct {
    uint32_t command, size;
    char name[16];
    uint64_t address, memory_size, offset, file_size;
    uint32_t most_access, first_access, section_count, flags;
    section_header sections[RP_OBJECT_SECTIONS];
  } segment;
  struct {
    uint32_t command, size, platform, oldest_system, sdk, tool_count;
  } build;
  struct {
    uint32_t command, size, offset, count, strings_offset, strings_size;
  } symbols;
} headers;

typedef struct {
  uint32_t name;
  uint8_t type, section;
  uint16_t description;
  uint64_t address;
} symbol;

static const uint32_t magic_64 = 0xfeedfacf, only_instructions = 0x80000400;
enum { CPU_X86_64 = 0x1000007, ANY_X86_64 = 3, CPU_ARM64 = 0x100000c, ANY_ARM64 = 0 };
enum { RELOCATABLE = 1, ANY_ACCESS = 7, HOLDS_ZEROS = 1 };
enum { COMMAND_SYMBOLS = 2, COMMAND_SEGMENT = 0x19, COMMAND_BUILD = 0x32 };
enum { PLATFORM_MACOS = 1, MACOS_11 = 11 << 16 };
enum { EXTERNAL = 1, IN_SECTION = 0xe, PRIVATE = 0x10 };

// A section lies as far into the segment's part of the file as its address says.
static void append_sections(rp_text *out, headers *h, const rp_object_section *sections) {
  h->segment.offset = out->size;
  for (int s = 0; s < RP_OBJECT_SECTIONS; s++) {
    section_header *header = &h->segment.sections[s];
    while ((out->size - h->segment.offset) % sections[s].alignment) rp_append_bytes(out, "", 1);
    while (1u << header->alignment_log2 < sections[s].alignment) header->alignment_log2++;
    header->address = h->segment.file_size = out->size - h->segment.offset;
    header->size = sections[s].content.size;
    h->segment.memory_size = header->address + header->size;
    if (s == RP_OBJECT_STATE) continue;
    header->offset = (uint32_t)out->size;
    rp_append_bytes(out, sections[s].content.data, sections[s].content.size);
  }
}

static void append_symbols(rp_text *out, headers *h, const rp_object_section *sections) {
  rp_text strings = {.arena = out->arena};
  rp_add_to_string_table(&strings, "");
  h->symbols.offset = (uint32_t)out->size;
  for (int s = 0; s < RP_OBJECT_SECTIONS; s++) {
    const char *name = rp_format(out->arena, "_%s", sections[s].symbol);
    symbol entry = {rp_add_to_string_table(&strings, name), EXTERNAL | IN_SECTION | PRIVATE,
                    (uint8_t)(s + 1), .address = h->segment.sections[s].address};
    rp_append_bytes(out, &entry, sizeof entry);
  }
  rp_align_text(&strings, sizeof(uint64_t));
  h->symbols.strings_offset = (uint32_t)out->size;
  h->symbols.strings_size = (uint32_t)strings.size;
  rp_append_bytes(out, strings.data, strings.size);
}

void rp_write_mach_o(rp_text *out, const rp_object_section *sections, bool is_arm) {
  headers h = {
      .file = {magic_64, is_arm ? CPU_ARM64 : CPU_X86_64, is_arm ? ANY_ARM64 : ANY_X86_64,
               RELOCATABLE, .command_count = 3, .commands_size = sizeof h - sizeof h.file},
      .segment = {COMMAND_SEGMENT, sizeof h.segment, .most_access = ANY_ACCESS,
                  .first_access = ANY_ACCESS, .section_count = RP_OBJECT_SECTIONS,
                  .sections = {{"__text", "__TEXT", .flags = only_instructions},
                               {"__const", "__TEXT"},
                               {"__bss", "__DATA", .flags = HOLDS_ZEROS}}},
      .build = {COMMAND_BUILD, sizeof h.build, PLATFORM_MACOS, MACOS_11},
      .symbols = {COMMAND_SYMBOLS, sizeof h.symbols, .count = RP_OBJECT_SECTIONS},
  };
  rp_append_bytes(out, &h, sizeof h);
  rp_align_text(out, RP_BUFFER_ALIGNMENT);
  append_sections(out, &h, sections);
  append_symbols(out, &h, sections);
  if (out->size > UINT32_MAX)
    rp_fail(out->arena, RP_RESOURCE_EXHAUSTED, "a Mach-O object file cannot hold over 4 GiB");
  memcpy(out->data, &h, sizeof h);
}
