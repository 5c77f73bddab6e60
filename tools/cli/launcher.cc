#include "tools/cli/launcher.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace thimble {

absl::Status HandOverToMpi(const char* const* argv) {
  int ranks = 1;
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    const char* value = std::getenv(name);
    if (value != nullptr && absl::SimpleAtoi(value, &ranks)) break;
  }
  if (ranks <= 1) return absl::OkStatus();
  std::error_code ignored;
  const std::string program =
      std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("thimble-mpi");
  execv(program.c_str(), const_cast<char* const*>(argv));
  return absl::ErrnoToStatus(errno,
                             absl::StrCat("training in ", ranks, " processes needs ", program,
                                          ", which Bazel builds as //tools:thimble-mpi"));
}

}  // namespace thimble
