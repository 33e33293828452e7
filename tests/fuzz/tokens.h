// A mutation for programs in text. Changing bytes seldom leaves one that verifies, so the compiler
// would see few. Changing a number, an element type or an op wherever it occurs often does.
#pragma once

#include <stddef.h>

// Returns the new size, which is at most `most`, or 0 if nothing was changed.
size_t replace_token(char *text, size_t size, size_t most, unsigned seed);
