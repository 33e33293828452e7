// Finds arrays that one thread will update at scattered places. That thread should also be the one
// to fill them: otherwise each update waits for a line from another core's cache.
#pragma once

#include "plan/plan.h"

// Whether step number `position` of the block stores such an array.
bool rp_feeds_serial_updates(const rp_plan *plan, const rp_block *block, size_t position);
