// Statuses, the arena and its containers, and element conversions.
#include <math.h>

#include "base/element.h"
#include "base/table.h"
#include "base/text.h"
#include "support/check.h"

static void ask_for_too_much(rp_arena *arena, void *unused) {
  (void)unused;
  rp_arena_array(arena, SIZE_MAX / 2, 8);
}

static bool same_integer(const void *item, const void *key) {
  return *(const int *)item == *(const int *)key;
}

static void use_containers(rp_arena *arena, void *unused) {
  CHECK_ERROR(rp_arena_run(arena, ask_for_too_much, unused), "out of memory");
  RP_LIST(int) list = {0};
  for (int i = 0; i < 5000; i++) RP_PUSH(arena, list, 2 * i);
  rp_table table = {0};
  for (size_t i = 0; i < list.count; i++)
    rp_table_add(arena, &table, (uint64_t)list.at[i] % 701, &list.at[i]);
  for (int key = 0; key < 10000; key++) {
    const int *found = rp_table_find(&table, (uint64_t)key % 701, same_integer, &key);
    CHECK(found == (key % 2 ? NULL : &list.at[key / 2]));
  }
  CHECK(strcmp(rp_format(arena, "%s %d", "a", 7), "a 7") == 0);
  rp_fail(arena, RP_INVALID_ARGUMENT, "the end");
}

// Every value survives a round trip, and a midpoint goes to its even neighbour.
static void check_narrow_float(rp_element element) {
  for (uint64_t bits = 0; bits < UINT64_C(1) << rp_element_bits(element); bits++) {
    double value = rp_float_from_bits(element, bits);
    if (isnan(value)) continue;
    CHECK(rp_float_to_bits(element, value) == bits);
    double next = rp_float_from_bits(element, rp_integer_to_bits(element, (int64_t)bits + 1));
    if (value > 0 && isfinite(next) && next > value && rp_elements[element].mantissa_bits)
      CHECK(rp_float_to_bits(element, (value + next) / 2) == bits + bits % 2);
  }
}

int main(void) {
  rp_arena arena = {0};
  CHECK_ERROR(rp_annotate(rp_arena_run(&arena, use_containers, NULL), "at %d", 3), "the end; at 3");
  rp_arena_destroy(&arena);

  for (rp_element element = 0; element < RP_ELEMENT_COUNT; element++)
    if (rp_is_narrow_float(element)) check_narrow_float(element);
  CHECK(rp_float_from_bits(RP_F8E4M3FN, 0x7e) == 448);
  CHECK(rp_float_from_bits(RP_F16, 1) == 0x1p-24);
  CHECK(rp_float_to_bits(RP_F16, 65520) == 0x7c00);
  CHECK(rp_float_to_bits(RP_F32, 0.1) == 0x3dcccccd);
  CHECK(rp_integer_from_bits(RP_I4, 0x8) == -8);
  return check_exit_status();
}
