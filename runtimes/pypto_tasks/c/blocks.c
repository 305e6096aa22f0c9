#include <stdlib.h>

#include "strands.h"

int pt_fit_scratch(pt_run *run, pt_scratch *scratch, pt_int size) {
  if (size <= scratch->size) return 1;
  void *larger;
  if (size > run->settings.machine_bytes || posix_memalign(&larger, 64, size))
    return !pt_fail(run, PT_OUT_OF_MEMORY, -1, NULL, 0);
  free(scratch->data);
  *scratch = (pt_scratch){larger, size};
  return 1;
}

static void run_gang(pt_run *run, const pt_task *task, pt_int first, pt_int count) {
  pt_gang *gang = pt_gang_new(run, task, first, count);
  if (!gang) return;
  do pt_gang_advance(gang, 0, count);
  while (pt_gang_passes_barrier(gang));
  pt_gang_free(gang);
}

void pt_run_blocks(pt_run *run, const pt_task *task, pt_int first, pt_int count, int thread) {
  const pt_kernel *kernel = task->launch->kernel;
  pt_scratch *scratch = &run->scratch[thread];
  if (kernel->meets) {
    pt_int together = task->launch->has_barrier ? count : 1;
    for (pt_int block = first; block < first + count && !*run->stop; block += together)
      run_gang(run, task, block, together);
    return;
  }
  if (kernel->scratch_bytes > scratch->size && !pt_fit_scratch(run, scratch, kernel->scratch_bytes)) return;
  pt_core core = {{first, task->blocks, 0, scratch->data, &pt_standard_services, run->stop}, run, NULL};
  for (; count-- && !*run->stop; core.strand.block++)
    for (core.strand.member = 0; core.strand.member < kernel->members; core.strand.member++)
      kernel->run(task->tensors, task->scalars, &core.strand);
}
