// The plan: what the compiler hands to the runtime. It is plain data, and unless it has a budget
// holds nothing that depends on a device or a thread count.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/attributes.h"
#include "ir/graph.h"
#include "ir/signature.h"
#include "ir/target.h"

namespace thimble {

struct Buffer {
  enum class Kind : uint8_t {
    // The caller's memory, for Signature::inputs[index]. Steps write to it only if it is state, and
    // then it also holds the linked output, unless that has a buffer of its own.
    kInput,
    kOutput,     // Holds Signature::outputs[index], densely, once the run is over.
    kWeight,     // Plan::weights[index].
    kTemporary,  // Its place is free outside its lifetime.
  };

  Kind kind = Kind::kTemporary;
  int index = 0;
  Dim bytes;
  // The steps that first write it and last use it. An output stays live to the end.
  int first_step = 0;
  int last_step = 0;
  // Whether it lies in the slower tier: a file for the CPU, and host memory for another device.
  // Only a transfer, its wait and a gather_rows may touch it.
  bool is_slow = false;
};

// A tensor as a step sees it: element i is at `offset + dot(i, strides)` elements into the buffer.
// For a packed weight, the type is that of the tensor before packing and the strides mean nothing.
struct View {
  int buffer = 0;
  TensorType type;
  Shape strides;
  Dim offset;
  std::vector<TensorName> names;
};

// Every target has this kernel, which copies its input to its output through any strides.
inline constexpr std::string_view kCopyKernel = "copy";

// These belong to no target.

// Sums its dense output, which is also its input, over all processes.
inline constexpr std::string_view kAllReduceKernel = "all_reduce";
// Copies a dense view between a slow buffer and one that is not.
inline constexpr std::string_view kTransferKernel = "transfer";
// Those two go on while later steps run, until a wait with the same operands. Meanwhile no step
// touches their output's buffer, or writes to their input's.
inline constexpr std::string_view kWaitKernel = "wait";
// A gather along axis 0 of a slow, dense weight by one dense index, which reads just those rows.
inline constexpr std::string_view kGatherRowsKernel = "gather_rows";

// These steer the run, and the executor does them itself. The result of each is empty. An `if` or a
// `while` and the steps up to its `end` form a block, and blocks nest. The `end`, like the step
// that opens the block, has an empty view of each buffer that is used both inside and outside it,
// so that a lifetime from first use to last is right, however often the block runs.
//
// A buffer keeps its contents when a symbol changes its size.

// (x?) {symbols, values?}: sets the symbols to `values`, which mention none of them, or else the
// one symbol to the i64 scalar x.
inline constexpr std::string_view kBindKernel = "bind";
// () {sizes, source}: ends the run with an error unless the two sizes are equal.
inline constexpr std::string_view kRequireKernel = "require";
// (condition, ...): runs the steps up to its `else` if the bool scalar is true, and otherwise the
// rest of the block.
inline constexpr std::string_view kIfKernel = "if";
inline constexpr std::string_view kElseKernel = "else";
// (condition?, ...) {symbols, trips?, conditional?}: repeats its block up to `trips` times and, if
// `conditional`, while the bool scalar is true. The one symbol counts the finished trips.
inline constexpr std::string_view kWhileKernel = "while";
inline constexpr std::string_view kEndKernel = "end";

// One call of a kernel.
struct Step {
  std::string kernel;
  Attributes attributes;  // Those of the node that it computes.
  std::vector<View> inputs;
  std::vector<View> outputs;
  std::vector<Origin> origins;
  Role role = Role::kForward;
  Dim flops;

  // Such a step computes nothing, and needs no scratch.
  bool is_transfer_or_wait() const { return kernel == kTransferKernel || kernel == kWaitKernel; }
};

inline bool IsControl(const Step& step) {
  return step.kernel == kBindKernel || step.kernel == kRequireKernel || step.kernel == kIfKernel ||
         step.kernel == kElseKernel || step.kernel == kWhileKernel || step.kernel == kEndKernel;
}

// A constant as a kernel wants it.
struct PlanWeight {
  ValueId value;  // In Plan::recipes.
  Packing packing;
  int64_t offset = 0;  // In the block of all packed weights; a multiple of 64.
  int64_t bytes = 0;
  // The weights of the model that it is computed from, for people. None for a literal.
  std::vector<std::string> sources;
};

// A place in the arena.
struct Slot {
  int64_t offset = 0;
  int64_t bytes = 0;
};

// How a plan holds a memory budget, for every size up to its bounds.
struct Budget {
  int64_t bytes = 0;  // As the user named it.
  int threads = 0;    // The most that the scratch was sized for.
  int64_t arena_bytes = 0;
  // One for each buffer, and then one for each step's scratch. That of a buffer which is slow, an
  // input or a weight is empty.
  std::vector<Slot> slots;
};

struct Plan {
  std::string target;
  Signature signature;
  // The largest value of each symbol that has a bound.
  DimValues bounds;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::optional<Budget> budget;

  std::vector<PlanWeight> weights;
  int64_t weight_bytes = 0;
  // How each of `weights` is computed from the model's own. It has no inputs, and its outputs are
  // the values of `weights`, in order. Running a plan never looks at it.
  Graph recipes;
};

}  // namespace thimble
