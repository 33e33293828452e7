#include "read/compile_options.h"

#include "read/protobuf.h"

enum { MAX_TUPLE_DEPTH = 32 };

static void require_row_major(rp_proto shape, int depth) {
  enum { TUPLE_SHAPES = 4, LAYOUT = 5, MINOR_TO_MAJOR = 1 };
  if (depth > MAX_TUPLE_DEPTH) rp_proto_fail(&shape, "tuples nest too deeply");
  for (rp_proto_field f; rp_proto_next(&shape, &f);) {
    if (f.number == TUPLE_SHAPES) require_row_major(f.inner, depth + 1);
    if (f.number != LAYOUT) continue;
    uint64_t previous = UINT64_MAX;
    for (rp_proto_field part; rp_proto_next(&f.inner, &part);)
      while (part.number == MINOR_TO_MAJOR && part.inner.rest.size) {
        uint64_t dimension = rp_proto_take_varint(&part.inner);
        if (dimension >= previous)
          rp_fail(shape.arena, RP_UNIMPLEMENTED,
                  "the compile options ask for a layout that is not row-major; redpoll takes "
                  "layouts only from the program's mhlo.layout_mode attributes");
        previous = dimension;
      }
  }
}

static void agree(rp_arena *arena, const char *what, int64_t *count, int64_t assigned) {
  if (*count && *count != assigned)
    rp_fail(arena, RP_INVALID_ARGUMENT,
            "the compile options ask for %lld %s, but their device assignment has %lld",
            (long long)*count, what, (long long)assigned);
  *count = assigned;
}

static void read_assignment(rp_arena *arena, rp_proto message, rp_compile_options *options) {
  enum { PARTITION = 3, DEVICE_IDS = 1 };
  int64_t partitions = 0;
  for (rp_proto_field f; rp_proto_next(&message, &f);) {
    if (f.number != PARTITION) continue;
    size_t before = options->device_ids.count;
    for (rp_proto_field ids; rp_proto_next(&f.inner, &ids);)
      while (ids.number == DEVICE_IDS && ids.inner.rest.size)
        RP_PUSH(arena, options->device_ids, (int64_t)rp_proto_take_varint(&ids.inner));
    if (options->device_ids.count == before) rp_proto_fail(&message, "a partition has no device");
    agree(arena, "replicas", &options->replicas, (int64_t)(options->device_ids.count - before));
    partitions++;
  }
  if (partitions) agree(arena, "partitions", &options->partitions, partitions);
}

static void read_build_options(rp_arena *arena, rp_proto message, rp_compile_options *options) {
  enum { DEVICE_ORDINAL = 1, RESULT_LAYOUT = 2, REPLICAS = 4, PARTITIONS = 5, ASSIGNMENT = 9 };
  enum { SPMD = 6, FREE_RESULTS = 12, FREE_PARAMETERS = 18, SHARDY = 19 };
  RP_LIST(int64_t) flags[2] = {{0}};
  rp_proto assignment = {0};
  bool is_shardy = false;
  for (rp_proto_field f; rp_proto_next(&message, &f);) {
    if (f.number == DEVICE_ORDINAL) options->device_ordinal = f.integer;
    if (f.number == RESULT_LAYOUT) require_row_major(f.inner, 0);
    if (f.number == REPLICAS) options->replicas = f.integer;
    if (f.number == PARTITIONS) options->partitions = f.integer;
    if (f.number == SPMD) options->is_spmd = f.integer != 0;
    if (f.number == SHARDY) is_shardy = f.integer != 0;
    if (f.number == ASSIGNMENT) assignment = f.inner;
    while ((f.number == FREE_PARAMETERS || f.number == FREE_RESULTS) && f.inner.rest.size)
      RP_PUSH(arena, flags[f.number == FREE_RESULTS], rp_proto_take_varint(&f.inner) != 0);
  }
  // Shardy chooses for whatever has no annotation, without being asked to.
  for (size_t i = 0; i < RP_COUNT_OF(flags); i++)
    if (is_shardy && !flags[i].count) RP_PUSH(arena, flags[i], 1);
  options->free_parameters = (rp_dims){flags[0].at, flags[0].count};
  options->free_results = (rp_dims){flags[1].at, flags[1].count};
  if (options->replicas < 0 || options->partitions < 0)
    rp_proto_fail(&message, "a count is negative");
  read_assignment(arena, assignment, options);
}

// XLA's options tune its own compiler, or allow it to be less exact, so there is nothing to do.
// It has hundreds and each release adds some, so they are known by the word after "xla_".
static bool is_option_of_xla(rp_bytes name) {
  static const char *const others[] = {"exec_time_optimization_effort", "memory_fitting_effort",
                                       "optimization_level", "memory_fitting_level"};
  static const char *const families[] = {
      "allow",        "backend", "cmd",        "cpu",       "debug", "detailed", "detect",
      "disable",      "dump",    "early",      "eliminate", "embed", "enable",   "experimental",
      "flags",        "force",   "gpu",        "hlo",       "keep",  "llvm",     "multiheap",
      "partitioning", "pjrt",    "recognize",  "reduce",    "sdy",   "step",     "syntax",
      "test",         "tpu",     "unsupported"};
  for (size_t i = 0; i < RP_COUNT_OF(others); i++)
    if (rp_bytes_are(name, others[i])) return true;
  if (name.size <= 4 || memcmp(name.data, "xla_", 4) != 0) return false;
  const char *word = name.data + 4, *end = memchr(word, '_', name.size - 4);
  for (size_t i = 0; end && i < RP_COUNT_OF(families); i++)
    if (rp_bytes_are((rp_bytes){word, (size_t)(end - word)}, families[i])) return true;
  return false;
}

static bool is_true(rp_proto value) {
  bool truth = false;
  for (rp_proto_field f; rp_proto_next(&value, &f);)
    truth = f.integer || rp_bytes_are(f.bytes, "true") || rp_bytes_are(f.bytes, "True");
  return truth;
}

static void read_override(rp_arena *arena, rp_proto entry, rp_compile_options *options) {
  enum { NAME = 1, VALUE = 2 };
  rp_bytes name = {0};
  rp_proto value = {0};
  for (rp_proto_field f; rp_proto_next(&entry, &f);) {
    if (f.number == NAME) name = f.bytes;
    if (f.number == VALUE) value = f.inner;
  }
  if (rp_bytes_are(name, "xla_cpu_ftz")) options->keeps_subnormals = !is_true(value);
  else if (rp_bytes_are(name, "xla_disable_all_hlo_passes"))
    options->is_unoptimized = is_true(value);
  else if (!is_option_of_xla(name))
    rp_fail(arena, RP_INVALID_ARGUMENT, "No such compile option: '%.*s'", RP_SPAN(name));
}

rp_compile_options rp_read_compile_options(rp_arena *arena, rp_bytes bytes) {
  enum { ARGUMENT_LAYOUT = 1, TUPLED_ARGUMENTS = 2, BUILD = 3, PORTABLE = 4, OVERRIDE = 7 };
  rp_compile_options options = {.device_ordinal = -1};
  rp_proto message = {arena, bytes, "the compile options are not a CompileOptionsProto"};
  // Several occurrences of a message mean the same as their concatenation.
  rp_text build = {.arena = arena};
  for (rp_proto_field f; rp_proto_next(&message, &f);) {
    if (f.number == ARGUMENT_LAYOUT) require_row_major(f.inner, 0);
    if (f.number == TUPLED_ARGUMENTS && f.integer)
      rp_fail(arena, RP_UNIMPLEMENTED, "arguments cannot be passed as one tuple");
    if (f.number == BUILD && f.bytes.size) rp_append_bytes(&build, f.bytes.data, f.bytes.size);
    if (f.number == PORTABLE) options.is_portable = f.integer != 0;
    if (f.number == OVERRIDE) read_override(arena, f.inner, &options);
  }
  message.rest = (rp_bytes){build.data, build.size};
  read_build_options(arena, message, &options);
  return options;
}

rp_bytes rp_write_device_assignment(rp_arena *arena, int64_t replicas, int64_t partitions,
                                    const int64_t *device_ids) {
  rp_text out = {.arena = arena};
  rp_proto_put_integer(&out, 1, replicas);
  rp_proto_put_integer(&out, 2, partitions);
  for (int64_t partition = 0; partition < partitions; partition++) {
    rp_text ids = {.arena = arena};
    for (int64_t i = 0; i < replicas; i++) rp_proto_put_integer(&ids, 1, *device_ids++);
    rp_proto_put_bytes(&out, 3, (rp_bytes){ids.data, ids.size});
  }
  return (rp_bytes){out.data, out.size};
}
