// In place of the runtime's header: the fields of a tensor's descriptor that kernels read.
#pragma once

#include <cstdint>

struct ChipTensor {
  struct {
    uint64_t addr;
  } buffer;
  uint64_t start_offset;
  uint32_t shapes[5], strides[5];
};
