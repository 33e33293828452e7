// Packing: gives each temporary an address, so that those which are live together do not overlap.
#pragma once

#include "plan/memory/storage.h"

typedef RP_LIST(rp_storage *) rp_storage_list;

// Places the slots of `temporaries` in scratch memory, or in that of one of `results` while it
// holds nothing. Returns the size of the scratch memory.
int64_t rp_pack(rp_arena *arena, rp_storage_list temporaries, rp_storage_list results);
