#include "recording.h"

#include <stdint.h>

#define UNTIED INT64_MIN

/* A boundary tensor and a frozen byte offset into it. An empty view has the container -1. */
typedef struct {
  pt_int container, offset;
} binding;

/* Replays patch `task` in place, one after another. */
struct pt_step {
  pt_task task;
  binding *bindings;
  const pt_int *recorded_deps;
  int infer;
};

typedef struct {
  char *data;
  void *buffer;
} address;

typedef struct {
  pt_item item;
  const pt_recording *recording;
  pt_int first_id;
  const pt_scalar *scalars;
  address addresses[];
} replay;

static int is_empty(const pt_tensor *view) {
  for (int axis = 0; axis < view->rank; axis++)
    if (!view->shape[axis]) return 1;
  return 0;
}

static int same_layout(const pt_tensor *a, const pt_tensor *b) {
  if (a->rank != b->rank || a->itemsize != b->itemsize) return 0;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->shape[axis] != b->shape[axis] || (a->stride[axis] != b->stride[axis] && !is_empty(a))) return 0;
  return 1;
}

/* How far apart two boundary tensors are, if they coincide, or if they overlap and one is written. */
static pt_int tie(const pt_graph *graph, const pt_tensor *tensors, int i, int j) {
  if (tensors[i].buffer != tensors[j].buffer) return UNTIED;
  pt_region a, b;
  pt_region_of(&a, &tensors[i], NULL);
  pt_region_of(&b, &tensors[j], NULL);
  int tied = a.run && (pt_same_region(&a, &b) || ((graph->writes[i] || graph->writes[j]) && pt_common_bytes(&a, &b)));
  return tied ? b.start - a.start : UNTIED;
}

pt_recording *pt_start_recording(pt_run *run, const pt_graph *graph, const pt_tensor *tensors) {
  int count = graph->tensor_count;
  pt_recording *recording = pt_take(&run->arena, sizeof *recording);
  *recording = (pt_recording){
      .graph = graph,
      .in_manual_scope = pt_in_manual_scope(run),
      .replayable = 1,
      .boundary = pt_take_copy(&run->arena, tensors, count * sizeof *tensors),
      .ties = pt_take(&run->arena, count * count / 2 * sizeof(pt_int)),
      .first_id = run->task_count,
      .steps = pt_take(&run->arena, run->settings.graph_limits[PT_GRAPH_TASKS] * sizeof(pt_step)),
  };
  pt_int *next = recording->ties;
  for (int j = 0; j < count; j++)
    for (int i = 0; i < j; i++) *next++ = tie(graph, tensors, i, j);
  return recording;
}

int pt_recording_fits(pt_run *run, const pt_recording *recording, const pt_graph *graph, const pt_tensor *tensors) {
  if (recording->graph->body != graph->body || recording->in_manual_scope != pt_in_manual_scope(run)) return 0;
  const pt_int *next = recording->ties;
  for (int j = 0; j < graph->tensor_count; j++) {
    if (!same_layout(&tensors[j], &recording->boundary[j])) return 0;
    for (int i = 0; i < j; i++)
      if (*next++ != tie(graph, tensors, i, j)) return 0;
  }
  return 1;
}

static binding bind(pt_recording *recording, const pt_tensor *view) {
  const pt_tensor *boundary = recording->boundary;
  binding found = {-1, 0};
  if (is_empty(view)) return found;
  for (int n = 0; n < recording->graph->tensor_count; n++)
    if (view->data == boundary[n].data && same_layout(view, &boundary[n])) return (binding){n, 0};
  pt_region region, container;
  int containers = 0;
  pt_region_of(&region, view, NULL);
  for (int n = 0; n < recording->graph->tensor_count; n++) {
    pt_region_of(&container, &boundary[n], NULL);
    if (pt_common_bytes(&container, &region) != pt_region_size(&region)) continue;
    found = (binding){n, view->data - boundary[n].data};
    containers++;
  }
  if (containers != 1) recording->replayable = 0;
  return found;
}

void pt_record(pt_run *run, pt_recording *recording, const pt_task *task) {
  pt_step *step = &recording->steps[recording->count++];
  pt_copy_task(&step->task, task, &run->arena);
  step->recorded_deps = pt_take_copy(&run->arena, task->deps, task->dep_count * sizeof(pt_int));
  step->infer = !pt_in_manual_scope(run);
  step->bindings = pt_take(&run->arena, task->launch->tensor_count * sizeof(binding));
  for (int n = 0; n < task->launch->tensor_count; n++) {
    step->bindings[n] = bind(recording, &task->tensors[n]);
    if (step->bindings[n].container < 0) ((pt_tensor *)step->task.tensors)[n].buffer = NULL;
  }
}

static const pt_task *patched(pt_item *item, pt_int number) {
  const replay *call = (const replay *)item;
  pt_step *step = &call->recording->steps[number];
  const pt_launch *launch = step->task.launch;
  pt_tensor *tensors = (pt_tensor *)step->task.tensors;
  for (int n = 0; n < launch->tensor_count; n++) {
    binding bound = step->bindings[n];
    if (bound.container < 0) continue;
    tensors[n].data = call->addresses[bound.container].data + bound.offset;
    tensors[n].buffer = call->addresses[bound.container].buffer;
  }
  for (int n = 0; launch->scalar_sources && n < launch->scalar_count; n++)
    if (launch->scalar_sources[n] >= 0) ((pt_scalar *)step->task.scalars)[n] = call->scalars[launch->scalar_sources[n]];
  for (pt_int n = 0; n < step->task.dep_count; n++) {
    pt_int recorded = step->recorded_deps[n], first = call->recording->first_id;
    ((pt_int *)step->task.deps)[n] = recorded < first ? -1 : recorded - first + call->first_id;
  }
  step->task.id = call->first_id + number;
  return &step->task;
}

/* The whole call takes one place in the queue, and its tasks are made only as they run. */
void pt_replay(pt_run *run, const pt_recording *recording, const pt_tensor *tensors, const pt_scalar *scalars) {
  const pt_graph *graph = recording->graph;
  if (!recording->count) return;
  replay *call = pt_take(&run->queue_arena, sizeof *call + graph->tensor_count * sizeof(address));
  call->item.produce = patched;
  call->item.count = recording->count;
  call->recording = recording;
  call->first_id = run->task_count;
  call->scalars = pt_take_copy(&run->queue_arena, scalars, graph->scalar_count * sizeof *scalars);
  for (int n = 0; n < graph->tensor_count; n++) call->addresses[n] = (address){tensors[n].data, tensors[n].buffer};
  run->task_count += recording->count;
  for (pt_int number = 0; pt_needs_edges(run) && number < recording->count; number++)
    pt_report_task(run, patched(&call->item, number), recording->steps[number].infer);
  pt_queue_item(run, &call->item, tensors, graph->writes, graph->tensor_count);
}
