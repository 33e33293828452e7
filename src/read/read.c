#include "read/read.h"

#include <errno.h>
#include <iconv.h>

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

// PowerShell's `>` writes UTF-16. Half a character, at the end or of a surrogate pair, is dropped.
static rp_bytes from_utf16(rp_arena *arena, rp_bytes source) {
  enum { UNIT_BYTES = 2, MAX_UTF8_BYTES_PER_UNIT = 3 };
  size_t left = source.size, room = source.size / UNIT_BYTES * MAX_UTF8_BYTES_PER_UNIT;
  char *in = (char *)source.data, *text = rp_arena_reserve(arena, room, 1), *out = text;
  iconv_t decoder = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)decoder == -1)
    rp_fail(arena, RP_FAILED_PRECONDITION,
            "the text is UTF-16, which iconv cannot convert here (%s); save it as UTF-8",
            strerror(errno));
  while (iconv(decoder, &in, &left, &out, &room) == (size_t)-1 && left > UNIT_BYTES) {
    in += UNIT_BYTES;
    left -= UNIT_BYTES;
  }
  iconv_close(decoder);
  return (rp_bytes){text, (size_t)(out - text)};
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
