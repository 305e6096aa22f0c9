// Counting semaphores between the cube and the two vector lanes of a block. What the cube raises reaches both lanes,
// and the cube waits until both have raised theirs.

enum Semaphore { CUBE_TILE_READY, CUBE_SLOT_FREE, VECTOR_TILE_READY, VECTOR_SLOT_FREE, SEMAPHORES };

#ifdef __CPU_SIM
// The simulator has no such hardware, so these count in memory that it keeps for each cluster of cores.
static void *(*cluster_memory)(uint64_t key, size_t size);

extern "C" __attribute__((visibility("default"))) void pto_sim_register_hooks(void *lane, void *memory) {
  cpu_sim::register_hooks(lane, memory);
  cluster_memory = reinterpret_cast<decltype(cluster_memory)>(memory);
}

template <typename Use> void for_each_count(Semaphore which, int lane, Use use) {
  auto *counts = static_cast<int32_t *>(cluster_memory(0x707970746F, sizeof(int32_t) * SEMAPHORES * 2));
  for (int n = 0; n < 2; n++) {
    if (lane < 0 || lane == n) use(std::atomic_ref<int32_t>(counts[which * 2 + n]));
  }
}
#endif

// `lane` is -1 on the cube.
#if defined(__CPU_SIM)
#define SIGNAL(pipe, which, lane) for_each_count(which, lane, [](auto count) { count++; })
#define AWAIT(which, lane)                            \
  for_each_count(which, lane, [](auto count) {        \
    while (count == 0) std::this_thread::yield();     \
    count--;                                          \
  })
#elif defined(PTO_NPU_ARCH_A2A3)
#define SIGNAL(pipe, which, lane) ffts_cross_core_sync(pipe, 1 | 2 << 4 | (which) << 8)
#define AWAIT(which, lane) wait_flag_dev(which)
#elif defined(__DAV_CUBE__)
#define SIGNAL(pipe, which, lane) set_intra_block(pipe, which), set_intra_block(pipe, (which) + 16)
#define AWAIT(which, lane) wait_intra_block(PIPE_S, which), wait_intra_block(PIPE_S, (which) + 16)
#else
#define SIGNAL(pipe, which, lane) set_intra_block(pipe, which)
#define AWAIT(which, lane) wait_intra_block(PIPE_S, which)
#endif

// A barrier across all blocks. The simulator's own does not wait.
PYPTO_INLINE void block_barrier(__gm__ int32_t *arrivals, int32_t cores) {
  pipe_barrier(PIPE_ALL);
#ifdef __CPU_SIM
  std::atomic_ref<int32_t> count(*arrivals);
  const int32_t goal = (count++ / cores + 1) * cores;
  while (count < goal) std::this_thread::yield();
#else
  SYNCALL_SOFT_ATOMIC_BARRIER(arrivals, cores);
#endif
}
