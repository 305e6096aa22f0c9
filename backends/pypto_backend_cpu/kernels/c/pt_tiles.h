/* What generated kernels call for whole tiles. Strides are in bytes. Calls that return int do as pt_services's. */
#ifndef PT_TILES_H
#define PT_TILES_H

#include "pt_lanes.h"

void pt_copy(char *to, const pt_int *to_strides, const char *from, const pt_int *from_strides, const pt_int *extent,
             int rank, int size);

PT_INLINE pt_int pt_clamp(pt_int count, pt_int size) { return pt_int_min(pt_int_max(count, 0), size); }

/* Learns how far one place in a kernel moves through memory between its visits, within a task and from one task to
   the next, so that the next tile can be fetched while this one is computed. It lies in scratch, and may start as
   anything: a wrong guess costs only time. */
typedef struct {
  const void *kernel;
  pt_uint last, step, confidence;
} pt_history;

#define PT_HISTORY(n) ((pt_history *)scratch + (n))
pt_int pt_foresee(pt_history *, const void *kernel, const char *address, pt_int otherwise); /* a step in bytes */

/* Boxes of tensors */

enum {
  PT_ANY_LAST_STRIDE = 1, /* the code reads the view's last stride; else it takes rows to be dense */
  PT_UNPADDED = 2,        /* the code stays within the extent */
  PT_OVERHANGS = 4,       /* running over the edge is silent */
  PT_MAY_BYPASS = 8,      /* the kernel never reads what it stores here */
  PT_ADDS = 16            /* a store to a peer that adds */
};

/* What is fixed about one access. `shape` is the tile's. */
typedef struct {
  int own_site, rank, size, flags;
  pt_int shape[PT_MAX_RANK];
} pt_access;

PT_INLINE int pt_site_of(const pt_access *access, const pt_strand *strand) {
  return strand->first_site + access->own_site;
}

/* A tile's box in a tensor. Generated loops use `data` and `stride`. Those name the tensor's own memory where they
   can, and otherwise a dense spare tile, which lies PT_VIEW_BYTES after the start of this record. */
typedef struct {
  char *data;
  pt_int stride[PT_MAX_RANK];
  char *low, *high; /* the tensor's bytes that it reads or writes */
  int bypasses;     /* stores go past the cache */
  const pt_access *access;
  char *home;
  pt_int home_stride[PT_MAX_RANK], extent[PT_MAX_RANK];
  char *staged_for; /* peers.c: where a tile goes once it is complete in the spare, or null */
  int is_far;       /* that is the rank's own copy, and stands for one behind the link */
} pt_view;

#define PT_VIEW_BYTES 192
#define PT_VIEW(offset) ((pt_view *)(scratch + (offset)))

/* `box` holds the offsets, then the extent. */
int pt_open_load(pt_view *, pt_strand *, const pt_access *, const pt_tensor *, const pt_int *box);
int pt_open_store(pt_view *, pt_strand *, const pt_access *, const pt_tensor *, const pt_int *box);

/* The steps of those two. The first sets all of the view as if it used the tensor's memory. An empty box counts as
   cut, and has no `home`. */
typedef enum { PT_FAILED, PT_INSIDE, PT_CUT } pt_fit;
pt_fit pt_locate(pt_view *, pt_strand *, const pt_access *, const pt_tensor *, const pt_int *box);
void pt_settle_load(pt_view *, pt_fit);
void pt_settle_store(pt_view *, pt_fit, const pt_tensor *);

PT_INLINE char *pt_spare(pt_view *view) { return (char *)view + PT_VIEW_BYTES; }
pt_int pt_use_spare(pt_view *); /* returns its bytes */

void pt_detach(pt_view *);  /* a loaded tile moves to its spare, where no store can reach it */
void pt_densify(pt_view *); /* the same, unless it is dense already */
void pt_preload(pt_view *); /* a store's `data` gets what the tensor holds */
void pt_close_store(pt_view *);
void pt_deliver(pt_view *, const char *from, const pt_int *strides); /* a store of a finished tile */

PT_INLINE void pt_protect(pt_view *loaded, const char *low, const char *high) {
  if (pt_unlikely(low < loaded->high && loaded->low < high)) pt_detach(loaded);
}

/* Starts to bring a box into the cache, if it starts inside the tensor. `box` holds the offsets, then the shape. */
void pt_fetch_box(const pt_tensor *, const pt_int *box);

/* Whether each tensor has so many columns, and none of the first `written` shares a byte with another. */
int pt_may_merge(const pt_tensor *const *tensors, const pt_int *columns, int count, int written);

/* Indexing and order. Indices and results are dense. */

int pt_take(pt_strand *, const pt_access *, const pt_tensor *source, const char *indices, int index_size,
            const pt_int *extent, char *result);
int pt_scatter(pt_strand *, const pt_access *, const pt_tensor *target, const char *indices, int index_size,
               const pt_int *extent, const char *source);

typedef enum { PT_FLOAT_KEYS, PT_SIGNED_KEYS, PT_UNSIGNED_KEYS } pt_keys; /* FP32, INT64 and UINT64 */

/* The keys are [outer, length, inner], of which the first `count` along the middle axis take part. */
void pt_arg_extreme(int *places, const char *keys, pt_keys, pt_int outer, pt_int length, pt_int inner, pt_int count,
                    int wants_least);

/* `work` has 36 bytes for each element of a row or a run, and for 32 more. */
void pt_argsort(int *places, const char *keys, pt_keys, pt_int rows, pt_int length, char *work);
/* Records have 8 bytes, and start with a float. Of each run, only the first `wanted` are written. */
void pt_sort_records(char *result, const char *records, int key_size, pt_int runs, pt_int length, pt_int wanted,
                     char *work);

/* Matrix products */

typedef enum { PT_OF_FP32, PT_OF_FP16, PT_OF_BF16, PT_OF_BF16_FLUSHED, PT_OF_INT8, PT_OF_INT32 } pt_factors;

typedef struct {
  const char *data;
  pt_int row, column;
} pt_matrix;

/* c = a @ b, or c += a @ b. The rows of `c` are dense. */
typedef struct {
  char *c;
  pt_int c_row;
  pt_matrix a, b;
  pt_int m, n, k;
  pt_factors factors;
  int adds;
  pt_int b_step; /* bytes to where `b` is likely to be next time, or 0 */
  pt_strand *strand; /* through which it asks for idle threads, and for a `b` that is packed already */
} pt_product;

#define PT_PRODUCT_WORK_BYTES (264 << 10)

void pt_multiply(const pt_product *, char *work);

/* Leaves a product of tensors in `waiting`, so that the next one, if it only goes on along k, becomes part of it.
   `work` follows all other scratch. Call pt_finish before anything else uses `c` or writes a tensor. */
void pt_multiply_later(pt_product *waiting, const pt_product *, const char *scratch, char *work);

PT_INLINE void pt_finish(pt_product *waiting, char *work) {
  if (waiting->k) pt_multiply(waiting, work), waiting->k = 0;
}

/* pt_finish and pt_deliver, for an accumulator that is not needed again. The view's leading axes have one element. */
void pt_deliver_product(pt_view *, const char *from, const pt_int *strides, pt_product *waiting, char *work);

#endif
