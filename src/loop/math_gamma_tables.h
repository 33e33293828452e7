// Written by tools/fit_polynomials.py. A table is for f32 and f64, or one alone.
#pragma once

#include "base/polynomial.h"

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
// Error: 2^-56.2 on [-0.5, 0.5].
static const rp_polynomial lgamma_near[] = {
    {19, (const double[]){0x1.b0ee6072093cep-2, 0x1.4a34cc4a60fa6p-2, -0x1.13e001a557538p-4,
                          0x1.51322ac7d88f9p-6, -0x1.e404fc21dc62fp-8, 0x1.7add6ead2a219p-9,
                          -0x1.38ac5bffab4e8p-10, 0x1.0b36afbc7887cp-11, -0x1.d3fd65fdf4439p-13,
                          0x1.a1279e834a24ep-14, -0x1.78da3d256518cp-15, 0x1.580ed65f4a281p-16,
                          -0x1.3d1fcf0923a6cp-17, 0x1.25adef9a9a3b3p-18, -0x1.0c5c6fb3227bdp-19,
                          0x1.f8fda6f6cf943p-21, -0x1.16b89b9fa4ad1p-21, 0x1.1593247620016p-22,
                          -0x1.0946094b4809fp-24}}};

// lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1/x^2) / x.
// Error: 2^-61.2 on [0, 0.01786].
static const rp_polynomial lgamma_far[] = {
    {6, (const double[]){0x1.55555555554f8p-4, -0x1.6c16c168f4a1dp-9, 0x1.a019efa6f812cp-11,
                         -0x1.380798cd40a40p-11, 0x1.b549e7f8a34c5p-11, -0x1.9e5d9825e7bf0p-10}}};

// digamma(x) = (x - root) P(x - 3/2) / x.
// Error: 2^-54.8 on [-0.5, 0.5].
static const rp_polynomial digamma_near[] = {
    {17, (const double[]){0x1.6d3498ca56891p+0, 0x1.433082f05864bp-2, -0x1.0148eed6c726fp-4,
                          0x1.25d9429f59204p-6, -0x1.8417ed8d9d710p-8, 0x1.13f9ae2052e97p-9,
                          -0x1.996843a032ef8p-11, 0x1.37928ec03dbe8p-12, -0x1.e20603ce7ff14p-14,
                          0x1.78dc6386a1718p-15, -0x1.28dbb1b1cc862p-16, 0x1.d5ae87fe3f58ap-18,
                          -0x1.70bf71c6a5a79p-19, 0x1.263611efe3e59p-20, -0x1.113c5e23824d5p-21,
                          0x1.b1389f211a2b1p-23, -0x1.830611810f956p-27}}};

// digamma(x) = log(x) - 1 / (2 x) - P(1/x^2) / x^2.
// Error: 2^-58.9 on [0, 0.01562].
static const rp_polynomial digamma_far[] = {
    {6, (const double[]){0x1.5555555555339p-4, -0x1.1111110be1224p-7, 0x1.04102fff6030fp-8,
                         -0x1.11042b089ff49p-8, 0x1.eb7d2dc6402cdp-8, -0x1.1af617a174a2ap-6}}};

// sin(pi x) / pi = x P(x^2).
// Error: 2^-60.7 on [0, 0.25].
static const rp_polynomial sine_of_half_turns[] = {
    {9, (const double[]){0x1.000000p+0, -0x1.a51a6625307d3p+0, 0x1.9f9cb402bc429p-1,
                         -0x1.86a8e4720a1dfp-3, 0x1.ac6805cc89c42p-6, -0x1.33816997c7959p-9,
                         0x1.3746a188f50f4p-13, -0x1.d3e6a5284ac87p-18, 0x1.07438ce771789p-22}}};

// pi cot(pi x) = 1 / x + x P(x^2).
// Error: 2^-55.5 on [0, 0.25].
static const rp_polynomial cotangent_of_half_turns[] = {
    {15, (const double[]){-0x1.a51a6625307d3p+1, -0x1.151322ac7d8f3p+1, -0x1.0470984c00a8ap+1,
                          -0x1.010b36b20c1f8p+1, -0x1.00412dda99995p+1, -0x1.001025da53477p+1,
                          -0x1.00041c8865e8cp+1, -0x1.ffeed90ff8bc5p+0, -0x1.00bbe29100609p+1,
                          -0x1.efc2c1aa2472cp+0, -0x1.3a0960b88bd0bp+1, 0x1.3c12514dad05ap-3,
                          -0x1.16341fcbaf853p+3, 0x1.566e6321e46dcp+3, -0x1.c4b6d6dcdf7ccp+3}}};
