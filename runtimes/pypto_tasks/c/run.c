/* The life of a run: its memory and its arguments. */
#include "run.h"

#include <signal.h>
#include <stdlib.h>

#include "strands.h"

enum { KEPT_ARENA_BYTES = 32 << 20, KEPT_EVENT_WORDS = 1 << 16 };

static _Atomic(pt_run *) spare_run;

pt_run *pt_run_new(void) {
  pt_run *run = calloc(1, sizeof *run);
  if (!run) return NULL;
  run->arena.run = run->queue_arena.run = run->schedule_arena.run = run->edge_arena.run = run;
  run->batch = 1;
  pthread_mutex_init(&run->mutex, NULL);
  pthread_mutex_init(&run->atomic_add_mutex, NULL);
  return run;
}

static void reset_arenas(pt_run *run, size_t keep) {
  pt_arena_reset(&run->arena, keep);
  pt_arena_reset(&run->queue_arena, keep);
  pt_arena_reset(&run->schedule_arena, keep);
  pt_arena_reset(&run->edge_arena, keep);
}

void pt_run_shed_memory(pt_run *run, int sharers) {
  reset_arenas(run, KEPT_ARENA_BYTES / sharers);
  pt_heap_trim(&run->heap, run->settings.machine_bytes / 16 / sharers);
  pt_trim_fibers(run, PT_KEPT_FIBERS / sharers);
  if (run->event_capacity > KEPT_EVENT_WORDS) {
    free(run->events);
    run->events = NULL;
    run->event_capacity = 0;
  }
}

void pt_run_delete(pt_run *run) {
  reset_arenas(run, 0);
  pt_heap_trim(&run->heap, 0);
  pt_trim_fibers(run, 0);
  for (int thread = 0; thread < PT_MAX_THREADS; thread++) free(run->own_scratch[thread].data);
  pt_memos_free(run);
  free(run->events);
  free(run->scopes);
  pthread_mutex_destroy(&run->mutex);
  pthread_mutex_destroy(&run->atomic_add_mutex);
  free(run);
}

void pt_run_end(pt_run *run) {
  run->settings.report = 0;
  while (run->depth) pt_close_scope(run);
  run->batch++;
  pt_heap_settle(&run->heap);
  pt_run_shed_memory(run, 1);
}

void pt_guard(pt_run *run, void (*work)(pt_run *, const void *), const void *argument) {
  jmp_buf here, *outer = run->escape;
  run->escape = &here;
  if (!_setjmp(here)) work(run, argument);
  run->escape = outer;
}

void pt_abandon(pt_run *run) {
  pt_fail(run, PT_OUT_OF_MEMORY, -1, NULL, 0);
  _longjmp(*run->escape, 1);
}

typedef struct {
  pt_int start, end;
  pt_tensor *tensor;
} hull;

static int by_start(const void *a, const void *b) {
  pt_int first = ((const hull *)a)->start, second = ((const hull *)b)->start;
  return (first > second) - (first < second);
}

/* Arguments that may share memory share a buffer, so that views of different buffers never overlap. */
static void assign_buffers(pt_run *run, pt_tensor *tensors, int count) {
  hull *hulls = pt_take(&run->arena, count * sizeof *hulls);
  for (int n = 0; n < count; n++) {
    pt_region region;
    pt_region_of(&region, &tensors[n], NULL);
    hulls[n] = (hull){region.start, region.start + region.reach, &tensors[n]};
  }
  qsort(hulls, count, sizeof *hulls, by_start);
  pt_buffer *buffer = NULL;
  for (pt_int n = 0, end = 0; n < count; n++) {
    if (!buffer || hulls[n].start >= end) buffer = pt_take_zeroed(&run->arena, sizeof *buffer);
    if (hulls[n].end > end) end = hulls[n].end;
    hulls[n].tensor->buffer = buffer;
  }
}

/* On a rank there are none, since another may write what this one only reads. */
static void find_constants(pt_run *run, const pt_tensor *tensors, int count) {
  if (run->rank || !run->program->writes) return;
  for (int n = 0; n < count; n++) ((pt_buffer *)tensors[n].buffer)->is_ever_written |= run->program->writes[n];
  run->constants = pt_take(&run->arena, count * sizeof *run->constants);
  for (int n = 0; n < count; n++) {
    if (((pt_buffer *)tensors[n].buffer)->is_ever_written) continue;
    pt_region region;
    pt_region_of(&region, &tensors[n], NULL);
    run->constants[run->constant_count++] = (pt_span){region.start, region.start + region.reach};
  }
  pt_memos_begin(run);
}

/* A task that notifies or waits counts as a writer of all windows, so they share one buffer. */
static void assign_window_buffer(pt_run *run, pt_tensor *tensors, int count) {
  const char *low = NULL, *high = NULL;
  run->windows = pt_take_zeroed(&run->arena, sizeof *run->windows);
  for (const pt_domain *domain = run->domains; domain->size; domain++) {
    if (!low || domain->own < low) low = domain->own;
    if (domain->own + domain->size > high) high = domain->own + domain->size;
    for (int n = 0; n < count; n++)
      if (pt_lies_in(domain, tensors[n].data)) tensors[n].buffer = run->windows;
  }
  run->window_bytes = pt_solid_region(low, (pt_int)((size_t)high - (size_t)low));
}

static void orchestrate(pt_run *run, const void *opaque) {
  const pt_arguments *given = opaque;
  run->state = pt_take_zeroed(&run->arena, run->runtime->state_bytes);
  run->warned = pt_take_zeroed(&run->arena, run->program->site_count);
  assign_buffers(run, given->tensors, run->program->tensor_count);
  find_constants(run, given->tensors, run->program->tensor_count);
  if (run->domains) assign_window_buffer(run, given->tensors, run->program->tensor_count);
  pt_open_scope(run, -1, 0);
  run->program->entry(run->runtime, run, &run->orchestrator.strand, given->tensors, given->scalars);
  if (*run->stop || run->runtime->finish(run) || !run->settings.report) return;
  pt_note(run, PT_FINISHED, -1, (pt_int[]){run->heap_peak, run->graphs_recorded, run->graphs_replayed}, 3);
}

void pt_run_orchestrate(pt_run *run, const pt_arguments *arguments) { pt_guard(run, orchestrate, arguments); }

void pt_run_begin(pt_run *run, pt_program *program, const pt_runtime *runtime, const pt_settings *settings,
                  const pt_host *host, void *host_context) {
  memset(run, 0, offsetof(pt_run, arena));
  run->settings = *settings;
  run->program = program;
  run->runtime = runtime;
  run->host = host;
  run->host_context = host_context;
  run->stop = &run->own_stop;
  run->scratch = run->own_scratch;
  run->orchestrator = pt_new_core(run, &pt_standard_services, 0, 1);
}

static const pt_int out_of_memory[] = {PT_OUT_OF_MEMORY, -1, 0};

void pt_run_deliver(pt_run *run) {
  if (run->event_words > 0) run->host->deliver(run->host_context, run->events, run->event_words);
  if (run->event_words < 0) run->host->deliver(run->host_context, out_of_memory, 3);
}

void pt_run_program(pt_program *program, const pt_runtime *runtime, const pt_settings *settings, pt_tensor *tensors,
                    const pt_scalar *scalars, const pt_host *host, void *host_context) {
  pt_run *run = atomic_exchange(&spare_run, NULL);
  if (!run && !(run = pt_run_new())) {
    host->deliver(host_context, out_of_memory, 3);
    return;
  }
  pt_run_begin(run, program, runtime, settings, host, host_context);
  volatile int *outer = settings->interruptible ? pt_listen_for_interrupt(run->stop) : NULL;
  pt_run_orchestrate(run, &(pt_arguments){tensors, scalars});
  pt_run_deliver(run); /* Python must not raise inside a callback, so listening ends after this */
  int was_interrupted = settings->interruptible && pt_stop_listening(outer);
  pt_run_end(run);
  pt_run *surplus = atomic_exchange(&spare_run, run);
  if (surplus) pt_run_delete(surplus);
  if (was_interrupted) raise(SIGINT); /* now for Python, which raises as the call returns */
}
