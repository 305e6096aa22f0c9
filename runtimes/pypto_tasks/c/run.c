/* The life of a run: its memory, its arguments, and Ctrl-C. */
#include "run.h"

#include <signal.h>
#include <stdlib.h>

#include "strands.h"

enum { KEPT_ARENA_BYTES = 32 << 20, KEPT_EVENT_WORDS = 1 << 16 };

static _Atomic(pt_run *) spare_run;

static pt_run *acquire(void) {
  pt_run *run = atomic_exchange(&spare_run, NULL);
  if (run) return memset(run, 0, offsetof(pt_run, arena));
  if (!(run = calloc(1, sizeof *run))) return NULL;
  run->arena.run = run->queue_arena.run = run->schedule_arena.run = run;
  run->batch = 1;
  pthread_mutex_init(&run->mutex, NULL);
  pthread_mutex_init(&run->atomic_add_mutex, NULL);
  return run;
}

static void shed_memory(pt_run *run, int keep) {
  pt_arena_reset(&run->arena, keep ? KEPT_ARENA_BYTES : 0);
  pt_arena_reset(&run->queue_arena, keep ? KEPT_ARENA_BYTES : 0);
  pt_arena_reset(&run->schedule_arena, keep ? KEPT_ARENA_BYTES : 0);
  pt_heap_trim(&run->heap, keep ? run->settings.machine_bytes / 16 : 0);
  pt_trim_fibers(run, keep ? PT_KEPT_FIBERS : 0);
  if (!keep || run->event_capacity > KEPT_EVENT_WORDS) {
    free(run->events);
    run->events = NULL;
    run->event_capacity = 0;
  }
}

static void release(pt_run *run) {
  run->settings.report = 0;
  while (run->depth) pt_close_scope(run);
  run->batch++;
  pt_heap_settle(&run->heap);
  shed_memory(run, 1);
  pt_run *surplus = atomic_exchange(&spare_run, run);
  if (!surplus) return;
  shed_memory(surplus, 0);
  for (int thread = 0; thread < PT_MAX_THREADS; thread++) free(surplus->scratch[thread].data);
  free(surplus->scopes);
  pthread_mutex_destroy(&surplus->mutex);
  pthread_mutex_destroy(&surplus->atomic_add_mutex);
  free(surplus);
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

/* Python acts on a signal only between bytecodes, so the main thread's run takes SIGINT over while it lasts. */
static struct {
  volatile int stop, seen;
  int active, knows_forks;
  struct sigaction previous;
} interrupt;

static void on_interrupt(int signal) {
  (void)signal;
  pt_set_stop(&interrupt.seen, 1);
  pt_set_stop(&interrupt.stop, 1);
}

static void stop_listening(void) {
  if (interrupt.active) sigaction(SIGINT, &interrupt.previous, NULL);
  interrupt.active = 0;
}

static void listen_for_interrupt(void) {
  if (!interrupt.knows_forks) interrupt.knows_forks = !pthread_atfork(NULL, NULL, stop_listening);
  interrupt.stop = interrupt.seen = 0;
  sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, &interrupt.previous);
  interrupt.active = 1;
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

typedef struct {
  pt_tensor *tensors;
  const pt_scalar *scalars;
} arguments;

static void orchestrate(pt_run *run, const void *opaque) {
  const arguments *given = opaque;
  run->state = pt_take_zeroed(&run->arena, run->runtime->state_bytes);
  run->warned = pt_take_zeroed(&run->arena, run->program->site_count);
  assign_buffers(run, given->tensors, run->program->tensor_count);
  pt_open_scope(run, -1, 0);
  run->program->entry(run->runtime, run, &run->orchestrator.strand, given->tensors, given->scalars);
  if (*run->stop || run->runtime->finish(run) || !run->settings.report) return;
  pt_note(run, PT_FINISHED, -1, (pt_int[]){run->heap_peak, run->graphs_recorded, run->graphs_replayed}, 3);
}

void pt_run_program(pt_program *program, const pt_runtime *runtime, const pt_settings *settings, pt_tensor *tensors,
                    const pt_scalar *scalars, const pt_host *host, void *host_context) {
  pt_run *run = acquire();
  if (!run) {
    host->deliver(host_context, (pt_int[]){PT_OUT_OF_MEMORY, -1, 0}, 3);
    return;
  }
  int listens = settings->interruptible && !interrupt.active;
  if (listens) listen_for_interrupt();
  run->settings = *settings;
  run->program = program;
  run->runtime = runtime;
  run->host = host;
  run->host_context = host_context;
  run->stop = settings->interruptible ? &interrupt.stop : &run->own_stop;
  run->orchestrator =
      (pt_core){.strand = {.blocks = 1, .services = &pt_standard_services, .stop = run->stop}, .run = run};
  pt_guard(run, orchestrate, &(arguments){tensors, scalars});

  /* Python must not raise inside a callback, so listening ends after these. */
  if (run->event_words > 0) host->deliver(host_context, run->events, run->event_words);
  if (run->event_words < 0) host->deliver(host_context, (pt_int[]){PT_OUT_OF_MEMORY, -1, 0}, 3);
  release(run);
  if (settings->interruptible) pt_set_stop(&interrupt.stop, interrupt.seen); /* an enclosing run has not failed */
  if (!listens) return;
  stop_listening();
  if (interrupt.seen) raise(SIGINT); /* now for Python, which raises as the call returns */
}
