/* A product whose operands are both dense along k, as dot products of their rows. Nothing is copied, and `b` is read
   once, row by row, so a few rows times a large weight matrix run at the speed of memory. */
#include "pt_words.h"

#define COLUMNS 4
#define LEAD_BYTES 8192 /* how far fetching runs ahead, at least */
#define PAGE_BYTES 4096 /* a longer column is a stream of its own */
#define STRETCH_BYTES 2048 /* of each column; so much stays in the first cache while all rows of `a` pass */
#if defined __znver3__ || defined __znver4__ || defined __znver5__
#define STREAM_LEAD_BYTES 0 /* their own prefetcher is faster without help */
#else
#define STREAM_LEAD_BYTES 1024
#endif
#ifdef PT_MANY_REGISTERS
#define ROWS 4
#else
#define ROWS 2
#endif

typedef unsigned four __attribute__((vector_size(16)));
typedef float four_floats __attribute__((vector_size(16)));

#define ADD_PARTNERS(s, x) x = pt_add_sums(of, x, PT_SHUFFLE(x, x, PT_PARTNER, s));
#define ADD_HALVES(a, b, s) pt_add_sums(of, PT_SHUFFLE(a, b, PT_LOW_PLACE, s), PT_SHUFFLE(a, b, PT_HIGH_PLACE, s))

/* Lane n gets the total of sums[n]. */
PT_INLINE pt_vi totals(pt_factors of, const pt_vi sums[COLUMNS]) {
  pt_vi low = ADD_HALVES(sums[0], sums[1], 1), high = ADD_HALVES(sums[2], sums[3], 1), all = ADD_HALVES(low, high, 2);
  PT_EACH_HIGH_BIT(ADD_PARTNERS, all)
  return all;
}

typedef struct {
  const char *a, *b[COLUMNS]; /* past the last column, the first is used again */
  char *c;
  pt_int a_row, c_row, bytes;
  pt_int ahead; /* from b[0] to later columns, of which it fetches `fetches` meanwhile */
  int fetches, columns, adds;
} block;

#define STEP(load, ...) \
  PT_UNROLLED for (int j = 0; j < COLUMNS; j++) right[j] = pt_as_right_words(of, load(of, b[j] + at, ##__VA_ARGS__)); \
  PT_UNROLLED for (int i = 0; i < rows; i++) { \
    pt_vi left = load(of, a + i * a_row + at, ##__VA_ARGS__); \
    PT_UNROLLED for (int j = 0; j < COLUMNS; j++) sums[i][j] = pt_multiply_add(of, sums[i][j], left, right[j]); \
  }

/* A dot product takes its terms in any order, and BF16 widens in one instruction if every other one is taken. */
PT_INLINE pt_vi load_even(pt_factors of, const char *from) { return (void)of, (pt_vi)((pt_vu)pt_load4(from) << 16); }
PT_INLINE pt_vi load_odd(pt_factors of, const char *from) { return (void)of, pt_load4(from) & ~0xFFFF; }

PT_INLINE void fetch(const char *const b[COLUMNS], pt_int at, pt_int ahead, int fetches) {
  if (fetches > 0) pt_prefetch(b[0] + at, ahead);
  if (fetches > 1) pt_prefetch(b[1] + at, ahead);
  if (fetches > 2) pt_prefetch(b[2] + at, ahead), pt_prefetch(b[3] + at, ahead);
}

PT_INLINE void add_four(pt_factors of, char *c, pt_vi total, int adds) {
  four sums = {total[0], total[1], total[2], total[3]}, old;
  if (adds) {
    __builtin_memcpy(&old, c, sizeof old);
    sums = of < PT_OF_INT8 ? (four)((four_floats)old + (four_floats)sums) : old + sums;
  }
  __builtin_memcpy(c, &sums, sizeof sums);
}

PT_INLINE void multiply_block(pt_factors of, int rows, const block *job) {
  const pt_int size = pt_factor_size(of), step = PT_LANES * pt_word_group(of) * size;
  const pt_int end = job->bytes / step * step, a_row = job->a_row, ahead = job->ahead;
  const char *a = job->a, *b[COLUMNS];
  const int fetches = job->fetches;
  pt_vi sums[ROWS][COLUMNS], right[COLUMNS];
  PT_UNROLLED for (int j = 0; j < COLUMNS; j++) {
    b[j] = job->b[j];
    PT_UNROLLED for (int i = 0; i < rows; i++) sums[i][j] = (pt_vi){0};
  }
  pt_int at = 0;
  for (; of == PT_OF_BF16 && at + 2 * step <= end; at += 2 * step) {
    if (2 * step == PT_LINE || at % PT_LINE == 0) fetch(b, at, ahead, fetches);
    STEP(load_even)
    __asm__("" ::: "memory"); /* loading again is cheaper than the registers that would keep both halves */
    STEP(load_odd)
  }
  for (; at < end; at += step) {
    if (step == PT_LINE || at % PT_LINE == 0) fetch(b, at, ahead, fetches);
    STEP(pt_load_words)
  }
  if (pt_unlikely(at < job->bytes)) { STEP(pt_load_last_words, (job->bytes - at) / size) }
  const pt_int c_row = job->c_row;
  const int adds = job->adds, columns = job->columns;
  char *c = job->c;
  PT_UNROLLED for (int i = 0; i < rows; i++, c += c_row) {
    pt_vi total = totals(of, sums[i]);
    if (columns == COLUMNS) add_four(of, c, total, adds);
    else pt_store4_part(c, adds ? pt_add_sums(of, pt_load4_part(c, columns), total) : total, columns);
  }
}

static __attribute__((noinline)) void multiply_rows(pt_factors of, const block *job) {
  PT_SPECIALIZE(of, multiply_block, ROWS, job)
}
static __attribute__((noinline)) void multiply_row(pt_factors of, const block *job) {
  PT_SPECIALIZE(of, multiply_block, 1, job)
}

/* With one pass over `b`, memory sets the pace. Neighbouring short columns are one stream to the CPU's prefetcher, read
   out of order. Columns that lie a quarter of `b` apart are four streams, which it follows much faster. */
static void multiply_by_quarters(const pt_product *p, pt_int bytes) {
  const pt_int quarter = p->n / COLUMNS;
  pt_vi sums[ROWS];
  block job = {.a = p->a.data, .a_row = p->a.row, .c = (char *)sums, .c_row = sizeof *sums, .bytes = bytes};
  job.columns = COLUMNS, job.fetches = STREAM_LEAD_BYTES ? COLUMNS : 0, job.ahead = STREAM_LEAD_BYTES;
  for (pt_int column = 0; column < quarter; column++) {
    for (int j = 0; j < COLUMNS; j++) job.b[j] = p->b.data + (column + j * quarter) * p->b.column;
    if (column == quarter - 1 && p->b_step) job.fetches = COLUMNS, job.ahead = p->b_step - column * p->b.column;
    (p->m == 1 ? multiply_row : multiply_rows)(p->factors, &job);
    for (int i = 0; i < p->m; i++)
      for (int j = 0; j < COLUMNS; j++) {
        char *c = p->c + i * p->c_row + 4 * (column + j * quarter);
        pt_vi sum = pt_splat_i(sums[i][j]);
        pt_write(c, 4, (p->adds ? pt_add_sums(p->factors, pt_splat_i((int)pt_read(c, 4)), sum) : sum)[0]);
      }
  }
}

void pt_multiply_by_dots(const pt_product *p) {
  const pt_int passes = p->m / ROWS + p->m % ROWS, bytes = p->k * pt_factor_size(p->factors);
  if (passes == 1 && p->n % COLUMNS == 0 && bytes < PAGE_BYTES) {
    multiply_by_quarters(p, bytes);
    return;
  }
  const pt_int lead = pt_int_min(COLUMNS * (1 + LEAD_BYTES / (COLUMNS * bytes)), p->n);
  block job = {.a_row = p->a.row, .c_row = p->c_row};
  job.fetches = passes >= 4 ? 1 : passes >= 2 ? 2 : 4;
  for (pt_int column = 0; column < p->n; column += COLUMNS) {
    job.columns = (int)pt_int_min(COLUMNS, p->n - column);
    /* After the last column come those of the product that is likely to follow. */
    pt_int ahead = lead * p->b.column;
    if (column + lead >= p->n && p->b_step) ahead += p->b_step - p->n * p->b.column;
    for (pt_int at = 0; at < bytes; at += job.bytes) {
      job.bytes = passes > 1 && bytes - at >= 2 * STRETCH_BYTES ? STRETCH_BYTES : bytes - at;
      job.adds = p->adds || at;
      for (int j = 0; j < COLUMNS; j++) job.b[j] = p->b.data + (column + (j < job.columns ? j : 0)) * p->b.column + at;
      for (pt_int row = 0, fetched = 0; row < p->m; fetched += job.fetches) {
        job.a = p->a.data + row * p->a.row + at, job.c = p->c + row * p->c_row + 4 * column;
        job.ahead = fetched < COLUMNS ? ahead + fetched * p->b.column : 0;
        if (row + ROWS <= p->m) multiply_rows(p->factors, &job), row += ROWS;
        else multiply_row(p->factors, &job), row++;
      }
    }
  }
}
