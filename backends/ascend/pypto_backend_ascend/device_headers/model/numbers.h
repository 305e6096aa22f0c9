// Elements as the chip stores them, and the rounding between their types.
#pragma once

#include <cstdint>

namespace pypto_model {

enum class Kind { FLOAT, BRAIN_FLOAT, SIGNED, UNSIGNED };

struct Type {
  Kind kind;
  int bytes;

  bool is_float() const { return kind == Kind::FLOAT || kind == Kind::BRAIN_FLOAT; }
  bool operator==(Type other) const { return kind == other.kind && bytes == other.bytes; }
};

// An element's bytes, in the low end.
using Bits = uint64_t;

inline Bits load_bits(const uint8_t *from, int bytes) {
  // A constant size makes each copy one load.
  const auto load = [&](auto element) {
    __builtin_memcpy(&element, from, sizeof element);
    return Bits(element);
  };
  return bytes == 4 ? load(uint32_t()) : bytes == 2 ? load(uint16_t()) : bytes == 1 ? load(uint8_t()) : load(Bits());
}

inline void store_bits(uint8_t *to, Bits bits, int bytes) {
  const auto store = [&](auto element) { __builtin_memcpy(to, &element, sizeof element); };
  bytes == 4 ? store(uint32_t(bits)) : bytes == 2 ? store(uint16_t(bits)) : bytes == 1 ? store(uint8_t(bits)) : store(bits);
}

// Calls `use` with a function that gives `type`. For the common types that is a constant, so a loop in `use` is
// compiled for each of them, without the choices between types.
template <typename Use> void with_known(Type type, Use use) {
  if (type == Type{Kind::FLOAT, 4}) use([] { return Type{Kind::FLOAT, 4}; });
  else if (type.kind == Kind::BRAIN_FLOAT) use([] { return Type{Kind::BRAIN_FLOAT, 2}; });
  else if (type == Type{Kind::SIGNED, 1}) use([] { return Type{Kind::SIGNED, 1}; });
  else use([type] { return type; });
}

enum class Rounding { EVEN, AWAY, FLOOR, CEIL, ZERO, ODD };

double real(Bits bits, Type type);
// The same for `count` elements in memory.
void reals(const uint8_t *from, Type type, uint64_t count, double *to);
int64_t integer(Bits bits, Type type);
// The nearest element of a float type.
Bits nearest(double value, Type type);
// Between equal float types it rounds to a whole number. Without `saturates`, a narrow integer keeps the low bits.
Bits converted(Bits bits, Type from, Type to, Rounding rounding, bool saturates);

enum class Function { ADD, SUB, MUL, DIV, MAX, MIN, AND, OR, SHL, SHR, ABS, EXP, LOG, SQRT, NOT };
enum class Comparison { EQ, LT, LE, GT, GE };

// A function of one element ignores `b`.
Bits computed(Function function, Type type, Bits a, Bits b);
// The same for `count` pairs.
void compute(Function function, Type type, int count, const Bits *a, const Bits *b, Bits *results);
bool holds(Comparison comparison, Type type, Bits a, Bits b);

}  // namespace pypto_model
