#include "read/numpy/zlib.h"

#include <limits.h>

#include "base/library.h"
#include "base/os.h"

enum { Z_OK = 0, Z_STREAM_END = 1, Z_MEM_ERROR = -4, Z_NO_FLUSH = 0 };
enum { RAW_WINDOW_BITS = -15 }; // The largest window. The sign means no header and no trailer.

typedef struct {
  const char *next_in;
  unsigned avail_in;
  unsigned long total_in;
  char *next_out;
  unsigned avail_out;
  unsigned long total_out;
  void *unused[8];
} z_stream;

typedef struct {
  unsigned long (*crc32)(unsigned long sum, const char *data, unsigned size_bytes);
  int (*start)(z_stream *, int window_bits, const char *version, int stream_bytes);
  int (*inflate)(z_stream *, int flush);
  int (*end)(z_stream *);
} zlib;

static zlib load_zlib(rp_arena *arena) {
  static const char *const files[] = {RP_LIBRARY_VERSION("z", "1"), NULL};
  static const rp_symbol symbols[] = {{"crc32", offsetof(zlib, crc32)},
                                      {"inflateInit2_", offsetof(zlib, start)},
                                      {"inflate", offsetof(zlib, inflate)},
                                      {"inflateEnd", offsetof(zlib, end)},
                                      {NULL}};
  zlib z;
  rp_status status = rp_load_library("zlib, which .npz files need", files, symbols, &z);
  if (status) rp_throw(arena, status);
  return z;
}

// zlib counts in 32 bits, and an array may be larger.
static unsigned next_piece(size_t left_bytes) {
  return left_bytes < UINT_MAX ? (unsigned)left_bytes : UINT_MAX;
}

uint32_t rp_crc32(rp_arena *arena, rp_bytes content) {
  zlib z = load_zlib(arena);
  unsigned long sum = 0;
  for (size_t done = 0; done < content.size; done += next_piece(content.size - done))
    sum = z.crc32(sum, content.data + done, next_piece(content.size - done));
  return (uint32_t)sum;
}

bool rp_inflate(rp_arena *arena, rp_bytes packed, char *out, size_t size_bytes) {
  zlib z = load_zlib(arena);
  z_stream stream = {.next_in = packed.data};
  stream.next_out = out;
  int code = z.start(&stream, RAW_WINDOW_BITS, "1", sizeof stream);
  while (code == Z_OK) { // A call that can make no progress is an error.
    stream.avail_in = next_piece(packed.size - stream.total_in);
    stream.avail_out = next_piece(size_bytes - stream.total_out);
    code = z.inflate(&stream, Z_NO_FLUSH);
  }
  z.end(&stream);
  if (code == Z_MEM_ERROR) rp_throw(arena, rp_out_of_memory());
  return code == Z_STREAM_END && stream.total_out == size_bytes;
}
