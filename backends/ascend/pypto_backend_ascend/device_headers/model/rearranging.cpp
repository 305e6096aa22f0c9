// The vector intrinsics that move elements: copies, broadcasts, gathers, transposes and sorts.

#include <cstring>

#include "repeats.h"

namespace pypto_model {
namespace {

// A sort's record is 8 bytes: the value at its start, and the index in its second half.
constexpr int RECORD = 8, SORTED_AT_ONCE = 32;

Bits element_at(uint64_t address, int bytes) { return load_bits(core->read(Space::VEC, address, bytes), bytes); }

// Returns the address after them.
uint64_t write_all(uint64_t address, const std::vector<Bits> &elements, int bytes) {
  for (Bits bits : elements) {
    store_bits(core->write(Space::VEC, address, bytes), bits, bytes);
    address += bytes;
  }
  return address;
}

// NaN is the least, so that the order is total.
bool is_greater(Bits a, Bits b, Type type) {
  return holds(Comparison::GT, type, a, b) || (holds(Comparison::EQ, type, a, a) && !holds(Comparison::EQ, type, b, b));
}

// Patterns 1 and 2 take one element of each two, 3 to 6 one of each four, and 7 all.
bool is_in_pattern(uint64_t pattern, uint64_t n) {
  return pattern == 7 || (pattern < 3 ? n % 2 == pattern - 1 : n % 4 == pattern - 3);
}

}  // namespace

void intrinsics::copy_ubuf_to_ubuf(Pointer to, Pointer from, Field, Field rows, Field row_blocks, Field from_gap,
                                   Field to_gap) {
  core->pipes.start_intrinsic(PIPE_V);
  const uint64_t bytes = row_blocks.within(16, "the row's length") * BLOCK;
  const uint64_t from_pitch = bytes + from_gap.within(16, "a gap") * BLOCK;
  const uint64_t to_pitch = bytes + to_gap.within(16, "a gap") * BLOCK;
  for (uint64_t row = 0; row < rows.within(12, "the row count"); row++) {
    const uint8_t *source = core->read(Space::VEC, aligned(from.address) + row * from_pitch, bytes);
    std::memmove(core->write(Space::VEC, aligned(to.address) + row * to_pitch, bytes), source, bytes);
  }
}

// Unlike the others, in count mode it copies that many elements in each of its repeats.
void intrinsics::vcopy(Pointer to, Pointer from, Field repeats, Field to_block, Field from_block, Field to_repeat,
                       Field from_repeat) {
  const auto copy = [&](const Walk &target, const Walk &source) {
    each_repeat(repeats, to.type.bytes, [&](uint64_t n, const Lanes &lanes) { target.write(n, lanes, source.read(n, lanes)); });
  };
  if (!mask_counts()) return copy(Walk(to, to_block, to_repeat, 12), Walk(from, from_block, from_repeat, 12));
  for (uint64_t row = 0; row < std::max<uint64_t>(repeats.within(8, "the repeat count"), 1); row++) {
    copy(Walk(to, to_block, 8 * to_block.value, 16), Walk(from, from_block, 8 * from_block.value, 16));
    to.address += to_repeat.within(12, "a repeat stride") * BLOCK;
    from.address += from_repeat.within(12, "a repeat stride") * BLOCK;
  }
}

// Each repeat spreads 8 elements over a block each, whatever the mask.
void intrinsics::vbrcb(Pointer to, Pointer from, Field to_block, Field to_repeat, Field repeats) {
  core->pipes.start_intrinsic(PIPE_V);
  const Walk target(to, to_block, to_repeat, 12);
  const int bytes = to.type.bytes;
  const Lanes all{int(REPEAT / bytes)};
  for (uint64_t repeat = 0; repeat < repeats.within(8, "the repeat count"); repeat++) {
    const uint8_t *eight = core->read(Space::VEC, aligned(from.address) + repeat * 8 * bytes, 8 * bytes);
    Values values;
    for (int lane = 0; lane < all.count; lane++) values[lane] = load_bits(eight + lane * bytes / BLOCK * bytes, bytes);
    target.write(repeat, all, values);
  }
}

void intrinsics::vgather(Pointer to, Pointer byte_offsets, Field table, Field to_repeat, Field repeats) {
  const Walk target(to, 1, to_repeat, 16);
  const int bytes = to.type.bytes;
  each_repeat(repeats, bytes, [&](uint64_t repeat, const Lanes &lanes) {
    Values values{};
    for (int lane = 0; lane < lanes.count; lane++) {
      if (!lanes.has(lane)) continue;
      const Bits offset = element_at(aligned(byte_offsets.address) + (repeat * REPEAT / bytes + lane) * 4, 4);
      values[lane] = element_at(aligned(uint32_t(table.value + offset), bytes), bytes);
    }
    target.write(repeat, lanes, values);
  });
}

// Packs the elements that a pattern picks. In count mode each repeat has that many, and otherwise it is whole.
void intrinsics::vreducev2(Pointer to, Pointer from, Pointer, Field repeats, Field from_block, Field pattern,
                           Field from_repeat, Field) {
  if (pattern.value == 0 || from_block.value != 1) fault("packs by a mask or a block stride, which the model lacks");
  core->pipes.start_intrinsic(PIPE_V);
  const int bytes = to.type.bytes;
  const uint64_t count = mask_counts() ? mask_count() : REPEAT / bytes;
  std::vector<Bits> picked;
  for (uint64_t repeat = 0; repeat < repeats.within(16, "the repeat count"); repeat++) {
    const uint64_t first = aligned(from.address) + repeat * from_repeat.within(16, "a repeat stride") * BLOCK;
    for (uint64_t n = 0; n < count; n++) {
      if (is_in_pattern(pattern.value, n)) picked.push_back(element_at(first + n * bytes, bytes));
    }
  }
  write_all(aligned(to.address), picked, bytes);
}

void Transpose::operator()(ub_addr8_t to, ub_addr8_t from, Field repeats, Field to_repeat, Field from_repeat,
                           bool to_high_half, bool from_high_half) const {
  core->pipes.start_intrinsic(PIPE_V);
  const auto block = [](ub_addr8_t first, int n) { return aligned(core->registers.addresses[first + n / 8][n % 8]); };
  const int bytes = element_bytes, cols = bytes == 4 ? 8 : 16;
  const uint64_t count = repeats.within(8, "the repeat count");
  for (uint64_t repeat = 0; repeat < count; repeat++) {
    const uint64_t strides = count == 1 ? 1 : repeat;  // a single repeat starts one stride in
    const uint64_t from_shift = strides * from_repeat.within(16, "a repeat stride") * BLOCK + (from_high_half ? 16 : 0);
    const uint64_t to_shift = strides * to_repeat.within(16, "a repeat stride") * BLOCK + (to_high_half ? 16 : 0);
    Bits square[16][16];
    for (int row = 0; row < 16; row++) {
      const uint8_t *source = core->overread(Space::VEC, block(from, row) + from_shift, cols * bytes);
      for (int col = 0; col < cols; col++) square[row][col] = load_bits(source + col * bytes, bytes);
    }
    for (int col = 0; col < cols; col++) {
      for (int row = 0; row < 16; row++) {
        // A column of 32-bit elements takes two blocks.
        const uint64_t place = bytes == 4 ? block(to, 2 * col + row / 8) + row % 8 * 4 : block(to, col) + row * bytes;
        store_bits(core->write(Space::VEC, place + to_shift, bytes), square[row][col], bytes);
      }
    }
  }
}

void intrinsics::vbitsort(Pointer to, Pointer values, Pointer indices, Field repeats) {
  core->pipes.start_intrinsic(PIPE_V);
  const Type type = values.type;
  uint64_t place = aligned(to.address);
  for (uint64_t repeat = 0; repeat < repeats.within(8, "the repeat count"); repeat++) {
    std::vector<Bits> records;
    for (uint64_t n = repeat * SORTED_AT_ONCE; n < (repeat + 1) * SORTED_AT_ONCE; n++) {
      const Bits value = element_at(aligned(values.address) + n * type.bytes, type.bytes);
      records.push_back(value | element_at(aligned(indices.address) + n * 4, 4) << 32);
    }
    std::sort(records.begin(), records.end());  // by index, which is the order of equal values
    std::stable_sort(records.begin(), records.end(), [&](Bits a, Bits b) { return is_greater(a, b, type); });
    place = write_all(place, records, RECORD);
  }
}

// `config` holds the repeat count, from bit 8 which lists there are, and in bit 12 whether the first to end stops it.
void intrinsics::merge_four(Pointer to, const uint64_t *lists, uint64_t lengths, uint64_t config) {
  if (config >> 12 & 1) fault("stops at the end of a list, which the model lacks");
  core->pipes.start_intrinsic(PIPE_V);
  uint64_t place = aligned(to.address);
  for (uint64_t repeat = 0; repeat < (config & 0xFF); repeat++) {
    std::vector<Bits> records;
    for (int list = 0; list < 4; list++) {
      if (!(config >> (8 + list) & 1)) continue;
      const uint64_t length = Field(lengths >> 16 * list & 0xFFFF).within(12, "a list's length");
      const uint64_t first = aligned(lists[list], RECORD) + repeat * 4 * length * RECORD;
      for (uint64_t n = 0; n < length; n++) records.push_back(element_at(first + n * RECORD, RECORD));
    }
    std::stable_sort(records.begin(), records.end(), [&](Bits a, Bits b) { return is_greater(a, b, to.type); });
    place = write_all(place, records, RECORD);
  }
}

}  // namespace pypto_model
