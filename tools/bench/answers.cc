#include "tools/bench/answers.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ir/eval/evaluator.h"
#include "ir/io/npz.h"
#include "ir/onnx/import.h"
#include "ir/status.h"
#include "thimble/compiler.h"
#include "tools/cli/inputs.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// No test's file starts with a dot.
constexpr std::string_view kReferenceFile = ".reference.npz";

// The batch is the first axis of the first input that has axes.
absl::Status FixBatch(absl::Span<const ModelPort> ports, int64_t batch, DimValues& dims) {
  for (const auto& [name, type, is_sequence, is_optional] : ports) {
    if (!type || type->rank() == 0) continue;
    const Dim& first = type->shape[0];
    if (const auto symbol = first.symbol()) {
      dims[std::string(*symbol)] = batch;
    } else if (!first.is_static() || first.value() != batch) {
      return Invalid("cannot run a batch of ", batch, ": the first axis of input '", name,
                     "' is fixed at ", first.ToString());
    }
    return absl::OkStatus();
  }
  return Invalid("cannot run a batch of ", batch, ": no input declares an axis");
}

// Fills in `dims` with the sizes that the inputs give to the model's symbols.
absl::Status CollectDims(absl::Span<const ModelPort> ports, const TensorMap& inputs,
                         DimValues& dims) {
  for (const auto& [name, type, is_sequence, is_optional] : ports) {
    const auto tensor = inputs.find(name);
    if (!type || tensor == inputs.end()) continue;
    for (int axis = 0; axis < std::min(type->rank(), tensor->second.rank()); ++axis) {
      const auto symbol = type->shape[axis].symbol();
      const int64_t size = tensor->second.shape()[axis];
      if (!symbol) continue;
      if (const int64_t wanted = dims.emplace(*symbol, size).first->second; wanted != size) {
        return Invalid("input '", name, "' has ", *symbol, "=", size, ", but expected ", wanted);
      }
    }
  }
  return absl::OkStatus();
}

double RelativeError(const Tensor& actual, const Tensor& expected) {
  double difference = 0;
  double scale = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double a = actual.GetAsDouble(i);
    const double e = expected.GetAsDouble(i);
    if (IsFloat(expected.dtype()) && std::isfinite(a) && std::isfinite(e)) {
      difference = std::max(difference, std::abs(a - e));
      scale = std::max(scale, std::abs(e));
    } else if (a != e && !(std::isnan(a) && std::isnan(e))) {
      return kInfinity;
    }
  }
  return scale > 0 ? difference / scale : difference;
}

absl::Status WriteReference(const std::string& model, const std::string& inputs_npz,
                            const std::string& path) {
  if (!model.ends_with(".onnx") || inputs_npz.empty()) return Invalid("it needs an ONNX model");
  ASSIGN_OR_RETURN(const TensorMap named, ReadNpz(inputs_npz));
  ASSIGN_OR_RETURN(const Graph graph, ImportOnnx(model, {.input_values = named}));
  const Signature signature = graph.signature();
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, OrderInputs(signature.inputs, named));
  ASSIGN_OR_RETURN(const std::vector<Tensor> values, Evaluate(graph, inputs));
  TensorMap outputs;
  for (size_t i = 0; i < values.size(); ++i) outputs[signature.outputs[i].name] = values[i];
  return WriteNpz(path, outputs);
}

absl::StatusOr<AnswerVerdict> Compare(const BenchTest& test, const std::string& file,
                                      const std::string& expected, const std::string& source) {
  const std::string context = absl::StrCat("wrong answer, by ", source);
  ASSIGN_OR_RETURN(const double error, WithContext(OutputError(file, expected), context));
  if (error <= test.tolerance) return AnswerVerdict{source, error};
  return Invalid(context,
                 absl::StrFormat(": off by %.2g of the largest value, over the tolerance of %g",
                                 error, test.tolerance));
}

// Stops at the first of the other files in the folder that disagrees.
absl::StatusOr<AnswerVerdict> CompareWithOthers(const BenchTest& test, const fs::path& file) {
  std::set<fs::path> others;
  std::error_code error;
  for (fs::directory_iterator it(file.parent_path(), error), end; !error && it != end;
       it.increment(error)) {
    if (it->path() != file && it->path().extension() == ".npz") others.insert(it->path());
  }
  AnswerVerdict all;
  for (const fs::path& other : others) {
    ASSIGN_OR_RETURN(const AnswerVerdict one, Compare(test, file, other, other.stem()));
    absl::StrAppend(&all.checked_against, all.checked_against.empty() ? "" : ", ",
                    one.checked_against);
    all.error = std::max(all.error, one.error);
  }
  return all;
}

}  // namespace

absl::StatusOr<BenchJob> PrepareJob(const BenchTest& test, int64_t batch,
                                    const std::string& folder) {
  BenchJob job = {.inputs = test.inputs,
                  .outputs = folder + "/outputs.npz",
                  .cache = folder + "/cache",
                  .batch = batch,
                  .dims = test.dims};
  std::error_code ignored;
  fs::remove_all(folder, ignored);
  RETURN_IF_ERROR(MakeFolders(job.cache));
  if (!test.model.ends_with(".onnx")) return job;

  const absl::StatusOr<Model> loaded = Model::Load(test.model);
  // Another framework may well run a file that Thimble cannot read.
  if (!loaded.ok() && !test.command.empty()) return job;
  RETURN_IF_ERROR(loaded.status());
  const Model& model = *loaded;
  for (const ModelPort& port : model.inputs()) job.input_names.push_back(port.name);
  for (const ModelPort& port : model.outputs()) job.output_names.push_back(port.name);
  if (test.train) return job;
  if (batch > 0) RETURN_IF_ERROR(FixBatch(model.inputs(), batch, job.dims));
  InputRequest request = {
      .random = test.inputs.empty(), .seed = static_cast<uint64_t>(test.seed), .dims = job.dims};
  if (!request.random) request.archive = test.inputs;
  for (const ModelPort& port : model.inputs()) {
    if (!request.random || !port.type) continue;
    for (const Dim& dim : port.type->shape) {
      const auto symbol = dim.symbol();
      if (!symbol || !request.dims.emplace(*symbol, 1).second) continue;
      BenchNote(
          absl::StrCat(test.name, ": taking dimension '", *symbol, "' as 1; set it in 'dims'"));
    }
  }
  ASSIGN_OR_RETURN(const TensorMap inputs, GatherInputs(model.inputs(), request));
  DimValues used;
  RETURN_IF_ERROR(CollectDims(model.inputs(), inputs, used));
  RETURN_IF_ERROR(CollectDims(model.inputs(), inputs, job.dims));
  for (const auto& [name, size] : job.dims) {
    if (!used.contains(name)) return Invalid(test.model, " has no dimension '", name, "'");
  }
  const auto is_used = [&](const auto& bound) { return used.contains(bound.first); };
  if (!test.max_dims.empty() && std::ranges::none_of(test.max_dims, is_used)) {
    return Invalid(test.model, " has none of the dimensions in 'max_dims'");
  }
  if (request.random) {
    job.inputs = folder + "/inputs.npz";
    RETURN_IF_ERROR(WriteNpz(job.inputs, inputs));
  }
  return job;
}

absl::StatusOr<double> OutputError(const std::string& actual_npz, const std::string& expected_npz) {
  ASSIGN_OR_RETURN(const TensorMap actual, ReadNpz(actual_npz));
  ASSIGN_OR_RETURN(const TensorMap expected, ReadNpz(expected_npz));
  if (expected.empty()) return Invalid(expected_npz, " holds no outputs");
  double worst = 0;
  for (const auto& [name, tensor] : expected) {
    const auto found = actual.find(name);
    if (found == actual.end()) return Invalid("output '", name, "' is missing");
    if (found->second.shape() != tensor.shape()) {
      return Invalid("output '", name, "' has the shape [",
                     absl::StrJoin(found->second.shape(), ", "), "], not [",
                     absl::StrJoin(tensor.shape(), ", "), "]");
    }
    worst = std::max(worst, RelativeError(found->second, tensor));
  }
  return worst;
}

absl::StatusOr<AnswerVerdict> JudgeAnswer(const BenchTest& test, const std::string& inputs,
                                          const std::string& file) {
  const std::string reference = fs::path(file).replace_filename(kReferenceFile);
  std::error_code error;
  absl::StatusOr<AnswerVerdict> verdict;
  if (!test.outputs.empty()) {
    verdict = Compare(test, file, test.outputs, fs::path(test.outputs).filename());
  } else {
    if (!fs::exists(reference, error)) {
      verdict = CompareWithOthers(test, file);
      // The evaluator does not train. The file stays, so that the other side fails too.
      if (verdict.ok() || test.train) return verdict;
      BenchNote(absl::StrCat(test.label, ": the outputs differ; asking the reference evaluator"));
      if (const absl::Status status = WriteReference(test.model, inputs, reference); !status.ok()) {
        // The file stays, so that the other side fails too.
        return Invalid(verdict.status().message(),
                       "; the reference evaluator cannot say who is right (", status.message(),
                       "), so name the expected 'outputs'");
      }
    }
    verdict = Compare(test, file, reference, "the reference evaluator");
  }
  if (!verdict.ok()) fs::remove(file, error);
  return verdict;
}

}  // namespace thimble
