/* One job for the pool, in which every thread serves every rank. */
#include "world.h"

#include <signal.h>
#include <stdlib.h>

enum { POLL_NANOSECONDS = 500000, KEPT_RANKS = 16 };

static _Atomic(pt_world *) spare_world;

static void *zeroed_lines(size_t bytes) {
  void *memory;
  return posix_memalign(&memory, 64, bytes) ? NULL : memset(memory, 0, bytes);
}

/* A thread prefers one rank, whose data then stays in its cache. `other` is the last one that it has helped out. */
static int step(pt_world *world, int thread, int own, int *other) {
  if (pt_rank_step(world->ranks[own], thread)) return 1;
  for (int tried = 0; tried < world->running; tried++) {
    if (*other != own && pt_rank_step(world->ranks[*other], thread)) return 1;
    if (++*other == world->running) *other = 0;
  }
  return 0;
}

/* Whatever makes work is a helper, and looks for work before it leaves. So when the last one leaves, none is left. */
static void help(pt_job *job, int thread) {
  pt_world *world = (pt_world *)job;
  if (world->is_over) return;
  world->helpers++;
  int own = thread * world->running / world->threads % world->running, other = own;
  pt_int steps = 0, idle_since = 0;
  while (!world->stop && !world->is_ending) {
    if (thread) pt_watch_solo(world);
    if (step(world, thread, own, &other)) {
      steps++;
      idle_since = 0;
      continue;
    }
    if (!world->shares_windows || !world->parked) break;
    /* A kernel of another process changes a signal without a word. */
    pt_int now = pt_nanoseconds();
    if (!idle_since) idle_since = now;
    if (now - idle_since > POLL_NANOSECONDS) break;
    pt_back_off(now - idle_since);
  }
  if (steps) world->progress += steps;
  if (--world->helpers) return;
  world->is_over = 1;
  if (thread) pt_pool_signal();
}

static int is_over(pt_job *job) { return ((pt_world *)job)->is_over; }

static void run_ranks(pt_world *world) {
  int threads = PT_MAX_THREADS;
  for (int n = 0; n < world->running; n++) {
    int wanted = pt_thread_count(world->ranks[n]->run);
    if (wanted < threads) threads = wanted;
  }
  world->threads = threads > 1 && pt_pool_take(threads) ? threads : 1;
  world->is_ending = world->is_over = 0;
  world->solo_must_beat = 0;
  if (world->threads > 1)
    pt_pool_run(&world->job);
  else
    help(&world->job, 0);
}

/* The rank becomes a spare one. */
static void retire(pt_world *world, int place) {
  pt_rank *rank = world->ranks[place];
  pt_rank_drop_unfinished(rank);
  pt_run_end(rank->run);
  world->running--;
  memmove(world->ranks + place, world->ranks + place + 1, (world->running - place) * sizeof rank);
  world->ranks[world->running] = rank;
}

static int collect(pt_world *world, pt_int *ended) {
  int count = 0, has_stopped = world->stop;
  for (int place = world->running; place--;) {
    pt_rank *rank = world->ranks[place];
    if (rank->orchestration && !has_stopped) continue;
    pt_run_deliver(rank->run);
    ended[count++] = rank->number;
    retire(world, place);
  }
  return has_stopped ? -1 : count;
}

int pt_world_advance(pt_world *world, int until_all_end, int interruptible, pt_int *ended) {
  volatile int *outer = interruptible ? pt_listen_for_interrupt(&world->stop) : NULL;
  world->until_all_end = until_all_end;
  if (world->running) run_ranks(world);
  int count = collect(world, ended);
  if (interruptible && pt_stop_listening(outer)) raise(SIGINT);
  return count;
}

pt_int pt_world_progress(pt_world *world) { return world->progress; }

int pt_world_can_overtake(pt_world *world) {
  for (int n = 0; n < world->running; n++)
    if (pt_rank_can_overtake(world->ranks[n])) return 1;
  return 0;
}

void pt_world_overtake(pt_world *world) {
  for (int n = 0; n < world->running; n++) pt_rank_overtake(world->ranks[n]);
}

pt_int pt_world_waiters(pt_world *world, pt_waiter *waiters, pt_int room) {
  pt_waiters found = {waiters, 0, room, 0};
  for (int n = 0; n < world->running; n++) {
    pt_rank *rank = world->ranks[n];
    found.dispatch = rank->number;
    for (pt_overtaker *task = rank->overtakers; task; task = task->next) pt_list_parked(&task->schedule, &found);
    pt_list_parked(&rank->schedule, &found);
  }
  return found.count;
}

void pt_world_interrupt(pt_world *world) { pt_set_stop(&world->stop, 1); }

pt_world *pt_world_open(int shares_windows) {
  pt_world *world = atomic_exchange(&spare_world, NULL);
  if (!world && !(world = zeroed_lines(sizeof *world))) return NULL;
  world->job = (pt_job){help, is_over};
  world->shares_windows = shares_windows;
  world->stop = 0;
  return world;
}

static int add_spare_rank(pt_world *world) {
  if (world->rank_count == world->capacity) {
    pt_rank **larger = realloc(world->ranks, (2 * world->capacity + KEPT_RANKS) * sizeof *larger);
    if (!larger) return 0;
    world->ranks = larger;
    world->capacity = 2 * world->capacity + KEPT_RANKS;
  }
  pt_rank *rank = zeroed_lines(sizeof *rank);
  if (!rank || !(rank->run = pt_run_new())) {
    free(rank);
    return 0;
  }
  world->ranks[world->rank_count++] = rank;
  return 1;
}

pt_rank *pt_world_add_rank(pt_world *world) {
  if (world->running == world->rank_count && !add_spare_rank(world)) return NULL;
  pt_rank *rank = world->ranks[world->running++];
  *rank = (pt_rank){.world = world, .run = rank->run};
  return rank;
}

static void keep_ranks(pt_world *world, int count) {
  while (world->rank_count > count) {
    pt_rank *rank = world->ranks[--world->rank_count];
    pt_run_delete(rank->run);
    free(rank);
  }
  for (int n = 0; n < world->rank_count; n++) pt_run_shed_memory(world->ranks[n]->run, world->rank_count);
}

void pt_world_close(pt_world *world) {
  while (world->running) retire(world, world->running - 1);
  keep_ranks(world, KEPT_RANKS);
  pt_world *surplus = atomic_exchange(&spare_world, world);
  if (!surplus) return;
  keep_ranks(surplus, 0);
  for (int thread = 0; thread < PT_MAX_THREADS; thread++) free(surplus->scratch[thread].data);
  free(surplus->ranks);
  free(surplus);
}
