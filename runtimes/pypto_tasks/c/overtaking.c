/* When no rank can go on, each starts one thing ahead of program order, as the chip would: the first task that its
   edges allow, or else orchestration.

   The task keeps its place in the rank's schedules, where a stand-in waits for it. So all that follows it by footprints
   still follows whatever it has overtaken. */
#include "world.h"

static pt_task_record *record_of(pt_rank *rank, pt_int id) {
  pt_int place = id - rank->first_recorded;
  return place >= 0 && place < rank->record_count ? &rank->records[place] : NULL;
}

void pt_rank_record(pt_rank *rank, pt_int id, const pt_link *edges, int is_join) {
  if (!rank->record_count) rank->first_recorded = id;
  if (rank->record_count == rank->record_capacity) {
    rank->record_capacity = 2 * rank->record_capacity + 64;
    pt_task_record *larger = pt_take(&rank->run->queue_arena, rank->record_capacity * sizeof *larger);
    if (rank->record_count) memcpy(larger, rank->records, rank->record_count * sizeof *larger);
    rank->records = larger;
  }
  pt_int place = rank->record_count++;
  rank->records[place] = (pt_task_record){.edges = edges, .is_join = is_join, .next = place + 1};
}

void pt_rank_record_place(pt_rank *rank, pt_int id, pt_cursor in_queue) {
  pt_task_record *record = record_of(rank, id);
  if (record)
    record->in_queue = in_queue;
  else if (rank->run->may_block)
    rank->lacks_records = 1;
}

static void await_overtaker(const pt_tensor *none, const pt_scalar *overtaker, pt_strand *strand) {
  (void)none;
  const pt_overtaker *task = (const pt_overtaker *)(size_t)overtaker->i;
  const int *unfinished = (const int *)&task->schedule.nodes_left;
  pt_await_signal(strand, &(pt_wait){.site = -1, .comparison = PT_EQUAL, .expected = 0, .cell = unfinished});
}

static const pt_kernel stand_in_kernel = {.run = await_overtaker, .members = 1, .waits = 1, .signals = PT_AWAITS};
static const pt_launch stand_in_launch = {.kernel = &stand_in_kernel, .site = -1, .scalar_count = 1};

static void stand_in_for(pt_overtaker *overtaker, pt_node *node) {
  if (node->strand_set) pt_strand_set_free(node->strand_set);
  node->strand_set = NULL;
  node->task = (pt_task){.launch = &stand_in_launch, .scalars = &overtaker->address, .blocks = 1, .id = node->task.id};
  node->blocks_left = 1;
}

void pt_rank_record_schedule(pt_rank *rank) {
  for (int number = rank->schedule.task_count; number--;) {
    pt_node *node = &rank->schedule.nodes[number];
    pt_task_record *record = record_of(rank, node->task.id);
    if (!record) continue;
    rank->first_scheduled = node->task.id;
    record->node = node;
    if (record->overtaker) stand_in_for(record->overtaker, node);
  }
}

static const pt_task *task_of(const pt_task_record *record) {
  return pt_item_task(record->in_queue.item, record->in_queue.number);
}

/* These two need `has_ended` of all earlier records to be up to date. */
static int is_held(pt_rank *rank, const pt_task_record *record) {
  for (const pt_link *edge = record->edges; edge; edge = edge->next) {
    const pt_task_record *earlier = record_of(rank, edge->task);
    if (earlier && !earlier->has_ended) return 1;
  }
  return 0;
}

static int has_ended(pt_rank *rank, const pt_task_record *record) {
  if (rank->first_recorded + (record - rank->records) < rank->first_scheduled) return 1;
  if (record->is_join) return !is_held(rank, record);
  if (record->overtaker) return !record->overtaker->schedule.nodes_left;
  return record->node && !record->node->blocks_left;
}

static int uses_element(const pt_task *task, const pt_pause *pause) {
  for (int n = 0; n < task->launch->tensor_count; n++) {
    pt_region view;
    pt_region_of(&view, &task->tensors[n], NULL);
    if ((pause->writes || task->launch->writes[n]) && view.run && pt_common_bytes(&view, &pause->element)) return 1;
  }
  return 0;
}

/* What may go next: a task, or orchestration, or neither. */
typedef struct {
  pt_task_record *task;
  int orchestration;
} candidate;

/* Tasks that have ended leave the list, so that the next search need not pass them again. */
static candidate find_overtaker(pt_rank *rank) {
  candidate found = {.orchestration = rank->pause.reason != PT_FOR_ALL_TASKS && !rank->lacks_records};
  for (pt_int *link = &rank->first_unfinished; *link < rank->record_count;) {
    pt_task_record *record = &rank->records[*link];
    if ((record->has_ended = has_ended(rank, record))) {
      *link = record->next;
      continue;
    }
    link = &record->next;
    if (record->is_join || !record->in_queue.item) continue;
    int has_started = record->overtaker || (record->node && !record->node->awaits);
    if (!has_started && !is_held(rank, record)) return (candidate){.task = record};
    if (rank->pause.reason == PT_FOR_ELEMENT && uses_element(task_of(record), &rank->pause)) found.orchestration = 0;
  }
  return found;
}

int pt_rank_can_overtake(pt_rank *rank) {
  candidate found = find_overtaker(rank);
  return found.task || found.orchestration;
}

static void unlist_ended_overtakers(pt_rank *rank) {
  for (pt_overtaker **place = &rank->overtakers; *place;) {
    if ((*place)->schedule.nodes_left) {
      place = &(*place)->next;
    } else {
      pt_close_schedule(&(*place)->schedule);
      *place = (*place)->next;
    }
  }
}

static void start_task(pt_run *run, const void *opaque) {
  pt_task_record *record = ((const candidate *)opaque)->task;
  const pt_task *task = task_of(record);
  pt_overtaker *own = pt_take_lines(&run->queue_arena, sizeof *own);
  *own = (pt_overtaker){
      .schedule = {.run = run, .nodes = &own->node, .node_count = 1, .task_count = 1, .threads = pt_thread_count(run)},
      .node = {.blocks_left = task->blocks},
      .address = {.i = (pt_int)(size_t)own},
      .next = run->rank->overtakers,
  };
  pt_copy_task(&own->node.task, task, &run->queue_arena);
  pt_open_schedule(&own->schedule);
  run->rank->overtakers = record->overtaker = own;
  if (record->node) stand_in_for(own, record->node);
}

/* Orchestration goes on in a new batch, to which only the unfinished tasks belong. So the others' memory comes back. */
static void renew_batch(pt_rank *rank) {
  pt_run *run = rank->run;
  run->windows->used_in = run->windows->written_in = ++run->batch;
  for (pt_int place = rank->first_unfinished; place < rank->record_count; place = rank->records[place].next) {
    if (!rank->records[place].in_queue.item) continue;
    const pt_task *task = task_of(&rank->records[place]);
    pt_mark_in_use(run, task->tensors, task->launch->writes, task->launch->tensor_count);
  }
  pt_heap_settle_unused(run);
}

void pt_rank_overtake(pt_rank *rank) {
  unlist_ended_overtakers(rank);
  candidate found = find_overtaker(rank);
  rank->orchestration_overtakes = found.orchestration;
  if (found.orchestration) renew_batch(rank);
  if (found.task) pt_guard(rank->run, start_task, &found);
}
