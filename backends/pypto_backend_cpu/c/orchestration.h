/* What generated orchestration calls. A function keeps all its tensors in one array, and hands them on by number:
   with a variable and a copy for each use, the C compiler's time grows much faster than the program. */
#ifndef PT_ORCHESTRATION_H
#define PT_ORCHESTRATION_H

#include "pt_scalars.h"
#include "tasks.h"

#define PT_OUT_OF_LINE static __attribute__((noinline, unused))

PT_OUT_OF_LINE void pt_copy_view(pt_tensor *to, const pt_tensor *from) { *to = *from; }

/* `box` holds a start and a count for each axis. */
PT_OUT_OF_LINE void pt_subview(pt_tensor *view, const pt_tensor *whole, const pt_int *box) {
  *view = *whole;
  for (int axis = 0; axis < view->rank; axis++) pt_trim(view, axis, box[2 * axis], box[2 * axis + 1]);
}

PT_OUT_OF_LINE pt_tensor *pt_shaped(pt_tensor *tensor, const pt_int *shape, int rank, int itemsize) {
  *tensor = (pt_tensor){.rank = rank, .itemsize = itemsize};
  for (int axis = 0; axis < rank; axis++) tensor->shape[axis] = shape[axis];
  return tensor;
}

PT_OUT_OF_LINE void pt_gather_views(pt_tensor *passed, const pt_tensor *all, const int *numbers, int count) {
  for (int n = 0; n < count; n++) passed[n] = all[numbers[n]];
}

PT_OUT_OF_LINE pt_task *pt_described(pt_task *task, const pt_launch *launch, const pt_tensor *tensors,
                                     const pt_scalar *scalars, const pt_int *deps, pt_int dep_count, pt_int blocks) {
  *task = (pt_task){launch, tensors, scalars, deps, dep_count, blocks, 0};
  return task;
}

#endif
