// In place of the runtime's header: what a kernel is told of its block. Here that stands before its arguments.
#pragma once

#include <cstdint>

inline int32_t get_block_idx(__gm__ int64_t *args) { return int32_t(args[-3]); }
inline int32_t get_block_num(__gm__ int64_t *args) { return int32_t(args[-2]); }
inline int32_t get_sub_block_id(__gm__ int64_t *args) { return int32_t(args[-1]); }
