// What stands behind a State.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/program.h"
#include "thimble/state.h"

namespace thimble {

class StateStore {
 public:
  // `inputs` are all those of the model, and `dims` its fixed dimensions.
  static absl::StatusOr<State> Create(std::shared_ptr<const Device> device,
                                      std::vector<ModelPort> inputs,
                                      absl::Span<const StateLink> links, DimValues dims);
  static StateStore& Of(State& state) { return *state.store_; }

  // Refuses a model or a device that this state is not for.
  absl::Status CheckLinks(absl::Span<const StateLink> links) const;
  absl::Status CheckFits(const Signature& signature, const Device& device) const;
  // The inputs that are not state, in order. The error lists every missing or unknown name.
  absl::StatusOr<std::vector<Tensor>> Order(const TensorMap& named) const;
  // All inputs, from those that are not state. Only the types of the added ones may be looked at.
  absl::StatusOr<std::vector<Tensor>> Complete(absl::Span<const Tensor> given) const;
  // Makes room for a run, and puts the state's tensors among all its `inputs` and `outputs`.
  absl::Status Lend(const Program& program, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs);
  // Takes on the results of that run.
  void Advance(const Plan& plan, absl::Span<Tensor> outputs);

 private:
  friend class State;

  struct Slot {
    StateLink link;
    bool is_fresh = true;
    // It has the value's shape, but its elements lie with the axis `outer` outermost.
    Tensor value;
    int outer = 0;
    Tensor spare;  // For the next value, if that cannot be written in place.
  };

  absl::StatusOr<size_t> Find(std::string_view input) const;
  Ints FreshShape(const Slot& slot, const DimValues& dims) const;
  absl::Status Rearrange(Slot& slot, int outer);
  absl::Status Reserve(Slot& slot, int64_t needed, int64_t wanted, const Program& program);

  std::shared_ptr<const Device> device_;
  std::vector<ModelPort> inputs_;
  std::vector<bool> is_state_;
  DimValues dims_;
  std::vector<Slot> slots_;
  int64_t copied_bytes_ = 0;
};

}  // namespace thimble
