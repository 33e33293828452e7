#include "routines/sort.h"

typedef uint64_t key;
#include "routines/sort_select.h"

void rp_sort_keys_u64(rp_context *context, const key *keys, int64_t count, int64_t wanted,
                      uint32_t *positions) {
  sort_or_select(context, keys, count, wanted, positions);
}

void rp_sort_values_u64(rp_context *context, const key *keys, int64_t count, key *sorted) {
  sort_sequence(context, (sequence){keys, NULL, count, count, .sorted = sorted}, true);
}
