#include "tools/api/train/checkpoints.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "exporter/checkpoint_file.h"
#include "ir/status.h"
#include "ir/training.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

using Entries = std::map<std::string_view, const CheckpointInfo::Entry*>;

// Between two updates, the accumulators are zero.
bool IsKept(std::string_view input) { return !input.starts_with(kAccumulatorPrefix); }

bool IsFrozen(const StepInfo& step, std::string_view weight) {
  return std::ranges::count(step.frozen, weight, &TensorInfo::name) > 0;
}

template <typename... Parts>
absl::Status AnotherModel(const Parts&... parts) {
  return Invalid("is a checkpoint of another model: ", parts...);
}

absl::Status CompareWeights(const TrainerState& trainer, const StepInfo& then,
                            const Entries& entries) {
  for (const auto& [input, tensor] : trainer.state) {
    const std::optional<std::string_view> weight = WeightOf(input);
    if (!weight) continue;
    const auto found = entries.find(input);
    if (found == entries.end()) {
      if (!IsFrozen(then, *weight)) return AnotherModel("it has no weight '", *weight, "'");
      return Invalid("is a checkpoint of a run that froze '", *weight, "', which this one trains");
    }
    if (found->second->type() != tensor.type()) {
      return AnotherModel("its weight '", *weight, "' is ", found->second->type(),
                          ", and the model's is ", tensor.type());
    }
  }
  for (const auto& [input, entry] : entries) {
    const std::optional<std::string_view> weight = WeightOf(input);
    if (!weight || trainer.state.contains(input)) continue;
    if (!IsFrozen(trainer.compiled().info, *weight)) {
      return AnotherModel("this one has no weight '", *weight, "'");
    }
    return Invalid("is a checkpoint of a run that trained '", *weight, "', which this one freezes");
  }
  return absl::OkStatus();
}

absl::Status CheckFits(const TrainerState& trainer, const CheckpointInfo& checkpoint) {
  const StepInfo& then = checkpoint.step;
  const StepInfo& now = trainer.compiled().info;
  Entries entries;
  std::map<std::string, uint64_t> trained;
  for (const CheckpointInfo::Entry& entry : checkpoint.entries) {
    entries.emplace(entry.name, &entry);
    if (WeightOf(entry.name)) trained.emplace(entry.name, entry.checksum);
  }
  RETURN_IF_ERROR(CompareWeights(trainer, then, entries));
  // The run may have been saved over its own model, which then starts where the checkpoint stands.
  const bool was_saved = now.initial_weights == CombineChecksums(trained);
  if (then.ops != now.ops && !was_saved) {
    return AnotherModel("its weights have the same names and types, but its ops differ");
  }
  if (then.fixed_weights != now.fixed_weights ||
      (then.initial_weights != now.initial_weights && !was_saved)) {
    return AnotherModel("its weights have the same names and types, but started from other values",
                        "; a new head needs the same seed");
  }
  if (then.loss != now.loss) {
    return Invalid("is a checkpoint of a run with the loss ", Name(then.loss), ", and this has ",
                   Name(now.loss));
  }
  if (then.optimizer != now.optimizer) {
    return Invalid("is a checkpoint of a run with the optimiser ", then.optimizer,
                   ", and this has ", now.optimizer);
  }
  for (const auto& [input, tensor] : trainer.state) {
    const auto found = entries.find(input);
    if (IsKept(input) && (found == entries.end() || found->second->type() != tensor.type())) {
      return Invalid("lacks the optimiser's state '", input, "' (", tensor.type(), ")");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<CheckpointFile> OpenChecked(const TrainerState& trainer, const std::string& folder) {
  const std::string path = CheckpointPath(folder);
  ASSIGN_OR_RETURN(CheckpointFile file, CheckpointFile::Open(path));
  RETURN_IF_ERROR(WithContext(CheckFits(trainer, file.info()), path));
  RETURN_IF_ERROR(file.Verify());
  return file;
}

absl::Status Read(const CheckpointFile& file, TrainerState& trainer) {
  const CheckpointInfo& info = file.info();
  for (const CheckpointInfo::Entry& entry : info.entries) {
    if (!IsKept(entry.name) || !trainer.state.contains(entry.name)) continue;
    RETURN_IF_ERROR(trainer.WriteState(entry.name, file.Value(entry)));
  }
  trainer.seed = info.seed;
  trainer.steps = info.updates;
  trainer.place = info.place;
  return absl::OkStatus();
}

// Machines need not share the folder.
absl::Status Share(TrainerState& trainer) {
  const Group& group = trainer.group;
  if (group.size() == 1) return absl::OkStatus();
  DataPlace& place = trainer.place;
  std::array<int64_t, 6> numbers = {static_cast<int64_t>(trainer.seed),
                                    trainer.steps,
                                    place.epoch,
                                    place.offset,
                                    place.examples,
                                    place.shuffled};
  if (!group.is_leader()) numbers = {};
  RETURN_IF_ERROR(group.Sum(absl::MakeSpan(numbers)));
  trainer.seed = static_cast<uint64_t>(numbers[0]);
  trainer.steps = numbers[1];
  place = {numbers[2], numbers[3], numbers[4], numbers[5] != 0};
  for (auto& [input, tensor] : trainer.state) {
    if (!IsKept(input)) continue;
    ASSIGN_OR_RETURN(Tensor plain, tensor.ToPlain());
    RETURN_IF_ERROR(group.Broadcast(absl::MakeSpan(plain.data(), plain.byte_size())));
    if (!tensor.is_plain()) RETURN_IF_ERROR(tensor.CopyFrom(plain));
  }
  return absl::OkStatus();
}

}  // namespace

std::string CheckpointPath(const std::string& folder) {
  return fs::path(folder) / "checkpoint.bin";
}

absl::StatusOr<std::unique_ptr<AtomicFile>> CreateCheckpoint(const std::string& folder) {
  if (folder.empty() || folder.find('\0') != std::string::npos) {
    return Invalid("expected a folder for the checkpoint");
  }
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    return absl::ErrnoToStatus(error.value(), absl::StrCat(folder, ": cannot create the folder"));
  }
  return AtomicFile::Create(CheckpointPath(folder));
}

absl::StatusOr<std::unique_ptr<AtomicFile>> DraftCheckpoint(const TrainerState& trainer,
                                                            const std::string& folder) {
  RETURN_IF_ERROR(trainer.CheckIntact());
  CheckpointInfo info = {.step = trainer.compiled().info,
                         .updates = trainer.steps,
                         .seed = trainer.seed,
                         .place = trainer.place};
  for (const auto& [input, tensor] : trainer.state) {
    if (IsKept(input)) info.entries.push_back({input});
  }
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, CreateCheckpoint(folder));
  RETURN_IF_ERROR(WriteCheckpoint(
      *file, info, [&](const std::string& input) { return trainer.ReadState(input); }));
  return file;
}

absl::Status CommitCheckpoint(const TrainerState& trainer, const std::string& folder) {
  if (!trainer.group.is_leader()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto file, DraftCheckpoint(trainer, folder));
  return file->Commit();
}

absl::Status RestoreCheckpoint(TrainerState& trainer, const std::string& folder) {
  const Group& group = trainer.group;
  absl::StatusOr<CheckpointFile> file = CheckpointFile();
  if (group.is_leader()) file = OpenChecked(trainer, folder);
  RETURN_IF_ERROR(group.Agree(file.status()));
  trainer.is_lost = true;
  RETURN_IF_ERROR(group.Agree(group.is_leader() ? Read(*file, trainer) : absl::OkStatus()));
  RETURN_IF_ERROR(Share(trainer));
  return trainer.MarkIntact();
}

}  // namespace thimble
