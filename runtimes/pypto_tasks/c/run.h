/* One run of a program, and the parts that a runtime is built from. One thread at a time changes a run. */
#ifndef PT_RUN_H
#define PT_RUN_H

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>

#include "regions.h"

enum { PT_RINGS = 4, PT_MAX_THREADS = 1024, PT_SIZE_CLASSES = 256 };
enum { PT_HEAP_BYTES, PT_TASK_SLOTS, PT_RESOURCES };
enum { PT_GRAPHS, PT_GRAPH_TASKS, PT_GRAPH_TENSORS, PT_GRAPH_SCALARS, PT_LIMITS };
enum { PT_ALLOCATES, PT_WRITES_ELEMENT, PT_CALLS_GRAPH };
enum { PT_AT_BARRIER = 1, PT_AT_PUSH, PT_AT_POP };

/* The events of runtimes, which continue kernel.h's list, and their numbers. */
enum {
  PT_BAD_ALLOCATION = PT_FIRST_RUNTIME_FAULT, /* the itemsize, then the shape */
  PT_RING_FULL,        /* the resource, how much is needed, the limit, the holder's site, whether the user chose it */
  PT_TOO_EARLY,        /* whether it is a write, the task's site */
  PT_GRAPH_LIMIT,      /* which, the limit */
  PT_UNRECORDABLE,     /* the action */
  PT_DEADLOCK,         /* per waiter: its site, block and member, where it waits, the pipe or the absent block, the
                          absent member, whether that one has ended */
  PT_PIPE_MISUSED,     /* the pipe, the bytes pushed and the bytes popped; or only the pipe, for a stray free */
  PT_TOO_MANY_STRANDS, /* how many blocks, the limit */
  PT_OUT_OF_MEMORY,    /* none */
  PT_LAUNCHED,         /* the id, the blocks, the ids that it waits for */
  PT_JOINED,           /* the same */
  PT_FINISHED,         /* the heap's peak, graphs recorded, graphs replayed */
  PT_TIMED             /* a task's id, and the nanoseconds that one thread has just spent on some of its blocks */
};

typedef struct {
  pt_int report, profile, threads, interruptible, machine_bytes;
  pt_int always_share; /* order and share out even the lightest batch: for tests and measurements */
  pt_int chosen_limits[PT_RESOURCES][PT_RINGS], default_limits[PT_RESOURCES], graph_limits[PT_LIMITS];
} pt_settings;

/* How a run talks to its caller: on the calling thread, except for `transfer`, and never on a fiber's stack. */
typedef struct {
  /* Once, at the end, if there are events. Each is its kind, its site, a count, and that many numbers. */
  void (*deliver)(void *context, const pt_int *events, pt_int words);
  int (*show)(void *context, int site, const void *dense_value, const pt_int *extent);
  int (*transfer)(void *context, const pt_transfer *);
} pt_host;

/* A block of the heap, or the memory of some arguments that overlap each other. */
typedef struct pt_buffer {
  struct pt_buffer *next;
  char *data;
  pt_int capacity, dirty_bytes;
  int size_class, manual_dep;
  int is_ever_written;        /* only for those of arguments */
  pt_int used_in, written_in; /* the last batch whose queued tasks did that */
  pt_int ordered_in;          /* the schedule that the indexes below belong to */
  pt_index writers, readers;
} pt_buffer;

typedef struct {
  pt_buffer *idle;                 /* no queued task uses these */
  pt_buffer *cooling, *last_freed; /* out of scope, but still used by queued tasks; the oldest is first */
  pt_int cooling_count;
} pt_size_class;

typedef struct {
  pt_size_class classes[PT_SIZE_CLASSES];
  pt_int bytes, cooling_bytes, oversized;
} pt_heap;

typedef struct {
  int site, manual, ring;
  pt_int held[PT_RESOURCES];
  pt_buffer *buffers;
} pt_scope;

/* A place in the queue: `own`, or `count` tasks that `produce` gives, each valid until it is next called. */
typedef struct pt_item {
  struct pt_item *next;
  const pt_task *(*produce)(struct pt_item *, pt_int number);
  pt_int count;
  pt_task own;
} pt_item;

typedef struct pt_fiber pt_fiber;
typedef struct pt_memos pt_memos;
typedef struct pt_rank pt_rank;

/* How quickly a strand's waits for signals follow each other. */
typedef struct {
  pt_int lap_start, lap_waits, waits;
} pt_pace;

/* A strand with its way back to the run. */
typedef struct {
  pt_strand strand;
  pt_run *run;
  pt_fiber *fiber;
  pt_pace pace;
} pt_core;

typedef struct {
  char *data;
  pt_int size;
} pt_scratch;

struct pt_run {
  /* These start each run as zeros. */
  pt_settings settings;
  pt_program *program;
  const pt_runtime *runtime;
  const pt_host *host;
  void *host_context, *state;
  pt_core orchestrator;
  volatile int *stop, own_stop;
  int threads;
  jmp_buf *escape;
  atomic_char *warned; /* per site */
  pt_scratch *scratch; /* per thread */
  pt_span *constants;  /* the memory of the arguments that nothing writes */
  int constant_count;

  pt_rank *rank; /* null on a single chip, as are the next two */
  const pt_domain *domains;
  pt_buffer *windows;     /* of all arguments that lie in a domain */
  pt_region window_bytes; /* holds all domains */
  int may_block;          /* a queued task waits for a signal */

  int depth, ring_warned[PT_RESOURCES];
  pt_int used[PT_RESOURCES][PT_RINGS], heap_in_use, heap_peak;
  pt_item *first_item, *last_item;
  pt_int queued, task_count, graphs_recorded, graphs_replayed;

  pt_index writers, outer_writers; /* by the chip's rule; a Graph call sets the caller's aside */
  pt_int graph_entry;              /* the join that stands for what the open Graph call waits for */
  char *awaited;                   /* during a Graph call: which of its tasks another one waits for */
  pt_int event_words;

  /* These outlive it, so that the next run finds its memory ready. */
  pt_arena arena, queue_arena, schedule_arena, edge_arena;
  pt_int batch, schedule; /* serial numbers */
  pt_heap heap;
  pt_scope *scopes;
  int scope_capacity;
  pt_int *events, event_capacity;
  pt_fiber *spare_fibers;
  pt_memos *memos;
  pt_scratch own_scratch[PT_MAX_THREADS];
  pthread_mutex_t mutex, atomic_add_mutex;
};

typedef struct {
  pt_tensor *tensors;
  const pt_scalar *scalars;
} pt_arguments;

/* Every field is named: gcc would clear the rest with a string instruction, which takes as long as a light task. */
static inline pt_core pt_new_core(pt_run *run, const pt_services *services, pt_int block, pt_int blocks) {
  pt_core core;
  core.strand.block = block, core.strand.blocks = blocks, core.strand.member = core.strand.first_site = 0;
  core.strand.scratch = NULL, core.strand.services = services;
  core.strand.stop = run->stop, core.strand.domains = run->domains;
  core.run = run, core.fiber = NULL;
  core.pace.lap_start = core.pace.lap_waits = core.pace.waits = 0;
  return core;
}

/* run.c */
void pt_run_program(pt_program *, const pt_runtime *, const pt_settings *, pt_tensor *, const pt_scalar *,
                    const pt_host *, void *host_context);
/* The steps of that, for a rank. */
pt_run *pt_run_new(void); /* null if there is no memory */
void pt_run_begin(pt_run *, pt_program *, const pt_runtime *, const pt_settings *, const pt_host *, void *host_context);
void pt_run_orchestrate(pt_run *, const pt_arguments *);
void pt_run_deliver(pt_run *);
void pt_run_end(pt_run *);
void pt_run_shed_memory(pt_run *, int sharers); /* down to its share of what a process keeps between runs */
void pt_run_delete(pt_run *);
/* Calls `work`, which `pt_abandon` leaves at once when there is no memory for bookkeeping. */
void pt_guard(pt_run *, void (*work)(pt_run *, const void *), const void *argument);
_Noreturn void pt_abandon(pt_run *);

/* interrupt.c, for the main thread. Ctrl-C now sets this flag. Returns an enclosing run's, or null. */
volatile int *pt_listen_for_interrupt(volatile int *stop);
/* Says whether the caller must now raise SIGINT for Python. */
int pt_stop_listening(volatile int *outer);

/* events.c. Any thread may note or fail, and only the first failure is kept. Those that return int give 1. */
extern const pt_services pt_standard_services;
void pt_note(pt_run *, int kind, int site, const pt_int *numbers, pt_int count);
int pt_fail(pt_run *, int kind, int site, const pt_int *numbers, pt_int count);
/* A failure of orchestration. A streaming runtime first runs its queue, since those tasks come earlier. */
int pt_refuse(pt_run *, int kind, int site, const pt_int *numbers, pt_int count);
void pt_set_stop(volatile int *stop, int value);
/* Calls the host through `call`, on the thread's own stack, and stops the run if that gives non-zero. */
int pt_call_host(pt_core *, int (*call)(pt_run *, const void *), const void *argument);

/* scopes.c */
int pt_open_scope(pt_run *, int site, int manual);
int pt_close_scope(pt_run *);
int pt_allocate(pt_run *, pt_tensor *, int site, int flags);
int pt_take_slot(pt_run *, int site);
static inline int pt_in_manual_scope(const pt_run *run) { return run->scopes[run->depth - 1].manual; }

/* heap.c */
/* Null if there is no memory. Queued tasks may still use the buffer, unless it is `watched`. */
pt_buffer *pt_heap_take(pt_run *, pt_int size, int watched);
/* Zeroes it for every task that is queued from now on, and if it is `watched`, at once. */
void pt_heap_clear(pt_run *, pt_buffer *, pt_int size, int watched);
void pt_heap_give(pt_run *, pt_buffer *);
void pt_heap_settle(pt_heap *); /* when the queue has emptied */
void pt_heap_settle_unused(pt_run *); /* only the buffers that this batch does not use */
void pt_heap_trim(pt_heap *, pt_int keep);

/* memos.c */
void pt_memos_begin(pt_run *); /* forgets those of the last run */
void pt_memos_free(pt_run *);
pt_memo pt_open_memo(pt_strand *, const pt_memo_key *, pt_int bytes);
void pt_close_memo(pt_strand *, const pt_memo *);

/* dividing.c */
void pt_divide(pt_strand *, const pt_divisible *);

/* edges.c: the chip's edges, for the report and for overtaking. */
static inline int pt_needs_edges(const pt_run *run) { return run->settings.report || run->rank; }
void pt_report_task(pt_run *, const pt_task *, int infer);
void pt_report_forget(pt_run *, const pt_buffer *);
void pt_report_settle(pt_run *); /* when the queue has emptied */
void pt_report_graph_entry(pt_run *, const pt_graph *, const pt_tensor *);
void pt_report_graph_exit(pt_run *, const pt_graph *, const pt_tensor *);

/* queue.c */
void pt_admit(pt_run *, pt_task *); /* gives it an id, reports it, and queues a copy unless it is idle */
void pt_queue_task(pt_run *, const pt_task *);
void pt_queue_item(pt_run *, pt_item *, const pt_tensor *, const char *writes, int tensor_count);
void pt_mark_in_use(pt_run *, const pt_tensor *, const char *writes, int tensor_count); /* by this batch */
void pt_copy_task(pt_task *to, const pt_task *from, pt_arena *);
int pt_drain(pt_run *); /* runs all that is queued */
/* The same on a single chip. On a rank they return sooner if the queue is stuck, and the chip would go on. */
int pt_catch_up(pt_run *);
int pt_await_element(pt_run *, const pt_tensor *, const char *element, int write);
int pt_thread_count(pt_run *);

/* Why a rank's orchestration waits for its tasks. */
typedef struct {
  enum { PT_FOR_ALL_TASKS, PT_TO_CATCH_UP, PT_FOR_ELEMENT } reason;
  pt_region element;
  int writes;
} pt_pause;

/* rank.c */
void pt_rank_note_queued(pt_rank *, pt_item *);
int pt_rank_pause(pt_rank *, const pt_pause *); /* says whether all of the queue has run */
/* overtaking.c: for each id in turn, before its task is queued. */
void pt_rank_record(pt_rank *, pt_int id, const pt_link *edges, int is_join);

static inline const pt_task *pt_item_task(pt_item *item, pt_int number) {
  return item->produce ? item->produce(item, number) : &item->own;
}

/* Whether a queued task may stand in the way of orchestration's reading or writing this tensor. */
static inline int pt_in_the_way(const pt_run *run, const pt_tensor *tensor, int write) {
  const pt_buffer *buffer = tensor->buffer;
  return (write ? buffer->used_in : buffer->written_in) == run->batch;
}

#endif
