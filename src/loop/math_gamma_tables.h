// Written by tools/fit_polynomials.py. A table is for f32 and f64, or one alone.
#pragma once

#include "base/polynomial.h"

// 1/12, as a sum.
static const double twelfth_pieces[] = {0x1.5555555555555p-4, 0x1.5555555555555p-58};

// log(2), as a sum.
static const double ln2_pieces[] = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};

// log(2 pi) / 2 - 1/2, as a sum.
static const double stirling_pieces[] = {0x1.acfe390c97d69p-2, 0x1.3494bc9001442p-56};

// The positive root of digamma, as a sum.
static const double digamma_root[] = {0x1.762d86356be3fp+0, 0x1.b86a722197829p-54,
                                      0x1.e0d62a6be90c7p-109};

// 1 / gamma(1 + x), from the highest power down. Each coefficient is a sum of three.
static const double reciprocal_gamma[] = {0x1.4906ddab486d4p-93,
                                          -0x1.2fc8146bab262p-148,
                                          0x1.deddb14f88e16p-202,
                                          -0x1.5f78a5e20c673p-89,
                                          0x1.84c301341093bp-144,
                                          -0x1.e49ba7354b7a5p-198,
                                          0x1.7165deac7ad6cp-86,
                                          0x1.39182e4a7fb69p-140,
                                          -0x1.f2d32d2a4188bp-198,
                                          -0x1.d3919adcde092p-86,
                                          -0x1.c1a9cecfd9adfp-140,
                                          0x1.fee3b468c33e6p-194,
                                          -0x1.0c11b581fb5bap-79,
                                          -0x1.e8f7ed7596709p-133,
                                          0x1.98ed75b736244p-188,
                                          0x1.089cd2aab3897p-75,
                                          -0x1.f245358d858b4p-129,
                                          -0x1.6421369352b18p-183,
                                          -0x1.f0aee5efb2fccp-73,
                                          0x1.41119dde8b2c8p-128,
                                          -0x1.7fe624b1da114p-182,
                                          0x1.435a100c67b42p-73,
                                          0x1.cc8bd883afb88p-129,
                                          -0x1.5b82f1cf745ecp-183,
                                          0x1.43d79a4b90ce8p-66,
                                          0x1.1cc98752f9af2p-124,
                                          -0x1.9ff3d96c43283p-179,
                                          -0x1.0f635344a29eap-62,
                                          0x1.c5c86e6ee7520p-120,
                                          -0x1.9d9aefb241945p-174,
                                          0x1.a0dc770fb8a4ap-60,
                                          -0x1.92dc0de693e1ep-114,
                                          -0x1.2422ba677226dp-169,
                                          0x1.5e3fee81de0eap-60,
                                          -0x1.bf04525509a98p-115,
                                          -0x1.859ea4396d7fbp-170,
                                          -0x1.10613dde57a89p-53,
                                          0x1.0ac528c8febccp-107,
                                          -0x1.03b0c8039b6c9p-163,
                                          0x1.6198491a83bcdp-50,
                                          -0x1.07669bbb14734p-104,
                                          -0x1.6f33b7540748ap-158,
                                          -0x1.815f72a05f16fp-48,
                                          -0x1.a4cb318673048p-103,
                                          0x1.6414418f0d404p-158,
                                          -0x1.72cb88ea5ae6ep-46,
                                          -0x1.de95486d20bfdp-100,
                                          0x1.2b36efb1a503ep-158,
                                          0x1.1f20151323cd0p-41,
                                          0x1.c8f6862a8bddcp-96,
                                          -0x1.5b7331d2660e5p-150,
                                          -0x1.0423bac8ca3fbp-38,
                                          0x1.56e661d0c83b0p-92,
                                          0x1.7efae7c18ea5cp-147,
                                          0x1.11d065bfaf067p-37,
                                          0x1.16b58cf85bbf4p-91,
                                          -0x1.c73347e9fd722p-145,
                                          0x1.cae7675c18607p-34,
                                          -0x1.d04082c7c66aap-89,
                                          0x1.db01af98b7dabp-144,
                                          -0x1.44b4cedca388fp-30,
                                          -0x1.f1c4c0ce1c9c5p-84,
                                          0x1.000432a29b11cp-138,
                                          0x1.57bc3fc384334p-28,
                                          -0x1.30a82205f48c5p-86,
                                          0x1.a3c0888fc69e9p-140,
                                          0x1.a44b7ba22d629p-28,
                                          -0x1.4d6f19c81365fp-82,
                                          -0x1.88fdf78ea2852p-137,
                                          -0x1.b9986666c225dp-23,
                                          -0x1.d12e45de59d01p-79,
                                          -0x1.707c9375b64f5p-134,
                                          0x1.302509dbc0de3p-20,
                                          -0x1.bf09003481b1ap-75,
                                          0x1.3c2e1cb65f0f8p-129,
                                          -0x1.4fad41fc34fbbp-20,
                                          -0x1.01776ab160dc8p-75,
                                          0x1.9a49bc1835834p-130,
                                          -0x1.51ce8af47eabep-16,
                                          0x1.26de8c501cb48p-75,
                                          -0x1.3ed53c76fa742p-130,
                                          0x1.0c8a78cd9f9d2p-13,
                                          -0x1.6193e5e682992p-67,
                                          -0x1.b601d6d39d353p-122,
                                          -0x1.c364fe6f1563dp-13,
                                          0x1.6707f71f86f2ep-69,
                                          -0x1.b6ed6b46c9768p-124,
                                          -0x1.317112ce3a2a8p-10,
                                          0x1.0b48922be53b9p-64,
                                          -0x1.2b38dd58b2fefp-118,
                                          0x1.d919c527f60b2p-8,
                                          -0x1.a91714b11611fp-62,
                                          -0x1.ece797f81d1d0p-119,
                                          -0x1.3b4af28483e21p-7,
                                          -0x1.38dbcf40c139bp-61,
                                          0x1.8ca47c18a7541p-115,
                                          -0x1.59af103c34092p-5,
                                          -0x1.ef8da0241c465p-59,
                                          -0x1.9485d63fb1236p-113,
                                          0x1.5512320b43fbep-3,
                                          0x1.77e9bfd84d0f8p-57,
                                          -0x1.ec978fd288b0cp-112,
                                          -0x1.5815e8fa27048p-5,
                                          0x1.b85ea59bc3638p-60,
                                          -0x1.2c108500eadc7p-114,
                                          -0x1.4fcf4026afa2ep-1,
                                          0x1.8a3db7a90c42ap-56,
                                          -0x1.1d648ed05db9dp-112,
                                          0x1.2788cfc6fb619p-1,
                                          -0x1.6cb90701fbfabp-58,
                                          -0x1.34a95e3133c51p-112,
                                          0x1.0000000000000p+0,
                                          0x0.0p+0,
                                          0x0.0p+0};

// lgamma(2 + x) = x P(x).
// Error: 2^-62.8 on [-0.5, 0.5].
static const rp_long_polynomial lgamma_near = {
    {21, (const double[]){0x1.b0ee6072093cep-2,   0x1.4a34cc4a60fa6p-2,   -0x1.13e001a557606p-4,
                          0x1.51322ac7d849ap-6,   -0x1.e404fc218f85fp-8,  0x1.7add6eadb2e8bp-9,
                          -0x1.38ac5c2bd840dp-10, 0x1.0b36af889ebb8p-11,  -0x1.d3fd4c92f497cp-13,
                          0x1.a127af4f61910p-14,  -0x1.78de54c758535p-15, 0x1.580e244d4041ap-16,
                          -0x1.3cbdb03e390e7p-17, 0x1.258cc031b17ccp-18,  -0x1.1196dfdcfa914p-19,
                          0x1.0143c73ff19a3p-20,  -0x1.e5eab013accc9p-22, 0x1.b1cf041ec64acp-23,
                          -0x1.8c8b602aca90bp-24, 0x1.15be4d20f4e5bp-24,  -0x1.1f7322bb042d4p-25}},
    {3, (const double[]){0x1.6c5fdeca464c0p-58, 0x1.138e2aabb1d62p-56, -0x1.c75b3f73d4c54p-59}}};

// lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + 1 / (12 x) + P(1/x^2) / x^3.
// Error: 2^-61.8 on [0, 0.08163].
static const rp_polynomial lgamma_far[] = {
    {10, (const double[]){-0x1.6c16c16c120b3p-9, 0x1.a01a017c327f5p-11, -0x1.3813676caf6f3p-11,
                          0x1.b9482dfee8a9bp-11, -0x1.f59174bbd0668p-10, 0x1.99b817bf1db5dp-8,
                          -0x1.a10fe3afd308cp-6, 0x1.a96dc27804762p-4, -0x1.4b1381f526fdep-2,
                          0x1.093a4bd47826ap-1}}};

// digamma(x) = (x - root) P(x - 3/2).
// Error: 2^-60.9 on [-0.5, 0.5].
static const rp_long_polynomial digamma_near = {
    {25, (const double[]){0x1.e6f0cbb873616p-1,   -0x1.b1cb63005ee96p-2,  0x1.eca189b8e6f6ap-3,
                          -0x1.2feeeb98a7e3cp-3,  0x1.8512e590397cfp-4,   -0x1.fb442029982dep-5,
                          0x1.4de9aa1718d77p-5,   -0x1.b9f8b150392a4p-6,  0x1.2564719cbe2ecp-6,
                          -0x1.8635590abf52bp-7,  0x1.03c0a62cb3043p-7,   -0x1.5a080a3fb1fe4p-8,
                          0x1.cd21fa23d2fcep-9,   -0x1.33508d17ecb5ep-9,  0x1.99ac060616aa4p-10,
                          -0x1.1144ad167a9bep-10, 0x1.6c622086a5ebep-11,  -0x1.e17ce884c13dcp-12,
                          0x1.40908eb93c426p-12,  -0x1.cd8018eec9a79p-13, 0x1.35e3d559597dcp-13,
                          -0x1.e38b5fd96a369p-15, 0x1.34cb6422fae5cp-15,  -0x1.60438491121cep-14,
                          0x1.debaf14fd240bp-15}},
    {4, (const double[]){0x1.8f82d39f01906p-55, -0x1.a4af92c312846p-56, 0x1.ae24362cf8e86p-57,
                         0x1.8ee7db2cfefdcp-58}}};

// digamma(x) = log(x) - 1 / (2 x) - P(1/x^2) / x^2.
// Error: 2^-64.5 on [0, 0.0625].
static const rp_polynomial digamma_far[] = {
    {11, (const double[]){0x1.555555555554dp-4, -0x1.1111111101139p-7, 0x1.041040d98a68dp-8,
                          -0x1.1110f4c37653cp-8, 0x1.f071127330cf2p-8, -0x1.58e517d795de9p-6,
                          0x1.4de94221bbc9cp-4, -0x1.8e152356045fap-2, 0x1.ded14132017abp+0,
                          -0x1.be37146f78c13p+2, 0x1.b289d8bda8dd6p+3}}};

// digamma(x) = log(x) - 1 / (2 x) + P(1/x^2) / x^2.
// Error: 2^-110.0 on [0, 0.002778].
static const rp_long_polynomial long_digamma_far = {
    {11, (const double[]){-0x1.5555555555555p-4, 0x1.1111111111111p-7, -0x1.0410410410410p-8,
                          0x1.111111111110ep-8, -0x1.f07c1f07c057ap-8, 0x1.5995995783156p-6,
                          -0x1.55555391a86b5p-4, 0x1.c5e4e58082020p-2, -0x1.86b7ca0551cc3p+1,
                          0x1.a182e7157e0dep+4, -0x1.ca628499b197ap+7}},
    {5, (const double[]){-0x1.5555555553cb4p-58, 0x1.11110154b3c48p-63, -0x1.03308d49d9e5ap-62,
                         -0x1.067b5ea6e1be0p-65, -0x1.c1fcc6465359cp-63}}};

// 2 atanh(x) = x P(x^2).
// Error: 2^-108.9 on [0, 0.04].
static const rp_long_polynomial long_atanh = {
    {16, (const double[]){0x1.000000p+1, 0x1.5555555555555p-1, 0x1.999999999999ap-2,
                          0x1.2492492492492p-2, 0x1.c71c71c71c71cp-3, 0x1.745d1745d1746p-3,
                          0x1.3b13b13b13af8p-3, 0x1.1111111111e33p-3, 0x1.e1e1e1e154d1cp-4,
                          0x1.af286bec842cap-4, 0x1.86185b5edfb99p-4, 0x1.642d53b1b7257p-4,
                          0x1.479a9a76be11dp-4, 0x1.30b2709db9cb9p-4, 0x1.0c0a2015af697p-4,
                          0x1.66960a80f6e39p-4}},
    {11, (const double[]){0x0.0p+0, 0x1.55555555562d8p-55, -0x1.999999a797648p-56,
                          0x1.249276f63920ep-56, 0x1.c67ee40e91a2ep-57, -0x1.67374bcbc2c80p-61,
                          -0x1.b4572cfb6865cp-58, 0x1.ed70c64be4648p-57, 0x1.5ba1c009fae44p-59,
                          0x1.ceb5a0133910cp-59, -0x1.92c481f5dc746p-58}}};

// sin(pi x) / pi = x P(x^2).
// Error: 2^-68.9 on [0, 0.25].
static const rp_long_polynomial sine_of_half_turns = {
    {10, (const double[]){0x1.000000p+0, -0x1.a51a6625307d3p+0, 0x1.9f9cb402bc46cp-1,
                          -0x1.86a8e4720db24p-3, 0x1.ac6805cf31bc8p-6, -0x1.33816aa2dd883p-9,
                          0x1.374719228c8fep-13, -0x1.d42402f6625b4p-18, 0x1.0faa187f24e93p-22,
                          -0x1.e7469bda7e995p-28}},
    {4, (const double[]){-0x1.ca3aeacfc0000p-72, -0x1.15c502c29057cp-55, -0x1.bfda7ce500ec0p-60,
                         -0x1.d1c6e0614b90cp-58}}};

// pi cot(pi x) = 1 / x + x P(x^2).
// Error: 2^-102.3 on [0, 0.25].
static const rp_long_polynomial cotangent_of_half_turns = {
    {29, (const double[]){-0x1.a51a6625307d3p+1, -0x1.151322ac7d848p+1, -0x1.0470984c09245p+1,
                          -0x1.010b36af86397p+1, -0x1.00412e33a5bb9p+1, -0x1.001020a5b2cd3p+1,
                          -0x1.00040392bcad4p+1, -0x1.00010064cdeadp+1, -0x1.0000400b26657p+1,
                          -0x1.0000100139bdfp+1, -0x1.0000040075d2fp+1, -0x1.000000f7cc838p+1,
                          -0x1.000000e9b786bp+1, -0x1.ffffe9a329c50p+0, -0x1.00009dde40676p+1,
                          -0x1.fff1959225cb2p+0, -0x1.00466e16f630fp+1, -0x1.fb7f23c65056ap+0,
                          -0x1.0f704b39d7a91p+1, -0x1.4ef5d873ba9ccp+0, -0x1.535ad691fba4cp+2,
                          0x1.61770e79a523cp+3,  -0x1.6196147e996b2p+5, 0x1.b0600c9a0e2f8p+6,
                          -0x1.c926582816c7fp+7, 0x1.6189ddcdb3566p+8,  -0x1.94636a2cab90ep+8,
                          0x1.262837dae8685p+8,  -0x1.bfc0a019ba35ap+6}},
    {27, (const double[]){-0x1.1873d8912200cp-54, -0x1.b5f91211190e4p-54, 0x1.c209343c5af0cp-53,
                          0x1.741a69071fc28p-55,  -0x1.f861975709c1ap-53, -0x1.f4f38e1a12380p-58,
                          0x1.a11edeee06cf0p-53,  -0x1.150f51da332fcp-54, 0x1.a636a18ef6a7cp-53,
                          -0x1.bd5feb64ba768p-53, -0x1.eb2d8e06a88b0p-53, 0x1.e0d565f6afd28p-53,
                          0x1.3b0aa6579a980p-54,  -0x1.2c3f820576c66p-54, -0x1.8ba63d1715810p-56,
                          -0x1.a0f9969b0eeb0p-56, -0x1.bc18144493aecp-53, 0x1.6d532a988b33cp-55,
                          -0x1.4a6e2e22ccfc8p-54, -0x1.9354cbcafec38p-54, -0x1.65605b3f996a4p-52,
                          -0x1.1e75690dd35a0p-52, 0x1.14025f653e3a6p-49,  -0x1.9607ea9addd20p-48,
                          -0x1.4f4d444ecdf78p-47, -0x1.dde7d90292ec8p-46, 0x1.444147b362368p-48}}};

// lgamma(2 + x) = x P(x).
// Error: 2^-47.1 on [-0.5, 0.5].
static const rp_polynomial rough_lgamma_near[] = {
    {15, (const double[]){0x1.b0ee6072093eap-2, 0x1.4a34cc4a614b8p-2, -0x1.13e001a562558p-4,
                          0x1.51322ac4e8dcfp-6, -0x1.e404fbf3f3ce3p-8, 0x1.7add7296f05dfp-9,
                          -0x1.38ac6e607714ap-10, 0x1.0b358ae309b51p-11, -0x1.d3f623588b730p-13,
                          0x1.a17ef9de9b9aap-14, -0x1.79a1f2bf7b02ep-15, 0x1.51268b3129211p-16,
                          -0x1.3143eb1233093p-17, 0x1.6b336a84d58edp-18, -0x1.692300e5b23a7p-19}}};

// digamma(x) = (x - root) P(x - 3/2).
// Error: 2^-45.3 on [-0.5, 0.5].
static const rp_polynomial rough_digamma_near[] = {
    {18, (const double[]){0x1.e6f0cbb8736a2p-1, -0x1.b1cb63005eef2p-2, 0x1.eca189b88f3f2p-3,
                          -0x1.2feeeb98821d1p-3, 0x1.8512e5d8cc8f1p-4, -0x1.fb44206e20465p-5,
                          0x1.4de99305f2e56p-5, -0x1.b9f89a0d32e76p-6, 0x1.25681a785356fp-6,
                          -0x1.86393f9a0f2ffp-7, 0x1.036da0d5e6eb0p-7, -0x1.59ab0c3cfb914p-8,
                          0x1.d5b11500b461ap-9, -0x1.3855a5f4b7e3ap-9, 0x1.591d87a2dcaa1p-10,
                          -0x1.d35514479719bp-11, 0x1.332025b1a2360p-10, -0x1.91e089c0dad0dp-11}}};

// digamma(x) = log(x) - 1 / (2 x) - P(1/x^2) / x^2.
// Error: 2^-45.9 on [0, 0.0625].
static const rp_polynomial rough_digamma_far[] = {
    {6, (const double[]){0x1.555555544632ep-4, -0x1.111106633506dp-7, 0x1.040737c454aa8p-8,
                         -0x1.0f47177687d9ap-8, 0x1.c0d59cf0db76ep-8, -0x1.5aa41c7f87f5fp-7}}};

// pi cot(pi x) = 1 / x + x P(x^2).
// Error: 2^-49.0 on [0, 0.25].
static const rp_polynomial rough_cotangent[] = {
    {13, (const double[]){-0x1.a51a6625307e0p+1, -0x1.151322ac794f3p+1, -0x1.0470984fae294p+1,
                          -0x1.010b3572cdb20p+1, -0x1.004165e3d39f3p+1, -0x1.000a52cd1bb4cp+1,
                          -0x1.0066e54696279p+1, -0x1.f7409c5e80a94p+0, -0x1.219bbb8797cfbp+1,
                          -0x1.46ce9b0e2a1cep-1, -0x1.a8ed9072723adp+2, 0x1.ea6efb5f961f8p+2,
                          -0x1.85f9d9d4362acp+3}}};

// lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1/x^2) / x.
// Error: 2^-48.3 on [0, 0.08163].
static const rp_polynomial rough_lgamma_far[] = {
    {7, (const double[]){0x1.5555555552b2ep-4, -0x1.6c16c0ceae38ep-9, 0x1.a018ab95360d4p-11,
                         -0x1.37c072f5681dbp-11, 0x1.aeac798e7a9c2p-11, -0x1.935447a94994ap-10,
                         0x1.23f2a2064e795p-9}}};
