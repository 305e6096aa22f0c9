/* Transposes a square of 32-bit lanes in registers. */
#ifndef PT_TRANSPOSE_H
#define PT_TRANSPOSE_H

#include "pt_simd.h"

#ifdef __clang__
#define PT_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define PT_UNROLLED _Pragma("GCC unroll 16")
#endif

#define PT_TRANSPOSE_STEP(s, rows) \
  PT_UNROLLED for (int pair = 0; pair < PT_LANES / 2; pair++) { \
    int first = pair / s * 2 * s + pair % s; \
    pt_vi a = rows[first], b = rows[first + s]; \
    rows[first] = PT_SHUFFLE(a, b, PT_LOW_PLACE, s); \
    rows[first + s] = PT_SHUFFLE(a, b, PT_HIGH_PLACE, s); \
  }

PT_INLINE void pt_transpose(pt_vi rows[PT_LANES]) { PT_EACH_BIT(PT_TRANSPOSE_STEP, rows) }

#endif
