/* What kernels call to reach other ranks, and to add atomically. Calls that return int do as pt_services's. */
#ifndef PT_PEERS_H
#define PT_PEERS_H

#include "pt_tiles.h"

/* Null, having failed the run, if the address lies in no window. */
const pt_domain *pt_find_domain(pt_strand *, int site, const char *address);

/* As pt_open_load and pt_open_store. The tile of a store is delivered as usual, and then the store is closed again. */
int pt_open_peer_load(pt_view *, pt_strand *, const pt_access *, const pt_tensor *, const pt_int *box, pt_int peer);
int pt_open_peer_store(pt_view *, pt_strand *, const pt_access *, const pt_tensor *, const pt_int *box, pt_int peer);
int pt_close_peer_store(pt_view *, pt_strand *, const pt_tensor *, pt_int peer, int addition);

int pt_notify_peer(pt_strand *, int site, char *own_cell, pt_int peer, int value, int adds);

/* An `addition` is one of these, or the pt_format of a float. */
enum { PT_WRAPPING = -1, PT_WRAPPING_NIBBLE = -2, PT_LOGICAL_OR = -3 };

/* Around a loop that adds a tile to an open store's `data`. That holds what the tensor does, under the run's lock; or,
   for a window, the neutral element, and the sum is added afterwards. */
void pt_begin_adding(pt_view *, pt_strand *, pt_int neutral_bits);
void pt_end_adding(pt_view *, pt_strand *, const pt_tensor *, int addition);

/* The addend has the target's shape, and dense rows. Python calls it too, for the adds of other processes. */
__attribute__((visibility("default"))) void pt_add_atomically(const pt_tensor *target, const pt_tensor *addend,
                                                              int addition);

#endif
