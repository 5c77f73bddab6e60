// What a graph or a plan takes and gives, and the check of a caller's tensors against it.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/shape.h"
#include "ir/tensor.h"

namespace thimble {

// An ONNX node that a node or a step stands for.
struct Origin {
  std::string name;
  std::string op_type;

  friend bool operator==(const Origin&, const Origin&) = default;
};

// Such as `node 'conv1' (Conv)`, for messages. Empty if there are no origins.
std::string Describe(absl::Span<const Origin> origins);

// Two sizes that must be equal. `a <= b` is spelled `min(a, b) == a`.
struct Requirement {
  Dim a;
  Dim b;
  std::string source;  // Who needs it, for the message.
};

struct TensorInfo {
  std::string name;
  TensorType type;
};

// An output that is the next value of an input. If the two have one type, a run writes it over the
// input; ir/state.h has the other cases. Each input and output stands in at most one link.
struct StateLink {
  int input = 0;
  int output = 0;

  friend bool operator==(const StateLink&, const StateLink&) = default;
};

// Each symbol is, on its own, a size of some input, or else one of `run_symbols`.
struct Signature {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<Requirement> requirements;  // Those that the sizes of the inputs settle.
  std::vector<StateLink> state;
  // The symbols that get their values during a run, from data or from control flow.
  std::vector<std::string> run_symbols;
};

// For each input, whether it is state.
std::vector<bool> StateInputs(const Signature& signature);

// The tensors of `named` in the order of `inputs`. The error lists every missing or unknown name.
absl::StatusOr<std::vector<Tensor>> OrderInputs(absl::Span<const TensorInfo> inputs,
                                                const TensorMap& named);

// The value of each symbol for tensors of these types, which must fit the signature's inputs and
// meet its requirements. A failed requirement is a FailedPrecondition error.
absl::StatusOr<DimValues> BindSymbols(const Signature& signature, absl::Span<const Tensor> inputs);

// Refuses a value that is past its bound.
absl::Status CheckBounds(const DimValues& values, const DimValues& bounds);

// Checks the requirements under `values`, which must name every symbol.
absl::Status CheckRequirements(absl::Span<const Requirement> requirements, const DimValues& values);

// Such as `batch=1, seq=128`.
std::string ToString(const DimValues& values);

}  // namespace thimble
