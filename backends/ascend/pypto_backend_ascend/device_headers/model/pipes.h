// The order between the pipes of one core, as vector clocks, and who last touched each block of on-chip memory.
#pragma once

#include <array>
#include <map>
#include <tuple>

#include "arguments.h"

namespace pypto_model {

constexpr int PIPES = PIPE_FIX + 1;

// For each pipe, the time of an intrinsic. Time counts the intrinsics of a core from 1.
using Clock = std::array<uint32_t, PIPES>;

struct BlockHistory {
  Clock read{};
  unsigned readers = 0;  // a bit for each pipe that has a time in `read`
  uint32_t written = 0;
  pipe_t writer = PIPE_S;
  int writing_instruction = -1;
};

class Pipes {
 public:
  // An instruction starts. The order among its own intrinsics is PTO-ISA's business.
  void start_instruction() { instruction_start_ = now_ + 1; }
  void start_intrinsic(pipe_t pipe);
  void read(BlockHistory &block);
  void write(BlockHistory &block, int instruction);

  void set(pipe_t source, pipe_t target, event_t event);
  void wait(pipe_t source, pipe_t target, event_t event);
  void barrier(pipe_t pipe);
  void finish() const;

 private:
  bool is_unordered(pipe_t other, uint32_t time) const;

  pipe_t pipe_ = PIPE_S;
  uint32_t now_ = 0, instruction_start_ = 0;
  Clock latest_{};
  // What each pipe knows to be finished.
  std::array<Clock, PIPES> finished_{};
  std::map<std::tuple<pipe_t, pipe_t, event_t>, Clock> open_flags_;
};

}  // namespace pypto_model
