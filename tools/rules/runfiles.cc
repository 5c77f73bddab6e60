#include "tools/rules/runfiles.h"

#include <filesystem>
#include <memory>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "tools/cpp/runfiles/runfiles.h"

namespace thimble {

absl::StatusOr<Executable> LoadFromRunfiles(const std::string& runfile,
                                            const LoadOptions& options) {
  using bazel::tools::cpp::runfiles::Runfiles;
  std::error_code ignored;
  const std::string program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  // The environment names the runfiles of a test, or of a program that has this one as its data.
  // It may also come from an unrelated parent, and then those beside the program are next.
  const std::unique_ptr<Runfiles> candidates[] = {
      std::unique_ptr<Runfiles>(Runfiles::Create(program)),
      std::unique_ptr<Runfiles>(Runfiles::Create(program, "", program + ".runfiles"))};
  for (const auto& runfiles : candidates) {
    const std::string path = runfiles == nullptr ? "" : runfiles->Rlocation(runfile);
    if (std::filesystem::exists(path, ignored)) return Executable::Load(path, options);
  }
  return absl::NotFoundError(absl::StrCat(runfile, ": is not among the runfiles; expected it in ",
                                          program, ".runfiles or in $RUNFILES_DIR"));
}

}  // namespace thimble
