/* The ranks of one process, which share its threads. docs/runtimes.md gives the rules.

   A rank is an ordinary run whose orchestration is a fiber. Where one chip would run its queue, a rank opens a schedule
   of it to all threads, and pauses. A strand that waits for a signal is parked, so nothing ever holds a thread. */
#ifndef PT_WORLD_H
#define PT_WORLD_H

#include "schedule.h"

typedef struct pt_world pt_world;

/* A task that has started ahead of program order, in a schedule of its own. */
typedef struct pt_overtaker {
  pt_schedule schedule;
  pt_node node;
  pt_scalar address; /* its own, as the argument of its stand-in */
  struct pt_overtaker *next;
} pt_overtaker;

/* What overtaking needs to know of a task in the queue. */
typedef struct {
  const pt_link *edges; /* by the chip's rule */
  int is_join, has_ended;
  pt_int next; /* the place of the next record that is not known to have ended */
  pt_cursor in_queue;
  pt_node *node; /* once it has been scheduled */
  pt_overtaker *overtaker;
} pt_task_record;

struct pt_rank {
  /* Bit 0 says that threads may enter the schedules, and the other bits count those that are inside. The last one to
     leave a closed gate has the rank to itself, and resumes orchestration. */
  _Alignas(64) atomic_int gate;

  _Alignas(64) pt_world *world;
  pt_run *run;
  pt_int number; /* the caller's name for the dispatch */
  pt_arguments arguments;
  pt_fiber *orchestration; /* null once it has ended */
  pt_pause pause;
  int orchestration_overtakes;

  pt_cursor unscheduled;
  pt_item *last_item_seen;

  /* These last until the queue is empty. */
  pt_overtaker *overtakers;
  pt_task_record *records; /* by id, from `first_recorded` */
  pt_int first_recorded, record_count, record_capacity;
  pt_int first_unfinished; /* a place among the records */
  pt_int first_scheduled;  /* an id: all tasks before it have ended */
  int lacks_records;       /* the runtime has queued a task whose edges it has not reported */

  pt_schedule schedule;
};

struct pt_world {
  pt_job job;
  pt_rank **ranks; /* those that run, and then spare ones, whose memory is ready */
  int running, rank_count, capacity;
  atomic_int threads;
  int shares_windows, until_all_end;
  volatile int stop;
  atomic_int is_ending, is_over;
  _Atomic pt_int solo_must_beat; /* nanoseconds between a strand's waits; 0 while all threads work */

  _Alignas(64) _Atomic pt_int solo_waits;
  _Alignas(64) atomic_int parked;
  _Alignas(64) atomic_int helpers;
  _Atomic pt_int progress;
  pt_scratch scratch[PT_MAX_THREADS];
};

/* world.c. Only one thread calls these, but any may call `pt_world_notify` and `pt_world_interrupt`. */

/* These two give null if there is no memory. Windows are shared if kernels of other processes address them. */
PT_EXPORT pt_world *pt_world_open(int shares_windows);
pt_rank *pt_world_add_rank(pt_world *);
/* Runs until a rank has ended, or all have, or none can go on. Those that have ended deliver their events, and their
   numbers go into `ended`. Returns how many; or -1 if the world has stopped, when all ranks deliver their events. */
PT_EXPORT int pt_world_advance(pt_world *, int until_all_end, int interruptible, pt_int *ended);
PT_EXPORT pt_int pt_world_progress(pt_world *);
PT_EXPORT int pt_world_can_overtake(pt_world *);
PT_EXPORT void pt_world_overtake(pt_world *);
/* Fills in as many as there is room for, and returns how many there are. */
PT_EXPORT pt_int pt_world_waiters(pt_world *, pt_waiter *, pt_int room);
PT_EXPORT void pt_world_interrupt(pt_world *);
PT_EXPORT void pt_world_close(pt_world *);

/* signals.c */
PT_EXPORT void pt_world_notify(pt_world *, int *cell, int value, int adds);

/* solo.c */
void pt_count_wait(pt_world *, pt_pace *);
void pt_watch_solo(pt_world *); /* returns when it is over */

/* rank.c. After `pt_run_begin` on its run; gives 0 if there is no memory. */
int pt_rank_begin(pt_rank *, const pt_domain *, const pt_tensor *, const pt_scalar *);
/* Runs some blocks, or orchestration. Gives 0 if there is nothing to do. */
int pt_rank_step(pt_rank *, int thread);
void pt_rank_drop_unfinished(pt_rank *);

/* overtaking.c. The first two are for a world in which nothing runs. */
int pt_rank_can_overtake(pt_rank *);
void pt_rank_overtake(pt_rank *);
void pt_rank_record_place(pt_rank *, pt_int id, pt_cursor);
/* Before a new schedule opens. A task in it that has already started then only waits for its own end. */
void pt_rank_record_schedule(pt_rank *);

#endif
