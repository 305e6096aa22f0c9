/* One rank of a world: its orchestration and its tasks take turns, on whichever threads come by. */
#include "world.h"

/* Orchestration keeps its views and arrays on the stack. Only the pages that it touches cost memory. */
enum { ORCHESTRATION_STACK_BYTES = 8 << 20 };
enum { GATE_OPEN = 1, VISITOR = 2 };

static void orchestrate(void *opaque) {
  pt_rank *rank = opaque;
  pt_run_orchestrate(rank->run, &rank->arguments);
}

static void keep_arguments(pt_run *run, const void *opaque) {
  const pt_arguments *given = opaque;
  run->rank->arguments = (pt_arguments){
      pt_take_copy(&run->arena, given->tensors, run->program->tensor_count * sizeof(pt_tensor)),
      pt_take_copy(&run->arena, given->scalars, run->program->scalar_count * sizeof(pt_scalar)),
  };
}

int pt_rank_begin(pt_rank *rank, const pt_domain *domains, const pt_tensor *tensors, const pt_scalar *scalars) {
  pt_run *run = rank->run;
  run->rank = rank;
  run->domains = domains;
  run->scratch = rank->world->scratch;
  run->orchestrator.strand.stop = run->stop = &rank->world->stop;
  pt_guard(run, keep_arguments, &(pt_arguments){(pt_tensor *)tensors, scalars});
  run->orchestrator.fiber = rank->orchestration = pt_fiber_new(run, ORCHESTRATION_STACK_BYTES, orchestrate, rank);
  rank->gate = GATE_OPEN;
  return rank->orchestration != NULL;
}

void pt_rank_note_queued(pt_rank *rank, pt_item *item) {
  pt_run *run = rank->run;
  for (pt_int number = 0; number < item->count; number++) {
    const pt_task *task = pt_item_task(item, number);
    const pt_kernel *kernel = task->launch->kernel;
    if (kernel && kernel->signals) run->windows->used_in = run->windows->written_in = run->batch;
    if (kernel && kernel->signals == PT_AWAITS) run->may_block = 1;
    pt_rank_record_place(rank, task->id, (pt_cursor){item, number, 0});
  }
}

static void open_next_schedule(pt_rank *rank) {
  pt_order(&rank->schedule, &rank->unscheduled);
  pt_rank_record_schedule(rank);
  pt_open_schedule(&rank->schedule);
  rank->schedule.threads = pt_thread_count(rank->run);
}

static void close_schedule(pt_rank *rank) {
  pt_close_schedule(&rank->schedule);
  rank->schedule = (pt_schedule){.run = rank->run};
}

static void forget_queue(pt_rank *rank) {
  for (pt_overtaker *task = rank->overtakers; task; task = task->next) pt_close_schedule(&task->schedule);
  rank->overtakers = NULL;
  rank->last_item_seen = NULL;
  rank->record_count = rank->record_capacity = rank->first_unfinished = rank->lacks_records = 0;
}

int pt_rank_pause(pt_rank *rank, const pt_pause *pause) {
  pt_run *run = rank->run;
  if (!rank->unscheduled.item)
    rank->unscheduled.item = rank->last_item_seen ? rank->last_item_seen->next : run->first_item;
  rank->last_item_seen = run->last_item;
  rank->pause = *pause;
  while (!*run->stop) {
    if (!rank->schedule.nodes_left) {
      close_schedule(rank);
      if (!rank->unscheduled.item) {
        forget_queue(rank);
        return 1;
      }
      open_next_schedule(rank);
    }
    pt_fiber_yield(rank->orchestration);
    if (rank->orchestration_overtakes) break;
  }
  rank->orchestration_overtakes = 0;
  return 0;
}

static void resume_orchestration(pt_rank *rank) {
  pt_world *world = rank->world;
  if (pt_fiber_resume(rank->orchestration)) {
    pt_fiber_free(rank->run, rank->orchestration);
    rank->orchestration = NULL;
    if (!world->until_all_end) world->is_ending = 1;
    return;
  }
  rank->gate = GATE_OPEN;
  if (world->threads > 1) pt_pool_signal();
}

static int run_some_blocks(pt_rank *rank, int thread) {
  for (pt_overtaker *task = rank->overtakers; task; task = task->next)
    if (pt_schedule_step(&task->schedule, thread)) return 1;
  return pt_schedule_step(&rank->schedule, thread);
}

int pt_rank_step(pt_rank *rank, int thread) {
  int gate = rank->gate;
  do {
    if (!(gate & GATE_OPEN)) return 0;
  } while (!atomic_compare_exchange_weak(&rank->gate, &gate, gate + VISITOR));
  int has_run = !rank->orchestration_overtakes && run_some_blocks(rank, thread);
  if (rank->orchestration_overtakes || !rank->schedule.nodes_left) rank->gate &= ~GATE_OPEN;
  if (atomic_fetch_sub(&rank->gate, VISITOR) != VISITOR) return has_run;
  resume_orchestration(rank);
  return 1;
}

/* Orchestration owns nothing outside its run, so it can be dropped wherever it has paused. */
void pt_rank_drop_unfinished(pt_rank *rank) {
  close_schedule(rank);
  forget_queue(rank);
  if (rank->orchestration) pt_fiber_free(rank->run, rank->orchestration);
}
