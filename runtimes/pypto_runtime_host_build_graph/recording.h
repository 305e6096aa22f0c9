/* A recorded call of a Graph function. `recording.py` is the Python form. */
#ifndef PT_RECORDING_H
#define PT_RECORDING_H

#include "run.h"

typedef struct pt_step pt_step;

typedef struct pt_recording {
  struct pt_recording *next;
  const pt_graph *graph;
  int in_manual_scope, replayable;
  pt_tensor *boundary;
  pt_int *ties; /* for each pair of boundary tensors */
  pt_int first_id, count;
  pt_step *steps;
} pt_recording;

pt_recording *pt_start_recording(pt_run *, const pt_graph *, const pt_tensor *);
void pt_record(pt_run *, pt_recording *, const pt_task *);
/* Whether this call has the shapes, strides and overlaps of the recorded one. */
int pt_recording_fits(pt_run *, const pt_recording *, const pt_graph *, const pt_tensor *);
void pt_replay(pt_run *, const pt_recording *, const pt_tensor *, const pt_scalar *);

#endif
