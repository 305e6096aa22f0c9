/* A product of any operands. A block of `b` is copied into panels of words, each a few vectors wide, which stay in the
   second cache. A strip of a few rows of `a` stays in the first, and goes past them all: its results stay in registers
   while each of its words is broadcast against a row of a panel. Operands that suit that already are not copied. */
#include "pt_words.h"

#ifdef PT_MANY_REGISTERS
#define VECTORS 4
#else
#define VECTORS 2
#endif
#define ROWS 6
#define WIDTH (VECTORS * PT_LANES) /* of a panel, in words */
#define COLUMNS 128                /* of a block */
#define DEPTH 256                  /* of a block, in words */
#define FEW_ROWS 16                /* for so few, memory sets the pace, and blocks are flatter and wider */
#define FLATTER 4
#define LEAST_SHARING (1 << 20)    /* multiply-adds; for fewer, asking for a packed `b` may not pay */
#define CLOSE_ROWS 512             /* bytes; rows that lie no further apart do not push each other out of the cache */

#define BLOCK_BYTES (4 * COLUMNS * (DEPTH + FLATTER))
#define PACKED_ROW (4 * DEPTH + PT_LINE)
#define BAND 48 /* rows of an `a` that is not dense along k, which are turned together */
_Static_assert(2 * BLOCK_BYTES <= PT_PRODUCT_WORK_BYTES && (ROWS + BAND) * PACKED_ROW <= BLOCK_BYTES,
               "after the block lies a dense copy of it, and then a strip and a band");

/* Runs of cache lines that will be read soon, of which `share` are fetched before each panel. */
typedef struct {
  const char *base;
  pt_int offset, stride, bytes, runs, share;
} region;

PT_INLINE void fetch_share(region *ahead) {
  for (pt_int n = pt_int_min(ahead->share, ahead->runs); n > 0; n--, ahead->runs--, ahead->offset += ahead->stride)
    for (pt_int line = 0; line < ahead->bytes; line += PT_LINE) pt_prefetch(ahead->base, ahead->offset + line);
}

/* One strip, times `count` panels that lie `b_panel` bytes apart. */
typedef struct {
  const char *a, *b;
  char *c;
  pt_int a_row, b_row, b_panel, c_row, words, count;
  int adds, lanes;
  region next_a, next_b;
} strip;

/* Only a panel of one vector may be narrower than its vectors. */
PT_INLINE void multiply_strip(pt_factors of, int rows, int vectors, strip *job) {
  const pt_int a_row = job->a_row, b_row = job->b_row;
  for (pt_int panel = 0; panel < job->count; panel++) {
    fetch_share(&job->next_a), fetch_share(&job->next_b);
    pt_vi sums[ROWS][VECTORS], right[VECTORS];
    PT_UNROLLED for (int i = 0; i < rows; i++) PT_UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = (pt_vi){0};
    const char *a = job->a, *b = job->b + panel * job->b_panel, *end = a + 4 * job->words;
    PT_BY_FOURS for (; a < end; a += 4, b += b_row) {
      PT_UNROLLED for (int v = 0; v < vectors; v++) right[v] = pt_load4(b + 4 * PT_LANES * v);
      PT_UNROLLED for (int i = 0; i < rows; i++) {
        pt_vi left = pt_splat_i((int)pt_read(a + i * a_row, 4));
        PT_UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = pt_multiply_add(of, sums[i][v], left, right[v]);
      }
    }
    const int adds = job->adds, lanes = vectors == 1 ? job->lanes : PT_LANES;
    const pt_int c_row = job->c_row;
    char *row = job->c + panel * 4 * WIDTH;
    PT_UNROLLED for (int i = 0; i < rows; i++, row += c_row) PT_UNROLLED for (int v = 0; v < vectors; v++) {
      char *c = row + 4 * PT_LANES * v;
      pt_store_lanes(c, adds ? pt_add_sums(of, pt_load_lanes(c, 4, lanes), sums[i][v]) : sums[i][v], lanes);
    }
  }
}

typedef void strip_function(strip *);
typedef strip_function *const strip_table[3][3]; /* for 6, 4 and 1 rows; then for VECTORS, 2 and 1 vectors */

#define STRIP(name, of, rows, vectors) \
  static void name##_##rows##_##vectors(strip *job) { multiply_strip(of, rows, vectors, job); }
#ifdef PT_MANY_REGISTERS
#define STRIPS_OF(name, of, rows) STRIP(name, of, rows, 4) STRIP(name, of, rows, 2) STRIP(name, of, rows, 1)
#define NAMES_OF(name, rows) {name##_##rows##_4, name##_##rows##_2, name##_##rows##_1}
#else
#define STRIPS_OF(name, of, rows) STRIP(name, of, rows, 2) STRIP(name, of, rows, 1)
#define NAMES_OF(name, rows) {name##_##rows##_2, name##_##rows##_2, name##_##rows##_1}
#endif
#define STRIPS(name, of) \
  STRIPS_OF(name, of, 6) STRIPS_OF(name, of, 4) STRIPS_OF(name, of, 1) \
  static strip_table name = {NAMES_OF(name, 6), NAMES_OF(name, 4), NAMES_OF(name, 1)};

STRIPS(float_strips, PT_OF_FP32)
STRIPS(int8_strips, PT_OF_INT8)
STRIPS(int32_strips, PT_OF_INT32)
PT_IF_BF16_DOT(STRIPS(bf16_strips, PT_OF_BF16_FLUSHED))

static strip_function *const *functions_for(pt_factors of, int rows) {
  const int place = rows == 6 ? 0 : rows == 4 ? 1 : 2;
  PT_IF_BF16_DOT(if (of == PT_OF_BF16_FLUSHED) return bf16_strips[place];)
  return (of == PT_OF_INT8 ? int8_strips : of == PT_OF_INT32 ? int32_strips : float_strips)[place];
}

/* The whole panels of a block's `n` columns, and then what is left of the last. */
static void multiply_columns(pt_factors of, int rows, strip *job, const char *b, char *c, pt_int n) {
  strip_function *const *functions = functions_for(of, rows);
  const pt_int panels = n / WIDTH;
  job->b = b, job->c = c, job->count = panels;
  if (panels) functions[0](job);
  for (pt_int j = panels * WIDTH, vectors; j < n; j += vectors * PT_LANES) {
    vectors = n - j >= 2 * PT_LANES ? 2 : 1;
    job->b = b + panels * job->b_panel + 4 * (j % WIDTH), job->c = c + 4 * j;
    job->count = 1, job->lanes = pt_lanes_left(n - j);
    functions[vectors == 2 ? 1 : 2](job);
  }
}

/* Packing */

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

PT_INLINE pt_vi words_at(pt_factors of, const char *run, pt_int at, pt_int k) {
  const char *from = run + at * pt_factor_size(of);
  return k - at >= PT_LANES * pt_word_group(of) ? pt_load_words(of, from) : pt_load_last_words(of, from, k - at);
}

PT_INLINE void pack_strip(pt_factors of, char *packed, pt_matrix a, pt_int m, pt_int k) {
  const pt_int step = PT_LANES * pt_word_group(of);
  for (pt_int i = 0; i < m; i++) {
    const char *run = a.data + i * a.row;
    char *to = packed + i * PACKED_ROW;
    pt_int at = 0;
    for (; at + step <= k; at += step, to += 4 * PT_LANES)
      pt_store4(to, pt_load_words(of, run + at * pt_factor_size(of)));
    if (at < k) pt_store4(to, words_at(of, run, at, k));
  }
}

/* For a `b` whose rows are dense. */
PT_INLINE void pack_rows(pt_factors of, char *block, pt_int panel_bytes, pt_matrix b, pt_int k, pt_int n) {
  const int group = pt_word_group(of), size = pt_factor_size(of);
  for (pt_int at = 0; at < k; at += group, block += 4 * WIDTH) {
    const char *from = b.data + at * b.row;
    char *to = block;
    pt_int j = 0;
    for (; at + group <= k && j + WIDTH <= n; j += WIDTH, to += panel_bytes) {
      pt_vi words[VECTORS];
      interleave_row(of, words, from + j * size, b.row);
      PT_UNROLLED for (int v = 0; v < VECTORS; v++) pt_store4(to + 4 * PT_LANES * v, words[v]);
    }
    for (; j < n; j += PT_LANES) {
      pt_vi words = pt_interleave(of, from + j * size, b.row, k - at, pt_lanes_left(n - j));
      pt_store4(block + j / WIDTH * panel_bytes + 4 * (j % WIDTH), words);
    }
  }
}

/* For a `b` whose columns are dense. */
PT_INLINE void pack_columns(pt_factors of, char *block, pt_int panel_bytes, pt_matrix b, pt_int k, pt_int n) {
  const pt_int step = PT_LANES * pt_word_group(of);
  for (pt_int j = 0; j < n; j += PT_LANES) {
    char *to = block + j / WIDTH * panel_bytes + 4 * (j % WIDTH);
    for (pt_int at = 0; at < k; at += step, to += 4 * WIDTH * PT_LANES) {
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
      PT_UNROLLED for (int l = 0; l < PT_LANES; l++) pt_store4(to + 4 * WIDTH * l, pt_as_right_words(of, square[l]));
    }
  }
}

static pt_matrix part_of(pt_matrix x, pt_int row, pt_int column) {
  return (pt_matrix){x.data + row * x.row + column * x.column, x.row, x.column};
}

static pt_matrix with_dense_rows(pt_matrix x, pt_int rows, pt_int columns, int size, char *spare, pt_int row_bytes) {
  if (x.column == size || columns == 1) return x;
  pt_copy(spare, (const pt_int[]){row_bytes, size}, x.data, (const pt_int[]){x.row, x.column},
          (const pt_int[]){rows, columns}, 2, size);
  return (pt_matrix){spare, row_bytes, size};
}

static int is_usable_as_it_lies(pt_factors of, pt_matrix b, pt_int n) {
  return pt_factor_size(of) == 4 && b.column == 4 && n % PT_LANES == 0 && 0 <= b.row && b.row <= CLOSE_ROWS;
}

/* One more row keeps the panels from starting in the same set of the cache. */
static pt_int panel_bytes_of(pt_factors of, pt_int k) {
  const pt_int step = PT_LANES * pt_word_group(of);
  return 4 * WIDTH * ((k + step - 1) / step * PT_LANES + 1);
}

static pt_int panel_count(pt_int n) { return (n + WIDTH - 1) / WIDTH; }

static void pack_block(pt_factors of, char *block, pt_int panel_bytes, pt_matrix b, pt_int k, pt_int n, char *spare) {
  const int size = pt_factor_size(of);
  if (b.row == size && b.column != size) {
    PT_SPECIALIZE(of, pack_columns, block, panel_bytes, b, k, n)
  } else {
    b = with_dense_rows(b, k, n, size, spare, n * size);
    PT_SPECIALIZE(of, pack_rows, block, panel_bytes, b, k, n)
  }
}

/* All blocks of `b`, packed, in memory that other products by the same `b` use too. */
static pt_memo open_memo(const pt_product *p, pt_int depth) {
  const pt_matrix b = p->b;
  if (p->m * p->n * p->k < LEAST_SHARING || b.row < 0 || b.column < 0) return (pt_memo){0};
  if (is_usable_as_it_lies(p->factors, b, p->n)) return (pt_memo){0};
  const pt_int start = (pt_int)(pt_uint)b.data, rest = p->k % depth;
  const pt_int end = start + (p->k - 1) * b.row + (p->n - 1) * b.column + pt_factor_size(p->factors);
  const pt_memo_key key = {{start, end}, {b.row, b.column, p->k, p->n, p->factors, depth}};
  const pt_int whole = p->k / depth * panel_bytes_of(p->factors, depth);
  const pt_int per_panel = whole + (rest ? panel_bytes_of(p->factors, rest) : 0);
  return p->strand->services->open_memo(p->strand, &key, panel_count(p->n) * per_panel);
}

/* Fetching */

/* The lines of a part of a matrix, `offset` bytes further on, to be fetched in so many turns. */
static region region_of(pt_matrix x, pt_int offset, pt_int rows, pt_int columns, int size, pt_int turns) {
  const int by_rows = x.column == size;
  const pt_int skew = (pt_int)(((pt_uint)x.data + (pt_uint)offset) % PT_LINE), runs = by_rows ? rows : columns;
  if (!by_rows && x.row != size) return (region){0};
  const pt_int share = runs <= turns ? 1 : (unsigned)(runs + turns - 1) / (unsigned)turns;
  const pt_int bytes = (by_rows ? columns : rows) * size + skew;
  return (region){x.data, offset - skew, by_rows ? x.row : x.column, bytes, runs, share};
}

/* The block after the one at (at, column). After the last comes the product that is likely to follow. */
static region next_block(const pt_product *p, pt_int at, pt_int column, pt_int depth, pt_int columns, pt_int turns) {
  pt_int offset = 0;
  if ((at += depth) >= p->k) at = 0, column += columns;
  if (column >= p->n && !p->b_step) return (region){0};
  if (column >= p->n) column = 0, offset = p->b_step;
  const pt_int k = pt_int_min(depth, p->k - at), n = pt_int_min(columns, p->n - column);
  return region_of(part_of(p->b, at, column), offset, k, n, pt_factor_size(p->factors), turns);
}

static int rows_of_strip(pt_int left) { return left >= 6 && left != 8 ? 6 : left >= 4 ? 4 : 1; }

/* All rows of `a`, from the factor `at` on, times one block. */
static void multiply_block(const pt_product *p, strip *job, const char *panels, pt_int at, pt_int k, pt_int column,
                           pt_int n, char *work) {
  const pt_factors of = p->factors;
  const int size = pt_factor_size(of), group = pt_word_group(of), are_words = size * group == 4 && k % group == 0;
  char *packed = work, *turned = work + ROWS * PACKED_ROW;
  for (pt_int first = 0, m; first < p->m; first += m) {
    m = p->a.column == size || p->m - first <= BAND ? p->m - first : BAND;
    const pt_matrix band = with_dense_rows(part_of(p->a, first, at), m, k, size, turned, PACKED_ROW);
    const int is_close = band.data == turned || (0 <= band.row && band.row <= CLOSE_ROWS);
    for (pt_int row = 0, rows; row < m; row += rows) {
      rows = rows_of_strip(m - row);
      const pt_matrix a = part_of(band, row, 0);
      job->a = a.data, job->a_row = a.row;
      if (!are_words || (!is_close && n > 2 * WIDTH)) {
        PT_SPECIALIZE(of, pack_strip, packed, a, rows, k)
        job->a = packed, job->a_row = PACKED_ROW;
      }
      const pt_int next = first + row + rows, turns = panel_count(n);
      if (!is_close && next < p->m)
        job->next_a = region_of(part_of(p->a, next, at), 0, pt_int_min(ROWS, p->m - next), k, size, turns);
      multiply_columns(of, (int)rows, job, panels, p->c + (first + row) * p->c_row + 4 * column, n);
    }
  }
}

void pt_multiply_by_panels(const pt_product *p, char *work) {
  const int group = pt_word_group(p->factors), flatter = p->m <= FEW_ROWS && p->b.row != pt_factor_size(p->factors);
  const pt_int depth = (flatter ? DEPTH / FLATTER : DEPTH) * group, columns = flatter ? COLUMNS * FLATTER : COLUMNS;
  const pt_memo memo = open_memo(p, depth);
  const int is_packed = memo.data && !memo.is_new;
  char *block = memo.data ? memo.data : work, *spare = work + BLOCK_BYTES;
  for (pt_int column = 0; column < p->n; column += columns)
    for (pt_int at = 0; at < p->k; at += depth) {
      const pt_int k = pt_int_min(depth, p->k - at), n = pt_int_min(columns, p->n - column);
      const pt_int turns = (p->m + ROWS - 1) / ROWS * panel_count(n), panel_bytes = panel_bytes_of(p->factors, k);
      const pt_matrix b = part_of(p->b, at, column);
      strip job = {.c_row = p->c_row, .words = (k + group - 1) / group, .adds = p->adds || at > 0};
      if (!is_packed) job.next_b = next_block(p, at, column, depth, columns, turns);
      if (is_usable_as_it_lies(p->factors, b, n)) {
        job.b_row = b.row, job.b_panel = 4 * WIDTH;
        multiply_block(p, &job, b.data, at, k, column, n, spare);
        continue;
      }
      job.b_row = 4 * WIDTH, job.b_panel = panel_bytes;
      if (!is_packed) pack_block(p->factors, block, panel_bytes, b, k, n, spare);
      multiply_block(p, &job, block, at, k, column, n, spare);
      if (memo.data) block += panel_count(n) * panel_bytes;
    }
  if (memo.data) p->strand->services->close_memo(p->strand, &memo);
}
