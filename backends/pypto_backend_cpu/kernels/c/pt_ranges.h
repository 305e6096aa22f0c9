/* Interval arithmetic for footprints. Each result holds every value that the scalar op of that name can give. */
#ifndef PT_RANGES_H
#define PT_RANGES_H

#include "pt_scalars.h"

/* Both ends belong to it. The range of a value that is never computed may be anything. */
typedef struct {
  pt_int low, high;
} pt_range;

typedef pt_range pt_range_function(pt_range, pt_range);
__attribute__((const)) pt_range_function pt_range_add, pt_range_sub, pt_range_mul, pt_range_floordiv, pt_range_mod,
    pt_range_min, pt_range_max, pt_range_shl, pt_range_shr, pt_range_and, pt_range_either;
__attribute__((const)) pt_range pt_range_wrap(pt_range, pt_range limits);
__attribute__((const)) pt_range pt_range_below(pt_range, pt_range count); /* its part from 0 up to before `count` */
__attribute__((const)) pt_range pt_range_loop(pt_range start, pt_range stop, pt_range step);

void pt_touch_nothing(pt_box *, int count);
void pt_touch(pt_box *, const pt_tensor *, const pt_range *spans, int rank);

#endif
