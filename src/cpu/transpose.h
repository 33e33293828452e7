// Transposes a square of vectors in registers.
#pragma once

#include "loop/loop.h"

// `rows` holds as many vectors as each has lanes, and gets the columns.
void rp_transpose_vectors(rp_loop *f, rp_ref *rows);
