#include "ir/footprint.h"

#include <algorithm>
#include <set>
#include <string>

#include "ir/status.h"

namespace thimble {

int64_t BufferBytes(const Plan& plan, int buffer) {
  return plan.buffers[buffer].bytes.Substitute(plan.bounds).value();
}

absl::Status CheckBounded(const Signature& signature, const DimValues& bounds) {
  std::set<std::string> symbols;
  for (const TensorInfo& input : signature.inputs) {
    for (const Dim& dim : input.type.shape) dim.CollectSymbols(symbols);
  }
  for (const std::string& symbol : symbols) {
    if (!bounds.contains(symbol)) {
      return Invalid("a memory budget needs a size or a bound for dimension '", symbol, "'");
    }
  }
  return absl::OkStatus();
}

Footprint FootprintOf(const Plan& plan) {
  std::set<int> state_inputs;
  for (const StateLink& link : plan.signature.state) state_inputs.insert(link.input);
  // Even an empty block takes a page.
  Footprint footprint = {.arena =
                             RoundUp(std::max<int64_t>(plan.budget->arena_bytes, 1), kPageBytes)};
  bool has_weights = false;
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.is_slow) continue;
    if (buffer.kind == Buffer::Kind::kWeight) {
      has_weights = true;
      footprint.weights += RoundUp(BufferBytes(plan, i), kSlotAlignment);
    } else if (buffer.kind == Buffer::Kind::kInput && state_inputs.contains(buffer.index)) {
      footprint.state += RoundUp(BufferBytes(plan, i), kSlotAlignment);
    }
  }
  footprint.weights =
      RoundUp(std::max<int64_t>(footprint.weights, has_weights ? 1 : 0), kPageBytes);
  footprint.state = RoundUp(footprint.state, kPageBytes);
  return footprint;
}

}  // namespace thimble
