#include "backends/dump/folder.h"

#include <algorithm>

#include "backends/dump/manifest.h"
#include "backends/dump/plan_text.h"
#include "backends/dump/statistics.h"
#include "ir/status.h"

namespace thimble {
namespace {

std::filesystem::path FolderOf(const std::filesystem::path& root, const DumpInfo& info) {
  const std::string device = absl::StrCat("device_", info.device_id);
  const std::string graph = absl::StrCat(info.net_name, "_graph_", info.graph);
  if (info.is_asynchronous) return root / device / graph;
  return root / (info.graph == 0 ? info.net_name : graph) / device;
}

}  // namespace

absl::Status MakeFolder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  return absl::ErrnoToStatus(error.value(), absl::StrCat(folder.string(), ": cannot create"));
}

DumpFolder::DumpFolder(std::shared_ptr<DumpContext> context, DumpInfo info)
    : context_(std::move(context)),
      info_(std::move(info)),
      path_(FolderOf(context_->config().path, info_)) {}

absl::StatusOr<std::shared_ptr<DumpFolder>> DumpFolder::Open(std::shared_ptr<DumpContext> context,
                                                             DumpInfo info) {
  std::shared_ptr<DumpFolder> folder(new DumpFolder(std::move(context), std::move(info)));
  const std::filesystem::path& path = folder->path_;
  absl::Status taken = absl::AlreadyExistsError(absl::StrCat(
      path.string(),
      ": holds an earlier dump or other files; remove it, or choose another path or ", "net_name"));
  RETURN_IF_ERROR(MakeFolder(path));
  if (std::error_code error; !std::filesystem::is_empty(path, error) && !error) return taken;
  // Of two processes that start at once, only one creates it.
  auto manifest = LineFile::Create(path / kManifestName, ManifestHeader(folder->info_));
  if (absl::IsAlreadyExists(manifest.status())) return taken;
  ASSIGN_OR_RETURN(folder->manifest_, std::move(manifest));
  if (folder->context_->config().saved_data != DumpConfig::SavedData::kTensor) {
    ASSIGN_OR_RETURN(folder->statistics_,
                     LineFile::Create(path / kStatisticsName, StatisticsHeader()));
  }
  return folder;
}

DumpFolder::~DumpFolder() {
  if (last_iteration_ > 0 && !has_dumped_) {
    context_->Warn(absl::StrCat("nothing was dumped: 'iteration' names none of those that ran, of ",
                                "which the last was ", last_iteration_));
  }
  if (manifest_ == nullptr || has_dumped_) return;
  std::error_code ignored;
  for (size_t i = 0; i < plans_.size(); ++i) std::filesystem::remove(PlanPath(i), ignored);
  if (statistics_ != nullptr) std::filesystem::remove(path_ / kStatisticsName, ignored);
  std::filesystem::remove(path_ / kManifestName, ignored);
  std::filesystem::remove(path_, ignored);
}

std::filesystem::path DumpFolder::PlanPath(size_t plan) const {
  return path_ / (plan == 0 ? "plan.txt" : absl::StrCat("plan_", plan, ".txt"));
}

absl::StatusOr<int64_t> DumpFolder::AddPlan(const std::shared_ptr<const Program>& program) {
  const std::scoped_lock lock(mutex_);
  for (int64_t i = 0; i < std::ssize(plans_); ++i) {
    if (plans_[i].lock() == program) return i;
  }
  RETURN_IF_ERROR(WritePlanText(PlanPath(plans_.size()), program->plan));
  plans_.push_back(program);
  return std::ssize(plans_) - 1;
}

std::optional<int64_t> DumpFolder::BeginIteration(std::optional<int64_t> number) {
  const std::scoped_lock lock(mutex_);
  last_iteration_ = number.value_or(last_iteration_ + 1);
  const std::vector<DumpConfig::Range>& ranges = context_->config().iterations;
  const auto holds = [&](const DumpConfig::Range& range) {
    return range.first <= last_iteration_ && last_iteration_ <= range.last;
  };
  if (!ranges.empty() && std::ranges::none_of(ranges, holds)) return std::nullopt;
  has_dumped_ = true;
  return last_iteration_;
}

std::optional<DumpedTensor> DumpFolder::FindWeight(const WeightKey& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = weights_.find(key);
  return found == weights_.end() ? std::nullopt : std::optional(found->second);
}

bool DumpFolder::ClaimWeight(const WeightKey& key, std::string_view suffix, DumpedTensor& weight) {
  const std::scoped_lock lock(mutex_);
  if (context_->config().saved_data != DumpConfig::SavedData::kStatistic) {
    weight.file = absl::StrCat("weights/", absl::Dec(weights_.size(), absl::kZeroPad4), suffix);
  }
  const auto [entry, is_new] = weights_.emplace(key, weight);
  if (!is_new) weight = entry->second;
  return is_new;
}

absl::Status DumpFolder::Append(std::string_view manifest_lines, std::string_view statistics_rows) {
  RETURN_IF_ERROR(manifest_->Append(manifest_lines));
  return statistics_ != nullptr ? statistics_->Append(statistics_rows) : absl::OkStatus();
}

absl::Status DumpFolder::Sync() const {
  RETURN_IF_ERROR(manifest_->Sync());
  return statistics_ != nullptr ? statistics_->Sync() : absl::OkStatus();
}

}  // namespace thimble
