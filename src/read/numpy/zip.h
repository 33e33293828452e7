// ZIP archives, as far as NumPy's .npz files use them: stored or deflated, with 64-bit sizes.
// Every member has a checksum, so reading and writing need zlib even where nothing is compressed.
#pragma once

#include "base/text.h"

typedef struct {
  rp_bytes name, content;
} rp_zip_member;

typedef RP_LIST(rp_zip_member) rp_zip_members;

bool rp_is_zip(rp_bytes content);

// The members may point into `content`. Fails the arena on any damage.
rp_zip_members rp_read_zip(rp_arena *arena, rp_bytes content, const char *file_name);

// Uncompressed, and for less than 4 GiB and 65,535 members.
void rp_write_zip(rp_text *out, rp_zip_members members);
