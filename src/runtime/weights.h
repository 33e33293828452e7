// Weights that a program has packed for its matmuls, and keeps from run to run.
//
// Those that it packs from its own constants are made once. Those from arguments that the client
// calls constant last until a run brings other arguments. Any thread may call.
#pragma once

#include <stdatomic.h>

#include "base/basics.h"

typedef struct {
  atomic_size_t references;
  void *data;
  size_t size_bytes, version_count;
  uint64_t versions[]; // Of the arguments that they were packed from (runtime/buffer.h).
} rp_packed_weights;

// Their data is not yet written. Null on exhaustion.
rp_packed_weights *rp_packed_weights_create(size_t size_bytes, const uint64_t *versions,
                                            size_t version_count);
// Accepts null.
void rp_packed_weights_release(rp_packed_weights *weights);

// A new reference to `*kept`, if those were packed from these versions. Otherwise null, and `*kept`
// is let go.
rp_packed_weights *rp_packed_weights_find(rp_packed_weights **kept, const uint64_t *versions);
// Gives `*kept` a reference of its own.
void rp_packed_weights_keep(rp_packed_weights **kept, rp_packed_weights *weights);

// All programs together keep a bounded share of the machine's memory. A program is compiled to fit
// what is left, and counts from then until it is freed, when its bytes are given negative.
int64_t rp_packed_weights_room_bytes(void);
void rp_packed_weights_count(int64_t bytes);
