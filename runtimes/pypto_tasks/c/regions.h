/* The bytes of strided views, and an index of them. `regions.py` and `index.py` explain the method. */
#ifndef PT_REGIONS_H
#define PT_REGIONS_H

#include "arena.h"

/* `run` bytes at `start`, repeated along axes that never interleave. The narrowest axis is first. */
typedef struct {
  pt_int start, run, reach, rank;
  pt_int count[PT_MAX_RANK], stride[PT_MAX_RANK];
} pt_region;

/* The region of a box within a view, or of the whole view for a null box. It is empty if its run is 0. */
void pt_region_of(pt_region *, const pt_tensor *, const pt_box *);
pt_int pt_region_size(const pt_region *);
pt_int pt_common_bytes(const pt_region *, const pt_region *);
int pt_same_region(const pt_region *, const pt_region *);

static inline pt_region pt_solid_region(const void *start, pt_int bytes) {
  return (pt_region){.start = (pt_int)(size_t)start, .run = bytes, .reach = bytes};
}

typedef struct pt_grid pt_grid;

typedef struct pt_entry {
  struct pt_entry *next, *next_hit;
  pt_grid *grid;
  unsigned long long cell;
  pt_link *tasks;
  int covered; /* by the region that was last looked up */
  pt_region region;
} pt_entry;

/* All zeros is an empty index. Its memory comes from one arena. */
typedef struct {
  pt_grid *grids;
} pt_index;

void pt_index_add(pt_index *, pt_arena *, const pt_region *, pt_int task);
/* The entries that overlap the region, chained through `next_hit` until the next look-up. */
pt_entry *pt_index_find(pt_index *, const pt_region *);
void pt_index_remove(pt_arena *, pt_entry *);

#endif
