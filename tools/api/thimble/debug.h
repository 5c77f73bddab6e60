// Finds where a wrong number comes from. docs/debugging.md has a tour.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "thimble/compiler.h"  // IWYU pragma: export

namespace thimble {

// A float x agrees with its reference r if |x - r| <= absolute + relative * max(|r|, rms), where
// rms is the root mean square of the reference tensor. Integers and bools get only `absolute`. What
// is left open is chosen by the element type.
struct Tolerance {
  std::optional<double> relative;
  std::optional<double> absolute;
};

// How far a tensor is from its reference.
struct Difference {
  // These three are over the elements that are finite on both sides.
  double absolute = 0;  // The largest |x - r|.
  double relative = 0;  // The largest |x - r| / max(|r|, rms).
  double cosine = 0;    // 1 less the cosine of the angle between the two.

  bool agrees = true;
  int64_t mismatches = 0;  // The elements that do not agree.
  int64_t non_finite = 0;  // Those of them with a NaN or an infinity on either side.
  // For people: the worst of them, or how the types or shapes differ.
  std::string note;

  // Such as `differs in 3 elements: 0.5 against 0.25 at [0, 7]`.
  std::string Verdict() const;
};

struct ComparedTensor {
  enum class Kind : uint8_t {
    kGraphInput,
    kWeight,
    kInput,   // A view or a joined tensor, which is first seen where a kernel reads it.
    kOutput,  // Of a kernel or of the graph.
  };

  Kind kind = Kind::kOutput;
  // In ONNX. Empty for a step's result that exists only inside the plan. A weight that was computed
  // from others has their names.
  std::string name;
  TensorType type;
  // The step that writes or reads it, if any, with the ONNX nodes that it computes.
  std::string kernel;
  std::vector<Origin> nodes;
  // In a dump: which run it is from, counted from 1, and how often the step had run before in it.
  int64_t device = 0;
  int64_t iteration = 1;
  int64_t repeat = 0;
  Difference difference;

  // Such as `an output of node 'stem' (Conv) in kernel conv_packed`.
  std::string Place() const;
};

// "graph_input", "weight", "input" or "output".
std::string_view Name(ComparedTensor::Kind kind);

struct DiffReport {
  std::string a;
  std::string b;
  // Those that both sides have, in execution order.
  std::vector<ComparedTensor> tensors;
  int64_t only_in_a = 0;
  int64_t only_in_b = 0;

  // The first that does not agree. If that is a weight, and the result of its kernel does not agree
  // either, it is that result.
  std::optional<ComparedTensor> first_divergence;
  // The weights of that kernel that do not agree.
  std::vector<std::string> differing_weights;
};

// Aligns two sets of tensors by their ONNX names. Each is a dump or a .npz file, and `b` is the
// reference. It holds one pair of tensors at a time. Having no computed tensor in common is an
// error.
absl::StatusOr<DiffReport> Diff(const std::string& a, const std::string& b,
                                const Tolerance& tolerance = {});

// A page that plots the errors along the graph. It has no scripts, and loads nothing.
std::string ToHtml(const DiffReport& report);

struct CheckOptions {
  CompileOptions compile;  // Its device also runs the model.
  int threads = 0;         // As in RunnerOptions.
  Tolerance tolerance;
  // The folder to write a reproducer into. If it holds anything, a number is added to its name.
  // Empty stands for none.
  std::string reproducer;
};

struct Fault {
  enum class Cause : uint8_t {
    kKernel,    // A step's result does not follow from its inputs.
    kPass,      // A pass has changed what the graph computes.
    kLowering,  // Neither: what is left are views, buffers, packed weights and transfers.
  };

  Cause cause = Cause::kKernel;
  ComparedTensor tensor;
  // With kPass: the first pass that changes that tensor, and its place in the pipeline, from 1.
  std::string pass;
  int pass_number = 0;

  // The folder of a graph that shows the same fault, and how many of its nodes compute.
  std::string reproducer;
  int64_t reproducer_nodes = 0;
  absl::Status reproducer_error;  // Why it could not be written.
};

// "kernel", "pass" or "lowering".
std::string_view Name(Fault::Cause cause);

struct CheckReport {
  // Each step that computes, against the evaluator on the inputs that the step really had. Of a
  // step in a loop, it has the first trip that does not agree, or else the furthest.
  std::vector<ComparedTensor> steps;
  // Each ONNX tensor that the plan holds, against the model as it was before any pass, evaluated
  // from the nearest such tensors before it.
  std::vector<ComparedTensor> tensors;
  std::optional<Fault> first_divergence;
};

// Compiles as CompileFor does, runs once, and judges each step and tensor by itself, so that no
// rounding accumulates. It holds all tensors of the run, whatever the plan's budget.
absl::StatusOr<CheckReport> Check(const Model& model, const TensorMap& inputs,
                                  const CheckOptions& options = {});

// The same for the folder of a reproducer, which has its own inputs.
absl::StatusOr<CheckReport> CheckReproducer(const std::string& folder,
                                            const CheckOptions& options = {});

}  // namespace thimble
