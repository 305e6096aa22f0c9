/* Read-after-write, write-after-write and write-after-read edges between footprints, plus declared ones. */
#include "schedule.h"

/* Many writers followed by many readers, or the reverse, meet at a join, which keeps the edges linear in number. */
enum { CROWD = 6 };

static pt_arena *arena_of(pt_schedule *schedule) { return &schedule->run->schedule_arena; }

static int add_node(pt_schedule *schedule) {
  schedule->nodes[schedule->node_count] = (pt_node){.blocks_left = 1, .last_follower = -1, .task = {.blocks = 1}};
  return schedule->node_count++;
}

static void add_edge(pt_schedule *schedule, pt_int from, int to) {
  pt_node *earlier = &schedule->nodes[from];
  atomic_int *awaits = &schedule->nodes[to].awaits;
  if (earlier->last_follower == to) return;
  earlier->last_follower = to;
  pt_prepend(arena_of(schedule), &earlier->followers, to);
  atomic_store_explicit(awaits, atomic_load_explicit(awaits, memory_order_relaxed) + 1, memory_order_relaxed);
}

static void follow(pt_schedule *schedule, const pt_entry *entry, int node) {
  for (const pt_link *link = entry->tasks; link; link = link->next) add_edge(schedule, link->task, node);
}

static int has_room(const pt_schedule *schedule) { return schedule->node_count < PT_SCHEDULE_NODES; }

static void order_read(pt_schedule *schedule, pt_buffer *buffer, const pt_region *region, int node) {
  pt_entry *hits = pt_index_find(&buffer->writers, region);
  int covered = 0;
  for (pt_entry *hit = hits; hit; hit = hit->next_hit) covered += hit->covered;
  int waiter = covered >= CROWD && has_room(schedule) ? add_node(schedule) : node;
  for (pt_entry *hit = hits; hit; hit = hit->next_hit) {
    follow(schedule, hit, waiter);
    if (waiter != node && hit->covered) pt_index_remove(arena_of(schedule), hit);
  }
  if (waiter == node) return;
  pt_index_add(&buffer->writers, arena_of(schedule), region, waiter);
  add_edge(schedule, waiter, node);
}

static int is_crowded(const pt_entry *entry) {
  int count = 0;
  for (const pt_link *link = entry->tasks; link && count < CROWD; link = link->next) count++;
  return count == CROWD;
}

static void order_write(pt_schedule *schedule, pt_index *index, const pt_region *region, int node) {
  for (pt_entry *hit = pt_index_find(index, region); hit; hit = hit->next_hit) {
    if (hit->covered) {
      pt_index_remove(arena_of(schedule), hit);
    } else if (is_crowded(hit) && has_room(schedule)) {
      int join = add_node(schedule);
      follow(schedule, hit, join);
      *hit->tasks = (pt_link){NULL, join};
    }
    follow(schedule, hit, node);
  }
}

/* Null unless a task of this schedule writes the tensor's buffer: reading weights costs nothing here. */
static pt_buffer *contested(const pt_schedule *schedule, const pt_tensor *tensor) {
  pt_buffer *buffer = tensor->buffer;
  return buffer && buffer->ordered_in == schedule->run->schedule ? buffer : NULL;
}

/* A task that notifies or waits keeps its place among all accesses to windows, as if it wrote every one. */
static int signals(const pt_schedule *schedule, const pt_launch *launch) {
  return schedule->run->windows && launch && launch->kernel && launch->kernel->signals;
}

static void order_by_footprints(pt_schedule *schedule, int node) {
  const pt_task *task = &schedule->nodes[node].task;
  const pt_launch *launch = task->launch;
  if (!launch || !launch->tensor_count) return;
  pt_box boxes[launch->tensor_count];
  pt_region regions[launch->tensor_count];
  char writes[launch->tensor_count];
  if (launch->kernel->footprint) launch->kernel->footprint(task->tensors, task->scalars, task->blocks, boxes);
  for (int n = 0; n < launch->tensor_count; n++) {
    pt_buffer *buffer = contested(schedule, &task->tensors[n]);
    if (!buffer) continue;
    pt_region_of(&regions[n], &task->tensors[n], launch->kernel->footprint ? &boxes[n] : NULL);
    writes[n] = launch->writes[n];
    if (buffer == schedule->run->windows && signals(schedule, launch)) {
      regions[n] = schedule->run->window_bytes;
      writes[n] = 1;
    }
    if (writes[n]) {
      order_write(schedule, &buffer->writers, &regions[n], node);
      order_write(schedule, &buffer->readers, &regions[n], node);
    } else {
      order_read(schedule, buffer, &regions[n], node);
    }
  }
  /* Only now, so that a task whose arguments overlap does not wait for itself. */
  for (int n = 0; n < launch->tensor_count; n++) {
    pt_buffer *buffer = contested(schedule, &task->tensors[n]);
    if (buffer) pt_index_add(writes[n] ? &buffer->writers : &buffer->readers, arena_of(schedule), &regions[n], node);
  }
}

static void take_task(pt_schedule *schedule, pt_cursor *cursor) {
  pt_node *node = &schedule->nodes[add_node(schedule)];
  const pt_task *task = pt_item_task(cursor->item, cursor->number);
  if (cursor->item->produce)
    pt_copy_task(&node->task, task, arena_of(schedule));
  else
    node->task = *task;
  if (!task->launch->kernel || task->blocks <= 0) {
    node->task.launch = NULL;
    node->task.blocks = 1;
  }
  atomic_init(&node->next_block, cursor->block);
  atomic_init(&node->blocks_left, node->task.blocks - cursor->block);
  if (node->task.blocks - cursor->block > 1) schedule->is_chain = 0;
  if (__builtin_add_overflow(schedule->block_count, node->task.blocks - cursor->block, &schedule->block_count))
    schedule->block_count = 0;
  for (int n = 0; n < task->launch->tensor_count; n++) {
    pt_buffer *buffer = task->tensors[n].buffer;
    int writes = task->launch->writes[n] || (buffer == schedule->run->windows && signals(schedule, task->launch));
    if (!buffer || !writes) continue;
    buffer->ordered_in = schedule->run->schedule;
    buffer->writers = buffer->readers = (pt_index){0};
  }
  pt_next_task(cursor);
}

static void order_by_deps(pt_schedule *schedule, int node, const int *numbered, int count) {
  const pt_task *task = &schedule->nodes[node].task;
  for (pt_int n = 0; n < task->dep_count; n++) {
    int low = 0, high = count;
    while (low < high) {
      int middle = (low + high) / 2;
      if (schedule->nodes[numbered[middle]].task.id < task->deps[n])
        low = middle + 1;
      else
        high = middle;
    }
    /* A task that is not here has already ended. */
    if (low < count && schedule->nodes[numbered[low]].task.id == task->deps[n]) add_edge(schedule, numbered[low], node);
  }
}

void pt_order(pt_schedule *schedule, pt_cursor *cursor) {
  pt_arena_reset(arena_of(schedule), (size_t)-1);
  schedule->run->schedule++;
  schedule->nodes = pt_take_lines(arena_of(schedule), PT_SCHEDULE_NODES * sizeof(pt_node));
  schedule->is_chain = 1;
  while (cursor->item && schedule->node_count < PT_SCHEDULE_TASKS) take_task(schedule, cursor);
  schedule->task_count = schedule->node_count;

  int numbered[PT_SCHEDULE_TASKS], count = 0; /* the nodes that have ids, which rise */
  for (int node = 0; node < schedule->task_count; node++) {
    order_by_footprints(schedule, node);
    order_by_deps(schedule, node, numbered, count);
    if (node && schedule->run->program->prints) add_edge(schedule, node - 1, node); /* a rank's output stays in order */
    if (schedule->nodes[node].task.id >= 0) numbered[count++] = node;
    if (node && schedule->nodes[node - 1].last_follower != node) schedule->is_chain = 0;
  }
}
