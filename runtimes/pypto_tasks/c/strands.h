/* Running the blocks of a task. Strands that wait for each other are fibers, so any number fit on one thread. */
#ifndef PT_STRANDS_H
#define PT_STRANDS_H

#include "run.h"

enum { PT_KEPT_FIBERS = 256 };

/* blocks.c. For a task with a barrier, the blocks must be all of them. */
void pt_run_blocks(pt_run *, const pt_task *, pt_int first, pt_int count, int thread);
/* Gives 0, having failed the run, when there is no memory. */
int pt_fit_scratch(pt_run *, pt_scratch *, pt_int size);

/* fibers.c */
pt_fiber *pt_fiber_new(pt_run *, void (*body)(void *), void *argument); /* null if there is no memory */
pt_scratch *pt_fiber_scratch(pt_fiber *);
int pt_fiber_resume(pt_fiber *); /* returns when it yields (0) or ends (1); any thread may resume it */
void pt_fiber_yield(pt_fiber *);
void pt_fiber_free(pt_run *, pt_fiber *);
void pt_trim_fibers(pt_run *, int keep);

/* waiting.c. A strand set is the strands of some blocks that may wait for each other. It runs in rounds: every block
   advances, on any thread, until its strands have ended or are stuck, and then a barrier may open. */
typedef struct pt_strand_set pt_strand_set;
/* Null, having failed the run, if it cannot be made. */
pt_strand_set *pt_strand_set_new(pt_run *, const pt_task *, pt_int first, pt_int count);
void pt_strand_set_advance(pt_strand_set *, pt_int first, pt_int count);
/* 0 when all have ended, or the run has stopped, as it does on a deadlock. */
int pt_strand_set_passes_barrier(pt_strand_set *);
void pt_strand_set_free(pt_strand_set *);

int pt_barrier(pt_strand *, int site, unsigned member_mask);
int pt_push(pt_strand *, int site, int pipe, int depth, const void *dense_tile, pt_int bytes);
int pt_pop(pt_strand *, int site, int pipe, void *dense_tile, pt_int bytes);
int pt_release(pt_strand *, int site, int pipe);
/* Printing calls Python, which needs the thread's own stack. */
void pt_show_from_fiber(pt_strand *, int site, const void *dense_value, const pt_int *extent);

#endif
