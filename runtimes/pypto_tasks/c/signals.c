/* The services through which a strand reaches other ranks. */
#include "world.h"

/* Longer than an exchange between two cores takes, and short beside most tasks. */
enum { SPIN_NANOSECONDS = 2000 };

void pt_world_notify(pt_world *world, int *cell, int value, int adds) {
  if (adds)
    __atomic_fetch_add(cell, value, __ATOMIC_SEQ_CST);
  else
    __atomic_store_n(cell, value, __ATOMIC_SEQ_CST);
  /* A strand that is parked after this look is seen by the thread that parks it. */
  if (world->parked && world->threads > 1) pt_pool_signal();
}

void pt_notify(pt_strand *strand, int *cell, int value, int adds) {
  pt_world_notify(((pt_core *)strand)->run->rank->world, cell, value, adds);
}

/* Only if the sender may be running right now, and nothing else wants this thread. A strand with siblings makes way for
   them at once, since the notify may hang on one of theirs. */
static int is_worth_spinning(pt_world *world, const pt_strand *strand) {
  if (world->running > world->threads || world->solo_must_beat || !pt_is_lone_strand(strand)) return 0;
  return world->shares_windows || world->helpers > 1;
}

static int passes_soon(const pt_wait *wait) {
  for (pt_int start = 0;;) {
    for (int spin = 0; spin < 16; spin++) {
      if (pt_passes(wait)) return 1;
      pt_relax();
    }
    pt_int now = pt_nanoseconds();
    if (!start) start = now;
    if (now - start > SPIN_NANOSECONDS) return 0;
  }
}

int pt_await_signal(pt_strand *strand, const pt_wait *wait) {
  pt_core *core = (pt_core *)strand;
  if (!core->run->rank) return !pt_passes(wait) && pt_fail(core->run, PT_NO_WINDOW, wait->site, NULL, 0);
  pt_world *world = core->run->rank->world;
  if (world->threads > 1 && world->running > 1) pt_count_wait(world, &core->pace);
  if (pt_passes(wait)) return 0;
  return is_worth_spinning(world, strand) && passes_soon(wait) ? 0 : pt_yield_until_signalled(strand, wait);
}

static int call_link(pt_run *run, const void *transfer) { return run->host->transfer(run->host_context, transfer); }

int pt_transfer_by_link(pt_strand *strand, const pt_transfer *transfer) {
  return pt_call_host((pt_core *)strand, call_link, transfer);
}
