/* Joins matrix products along k, and picks the way to compute each. */
#include "pt_words.h"

#ifdef PT_INT8_BIASED
static void remove_bias(const pt_product *p) {
  const pt_vi bias = pt_as_right_words(PT_OF_INT8, (pt_vi){0});
  for (pt_int i = 0; i < p->m; i++) {
    const char *a = p->a.data + i * p->a.row;
    pt_vi excess = {0};
    pt_int k = 0;
    for (; p->a.column == 1 && k + 4 * PT_LANES <= p->k; k += 4 * PT_LANES)
      excess = pt_multiply_add(PT_OF_INT8, excess, pt_load4(a + k), bias);
    PT_FOLD(excess, pt_add_i)
    unsigned total = (unsigned)excess[0];
    for (; k < p->k; k++) total += (unsigned)(128 * (signed char)a[k * p->a.column]);
    for (pt_int j = 0; j < p->n; j += PT_LANES) {
      char *c = p->c + i * p->c_row + 4 * j;
      int count = pt_lanes_left(p->n - j);
      pt_store4_part(c, pt_sub_i(pt_load4_part(c, count), pt_splat_i((int)total)), count);
    }
  }
}
#endif

/* Dots pay for adding up lanes once per result, and panels for transposing `b` once per product. */
static int suits_dots(const pt_product *p) {
  int size = pt_factor_size(p->factors);
  if (p->a.column != size || p->b.row != size) return 0;
  pt_int vectors = p->k / (PT_LANES * pt_word_group(p->factors));
  return p->n < 4 || (p->m <= 32 && p->m <= 2 * vectors);
}

void pt_multiply(const pt_product *asked, char *work) {
  pt_product p = *asked;
  if (p.m <= 0 || p.n <= 0) return;
  if (p.k <= 0) {
    for (pt_int i = 0; i < p.m && !p.adds; i++) __builtin_memset(p.c + i * p.c_row, 0, (__SIZE_TYPE__)p.n * 4);
    return;
  }
#ifndef PT_BF16_DOT
  if (p.factors == PT_OF_BF16_FLUSHED) p.factors = PT_OF_BF16;
#endif
  if (suits_dots(&p)) pt_multiply_by_dots(&p);
  else if (pt_suits_rows(&p)) pt_multiply_by_rows(&p);
  else pt_multiply_by_panels(&p, work);
#ifdef PT_INT8_BIASED
  if (p.factors == PT_OF_INT8) remove_bias(&p);
#endif
}

static int goes_on(pt_matrix first, pt_matrix next, pt_int distance) {
  return (pt_uint)next.data - (pt_uint)first.data == (pt_uint)distance && next.row == first.row &&
         next.column == first.column;
}

void pt_multiply_later(pt_product *waiting, const pt_product *next, const char *scratch, char *work) {
  pt_uint scratch_bytes = (pt_uint)(work - scratch);
  int reads_scratch = (pt_uint)next->a.data - (pt_uint)scratch < scratch_bytes ||
                      (pt_uint)next->b.data - (pt_uint)scratch < scratch_bytes;
  if (reads_scratch || next->k <= 0) {
    pt_finish(waiting, work);
    pt_multiply(next, work);
  } else if (waiting->k && next->adds && next->factors == waiting->factors && next->c_row == waiting->c_row &&
             next->m == waiting->m && next->n == waiting->n &&
             goes_on(waiting->a, next->a, waiting->k * waiting->a.column) &&
             goes_on(waiting->b, next->b, waiting->k * waiting->b.row)) {
    waiting->k += next->k;
    waiting->b_step = 0;
  } else {
    pt_finish(waiting, work);
    *waiting = *next;
  }
}
