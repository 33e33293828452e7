// The system's zlib. It is loaded when an archive needs it, so nothing else depends on it, and
// declared from its binary layout, so building needs no header. Any thread may call.
#pragma once

#include "base/arena.h"

// Each fails the arena if zlib cannot be loaded.
uint32_t rp_crc32(rp_arena *arena, rp_bytes content);

// Returns whether `packed` is a raw DEFLATE stream of exactly `size_bytes`, which go to `out`.
bool rp_inflate(rp_arena *arena, rp_bytes packed, char *out, size_t size_bytes);
