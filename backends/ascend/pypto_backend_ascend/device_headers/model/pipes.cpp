#include "pipes.h"

#include <algorithm>

#include "core.h"

namespace pypto_model {
namespace {

std::string name_of(int pipe) {
  static const char *const NAMES[] = {"S", "V", "M", "MTE1", "MTE2", "MTE3", "ALL"};
  return pipe == PIPE_FIX ? "FIX" : NAMES[pipe];
}

std::string flag_name(pipe_t source, pipe_t target) {
  return "the flag from " + name_of(source) + " to " + name_of(target);
}

[[noreturn, gnu::noinline]] void lacks_flag(pipe_t pipe, const char *does, pipe_t other, const char *doing,
                                            int earlier_instruction) {
  fault("lacks a flag: " + name_of(pipe) + " " + does + " what " + name_of(other) + " may still be " + doing,
        earlier_instruction);
}

void learn(Clock &clock, const Clock &other) {
  for (int pipe = 0; pipe < PIPES; pipe++) clock[pipe] = std::max(clock[pipe], other[pipe]);
}

void require_pipe(pipe_t pipe) {
  const bool of_cube = pipe == PIPE_M || pipe == PIPE_MTE1 || pipe == PIPE_FIX;
  if (core->is_cube() ? pipe == PIPE_V : of_cube) fault("uses the pipe " + name_of(pipe) + ", which this core lacks");
}

}  // namespace

void Pipes::start_intrinsic(pipe_t pipe) {
  require_pipe(pipe);
  pipe_ = pipe;
  latest_[pipe] = ++now_;
  learn(finished_[pipe], finished_[PIPE_S]);  // the scalar unit issues everything
}

bool Pipes::is_unordered(pipe_t other, uint32_t time) const {
  const bool is_in_order = pipe_ == PIPE_S && other == PIPE_S;
  return time > finished_[pipe_][other] && time < instruction_start_ && !is_in_order;
}

void Pipes::read(BlockHistory &block) {
  if (is_unordered(block.writer, block.written)) {
    lacks_flag(pipe_, "reads", block.writer, "writing", block.writing_instruction);
  }
  block.read[pipe_] = now_;
  block.readers |= 1 << pipe_;
}

void Pipes::write(BlockHistory &block, int instruction) {
  if (block.written == now_) return;
  const bool is_in_order = pipe_ == PIPE_V && block.writer == PIPE_V;
  if (is_unordered(block.writer, block.written) && !is_in_order) {
    lacks_flag(pipe_, "writes", block.writer, "writing", block.writing_instruction);
  }
  for (unsigned others = block.readers & ~(1 << pipe_); others; others &= others - 1) {
    const pipe_t other = pipe_t(__builtin_ctz(others));
    if (is_unordered(other, block.read[other])) lacks_flag(pipe_, "writes", other, "reading", -1);
  }
  block.written = now_;
  block.writer = pipe_;
  block.writing_instruction = instruction;
}

void Pipes::set(pipe_t source, pipe_t target, event_t event) {
  require_pipe(source);
  require_pipe(target);
  Clock carried = finished_[source];
  learn(carried, finished_[PIPE_S]);
  carried[source] = latest_[source];
  if (!open_flags_.emplace(std::tuple(source, target, event), carried).second) {
    fault("sets " + flag_name(source, target) + " while it is still set");
  }
}

void Pipes::wait(pipe_t source, pipe_t target, event_t event) {
  const auto flag = open_flags_.find({source, target, event});
  if (flag == open_flags_.end()) fault("waits for " + flag_name(source, target) + ", which is not set");
  learn(finished_[target], flag->second);
  open_flags_.erase(flag);
}

void Pipes::barrier(pipe_t pipe) {
  if (pipe == PIPE_ALL) finished_.fill(latest_);
  else finished_[pipe][pipe] = latest_[pipe];
}

void Pipes::finish() const {
  for (const auto &[flag, clock] : open_flags_) {
    fault("leaves " + flag_name(std::get<0>(flag), std::get<1>(flag)) + " set at the kernel's end");
  }
}

void intrinsics::set_flag(pipe_t source, pipe_t target, event_t event) { core->pipes.set(source, target, event); }
void intrinsics::wait_flag(pipe_t source, pipe_t target, event_t event) { core->pipes.wait(source, target, event); }
void intrinsics::pipe_barrier(pipe_t pipe) { core->pipes.barrier(pipe); }

}  // namespace pypto_model
