#include "context.h"

#ifdef PT_OWN_SWITCH

/* A new context has its entry in r12 and its argument in r13, and returns into `pt_enter`. */
__asm__(".pushsection .text\n"
        ".globl pt_switch_context, pt_enter\n"
        ".hidden pt_switch_context, pt_enter\n"
        ".p2align 4\n"
        "pt_switch_context:\n"
        "  pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15\n"
        "  movq %rsp, (%rdi)\n"
        "  movq (%rsi), %rsp\n"
        "  popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp\n"
        "  ret\n"
        "pt_enter:\n"
        "  movq %r13, %rdi\n"
        "  callq *%r12\n"
        "  ud2\n"
        ".popsection");

void pt_enter(void);

typedef struct {
  void *r15, *r14, *r13;
  void (*r12)(void *);
  void *rbx, *rbp;
  void (*return_address)(void);
} saved_registers;

void pt_make_context(pt_context *context, char *stack, size_t stack_bytes, void (*entry)(void *), void *argument) {
  saved_registers *saved = (saved_registers *)(stack + stack_bytes) - 1;
  *saved = (saved_registers){.r13 = argument, .r12 = entry, .return_address = pt_enter};
  *context = saved;
}

#else

/* makecontext passes only ints. */
static void enter(unsigned high, unsigned low) {
  pt_context *context = (pt_context *)((size_t)high << 32 | low);
  context->entry(context->argument);
}

void pt_make_context(pt_context *context, char *stack, size_t stack_bytes, void (*entry)(void *), void *argument) {
  context->entry = entry;
  context->argument = argument;
  getcontext(&context->registers);
  context->registers.uc_stack = (stack_t){.ss_sp = stack, .ss_size = stack_bytes};
  context->registers.uc_link = NULL;
  size_t address = (size_t)context;
  makecontext(&context->registers, (void (*)(void))enter, 2, (unsigned)(address >> 32), (unsigned)address);
}

void pt_switch_context(pt_context *from, pt_context *to) { swapcontext(&from->registers, &to->registers); }

#endif
