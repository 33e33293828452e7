// Object files for Linux. The records are spelt out here, since macOS has no <elf.h>.
#include "cli/object.h"

typedef struct {
  unsigned char identity[16];
  uint16_t type, machine;
  uint32_t version;
  uint64_t entry, segments_offset, sections_offset;
  uint32_t flags;
  uint16_t size, segment_size, segment_count, section_size, section_count, names_section;
} file_header;

typedef struct {
  uint32_t name, type;
  uint64_t flags, address, offset, size;
  uint32_t link, info;
  uint64_t alignment, entry_size;
} section_header;

typedef struct {
  uint32_t name;
  uint8_t binding_and_type, visibility;
  uint16_t section;
  uint64_t value, size;
} symbol;

enum { CLASS_64 = 2, LEAST_BYTE_FIRST = 1, VERSION = 1, RELOCATABLE = 1 };
enum { MACHINE_X86_64 = 62, MACHINE_AARCH64 = 183 };
enum { HOLDS_BYTES = 1, HOLDS_SYMBOLS = 2, HOLDS_STRINGS = 3, HOLDS_ZEROS = 8 };
enum { WRITABLE = 1, LOADED = 2, EXECUTABLE = 4 };
enum { GLOBAL_DATA = 0x11, GLOBAL_FUNCTION = 0x12, HIDDEN = 2 };

enum { NO_SECTION, TEXT, RODATA, BSS, STACK_NOTE, SYMBOLS, STRINGS, SECTION_COUNT };

static void append_symbols(rp_text *out, rp_text *strings, const rp_object_section *sections) {
  rp_append_bytes(out, &(symbol){0}, sizeof(symbol));
  for (int s = 0; s < RP_OBJECT_SECTIONS; s++) {
    symbol entry = {rp_add_to_string_table(strings, sections[s].symbol),
                    s == RP_OBJECT_CODE ? GLOBAL_FUNCTION : GLOBAL_DATA, HIDDEN,
                    (uint16_t)(TEXT + s), .size = sections[s].content.size};
    rp_append_bytes(out, &entry, sizeof entry);
  }
}

void rp_write_elf(rp_text *out, const rp_object_section *sections, bool is_arm) {
  static const char *const names[] = {"",        ".text",  ".rodata", ".bss", ".note.GNU-stack",
                                      ".symtab", ".strtab"};
  section_header headers[SECTION_COUNT] = {
      [TEXT] = {.type = HOLDS_BYTES, .flags = LOADED | EXECUTABLE},
      [RODATA] = {.type = HOLDS_BYTES, .flags = LOADED},
      [BSS] = {.type = HOLDS_ZEROS, .flags = LOADED | WRITABLE},
      [STACK_NOTE] = {.type = HOLDS_BYTES}, // Says that the stack need not be executable.
      [SYMBOLS] = {.type = HOLDS_SYMBOLS, .link = STRINGS, .info = 1, .entry_size = sizeof(symbol)},
      [STRINGS] = {.type = HOLDS_STRINGS},
  };
  rp_text strings = {.arena = out->arena};
  for (int s = 0; s < SECTION_COUNT; s++)
    headers[s].name = rp_add_to_string_table(&strings, names[s]);
  rp_append_bytes(out, &(file_header){{0}}, sizeof(file_header));
  for (int s = TEXT; s < SECTION_COUNT; s++) {
    const rp_object_section *given = s <= BSS ? &sections[s - TEXT] : NULL;
    rp_align_text(out, RP_BUFFER_ALIGNMENT);
    headers[s].offset = out->size;
    headers[s].alignment = given ? given->alignment : s == SYMBOLS ? 8 : 1;
    if (given && s != BSS) rp_append_bytes(out, given->content.data, given->content.size);
    if (s == SYMBOLS) append_symbols(out, &strings, sections);
    if (s == STRINGS) rp_append_bytes(out, strings.data, strings.size);
    headers[s].size = given ? given->content.size : out->size - headers[s].offset;
  }
  rp_align_text(out, RP_BUFFER_ALIGNMENT);
  file_header header = {
      .identity = {0x7f, 'E', 'L', 'F', CLASS_64, LEAST_BYTE_FIRST, VERSION},
      .type = RELOCATABLE,
      .machine = is_arm ? MACHINE_AARCH64 : MACHINE_X86_64,
      .version = VERSION,
      .sections_offset = out->size,
      .size = sizeof header,
      .section_size = sizeof *headers,
      .section_count = SECTION_COUNT,
      .names_section = STRINGS,
  };
  memcpy(out->data, &header, sizeof header);
  rp_append_bytes(out, headers, sizeof headers);
}
