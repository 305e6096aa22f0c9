/* A product of any operands. A panel of `b` is copied into words, a few vectors wide; then a block of results stays in
   registers while each word of `a` is broadcast against a row of the panel. */
#include "pt_words.h"

#ifdef PT_MANY_REGISTERS
#define VECTORS 4
#else
#define VECTORS 2
#endif
#define ROWS 6
#define FIRST_ROWS 4
#define WIDTH (VECTORS * PT_LANES) /* of a panel, in words */
#define DEPTH 256                  /* of a panel, in words */
#define SHALLOW 64                 /* the same, for so few rows that memory sets the pace */
#define BAND 192                   /* rows of `a` that are taken together */
#define PACKED_ROW (4 * DEPTH + PT_LINE)

#define MOST_AHEAD_BYTES (128 << 10)
#define PANEL_BYTES (4 * WIDTH * DEPTH)
#define BAND_BYTES (BAND * PACKED_ROW)
_Static_assert(PANEL_BYTES + 2 * BAND_BYTES <= PT_PRODUCT_WORK_BYTES, "panel, packed band and dense copy must fit");

/* Runs of cache lines that the next panel will read. */
typedef struct {
  const char *base;
  pt_int offset, stride, bytes, runs;
} region;

typedef struct {
  const char *a, *b;
  char *panel, *c;
  pt_int a_row, b_row, c_row, words;
  int adds, last_lanes;
  region ahead;
  pt_int burst, pause; /* so many of its runs are fetched, after every so many words */
} block;

/* A whole row of a panel. */
PT_INLINE void interleave_row(pt_factors of, pt_vi words[VECTORS], const char *from, pt_int stride) {
  const int group = pt_word_group(of), bytes = PT_LANES * pt_factor_size(of);
#ifdef PT_CAN_ZIP
  if (PT_CAN_ZIP(of)) {
    PT_UNROLLED for (int v = 0; v < VECTORS; v += group) pt_zip_rows(of, words + v, from + v * bytes, stride);
    return;
  }
#endif
  PT_UNROLLED for (int v = 0; v < VECTORS; v++) words[v] = pt_interleave(of, from + v * bytes, stride, group, PT_LANES);
}

/* Only a block of one vector may be narrower than its vectors. One that is `direct` reads `b`, and if it has several
   rows it fills the panel meanwhile, which hides that copy behind its arithmetic. */
PT_INLINE void multiply_block(pt_factors of, int rows, int vectors, int direct, const block *job) {
  pt_vi sums[ROWS][VECTORS], right[VECTORS];
  PT_UNROLLED for (int i = 0; i < rows; i++) PT_UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = (pt_vi){0};
  const char *a = job->a, *b = job->b, *end = a + 4 * job->words;
  char *panel = job->panel;
  const pt_int a_row = job->a_row, b_row = job->b_row;
  region ahead = job->ahead;
  const pt_int burst = job->burst, pause = 4 * job->pause;
  for (pt_int at = 0; a < end;) {
    for (pt_int n = pt_int_min(burst, ahead.runs); n > 0; n--, ahead.runs--, ahead.offset += ahead.stride)
      for (pt_int line = 0; line < ahead.bytes; line += PT_LINE) pt_prefetch(ahead.base, ahead.offset + line);
    const char *stop = ahead.runs && pause < end - a ? a + pause : end;
    do {
      if (direct) interleave_row(of, right, b + at, b_row), at += pt_word_group(of) * b_row;
      else PT_UNROLLED for (int v = 0; v < vectors; v++) right[v] = pt_load4(panel + 4 * PT_LANES * v);
      if (direct && rows > 1)
        PT_UNROLLED for (int v = 0; v < vectors; v++) pt_store4(panel + 4 * PT_LANES * v, right[v]);
      PT_UNROLLED for (int i = 0; i < rows; i++) {
        pt_vi left = pt_splat_i((int)pt_read(a + i * a_row, 4));
        PT_UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = pt_multiply_add(of, sums[i][v], left, right[v]);
      }
      a += 4, panel += 4 * WIDTH;
    } while (a < stop);
  }
  const int adds = job->adds, lanes = vectors == 1 ? job->last_lanes : PT_LANES;
  const pt_int c_row = job->c_row;
  char *row = job->c;
  PT_UNROLLED for (int i = 0; i < rows; i++, row += c_row) PT_UNROLLED for (int v = 0; v < vectors; v++) {
    char *c = row + 4 * PT_LANES * v;
    pt_store_lanes(c, adds ? pt_add_sums(of, pt_load_lanes(c, 4, lanes), sums[i][v]) : sums[i][v], lanes);
  }
}

typedef void block_function(const block *);
typedef block_function *const block_table[3][3]; /* for 6, 4 and 1 rows; then for VECTORS, 2 and 1 vectors */

#define BLOCK(name, of, rows, vectors) \
  static void name##_##rows##_##vectors(const block *job) { multiply_block(of, rows, vectors, 0, job); }
#ifdef PT_MANY_REGISTERS
#define BLOCKS_OF(name, of, rows) BLOCK(name, of, rows, 4) BLOCK(name, of, rows, 2) BLOCK(name, of, rows, 1)
#define NAMES_OF(name, rows) {name##_##rows##_4, name##_##rows##_2, name##_##rows##_1}
#else
#define BLOCKS_OF(name, of, rows) BLOCK(name, of, rows, 2) BLOCK(name, of, rows, 1)
#define NAMES_OF(name, rows) {name##_##rows##_2, name##_##rows##_2, name##_##rows##_1}
#endif
#define BLOCKS(name, of) \
  BLOCKS_OF(name, of, 6) BLOCKS_OF(name, of, 4) BLOCKS_OF(name, of, 1) \
  static block_table name = {NAMES_OF(name, 6), NAMES_OF(name, 4), NAMES_OF(name, 1)};

BLOCKS(float_blocks, PT_OF_FP32)
BLOCKS(int8_blocks, PT_OF_INT8)
BLOCKS(int32_blocks, PT_OF_INT32)
PT_IF_BF16_DOT(BLOCKS(bf16_blocks, PT_OF_BF16_FLUSHED))

static const block_table *blocks_for(pt_factors of) {
  PT_IF_BF16_DOT(if (of == PT_OF_BF16_FLUSHED) return &bf16_blocks;)
  return of == PT_OF_INT8 ? &int8_blocks : of == PT_OF_INT32 ? &int32_blocks : &float_blocks;
}

static void multiply_only_row(pt_factors of, const block *job) { PT_SPECIALIZE(of, multiply_block, 1, VECTORS, 1, job) }
static void multiply_first_rows(pt_factors of, const block *job) {
  PT_SPECIALIZE(of, multiply_block, FIRST_ROWS, VECTORS, 1, job)
}

/* The panel is ready, unless the job names `b`. */
static void multiply_panel(pt_factors of, block job, pt_int m, pt_int n) {
  const block_table *blocks = blocks_for(of);
  char *panel = job.panel, *c = job.c;
  region ahead = job.ahead;
  pt_int passes = (m + ROWS - 1) / ROWS, share = (ahead.runs + passes - 1) / passes;
  job.pause = pt_int_max(job.words / pt_int_max(share, 1), 2);
  job.burst = (share * job.pause + job.words - 1) / job.words;
  for (int rows; m > 0; m -= rows, job.a += rows * job.a_row, c += rows * job.c_row) {
    rows = m >= 6 && m != 8 && !job.b ? 6 : m >= FIRST_ROWS ? FIRST_ROWS : 1;
    job.ahead = ahead;
    job.ahead.runs = pt_int_min(share, ahead.runs);
    ahead.runs -= job.ahead.runs;
    ahead.offset += share * ahead.stride;
    for (pt_int j = 0, vectors; j < n; j += vectors * PT_LANES, job.ahead.runs = 0) {
      vectors = n - j >= WIDTH ? VECTORS : n - j >= 2 * PT_LANES ? 2 : 1;
      job.panel = panel + 4 * j, job.c = c + 4 * j, job.last_lanes = pt_lanes_left(n - j);
      if (job.b) (rows == 1 ? multiply_only_row : multiply_first_rows)(of, &job), job.b = 0;
      else (*blocks)[rows == 6 ? 0 : rows == 4 ? 1 : 2][vectors == VECTORS ? 0 : vectors == 2 ? 1 : 2](&job);
    }
  }
}

PT_INLINE pt_vi words_at(pt_factors of, const char *run, pt_int at, pt_int k) {
  const char *from = run + at * pt_factor_size(of);
  return k - at >= PT_LANES * pt_word_group(of) ? pt_load_words(of, from) : pt_load_last_words(of, from, k - at);
}

PT_INLINE void pack_band(pt_factors of, char *band, pt_matrix a, pt_int m, pt_int k) {
  for (pt_int i = 0; i < m; i++)
    for (pt_int at = 0, word = 0; at < k; at += PT_LANES * pt_word_group(of), word += PT_LANES)
      pt_store4(band + i * PACKED_ROW + 4 * word, words_at(of, a.data + i * a.row, at, k));
}

/* For a `b` whose rows are dense. */
PT_INLINE void pack_rows(pt_factors of, char *panel, pt_matrix b, pt_int k, pt_int n) {
  const int group = pt_word_group(of), size = pt_factor_size(of);
  pt_int at = 0;
  for (; n == WIDTH && at + group <= k; at += group, panel += 4 * WIDTH) {
    pt_vi words[VECTORS];
    interleave_row(of, words, b.data + at * b.row, b.row);
    PT_UNROLLED for (int v = 0; v < VECTORS; v++) pt_store4(panel + 4 * PT_LANES * v, words[v]);
  }
  for (; at < k; at += group, panel += 4 * WIDTH)
    for (pt_int j = 0; j < n; j += PT_LANES)
      pt_store4(panel + 4 * j, pt_interleave(of, b.data + at * b.row + j * size, b.row, k - at, pt_lanes_left(n - j)));
}

/* For a `b` whose columns are dense. */
PT_INLINE void pack_columns(pt_factors of, char *panel, pt_matrix b, pt_int k, pt_int n) {
  const pt_int step = PT_LANES * pt_word_group(of);
  for (pt_int j = 0; j < n; j += PT_LANES)
    for (pt_int at = 0, word = 0; at < k; at += step, word += PT_LANES) {
      pt_vi square[PT_LANES], edge[PT_LANES];
      const char *run = b.data + j * b.column;
      if (j + PT_LANES <= n && at + step <= k) {
        PT_UNROLLED for (int l = 0; l < PT_LANES; l++)
          square[l] = pt_load_words(of, run + l * b.column + at * pt_factor_size(of));
      } else {
        for (int l = 0; l < PT_LANES; l++) edge[l] = j + l < n ? words_at(of, run + l * b.column, at, k) : (pt_vi){0};
        PT_UNROLLED for (int l = 0; l < PT_LANES; l++) square[l] = edge[l];
      }
      pt_transpose(square);
      PT_UNROLLED for (int l = 0; l < PT_LANES; l++)
        pt_store4(panel + 4 * ((word + l) * WIDTH + j), pt_as_right_words(of, square[l]));
    }
}

static pt_matrix part_of(pt_matrix x, pt_int row, pt_int column) {
  return (pt_matrix){x.data + row * x.row + column * x.column, x.row, x.column};
}

static pt_matrix with_dense_rows(pt_matrix x, pt_int rows, pt_int columns, int size, char *spare) {
  if (x.column == size || columns == 1) return x;
  pt_copy(spare, (const pt_int[]){columns * size, size}, x.data, (const pt_int[]){x.row, x.column},
          (const pt_int[]){rows, columns}, 2, size);
  return (pt_matrix){spare, columns * size, size};
}

/* What to fetch during the panel at (at, column). After the last panel comes the product that is likely to follow. */
static region ahead_of(const pt_product *p, pt_int at, pt_int column, pt_int depth) {
  const pt_int size = pt_factor_size(p->factors), panels = (p->n + WIDTH - 1) / WIDTH;
  /* Memory is faster for longer runs, so whole rows are fetched where the cache has room, a share with each panel. */
  const int by_rows = p->b.row != size && p->n * size * depth <= MOST_AHEAD_BYTES;
  const pt_int share = (depth + panels - 1) / panels, skipped = by_rows ? column / WIDTH * share : 0;
  pt_int offset = 0;
  column += WIDTH;
  if (by_rows || column >= p->n) at += depth, column = 0;
  if (at >= p->k && !p->b_step) return (region){0};
  if (at >= p->k) at = 0, offset = p->b_step;
  const char *first = part_of(p->b, at, column).data;
  pt_int k = pt_int_min(depth, p->k - at), n = pt_int_min(WIDTH, p->n - column);
  pt_int skew = (pt_int)((pt_uint)first % PT_LINE);
  if (p->b.row == size) return (region){first, offset - skew, p->b.column, k * size + skew, n};
  if (by_rows) k = pt_clamp(k - skipped, share), n = p->n;
  return (region){first, offset + skipped * p->b.row - skew, p->b.row, n * size + skew, k};
}

void pt_multiply_by_panels(const pt_product *p, char *work) {
  const pt_factors of = p->factors;
  const int size = pt_factor_size(of), group = pt_word_group(of);
  const pt_int depth = (p->m <= 16 ? SHALLOW : DEPTH) * group;
  char *panel = work, *band = panel + PANEL_BYTES, *spare = band + BAND_BYTES;
  for (pt_int row = 0; row < p->m; row += BAND)
    for (pt_int at = 0; at < p->k; at += depth) {
      pt_int m = pt_int_min(BAND, p->m - row), k = pt_int_min(depth, p->k - at);
      pt_matrix a = with_dense_rows(part_of(p->a, row, at), m, k, size, spare);
      if (size * group != 4 || k % group || a.data == spare) {
        PT_SPECIALIZE(of, pack_band, band, a, m, k)
        a = (pt_matrix){band, PACKED_ROW, 4};
      }
      for (pt_int column = 0; column < p->n; column += WIDTH) {
        pt_int n = pt_int_min(WIDTH, p->n - column);
        pt_matrix b = part_of(p->b, at, column);
        int is_direct = b.column == size && n == WIDTH && k % group == 0 && (m == 1 || m >= FIRST_ROWS);
        if (b.row == size && b.column != size) {
          PT_SPECIALIZE(of, pack_columns, panel, b, k, n)
        } else if (!is_direct) {
          b = with_dense_rows(b, k, n, size, spare);
          PT_SPECIALIZE(of, pack_rows, panel, b, k, n)
        }
        block job = {.a = a.data, .a_row = a.row, .b = is_direct ? b.data : 0, .b_row = b.row,
                     .panel = panel, .words = (k + group - 1) / group,
                     .c = p->c + row * p->c_row + 4 * column, .c_row = p->c_row, .adds = p->adds || at > 0,
                     .ahead = ahead_of(p, at, column, depth)};
        multiply_panel(of, job, m, n);
      }
    }
}
