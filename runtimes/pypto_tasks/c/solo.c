/* Ranks that do next to nothing between their waits are faster on one thread, where no cache line has to travel.

   A strand whose waits come in quick succession starts a solo: the calling thread then runs all ranks in turn. The
   other threads only watch, and join in again as soon as the waits come no faster than they did before. */
#include "world.h"

enum { QUICK_NANOSECONDS = 3000, FIRST_LAP_WAITS = 32, LONGEST_LAP_WAITS = 2048, WATCH_NANOSECONDS = 30000 };

/* Each solo doubles the strand's lap, so that trying costs little where it does not pay. */
void pt_count_wait(pt_world *world, pt_pace *pace) {
  if (world->solo_must_beat) {
    pt_int waits = atomic_load_explicit(&world->solo_waits, memory_order_relaxed);
    atomic_store_explicit(&world->solo_waits, waits + 1, memory_order_relaxed);
    pace->lap_start = pace->waits = 0;
    return;
  }
  if (!pace->lap_waits) pace->lap_waits = FIRST_LAP_WAITS;
  if (++pace->waits < (pace->lap_start ? pace->lap_waits : FIRST_LAP_WAITS)) return;
  pt_int now = pt_nanoseconds(), between_waits = (now - pace->lap_start) / pace->waits;
  if (pace->lap_start && between_waits < QUICK_NANOSECONDS) {
    world->solo_must_beat = between_waits;
    if (pace->lap_waits < LONGEST_LAP_WAITS) pace->lap_waits *= 2;
  }
  pace->lap_start = now;
  pace->waits = 0;
}

void pt_watch_solo(pt_world *world) {
  for (pt_int to_beat; (to_beat = world->solo_must_beat);) {
    pt_int start = pt_nanoseconds(), before = world->solo_waits, watched;
    while ((watched = pt_nanoseconds() - start) < WATCH_NANOSECONDS) pt_back_off(watched);
    pt_int waits_of_each = (world->solo_waits - before) / world->running;
    if (waits_of_each * to_beat < watched) world->solo_must_beat = 0;
  }
}
