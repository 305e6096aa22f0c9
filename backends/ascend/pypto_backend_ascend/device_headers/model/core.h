// One core: its memories and registers, and the checks on each access.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "intrinsics.h"
#include "pipes.h"
#include "task.h"

namespace pypto_model {

constexpr uint64_t BLOCK = 32, REPEAT = 256, FRACTAL_BYTES = 512, FRACTAL_ROWS = 16;

struct Registers {
  // The kernel before may have left anything in these three, so they start unknown.
  std::optional<bool> mask_counts;
  std::optional<std::array<uint64_t, 2>> mask;  // low word first
  std::optional<bool> stores_add;

  uint64_t control = 0, padding = 0;
  uint64_t matrix_rows[2] = {};
  uint64_t addresses[8][8] = {};
  uint8_t comparison[16] = {};
};

class Core {
 public:
  Core(const Task &task, const Part &part);

  bool is_cube() const { return part.lane < 0; }
  uint8_t *vec() { return memories_[int(Space::VEC)].bytes.data(); }

  // On-chip bytes. These check the operands' bounds and the flags.
  const uint8_t *read(Space space, uint64_t address, uint64_t bytes);
  uint8_t *write(Space space, uint64_t address, uint64_t bytes);
  // For intrinsics that always read whole repeats, of which only a part may matter: that may leave the operands.
  const uint8_t *overread(Space space, uint64_t address, uint64_t bytes);
  // Bytes of global memory, which must be the task's.
  uint8_t *global(uint64_t address, uint64_t bytes) const;

  const Part &part;
  Registers registers;
  Pipes pipes;
  int instruction = -1;

 private:
  struct Memory {
    std::vector<uint8_t> bytes;
    std::vector<BlockHistory> blocks;
  };

  Memory &memory(Space space, uint64_t address, uint64_t bytes, const char *verb);
  bool is_in_operand(Space space, uint64_t address, uint64_t bytes) const;

  const Task &task_;
  Memory memories_[5];
};

// The core that runs now.
extern Core *core;

// Ends the task. `text` goes on from the instruction's name: "writes outside its operands".
[[noreturn]] void fault(const std::string &text, int earlier_instruction = -1);

uint64_t aligned(uint64_t address, uint64_t unit = BLOCK);
// Stores an element in global memory, or adds it if atomics are on.
void store_global(uint8_t *to, Bits bits, Type type);

inline uint64_t units(uint64_t count, uint64_t unit) { return (count + unit - 1) / unit; }

}  // namespace pypto_model
