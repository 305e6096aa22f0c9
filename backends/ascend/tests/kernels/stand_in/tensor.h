// A stand-in for the runtime's tensor descriptor: the fields that generated kernels read.
#pragma once

#include <cstdint>

struct ChipTensor {
  struct {
    uint64_t addr;
  } buffer;
  uint64_t start_offset;
  uint32_t shapes[5], strides[5];
};
