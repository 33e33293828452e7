// Written by tools/fit_polynomials.py. A table is for f32 and f64, or one alone.
#pragma once

#include "base/polynomial.h"

// B(2k) / (2k)!, from k = 1.
static const double bernoulli_ratios[] = {
    0x1.5555555555555p-4,  -0x1.6c16c16c16c17p-10, 0x1.1566abc011567p-15, -0x1.bbd779334ef0bp-21,
    0x1.66a8f2bf70ebep-26, -0x1.22805d644267fp-31, 0x1.d6db2c4e09162p-37, -0x1.7da4e1f79955cp-42,
    0x1.355871d652e9ep-47, -0x1.f57d968caacf1p-53, 0x1.967e1f09c376fp-58, -0x1.497d9033a2b5cp-63};

// asin(x) = x + x^3 P(x^2).
// Error: 2^-27.6 on [0, 0.25], 2^-59.8 on [0, 0.25].
static const rp_polynomial asin_tail[] = {
    {5,
     (const double[]){0x1.5555c8p-3, 0x1.330204p-4, 0x1.747bb8p-5, 0x1.8c3e44p-6, 0x1.595c6ap-5}},
    {13, (const double[]){0x1.5555555555577p-3, 0x1.333333332e131p-4, 0x1.6db6db7212673p-5,
                          0x1.f1c71a94f3bf9p-6, 0x1.6e8bdee01b089p-6, 0x1.1c49f0601950cp-6,
                          0x1.ca1f8d19cfd42p-7, 0x1.75858c8f2ca42p-7, 0x1.613c7bbc2d98cp-7,
                          0x1.e5f68a33da25dp-9, 0x1.639c21c2f98bep-6, -0x1.57fd06df6568fp-6,
                          0x1.0b469791cfe6fp-5}}};

// asinh(x) = x + x^3 P(x^2).
// Error: 2^-30.1 on [0, 0.3906], 2^-60.1 on [0, 0.3906].
static const rp_polynomial asinh_tail[] = {
    {6, (const double[]){-0x1.555542p-3, 0x1.332b6ap-4, -0x1.6ca8d8p-5, 0x1.e09628p-6,
                         -0x1.247278p-6, 0x1.b4e132p-8}},
    {14, (const double[]){-0x1.5555555555546p-3, 0x1.33333333316b1p-4, -0x1.6db6db6c8e193p-5,
                          0x1.f1c71c1016d7ep-6, -0x1.6e8b995a3543fp-6, 0x1.1c4e29698e090p-6,
                          -0x1.c98c096dfde50p-7, 0x1.7a1c07a663ceep-7, -0x1.3d7492bc325eap-7,
                          0x1.08c40b8716a1fp-7, -0x1.a020a5c5fbc31p-8, 0x1.166ca8a6b4ba1p-8,
                          -0x1.0beb66b5a8684p-9, 0x1.0914e76eba35ap-11}}};

// atanh(x) = x + x^3 P(x^2).
// Error: 2^-29.4 on [0, 0.25], 2^-57.0 on [0, 0.25].
static const rp_polynomial atanh_tail[] = {
    {6, (const double[]){0x1.555540p-2, 0x1.99a676p-3, 0x1.234d98p-3, 0x1.e40012p-4, 0x1.a6bb56p-5,
                         0x1.693a50p-3}},
    {13, (const double[]){0x1.55555555555ccp-2, 0x1.999999998785dp-3, 0x1.2492492c4344fp-3,
                          0x1.c71c6e7cc5618p-4, 0x1.745d8148306cdp-4, 0x1.3b0b262048b31p-4,
                          0x1.11878f7175572p-4, 0x1.d905cf0430749p-5, 0x1.ea2baddb2b266p-5,
                          0x1.dbd23c3ef451dp-7, 0x1.2909a5d02eb6ap-3, -0x1.3974cc4409bd8p-3,
                          0x1.cc8d763804491p-3}}};

// sinh(x) = x + x^3 P(x^2).
// Error: 2^-25.3 on [0, 1], 2^-61.7 on [0, 1].
static const rp_polynomial sinh_tail[] = {
    {3, (const double[]){0x1.555598p-3, 0x1.10f760p-7, 0x1.ab428ap-13}},
    {7, (const double[]){0x1.5555555555556p-3, 0x1.111111111101ep-7, 0x1.a01a01a037264p-13,
                         0x1.71de3a3b0743ap-19, 0x1.ae646ff463454p-26, 0x1.6116f4f9a44b6p-33,
                         0x1.b5c875043b588p-41}}};

// erf(x) = x + x P(x^2).
// Error: 2^-28.5 on [0, 1], 2^-55.5 on [0, 1].
static const rp_polynomial erf_near[] = {
    {7, (const double[]){0x1.06eba8p-3, -0x1.812740p-2, 0x1.ce2d50p-4, -0x1.b7fe88p-6,
                         0x1.542dccp-8, -0x1.a5090cp-11, 0x1.4c2ec2p-14}},
    {13, (const double[]){0x1.06eba8214db69p-3, -0x1.812746b037a27p-2, 0x1.ce2f21a045b8ep-4,
                          -0x1.b82ce31366538p-6, 0x1.565bcd2fa96d2p-8, -0x1.c02db9e1aad78p-11,
                          0x1.f9a3cf904ed4fp-14, -0x1.f4dec3b1b4f82p-17, 0x1.ba8224e7d2d1dp-20,
                          -0x1.6471c56663794p-23, 0x1.1815a795b6f69p-26, -0x1.e49d1a7be1a22p-30,
                          0x1.683c836359f66p-33}}};

// erf(1 + x) = 1 - P(x)^4.
// Error: 2^-26.6 on [0, 3], 2^-55.2 on [0, 5].
static const rp_polynomial erf_far[] = {
    {9,
     (const double[]){0x1.427126p-1, -0x1.a97502p-2, 0x1.1b6480p-8, 0x1.a03c04p-5, -0x1.e8b0eap-9,
                      -0x1.67f754p-8, 0x1.5c4120p-10, 0x1.6c1196p-16, -0x1.a34c5ap-16}},
    {21, (const double[]){0x1.427126547746ep-1,   -0x1.a974fbfa9bed2p-2,  0x1.1ad5cbad654a0p-8,
                          0x1.a0e537ad3aafep-5,   -0x1.082c9c97f6dacp-8,  -0x1.43259bcff2d5ap-8,
                          0x1.974415c16b4d1p-11,  0x1.367d757b7e445p-12,  -0x1.33cc2f5940a8dp-14,
                          -0x1.3fc3c2aff5cefp-17, 0x1.eae2742d80d31p-19,  0x1.fb2da7b4419a9p-23,
                          -0x1.0165acdfe4b1bp-23, -0x1.300337ec5500cp-26, 0x1.be2cf907169ccp-28,
                          0x1.130f74c65bf48p-30,  -0x1.6f4d4e1179dc3p-31, 0x1.1784f025701f0p-33,
                          -0x1.b603b061c52acp-37, 0x1.636404df903ecp-41,  -0x1.cc508831529d9p-47}}};

// erfc(x) = exp(-x^2) (1 + P((x - 3) / (x + 3))) / (1 + 2x).
// Error: 2^-26.5 on [-0.72, 0.55], 2^-56.1 on [-0.72, 0.81].
static const rp_polynomial erfc_scaled[] = {
    {10, (const double[]){0x1.03148cp-2, -0x1.15c084p-3, -0x1.85a2b8p-5, 0x1.0982d4p-3,
                          -0x1.e883a6p-4, 0x1.17e17ep-4, -0x1.85df26p-6, 0x1.3a1b8ap-9,
                          0x1.ed843ap-10, -0x1.0ab476p-11}},
    {22, (const double[]){0x1.03148b5f9261dp-2,   -0x1.15c084bb9e8f3p-3,  -0x1.85a15c58aa764p-5,
                          0x1.098366a5b473cp-3,   -0x1.e88b803a4716fp-4,  0x1.17ca2877ec2b3p-4,
                          -0x1.8574c40c540aep-6,  0x1.4b884e547634ap-9,   0x1.ef1bdd7e48b34p-10,
                          -0x1.98db545ccf86fp-11, -0x1.b9127666fd56bp-14, 0x1.065a95c7a34fdp-13,
                          0x1.4c1e0328bdf7dp-18,  -0x1.51480fa0acca9p-16, -0x1.86e83c733e10bp-21,
                          0x1.d314762a55a28p-19,  0x1.73cb4cef9c55cp-22,  -0x1.5130f35ef0b80p-21,
                          -0x1.07a75cb3323cdp-23, 0x1.db44d3be33d67p-24,  0x1.8fc956c359593p-26,
                          -0x1.03e0b0cdff041p-26}}};

// erf_inv(x) = x P(w - 2), where w = -log(1 - x^2).
// Error: 2^-24.5 on [-2, 4.25], 2^-54.1 on [-2, 4.25].
static const rp_polynomial erf_inv_near[] = {
    {12, (const double[]){0x1.60912ep+0, 0x1.ff8668p-3, -0x1.0201f8p-9, -0x1.bb9648p-10,
                          0x1.c564eep-13, 0x1.f9f8eep-18, -0x1.4b7fe6p-18, 0x1.6cc4a8p-22,
                          0x1.2b3792p-24, -0x1.004d42p-26, 0x1.98ff2cp-31, 0x1.8f7f54p-36}},
    {25, (const double[]){0x1.60912d150286bp+0,   0x1.ff8666bb1460dp-3,   -0x1.01f7f04aa2ffap-9,
                          -0x1.bb9627a1f0e02p-10, 0x1.c4dab7c59eea9p-13,  0x1.fcca0b2e552bdp-18,
                          -0x1.471ec4be9ab83p-18, 0x1.5450986d2e8f4p-22,  0x1.289e9bc643b24p-24,
                          -0x1.bb1abb3ff7ddep-27, -0x1.19d22ee9cd5d0p-32, 0x1.432855d774c55p-32,
                          -0x1.75a40e03e87ffp-36, -0x1.307092b60cb37p-38, 0x1.dc3ccbbdb55eap-41,
                          0x1.1c4f7a7650ee4p-46,  -0x1.6191df7bb6ad0p-46, 0x1.b6909c4f11bbep-50,
                          0x1.2fa6d3c2cce30p-52,  -0x1.11da6983b33fep-54, 0x1.209fafa768749p-59,
                          0x1.b6f5f8b8a0292p-61,  -0x1.260c5a7c5f36ep-63, 0x1.4a5a19fd7f2d5p-67,
                          -0x1.34191394760ddp-72}}};

// erf_inv(x) = x P(sqrt(w) - 4).
// Error: 2^-24.8 on [-1.5, 0.001], 2^-54.2 on [-1.5, 2.01].
static const rp_polynomial erf_inv_far[] = {
    {9,
     (const double[]){0x1.eb7e08p+1, 0x1.026e26p+0, 0x1.522be6p-10, -0x1.5fce24p-11, 0x1.aaf6f2p-11,
                      0x1.e81556p-12, 0x1.9f1696p-12, 0x1.387c2ap-14, 0x1.cd91a6p-15}},
    {32, (const double[]){0x1.eb7e0914cbf1bp+1,   0x1.026e265c38c40p+0,   0x1.4a42eb3d68455p-10,
                          -0x1.c79a1b11b78b4p-11, 0x1.508bb6bec7dfbp-12,  -0x1.ee5c5af35d3aap-14,
                          0x1.d30906e1d61f2p-15,  -0x1.110ad7a314e19p-15, 0x1.3944310dbd99bp-16,
                          -0x1.29f35aa3d1c8ap-17, 0x1.94a0ea465574fp-19,  -0x1.be6ce173e2fffp-22,
                          -0x1.26d364e4d11fcp-22, 0x1.009fc358c77d9p-22,  -0x1.938522ceb1c58p-24,
                          0x1.0407854802629p-26,  0x1.8f2922022d9eep-28,  -0x1.4ee1b2173cd1ap-28,
                          0x1.6a35037cf2faep-30,  0x1.10459bf05bbabp-39,  -0x1.7f40da202efccp-37,
                          -0x1.e3160acb1862ap-36, -0x1.229a145792b3ep-35, 0x1.0e8d9b1929ec9p-35,
                          0x1.09476a9b72f5dp-40,  -0x1.f029bdda49db4p-38, 0x1.40e2d3ba73843p-40,
                          0x1.c8c63e73ebc7dp-41,  -0x1.23ff6f9c4af96p-42, -0x1.0836925d9bc5fp-45,
                          0x1.7db2795177a9dp-46,  -0x1.5705435d404b1p-49}}};

// I1(x) = x P(x^2).
// Error: 2^-55.7 on [0, 256].
static const rp_polynomial bessel_near[] = {
    {21,
     (const double[]){0x1.000000p-1,          0x1.fffffffffffffp-5,    0x1.555555555556ap-9,
                      0x1.c71c71c71c4f8p-15,  0x1.6c16c16c18823p-21,   0x1.845c8a0ccaa32p-28,
                      0x1.27e4fb78876a3p-35,  0x1.522a43e97537ap-43,   0x1.2c975951954e3p-51,
                      0x1.ab81e4369fbf8p-60,  0x1.f176d6d6e9c1ap-69,   0x1.e2619880d5acfp-78,
                      0x1.8bd9785676786p-87,  0x1.162be545d63e2p-96,   0x1.54bb9ef65930bp-106,
                      0x1.627c87b799b48p-116, 0x1.733f56ef59f77p-126,  0x1.810a66b397aaep-137,
                      0x1.9c366b99ab50cp-146, -0x1.13eca9b8f9c61p-157, 0x1.35554e585de82p-166}}};

// I1(x) = exp(x) P(1/x) / sqrt(x).
// Error: 2^-53.8 on [0, 0.0625].
static const rp_polynomial bessel_far[] = {
    {14, (const double[]){0x1.9884533d43651p-2, -0x1.32633e6df3bcap-3, -0x1.7efc0df8aeb06p-5,
                          -0x1.4f1ca3700f5b6p-5, -0x1.d72f82715abc1p-5, -0x1.c9230a28b6622p-4,
                          -0x1.abab0c6a6ba24p-3, -0x1.d6ab87978c8dcp+1, 0x1.6989e164c6c14p+6,
                          -0x1.04046aebdd92dp+11, 0x1.e543c9d9c55e1p+14, -0x1.27bbc51986a50p+18,
                          0x1.a443f4b127402p+20, -0x1.0bc1ae8ed5729p+22}}};
