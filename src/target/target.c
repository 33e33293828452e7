#include "target/target.h"

#include <stdlib.h>

#include "base/os.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

static const rp_target targets[RP_ISA_COUNT] = {
    {RP_ISA_NONE, "none", 16, 16, 32 << 10, 256 << 10},
    {RP_ISA_AVX2, "avx2", 32, 16, 32 << 10, 512 << 10, RP_DOT_OF_SHORTS},
    {RP_ISA_AVX512, "avx512", 64, 32, 32 << 10, 1 << 20, RP_DOT_OF_SHORTS},
    {RP_ISA_NEON, "neon", 16, 32, 64 << 10, 512 << 10},
};

rp_target rp_target_for(rp_isa isa) { return targets[isa]; }

#if defined(__x86_64__)
static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static rp_isa detect_isa(void) {
  // The register state that the operating system must save, as bits of XCR0.
  enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };
  unsigned a, b, c, d, saved;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
    return RP_ISA_NONE;
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!has_all(saved, SAVES_YMM) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
      !has_all(b, bit_AVX2 | bit_BMI | bit_BMI2))
    return RP_ISA_NONE;
  bool has_avx512 = has_all(b, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ);
  return has_avx512 && has_all(saved, SAVES_ZMM) ? RP_ISA_AVX512 : RP_ISA_AVX2;
}

static bool includes(rp_isa best, rp_isa isa) { return isa <= best; }

// Intel's processors multiply bf16 no faster than they do the floats that it widens to.
static bool is_made_by_amd(void) {
  unsigned a, b, c, d;
  return __get_cpuid(0, &a, &b, &c, &d) && b == signature_AMD_ebx;
}

static unsigned detect_dots(rp_isa isa) {
  enum { AVX512_VNNI = 1 << 11, AVX_VNNI = 1 << 4, AVX512_BF16 = 1 << 5 };
  unsigned subleaves, features, more_features = 0, b, c, d;
  if (!__get_cpuid_count(7, 0, &subleaves, &b, &features, &d)) return 0;
  if (subleaves) __get_cpuid_count(7, 1, &more_features, &b, &c, &d);
  if (isa != RP_ISA_AVX512) return more_features & AVX_VNNI ? RP_DOT_OF_MIXED_BYTES : 0;
  return (features & AVX512_VNNI ? RP_DOT_OF_MIXED_BYTES : 0) |
         (more_features & AVX512_BF16 && is_made_by_amd() ? RP_DOT_OF_BFLOATS : 0);
}
#else
static rp_isa detect_isa(void) {
#if defined(__AARCH64EL__) && defined(__ARM_NEON) && defined(__LP64__)
  return RP_ISA_NEON;
#else
  return RP_ISA_NONE;
#endif
}

static bool includes(rp_isa best, rp_isa isa) { return isa == best || isa == RP_ISA_NONE; }

static unsigned detect_dots(rp_isa isa) {
  int has_dots = 0;
#if defined(__aarch64__) && defined(__linux__)
  enum { DOT_PRODUCT_CAPABILITY = 1 << 20 };
  has_dots = (getauxval(AT_HWCAP) & DOT_PRODUCT_CAPABILITY) != 0;
#elif defined(__aarch64__) && defined(__APPLE__)
  sysctlbyname("hw.optional.arm.FEAT_DotProd", &has_dots, &(size_t){sizeof has_dots}, NULL, 0);
#endif
  return isa == RP_ISA_NEON && has_dots ? RP_DOT_OF_BYTES : 0;
}
#endif

bool rp_host_supports(rp_isa isa) { return includes(detect_isa(), isa); }

unsigned rp_host_narrow_dots(rp_isa isa) {
  return isa != RP_ISA_NONE && rp_host_supports(isa) ? detect_dots(isa) : 0;
}

// Virtual machines report odd sizes at times, so only plausible ones replace the typical ones.
static void measure_caches(rp_target *target) {
  int64_t l1 = rp_cache_bytes(1), l2 = rp_cache_bytes(2);
  if (l1 >= 16 << 10 && l1 <= 256 << 10) target->l1_bytes = l1;
  if (l2 >= 128 << 10 && l2 <= 4 << 20) target->l2_bytes = l2;
}

rp_status rp_target_host(rp_target *out) {
  rp_isa best = detect_isa(), isa = best;
  const char *name = getenv("REDPOLL_ISA");
  if (name && *name) {
    for (isa = 0; isa < RP_ISA_COUNT && strcmp(name, targets[isa].name) != 0;) isa++;
    if (isa == RP_ISA_COUNT)
      return rp_error(RP_INVALID_ARGUMENT,
                      "REDPOLL_ISA is '%s', but must be avx2, avx512, neon or none", name);
    if (!includes(best, isa))
      return rp_error(RP_FAILED_PRECONDITION,
                      "REDPOLL_ISA is '%s', but the best that this machine runs is '%s'", name,
                      targets[best].name);
  }
  *out = targets[isa];
  out->narrow_dots |= rp_host_narrow_dots(isa);
  measure_caches(out);
  return RP_OK;
}
