/* Python acts on a signal only between bytecodes, so the main thread's run takes SIGINT over while it lasts. */
#include <signal.h>

#include "run.h"

static struct {
  _Atomic(volatile int *) stop; /* of the innermost run that listens; null while Python has the signal */
  atomic_int seen, handlers;
  int knows_forks;
  struct sigaction previous;
} interrupt;

static void on_interrupt(int signal) {
  (void)signal;
  interrupt.handlers++;
  interrupt.seen = 1;
  volatile int *stop = interrupt.stop;
  if (stop) pt_set_stop(stop, 1);
  interrupt.handlers--;
}

static void hand_back_in_child(void) {
  if (interrupt.stop) sigaction(SIGINT, &interrupt.previous, NULL);
  interrupt.stop = NULL;
  interrupt.handlers = 0;
}

volatile int *pt_listen_for_interrupt(volatile int *stop) {
  volatile int *outer = atomic_exchange(&interrupt.stop, stop);
  if (outer) {
    if (interrupt.seen) pt_set_stop(stop, 1);
    return outer;
  }
  if (!interrupt.knows_forks) interrupt.knows_forks = !pthread_atfork(NULL, NULL, hand_back_in_child);
  atomic_store_explicit(&interrupt.seen, 0, memory_order_relaxed);
  sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, &interrupt.previous);
  return NULL;
}

int pt_stop_listening(volatile int *outer) {
  if (!outer) sigaction(SIGINT, &interrupt.previous, NULL);
  interrupt.stop = outer;
  while (interrupt.handlers) continue; /* one on another thread may still hold the old flag */
  if (outer && interrupt.seen) pt_set_stop(outer, 1);
  return !outer && interrupt.seen;
}
