// Saves the tensors of the plan that really runs, and reads them back. docs/dump.md has a tour.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "backends/dump/config.h"  // IWYU pragma: export
#include "backends/dump/reader.h"  // IWYU pragma: export
#include "thimble/runtime.h"       // IWYU pragma: export

namespace thimble {

// A dump that is being written, for the `dump` of RunnerOptions, SessionOptions and TrainerOptions.
// Any number of threads may share one. Each executable, session and trainer is a graph of its own,
// whose iterations are counted over all its runners.
class Dumper {
 public:
  // Gets warnings, and the first NaN or infinity, on the thread that meets them. Without one they
  // go to stderr.
  using Listener = std::function<void(std::string_view message)>;

  // Refuses a path that cannot be written to. An earlier dump in the same place makes the creation
  // of a runner, a session or a trainer fail.
  static absl::StatusOr<std::shared_ptr<Dumper>> Open(const DumpConfig& config,
                                                      Listener listener = {});
  // With the configuration in a JSON file.
  static absl::StatusOr<std::shared_ptr<Dumper>> Open(const std::string& config_path,
                                                      Listener listener = {});
  // The one that a null `dump` stands for: with the file that THIMBLE_DUMP_CONFIG names, or else
  // Off(). Calls that find the same configuration give the same dumper.
  static absl::StatusOr<std::shared_ptr<Dumper>> FromEnvironment();
  // One that dumps nothing, whatever THIMBLE_DUMP_CONFIG says.
  static std::shared_ptr<Dumper> Off();

  // Its path is absolute.
  const DumpConfig& config() const;

  // Returns when all that has been dumped is written, with the first error that writing has met.
  // Destroying a runner waits for the same.
  absl::Status Flush();

  // With `only_non_finite`, a sentence that names the first kernel that produced one.
  std::optional<std::string> first_non_finite() const;

 private:
  friend struct DumperState;
  explicit Dumper(std::shared_ptr<struct DumperState> state);

  std::shared_ptr<DumperState> state_;
};

}  // namespace thimble
