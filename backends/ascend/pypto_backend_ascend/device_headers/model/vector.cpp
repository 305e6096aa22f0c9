// The vector intrinsics that compute: element by element, comparisons and reductions.

#include <cmath>
#include <cstring>

#include "repeats.h"

namespace pypto_model {
namespace {

// An intrinsic with three operands has less room for each repeat stride than one with two.
constexpr int NARROW_STRIDE = 8, WIDE_STRIDE = 12;
constexpr int NO_SATURATION_BIT = 59;
constexpr uint64_t SELECT_BY_REGISTER = 0, SELECT_BY_MEMORY = 2;

template <typename Element> Values each_element(const Lanes &lanes, Element element) {
  Values values;
  for (int lane = 0; lane < lanes.count; lane++) values[lane] = element(lane);
  return values;
}

Values all_computed(Function function, Type type, const Lanes &lanes, const Values &a, const Values &b) {
  Values values;
  compute(function, type, lanes.count, a.data(), b.data(), values.data());
  return values;
}

void pack_bits(uint8_t *to, Comparison comparison, Type type, const Values &a, const Values &b) {
  const int count = REPEAT / type.bytes;
  std::memset(to, 0, count / 8);
  for (int lane = 0; lane < count; lane++) to[lane / 8] |= holds(comparison, type, a[lane], b[lane]) << lane % 8;
}

// A comparison takes whole repeats, whatever the mask.
template <typename Right> void compare_into(Pointer to, Comparison comparison, const Walk &a, Field repeats, Right right) {
  const uint64_t first = aligned(to.address);
  const Lanes all{int(REPEAT / a.type.bytes)};
  each_repeat(repeats, a.type.bytes, [&](uint64_t repeat, const Lanes &) {
    const Values x = a.overread(repeat, all), y = right(repeat, all);
    pack_bits(core->write(Space::VEC, first + repeat * all.count / 8, all.count / 8), comparison, a.type, x, y);
  });
}

struct Partial {
  Bits value;
  int lane;
};

// Reduces in a binary tree, as the chip does. A maximum or minimum is the first of its equals.
std::optional<Partial> reduced(Function function, Type type, const Values &values, const Lanes &lanes, int first,
                               int count) {
  if (count == 1) return lanes.has(first) ? std::optional(Partial{values[first], first}) : std::nullopt;
  const auto left = reduced(function, type, values, lanes, first, count / 2);
  const auto right = reduced(function, type, values, lanes, first + count / 2, count / 2);
  if (!left || !right) return left ? left : right;
  const Bits value = computed(function, type, left->value, right->value);
  const bool is_left = holds(Comparison::EQ, type, value, left->value) || std::isnan(real(left->value, type));
  return Partial{value, is_left ? left->lane : right->lane};
}

void put(uint64_t address, Bits bits, int bytes) {
  store_bits(core->write(Space::VEC, aligned(address, bytes), bytes), bits, bytes);
}

}  // namespace

void Binary::operator()(Pointer to, Pointer a, Pointer b, Field repeats, Field to_block, Field a_block, Field b_block,
                        Field to_repeat, Field a_repeat, Field b_repeat) const {
  const Walk result(to, to_block, to_repeat, NARROW_STRIDE);
  const Walk left(a, a_block, a_repeat, NARROW_STRIDE), right(b, b_block, b_repeat, NARROW_STRIDE);
  each_repeat(repeats, to.type.bytes, [&](uint64_t repeat, const Lanes &lanes) {
    const Values x = left.read(repeat, lanes), y = right.read(repeat, lanes);
    result.write(repeat, lanes, all_computed(function, to.type, lanes, x, y));
  });
}

void WithScalar::operator()(Pointer to, Pointer a, Scalar b, Field repeats, Field to_block, Field a_block,
                            Field to_repeat, Field a_repeat, bool rounds) const {
  if (rounds) fault("rounds a shift, which the model lacks");
  const Walk result(to, to_block, to_repeat, WIDE_STRIDE), left(a, a_block, a_repeat, WIDE_STRIDE);
  Values y;
  y.fill(b.as(to.type));
  each_repeat(repeats, to.type.bytes, [&](uint64_t repeat, const Lanes &lanes) {
    result.write(repeat, lanes, all_computed(function, to.type, lanes, left.read(repeat, lanes), y));
  });
}

void Unary::operator()(Pointer to, Pointer from, Field repeats, Field to_block, Field from_block, Field to_repeat,
                       Field from_repeat) const {
  WithScalar{function}(to, from, 0, repeats, to_block, from_block, to_repeat, from_repeat);
}

void Conversion::operator()(Pointer to, Pointer from, Field repeats, Field to_block, Field from_block, Field to_repeat,
                            Field from_repeat) const {
  const Walk result(to, to_block, to_repeat, WIDE_STRIDE), source(from, from_block, from_repeat, WIDE_STRIDE);
  const bool saturates = !(core->registers.control >> NO_SATURATION_BIT & 1);
  each_repeat(repeats, std::max(to.type.bytes, from.type.bytes), [&](uint64_t repeat, const Lanes &lanes) {
    const Values x = source.read(repeat, lanes);
    const auto element = [&](int n) { return converted(x[n], from.type, to.type, rounding, saturates); };
    result.write(repeat, lanes, each_element(lanes, element));
  });
}

void intrinsics::vector_dup(Pointer to, Scalar value, Field repeats, Field to_block, Field, Field to_repeat, Field) {
  const Walk result(to, to_block, to_repeat, WIDE_STRIDE);
  Values values;
  values.fill(value.as(to.type));
  each_repeat(repeats, to.type.bytes, [&](uint64_t repeat, const Lanes &lanes) { result.write(repeat, lanes, values); });
}

void Compare::operator()(Pointer to, Pointer a, Pointer b, Field repeats, Field, Field a_block, Field b_block, Field,
                         Field a_repeat, Field b_repeat) const {
  const Walk left(a, a_block, a_repeat, NARROW_STRIDE), right(b, b_block, b_repeat, NARROW_STRIDE);
  compare_into(to, comparison, left, repeats, [&](uint64_t n, const Lanes &all) { return right.overread(n, all); });
}

void Compare::operator()(Pointer to, Pointer a, Scalar b, Field repeats, Field, Field a_block, Field,
                         Field a_repeat) const {
  Values values;
  values.fill(b.as(a.type));
  compare_into(to, comparison, Walk(a, a_block, a_repeat, WIDE_STRIDE), repeats, [&](uint64_t, Lanes) { return values; });
}

void Compare::operator()(Pointer a, Pointer b, Field repeats, Field, Field a_block, Field b_block, Field, Field,
                         Field) const {
  const Walk left(a, a_block, 0, NARROW_STRIDE), right(b, b_block, 0, NARROW_STRIDE);
  each_repeat(repeats, a.type.bytes, [&](uint64_t, const Lanes &lanes) {
    pack_bits(core->registers.comparison, comparison, a.type, left.read(0, lanes), right.read(0, lanes));
  });
}

void intrinsics::set_cmpmask(Pointer from) {
  core->pipes.start_intrinsic(PIPE_V);
  auto &bits = core->registers.comparison;
  std::memcpy(bits, core->read(Space::VEC, aligned(from.address), sizeof bits), sizeof bits);
}

// To select by memory, the comparison register holds the address of the bits.
void intrinsics::vsel(Pointer to, Pointer a, Pointer b, Field repeats, Field to_block, Field a_block, Field b_block,
                      Field to_repeat, Field a_repeat, Field b_repeat, Field mode) {
  if (mode.value != SELECT_BY_REGISTER && mode.value != SELECT_BY_MEMORY) fault("selects a scalar, which the model lacks");
  const Walk result(to, to_block, to_repeat, NARROW_STRIDE);
  const Walk left(a, a_block, a_repeat, NARROW_STRIDE), right(b, b_block, b_repeat, NARROW_STRIDE);
  each_repeat(repeats, to.type.bytes, [&](uint64_t repeat, const Lanes &lanes) {
    const uint8_t *bits = core->registers.comparison;
    if (mode.value == SELECT_BY_MEMORY) {
      const uint64_t address = aligned(load_bits(bits, 4)) + repeat * REPEAT / to.type.bytes / 8;
      bits = core->read(Space::VEC, address, units(lanes.count, 8));
    }
    const Values x = left.read(repeat, lanes), y = right.read(repeat, lanes);
    result.write(repeat, lanes, each_element(lanes, [&](int n) { return bits[n / 8] >> n % 8 & 1 ? x[n] : y[n]; }));
  });
}

void RepeatReduction::operator()(Pointer to, Pointer from, Field repeats, Field to_step, Field from_block,
                                 Field from_repeat, Field order) const {
  const Walk source(from, from_block, from_repeat, 16);
  const int bytes = from.type.bytes;
  const Order_t layout = function == Function::ADD ? ONLY_VALUE : Order_t(order.value);
  const uint64_t result_bytes = layout == ONLY_VALUE ? bytes : layout == ONLY_INDEX ? 4 : 2 * bytes;
  each_repeat(repeats, bytes, [&](uint64_t repeat, const Lanes &lanes) {
    const auto result = reduced(function, from.type, source.read(repeat, lanes), lanes, 0, REPEAT / bytes);
    if (!result) return;
    const uint64_t place = to.address + repeat * to_step.within(16, "the result's stride") * result_bytes;
    if (layout == ONLY_INDEX) return put(place, result->lane, 4);
    put(layout == INDEX_VALUE ? place + bytes : place, result->value, bytes);
    if (layout != ONLY_VALUE) put(layout == INDEX_VALUE ? place : place + bytes, result->lane, bytes);
  });
}

void BlockReduction::operator()(Pointer to, Pointer from, Field repeats, Field to_step, Field from_block,
                                Field from_repeat) const {
  const Walk source(from, from_block, from_repeat, 16);
  const int bytes = from.type.bytes, per_block = BLOCK / bytes;
  each_repeat(repeats, bytes, [&](uint64_t repeat, const Lanes &lanes) {
    const Values values = source.read(repeat, lanes);
    const uint64_t first = to.address + repeat * to_step.within(16, "the result's stride") * 8 * bytes;
    for (int block = 0; block < 8; block++) {
      const auto result = reduced(function, from.type, values, lanes, block * per_block, per_block);
      if (result) put(first + block * bytes, result->value, bytes);
    }
  });
}

}  // namespace pypto_model
