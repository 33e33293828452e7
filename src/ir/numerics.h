// The constants that decide a result's bits. They are the same on every machine, and only shapes
// are compared with them. docs/numerics.md has the bounds that follow from them.
#pragma once

enum {
  // A reduction along adjacent elements keeps this many running values, whatever a vector holds.
  RP_REDUCTION_LANES = 16,
  RP_SHORTEST_CONTIGUOUS_LANES = 8,
  RP_SHORTEST_STRIDED_LANES = 32,
  // With this many adjacent results, or that many in all, vectors are better spent on the results.
  RP_ENOUGH_ADJACENT_RESULTS = 4,
  RP_ENOUGH_RESULTS = 8,

  // A chain is the terms that one running sum takes. Its error grows with its length.
  RP_LONGEST_CHAIN = 4096,
  // A long reduction is cut into chains of this length, once it is this many blocks long.
  RP_REDUCTION_CHAIN = 256,
  RP_FEWEST_BLOCKS = 4,
  RP_SCAN_BLOCK = RP_LONGEST_CHAIN / RP_FEWEST_BLOCKS,

  // Work on this many elements is worth sharing between threads. For that, a reduction needs this
  // many independent chains, and a scan this many rows.
  RP_SHARED_ELEMENTS = 1 << 16,
  RP_SHARED_CHAINS = 512,
  RP_SHARED_SCAN_ROWS = 16,

  // The partial results of a product's blocks may take this share of its operands' size, or else
  // this many elements. Otherwise up to this many parts are multiplied and added one after another.
  RP_OPERANDS_PER_PARTIAL = 64,
  RP_FREE_PARTIALS = 1 << 18,
  RP_SERIAL_PARTS = 8,

  // A block of a scatter starts from a fresh result, which this many updates for each place repay.
  RP_UPDATES_PER_PLACE = 16,
};
