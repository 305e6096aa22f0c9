// Scalars are 64-bit integers or floats. An element is widened when it is read, and narrowed when it is written.

PYPTO_INLINE float whole_part(float x) { return x > -0x1p23f && x < 0x1p23f ? float(int32_t(x)) : x; }

template <typename To, typename From> PYPTO_INLINE To from_bits(From bits) {
  union Both {
    AICORE Both() {}
    From from;
    To to;
  } both;
  both.from = bits;
  return both.to;
}

PYPTO_INLINE float magnitude(float x) { return from_bits<float>(from_bits<uint32_t>(x) & 0x7FFFFFFF); }

// fmod, by long division. Each subtraction is exact.
PYPTO_INLINE float float_rest(float a, float b) {
  float rest = magnitude(a);
  const float divisor = magnitude(b);
  if (!(rest < __builtin_inff() && divisor > 0)) return __builtin_nanf("");
  while (rest >= divisor) {
    float multiple = divisor;
    while (multiple * 2 <= rest) multiple *= 2;
    rest -= multiple;
  }
  return from_bits<float>(from_bits<uint32_t>(rest) | (from_bits<uint32_t>(a) & 0x80000000));
}

// The nearest 8-bit float, which the scalar unit has no type for. Adding a large number rounds away the low bits.
template <int FractionBits> PYPTO_INLINE float nearest_float8(float x) {
  constexpr bool has_infinity = FractionBits == 2;
  constexpr float least_normal = has_infinity ? 0x1p-14f : 0x1p-6f, largest = has_infinity ? 57344 : 448;
  float size = magnitude(x);
  if (size < 2 * largest) {
    const uint32_t exponent = from_bits<uint32_t>(size < least_normal ? least_normal : size) & 0x7F800000;
    const float large = from_bits<float>(exponent + ((23 - FractionBits) << 23));
    size = (size + large) - large;
  }
  if (size > largest) size = has_infinity ? __builtin_inff() : __builtin_nanf("");
  return from_bits<float>(from_bits<uint32_t>(size) | (from_bits<uint32_t>(x) & 0x80000000));
}

// NaN gives 0. The value saturates at 32 or 64 bits, and a narrower type keeps the low bits.
// The device's compiler converts floats only to and from signed integers.
template <typename T> PYPTO_INLINE int64_t truncated(float x) {
  constexpr int digits = (sizeof(T) == 8 ? 64 : 32) - (sizeof(T) < 4 || T(-1) < 0);
  constexpr int64_t top = int64_t(~uint64_t(0) >> (64 - digits)), bottom = digits % 32 ? -top - 1 : 0;
  constexpr float end = digits == 31 ? 0x1p31f : digits == 32 ? 0x1p32f : digits == 63 ? 0x1p63f : 0x1p64f;
  if (x != x) return 0;
  return T(x >= end ? top : x <= float(bottom) ? bottom : int64_t(x >= 0x1p63f ? x - 0x1p64f : x));
}

template <typename T> PYPTO_INLINE auto widen(T x) {
  if constexpr (std::is_same_v<T, bfloat16_t>) return from_bits<float>(uint32_t(from_bits<uint16_t>(x)) << 16);
  else if constexpr (std::is_integral_v<T>) return int64_t(x);
  else return float(x);
}

template <typename T, typename Wide> PYPTO_INLINE T narrow(Wide x) {
  if constexpr (std::is_same_v<T, bfloat16_t>) {
    const uint32_t bits = from_bits<uint32_t>(float(x));
    return from_bits<T>(uint16_t(x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16));
  } else if constexpr (std::is_unsigned_v<T> && std::is_floating_point_v<Wide>) {
    return T(truncated<T>(x));
  } else {
    return T(x);
  }
}

// A core cannot print, so only the simulator gives the message.
template <typename Text> PYPTO_INLINE void require(bool holds, [[maybe_unused]] Text message) {
  if (holds) return;
#ifdef __CPU_SIM
  std::fprintf(stderr, "%s\n", message);
  std::abort();
#else
  trap();
#endif
}

template <typename T> PYPTO_INLINE __gm__ T *data(__gm__ ChipTensor *tensor, int64_t element_bytes) {
  return reinterpret_cast<__gm__ T *>(tensor->buffer.addr + tensor->start_offset * element_bytes);
}

// The scalar unit reaches global memory through a cache that the transfer pipes and other cores do not see.
template <typename T> PYPTO_INLINE auto read_fresh(__gm__ T *place) {
  dcci(place, cache_line_t::SINGLE_CACHE_LINE);
  return widen<T>(*place);
}

template <typename T, typename Wide> PYPTO_INLINE void write(__gm__ T *place, Wide value) {
  dcci(place, cache_line_t::SINGLE_CACHE_LINE);
  *place = narrow<T>(value);
  dcci(place, cache_line_t::SINGLE_CACHE_LINE, dcci_dst_t::CACHELINE_OUT);
  dsb(DSB_DDR);
}
