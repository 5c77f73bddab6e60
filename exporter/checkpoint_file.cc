#include "exporter/checkpoint_file.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <utility>

#include "exporter/checksum.h"
#include "exporter/container.h"
#include "exporter/format.pb.h"
#include "ir/io/file.h"
#include "ir/status.h"

namespace thimble {
namespace {

// In the order of StepInfo::Loss.
constexpr std::array<std::string_view, 3> kLossNames = {"cross-entropy", "mse", "model"};

// Keeps every sum of counts far from overflow.
constexpr int64_t kMaxCount = int64_t{1} << 60;

void Describe(const std::string& name, DType dtype, const Ints& shape,
              format::Checkpoint::Tensor& to) {
  to.set_name(name);
  to.set_dtype(Name(dtype));
  to.mutable_shape()->Add(shape.begin(), shape.end());
}

std::optional<CheckpointInfo::Entry> ToEntry(const format::Checkpoint::Tensor& from) {
  const std::optional<DType> dtype = ParseDType(from.dtype());
  Ints shape(from.shape().begin(), from.shape().end());
  if (!dtype || !CheckShape(ToShape(shape)).ok()) return std::nullopt;
  return CheckpointInfo::Entry{from.name(), *dtype, std::move(shape), 0, from.checksum()};
}

void EncodeStep(const StepInfo& step, format::Checkpoint::Training& to) {
  to.set_loss(Name(step.loss));
  to.set_classes(step.classes);
  to.set_ignore_index(step.ignore_index);
  to.set_optimizer(step.optimizer);
  to.set_processes(step.processes);
  for (const auto& [name, type] : step.frozen) {
    Describe(name, type.dtype, Evaluate(type.shape, {}), *to.add_frozen());
  }
  to.set_ops(step.ops);
  to.set_fixed_weights(step.fixed_weights);
  to.set_initial_weights(step.initial_weights);
}

std::optional<StepInfo> DecodeStep(const format::Checkpoint::Training& from) {
  const auto* loss = std::ranges::find(kLossNames, from.loss());
  if (loss == kLossNames.end() || from.processes() < 1 || from.classes() < 0) return std::nullopt;
  StepInfo step = {.loss = static_cast<StepInfo::Loss>(loss - kLossNames.begin()),
                   .classes = from.classes(),
                   .ignore_index = from.ignore_index(),
                   .optimizer = from.optimizer(),
                   .processes = from.processes(),
                   .ops = from.ops(),
                   .fixed_weights = from.fixed_weights(),
                   .initial_weights = from.initial_weights()};
  for (const format::Checkpoint::Tensor& frozen : from.frozen()) {
    const auto entry = ToEntry(frozen);
    if (!entry) return std::nullopt;
    step.frozen.push_back({entry->name, entry->type()});
  }
  return step;
}

}  // namespace

uint64_t CombineChecksums(const std::map<std::string, uint64_t>& checksums) {
  uint64_t combined = 0;
  for (const auto& [name, checksum] : checksums) {
    combined = Checksum(name + ToHex(checksum), combined);
  }
  return combined;
}

std::string_view Name(StepInfo::Loss loss) { return kLossNames[static_cast<size_t>(loss)]; }

absl::Status WriteCheckpoint(AtomicFile& file, const CheckpointInfo& info,
                             absl::FunctionRef<absl::StatusOr<Tensor>(const std::string&)> read) {
  format::Checkpoint message;
  EncodeStep(info.step, *message.mutable_training());
  message.set_updates(info.updates);
  message.set_seed(info.seed);
  message.set_epoch(info.place.epoch);
  message.set_offset(info.place.offset);
  message.set_examples(info.place.examples);
  message.set_shuffled(info.place.shuffled);
  message.set_step_id(info.step_id);
  message.set_evaluation_id(info.evaluation_id);
  int64_t end = kHeaderBytes;
  for (const CheckpointInfo::Entry& entry : info.entries) {
    ASSIGN_OR_RETURN(const Tensor tensor, read(entry.name));
    format::Checkpoint::Tensor& to = *message.add_state();
    Describe(entry.name, tensor.dtype(), tensor.shape(), to);
    to.set_checksum(Checksum(BytesOf(tensor)));
    RETURN_IF_ERROR(file.Write(end, BytesOf(tensor)));
    end += tensor.byte_size();
  }
  return FinishContainer(file, FileKind::kCheckpoint, end, message.SerializeAsString());
}

absl::StatusOr<CheckpointFile> CheckpointFile::Open(const std::string& path) {
  CheckpointFile checkpoint;
  ASSIGN_OR_RETURN(checkpoint.file_, OpenFile(path));
  ASSIGN_OR_RETURN(const Container container,
                   ReadContainer(*checkpoint.file_, FileKind::kCheckpoint));
  format::Checkpoint message;
  if (!message.ParseFromString(container.message)) {
    return Damaged(path, "its list of tensors cannot be parsed");
  }
  std::optional<StepInfo> step = DecodeStep(message.training());
  if (!step) return Damaged(path, "it describes an impossible training step");
  for (const int64_t count :
       {message.updates(), message.epoch(), message.offset(), message.examples()}) {
    if (count < 0 || count > kMaxCount ||
        message.offset() >= std::max<int64_t>(message.examples(), 1)) {
      return Damaged(path, "it holds an impossible position");
    }
  }
  CheckpointInfo& info = checkpoint.info_;
  info = {.step = *std::move(step),
          .updates = message.updates(),
          .seed = message.seed(),
          .place = {message.epoch(), message.offset(), message.examples(), message.shuffled()},
          .step_id = message.step_id(),
          .evaluation_id = message.evaluation_id()};
  std::set<std::string_view> names;
  int64_t end = kHeaderBytes;
  for (const format::Checkpoint::Tensor& from : message.state()) {
    std::optional<CheckpointInfo::Entry> entry = ToEntry(from);
    if (!entry || !names.insert(from.name()).second || entry->bytes() > container.data_end - end) {
      return Damaged(path, absl::StrCat("tensor '", from.name(), "' has an impossible type"));
    }
    entry->offset = std::exchange(end, end + entry->bytes());
    info.entries.push_back(*std::move(entry));
  }
  if (end != container.data_end) return Damaged(path, "data follows its last tensor");
  return checkpoint;
}

absl::Status CheckpointFile::Verify() const {
  for (const CheckpointInfo::Entry& entry : info_.entries) {
    ASSIGN_OR_RETURN(const uint64_t checksum, Checksum(*file_, entry.offset, entry.bytes()));
    if (checksum != entry.checksum) {
      return Damaged(file_->name(),
                     absl::StrCat("tensor '", entry.name, "' does not match its checksum"));
    }
  }
  return absl::OkStatus();
}

Constant CheckpointFile::Value(const CheckpointInfo::Entry& entry) const {
  return Constant::Weight(entry.name, entry.dtype, entry.shape, file_, entry.offset);
}

}  // namespace thimble
