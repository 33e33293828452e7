// Compiled random programs agree with the evaluator and with each other, and stay in bounds.
#include "support/check.h"
#include "support/compiled.h"
#include "support/machines.h"

int main(int argc, char **argv) {
  const char *obstacle = machines_start(argc, argv);
  if (obstacle) return check_skip(obstacle);
  check_random_programs(check_compiled, 200, 10000, SCATTERS_IN_ORDER);
  return check_exit_status();
}
