// Builds each program once, and keeps the driver's binaries on disk.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "backends/opencl/handles.h"

namespace thimble::opencl {

// Thread-safe, and any number of processes may share a folder. An entry is keyed by the device, the
// driver, the options and the source. One that is damaged, or that the driver refuses, is replaced.
class ProgramCache {
 public:
  // `context` must outlive it. With a `folder` that is empty or cannot be written, nothing is kept.
  ProgramCache(cl_context context, cl_device_id device, std::filesystem::path folder);

  // The error of a failed build holds its log.
  absl::StatusOr<ProgramRef> Get(const std::string& source);

 private:
  absl::Status Build(const ProgramRef& program) const;
  absl::StatusOr<ProgramRef> Load(const std::string& file, const std::string& key) const;
  absl::Status Store(const ProgramRef& program, const std::string& file,
                     const std::string& key) const;

  cl_context context_;
  cl_device_id device_;
  std::filesystem::path folder_;
  std::string options_;
  std::string identity_;  // The part of the key that all entries share.

  std::mutex mutex_;
  std::map<std::string, ProgramRef> programs_;  // By source.
};

}  // namespace thimble::opencl
