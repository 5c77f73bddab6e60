// Memory for the buffers whose sizes only the run decides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/program.h"

namespace thimble {

// For each buffer, whether it is *late*: its size, or that of the output in it, mentions one of the
// run's symbols.
std::vector<bool> LateBuffers(const Plan& plan);

// A late buffer has a block to itself from its first use until its last. Blocks are kept and passed
// on, so runs of similar sizes allocate none, and there are never more than were in use at once.
class LateMemory {
 public:
  // Both must outlive it.
  LateMemory(const Program& program, const Device& device);

  bool is_late(size_t buffer) const { return is_late_[buffer]; }
  // It has no storage outside the buffer's lifetime.
  const Block& block(int buffer) const { return held_[buffer]; }
  int64_t bytes() const;

  // Gives the buffer at least that much room, and keeps its contents.
  absl::Status Reserve(int buffer, int64_t bytes, Queue& queue);
  // For one step at a time.
  absl::StatusOr<Address> Scratch(int64_t bytes);
  // Takes back the blocks of the buffers whose last step lies from `begin` until before `end`.
  void Pass(size_t begin, size_t end);
  // Takes back all. A block that a result still refers to is left to that.
  void Reset();
  void Free();

 private:
  absl::StatusOr<Block> Take(int64_t bytes, int64_t wanted);
  void GiveBack(Block& block);

  const Program* program_;
  const Device* device_;
  std::vector<bool> is_late_;
  std::vector<std::vector<int>> ending_;  // By step.
  std::vector<Block> held_;               // By buffer.
  std::vector<Block> free_;
  Block scratch_;
};

}  // namespace thimble
