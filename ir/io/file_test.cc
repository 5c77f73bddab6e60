#include "ir/io/file.h"

#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <limits>

#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/scratch_folder.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(ByteSource, ReadsOnlyRangesThatLieInside) {
  const ScratchFolder folder;
  ASSERT_TRUE(WriteFile(folder / "a", "abcdef").ok());
  for (const auto& source : {OpenFile(folder / "a").value(), MemorySource("a", "abcdef")}) {
    std::array<std::byte, 2> two = {};
    EXPECT_EQ(source->size(), 6);
    EXPECT_TRUE(source->Read(4, absl::MakeSpan(two)).ok());
    EXPECT_THAT(two, ElementsAre(std::byte{'e'}, std::byte{'f'}));
    EXPECT_TRUE(source->Read(6, {}).ok());
    for (const int64_t offset : {int64_t{-1}, int64_t{5}, std::numeric_limits<int64_t>::max()}) {
      EXPECT_THAT(source->Read(offset, absl::MakeSpan(two)).message(), HasSubstr("a: is cut"));
    }
  }
}

TEST(OpenFile, RefusesWhatIsNoRegularFile) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(OpenFile(folder / "pipe").status().message(), HasSubstr("pipe: is not a regular"));
  EXPECT_THAT(OpenFile(folder.path()).status().message(), HasSubstr("is a folder"));
  EXPECT_THAT(OpenFile(folder / "none").status().message(), HasSubstr("none: cannot open"));
}

TEST(OpenFile, ReportsAFileThatShrinks) {
  const ScratchFolder folder;
  ASSERT_TRUE(WriteFile(folder / "a", "abcdef").ok());
  const auto file = OpenFile(folder / "a").value();
  fs::resize_file(folder / "a", 3);
  std::array<std::byte, 6> all = {};
  EXPECT_THAT(file->Read(0, absl::MakeSpan(all)).message(), HasSubstr("has shrunk"));
}

TEST(AtomicFile, KeepsTheOldFileUntilCommitted) {
  const ScratchFolder folder;
  ASSERT_TRUE(WriteFile(folder / "a", "old").ok());
  const auto file = AtomicFile::Create(folder / "a").value();
  ASSERT_TRUE(file->Write(3, "er").ok());
  ASSERT_TRUE(file->Write(0, "new").ok());
  EXPECT_EQ(ReadFile(folder / "a").value(), "old");
  ASSERT_TRUE(file->Commit().ok());
  EXPECT_EQ(ReadFile(folder / "a").value(), "newer");
  EXPECT_THAT(folder.List(), ElementsAre("a"));
}

TEST(AtomicFile, LeavesNothingWhenAbandonedOrWhenCommitFails) {
  const ScratchFolder folder;
  ASSERT_TRUE(AtomicFile::Create(folder / "a").value()->Write(0, "half").ok());
  auto file = AtomicFile::Create(folder / "b").value();
  fs::create_directory(folder / "b");
  EXPECT_THAT(file->Commit().message(), HasSubstr("b: cannot write"));
  file.reset();
  EXPECT_THAT(folder.List(), ElementsAre("b"));
}

TEST(AtomicFile, WritesThroughALinkAndKeepsTheMode) {
  const ScratchFolder folder;
  ASSERT_TRUE(WriteFile(folder / "real", "old").ok());
  fs::permissions(folder / "real", fs::perms::owner_all);
  fs::create_symlink("real", folder / "link");
  ASSERT_TRUE(WriteFile(folder / "link", "new").ok());
  EXPECT_EQ(ReadFile(folder / "real").value(), "new");
  EXPECT_EQ(fs::status(folder / "real").permissions(), fs::perms::owner_all);
}

TEST(AtomicFile, ReplacesOnlyRegularFiles) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  for (const std::string& path : {folder / "pipe", folder.path(), folder / "none/a"}) {
    EXPECT_THAT(WriteFile(path, "x").message(), HasSubstr(path + ": cannot write"));
  }
  EXPECT_TRUE(fs::is_fifo(folder / "pipe"));
}

}  // namespace
}  // namespace thimble
