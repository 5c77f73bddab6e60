#include "backends/opencl/discovery.h"

#include <cstdlib>
#include <filesystem>

#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"

namespace thimble::opencl {
namespace {

namespace fs = std::filesystem;

fs::path VendorFolder(const fs::path& folder, const std::string& library) {
  fs::create_directories(folder);
  EXPECT_EQ(WriteFile(folder / "vendor.icd", library), absl::OkStatus());
  return folder;
}

TEST(JoinVendorFolders, ShowsTheDriversOfBoth) {
  const ScratchFolder folder;
  const fs::path system = VendorFolder(folder / "system", "a");
  const fs::path own = VendorFolder(folder / "own", "b");
  EXPECT_EQ(JoinVendorFolders(folder / "none", own, folder / "cache"), "");
  EXPECT_EQ(JoinVendorFolders(system, folder / "none", folder / "cache"), system);
  EXPECT_EQ(JoinVendorFolders(system, system, folder / "cache"), system);
  EXPECT_EQ(JoinVendorFolders(system, own, own / "vendor.icd"), system);
  for (int again = 0; again < 2; ++again) {
    std::vector<std::string> libraries;
    for (const auto& entry :
         fs::directory_iterator(JoinVendorFolders(system, own, folder / "cache"))) {
      libraries.push_back(ReadFile(entry.path()).value());
    }
    EXPECT_THAT(libraries, testing::UnorderedElementsAre("a", "b"));
  }
}

// The loader looks for drivers once, so this takes a fresh process.
TEST(AddVendorFolderDeathTest, MakesTheLoaderFindADriverOutsideItsPrefix) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto count_devices = [] {
    const fs::path system = VendorFolder(ScratchFolder().path(), std::getenv("OCL_ICD_VENDORS"));
    unsetenv("OCL_ICD_VENDORS");
    AddVendorFolder(system);
    std::_Exit(static_cast<int>(Devices().size()));
  };
  EXPECT_EXIT(count_devices(), testing::ExitedWithCode(1), "");
}

}  // namespace
}  // namespace thimble::opencl
