/* Adding to a window with the CPU's own atomics, so that the adds of all threads and processes count. */
#include "pt_peers.h"

enum { WORD = sizeof(pt_uint) };

PT_INLINE pt_int sum_of(pt_int a, pt_int b, int addition) {
  if (addition == PT_LOGICAL_OR) return a | b;
  if (addition == PT_WRAPPING) return (pt_int)((pt_uint)a + (pt_uint)b);
  if (addition == PT_WRAPPING_NIBBLE) return (a + b) & 15;
  return pt_encode(pt_decode(a, addition) + pt_decode(b, addition), addition);
}

/* Adds as many elements as `Unit` holds, in one exchange. */
#define ADD_AS(Unit, target, addend, size, addition)                                                                   \
  do {                                                                                                                 \
    Unit old = __atomic_load_n((Unit *)(target), __ATOMIC_RELAXED), total;                                             \
    do                                                                                                                 \
      for (int at = 0; at < (int)sizeof old; at += (size))                                                             \
        pt_write((char *)&total + at, size,                                                                            \
                 sum_of(pt_read((char *)&old + at, size), pt_read((addend) + at, size), addition));                    \
    while (!__atomic_compare_exchange_n((Unit *)(target), &old, total, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED));        \
  } while (0)

PT_INLINE void add_row_of(char *target, pt_int stride, const char *addend, pt_int count, int size, int addition) {
  while (count) {
    int fills_word = stride == size && (pt_uint)target % WORD == 0 && count * size >= WORD;
    if (fills_word || size == WORD) ADD_AS(pt_uint, target, addend, size, addition);
    else if (size == 4) ADD_AS(unsigned, target, addend, size, addition);
    else if (size == 2) ADD_AS(unsigned short, target, addend, size, addition);
    else ADD_AS(unsigned char, target, addend, size, addition);
    int done = fills_word ? WORD / size : 1;
    target += done * stride;
    addend += done * size;
    count -= done;
  }
}

static void add_row(char *target, pt_int stride, const char *addend, pt_int count, int size, int addition) {
  if (addition == PT_FP32) add_row_of(target, stride, addend, count, 4, PT_FP32);
  else if (size == 1) add_row_of(target, stride, addend, count, 1, addition);
  else if (size == 2) add_row_of(target, stride, addend, count, 2, addition);
  else if (size == 4) add_row_of(target, stride, addend, count, 4, PT_WRAPPING);
  else add_row_of(target, stride, addend, count, 8, PT_WRAPPING);
}

static void add_from_axis(int axis, const pt_tensor *target, char *to, const pt_tensor *addend, const char *from,
                          int addition) {
  if (axis == target->rank - 1) {
    add_row(to, target->stride[axis], from, target->shape[axis], target->itemsize, addition);
    return;
  }
  for (pt_int n = 0; n < target->shape[axis]; n++)
    add_from_axis(axis + 1, target, to + n * target->stride[axis], addend, from + n * addend->stride[axis], addition);
}

void pt_add_atomically(const pt_tensor *target, const pt_tensor *addend, int addition) {
  add_from_axis(0, target, target->data, addend, addend->data, addition);
}
