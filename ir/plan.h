// The plan: what the compiler hands to the runtime. It is plain data, and holds nothing that
// depends on a device or a thread count.
#pragma once

#include <cstdint>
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
    // then it also holds the linked output, which has no buffer of its own.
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

// These two belong to no target. An all_reduce sums its dense output, which is also its input, over
// all processes, and may go on while later steps run. No step touches that view again until a wait
// that has the same input and output.
inline constexpr std::string_view kAllReduceKernel = "all_reduce";
inline constexpr std::string_view kWaitKernel = "wait";

// One call of a kernel.
struct Step {
  std::string kernel;
  Attributes attributes;  // Those of the node that it computes.
  std::vector<View> inputs;
  std::vector<View> outputs;
  std::vector<Origin> origins;
  Role role = Role::kForward;
  Dim flops;
};

// A constant as a kernel wants it.
struct PlanWeight {
  ValueId value;  // In Plan::recipes.
  Packing packing;
  int64_t offset = 0;  // In the block of all packed weights; a multiple of 64.
  int64_t bytes = 0;
};

struct Plan {
  std::string target;
  Signature signature;
  // The largest value of each symbol that has a bound.
  DimValues bounds;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;

  std::vector<PlanWeight> weights;
  int64_t weight_bytes = 0;
  // How each of `weights` is computed from the model's own. It has no inputs, and its outputs are
  // the values of `weights`, in order. Running a plan never looks at it.
  Graph recipes;
};

}  // namespace thimble
