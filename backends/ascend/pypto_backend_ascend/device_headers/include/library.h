// Includes the user's PTO-ISA as the device's compiler would see it, unchanged on disk.
#pragma once

// Only in its cost model's build does it leave out `[aicore]`, which is no C++. And the device's compiler has string
// literals in global memory. The two headers that depend on these come first.
#define __COSTMODEL
#define _Float16 half
#define bfloat16_t cost_model_bfloat16_t
#include <pto/common/type.hpp>
#undef bfloat16_t
#undef _Float16
#undef __COSTMODEL
#undef __gm__
#define __gm__
#include <pto/common/memory.hpp>
#undef __gm__
#define __gm__ PYPTO_GLOBAL_MEMORY

// Its assertions are on, and the model reports them. Those of shifts are not: one compares rows with columns.
#include <pto/common/debug.h>
#undef PTO_ASSERT
#define PTO_ASSERT(condition, message) \
  ((condition) || __builtin_strcmp(__func__, "TShiftCheck") == 0 ? void() : pypto_model::refuted(message))

// These parts need the CANN toolkit's headers, and no kernel of ours uses them. Their guards keep them out.
#define MGATHER_HPP
#define MSCATTER_HPP
#define PTO_COMM_INST_HPP
#define PTO_NPU_A2A3_TPREFETCH_ASYNC_HPP
#define PTO_NPU_A5_TPREFETCH_ASYNC_HPP
namespace pto {
struct PrefetchAsyncContext;
}
#include <pto/comm/comm_types.hpp>

#include <pto/pto-inst.hpp>

#include "intrinsic.h"
#include "signals.h"
#include "tensor.h"
