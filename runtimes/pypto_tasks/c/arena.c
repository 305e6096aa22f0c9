#include <stdlib.h>

#include "run.h"

enum { SLAB_BYTES = 120 << 10 };

struct pt_slab {
  pt_slab *next;
  size_t size;
};

void pt_arena_grow(pt_arena *arena, size_t bytes) {
  pt_slab **place = arena->current ? &arena->current->next : &arena->first;
  if (!*place || (*place)->size < bytes) {
    size_t size = bytes > SLAB_BYTES ? bytes : SLAB_BYTES;
    /* A loop that submits for ever should end in a message, not in the kernel's killing the process. */
    int modest = arena->total + size < (size_t)arena->run->settings.machine_bytes / 4;
    pt_slab *slab = modest ? malloc(sizeof *slab + size) : NULL;
    if (!slab) pt_abandon(arena->run);
    *slab = (pt_slab){*place, size};
    *place = slab;
    arena->total += size;
  }
  arena->current = *place;
  arena->next = (char *)(arena->current + 1);
  arena->room = arena->current->size;
}

void pt_arena_reset(pt_arena *arena, size_t keep) {
  while (arena->total > keep) {
    pt_slab *slab = arena->first;
    arena->first = slab->next;
    arena->total -= slab->size;
    free(slab);
  }
  arena->current = NULL;
  arena->room = 0;
}
