#ifdef __CPU_SIM
}  // namespace pypto_kernel

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <string>

namespace pypto_kernel {

// The simulator's adds are atomic only within one process, and each chip is a process. They all have one parent.
struct AmongChips {
  const int parent = open(("/proc/" + std::to_string(getppid())).c_str(), O_RDONLY);
  AmongChips() { require(flock(parent, LOCK_EX) == 0, "the simulated chips cannot take turns to add"); }
  ~AmongChips() { close(parent); }
};
#else
struct AmongChips {};
#endif
