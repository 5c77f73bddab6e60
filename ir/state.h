// The rule that state links obey, and the ways in which a plan updates state.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "ir/plan.h"
#include "ir/signature.h"

namespace thimble {

// Whether each link joins an input and an output of one element type and rank, which no other link
// names.
absl::Status CheckStateLinks(const Signature& signature);

struct StateUpdate {
  enum class Kind : uint8_t {
    // The two have one type, and the output is written over the input.
    kOverwrite,
    // The output is the input followed by more along `axis`, and only that is written. The input's
    // buffer has the output's size, and holds both with `axis` outermost. So no stride depends on
    // the length, or on how much room there is.
    kAppend,
    // The output has a buffer of its own, and the input is only read.
    kReplace,
  };

  Kind kind = Kind::kOverwrite;
  int axis = 0;
};

// A plan does not spell this out: it follows from the link's types and from its buffers.
StateUpdate UpdateOf(const Plan& plan, const StateLink& link);

// The positions of the outputs that no link names.
std::vector<int> OutputsBesideState(const Signature& signature);

// The type of all that the buffer of an input holds.
const TensorType& HeldType(const Plan& plan, int input);

// The one axis along which the two differ, if the room for the output is known before the run.
std::optional<int> AppendAxis(const Signature& signature, const StateLink& link);

// The transpose that moves `axis` to the front.
Ints OutermostFirst(int rank, int axis);

}  // namespace thimble
