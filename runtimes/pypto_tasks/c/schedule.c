/* Runs a schedule without locks. Each thread takes blocks of the earliest ready task, which keeps the order close to
   the program's, and so keeps what one task made in the cache for the next. */
#include "schedule.h"

static void set_ready(pt_schedule *schedule, pt_int node) { schedule->ready[node / 64] |= 1ull << node % 64; }

/* Returns how many blocks became ready, counting at most two to a task. */
static int complete(pt_schedule *schedule, pt_node *node) {
  int released = 0;
  for (const pt_link *link = node->followers; link; link = link->next) {
    pt_node *follower = &schedule->nodes[link->task];
    if (--follower->awaits) continue;
    released += follower->task.blocks > 1 ? 2 : 1;
    set_ready(schedule, link->task);
  }
  return --schedule->nodes_left ? released : 2;
}

/* Of a task with a barrier. */
static void start_round(pt_schedule *schedule, pt_node *node) {
  node->next_block = 0;
  set_ready(schedule, node - schedule->nodes);
  if (schedule->threads > 1) pt_pool_signal();
}

static void finish_blocks(pt_schedule *schedule, pt_node *node, pt_int count) {
  if (atomic_fetch_sub(&node->blocks_left, count) != count) return;
  if (node->strand_set && pt_strand_set_passes_barrier(node->strand_set)) {
    node->blocks_left = node->task.blocks;
    start_round(schedule, node);
  } else if (node->strand_set && pt_strand_set_awaits_signal(node->strand_set)) {
    node->blocks_left = node->task.blocks;
    pt_park(schedule, node, node->strand_set);
  } else if (complete(schedule, node) > 1 && schedule->threads > 1) {
    /* This thread may go on to an earlier task than the one that it released, but then another has been signalled. */
    pt_pool_signal();
  }
}

/* Runs the strands of one block until they end, or only a signal can help. Says whether they have ended. */
static int end_or_park(pt_schedule *schedule, pt_node *node, pt_strand_set *block) {
  do pt_strand_set_advance(block, 0, 1);
  while (pt_strand_set_passes_barrier(block));
  if (pt_strand_set_awaits_signal(block)) {
    pt_park(schedule, node, block);
    return 0;
  }
  pt_strand_set_free(block);
  return 1;
}

/* Returns how many have not been parked. */
static pt_int run_blocks(pt_schedule *schedule, pt_node *node, pt_int first, pt_int count, int thread) {
  pt_run *run = schedule->run;
  if (node->strand_set) {
    pt_strand_set_advance(node->strand_set, first, count);
  } else if (run->rank && node->task.launch->kernel->signals == PT_AWAITS) {
    for (pt_int block = first, end = first + count; block < end && !*run->stop; block++) {
      pt_strand_set *set = pt_strand_set_new(run, &node->task, block, 1);
      if (set && !end_or_park(schedule, node, set)) count--;
    }
  } else {
    pt_run_blocks(run, &node->task, first, count, thread);
  }
  return count;
}

/* The shares shrink as a task nears its end, so that threads finish together. */
static pt_int claim(pt_schedule *schedule, pt_int number, pt_int *first) {
  pt_node *node = &schedule->nodes[number];
  for (*first = node->next_block; *first < node->task.blocks;) {
    pt_int count = (node->task.blocks - *first - 1) / (2 * schedule->threads) + 1;
    if (!atomic_compare_exchange_weak(&node->next_block, first, *first + count)) continue;
    if (*first + count == node->task.blocks) schedule->ready[number / 64] &= ~(1ull << number % 64);
    return count;
  }
  return 0;
}

static int run_something(pt_schedule *schedule, int thread, pt_int *busy) {
  for (int word = 0; word * 64 < schedule->node_count; word++)
    for (unsigned long long bits = schedule->ready[word]; bits; bits &= bits - 1) {
      pt_int number = word * 64 + __builtin_ctzll(bits), first, count = claim(schedule, number, &first);
      if (!count) continue;
      pt_node *node = &schedule->nodes[number];
      if (node->task.launch) {
        pt_int start = busy ? pt_nanoseconds() : 0;
        count = run_blocks(schedule, node, first, count, thread);
        if (busy) *busy += pt_nanoseconds() - start;
      }
      if (count) finish_blocks(schedule, node, count);
      return 1;
    }
  return 0;
}

int pt_schedule_step(pt_schedule *schedule, int thread) {
  pt_parked *parked = pt_unpark(schedule);
  if (!parked) return run_something(schedule, thread, NULL);
  pt_node *node = parked->node;
  if (node->strand_set)
    start_round(schedule, node);
  else if (end_or_park(schedule, node, parked->set))
    finish_blocks(schedule, node, 1);
  return 1;
}

static void help(pt_job *job, int thread) {
  pt_schedule *schedule = (pt_schedule *)job;
  pt_int busy = 0, rounds = 0;
  while (!*schedule->run->stop && run_something(schedule, thread, &busy)) rounds++;
  if (!rounds) return;
  schedule->busy_nanoseconds += busy;
  if (*schedule->run->stop && thread) pt_pool_signal();
}

static int is_over(pt_job *job) {
  pt_schedule *schedule = (pt_schedule *)job;
  return !schedule->nodes_left || *schedule->run->stop;
}

void pt_open_schedule(pt_schedule *schedule) {
  schedule->nodes_left = schedule->node_count;
  for (int number = 0; number < schedule->node_count; number++) {
    pt_node *node = &schedule->nodes[number];
    if (node->task.launch && node->task.launch->has_barrier)
      node->strand_set = pt_strand_set_new(schedule->run, &node->task, 0, node->task.blocks);
    if (!node->awaits) set_ready(schedule, number);
  }
}

void pt_close_schedule(pt_schedule *schedule) {
  pt_drop_parked(schedule);
  for (int number = 0; number < schedule->task_count; number++)
    if (schedule->nodes[number].strand_set) pt_strand_set_free(schedule->nodes[number].strand_set);
}

void pt_run_schedule(pt_schedule *schedule) {
  schedule->job = (pt_job){help, is_over};
  pt_open_schedule(schedule);
  schedule->threads = schedule->is_chain ? 1 : pt_thread_count(schedule->run);
  if (schedule->threads > 1 && pt_pool_take(schedule->threads)) {
    pt_pool_run(&schedule->job);
  } else {
    schedule->threads = 1;
    help(&schedule->job, 0);
  }
  pt_close_schedule(schedule);
}
