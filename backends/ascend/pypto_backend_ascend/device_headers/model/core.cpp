#include "core.h"

namespace pypto_model {
namespace {

constexpr uint64_t KB = 1024;
constexpr uint64_t CAPACITY[] = {192 * KB, 512 * KB, 64 * KB, 64 * KB, 128 * KB};
const char *const SPACE_NAMES[] = {"Vec", "Mat", "Left", "Right", "Acc"};
// PTO-ISA keeps the end of Vec as scratch for any instruction.
constexpr Range LIBRARY_SCRATCH = {184 * KB, 192 * KB};
// NaN in every float format.
constexpr uint8_t POISON = 0xFF;

bool covers(Range range, uint64_t address, uint64_t bytes) {
  return range.start <= address && address <= range.end && bytes <= range.end - address;
}

// Out of line, so that the checks on each access stay small.
[[noreturn, gnu::noinline]] void outside(const char *verb, const char *what) {
  fault(std::string(verb) + " outside " + what);
}

}  // namespace

Core *core = nullptr;

Core::Core(const Task &task, const Part &part) : part(part), task_(task) {
  for (int space = 0; space < 5; space++) {
    if ((Space(space) == Space::VEC) == is_cube()) continue;
    memories_[space].bytes.assign(CAPACITY[space], POISON);
    memories_[space].blocks.resize(CAPACITY[space] / BLOCK);
  }
}

inline Core::Memory &Core::memory(Space space, uint64_t address, uint64_t bytes, const char *verb) {
  Memory &found = memories_[int(space)];
  if (!covers({0, found.bytes.size()}, address, bytes)) outside(verb, SPACE_NAMES[int(space)]);
  return found;
}

inline bool Core::is_in_operand(Space space, uint64_t address, uint64_t bytes) const {
  if (instruction < 0) return false;
  for (const auto &buffer : task_.instructions[instruction].buffers) {
    if (Space(buffer.space) == space && covers(buffer.range, address, bytes)) return true;
  }
  return space == Space::VEC && covers(LIBRARY_SCRATCH, address, bytes);
}

const uint8_t *Core::read(Space space, uint64_t address, uint64_t bytes) {
  Memory &from = memory(space, address, bytes, "reads");
  if (!is_in_operand(space, address, bytes)) outside("reads", "its operands");
  for (uint64_t block = address / BLOCK; block * BLOCK < address + bytes; block++) pipes.read(from.blocks[block]);
  return &from.bytes[address];
}

uint8_t *Core::write(Space space, uint64_t address, uint64_t bytes) {
  Memory &to = memory(space, address, bytes, "writes");
  if (!is_in_operand(space, address, bytes)) outside("writes", "its operands");
  for (uint64_t block = address / BLOCK; block * BLOCK < address + bytes; block++) {
    pipes.write(to.blocks[block], instruction);
  }
  return &to.bytes[address];
}

const uint8_t *Core::overread(Space space, uint64_t address, uint64_t bytes) {
  if (is_in_operand(space, address, bytes)) return read(space, address, bytes);
  return &memory(space, address, bytes, "reads").bytes[address];
}

uint8_t *Core::global(uint64_t address, uint64_t bytes) const {
  for (int64_t n = 0; n < task_.tensor_count; n++) {
    if (covers(task_.tensors[n], address, bytes)) return reinterpret_cast<uint8_t *>(address);
  }
  fault("is out of bounds for its tensor");
}

uint64_t Field::within(int bits, const char *what) const {
  if (value >> bits) {
    fault("overflows: " + std::string(what) + " is " + std::to_string(int64_t(value)) + ", and its field has " +
          std::to_string(bits) + " bits");
  }
  return value;
}

Bits Scalar::as(Type wanted) const {
  return type == wanted ? bits : converted(bits, type, wanted, wanted.is_float() ? Rounding::EVEN : Rounding::ZERO, false);
}

uint64_t aligned(uint64_t address, uint64_t unit) {
  if (address % unit) fault("is misaligned: an address is no multiple of " + std::to_string(unit));
  return address;
}

void store_global(uint8_t *to, Bits bits, Type type) {
  if (!core->registers.stores_add) fault("stores before the kernel has set the atomic mode");
  if (*core->registers.stores_add) bits = computed(Function::ADD, type, load_bits(to, type.bytes), bits);
  store_bits(to, bits, type.bytes);
}

void mark(int number) {
  core->instruction = number;
  core->pipes.start_instruction();
}

void scalar_access(bool writes, int64_t address, int element_bytes, int64_t rows, int64_t cols, int64_t first,
                   int64_t row_step, int64_t col_step) {
  core->pipes.start_intrinsic(PIPE_S);
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t col = 0; col < cols; col++) {
      const uint64_t place = address + (first + row * row_step + col * col_step) * element_bytes;
      if (writes) core->write(Space::VEC, place, element_bytes);
      else core->read(Space::VEC, place, element_bytes);
    }
  }
}

void refuted(const char *message) { fault(std::string("fails an assertion of PTO-ISA: ") + message); }

// Most counts are cut to 8 bits on their way through PTO-ISA's own functions, before any intrinsic sees them.
// Kernels are built with clang's check for that, which calls this in place of a sanitizer's library.
struct IntegerType {
  uint16_t kind, twice_log_bits;  // plus 1 if it is signed
};

struct Truncation {
  const char *file;
  uint32_t line, column;
  const IntegerType *from, *to;
};

extern "C" void __ubsan_handle_implicit_conversion(const Truncation *place, uintptr_t before, uintptr_t after) {
  // PTO-ISA also cuts wider numbers that it never uses, such as the stride between matrices where there is only one.
  if (1 << place->to->twice_log_bits / 2 != 8) return;
  const std::string path = place->file, file = path.substr(path.rfind('/') + 1);
  if (file == "TShl.hpp" || file == "TShr.hpp") return;  // these cut elements, and mean to
  fault("overflows: " + std::to_string(before) + " is cut to " + std::to_string(after) + " at " + file + ":" +
        std::to_string(place->line));
}

}  // namespace pypto_model
