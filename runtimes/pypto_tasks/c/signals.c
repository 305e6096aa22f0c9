/* The services through which a strand reaches other ranks. */
#include "world.h"

void pt_world_notify(pt_world *world, int *cell, int value, int adds) {
  if (adds)
    __atomic_fetch_add(cell, value, __ATOMIC_SEQ_CST);
  else
    __atomic_store_n(cell, value, __ATOMIC_SEQ_CST);
  /* A strand that is parked after this look is seen by the thread that parks it. */
  if (world->parked) pt_pool_signal();
}

void pt_notify(pt_strand *strand, int *cell, int value, int adds) {
  pt_world_notify(((pt_core *)strand)->run->rank->world, cell, value, adds);
}

static int passes_within(const pt_wait *wait, pt_int nanoseconds) {
  for (pt_int start = 0;;) {
    for (int spin = 0; spin < 16; spin++) {
      if (pt_passes(wait)) return 1;
      pt_relax();
    }
    pt_int now = pt_nanoseconds();
    if (!start) start = now;
    if (now - start > nanoseconds) return 0;
  }
}

int pt_await_signal(pt_strand *strand, const pt_wait *wait) {
  if (pt_passes(wait)) return 0;
  pt_run *run = ((pt_core *)strand)->run;
  if (!run->rank) return pt_fail(run, PT_NO_WINDOW, wait->site, NULL, 0);
  /* A strand with siblings makes way for them at once: the notify may hang on one of theirs. */
  pt_int patience = pt_is_lone_strand(strand) ? run->rank->world->spin_nanoseconds : 0;
  return patience && passes_within(wait, patience) ? 0 : pt_yield_until_signalled(strand, wait);
}

static int call_link(pt_run *run, const void *transfer) { return run->host->transfer(run->host_context, transfer); }

int pt_transfer_by_link(pt_strand *strand, const pt_transfer *transfer) {
  return pt_call_host((pt_core *)strand, call_link, transfer);
}
