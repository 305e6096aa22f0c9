#include "regions.h"

static pt_int least(pt_int a, pt_int b) { return a < b ? a : b; }
static pt_int greatest(pt_int a, pt_int b) { return a > b ? a : b; }
static pt_int floor_quotient(pt_int a, pt_int b) { return a / b - (a % b < 0); }

void pt_region_of(pt_region *region, const pt_tensor *view, const pt_box *box) {
  pt_int counts[PT_MAX_RANK], strides[PT_MAX_RANK];
  int moving = 0;
  region->start = (pt_int)(size_t)view->data;
  region->run = region->reach = region->rank = 0;
  for (int axis = view->rank; axis--;) {
    pt_int first = box ? box->lo[axis] : 0, end = box ? box->hi[axis] : view->shape[axis];
    if (end <= first) return;
    pt_int stride = view->stride[axis];
    region->start += (stride < 0 ? end - 1 : first) * stride;
    if (end - first == 1 || !stride) continue;
    if (stride < 0) stride = -stride;
    int place = moving++;
    for (; place && strides[place - 1] > stride; place--) {
      strides[place] = strides[place - 1];
      counts[place] = counts[place - 1];
    }
    strides[place] = stride;
    counts[place] = end - first;
  }
  region->run = region->reach = view->itemsize;
  for (int n = 0; n < moving; n++) {
    pt_int wider = region->reach + (counts[n] - 1) * strides[n], rank = region->rank;
    if (strides[n] < region->reach || (strides[n] == region->reach && !rank)) {
      region->run = wider;
      region->rank = 0;
    } else if (rank && strides[n] == region->count[rank - 1] * region->stride[rank - 1]) {
      region->count[rank - 1] *= counts[n];
    } else {
      region->count[rank] = counts[n];
      region->stride[rank] = strides[n];
      region->rank++;
    }
    region->reach = wider;
  }
}

int pt_same_region(const pt_region *a, const pt_region *b) {
  if (a->start != b->start || a->run != b->run || a->rank != b->rank) return 0;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->count[axis] != b->count[axis] || a->stride[axis] != b->stride[axis]) return 0;
  return 1;
}

/* A region's `rank` narrowest axes, from `start`. */
typedef struct {
  const pt_region *whole;
  pt_int start, reach, rank;
} part;

static part all_of(const pt_region *region) { return (part){region, region->start, region->reach, region->rank}; }
static pt_int rows_of(part p) { return p.whole->count[p.rank - 1]; }
static pt_int pitch_of(part p) { return p.rank ? p.whole->stride[p.rank - 1] : 0; }

static part row(part p, pt_int number) {
  return (part){p.whole, p.start + number * pitch_of(p), p.reach - (rows_of(p) - 1) * pitch_of(p), p.rank - 1};
}

static pt_int size_of(part p) {
  pt_int size = p.whole->run;
  for (int axis = 0; axis < p.rank; axis++) size *= p.whole->count[axis];
  return size;
}

static pt_int common(part a, part b) {
  pt_int hull = least(a.start + a.reach, b.start + b.reach) - greatest(a.start, b.start);
  if (hull <= 0) return 0;
  if (!a.rank && !b.rank) return hull;
  if (pitch_of(b) > pitch_of(a)) return common(b, a);
  if (!b.rank && hull == a.reach) return size_of(a);
  pt_int pitch = pitch_of(a), gap = b.start - a.start, first = floor_quotient(gap, pitch), total = 0;
  if (pitch_of(b) == pitch) {
    for (pt_int shift = first; shift <= first + 1; shift++) {
      pt_int rows = least(rows_of(a), rows_of(b) + shift) - greatest(0, shift);
      if (rows > 0) total += rows * common(row(a, shift), row(b, 0));
    }
    return total;
  }
  pt_int end = least(rows_of(a), (gap + b.reach - 1) / pitch + 1);
  for (pt_int number = greatest(0, first); number < end; number++) total += common(row(a, number), b);
  return total;
}

pt_int pt_region_size(const pt_region *region) { return size_of(all_of(region)); }
pt_int pt_common_bytes(const pt_region *a, const pt_region *b) { return common(all_of(a), all_of(b)); }
