// A handler that puts its work on the stream, through the driver that the plugin has loaded.
#include <dlfcn.h>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

static int Copy(void *stream, float *to, const float *from, size_t count) {
  size_t bytes = count * sizeof(float);
#ifdef OPENCL
  using Call = int(void *, unsigned, void *, const void *, size_t, unsigned, void *, void *);
  auto *call = (Call *)dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clEnqueueSVMMemcpy");
  return call(stream, false, to, from, bytes, 0, nullptr, nullptr);
#else
  using Call = int(void *, const void *, size_t, void *);
  auto *call = (Call *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoDAsync_v2");
  return call(to, from, bytes, stream);
#endif
}

static ffi::Error Swap(void *stream, ffi::ScratchAllocator scratch, ffi::Buffer<ffi::F32> x,
                       ffi::ResultBuffer<ffi::F32> y) {
  size_t half = x.element_count() / 2;
  auto *kept = static_cast<float *>(scratch.Allocate(half * sizeof(float)).value());
  bool has_failed = Copy(stream, kept, x.typed_data(), half) ||
                    Copy(stream, y->typed_data(), x.typed_data() + half, half) ||
                    Copy(stream, y->typed_data() + half, kept, half);
  return has_failed ? ffi::Error::Internal("a copy was refused") : ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(SwapHalves, Swap,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<void *>>()
                                  .Ctx<ffi::ScratchAllocator>()
                                  .Arg<ffi::Buffer<ffi::F32>>()
                                  .Ret<ffi::Buffer<ffi::F32>>());
