#include "read/read.h"

#include "ir/analysis.h"
#include "ir/verify.h"
#include "read/bytecode/bytecode.h"
#include "read/hlo/hlo.h"
#include "read/import/import.h"
#include "read/scanner.h"
#include "read/text/text.h"

static bool is_utf16(rp_bytes source) {
  return source.size >= 2 &&
         (!memcmp(source.data, "\xFF\xFE", 2) || !memcmp(source.data, "\xFE\xFF", 2));
}

static bool has_noise(rp_bytes text) {
  return text.size &&
         (memchr(text.data, '\x1b', text.size) || memmem(text.data, text.size, "\xc2\xa0", 2) ||
          (memchr(text.data, '\r', text.size) && !memchr(text.data, '\n', text.size)));
}

// PowerShell's `>` writes UTF-16.
static rp_bytes from_utf16(rp_arena *arena, rp_bytes source) {
  const uint8_t *bytes = (const uint8_t *)source.data;
  size_t high = bytes[0] == 0xff;
  rp_text text = {.arena = arena};
  uint32_t pending = 0;
  for (size_t i = 2; i + 1 < source.size; i += 2) {
    uint32_t point = (uint32_t)bytes[i + high] << 8 | bytes[i + !high];
    if (point >> 10 == 0xd800 >> 10) {
      pending = 0x10000 + ((point & 0x3ff) << 10);
      continue;
    }
    if (point >> 10 == 0xdc00 >> 10) point = pending | (point & 0x3ff);
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    rp_append_bytes(&text, &(uint8_t){(uint8_t)((more ? 0xff80u >> more : 0) | point >> 6 * more)},
                    1);
    while (more--) rp_append_bytes(&text, &(uint8_t){0x80 | (point >> 6 * more & 0x3f)}, 1);
  }
  return (rp_bytes){text.data, text.size};
}

// What a terminal or a web page adds outside strings: colour codes, no-break spaces and lone CRs.
// Text without any is not copied.
static rp_bytes without_noise(rp_arena *arena, rp_bytes source) {
  if (!has_noise(source)) return source;
  rp_text text = {.arena = arena};
  bool is_quoted = false;
  for (const char *c = source.data, *end = c + source.size; c < end; c++) {
    char next = c + 1 < end ? c[1] : '\0', kept = *c;
    const char *code_end =
        *c == '\x1b' && next == '[' ? memchr(c, 'm', (size_t)rp_min(end - c, 32)) : NULL;
    if (code_end) {
      c = code_end;
      continue;
    }
    if (*c == '\r' && next != '\n') kept = '\n';
    if (*c == '\xc2' && next == '\xa0' && !is_quoted) kept = ' ';
    if (*c == '\\' && next == '"') rp_append_bytes(&text, c++, 1);
    else is_quoted = kept != '\n' && is_quoted != (*c == '"');
    rp_append_bytes(&text, kept == '\\' ? c : &kept, 1);
    c += kept == ' ' && *c != ' ';
  }
  return (rp_bytes){text.data, text.size};
}

static rp_source_program read_program(rp_arena *arena, rp_bytes source, const char *name) {
  if (rp_is_bytecode(source)) return rp_read_bytecode(arena, source);
  if (rp_is_hlo_proto(source)) return rp_read_hlo_proto(arena, source, name);
  source = without_noise(arena, is_utf16(source) ? from_utf16(arena, source) : source);
  return (rp_is_hlo_text(source) ? rp_read_hlo_text : rp_read_text)(arena, source, name);
}

rp_module *rp_read_module(rp_arena *arena, rp_bytes source, const char *file_name) {
  rp_source_program program = read_program(arena, source, file_name ? file_name : "<text>");
  rp_module *module = rp_import(arena, &program);
  rp_verify_module(module);
  rp_order_functions(module);
  return module;
}

rp_format_kind rp_format_of(rp_bytes source) {
  if (rp_is_bytecode(source)) return RP_FORMAT_BYTECODE;
  if (rp_is_hlo_proto(source)) return RP_FORMAT_HLO_PROTO;
  return rp_is_hlo_text(source) ? RP_FORMAT_HLO_TEXT : RP_FORMAT_TEXT;
}

bool rp_is_plain_mlir(rp_bytes source) {
  if (rp_format_of(source) != RP_FORMAT_TEXT) return rp_is_bytecode(source);
  return !is_utf16(source) && !has_noise(source) &&
         rp_scanner_of(NULL, source, "").start == source.data &&
         !memmem(source.data, source.size, "```", 3);
}
