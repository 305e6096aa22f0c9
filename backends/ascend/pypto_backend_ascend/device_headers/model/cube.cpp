// The cube's intrinsics: into Left and Right, the product, and out of Acc.
//
// A fractal is 16 rows of one block. Left holds rows of fractals. Right holds its transposed fractals in the same way,
// depth first. Acc holds columns of 16 by 16 elements.

#include <cstring>

#include "core.h"

namespace pypto_model {
namespace {

constexpr uint64_t ACC_ROW_BYTES = 64;

// Where an element of Left lies. `depth_fractals` is how many fractals make a row of them.
uint64_t left_offset(uint64_t row, uint64_t k, uint64_t depth_fractals, int bytes) {
  return (row / FRACTAL_ROWS * depth_fractals + k * bytes / BLOCK) * FRACTAL_BYTES + row % FRACTAL_ROWS * BLOCK +
         k * bytes % BLOCK;
}

uint64_t right_offset(uint64_t k, uint64_t col, uint64_t cols, int bytes) {
  return (k * bytes / BLOCK * units(cols, FRACTAL_ROWS) * FRACTAL_ROWS + col) * BLOCK + k * bytes % BLOCK;
}

uint64_t acc_offset(uint64_t row, uint64_t col, uint64_t rows) {
  return (col / FRACTAL_ROWS * rows + row) * ACC_ROW_BYTES + col % FRACTAL_ROWS * 4;
}

Bits out_of_acc(Pointer from, uint64_t row, uint64_t col, uint64_t rows, Type wanted) {
  const Bits bits = load_bits(core->read(Space::ACC, aligned(from.address, ACC_ROW_BYTES) + acc_offset(row, col, rows), 4), 4);
  return wanted == from.type ? bits : nearest(real(bits, from.type), wanted);
}

// `lines` rows of Left or columns of Right, each with its depth in a row. A double holds any sum of INT8 products.
template <typename Offset>
std::vector<double> operand(Space space, Pointer first, uint64_t lines, uint64_t depth, Offset offset) {
  const int bytes = first.type.bytes;
  std::vector<double> values(lines * depth);
  for (uint64_t line = 0; line < lines; line++) {
    const uint8_t *block = nullptr;
    for (uint64_t k = 0; k < depth; k++) {
      if (k * bytes % BLOCK == 0) block = core->read(space, aligned(first.address, FRACTAL_BYTES) + offset(line, k), BLOCK);
      values[line * depth + k] = real(load_bits(block + k * bytes % BLOCK, bytes), first.type);
    }
  }
  return values;
}

// Four sums, which the host computes side by side.
double dot(const double *a, const double *b, uint64_t depth) {
  double sums[4] = {};
  uint64_t k = 0;
  for (; k + 4 <= depth; k += 4) {
    for (int n = 0; n < 4; n++) sums[n] += a[k + n] * b[k + n];
  }
  for (; k < depth; k++) sums[0] += a[k] * b[k];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

}  // namespace

// `config` holds the number of runs, from bit 16 the blocks in each, and from bit 32 the gap between them.
void intrinsics::create_cbuf_matrix(Pointer to, uint64_t config, Scalar value) {
  core->pipes.start_intrinsic(PIPE_MTE2);
  const uint64_t runs = Field(config & 0xFFFF).within(15, "the repeat count");
  const uint64_t bytes = (config >> 16 & 0x7FFF) * BLOCK, gap = (config >> 32 & 0x7FFF) * BLOCK;
  for (uint64_t run = 0; run < runs; run++) {
    uint8_t *target = core->write(Space::MAT, aligned(to.address) + run * (bytes + gap), bytes);
    for (uint64_t n = 0; n < bytes; n += value.type.bytes) store_bits(target + n, value.bits, value.type.bytes);
  }
}

void MoveFractals::operator()(Pointer to, Pointer from, Field first, Field repeats, Field from_stride, Field to_gap,
                              Field, bool transposes, Field) const {
  if (transposes) fault("transposes fractals as it moves them, which the model lacks");
  core->pipes.start_intrinsic(PIPE_MTE1);
  for (uint64_t repeat = 0; repeat < repeats.within(8, "the repeat count"); repeat++) {
    const uint64_t source = first.within(16, "the first fractal") + repeat * from_stride.within(16, "a stride");
    const uint64_t target = repeat * (to_gap.within(16, "a gap") + 1);
    std::memcpy(core->write(space, aligned(to.address, FRACTAL_BYTES) + target * FRACTAL_BYTES, FRACTAL_BYTES),
                core->read(Space::MAT, aligned(from.address) + source * FRACTAL_BYTES, FRACTAL_BYTES), FRACTAL_BYTES);
  }
}

void TransposeSquares::operator()(Pointer to, Pointer from, Field first, Field repeats, Field from_stride,
                                  Field to_gap, bool, Field to_fractal_gap) const {
  if (to.type.bytes != 1) fault("transposes squares of wider elements than bytes, which the model lacks");
  core->pipes.start_intrinsic(PIPE_MTE1);
  for (uint64_t repeat = 0; repeat < repeats.within(8, "the repeat count"); repeat++) {
    const uint64_t index = first.within(16, "the first square") + repeat * from_stride.within(16, "a stride");
    const uint8_t *square = core->read(Space::MAT, aligned(from.address) + index * BLOCK * BLOCK, BLOCK * BLOCK);
    for (uint64_t row = 0; row < BLOCK; row++) {
      const uint64_t fractal = repeat * (to_gap.within(16, "a gap") + 1) + row / FRACTAL_ROWS * (to_fractal_gap.value + 1);
      const uint64_t place = aligned(to.address, FRACTAL_BYTES) + fractal * FRACTAL_BYTES + row % FRACTAL_ROWS * BLOCK;
      uint8_t *target = core->write(space, place, BLOCK);
      for (uint64_t col = 0; col < BLOCK; col++) target[col] = square[col * BLOCK + row];
    }
  }
}

void Unfold::operator()(Pointer to, Pointer from, Field cols, Field rows, Field first_col, Field first_row,
                        Field stride_w, Field stride_h, Field filter_w, Field filter_h, Field, Field, bool, bool,
                        bool transposes, bool uses_second_shape, Field channels) const {
  if (stride_w.value * stride_h.value * filter_w.value * filter_h.value != 1) fault("convolves, which the model lacks");
  core->pipes.start_intrinsic(PIPE_MTE1);
  const uint64_t height = rows.within(16, "the row count"), width = cols.within(16, "the column count");
  const uint64_t all_rows = core->registers.matrix_rows[uses_second_shape ? 1 : 0];
  const int bytes = to.type.bytes;
  if (first_row.value + height > all_rows || first_col.value + width > channels.within(16, "the channel count")) {
    fault("reads outside its operands");
  }
  const auto offset = [&](uint64_t row, uint64_t col) {
    if (space == Space::RIGHT) return right_offset(row, col, width, bytes);
    if (transposes) return left_offset(col, row, units(height * bytes, BLOCK), bytes);
    return left_offset(row, col, units(width * bytes, BLOCK), bytes);
  };
  const uint64_t source = aligned(from.address), target = aligned(to.address, FRACTAL_BYTES);
  for (uint64_t row = 0; row < height; row++) {
    for (uint64_t col = 0; col < width; col++) {
      const uint64_t across = (first_col.value + col) * bytes;
      const uint64_t place = source + (across / BLOCK * all_rows + first_row.value + row) * BLOCK + across % BLOCK;
      const Bits bits = load_bits(core->read(Space::MAT, place, bytes), bytes);
      store_bits(core->write(space, target + offset(row, col), bytes), bits, bytes);
    }
  }
}

// With `aligns_k`, the depth of an FP32 Left is padded to 16 and not to 8.
void intrinsics::mad(Pointer acc, Pointer left, Pointer right, Field m, Field k, Field n, Field, bool aligns_k,
                     bool adds_bias, bool starts_from_zero) {
  if (adds_bias) fault("adds a bias, which the model lacks");
  core->pipes.start_intrinsic(PIPE_M);
  const uint64_t rows = m.within(12, "M"), depth = k.within(12, "K"), cols = n.within(12, "N");
  const int bytes = left.type.bytes;
  const uint64_t depth_fractals = aligns_k && bytes == 4 ? 2 * units(depth, 16) : units(depth * bytes, BLOCK);
  const auto a = operand(Space::LEFT, left, rows, depth,
                         [&](uint64_t row, uint64_t at) { return left_offset(row, at, depth_fractals, bytes); });
  const auto b = operand(Space::RIGHT, right, cols, depth,
                         [&](uint64_t col, uint64_t at) { return right_offset(at, col, cols, bytes); });
  const uint64_t first = aligned(acc.address, FRACTAL_ROWS * ACC_ROW_BYTES);
  for (uint64_t row = 0; row < rows; row++) {
    for (uint64_t col = 0; col < cols; col++) {
      const uint64_t place = first + acc_offset(row, col, units(rows, FRACTAL_ROWS) * FRACTAL_ROWS);
      double sum = dot(&a[row * depth], &b[col * depth], depth);
      if (!starts_from_zero) sum += real(load_bits(core->read(Space::ACC, place, 4), 4), acc.type);
      store_bits(core->write(Space::ACC, place, 4), acc.type.is_float() ? nearest(sum, acc.type) : Bits(int64_t(sum)), 4);
    }
  }
}

// `shape` holds the columns from bit 4, the rows from bit 16 and the pitch from bit 32. `config` starts with Acc's rows.
void intrinsics::copy_matrix_cc_to_gm(Pointer to, Pointer from, uint64_t shape, uint64_t config) {
  core->pipes.start_intrinsic(PIPE_FIX);
  const uint64_t cols = shape >> 4 & 0xFFF, rows = shape >> 16 & 0xFFFF, pitch = shape >> 32;
  const int bytes = to.type.bytes;
  for (uint64_t row = 0; row < rows; row++) {
    uint8_t *target = core->global(to.address + row * pitch * bytes, cols * bytes);
    for (uint64_t col = 0; col < cols; col++) {
      store_global(target + col * bytes, out_of_acc(from, row, col, config & 0xFFFF, to.type), to.type);
    }
  }
}

void intrinsics::copy_matrix_cc_to_cbuf(Pointer to, Pointer from, Field, Field cols, Field rows, Field to_stride,
                                        Field from_stride, Field, Field, Field relu, bool splits_channels, bool) {
  if (relu.value || splits_channels || to.type.bytes != 2) fault("leaves Acc in a way that the model lacks");
  core->pipes.start_intrinsic(PIPE_FIX);
  for (uint64_t row = 0; row < rows.within(16, "the row count"); row++) {
    for (uint64_t col = 0; col < cols.within(12, "the column count"); col++) {
      const uint64_t place = aligned(to.address) + (col / 16 * to_stride.value + row) * BLOCK + col % 16 * 2;
      const Bits bits = out_of_acc(from, row, col, from_stride.within(16, "a stride"), to.type);
      store_bits(core->write(Space::MAT, place, 2), bits, 2);
    }
  }
}

}  // namespace pypto_model
