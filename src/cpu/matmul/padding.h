// A padded left operand, as a convolution has, read without a padded copy. Before each run of the
// innermost contraction, each row of a tile chooses its address: in the operand, or in a run of
// padding that the thread keeps.
#pragma once

#include "cpu/matmul/task.h"

// If the left operand is padded with whole runs, sets the tiling's `left_test` and `left_padding`,
// and makes `left` what it is inside.
void rp_separate_padding(rp_tiling *t);

// What the run of padding takes. Zero if there is none.
int64_t rp_padding_bytes(const rp_tiling *t);
// Before any task.
void rp_fill_padding(rp_matmul_task *self);
// Before a tile's innermost loop. Sets the task's `row_starts`.
void rp_choose_row_starts(rp_matmul_task *self);
