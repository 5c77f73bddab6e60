// Keeps a configured git repository checked out in the workspace.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "tools/bench/config.h"
#include "tools/bench/workspace.h"

namespace thimble {

// No other harness moves the folder to another commit while this lives.
struct BenchCheckout {
  std::string folder;
  std::string url;  // Without any user name or password.
  std::string commit;
  std::unique_ptr<FileLock> lock;
};

// Brings `git/<name>` to the commit, or else the tip of the branch or tag, or else the remote HEAD.
// Changes to tracked files are discarded; other files, such as build outputs, stay.
absl::StatusOr<BenchCheckout> CheckOutRepository(const BenchRepository& repository,
                                                 const BenchWorkspace& workspace);

}  // namespace thimble
