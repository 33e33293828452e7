// What a partitioned module says about the parameters and results of `main`.
#pragma once

#include "spmd/sharding.h"
#include "spmd/spmd.h"

// For a `main` that now takes and returns shards: moves their shardings to the module's attributes.
rp_port_shardings rp_record_ports(rp_module *module, const rp_device_grid *grid,
                                  const rp_sharding *inputs, const rp_sharding *outputs);

// Whether that has been done, by us or by XLA.
bool rp_is_partitioned(const rp_module *module);
