#include "support/reading.h"

#include <stdio.h>

#include "base/memory.h"
#include "ir/print.h"
#include "read/read.h"
#include "support/check.h"

typedef struct {
  rp_bytes source;
  const char **printed;
} reading;

static void read_source(rp_arena *arena, void *data) {
  const reading *r = data;
  rp_module *module = rp_read_module(arena, r->source, "test.mlir");
  if (!r->printed) return;
  rp_text text = {.arena = arena};
  rp_print_module(module, &text);
  *r->printed = text.data;
}

rp_status read_and_print(rp_arena *arena, rp_bytes source, const char **printed) {
  char *copy = rp_malloc(source.size);
  if (!copy) return rp_out_of_memory();
  if (source.size) memcpy(copy, source.data, source.size);
  rp_status status = rp_arena_run(arena, read_source, &(reading){{copy, source.size}, printed});
  rp_free(copy);
  return status;
}

const char *check_round_trip(rp_arena *arena, rp_bytes source, const char *name) {
  const char *first = "", *second = "";
  if (CHECK_OK(rp_annotate(read_and_print(arena, source, &first), "in %s", name)) &&
      CHECK_OK(rp_annotate(read_and_print(arena, rp_bytes_of(first), &second), "in %s, as printed",
                           name)))
    CHECK_MESSAGE(!strcmp(first, second), "%s prints as\n%s\nand then as\n%s", name, first, second);
  return first;
}

static bool reads(rp_bytes source, const char *name) {
  rp_arena arena = {0};
  const char *printed;
  rp_status status = read_and_print(&arena, source, &printed);
  bool is_read = !status;
  CHECK_MESSAGE(is_read || rp_status_code(status) == RP_INVALID_ARGUMENT ||
                    rp_status_code(status) == RP_UNIMPLEMENTED,
                "a damaged %s: %s", name, status ? rp_status_message(status) : "");
  rp_status_free(status);
  rp_arena_destroy(&arena);
  return is_read;
}

static void mutate(char *bytes, size_t size, uint64_t random) {
  char *byte = &bytes[(random >> 24) % size];
  switch (random % 4) {
  case 0: *byte = (char)(random >> 8); break;
  case 1: *byte ^= (char)(1 << (random >> 8) % 8); break;
  case 2: *byte = (char)(*byte + (random & 256 ? 2 : -2)); break; // The next varint, or digit.
  default: *byte = bytes[(random >> 4) % size];
  }
}

size_t check_damaged_copies(rp_bytes source, const char *name, size_t most) {
  size_t read_prefixes = 0;
  for (size_t size = 0; size < source.size; size += 1 + source.size / most)
    read_prefixes += reads((rp_bytes){source.data, size}, name);
  char *copy = rp_malloc(source.size);
  for (uint64_t seed = 0; copy && seed < most; seed++) {
    memcpy(copy, source.data, source.size);
    for (uint64_t i = 0; i <= seed % 3; i++)
      mutate(copy, source.size, rp_hash_mix(rp_hash_mix(seed, 1), i));
    reads((rp_bytes){copy, source.size}, name);
  }
  rp_free(copy);
  return read_prefixes;
}

rp_bytes file_content(rp_arena *arena, const char *path) {
  rp_text content = {.arena = arena};
  FILE *file = fopen(path, "rb");
  char chunk[1 << 14];
  for (size_t size; file && (size = fread(chunk, 1, sizeof chunk, file));)
    rp_append_bytes(&content, chunk, size);
  if (file) fclose(file);
  return (rp_bytes){content.data, content.size};
}
