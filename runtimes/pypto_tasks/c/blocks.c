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

static void run_together(pt_run *run, const pt_task *task, pt_int first, pt_int count) {
  pt_strand_set *set = pt_strand_set_new(run, task, first, count);
  if (!set) return;
  do pt_strand_set_advance(set, 0, count);
  while (pt_strand_set_passes_barrier(set));
  pt_strand_set_free(set);
}

void pt_run_blocks(pt_run *run, const pt_task *task, pt_int first, pt_int count, int thread) {
  const pt_kernel *kernel = task->launch->kernel;
  pt_scratch *scratch = &run->scratch[thread];
  if (kernel->waits) {
    pt_int together = task->launch->has_barrier ? count : 1;
    for (pt_int block = first; block < first + count && !*run->stop; block += together)
      run_together(run, task, block, together);
    return;
  }
  if (kernel->scratch_bytes > scratch->size && !pt_fit_scratch(run, scratch, kernel->scratch_bytes)) return;
  pt_core core = pt_new_core(run, &pt_standard_services, first, task->blocks);
  core.strand.scratch = scratch->data;
  core.strand.first_site = task->launch->first_site;
  pt_int start = pt_start_timing(run);
  for (; count-- && !*run->stop; core.strand.block++)
    for (core.strand.member = 0; core.strand.member < kernel->members; core.strand.member++)
      kernel->run(task->tensors, task->scalars, &core.strand);
  pt_end_timing(run, task, start);
}
