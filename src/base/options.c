#include "base/options.h"

#include <stdlib.h>

#include "base/os.h"

// Leaves `*value` alone if the variable is unset or empty.
static rp_status read_integer(const char *name, int64_t low, int64_t high, int64_t *value) {
  const char *text = getenv(name);
  if (!text || !*text) return RP_OK;
  char *end;
  long long number = strtoll(text, &end, 10);
  if (*end || number < low || number > high)
    return rp_error(RP_INVALID_ARGUMENT, "%s is \"%s\", but must be an integer from %lld to %lld",
                    name, text, (long long)low, (long long)high);
  *value = number;
  return RP_OK;
}

// Consumes the next character if it is this lower-case letter, in either case.
static bool take_letter(rp_bytes text, size_t *at, char letter) {
  bool matches = *at < text.size && (text.data[*at] | 0x20) == letter;
  *at += matches;
  return matches;
}

// Not strtod, which follows the host's locale.
static double take_number(rp_bytes text, size_t *at) {
  double number = 0, divisor = 0;
  for (; *at < text.size; ++*at) {
    char c = text.data[*at];
    if (c == '.' && !divisor) divisor = 1;
    else if (c < '0' || c > '9') break;
    else number = 10 * number + (c - '0'), divisor *= 10;
  }
  return divisor ? number / divisor : number;
}

rp_status rp_parse_memory_limit(const char *name, rp_bytes text, int64_t *bytes) {
  size_t at = 0;
  double number = take_number(text, &at);
  for (int unit = 0; unit < 4; unit++) {
    if (!take_letter(text, &at, "kmgt"[unit])) continue;
    number *= (double)(INT64_C(1024) << 10 * unit);
    take_letter(text, &at, 'i');
    break;
  }
  take_letter(text, &at, 'b');
  if (at < text.size || !(number >= 1 && number < 0x1p63))
    return rp_error(RP_INVALID_ARGUMENT,
                    "%s is \"%.*s\", but must be a positive size such as 2G, 1.5GiB or 500000",
                    name, RP_SPAN(text));
  *bytes = (int64_t)number;
  return RP_OK;
}

static rp_status read_memory_limit(int64_t *bytes) {
  const char *text = getenv("REDPOLL_MEMORY_LIMIT");
  if (!text || !*text) return RP_OK;
  return rp_parse_memory_limit("REDPOLL_MEMORY_LIMIT", rp_bytes_of(text), bytes);
}

const char *rp_profile_path(void) {
  const char *path = getenv("REDPOLL_PROFILE");
  return path && *path ? path : NULL;
}

static rp_status read_tile_policy(rp_tile_policy *policy) {
  static const char *const names[] = {"auto", "never", "always"};
  const char *text = getenv("REDPOLL_TILES");
  for (*policy = 0; *policy < RP_COUNT_OF(names); ++*policy)
    if (!text || !*text || strcmp(text, names[*policy]) == 0) return RP_OK;
  return rp_error(RP_INVALID_ARGUMENT, "REDPOLL_TILES is \"%s\", but must be auto, never or always",
                  text);
}

rp_status rp_options_from_environment(rp_options *out) {
  const char *subnormals = getenv("REDPOLL_SUBNORMALS");
  bool keep = subnormals && strcmp(subnormals, "keep") == 0;
  if (subnormals && *subnormals && !keep && strcmp(subnormals, "flush") != 0)
    return rp_error(RP_INVALID_ARGUMENT, "REDPOLL_SUBNORMALS is \"%s\", but must be flush or keep",
                    subnormals);

  int64_t threads = 0, verify = 0, perf_map = 0, limit_bytes = 0,
          cache_mib = rp_min(1024, rp_machine_memory_bytes() / 8 >> 20);
  rp_status status = read_integer("REDPOLL_THREADS", 1, RP_MAX_THREADS, &threads);
  if (!status) status = read_integer("REDPOLL_VERIFY", 0, 1, &verify);
  if (!status) status = read_integer("REDPOLL_CACHE_MIB", 0, 1 << 30, &cache_mib);
  if (!status) status = read_integer("REDPOLL_PERF_MAP", 0, 1, &perf_map);
  int64_t optimizes = 1;
  if (!status) status = read_integer("REDPOLL_OPTIMIZE", 0, 1, &optimizes);
  int64_t timeout_seconds = 30 * 60;
  if (!status) status = read_integer("REDPOLL_TIMEOUT", 0, 1 << 30, &timeout_seconds);
  if (!status) status = read_memory_limit(&limit_bytes);
  rp_tile_policy tiles;
  if (!status) status = read_tile_policy(&tiles);
  if (status) return status;
  if (!threads) threads = rp_min(rp_usable_cores(), RP_MAX_THREADS);
  *out = (rp_options){.threads = (int)threads,
                      .keep_subnormals = keep,
                      .verify = verify != 0,
                      .is_unoptimized = !optimizes,
                      .tiles = tiles,
                      .cache_bytes = cache_mib << 20,
                      .is_profiled = rp_profile_path() != NULL,
                      .names_code = perf_map != 0,
                      .timeout_seconds = timeout_seconds,
                      .memory_limit_bytes = limit_bytes};
  return RP_OK;
}
