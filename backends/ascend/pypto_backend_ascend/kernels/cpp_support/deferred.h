}  // namespace pypto_kernel

#include "pto_async_kernel_api.h"

namespace pypto_kernel {

// The kernel goes on, and the runtime's scheduler ends its task only when the cell has reached `expected`.
PYPTO_INLINE void defer_wait(__gm__ int32_t *cell, int64_t expected, __gm__ int64_t *args) {
  AsyncCtx task = get_async_ctx(args);
  require(async_ctx_is_deferred(task), "this runtime cannot defer the end of a task");
  save_expected_notification_counter(task, cell, uint32_t(expected));
}
