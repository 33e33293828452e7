// The shim's way to hear of inspected shardings. PJRT has none that is free of XLA's C++ types.
#include "compiler/inspector.h"

__attribute__((visibility("default"))) void redpoll_set_inspector(rp_inspector *inspector);

void redpoll_set_inspector(rp_inspector *inspector) { rp_set_inspector(inspector); }
