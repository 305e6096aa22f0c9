// The A2/A3 compiler intrinsics that our instructions reach, with their arguments in the documented order.
//
// A block is 32 bytes. A vector intrinsic runs in repeats of 8 blocks; the mask picks the elements of each repeat,
// or in count mode says how many there are in all. Strides and gaps count blocks unless their name says otherwise.
#pragma once

#include "arguments.h"

namespace pypto_model {

// Families of intrinsics that differ only in their function.

struct Binary {
  Function function;
  void operator()(Pointer to, Pointer a, Pointer b, Field repeats, Field to_block, Field a_block, Field b_block,
                  Field to_repeat, Field a_repeat, Field b_repeat) const;
};

struct WithScalar {
  Function function;
  void operator()(Pointer to, Pointer a, Scalar b, Field repeats, Field to_block, Field a_block, Field to_repeat,
                  Field a_repeat, bool rounds = false) const;
};

struct Unary {
  Function function;
  void operator()(Pointer to, Pointer from, Field repeats, Field to_block, Field from_block, Field to_repeat,
                  Field from_repeat) const;
};

struct Conversion {
  Rounding rounding;
  void operator()(Pointer to, Pointer from, Field repeats, Field to_block, Field from_block, Field to_repeat,
                  Field from_repeat) const;
};

// One result for each repeat. `to_step` counts results.
struct RepeatReduction {
  Function function;
  void operator()(Pointer to, Pointer from, Field repeats, Field to_step, Field from_block, Field from_repeat,
                  Field order) const;
};

// One result for each block. `to_step` counts groups of 8 results.
struct BlockReduction {
  Function function;
  void operator()(Pointer to, Pointer from, Field repeats, Field to_step, Field from_block, Field from_repeat) const;
};

// One bit for each element, into memory or, without `to`, into the comparison register.
struct Compare {
  Comparison comparison;
  void operator()(Pointer to, Pointer a, Pointer b, Field repeats, Field, Field a_block, Field b_block, Field,
                  Field a_repeat, Field b_repeat) const;
  void operator()(Pointer to, Pointer a, Scalar b, Field repeats, Field, Field a_block, Field, Field a_repeat) const;
  void operator()(Pointer a, Pointer b, Field repeats, Field, Field a_block, Field b_block, Field, Field, Field) const;
};

// Transposes 16 blocks, whose addresses are in two pairs of address registers.
struct Transpose {
  int element_bytes;
  void operator()(ub_addr8_t to, ub_addr8_t from, Field repeats, Field to_repeat, Field from_repeat,
                  bool to_high_half = false, bool from_high_half = false) const;
};

// Rows of any length between global memory and Vec, where each starts on a block. Global gaps count bytes.
struct LoadRows {
  int element_bytes;
  void operator()(Pointer to, Pointer from, Field, Field rows, Field row_bytes, Field left_padding,
                  Field right_padding, Field from_gap, Field to_gap) const;
};

struct StoreRows {
  void operator()(Pointer to, Pointer from, Field, Field rows, Field row_bytes, Field, Field, Field from_gap,
                  Field to_gap) const;
};

// Rows of global memory into Mat, as columns of blocks. Pitches count elements.
struct LoadMatrix {
  void operator()(Pointer to, Pointer from, Field, Field matrices, Field rows, Field cols, Field from_matrix_pitch,
                  Field from_pitch, Field to_column_stride, Field to_row_stride, Field to_matrix_pitch) const;
};

enum class Space { VEC, MAT, LEFT, RIGHT, ACC };

// Fractals of 512 bytes from Mat to Left or Right. Indices, strides and gaps count fractals.
struct MoveFractals {
  Space space;
  void operator()(Pointer to, Pointer from, Field first, Field repeats, Field from_stride, Field to_gap, Field,
                  bool transposes, Field) const;
};

// The same for squares of 32 by 32 bytes, each of two fractals, which it transposes.
struct TransposeSquares {
  Space space;
  void operator()(Pointer to, Pointer from, Field first, Field repeats, Field from_stride, Field to_gap, bool,
                  Field to_fractal_gap) const;
};

// A convolution's unfolding. With a 1 by 1 filter, the only one here, it cuts a part out of a matrix.
struct Unfold {
  Space space;
  void operator()(Pointer to, Pointer from, Field cols, Field rows, Field first_col, Field first_row, Field stride_w,
                  Field stride_h, Field filter_w, Field filter_h, Field, Field, bool, bool, bool transposes,
                  bool uses_second_shape, Field channels) const;
};

}  // namespace pypto_model

// The intrinsics are global names.
#define PYPTO_FAMILY(family) inline constexpr pypto_model::family
#define PYPTO_FUNCTION(name) {pypto_model::Function::name}
#define PYPTO_COMPARISON(name) \
  PYPTO_FAMILY(Compare) vcmp_##name = vcmpv_##name, vcmpvs_##name = vcmpv_##name;
#define PYPTO_CONVERSIONS(types)                                                                                 \
  PYPTO_FAMILY(Conversion) vconv_##types{pypto_model::Rounding::EVEN}, vconv_##types##r = vconv_##types,         \
      vconv_##types##a{pypto_model::Rounding::AWAY}, vconv_##types##f{pypto_model::Rounding::FLOOR},             \
      vconv_##types##c{pypto_model::Rounding::CEIL}, vconv_##types##z{pypto_model::Rounding::ZERO};

PYPTO_FAMILY(Binary) vadd PYPTO_FUNCTION(ADD), vsub PYPTO_FUNCTION(SUB), vmul PYPTO_FUNCTION(MUL),
    vdiv PYPTO_FUNCTION(DIV), vmax PYPTO_FUNCTION(MAX), vmin PYPTO_FUNCTION(MIN), vand PYPTO_FUNCTION(AND),
    vor PYPTO_FUNCTION(OR);
PYPTO_FAMILY(WithScalar) vadds PYPTO_FUNCTION(ADD), vmuls PYPTO_FUNCTION(MUL), vmaxs PYPTO_FUNCTION(MAX),
    vmins PYPTO_FUNCTION(MIN), vshl PYPTO_FUNCTION(SHL), vshr PYPTO_FUNCTION(SHR);
PYPTO_FAMILY(Unary) vabs PYPTO_FUNCTION(ABS), vexp PYPTO_FUNCTION(EXP), vln PYPTO_FUNCTION(LOG),
    vsqrt PYPTO_FUNCTION(SQRT), vnot PYPTO_FUNCTION(NOT);
PYPTO_FAMILY(RepeatReduction) vcadd PYPTO_FUNCTION(ADD), vcmax PYPTO_FUNCTION(MAX), vcmin PYPTO_FUNCTION(MIN);
PYPTO_FAMILY(BlockReduction) vcgadd PYPTO_FUNCTION(ADD), vcgmax PYPTO_FUNCTION(MAX), vcgmin PYPTO_FUNCTION(MIN);

PYPTO_FAMILY(Compare) vcmpv_eq{pypto_model::Comparison::EQ}, vcmpv_lt{pypto_model::Comparison::LT},
    vcmpv_le{pypto_model::Comparison::LE}, vcmpv_gt{pypto_model::Comparison::GT}, vcmpv_ge{pypto_model::Comparison::GE};
PYPTO_COMPARISON(eq) PYPTO_COMPARISON(lt) PYPTO_COMPARISON(le) PYPTO_COMPARISON(gt) PYPTO_COMPARISON(ge)

PYPTO_CONVERSIONS(f322f32) PYPTO_CONVERSIONS(f322f16) PYPTO_CONVERSIONS(f322bf16) PYPTO_CONVERSIONS(f322s64)
PYPTO_CONVERSIONS(f322s32) PYPTO_CONVERSIONS(f322s16) PYPTO_CONVERSIONS(f162f32) PYPTO_CONVERSIONS(f162s32)
PYPTO_CONVERSIONS(f162s16) PYPTO_CONVERSIONS(f162s8) PYPTO_CONVERSIONS(f162u8) PYPTO_CONVERSIONS(bf162f32)
PYPTO_CONVERSIONS(bf162s32) PYPTO_CONVERSIONS(s82f16) PYPTO_CONVERSIONS(u82f16) PYPTO_CONVERSIONS(s162f16)
PYPTO_CONVERSIONS(s162f32) PYPTO_CONVERSIONS(s322f32) PYPTO_CONVERSIONS(s322s16) PYPTO_CONVERSIONS(s322s64)
PYPTO_CONVERSIONS(s642f32) PYPTO_CONVERSIONS(s642s32)
PYPTO_FAMILY(Conversion) vconv_f322f16o{pypto_model::Rounding::ODD}, vconv_deq{pypto_model::Rounding::EVEN};

PYPTO_FAMILY(Transpose) scatter_vnchwconv_b8{1}, scatter_vnchwconv_b16{2}, scatter_vnchwconv_b32{4};
PYPTO_FAMILY(LoadRows) copy_gm_to_ubuf_align_b8{1}, copy_gm_to_ubuf_align_b16{2}, copy_gm_to_ubuf_align_b32{4};
PYPTO_FAMILY(StoreRows) copy_ubuf_to_gm_align_b8, copy_ubuf_to_gm_align_b16, copy_ubuf_to_gm_align_b32;
PYPTO_FAMILY(LoadMatrix) copy_gm_to_cbuf_multi_nd2nz_b8, copy_gm_to_cbuf_multi_nd2nz_b16,
    copy_gm_to_cbuf_multi_nd2nz_b32s;
PYPTO_FAMILY(MoveFractals) load_cbuf_to_ca{pypto_model::Space::LEFT}, load_cbuf_to_cb{pypto_model::Space::RIGHT};
PYPTO_FAMILY(TransposeSquares) load_cbuf_to_ca_transpose{pypto_model::Space::LEFT},
    load_cbuf_to_cb_transpose{pypto_model::Space::RIGHT};
PYPTO_FAMILY(Unfold) img2colv2_cbuf_to_ca{pypto_model::Space::LEFT}, img2colv2_cbuf_to_cb{pypto_model::Space::RIGHT};

namespace pypto_model::intrinsics {

// The vector unit: vector.cpp and rearranging.cpp.
void vector_dup(Pointer to, Scalar value, Field repeats, Field to_block, Field, Field to_repeat, Field);
void vcopy(Pointer to, Pointer from, Field repeats, Field to_block, Field from_block, Field to_repeat,
           Field from_repeat);
void vsel(Pointer to, Pointer a, Pointer b, Field repeats, Field to_block, Field a_block, Field b_block,
          Field to_repeat, Field a_repeat, Field b_repeat, Field mode);
void set_cmpmask(Pointer from);
void vbrcb(Pointer to, Pointer from, Field to_block, Field to_repeat, Field repeats);
void vgather(Pointer to, Pointer byte_offsets, Field table, Field to_repeat, Field repeats);
void vreducev2(Pointer to, Pointer from, Pointer, Field repeats, Field from_block, Field pattern, Field from_repeat,
               Field);
void vbitsort(Pointer to, Pointer values, Pointer indices, Field repeats);
void merge_four(Pointer to, const uint64_t *lists, uint64_t lengths, uint64_t config);
template <typename T> void vmrgsort4(Pointer to, T *const *lists, uint64_t lengths, uint64_t config) {
  const uint64_t addresses[] = {uint64_t(lists[0]), config >> 9 & 1 ? uint64_t(lists[1]) : 0,
                                config >> 10 & 1 ? uint64_t(lists[2]) : 0, config >> 11 & 1 ? uint64_t(lists[3]) : 0};
  merge_four(to, addresses, lengths, config);
}
void copy_ubuf_to_ubuf(Pointer to, Pointer from, Field, Field rows, Field row_blocks, Field from_gap, Field to_gap);

// The cube: cube.cpp.
void create_cbuf_matrix(Pointer to, uint64_t config, Scalar value);
void mad(Pointer acc, Pointer left, Pointer right, Field m, Field k, Field n, Field, bool aligns_k, bool adds_bias,
         bool starts_from_zero);
void copy_matrix_cc_to_gm(Pointer to, Pointer from, uint64_t shape, uint64_t config);
void copy_matrix_cc_to_cbuf(Pointer to, Pointer from, Field, Field cols, Field rows, Field to_stride,
                            Field from_stride, Field, Field, Field relu, bool splits_channels, bool);

// Registers: registers.cpp.
void set_mask_norm();
void set_mask_count();
void set_vector_mask(uint64_t high, uint64_t low);
uint64_t get_ctrl();
void set_ctrl(uint64_t value);
void set_mov_pad_val(uint64_t value);
void set_fmatrix(uint64_t shape);
void set_fmatrix_b(uint64_t shape);
void set_va_reg_sb(ub_addr8_t which, const uint64_t *addresses);
void set_deqscale(Scalar scale);
void set_nd_para(uint64_t config);
void set_atomic_none();
void set_atomic_add();
// The model adds in the type of the target.
inline constexpr auto set_atomic_f32 = set_atomic_add, set_atomic_f16 = set_atomic_add,
                      set_atomic_bf16 = set_atomic_add, set_atomic_s32 = set_atomic_add,
                      set_atomic_s16 = set_atomic_add, set_atomic_s8 = set_atomic_add;

// Between pipes: pipes.cpp.
void set_flag(pipe_t source, pipe_t target, event_t event);
void wait_flag(pipe_t source, pipe_t target, event_t event);
void pipe_barrier(pipe_t pipe);

// Between cores: tasks.cpp.
void ffts_cross_core_sync(pipe_t pipe, uint64_t message);
void wait_flag_dev(uint64_t semaphore);
uint32_t ld_dev(Pointer place, int);
void add_atomically(int32_t value, Pointer place);
template <typename T> void st_atomic(T value, Pointer place) { add_atomically(value, place); }
[[noreturn]] void trap();

// The model has no caches.
inline void dcci(Pointer, uint64_t, uint64_t = 0) {}
inline void dsb(mem_dsb_t) {}

}  // namespace pypto_model::intrinsics

using namespace pypto_model::intrinsics;

namespace pypto_model {

// What a run adds to a kernel's C++.

// The instruction with this number starts.
void mark(int number);
// The scalar unit is about to read or write these elements of Vec, which it does without an intrinsic.
void scalar_access(bool writes, int64_t address, int element_bytes, int64_t rows, int64_t cols, int64_t first,
                   int64_t row_step, int64_t col_step);
// One of PTO-ISA's own assertions has failed.
[[noreturn]] void refuted(const char *message);

}  // namespace pypto_model
