// Runs the cores of a task, each on a stack of its own. They take turns, so a run repeats and a deadlock is seen.

#include <asm/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>

#include "core.h"

namespace pypto_model {
namespace {

// Unoptimized, a kernel keeps the locals of all its instructions. Pages that it does not touch cost nothing.
constexpr size_t STACK_BYTES = 64 << 20;
constexpr int MAX_SIGNALS = 15;
// A core may look at a counter once, and find what it waits for, without any sign of progress.
constexpr int IDLE_ROUNDS = 4;

struct Strand {
  Strand(const Task &task, const Part &part) : core(task, part) {}

  Core core;
  std::unique_ptr<char[]> stack{new char[STACK_BYTES]};
  ucontext_t context;
  bool is_done = false;
};

struct Run {
  Fault *fault;
  ucontext_t scheduler{};
  Strand *strand = nullptr;
  bool has_failed = false;
  int idle_rounds = 0;
  // By block, whether the cube is the receiver, semaphore and vector lane.
  std::map<std::tuple<int64_t, bool, uint64_t, int>, int> signals{};
} *run;

void yield() { swapcontext(&run->strand->context, &run->scheduler); }

void record(const std::string &text, int instruction, int earlier_instruction) {
  std::snprintf(run->fault->text, sizeof run->fault->text, "%s", text.c_str());
  run->fault->instruction = instruction;
  run->fault->earlier_instruction = earlier_instruction;
  run->has_failed = true;
}

void run_strand() {
  core->part.entry(core->part.args);
  core->pipes.finish();
  if (core->registers.stores_add.value_or(false)) fault("leaves atomics on at the kernel's end");
  run->strand->is_done = true;
  run->idle_rounds = 0;
}

void resume(Strand &strand) {
  run->strand = &strand;
  core = &strand.core;
  // The scalar unit follows pointers into Vec, which are offsets. They are compiled as relative to this register.
  if (!core->is_cube()) syscall(SYS_arch_prctl, ARCH_SET_GS, core->vec());
  swapcontext(&run->scheduler, &strand.context);
}

// The vector lanes that this core signals or waits for: a cube has both, and a lane itself.
std::vector<int> lanes() { return core->is_cube() ? std::vector{0, 1} : std::vector{int(core->part.lane)}; }

void take_turns(std::deque<Strand> &strands) {
  for (bool is_busy = true; is_busy;) {
    is_busy = false;
    run->idle_rounds++;
    for (Strand &strand : strands) {
      if (strand.is_done) continue;
      if (run->idle_rounds > IDLE_ROUNDS) return record("deadlock", strand.core.instruction, -1);
      resume(strand);
      if (run->has_failed) return;
      is_busy = true;
    }
  }
  for (const auto &[which, count] : run->signals) {
    if (count) return record("ends with a signal that nobody took", -1, -1);
  }
}

}  // namespace

void fault(const std::string &text, int earlier_instruction) {
  record(text, core->instruction, earlier_instruction);
  yield();
  std::abort();  // a failed run resumes nobody
}

void intrinsics::trap() { fault("trap"); }

void intrinsics::ffts_cross_core_sync(pipe_t, uint64_t message) {
  for (int lane : lanes()) {
    int &count = run->signals[{core->part.block, !core->is_cube(), message >> 8 & 15, lane}];
    if (++count > MAX_SIGNALS) fault("overflows: a semaphore between cores counts to 15");
  }
  run->idle_rounds = 0;
}

void intrinsics::wait_flag_dev(uint64_t semaphore) {
  for (int lane : lanes()) {
    int &count = run->signals[{core->part.block, core->is_cube(), semaphore, lane}];
    while (count == 0) yield();
    count--;
    run->idle_rounds = 0;
  }
}

uint32_t intrinsics::ld_dev(Pointer place, int) {
  yield();
  return load_bits(core->global(place.address, 4), 4);
}

void intrinsics::add_atomically(int32_t value, Pointer place) {
  *reinterpret_cast<int32_t *>(core->global(place.address, 4)) += value;
  run->idle_rounds = 0;
}

extern "C" bool pypto_model_run(const Task *task, Fault *fault) {
  Run this_run{fault};
  run = &this_run;
  std::deque<Strand> strands;
  for (int64_t n = 0; n < task->part_count; n++) {
    Strand &strand = strands.emplace_back(*task, task->parts[n]);
    getcontext(&strand.context);
    strand.context.uc_stack.ss_sp = strand.stack.get();
    strand.context.uc_stack.ss_size = STACK_BYTES;
    strand.context.uc_link = &this_run.scheduler;
    makecontext(&strand.context, run_strand, 0);
  }
  take_turns(strands);
  return !this_run.has_failed;
}

}  // namespace pypto_model
