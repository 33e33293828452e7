// A buffer's bits under another shape. Any thread may call.
#pragma once

#include "runtime/buffer.h"

// The two buffers share their storage. But elements of under 8 bits count as packed, from the low
// end of each byte, and are not stored so: to or from them, it waits for `source` and copies.
rp_status rp_buffer_bitcast(rp_buffer *source, const rp_shape *shape, rp_buffer **out);
