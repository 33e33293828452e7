// How a module records what its source said and StableHLO has no way to say.
#pragma once

// The custom call that stands for a constant which an HLO dump left out, as `constant({...})`.
#define RP_ELIDED_CONSTANT_CALL "redpoll.elided_constant"

// Among a module's attributes: XLA has already made it the program of one partition.
#define RP_PARTITIONED_ATTR "redpoll.partitioned"
