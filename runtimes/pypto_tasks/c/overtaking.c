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
  rank->records[rank->record_count++] = (pt_task_record){.edges = edges, .is_join = is_join};
}

static void await_overtaker(const pt_tensor *none, const pt_scalar *overtaker, pt_strand *strand) {
  (void)none;
  const pt_overtaker *task = (const pt_overtaker *)(size_t)overtaker->i;
  pt_await_signal(strand, &(pt_wait){.site = -1, .comparison = PT_EQUAL, .cell = (const int *)&task->schedule.nodes_left});
}

static const pt_kernel stand_in_kernel = {.run = await_overtaker, .members = 1, .waits = 1, .signals = PT_AWAITS};
static const pt_launch stand_in_launch = {.kernel = &stand_in_kernel, .site = -1, .scalar_count = 1};

static void stand_in_for(pt_overtaker *overtaker, pt_node *node) {
  if (node->strand_set) pt_strand_set_free(node->strand_set);
  node->strand_set = NULL;
  node->task = (pt_task){.launch = &stand_in_launch, .scalars = &overtaker->address, .blocks = 1, .id = node->task.id};
  node->blocks_left = 1;
}

void pt_stand_in_for_overtakers(pt_rank *rank) {
  for (int number = 0; rank->searches && number < rank->schedule.task_count; number++) {
    pt_node *node = &rank->schedule.nodes[number];
    pt_task_record *record = record_of(rank, node->task.id);
    if (record && record->overtaker) stand_in_for(record->overtaker, node);
  }
}

/* A walk through the unfinished tasks, in program order. */
typedef struct {
  pt_rank *rank;
  pt_task_record *next_record;
  int holds_orchestration;
  const pt_task *found;
  pt_node *found_node; /* if it is in the schedule */
} search;

static int is_held(pt_rank *rank, const pt_task_record *record) {
  for (const pt_link *edge = record->edges; edge; edge = edge->next) {
    const pt_task_record *earlier = record_of(rank, edge->task);
    if (earlier && earlier->unfinished_in == rank->searches) return 1;
  }
  return 0;
}

static int uses_element(const pt_task *task, const pt_pause *pause) {
  for (int n = 0; n < task->launch->tensor_count; n++) {
    pt_region view;
    pt_region_of(&view, &task->tensors[n], NULL);
    if ((pause->writes || task->launch->writes[n]) && view.run && pt_common_bytes(&view, &pause->element)) return 1;
  }
  return 0;
}

static void consider(search *s, const pt_task *task, pt_node *node) {
  pt_rank *rank = s->rank;
  pt_task_record *record = record_of(rank, task->id);
  if (!record || record->is_join) return;
  if (record->overtaker ? !record->overtaker->schedule.nodes_left : node && !node->blocks_left) return;
  for (pt_task_record *earlier = s->next_record; earlier && earlier < record; earlier++)
    if (earlier->is_join && is_held(rank, earlier)) earlier->unfinished_in = rank->searches;
  s->next_record = record + 1;
  record->unfinished_in = rank->searches;

  int has_started = record->overtaker || (node && !node->awaits);
  if (!has_started && !is_held(rank, record)) {
    s->found = task;
    s->found_node = node;
  } else if (rank->pause.reason == PT_FOR_ELEMENT) {
    s->holds_orchestration |= uses_element(record->overtaker ? &record->overtaker->node.task : task, &rank->pause);
  }
}

static search find_overtaker(pt_rank *rank) {
  search s = {.rank = rank, .holds_orchestration = rank->pause.reason == PT_FOR_ALL_TASKS};
  rank->searches++;
  for (int number = 0; number < rank->schedule.task_count && !s.found; number++)
    consider(&s, &rank->schedule.nodes[number].task, &rank->schedule.nodes[number]);
  for (pt_cursor cursor = rank->unscheduled; cursor.item && !s.found; pt_next_task(&cursor))
    consider(&s, pt_item_task(cursor.item, cursor.number), NULL);
  return s;
}

int pt_rank_can_overtake(pt_rank *rank) {
  search s = find_overtaker(rank);
  return s.found || !s.holds_orchestration;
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

static void start_found_task(pt_run *run, const void *opaque) {
  const search *s = opaque;
  pt_overtaker *task = pt_take_lines(&run->queue_arena, sizeof *task);
  *task = (pt_overtaker){
      .schedule = {.run = run, .nodes = &task->node, .node_count = 1, .task_count = 1, .threads = pt_thread_count(run)},
      .node = {.blocks_left = s->found->blocks},
      .address = {.i = (pt_int)(size_t)task},
      .next = s->rank->overtakers,
  };
  pt_copy_task(&task->node.task, s->found, &run->queue_arena);
  pt_open_schedule(&task->schedule);
  s->rank->overtakers = record_of(s->rank, s->found->id)->overtaker = task;
  if (s->found_node) stand_in_for(task, s->found_node);
}

void pt_rank_overtake(pt_rank *rank) {
  unlist_ended_overtakers(rank);
  search s = find_overtaker(rank);
  if (s.found)
    pt_guard(rank->run, start_found_task, &s);
  else
    rank->orchestration_overtakes = !s.holds_orchestration;
}
