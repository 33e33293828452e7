// A PJRT plugin with a planted fault, for the tests of `redpoll reduce`. It is the plugin that
// REDPOLL_PLUGIN names, except for programs that hold a sine. FAULT says what happens to those.
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pjrt/abi.h"

static PJRT_Api api;
static PJRT_Error *(*real_compile)(PJRT_Client_Compile_Args *);

static PJRT_Error *compile(PJRT_Client_Compile_Args *args) {
  static const char sine[] = "stablehlo.sine";
  const char *fault = getenv("FAULT");
  PJRT_Program program = *args->program;
  char *code = program.code = strndup(program.code, program.code_size);
  for (char *at; (at = strstr(code, sine));) {
    if (!strcmp(fault, "crash")) raise(SIGSEGV);
    if (!strcmp(fault, "hang")) pause();
    memcpy(at, !strcmp(fault, "error") ? "stablehlo.none" : "stablehlo.tanh", sizeof sine - 1);
  }
  PJRT_Client_Compile_Args changed = *args;
  changed.program = &program;
  PJRT_Error *error = real_compile(&changed);
  args->executable = changed.executable;
  free(code);
  return error;
}

const PJRT_Api *GetPjrtApi(void) {
  const PJRT_Api *(*get_real)(void);
  *(void **)&get_real = dlsym(dlopen(getenv("REDPOLL_PLUGIN"), RTLD_NOW), "GetPjrtApi");
  api = *get_real();
  real_compile = api.PJRT_Client_Compile;
  api.PJRT_Client_Compile = compile;
  return &api;
}
