#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

/* A sleeper takes tens of microseconds to wake, which is longer than many tasks. So a waiting thread first spins,
   then spins while offering its CPU to others, and only then sleeps. */
enum { SPIN_NANOSECONDS = 10000, AWAKE_NANOSECONDS = 300000, STACK_BYTES = 8 << 20 };

static struct {
  _Alignas(64) atomic_uint signals;
  atomic_int sleepers, wanted;
  _Atomic(pt_job *) job;
  _Alignas(64) atomic_int inside;
  _Alignas(64) atomic_int taken;
  int workers;
  pthread_mutex_t mutex;
  pthread_cond_t signalled, more_wanted;
} pool;

static pthread_once_t prepared = PTHREAD_ONCE_INIT;

/* Also the state after a fork, which leaves the workers behind. */
static void start_empty(void) {
  pool.sleepers = pool.wanted = pool.inside = pool.taken = pool.workers = 0;
  pool.job = NULL;
  pthread_mutex_init(&pool.mutex, NULL);
  pthread_cond_init(&pool.signalled, NULL);
  pthread_cond_init(&pool.more_wanted, NULL);
}

static void prepare(void) {
  start_empty();
  pthread_atfork(NULL, NULL, start_empty);
}

pt_int pt_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * (pt_int)1000000000 + now.tv_nsec;
}

int pt_usable_cpus(void) {
#ifdef CPU_COUNT
  cpu_set_t cpus;
  if (!sched_getaffinity(0, sizeof cpus, &cpus)) return CPU_COUNT(&cpus);
#endif
  long online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 1 ? (int)online : 1;
}

void pt_back_off(pt_int nanoseconds) {
  if (nanoseconds > SPIN_NANOSECONDS)
    sched_yield();
  else
    pt_relax();
}

static void wait_for_signal(unsigned seen) {
  for (pt_int start = pt_nanoseconds(), waited = 0; waited < AWAKE_NANOSECONDS; waited = pt_nanoseconds() - start) {
    for (int spin = 0; spin < 32; spin++) {
      if (pool.signals != seen) return;
      pt_relax();
    }
    pt_back_off(waited);
  }
  pthread_mutex_lock(&pool.mutex);
  pool.sleepers++;
  while (pool.signals == seen) pthread_cond_wait(&pool.signalled, &pool.mutex);
  pool.sleepers--;
  pthread_mutex_unlock(&pool.mutex);
}

static void broadcast(pthread_cond_t *condition) {
  pthread_mutex_lock(&pool.mutex);
  pthread_mutex_unlock(&pool.mutex);
  pthread_cond_broadcast(condition);
}

void pt_pool_signal(void) {
  pool.signals++;
  if (pool.sleepers) broadcast(&pool.signalled);
}

static void *work(void *number) {
  int thread = (int)(size_t)number;
  for (;;) {
    unsigned seen = pool.signals;
    pool.inside++;
    pt_job *job = pool.job;
    if (job && thread < pool.wanted) job->help(job, thread);
    pool.inside--;
    if (thread < pool.wanted) {
      wait_for_signal(seen);
      continue;
    }
    pthread_mutex_lock(&pool.mutex);
    while (thread >= pool.wanted) pthread_cond_wait(&pool.more_wanted, &pool.mutex);
    pthread_mutex_unlock(&pool.mutex);
  }
  return NULL;
}

/* If the system refuses a thread, those that exist do the work. */
static void hire(int threads) {
  pthread_attr_t attributes;
  pthread_t thread;
  pool.wanted = threads;
  broadcast(&pool.more_wanted);
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  while (pool.workers + 1 < threads && !pthread_create(&thread, &attributes, work, (void *)(size_t)(pool.workers + 1)))
    pool.workers++;
  pthread_attr_destroy(&attributes);
}

int pt_pool_take(int threads) {
  pthread_once(&prepared, prepare);
  if (atomic_exchange(&pool.taken, 1)) return 0;
  if (threads != pool.wanted) hire(threads);
  return 1;
}

void pt_pool_run(pt_job *job) {
  pool.job = job;
  pt_pool_signal();
  for (;;) {
    unsigned seen = pool.signals;
    job->help(job, 0);
    if (job->is_over(job)) break;
    wait_for_signal(seen);
  }
  pool.job = NULL;
  for (int spin = 0; pool.inside; spin += spin < 2000) {
    if (spin < 2000)
      pt_relax();
    else
      sched_yield();
  }
  pool.taken = 0;
}
