/* Lends the other threads to a block that runs while they have nothing to do, as in a chain of single tasks. */
#include "strands.h"

typedef struct {
  pt_job job;
  const pt_divisible *work;
  pt_run *run;
  pt_int parts;
  _Atomic pt_int next, finished;
} division;

static void help(pt_job *job, int thread) {
  division *shared = (division *)job;
  const pt_divisible *work = shared->work;
  pt_scratch *scratch = &shared->run->scratch[thread];
  if (thread && !pt_fit_scratch(shared->run, scratch, work->scratch_bytes)) return;
  for (pt_int part; (part = shared->next++) < shared->parts;) {
    work->do_part(work, part, shared->parts, thread ? scratch->data : work->own_scratch);
    if (++shared->finished == shared->parts && thread) pt_pool_signal();
  }
}

static int is_over(pt_job *job) {
  const division *shared = (division *)job;
  return shared->finished == shared->parts;
}

/* The pool is taken while this run, or another, has work for it. A profile counts a task's time on its own thread. */
void pt_divide(pt_strand *strand, const pt_divisible *work) {
  pt_run *run = ((pt_core *)strand)->run;
  const int threads = run->rank || run->settings.profile ? 1 : pt_thread_count(run);
  if (threads == 1 || !pt_pool_take(threads)) {
    work->do_part(work, 0, 1, work->own_scratch);
    return;
  }
  division shared = {{help, is_over}, work, run, threads < work->most_parts ? threads : work->most_parts, 0, 0};
  pt_pool_run(&shared.job);
}
