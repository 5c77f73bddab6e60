#include "tools/conformance/draws.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/match.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "ir/status.h"
#include "onnx/onnx_pb.h"

namespace thimble {
namespace {

constexpr int64_t kCopies = 1000;
// Among the few hundred elements of all cases, a fair generator strays so far once in 5,000 seeds.
constexpr double kDeviations = 5;

absl::StatusOr<std::vector<Tensor>> RunOnCopies(onnx::ModelProto model, std::vector<Tensor> inputs,
                                                const ModelRunner& run) {
  const Tensor x = inputs[0];
  Ints shape = x.shape();
  shape[0] *= kCopies;
  ASSIGN_OR_RETURN(inputs[0], Tensor::Zeros(x.dtype(), shape));
  for (int64_t i = 0; i < kCopies; ++i) {
    std::copy_n(x.data(), x.byte_size(), inputs[0].data() + i * x.byte_size());
  }
  auto& type = *model.mutable_graph()->mutable_input(0)->mutable_type()->mutable_tensor_type();
  type.mutable_shape()->mutable_dim(0)->set_dim_value(shape[0]);
  const std::string path = ScratchFolder() / "model.onnx";
  RETURN_IF_ERROR(WriteFile(path, model.SerializeAsString()));
  TensorMap named;
  for (int i = 0; const Tensor& input : inputs) named[model.graph().input(i++).name()] = input;
  ASSIGN_OR_RETURN(named, run(path, named));
  std::vector<Tensor> outputs;
  for (const auto& output : model.graph().output()) outputs.push_back(named[output.name()]);
  return outputs;
}

}  // namespace

bool ExpectsParticularDraws(std::string_view name) {
  return name.starts_with("test_bernoulli") ||
         (name.starts_with("test_training_dropout") && !absl::StrContains(name, "zero_ratio"));
}

absl::Status CheckDistribution(const std::string& model_path, const TensorMap& named,
                               const ModelRunner& run) {
  onnx::ModelProto model;
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(model_path));
  if (!model.ParseFromString(bytes)) return Invalid("cannot parse ", model_path);
  std::vector<Tensor> inputs;
  for (const auto& input : model.graph().input()) inputs.push_back(named.at(input.name()));
  ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, RunOnCopies(model, inputs, run));
  const std::string& op = model.graph().node(0).op_type();
  const int64_t size = inputs[0].size();
  for (int i = 0; i < model.graph().output_size(); ++i) {
    if (i >= std::ssize(outputs) || outputs[i].size() != size * kCopies) {
      return absl::DataLossError("an output is missing, or has the wrong size");
    }
  }
  for (int64_t i = 0; i < size; ++i) {
    const double x = inputs[0].GetAsDouble(i);
    // An expanded Bernoulli asks whether a uniform number is greater than x.
    const double chance = op == "Dropout"     ? 1 - inputs[1].GetAsDouble(0)
                          : op == "Bernoulli" ? x
                                              : 1 - x;
    const double value = op == "Dropout" ? x / chance : 1;
    double hits = 0;
    for (int64_t at = i; at < size * kCopies; at += size) {
      const double y = outputs[0].GetAsDouble(at);
      if ((y != 0 && !(std::abs(y - value) <= 1e-5 * std::abs(value))) ||
          (outputs.size() > 1 && (outputs[1].GetAsDouble(at) != 0) != (y != 0))) {
        return absl::DataLossError(absl::StrCat("element ", at, " or its mask is wrong: ", y));
      }
      hits += y != 0 ? 1 : 0;
    }
    if (std::abs(hits - kCopies * chance) >
        kDeviations * std::sqrt(kCopies * chance * (1 - chance))) {
      return absl::DataLossError(absl::StrCat("element ", i, " is drawn ", hits, " times in ",
                                              kCopies, ", with a probability of ", chance));
    }
  }
  return absl::OkStatus();
}

}  // namespace thimble
