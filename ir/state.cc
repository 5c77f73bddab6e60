#include "ir/state.h"

#include <algorithm>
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
    if (old.type.dtype != next.type.dtype || old.type.rank() != next.type.rank()) {
      return Invalid("output '", next.name, "' is ", next.type, ", so it cannot update input '",
                     old.name, "', which is ", old.type);
    }
  }
  return absl::OkStatus();
}

StateUpdate UpdateOf(const Plan& plan, const StateLink& link) {
  const TensorType& old = plan.signature.inputs[link.input].type;
  const TensorType& next = plan.signature.outputs[link.output].type;
  if (old == next) return {StateUpdate::Kind::kOverwrite};
  const bool has_buffer = std::ranges::any_of(plan.buffers, [&](const Buffer& buffer) {
    return buffer.kind == Buffer::Kind::kOutput && buffer.index == link.output;
  });
  const std::optional<int> axis = AppendAxis(plan.signature, link);
  if (has_buffer || !axis) return {StateUpdate::Kind::kReplace};
  return {StateUpdate::Kind::kAppend, *axis};
}

std::vector<int> OutputsBesideState(const Signature& signature) {
  std::vector<int> outputs;
  for (int i = 0; i < std::ssize(signature.outputs); ++i) {
    if (std::ranges::count(signature.state, i, &StateLink::output) == 0) outputs.push_back(i);
  }
  return outputs;
}

const TensorType& HeldType(const Plan& plan, int input) {
  const Signature& signature = plan.signature;
  const auto link = std::ranges::find(signature.state, input, &StateLink::input);
  const bool appends =
      link != signature.state.end() && UpdateOf(plan, *link).kind == StateUpdate::Kind::kAppend;
  return appends ? signature.outputs[link->output].type : signature.inputs[input].type;
}

std::optional<int> AppendAxis(const Signature& signature, const StateLink& link) {
  const TensorType& old = signature.inputs[link.input].type;
  const TensorType& next = signature.outputs[link.output].type;
  if (BitWidth(old.dtype) < 8) return std::nullopt;
  const std::set<std::string> symbols = SymbolsOf(next.shape);
  for (const std::string& symbol : signature.run_symbols) {
    if (symbols.contains(symbol)) return std::nullopt;
  }
  std::optional<int> found;
  for (int axis = 0; axis < old.rank(); ++axis) {
    if (old.shape[axis] == next.shape[axis]) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found;
}

Ints OutermostFirst(int rank, int axis) {
  Ints perm = Axes(rank);
  if (axis > 0) std::rotate(perm.begin(), perm.begin() + axis, perm.begin() + axis + 1);
  return perm;
}

}  // namespace thimble
