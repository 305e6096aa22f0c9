/* Windows: a peer's copy is the rank's own at another address, or else lies behind the link. */
#include "pt_peers.h"

static const pt_domain *domain_of(const pt_strand *strand, const char *address) {
  for (const pt_domain *domain = strand->domains; domain && domain->size; domain++)
    if (pt_lies_in(domain, address)) return domain;
  return 0;
}

const pt_domain *pt_find_domain(pt_strand *strand, int site, const char *address) {
  const pt_domain *domain = domain_of(strand, address);
  if (pt_unlikely(!domain)) pt_fault(strand, site, PT_NO_WINDOW, 0, 0);
  return domain;
}

/* Sets `theirs` to the same place in the peer's copy, or to null if only the link reaches that. */
static int reach(pt_strand *strand, int site, const char *own, pt_int peer, char **theirs) {
  const pt_domain *domain = pt_find_domain(strand, site, own);
  if (!domain) return 1;
  if (pt_unlikely(pt_outside(peer, domain->ranks))) {
    pt_fault(strand, site, PT_NO_PEER, (pt_int[]){peer, domain->ranks}, 2);
    return 1;
  }
  *theirs = domain->copies[peer] ? domain->copies[peer] + (own - domain->own) : 0;
  return 0;
}

static void move_home(pt_view *view, char *home) {
  view->low = home - (view->home - view->low);
  view->high = home + (view->high - view->home);
  view->data = view->home = home;
}

static pt_tensor box_of(const pt_view *view, char *data, const pt_int *strides) {
  pt_tensor box = {.data = data, .rank = view->access->rank, .itemsize = view->access->size};
  for (int axis = 0; axis < box.rank; axis++) {
    box.shape[axis] = view->extent[axis];
    box.stride[axis] = strides[axis];
  }
  return box;
}

/* Between the view's spare and the peer's copy of `own`. */
static int transfer(pt_view *view, pt_strand *strand, int kind, pt_int peer, const pt_tensor *own) {
  pt_transfer request = {pt_site_of(view->access, strand), kind, peer, *own, box_of(view, view->data, view->stride)};
  return strand->services->transfer(strand, &request);
}

int pt_open_peer_load(pt_view *view, pt_strand *strand, const pt_access *access, const pt_tensor *window,
                      const pt_int *box, pt_int peer) {
  pt_fit fit = pt_locate(view, strand, access, window, box);
  char *theirs = 0;
  if (fit == PT_FAILED) return 1;
  if (view->home && reach(strand, pt_site_of(access, strand), view->home, peer, &theirs)) return 1;
  if (view->home && !theirs) {
    pt_tensor own = box_of(view, view->home, view->home_stride);
    __builtin_memset(pt_spare(view), 0, (__SIZE_TYPE__)pt_use_spare(view));
    view->low = view->high = 0;
    return transfer(view, strand, PT_GET, peer, &own);
  }
  if (theirs) move_home(view, theirs);
  pt_settle_load(view, fit);
  return 0;
}

/* The tile is gathered in the spare, which passes for its home until the store is closed. */
static void stage(pt_view *view, char *target, int is_far) {
  pt_use_spare(view);
  view->home = view->data;
  for (int axis = 0; axis < view->access->rank; axis++) view->home_stride[axis] = view->stride[axis];
  view->bypasses = 0;
  view->staged_for = target;
  view->is_far = is_far;
}

int pt_open_peer_store(pt_view *view, pt_strand *strand, const pt_access *access, const pt_tensor *window,
                       const pt_int *box, pt_int peer) {
  pt_fit fit = pt_locate(view, strand, access, window, box);
  char *own = view->home, *theirs = 0;
  if (fit == PT_FAILED || (own && reach(strand, pt_site_of(access, strand), own, peer, &theirs))) return 1;
  view->staged_for = 0;
  if (theirs) move_home(view, theirs);
  pt_settle_store(view, fit, window);
  if (own && !theirs) stage(view, own, 1);
  if (theirs && access->flags & PT_ADDS) stage(view, theirs, 0);
  return 0;
}

static void add_staged(pt_view *view, const pt_int *strides, int addition) {
  pt_tensor target = box_of(view, view->staged_for, strides), addend = box_of(view, view->data, view->stride);
  pt_add_atomically(&target, &addend, addition);
}

int pt_close_peer_store(pt_view *view, pt_strand *strand, const pt_tensor *window, pt_int peer, int addition) {
  if (!view->staged_for) return 0;
  if (!view->is_far) {
    add_staged(view, window->stride, addition);
    return 0;
  }
  pt_tensor own = box_of(view, view->staged_for, window->stride);
  return transfer(view, strand, view->access->flags & PT_ADDS ? PT_PUT_ADDING : PT_PUT, peer, &own);
}

void pt_begin_adding(pt_view *view, pt_strand *strand, pt_int neutral_bits) {
  view->staged_for = 0;
  if (!view->home || !domain_of(strand, view->home)) {
    strand->services->lock(strand);
    pt_preload(view);
    return;
  }
  static const pt_int everywhere[PT_MAX_RANK];
  stage(view, view->home, 0);
  pt_copy(view->data, view->stride, (const char *)&neutral_bits, everywhere, view->extent, view->access->rank,
          view->access->size);
}

void pt_end_adding(pt_view *view, pt_strand *strand, const pt_tensor *tensor, int addition) {
  if (view->staged_for) {
    add_staged(view, tensor->stride, addition);
  } else {
    pt_close_store(view);
    strand->services->unlock(strand);
  }
}

int pt_notify_peer(pt_strand *strand, int site, char *cell, pt_int peer, int value, int adds) {
  char *theirs;
  if (reach(strand, site, cell, peer, &theirs)) return 1;
  if (theirs) {
    strand->services->notify(strand, (int *)theirs, value, adds);
    return 0;
  }
  pt_tensor own = {.data = cell, .shape = {1}, .stride = {sizeof value}, .rank = 1, .itemsize = sizeof value};
  pt_transfer request = {site, adds ? PT_NOTIFY_ADDING : PT_NOTIFY, peer, own, own};
  request.data.data = (char *)&value;
  return strand->services->transfer(strand, &request);
}
