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

enum class Rounding { EVEN, AWAY, FLOOR, CEIL, ZERO, ODD };

double real(Bits bits, Type type);
int64_t integer(Bits bits, Type type);
// The nearest element of a float type.
Bits nearest(double value, Type type);
// Between equal float types it rounds to a whole number. Without `saturates`, a narrow integer keeps the low bits.
Bits converted(Bits bits, Type from, Type to, Rounding rounding, bool saturates);

enum class Function { ADD, SUB, MUL, DIV, MAX, MIN, AND, OR, SHL, SHR, ABS, EXP, LOG, SQRT, NOT };
enum class Comparison { EQ, LT, LE, GT, GE };

// A function of one element ignores `b`.
Bits computed(Function function, Type type, Bits a, Bits b);
bool holds(Comparison comparison, Type type, Bits a, Bits b);

}  // namespace pypto_model
