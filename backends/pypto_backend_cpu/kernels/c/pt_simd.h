/* Vectors of 32-bit lanes, and the few operations on them that differ between CPUs.

   Instructions are named in assembly, which gcc and clang spell alike; their intrinsics headers take longer to
   parse than a small kernel takes to compile. A function ending in `_part` touches only the first `count` lanes'
   memory, and loads zeros into the others. */
#ifndef PT_SIMD_H
#define PT_SIMD_H

#include "pt_formats.h"

#pragma GCC diagnostic ignored "-Wpsabi" /* vectors of 64-bit lanes are wider than a register */

#if defined __AVX512F__ && defined __AVX512BW__ && defined __AVX512VL__ && defined __AVX512DQ__
#define PT_AVX512 1
#define PT_LANES 16
#define PT_EACH_LANE(f, x) \
  f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x), \
  f(8, x), f(9, x), f(10, x), f(11, x), f(12, x), f(13, x), f(14, x), f(15, x)
#elif defined __AVX2__ && defined __FMA__ && defined __F16C__
#define PT_AVX2 1
#define PT_LANES 8
#define PT_EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#else
#define PT_LANES 4
#define PT_EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x)
#endif

#if defined PT_AVX512 || defined PT_AVX2
#define PT_AVX 1
#endif
#ifdef PT_AVX512
#define PT_REGISTER "v"
#else
#define PT_REGISTER "x"
#endif
#ifdef __clang__ /* given the choice, clang always goes through memory */
#define PT_SOURCE PT_REGISTER
#else
#define PT_SOURCE PT_REGISTER "m"
#endif

#define PT_VECTOR(name, element) typedef element name __attribute__((vector_size(PT_LANES * sizeof(element))))
PT_VECTOR(pt_vf, float);
PT_VECTOR(pt_vi, int);
PT_VECTOR(pt_vu, unsigned);
PT_VECTOR(pt_vl, pt_int);
PT_VECTOR(pt_vul, pt_uint);
PT_VECTOR(pt_halves, unsigned short);
PT_VECTOR(pt_bytes, unsigned char);

#define PT_LANE_NUMBER(lane, x) lane
#define PT_LANE_VALUE(lane, x) x
#define PT_IOTA ((pt_vi){PT_EACH_LANE(PT_LANE_NUMBER, )})
#define pt_convert __builtin_convertvector
#define PT_MEMORY(address, bytes) (*(char(*)[bytes])(address))

/* Lane n of the result is lane `place(n, x)` of `a` followed by `b`. */
#ifdef __clang__
#define PT_SHUFFLE(a, b, place, x) __builtin_shufflevector(a, b, PT_EACH_LANE(place, x))
#else
#define PT_SHUFFLE(a, b, place, x) __builtin_shuffle(a, b, (pt_vi){PT_EACH_LANE(place, x)})
#endif

PT_INLINE pt_vf pt_splat_f(float x) { return (pt_vf){PT_EACH_LANE(PT_LANE_VALUE, x)}; }
PT_INLINE pt_vi pt_splat_i(int x) { return (pt_vi){PT_EACH_LANE(PT_LANE_VALUE, x)}; }
PT_INLINE int pt_lanes_left(pt_int left) { return left < PT_LANES ? (int)left : PT_LANES; }

/* Memory. The number is the bytes of one element; narrow ones are zero-extended and truncated. */

typedef pt_vi pt_unaligned __attribute__((aligned(1), may_alias));
PT_INLINE pt_vi pt_load4(const char *from) { return *(const pt_unaligned *)from; }
PT_INLINE void pt_store4(char *to, pt_vi x) { *(pt_unaligned *)to = x; }

#define PT_LINE 64 /* bytes of a cache line */

/* For a loop whose body is so short that counting and branching would take much of its time. */
#define PT_BY_FOURS _Pragma("GCC unroll 4")

/* The address need not be in any object. */
PT_INLINE void pt_prefetch(const char *base, pt_int offset) {
  __builtin_prefetch((const void *)((__UINTPTR_TYPE__)base + (__UINTPTR_TYPE__)offset), 0, 2);
}

pt_vi pt_gather(const char *from, pt_int stride, int size, int count);
void pt_spread(char *to, pt_int stride, int size, pt_vi x, int count);

#ifdef PT_AVX
#define PT_WIDENING_LOAD(size, instruction) \
  PT_INLINE pt_vi pt_load##size(const char *from) { \
    pt_vi x; \
    __asm__(instruction " %1, %0" : "=" PT_REGISTER(x) : "m"(PT_MEMORY(from, size * PT_LANES))); \
    return x; \
  }
PT_WIDENING_LOAD(1, "vpmovzxbd")
PT_WIDENING_LOAD(2, "vpmovzxwd")
#else
#define PT_WIDENING_LOAD(size, narrow, widened) \
  PT_INLINE pt_vi pt_load##size(const char *from) { \
    narrow x; \
    __builtin_memcpy(&x, from, sizeof x); \
    return pt_convert(widened, pt_vi); \
  }
PT_WIDENING_LOAD(1, pt_bytes, pt_convert(x, pt_halves))
PT_WIDENING_LOAD(2, pt_halves, x)
#endif

PT_INLINE pt_halves pt_low_halves(pt_vi x) {
#ifdef PT_AVX512
  pt_halves halves;
  __asm__("vpmovdw %1, %0" : "=v"(halves) : "v"(x));
  return halves;
#else
  return pt_convert(x, pt_halves);
#endif
}
PT_INLINE void pt_store2(char *to, pt_vi x) {
  pt_halves halves = pt_low_halves(x);
  __builtin_memcpy(to, &halves, sizeof halves);
}
PT_INLINE void pt_store1(char *to, pt_vi x) {
  pt_bytes bytes;
#ifdef PT_AVX512
  __asm__("vpmovdb %1, %0" : "=v"(bytes) : "v"(x));
#else
  bytes = pt_convert(pt_low_halves(x), pt_bytes);
#endif
  __builtin_memcpy(to, &bytes, sizeof bytes);
}

/* Stores that go past the cache. The address must be aligned to the bytes stored. */
#ifdef PT_AVX
#define PT_BYPASS(name, type, lanes) \
  PT_INLINE void name(char *to, type x) { \
    __asm__("vmovntdq %1, %0" : "=m"(PT_MEMORY(to, sizeof(lanes))) : PT_REGISTER(lanes)); \
  }
PT_INLINE void pt_await_bypasses(void) { __asm__ volatile("sfence" ::: "memory"); }
#else
#define PT_BYPASS(name, type, lanes) \
  PT_INLINE void name(char *to, type x) { \
    const __typeof__(lanes) stored = lanes; \
    __builtin_memcpy(to, &stored, sizeof stored); \
  }
PT_INLINE void pt_await_bypasses(void) {}
#endif
PT_BYPASS(pt_bypass2, pt_vi, pt_low_halves(x))
PT_BYPASS(pt_bypass4, pt_vi, x)
PT_BYPASS(pt_bypass_h, pt_halves, x)

#ifdef PT_AVX512
PT_INLINE unsigned short pt_first_lanes(int count) { return (unsigned short)((1u << count) - 1); }
#define PT_PARTS(size, load, store) \
  PT_INLINE pt_vi pt_load##size##_part(const char *from, int count) { \
    pt_vi x; \
    __asm__(load " %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(PT_MEMORY(from, size * 16)), "Yk"(pt_first_lanes(count))); \
    return x; \
  } \
  PT_INLINE void pt_store##size##_part(char *to, pt_vi x, int count) { \
    __asm__(store " %1, %0%{%2%}" : "+m"(PT_MEMORY(to, size * 16)) : "v"(x), "Yk"(pt_first_lanes(count))); \
  }
#else
#define PT_PARTS(size, load, store) \
  PT_INLINE pt_vi pt_load##size##_part(const char *from, int count) { \
    return pt_unlikely(count < PT_LANES) ? pt_gather(from, size, size, count) : pt_load##size(from); \
  } \
  PT_INLINE void pt_store##size##_part(char *to, pt_vi x, int count) { \
    if (pt_unlikely(count < PT_LANES)) pt_spread(to, size, size, x, count); \
    else pt_store##size(to, x); \
  }
#endif
PT_PARTS(1, "vpmovzxbd", "vpmovdb")
PT_PARTS(2, "vpmovzxwd", "vpmovdw")
PT_PARTS(4, "vmovdqu32", "vmovdqu32")

/* FP16 stays packed in registers, since that is what the instructions which convert it take and give. */
typedef pt_halves pt_vh;
PT_INLINE pt_vh pt_load_h(const char *from) {
  pt_vh x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}
PT_INLINE void pt_store_h(char *to, pt_vh x) { __builtin_memcpy(to, &x, sizeof x); }
PT_INLINE pt_vh pt_load_h_part(const char *from, int count) {
  return pt_unlikely(count < PT_LANES) ? pt_low_halves(pt_load2_part(from, count)) : pt_load_h(from);
}
PT_INLINE void pt_store_h_part(char *to, pt_vh x, int count) {
  if (pt_unlikely(count < PT_LANES)) pt_store2_part(to, pt_convert(x, pt_vi), count);
  else pt_store_h(to, x);
}
PT_INLINE pt_vh pt_select_h(pt_vi mask, pt_vh a, pt_vh b) {
  const pt_vh taken = pt_low_halves(mask);
  return (taken & a) | (~taken & b);
}

/* Arithmetic. A mask has all bits set in the lanes where it holds. */

PT_INLINE pt_vf pt_select_f(pt_vi mask, pt_vf a, pt_vf b) { return (pt_vf)((mask & (pt_vi)a) | (~mask & (pt_vi)b)); }
PT_INLINE pt_vf pt_abs_f(pt_vf x) { return (pt_vf)((pt_vi)x & 0x7FFFFFFF); }
PT_INLINE pt_vf pt_with_sign(pt_vf magnitude, pt_vf x) { return (pt_vf)((pt_vi)magnitude | ((pt_vi)x & ~0x7FFFFFFF)); }

PT_INLINE int pt_any(pt_vi mask) {
  int any = 0;
#ifdef PT_AVX512
  unsigned short bits;
  __asm__("vpmovd2m %1, %0" : "=k"(bits) : "v"(mask));
  any = bits;
#elif defined PT_AVX2
  __asm__("vmovmskps %1, %0" : "=r"(any) : "x"(mask));
#else
  for (int lane = 0; lane < PT_LANES; lane++) any |= mask[lane];
#endif
  return any != 0;
}

/* a * b + c, rounded once where the CPU can. Only results that may vary between CPUs use it. */
PT_INLINE pt_vf pt_fma(pt_vf a, pt_vf b, pt_vf c) {
#if defined __clang__
#pragma clang fp contract(on)
  return a * b + c;
#elif defined PT_AVX512
  return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#elif defined PT_AVX2
  return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined __aarch64__
  __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
  return c;
#else
  return a * b + c;
#endif
}

PT_INLINE pt_vf pt_sqrt_f(pt_vf x) {
#ifdef PT_AVX
  __asm__("vsqrtps %0, %0" : "+" PT_REGISTER(x));
#elif defined __x86_64__
  __asm__("sqrtps %0, %0" : "+x"(x));
#elif defined __aarch64__
  __asm__("fsqrt %0.4s, %0.4s" : "+w"(x));
#else
  for (int lane = 0; lane < PT_LANES; lane++) x[lane] = __builtin_sqrtf(x[lane]);
#endif
  return x;
}

/* `a > b ? a : b` and `a < b ? a : b`: `b` when they are equal or either is NaN. */
#ifdef PT_AVX
#define PT_PICK(name, comparison, instruction) \
  PT_INLINE pt_vf name(pt_vf a, pt_vf b) { \
    pt_vf x; \
    __asm__(instruction " %2, %1, %0" : "=" PT_REGISTER(x) : PT_REGISTER(a), PT_SOURCE(b)); \
    return x; \
  }
#else
#define PT_PICK(name, comparison, instruction) \
  PT_INLINE pt_vf name(pt_vf a, pt_vf b) { return pt_select_f(a comparison b, a, b); }
#endif
PT_PICK(pt_greater, >, "vmaxps")
PT_PICK(pt_lesser, <, "vminps")

/* To a whole number. */
#ifdef PT_AVX512
#define PT_TO_WHOLE(mode, code, arm, fix) \
  PT_INLINE pt_vf pt_whole_##mode(pt_vf x) { __asm__("vrndscaleps $" #code ", %0, %0" : "+v"(x)); return x; }
#elif defined PT_AVX2
#define PT_TO_WHOLE(mode, code, arm, fix) \
  PT_INLINE pt_vf pt_whole_##mode(pt_vf x) { __asm__("vroundps $" #code ", %0, %0" : "+x"(x)); return x; }
#elif defined __aarch64__
#define PT_TO_WHOLE(mode, code, arm, fix) \
  PT_INLINE pt_vf pt_whole_##mode(pt_vf x) { __asm__(arm " %0.4s, %0.4s" : "+w"(x)); return x; }
#else
#define PT_TO_WHOLE(mode, code, arm, fix) \
  PT_INLINE pt_vf pt_whole_##mode(pt_vf x) { \
    pt_vf near = pt_select_f(pt_abs_f(x) < 0x1p23f, pt_with_sign(pt_abs_f(x) + 0x1p23f - 0x1p23f, x), x); \
    return pt_with_sign(pt_abs_f(fix), x); \
  }
#endif
PT_TO_WHOLE(rint, 8, "frintn", near)
PT_TO_WHOLE(floor, 9, "frintm", pt_select_f(near > x, near - 1.0f, near))
PT_TO_WHOLE(ceil, 10, "frintp", pt_select_f(near < x, near + 1.0f, near))
PT_TO_WHOLE(trunc, 11, "frintz", pt_select_f(pt_abs_f(near) > pt_abs_f(x), pt_abs_f(near) - 1.0f, near))

/* Narrow floats are held as their bits. */

pt_vf pt_decode_lanes(pt_vi bits, pt_format);
pt_vi pt_encode_lanes(pt_vf, pt_format, pt_mode);

PT_INLINE pt_vf pt_from_fp16(pt_halves halves) {
  pt_vf x;
#ifdef PT_AVX
  __asm__("vcvtph2ps %1, %0" : "=" PT_REGISTER(x) : PT_SOURCE(halves));
#elif defined __aarch64__
  __asm__("fcvtl %0.4s, %1.4h" : "=w"(x) : "w"(halves));
#else
  x = pt_decode_lanes(pt_convert(halves, pt_vi), PT_FP16);
#endif
  return x;
}

PT_INLINE pt_halves pt_to_fp16_rint(pt_vf x) {
  pt_halves halves;
#ifdef PT_AVX
  __asm__("vcvtps2ph $0, %1, %0" : "=" PT_REGISTER(halves) : PT_REGISTER(x));
#elif defined __aarch64__
  __asm__("fcvtn %0.4h, %1.4s" : "=w"(halves) : "w"(x));
#else
  halves = pt_low_halves(pt_encode_lanes(x, PT_FP16, PT_RINT));
#endif
  return halves;
}

/* Halves of a transposition step: lanes whose number has the bit `s` swap with those of the other vector. */
#define PT_LOW_PLACE(lane, s) ((lane) & (s) ? PT_LANES + (lane) - (s) : (lane))
#define PT_HIGH_PLACE(lane, s) ((lane) & (s) ? PT_LANES + (lane) : (lane) + (s))
#define PT_PARTNER(lane, s) ((lane) ^ (s))

/* `step(s)` for each bit `s` of a lane's number, except the two lowest. */
#if PT_LANES == 16
#define PT_EACH_HIGH_BIT(step, ...) step(8, __VA_ARGS__) step(4, __VA_ARGS__)
#elif PT_LANES == 8
#define PT_EACH_HIGH_BIT(step, ...) step(4, __VA_ARGS__)
#else
#define PT_EACH_HIGH_BIT(step, ...)
#endif
#define PT_EACH_BIT(step, ...) PT_EACH_HIGH_BIT(step, __VA_ARGS__) step(2, __VA_ARGS__) step(1, __VA_ARGS__)

#endif
