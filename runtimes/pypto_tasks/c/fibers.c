/* Fibers, with the notes that AddressSanitizer and ThreadSanitizer need to follow them. */
#include "context.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "strands.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define UNDER_ASAN(code) code
#else
#define UNDER_ASAN(code)
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define UNDER_TSAN(code) code
#else
#define UNDER_TSAN(code)
#endif

enum { GUARD_BYTES = 64 << 10 };

struct pt_fiber {
  pt_fiber *next;
  void (*body)(void *);
  void *argument;
  int ended;
  void (*outside_call)(void *); /* what it has yielded for, if it wants to go on at once */
  void *outside_argument;
  char *mapping;
  size_t stack_bytes;
  pt_scratch scratch;
  pt_context own, resumer;
  UNDER_ASAN(const void *resumer_stack; size_t resumer_stack_size;)
  UNDER_TSAN(void *own_name; void *resumer_name;)
};

static void enter(void *opaque) {
  pt_fiber *fiber = opaque;
  UNDER_ASAN(__sanitizer_finish_switch_fiber(NULL, &fiber->resumer_stack, &fiber->resumer_stack_size));
  fiber->body(fiber->argument);
  fiber->ended = 1;
  pt_fiber_yield(fiber);
}

static pt_fiber *map_fiber(size_t stack_bytes) {
  pt_fiber *fiber = calloc(1, sizeof *fiber);
  if (!fiber) return NULL;
  fiber->stack_bytes = stack_bytes;
  fiber->mapping = mmap(NULL, GUARD_BYTES + stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (fiber->mapping != MAP_FAILED && !mprotect(fiber->mapping, GUARD_BYTES, PROT_NONE)) return fiber;
  if (fiber->mapping != MAP_FAILED) munmap(fiber->mapping, GUARD_BYTES + stack_bytes);
  free(fiber);
  return NULL;
}

pt_fiber *pt_fiber_new(pt_run *run, size_t stack_bytes, void (*body)(void *), void *argument) {
  pthread_mutex_lock(&run->mutex);
  pt_fiber **place = &run->spare_fibers;
  while (*place && (*place)->stack_bytes != stack_bytes) place = &(*place)->next;
  pt_fiber *fiber = *place;
  if (fiber) *place = fiber->next;
  pthread_mutex_unlock(&run->mutex);
  if (!fiber && !(fiber = map_fiber(stack_bytes))) return NULL;
  fiber->body = body;
  fiber->argument = argument;
  fiber->ended = 0;
  pt_make_context(&fiber->own, fiber->mapping + GUARD_BYTES, stack_bytes, enter, fiber);
  UNDER_TSAN(fiber->own_name = __tsan_create_fiber(0));
  return fiber;
}

pt_scratch *pt_fiber_scratch(pt_fiber *fiber) { return &fiber->scratch; }

static void switch_to(pt_fiber *fiber) {
  fiber->outside_call = NULL;
  UNDER_ASAN(void *saved; __sanitizer_start_switch_fiber(&saved, fiber->mapping + GUARD_BYTES, fiber->stack_bytes));
  UNDER_TSAN(fiber->resumer_name = __tsan_get_current_fiber(); __tsan_switch_to_fiber(fiber->own_name, 0));
  pt_switch_context(&fiber->resumer, &fiber->own);
  UNDER_ASAN(__sanitizer_finish_switch_fiber(saved, NULL, NULL));
}

int pt_fiber_resume(pt_fiber *fiber) {
  for (switch_to(fiber); fiber->outside_call; switch_to(fiber)) fiber->outside_call(fiber->outside_argument);
  return fiber->ended;
}

void pt_fiber_call_outside(pt_fiber *fiber, void (*call)(void *), void *argument) {
  fiber->outside_call = call;
  fiber->outside_argument = argument;
  pt_fiber_yield(fiber);
}

void pt_fiber_yield(pt_fiber *fiber) {
  UNDER_ASAN(void *saved = NULL; __sanitizer_start_switch_fiber(fiber->ended ? NULL : &saved, fiber->resumer_stack,
                                                                fiber->resumer_stack_size));
  UNDER_TSAN(__tsan_switch_to_fiber(fiber->resumer_name, 0));
  pt_switch_context(&fiber->own, &fiber->resumer);
  UNDER_ASAN(__sanitizer_finish_switch_fiber(saved, &fiber->resumer_stack, &fiber->resumer_stack_size));
}

/* A kernel owns nothing, so a fiber that has not ended can simply be dropped. */
void pt_fiber_free(pt_run *run, pt_fiber *fiber) {
  UNDER_ASAN(__asan_unpoison_memory_region(fiber->mapping + GUARD_BYTES, fiber->stack_bytes));
  UNDER_TSAN(__tsan_destroy_fiber(fiber->own_name));
  pthread_mutex_lock(&run->mutex);
  fiber->next = run->spare_fibers;
  run->spare_fibers = fiber;
  pthread_mutex_unlock(&run->mutex);
}

void pt_trim_fibers(pt_run *run, int keep) {
  pt_fiber **place = &run->spare_fibers;
  while (*place && keep--) place = &(*place)->next;
  while (*place) {
    pt_fiber *fiber = *place;
    *place = fiber->next;
    munmap(fiber->mapping, GUARD_BYTES + fiber->stack_bytes);
    free(fiber->scratch.data);
    free(fiber);
  }
}
