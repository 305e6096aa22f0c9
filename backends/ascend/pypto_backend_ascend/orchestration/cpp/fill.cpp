// Fills a new tensor. Its scalars are 8 bytes to repeat, and the size in bytes.
#include <cstdint>

#include <pto/pto-inst.hpp>

#include "tensor.h"

#ifndef __gm__
#define __gm__
#endif
#ifndef __aicore__
#define __aicore__ [aicore]
#endif

using namespace pto;

extern "C" __aicore__ __attribute__((always_inline)) void kernel_entry(__gm__ int64_t *args) {
  constexpr int kChunk = 4096;
  using Bytes = Tile<TileType::Vec, int8_t, 1, kChunk, BLayout::RowMajor, 1, -1>;
  using Run = Shape<1, 1, 1, 1, -1>;
  using Memory = GlobalTensor<int8_t, Run, Stride<kChunk, kChunk, kChunk, kChunk, 1>>;

  __gm__ ChipTensor *tensor = reinterpret_cast<__gm__ ChipTensor *>(args[0]);
  const uint64_t pattern = args[1];
  const int64_t bytes = args[2];

#ifndef __CPU_SIM
  set_atomic_none();  // the kernel before may have left it on
#endif
  Bytes whole(kChunk);
  TASSIGN(whole, 0);
  for (int n = 0; n < kChunk && n < bytes; n++) whole.SetValue(n, int8_t(pattern >> n % 8 * 8));
  set_flag(PIPE_S, PIPE_MTE3, EVENT_ID0);
  wait_flag(PIPE_S, PIPE_MTE3, EVENT_ID0);

  for (int64_t at = 0; at < bytes; at += kChunk) {
    const int count = bytes - at < kChunk ? bytes - at : kChunk;
    Bytes part(count);
    TASSIGN(part, 0);
    Memory place(reinterpret_cast<__gm__ int8_t *>(tensor->buffer.addr) + at, Run(count));
    TSTORE(place, part);
  }
  pipe_barrier(PIPE_ALL);
}
