// Everything that an A5 kernel is compiled after. Its intrinsics are only declared, and take any arguments: that is
// enough to instantiate PTO-ISA's templates and their static assertions, and not to run them.
#pragma once

#define __NPU_ARCH__ 3510
#define __CCE_AICORE__ 310

#include "dialect.h"

#define __VEC_SCOPE__
#define __simd_vf__
#define __simd_callee__
#define __simt_vf__
#define __simt_callee__
#define CCE_VL 256

constexpr int ELE_CNT_B32 = 64, ELE_CNT_B16 = 128, ELE_CNT_B8 = 256;

enum class float8_e4m3_t : uint8_t {};
enum class float8_e5m2_t : uint8_t {};
enum class float8_e8m0_t : uint8_t {};
enum class hifloat8_t : uint8_t {};
enum class float4_e1m2x2_t : uint8_t {};
enum class float4_e2m1x2_t : uint8_t {};

namespace pypto_model {

struct AnyResult {
  template <typename T> operator T() const;
};

struct Register {
  char bytes[CCE_VL];
};

[[noreturn]] void refuted(const char *message);

}  // namespace pypto_model

// A vector register. A cast makes one kind of another.
#define REGISTER(kind)                                           \
  struct vector_##kind : pypto_model::Register {                 \
    vector_##kind() = default;                                   \
    explicit vector_##kind(const pypto_model::Register &other);  \
  };
REGISTER(bool) REGISTER(align) REGISTER(address) REGISTER(u8) REGISTER(s8) REGISTER(u16) REGISTER(s16) REGISTER(u32)
REGISTER(s32) REGISTER(u64) REGISTER(s64) REGISTER(f16) REGISTER(bf16) REGISTER(f32) REGISTER(f8e4m3) REGISTER(f8e5m2)
REGISTER(hif8) REGISTER(f8e8m0) REGISTER(f4e1m2x2) REGISTER(f4e2m1x2) REGISTER(s4x2)
#undef REGISTER

// An intrinsic that gives a number.
#define QUERY(name) template <typename... Args> uint64_t name(Args &&...);
QUERY(get_ctrl) QUERY(get_block_num) QUERY(get_subblockdim) QUERY(get_subblockid) QUERY(get_block_idx)
QUERY(get_vms4_sr) QUERY(atomicAdd) QUERY(get_ar) QUERY(get_coreid)
#undef QUERY

#define CALL(name) template <typename... Args> pypto_model::AnyResult name(Args &&...);
CALL(chistv2) CALL(copy_cbuf_to_bt) CALL(copy_cbuf_to_fbuf) CALL(copy_gm_to_cbuf) CALL(copy_gm_to_cbuf_align)
CALL(copy_gm_to_cbuf_align_v2) CALL(copy_gm_to_cbuf_multi_dn2nz) CALL(copy_gm_to_cbuf_multi_nd2nz)
CALL(copy_gm_to_cbuf_multi_nd2nz_b16) CALL(copy_gm_to_cbuf_multi_nd2nz_b32s) CALL(copy_gm_to_cbuf_multi_nd2nz_b8)
CALL(copy_gm_to_ubuf_align_v2) CALL(copy_matrix_cc_to_cbuf) CALL(copy_matrix_cc_to_gm) CALL(copy_matrix_cc_to_ub)
CALL(copy_ubuf_to_cbuf) CALL(copy_ubuf_to_gm_align_v2) CALL(copy_ubuf_to_ubuf) CALL(create_cbuf_matrix)
CALL(create_cbuf_matrix_bf16) CALL(dcci) CALL(dsb) CALL(ffts_cross_core_sync) CALL(img2colv2_cbuf_to_ca)
CALL(load_cbuf_to_ca) CALL(load_cbuf_to_ca_mx) CALL(load_cbuf_to_ca_s4) CALL(load_cbuf_to_cb) CALL(load_cbuf_to_cb_mx)
CALL(load_cbuf_to_cb_s4) CALL(load_filter_indices) CALL(mad) CALL(mad_mx) CALL(mem_bar) CALL(pand) CALL(pdintlv_b8)
CALL(pge_b8) CALL(pintlv_b16) CALL(pintlv_b32) CALL(pintlv_b8) CALL(pipe_barrier) CALL(plds) CALL(plt_b16) CALL(plt_b32)
CALL(plt_b8) CALL(pnot) CALL(por) CALL(ppack) CALL(psel) CALL(pset_b16) CALL(pset_b32) CALL(pset_b8) CALL(psts)
CALL(punpack) CALL(pxor) CALL(set_atomic_add) CALL(set_atomic_bf16) CALL(set_atomic_f16) CALL(set_atomic_f32)
CALL(set_atomic_none) CALL(set_atomic_s16) CALL(set_atomic_s32) CALL(set_atomic_s8) CALL(set_channel_para)
CALL(set_ctrl) CALL(set_flag) CALL(set_fmatrix) CALL(set_fmatrix_b) CALL(set_fpc) CALL(set_intra_block)
CALL(set_l0_set_value_h) CALL(set_l0_set_value_ui) CALL(set_l1_2d) CALL(set_l3d_rpt) CALL(set_l3d_rpt_b)
CALL(set_loop1_stride_outtol1) CALL(set_loop1_stride_outtoub) CALL(set_loop1_stride_ubtoout)
CALL(set_loop2_stride_outtol1) CALL(set_loop2_stride_outtoub) CALL(set_loop2_stride_ubtoout) CALL(set_loop3_para)
CALL(set_loop_size_outtol1) CALL(set_loop_size_outtoub) CALL(set_loop_size_ubtoout) CALL(set_mov_pad_val)
CALL(set_mte2_nz_para) CALL(set_pad_val_outtol1) CALL(set_pad_val_outtoub) CALL(set_padding) CALL(set_padding_b)
CALL(set_quant_pre) CALL(set_vector_mask) CALL(sprclr) CALL(sprsts) CALL(trap) CALL(vabs) CALL(vadd) CALL(vaddc)
CALL(vaddcs) CALL(vadds) CALL(vand) CALL(vaxpy) CALL(vbitsort) CALL(vbr) CALL(vcadd) CALL(vcgmax) CALL(vci) CALL(vcmax)
CALL(vcmin) CALL(vcmp_eq) CALL(vcmp_ge) CALL(vcmp_gt) CALL(vcmp_le) CALL(vcmp_lt) CALL(vcmp_ne) CALL(vcmps_eq)
CALL(vcmps_ge) CALL(vcmps_gt) CALL(vcmps_le) CALL(vcmps_lt) CALL(vcmps_ne) CALL(vcpadd) CALL(vcvt) CALL(vdintlv)
CALL(vdiv) CALL(vdup) CALL(vexp) CALL(vexpdif) CALL(vgather2) CALL(vgather2_bc) CALL(vgatherb) CALL(vintlv) CALL(vldas)
CALL(vlds) CALL(vldus) CALL(vln) CALL(vlrelu) CALL(vmadd) CALL(vmax) CALL(vmaxs) CALL(vmin) CALL(vmins) CALL(vmod)
CALL(vmov) CALL(vmrgsort4) CALL(vmul) CALL(vmula) CALL(vmull) CALL(vmuls) CALL(vneg) CALL(vnot) CALL(vor) CALL(vpack)
CALL(vprelu) CALL(vrelu) CALL(vscatter) CALL(vsel) CALL(vselr) CALL(vshl) CALL(vshls) CALL(vshr) CALL(vshrs) CALL(vsqrt)
CALL(vsqz) CALL(vsstb) CALL(vstar) CALL(vstas) CALL(vsts) CALL(vstur) CALL(vstus) CALL(vsub) CALL(vsubc) CALL(vsubcs)
CALL(vtrc) CALL(vxor) CALL(wait_flag) CALL(wait_flag_dev) CALL(wait_intra_block)
#undef CALL

// A mode of an intrinsic. Each has a type of its own, since PTO-ISA chooses templates by it.
#define MODE(name)                                         \
  struct name##_type {                                     \
    constexpr operator int() const { return __COUNTER__; } \
  };                                                       \
  constexpr name##_type name;
MODE(BLK) MODE(BRC_B16) MODE(BRC_B32) MODE(BRC_B8) MODE(Bin_N0) MODE(Bin_N1) MODE(DEC_ORDER) MODE(DINTLV_B16)
MODE(DINTLV_B32) MODE(DINTLV_B8) MODE(E2B_B16) MODE(E2B_B32) MODE(HIGHER) MODE(INC_ORDER) MODE(INTLV_B32) MODE(LOWER)
MODE(MODE_MERGING) MODE(MODE_STORED) MODE(MODE_ZEROING) MODE(NORM) MODE(NORM_B16) MODE(NORM_B32) MODE(NORM_B8)
MODE(ONEPT_B32) MODE(PART_EVEN) MODE(PART_ODD) MODE(PART_P0) MODE(PART_P1) MODE(PART_P2) MODE(PART_P3) MODE(PAT_ALL)
MODE(PAT_ALLF) MODE(PAT_H) MODE(PAT_VL1) MODE(PAT_VL16) MODE(PAT_VL32) MODE(PAT_VL8) MODE(PK) MODE(PK4_B32) MODE(PK_B16)
MODE(PK_B32) MODE(PK_B64) MODE(POST_UPDATE) MODE(POS_LOWEST) MODE(ROUND_A) MODE(ROUND_C) MODE(ROUND_F) MODE(ROUND_O)
MODE(ROUND_PART) MODE(ROUND_R) MODE(ROUND_SAT) MODE(ROUND_SAT_PART) MODE(ROUND_Z) MODE(RS_DISABLE) MODE(RS_ENABLE)
MODE(SPR_AR) MODE(UNPK4_B8) MODE(UNPK_B16) MODE(UNPK_B32) MODE(UNPK_B8) MODE(US) MODE(VLD_VST) MODE(VST_VLD)
MODE(VST_VST)
#undef MODE

enum class DistVST {};
enum class Dist { DIST_NORM, DIST_US };
enum class Spr { SPR_AR };
enum class atomic_type_t { ATOMIC_NONE };

namespace __cce_simd {
using RoundAType = ROUND_A_type;
using RoundCType = ROUND_C_type;
using RoundFType = ROUND_F_type;
using RoundRType = ROUND_R_type;
using RoundZType = ROUND_Z_type;
struct RoundOType {};
}  // namespace __cce_simd

// PTO-ISA negates a BF16 scalar, and passes -1 for one. Our BF16 is an enum, which can do neither.
bfloat16_t operator-(bfloat16_t value);
namespace pto {
template <typename To, typename From>
std::enable_if_t<std::is_same_v<typename To::DType, bfloat16_t>> TMULS_IMPL(To &to, From &from, int scalar);
}

// One of the headers that `library.h` keeps out would declare this.
namespace pto {
enum class GatherExec : uint8_t { Scalar, Simt };
}

#include "library.h"
