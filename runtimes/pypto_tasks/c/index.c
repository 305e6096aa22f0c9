#include "regions.h"

typedef unsigned long long hash;

/* Coordinate n < rank is the address modulo `moduli[n]`, and coordinate `rank` is the address itself. */
struct pt_grid {
  pt_grid *next;
  pt_int rank, moduli[PT_MAX_RANK];
  int shifts[PT_MAX_RANK + 1];
  pt_int low, high, count, bucket_count;
  pt_entry **buckets, *only_bucket;
};

static hash mix(hash so_far, pt_int cell) {
  so_far = (so_far + (hash)cell + 1) * 0x9e3779b97f4a7c15ull;
  return so_far ^ so_far >> 32;
}

static pt_entry **bucket_of(const pt_grid *grid, hash cell) { return &grid->buckets[cell & (grid->bucket_count - 1)]; }

static void rehash(pt_grid *grid, pt_arena *arena, pt_int bucket_count) {
  pt_entry **old = grid->buckets;
  pt_int old_count = grid->bucket_count;
  grid->buckets = pt_take_zeroed(arena, bucket_count * sizeof *old);
  grid->bucket_count = bucket_count;
  for (pt_int n = 0; n < old_count; n++)
    for (pt_entry *entry = old[n], *next; entry; entry = next) {
      pt_entry **bucket = bucket_of(grid, entry->cell);
      next = entry->next;
      entry->next = *bucket;
      *bucket = entry;
    }
}

static pt_grid *grid_for(pt_index *index, pt_arena *arena, const pt_region *region) {
  int shifts[PT_MAX_RANK + 1] = {0};
  pt_int width = region->run;
  for (int n = 0; n <= region->rank; n++) {
    shifts[n] = width > 1 ? 64 - __builtin_clzll((hash)width - 1) : 0;
    if (n < region->rank) width += (region->count[n] - 1) * region->stride[n];
  }
  size_t moduli_bytes = region->rank * sizeof(pt_int);
  for (pt_grid *grid = index->grids; grid; grid = grid->next)
    if (grid->rank == region->rank && !memcmp(grid->shifts, shifts, sizeof shifts) &&
        !memcmp(grid->moduli, region->stride, moduli_bytes))
      return grid;
  pt_grid *grid = pt_take(arena, sizeof *grid);
  *grid = (pt_grid){.next = index->grids, .rank = region->rank, .low = region->start, .bucket_count = 1};
  memcpy(grid->moduli, region->stride, moduli_bytes);
  memcpy(grid->shifts, shifts, sizeof shifts);
  grid->buckets = &grid->only_bucket;
  return index->grids = grid;
}

void pt_index_add(pt_index *index, pt_arena *arena, const pt_region *region, pt_int task) {
  if (!region->run) return;
  pt_grid *grid = grid_for(index, arena, region);
  hash cell = mix(0, region->start >> grid->shifts[grid->rank]);
  for (pt_int n = grid->rank; n--;) cell = mix(cell, region->start % grid->moduli[n] >> grid->shifts[n]);
  pt_entry *entry = *bucket_of(grid, cell);
  while (entry && !pt_same_region(&entry->region, region)) entry = entry->next;
  if (!entry) {
    if (++grid->count > grid->bucket_count + 3) rehash(grid, arena, grid->bucket_count * 4);
    pt_entry **bucket = bucket_of(grid, cell);
    entry = pt_take(arena, sizeof *entry);
    *entry = (pt_entry){.next = *bucket, .grid = grid, .cell = cell, .region = *region};
    *bucket = entry;
    if (region->start < grid->low) grid->low = region->start;
    if (region->start + region->reach > grid->high) grid->high = region->start + region->reach;
  }
  pt_prepend(arena, &entry->tasks, task);
}

void pt_index_remove(pt_arena *arena, pt_entry *entry) {
  pt_grid *grid = entry->grid;
  pt_entry **place = bucket_of(grid, entry->cell);
  while (*place != entry) place = &(*place)->next;
  *place = entry->next;
  if (--grid->count < grid->bucket_count / 16) rehash(grid, arena, grid->bucket_count / 4);
}

typedef struct {
  const pt_region *region;
  const pt_grid *grid;
  pt_entry *hits;
  pt_int first[PT_MAX_RANK + 1], count[PT_MAX_RANK + 1], around[PT_MAX_RANK + 1];
} search;

static void consider(search *s, pt_entry *entry) {
  pt_int shared = pt_common_bytes(s->region, &entry->region);
  if (!shared) return;
  entry->covered = shared == pt_region_size(&entry->region);
  entry->next_hit = s->hits;
  s->hits = entry;
}

/* Works out which cells can hold an overlapping region, and says whether there are fewer of them than buckets. */
static int plan(search *s) {
  const pt_grid *grid = s->grid;
  const pt_region *region = s->region;
  pt_int top = grid->rank, side = (pt_int)1 << grid->shifts[top];
  s->first[top] = region->start < side ? 0 : (region->start - side + 1) >> grid->shifts[top];
  pt_int cells = s->count[top] = ((region->start + region->reach - 1) >> grid->shifts[top]) - s->first[top] + 1;
  s->around[top] = -1;
  for (int n = 0; n < top && cells < grid->bucket_count; n++) {
    pt_int modulus = grid->moduli[n], width = region->run, shift = grid->shifts[n];
    for (int axis = 0; axis < region->rank; axis++)
      if (region->stride[axis] != modulus && region->stride[axis] % modulus)
        width += (region->count[axis] - 1) * region->stride[axis];
    side = (pt_int)1 << shift;
    s->first[n] = 0;
    s->count[n] = s->around[n] = ((modulus - 1) >> shift) + 1;
    if (width + 2 * side <= modulus) {
      pt_int start = region->start % modulus, low = start - side + 1, high = start + width - 1;
      s->first[n] = (low < 0 ? low + modulus : low) >> shift;
      pt_int steps = ((high < modulus ? high : high - modulus) >> shift) - s->first[n];
      s->count[n] = (steps < 0 ? steps + s->around[n] : steps) + 1;
    }
    if (__builtin_mul_overflow(cells, s->count[n], &cells)) return 0;
  }
  return cells < grid->bucket_count;
}

static void visit(search *s, pt_int coordinate, hash so_far) {
  for (pt_int left = s->count[coordinate], cell = s->first[coordinate]; left--;) {
    hash here = mix(so_far, cell);
    if (++cell == s->around[coordinate]) cell = 0;
    if (coordinate) {
      visit(s, coordinate - 1, here);
      continue;
    }
    for (pt_entry *entry = *bucket_of(s->grid, here); entry; entry = entry->next)
      if (entry->cell == here) consider(s, entry);
  }
}

pt_entry *pt_index_find(pt_index *index, const pt_region *region) {
  search s;
  s.region = region;
  s.hits = NULL;
  for (pt_grid **place = &index->grids; *place && region->run;) {
    pt_grid *grid = *place;
    if (!grid->count) {
      *place = grid->next;
      continue;
    }
    place = &grid->next;
    if (region->start >= grid->high || region->start + region->reach <= grid->low) continue;
    s.grid = grid;
    if (grid->bucket_count > 1 && plan(&s)) {
      visit(&s, grid->rank, 0);
      continue;
    }
    for (pt_int n = 0; n < grid->bucket_count; n++)
      for (pt_entry *entry = grid->buckets[n]; entry; entry = entry->next) consider(&s, entry);
  }
  return s.hits;
}
