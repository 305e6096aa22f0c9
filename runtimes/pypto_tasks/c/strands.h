/* Running the blocks of a task. Strands that wait for each other are fibers, so any number fit on one thread. */
#ifndef PT_STRANDS_H
#define PT_STRANDS_H

#include "pool.h"
#include "run.h"

enum { PT_KEPT_FIBERS = 256 };

/* Under `profile`, each stretch of work on a task lies between these two. The runtime's own tasks have no id. */
static inline pt_int pt_start_timing(const pt_run *run) { return run->settings.profile ? pt_nanoseconds() : 0; }
static inline void pt_end_timing(pt_run *run, const pt_task *task, pt_int start) {
  if (start && task->id >= 0) pt_note(run, PT_TIMED, -1, (pt_int[]){task->id, pt_nanoseconds() - start}, 2);
}

/* blocks.c. For a task with a barrier, the blocks must be all of them. */
void pt_run_blocks(pt_run *, const pt_task *, pt_int first, pt_int count, int thread);
/* Gives 0, having failed the run, when there is no memory. */
int pt_fit_scratch(pt_run *, pt_scratch *, pt_int size);

/* fibers.c */
/* Null if there is no memory. */
pt_fiber *pt_fiber_new(pt_run *, size_t stack_bytes, void (*body)(void *), void *argument);
pt_scratch *pt_fiber_scratch(pt_fiber *);
int pt_fiber_resume(pt_fiber *); /* returns when it yields (0) or ends (1); any thread may resume it */
void pt_fiber_yield(pt_fiber *);
/* From within the fiber: makes a call on the stack of whoever resumed it. Python needs a thread's own stack. */
void pt_fiber_call_outside(pt_fiber *, void (*call)(void *), void *argument);
void pt_fiber_free(pt_run *, pt_fiber *);
void pt_trim_fibers(pt_run *, int keep);

/* waiting.c. A strand set is the strands of some blocks that may wait for each other. It runs in rounds: every block
   advances, on any thread, until its strands have ended or are stuck, and then a barrier may open. */
typedef struct pt_strand_set pt_strand_set;
/* Null, having failed the run, if it cannot be made. */
pt_strand_set *pt_strand_set_new(pt_run *, const pt_task *, pt_int first, pt_int count);
void pt_strand_set_advance(pt_strand_set *, pt_int first, pt_int count);
/* 0 when all have ended, when only a signal can help, or when the run has stopped, as it does on a deadlock. */
int pt_strand_set_passes_barrier(pt_strand_set *);
void pt_strand_set_free(pt_strand_set *);

/* A set's place in a list of those that wait for signals. */
typedef struct pt_parked {
  struct pt_parked *next;
  pt_strand_set *set;
  struct pt_node *node;
} pt_parked;

/* A strand that waits for a signal, as the host is told of it. */
typedef struct {
  pt_int dispatch;
  int value;
  pt_wait wait;
} pt_waiter;

typedef struct {
  pt_waiter *list;
  pt_int count, room, dispatch;
} pt_waiters;

int pt_strand_set_awaits_signal(const pt_strand_set *);
int pt_strand_set_is_signalled(const pt_strand_set *);
pt_parked *pt_strand_set_parking(pt_strand_set *);
void pt_strand_set_list_waiters(const pt_strand_set *, pt_waiters *);

static inline int pt_passes(const pt_wait *wait) {
  int value = __atomic_load_n(wait->cell, __ATOMIC_SEQ_CST);
  if (wait->comparison == PT_EQUAL) return value == wait->expected;
  return wait->comparison == PT_AT_LEAST ? value >= wait->expected : (unsigned)value >= (unsigned)wait->expected;
}

int pt_barrier(pt_strand *, int site, unsigned member_mask);
int pt_push(pt_strand *, int site, int pipe, int depth, const void *dense_tile, pt_int bytes);
int pt_pop(pt_strand *, int site, int pipe, void *dense_tile, pt_int bytes);
int pt_release(pt_strand *, int site, int pipe);
int pt_yield_until_signalled(pt_strand *, const pt_wait *);
int pt_is_lone_strand(const pt_strand *); /* of its task */

/* signals.c */
void pt_notify(pt_strand *, int *cell, int value, int adds);
int pt_await_signal(pt_strand *, const pt_wait *);
int pt_transfer_by_link(pt_strand *, const pt_transfer *);

#endif
