// What the intrinsics take. The real ones are overloaded for each element type; here an argument carries its type.
#pragma once

#include <cstdint>
#include <type_traits>

#include "numbers.h"

#ifdef __clang__
using half = __fp16;
#else
using half = _Float16;
#endif
enum class bfloat16_t : uint16_t {};  // the scalar unit cannot compute with it

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX = 10 };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum Order_t { VALUE_INDEX, INDEX_VALUE, ONLY_VALUE, ONLY_INDEX };
enum ub_addr8_t { VA0, VA1, VA2, VA3, VA4, VA5, VA6, VA7 };
enum cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum dcci_dst_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT };
enum mem_dsb_t { DSB_ALL, DSB_DDR, DSB_UB };

namespace pypto_model {

// `T` without its address space. The compiler's dialect adds a case for each.
template <typename T> struct Unqualified { using type = T; };

template <typename T> constexpr Type type_of() {
  if constexpr (std::is_void_v<T>) return {Kind::UNSIGNED, 1};
  else if constexpr (std::is_same_v<T, bfloat16_t>) return {Kind::BRAIN_FLOAT, 2};
  else if constexpr (std::is_same_v<T, half> || std::is_floating_point_v<T>) return {Kind::FLOAT, sizeof(T)};
  else return {std::is_signed_v<T> ? Kind::SIGNED : Kind::UNSIGNED, sizeof(T)};
}

// An address in global memory, or an offset into an on-chip memory.
struct Pointer {
  uint64_t address;
  Type type;

  template <typename T>
  Pointer(T *pointer)
      : address(uint64_t(pointer)), type(type_of<std::remove_cv_t<typename Unqualified<T>::type>>()) {}
};

// A number that takes part in the computation.
struct Scalar {
  Bits bits = 0;
  Type type;

  template <typename T> Scalar(T value) : type(type_of<T>()) { __builtin_memcpy(&bits, &value, sizeof value); }
  // As C++ would pass it for a parameter of that type.
  Bits as(Type wanted) const;
};

// A count, stride or mode. It arrives whole, so that the model can tell whether it fits its field.
struct Field {
  uint64_t value;

  template <typename T> Field(T given) : value(uint64_t(given)) {}
  uint64_t within(int bits, const char *what) const;
};

}  // namespace pypto_model
