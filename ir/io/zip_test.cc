#include "ir/io/zip.h"

#include <map>

#include "gtest/gtest.h"
#include "ir/io/file.h"
#include "ir/io/scratch_folder.h"
#include "ir/status.h"

namespace thimble {
namespace {

using Members = std::map<std::string, std::string>;

absl::StatusOr<Members> Unzip(std::string bytes) {
  const auto archive = MemorySource("archive", std::move(bytes));
  ASSIGN_OR_RETURN(const auto entries, ListZip(*archive));
  Members members;
  for (const ZipEntry& entry : entries) {
    ASSIGN_OR_RETURN(const auto reader, ZipReader::Open(archive, entry));
    std::string& member = members[entry.name];
    member.resize(entry.size);
    RETURN_IF_ERROR(reader->Read({reinterpret_cast<std::byte*>(member.data()), member.size()}));
    RETURN_IF_ERROR(reader->Finish());
  }
  return members;
}

std::string Zip(const Members& members) {
  const ScratchFolder folder;
  const auto file = AtomicFile::Create(folder / "a.zip").value();
  ZipWriter writer(*file);
  for (const auto& [name, bytes] : members) EXPECT_TRUE(writer.Add(name, {bytes, {}}).ok());
  EXPECT_TRUE(writer.Finish().ok());
  EXPECT_TRUE(file->Commit().ok());
  return ReadFile(folder / "a.zip").value();
}

TEST(Zip, ReadsBackWhatItWritesBeforeAnyComment) {
  const Members members = {{"empty", ""}, {"long", std::string(70'000, 'x')}, {"end", "PK\5\6"}};
  std::string bytes = Zip(members);
  EXPECT_EQ(Unzip(bytes).value(), members);
  bytes[bytes.size() - 2] = 3;
  EXPECT_EQ(Unzip(bytes + "abc").value(), members);
}

TEST(Zip, MarksOnlyValidNamesAsUtf8) {
  const std::map<std::string, bool> names = {
      {"größe", true}, {"\xf0\x9f\xa7\xb5", true}, {"\xff", false},        {"\x80", false},
      {"\xc3", false}, {"\xc0\xaf", false},        {"\xed\xa0\x80", false}};
  for (const auto& [name, valid] : names) {
    EXPECT_EQ(ListZip(*MemorySource("", Zip({{name, ""}}))).value()[0].flags != 0, valid) << name;
  }
}

// NumPy wrote the first two: one stored, and one deflated.
TEST(Zip, NoCutOrFlipGivesOtherContents) {
  for (const std::string& bytes :
       {ReadFile("ir/io/testdata/stored.npz").value(),
        ReadFile("ir/io/testdata/layouts.npz").value(), Zip({{"a", "one"}, {"b", "two"}})}) {
    const Members original = Unzip(bytes).value();
    const size_t step = bytes.size() < 1000 ? 1 : 37;
    for (size_t at = 0; at < bytes.size(); at += step) {
      EXPECT_FALSE(Unzip(bytes.substr(0, at)).ok()) << at;
      for (const int bits : {0x01, 0x80}) {
        std::string flipped = bytes;
        flipped[at] = static_cast<char>(flipped[at] ^ bits);
        EXPECT_TRUE(Unzip(flipped).value_or(original) == original) << at;
      }
    }
  }
}

}  // namespace
}  // namespace thimble
