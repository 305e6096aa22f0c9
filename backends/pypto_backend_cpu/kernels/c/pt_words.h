/* Matrix products work on 32-bit words. A word holds the factors, next to each other along k, that one lane of the
   CPU's multiply-add takes: one FP32, two BF16 or four INT8. */
#ifndef PT_WORDS_H
#define PT_WORDS_H

#include "pt_tiles.h"
#include "pt_transpose.h"

#if defined PT_AVX512 && defined __AVX512BF16__
#define PT_BF16_DOT(sum, a, b) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif defined __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
#define PT_BF16_DOT(sum, a, b) __asm__("bfdot %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(a), "w"(b))
#endif

/* x86 takes the bytes of `b` as unsigned, so they carry a bias of 128, which pt_multiply takes out again. */
#if defined PT_AVX512 && defined __AVX512VNNI__
#define PT_INT8_DOT(sum, a, b) __asm__("vpdpbusd %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b))
#define PT_INT8_BIASED 1
#elif defined PT_AVX2 && defined __AVXVNNI__
#define PT_INT8_DOT(sum, a, b) __asm__("%{vex%} vpdpbusd %1, %2, %0" : "+x"(sum) : "x"(a), "x"(b))
#define PT_INT8_BIASED 1
#elif defined __ARM_FEATURE_DOTPROD
#define PT_INT8_DOT(sum, a, b) __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b))
#endif

#if defined PT_INT8_DOT
#define PT_INT8_GROUP 4
#elif defined __x86_64__
#define PT_INT8_GROUP 2 /* widened to 16 bits */
#else
#define PT_INT8_GROUP 1
#endif

#if defined PT_AVX512 || defined __aarch64__
#define PT_MANY_REGISTERS 1
#endif

PT_INLINE int pt_factor_size(pt_factors of) {
  return of == PT_OF_INT8 ? 1 : of == PT_OF_FP32 || of == PT_OF_INT32 ? 4 : 2;
}
PT_INLINE int pt_word_group(pt_factors of) {
  return of == PT_OF_INT8 ? PT_INT8_GROUP : of == PT_OF_BF16_FLUSHED ? 2 : 1;
}

/* `count` elements, one in the low bits of each lane. */
PT_INLINE pt_vi pt_load_lanes(const char *from, int size, int count) {
  if (count == PT_LANES) return size == 4 ? pt_load4(from) : size == 2 ? pt_load2(from) : pt_load1(from);
  return size == 4 ? pt_load4_part(from, count) : size == 2 ? pt_load2_part(from, count) : pt_load1_part(from, count);
}

PT_INLINE void pt_store_lanes(char *to, pt_vi x, int count) {
  if (count == PT_LANES) pt_store4(to, x);
  else pt_store4_part(to, x, count);
}

PT_INLINE pt_vi pt_as_shares(pt_factors of, pt_vi bits) {
  if (of == PT_OF_FP16) return (pt_vi)pt_from_fp16(pt_low_halves(bits));
  if (of == PT_OF_BF16) return (pt_vi)pt_from_bf16(bits);
  if (of == PT_OF_INT8 && PT_INT8_GROUP < 4) return pt_sign_extend(bits, 8) & (PT_INT8_GROUP == 2 ? 0xFFFF : -1);
  return bits;
}

/* `count` elements, each as its share of a word. */
PT_INLINE pt_vi pt_load_shares(pt_factors of, const char *from, int count) {
  if (of == PT_OF_FP16 && count == PT_LANES) return (pt_vi)pt_from_fp16(pt_load_h(from));
  return pt_as_shares(of, pt_load_lanes(from, pt_factor_size(of), count));
}

PT_INLINE int pt_load_share(pt_factors of, const char *from) {
  return pt_as_shares(of, pt_splat_i((int)pt_read(from, pt_factor_size(of))))[0];
}

/* A vector of words from a run of factors along k. */
PT_INLINE pt_vi pt_load_words(pt_factors of, const char *from) {
  if (pt_word_group(of) == 1) return pt_load_shares(of, from, PT_LANES);
  if (pt_word_group(of) * pt_factor_size(of) == 4) return pt_load4(from);
#ifdef PT_AVX
  pt_vi words;
  __asm__("vpmovsxbw %1, %0" : "=" PT_REGISTER(words) : "m"(PT_MEMORY(from, 2 * PT_LANES)));
  return words;
#else
  pt_vi pairs = pt_load2(from);
  return (pt_sign_extend(pairs, 8) & 0xFFFF) | (pt_vi)((pt_vu)(pt_sign_extend(pairs, 16) >> 8) << 16);
#endif
}

/* The same from a run that has only `count` factors left. */
PT_INLINE pt_vi pt_load_last_words(pt_factors of, const char *from, pt_int count) {
  pt_vi padded = {0};
  pt_int bytes = count * pt_factor_size(of);
#ifdef PT_AVX512
  __asm__("vmovdqu8 %1, %0%{%2%}%{z%}" : "=v"(padded) : "m"(PT_MEMORY(from, 64)), "Yk"(((pt_uint)1 << bytes) - 1));
#else
  __builtin_memcpy(&padded, from, (__SIZE_TYPE__)bytes);
#endif
  return pt_load_words(of, (const char *)&padded);
}

PT_INLINE pt_vi pt_as_right_words(pt_factors of, pt_vi words) {
#ifdef PT_INT8_BIASED
  if (of == PT_OF_INT8) return words ^ (int)0x80808080;
#endif
  return (void)of, words;
}

/* A vector of words from `rows` rows of `b`. */
PT_INLINE pt_vi pt_interleave(pt_factors of, const char *from, pt_int stride, pt_int rows, int lanes) {
  pt_vu words = {0};
  PT_UNROLLED for (int g = 0; g < pt_word_group(of); g++)
    if (g < rows) words |= (pt_vu)pt_load_shares(of, from + g * stride, lanes) << (32 / pt_word_group(of) * g);
  return pt_as_right_words(of, (pt_vi)words);
}

/* Where a word is a plain run of factors, `pt_word_group` vectors of words from as many rows of a vector each. */
#ifdef PT_AVX512
#define PT_CAN_ZIP(of) (pt_word_group(of) > 1 && pt_word_group(of) * pt_factor_size(of) == 4)
#define PT_UNPACK(instruction, a, b) \
  ({ \
    pt_vi unpacked; \
    __asm__(instruction " %2, %1, %0" : "=v"(unpacked) : "v"(a), "v"(b)); \
    unpacked; \
  })
#define PT_HALVES_PLACE(lane, x) ((lane) / 4 * 2 + (lane) % 4 / 2 * 8 + (lane) % 2)
#define PT_QUARTERS_PLACE(lane, x) ((lane) / 4 + (lane) % 4 * 4)

/* The CPU unpacks within each 16 bytes, so the rows are shuffled first. */
PT_INLINE void pt_zip_rows(pt_factors of, pt_vi *words, const char *from, pt_int stride) {
  pt_vi rows[4];
  PT_UNROLLED for (int g = 0; g < pt_word_group(of); g++) {
    pt_vi row = pt_as_right_words(of, pt_load4(from + g * stride));
    rows[g] = of == PT_OF_INT8 ? PT_SHUFFLE(row, row, PT_QUARTERS_PLACE, ) : PT_SHUFFLE(row, row, PT_HALVES_PLACE, );
  }
  if (of == PT_OF_INT8) {
    pt_vi third = PT_UNPACK("vpunpckhbw", rows[0], rows[1]), fourth = PT_UNPACK("vpunpckhbw", rows[2], rows[3]);
    words[2] = PT_UNPACK("vpunpcklwd", third, fourth), words[3] = PT_UNPACK("vpunpckhwd", third, fourth);
    rows[0] = PT_UNPACK("vpunpcklbw", rows[0], rows[1]), rows[1] = PT_UNPACK("vpunpcklbw", rows[2], rows[3]);
  }
  words[0] = PT_UNPACK("vpunpcklwd", rows[0], rows[1]), words[1] = PT_UNPACK("vpunpckhwd", rows[0], rows[1]);
}
#endif

PT_INLINE pt_vi pt_multiply_add(pt_factors of, pt_vi sum, pt_vi a, pt_vi b) {
#ifdef PT_BF16_DOT
  if (of == PT_OF_BF16_FLUSHED) {
    PT_BF16_DOT(sum, a, b);
    return sum;
  }
#endif
  if (of < PT_OF_INT8) return (pt_vi)pt_fma((pt_vf)a, (pt_vf)b, (pt_vf)sum);
  if (of == PT_OF_INT32 || PT_INT8_GROUP == 1) return pt_add_i(sum, pt_mul_i(a, b));
#if defined PT_INT8_DOT
  PT_INT8_DOT(sum, a, b);
  return sum;
#elif defined PT_AVX
  __asm__("vpmaddwd %2, %1, %0" : "=" PT_REGISTER(a) : PT_REGISTER(a), PT_REGISTER(b));
#elif defined __x86_64__
  __asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b));
#endif
  return pt_add_i(sum, a);
}

PT_INLINE pt_vi pt_add_sums(pt_factors of, pt_vi a, pt_vi b) {
  return of < PT_OF_INT8 ? (pt_vi)((pt_vf)a + (pt_vf)b) : pt_add_i(a, b);
}

/* Calls `function(of, ...)` with `of` as a constant, so that each kind of factor gets code of its own. */
#ifdef PT_BF16_DOT
#define PT_IF_BF16_DOT(...) __VA_ARGS__
#else
#define PT_IF_BF16_DOT(...)
#endif
#define PT_SPECIALIZE(of, function, ...) \
  switch (of) { \
  case PT_OF_FP32: function(PT_OF_FP32, __VA_ARGS__); break; \
  case PT_OF_FP16: function(PT_OF_FP16, __VA_ARGS__); break; \
  PT_IF_BF16_DOT(case PT_OF_BF16_FLUSHED: function(PT_OF_BF16_FLUSHED, __VA_ARGS__); break;) \
  case PT_OF_INT8: function(PT_OF_INT8, __VA_ARGS__); break; \
  case PT_OF_INT32: function(PT_OF_INT32, __VA_ARGS__); break; \
  default: function(PT_OF_BF16, __VA_ARGS__); \
  }

/* The ways to multiply. Dots need both operands to be dense along k. */
#define PT_FEW_ROWS 4
int pt_suits_rows(const pt_product *);
void pt_multiply_by_rows(const pt_product *);
void pt_multiply_by_dots(const pt_product *);
void pt_multiply_by_panels(const pt_product *, char *work);

#endif
