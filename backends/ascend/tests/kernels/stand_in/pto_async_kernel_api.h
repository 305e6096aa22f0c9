// A stand-in for how a kernel defers the end of its task.
#pragma once

#include <cstdint>

struct AsyncCtx {};

AsyncCtx get_async_ctx(__gm__ int64_t *args);
bool async_ctx_is_deferred(const AsyncCtx &task);
void save_expected_notification_counter(AsyncCtx &task, volatile __gm__ void *cell, uint32_t expected);
