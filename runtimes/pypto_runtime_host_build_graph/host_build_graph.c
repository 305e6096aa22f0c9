/* The C form of `host-build-graph`: nothing runs until orchestration has ended. */
#include "recording.h"

typedef struct {
  pt_recording *recordings;
  pt_link *bodies; /* of the Graph functions that have been called */
  pt_int body_count;

  int in_graph;
  pt_int first_id;         /* of the open Graph call */
  pt_recording *recording; /* that it makes, if any */

  pt_item *last_indexed;
  pt_index read, written; /* the sites of the queued tasks, by view */
} state;

static int exceeds(pt_run *run, int which, pt_int count, int site) {
  pt_int limit = run->settings.graph_limits[which];
  return count > limit && pt_refuse(run, PT_GRAPH_LIMIT, site, (pt_int[]){which, limit}, 2);
}

static int is_unrecordable(pt_run *run, pt_int action, int site) {
  return ((state *)run->state)->in_graph && pt_refuse(run, PT_UNRECORDABLE, site, &action, 1);
}

static int allocate(pt_run *run, pt_tensor *tensor, int site, int flags) {
  return is_unrecordable(run, PT_ALLOCATES, site) || pt_allocate(run, tensor, site, flags);
}

static int submit(pt_run *run, pt_task *task) {
  state *own = run->state;
  int site = task->launch->site;
  if (own->in_graph ? exceeds(run, PT_GRAPH_TASKS, run->task_count - own->first_id + 1, site) : pt_take_slot(run, site))
    return 1;
  if (own->recording) pt_record(run, own->recording, task);
  pt_admit(run, task);
  return 0;
}

static void index_queue(pt_run *run, state *own) {
  for (pt_item *item = own->last_indexed ? own->last_indexed->next : run->first_item; item; item = item->next)
    for (pt_int number = 0; number < item->count; number++) {
      const pt_task *task = pt_item_task(item, number);
      for (int n = 0; n < task->launch->tensor_count; n++) {
        pt_region region;
        pt_region_of(&region, &task->tensors[n], NULL);
        pt_index_add(task->launch->writes[n] ? &own->written : &own->read, &run->arena, &region, task->launch->site);
      }
    }
  own->last_indexed = run->last_item;
}

static int check_element(pt_run *run, int site, const pt_tensor *tensor, const char *element, int write) {
  state *own = run->state;
  if (write && is_unrecordable(run, PT_WRITES_ELEMENT, site)) return 1;
  if (!pt_in_the_way(run, tensor, write)) return 0;
  index_queue(run, own);
  pt_region region = pt_solid_region(element, tensor->itemsize);
  pt_entry *hit = pt_index_find(&own->written, &region);
  if (!hit && write) hit = pt_index_find(&own->read, &region);
  return hit && pt_refuse(run, PT_TOO_EARLY, site, (pt_int[]){write, hit->tasks->task}, 2);
}

static pt_int count_bodies(pt_run *run, state *own, const pt_graph *graph) {
  pt_int body = (pt_int)(size_t)graph->body;
  for (const pt_link *link = own->bodies; link; link = link->next)
    if (link->task == body) return own->body_count;
  pt_prepend(&run->arena, &own->bodies, body);
  return ++own->body_count;
}

static int call_graph(pt_run *run, const pt_graph *graph, const pt_tensor *tensors, const pt_scalar *scalars) {
  state *own = run->state;
  int site = graph->site;
  if (is_unrecordable(run, PT_CALLS_GRAPH, site) || exceeds(run, PT_GRAPHS, count_bodies(run, own, graph), site) ||
      exceeds(run, PT_GRAPH_TENSORS, graph->tensor_count, site) ||
      exceeds(run, PT_GRAPH_SCALARS, graph->scalar_count, site) || pt_take_slot(run, site))
    return 1;

  if (pt_needs_edges(run)) pt_report_graph_entry(run, graph, tensors);
  pt_recording *recording = own->recordings;
  while (recording && !pt_recording_fits(run, recording, graph, tensors)) recording = recording->next;
  if (recording && recording->replayable) {
    run->graphs_replayed++;
    pt_replay(run, recording, tensors, scalars);
  } else {
    if (!recording && run->graphs_recorded < run->settings.graph_limits[PT_GRAPHS]) {
      run->graphs_recorded++;
      own->recording = pt_start_recording(run, graph, tensors);
      own->recording->next = own->recordings;
      own->recordings = own->recording;
    }
    own->in_graph = 1;
    own->first_id = run->task_count;
    graph->body(run->runtime, run, &run->orchestrator.strand, tensors, scalars);
    own->in_graph = 0;
    own->recording = NULL;
  }
  if (pt_needs_edges(run)) pt_report_graph_exit(run, graph, tensors);
  return *run->stop;
}

const pt_runtime pt_this_runtime = {
    .allocate = allocate,
    .open_scope = pt_open_scope,
    .close_scope = pt_close_scope,
    .submit = submit,
    .access = check_element,
    .call_graph = call_graph,
    .finish = pt_drain,
    .state_bytes = sizeof(state),
};
