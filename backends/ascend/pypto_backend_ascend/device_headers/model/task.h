// How a task is handed to the model. `launch.py` has the same structures.
#pragma once

#include <cstdint>

namespace pypto_model {

struct Range {
  uint64_t start, end;
};

// The buffers of one instruction's operands. Unused places are empty ranges.
struct Operands {
  struct {
    int64_t space;
    Range range;
  } buffers[6];
};

// What one core runs.
struct Part {
  void (*entry)(int64_t *args);
  int64_t *args;
  int64_t block;
  int64_t lane;  // -1 on a cube
};

struct Task {
  const Part *parts;
  int64_t part_count;
  const Range *tensors;
  int64_t tensor_count;
  const Operands *instructions;  // by their number
};

struct Fault {
  char text[400];
  int32_t instruction, earlier_instruction;  // or -1
};

// Runs the parts side by side. Returns false, and fills in `fault`, at the first thing that goes wrong.
extern "C" bool pypto_model_run(const Task *task, Fault *fault);

}  // namespace pypto_model
