/* The elementwise functions and conversions, on vectors. `pt_<fn>_<kind>` is `map`'s `fn` on lanes of a kind:
   f (FP32), i and u (32 bits, which also hold narrower integers), l and ul (64 bits). */
#ifndef PT_LANES_H
#define PT_LANES_H

#include "pt_simd.h"

/* Floats */

PT_INLINE pt_vf pt_add_f(pt_vf a, pt_vf b) { return a + b; }
PT_INLINE pt_vf pt_sub_f(pt_vf a, pt_vf b) { return a - b; }
PT_INLINE pt_vf pt_mul_f(pt_vf a, pt_vf b) { return a * b; }
PT_INLINE pt_vf pt_div_f(pt_vf a, pt_vf b) { return a / b; }
PT_INLINE pt_vf pt_neg_f(pt_vf x) { return -x; }
PT_INLINE pt_vf pt_max_f(pt_vf a, pt_vf b) { return pt_select_f(a != a, a, pt_greater(a, b)); }
PT_INLINE pt_vf pt_min_f(pt_vf a, pt_vf b) { return pt_select_f(a != a, a, pt_lesser(a, b)); }

pt_vf pt_mod_f(pt_vf, pt_vf), pt_rem_f(pt_vf, pt_vf), pt_log_f(pt_vf), pt_sin_f(pt_vf), pt_cos_f(pt_vf);

PT_INLINE pt_vf pt_horner(pt_vf sum, pt_vf x, float next) { return pt_fma(sum, x, pt_splat_f(next)); }

/* exp(x) = 2^n exp(r), where x = n ln 2 + r. Adding 1.5 * 2^23 leaves n in the low bits.
   Results below the least number are masked to 0, since underflowing to it is slow on some CPUs. */
PT_INLINE pt_vf pt_exp_f(pt_vf x) {
  pt_vf given = x, least = pt_splat_f(-104);
#ifndef PT_AVX512
  x = (pt_vf)((pt_vi)x & ~(given < least));
#endif
  x = pt_lesser(pt_splat_f(89), x);
  pt_vf shifted = pt_horner(x, pt_splat_f(0x1.715476p0f), 0x1.8p23f), n = shifted - 0x1.8p23f;
  pt_vf r = pt_fma(n, pt_splat_f(-0x1.7f7d1cp-20f), pt_fma(n, pt_splat_f(-0x1.62e4p-1f), x));
  pt_vf p = pt_horner(pt_splat_f(0x1.6a2352p-10f), r, 0x1.123a6cp-7f);
  p = pt_horner(pt_horner(pt_horner(p, r, 0x1.5558f4p-5f), r, 0x1.55549p-3f), r, 0x1.fffffcp-2f);
  p = pt_horner(pt_horner(p, r, 1), r, 1);
#ifdef PT_AVX512
  unsigned short is_kept;
  __asm__("vcmpnltps %2, %1, %0" : "=k"(is_kept) : "v"(given), "v"(least));
  __asm__("vscalefps %1, %0, %0%{%2%}%{z%}" : "+v"(p) : "v"(n), "Yk"(is_kept));
  return p;
#else
  pt_vu whole = (pt_vu)shifted, half = whole >> 1; /* in two factors, since 2^n may be no normal number */
  p = p * (pt_vf)((half + 127) << 23) * (pt_vf)((whole - half + 127) << 23);
  return (pt_vf)((pt_vi)p & ~(given < least));
#endif
}

/* Integers. They wrap, and a division by zero gives 0. */

pt_vi pt_div_i(pt_vi, pt_vi);
pt_vu pt_div_u(pt_vu, pt_vu);
void pt_divide_wide(pt_vl *a, const pt_vl *b, int is_signed);

PT_INLINE pt_vl pt_div_l(pt_vl a, pt_vl b) { return pt_divide_wide(&a, &b, 1), a; }
PT_INLINE pt_vul pt_div_ul(pt_vul a, pt_vul b) { return pt_divide_wide((pt_vl *)&a, (pt_vl *)&b, 0), a; }

#define PT_INTEGER_FUNCTIONS(k, T, U, bits) \
  PT_INLINE T pt_blend_##k(T mask, T a, T b) { return (mask & a) | (~mask & b); } \
  PT_INLINE T pt_select_##k(pt_vi mask, T a, T b) { return pt_blend_##k(pt_convert(mask, T), a, b); } \
  PT_INLINE T pt_add_##k(T a, T b) { return (T)((U)a + (U)b); } \
  PT_INLINE T pt_sub_##k(T a, T b) { return (T)((U)a - (U)b); } \
  PT_INLINE T pt_mul_##k(T a, T b) { return (T)((U)a * (U)b); } \
  PT_INLINE T pt_neg_##k(T x) { return (T) - (U)x; } \
  PT_INLINE T pt_abs_##k(T x) { return pt_blend_##k((T)(x < 0), pt_neg_##k(x), x); } \
  PT_INLINE T pt_max_##k(T a, T b) { return pt_blend_##k((T)(a > b), a, b); } \
  PT_INLINE T pt_min_##k(T a, T b) { return pt_blend_##k((T)(a < b), a, b); } \
  PT_INLINE T pt_and_##k(T a, T b) { return a & b; } \
  PT_INLINE T pt_or_##k(T a, T b) { return a | b; } \
  PT_INLINE T pt_xor_##k(T a, T b) { return a ^ b; } \
  PT_INLINE T pt_not_##k(T x) { return ~x; } \
  PT_INLINE T pt_shl_##k(T a, T b) { return (T)((U)b < bits) & (T)((U)a << ((U)b & (bits - 1))); } \
  PT_INLINE T pt_shr_##k(T a, T b) { return pt_blend_##k((T)((U)b < bits), a >> (b & (bits - 1)), (T)(a < 0)); } \
  PT_INLINE T pt_mod_##k(T a, T b) { return (T)(b != 0) & pt_sub_##k(a, pt_mul_##k(pt_div_##k(a, b), b)); } \
  PT_INLINE T pt_rem_##k(T a, T b) { \
    T rest = pt_mod_##k(a, b); \
    return pt_add_##k(rest, b & (T)((rest != 0) & ((rest ^ b) < 0))); \
  }
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wtype-limits"
PT_INTEGER_FUNCTIONS(i, pt_vi, pt_vu, 32)
PT_INTEGER_FUNCTIONS(u, pt_vu, pt_vu, 32)
PT_INTEGER_FUNCTIONS(l, pt_vl, pt_vul, 64)
PT_INTEGER_FUNCTIONS(ul, pt_vul, pt_vul, 64)
#pragma GCC diagnostic pop

PT_INLINE pt_vl pt_splat_l(pt_int x) { return (pt_vl){PT_EACH_LANE(PT_LANE_VALUE, x)}; }
PT_INLINE pt_vi pt_sign_extend(pt_vi x, int bits) { return (pt_vi)((pt_vu)x << (32 - bits)) >> (32 - bits); }

void pt_copy_elements(char *to, pt_int to_stride, const char *from, pt_int from_stride, int size, pt_int count);

PT_INLINE pt_vl pt_gather_wide(const char *from, pt_int stride, int count) {
  pt_vl x = {0};
  if (stride == 8 && count == PT_LANES) __builtin_memcpy(&x, from, sizeof x);
  else pt_copy_elements((char *)&x, 8, from, stride, 8, count);
  return x;
}
PT_INLINE void pt_spread_wide(char *to, pt_int stride, pt_vl x, int count) {
  if (stride == 8 && count == PT_LANES) __builtin_memcpy(to, &x, sizeof x);
  else pt_copy_elements(to, stride, (const char *)&x, 8, 8, count);
}

/* Leaves the combination of all lanes in lane 0. */
#define PT_FOLD_STEP(s, x, combine) x = combine(x, PT_SHUFFLE(x, x, PT_PARTNER, s));
#define PT_FOLD(x, combine) PT_EACH_BIT(PT_FOLD_STEP, x, combine)
#define PT_FOLD_WIDE(x, combine) \
  for (int lane = 1; lane < PT_LANES; lane++) x[0] = combine(x, (__typeof__(x))pt_splat_l((pt_int)x[lane]))[0];

/* Conversions */

PT_INLINE pt_vf pt_from_bf16(pt_vi bits) { return (pt_vf)((pt_vu)bits << 16); }

PT_INLINE pt_vi pt_high_half(pt_vf x, pt_vu carry) {
  return (pt_vi)(pt_select_u(x != x, (pt_vu)x | 0x400000, (pt_vu)x + carry) >> 16);
}
PT_INLINE pt_vi pt_to_bf16_rint(pt_vf x) { return pt_high_half(x, ((pt_vu)x >> 16 & 1) + 0x7FFF); }
PT_INLINE pt_vi pt_to_bf16_round(pt_vf x) { return pt_high_half(x, (pt_vu)pt_splat_i(0x8000)); }
PT_INLINE pt_vi pt_to_bf16_trunc(pt_vf x) { return pt_high_half(x, (pt_vu){0}); }

/* The last bit lifts a tie just above the middle, and moves nothing else across it. */
PT_INLINE pt_vh pt_to_fp16_round(pt_vf x) {
  return pt_to_fp16_rint((pt_vf)((pt_vi)x | (1 & (pt_abs_f(x) < __builtin_inff()))));
}

PT_INLINE pt_vf pt_whole_round(pt_vf x) {
  pt_vf whole = pt_whole_trunc(x);
  return pt_select_f(pt_abs_f(x - whole) >= 0.5f, whole + pt_with_sign(pt_splat_f(1), x), whole);
}
PT_INLINE pt_vf pt_whole_odd(pt_vf x) {
  pt_vf whole = pt_whole_trunc(x);
  pt_vi is_even = pt_whole_trunc(whole * 0.5f) * 2.0f == whole;
  return pt_select_f((whole != x) & is_even, whole + pt_with_sign(pt_splat_f(1), x), whole);
}

/* These truncate and saturate, and NaN gives 0. */
PT_INLINE pt_vi pt_saturate_i(pt_vf x) {
#ifdef PT_AVX
  pt_vi whole; /* the least integer for all that is out of range, whose complement is the greatest */
  __asm__("vcvttps2dq %1, %0" : "=" PT_REGISTER(whole) : PT_REGISTER(x));
  return (x == x) & (whole ^ (x >= 0x1p31f));
#else
  pt_vf inside = pt_lesser(pt_greater(x, pt_splat_f(-0x1p31f)), pt_splat_f(0x1.fffffep30f));
  return (x == x) & pt_select_i(x >= 0x1p31f, pt_splat_i(0x7FFFFFFF), pt_convert(inside, pt_vi));
#endif
}
void pt_saturate_lanes(pt_vl *, pt_vf, int bits, int is_signed);
PT_INLINE pt_vl pt_saturate_l(pt_vf x, int bits, int is_signed) {
  pt_vl whole;
  return pt_saturate_lanes(&whole, x, bits, is_signed), whole;
}

pt_vf pt_round_integers(const pt_vl *, int is_signed, pt_mode);
__attribute__((cold)) pt_vf pt_round_large(pt_vi, pt_mode);
PT_INLINE pt_vf pt_float_of_l(pt_vl x, int is_signed, pt_mode mode) { return pt_round_integers(&x, is_signed, mode); }
PT_INLINE pt_vf pt_float_of_i(pt_vi x, pt_mode mode) {
  return pt_unlikely(pt_any((pt_vu)x + (1 << 24) > 2 << 24)) ? pt_round_large(x, mode) : pt_convert(x, pt_vf);
}

#endif
