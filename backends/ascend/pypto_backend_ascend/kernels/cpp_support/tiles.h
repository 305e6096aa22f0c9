// Tile types take the element, the rows and columns in memory, and the valid ones. -1 leaves those to the run.

template <typename T, int R, int C, int VR = R, int VC = C, PadValue Pad = PadValue::Null>
using Vec = Tile<TileType::Vec, T, R, C, BLayout::RowMajor, VR, VC, SLayout::NoneBox, 512, Pad>;
template <typename T, int R, int C, int VR = R, int VC = C>
using Column = Tile<TileType::Vec, T, R, C, BLayout::ColMajor, VR, VC>;
template <typename T, int R, int C, int VR = R, int VC = C>
using Mat = Tile<TileType::Mat, T, R, C, BLayout::ColMajor, VR, VC, SLayout::RowMajor>;
template <typename T, int R, int C, int VR = R, int VC = C>
using MatT = Tile<TileType::Mat, T, R, C, BLayout::RowMajor, VR, VC, SLayout::ColMajor>;

// A product reads its operands as if they had no more than their valid depth, which is the compact layout.
template <typename T, int R, int C, int VR = R, int VC = C>
using Left = std::conditional_t<VC == C, TileLeft<T, R, C, VR, VC>, TileLeftCompact<T, R, C, VR, VC>>;
template <typename T, int R, int C, int VR = R, int VC = C>
using Right = std::conditional_t<VR == R, TileRight<T, R, C, VR, VC>, TileRightCompact<T, R, C, VR, VC>>;
template <typename T, int R, int C, int VR = R, int VC = C> using Acc = TileAcc<T, R, C, VR, VC>;

template <typename T, typename... Valid> PYPTO_INLINE T at(uint64_t address, Valid... valid) {
  T tile{unsigned(valid)...};
  TASSIGN(tile, address);
#ifdef PTO_NPU_ARCH_A2A3
  // A transposed FP32 operand is extracted 16 columns at a time, and the product has to read it that way.
  if constexpr (T::Loc == TileType::Left && T::Compact == CompactMode::Normal) tile.SetKAligned(true);
#endif
  return tile;
}

template <typename T> using Rows = GlobalTensor<T, Shape<1, 1, 1, -1, -1>, Stride<1, 1, 1, -1, 1>>;

template <typename T, typename TileT> PYPTO_INLINE Rows<T> rows_like(TileT &tile, __gm__ T *first, int64_t pitch) {
  const int64_t rows = tile.GetValidRow(), cols = tile.GetValidCol();
  return Rows<T>(first, typename Rows<T>::Shape(rows, cols), typename Rows<T>::Stride(rows == 1 ? cols : pitch));
}

template <typename TileT, typename T> PYPTO_INLINE void load(TileT &tile, __gm__ T *first, int64_t pitch) {
#if defined(PTO_NPU_ARCH_A2A3) && !defined(__CPU_SIM)
  if constexpr (TileT::Loc == TileType::Mat) {
    // The instruction holds the pitch in 16 bits, so rows that lie further apart come one by one.
    if (pitch > 65535) {
      using Row = Mat<T, TileT::Rows, TileT::Cols, -1, -1>;
      for (int64_t n = 0; n < tile.GetValidRow(); n++) {
        auto row = at<Row>(reinterpret_cast<uint64_t>(tile.data()) + n * 32, 1, tile.GetValidCol());
        auto source = rows_like<T>(row, first + n * pitch, pitch);
        TLOAD(row, source);
      }
      return;
    }
  }
#endif
  auto rows = rows_like<T>(tile, first, pitch);
  TLOAD(tile, rows);
}

template <AtomicType Atomic = AtomicType::AtomicNone, typename T, typename TileT>
PYPTO_INLINE void store(__gm__ T *first, int64_t pitch, TileT &tile) {
  auto rows = rows_like<T>(tile, first, pitch);
  TSTORE<TileT, Rows<T>, Atomic>(rows, tile);
}

// Store as many rows as are valid of a tile in Acc, from the row `top` on. A row of a fractal takes 64 bytes.
template <AtomicType Atomic = AtomicType::AtomicNone, typename T, typename TileT>
PYPTO_INLINE void store(__gm__ T *first, int64_t pitch, TileT &tile, int64_t top) {
  using Part = Acc<typename TileT::DType, TileT::Rows, TileT::Cols, -1, -1>;
  auto part = at<Part>(reinterpret_cast<uint64_t>(tile.data()) + top * 64, tile.GetValidRow(), tile.GetValidCol());
  store<Atomic>(first, pitch, part);
}

// Load some rows into a part of the Mat tile at `address`, and leave the rest of it alone.
template <typename TileT, typename T>
PYPTO_INLINE void load_into(uint64_t address, __gm__ T *first, int64_t pitch, int64_t row, int64_t col, int64_t rows,
                            int64_t cols) {
  if (rows <= 0 || cols <= 0) return;
#ifdef __CPU_SIM
  // The simulator's TLOAD clears the whole tile first, which the chip's does not.
  auto tile = at<TileT>(address);
  for (int64_t r = 0; r < rows; r++) {
    for (int64_t c = 0; c < cols; c++) tile.SetElement(row + r, col + c, first[r * pitch + c]);
  }
#else
  auto part = at<Mat<T, TileT::Rows, TileT::Cols, -1, -1>>(address + col * sizeof(T) * TileT::Rows + row * 32, rows, cols);
  load(part, first, pitch);
#endif
}

// The chip needs scratch to keep the low bits of a result. The simulator needs none, and lacks that overload.
template <typename To, typename From, typename Scratch>
PYPTO_INLINE void convert_with_scratch(To &to, From &from, [[maybe_unused]] Scratch &scratch, RoundMode mode) {
#ifdef __CPU_SIM
  TCVT(to, from, mode);
#else
  TCVT(to, from, scratch, mode);
#endif
}

// Unasked, A5 saturates most narrowing conversions, where a float has to become infinite and an integer to wrap.
template <typename To, typename From> PYPTO_INLINE void convert_unsaturated(To &to, From &from, RoundMode mode) {
#if defined(PTO_NPU_ARCH_A5) && !defined(__CPU_SIM)
  TCVT(to, from, mode, SaturationMode::OFF);
#else
  TCVT(to, from, mode);
#endif
}

// The simulator's TSORT32 gives a 16-bit record two elements and not four, so there each block is sorted alone.
template <typename To, typename From, typename Indices>
PYPTO_INLINE void sort_halves(To &to, From &from, Indices &indices) {
#ifdef __CPU_SIM
  for (int col = 0; col < from.GetValidCol(); col += 32) {
    const int left = from.GetValidCol() - col;
    TSort32<typename From::DType, To, From, Indices>(to.data() + 4 * col, from.data() + col, indices.data() + col,
                                                     from.GetValidRow(), left < 32 ? left : 32);
  }
#else
  TSORT32(to, from, indices);
#endif
}

// The scalar unit's copy, for layouts that no vector instruction takes.
template <typename To, typename From>
PYPTO_INLINE void copy_elements(To &to, From &from, int64_t rows, int64_t cols, int64_t to_first, int64_t to_row,
                                int64_t to_col, int64_t from_first, int64_t from_row, int64_t from_col) {
  for (int64_t r = 0; r < rows; r++) {
    for (int64_t c = 0; c < cols; c++) {
      to.SetValue(to_first + r * to_row + c * to_col, from.GetValue(from_first + r * from_row + c * from_col));
    }
  }
}
