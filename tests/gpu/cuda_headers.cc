// Compiles only if our declarations of NVIDIA's functions and constants agree with its headers.
#include <cublas_v2.h>
#include <cuda.h>
#include <cufft.h>
#include <cusolverDn.h>
#include <nvrtc.h>

#include <type_traits>

#include "gpu/drivers/cuda_abi.h"

// `void *` stands for any address. Otherwise both are integers of one size, or point to what
// agrees.
template <class Ours, class Theirs> constexpr bool agrees() {
  if constexpr (std::is_void_v<std::remove_pointer_t<Ours>>)
    return std::is_pointer_v<Theirs> || std::is_same_v<std::remove_cv_t<Theirs>, CUdeviceptr>;
  else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>)
    return agrees<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  else
    return std::is_integral_v<Ours> &&
           (std::is_integral_v<Theirs> || std::is_enum_v<Theirs>)&&sizeof(Ours) == sizeof(Theirs);
}

template <class... Ours> struct declared {
  template <class Result, class... Theirs> static constexpr bool is(Result (*)(Theirs...)) {
    return sizeof(Result) == sizeof(int) && (agrees<Ours, Theirs>() && ...);
  }
};

#define PLAIN(name, ...) static_assert(declared<__VA_ARGS__>::is(name), #name);
#define SHARED(field, name, hip, ...) PLAIN(name, __VA_ARGS__)
#define TYPED(prefix, real, complex, ...) \
  PLAIN(prefix##S##real, __VA_ARGS__)     \
  PLAIN(prefix##D##real, __VA_ARGS__)     \
  PLAIN(prefix##C##complex, __VA_ARGS__) PLAIN(prefix##Z##complex, __VA_ARGS__)
#define BLAS(...) TYPED(cublas, __VA_ARGS__)
#define SOLVER(...) TYPED(cusolverDn, __VA_ARGS__)
#define CONSTANT(name, value) static_assert(name == (value), #name);

static_assert(!declared<long *>::is(cuDeviceGetCount) && !declared<void *>::is(cuInit));

RP_CUDA_CONSTANTS(CONSTANT)
RP_DRIVER_CALLS(SHARED)
RP_COMPILER_CALLS(SHARED)
RP_PTX_CALLS(SHARED)
RP_CUDA_CALLS(PLAIN)
RP_NVRTC_CALLS(PLAIN)
RP_CUFFT_CALLS(PLAIN)
RP_CUSOLVER_CALLS(PLAIN)
RP_TYPED_CUBLAS_CALLS(BLAS)
RP_TYPED_CUSOLVER_CALLS(SOLVER)

// C++ has an older overload of the product beside the library's function, which this picks.
template <class... T> using status_of = cublasStatus_t (*)(T...);
#define cublasGemmStridedBatchedEx                                                             \
  status_of<cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void *, \
            const void *, cudaDataType, int, long long, const void *, cudaDataType, int,       \
            long long, const void *, void *, cudaDataType, int, long long, int,                \
            cublasComputeType_t, cublasGemmAlgo_t>(cublasGemmStridedBatchedEx)
RP_CUBLAS_CALLS(PLAIN)
