// What to dump, and where. docs/dump.md has the JSON form.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace thimble {

struct DumpConfig {
  enum class Mode : uint8_t { kOff, kSynchronous, kAsynchronous };
  enum class Operands : uint8_t { kBoth, kInputs, kOutputs };
  enum class SavedData : uint8_t { kTensor, kStatistic, kFull };
  // Counted from 1, with both ends included.
  struct Range {
    int64_t first = 1;
    int64_t last = 1;

    friend bool operator==(const Range&, const Range&) = default;
  };

  // An error names the key.
  static absl::StatusOr<DumpConfig> Parse(std::string_view json);
  static absl::StatusOr<DumpConfig> Load(const std::string& path);
  // Refuses what Parse would. It touches no file.
  absl::Status Check() const;

  Mode mode = Mode::kSynchronous;
  std::string path;
  std::string net_name = "Net";
  // Empty stands for all.
  std::vector<Range> iterations;
  Operands operands = Operands::kBoth;
  // ONNX node names, op types or `name-regex(...)`. Nothing stands for every kernel.
  std::optional<std::vector<std::string>> kernels;
  // The device ids, or the ranks, that dump. Nothing stands for all.
  std::optional<std::vector<int64_t>> devices;
  SavedData saved_data = SavedData::kTensor;
  // Whether to dump just the kernels that produce a NaN or an infinity.
  bool only_non_finite = false;
  // Whether tensors are saved in ONNX's layout, and not as the kernel holds them.
  bool onnx_layout = true;

  friend bool operator==(const DumpConfig&, const DumpConfig&) = default;
};

}  // namespace thimble
