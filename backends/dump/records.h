// What a dump's manifest says. docs/dump.md has the format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/target.h"

namespace thimble {

struct TensorStatistics {
  // These four are over the finite elements. Without any, the norm is 0 and the others are NaN.
  double least = 0;
  double most = 0;
  double mean = 0;
  double l2_norm = 0;
  int64_t nans = 0;
  int64_t negative_infinities = 0;
  int64_t positive_infinities = 0;
  int64_t zeros = 0;

  bool is_finite() const { return nans + negative_infinities + positive_infinities == 0; }
};

struct DumpedTensor {
  enum class Kind : uint8_t { kGraphInput, kWeight, kInput, kOutput };

  Kind kind = Kind::kInput;
  // Its place among the inputs or the outputs of its kernel, or among the graph's inputs. A weight
  // that a kernel reads counts as one of its inputs.
  int index = 0;
  // The ONNX tensors that it stands for, each with the transpose that gives it from `shape`. It has
  // none if it exists only inside the plan.
  std::vector<TensorName> names;
  // For a weight, the model's weights that it was computed from.
  std::vector<std::string> sources;
  // As in the plan. Its file has a wider type if NumPy lacks this one.
  DType dtype = DType::kF32;
  Ints shape;
  // Relative to the manifest's folder. Empty if only statistics were saved.
  std::string file;
  // Its key, if the file is a .npz archive.
  std::string member;
  // Set if the file holds a weight as the kernel has packed it, along one axis. Without a layout,
  // those are bytes that only the kernel understands.
  std::string packing;
  PackedLayout packed_layout;
  std::optional<TensorStatistics> statistics;
};

// One execution of a step of the plan.
struct DumpedKernel {
  // Which of the graph's plans has the step. A session has several if it compiles again.
  int64_t plan = 0;
  int64_t step = 0;
  // Starts the names of its files. It rises within an iteration.
  int64_t order = 0;
  // How often the step has run before in this iteration: in a loop, or for an earlier batch.
  int64_t repeat = 0;
  std::string kernel;
  Role role = Role::kForward;
  std::vector<Origin> nodes;
  // Its inputs and weights, and then its outputs. The last of several steps that write one ONNX
  // tensor has the whole of it as a further output.
  std::vector<DumpedTensor> tensors;
};

// One run, or one update in training.
struct DumpedIteration {
  int64_t number = 0;  // From 1, in both modes.
  // The graph's inputs, and in training the weights as they were before the update.
  std::vector<DumpedTensor> inputs;
  std::vector<DumpedKernel> kernels;  // In the order in which they ran.
};

// Whose dump a manifest describes.
struct DumpInfo {
  std::string net_name;
  bool is_asynchronous = false;
  int64_t device_id = 0;
  int64_t graph = 0;
  std::string target;  // "cpu" or "opencl".
  std::string device;  // For people.
};

}  // namespace thimble
