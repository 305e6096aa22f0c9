// PyPTO's views, on the runtime's tensor descriptors.
#pragma once

#include "pypto_scalars.h"

namespace pypto {

inline std::vector<int64_t> shape_of(const ChipTensor &t) { return {t.shapes, t.shapes + t.ndims}; }
inline bool is_empty(const ChipTensor &t) { return t.numel() == 0; }

// The descriptor caches what follows from its shape and strides, and only its own view methods work that out again.
inline ChipTensor refreshed(const ChipTensor &t) {
  const uint32_t origin[MAX_TENSOR_DIMS] = {};
  return t.view(t.shapes, origin, t.manual_dep);
}

inline ChipTensor no_tensor(uint32_t rank, DataType dtype) {
  const uint32_t zeros[MAX_TENSOR_DIMS] = {};
  return make_tensor_external(nullptr, zeros, rank, dtype);
}

// Trimmed at the far edge. An axis whose offset lies outside is empty.
inline ChipTensor subview(const ChipTensor &t, Numbers offsets, Numbers extents) {
  uint32_t starts[MAX_TENSOR_DIMS] = {}, sizes[MAX_TENSOR_DIMS] = {};
  for (uint32_t axis = 0; axis < t.ndims; axis++) {
    const int64_t start = offsets.begin()[axis];
    if (start < 0 || start >= t.shapes[axis]) continue;
    starts[axis] = start;
    sizes[axis] = max(0, min(extents.begin()[axis], t.shapes[axis] - start));
  }
  return t.view(sizes, starts, t.manual_dep);
}

constexpr int64_t kNewAxis = -1;

inline ChipTensor view_axes(const ChipTensor &t, Numbers axes) {
  ChipTensor view = t;
  view.ndims = axes.size();
  bool trimmed_away = false;
  for (uint32_t axis = 0; axis < t.ndims; axis++)
    trimmed_away |= t.shapes[axis] == 0 && std::find(axes.begin(), axes.end(), axis) == axes.end();
  int64_t dense = 1;
  for (int n = view.ndims - 1; n >= 0; n--) {
    const int64_t axis = axes.begin()[n];
    view.shapes[n] = trimmed_away ? 0 : axis == kNewAxis ? 1 : t.shapes[axis];
    view.strides[n] = axis == kNewAxis ? dense : t.strides[axis];
    dense = max(1, int64_t(view.strides[n]) * view.shapes[n]);
  }
  return refreshed(view);
}

// Works from the innermost axis outward, cutting the new axes from runs of old ones that lie evenly in memory.
inline ChipTensor view_shape(const ChipTensor &t, Numbers shape, bool needs_dense_rows, Check possible) {
  ChipTensor view = t;
  view.ndims = shape.size();
  long double count = 1;
  bool fits = true;
  for (int64_t extent : shape) count *= extent, fits &= extent >= 0 && extent <= UINT32_MAX;
  fits &= count == t.numel();
  int old_axis = t.ndims;
  int64_t left = 1, stride = 1;
  for (int n = view.ndims - 1; fits && n >= 0; n--) {
    const int64_t extent = view.shapes[n] = shape.begin()[n];
    while (count > 0 && fits && left % extent != 0) {
      if (t.shapes[--old_axis] == 1) continue;
      if (left == 1) stride = t.strides[old_axis];
      fits = t.strides[old_axis] == stride * left;
      left *= t.shapes[old_axis];
    }
    view.strides[n] = stride;
    if (count > 0) left /= extent, stride *= extent;
  }
  if (fits && (!needs_dense_rows || view.strides[view.ndims - 1] == 1)) return refreshed(view);
  return fail(possible, listed(shape_of(t)) + " as " + listed(shape)), no_tensor(shape.size(), t.dtype);
}

inline ChipTensor view_dtype(const ChipTensor &t, DataType dtype, Check aligned) {
  const uint64_t from = get_element_size(t.dtype), to = get_element_size(dtype), last = t.ndims - 1;
  ChipTensor view = t;
  view.dtype = dtype;
  view.start_offset = t.start_offset * from / to;
  view.shapes[last] = t.shapes[last] * from / to;
  bool whole = t.start_offset * from % to == 0;
  for (uint32_t axis = 0; axis < last; axis++) {
    view.strides[axis] = max(1, t.strides[axis] * from / to);
    whole &= t.shapes[axis] <= 1 || t.strides[axis] * from % to == 0;
  }
  if (from != to) view.strides[last] = 1;
  if (whole || is_empty(view)) return refreshed(view);
  return fail(aligned), no_tensor(t.ndims, dtype);
}

// Whether the two views share no element. It may say no when they are apart, but never yes when they meet.
inline bool apart(const ChipTensor &a, const ChipTensor &b) {
  if (a.buffer.addr != b.buffer.addr || is_empty(a) || is_empty(b)) return true;
  const int64_t a_size = get_element_size(a.dtype), b_size = get_element_size(b.dtype);
  const int64_t gap = b.start_offset * b_size - a.start_offset * a_size;
  if (gap >= int64_t(a.extent_elem()) * a_size || -gap >= int64_t(b.extent_elem()) * b_size) return true;
  // Modulo one of the strides, each view covers one run of bytes: the axes that are multiples of it drop out.
  const auto run = [](const ChipTensor &t, int64_t size, int64_t period) {
    int64_t bytes = size;
    for (uint32_t axis = 0; axis < t.ndims; axis++)
      if (t.strides[axis] * size % period) bytes += int64_t(t.shapes[axis] - 1) * t.strides[axis] * size;
    return bytes;
  };
  for (uint32_t axis = 0; axis < a.ndims; axis++) {
    const int64_t period = max(1, a.strides[axis] * a_size), shift = (gap % period + period) % period;
    if (shift >= run(a, a_size, period) && shift + run(b, b_size, period) <= period) return true;
  }
  return false;
}

}  // namespace pypto
