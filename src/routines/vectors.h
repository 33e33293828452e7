// What the routines' vector code has in common.
#pragma once

// Generated code, which is their only caller, needs AVX2 itself. The few such CPUs that lack a
// prefetch for writing ignore it.
#ifdef __x86_64__
#define VECTORISED __attribute__((target("avx2,prfchw")))
#else
#define VECTORISED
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
