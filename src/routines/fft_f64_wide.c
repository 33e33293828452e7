#include "routines/fft.h"

#ifdef __x86_64__
#define WIDE_VECTORS
typedef double real;
typedef int64_t lane_number;
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#include "routines/fft_rows.h"

void rp_fft_f64_wide(rp_context *context, const rp_fft_call *call) { run_fft(context, call); }
#endif
