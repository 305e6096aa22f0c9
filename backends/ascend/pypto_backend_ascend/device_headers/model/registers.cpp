// The intrinsics that set or read a register.

#include <algorithm>

#include "core.h"

namespace pypto_model::intrinsics {

void set_mask_norm() { core->registers.mask_counts = false; }
void set_mask_count() { core->registers.mask_counts = true; }
void set_vector_mask(uint64_t high, uint64_t low) { core->registers.mask = {low, high}; }
uint64_t get_ctrl() { return core->registers.control; }
void set_ctrl(uint64_t value) { core->registers.control = value; }
void set_mov_pad_val(uint64_t value) { core->registers.padding = value; }
void set_atomic_none() { core->registers.stores_add = false; }
void set_atomic_add() { core->registers.stores_add = true; }

// A matrix is a feature map of height 1, whose width is its rows.
void set_fmatrix(uint64_t shape) { core->registers.matrix_rows[0] = shape & 0xFFFF; }
void set_fmatrix_b(uint64_t shape) { core->registers.matrix_rows[1] = shape & 0xFFFF; }

void set_va_reg_sb(ub_addr8_t which, const uint64_t *addresses) {
  std::copy_n(addresses, 8, core->registers.addresses[which]);
}

void set_deqscale(Scalar scale) {
  if (real(scale.bits, scale.type) != 1) fault("scales a conversion, which the model lacks");
}

void set_nd_para(uint64_t config) {
  if ((config & 0xFFFF) != 1) fault("stores several matrices at once, which the model lacks");
}

}  // namespace pypto_model::intrinsics
