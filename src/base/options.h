// The settings that users give through the environment. See docs/configuration.md.
#pragma once

#include "base/basics.h"
#include "base/status.h"

enum { RP_MAX_THREADS = 1024 };

typedef enum { RP_TILE_WHERE_IT_PAYS, RP_TILE_NEVER, RP_TILE_ALWAYS } rp_tile_policy;

typedef struct {
  int threads;                // That may share one kernel, its caller included.
  bool keep_subnormals;       // Otherwise arithmetic flushes them.
  bool verify;                // Run the verifiers between the compiler's stages.
  int64_t cache_bytes;        // The most freed memory that is kept for reuse.
  bool is_profiled;           // Programs record where their time goes.
  bool names_code;            // For `perf`.
  int64_t memory_limit_bytes; // For one run of one program on one device. Zero for none.
  bool is_unoptimized;        // For finding a fault in an optimisation.
  rp_tile_policy tiles;       // Likewise for one in tiled regions.
  int64_t timeout_seconds;    // The longest wait for another process. Zero for no limit.
} rp_options;

// The file that REDPOLL_PROFILE names, or null.
const char *rp_profile_path(void);

// Reads "1500000", "512M" or "1.5GiB". The units are K, M, G and T, and powers of 1024.
rp_status rp_parse_memory_limit(const char *name, rp_bytes text, int64_t *bytes);

// A value that makes no sense is an error that names the variable.
rp_status rp_options_from_environment(rp_options *out);
