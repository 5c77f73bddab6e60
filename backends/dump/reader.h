// Reads dumps of either mode.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/dump/records.h"  // IWYU pragma: export
#include "ir/tensor.h"

namespace thimble {

// The dump of one graph on one device. Any number of threads may use it at once.
class DumpReader {
 public:
  // Every dump at `path`, which is a configured path or a folder below one, by net, device and
  // graph. An iteration's folder gives just that iteration. Finding none is a NotFound error.
  static absl::StatusOr<std::vector<DumpReader>> OpenAll(const std::string& path);
  // The first of them. It refuses a path that holds several nets, or both modes.
  static absl::StatusOr<DumpReader> Open(const std::string& path);

  // That of the manifest.
  const std::string& folder() const { return folder_; }
  const DumpInfo& info() const { return info_; }
  // By rising number.
  const std::vector<DumpedIteration>& iterations() const { return iterations_; }

  // One of its tensors in the shape of its record, unpacked, and with the type of its file.
  absl::StatusOr<Tensor> Read(const DumpedTensor& tensor) const;
  // As the ONNX tensor `name`, which is one of its names, in ONNX's layout.
  absl::StatusOr<Tensor> Read(const DumpedTensor& tensor, std::string_view name) const;
  // The first value that the ONNX tensor `name` had in an iteration, in ONNX's layout.
  absl::StatusOr<Tensor> Read(int64_t iteration, std::string_view name) const;

 private:
  DumpReader(std::string folder, DumpInfo info, std::vector<DumpedIteration> iterations)
      : folder_(std::move(folder)), info_(std::move(info)), iterations_(std::move(iterations)) {}

  std::string folder_;
  DumpInfo info_;
  std::vector<DumpedIteration> iterations_;
};

}  // namespace thimble
