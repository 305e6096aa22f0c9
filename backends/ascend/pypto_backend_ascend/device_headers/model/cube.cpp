// The cube's intrinsics: into Left and Right, the product, and out of Acc.
//
// A fractal is 16 rows of one block. Left holds rows of fractals. Right holds its transposed fractals in the same way,
// depth first. Acc holds columns of 16 by 16 elements.

#include <algorithm>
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

// Calls `use(col, bits)` for each element of a row of Acc, as it leaves in the type `wanted`.
template <typename Use> void out_of_acc(Pointer from, uint64_t row, uint64_t cols, uint64_t rows, Type wanted, Use use) {
  for (uint64_t first = 0; first < cols; first += FRACTAL_ROWS) {
    const uint64_t count = std::min(FRACTAL_ROWS, cols - first);
    const uint8_t *run = core->read(Space::ACC, aligned(from.address, ACC_ROW_BYTES) + acc_offset(row, first, rows), count * 4);
    for (uint64_t n = 0; n < count; n++) {
      const Bits bits = load_bits(run + n * 4, 4);
      use(first + n, wanted == from.type ? bits : nearest(real(bits, from.type), wanted));
    }
  }
}

// Calls `use(line, k, values, count)` for each block of `lines` rows of Left or columns of Right.
// A double holds any sum of INT8 products.
template <typename Offset, typename Use>
void each_block(Space space, Pointer first, uint64_t lines, uint64_t depth, Offset offset, Use use) {
  const uint64_t start = aligned(first.address, FRACTAL_BYTES), per_block = BLOCK / first.type.bytes;
  double values[BLOCK];
  for (uint64_t k = 0; k < depth; k += per_block) {
    for (uint64_t line = 0; line < lines; line++) {
      reals(core->read(space, start + offset(line, k), BLOCK), first.type, per_block, values);
      use(line, k, values, std::min(per_block, depth - k));
    }
  }
}

using AccRow = std::array<double, FRACTAL_ROWS>;

// One row of Left times 16 columns of Right, which the host computes side by side.
AccRow products(const double *left, const AccRow *right, uint64_t depth) {
  AccRow sums{};
  for (uint64_t k = 0; k < depth; k++) {
#pragma GCC unroll 16
    for (uint64_t col = 0; col < FRACTAL_ROWS; col++) sums[col] += left[k] * right[k][col];
  }
  return sums;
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
  const uint64_t per_block = BLOCK / bytes, pitch = units(width, per_block) * BLOCK;
  if (first_col.value % per_block) fault("is misaligned: its first column is within a block");
  std::vector<uint8_t> part(height * pitch);
  for (uint64_t block = 0; block * BLOCK < pitch; block++) {
    const uint64_t first = (first_col.value / per_block + block) * all_rows + first_row.value;
    const uint8_t *column = core->read(Space::MAT, aligned(from.address) + first * BLOCK, height * BLOCK);
    for (uint64_t row = 0; row < height; row++) std::memcpy(&part[row * pitch + block * BLOCK], column + row * BLOCK, BLOCK);
  }
  // A line is a row of Left or a column of Right, and runs along the product's depth.
  const bool lines_are_columns = space == Space::RIGHT || transposes;
  const uint64_t lines = lines_are_columns ? width : height, depth = lines_are_columns ? height : width;
  const uint64_t line_step = lines_are_columns ? bytes : pitch, depth_step = lines_are_columns ? pitch : bytes;
  for (uint64_t k = 0; k < depth; k += per_block) {
    const uint64_t count = std::min(per_block, depth - k);
    for (uint64_t line = 0; line < lines; line++) {
      const uint64_t offset = space == Space::RIGHT ? right_offset(k, line, lines, bytes)
                                                    : left_offset(line, k, units(depth * bytes, BLOCK), bytes);
      uint8_t *target = core->write(space, aligned(to.address, FRACTAL_BYTES) + offset, count * bytes);
      const uint8_t *source = &part[line * line_step + k * depth_step];
      for (uint64_t n = 0; n < count; n++) store_bits(target + n * bytes, load_bits(source + n * depth_step, bytes), bytes);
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
  std::vector<double> a(rows * depth);
  each_block(
      Space::LEFT, left, rows, depth, [&](uint64_t row, uint64_t at) { return left_offset(row, at, depth_fractals, bytes); },
      [&](uint64_t row, uint64_t at, const double *values, uint64_t count) { std::copy_n(values, count, &a[row * depth + at]); });
  std::vector<AccRow> b(units(cols, FRACTAL_ROWS) * depth);
  each_block(
      Space::RIGHT, right, cols, depth, [&](uint64_t col, uint64_t at) { return right_offset(at, col, cols, bytes); },
      [&](uint64_t col, uint64_t at, const double *values, uint64_t count) {
        for (uint64_t i = 0; i < count; i++) b[col / FRACTAL_ROWS * depth + at + i][col % FRACTAL_ROWS] = values[i];
      });
  const uint64_t first = aligned(acc.address, FRACTAL_ROWS * ACC_ROW_BYTES);
  for (uint64_t col = 0; col < cols; col += FRACTAL_ROWS) {
    const uint64_t count = std::min(FRACTAL_ROWS, cols - col);
    for (uint64_t row = 0; row < rows; row++) {
      const uint64_t place = first + acc_offset(row, col, units(rows, FRACTAL_ROWS) * FRACTAL_ROWS);
      const AccRow sums = products(&a[row * depth], &b[col / FRACTAL_ROWS * depth], depth);
      AccRow before{};
      if (!starts_from_zero) reals(core->read(Space::ACC, place, count * 4), acc.type, count, before.data());
      uint8_t *target = core->write(Space::ACC, place, count * 4);
      for (uint64_t i = 0; i < count; i++) {
        const double sum = before[i] + sums[i];
        store_bits(target + i * 4, acc.type.is_float() ? nearest(sum, {Kind::FLOAT, 4}) : Bits(int64_t(sum)), 4);
      }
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
    out_of_acc(from, row, cols, config & 0xFFFF, to.type,
               [&](uint64_t col, Bits bits) { store_global(target + col * bytes, bits, to.type); });
  }
}

void intrinsics::copy_matrix_cc_to_cbuf(Pointer to, Pointer from, Field, Field cols, Field rows, Field to_stride,
                                        Field from_stride, Field, Field, Field relu, bool splits_channels, bool) {
  if (relu.value || splits_channels || to.type.bytes != 2) fault("leaves Acc in a way that the model lacks");
  core->pipes.start_intrinsic(PIPE_FIX);
  for (uint64_t row = 0; row < rows.within(16, "the row count"); row++) {
    const auto put = [&](uint64_t col, Bits bits) {
      const uint64_t place = aligned(to.address) + (col / 16 * to_stride.value + row) * BLOCK + col % 16 * 2;
      store_bits(core->write(Space::MAT, place, 2), bits, 2);
    };
    out_of_acc(from, row, cols.within(12, "the column count"), from_stride.within(16, "a stride"), to.type, put);
  }
}

}  // namespace pypto_model
