// A run's arguments and results: made up, read from NumPy's files, and written to them.
#pragma once

#include "cli/subject.h"

// A parameter's values depend on the seed, its position and its type, and on nothing else.
rp_tensor *rp_random_arguments(const rp_subject *subject, int64_t seed);

// Each path is a .npy file, a .npz archive or a directory of .npy files. Together they hold an
// array for each parameter, or for each of the program's own results; tokens need none.
rp_tensor *rp_read_arguments(const rp_subject *subject, rp_strings paths);
rp_tensor *rp_read_results(const rp_subject *subject, rp_strings paths);

// As 0.npy, 1.npy and so on.
void rp_write_arrays(rp_arena *arena, const char *directory, const rp_tensor *arrays, size_t count);
// As in0, in1, ... and out0, out1, ... `results` may be null.
void rp_write_archive(rp_arena *arena, const char *path, const rp_subject *subject,
                      const rp_tensor *arguments, const rp_tensor *results);
