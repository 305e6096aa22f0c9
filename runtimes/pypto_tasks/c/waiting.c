/* Strands that wait: at barriers, at pipes and for signals. Only signals depend on timing, so any other wait that can
   never end is found at once. */
#include <stdlib.h>

#include "strands.h"

enum { MAX_STRANDS = 16384, WAITERS_NAMED = 6, NUMBERS_PER_WAITER = 7 };
/* Tiles live in scratch, so a kernel needs little stack; and only the pages that it touches cost memory. */
enum { STACK_BYTES = 1 << 20 };
enum { RUNNABLE, /* then PT_AT_BARRIER, PT_AT_PUSH and PT_AT_POP */ AT_SIGNAL = PT_AT_POP + 1, ENDED };

typedef struct message {
  struct message *next;
  pt_int bytes;
} message;

typedef struct queue {
  struct queue *next;
  int number;
  pt_int pushed, popped, freed;
  message *oldest, *newest;
} queue;

typedef struct member {
  pt_core core;
  pt_strand_set *set;
  struct member *leader; /* member 0 of its block */
  queue *pipes;          /* the leader's are the block's */
  int state, site, depth;
  unsigned mask;
  queue *pipe;
  const pt_wait *signal;
} member;

struct pt_strand_set {
  pt_run *run;
  const pt_task *task;
  pt_int members, count; /* per block, and in all */
  pt_parked parking;
  member strands[];
};

pt_strand_set *pt_strand_set_new(pt_run *run, const pt_task *task, pt_int first, pt_int count) {
  pt_int members = task->launch->kernel->members;
  if (count > MAX_STRANDS / members) {
    pt_fail(run, PT_TOO_MANY_STRANDS, task->launch->site, (pt_int[]){count, MAX_STRANDS / members}, 2);
    return NULL;
  }
  pt_strand_set *set = calloc(1, sizeof *set + count * members * sizeof(member));
  if (!set) {
    pt_fail(run, PT_OUT_OF_MEMORY, -1, NULL, 0);
    return NULL;
  }
  *set = (pt_strand_set){.run = run, .task = task, .members = members, .count = count * members};
  for (pt_int n = 0; n < set->count; n++) {
    pt_core core = pt_new_core(run, &pt_standard_services, first + n / members, task->blocks);
    core.strand.member = n % members;
    core.strand.first_site = task->launch->first_site;
    set->strands[n] = (member){.core = core, .set = set, .leader = &set->strands[n - n % members]};
  }
  return set;
}

void pt_strand_set_free(pt_strand_set *set) {
  for (member *self = set->strands; self < set->strands + set->count; self++) {
    if (self->core.fiber) pt_fiber_free(set->run, self->core.fiber);
    for (queue *pipe; (pipe = self->pipes); free(pipe)) {
      self->pipes = pipe->next;
      for (message *tile; (tile = pipe->oldest); free(tile)) pipe->oldest = tile->next;
    }
  }
  free(set);
}

static void run_kernel(void *opaque) {
  member *self = opaque;
  const pt_task *task = self->set->task;
  task->launch->kernel->run(task->tensors, task->scalars, &self->core.strand);
}

static int start(member *self) {
  pt_run *run = self->core.run;
  self->core.fiber = pt_fiber_new(run, STACK_BYTES, run_kernel, self);
  if (!self->core.fiber) return !pt_fail(run, PT_OUT_OF_MEMORY, -1, NULL, 0);
  pt_scratch *scratch = pt_fiber_scratch(self->core.fiber);
  if (!pt_fit_scratch(run, scratch, self->set->task->launch->kernel->scratch_bytes)) return 0;
  self->core.strand.scratch = scratch->data;
  return 1;
}

static int can_run(const member *self) {
  if (self->state == PT_AT_PUSH) return self->pipe->pushed - self->pipe->freed < self->depth;
  if (self->state == PT_AT_POP) return self->pipe->oldest != NULL;
  if (self->state == AT_SIGNAL) return pt_passes(self->signal);
  return self->state == RUNNABLE;
}

static void resume(member *self) {
  pt_run *run = self->core.run;
  if (!self->core.fiber && !start(self)) return;
  if (!pt_fiber_resume(self->core.fiber)) return;
  pt_fiber_free(run, self->core.fiber);
  self->core.fiber = NULL;
  self->state = ENDED;
}

void pt_strand_set_advance(pt_strand_set *set, pt_int first, pt_int count) {
  pt_int began = pt_start_timing(set->run);
  for (member *leader = set->strands + first * set->members; count--; leader += set->members)
    for (int moved = 1; moved;) {
      moved = 0;
      for (member *self = leader; self < leader + set->members && !*set->run->stop; self++)
        if (can_run(self)) resume(self), moved = 1;
    }
  pt_end_timing(set->run, set->task, began);
}

/* A strand that this barrier needs and that is not at it, or null. */
static const member *absent_from(const pt_strand_set *set, unsigned mask) {
  for (const member *self = set->strands; self < set->strands + set->count; self++)
    if (mask >> self->core.strand.member & 1 && (self->state != PT_AT_BARRIER || self->mask != mask)) return self;
  return NULL;
}

static void report_deadlock(const pt_strand_set *set) {
  pt_int numbers[WAITERS_NAMED][NUMBERS_PER_WAITER], named = 0;
  for (const member *self = set->strands; self < set->strands + set->count && named < WAITERS_NAMED; self++) {
    if (self->state == ENDED) continue;
    const member *absent = self->state == PT_AT_BARRIER ? absent_from(set, self->mask) : NULL;
    pt_int waiter[] = {self->site,
                       self->core.strand.block,
                       self->core.strand.member,
                       self->state,
                       absent ? absent->core.strand.block : self->pipe->number,
                       absent ? absent->core.strand.member : 0,
                       absent && absent->state == ENDED};
    memcpy(numbers[named++], waiter, sizeof waiter);
  }
  if (named) pt_fail(set->run, PT_DEADLOCK, set->task->launch->site, numbers[0], named * NUMBERS_PER_WAITER);
}

int pt_strand_set_passes_barrier(pt_strand_set *set) {
  if (*set->run->stop) return 0;
  member *end = set->strands + set->count;
  unsigned refused = 0;
  for (member *waiter = set->strands; waiter < end; waiter++) {
    unsigned mask = waiter->mask;
    if (waiter->state != PT_AT_BARRIER || (mask && mask == refused)) continue;
    if (absent_from(set, mask)) {
      refused = mask;
      continue;
    }
    for (member *self = set->strands; self < end; self++)
      if (self->state == PT_AT_BARRIER && self->mask == mask) self->state = RUNNABLE;
    return 1;
  }
  if (!pt_strand_set_awaits_signal(set)) report_deadlock(set);
  return 0;
}

int pt_strand_set_awaits_signal(const pt_strand_set *set) {
  for (const member *self = set->strands; self < set->strands + set->count; self++)
    if (self->state == AT_SIGNAL) return 1;
  return 0;
}

int pt_strand_set_is_signalled(const pt_strand_set *set) {
  for (const member *self = set->strands; self < set->strands + set->count; self++)
    if (self->state == AT_SIGNAL && pt_passes(self->signal)) return 1;
  return 0;
}

pt_parked *pt_strand_set_parking(pt_strand_set *set) { return &set->parking; }

void pt_strand_set_list_waiters(const pt_strand_set *set, pt_waiters *waiters) {
  for (const member *self = set->strands; self < set->strands + set->count; self++) {
    if (self->state != AT_SIGNAL || self->site < 0) continue;
    int value = __atomic_load_n(self->signal->cell, __ATOMIC_RELAXED);
    if (waiters->count < waiters->room)
      waiters->list[waiters->count] = (pt_waiter){waiters->dispatch, value, *self->signal};
    waiters->count++;
  }
}

static int wait_at(member *self, int state, int site) {
  self->state = state;
  self->site = site;
  if (!can_run(self)) pt_fiber_yield(self->core.fiber);
  self->state = RUNNABLE;
  return *self->core.run->stop;
}

int pt_barrier(pt_strand *strand, int site, unsigned member_mask) {
  member *self = (member *)strand;
  self->mask = member_mask;
  return wait_at(self, PT_AT_BARRIER, site);
}

int pt_yield_until_signalled(pt_strand *strand, const pt_wait *wait) {
  member *self = (member *)strand;
  self->signal = wait;
  return wait_at(self, AT_SIGNAL, wait->site);
}

int pt_is_lone_strand(const pt_strand *strand) {
  return strand->blocks == 1 && ((const member *)strand)->set->members == 1;
}

/* Sets `self->pipe`, or fails the run. */
static int choose_pipe(member *self, int number) {
  queue **place = &self->leader->pipes;
  while (*place && (*place)->number != number) place = &(*place)->next;
  if (!*place && !(*place = calloc(1, sizeof **place))) return pt_fail(self->core.run, PT_OUT_OF_MEMORY, -1, NULL, 0);
  self->pipe = *place;
  self->pipe->number = number;
  return 0;
}

int pt_push(pt_strand *strand, int site, int pipe, int depth, const void *dense_tile, pt_int bytes) {
  member *self = (member *)strand;
  self->depth = depth;
  if (choose_pipe(self, pipe) || wait_at(self, PT_AT_PUSH, site)) return 1;
  message *tile = malloc(sizeof *tile + bytes);
  if (!tile) return pt_fail(self->core.run, PT_OUT_OF_MEMORY, -1, NULL, 0);
  *tile = (message){NULL, bytes};
  memcpy(tile + 1, dense_tile, bytes);
  *(self->pipe->oldest ? &self->pipe->newest->next : &self->pipe->oldest) = tile;
  self->pipe->newest = tile;
  self->pipe->pushed++;
  return 0;
}

int pt_pop(pt_strand *strand, int site, int pipe, void *dense_tile, pt_int bytes) {
  member *self = (member *)strand;
  if (choose_pipe(self, pipe) || wait_at(self, PT_AT_POP, site)) return 1;
  message *tile = self->pipe->oldest;
  if (tile->bytes != bytes)
    return pt_fail(self->core.run, PT_PIPE_MISUSED, site, (pt_int[]){pipe, tile->bytes, bytes}, 3);
  memcpy(dense_tile, tile + 1, bytes);
  self->pipe->oldest = tile->next;
  self->pipe->popped++;
  free(tile);
  return 0;
}

int pt_release(pt_strand *strand, int site, int pipe) {
  member *self = (member *)strand;
  if (choose_pipe(self, pipe)) return 1;
  if (self->pipe->freed == self->pipe->popped)
    return pt_fail(self->core.run, PT_PIPE_MISUSED, site, (pt_int[]){pipe}, 1);
  self->pipe->freed++;
  return 0;
}
