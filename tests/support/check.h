// Assertions for the C tests. A failed check prints its place and lets the test go on.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

#define CHECK(condition) check_that((condition), __FILE__, __LINE__, "%s", #condition)
#define CHECK_MESSAGE(condition, ...) check_that((condition), __FILE__, __LINE__, __VA_ARGS__)
#define CHECK_OK(status) check_status((status), NULL, __FILE__, __LINE__)
#define CHECK_ERROR(status, fragment) check_status((status), (fragment), __FILE__, __LINE__)

bool check_that(bool holds, const char *file, int line, const char *format, ...) RP_PRINTF(4, 5);

// Consumes `status`. With a `fragment`, it must be an error whose message contains that text.
bool check_status(rp_status status, const char *fragment, const char *file, int line);

// The value for `main` to return. A test that checked nothing fails.
int check_exit_status(void);

// The value for `main` to return when the test cannot run here. Under REDPOLL_TEST_NO_SKIP it
// fails.
int check_skip(const char *reason);

typedef struct {
  uint64_t first, last;
} seed_range;

// The seeds below `quick_count`, or `full_count` under REDPOLL_TEST_FULL=1, or those that
// REDPOLL_TEST_SEEDS names, as "7" or "100-199".
seed_range chosen_seeds(uint64_t quick_count, uint64_t full_count);

// Slow machines get one case in REDPOLL_TEST_ONE_IN: the first of the seeds above, and of other
// cases those for which this is true.
bool is_sampled(void);
