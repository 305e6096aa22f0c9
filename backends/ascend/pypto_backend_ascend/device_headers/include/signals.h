// The device's notify and wait, from the part of PTO-ISA that `library.h` keeps out. They are compiled, and never run.
#pragma once

#if __NPU_ARCH__ == 3510
enum { ATOMIC_S32, ATOMIC_SUM };
void set_st_atomic_cfg(int, int);
template <typename T> void st_atomic(T value, __gm__ T *place);
#include <pto/comm/a5/TNotify.hpp>
#include <pto/comm/a5/TWait.hpp>
#else
#include <pto/comm/a2a3/TNotify.hpp>
#include <pto/comm/a2a3/TWait.hpp>
#endif

#define TNOTIFY TNOTIFY_IMPL
#define TWAIT TWAIT_IMPL
