/* The parts of pt_simd.h and pt_lanes.h that are long or seldom used. */
#include "pt_lanes.h"

#define EACH_LANE for (int lane = 0; lane < PT_LANES; lane++)

PT_VECTOR(doubles, double);

pt_vi pt_gather(const char *from, pt_int stride, int size, int count) {
#ifdef PT_AVX512
  if (stride == 4 && size == 4) return pt_load4_part(from, count);
#endif
  pt_vi x = {0};
  pt_copy_elements((char *)&x, 4, from, stride, size, count);
  return x;
}

void pt_spread(char *to, pt_int stride, int size, pt_vi x, int count) {
#ifdef PT_AVX512
  if (stride == 4 && size == 4) return pt_store4_part(to, x, count);
#endif
  pt_copy_elements(to, stride, (const char *)&x, 4, size, count);
}

pt_vf pt_mod_f(pt_vf a, pt_vf b) {
  EACH_LANE a[lane] = __builtin_fmodf(a[lane], b[lane]);
  return a;
}

pt_vf pt_rem_f(pt_vf a, pt_vf b) {
  pt_vf rest = pt_mod_f(a, b);
  return pt_select_f((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest);
}

/* x = 2^n (1 + f), with 1 + f near 1. With s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - s (f - 2s²/3 - 2s⁴/5 ...). */
pt_vf pt_log_f(pt_vf x) {
  const int root_half = 0x3F3504F3;
  pt_vi tiny = x < 0x1p-126f;
  pt_vi offset = pt_sub_i((pt_vi)pt_select_f(tiny, x * 0x1p24f, x), pt_splat_i(root_half));
  pt_vf n = pt_convert((offset >> 23) - (tiny & 24), pt_vf);
  pt_vf f = (pt_vf)((offset & 0x7FFFFF) + root_half) - 1.0f, s = f / (f + 2.0f), z = s * s;
  pt_vf series = z * pt_horner(pt_horner(pt_horner(pt_splat_f(2.0f / 9), z, 2.0f / 7), z, 2.0f / 5), z, 2.0f / 3);
  pt_vf small = pt_fma(s, series - f, n * 0x1.7f7d1cp-20f);
  pt_vf log = pt_fma(n, pt_splat_f(0x1.62e4p-1f), f + small);
  pt_vf special =
      pt_select_f(x == 0, pt_splat_f(-__builtin_inff()), pt_select_f(x < 0, pt_splat_f(__builtin_nanf("")), x));
  return pt_select_f((x > 0) & (x < __builtin_inff()), log, special);
}

/* sin(x + quarters * pi/2), with whole half turns taken off in FP64. That is exact enough up to 2^19. */
static pt_vf turned_sine(pt_vf x, int quarters) {
  if (pt_any(~(pt_abs_f(x) < 0x1p19f))) {
    EACH_LANE x[lane] = (float)(quarters ? __builtin_cos(x[lane]) : __builtin_sin(x[lane]));
    return x;
  }
  pt_vf halves = pt_whole_rint(x * 0x1.45f306p-2f + 0.5f * (float)quarters) + 0.0f;
  doubles n = pt_convert(2.0f * halves - (float)quarters, doubles);
  doubles r = pt_convert(x, doubles) - n * 0x1.921fb544p0 - n * 0x1.0b4611a626331p-34, z = r * r, zz = z * z;
  doubles high = 1.0 / 362880 - z * (1.0 / 39916800) + zz * (1.0 / 6227020800);
  doubles sine = r * (1 - z * (1.0 / 6) + zz * (1.0 / 120 - z * (1.0 / 5040) + zz * high));
  return (pt_vf)((pt_vu)pt_convert(sine, pt_vf) ^ (pt_vu)pt_convert(halves, pt_vi) << 31);
}

pt_vf pt_sin_f(pt_vf x) { return turned_sine(x, 0); }
pt_vf pt_cos_f(pt_vf x) { return turned_sine(x, 1); }

/* FP64 holds a quotient of 32-bit integers closely enough to truncate it right. */
pt_vi pt_div_i(pt_vi a, pt_vi b) {
  pt_vi plain = (b != 0) & (b != -1);
  doubles quotient = pt_convert(a, doubles) / pt_convert(pt_select_i(plain, b, pt_splat_i(1)), doubles);
  return pt_select_i(plain, pt_convert(quotient, pt_vi), pt_mul_i(a, b));
}

pt_vu pt_div_u(pt_vu a, pt_vu b) {
  EACH_LANE a[lane] = b[lane] ? a[lane] / b[lane] : 0;
  return a;
}

void pt_divide_wide(pt_vl *a, const pt_vl *b, int is_signed) {
  EACH_LANE {
    pt_int x = (*a)[lane], y = (*b)[lane];
    (*a)[lane] = is_signed || !y ? pt_int_floordiv(x, y) : (pt_int)((pt_uint)x / (pt_uint)y);
  }
}

pt_vf pt_decode_lanes(pt_vi bits, pt_format format) {
  pt_vf x;
  EACH_LANE x[lane] = pt_decode_narrow((unsigned)bits[lane], format);
  return x;
}

static pt_vf to_whole(pt_vf x, pt_mode mode) {
  switch (mode) {
  case PT_ROUND: return pt_whole_round(x);
  case PT_FLOOR: return pt_whole_floor(x);
  case PT_CEIL: return pt_whole_ceil(x);
  case PT_ODD: return pt_whole_odd(x);
  default: return pt_whole_trunc(x);
  }
}

static pt_vf power_of_two(pt_vi exponent) { return (pt_vf)((exponent + 127) << 23); }

/* In two factors, each of which is a normal number. */
static pt_vf scaled(pt_vf x, pt_vi exponent) {
  return x * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

/* The neighbour in a narrow format that a mode picks. One that rounds toward zero never overflows. */
static pt_vf round_to(pt_vf x, pt_format format, pt_mode mode) {
  pt_layout layout = format == PT_BF16      ? (pt_layout){.mantissa = 7, .bias = 127, .limit = 0x1.fep127f}
                     : format == PT_FP8E8M0 ? (pt_layout){.mantissa = 0, .bias = 128, .limit = 0x1p127f}
                                            : pt_layout_of(format);
  pt_vi exponent = ((pt_vi)pt_abs_f(x) >> 23) - 127;
  pt_vi step = pt_max_i(exponent, pt_splat_i(1 - layout.bias)) - layout.mantissa;
  pt_vf rounded = scaled(to_whole(scaled(x, -step), mode), step);
  if (mode != PT_ROUND && mode != PT_CEIL) rounded = pt_lesser(rounded, pt_splat_f(layout.limit));
  if (mode != PT_ROUND && mode != PT_FLOOR) rounded = pt_greater(rounded, pt_splat_f(-layout.limit));
  return pt_select_f(exponent < 128, rounded, x);
}

pt_vi pt_encode_lanes(pt_vf x, pt_format format, pt_mode mode) {
  if (mode != PT_RINT) x = round_to(x, format, mode);
  if (format == PT_BF16) return pt_to_bf16_rint(x);
  pt_vi bits;
  EACH_LANE bits[lane] = (int)pt_encode_narrow(x[lane], format);
  return bits;
}

void pt_saturate_lanes(pt_vl *whole, pt_vf x, int bits, int is_signed) {
  EACH_LANE (*whole)[lane] = pt_saturate(x[lane], bits, is_signed);
}

pt_vf pt_round_integers(const pt_vl *whole, int is_signed, pt_mode mode) {
  pt_vf x;
  EACH_LANE x[lane] = pt_integer_to_float((*whole)[lane], is_signed, mode);
  return x;
}

pt_vf pt_round_large(pt_vi x, pt_mode mode) { return pt_float_of_l(pt_convert(x, pt_vl), 1, mode); }
