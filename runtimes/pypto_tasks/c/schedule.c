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

static void finish_blocks(pt_schedule *schedule, pt_node *node, pt_int count) {
  if ((node->blocks_left -= count)) return;
  int released = 2;
  if (node->strand_set && pt_strand_set_passes_barrier(node->strand_set)) {
    node->blocks_left = node->task.blocks;
    node->next_block = 0;
    set_ready(schedule, node - schedule->nodes);
  } else {
    released = complete(schedule, node);
  }
  /* This thread may go on to an earlier task than the one that it released, but then another has been signalled. */
  if (released > 1 && schedule->threads > 1) pt_pool_signal();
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
        pt_int start = pt_nanoseconds();
        if (node->strand_set)
          pt_strand_set_advance(node->strand_set, first, count);
        else
          pt_run_blocks(schedule->run, &node->task, first, count, thread);
        *busy += pt_nanoseconds() - start;
      }
      finish_blocks(schedule, node, count);
      return 1;
    }
  return 0;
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

void pt_run_schedule(pt_schedule *schedule) {
  schedule->job = (pt_job){help, is_over};
  schedule->nodes_left = schedule->node_count;
  for (int number = 0; number < schedule->node_count; number++) {
    pt_node *node = &schedule->nodes[number];
    if (node->task.launch && node->task.launch->has_barrier)
      node->strand_set = pt_strand_set_new(schedule->run, &node->task, 0, node->task.blocks);
    if (!node->awaits) set_ready(schedule, number);
  }
  schedule->threads = schedule->is_chain ? 1 : pt_thread_count(schedule->run);
  if (schedule->threads > 1 && pt_pool_take(schedule->threads)) {
    pt_pool_run(&schedule->job);
  } else {
    schedule->threads = 1;
    help(&schedule->job, 0);
  }
  for (int number = 0; number < schedule->task_count; number++)
    if (schedule->nodes[number].strand_set) pt_strand_set_free(schedule->nodes[number].strand_set);
}
