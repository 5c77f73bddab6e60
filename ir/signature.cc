#include "ir/signature.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "ir/status.h"

namespace thimble {
namespace {

absl::Status Mismatch(const TensorInfo& input, const Tensor& given, const DimValues& known) {
  DimValues relevant;
  for (const Dim& dim : input.type.shape) {
    if (const auto symbol = dim.symbol(); symbol && known.contains(*symbol)) {
      relevant.insert(*known.find(*symbol));
    }
  }
  return Invalid("input '", input.name, "' is ", given.type(), ", but the model expects ",
                 input.type, relevant.empty() ? "" : " with ", ToString(relevant));
}

}  // namespace

std::string Describe(absl::Span<const Origin> origins) {
  if (origins.empty()) return "";
  return absl::StrCat(origins.size() == 1 ? "node " : "nodes ",
                      absl::StrJoin(origins, ", ", [](std::string* out, const Origin& origin) {
                        absl::StrAppend(out, "'", origin.name, "' (", origin.op_type, ")");
                      }));
}

std::vector<bool> StateInputs(const Signature& signature) {
  std::vector<bool> is_state(signature.inputs.size());
  for (const StateLink& link : signature.state) is_state[link.input] = true;
  return is_state;
}

absl::StatusOr<std::vector<Tensor>> OrderInputs(absl::Span<const TensorInfo> inputs,
                                                const TensorMap& named) {
  std::vector<Tensor> ordered;
  std::vector<std::string> faults;
  for (const TensorInfo& input : inputs) {
    if (const auto found = named.find(input.name); found != named.end()) {
      ordered.push_back(found->second);
    } else {
      faults.push_back(absl::StrCat("input '", input.name, "' (", input.type, ") is missing"));
    }
  }
  for (const auto& [name, tensor] : named) {
    if (std::ranges::count(inputs, name, &TensorInfo::name) == 0) {
      faults.push_back(absl::StrCat("the model has no input '", name, "'"));
    }
  }
  if (!faults.empty()) return Invalid(absl::StrJoin(faults, "; "));
  return ordered;
}

absl::StatusOr<DimValues> BindSymbols(const Signature& signature, absl::Span<const Tensor> inputs) {
  if (inputs.size() != signature.inputs.size()) {
    return Invalid("the model takes ", signature.inputs.size(), " inputs, but got ", inputs.size());
  }
  DimValues values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& input = signature.inputs[i];
    if (inputs[i].dtype() != input.type.dtype || inputs[i].rank() != input.type.rank()) {
      return Mismatch(input, inputs[i], {});
    }
    RETURN_IF_ERROR(
        WithContext(CheckShape(inputs[i].type().shape), absl::StrCat("input '", input.name, "'")));
    for (int axis = 0; axis < input.type.rank(); ++axis) {
      const auto symbol = input.type.shape[axis].symbol();
      if (!symbol) continue;
      if (inputs[i].shape()[axis] > kMaxSymbolValue) {
        return Invalid("input '", input.name, "': dimension '", *symbol, "' is past the limit of ",
                       kMaxSymbolValue);
      }
      values.emplace(*symbol, inputs[i].shape()[axis]);
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& input = signature.inputs[i];
    for (int axis = 0; axis < input.type.rank(); ++axis) {
      if (input.type.shape[axis].Substitute(values) != inputs[i].shape()[axis]) {
        return Mismatch(input, inputs[i], values);
      }
    }
  }
  RETURN_IF_ERROR(CheckRequirements(signature.requirements, values));
  return values;
}

absl::Status CheckBounds(const DimValues& values, const DimValues& bounds) {
  for (const auto& [name, value] : values) {
    const auto bound = bounds.find(name);
    if (bound != bounds.end() && value > bound->second) {
      return Invalid("dimension '", name, "' is ", value,
                     ", but the model was compiled for at most ", bound->second);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRequirements(absl::Span<const Requirement> requirements,
                               const DimValues& values) {
  for (const auto& [a, b, source] : requirements) {
    if (a.Substitute(values) == b.Substitute(values)) continue;
    return WithContext(
        absl::FailedPreconditionError(
            absl::StrCat("the sizes ", a, " and ", b, " must be equal, but with ", ToString(values),
                         " they are ", a.Substitute(values), " and ", b.Substitute(values))),
        source);
  }
  return absl::OkStatus();
}

std::string ToString(const DimValues& values) {
  return absl::StrJoin(values, ", ", absl::PairFormatter("="));
}

}  // namespace thimble
