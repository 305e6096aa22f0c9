/* Scopes, and the chip's budget of heap bytes and task slots that they hold. `rings.py` is the Python form. */
#include <stdlib.h>

#include "run.h"

enum { CHIP_ALIGNMENT = 1024 };

int pt_open_scope(pt_run *run, int site, int manual) {
  if (run->depth == run->scope_capacity) {
    pt_scope *larger = realloc(run->scopes, (run->depth + 16) * sizeof *larger);
    if (!larger) pt_abandon(run);
    run->scopes = larger;
    run->scope_capacity += 16;
  }
  int ring = !run->runtime->streams ? 0 : run->depth < PT_RINGS ? run->depth : PT_RINGS - 1;
  run->scopes[run->depth] = (pt_scope){site, manual || (run->depth && pt_in_manual_scope(run)), ring, {0}, NULL};
  run->depth++;
  return 0;
}

int pt_close_scope(pt_run *run) {
  pt_scope *scope = &run->scopes[--run->depth];
  if (run->runtime->streams) {
    for (int resource = 0; resource < PT_RESOURCES; resource++)
      run->used[resource][scope->ring] -= scope->held[resource];
    run->heap_in_use -= scope->held[PT_HEAP_BYTES];
  }
  for (pt_buffer *buffer = scope->buffers, *next; buffer; buffer = next) {
    next = buffer->next;
    pt_heap_give(run, buffer);
    if (run->settings.report) pt_report_forget(run, buffer);
  }
  return 0;
}

static int overdrawn(pt_run *run, int resource, int ring, pt_int limit, int site) {
  int chosen = run->settings.chosen_limits[resource][ring] != 0, holder = ring;
  if (!chosen && run->ring_warned[resource]) return 0;
  run->ring_warned[resource] = 1;
  for (int depth = ring; depth < run->depth; depth++)
    if (run->scopes[depth].held[resource] > run->scopes[holder].held[resource]) holder = depth;
  pt_int numbers[] = {resource, run->used[resource][ring], limit, run->scopes[holder].site, chosen};
  if (chosen) return pt_refuse(run, PT_RING_FULL, site, numbers, 5);
  pt_note(run, PT_RING_FULL, site, numbers, 5);
  return 0;
}

static inline int take(pt_run *run, int resource, pt_int amount, int site) {
  pt_scope *scope = &run->scopes[run->depth - 1];
  pt_int chosen = run->settings.chosen_limits[resource][scope->ring];
  pt_int limit = chosen ? chosen : run->settings.default_limits[resource];
  scope->held[resource] += amount;
  return (run->used[resource][scope->ring] += amount) > limit && overdrawn(run, resource, scope->ring, limit, site);
}

int pt_take_slot(pt_run *run, int site) { return take(run, PT_TASK_SLOTS, 1, site); }

static int bad_allocation(pt_run *run, const pt_tensor *tensor, int site) {
  pt_int numbers[1 + PT_MAX_RANK] = {tensor->itemsize};
  memcpy(numbers + 1, tensor->shape, sizeof tensor->shape);
  return pt_refuse(run, PT_BAD_ALLOCATION, site, numbers, 1 + tensor->rank);
}

int pt_allocate(pt_run *run, pt_tensor *tensor, int site, int flags) {
  pt_int size = tensor->itemsize;
  for (int axis = tensor->rank; axis--;) {
    tensor->stride[axis] = size;
    if (tensor->shape[axis] < 0 || __builtin_mul_overflow(size, tensor->shape[axis], &size))
      return bad_allocation(run, tensor, site);
  }
  if (size > run->settings.machine_bytes) return bad_allocation(run, tensor, site);
  pt_int charged = (size + CHIP_ALIGNMENT - 1) / CHIP_ALIGNMENT * CHIP_ALIGNMENT;
  if (take(run, PT_HEAP_BYTES, charged, site)) return 1;
  if ((run->heap_in_use += charged) > run->heap_peak) run->heap_peak = run->heap_in_use;

  pt_buffer *buffer = pt_heap_take(run, size, flags & PT_WATCHED);
  if (!buffer) return bad_allocation(run, tensor, site);
  pt_scope *scope = &run->scopes[run->depth - 1];
  buffer->next = scope->buffers;
  buffer->manual_dep = flags & PT_MANUAL_DEP;
  tensor->buffer = scope->buffers = buffer;
  tensor->data = buffer->data;
  pt_heap_clear(run, buffer, size, flags & PT_WATCHED);
  return 0;
}
