/* The strands of a schedule that wait for signals. Threads that look for work also look at their cells, since a cell
   can change in many ways: by a notify, by a plain store, or in another process. */
#include "world.h"

static void lock(pt_schedule *schedule) {
  for (pt_int start = 0; atomic_exchange(&schedule->parking_lock, 1); pt_back_off(pt_nanoseconds() - start))
    if (!start) start = pt_nanoseconds();
}

static void unlock(pt_schedule *schedule) { atomic_store_explicit(&schedule->parking_lock, 0, memory_order_release); }

static void count_parked(pt_schedule *schedule, int change) {
  schedule->parked_count += change;
  schedule->run->rank->world->parked += change;
}

void pt_park(pt_schedule *schedule, pt_node *node, pt_strand_set *set) {
  pt_parked *parked = pt_strand_set_parking(set);
  *parked = (pt_parked){.set = set, .node = node};
  lock(schedule);
  *(schedule->first_parked ? &schedule->last_parked->next : &schedule->first_parked) = parked;
  schedule->last_parked = parked;
  count_parked(schedule, 1);
  unlock(schedule);
}

pt_parked *pt_unpark(pt_schedule *schedule) {
  if (!schedule->parked_count) return NULL;
  lock(schedule);
  pt_parked *before = NULL, *parked = schedule->first_parked;
  for (; parked && !pt_strand_set_is_signalled(parked->set); parked = parked->next) before = parked;
  if (parked) {
    *(before ? &before->next : &schedule->first_parked) = parked->next;
    if (!parked->next) schedule->last_parked = before;
    count_parked(schedule, -1);
  }
  unlock(schedule);
  return parked;
}

void pt_list_parked(const pt_schedule *schedule, pt_waiters *waiters) {
  for (pt_parked *parked = schedule->first_parked; parked; parked = parked->next)
    pt_strand_set_list_waiters(parked->set, waiters);
}

void pt_drop_parked(pt_schedule *schedule) {
  for (pt_parked *parked; (parked = schedule->first_parked);) {
    schedule->first_parked = parked->next;
    count_parked(schedule, -1);
    if (parked->set != parked->node->strand_set) pt_strand_set_free(parked->set);
  }
}
