// What the device's compiler adds to C++, for clang on x86-64. Both chips start with this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "../model/arguments.h"

// On x86-64, address space 256 makes a pointer an offset from the GS register. The others are the host's memory.
#define PYPTO_GLOBAL_MEMORY __attribute__((address_space(1)))
#define __gm__ PYPTO_GLOBAL_MEMORY
#define __ubuf__ __attribute__((address_space(256)))
#define __cbuf__ __attribute__((address_space(2)))
#define __ca__ __attribute__((address_space(3)))
#define __cb__ __attribute__((address_space(4)))
#define __cc__ __attribute__((address_space(5)))
#define __fbuf__ __attribute__((address_space(6)))
#define __biasbuf__ __attribute__((address_space(7)))
#define __ssbuf__ __attribute__((address_space(8)))

namespace pypto_model {
template <typename T> struct Unqualified<__gm__ T> { using type = T; };
template <typename T> struct Unqualified<__ubuf__ T> { using type = T; };
template <typename T> struct Unqualified<__cbuf__ T> { using type = T; };
template <typename T> struct Unqualified<__ca__ T> { using type = T; };
template <typename T> struct Unqualified<__cb__ T> { using type = T; };
template <typename T> struct Unqualified<__cc__ T> { using type = T; };
}  // namespace pypto_model

// Without forced inlining, kernels share the code of their templates and compile faster.
#define always_inline

#define __aicore__
#define __tf__
#define __in__
#define __out__
#define __cce_get_tile_ptr(tile) (tile)

using float16_t = half;
using float32_t = float;
using pad_t = int;
namespace __cce_scalar {
using addr_cal_mode_t = int;
}

// How a result is narrowed on its way out of Acc. The model goes by the types of the operands.
enum QuantMode_t {
  NoQuant, F322F16, VREQ8, REQ8, VDEQF16, DEQF16, VSHIFTS322S16, SHIFTS322S16, F322BF16, VQF322B8_PRE, QF322B8_PRE,
  QF322HIF8_PRE, QF322FP8_PRE, QF322F32_PRE, VQF322HIF8_PRE, QF322F16_PRE, VQF322F16_PRE, QF322BF16_PRE,
  QS322BF16_PRE, VQF322BF16_PRE, VQF322FP8_PRE, VQF322F32_PRE, VQS322BF16_PRE,
};

template <typename A, typename B> constexpr std::common_type_t<A, B> min(A a, B b) { return a < b ? a : b; }
template <typename A, typename B> constexpr std::common_type_t<A, B> max(A a, B b) { return a > b ? a : b; }
inline uint64_t sbitset0(uint64_t bits, int n) { return bits & ~(uint64_t(1) << n); }
inline uint64_t sbitset1(uint64_t bits, int n) { return bits | uint64_t(1) << n; }
