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
    each_lane(
        repeat, lanes, [](uint64_t block) { return core->write(Space::VEC, block, BLOCK); },
        [&](int lane, uint8_t *place) { store_bits(place, values[lane], type.bytes); });
  }

  const Type type;

 private:
  template <typename Open> Values gather(uint64_t repeat, const Lanes &lanes, Open open) const {
    Values values{};
    each_lane(repeat, lanes, open, [&](int lane, const uint8_t *place) { values[lane] = load_bits(place, type.bytes); });
    return values;
  }

  // Opens each block that has a lane, once.
  template <typename Open, typename Use> void each_lane(uint64_t repeat, const Lanes &lanes, Open open, Use use) const {
    const int per_block = BLOCK / type.bytes;
    for (int block = 0; block * per_block < lanes.count; block++) {
      decltype(open(0)) bytes = nullptr;
      for (int n = 0; n < per_block; n++) {
        if (!lanes.has(block * per_block + n)) continue;
        if (!bytes) bytes = open(first_ + (repeat * repeat_stride_ + block * block_stride_) * BLOCK);
        use(block * per_block + n, bytes + n * type.bytes);
      }
    }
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
