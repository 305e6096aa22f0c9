/* A product of very few rows with a `b` whose rows are dense. Some rows of `b` at a time are read from end to end and
   added to `c`, which stays in the first cache. Nothing is copied, so it runs at the speed of memory. */
#include "pt_words.h"

#define DEPTH 8    /* rows of `b` in one pass: as many as the CPU follows by itself */
#define STRIP 2048 /* columns of `c` */

/* The word of a row of `a` that starts at this factor. */
PT_INLINE pt_vi left_word(pt_factors of, const char *from, pt_int stride) {
  unsigned word = 0;
  for (int g = 0; g < pt_word_group(of); g++)
    word |= (unsigned)pt_load_share(of, from + g * stride) << (32 / pt_word_group(of) * g);
  return pt_splat_i((int)word);
}

PT_INLINE void add_rows(pt_factors of, int rows, const pt_product *p, pt_int at, pt_int first, pt_int end) {
  const int group = pt_word_group(of), size = pt_factor_size(of), words = DEPTH / group, adds = p->adds || at;
  const pt_int b_row = p->b.row, c_row = p->c_row;
  const char *const b = p->b.data + at * b_row;
  char *const c = p->c;
  pt_vi left[PT_FEW_ROWS][DEPTH];
  PT_UNROLLED for (int i = 0; i < rows; i++) PT_UNROLLED for (int w = 0; w < words; w++)
    left[i][w] = left_word(of, p->a.data + i * p->a.row + (at + w * group) * p->a.column, p->a.column);
  for (pt_int j = first; j < end; j += PT_LANES) {
    pt_vi right[DEPTH];
    PT_UNROLLED for (int w = 0; w < words; w++)
      right[w] = pt_interleave(of, b + w * group * b_row + j * size, b_row, group, PT_LANES);
    PT_UNROLLED for (int i = 0; i < rows; i++) {
      pt_vi sum = adds ? pt_load4(c + i * c_row + 4 * j) : (pt_vi){0};
      PT_UNROLLED for (int w = 0; w < words; w++) sum = pt_multiply_add(of, sum, left[i][w], right[w]);
      pt_store4(c + i * c_row + 4 * j, sum);
    }
  }
}

PT_INLINE void multiply(pt_factors of, int rows, const pt_product *p) {
  for (pt_int first = 0; first < p->n; first += STRIP)
    for (pt_int at = 0; at < p->k; at += DEPTH) add_rows(of, rows, p, at, first, pt_int_min(first + STRIP, p->n));
}

int pt_suits_rows(const pt_product *p) {
  return p->m <= PT_FEW_ROWS && p->b.column == pt_factor_size(p->factors) && p->n % PT_LANES == 0 &&
         p->n >= 8 * PT_LANES && p->k % DEPTH == 0;
}

void pt_multiply_by_rows(const pt_product *p) {
  switch (p->m) {
  case 1: PT_SPECIALIZE(p->factors, multiply, 1, p) break;
  case 2: PT_SPECIALIZE(p->factors, multiply, 2, p) break;
  case 3: PT_SPECIALIZE(p->factors, multiply, 3, p) break;
  default: PT_SPECIALIZE(p->factors, multiply, 4, p)
  }
}
