#include "cpu/transpose.h"

// One stage of the transpose, for two rows, in runs of `run` lanes. A group is 128 bits. Runs
// shorter than a group are interleaved from the groups' low halves (`side` 0) or high halves. Whole
// groups are taken alternately, the even ones or the odd. Every instruction set has both shuffles.
static rp_ref exchange(rp_loop *f, rp_ref x, rp_ref y, int run, int group, int side) {
  int lanes = rp_loop_type_of(f, x).lanes, picks[RP_MAX_LANES];
  for (int i = 0; i < lanes; i++) {
    int which = i % group / run, within = i % run;
    if (run < group)
      picks[i] =
          which % 2 * lanes + i / group * group + side * group / 2 + which / 2 * run + within;
    else picks[i] = (2 * (i / run) + side) * run + within;
  }
  return rp_loop_shuffle(f, x, y, picks);
}

void rp_transpose_vectors(rp_loop *f, rp_ref *rows) {
  enum { GROUP_BYTES = 16 };
  rp_loop_type type = rp_loop_type_of(f, rows[0]);
  int lanes = type.lanes, group = (int)rp_min(lanes, GROUP_BYTES / rp_loop_kind_bytes(type.kind));
  for (int run = 1; run < lanes; run *= 2)
    for (int i = 0; i < lanes; i++) {
      if (i & run) continue;
      rp_ref x = rows[i], y = rows[i + run];
      rows[i] = exchange(f, x, y, (int)rp_min(run, group), group, 0);
      rows[i + run] = exchange(f, x, y, (int)rp_min(run, group), group, 1);
    }
  // Interleaving takes a group's lane bits from the top, so groups of four come out as 0, 2, 1, 3.
  for (int i = 0; group == 4 && i < lanes; i += group) {
    rp_ref second = rows[i + 1];
    rows[i + 1] = rows[i + 2];
    rows[i + 2] = second;
  }
}
