// A program to run, as every platform sees it.
//
// No platform knows StableHLO's `check.*` ops, so they are taken out: their operands become extra
// results of `main`, which the command compares afterwards.
#pragma once

#include "cli/compare.h"
#include "cli/files.h"
#include "cli/tensors.h"

typedef struct {
  const rp_node *node;
  size_t actual;     // Among the results.
  rp_tensor literal; // What is expected. Without data, that is the result after `actual`.
  rp_bounds bounds;
} rp_expectation;

typedef RP_LIST(rp_type) rp_types;

typedef struct {
  rp_file file;
  const rp_module *module;
  int64_t replicas, partitions;
  bool is_partitioned; // It is already the program of one partition.
  // The replicas, or all devices if it is partitioned. Each has arrays of its own.
  int64_t copies;
  // With several copies, each has a first dimension more than the program's, for the copy.
  rp_types parameters, results;
  size_t own_result_count; // The rest are for checks.
  RP_LIST(rp_expectation) checks;
  size_t invented_constants; // Random stand-ins for those that a dump left out.
} rp_subject;

// A count of 0 is taken from the program.
rp_subject *rp_subject_read(rp_arena *arena, rp_file file, int64_t replicas, int64_t partitions);

// A copy of the module that a compiler may change.
rp_module *rp_subject_module(const rp_subject *subject);

rp_module *rp_read_without_checks(rp_arena *arena, rp_file file);

// StableHLO for any plugin: the file's own where that will do, since printing drops some hints.
rp_bytes rp_subject_code(const rp_subject *subject);
