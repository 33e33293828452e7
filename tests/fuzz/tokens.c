#include "tokens.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/basics.h"

// A token is replaced by another of its family. Any number belongs to the first.
static const char *const families[] = {
    "0 1 2 3 4 5 7 8 9 16 17 33 64 257 4097 65536 -1 -2 2147483647 2147483648 4294967296 "
    "4611686018427387904 9223372036854775807 -9223372036854775808",
    "i1 i2 i4 i8 i16 i32 i64 ui4 ui8 ui16 ui32 ui64 f4E2M1FN f8E4M3FN f8E5M2 f8E8M0FNU bf16 f16 "
    "f32 f64 complex<f32> complex<f64>",
    "pred s4 s8 s16 s32 s64 u4 u8 u16 u32 u64 f8e4m3fn bf16 f16 f32 f64 c64 c128",
    "add subtract multiply divide remainder maximum minimum power atan2 and or xor shift_left",
    "abs negate sign not popcnt floor sqrt cbrt exponential log sine tanh convert reshape",
    "EQ NE LT LE GT GE",
    "true false",
};

// In "2x3xf32", an x separates. A type such as f32 is one token.
static size_t token_size(const char *text, size_t at, size_t size) {
  size_t end = at + 1;
  if (isdigit((unsigned char)text[at])) {
    while (end < size && isdigit((unsigned char)text[end])) end++;
  } else if (text[at] == '%' ||
             (isalpha((unsigned char)text[at]) &&
              !(text[at] == 'x' && at && isdigit((unsigned char)text[at - 1])))) {
    while (end < size && (isalnum((unsigned char)text[end]) || text[end] == '_')) end++;
  }
  return end - at;
}

// Empty if the token is not of this family.
static rp_bytes relative_in(const char *family, rp_bytes token, unsigned *seed) {
  bool belongs = family == families[0] && isdigit((unsigned char)token.data[0]);
  rp_bytes chosen = {0};
  for (int count = 1; *family; count++) {
    rp_bytes member = {family, strcspn(family, " ")};
    belongs |= rp_bytes_equal(member, token);
    if (rand_r(seed) % count == 0) chosen = member;
    family += member.size + (family[member.size] == ' ');
  }
  return belongs ? chosen : (rp_bytes){0};
}

static rp_bytes random_token(const char *text, size_t size, unsigned *seed) {
  size_t wanted = (size_t)rand_r(seed) % size, at = 0;
  while (at + token_size(text, at, size) <= wanted) at += token_size(text, at, size);
  return (rp_bytes){text + at, token_size(text, at, size)};
}

size_t replace_token(char *text, size_t size, size_t most, unsigned seed) {
  enum { ATTEMPTS = 40 };
  rp_bytes old = {0}, new = {0};
  for (int i = 0; i < ATTEMPTS && size && !new.size; i++) {
    old = random_token(text, size, &seed);
    new = relative_in(families[(size_t)rand_r(&seed) % RP_COUNT_OF(families)], old, &seed);
    if (!new.size) new = relative_in(families[0], old, &seed);
  }
  char *changed = new.size ? malloc(most) : NULL;
  if (!changed) return 0;
  bool is_everywhere = rand_r(&seed) % 3;
  size_t written = 0, at = 0;
  while (at < size) {
    rp_bytes token = {text + at, token_size(text, at, size)};
    bool is_replaced = is_everywhere ? rp_bytes_equal(token, old) : token.data == old.data;
    rp_bytes piece = is_replaced ? new : token;
    if (written + piece.size > most) break;
    memcpy(changed + written, piece.data, piece.size);
    written += piece.size;
    at += token.size;
  }
  if (at == size) memcpy(text, changed, written);
  free(changed);
  return at == size ? written : 0;
}
