// Written by tools/fit_polynomials.py. A table is for f32 and f64, or one alone.
#pragma once

#include "base/polynomial.h"

// Any exponent times the first piece is exact.
static const double ln2[2][2] = {{0x1.62e4000000000p-1, 0x1.7f7d1c0000000p-20},
                                 {0x1.62e42fefa3800p-1, 0x1.ef35793c76730p-45}};

// pi/2 as a sum.
static const double half_pi[2][3] = {
    {0x1.921fb60000000p+0, -0x1.777a5c0000000p-25, -0x1.ee59da0000000p-50},
    {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}};

// 1/12 as a sum.
static const double twelfth[2][2] = {{0x1.5555560000000p-4, -0x1.5555560000000p-29},
                                     {0x1.5555555555555p-4, 0x1.5555555555555p-58}};

// 2/pi in binary, with the point after the first word.
static const uint64_t two_over_pi_words[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
    0xf0cfbc209af4361d};

// exp(x) = 1 + x + x^2 P(x).
// Error: 2^-26.0 on [-0.348, 0.348], 2^-61.5 on [-0.348, 0.348].
static const rp_polynomial exp_tail[] = {
    {5,
     (const double[]){0x1.fffffep-2, 0x1.5554b4p-3, 0x1.5556c0p-5, 0x1.12262ap-7, 0x1.6bd2e6p-10}},
    {11, (const double[]){0x1.000000p-1, 0x1.5555555555559p-3, 0x1.5555555555553p-5,
                          0x1.111111110f6abp-7, 0x1.6c16c16c192e2p-10, 0x1.a01a01afdf8f2p-13,
                          0x1.a01a0191b8e4dp-16, 0x1.71ddf8559d650p-19, 0x1.27e511062bcc0p-22,
                          0x1.af5ee2addc8acp-26, 0x1.1f17bf7e8daefp-29}}};

// log(1 + x) = x - x^2/2 + x^3 P(x).
// Error: 2^-27.5 on [-0.25, 0.5].
static const rp_polynomial log_tail[] = {
    {8, (const double[]){0x1.5555a4p-2, -0x1.00004ap-2, 0x1.996976p-3, -0x1.54ec42p-3,
                         0x1.287ff6p-3, -0x1.0dae6ep-3, 0x1.ad7426p-4, -0x1.72ba00p-5}}};

// 2 atanh(s) = 2 s + s^3 P(s^2).
// Error: 2^-55.9 on [0, 0.04].
static const rp_polynomial atanh_series[] = {
    {7, (const double[]){0x1.5555555555776p-1, 0x1.99999998f0b5fp-2, 0x1.249249b22aacfp-2,
                         0x1.c71c015f69ee9p-3, 0x1.7474e3765a2d6p-3, 0x1.3852c97bd041ep-3,
                         0x1.3abe893163c88p-3}}};

// 2 atanh(s/2) = s + s^3/12 + s^5 P(s^2).
// Error: 2^-34.5 on [0, 0.16], 2^-69.0 on [0, 0.16].
static const rp_polynomial long_log_tail[] = {
    {3, (const double[]){0x1.999aa0p-7, 0x1.241a44p-9, 0x1.e8e6fap-12}},
    {8, (const double[]){0x1.9999999999968p-7, 0x1.2492492498d3cp-9, 0x1.c71c71bc783cap-12,
                         0x1.745d1bc2bf501p-14, 0x1.3b1299183c184p-16, 0x1.113a049215b1ap-18,
                         0x1.dad2b4c8715d6p-21, 0x1.01768f8ff9a1ep-22}}};

// cbrt(x) = P(x).
// Error: 2^-13.7 on [1, 2], 2^-13.7 on [1, 2].
static const rp_polynomial cbrt_guess[] = {
    {4, (const double[]){0x1.1b0ba8p-1, 0x1.2c9a4ap-1, -0x1.4dc332p-3, 0x1.7a8d90p-6}},
    {4, (const double[]){0x1.1b0ba83ef1a8cp-1, 0x1.2c9a49f51ea7fp-1, -0x1.4dc333892d36fp-3,
                         0x1.7a8d943a50f45p-6}}};

// cos(x) = 1 + x^2 P(x^2).
// Error: 2^-32.5 on [0, 0.632], 2^-63.6 on [0, 0.632].
static const rp_polynomial cos_tail[] = {
    {4, (const double[]){-0x1.000000p-1, 0x1.55554ap-5, -0x1.6c0c0ep-10, 0x1.99dbfcp-16}},
    {7, (const double[]){-0x1.000000p-1, 0x1.5555555555549p-5, -0x1.6c16c16c14bcfp-10,
                         0x1.a01a019c24e99p-16, -0x1.27e4f7a4e95e4p-22, 0x1.1ee9a7a514a68p-29,
                         -0x1.8f8b720fbdfc9p-37}}};

// sin(x) = x + x^3 P(x^2).
// Error: 2^-27.8 on [0, 0.632], 2^-57.7 on [0, 0.632].
static const rp_polynomial sin_tail[] = {
    {3, (const double[]){-0x1.555544p-3, 0x1.1106c2p-7, -0x1.9919e0p-13}},
    {6, (const double[]){-0x1.5555555555546p-3, 0x1.111111110f3ffp-7, -0x1.a01a019b80b5dp-13,
                         0x1.71de34f8fd025p-19, -0x1.ae5e024b4061dp-26, 0x1.5d75dc07b896dp-33}}};

// tan(x) = x + x^3 P(x^2).
// Error: 2^-28.9 on [0, 0.632], 2^-58.8 on [0, 0.632].
static const rp_polynomial tan_tail[] = {
    {7, (const double[]){0x1.555562p-2, 0x1.110d06p-3, 0x1.baf650p-5, 0x1.5b8d54p-6, 0x1.693a32p-7,
                         -0x1.4a0a5ep-13, 0x1.270536p-8}},
    {15, (const double[]){0x1.5555555555562p-2, 0x1.11111111100fcp-3, 0x1.ba1ba1bb00801p-5,
                          0x1.664f484f4400bp-6, 0x1.226e3c3fd50b2p-7, 0x1.d6d29f49162c6p-9,
                          0x1.7db58d718d5a8p-10, 0x1.34947b4dae1f3p-11, 0x1.00b01d4fc8162p-12,
                          0x1.534f0e57cfcf5p-14, 0x1.2e2db95d754e5p-14, -0x1.09f75dfaa4ae6p-15,
                          0x1.c24f647cc02b2p-15, -0x1.c0fa68a20d6b5p-16, 0x1.5b490ff2c46ecp-17}}};

// atan(x) = x + x^3 P(x^2).
// Error: 2^-26.8 on [0, 1], 2^-55.4 on [0, 1].
static const rp_polynomial atan_tail[] = {
    {9,
     (const double[]){-0x1.55553ep-2, 0x1.9991e4p-3, -0x1.242086p-3, 0x1.c08c3ap-4, -0x1.5808a4p-4,
                      0x1.da2758p-5, -0x1.fd7602p-6, 0x1.6418d4p-7, -0x1.d33decp-10}},
    {20, (const double[]){-0x1.5555555555526p-2,  0x1.99999999955b3p-3,  -0x1.249249237f52ap-3,
                          0x1.c71c717fce2a4p-4,   -0x1.745d11ae5e98bp-4, 0x1.3b13669940ec0p-4,
                          -0x1.110e512093f3ep-4,  0x1.e1bba62c8206dp-5,  -0x1.ae5e71dc28962p-5,
                          0x1.82dad540e8042p-5,   -0x1.59a3fa9b82277p-5, 0x1.2c2e568f73f4ap-5,
                          -0x1.e9fa02a5a7695p-6,  0x1.683cc5eff338cp-6,  -0x1.c78fd7cee82bbp-7,
                          0x1.d7b94d188b06ep-8,   -0x1.7a39d6c9ce78dp-9, 0x1.b3fb3cc023b7dp-11,
                          -0x1.3f36c60097e6cp-13, 0x1.bbee832e6b9e9p-17}}};

// x coth(x) = 1 + x^2 P(x^2).
// Error: 2^-28.7 on [0, 0.03028], 2^-60.0 on [0, 0.03028].
static const rp_polynomial coth_tail[] = {
    {2, (const double[]){0x1.55551ep-2, -0x1.6aa2fep-6}},
    {5, (const double[]){0x1.555555555553dp-2, -0x1.6c16c16bea457p-6, 0x1.1566aaecc4fb4p-9,
                         -0x1.bbd40ce0ef1d3p-13, 0x1.636f48df94ef1p-16}}};
