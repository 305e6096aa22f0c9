/* A product whose operands are both dense along k, as dot products of their rows. Nothing is copied, and `b` is read
   once, row by row, so a few rows times a large weight matrix run at the speed of memory. */
#include "pt_words.h"

#define COLUMNS 4
#define LEAD_BYTES 8192 /* how far fetching runs ahead, at least */
#ifdef PT_MANY_REGISTERS
#define ROWS 4
#else
#define ROWS 2
#endif

#define ADD_PARTNERS(s, x) x = pt_add_sums(of, x, PT_SHUFFLE(x, x, PT_PARTNER, s));
#define ADD_HALVES(a, b, s) pt_add_sums(of, PT_SHUFFLE(a, b, PT_LOW_PLACE, s), PT_SHUFFLE(a, b, PT_HIGH_PLACE, s))

/* Lane n gets the total of sums[n]. */
PT_INLINE pt_vi totals(pt_factors of, const pt_vi sums[COLUMNS]) {
  pt_vi low = ADD_HALVES(sums[0], sums[1], 1), high = ADD_HALVES(sums[2], sums[3], 1), all = ADD_HALVES(low, high, 2);
  PT_EACH_HIGH_BIT(ADD_PARTNERS, all)
  return all;
}

#define STEP(load, ...) \
  PT_UNROLLED for (int j = 0; j < COLUMNS; j++) right[j] = pt_as_right_words(of, load(of, b[j] + at, ##__VA_ARGS__)); \
  PT_UNROLLED for (int i = 0; i < rows; i++) { \
    pt_vi left = load(of, a + i * a_row + at, ##__VA_ARGS__); \
    PT_UNROLLED for (int j = 0; j < COLUMNS; j++) sums[i][j] = pt_multiply_add(of, sums[i][j], left, right[j]); \
  }

/* Meanwhile it fetches some later columns of `b`, which start `ahead` bytes into it. */
PT_INLINE void block(pt_factors of, int rows, const pt_product *p, pt_int row, pt_int column, pt_int ahead,
                     int fetches) {
  const pt_int size = pt_factor_size(of), step = PT_LANES * pt_word_group(of) * size, end = p->k * size;
  const pt_int a_row = p->a.row, b_column = p->b.column;
  const int columns = (int)pt_int_min(COLUMNS, p->n - column);
  const char *base = p->b.data, *a = p->a.data + row * a_row, *b[COLUMNS];
  pt_vi sums[ROWS][COLUMNS], right[COLUMNS];
  PT_UNROLLED for (int j = 0; j < COLUMNS; j++) {
    b[j] = p->b.data + (column + (j < columns ? j : 0)) * b_column;
    PT_UNROLLED for (int i = 0; i < rows; i++) sums[i][j] = (pt_vi){0};
  }
  pt_int at = 0;
  for (; at + step <= end; at += step) {
    if (step == PT_LINE || at % PT_LINE == 0)
      for (int j = 0; j < fetches; j++) pt_prefetch(base, ahead + j * b_column + at);
    STEP(pt_load_words)
  }
  if (at < end) { STEP(pt_load_last_words, (end - at) / size) }
  char *c = p->c + row * p->c_row + 4 * column;
  PT_UNROLLED for (int i = 0; i < rows; i++, c += p->c_row) {
    pt_vi total = totals(of, sums[i]);
    if (p->adds) total = pt_add_sums(of, pt_load4_part(c, columns), total);
    pt_store4_part(c, total, columns);
  }
}

PT_INLINE void multiply(pt_factors of, const pt_product *p) {
  pt_int passes = p->m / ROWS + p->m % ROWS;
  int share = (int)((COLUMNS + passes - 1) / passes);
  pt_int lead = pt_int_min(COLUMNS * (1 + LEAD_BYTES / (COLUMNS * p->k * pt_factor_size(of))), p->n);
  for (pt_int column = 0; column < p->n; column += COLUMNS) {
    int is_past_end = column + lead >= p->n, left = is_past_end && !p->b_step ? 0 : COLUMNS;
    pt_int next = is_past_end ? p->b_step + (column + lead - p->n) * p->b.column : (column + lead) * p->b.column;
    for (pt_int row = 0; row < p->m;) {
      int fetches = left < share ? left : share;
      pt_int ahead = next;
      left -= fetches, next += fetches * p->b.column;
      if (row + ROWS <= p->m) block(of, ROWS, p, row, column, ahead, fetches), row += ROWS;
      else block(of, 1, p, row, column, ahead, fetches), row++;
    }
  }
}

void pt_multiply_by_dots(const pt_product *p) { PT_SPECIALIZE(p->factors, multiply, p) }
