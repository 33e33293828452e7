#include "read/numpy/zip.h"

#include "read/numpy/zlib.h"

enum {
  LOCAL_MAGIC = 0x04034b50,
  ENTRY_MAGIC = 0x02014b50,
  END_MAGIC = 0x06054b50,
  END64_LOCATOR_MAGIC = 0x07064b50,
};
enum { LOCAL_BYTES = 30, ENTRY_BYTES = 46, END_BYTES = 22, END64_LOCATOR_BYTES = 20 };
enum { STORED = 0, DEFLATED = 8 };

typedef struct {
  rp_arena *arena;
  const char *file_name;
  rp_bytes content;
} archive;

static void require(const archive *a, bool holds) {
  if (!holds)
    rp_fail(a->arena, RP_INVALID_ARGUMENT, "%s: the archive is truncated or damaged", a->file_name);
}

static rp_bytes bytes_at(const archive *a, uint64_t offset, uint64_t size) {
  require(a, offset <= a->content.size && size <= a->content.size - offset);
  return (rp_bytes){a->content.data + offset, size};
}

static uint64_t number_at(const archive *a, uint64_t offset, size_t size) {
  uint64_t value = 0;
  memcpy(&value, bytes_at(a, offset, size).data, size);
  return value;
}

static rp_bytes inflated(const archive *a, rp_bytes packed, uint64_t size) {
  enum { BEST_RATIO = 1032 }; // Of DEFLATE, so that a false size takes little memory.
  require(a, size / BEST_RATIO <= packed.size);
  char *out = rp_arena_reserve(a->arena, size, 1);
  require(a, rp_inflate(a->arena, packed, out, size));
  return (rp_bytes){out, size};
}

// A field of all ones has its value in the extra record of type 1, in this order.
static void widen_fields(const archive *a, rp_bytes extra, uint64_t *fields, size_t count) {
  archive records = {a->arena, a->file_name, extra};
  uint64_t at = 0;
  while (at < extra.size && number_at(&records, at, 2) != 1)
    at += 4 + number_at(&records, at + 2, 2);
  at += 4;
  for (size_t i = 0; i < count; i++) {
    if (fields[i] != UINT32_MAX) continue;
    fields[i] = number_at(&records, at, 8);
    at += 8;
  }
}

// Reads the directory's entry at `*entry`, and steps past it.
static rp_zip_member read_member(const archive *a, uint64_t *entry) {
  enum { SIZE, PACKED_SIZE, START };
  uint64_t at = *entry;
  require(a, number_at(a, at, 4) == ENTRY_MAGIC);
  uint64_t method = number_at(a, at + 10, 2);
  uint64_t fields[] = {number_at(a, at + 24, 4), number_at(a, at + 20, 4),
                       number_at(a, at + 42, 4)};
  rp_bytes name = bytes_at(a, at + ENTRY_BYTES, number_at(a, at + 28, 2));
  rp_bytes extra = bytes_at(a, at + ENTRY_BYTES + name.size, number_at(a, at + 30, 2));
  *entry += ENTRY_BYTES + name.size + extra.size + number_at(a, at + 32, 2);
  widen_fields(a, extra, fields, RP_COUNT_OF(fields));
  if ((method != STORED && method != DEFLATED) || number_at(a, at + 8, 2) & 1)
    rp_fail(a->arena, RP_UNIMPLEMENTED, "%s: %.*s is encrypted, or compressed but not deflated",
            a->file_name, RP_SPAN(name));

  uint64_t local = fields[START];
  require(a, number_at(a, local, 4) == LOCAL_MAGIC);
  rp_bytes content =
      bytes_at(a, local + LOCAL_BYTES + number_at(a, local + 26, 2) + number_at(a, local + 28, 2),
               fields[PACKED_SIZE]);
  if (method == DEFLATED) content = inflated(a, content, fields[SIZE]);
  require(a,
          content.size == fields[SIZE] && rp_crc32(a->arena, content) == number_at(a, at + 16, 4));
  return (rp_zip_member){name, content};
}

bool rp_is_zip(rp_bytes content) { return content.size >= 2 && !memcmp(content.data, "PK", 2); }

rp_zip_members rp_read_zip(rp_arena *arena, rp_bytes content, const char *file_name) {
  const archive *a = &(archive){arena, file_name, content};
  uint64_t end = content.size - END_BYTES;
  while (number_at(a, end, 4) != END_MAGIC) end--; // A comment may follow.
  uint64_t count = number_at(a, end + 10, 2), entry = number_at(a, end + 16, 4);
  if (end >= END64_LOCATOR_BYTES &&
      number_at(a, end - END64_LOCATOR_BYTES, 4) == END64_LOCATOR_MAGIC) {
    end = number_at(a, end - END64_LOCATOR_BYTES + 8, 8);
    count = number_at(a, end + 32, 8);
    entry = number_at(a, end + 48, 8);
  }
  rp_zip_members members = {0};
  while (members.count < count) RP_PUSH(arena, members, read_member(a, &entry));
  return members;
}

static void put(rp_text *out, uint64_t value, size_t size) { rp_append_bytes(out, &value, size); }

// What a member's own header and its entry in the directory share.
static void put_description(rp_text *out, rp_zip_member member, uint32_t sum) {
  enum { VERSION = 20, FIRST_DATE = 1 << 5 | 1 };
  put(out, VERSION, 8); // Then no flags, no compression and midnight.
  put(out, FIRST_DATE, 2);
  put(out, sum, 4);
  put(out, member.content.size, 4);
  put(out, member.content.size, 4);
  put(out, member.name.size, 4);
}

void rp_write_zip(rp_text *out, rp_zip_members members) {
  rp_text directory = {.arena = out->arena};
  for (size_t i = 0; i < members.count; i++) {
    rp_zip_member member = members.at[i];
    uint32_t sum = rp_crc32(out->arena, member.content);
    put(&directory, ENTRY_MAGIC, 6);
    put_description(&directory, member, sum);
    put(&directory, 0, 6);
    put(&directory, 0, 4);
    put(&directory, out->size, 4);
    rp_append_bytes(&directory, member.name.data, member.name.size);
    put(out, LOCAL_MAGIC, 4);
    put_description(out, member, sum);
    rp_append_bytes(out, member.name.data, member.name.size);
    rp_append_bytes(out, member.content.data, member.content.size);
  }
  size_t start = out->size;
  if (start >= UINT32_MAX || members.count >= UINT16_MAX)
    rp_fail(out->arena, RP_RESOURCE_EXHAUSTED,
            "the arrays are too large or too many for an archive");
  rp_append_bytes(out, directory.data, directory.size);
  put(out, END_MAGIC, 8);
  put(out, members.count, 2);
  put(out, members.count, 2);
  put(out, directory.size, 4);
  put(out, start, 6);
}
