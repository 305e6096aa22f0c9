// Other ranks. A context is the address of what the runtime calls a CommContext: these are its first fields.

struct Context {
  uint64_t workspace, workspace_bytes;
  uint32_t rank, ranks;
  uint64_t window_bytes;
  uint64_t starts[64];  // of each rank's copy, as this chip addresses it
};

PYPTO_INLINE __gm__ Context *context_at(int64_t address) { return reinterpret_cast<__gm__ Context *>(address); }
PYPTO_INLINE int64_t rank_in(int64_t context) { return context_at(context)->rank; }
PYPTO_INLINE int64_t rank_count(int64_t context) { return context_at(context)->ranks; }

template <typename Text> PYPTO_INLINE int64_t peer_distance(int64_t context, int64_t peer, Text no_such_peer) {
  require(0 <= peer && peer < rank_count(context), no_such_peer);
  return int64_t(context_at(context)->starts[peer] - context_at(context)->starts[rank_in(context)]);
}

template <typename T> PYPTO_INLINE __gm__ T *at_peer(__gm__ T *own, int64_t distance) {
  return reinterpret_cast<__gm__ T *>(reinterpret_cast<uint64_t>(own) + distance);
}

PYPTO_INLINE void notify(__gm__ int32_t *cell, int64_t value, comm::NotifyOp op) {
  comm::Signal signal(cell);
  comm::TNOTIFY(signal, int32_t(value), op);
}

PYPTO_INLINE void wait_for(__gm__ int32_t *cell, int64_t expected, comm::WaitCmp comparison) {
  comm::Signal signal(cell);
  comm::TWAIT(signal, int32_t(expected), comparison);
}
