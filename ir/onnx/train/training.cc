#include "ir/onnx/training.h"

#include <algorithm>
#include <utility>

#include "ir/builder.h"
#include "ir/onnx/import_model.h"
#include "ir/onnx/train/batch.h"
#include "ir/onnx/train/head.h"
#include "ir/onnx/train/weights.h"
#include "ir/onnx/train/write.h"
#include "ir/status.h"

namespace thimble {
namespace {

// The model that is trained and saved. Importing and saving make it alike, from the same file.
struct Prepared {
  EditableModel model;
  std::vector<std::string> head_weights;
};

// Has the output of that name, if there is one, change places with the first, and says where it
// was.
int BringToFront(EditableModel& model, const std::string& name) {
  auto& outputs = *model.graph().mutable_output();
  for (int i = 1; i < outputs.size(); ++i) {
    if (outputs[i].name() != name) continue;
    outputs.SwapElements(0, i);
    return i;
  }
  return 0;
}

absl::StatusOr<Prepared> Prepare(const std::shared_ptr<const ByteSource>& source,
                                 const std::optional<NewHead>& head) {
  ASSIGN_OR_RETURN(EditableModel model, EditableModel::Read(source));
  RETURN_IF_ERROR(SeparateWeights(model));
  std::vector<std::string> names;
  if (head) {
    const int place = BringToFront(model, head->output);
    ASSIGN_OR_RETURN(names, ReplaceHead(model, head->classes, head->seed));
    model.graph().mutable_output()->SwapElements(0, place);
  }
  return Prepared{std::move(model), std::move(names)};
}

// Only the loss reads the outputs in training, so the others may change with the first.
void SkipSoftmax(EditableModel& model) {
  onnx::NodeProto* last = LastComputingNode(model);
  if (last == nullptr || !IsOp(*last, {"Softmax"})) return;
  last->set_op_type("Identity");
  last->clear_attribute();
}

// Gives each input the shape of its examples, after a first size that stays as the file has it.
absl::Status FixExampleShapes(OnnxGraph& graph, const TrainingImportOptions& options) {
  for (const auto& [name, shape] : options.example_shapes) {
    const auto input = std::ranges::find(graph.inputs, name, &OnnxPort::name);
    if (input == graph.inputs.end()) return Invalid("the model has no input '", name, "'");
    Shape given = ToShape(shape);
    const bool has_first = input->shape && !input->shape->empty();
    given.insert(given.begin(), has_first ? input->shape->front() : Dim::Symbol(kBatchSymbol));
    const auto fits = [](const Dim& own, const Dim& size) {
      return !own.is_static() || own == size;
    };
    if (input->shape && !std::ranges::equal(*input->shape, given, fits)) {
      return Invalid("input '", name, "' is ", Describe(*input),
                     ", whose first axis must count examples, but each example has the shape ",
                     ToString(shape));
    }
    input->shape = std::move(given);
  }
  for (const OnnxPort& input : graph.inputs) {
    if (input.shape && !input.shape->empty()) continue;
    return Invalid("input '", input.name, "' is ", Describe(input),
                   ", with no first axis to count examples");
  }
  return absl::OkStatus();
}

Graph WithoutDeadNodes(const Graph& graph) {
  std::vector<ValueId> roots;
  roots.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) roots.push_back(output.value);
  return Reorder(graph, Ancestors(graph, roots));
}

class TrainingImporter {
 public:
  TrainingImporter(OnnxModel model, const std::shared_ptr<const ByteSource>& source,
                   const TrainingImportOptions& options)
      : model_(std::move(model)),
        source_(source),
        options_(options),
        batch_(options.only_batch ? Dim(*options.only_batch) : Dim::Symbol(kBatchSymbol)) {}

  absl::StatusOr<TrainableModel> Import() {
    RETURN_IF_ERROR(FixExampleShapes(model_.graph, options_));
    const auto fixed = std::ranges::find_if(model_.graph.inputs, [](const OnnxPort& input) {
      return input.shape->front().is_static();
    });
    if (fixed == model_.graph.inputs.end()) return ImportSymbolic();
    const int64_t size = fixed->shape->front().value();
    if (size == batch_ && size != 1) return At(batch_);
    // What is wrong with the model at its own size has nothing to do with the batch.
    ASSIGN_OR_RETURN(Lowered own, Lower(size));
    const std::string context = absl::StrCat("the model's batch is fixed at ", size);
    if (size != 1) return WithContext(ImportFixed(), context);
    absl::StatusOr<TrainableModel> batched = Batched(own);
    if (!batched.ok() && batch_ == 1) return Finish(own.graph, own.notes);
    return WithContext(std::move(batched), context);
  }

 private:
  // With its dead nodes, which the notes may refer to.
  struct Lowered {
    Graph graph;
    TrainingNotes notes;
  };

  absl::StatusOr<Lowered> Lower(const Dim& batch) {
    for (OnnxPort& input : model_.graph.inputs) input.shape->front() = batch;
    TrainingNotes notes(options_.for_evaluation);
    ASSIGN_OR_RETURN(Graph graph, ImportModel(model_, source_, {}, &notes));
    for (const auto& [name, value] : notes.updates()) {
      graph.outputs.push_back({absl::StrCat(kStatisticPrefix, name), value});
    }
    return Lowered{std::move(graph), std::move(notes)};
  }

  static TrainableModel Finish(const Graph& graph, const TrainingNotes& notes) {
    TrainableModel model = {WithoutDeadNodes(graph), notes.statistics()};
    for (const auto& [name, value] : notes.updates()) model.updated_statistics.push_back(name);
    return model;
  }

  absl::StatusOr<TrainableModel> At(const Dim& batch) {
    ASSIGN_OR_RETURN(const Lowered lowered, Lower(batch));
    return Finish(lowered.graph, lowered.notes);
  }

  absl::StatusOr<TrainableModel> Batched(const Lowered& single) const {
    ASSIGN_OR_RETURN(const Graph graph, BatchExamples(single.graph, single.notes, batch_));
    return Finish(graph, single.notes);
  }

  absl::StatusOr<TrainableModel> ImportFixed() {
    ASSIGN_OR_RETURN(TrainableModel model, At(Dim::Symbol(kBatchSymbol)));
    RETURN_IF_ERROR(CheckBatchVaries(model.graph, kBatchSymbol));
    if (batch_.is_static()) return At(batch_);
    return model;
  }

  // An export may name its batch and still hold the 1 of the example that it was traced with.
  absl::StatusOr<TrainableModel> ImportSymbolic() {
    absl::StatusOr<TrainableModel> model = At(batch_);
    const DimValues two = {{std::string(kBatchSymbol), 2}};
    const auto holds = [&](const Requirement& needed) {
      return needed.a.Substitute(two) == needed.b.Substitute(two);
    };
    if (model.ok() && std::ranges::all_of(model->graph.requirements, holds)) return model;
    if (Lower(2).ok()) return model;
    const absl::StatusOr<Lowered> single = Lower(1);
    return single.ok() ? Batched(*single) : std::move(model);
  }

  OnnxModel model_;
  const std::shared_ptr<const ByteSource>& source_;
  const TrainingImportOptions& options_;
  Dim batch_;
};

// Turns every float weight that is not to be trained into a literal.
absl::Status KeepAsWeights(const std::set<std::string>& parameters, TrainableModel& model) {
  Graph& graph = model.graph;
  std::set<std::string> kept;
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    Node& node = graph.node(static_cast<NodeId>(i));
    if (node.op != Op::kConstant) continue;
    const Constant constant = node.attributes.GetConstant("value");
    if (constant.is_literal()) continue;
    const std::string& name = constant.name();
    if (!IsFloat(constant.dtype()) ||
        (parameters.contains(name) && !graph.weights_read.contains(name))) {
      kept.insert(name);
      continue;
    }
    ASSIGN_OR_RETURN(Tensor values, constant.Load());
    node.attributes.Set("value", Constant::Literal(std::move(values)));
  }
  const auto is_gone = [&](const std::string& name) { return !kept.contains(name); };
  std::erase_if(graph.weights_read, is_gone);
  std::erase_if(model.statistics, is_gone);
  const size_t first = graph.outputs.size() - model.updated_statistics.size();
  for (size_t i = model.updated_statistics.size(); i-- > 0;) {
    if (!is_gone(model.updated_statistics[i])) continue;
    model.updated_statistics.erase(model.updated_statistics.begin() + static_cast<int64_t>(i));
    graph.outputs.erase(graph.outputs.begin() + static_cast<int64_t>(first + i));
  }
  return absl::OkStatus();
}

// [batch, classes, 1, 1], as a last Conv gives it, becomes [batch, classes].
absl::Status DropTrailingOnes(Graph& graph) {
  ValueId& scores = graph.outputs[0].value;
  Shape shape = graph.shape(scores);
  while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
  Builder b(graph);
  scores = b.Reshape(scores, std::move(shape));
  return b.status();
}

absl::StatusOr<TrainableModel> Import(const std::shared_ptr<const ByteSource>& source,
                                      const TrainingImportOptions& options) {
  if (options.only_batch && (*options.only_batch < 1 || *options.only_batch > kMaxSymbolValue)) {
    return Invalid("the batch size must be from 1 to ", kMaxSymbolValue);
  }
  ASSIGN_OR_RETURN(Prepared prepared, Prepare(source, options.head));
  BringToFront(prepared.model, options.scored);
  if (options.as_logits) SkipSoftmax(prepared.model);
  ASSIGN_OR_RETURN(std::set<std::string> parameters, FindParameters(prepared.model));
  parameters.insert(prepared.head_weights.begin(), prepared.head_weights.end());
  ASSIGN_OR_RETURN(OnnxModel parsed, FromProto(prepared.model.proto()));
  ASSIGN_OR_RETURN(TrainableModel model,
                   TrainingImporter(std::move(parsed), source, options).Import());
  RETURN_IF_ERROR(KeepAsWeights(parameters, model));
  if (options.as_logits) RETURN_IF_ERROR(DropTrailingOnes(model.graph));
  return model;
}

}  // namespace

absl::StatusOr<TrainableModel> ImportOnnxForTraining(
    const std::shared_ptr<const ByteSource>& source, const TrainingImportOptions& options) {
  return WithContext(Import(source, options), source->name());
}

absl::StatusOr<OnnxTrainingInfo> ReadOnnxTrainingInfo(
    const std::shared_ptr<const ByteSource>& source, const std::optional<NewHead>& head,
    const std::string& scored) {
  ASSIGN_OR_RETURN(Prepared prepared, WithContext(Prepare(source, head), source->name()));
  ASSIGN_OR_RETURN(const OnnxModel model, FromProto(prepared.model.proto()));
  OnnxTrainingInfo info = {.inputs = PortInfos(model.graph.inputs),
                           .head_weights = std::move(prepared.head_weights)};
  for (const OnnxPort& output : model.graph.outputs) info.outputs.push_back(output.name);
  BringToFront(prepared.model, scored);
  const onnx::NodeProto* last = LastComputingNode(prepared.model);
  if (last != nullptr && IsOp(*last, {"Sigmoid"})) {
    info.squashed_by = prepared.model.OriginOf(*last);
  }
  return info;
}

absl::Status SaveTrainedOnnx(const std::shared_ptr<const ByteSource>& source,
                             const std::optional<NewHead>& head,
                             const std::set<std::string>& changed, const WeightReader& read,
                             const std::string& path, int64_t max_file_bytes) {
  ASSIGN_OR_RETURN(Prepared prepared, WithContext(Prepare(source, head), source->name()));
  SetInferenceMode(prepared.model);
  return WriteModel(prepared.model, changed, read, path, max_file_bytes);
}

}  // namespace thimble
