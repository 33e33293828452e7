#include "cli/arrays.h"

#include <dirent.h>
#include <errno.h>

#include <stdlib.h>

#include "read/numpy/npy.h"
#include "read/numpy/zip.h"

rp_tensor *rp_random_arguments(const rp_subject *subject, int64_t seed) {
  rp_arena *arena = subject->module->arena;
  rp_tensor *arguments = RP_NEW_ARRAY(arena, rp_tensor, subject->parameters.count);
  for (size_t i = 0; i < subject->parameters.count; i++)
    arguments[i] = rp_random_tensor(arena, subject->parameters.at[i],
                                    rp_hash_mix(rp_hash_mix(1, (uint64_t)seed), i));
  return arguments;
}

typedef RP_LIST(rp_file) file_list;

static int is_npy_entry(const struct dirent *entry) {
  const char *suffix = strrchr(entry->d_name, '.');
  return entry->d_name[0] != '.' && suffix && !strcmp(suffix, ".npy");
}

// Runs of digits compare as numbers, so that 10.npy follows 9.npy.
static int compare_names(const struct dirent **first, const struct dirent **second) {
  const char *a = (*first)->d_name, *b = (*second)->d_name;
  for (; *a; a++, b++) {
    size_t a_digits = strspn(a, "0123456789"), b_digits = strspn(b, "0123456789");
    if (a_digits && b_digits && a_digits != b_digits) return a_digits < b_digits ? -1 : 1;
    if (*a != *b) break;
  }
  return strcmp(a, b);
}

static void add_directory(rp_arena *arena, const char *path, file_list *files) {
  struct dirent **entries;
  int count = scandir(path, &entries, is_npy_entry, compare_names);
  if (count < 0) rp_fail(arena, RP_NOT_FOUND, "cannot read %s: %s", path, strerror(errno));
  for (int i = 0; i < count; i++) {
    const char *name = rp_format(arena, "%s/%s", path, entries[i]->d_name);
    RP_PUSH(arena, *files, (rp_file){name, rp_read_file(arena, name)});
    free(entries[i]);
  }
  free((void *)entries);
}

// 0 for a name like "in0" or "input_3", 1 for one like "out0" or "output_3", and otherwise -1.
static int role_of(rp_bytes name) {
  static const char *const stems[] = {"in", "out", "input", "output"};
  for (size_t i = 0; i < RP_COUNT_OF(stems); i++) {
    size_t size = strlen(stems[i]);
    if (name.size <= size + 1 || memcmp(name.data, stems[i], size) != 0) continue;
    char next = name.data[size + (name.data[size] == '_')];
    if (next >= '0' && next <= '9') return (int)i % 2;
  }
  return -1;
}

static void add_archive(rp_arena *arena, rp_file file, bool wants_results, file_list *files) {
  rp_zip_members members = rp_read_zip(arena, file.content, file.name);
  for (size_t i = 0; i < members.count; i++) {
    if (role_of(members.at[i].name) == !wants_results) continue;
    const char *name = rp_format(arena, "%s(%.*s)", file.name, RP_SPAN(members.at[i].name));
    RP_PUSH(arena, *files, (rp_file){name, members.at[i].content});
  }
}

static rp_tensor to_tensor(const rp_subject *subject, rp_file file, rp_type type,
                           const char *port) {
  rp_arena *arena = subject->module->arena;
  rp_array array = rp_read_npy(arena, file.content, file.name);
  bool is_for_each_copy =
      subject->copies > 1 &&
      rp_dims_equal(array.type.shape, (rp_dims){type.shape.at + 1, type.shape.count - 1});
  if (!rp_array_holds(array, type.element) ||
      (!is_for_each_copy && !rp_dims_equal(array.type.shape, type.shape)))
    rp_fail(arena, RP_INVALID_ARGUMENT, "%s holds a %s%s, but %s is a %s", file.name,
            rp_type_text(arena, array.type), array.is_raw ? " of raw bytes" : "", port,
            rp_type_text(arena, type));
  return rp_tiled_tensor(arena, type, array.data, rp_type_bytes(array.type));
}

static rp_tensor *read_arrays(const rp_subject *subject, rp_strings paths, bool wants_results) {
  rp_arena *arena = subject->module->arena;
  file_list files = {0};
  for (size_t i = 0; i < paths.count; i++) {
    if (rp_is_directory(paths.at[i])) {
      add_directory(arena, paths.at[i], &files);
      continue;
    }
    rp_file file = {paths.at[i], rp_read_file(arena, paths.at[i])};
    if (rp_is_zip(file.content)) add_archive(arena, file, wants_results, &files);
    else RP_PUSH(arena, files, file);
  }

  const rp_type *types = wants_results ? subject->results.at : subject->parameters.at;
  size_t count = wants_results ? subject->own_result_count : subject->parameters.count, tokens = 0;
  const char *what = wants_results ? "result" : "parameter";
  for (size_t i = 0; i < count; i++) tokens += types[i].element == RP_TOKEN;
  if (files.count != count && files.count != count - tokens)
    rp_fail(arena, RP_INVALID_ARGUMENT, "the program has %zu %s%s, but the files hold %zu array%s",
            count, what, count == 1 ? "" : "s", files.count, files.count == 1 ? "" : "s");
  rp_tensor *tensors = RP_NEW_ARRAY(arena, rp_tensor, count);
  for (size_t i = 0, next = 0; i < count; i++) {
    bool is_token = types[i].element == RP_TOKEN;
    tensors[i] = is_token ? rp_new_tensor(arena, types[i])
                          : to_tensor(subject, files.at[next], types[i],
                                      rp_format(arena, "%s %zu", what, i));
    next += !is_token || files.count == count;
  }
  return tensors;
}

rp_tensor *rp_read_arguments(const rp_subject *subject, rp_strings paths) {
  return read_arrays(subject, paths, false);
}

rp_tensor *rp_read_results(const rp_subject *subject, rp_strings paths) {
  return read_arrays(subject, paths, true);
}

void rp_write_arrays(rp_arena *arena, const char *directory, const rp_tensor *arrays,
                     size_t count) {
  for (size_t i = 0; i < count; i++) {
    rp_bytes parts[] = {rp_npy_header(arena, arrays[i].type),
                        {arrays[i].data, (size_t)rp_type_bytes(arrays[i].type)}};
    rp_write_parts(arena, rp_format(arena, "%s/%zu.npy", directory, i), parts, RP_COUNT_OF(parts));
  }
}

static void add_members(rp_arena *arena, rp_zip_members *members, const char *prefix,
                        const rp_tensor *arrays, size_t count) {
  for (size_t i = 0; i < count; i++) {
    rp_text npy = {.arena = arena};
    rp_bytes header = rp_npy_header(arena, arrays[i].type);
    rp_append_bytes(&npy, header.data, header.size);
    rp_append_bytes(&npy, arrays[i].data, (size_t)rp_type_bytes(arrays[i].type));
    const char *name = rp_format(arena, "%s%zu.npy", prefix, i);
    RP_PUSH(arena, *members, (rp_zip_member){rp_bytes_of(name), {npy.data, npy.size}});
  }
}

void rp_write_archive(rp_arena *arena, const char *path, const rp_subject *subject,
                      const rp_tensor *arguments, const rp_tensor *results) {
  rp_zip_members members = {0};
  add_members(arena, &members, "in", arguments, subject->parameters.count);
  if (results) add_members(arena, &members, "out", results, subject->own_result_count);
  rp_text archive = {.arena = arena};
  rp_write_zip(&archive, members);
  rp_write_text(path, &archive);
}
