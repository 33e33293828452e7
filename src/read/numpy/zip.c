#include "read/numpy/zip.h"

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

static uint32_t checksum(rp_bytes content) {
  uint32_t table[256], sum = UINT32_MAX;
  for (uint32_t byte = 0; byte < 256; byte++) {
    table[byte] = byte;
    for (int i = 0; i < 8; i++) table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
  }
  for (size_t i = 0; i < content.size; i++)
    sum = sum >> 8 ^ table[(sum ^ (uint8_t)content.data[i]) & 0xff];
  return ~sum;
}

// DEFLATE, as RFC 1951 has it.
enum { LONGEST_CODE = 15, LITERAL_SYMBOLS = 288, DISTANCE_SYMBOLS = 32, END_OF_BLOCK = 256 };

typedef struct {
  archive in;
  uint64_t bit; // The next to read.
  char *out;
  size_t size, capacity;
} inflation;

// The codes of one length are consecutive numbers, given to the symbols in their order.
typedef struct {
  unsigned first_code[LONGEST_CODE + 2], first_slot[LONGEST_CODE + 2];
  uint16_t symbols[LITERAL_SYMBOLS];
} prefix_code;

static unsigned take_bit(inflation *z) {
  require(&z->in, z->bit / 8 < z->in.content.size);
  uint8_t byte = (uint8_t)z->in.content.data[z->bit / 8];
  return byte >> z->bit++ % 8 & 1;
}

static unsigned take_bits(inflation *z, unsigned count) {
  unsigned value = 0;
  for (unsigned i = 0; i < count; i++) value |= take_bit(z) << i;
  return value;
}

static prefix_code code_of(const uint8_t *lengths, unsigned count) {
  prefix_code code = {0};
  for (unsigned length = 1, slot = 0; length <= LONGEST_CODE; length++) {
    for (unsigned symbol = 0; symbol < count; symbol++)
      if (lengths[symbol] == length) code.symbols[slot++] = (uint16_t)symbol;
    code.first_slot[length + 1] = slot;
    code.first_code[length + 1] = 2 * (code.first_code[length] + slot - code.first_slot[length]);
  }
  return code;
}

static unsigned take_symbol(inflation *z, const prefix_code *code) {
  for (unsigned length = 1, bits = 0;; length++) {
    require(&z->in, length <= LONGEST_CODE);
    bits = bits << 1 | take_bit(z);
    unsigned offset = bits - code->first_code[length];
    if (offset < code->first_slot[length + 1] - code->first_slot[length])
      return code->symbols[code->first_slot[length] + offset];
  }
}

// Lengths and distances come in groups of 2^`group_bits` symbols, each with one more extra bit.
static unsigned take_magnitude(inflation *z, unsigned symbol, unsigned group_bits) {
  unsigned group = 1u << group_bits;
  if (symbol < group) return symbol;
  unsigned extra = symbol / group - 1;
  return ((group + symbol % group) << extra) + take_bits(z, extra);
}

static void inflate_symbols(inflation *z, const prefix_code *literals,
                            const prefix_code *distances) {
  for (unsigned symbol; (symbol = take_symbol(z, literals)) != END_OF_BLOCK;) {
    require(&z->in, z->size < z->capacity && symbol <= 285);
    if (symbol < END_OF_BLOCK) {
      z->out[z->size++] = (char)symbol;
      continue;
    }
    size_t length = symbol == 285 ? 258 : 3 + take_magnitude(z, symbol - 257, 2);
    size_t distance = 1 + take_magnitude(z, take_symbol(z, distances), 1);
    require(&z->in, distance <= z->size && length <= z->capacity - z->size);
    for (; length; length--, z->size++) z->out[z->size] = z->out[z->size - distance];
  }
}

// Returns the number of literal symbols, whose lengths the distances' follow.
static unsigned take_code_lengths(inflation *z, uint8_t *lengths) {
  static const uint8_t order[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
  unsigned literals = 257 + take_bits(z, 5), total = literals + 1 + take_bits(z, 5);
  uint8_t own_lengths[RP_COUNT_OF(order)] = {0};
  for (unsigned i = 0, count = 4 + take_bits(z, 4); i < count; i++)
    own_lengths[order[i]] = (uint8_t)take_bits(z, 3);
  prefix_code code = code_of(own_lengths, RP_COUNT_OF(order));
  for (unsigned filled = 0; filled < total;) {
    unsigned symbol = take_symbol(z, &code);
    unsigned repeats = symbol < 16    ? 1
                       : symbol == 18 ? 11 + take_bits(z, 7)
                                      : 3 + take_bits(z, symbol - 14);
    require(&z->in, repeats <= total - filled && (symbol != 16 || filled));
    memset(lengths + filled,
           symbol < 16    ? (int)symbol
           : symbol == 16 ? lengths[filled - 1]
                          : 0,
           repeats);
    filled += repeats;
  }
  return literals;
}

static void inflate_block(inflation *z) {
  enum { RAW, FIXED, DYNAMIC };
  unsigned kind = take_bits(z, 2), literal_count = LITERAL_SYMBOLS;
  require(&z->in, kind <= DYNAMIC);
  if (kind == RAW) {
    uint64_t start = (z->bit + 7) / 8;
    rp_bytes raw = bytes_at(&z->in, start + 4, number_at(&z->in, start, 2));
    require(&z->in, raw.size <= z->capacity - z->size);
    memcpy(z->out + z->size, raw.data, raw.size);
    z->size += raw.size;
    z->bit = 8 * (start + 4 + raw.size);
    return;
  }
  uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS] = {0};
  if (kind == DYNAMIC) literal_count = take_code_lengths(z, lengths);
  for (unsigned i = 0; kind == FIXED && i < sizeof lengths; i++)
    lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < LITERAL_SYMBOLS ? 8 : 5;
  prefix_code literals = code_of(lengths, literal_count),
              distances = code_of(lengths + literal_count, DISTANCE_SYMBOLS);
  inflate_symbols(z, &literals, &distances);
}

static rp_bytes inflate(const archive *a, rp_bytes packed, uint64_t size) {
  enum { BEST_RATIO = 1032 };
  require(a, size / BEST_RATIO <= packed.size);
  inflation z = {{a->arena, a->file_name, packed},
                 .out = rp_arena_reserve(a->arena, size, 1),
                 .capacity = size};
  for (bool is_last = false; !is_last; inflate_block(&z)) is_last = take_bit(&z);
  return (rp_bytes){z.out, z.size};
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
  if (method == DEFLATED) content = inflate(a, content, fields[SIZE]);
  require(a, content.size == fields[SIZE] && checksum(content) == number_at(a, at + 16, 4));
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
    uint32_t sum = checksum(member.content);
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
