/* Submitted tasks wait in a queue, and run as a batch when the runtime drains it.

   Ordering tasks and handing them to other threads costs more than running tiny ones. So while a program's batches
   have been light, the calling thread runs them alone in program order, with an eye on the clock. */
#include "schedule.h"

enum { LIGHT_STREAK = 3, NANOSECONDS_PER_BATCH = 15000, NANOSECONDS_PER_TASK = 700, NANOSECONDS_PER_BLOCK = 20 };
enum { BLOCKS_PER_LOOK = 32, BLOCKS_PER_RECKONING = 4096 };

void pt_copy_task(pt_task *to, const pt_task *from, pt_arena *arena) {
  *to = *from;
  to->tensors = pt_take_copy(arena, from->tensors, from->launch->tensor_count * sizeof(pt_tensor));
  to->scalars = pt_take_copy(arena, from->scalars, from->launch->scalar_count * sizeof(pt_scalar));
  to->deps = pt_take_copy(arena, from->deps, from->dep_count * sizeof(pt_int));
}

void pt_mark_in_use(pt_run *run, const pt_tensor *tensors, const char *writes, int tensor_count) {
  for (int n = 0; n < tensor_count; n++) {
    pt_buffer *buffer = tensors[n].buffer;
    if (!buffer) continue;
    buffer->used_in = run->batch;
    if (writes[n]) buffer->written_in = run->batch;
  }
}

void pt_queue_item(pt_run *run, pt_item *item, const pt_tensor *tensors, const char *writes, int tensor_count) {
  pt_mark_in_use(run, tensors, writes, tensor_count);
  if (run->rank) pt_rank_note_queued(run->rank, item);
  item->next = NULL;
  *(run->last_item ? &run->last_item->next : &run->first_item) = item;
  run->last_item = item;
  run->queued += item->count;
}

void pt_queue_task(pt_run *run, const pt_task *task) {
  pt_item *item = pt_take(&run->queue_arena, sizeof *item);
  item->produce = NULL;
  item->count = 1;
  pt_copy_task(&item->own, task, &run->queue_arena);
  pt_queue_item(run, item, task->tensors, task->launch->writes, task->launch->tensor_count);
}

void pt_admit(pt_run *run, pt_task *task) {
  task->id = run->task_count++;
  const pt_kernel *kernel = task->launch->kernel;
  if (pt_needs_edges(run)) pt_report_task(run, task, 1);
  else if (kernel && kernel->is_idle && kernel->is_idle(task->tensors, task->scalars)) return;
  pt_queue_task(run, task);
}

int pt_thread_count(pt_run *run) {
  if (!run->threads) {
    pt_int threads = run->program->prints ? 1 : run->settings.threads > 0 ? run->settings.threads : pt_usable_cpus();
    run->threads = threads < PT_MAX_THREADS ? (int)threads : PT_MAX_THREADS;
  }
  return run->threads;
}

/* Runs on several threads share the streak. It is only a hint. */
static int light_streak(const pt_run *run) { return __atomic_load_n(&run->program->light_streak, __ATOMIC_RELAXED); }
static void set_light_streak(pt_run *run, int to) {
  __atomic_store_n(&run->program->light_streak, to, __ATOMIC_RELAXED);
}

static int is_light(pt_int nanoseconds, pt_int tasks, pt_int blocks) {
  return (nanoseconds - NANOSECONDS_PER_BATCH - tasks * NANOSECONDS_PER_TASK) / NANOSECONDS_PER_BLOCK < blocks;
}

/* Stops early, and ends the streak, once the work turns out to be heavy. */
static void run_alone(pt_run *run, pt_cursor *place) {
  pt_cursor cursor = *place;
  pt_int start = pt_nanoseconds(), tasks = 0, blocks = 0, next_look = 1;
  while (cursor.item && !*run->stop) {
    const pt_task *task = pt_item_task(cursor.item, cursor.number);
    pt_int count = task->launch->kernel ? task->blocks - cursor.block : 0;
    if (count > 1 && count > next_look - blocks && !task->launch->has_barrier) {
      count = next_look - blocks;
      pt_run_blocks(run, task, cursor.block, count, 0);
      cursor.block += count;
    } else {
      if (count > 0) pt_run_blocks(run, task, cursor.block, count, 0);
      pt_next_task(&cursor);
      tasks++;
    }
    if (count > 0) blocks += count;
    if (blocks < next_look && cursor.item) continue;
    pt_int now = pt_nanoseconds();
    if (!is_light(now - start, tasks, blocks) && pt_thread_count(run) > 1) {
      set_light_streak(run, 0);
      break;
    }
    if (blocks >= BLOCKS_PER_RECKONING) start = now, tasks = blocks = 0;
    next_look = blocks + (blocks && blocks < BLOCKS_PER_LOOK ? blocks : BLOCKS_PER_LOOK);
  }
  *place = cursor;
}

static void run_together(pt_run *run, pt_cursor *cursor) {
  pt_schedule schedule = {.run = run};
  pt_order(&schedule, cursor);
  pt_run_schedule(&schedule);
  int light = is_light(schedule.busy_nanoseconds, schedule.task_count, schedule.block_count);
  set_light_streak(run, light ? light_streak(run) + 1 : 0);
}

static void run_queue(pt_run *run) {
  pt_cursor cursor = {run->first_item, 0, 0};
  while (cursor.item && !*run->stop) {
    int light = light_streak(run) >= LIGHT_STREAK && !run->settings.always_share;
    (light || pt_thread_count(run) == 1 ? run_alone : run_together)(run, &cursor);
  }
}

static int drain(pt_run *run, const pt_pause *pause) {
  run->queued = 0;
  if (!run->rank)
    run_queue(run);
  else if (!pt_rank_pause(run->rank, pause))
    return *run->stop;
  run->first_item = run->last_item = NULL;
  run->may_block = 0;
  run->batch++;
  pt_arena_reset(&run->queue_arena, (size_t)-1);
  pt_heap_settle(&run->heap);
  if (run->rank) pt_report_settle(run);
  return *run->stop;
}

int pt_drain(pt_run *run) { return drain(run, &(pt_pause){.reason = PT_FOR_ALL_TASKS}); }

int pt_catch_up(pt_run *run) { return drain(run, &(pt_pause){.reason = PT_TO_CATCH_UP}); }

int pt_await_element(pt_run *run, const pt_tensor *tensor, const char *element, int write) {
  if (!pt_in_the_way(run, tensor, write)) return 0;
  return drain(run, &(pt_pause){PT_FOR_ELEMENT, pt_solid_region(element, tensor->itemsize), write});
}
