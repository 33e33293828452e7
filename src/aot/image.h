// What `redpoll compile` puts in an object file beside the code, and the runtime that takes it.
//
// The image is little-endian 64-bit words and bytes, with no pointer, so it needs no relocation.
#pragma once

#include <stdint.h>

// Generated code depends on the runtime's ABI, which may change with any release. Count up the last
// number with each change to base/abi.h, so that builds of one version tell each other apart.
#define RP_IMAGE_VERSION "redpoll " RP_VERSION ", ABI 2"

typedef struct {
  int64_t size_bytes;
  int64_t donor; // For a result: the parameter whose contents it must start with, or -1.
} rp_image_port;

// Then come the ports, parameters first, and each constant's offset from the image's start.
typedef struct {
  char version[32], isa[16];
  int64_t entry_offset; // In the code.
  int64_t scratch_bytes, local_bytes, stack_bytes, cost_ns, keeps_subnormals;
  int64_t parameter_count, result_count, constant_count;
} rp_image;

// `*state` starts as null, and keeps what the first call sets up. Returns 0, or an error's code.
__attribute__((visibility("default"))) int redpoll_call(const void *code, const void *image,
                                                        void **state, const void *const *arguments,
                                                        void *const *results);
// The message of this thread's last failed call.
__attribute__((visibility("default"))) const char *redpoll_error(void);
