/* What generated orchestration sees of a runtime: the C form of `pypto_core.Session`. It needs no system header. */
#ifndef PT_TASKS_H
#define PT_TASKS_H

#include "kernel.h"

#define PT_EXPORT __attribute__((visibility("default")))

typedef struct pt_run pt_run;

enum { PT_INPUT, PT_OUTPUT_EXISTING, PT_IN_OUT, PT_NO_DEP };

/* What is the same for every task that one line submits. A join has no kernel. */
typedef struct {
  const pt_kernel *kernel;
  int site, tensor_count, scalar_count;
  int has_barrier; /* without one, only the members of a block can wait for each other */
  const char *directions, *writes;
  const int *scalar_sources; /* in a Graph function, the boundary scalar that each one is, or -1; may be null */
  int first_site;            /* of the kernel's own */
} pt_launch;

typedef struct {
  const pt_launch *launch;
  const pt_tensor *tensors;
  const pt_scalar *scalars;
  const pt_int *deps;
  pt_int dep_count, blocks;
  pt_int id; /* set by `submit` */
} pt_task;

typedef struct pt_runtime pt_runtime;

/* The entry or a Graph function. It reports its own faults through the strand. */
typedef void pt_orchestration(const pt_runtime *, pt_run *, pt_strand *, const pt_tensor *, const pt_scalar *);

/* One line that calls a Graph function. */
typedef struct {
  pt_orchestration *body; /* it also names the recording */
  int site, tensor_count, scalar_count;
  const char *writes;
} pt_graph;

enum {
  PT_MANUAL_DEP = 1,
  PT_WATCHED = 2 /* orchestration reads or writes the tensor, so it needs memory that no queued task uses */
};

/* A runtime defines `pt_this_runtime`. Its calls give 0, or non-zero when the run has stopped. */
struct pt_runtime {
  int (*allocate)(pt_run *, pt_tensor *, int site, int flags); /* given the shape, rank and itemsize */
  int (*open_scope)(pt_run *, int site, int manual);
  int (*close_scope)(pt_run *);
  int (*submit)(pt_run *, pt_task *);
  int (*access)(pt_run *, int site, const pt_tensor *, const char *element, int write);
  int (*call_graph)(pt_run *, const pt_graph *, const pt_tensor *, const pt_scalar *);
  int (*finish)(pt_run *);
  int streams;        /* tasks may run, and memory comes back, before orchestration ends */
  pt_int state_bytes; /* the size of the zeroed `state` that each run gives it */
};

PT_EXPORT extern const pt_runtime pt_this_runtime;

typedef struct {
  pt_orchestration *entry;
  int tensor_count, scalar_count, site_count;
  int prints;       /* then tasks run one by one, so that the output is in program order */
  int light_streak; /* how many batches in a row were too light to share among threads */
  const char *writes; /* per tensor: whether any op may write it; null where no kernel asks for memos */
} pt_program;

#endif
