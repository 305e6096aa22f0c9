/* The process's worker threads. One run uses them at a time. */
#ifndef PT_POOL_H
#define PT_POOL_H

#include "kernel.h"

typedef struct pt_job {
  void (*help)(struct pt_job *, int thread); /* works until nothing is ready; the calling thread is 0 */
  int (*is_over)(struct pt_job *);
} pt_job;

/* Gives 0 if another run has the pool. Otherwise `pt_pool_run` must follow. */
int pt_pool_take(int threads);
/* Returns, and gives the pool back, when the job is over and no worker is in it. */
void pt_pool_run(pt_job *);
/* Call it when more is ready than this thread will take, and when the job is over. */
void pt_pool_signal(void);

int pt_usable_cpus(void);
pt_int pt_nanoseconds(void);
/* One short pause of a thread that has been polling for so long. After a while it offers its CPU to others. */
void pt_back_off(pt_int nanoseconds);

static inline void pt_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

#endif
