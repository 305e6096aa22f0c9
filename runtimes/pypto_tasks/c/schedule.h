/* A stretch of the queue, ordered by footprints so that threads can share it and keep the program-order result. */
#ifndef PT_SCHEDULE_H
#define PT_SCHEDULE_H

#include "pool.h"
#include "strands.h"

enum { PT_SCHEDULE_TASKS = 1024, PT_SCHEDULE_NODES = 2 * PT_SCHEDULE_TASKS };

/* The next block to run. */
typedef struct {
  pt_item *item;
  pt_int number, block;
} pt_cursor;

static inline void pt_next_task(pt_cursor *cursor) {
  cursor->block = 0;
  if (++cursor->number == cursor->item->count) *cursor = (pt_cursor){cursor->item->next, 0, 0};
}

/* A task, or a join that stands for many. One that has no blocks to run has a null launch and one empty block. */
typedef struct pt_node {
  _Alignas(64) _Atomic pt_int next_block, blocks_left;
  atomic_int awaits;
  int last_follower;
  pt_link *followers;
  pt_strand_set *strand_set;
  _Alignas(64) pt_task task;
} pt_node;

typedef struct {
  pt_job job;
  pt_run *run;
  pt_node *nodes;
  int node_count, task_count;
  int threads;  /* 1 while the calling thread works alone */
  int is_chain; /* no two blocks can ever run at once */
  pt_int block_count;
  _Alignas(64) _Atomic unsigned long long ready[PT_SCHEDULE_NODES / 64];
  _Alignas(64) atomic_int nodes_left;
  _Atomic pt_int busy_nanoseconds;
  _Alignas(64) atomic_int parked_count, parking_lock;
  pt_parked *first_parked, *last_parked;
} pt_schedule;

/* order.c: takes tasks from the cursor, and gives each node its followers. */
void pt_order(pt_schedule *, pt_cursor *);
/* schedule.c */
void pt_run_schedule(pt_schedule *);
/* The steps of that, for a rank. A step runs some blocks, and gives 0 if none can run. */
void pt_open_schedule(pt_schedule *);
int pt_schedule_step(pt_schedule *, int thread);
void pt_close_schedule(pt_schedule *);

/* parking.c, on a rank. The set is the node's own, or that of one of its blocks. */
void pt_park(pt_schedule *, pt_node *, pt_strand_set *);
pt_parked *pt_unpark(pt_schedule *); /* the first whose signal has come, or null */
void pt_list_parked(const pt_schedule *, pt_waiters *);
void pt_drop_parked(pt_schedule *);

#endif
