// Calls of Graph functions.
//
// The runtime replays a recording whenever the key is the same and the boundary has the same shapes. That is too
// weak: views that coincided when it was recorded stay merged, and views that were apart have no edge. So the key
// here stands for all that a recording freezes, and a call that differs in any of it gets a recording of its own.
#pragma once

#include "pypto_tasks.h"

namespace pypto {

class Recordings {
 public:
  explicit Recordings(size_t limit) : limit_(limit) {}

  // `graph` is different for each Graph function, and for its calls inside and outside a manual scope.
  void call(int64_t graph, GraphFunction body, const GraphTaskArgs &args) {
    if (rt_is_fatal()) return;
    std::vector<int64_t> form{graph};
    for (int32_t n = 0; n < args.tensor_count(); n++) {
      const ChipTensor &t = args.tensor(n).ref();
      if (is_empty(t)) return body(args);  // a recording cannot hold one
      describe(t, form);
      for (int32_t other = 0; other < n; other++) relate(args.tensor(other).ref(), t, form);
    }
    const size_t key = std::find(forms_.begin(), forms_.end(), form) - forms_.begin();
    if (key == limit_) return body(args);
    if (key == forms_.size()) forms_.push_back(std::move(form));
    rt_submit_graph(key + 1, body, args);
  }

 private:
  enum Relation : int64_t { kOtherBuffer, kApart, kMeeting };

  static void describe(const ChipTensor &t, std::vector<int64_t> &form) {
    form.insert(form.end(), {int64_t(t.buffer.size), int64_t(t.dtype), t.manual_dep, t.ndims});
    form.insert(form.end(), t.shapes, t.shapes + t.ndims);
    form.insert(form.end(), t.strides, t.strides + t.ndims);
  }

  static void relate(const ChipTensor &a, const ChipTensor &b, std::vector<int64_t> &form) {
    if (a.buffer.addr != b.buffer.addr) return form.push_back(kOtherBuffer);
    if (apart(a, b)) return form.push_back(kApart);
    const uint64_t gap = b.start_offset * get_element_size(b.dtype) - a.start_offset * get_element_size(a.dtype);
    form.insert(form.end(), {kMeeting, int64_t(gap)});
  }

  size_t limit_;
  std::vector<std::vector<int64_t>> forms_;
};

}  // namespace pypto
