/* The C form of `tensormap`. Orchestration and tasks take turns, a batch at a time, so memory stays flat. */
#include "schedule.h"

static int submit(pt_run *run, pt_task *task) {
  if (pt_take_slot(run, task->launch->site)) return 1;
  if (run->queued >= PT_SCHEDULE_TASKS && pt_catch_up(run)) return 1;
  pt_admit(run, task);
  return 0;
}

static int allocate(pt_run *run, pt_tensor *tensor, int site, int flags) {
  /* A watched tensor cannot take over memory that queued tasks still use, so that has to come back first. */
  int starved = flags & PT_WATCHED && run->heap.cooling_bytes > run->settings.default_limits[PT_HEAP_BYTES];
  if ((starved || run->queued >= PT_SCHEDULE_TASKS) && pt_catch_up(run)) return 1;
  return pt_allocate(run, tensor, site, flags);
}

static int await_element(pt_run *run, int site, const pt_tensor *tensor, const char *element, int write) {
  (void)site;
  return pt_await_element(run, tensor, element, write);
}

const pt_runtime pt_this_runtime = {
    .allocate = allocate,
    .open_scope = pt_open_scope,
    .close_scope = pt_close_scope,
    .submit = submit,
    .access = await_element,
    .finish = pt_drain,
    .streams = 1,
};
