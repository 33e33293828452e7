// What the routines' vector code has in common.
#pragma once

// Generated code, which is their only caller, needs AVX2 itself. The few such CPUs that lack a
// prefetch for writing ignore it.
#if defined(WIDE_VECTORS)
#define VECTORISED __attribute__((target("avx512f,avx512dq,avx512vl,prfchw")))
#elif defined(__x86_64__)
#define VECTORISED __attribute__((target("avx2,prfchw")))
#else
#define VECTORISED
#endif

// An includer that defines WIDE_VECTORS is called only where the CPU has them.
#ifdef WIDE_VECTORS
enum { VECTOR_BYTES = 64 };
#else
enum { VECTOR_BYTES = 32 };
#endif

// Every function that takes a vector is inlined, so no calling convention is at stake.
#pragma GCC diagnostic ignored "-Wpsabi"
#define INLINE static inline __attribute__((always_inline)) VECTORISED

// Picks lanes from two vectors, by constants. `picks` is an integer vector type of their shape.
#ifdef __clang__
#define SHUFFLE(picks, x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define SHUFFLE(picks, x, y, ...) __builtin_shuffle(x, y, (picks){__VA_ARGS__})
#endif
