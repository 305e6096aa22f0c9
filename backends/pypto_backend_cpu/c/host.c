/* What Python calls. */
#include "world.h"

/* The fields of a NumPy array that follow its object header. They are part of NumPy's stable ABI, and reading them
   here is many times cheaper than asking for them in Python. */
typedef struct {
  char *data;
  int rank;
  const ptrdiff_t *shape, *strides;
} array_fields;

typedef union {
  const char *array;
  pt_int integer;
  double real;
} argument;

enum { INTEGER = -1, REAL = -2 };

/* All that is the same for every call of one program with one set of options. */
typedef struct {
  pt_program *program;
  const pt_runtime *runtime;
  const pt_host *host;
  const pt_int *kinds; /* per argument: a tensor's itemsize, INTEGER or REAL */
  pt_int object_header_bytes;
  pt_settings settings;
} prepared_call;

static void unpack(const prepared_call *call, const argument *arguments, pt_tensor *tensor, pt_scalar *scalar) {
  const pt_program *program = call->program;
  for (int n = 0; n < program->tensor_count + program->scalar_count; n++) {
    if (call->kinds[n] == INTEGER) {
      *scalar++ = (pt_scalar){.i = arguments[n].integer};
    } else if (call->kinds[n] == REAL) {
      *scalar++ = (pt_scalar){.f = (float)arguments[n].real};
    } else {
      const array_fields *array = (const array_fields *)(arguments[n].array + call->object_header_bytes);
      *tensor = (pt_tensor){.data = array->data, .rank = array->rank, .itemsize = (int)call->kinds[n]};
      for (int axis = 0; axis < array->rank; axis++) {
        tensor->shape[axis] = array->shape[axis];
        tensor->stride[axis] = array->strides[axis];
      }
      /* NumPy gives an axis that never moves any stride it likes, and kernels count on dense rows. */
      if (array->rank && array->shape[array->rank - 1] <= 1) tensor->stride[array->rank - 1] = tensor->itemsize;
      tensor++;
    }
  }
}

PT_EXPORT void pt_call(const prepared_call *call, const argument *arguments, void *context) {
  pt_tensor tensors[call->program->tensor_count + 1];
  pt_scalar scalars[call->program->scalar_count + 1];
  unpack(call, arguments, tensors, scalars);
  pt_run_program(call->program, call->runtime, &call->settings, tensors, scalars, call->host, context);
}

/* As `pt_call`, but the run is a rank of a world, and goes on when that advances. Gives 0 if there is no memory. */
PT_EXPORT int pt_world_start(pt_world *world, pt_int number, const pt_runtime *runtime, const prepared_call *call,
                             const argument *arguments, const pt_domain *domains, void *context) {
  pt_tensor tensors[call->program->tensor_count + 1];
  pt_scalar scalars[call->program->scalar_count + 1];
  unpack(call, arguments, tensors, scalars);
  pt_rank *rank = pt_world_add_rank(world);
  if (!rank) return 0;
  rank->number = number;
  pt_run_begin(rank->run, call->program, runtime, &call->settings, call->host, context);
  return pt_rank_begin(rank, domains, tensors, scalars);
}

/* The rest serves runtimes that have only a Python form. */

typedef struct {
  pt_program program;
  const pt_task *task;
} lone_task;

static void queue_lone_task(const pt_runtime *runtime, pt_run *run, pt_strand *strand, const pt_tensor *tensors,
                            const pt_scalar *scalars) {
  (void)runtime, (void)strand, (void)tensors, (void)scalars;
  pt_queue_task(run, ((lone_task *)run->program)->task);
}

PT_EXPORT void pt_call_task(const prepared_call *call, const pt_task *task, void *context) {
  static const pt_runtime runtime = {.finish = pt_drain};
  lone_task lone = {{queue_lone_task, 0, 0, call->program->site_count, call->program->prints, 0}, task};
  pt_run_program(&lone.program, &runtime, &call->settings, NULL, NULL, call->host, context);
}

PT_EXPORT int pt_call_graph_body(pt_run *run, const pt_graph *graph, const pt_tensor *tensors,
                                 const pt_scalar *scalars) {
  graph->body(run->runtime, run, &run->orchestrator.strand, tensors, scalars);
  return *run->stop;
}
