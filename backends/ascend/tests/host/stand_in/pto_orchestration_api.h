// A stand-in for the vendor's runtime, with just the names that our orchestration uses. Tasks run at once, in Python.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

constexpr int MAX_TENSOR_DIMS = 5;
constexpr int32_t INVALID_KERNEL_ID = -1;

// The low four bits are the width.
enum class DataType : uint8_t {
  INT8 = 1, UINT8 = 17, BOOL = 33, FLOAT16 = 2, BFLOAT16 = 18, INT16 = 34, UINT16 = 50,
  FLOAT32 = 4, INT32 = 20, UINT32 = 36, INT64 = 8, UINT64 = 24,
};
inline uint64_t get_element_size(DataType dtype) { return uint64_t(dtype) & 15; }

template <typename T> uint64_t to_u64(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}
template <typename T> T from_u64(uint64_t bits) {
  T value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

struct PTO2TaskId {
  uint64_t raw = ~0ull;
};

struct ChipTensor {
  struct {
    uint64_t addr, size;
  } buffer;
  PTO2TaskId owner_task_id;
  uint64_t start_offset;
  uint32_t ndims, shapes[MAX_TENSOR_DIMS], strides[MAX_TENSOR_DIMS];
  DataType dtype;
  bool manual_dep;

  uint64_t numel() const {
    uint64_t count = 1;
    for (uint32_t n = 0; n < ndims; n++) count *= shapes[n];
    return count;
  }
  uint64_t extent_elem() const {
    uint64_t reach = 1;
    for (uint32_t n = 0; n < ndims; n++) reach += uint64_t(shapes[n] - 1) * strides[n];
    return reach;
  }
  ChipTensor view(const uint32_t *sizes, const uint32_t *starts, bool manual) const {
    ChipTensor part = *this;
    part.manual_dep = manual;
    for (uint32_t n = 0; n < ndims; n++) part.shapes[n] = sizes[n], part.start_offset += starts[n] * strides[n];
    return part;
  }
  char *first() const { return reinterpret_cast<char *>(buffer.addr) + start_offset * get_element_size(dtype); }
};

inline ChipTensor make_tensor_external(void *memory, const uint32_t *shape, uint32_t rank, DataType dtype) {
  ChipTensor t{};
  t.ndims = rank, t.dtype = dtype;
  for (uint32_t n = rank, step = 1; n--; step *= shape[n]) t.shapes[n] = shape[n], t.strides[n] = step;
  t.buffer = {reinterpret_cast<uint64_t>(memory), t.numel() * get_element_size(dtype)};
  return t;
}

struct TensorCreateInfo {
  ChipTensor tensor;
  TensorCreateInfo(const uint32_t *shape, uint32_t rank, DataType dtype, bool manual_dep)
      : tensor(make_tensor_external(nullptr, shape, rank, dtype)) {
    tensor.buffer.addr = reinterpret_cast<uint64_t>(std::memset(std::malloc(buffer_size_bytes()), 0xAB, buffer_size_bytes()));
    tensor.manual_dep = manual_dep;
  }
  uint64_t buffer_size_bytes() const { return tensor.buffer.size; }
  void set_initial_value(uint64_t bits) {
    const uint64_t width = get_element_size(tensor.dtype);
    for (uint64_t at = 0; at < buffer_size_bytes(); at += width) std::memcpy(tensor.first() + at, &bits, width);
  }
};

struct TaskOutputTensors {
  PTO2TaskId id;
  ChipTensor tensor;
  bool empty() const { return false; }
  PTO2TaskId task_id() const { return id; }
  const ChipTensor &get_ref(int) const { return tensor; }
};

struct MixedKernels {
  int32_t aic_kernel_id = -1, aiv0_kernel_id = -1, aiv1_kernel_id = -1;
};

enum class PredicateOp { NONE, EQ, NE, GT, LT, GE, LE };

struct CoreTaskPredicate {
  struct {
    const ChipTensor *tensor = nullptr;
    uint32_t ndims = 0, indices[MAX_TENSOR_DIMS] = {};
  } operand;
  PredicateOp op = PredicateOp::NONE;
  int64_t target = 0;
};

struct CoreTaskArgs {
  struct Slot {
    ChipTensor tensor;
    char direction;
    const ChipTensor &ref() const { return tensor; }
  };
  struct {
    int blocks = 1;
    void set_block_num(int16_t n) { blocks = n; }
    void set_require_sync_start(bool) {}
  } launch_spec;
  std::vector<Slot> tensors;
  std::vector<uint64_t> scalars;
  std::vector<uint64_t> predicate;  // the indices, the tensor's address, the comparison and the number
  std::vector<PTO2TaskId> deps;

  void add_input(const ChipTensor &t) { tensors.push_back({t, 'i'}); }
  void add_output(const ChipTensor &t) { tensors.push_back({t, 'o'}); }
  void add_output(const TensorCreateInfo &info) { add_output(info.tensor); }
  void add_inout(const ChipTensor &t) { tensors.push_back({t, 'b'}); }
  void add_no_dep(const ChipTensor &t) { tensors.push_back({t, 'n'}); }
  template <typename... Bits> void add_scalar(Bits... bits) { (scalars.push_back(bits), ...); }
  void set_dependencies(const PTO2TaskId *ids, uint32_t count) { deps.assign(ids, ids + count); }
  void set_allow_early_resolve() {}
  void set_predicate(const CoreTaskPredicate &test) {
    predicate.assign(test.operand.indices, test.operand.indices + test.operand.ndims);
    predicate.insert(predicate.end(), {uint64_t(test.operand.tensor->first()), uint64_t(test.op), uint64_t(test.target)});
  }
  int32_t tensor_count() const { return tensors.size(); }
  const Slot &tensor(int n) const { return tensors.at(n); }
  const uint64_t &scalar(int n) const { return scalars.at(n); }
};
using ChipTaskArgs = CoreTaskArgs;
using GraphTaskArgs = CoreTaskArgs;
using GraphFunction = void (*)(const GraphTaskArgs &);

struct PTO2OrchestrationConfig {
  int expected_arg_count;
};

// Each event is one JSON object. The answer is a task's id.
static int64_t (*tell)(const char *event);
static bool failed;

template <typename Items, typename Text> std::string json_list(const Items &items, Text text) {
  std::string list;
  for (const auto &item : items) list += (list.empty() ? "" : ",") + text(item);
  return "[" + list + "]";
}

inline TaskOutputTensors rt_submit_task(const MixedKernels &kernels, const CoreTaskArgs &args) {
  if (failed) return {};
  const auto number = [](uint64_t n) { return std::to_string(n); };
  const auto view = [&](const CoreTaskArgs::Slot &slot) {
    const ChipTensor &t = slot.tensor;
    return std::string("[\"") + slot.direction + "\"," + number(uint64_t(t.first())) + "," +
           json_list(std::vector(t.shapes, t.shapes + t.ndims), number) + "," +
           json_list(std::vector(t.strides, t.strides + t.ndims), number) + "]";
  };
  const std::string event = "{\"kernel\":" + std::to_string(std::max(kernels.aic_kernel_id, kernels.aiv0_kernel_id)) +
                            ",\"blocks\":" + number(args.launch_spec.blocks) +
                            ",\"tensors\":" + json_list(args.tensors, view) +
                            ",\"scalars\":" + json_list(args.scalars, number) +
                            ",\"predicate\":" + json_list(args.predicate, number) +
                            ",\"deps\":" + json_list(args.deps, [&](PTO2TaskId id) { return number(id.raw); }) + "}";
  TaskOutputTensors outputs{{uint64_t(tell(event.c_str()))}, args.tensors.empty() ? ChipTensor{} : args.tensor(0).ref()};
  outputs.tensor.owner_task_id = outputs.id;
  return outputs;
}
inline TaskOutputTensors rt_submit_aiv_task(int32_t id, const CoreTaskArgs &args) { return rt_submit_task({-1, id}, args); }
inline TaskOutputTensors rt_submit_dummy_task(const CoreTaskArgs &args) { return rt_submit_task({}, args); }
inline TaskOutputTensors alloc_tensors(const TensorCreateInfo &info) { return {{}, info.tensor}; }

inline void rt_submit_graph(uint64_t key, GraphFunction body, const GraphTaskArgs &args) {
  tell(("{\"graph\":" + std::to_string(key) + "}").c_str());
  body(args);
}

inline bool rt_is_fatal() { return failed; }
inline void rt_report_fatal(int code, const char *, int, const char *detail) {
  failed = true;
  tell(("{\"fatal\":" + std::to_string(code) + ",\"detail\":\"" + detail + "\"}").c_str());
}

inline uint64_t get_tensor_data(const ChipTensor &t, uint32_t, const uint32_t *) {
  uint64_t bits = 0;
  if (!failed) std::memcpy(&bits, t.first(), get_element_size(t.dtype));
  return bits;
}
inline void set_tensor_data(const ChipTensor &t, uint32_t, const uint32_t *, uint64_t bits) {
  if (!failed) std::memcpy(t.first(), &bits, get_element_size(t.dtype));
}

#define PTO2_SCOPE(...)

extern "C" void aicpu_orchestration_entry(const ChipTaskArgs &);

// Each tensor is its address, its width, its rank and its shape.
extern "C" void stand_in_run(int64_t (*listener)(const char *), const uint64_t *words, int tensors, int scalars) {
  tell = listener, failed = false;
  ChipTaskArgs args;
  for (; tensors--; words += 3 + words[2]) {
    const std::vector<uint32_t> shape(words + 3, words + 3 + words[2]);
    args.add_input(make_tensor_external(reinterpret_cast<void *>(words[0]), shape.data(), words[2], DataType(words[1])));
  }
  args.scalars.assign(words, words + scalars);
  aicpu_orchestration_entry(args);
}
