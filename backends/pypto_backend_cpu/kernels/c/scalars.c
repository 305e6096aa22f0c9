/* The longer parts of pt_scalars.h. */
#include "pt_formats.h"

void pt_fault(pt_strand *strand, int site, int what, const pt_int *numbers, int count) {
  strand->services->fault(strand, site, what, numbers, count);
}

static float power_of_two(int exponent) { return (pt_single){.bits = (unsigned)(exponent + 127) << 23}.number; }

float pt_decode_narrow(unsigned bits, pt_format format) {
  if (format == PT_FP8E8M0) return bits == 255 ? __builtin_nanf("") : bits ? power_of_two((int)bits - 127) : 0x1p-127f;
  const pt_layout layout = pt_layout_of(format);
  unsigned code = bits & (layout.sign - 1), exponent = code >> layout.mantissa;
  unsigned fraction = code - (exponent << layout.mantissa);
  float magnitude;
  if (code > layout.largest)
    magnitude = code == layout.overflow && code != layout.nan ? __builtin_inff() : __builtin_nanf("");
  else if (exponent)
    magnitude = (float)(fraction | 1u << layout.mantissa) * power_of_two((int)exponent - layout.bias - layout.mantissa);
  else
    magnitude = (float)fraction * power_of_two(1 - layout.bias - layout.mantissa);
  return bits >= layout.sign ? -magnitude : magnitude;
}

static unsigned shift_to_even(unsigned x, int places) {
  return (x + (1u << (places - 1)) - 1 + (x >> places & 1)) >> places;
}

unsigned pt_encode_narrow(float x, pt_format format) {
  unsigned bits = (pt_single){.number = x}.bits, magnitude = bits & 0x7FFFFFFF;
  if (format == PT_BF16) return x != x ? bits >> 16 | 0x40 : shift_to_even(bits, 16);
  if (format == PT_FP8E8M0) {
    if (!(x > 0) || magnitude >= 0x7F800000) return 255;
    return magnitude < 0x800000 ? magnitude >= 0x600000 : (magnitude + 0x400000) >> 23;
  }
  const pt_layout layout = pt_layout_of(format);
  unsigned sign = bits >> 31 ? layout.sign : 0, code;
  if (x != x) return sign ^ layout.nan;
  if (__builtin_fabsf(x) < power_of_two(1 - layout.bias))
    code = (unsigned)__builtin_rintf(__builtin_fabsf(x) * power_of_two(layout.bias - 1 + layout.mantissa));
  else
    code = shift_to_even(magnitude - ((unsigned)(127 - layout.bias) << 23), 23 - layout.mantissa);
  return sign | (code > layout.largest ? layout.overflow : code);
}

float pt_integer_to_float(pt_int x, int is_signed, pt_mode mode) {
  int negative = is_signed && x < 0;
  pt_uint magnitude = negative ? -(pt_uint)x : (pt_uint)x;
  int places = magnitude >> 24 ? 40 - __builtin_clzll(magnitude) : 0;
  pt_uint kept = magnitude >> places, rest = magnitude - (kept << places), half = (pt_uint)1 << places >> 1;
  if (rest) {
    switch (mode) {
    case PT_RINT: kept += rest > half || (rest == half && kept & 1); break;
    case PT_ROUND: kept += rest >= half; break;
    case PT_FLOOR: kept += negative; break;
    case PT_CEIL: kept += !negative; break;
    case PT_TRUNC: break;
    case PT_ODD: kept |= 1; break;
    }
  }
  float rounded = (float)(int)kept * power_of_two(places);
  return negative ? -rounded : rounded;
}

/* Rounding to odd first keeps the second rounding right. */
float pt_narrow_integer(pt_int x, pt_format format) {
  return pt_narrow_float(pt_integer_to_float(x, 1, PT_ODD), format);
}

pt_int pt_saturate(float x, int bits, int is_signed) {
  pt_uint high = ~(pt_uint)0 >> (64 - bits + is_signed);
  float limit = power_of_two(bits - is_signed);
  if (x >= limit) return (pt_int)high;
  if (x > 0) return (pt_int)(pt_uint)x;
  if (!is_signed || x != x) return 0;
  return x <= -limit ? (pt_int)~high : (pt_int)x;
}

/* From the last axis on, each new axis is cut from a run of old axes that follow each other in memory. */
static int find_strides(const pt_tensor *view, const pt_int *shape, int rank, pt_int *strides) {
  pt_int left = 1, stride = view->itemsize;
  int old = view->rank - 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    for (; left % shape[axis]; old--) {
      if (view->shape[old] == 1) continue;
      if (left == 1) stride = view->stride[old];
      else if (view->stride[old] != left * stride) return 0;
      left *= view->shape[old];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return 1;
}

int pt_view_shape(pt_tensor *view, const pt_int *shape, int rank, int any_last_stride) {
  pt_int old_size = 1, new_size = 1, strides[PT_MAX_RANK] = {0};
  for (int axis = 0; axis < view->rank; axis++) old_size *= view->shape[axis];
  for (int axis = 0; axis < rank; axis++)
    if (shape[axis] < 0 || __builtin_mul_overflow(new_size, shape[axis], &new_size)) return 0;
  if (old_size != new_size) return 0;
  if (new_size && !find_strides(view, shape, rank, strides)) return 0;
  if (new_size && !any_last_stride && strides[rank - 1] != view->itemsize) return 0;
  view->rank = rank;
  for (int axis = 0; axis < PT_MAX_RANK; axis++) {
    view->shape[axis] = axis < rank ? shape[axis] : 0;
    view->stride[axis] = strides[axis];
  }
  return 1;
}
