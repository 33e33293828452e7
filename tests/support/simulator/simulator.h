// What the stand-ins for the libraries need from that for the driver.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct stream stream;

// Copies the arguments, with which `run` is called once the host waits for the stream. False if
// that is not a stream of the current device.
bool defer(stream *s, void (*run)(const void *), const void *arguments, size_t size_bytes);

bool has_context(void);
// Whether these bytes are within one allocation of the current device, and aligned.
bool is_allocated(const void *address, size_t size_bytes, size_t alignment);
// The same for a column-major matrix.
bool is_matrix(const void *address, long long rows, long long columns, long long leading,
               size_t element_bytes);

// The GPU's, as in 86 for 8.6.
int architecture(void);

// Tests ask how often each routine was called.
void count_call(const char *routine);

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)
