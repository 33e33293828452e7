#include "gpu/codegen/render.h"

// What CUDA C and HIP have in common: C++ with one address space.
#define CPP_PRELUDE                   \
  "typedef unsigned char u8;\n"       \
  "typedef unsigned short u16;\n"     \
  "typedef unsigned int u32;\n"       \
  "typedef unsigned long long u64;\n" \
  "typedef int i32;\n"                \
  "typedef long long i64;\n"          \
  "typedef float f32;\n"              \
  "typedef double f64;\n"             \
  "#define GLOBAL\n"                  \
  "#define SHARED\n"                  \
  "#define CONSTANT\n"                \
  "#define PRIVATE\n"

const char *const rp_gpu_preludes[RP_GPU_PLATFORM_COUNT] = {
    [RP_CUDA] = "// CUDA C. Compile with --fmad=false.\n" CPP_PRELUDE
                "#define KERNEL(threads) extern \"C\" __global__ __launch_bounds__(threads) void\n"
                "#define SHARED_ARRAY __shared__\n"
                "#define TABLE static __device__ const\n"
                "#define BLOCK_X blockIdx.x\n"
                "#define BLOCK_Y blockIdx.y\n"
                "#define BLOCK_Z blockIdx.z\n"
                "#define THREAD threadIdx.x\n"
                "#define BARRIER() __syncthreads()\n"
                "#define SWAP32(p, a, b) atomicCAS((u32 *)(p), (u32)(a), (u32)(b))\n"
                "#define SWAP64(p, a, b) atomicCAS((u64 *)(p), a, b)\n"
                "#define BITS32(x) __float_as_uint(x)\n"
                "#define BITS64(x) ((u64)__double_as_longlong(x))\n"
                "#define REAL32(x) __uint_as_float(x)\n"
                "#define REAL64(x) __longlong_as_double((i64)(x))\n"
                "#define HIGH32(a, b) __umulhi(a, b)\n"
                "#define HIGH64(a, b) __umul64hi(a, b)\n"
                "#define MATH32(name) name##f\n"
                "#define MATH64(name) name\n"
                "static __device__ inline f32 from_half(u16 h) {\n"
                "  f32 x;\n"
                "  asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(x) : \"h\"(h));\n"
                "  return x;\n"
                "}\n"
                "static __device__ inline u16 to_half(f32 x) {\n"
                "  u16 h;\n"
                "  asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(h) : \"f\"(x));\n"
                "  return h;\n"
                "}\n",

    // Clang's own names and those of ROCm's device library need no header.
    [RP_ROCM] =
        "// HIP.\n"
        "#pragma clang fp contract(off)\n" CPP_PRELUDE "#define KERNEL(threads) extern \"C\" \\\n"
        "  __attribute__((global, amdgpu_flat_work_group_size(1, threads))) void\n"
        "#define SHARED_ARRAY __attribute__((shared))\n"
        "#define TABLE static __attribute__((device)) const\n"
        "#define BLOCK_X __builtin_amdgcn_workgroup_id_x()\n"
        "#define BLOCK_Y __builtin_amdgcn_workgroup_id_y()\n"
        "#define BLOCK_Z __builtin_amdgcn_workgroup_id_z()\n"
        "#define THREAD __builtin_amdgcn_workitem_id_x()\n"
        "#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, \"workgroup\"), \\\n"
        "  __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, \"workgroup\"))\n"
        "#define SWAP32(p, a, b) __sync_val_compare_and_swap((u32 *)(p), (u32)(a), (u32)(b))\n"
        "#define SWAP64(p, a, b) __sync_val_compare_and_swap((u64 *)(p), a, b)\n"
        "#define BITS32(x) __builtin_bit_cast(u32, (f32)(x))\n"
        "#define BITS64(x) __builtin_bit_cast(u64, (f64)(x))\n"
        "#define REAL32(x) __builtin_bit_cast(f32, (u32)(x))\n"
        "#define REAL64(x) __builtin_bit_cast(f64, (u64)(x))\n"
        "#define HIGH32(a, b) ((u32)((u64)(a) * (b) >> 32))\n"
        "#define HIGH64(a, b) ((u64)((unsigned __int128)(a) * (b) >> 64))\n"
        "#define MATH32(name) __ocml_##name##_f32\n"
        "#define MATH64(name) __ocml_##name##_f64\n"
        "#define DECLARE(name) extern \"C\" __attribute__((device, const)) \\\n"
        "  f32 MATH32(name)(f32); extern \"C\" __attribute__((device, const)) f64 "
        "MATH64(name)(f64);\n"
        "DECLARE(sqrt) DECLARE(floor) DECLARE(ceil) DECLARE(trunc) DECLARE(rint)\n"
        "#define __ocml_fma_f32 __builtin_fmaf\n"
        "#define __ocml_fma_f64 __builtin_fma\n"
        "#define from_half(h) ((f32)__builtin_bit_cast(_Float16, (u16)(h)))\n"
        "#define to_half(x) __builtin_bit_cast(u16, (_Float16)(x))\n",

    [RP_OPENCL] =
        "// OpenCL C.\n"
        "#pragma OPENCL FP_CONTRACT OFF\n"
        "#ifdef cl_khr_fp64\n"
        "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
        "typedef double f64;\n"
        "#endif\n"
        "#ifdef cl_khr_int64_base_atomics\n"
        "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n"
        "#endif\n"
        "typedef uchar u8;\n"
        "typedef ushort u16;\n"
        "typedef uint u32;\n"
        "typedef ulong u64;\n"
        "typedef int i32;\n"
        "typedef long i64;\n"
        "typedef float f32;\n"
        "#define GLOBAL __global\n"
        "#define SHARED __local\n"
        "#define CONSTANT __constant\n"
        "#define PRIVATE __private\n"
        "#define KERNEL(threads) __kernel void\n"
        "#define SHARED_ARRAY __local\n"
        "#define TABLE __constant\n"
        "#define BLOCK_X get_group_id(0)\n"
        "#define BLOCK_Y get_group_id(1)\n"
        "#define BLOCK_Z get_group_id(2)\n"
        "#define THREAD get_local_id(0)\n"
        "#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)\n"
        "#define SWAP32(p, a, b) atomic_cmpxchg((volatile __global u32 *)(p), (u32)(a), (u32)(b))\n"
        "#define SWAP64(p, a, b) atom_cmpxchg((volatile __global u64 *)(p), a, b)\n"
        "#define BITS32(x) as_uint(x)\n"
        "#define BITS64(x) as_ulong(x)\n"
        "#define REAL32(x) as_float(x)\n"
        "#define REAL64(x) as_double(x)\n"
        "#define HIGH32(a, b) mul_hi(a, b)\n"
        "#define HIGH64(a, b) mul_hi(a, b)\n"
        "#define MATH32(name) name\n"
        "#define MATH64(name) name\n"
        "static f32 from_half(u16 h) { return vload_half(0, (const __private half *)&h); }\n"
        "static u16 to_half(f32 x) {\n"
        "  u16 h;\n"
        "  vstore_half_rte(x, 0, (__private half *)&h);\n"
        "  return h;\n"
        "}\n",
};
