// How a vector intrinsic walks its operands: repeat by repeat, under the mask.
#pragma once

#include <algorithm>

#include "core.h"

namespace pypto_model {

constexpr int MAX_LANES = 128;

// The elements of one repeat.
using Values = std::array<Bits, MAX_LANES>;

// Which elements of a repeat take part.
struct Lanes {
  int count;
  std::array<uint64_t, 2> mask = {~uint64_t(0), ~uint64_t(0)};

  bool has(int lane) const { return lane < count && (mask[lane / 64] >> lane % 64 & 1); }

  // A bit for each of the `per_block` lanes from `first`.
  uint64_t of_block(int first, int per_block) const {
    return mask[first / 64] >> first % 64 & ((uint64_t(1) << std::min(per_block, count - first)) - 1);
  }
};

// An operand in Vec, with its strides.
class Walk {
 public:
  // `repeat_bits` is the width of the repeat stride's field.
  Walk(Pointer first, Field block_stride, Field repeat_stride, int repeat_bits)
      : type(first.type),
        first_(aligned(first.address)),
        block_stride_(block_stride.within(16, "a block stride")),
        repeat_stride_(repeat_stride.within(repeat_bits, "a repeat stride")) {}

  Values read(uint64_t repeat, const Lanes &lanes) const {
    return gather(repeat, lanes, [](uint64_t block) { return core->read(Space::VEC, block, BLOCK); });
  }

  Values overread(uint64_t repeat, const Lanes &lanes) const {
    return gather(repeat, lanes, [](uint64_t block) { return core->overread(Space::VEC, block, BLOCK); });
  }

  void write(uint64_t repeat, const Lanes &lanes, const Values &values) const {
    each_block(repeat, lanes, [&](uint64_t address, int first, uint64_t picked, int bytes) {
      uint8_t *block = core->write(Space::VEC, address, BLOCK);
      for (int n = 0; n * bytes < int(BLOCK); n++) {
        if (picked >> n & 1) store_bits(block + n * bytes, values[first + n], bytes);
      }
    });
  }

  const Type type;

 private:
  // Lanes that do not take part may hold anything.
  template <typename Open> Values gather(uint64_t repeat, const Lanes &lanes, Open open) const {
    Values values{};
    each_block(repeat, lanes, [&](uint64_t address, int first, uint64_t, int bytes) {
      const uint8_t *block = open(address);
      for (int n = 0; n * bytes < int(BLOCK); n++) values[first + n] = load_bits(block + n * bytes, bytes);
    });
    return values;
  }

  // Calls `use(address, first lane, a bit for each lane, bytes of an element)` for each block that has a lane.
  template <typename Use> void each_block(uint64_t repeat, const Lanes &lanes, Use use) const {
    with_known(type, [&](auto known) {
      const int per_block = BLOCK / known().bytes;
      for (int block = 0; block * per_block < lanes.count; block++) {
        const uint64_t address = first_ + (repeat * repeat_stride_ + block * block_stride_) * BLOCK;
        const uint64_t picked = lanes.of_block(block * per_block, per_block);
        if (picked) use(address, block * per_block, picked, known().bytes);
      }
    });
  }

  const uint64_t first_, block_stride_, repeat_stride_;
};

inline bool mask_counts() {
  const Registers &registers = core->registers;
  if (!registers.mask_counts || !registers.mask) fault("runs before the kernel has set the vector mask");
  return *registers.mask_counts;
}

// In count mode, how many elements there are.
inline uint64_t mask_count() { return Field((*core->registers.mask)[0]).within(32, "the element count"); }

// Starts an intrinsic on the vector pipe, and calls `body(repeat, lanes)`. Its widest element has `element_bytes`.
template <typename Body> void each_repeat(Field repeats, int element_bytes, Body body) {
  core->pipes.start_intrinsic(PIPE_V);
  const uint64_t width = REPEAT / element_bytes;
  if (width > MAX_LANES) fault("works on bytes, which the vector unit cannot");
  if (mask_counts()) {
    const uint64_t total = mask_count();
    for (uint64_t done = 0; done < total; done += width) body(done / width, Lanes{int(std::min(width, total - done))});
    return;
  }
  const uint64_t count = repeats.within(8, "the repeat count");
  for (uint64_t repeat = 0; repeat < count; repeat++) body(repeat, Lanes{int(width), *core->registers.mask});
}

}  // namespace pypto_model
