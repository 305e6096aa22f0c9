/* Bookkeeping memory, which is given back all at once. */
#ifndef PT_ARENA_H
#define PT_ARENA_H

#include <stddef.h>
#include <string.h>

#include "tasks.h"

typedef struct pt_slab pt_slab;

typedef struct {
  pt_run *run;
  pt_slab *first, *current;
  char *next;
  size_t room, total;
} pt_arena;

/* It does not return when there is no memory: see `pt_guard`. */
void pt_arena_grow(pt_arena *, size_t bytes);
/* Gives everything back, and keeps slabs of up to `keep` bytes in all for the next use. */
void pt_arena_reset(pt_arena *, size_t keep);

static inline void *pt_take(pt_arena *arena, size_t bytes) {
  bytes = (bytes + 7) & ~(size_t)7;
  if (bytes >= arena->room) pt_arena_grow(arena, bytes);
  void *taken = arena->next;
  arena->next += bytes;
  arena->room -= bytes;
  return taken;
}

static inline void *pt_take_zeroed(pt_arena *arena, size_t bytes) { return memset(pt_take(arena, bytes), 0, bytes); }

/* Aligned to a cache line. */
static inline void *pt_take_lines(pt_arena *arena, size_t bytes) {
  char *unaligned = pt_take(arena, bytes + 64);
  return unaligned + -(size_t)unaligned % 64;
}

static inline void *pt_take_copy(pt_arena *arena, const void *source, size_t bytes) {
  return bytes ? memcpy(pt_take(arena, bytes), source, bytes) : NULL;
}

/* A list of task numbers. */
typedef struct pt_link {
  struct pt_link *next;
  pt_int task;
} pt_link;

static inline void pt_prepend(pt_arena *arena, pt_link **list, pt_int task) {
  pt_link *link = pt_take(arena, sizeof *link);
  *link = (pt_link){*list, task};
  *list = link;
}

#endif
