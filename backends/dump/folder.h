// The folder of one graph's dump on one device, which all its runners write to.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/dump/context.h"
#include "backends/dump/line_file.h"
#include "backends/dump/records.h"
#include "backends/program.h"

namespace thimble {

// Creates the folder and those above it.
absl::Status MakeFolder(const std::filesystem::path& folder);

// Thread-safe.
class DumpFolder {
 public:
  // A plan, one of its weights, and the offset, shape and strides that a kernel reads it with.
  using WeightKey = std::tuple<int64_t, int, int64_t, Ints, Ints>;

  // Refuses a folder that holds anything.
  static absl::StatusOr<std::shared_ptr<DumpFolder>> Open(std::shared_ptr<DumpContext> context,
                                                          DumpInfo info);

  DumpFolder(const DumpFolder&) = delete;
  DumpFolder& operator=(const DumpFolder&) = delete;
  // If nothing has run, it takes its files away again, so that the next attempt has room.
  ~DumpFolder();

  DumpContext& context() const { return *context_; }
  const DumpInfo& info() const { return info_; }
  const std::filesystem::path& path() const { return path_; }

  // The number of the program's plan, whose text is written when it is first met.
  absl::StatusOr<int64_t> AddPlan(const std::shared_ptr<const Program>& program);

  // Counts a run, which is the iteration `number` or else the next. Gives that if it is to be
  // dumped.
  std::optional<int64_t> BeginIteration(std::optional<int64_t> number);

  std::optional<DumpedTensor> FindWeight(const WeightKey& key) const;
  // Names the weight's file, which ends in `suffix`, and gives true, unless another runner has just
  // done so.
  bool ClaimWeight(const WeightKey& key, std::string_view suffix, DumpedTensor& weight);

  absl::Status Append(std::string_view manifest_lines, std::string_view statistics_rows);
  absl::Status Sync() const;

 private:
  DumpFolder(std::shared_ptr<DumpContext> context, DumpInfo info);
  std::filesystem::path PlanPath(size_t plan) const;

  const std::shared_ptr<DumpContext> context_;
  const DumpInfo info_;
  const std::filesystem::path path_;
  std::unique_ptr<LineFile> manifest_;
  std::unique_ptr<LineFile> statistics_;  // Null if none are saved.

  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<const Program>> plans_;
  int64_t last_iteration_ = 0;
  bool has_dumped_ = false;
  std::map<WeightKey, DumpedTensor> weights_;
};

}  // namespace thimble
