/* The log of faults, warnings and tasks that a run hands to its caller, and the services that strands call. */
#include <stdlib.h>

#include "strands.h"

/* Kernels poll the flag with plain volatile reads. It carries no data, so that race is meant. */
__attribute__((no_sanitize("thread"), noinline)) void pt_set_stop(volatile int *stop, int value) { *stop = value; }

/* A negative `event_words` says that the log itself ran out of memory. */
static void append(pt_run *run, int kind, int site, const pt_int *numbers, pt_int count) {
  if (run->event_words < 0) return;
  pt_int needed = run->event_words + 3 + count;
  if (needed > run->event_capacity) {
    pt_int *larger = realloc(run->events, 2 * needed * sizeof *larger);
    if (!larger) {
      run->event_words = -1;
      pt_set_stop(run->stop, 1);
      return;
    }
    run->events = larger;
    run->event_capacity = 2 * needed;
  }
  memcpy(run->events + run->event_words, (pt_int[]){kind, site, count}, 3 * sizeof(pt_int));
  if (count) memcpy(run->events + run->event_words + 3, numbers, count * sizeof(pt_int));
  run->event_words = needed;
}

void pt_note(pt_run *run, int kind, int site, const pt_int *numbers, pt_int count) {
  pthread_mutex_lock(&run->mutex);
  append(run, kind, site, numbers, count);
  pthread_mutex_unlock(&run->mutex);
}

int pt_fail(pt_run *run, int kind, int site, const pt_int *numbers, pt_int count) {
  pthread_mutex_lock(&run->mutex);
  if (!*run->stop) append(run, kind, site, numbers, count);
  pt_set_stop(run->stop, 1);
  pthread_mutex_unlock(&run->mutex);
  return 1;
}

int pt_refuse(pt_run *run, int kind, int site, const pt_int *numbers, pt_int count) {
  if (run->runtime->streams) pt_catch_up(run);
  return pt_fail(run, kind, site, numbers, count);
}

static pt_run *run_of(pt_strand *strand) { return ((pt_core *)strand)->run; }

static void fault(pt_strand *strand, int site, int what, const pt_int *numbers, int count) {
  pt_run *run = run_of(strand);
  if (what != PT_CLIPPED) {
    (strand == &run->orchestrator.strand ? pt_refuse : pt_fail)(run, what, site, numbers, count);
  } else if (!atomic_load_explicit(&run->warned[site], memory_order_relaxed) &&
             !atomic_exchange(&run->warned[site], 1)) {
    pt_note(run, what, site, numbers, count);
  }
}

typedef struct {
  pt_run *run;
  int (*call)(pt_run *, const void *);
  const void *argument;
} host_call;

static void call_now(void *opaque) {
  host_call *request = opaque;
  if (request->call(request->run, request->argument)) pt_set_stop(request->run->stop, 1);
}

int pt_call_host(pt_core *core, int (*call)(pt_run *, const void *), const void *argument) {
  host_call request = {core->run, call, argument};
  if (*core->run->stop) return 1;
  if (core->fiber)
    pt_fiber_call_outside(core->fiber, call_now, &request);
  else
    call_now(&request);
  return *core->run->stop;
}

typedef struct {
  int site;
  const void *dense_value;
  const pt_int *extent;
} shown;

static int call_show(pt_run *run, const void *opaque) {
  const shown *value = opaque;
  return run->host->show(run->host_context, value->site, value->dense_value, value->extent);
}

static void show(pt_strand *strand, int site, const void *dense_value, const pt_int *extent) {
  pt_run *run = run_of(strand);
  if (strand == &run->orchestrator.strand && run->runtime->streams) pt_catch_up(run);
  pt_call_host((pt_core *)strand, call_show, &(shown){site, dense_value, extent});
}

static void lock(pt_strand *strand) { pthread_mutex_lock(&run_of(strand)->atomic_add_mutex); }
static void unlock(pt_strand *strand) { pthread_mutex_unlock(&run_of(strand)->atomic_add_mutex); }

const pt_services pt_standard_services = {
    .fault = fault,
    .show = show,
    .barrier = pt_barrier,
    .push = pt_push,
    .pop = pt_pop,
    .release = pt_release,
    .lock = lock,
    .unlock = unlock,
    .notify = pt_notify,
    .wait = pt_await_signal,
    .transfer = pt_transfer_by_link,
    .open_memo = pt_open_memo,
    .close_memo = pt_close_memo,
    .divide = pt_divide,
};
