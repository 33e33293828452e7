// Errors and events.
#include "base/memory.h"
#include "pjrt/adapter.h"

struct PJRT_Error {
  const PJRT_Error_FunctionTable *table;
  rp_status status; // Null in the one error that needs no memory.
};

static rp_status status_of(const PJRT_Error *error) {
  return error->status ? error->status : rp_out_of_memory();
}

static void destroy_error(PJRT_Error *error) {
  if (!error || !error->status) return;
  rp_status_free(error->status);
  rp_free(error);
}

static void get_message(const PJRT_Error *error, const char **message, size_t *size) {
  *message = error ? rp_status_message(status_of(error)) : "";
  *size = strlen(*message);
}

static int get_code(const PJRT_Error *error) { return (int)rp_status_code(status_of(error)); }

static void visit_no_payload(const PJRT_Error *error, PJRT_Error_PayloadVisitor *visitor,
                             void *data) {
  (void)error;
  (void)visitor;
  (void)data;
}

static const PJRT_Error_FunctionTable error_table = {
    sizeof error_table, sizeof(PJRT_Error), NULL, destroy_error, get_message,
    get_code,           visit_no_payload};

PJRT_Error *rp_pjrt_error(rp_status status) {
  static PJRT_Error out_of_memory = {&error_table};
  if (!status) return NULL;
  PJRT_Error *error = rp_malloc(sizeof *error);
  if (!error) {
    rp_status_free(status);
    return &out_of_memory;
  }
  *error = (PJRT_Error){&error_table, status};
  return error;
}

rp_status rp_pjrt_client_error(int code, const char *message, size_t size) {
  int length = message ? (int)(size < INT32_MAX ? size : INT32_MAX) : 0;
  return rp_error(code ? (rp_error_code)code : RP_UNKNOWN, "%.*s", length, message ? message : "");
}

void rp_pjrt_Error_Destroy(PJRT_Error_Destroy_Args *args) {
  if (args && PJRT_HAS(args, error)) destroy_error(args->error);
}

void rp_pjrt_Error_Message(PJRT_Error_Message_Args *args) {
  if (args && PJRT_HAS(args, message_size))
    get_message(args->error, &args->message, &args->message_size);
}

RP_SERVE(Error_GetCode) {
  args->code = get_code(args->error);
  return RP_OK;
}

RP_SERVE(Error_ForEachPayload) {
  visit_no_payload(args->error, args->visitor, args->user_arg);
  return RP_OK;
}

RP_SERVE(Event_Create) {
  rp_event *event = rp_event_create(sizeof *event);
  if (!event) return rp_out_of_memory();
  atomic_init(&event->awaits_client, true);
  args->event = (PJRT_Event *)event;
  return RP_OK;
}

RP_SERVE(Event_Set) {
  rp_event *event = (rp_event *)args->event;
  if (!atomic_exchange(&event->awaits_client, false))
    return rp_error(RP_FAILED_PRECONDITION, "only an event of PJRT_Event_Create can be set, once");
  rp_event_set(event, args->error_code ? rp_pjrt_client_error(args->error_code, args->error_message,
                                                              args->error_message_size)
                                       : RP_OK);
  return RP_OK;
}

// A device that tracks nothing answers with no event. XLA's client aborts on an error here.
RP_SERVE(Device_CreateAsyncTrackingEvent) {
  args->event = NULL;
  return RP_OK;
}

RP_SERVE(AsyncTrackingEvent_Destroy) {
  (void)args;
  return RP_OK;
}

RP_SERVE(Event_Destroy) {
  rp_event_release((rp_event *)args->event);
  return RP_OK;
}

RP_SERVE(Event_IsReady) {
  args->is_ready = atomic_load(&((rp_event *)args->event)->is_ready);
  return RP_OK;
}

RP_SERVE(Event_Error) { return rp_event_await((rp_event *)args->event); }

RP_SERVE(Event_Await) { return rp_event_await((rp_event *)args->event); }

typedef struct {
  void (*callback)(PJRT_Error *, void *);
  void *argument;
} subscription;

static void notify(rp_status status, void *data) {
  subscription s = *(subscription *)data;
  rp_free(data);
  s.callback(rp_pjrt_error(status), s.argument);
}

RP_SERVE(Event_OnReady) {
  RP_REQUIRE_POINTER(args->callback, "the callback");
  rp_event *event = (rp_event *)args->event;
  if (rp_event_succeeded(event)) {
    args->callback(NULL, args->user_arg);
    return RP_OK;
  }
  subscription *s = rp_malloc(sizeof *s);
  if (!s) return rp_out_of_memory();
  *s = (subscription){args->callback, args->user_arg};
  rp_status status = rp_event_on_ready(event, notify, s);
  if (status) rp_free(s);
  return status;
}
