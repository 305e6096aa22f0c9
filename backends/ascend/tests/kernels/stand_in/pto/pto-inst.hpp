// A stand-in for PTO-ISA, for checking the syntax and types of generated kernels. It declares only what they use, and
// defines nothing. Each instruction takes exactly its operands, in the memory spaces that it works on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#define AICORE
#define __gm__

template <typename Bits, int Format> struct StoredFloat {
  StoredFloat() = default;
  explicit StoredFloat(float);
  explicit operator float() const;
  Bits bits;
};
using half = StoredFloat<uint16_t, 0>;
using bfloat16_t = StoredFloat<uint16_t, 1>;
using float8_e4m3_t = StoredFloat<uint8_t, 0>;
using float8_e5m2_t = StoredFloat<uint8_t, 1>;

// Each core has only its own pipes.
enum pipe_t {
  PIPE_S,
  PIPE_MTE2,
  PIPE_MTE3,
  PIPE_ALL,
#ifdef __DAV_CUBE__
  PIPE_M,
  PIPE_MTE1,
  PIPE_FIX,
#else
  PIPE_V,
#endif
};
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum mem_dsb_t { DSB_DDR };
enum class cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class dcci_dst_t { CACHELINE_OUT };

void set_flag(pipe_t, pipe_t, event_t);
void wait_flag(pipe_t, pipe_t, event_t);
void pipe_barrier(pipe_t);
void dcci(void *, cache_line_t);
void dcci(void *, cache_line_t, dcci_dst_t);
void dsb(mem_dsb_t);
void set_atomic_none(), set_mask_norm(), set_vector_mask(uint64_t, uint64_t);
void trap();
#ifdef PTO_NPU_ARCH_A2A3
void ffts_cross_core_sync(pipe_t, uint64_t);
void wait_flag_dev(uint64_t);
#else
void set_intra_block(pipe_t, uint64_t);
void wait_intra_block(pipe_t, uint64_t);
#endif

namespace pto {

enum class TileType { Vec, Mat, Left, Right, Acc };
enum class BLayout { RowMajor, ColMajor };
enum class SLayout { NoneBox, RowMajor, ColMajor };
enum class PadValue { Null, Zero, Max, Min };
enum class CompactMode { Null, Normal };
enum class AtomicType { AtomicNone, AtomicAdd };
enum class CmpMode { EQ, NE, LT, LE, GT, GE };
enum class MaskPattern { P0101, P1010, P0001, P0010, P0100, P1000 };
enum class RoundMode { CAST_NONE, CAST_RINT, CAST_ROUND, CAST_FLOOR, CAST_CEIL, CAST_TRUNC, CAST_ODD };
enum class SaturationMode { ON, OFF };
enum class DivAlgorithm { DEFAULT, HIGH_PRECISION };
enum class ExpAlgorithm { DEFAULT, HIGH_PRECISION };
enum class LogAlgorithm { DEFAULT, HIGH_PRECISION };
enum class SqrtAlgorithm { DEFAULT, HIGH_PRECISION };
struct MrgSortExecutedNumList {};

template <TileType Space, typename T, int R, int C, BLayout = BLayout::RowMajor, int VR = R, int VC = C,
          SLayout = SLayout::NoneBox, int = 512, PadValue = PadValue::Null, CompactMode Mode = CompactMode::Null>
struct Tile {
  static_assert(VR <= R && VC <= C);
  using DType = T;
  static constexpr TileType Loc = Space;
  static constexpr CompactMode Compact = Mode;
  static constexpr int Rows = R, Cols = C;
  Tile() requires(VR != -1);
  Tile(unsigned rows, unsigned cols) requires(VR == -1 && VC == -1);
  T *data();
  int GetValidRow() const;
  int GetValidCol() const;
  T GetValue(uint32_t) const requires(Space == TileType::Vec);
  void SetValue(uint32_t, T) requires(Space == TileType::Vec);
  void SetKAligned(bool);
};

#define FRACTAL_TILE(name, space, mode)                        \
  template <typename T, int R, int C, int VR = R, int VC = C>  \
  using name = Tile<TileType::space, T, R, C, BLayout::RowMajor, VR, VC, SLayout::RowMajor, 512, PadValue::Null, mode>;
FRACTAL_TILE(TileLeft, Left, CompactMode::Null)
FRACTAL_TILE(TileLeftCompact, Left, CompactMode::Normal)
FRACTAL_TILE(TileRight, Right, CompactMode::Null)
FRACTAL_TILE(TileRightCompact, Right, CompactMode::Normal)
FRACTAL_TILE(TileAcc, Acc, CompactMode::Null)

template <int...> struct Shape { Shape(int64_t rows, int64_t cols); };
template <int...> struct Stride { Stride(int64_t pitch); };
template <typename T, typename Extents, typename Steps> struct GlobalTensor {
  using DType = T;
  using Shape = Extents;
  using Stride = Steps;
  GlobalTensor(T *, Extents, Steps);
};

template <typename T, TileType... Spaces> concept In = ((T::Loc == Spaces) || ...);
template <typename T> concept InVec = In<T, TileType::Vec>;
template <typename T> concept Global = requires { typename T::Stride; };
template <typename T, typename Other> concept Typed = std::is_same_v<typename T::DType, typename Other::DType>;
template <typename T, typename Other> concept Like = InVec<T> && Typed<T, Other>;

#define UNARY(name, ...) template <__VA_OPT__(__VA_ARGS__,) InVec D, Like<D> A> void name(D &, A &);
#define BINARY(name, ...) template <__VA_OPT__(__VA_ARGS__,) InVec D, Like<D> A, Like<D> B> void name(D &, A &, B &);
#define WITH_SCALAR(name, ...) \
  template <__VA_OPT__(__VA_ARGS__,) InVec D, Like<D> A> void name(D &, A &, typename D::DType);
#define UNARY_WITH_SCRATCH(name) template <InVec D, InVec A, InVec S> void name(D &, A &, S &);
#define BINARY_WITH_SCRATCH(name) template <InVec D, Like<D> A, Like<D> B, InVec S> void name(D &, A &, B &, S &);
#define ARITHMETIC(fn, ...)                  \
  BINARY(T##fn, __VA_ARGS__)                 \
  WITH_SCALAR(T##fn##S, __VA_ARGS__)         \
  BINARY(TROWEXPAND##fn, __VA_ARGS__)        \
  BINARY(TCOLEXPAND##fn, __VA_ARGS__)
#define REDUCTION(fn) UNARY_WITH_SCRATCH(TROW##fn) UNARY(TCOL##fn)

ARITHMETIC(ADD) ARITHMETIC(SUB) ARITHMETIC(MUL) ARITHMETIC(MAX) ARITHMETIC(MIN)
ARITHMETIC(DIV, DivAlgorithm = DivAlgorithm::DEFAULT)
template <DivAlgorithm = DivAlgorithm::DEFAULT, InVec D, Like<D> A> void TDIVS(D &, typename D::DType, A &);
BINARY(TAND) BINARY(TOR) BINARY(TSHL) BINARY(TSHR) BINARY(TFMOD) WITH_SCALAR(TSHLS) WITH_SCALAR(TSHRS)
BINARY_WITH_SCRATCH(TXOR) BINARY_WITH_SCRATCH(TREM)
UNARY(TNEG) UNARY(TABS) UNARY(TNOT) UNARY(TMOV) UNARY(TROWEXPAND) UNARY(TCOLEXPAND) UNARY(TFILLPAD_INPLACE)
UNARY(TSQRT, SqrtAlgorithm = SqrtAlgorithm::DEFAULT)
UNARY(TEXP, ExpAlgorithm = ExpAlgorithm::DEFAULT)
UNARY(TLOG, LogAlgorithm = LogAlgorithm::DEFAULT)
REDUCTION(SUM) REDUCTION(PROD) REDUCTION(MAX) REDUCTION(MIN)
UNARY_WITH_SCRATCH(TROWARGMAX) UNARY_WITH_SCRATCH(TROWARGMIN)
UNARY_WITH_SCRATCH(TCOLARGMAX) UNARY_WITH_SCRATCH(TCOLARGMIN)
UNARY_WITH_SCRATCH(TTRANS)

template <InVec D, InVec A> void TCVT(D &, A &, RoundMode);
template <InVec D, InVec A> void TCVT(D &, A &, RoundMode, SaturationMode);
template <InVec D, InVec A, InVec S> void TCVT(D &, A &, S &, RoundMode);
template <InVec M, InVec A, Like<A> B> void TCMP(M &, A &, B &, CmpMode);
template <InVec D, InVec M, Like<D> A, Like<D> B, InVec S> void TSEL(D &, M &, A &, B &, S &);
template <InVec D, typename T, int Descending> void TCI(D &, T);
template <In<TileType::Vec, TileType::Mat> D> void TEXPANDS(D &, typename D::DType);
template <InVec D, Like<D> A, MaskPattern> void TGATHER(D &, A &);
template <InVec D, Like<D> A, InVec I, InVec S> void TGATHER(D &, A &, I &, S &);
template <InVec D, Like<D> A, InVec I> void TSORT32(D &, A &, I &);
template <InVec D, Like<D> A> void TMRGSORT(D &, A &, uint32_t);
template <InVec D, InVec S, InVec A, InVec B, bool> void TMRGSORT(D &, MrgSortExecutedNumList &, S &, A &, B &);
template <InVec D, InVec S, InVec A, InVec B, InVec C, bool>
void TMRGSORT(D &, MrgSortExecutedNumList &, S &, A &, B &, C &);
template <InVec D, InVec S, InVec A, InVec B, InVec C, InVec E, bool>
void TMRGSORT(D &, MrgSortExecutedNumList &, S &, A &, B &, C &, E &);

template <typename T> void TASSIGN(T &, uint64_t);
template <In<TileType::Vec, TileType::Mat> D, Global G> requires Typed<D, G> void TLOAD(D &, G &);
template <In<TileType::Vec, TileType::Acc> A, Global G, AtomicType> void TSTORE(G &, A &);
template <In<TileType::Left, TileType::Right> D, In<TileType::Mat> A> void TEXTRACT(D &, A &, uint16_t, uint16_t);
template <In<TileType::Mat> D, In<TileType::Acc> A> void TINSERT(D &, A &, uint16_t, uint16_t);
template <In<TileType::Acc> D, In<TileType::Left> A, In<TileType::Right> B> void TMATMUL(D &, A &, B &);
template <In<TileType::Acc> D, In<TileType::Left> A, In<TileType::Right> B> void TMATMUL_ACC(D &, D &, A &, B &);
void SYNCALL_SOFT_ATOMIC_BARRIER(int32_t *, int32_t);

namespace comm {
enum class NotifyOp { AtomicAdd, Set };
enum class WaitCmp { EQ, GE };
struct Signal {
  explicit Signal(int32_t *);
};
void TNOTIFY(Signal &, int32_t, NotifyOp);
void TWAIT(Signal &, int32_t, WaitCmp);
}  // namespace comm

}  // namespace pto
