/* Copies between strided boxes that do not overlap. */
#include "pt_tiles.h"
#include "pt_transpose.h"

PT_INLINE void copy_each(char *to, pt_int to_stride, const char *from, pt_int from_stride, int size, pt_int count) {
  for (pt_int n = 0; n < count; n++) __builtin_memcpy(to + n * to_stride, from + n * from_stride, size);
}

void pt_copy_elements(char *to, pt_int to_stride, const char *from, pt_int from_stride, int size, pt_int count) {
  switch (size) {
  case 1: copy_each(to, to_stride, from, from_stride, 1, count); break;
  case 2: copy_each(to, to_stride, from, from_stride, 2, count); break;
  case 4: copy_each(to, to_stride, from, from_stride, 4, count); break;
  default: copy_each(to, to_stride, from, from_stride, 8, count);
  }
}

enum { SHORT_ROW = 2048, ROWS_AHEAD = 6 };

typedef struct {
  pt_int count, to, from;
} axis;

static void copy_rows(char *to, const char *from, axis rows, pt_int bytes) {
  const pt_int vector = sizeof(pt_vi);
  for (pt_int row = 0; row < rows.count; row++, to += rows.to, from += rows.from) {
    /* The CPU's own prefetcher does not find short rows that lie far apart. */
    for (pt_int at = 0; at < bytes && bytes <= SHORT_ROW && row + ROWS_AHEAD < rows.count; at += PT_LINE) {
      if (rows.to != bytes) pt_prefetch(to, ROWS_AHEAD * rows.to + at);
      if (rows.from != bytes) pt_prefetch(from, ROWS_AHEAD * rows.from + at);
    }
    /* Not memcpy: we link to no version of it, and glibc's oldest does not use the wide vectors. */
    if (bytes % vector || bytes > SHORT_ROW) __builtin_memmove(to, from, (__SIZE_TYPE__)bytes);
    else for (pt_int at = 0; at < bytes; at += vector) pt_store4(to + at, pt_load4(from + at));
  }
}

#define EVEN_PLACE(lane, x) 2 * (lane)

/* As from interleaved pairs. The last element is never in a vector, which would read past it. */
static void copy_every_other(char *to, const char *from, int size, pt_int count) {
  for (; count > PT_LANES; count -= PT_LANES, to += PT_LANES * size, from += 2 * PT_LANES * size) {
    if (size == 2) pt_store2(to, pt_load4(from));
    else pt_store4(to, PT_SHUFFLE(pt_load4(from), pt_load4(from + sizeof(pt_vi)), EVEN_PLACE, ));
  }
  pt_copy_elements(to, size, from, 2 * size, size, count);
}

PT_INLINE void transpose_square(char *to, pt_int to_row, const char *from, pt_int from_row, int size) {
  pt_vi square[PT_LANES];
  PT_UNROLLED for (int n = 0; n < PT_LANES; n++, from += from_row)
    square[n] = size == 4 ? pt_load4(from) : size == 2 ? pt_load2(from) : pt_load1(from);
  pt_transpose(square);
  PT_UNROLLED for (int n = 0; n < PT_LANES; n++, to += to_row)
    size == 4 ? pt_store4(to, square[n]) : size == 2 ? pt_store2(to, square[n]) : pt_store1(to, square[n]);
}

/* The source is dense along `rows`, and the target along `columns`. The last squares overlap the ones before. */
static void transpose(char *to, const char *from, axis rows, axis columns, int size) {
  for (pt_int next_column = 0; next_column < columns.count; next_column += PT_LANES)
    for (pt_int next_row = 0; next_row < rows.count; next_row += PT_LANES) {
      pt_int row = pt_int_min(next_row, rows.count - PT_LANES);
      pt_int column = pt_int_min(next_column, columns.count - PT_LANES);
      char *target = to + row * rows.to + column * size;
      const char *source = from + column * columns.from + row * size;
      if (size == 4) transpose_square(target, rows.to, source, columns.from, 4);
      else if (size == 2) transpose_square(target, rows.to, source, columns.from, 2);
      else transpose_square(target, rows.to, source, columns.from, 1);
    }
}

static void copy_plane(char *to, const char *from, axis rows, axis columns, int size) {
  int has_squares = size <= 4 && rows.count >= PT_LANES && columns.count >= PT_LANES;
  if (columns.to == size && columns.from == size) copy_rows(to, from, rows, columns.count * size);
  else if (has_squares && columns.to == size && rows.from == size) transpose(to, from, rows, columns, size);
  else if (has_squares && rows.to == size && columns.from == size) transpose(to, from, columns, rows, size);
  else if ((size == 2 || size == 4) && columns.to == size && columns.from == 2 * size)
    for (pt_int row = 0; row < rows.count; row++)
      copy_every_other(to + row * rows.to, from + row * rows.from, size, columns.count);
  else
    for (pt_int row = 0; row < rows.count; row++)
      pt_copy_elements(to + row * rows.to, columns.to, from + row * rows.from, columns.from, size, columns.count);
}

static void copy_box(char *to, const char *from, const axis *axes, int rank, int size) {
  if (rank == 2) copy_plane(to, from, axes[0], axes[1], size);
  else
    for (pt_int n = 0; n < axes->count; n++)
      copy_box(to + n * axes->to, from + n * axes->from, axes + 1, rank - 1, size);
}

void pt_copy(char *to, const pt_int *to_strides, const char *from, const pt_int *from_strides, const pt_int *extent,
             int rank, int size) {
  axis axes[PT_MAX_RANK + 2] = {{1, 0, 0}, {1, size, size}}, *last = axes + 1;
  for (int n = 0; n < rank; n++) {
    axis next = {extent[n], to_strides[n], from_strides[n]};
    if (next.count <= 0) return;
    if (next.count == 1) continue;
    if (last->count == 1 || (last->to == next.to * next.count && last->from == next.from * next.count))
      next.count *= last->count;
    else
      last++;
    *last = next;
  }
  int used = (int)(last - axes);
  copy_box(to, from, used == 1 ? axes : axes + 1, used == 1 ? 2 : used, size);
}
