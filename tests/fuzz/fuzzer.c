// libFuzzer's entry points. REDPOLL_FUZZ_TARGET names the target; `make fuzz` runs them all.
#include <stdio.h>
#include <stdlib.h>

#include "support/fuzz_targets.h"
#include "tokens.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static const fuzz_target *target = fuzz_targets;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
  (void)count, (void)arguments;
  const char *name = getenv("REDPOLL_FUZZ_TARGET");
  while (target->name && (!name || strcmp(target->name, name) != 0)) target++;
  if (target->name) return 0;
  fputs("REDPOLL_FUZZ_TARGET must name a folder in tests/fuzz\n", stderr);
  exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  rp_status status = target->feed((rp_bytes){(const char *)data, size});
  if (status && rp_status_code(status) == RP_INTERNAL) {
    fprintf(stderr, "%s\n", rp_status_message(status));
    abort();
  }
  rp_status_free(status);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
  size_t changed = strstr(target->name, "text") && seed % 3
                       ? replace_token((char *)data, size, most, seed / 3)
                       : 0;
  return changed ? changed : LLVMFuzzerMutate(data, size, most);
}
