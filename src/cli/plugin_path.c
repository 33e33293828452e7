// Finds the plugin and the static runtime from where this command stands.
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/command.h"

// Patterns, from the command's directory.
static const char *const places[] = {
    "",                                                // A build tree.
    "../lib*/python*/*-packages/jax_plugins/redpoll/", // A virtual environment, or --user.
    "../jax_plugins/redpoll/",                         // pip's --target.
    "../lib*/",                                        // A CMake prefix.
    "../lib/*/",                                       // The same, on Debian.
};

// Several Pythons can share one scripts directory, and the last to install wrote this command.
static bool find_newest(const char *pattern, char *path) {
  glob_t matches;
  if (glob(pattern, 0, NULL, &matches) != 0) return false;
  const char *newest = NULL;
  time_t newest_time = 0;
  for (size_t i = 0; i < matches.gl_pathc; i++) {
    struct stat status;
    if (stat(matches.gl_pathv[i], &status) != 0 || (newest && status.st_mtime <= newest_time))
      continue;
    newest = matches.gl_pathv[i];
    newest_time = status.st_mtime;
  }
  bool is_found = newest && realpath(newest, path);
  globfree(&matches);
  return is_found;
}

static const char *find_installed(rp_arena *arena, const char *name) {
  char directory[PATH_MAX], path[PATH_MAX];
  if (!rp_executable_path(directory))
    rp_fail(arena, RP_NOT_FOUND, "cannot tell where this command is: %s", strerror(errno));
  strrchr(directory, '/')[1] = '\0';
  rp_text quoted = {.arena = arena}; // The directory's name may hold wildcards.
  for (const char *c = directory; *c; c++)
    rp_append(&quoted, strchr("*?[\\", *c) ? "\\%c" : "%c", *c);
  for (size_t i = 0; i < RP_COUNT_OF(places); i++)
    if (find_newest(rp_format(arena, "%s%s%s", quoted.data, places[i], name), path))
      return rp_format(arena, "%s", path);
  rp_fail(arena, RP_NOT_FOUND, "there is no %s in or beside %s; install redpoll again", name,
          directory);
}

const char *rp_find_plugin(rp_arena *arena) {
  char path[PATH_MAX];
  const char *chosen = getenv("REDPOLL_PLUGIN");
  if (!chosen || !*chosen) return find_installed(arena, "libredpoll_pjrt.so");
  if (!realpath(chosen, path))
    rp_fail(arena, RP_NOT_FOUND, "REDPOLL_PLUGIN is %s: %s", chosen, strerror(errno));
  return rp_format(arena, "%s", path);
}

const char *rp_find_gpu_plugin(rp_arena *arena, const char *platform) {
  const char *cpu = rp_find_plugin(arena);
  const char *path =
      rp_format(arena, "%.*s/libredpoll_pjrt_%s.so", (int)(strrchr(cpu, '/') - cpu), cpu, platform);
  if (access(path, R_OK) != 0)
    rp_fail(arena, RP_NOT_FOUND, "cannot read the plugin %s: %s", path, strerror(errno));
  return path;
}

static void print_path(rp_invocation *in) {
  static const char *const platforms[] = {"cpu", "cuda", "rocm", "opencl"};
  in->option = "PLATFORM";
  bool is_gpu = in->file && RP_CHOOSE(in, in->file, platforms) > 0;
  in->failure_exit_status = RP_EXIT_FAILED;
  puts(is_gpu ? rp_find_gpu_plugin(in->arena, in->file) : rp_find_plugin(in->arena));
}

const rp_command rp_plugin_path_command = {
    "plugin-path",
    "[PLATFORM]",
    "print the path of the PJRT plugin",
    "Prints the path of the PJRT plugin that was built or installed with this command, or the one\n"
    "that REDPOLL_PLUGIN names. With cuda, rocm or opencl, prints that platform's plugin.\n",
    "  export PJRT_PLUGIN_PATH=$(redpoll plugin-path)\n",
    .act = print_path,
};

static void print_runtime_path(rp_invocation *in) {
  in->failure_exit_status = RP_EXIT_FAILED;
  puts(find_installed(in->arena, "libredpoll_runtime.a"));
}

const rp_command rp_runtime_path_command = {
    "runtime-path",
    "",
    "print the path of the static runtime",
    "Prints the path of the library that object files from `redpoll compile` are linked with.\n",
    "  cc app.c model.o $(redpoll runtime-path) -lm -lpthread\n",
    .act = print_runtime_path,
};
