#include "ir/state.h"

#include <set>

#include "ir/status.h"

namespace thimble {

absl::Status CheckStateLinks(const Signature& signature) {
  std::set<int> inputs;
  std::set<int> outputs;
  for (const auto& [input, output] : signature.state) {
    if (input < 0 || input >= std::ssize(signature.inputs) || output < 0 ||
        output >= std::ssize(signature.outputs)) {
      return Invalid("state names an input or an output that does not exist");
    }
    const TensorInfo& old = signature.inputs[input];
    const TensorInfo& next = signature.outputs[output];
    if (!inputs.insert(input).second || !outputs.insert(output).second) {
      return Invalid("input '", old.name, "' or output '", next.name, "' is linked twice");
    }
    if (old.type != next.type) {
      return Invalid("output '", next.name, "' is ", next.type, ", so it cannot update input '",
                     old.name, "', which is ", old.type);
    }
  }
  return absl::OkStatus();
}

}  // namespace thimble
