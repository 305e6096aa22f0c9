// Allocations, tasks, and orchestration's own reads and writes.
// PYPTO_ON_HOST is 1 for a runtime that orchestrates on the host, before any task runs.
#pragma once

#include "pypto_views.h"

namespace pypto {

constexpr int64_t kNoTask = -1;

class Task {
 public:
  // The runtime takes an empty view for one that overlaps its neighbours.
  void input(const ChipTensor &t) { is_empty(t) ? args.add_no_dep(t) : args.add_input(t); }
  void output(const ChipTensor &t) { is_empty(t) ? args.add_no_dep(t) : args.add_output(t); }
  void inout(const ChipTensor &t) { is_empty(t) ? args.add_no_dep(t) : args.add_inout(t); }
  void no_dep(const ChipTensor &t) { args.add_no_dep(t); }

  void after(int64_t id) {
    if (id != kNoTask) deps_.push_back(PTO2TaskId{uint64_t(id)});
  }
  void after(const std::vector<int64_t> &ids) {
    for (int64_t id : ids) after(id);
  }
  void after_creator(const ChipTensor &t) { after(t.owner_task_id.raw); }

  // The kernel makes the same test, and so reports a position that is out of bounds.
  void only_if(const ChipTensor &t, Numbers place, PredicateOp op, int64_t target) {
    CoreTaskPredicate test;
    for (int64_t index : place) {
      if (index < 0 || index >= t.shapes[test.operand.ndims]) return;
      test.operand.indices[test.operand.ndims++] = index;
    }
    tested_ = t;
    test.operand.tensor = &tested_, test.op = op, test.target = target;
    args.set_predicate(test);
  }

  int64_t submit(const MixedKernels &kernels) {
    wire_deps();
    return rt_submit_task(kernels, args).task_id().raw;
  }

  // A launch of no blocks still passes its edges on.
  int64_t submit(const MixedKernels &kernels, int64_t blocks, int64_t limit, Check within_limit) {
    if (blocks <= 0) return join();
    if (blocks > limit) return fail(within_limit, std::to_string(blocks) + " blocks"), kNoTask;
    set_blocks(args.launch_spec, blocks, 0);
    return submit(kernels);
  }

  int64_t join() {
    wire_deps();
    return rt_submit_dummy_task(args).task_id().raw;
  }

  CoreTaskArgs args;

 private:
  // One of the four runtimes has its own name for this.
  template <typename Spec> static auto set_blocks(Spec &spec, int16_t n, int) -> decltype(spec.set_block_num(n)) {
    spec.set_block_num(n);
  }
  template <typename Spec> static void set_blocks(Spec &spec, int16_t n, long) { spec.set_core_num(n); }

  void wire_deps() {
    // On the host a task has at most 128 edges, inferred ones included, so long lists go through joins.
    constexpr size_t kAtOnce = 64;
    while (PYPTO_ON_HOST && deps_.size() > kAtOnce && !rt_is_fatal()) {
      CoreTaskArgs part;
      part.set_dependencies(&deps_[deps_.size() - kAtOnce], kAtOnce);
      const PTO2TaskId joined = rt_submit_dummy_task(part).task_id();
      deps_.resize(deps_.size() - kAtOnce);
      deps_.push_back(joined);
    }
    args.set_dependencies(deps_.data(), deps_.size());
  }

  std::vector<PTO2TaskId> deps_;
  ChipTensor tested_;
};

inline MixedKernels cores(int32_t cube, int32_t vector0, int32_t vector1) {
  MixedKernels kernels;
  kernels.aic_kernel_id = cube;
  kernels.aiv0_kernel_id = vector0;
  kernels.aiv1_kernel_id = vector1;
  return kernels;
}

// `create` takes the description of a tensor that is not empty, and returns the runtime's outputs.
template <typename Create>
ChipTensor created(Numbers shape, DataType dtype, bool manual_dep, Check possible, Create create) {
  uint32_t extents[MAX_TENSOR_DIMS] = {}, rank = 0;
  long double bytes = get_element_size(dtype);
  bool fits = true;
  for (int64_t extent : shape) bytes *= extent, extents[rank++] = extent, fits &= extent >= 0 && extent <= UINT32_MAX;
  // The runtime pads a task's outputs, and sums their sizes in 32 signed bits.
  if (!fits || bytes > INT32_MAX - 1024) return fail(possible, "shape " + listed(shape)), no_tensor(rank, dtype);
  if (bytes == 0) return make_tensor_external(nullptr, extents, rank, dtype);
  TensorCreateInfo info(extents, rank, dtype, manual_dep);
  const TaskOutputTensors outputs = create(info);
  return outputs.empty() ? no_tensor(rank, dtype) : outputs.get_ref(0);
}

inline ChipTensor allocate(Numbers shape, DataType dtype, bool manual_dep, Check possible) {
  return created(shape, dtype, manual_dep, possible, [](TensorCreateInfo &info) { return alloc_tensors(info); });
}

// `pattern` is the element's bits, repeated to fill 8 bytes.
inline ChipTensor allocate_filled(Numbers shape, DataType dtype, bool manual_dep, Check possible, uint64_t pattern,
                                  [[maybe_unused]] int32_t fill_kernel = INVALID_KERNEL_ID) {
  return created(shape, dtype, manual_dep, possible, [&](TensorCreateInfo &info) {
#if PYPTO_ON_HOST
    // The host cannot reach the heap. A task fills the tensor and is its creator, for which all its users wait.
    CoreTaskArgs args;
    args.add_output(info);
    args.add_scalar(pattern, info.buffer_size_bytes());
    return rt_submit_aiv_task(fill_kernel, args);
#else
    info.set_initial_value(pattern);
    return alloc_tensors(info);
#endif
  });
}

// The views that tasks have been given, of the tensors that orchestration touches too. Only the host needs this:
// there a read would wait for a task that cannot start, and a write would reach tasks submitted before it.
struct Uses {
  std::vector<ChipTensor> read, written;
};

// One element, so that the runtime waits only for the tasks that touch it.
inline ChipTensor cell(const ChipTensor &t, Numbers place, Check inside) {
  const ChipTensor one = subview(t, place, {1, 1, 1, 1, 1});
  if (is_empty(one)) fail(inside, "position " + listed(place) + " of " + listed(shape_of(t)));
  return one;
}

inline void check_unused(const std::vector<ChipTensor> &views, const ChipTensor &one, Check unused) {
  for (const ChipTensor &view : views)
    if (!apart(view, one)) return fail(unused);
}

inline uint64_t read(const ChipTensor &one) {
  const uint32_t origin[MAX_TENSOR_DIMS] = {};
  return get_tensor_data(one, one.ndims, origin);
}

inline void write(const ChipTensor &one, uint64_t bits) {
  const uint32_t origin[MAX_TENSOR_DIMS] = {};
  set_tensor_data(one, one.ndims, origin, bits);
}

}  // namespace pypto
