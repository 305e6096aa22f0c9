/* Scalars, single elements and views: what kernels and orchestration share. Nothing here has undefined behaviour. */
#ifndef PT_SCALARS_H
#define PT_SCALARS_H

#include "kernel.h"

typedef __UINT64_TYPE__ pt_uint;

#define PT_INLINE static inline __attribute__((always_inline, unused))
#ifdef __clang__
#define PT_UNOPTIMISED __attribute__((optnone, noinline))
#else
#define PT_UNOPTIMISED __attribute__((optimize("O0")))
#endif
#define pt_unlikely(x) __builtin_expect(!!(x), 0)

__attribute__((cold)) void pt_fault(pt_strand *, int site, int what, const pt_int *numbers, int count);

/* For our own C. A program's scalar ops come from the scalar table, in Python. */
PT_INLINE pt_int pt_int_min(pt_int a, pt_int b) { return a < b ? a : b; }
PT_INLINE pt_int pt_int_max(pt_int a, pt_int b) { return a > b ? a : b; }
PT_INLINE pt_int pt_int_floordiv(pt_int a, pt_int b) { return b == -1 ? (pt_int)-(pt_uint)a : b ? a / b : 0; }
PT_INLINE pt_int pt_int_shr(pt_int a, pt_int b) { return a >> ((pt_uint)b < 64 ? b : 63); }

PT_INLINE int pt_before(pt_int index, pt_int stop, pt_int step) { return step > 0 ? index < stop : index > stop; }
PT_INLINE pt_int pt_advance(pt_int index, pt_int stop, pt_int step) {
  return __builtin_add_overflow(index, step, &index) ? stop : index;
}

/* Conversions. The formats and the modes are named as in Python. */
typedef enum { PT_FP32, PT_BF16, PT_FP16, PT_FP8E4M3FN, PT_FP8E5M2, PT_FP4, PT_FP8E8M0 } pt_format;
typedef enum { PT_RINT, PT_ROUND, PT_FLOOR, PT_CEIL, PT_TRUNC, PT_ODD } pt_mode;

__attribute__((const)) float pt_decode_narrow(unsigned bits, pt_format);
__attribute__((const)) unsigned pt_encode_narrow(float, pt_format); /* ties go to even */
__attribute__((const)) float pt_narrow_integer(pt_int, pt_format);
__attribute__((const)) pt_int pt_saturate(float, int bits, int is_signed); /* truncates; NaN gives 0 */

typedef union {
  unsigned bits;
  float number;
} pt_single;

PT_INLINE float pt_decode(pt_int bits, pt_format format) {
  if (format > PT_BF16) return pt_decode_narrow((unsigned)bits, format);
  return (pt_single){.bits = (unsigned)bits << (format == PT_BF16 ? 16 : 0)}.number;
}
PT_INLINE pt_int pt_encode(float x, pt_format format) {
  return format == PT_FP32 ? (pt_single){.number = x}.bits : pt_encode_narrow(x, format);
}
PT_INLINE float pt_narrow_float(float x, pt_format format) { return pt_decode(pt_encode(x, format), format); }
PT_INLINE pt_int pt_signed_low(pt_int x, int bits) { return (pt_int)((pt_uint)x << (64 - bits)) >> (64 - bits); }
PT_INLINE pt_int pt_unsigned_low(pt_int x, int bits) { return x & (((pt_int)1 << bits) - 1); }

/* Elements need not be aligned. Every supported CPU is little-endian. */
PT_INLINE pt_int pt_read(const char *from, int size) {
  pt_int bits = 0;
  __builtin_memcpy(&bits, from, size);
  return bits;
}
PT_INLINE void pt_write(char *to, int size, pt_int bits) { __builtin_memcpy(to, &bits, size); }

PT_INLINE int pt_outside(pt_int index, pt_int size) { return (pt_uint)index >= (pt_uint)size; }

PT_INLINE void pt_trim(pt_tensor *view, int axis, pt_int start, pt_int count) {
  if (pt_outside(start, view->shape[axis]) || count <= 0) {
    view->shape[axis] = 0;
  } else {
    view->data += start * view->stride[axis];
    view->shape[axis] = pt_int_min(count, view->shape[axis] - start);
  }
}

/* Gives 0, and leaves the view alone, when no strides describe the new shape. */
int pt_view_shape(pt_tensor *view, const pt_int *shape, int rank, int any_last_stride);

#endif
