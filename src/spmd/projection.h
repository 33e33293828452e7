// How the mesh axes of a dimension fall on the factors that make it up.
#pragma once

#include "ir/factors.h"
#include "spmd/sharding.h"

typedef struct {
  rp_axes axes;
  int64_t room; // The size of any more must divide this. 0 allows all.
} rp_projection;

// The part of its dimension's axes that falls on a use.
rp_projection rp_project(const rp_factoring *f, size_t use, rp_sharding sharding);
