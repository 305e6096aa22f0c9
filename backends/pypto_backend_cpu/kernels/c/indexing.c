/* `take` and `scatter`: elements named by their row-major numbers. */
#include "pt_tiles.h"

typedef enum { CHECK, TAKE, SCATTER } action;

typedef struct {
  const pt_tensor *data;
  pt_int size;
  int is_dense;
  const char *indices;
  int index_size;
  char *tile;
  pt_int wrong;
} job;

PT_INLINE pt_int index_at(const char *indices, int index_size, pt_int n) {
  return index_size == 4 ? (int)pt_read(indices + 4 * n, 4) : pt_read(indices + 8 * n, 8);
}

static char *unravel(const pt_tensor *data, pt_int index) {
  char *element = data->data;
  for (int axis = data->rank - 1; axis > 0; axis--) {
    element += index % data->shape[axis] * data->stride[axis];
    index /= data->shape[axis];
  }
  return element + index * data->stride[0];
}

PT_INLINE int run_of(job *work, action what, int size, pt_int first, pt_int count) {
  const job fixed = *work;
  char *base = fixed.data->data;
  for (pt_int n = first; n < first + count; n++) {
    pt_int index = index_at(fixed.indices, fixed.index_size, n);
    if (pt_unlikely(pt_outside(index, fixed.size))) return work->wrong = index, 1;
    if (what == CHECK) continue;
    char *element = fixed.is_dense ? base + index * size : unravel(fixed.data, index);
    if (what == TAKE) __builtin_memcpy(fixed.tile + n * size, element, size);
    else __builtin_memcpy(element, fixed.tile + n * size, size);
  }
  return 0;
}

#define BY_SIZE(what) \
  (size == 4   ? run_of(work, what, 4, first, *extent) \
   : size == 2 ? run_of(work, what, 2, first, *extent) \
   : size == 1 ? run_of(work, what, 1, first, *extent) \
               : run_of(work, what, 8, first, *extent))

static int walk(job *work, action what, const pt_int *shape, const pt_int *extent, int rank, pt_int first) {
  int size = work->data->itemsize;
  if (rank == 1)
    return what == CHECK ? run_of(work, CHECK, 0, first, *extent) : what == TAKE ? BY_SIZE(TAKE) : BY_SIZE(SCATTER);
  for (pt_int n = 0; n < *extent; n++)
    if (walk(work, what, shape + 1, extent + 1, rank - 1, (first + n) * shape[1])) return 1;
  return 0;
}

static int visit(pt_strand *strand, const pt_access *access, job work, const pt_int *extent, action what) {
  work.size = work.is_dense = 1;
  for (int axis = work.data->rank - 1; axis >= 0; work.size *= work.data->shape[axis--])
    work.is_dense &= work.data->shape[axis] == 1 || work.data->stride[axis] == work.size * work.data->itemsize;
  if (!walk(&work, what, access->shape, extent, access->rank, 0)) return 0;
  pt_fault(strand, pt_site_of(access, strand), PT_OUTSIDE, (const pt_int[]){work.size, work.wrong}, 2);
  return 1;
}

int pt_take(pt_strand *strand, const pt_access *access, const pt_tensor *source, const char *indices, int index_size,
            const pt_int *extent, char *result) {
  job work = {.data = source, .indices = indices, .index_size = index_size, .tile = result};
  return visit(strand, access, work, extent, TAKE);
}

int pt_scatter(pt_strand *strand, const pt_access *access, const pt_tensor *target, const char *indices, int index_size,
               const pt_int *extent, const char *source) {
  job work = {.data = target, .indices = indices, .index_size = index_size, .tile = (char *)source};
  return visit(strand, access, work, extent, CHECK) || visit(strand, access, work, extent, SCATTER);
}
