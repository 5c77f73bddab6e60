// Starts the processes of a test, whatever its framework.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/child.h"
#include "tools/bench/config.h"
#include "tools/bench/repository.h"
#include "tools/bench/result.h"
#include "tools/bench/workspace.h"

namespace thimble {

struct FrameworkVersion {
  std::string version;
  std::string description;
};

// What one process of a test works on.
struct BenchJob {
  std::string inputs;   // An .npz file, if there is one.
  std::string outputs;  // Where it may leave an .npz file.
  std::string cache;    // A folder that lasts as long as the test.
  int64_t batch = 0;
  DimValues dims;
  // In the model's order, if it is an ONNX file.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
};

using BenchCheckouts = std::map<std::string, absl::StatusOr<BenchCheckout>>;

// A program as the configuration spells it: a bare name stays, and a path is relative to `folder`.
std::vector<std::string> WithProgramIn(const std::string& folder, std::vector<std::string> words);

// The tests that it is given must use only repositories that are checked out.
class BenchLauncher {
 public:
  // `thimble` is the path of the running binary. The references must outlive the object.
  BenchLauncher(const BenchConfig& config, const BenchWorkspace& workspace,
                const BenchCheckouts& checkouts, std::string thimble)
      : config_(config),
        workspace_(workspace),
        checkouts_(checkouts),
        thimble_(std::move(thimble)) {}

  // Of the framework as the test's environment finds it. Asks each framework once.
  absl::StatusOr<FrameworkVersion> Version(const BenchTest& test);

  // The scripts that the test's own command runs.
  std::vector<std::string> Scripts(const BenchTest& test) const;

  // Has a built-in framework leave its compiled form of the model in `job.cache`.
  absl::Status Precompile(const BenchTest& test, const BenchJob& job);

  // The process that measures, whose output is for ReadSample.
  absl::StatusOr<ChildRequest> Measurement(const BenchTest& test, const BenchJob& job);

 private:
  absl::StatusOr<FrameworkVersion> Probe(const BenchTest& test);
  std::string Folder(const BenchTest& test) const;
  std::vector<std::string> Resolve(const BenchTest& test, std::vector<std::string> words) const;
  std::string ThimbleOf(const BenchTest& test) const;
  absl::StatusOr<std::vector<std::string>> Adapter(const BenchTest& test, const std::string& verb);
  // Adds the test's log, folder and environment.
  absl::StatusOr<ChildRequest> Complete(const BenchTest& test, ChildRequest request) const;
  absl::StatusOr<ChildOutput> Start(const BenchTest& test, ChildRequest request) const;

  const BenchConfig& config_;
  const BenchWorkspace& workspace_;
  const BenchCheckouts& checkouts_;
  std::string thimble_;
  std::map<std::string, absl::StatusOr<FrameworkVersion>> versions_;
  bool adapters_written_ = false;
};

// For a training test, it also writes the answer to `job.outputs`.
absl::StatusOr<ProcessSample> ReadSample(const BenchTest& test, const BenchJob& job,
                                         const ChildOutput& output);

}  // namespace thimble
