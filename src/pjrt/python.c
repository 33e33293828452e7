// What the shim cannot do in Python: run signal handlers during a wait, and enter a callback.
//
// A signal's handler may raise at any instruction of Python, even before a function's first `try`,
// where ctypes would drop the exception and return garbage. Here it is kept, and raised again once
// the main thread is back in Python. The interpreter is found at run time, by its stable ABI.
#include <dlfcn.h>

#include "ffi/api.h"
#include "runtime/interrupt.h"

typedef struct python_object object;

// clang-format off
#define PYTHON_CALLS(X) \
  X(int, Py_IsInitialized, void) \
  X(int, Py_AddPendingCall, int (*)(void *), void *) \
  X(void, Py_DecRef, object *) \
  X(int, PyGILState_Ensure, void) \
  X(void, PyGILState_Release, int) \
  X(int, PyErr_CheckSignals, void) \
  X(void, PyErr_Clear, void) \
  X(void, PyErr_Fetch, object **, object **, object **) \
  X(void, PyErr_Restore, object *, object *, object *) \
  X(void *, PyLong_AsVoidPtr, object *) \
  X(object *, PyObject_CallFunction, object *, const char *, ...)
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
static struct { PYTHON_CALLS(DECLARE) } python;
// clang-format on

static object *serve_callback;

// The exception that is yet to be raised. Only the main thread touches it.
static struct { object *type, *value, *traceback; } deferred;

static int raise_deferred(void *unused) {
  (void)unused;
  python.PyErr_Restore(deferred.type, deferred.value, deferred.traceback);
  deferred.type = NULL;
  return -1;
}

// With the GIL held and an exception set. Clears it.
static void defer_exception(void) {
  if (rp_is_interruptible() && !deferred.type && !python.Py_AddPendingCall(raise_deferred, NULL))
    python.PyErr_Fetch(&deferred.type, &deferred.value, &deferred.traceback);
  else python.PyErr_Clear();
}

static bool run_signal_handlers(void) {
  if (!python.Py_IsInitialized()) return false;
  if (deferred.type) return true;
  int state = python.PyGILState_Ensure();
  bool has_raised = python.PyErr_CheckSignals() != 0;
  if (has_raised) defer_exception();
  python.PyGILState_Release(state);
  return has_raised;
}

static XLA_FFI_Error *handle_callback(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start) {
    XLA_FFI_Metadata_Extension *question = (XLA_FFI_Metadata_Extension *)frame->extension_start;
    question->metadata->api_version = rp_ffi_api.api_version;
    return NULL;
  }
  int state = python.PyGILState_Ensure();
  object *result =
      python.PyObject_CallFunction(serve_callback, "K", (unsigned long long)(uintptr_t)frame);
  XLA_FFI_Error *error =
      result ? python.PyLong_AsVoidPtr(result)
             : rp_ffi_error(rp_error(RP_CANCELLED, "a Python callback was interrupted"));
  if (result) python.Py_DecRef(result);
  else defer_exception();
  python.PyGILState_Release(state);
  return error;
}

static bool find_call(const char *name, void *field) {
  void *address = dlsym(RTLD_DEFAULT, name);
  memcpy(field, (const void *)&address, sizeof address); // ISO C has no such cast.
  return address != NULL;
}

// Makes the main thread's waits interruptible, and returns the handler for Python callbacks, or
// null outside CPython. `serve` takes a frame's address and returns an error's, or 0. It must live
// for ever. Call this once.
__attribute__((visibility("default"))) XLA_FFI_Handler *redpoll_attach_python(pthread_t main_thread,
                                                                              object *serve);

XLA_FFI_Handler *redpoll_attach_python(pthread_t main_thread, object *serve) {
#define FIND(result, name, ...) \
  if (!find_call(#name, (void *)&python.name)) return NULL;
  PYTHON_CALLS(FIND)
  serve_callback = serve;
  rp_interrupt_enable(main_thread, run_signal_handlers);
  return handle_callback;
}
