// Everything that an A2/A3 kernel is compiled after.
#pragma once

#define __NPU_ARCH__ 2201
#define __CCE_AICORE__ 220

#include "../model/intrinsics.h"
#include "dialect.h"

// The barrier across blocks asks for an atomic sum of INT32, which is all that `st_atomic` does here.
enum { ATOMIC_S32, ATOMIC_SUM };
inline void set_st_atomic_cfg(int, int) {}

// Only declared: PTO-ISA names these in code that our kernels do not reach.
uint32_t get_block_idx(), get_block_num(), get_subblockid(), get_subblockdim();
uint64_t get_rsvd_cnt(), get_imm(uint64_t);
void set_ffts_base_addr(uint64_t), set_l3d_rpt(uint64_t), set_fpc(uint64_t), set_padding(uint64_t);
void set_quant_pre(uint64_t);
int64_t get_vms4_sr();
extern const pypto_model::Conversion vconv_f162s4, vconv_f162s4a, vconv_f162s4c, vconv_f162s4f, vconv_f162s4r,
    vconv_f162s4z, vconv_s42f16;

#include "library.h"
