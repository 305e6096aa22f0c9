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

typedef void method(const pt_product *, char *work);

static void by_dots(const pt_product *p, char *work) { (void)work, pt_multiply_by_dots(p); }
static void by_rows(const pt_product *p, char *work) { (void)work, pt_multiply_by_rows(p); }

/* Parts are whole groups of columns, or else bands of rows. No method orders its sums by the number of columns, nor by
   that of rows from PART_ROWS on. So each element gets the same bits with any number of threads. */
enum { PART_COLUMNS = 64, PART_ROWS = 32, PART_MULTIPLY_ADDS = 1 << 19 };

typedef struct {
  pt_divisible work;
  const pt_product *whole;
  method *multiply;
} divided_product;

static int is_cut_into_columns(const pt_product *p) { return p->n / PART_COLUMNS >= p->m / (2 * PART_ROWS); }

static pt_int most_parts(const pt_product *p) {
  const pt_int groups = is_cut_into_columns(p) ? p->n / PART_COLUMNS : p->m / PART_ROWS;
  return pt_int_min(groups, p->m * p->n * p->k / PART_MULTIPLY_ADDS);
}

static void multiply_part(const pt_divisible *work, pt_int part, pt_int parts, char *scratch) {
  const divided_product *divided = (const divided_product *)work;
  pt_product p = *divided->whole;
  if (is_cut_into_columns(&p)) {
    const pt_int groups = p.n / PART_COLUMNS, first = groups * part / parts * PART_COLUMNS;
    p.n = (part + 1 == parts ? p.n : groups * (part + 1) / parts * PART_COLUMNS) - first;
    p.b.data += first * p.b.column, p.c += 4 * first;
  } else {
    const pt_int first = p.m * part / parts;
    p.m = p.m * (part + 1) / parts - first;
    p.a.data += first * p.a.row, p.c += first * p.c_row;
  }
  divided->multiply(&p, scratch);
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
  method *multiply = suits_dots(&p) ? by_dots : pt_suits_rows(&p) ? by_rows : pt_multiply_by_panels;
  const divided_product divided = {{multiply_part, most_parts(&p), PT_PRODUCT_WORK_BYTES, work}, &p, multiply};
  if (divided.work.most_parts > 1) p.strand->services->divide(p.strand, &divided.work);
  else multiply(&p, work);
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

/* Longer sums are added up in several passes, for which the dense accumulator is the better place. */
enum { MOST_DIRECT_FACTORS = 256 };

static int is_apart(const pt_view *view, pt_matrix x, pt_int rows, pt_int columns, int size) {
  const char *end = x.data + (rows - 1) * x.row + (columns - 1) * x.column + size;
  return x.row >= 0 && x.column >= 0 && (end <= view->low || view->high <= x.data);
}

static int can_go_straight_to(const pt_view *view, const pt_product *p, const pt_int *strides) {
  const int rows = view->access->rank - 2, size = pt_factor_size(p->factors);
  return p->k && p->k <= MOST_DIRECT_FACTORS && !p->adds && view->data == view->home && p->c_row == strides[rows] &&
         p->m == view->extent[rows] && p->n == view->extent[rows + 1] && is_apart(view, p->a, p->m, p->k, size) &&
         is_apart(view, p->b, p->k, p->n, size);
}

void pt_deliver_product(pt_view *view, const char *from, const pt_int *strides, pt_product *waiting, char *work) {
  const int goes_straight = can_go_straight_to(view, waiting, strides);
  if (goes_straight) waiting->c = view->home, waiting->c_row = view->stride[view->access->rank - 2];
  pt_finish(waiting, work);
  if (!goes_straight) pt_deliver(view, from, strides);
}
