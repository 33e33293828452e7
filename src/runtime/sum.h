// The sums of exchanges, in a fixed order.
#pragma once

#include "base/exchange.h"

// Adds `count` arrays of `bytes`, first to last. rp_exchange_sums must hold for the element.
void rp_sum_terms(rp_element element, char *to, const char *const *terms, size_t count,
                  size_t bytes);
