// PyPTO's scalars and arrays in orchestration. Integers wrap at 64 bits, and floats of every width are held as FP32.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <string>
#include <vector>

#include "pto_orchestration_api.h"

namespace pypto {

using Numbers = std::initializer_list<int64_t>;

// A check that can fail. The runtime hands this number to the host, where ascend.json gives the line and the cause.
enum Check : int32_t {};

template <typename Sequence> std::string listed(const Sequence &numbers) {
  std::string text;
  for (int64_t number : numbers) text += (text.empty() ? "" : ", ") + std::to_string(number);
  return "[" + text + "]";
}

// From here on the runtime ignores every call, and loops end.
inline void fail(Check check, const std::string &detail = "") {
  if (!rt_is_fatal()) rt_report_fatal(check, "pypto check %d: %s", check, detail.c_str());
}

inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

inline int64_t index_at(int64_t start, int64_t step, uint64_t trip) { return uint64_t(start) + trip * uint64_t(step); }

inline uint64_t trips(int64_t start, int64_t stop, int64_t step) {
  if (step > 0) return start < stop ? (uint64_t(stop) - uint64_t(start) - 1) / uint64_t(step) + 1 : 0;
  return step < 0 && start > stop ? (uint64_t(start) - uint64_t(stop) - 1) / -uint64_t(step) + 1 : 0;
}

// The volatile keeps a compiler from fusing a product with an addition, which would round once instead of twice.
inline float rounded(float x) {
  volatile float kept = x;
  return kept;
}

template <typename Integer> Integer saturated(float x) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(x)) return 0;
  if (x >= std::ldexp(1.0f, Limits::digits)) return Limits::max();
  return x <= float(Limits::min()) ? Limits::min() : Integer(x);
}

// A 16-bit float format.
template <int Mantissa, int Bias> struct Narrow {
  static constexpr uint64_t kInfinity = 0x7FFF >> Mantissa << Mantissa;

  // Rounds once, to even. A long double holds every 64-bit integer on x86-64 and on Arm Linux.
  static uint64_t bits(long double x) {
    const uint64_t sign = std::signbit(x) ? 0x8000 : 0;
    if (std::isnan(x)) return kInfinity | 1 << (Mantissa - 1);
    if (std::isinf(x) || x == 0) return sign | (x == 0 ? 0 : kInfinity);
    const int exponent = std::max(std::ilogb(x), 1 - Bias);
    const uint64_t steps = uint64_t(std::rint(std::ldexp(std::fabs(x), Mantissa - exponent)));
    return sign | std::min((uint64_t(exponent + Bias - 1) << Mantissa) + steps, kInfinity);
  }

  static float value(uint64_t bits) {
    const int field = (bits & 0x7FFF) >> Mantissa, fraction = bits & ((1 << Mantissa) - 1);
    float size = std::ldexp(float(field ? fraction + (1 << Mantissa) : fraction), std::max(field, 1) - Bias - Mantissa);
    if ((bits & kInfinity) == kInfinity) size = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
  }
};
using FP16 = Narrow<10, 15>;
using BF16 = Narrow<7, 127>;

struct FP32 {
  static uint64_t bits(long double x) { return to_u64(float(x)); }
  static float value(uint64_t bits) { return from_u64<float>(bits); }
};

template <typename T> bool holds(const std::vector<T> &array, int64_t start, int64_t count, Check inside) {
  if (start >= 0 && count <= int64_t(array.size()) - start) return true;
  return fail(inside, "position [" + std::to_string(start) + "] of [" + std::to_string(array.size()) + "]"), false;
}

template <typename T> T element(const std::vector<T> &array, int64_t at, Check inside) {
  return holds(array, at, 1, inside) ? array[at] : T();
}

template <typename T>
std::vector<T> inserted(std::vector<T> array, const std::vector<T> &part, int64_t start, int64_t count, Check inside) {
  if (count > 0 && holds(array, start, count, inside)) std::copy_n(part.begin(), count, &array[start]);
  return array;
}

inline void show_number(int64_t number) { std::printf(" %lld", static_cast<long long>(number)); }
inline void show_number(float number) { std::printf(" %.9g", number); }

template <typename T> void show(const char *label, const std::vector<T> &numbers) {
  std::printf("%s:", label);
  for (T number : numbers) show_number(number);
  std::printf("\n");
  std::fflush(stdout);
}

}  // namespace pypto
