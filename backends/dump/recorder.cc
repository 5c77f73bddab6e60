#include "backends/dump/recorder.h"

#include <algorithm>
#include <utility>

#include "backends/dump/live_tensor.h"
#include "backends/dump/manifest.h"
#include "backends/dump/statistics.h"
#include "ir/io/spill_file.h"
#include "ir/quote.h"
#include "ir/status.h"

namespace thimble {
namespace {

using DumpedKind = DumpedTensor::Kind;

// Lines that name no file are sent in batches of about this size.
constexpr size_t kBatchBytes = 4 << 10;

bool SavesTensors(const DumpConfig& config) {
  return config.saved_data != DumpConfig::SavedData::kStatistic;
}

bool SavesStatistics(const DumpConfig& config) {
  return config.saved_data != DumpConfig::SavedData::kTensor;
}

// A broadcast that is no ONNX tensor is saved as small as its source, and like a bias, without the
// leading axes that NumPy would add again.
void DropRepeats(Elements& elements, bool is_plain_weight) {
  bool is_broadcast = is_plain_weight;
  for (size_t axis = 0; axis < elements.shape.size(); ++axis) {
    if (elements.shape[axis] > 1 && elements.layout[axis] == std::vector<LayoutTerm>{{1, 0}}) {
      elements.shape[axis] = 1;
      is_broadcast = true;
    }
  }
  while (is_broadcast && !elements.shape.empty() && elements.shape.front() == 1) {
    elements.shape.erase(elements.shape.begin());
    elements.layout.erase(elements.layout.begin());
  }
}

// Transposes to the first of the names, and gives the others relative to that.
void ToOnnxLayout(Elements& elements, std::vector<TensorName>& names) {
  if (names.empty() || names.front().perm.empty()) return;
  elements.Transpose(names.front().perm);
  const Ints back = InversePermutation(names.front().perm);
  for (TensorName& name : names) {
    name.perm = name.perm.empty() ? back : Permute(back, name.perm);
    if (std::ranges::is_sorted(name.perm)) name.perm.clear();
  }
}

absl::StatusOr<Elements> CopyToFile(const Elements& elements, const std::string& folder) {
  const int64_t width = ByteSize(elements.dtype);
  ASSIGN_OR_RETURN(const auto file, SpillFile::Create(folder, elements.count() * width));
  ASSIGN_OR_RETURN(Tensor piece, Tensor::Zeros(elements.dtype, {kDumpBytes / 12 / width}));
  for (int64_t first = 0; first < elements.count(); first += piece.size()) {
    const int64_t count = std::min(piece.size(), elements.count() - first);
    RETURN_IF_ERROR(elements.Read(first, count, piece.data()));
    RETURN_IF_ERROR(file->Write(first * width, absl::MakeConstSpan(piece.data(), count * width)));
  }
  Elements copy = Elements::Dense(elements.dtype, elements.shape);
  copy.read_file = std::bind_front(&SpillFile::Read, file);
  return copy;
}

}  // namespace

DumpRecorder::DumpRecorder(std::shared_ptr<DumpFolder> folder, std::shared_ptr<DumpWriter> writer,
                           DumpAgenda agenda, int64_t plan, bool has_budget)
    : folder_(std::move(folder)),
      config_(folder_->context().config()),
      writer_(std::move(writer)),
      agenda_(std::move(agenda)),
      plan_(plan),
      has_budget_(has_budget),
      measured_(agenda_.homes.size()) {}

absl::StatusOr<std::unique_ptr<DumpRecorder>> DumpRecorder::Create(
    std::shared_ptr<DumpFolder> folder, const std::shared_ptr<const Program>& program,
    const Device& device) {
  DumpContext& context = folder->context();
  ASSIGN_OR_RETURN(KernelFilter filter, KernelFilter::Create(context.config().kernels));
  DumpAgenda agenda = MakeAgenda(program->plan, filter);
  ASSIGN_OR_RETURN(const int64_t plan, folder->AddPlan(program));
  for (const std::string& entry : filter.Unmatched()) {
    context.Warn(absl::StrCat(Quote(entry), " in 'kernels' matches no kernel; plan.txt lists the ",
                              "nodes of each, and one that was folded or became a view has none"));
  }
  const bool on_host = device.memory().is_host();
  const bool has_budget = on_host && program->plan.budget.has_value();
  ASSIGN_OR_RETURN(auto writer,
                   DumpWriter::Create(folder, has_budget, on_host ? program->account : nullptr));
  return std::unique_ptr<DumpRecorder>(
      new DumpRecorder(std::move(folder), std::move(writer), std::move(agenda), plan, has_budget));
}

DumpRecorder::~DumpRecorder() {
  writer_->Flush();
  folder_->context().WarnOfUnseenError();
}

absl::Status DumpRecorder::Flush() {
  writer_->Flush();
  return folder_->context().Check();
}

DumpRecorder::Captured DumpRecorder::Capture(const LiveRun& run, const View& view, DumpedKind kind,
                                             int index) const {
  const PlanWeight* weight = WeightAt(run.program->plan, agenda_.homes[view.buffer]);
  Captured operand = {
      .record = {.kind = kind, .index = index, .names = view.names, .dtype = view.type.dtype},
      .buffer = view.buffer};
  DumpedTensor& record = operand.record;
  absl::StatusOr<Elements> arranged = ArrangementOf(run, view, weight);
  // It fails only for a packing with no layout.
  if (!arranged.ok()) {
    operand.elements = Elements::Dense(DType::kU8, {weight->bytes});
    record.packing = weight->packing.format;
    record.shape = Evaluate(view.type.shape, *run.dims);
    return operand;
  }
  operand.elements = *std::move(arranged);
  if (record.names.empty())
    DropRepeats(operand.elements, weight != nullptr && weight->packing.format.empty());
  if (config_.onnx_layout) {
    ToOnnxLayout(operand.elements, record.names);
  } else if (weight != nullptr && !weight->packing.format.empty()) {
    record.packing = weight->packing.format;
    record.packed_layout = operand.elements.layout;
  }
  record.shape = operand.elements.shape;
  return operand;
}

std::vector<DumpRecorder::Captured> DumpRecorder::CaptureOutputs(const LiveRun& run,
                                                                 size_t step) const {
  std::vector<Captured> outputs;
  const auto add = [&](const View& view) {
    outputs.push_back(Capture(run, view, DumpedKind::kOutput, static_cast<int>(outputs.size())));
  };
  const std::vector<View>& views = run.program->plan.steps[step].outputs;
  const std::optional<View>& completed = agenda_.steps[step].completed;
  const bool is_reshaped =
      completed && ElementCount(completed->type.shape) == ElementCount(views[0].type.shape);
  for (const View& view : views) {
    add(is_reshaped && config_.onnx_layout && outputs.empty() ? *completed : view);
  }
  if (completed && !is_reshaped) add(*completed);
  return outputs;
}

absl::Status DumpRecorder::MakeReadable(const LiveRun& run, Captured& operand) {
  if (std::exchange(operand.is_fetched, true)) return absl::OkStatus();
  return Fetch(run, operand.buffer, operand.elements);
}

// Makes an input outlast the step that writes over it.
absl::Status DumpRecorder::Preserve(const LiveRun& run, Captured& operand) const {
  RETURN_IF_ERROR(MakeReadable(run, operand));
  operand.buffer = -1;
  Elements& elements = operand.elements;
  if (elements.owner != nullptr || elements.count() == 0) return absl::OkStatus();
  if (has_budget_) {
    ASSIGN_OR_RETURN(elements, CopyToFile(elements, run.program->spill_folder));
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(Tensor copy, elements.ToTensor());
  elements = Elements::Dense(copy.dtype(), copy.shape());
  elements.data = copy.data();
  elements.owner = std::make_shared<Tensor>(std::move(copy));
  return absl::OkStatus();
}

absl::StatusOr<TensorStatistics> DumpRecorder::Measure(const LiveRun& run, Captured& operand) {
  const Elements& elements = operand.elements;
  // Taken before a copy from a device moves the origin.
  Measured measured = {elements.dtype, elements.origin, elements.count()};
  const bool is_range = operand.buffer >= 0 && !operand.is_fetched && elements.is_gapless();
  if (is_range) {
    const std::optional<Measured>& known = measured_[operand.buffer];
    if (known && known->dtype == measured.dtype && known->origin == measured.origin &&
        known->count == measured.count) {
      return known->statistics;
    }
  }
  RETURN_IF_ERROR(MakeReadable(run, operand));
  ASSIGN_OR_RETURN(measured.statistics, StatisticsOf(elements, *run.queue));
  if (is_range) measured_[operand.buffer] = measured;
  return measured.statistics;
}

absl::StatusOr<bool> DumpRecorder::HasNonFinite(const LiveRun& run, size_t step,
                                                std::vector<Captured>& outputs) {
  const Step& planned = run.program->plan.steps[step];
  // A completed whole may hold what earlier steps produced.
  for (Captured& output : absl::MakeSpan(outputs).subspan(0, planned.outputs.size())) {
    if (IsInteger(output.record.dtype) || output.record.dtype == DType::kBool) continue;
    ASSIGN_OR_RETURN(const TensorStatistics found, Measure(run, output));
    if (found.is_finite()) continue;
    if (SavesStatistics(config_)) output.record.statistics = found;
    const std::string_view label = LabelOf(output.record);
    folder_->context().NoteNonFinite(absl::StrCat(
        "the first NaN or infinity comes from ",
        planned.origins.empty() ? "" : Describe(planned.origins) + ", which is ", "step ", step,
        " (", planned.kernel, "), in iteration ", iteration_, ": of the ", output.elements.count(),
        " elements of ", label.empty() ? "its result" : absl::StrCat("'", label, "'"), ", ",
        found.nans, " NaN and ", found.negative_infinities + found.positive_infinities,
        " infinite"));
    return true;
  }
  return false;
}

void DumpRecorder::BeginRecord(const LiveRun& run, std::optional<size_t> step) {
  DumpedKernel& record = record_.emplace();
  record.order = next_order_++;
  unused_order_ = std::max(unused_order_, next_order_);
  stem_ = absl::StrCat(IterationFolder(folder_->info(), iteration_), "/",
                       absl::Dec(record.order, absl::kZeroPad4));
  if (!step) return;
  const Step& planned = run.program->plan.steps[*step];
  record.plan = plan_;
  record.step = static_cast<int64_t>(*step);
  record.kernel = planned.kernel;
  record.role = planned.role;
  record.nodes = planned.origins;
  const Origin node =
      planned.origins.empty() ? Origin{"", planned.kernel} : planned.origins.front();
  absl::StrAppend(&stem_, ".", FileNamePart(node.op_type));
  if (!node.name.empty()) absl::StrAppend(&stem_, ".", FileNamePart(node.name));
}

absl::Status DumpRecorder::Save(const LiveRun& run, Captured& operand, std::string file,
                                std::string member) {
  DumpedTensor& record = operand.record;
  if (SavesStatistics(config_) && !record.statistics) {
    ASSIGN_OR_RETURN(record.statistics, Measure(run, operand));
  }
  if (SavesTensors(config_)) {
    RETURN_IF_ERROR(MakeReadable(run, operand));
    if (member.empty()) {
      writer_->WriteArray(file, operand.elements);
    } else {
      writer_->AddMember(file, member, operand.elements);
    }
    record.file = std::move(file);
    record.member = std::move(member);
  }
  statistics_rows_ += StatisticsRow(iteration_, *record_, record);
  record_->tensors.push_back(std::move(record));
  return folder_->context().Check();
}

absl::Status DumpRecorder::SaveOperand(const LiveRun& run, Captured operand) {
  if (operand.buffer >= 0) {
    const PlanWeight* weight = WeightAt(run.program->plan, agenda_.homes[operand.buffer]);
    if (weight != nullptr) return SaveWeight(run, std::move(operand), *weight);
  }
  std::string key = absl::StrCat(Name(operand.record.kind), "_", operand.record.index);
  if (folder_->info().is_asynchronous) return Save(run, operand, stem_ + ".npz", std::move(key));
  return Save(run, operand, absl::StrCat(stem_, ".", key, ".npy"), "");
}

absl::Status DumpRecorder::SaveWeight(const LiveRun& run, Captured operand,
                                      const PlanWeight& weight) {
  DumpedTensor& record = operand.record;
  const int index = record.index;
  Ints strides;
  for (const auto& terms : operand.elements.layout) strides.push_back(terms.back().stride);
  const DumpFolder::WeightKey key = {plan_, agenda_.homes[operand.buffer], operand.elements.origin,
                                     operand.elements.shape, std::move(strides)};
  if (std::optional<DumpedTensor> known = folder_->FindWeight(key)) {
    record = *std::move(known);
  } else {
    record.kind = DumpedKind::kWeight;
    record.sources = weight.sources;
    if (SavesStatistics(config_) && (record.packing.empty() || !record.packed_layout.empty())) {
      ASSIGN_OR_RETURN(record.statistics, Measure(run, operand));
    }
    const std::string_view label = LabelOf(record);
    const std::string suffix =
        absl::StrCat(".", label.empty() ? "constant" : FileNamePart(label), ".npy");
    if (folder_->ClaimWeight(key, suffix, record)) {
      statistics_rows_ += StatisticsRow(iteration_, *record_, record);
      if (SavesTensors(config_)) {
        if (!record.packed_layout.empty()) {
          const DType dtype = record.dtype;
          operand.elements = Elements::Dense(dtype, {weight.bytes / ByteSize(dtype)});
          operand.is_fetched = false;
        }
        RETURN_IF_ERROR(MakeReadable(run, operand));
        writer_->WriteArray(record.file, operand.elements);
      }
    }
  }
  record.index = index;
  record_->tensors.push_back(std::move(record));
  return folder_->context().Check();
}

void DumpRecorder::EndRecord() {
  if (!record_) return;
  if (SavesTensors(config_)) writer_->CloseArchive();
  manifest_lines_ += ManifestLine(iteration_, *record_);
  record_.reset();
  if (SavesTensors(config_) || manifest_lines_.size() >= kBatchBytes) SendLines();
}

void DumpRecorder::SendLines() {
  if (manifest_lines_.empty()) return;
  writer_->Append(std::exchange(manifest_lines_, {}), std::exchange(statistics_rows_, {}));
}

absl::StatusOr<bool> DumpRecorder::BeginRun(const LiveRun& run) {
  const std::optional<int64_t> number = folder_->BeginIteration(given_iteration_);
  if (!number) return false;
  RETURN_IF_ERROR(folder_->context().Check());
  // Training comes back to an iteration after it has loaded a checkpoint.
  if (*number != iteration_) next_order_ = *number > highest_iteration_ ? 0 : unused_order_;
  iteration_ = *number;
  highest_iteration_ = std::max(highest_iteration_, iteration_);
  std::ranges::fill(measured_, std::nullopt);
  if (config_.only_non_finite || config_.operands == DumpConfig::Operands::kOutputs) return true;

  const bool is_asynchronous = folder_->info().is_asynchronous;
  for (const auto& [kind, index, view] : agenda_.inputs) {
    if (is_asynchronous && kind != DumpedKind::kWeight) continue;
    BeginRecord(run, std::nullopt);
    // There, the folder of a step holds nothing but kernels.
    if (is_asynchronous) stem_.replace(0, stem_.find('/'), "weights");
    Captured input = Capture(run, view, kind, index);
    const absl::Status status = Save(
        run, input,
        absl::StrCat(stem_, ".", Name(kind), ".", FileNamePart(view.names[0].name), ".npy"), "");
    EndRecord();
    RETURN_IF_ERROR(status);
  }
  return true;
}

absl::Status DumpRecorder::BeforeStep(const LiveRun& run, size_t step) {
  if (!agenda_.steps[step].has_inputs || config_.operands == DumpConfig::Operands::kOutputs) {
    return absl::OkStatus();
  }
  const Step& planned = run.program->plan.steps[step];
  if (!config_.only_non_finite) BeginRecord(run, step);
  for (int i = 0; i < std::ssize(planned.inputs); ++i) {
    Captured input = Capture(run, planned.inputs[i], DumpedKind::kInput, i);
    if (!config_.only_non_finite) {
      RETURN_IF_ERROR(SaveOperand(run, std::move(input)));
      continue;
    }
    if (std::ranges::count(planned.outputs, input.buffer, &View::buffer) > 0) {
      RETURN_IF_ERROR(Preserve(run, input));
    }
    waiting_.push_back(std::move(input));
  }
  return absl::OkStatus();
}

absl::Status DumpRecorder::AfterStep(const LiveRun& run, size_t step) {
  for (const View& view : run.program->plan.steps[step].outputs) measured_[view.buffer].reset();
  std::vector<Captured> inputs = std::exchange(waiting_, {});
  const bool saves_outputs = config_.operands != DumpConfig::Operands::kInputs;
  if (agenda_.steps[step].has_outputs && (saves_outputs || config_.only_non_finite)) {
    std::vector<Captured> outputs = CaptureOutputs(run, step);
    if (config_.only_non_finite) {
      ASSIGN_OR_RETURN(const bool is_wanted, HasNonFinite(run, step, outputs));
      if (!is_wanted) return absl::OkStatus();
    }
    if (!record_) BeginRecord(run, step);
    for (Captured& input : inputs) RETURN_IF_ERROR(SaveOperand(run, std::move(input)));
    if (!saves_outputs) outputs.clear();
    for (Captured& output : outputs) RETURN_IF_ERROR(SaveOperand(run, std::move(output)));
  }
  EndRecord();
  return absl::OkStatus();
}

// A kernel that has failed keeps its inputs.
absl::Status DumpRecorder::EndRun() {
  waiting_.clear();
  EndRecord();
  SendLines();
  return folder_->context().Check();
}

}  // namespace thimble
