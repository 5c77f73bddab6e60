// Counts the device memory that the caller holds, as a tool outside the program would.
#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>

#include "backends/opencl/testing/icd_driver.h"

namespace thimble::opencl::icd {
namespace {

struct Holding {
  int64_t bytes = 0;
  cl_mem parent = nullptr;
  int references = 1;
  int sub_buffers = 0;
};

std::map<cl_mem, Holding>& Holdings() {
  static auto& holdings = *new std::map<cl_mem, Holding>();
  return holdings;
}

void DropIfUnused(cl_mem memory) {
  const Holding holding = Holdings().at(memory);
  if (holding.references > 0 || holding.sub_buffers > 0) return;
  Holdings().erase(memory);
  State().buffer_bytes -= holding.bytes;
  if (holding.parent == nullptr) return;
  --Holdings().at(holding.parent).sub_buffers;
  DropIfUnused(holding.parent);
}

}  // namespace

void CountBuffer(cl_mem buffer, int64_t bytes) {
  const std::scoped_lock lock(Mutex());
  Holdings()[buffer] = {bytes};
  IcdState& state = State();
  state.buffer_bytes += bytes;
  if (state.buffer_bytes <= state.peak_buffer_bytes) return;
  state.peak_buffer_bytes = state.buffer_bytes;
  if (const char* file = std::getenv("THIMBLE_TEST_ICD_PEAK")) {
    std::ofstream(file) << state.peak_buffer_bytes << '\n';
  }
}

void CountSubBuffer(cl_mem part, cl_mem parent) {
  const std::scoped_lock lock(Mutex());
  Holdings()[part] = {.parent = parent};
  ++Holdings().at(parent).sub_buffers;
}

void CountHolders(cl_mem memory, int change) {
  const std::scoped_lock lock(Mutex());
  const auto found = Holdings().find(memory);
  if (found == Holdings().end()) return;
  found->second.references += change;
  DropIfUnused(memory);
}

void CountUse(cl_mem memory) {
  const std::scoped_lock lock(Mutex());
  const auto found = Holdings().find(memory);
  if (found != Holdings().end() && found->second.sub_buffers > 0) ++State().uses_of_parents;
}

}  // namespace thimble::opencl::icd
