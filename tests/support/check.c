#include "support/check.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/basics.h"

static atomic_long checks, failures;

bool check_that(bool holds, const char *file, int line, const char *format, ...) {
  checks++;
  if (holds) return true;
  failures++;
  va_list args;
  va_start(args, format);
  fprintf(stderr, "%s:%d: failed: ", file, line);
  vfprintf(stderr, format, args);
  fputc('\n', stderr);
  va_end(args);
  return false;
}

bool check_status(rp_status status, const char *fragment, const char *file, int line) {
  const char *message = status ? rp_status_message(status) : "no error";
  bool holds = fragment ? status && strstr(message, fragment) : !status;
  check_that(holds, file, line, "expected %s, got: %s", fragment ? fragment : "no error", message);
  rp_status_free(status);
  return holds;
}

int check_exit_status(void) {
  printf("%ld checks, %ld failed\n", (long)checks, (long)failures);
  return failures > 0 || checks == 0;
}

int check_skip(const char *reason) {
  printf("skipped: %s\n", reason);
  return getenv("REDPOLL_TEST_NO_SKIP") ? 1 : 77;
}

static uint64_t one_in(void) {
  const char *setting = getenv("REDPOLL_TEST_ONE_IN");
  return setting ? (uint64_t)rp_max(strtoll(setting, NULL, 10), 1) : 1;
}

bool is_sampled(void) {
  static uint64_t counter;
  return (rp_hash_mix(rp_hash_mix(0, ++counter), 1) >> 16) % one_in() == 0;
}

seed_range chosen_seeds(uint64_t quick_count, uint64_t full_count) {
  const char *named = getenv("REDPOLL_TEST_SEEDS");
  if (!named)
    return (seed_range){0,
                        ((getenv("REDPOLL_TEST_FULL") ? full_count : quick_count) - 1) / one_in()};
  char *end;
  uint64_t first = strtoull(named, &end, 10);
  return (seed_range){first, *end == '-' ? strtoull(end + 1, NULL, 10) : first};
}
