// The intrinsics that move rows between global memory and Vec or Mat.

#include <algorithm>
#include <cstring>

#include "core.h"

namespace pypto_model {

// The rest of a row's last block gets the padding value or, if no padding is asked for, the row's first element.
void LoadRows::operator()(Pointer to, Pointer from, Field, Field rows, Field row_bytes, Field left_padding,
                          Field right_padding, Field from_gap, Field to_gap) const {
  if (left_padding.value) fault("pads on the left, which the model lacks");
  core->pipes.start_intrinsic(PIPE_MTE2);
  const uint64_t bytes = row_bytes.within(21, "the row's length"), padding = right_padding.value * element_bytes;
  if (padding > BLOCK) fault("overflows: it pads a row with more than a block");
  const uint64_t room = units(bytes + padding, BLOCK) * BLOCK;
  const uint64_t from_pitch = bytes + from_gap.within(32, "a gap"), to_pitch = room + to_gap.within(16, "a gap") * BLOCK;
  for (uint64_t row = 0; row < rows.within(12, "the row count"); row++) {
    const uint8_t *source = core->global(from.address + row * from_pitch, bytes);
    uint8_t *target = core->write(Space::VEC, aligned(to.address) + row * to_pitch, room);
    std::memcpy(target, source, bytes);
    for (uint64_t n = bytes; n < room; n += element_bytes) {
      store_bits(target + n, padding ? core->registers.padding : load_bits(source, element_bytes), element_bytes);
    }
  }
}

void StoreRows::operator()(Pointer to, Pointer from, Field, Field rows, Field row_bytes, Field, Field, Field from_gap,
                           Field to_gap) const {
  core->pipes.start_intrinsic(PIPE_MTE3);
  const uint64_t bytes = row_bytes.within(21, "the row's length");
  const uint64_t from_pitch = (units(bytes, BLOCK) + from_gap.within(16, "a gap")) * BLOCK;
  const uint64_t to_pitch = bytes + to_gap.within(32, "a gap");
  for (uint64_t row = 0; row < rows.within(12, "the row count"); row++) {
    const uint8_t *source = core->read(Space::VEC, aligned(from.address) + row * from_pitch, bytes);
    uint8_t *target = core->global(to.address + row * to_pitch, bytes);
    for (uint64_t n = 0; n < bytes; n += to.type.bytes) {
      store_global(target + n, load_bits(source + n, to.type.bytes), to.type);
    }
  }
}

// The rest of a row's last block gets zeros.
void LoadMatrix::operator()(Pointer to, Pointer from, Field, Field matrices, Field rows, Field cols, Field,
                            Field from_pitch, Field to_column_stride, Field to_row_stride, Field) const {
  if (matrices.value != 1) fault("loads several matrices at once, which the model lacks");
  if (rows.value > 16384) fault("overflows: it loads more than 16384 rows");
  core->pipes.start_intrinsic(PIPE_MTE2);
  const uint64_t bytes = cols.within(16, "the row's length") * from.type.bytes;
  const uint64_t pitch = from_pitch.within(16, "the rows' pitch") * from.type.bytes;
  for (uint64_t row = 0; row < rows.value; row++) {
    const uint8_t *source = core->global(from.address + row * pitch, bytes);
    for (uint64_t n = 0; n < bytes; n += BLOCK) {
      const uint64_t block = n / BLOCK * to_column_stride.within(16, "a stride") + row * to_row_stride.value;
      uint8_t *target = core->write(Space::MAT, aligned(to.address) + block * BLOCK, BLOCK);
      std::memset(target, 0, BLOCK);
      std::memcpy(target, source + n, std::min(BLOCK, bytes - n));
    }
  }
}

}  // namespace pypto_model
