/* Loads and stores: the bounds rule, and the choice between a tensor's own memory and a spare tile. */
#include "pt_tiles.h"

_Static_assert(sizeof(pt_view) <= PT_VIEW_BYTES, "the spare tile would overlap its view");
_Static_assert(sizeof(pt_history) == 32, "scratch.py has its size");

/* A jump now and then, as at the end of a row of tiles, leaves the step standing. */
pt_int pt_foresee(pt_history *history, const void *kernel, const char *address, pt_int otherwise) {
  if (history->kernel != kernel) *history = (pt_history){kernel, (pt_uint)address, 0, 0};
  pt_uint step = (pt_uint)address - history->last;
  history->last = (pt_uint)address;
  if (step == history->step) history->confidence += history->confidence < 4;
  else if (history->confidence >= 2) history->confidence -= 2;
  else history->step = step, history->confidence = 0;
  return history->confidence >= 2 ? (pt_int)history->step : otherwise;
}

enum { LEAST_UNCACHED_BYTES = 12 << 20 };

static __attribute__((cold)) pt_fit report(pt_strand *strand, const pt_access *access, const pt_tensor *tensor,
                                           const pt_int *offsets, int what) {
  pt_int numbers[2 * PT_MAX_RANK];
  for (int axis = 0; axis < access->rank; axis++) {
    numbers[axis] = tensor->shape[axis];
    numbers[access->rank + axis] = offsets[axis];
  }
  pt_fault(strand, pt_site_of(access, strand), what, numbers, access->rank * (what == PT_OUTSIDE ? 2 : 1));
  return what == PT_OUTSIDE ? PT_FAILED : PT_CUT;
}

PT_INLINE pt_fit locate(pt_view *view, pt_strand *strand, const pt_access *access, const pt_tensor *tensor,
                        const pt_int *box, int rank) {
  view->access = access;
  for (int axis = 0; axis < rank; axis++)
    if (pt_unlikely(box[rank + axis] <= 0)) {
      *view = (pt_view){.access = access};
      return PT_CUT;
    }
  char *home = tensor->data;
  pt_int below = 0, above = access->size;
  int is_cut = 0;
  for (int axis = 0; axis < rank; axis++) {
    pt_int start = box[axis], size = tensor->shape[axis], stride = tensor->stride[axis];
    if (pt_unlikely(pt_outside(start, size))) return report(strand, access, tensor, box, PT_OUTSIDE);
    pt_int count = pt_int_min(box[rank + axis], size - start), reach = (count - 1) * stride;
    is_cut |= count < box[rank + axis];
    home += start * stride;
    below += pt_int_min(reach, 0);
    above += pt_int_max(reach, 0);
    view->extent[axis] = count;
    view->stride[axis] = view->home_stride[axis] = stride;
  }
  view->data = view->home = home;
  view->low = home + below;
  view->high = home + above;
  if (!is_cut) return PT_INSIDE;
  return access->flags & PT_OVERHANGS ? PT_CUT : report(strand, access, tensor, box, PT_CLIPPED);
}

pt_fit pt_locate(pt_view *view, pt_strand *strand, const pt_access *access, const pt_tensor *tensor,
                 const pt_int *box) {
  if (access->rank == 2) return locate(view, strand, access, tensor, box, 2);
  return locate(view, strand, access, tensor, box, access->rank);
}

static int has_usable_rows(const pt_view *view) {
  const pt_access *access = view->access;
  int last = access->rank - 1;
  return view->stride[last] == access->size || access->shape[last] == 1 || access->flags & PT_ANY_LAST_STRIDE;
}

static int fills_tile(const pt_view *view) {
  for (int axis = 0; axis < view->access->rank; axis++)
    if (view->extent[axis] != view->access->shape[axis]) return 0;
  return 1;
}

pt_int pt_use_spare(pt_view *view) {
  pt_int bytes = view->access->size;
  for (int axis = view->access->rank - 1; axis >= 0; axis--) {
    view->stride[axis] = bytes;
    bytes *= view->access->shape[axis];
  }
  view->data = pt_spare(view);
  return bytes;
}

void pt_preload(pt_view *view) {
  if (view->data == view->home) return;
  pt_copy(view->data, view->stride, view->home, view->home_stride, view->extent, view->access->rank,
          view->access->size);
}

void pt_detach(pt_view *view) {
  if (view->data == pt_spare(view)) return;
  pt_int bytes = pt_use_spare(view);
  if (!fills_tile(view)) __builtin_memset(view->data, 0, (__SIZE_TYPE__)bytes);
  pt_preload(view);
  view->low = view->high = 0;
}

void pt_densify(pt_view *view) {
  pt_int bytes = view->access->size;
  for (int axis = view->access->rank - 1; axis >= 0; bytes *= view->access->shape[axis--])
    if (view->access->shape[axis] > 1 && view->stride[axis] != bytes) pt_detach(view);
}

void pt_settle_load(pt_view *view, pt_fit fit) {
  int is_complete = view->access->flags & PT_UNPADDED || fills_tile(view);
  if (fit == PT_CUT || !has_usable_rows(view) || !is_complete) pt_detach(view);
}

int pt_open_load(pt_view *view, pt_strand *strand, const pt_access *access, const pt_tensor *tensor,
                 const pt_int *box) {
  pt_fit fit = pt_locate(view, strand, access, tensor, box);
  if (fit == PT_FAILED) return 1;
  pt_settle_load(view, fit);
  return 0;
}

/* An output this large is out of the cache before anything reads it, and would push the inputs out on its way.
   Whole lines that go past the cache need not be read first, either. */
static int should_bypass(const pt_view *view, const pt_tensor *tensor) {
  pt_int bytes = tensor->itemsize, starts = (pt_int)(pt_uint)view->home;
  for (int axis = 0; axis < view->access->rank; axis++) bytes *= tensor->shape[axis];
  for (int axis = 0; axis < view->access->rank - 1; axis++) starts |= view->stride[axis];
  return bytes >= LEAST_UNCACHED_BYTES && starts % PT_LINE == 0;
}

void pt_settle_store(pt_view *view, pt_fit fit, const pt_tensor *tensor) {
  if (fit == PT_CUT || !has_usable_rows(view)) pt_use_spare(view);
  view->bypasses = view->access->flags & PT_MAY_BYPASS && view->data == view->home && should_bypass(view, tensor);
}

int pt_open_store(pt_view *view, pt_strand *strand, const pt_access *access, const pt_tensor *tensor,
                  const pt_int *box) {
  pt_fit fit = pt_locate(view, strand, access, tensor, box);
  if (fit == PT_FAILED) return 1;
  pt_settle_store(view, fit, tensor);
  return 0;
}

void pt_deliver(pt_view *view, const char *from, const pt_int *strides) {
  pt_copy(view->home, view->home_stride, from, strides, view->extent, view->access->rank, view->access->size);
}

void pt_close_store(pt_view *view) {
  if (view->data != view->home) pt_deliver(view, view->data, view->stride);
  if (view->bypasses) pt_await_bypasses();
}

static void fetch_rows(const char *start, pt_int offset, const pt_int *shape, const pt_int *stride, int rank) {
  if (rank > 1) {
    for (pt_int n = 0; n < *shape; n++) fetch_rows(start, offset + n * *stride, shape + 1, stride + 1, rank - 1);
    return;
  }
  const pt_int skew = (pt_int)(((pt_uint)start + (pt_uint)offset) % PT_LINE);
  for (pt_int at = -skew; at < *shape * *stride; at += PT_LINE) pt_prefetch(start, offset + at);
}

void pt_fetch_box(const pt_tensor *tensor, const pt_int *box) {
  const int rank = tensor->rank;
  pt_int offset = 0;
  for (int axis = 0; axis < rank; axis++) {
    if (pt_outside(box[axis], tensor->shape[axis])) return;
    offset += box[axis] * tensor->stride[axis];
  }
  if (tensor->stride[rank - 1] == tensor->itemsize) fetch_rows(tensor->data, offset, box + rank, tensor->stride, rank);
}

typedef struct {
  pt_uint low, high;
} bytes;

static bytes bytes_of(const pt_tensor *tensor) {
  bytes all = {(pt_uint)tensor->data, (pt_uint)tensor->data + (pt_uint)tensor->itemsize};
  for (int axis = 0; axis < tensor->rank; axis++) {
    pt_int reach = pt_int_max(tensor->shape[axis] - 1, 0) * tensor->stride[axis];
    all.low += (pt_uint)pt_int_min(reach, 0), all.high += (pt_uint)pt_int_max(reach, 0);
  }
  return all;
}

int pt_may_merge(const pt_tensor *const *tensors, const pt_int *columns, int count, int written) {
  for (int n = 0; n < count; n++) {
    if (columns[n] && tensors[n]->shape[tensors[n]->rank - 1] < columns[n]) return 0;
    const bytes own = bytes_of(tensors[n]);
    for (int earlier = 0; earlier < n && earlier < written; earlier++) {
      const bytes other = bytes_of(tensors[earlier]);
      if (own.low < other.high && other.low < own.high) return 0;
    }
  }
  return 1;
}
