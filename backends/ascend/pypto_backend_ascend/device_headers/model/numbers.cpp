#include "numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace pypto_model {
namespace {

template <typename To, typename From> To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

double from_half(Bits bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = fraction * 0x1p-24;
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  else if (exponent > 0) size = (1024 + fraction) * 0x1p-25 * (1 << exponent);
  return bits & 0x8000 ? -size : size;
}

// `value` has no more digits than a half.
Bits to_half(double value) {
  const Bits sign = std::signbit(value) ? 0x8000 : 0;
  const double size = std::fabs(value);
  if (std::isnan(value)) return 0x7E00;
  if (size > 65504) return sign | 0x7C00;
  if (size < 0x1p-14) return sign | Bits(size * 0x1p24);
  const Bits single = same_bits<uint32_t>(float(size));
  return sign | ((single >> 13) - ((127 - 15) << 10));
}

template <typename Real> Real whole(Real value, Rounding rounding) {
  switch (rounding) {
    case Rounding::EVEN: return std::rint(value);
    case Rounding::AWAY: return std::round(value);
    case Rounding::FLOOR: return std::floor(value);
    case Rounding::CEIL: return std::ceil(value);
    case Rounding::ZERO: return std::trunc(value);
    case Rounding::ODD: break;
  }
  const Real below = std::floor(value);
  return below == value || std::fmod(below, Real(2)) != 0 ? below : below + 1;
}

// As `ldexp` and `ilogb`, without a call into the library for each element.
double power_of_two(int exponent) { return same_bits<double>(Bits(exponent + 1023) << 52); }
int exponent_of(double value) { return int(same_bits<Bits>(value) >> 52 & 0x7FF) - 1023; }
int exponent_of(long double value) { return std::ilogb(value); }

template <typename Real> Bits rounded(Real value, Type type, Rounding rounding) {
  const bool is_half = type == Type{Kind::FLOAT, 2}, is_brain = type.kind == Kind::BRAIN_FLOAT;
  if (std::isfinite(value) && value != 0) {
    const int digits = is_brain ? 8 : is_half ? 11 : 24, least_exponent = is_half ? -14 : -126;
    const Real last_place = power_of_two(std::max(exponent_of(value), least_exponent) + 1 - digits);
    const Real greatest = is_half ? 65504 : is_brain ? 0x1.FEp127 : 0x1.FFFFFEp127;
    const bool stays_finite = rounding == Rounding::ZERO || rounding == Rounding::ODD ||
                              rounding == (value > 0 ? Rounding::FLOOR : Rounding::CEIL);
    value = whole(value / last_place, rounding) * last_place;
    if (std::fabs(value) > greatest) value = std::copysign(stays_finite ? greatest : Real(INFINITY), value);
  }
  if (is_half) return to_half(double(value));
  return same_bits<uint32_t>(float(value)) >> (is_brain ? 16 : 0);
}

Bits saturated(double value, Type type) {
  const bool is_signed = type.kind == Kind::SIGNED;
  const int digits = 8 * type.bytes - (is_signed ? 1 : 0);
  const double end = power_of_two(digits);
  if (value >= end) return ~Bits(0) >> (64 - digits);
  return Bits(int64_t(std::max(value, is_signed ? -end : 0)));
}

double on_reals(Function function, double a, double b) {
  switch (function) {
    case Function::ADD: return a + b;
    case Function::SUB: return a - b;
    case Function::MUL: return a * b;
    case Function::DIV: return a / b;
    case Function::MAX: return a > b || std::isnan(a) ? a : b;
    case Function::MIN: return a < b || std::isnan(a) ? a : b;
    case Function::ABS: return std::fabs(a);
    case Function::EXP: return std::exp(a);
    case Function::LOG: return std::log(a);
    case Function::SQRT: return std::sqrt(a);
    default: return NAN;
  }
}

Bits on_integers(Function function, int64_t a, int64_t b) {
  switch (function) {
    case Function::ADD: return Bits(a) + Bits(b);
    case Function::SUB: return Bits(a) - Bits(b);
    case Function::MUL: return Bits(a) * Bits(b);
    case Function::MAX: return std::max(a, b);
    case Function::MIN: return std::min(a, b);
    case Function::SHL: return Bits(a) << std::min<Bits>(b, 63);
    case Function::SHR: return a >> std::min<Bits>(b, 63);
    default: return ~Bits(0);
  }
}

}  // namespace

double real(Bits bits, Type type) {
  if (!type.is_float()) return double(integer(bits, type));
  if (type.kind == Kind::BRAIN_FLOAT) return same_bits<float>(uint32_t(bits << 16));
  if (type.bytes == 2) return from_half(bits);
  return type.bytes == 4 ? same_bits<float>(uint32_t(bits)) : same_bits<double>(bits);
}

[[gnu::flatten]] void reals(const uint8_t *from, Type type, uint64_t count, double *to) {
  with_known(type, [&](auto known) {
    for (uint64_t n = 0; n < count; n++) to[n] = real(load_bits(from + n * known().bytes, known().bytes), known());
  });
}

int64_t integer(Bits bits, Type type) {
  const int unused = 64 - 8 * type.bytes;
  return type.kind == Kind::SIGNED ? int64_t(bits << unused) >> unused : int64_t(bits << unused >> unused);
}

Bits nearest(double value, Type type) {
  return type.bytes == 4 ? same_bits<uint32_t>(float(value)) : rounded(value, type, Rounding::EVEN);
}

Bits converted(Bits bits, Type from, Type to, Rounding rounding, bool saturates) {
  if (!from.is_float()) {
    const int64_t value = integer(bits, from);
    if (to.is_float()) return from.bytes < 8 ? rounded<double>(value, to, rounding) : rounded<long double>(value, to, rounding);
    return saturates && to.bytes < from.bytes ? saturated(value, to) : Bits(value);
  }
  if (from.kind == Kind::BRAIN_FLOAT && to == Type{Kind::FLOAT, 4}) return bits << 16;
  const double value = real(bits, from);
  if (from == to) return nearest(whole(value, rounding), to);
  if (to.is_float()) return to.bytes > from.bytes ? nearest(value, to) : rounded(value, to, rounding);
  if (std::isnan(value)) return 0;
  return saturated(whole(value, rounding), saturates || to.bytes >= 4 ? to : Type{Kind::SIGNED, 4});
}

Bits computed(Function function, Type type, Bits a, Bits b) {
  if (function == Function::AND) return a & b;
  if (function == Function::OR) return a | b;
  if (function == Function::NOT) return ~a;
  if (type.is_float()) return nearest(on_reals(function, real(a, type), real(b, type)), type);
  return on_integers(function, integer(a, type), integer(b, type));
}

[[gnu::flatten]] void compute(Function function, Type type, int count, const Bits *a, const Bits *b, Bits *results) {
  with_known(type, [&](auto known) {
    for (int n = 0; n < count; n++) results[n] = computed(function, known(), a[n], b[n]);
  });
}

bool holds(Comparison comparison, Type type, Bits a, Bits b) {
  const double x = real(a, type), y = real(b, type);
  switch (comparison) {
    case Comparison::EQ: return x == y;
    case Comparison::LT: return x < y;
    case Comparison::LE: return x <= y;
    case Comparison::GT: return x > y;
    case Comparison::GE: break;
  }
  return x >= y;
}

}  // namespace pypto_model
