#include "spmd/projection.h"

rp_projection rp_project(const rp_factoring *f, size_t use, rp_sharding sharding) {
  rp_axes rest = sharding.dims[f->uses.at[use].dim];
  size_t first = use;
  while (rp_continues_dimension(f, first)) first--;
  if (first == use && !rp_continues_dimension(f, use + 1)) return (rp_projection){rest, 0};
  for (;; first++) {
    int64_t size = f->factors.at[f->uses.at[first].factor].size;
    rp_axes own = rp_axes_dividing(rest, size);
    int64_t room = size / rp_axes_size(own);
    if (first == use) return (rp_projection){own, own.count == rest.count ? room : 1};
    if (room != 1) return (rp_projection){.room = 1};
    rest = rp_axes_after(rest, own.count);
  }
}
