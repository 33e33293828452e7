// Knows, as a program runs, that a large value has only finite elements, without reading it each
// time. A cache is checked once, and after that only what is written into it. The answer travels
// through loops beside the cache, and from run to run in the notes of base/abi.h.
#pragma once

#include "ir/builder.h"

typedef struct rp_finiteness rp_finiteness;

// The steps below come in this order. With `has_notes`, `main` may gain the ports for them.
rp_finiteness *rp_trace_finiteness(rp_module *module, bool has_notes);
// Knowing of `value` could save reading `count` elements, each time that `reader` is made.
void rp_offer_saving(rp_finiteness *self, const rp_value *value, const rp_value *reader,
                     int64_t count);
// Returns false if finding out would cost too much of what it saves.
bool rp_ask_finiteness(rp_finiteness *self, const rp_value *value);
// Adds the nodes that answer.
void rp_build_finiteness(rp_finiteness *self);
// An i1, wherever a value that was asked about can be seen. If it is false, nothing is known.
rp_value *rp_build_is_finite(const rp_finiteness *self, rp_builder *b, const rp_value *value);
