#include "pt_ranges.h"

#define ANY ((pt_range){-__INT64_MAX__ - 1, __INT64_MAX__})

static int is_exact(pt_range x) { return x.low == x.high; }

static pt_range around(pt_int a, pt_int b, pt_int c, pt_int d) {
  return (pt_range){pt_int_min(pt_int_min(a, b), pt_int_min(c, d)), pt_int_max(pt_int_max(a, b), pt_int_max(c, d))};
}

pt_range pt_range_add(pt_range a, pt_range b) {
  return __builtin_add_overflow(a.low, b.low, &a.low) || __builtin_add_overflow(a.high, b.high, &a.high) ? ANY : a;
}

pt_range pt_range_sub(pt_range a, pt_range b) {
  return __builtin_sub_overflow(a.low, b.high, &a.low) || __builtin_sub_overflow(a.high, b.low, &a.high) ? ANY : a;
}

pt_range pt_range_mul(pt_range a, pt_range b) {
  pt_int w, x, y, z;
  if (__builtin_mul_overflow(a.low, b.low, &w) || __builtin_mul_overflow(a.low, b.high, &x) ||
      __builtin_mul_overflow(a.high, b.low, &y) || __builtin_mul_overflow(a.high, b.high, &z))
    return ANY;
  return around(w, x, y, z);
}

static int is_positive(pt_range x) { return x.low > 0 && x.high > 0; }

pt_range pt_range_floordiv(pt_range a, pt_range b) {
  if (!is_positive(b)) return ANY;
  if (is_exact(b)) return (pt_range){a.low / b.low, a.high / b.low};
  return around(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high);
}

pt_range pt_range_mod(pt_range a, pt_range b) {
  if (!is_positive(b)) return ANY;
  if (is_exact(b) && a.low / b.low == a.high / b.low) return (pt_range){a.low % b.low, a.high % b.low};
  return (pt_range){a.low < 0 ? 1 - b.high : 0, b.high - 1};
}

pt_range pt_range_min(pt_range a, pt_range b) {
  return (pt_range){pt_int_min(a.low, b.low), pt_int_min(a.high, b.high)};
}
pt_range pt_range_max(pt_range a, pt_range b) {
  return (pt_range){pt_int_max(a.low, b.low), pt_int_max(a.high, b.high)};
}
pt_range pt_range_either(pt_range a, pt_range b) {
  return (pt_range){pt_int_min(a.low, b.low), pt_int_max(a.high, b.high)};
}

pt_range pt_range_shl(pt_range a, pt_range b) {
  if (pt_outside(b.low, 63) || pt_outside(b.high, 63)) return ANY;
  return pt_range_mul(a, (pt_range){(pt_int)1 << b.low, (pt_int)1 << b.high});
}

pt_range pt_range_shr(pt_range a, pt_range b) {
  return is_exact(b) ? (pt_range){pt_int_shr(a.low, b.low), pt_int_shr(a.high, b.low)} : ANY;
}

pt_range pt_range_and(pt_range a, pt_range b) {
  if (is_exact(a) && is_exact(b)) return (pt_range){a.low & b.low, a.low & b.low};
  return b.low >= 0 ? (pt_range){0, b.high} : a.low >= 0 ? (pt_range){0, a.high} : ANY;
}

pt_range pt_range_wrap(pt_range x, pt_range limits) {
  return limits.low <= x.low && x.high <= limits.high ? x : limits;
}

pt_range pt_range_below(pt_range x, pt_range count) {
  return (pt_range){pt_int_max(x.low, 0), pt_int_min(x.high, pt_int_max(count.high, 0) - 1)};
}

pt_range pt_range_loop(pt_range start, pt_range stop, pt_range step) {
  if (step.low < 0) return pt_range_either(start, stop);
  if (stop.high <= start.low) return start;
  pt_uint reach = (pt_uint)stop.high - 1 - (pt_uint)start.low;
  if (is_exact(start) && is_exact(step) && step.low) reach -= reach % (pt_uint)step.low;
  return (pt_range){start.low, (pt_int)((pt_uint)start.low + reach)};
}

void pt_touch_nothing(pt_box *boxes, int count) {
  for (int n = 0; n < count; n++) boxes[n] = (pt_box){{0}, {0}};
}

void pt_touch(pt_box *box, const pt_tensor *tensor, const pt_range *spans, int rank) {
  for (int axis = 0; axis < rank; axis++)
    if (pt_int_max(spans[axis].low, 0) > pt_int_min(spans[axis].high, tensor->shape[axis] - 1)) return;
  int is_first = box->hi[0] == 0;
  for (int axis = 0; axis < rank; axis++) {
    pt_int low = pt_int_max(spans[axis].low, 0), end = pt_int_min(spans[axis].high, tensor->shape[axis] - 1) + 1;
    box->lo[axis] = is_first ? low : pt_int_min(box->lo[axis], low);
    box->hi[axis] = pt_int_max(box->hi[axis], end);
  }
}
