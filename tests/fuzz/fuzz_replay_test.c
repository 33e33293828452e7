// Replays tests/fuzz. A file named seed-* must be accepted; any other once found a fault.
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "support/check.h"
#include "support/fuzz_targets.h"
#include "support/reading.h"

static void replay(rp_arena *arena, void *data) {
  const fuzz_target *target = data;
  glob_t found;
  if (!CHECK(glob(rp_format(arena, "tests/fuzz/%s/*", target->name), 0, NULL, &found) == 0)) return;
  for (size_t i = 0; i < found.gl_pathc; i++) {
    rp_bytes content = file_content(arena, found.gl_pathv[i]);
    char *exact = malloc(content.size); // So that a sanitizer notices any overrun.
    memcpy(exact, content.data, content.size);
    rp_status status = target->feed((rp_bytes){exact, content.size});
    bool may_fail = !strstr(found.gl_pathv[i], "/seed-");
    CHECK_MESSAGE(!status || (may_fail && rp_status_code(status) != RP_INTERNAL), "%s: %s",
                  found.gl_pathv[i], status ? rp_status_message(status) : "");
    rp_status_free(status);
    free(exact);
  }
  globfree(&found);
}

int main(void) {
  alarm(300);
  rp_arena arena = {0};
  for (const fuzz_target *target = fuzz_targets; target->name; target++)
    CHECK_OK(rp_arena_run(&arena, replay, (void *)target));
  rp_arena_destroy(&arena);
  return check_exit_status();
}
