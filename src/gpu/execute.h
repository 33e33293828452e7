// Runs a program's commands on a stream. Any number of threads may run one program at once.
#pragma once

#include "gpu/devices.h"
#include "gpu/recordings.h"

// A program's `device_code`, in its arena.
typedef struct {
  rp_gpu *gpu;
  rp_gpu_program program;
  rp_gpu_module *module; // Null if there are no kernels.
  // As they lie on a device, to which they are copied when it first runs the program.
  char *constant_image;
  void *_Atomic constants[RP_MAX_GPUS];
  rp_recordings *recordings;
} rp_device_code;

// The program's entry. It returns when the device is done.
void rp_gpu_enter(rp_context *context);

void rp_device_code_release(void *code);
