/* Runs kernels alone, on memory from standard input, and writes what they did to standard output. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "kernel.h"

enum { MOST = 32, GUARD = 1 << 16 };

extern const pt_kernel *const kernels[];
static pt_int faults[16];

static pt_int next(void) {
  pt_int number;
  if (fread(&number, sizeof number, 1, stdin) != 1) exit(0);
  return number;
}

static void fault(pt_strand *strand, int site, int what, const pt_int *numbers, int count) {
  faults[0] = what, faults[1] = site, faults[2] = count;
  for (int n = 0; n < count; n++) faults[3 + n] = numbers[n];
}

static void no_wait(pt_strand *strand) {}

static pt_memo no_memo(pt_strand *strand, const pt_memo_key *key, pt_int bytes) { return (pt_memo){0}; }

/* As if three threads were idle, and the last were the first to end. */
static void in_three(pt_strand *strand, const pt_divisible *work) {
  const pt_int parts = work->most_parts < 3 ? work->most_parts : 3;
  for (pt_int part = parts; part--;) work->do_part(work, part, parts, work->own_scratch);
}

/* Bytes that end where a page that cannot be touched begins. */
static char *guarded(pt_int bytes) {
  pt_int span = (bytes + GUARD - 1) / GUARD * GUARD;
  char *pages = mmap(0, span + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + GUARD, span, PROT_READ | PROT_WRITE);
  return pages + GUARD + span - bytes;
}

int main(void) {
  const pt_services services = {
      .fault = fault, .lock = no_wait, .unlock = no_wait, .open_memo = no_memo, .divide = in_three};
  for (const int stop = 0;;) {
    const pt_kernel *kernel = kernels[next()];
    pt_int blocks = next(), owner_count = next(), tensor_count = next(), scalar_count = next(), sizes[MOST];
    char *owners[MOST];
    pt_tensor tensors[MOST];
    pt_scalar scalars[MOST];
    pt_box boxes[MOST];
    for (int n = 0; n < owner_count; n++) {
      sizes[n] = next(), owners[n] = guarded(sizes[n]);
      if (fread(owners[n], 1, sizes[n], stdin) != (size_t)sizes[n]) return 1;
    }
    for (pt_tensor *tensor = tensors; tensor < tensors + tensor_count; tensor++) {
      tensor->data = owners[next()];
      tensor->data += next(), tensor->rank = next(), tensor->itemsize = next();
      for (int axis = 0; axis < tensor->rank; axis++) tensor->shape[axis] = next(), tensor->stride[axis] = next();
    }
    for (int n = 0; n < scalar_count; n++) scalars[n].i = next();
    kernel->footprint(tensors, scalars, blocks, boxes);
    pt_strand strand =
        {.blocks = blocks, .scratch = guarded(kernel->scratch_bytes), .services = &services, .stop = &stop};
    memset(faults, 0, sizeof faults);
    for (; strand.block < blocks && faults[0] <= PT_CLIPPED; strand.block++) {
      memset(strand.scratch, 0xC5, kernel->scratch_bytes);
      kernel->run(tensors, scalars, &strand);
    }
    fwrite(faults, sizeof faults, 1, stdout);
    fwrite(boxes, sizeof *boxes, tensor_count, stdout);
    for (int n = 0; n < owner_count; n++) fwrite(owners[n], 1, sizes[n], stdout);
    fflush(stdout);
  }
}
