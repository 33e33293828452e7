// Halo exchange: gives each partition another span of one dimension, with permutes that carry only
// the positions that it lacks.
#pragma once

#include "spmd/placement.h"

// Along dimension `d`, `x` has the axes of `to` and the span `from`, which covers it.
rp_value *rp_exchange_halos(rp_shard_builder *s, rp_value *x, rp_shard_span from,
                            rp_shard_placement to, size_t d);

// For an `x` that is whole along `d`. Nothing is sent.
rp_value *rp_pick_span(rp_shard_builder *s, rp_value *x, rp_shard_placement to, size_t d);

// `x` at the indices from `firsts` up to `ends` of dimension `d`, which go by the place in `axes`.
// Elsewhere `other`, which may be a scalar.
rp_value *rp_build_between(rp_shard_builder *s, rp_axes axes, size_t d, rp_dims firsts,
                           rp_dims ends, rp_value *x, rp_value *other);
