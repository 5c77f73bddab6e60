#include "tools/api/debug/reproducer.h"

#include <filesystem>
#include <memory>
#include <utility>

#include "absl/strings/strip.h"
#include "ir/eval/evaluator.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/npz.h"
#include "ir/rules/verify.h"
#include "ir/status.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

constexpr std::string_view kReproducerHeading = "# Thimble reproducer, version 1";
constexpr const char* kGraphFile = "graph.txt";
constexpr const char* kWeightsFile = "weights.bin";
constexpr const char* kInputsFile = "inputs.npz";
// Up to this many elements, a weight is easier to read in the text.
constexpr int64_t kMostListedElements = 16;

// Moves the weights of a graph, and of its bodies, into one file.
class WeightMover {
 public:
  explicit WeightMover(AtomicFile& file) : file_(file) {}

  absl::Status Move(Graph& graph) {
    for (size_t i = 0; i < graph.nodes().size(); ++i) {
      Attributes& attributes = graph.node(static_cast<NodeId>(i)).attributes;
      const Attributes originals = attributes;
      for (const auto& [key, value] : originals) {
        if (const auto* body = std::get_if<Subgraph>(&value)) {
          Graph copy = body->graph();
          RETURN_IF_ERROR(Move(copy));
          attributes.Set(key, Subgraph(std::move(copy)));
        } else if (const auto* weight = std::get_if<Constant>(&value);
                   weight != nullptr && !weight->is_literal()) {
          ASSIGN_OR_RETURN(Constant moved, Move(*weight));
          attributes.Set(key, std::move(moved));
        }
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Constant> Move(const Constant& weight) {
    ASSIGN_OR_RETURN(const Tensor value, weight.Load());
    if (value.size() <= kMostListedElements) return Constant::Weight(weight.name(), value);
    const int64_t offset = std::exchange(end_, end_ + value.byte_size());
    RETURN_IF_ERROR(file_.Write(offset, {reinterpret_cast<const char*>(value.data()),
                                         static_cast<size_t>(value.byte_size())}));
    // The text takes only the source's name.
    return Constant::Weight(weight.name(), value.dtype(), value.shape(),
                            MemorySource(kWeightsFile, ""), offset);
  }

  AtomicFile& file_;
  int64_t end_ = 0;
};

absl::StatusOr<std::filesystem::path> MakeEmptyFolder(std::string_view wanted) {
  while (wanted.size() > 1 && wanted.ends_with('/')) wanted.remove_suffix(1);
  std::error_code error;
  std::filesystem::path folder = wanted;
  for (int number = 2; std::filesystem::exists(folder, error); ++number) {
    if (std::filesystem::is_directory(folder, error) && std::filesystem::is_empty(folder, error)) {
      return folder;
    }
    folder = absl::StrCat(wanted, "-", number);
  }
  std::filesystem::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), folder.string());
  return folder;
}

absl::Status WriteReproducerFiles(Problem& problem, const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(const auto weights, AtomicFile::Create(folder / kWeightsFile));
  RETURN_IF_ERROR(WeightMover(*weights).Move(problem.graph));
  RETURN_IF_ERROR(weights->Commit());
  TensorMap inputs;
  for (const Port& port : problem.graph.inputs()) {
    inputs.emplace(port.name, problem.inputs[inputs.size()]);
  }
  RETURN_IF_ERROR(WriteNpz(folder / kInputsFile, inputs));
  return WriteFile(folder / kGraphFile,
                   absl::StrCat(kReproducerHeading, "\n", PrintGraph(problem.graph)));
}

}  // namespace

absl::StatusOr<std::string> WriteReproducer(Problem problem, const std::string& folder) {
  ASSIGN_OR_RETURN(const std::filesystem::path taken, MakeEmptyFolder(folder));
  absl::Status status = WriteReproducerFiles(problem, taken);
  if (status.ok()) return taken.string();
  std::error_code ignored;
  for (const char* name : {kWeightsFile, kInputsFile}) {
    std::filesystem::remove(taken / name, ignored);
  }
  std::filesystem::remove(taken, ignored);
  return status;
}

absl::StatusOr<Problem> ReadReproducer(const std::string& folder) {
  const std::string path = std::filesystem::path(folder) / kGraphFile;
  ASSIGN_OR_RETURN(const std::string text,
                   WithContext(ReadFile(path), "expected an ONNX file or a reproducer's folder"));
  if (absl::StripSuffix(std::string_view(text).substr(0, text.find('\n')), "\r") !=
      kReproducerHeading) {
    return Invalid(path, ": expected the first line to be '", kReproducerHeading, "'");
  }
  absl::StatusOr<Graph> graph = ParseGraph(text, folder);
  if (!graph.ok()) return Invalid(path, ":", graph.status().message());
  RETURN_IF_ERROR(WithContext(Verify(*graph), path));

  const Signature signature = graph->signature();
  ASSIGN_OR_RETURN(const TensorMap named, ReadNpz(std::filesystem::path(folder) / kInputsFile));
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs,
                   WithContext(OrderInputs(signature.inputs, named), folder));
  // Types that NumPy lacks were widened.
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = signature.inputs[i].type.dtype;
    if (inputs[i].dtype() == dtype) continue;
    ASSIGN_OR_RETURN(inputs[i],
                     EvaluateOp(Op::kMap, {{"program", ScalarProgram::Of(ScalarOp::kCast, dtype)}},
                                {inputs[i]}));
  }
  return Problem{*std::move(graph), std::move(inputs)};
}

}  // namespace thimble
