/* Switching between stacks. `swapcontext` makes a system call each time, for the signal mask, which costs more than a
   whole exchange between two ranks. So x86-64 Linux has a switch of its own. */
#ifndef PT_CONTEXT_H
#define PT_CONTEXT_H

#if defined(__x86_64__) && defined(__ELF__) && !defined(PT_PORTABLE_FIBERS)
#define PT_OWN_SWITCH
typedef void *pt_context; /* the stack pointer, above which the callee-saved registers lie */
#else
#ifdef __APPLE__
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#endif
#include <ucontext.h>
typedef struct {
  ucontext_t registers;
  void (*entry)(void *);
  void *argument;
} pt_context;
#endif

#include <stddef.h>

/* The first switch to the context calls `entry`, which must not return. */
void pt_make_context(pt_context *, char *stack, size_t stack_bytes, void (*entry)(void *), void *argument);
void pt_switch_context(pt_context *from, pt_context *to);

#endif
