/* The chip's edges, as `edges.py` states them. They go into the report, and tell a rank which task may overtake. */
#include "run.h"

typedef struct {
  pt_link *list;
  pt_int count;
} edges;

static void add(pt_run *run, edges *found, pt_int task) {
  pt_prepend(&run->edge_arena, &found->list, task);
  found->count++;
}

static int is_tracked(pt_run *run, const pt_tensor *tensor) {
  return !pt_in_manual_scope(run) && tensor->buffer && !((const pt_buffer *)tensor->buffer)->manual_dep;
}

static void look_up(pt_run *run, const pt_tensor *tensor, int direction, edges *found) {
  if (!is_tracked(run, tensor) || (direction != PT_INPUT && direction != PT_IN_OUT)) return;
  pt_region region;
  pt_region_of(&region, tensor, NULL);
  for (pt_entry *hit = pt_index_find(&run->writers, &region); hit; hit = hit->next_hit) {
    for (pt_link *link = hit->tasks; link; link = link->next) add(run, found, link->task);
    if (direction == PT_IN_OUT && hit->covered) pt_index_remove(&run->edge_arena, hit);
  }
}

static void enrol(pt_run *run, const pt_tensor *tensor, int direction, pt_int task) {
  if (!is_tracked(run, tensor) || (direction != PT_OUTPUT_EXISTING && direction != PT_IN_OUT)) return;
  pt_region region;
  pt_region_of(&region, tensor, NULL);
  pt_index_add(&run->writers, &run->edge_arena, &region, task);
}

static void note(pt_run *run, int kind, int site, pt_int task, pt_int blocks, edges found) {
  if (run->rank) pt_rank_record(run->rank, task, found.list, kind == PT_JOINED || blocks <= 0);
  if (!run->settings.report) return;
  pt_int *numbers = pt_take(&run->edge_arena, (2 + found.count) * sizeof *numbers), *next = numbers;
  *next++ = task;
  *next++ = blocks;
  for (pt_link *link = found.list; link; link = link->next) *next++ = link->task;
  pt_note(run, kind, site, numbers, 2 + found.count);
}

void pt_report_task(pt_run *run, const pt_task *task, int infer) {
  const pt_launch *launch = task->launch;
  int tensor_count = infer ? launch->tensor_count : 0;
  edges found = {0};
  for (int n = 0; n < tensor_count; n++) look_up(run, &task->tensors[n], launch->directions[n], &found);
  for (int n = 0; n < tensor_count; n++) enrol(run, &task->tensors[n], launch->directions[n], task->id);
  for (pt_int n = 0; n < task->dep_count; n++)
    if (task->deps[n] >= 0 && task->deps[n] < task->id) add(run, &found, task->deps[n]);
  if (run->awaited) {
    for (pt_link *link = found.list; link; link = link->next)
      if (link->task > run->graph_entry) run->awaited[link->task - run->graph_entry - 1] = 1;
    if (!found.count) add(run, &found, run->graph_entry);
  }
  note(run, launch->kernel ? PT_LAUNCHED : PT_JOINED, launch->site, task->id, task->blocks, found);
}

void pt_report_forget(pt_run *run, const pt_buffer *buffer) {
  pt_region region = pt_solid_region(buffer->data, buffer->capacity);
  for (pt_entry *hit = pt_index_find(&run->writers, &region); hit; hit = hit->next_hit)
    pt_index_remove(&run->edge_arena, hit);
}

/* Only a report needs the edges to tasks that have ended. */
void pt_report_settle(pt_run *run) {
  if (run->settings.report || run->awaited) return;
  run->writers = (pt_index){0};
  pt_arena_reset(&run->edge_arena, (size_t)-1);
}

/* To the rest of the graph a Graph call is one task. A join stands for each of its ends. */
void pt_report_graph_entry(pt_run *run, const pt_graph *graph, const pt_tensor *tensors) {
  edges found = {0};
  for (int n = 0; n < graph->tensor_count; n++)
    look_up(run, &tensors[n], graph->writes[n] ? PT_IN_OUT : PT_INPUT, &found);
  run->graph_entry = run->task_count++;
  note(run, PT_JOINED, graph->site, run->graph_entry, 0, found);
  run->outer_writers = run->writers;
  run->writers = (pt_index){0};
  run->awaited = pt_take_zeroed(&run->edge_arena, run->settings.graph_limits[PT_GRAPH_TASKS]);
}

void pt_report_graph_exit(pt_run *run, const pt_graph *graph, const pt_tensor *tensors) {
  edges found = {0};
  for (pt_int task = run->graph_entry + 1; task < run->task_count; task++)
    if (!run->awaited[task - run->graph_entry - 1]) add(run, &found, task);
  if (!found.count) add(run, &found, run->graph_entry);
  pt_int exit = run->task_count++;
  note(run, PT_JOINED, graph->site, exit, 0, found);
  run->writers = run->outer_writers;
  run->awaited = NULL;
  for (int n = 0; n < graph->tensor_count; n++) enrol(run, &tensors[n], graph->writes[n] ? PT_IN_OUT : PT_INPUT, exit);
}
