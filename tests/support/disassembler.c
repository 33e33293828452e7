#include "support/disassembler.h"

#include <stdio.h>
#include <stdlib.h>

#include "support/check.h"

uint64_t operand_below(uint64_t limit) {
  static uint64_t counter;
  return (rp_hash_mix(rp_hash_mix(0, ++counter), 1) >> 16) % limit;
}

char *find_binutils(const char *architecture) {
  static char prefix[32];
  snprintf(prefix, sizeof prefix, "%s-linux-gnu-", architecture);
  for (int attempt = 0; attempt < 2; attempt++, *prefix = 0) {
    char command[200];
    snprintf(command, sizeof command,
             "%sas --version 2>&1 | grep -q 'target.*%s' && %sobjdump --version >/dev/null", prefix,
             architecture, prefix);
    if (system(command) == 0) return prefix;
  }
  return NULL;
}

// Returns the disassembler's text for each instruction, a line each.
static FILE *disassemble(rp_arena *arena, const char *tools, const char *source) {
  char *folder = rp_arena_copy(arena, "/tmp/redpoll-XXXXXX", sizeof "/tmp/redpoll-XXXXXX", 1);
  RP_ASSERT(arena, mkdtemp(folder));
  FILE *file = fopen(rp_format(arena, "%s/in.s", folder), "w");
  RP_ASSERT(arena, file && fputs(source, file) >= 0 && fclose(file) == 0);
  FILE *lines = popen(rp_format(arena,
                                "cd %s && %sas in.s && %sobjdump -d --no-show-raw-insn a.out"
                                " | cut -s -f 2-; rm -r %s",
                                folder, tools, tools, folder),
                      "r");
  RP_ASSERT(arena, lines);
  return lines;
}

void check_listing(const rp_assembler *e, const char *tools, const char *header,
                   const char *directive, size_t unit_bytes) {
  rp_arena *arena = e->m->arena;
  rp_text text = {.arena = arena}, units = {.arena = arena};
  rp_append(&text, "%s\n", header);
  for (size_t i = 0; i < e->listing.count; i++) rp_append(&text, "%s\n", e->listing.at[i].text);
  for (size_t i = 0; i < e->code.size; i += unit_bytes) {
    unsigned unit = 0;
    memcpy(&unit, e->code.data + i, unit_bytes);
    rp_append(&units, "%s %u\n", directive, unit);
  }

  FILE *theirs = disassemble(arena, tools, text.data),
       *ours = disassemble(arena, tools, units.data);
  char expected[200], found[200];
  size_t count = 0;
  for (; count < e->listing.count && fgets(expected, sizeof expected, theirs) &&
         fgets(found, sizeof found, ours);
       count++)
    if (!CHECK_MESSAGE(strcmp(expected, found) == 0, "%s is encoded as %s",
                       e->listing.at[count].text, found))
      break;
  CHECK(count == e->listing.count);
  pclose(theirs);
  pclose(ours);
}
