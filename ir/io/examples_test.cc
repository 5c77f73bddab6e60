#include "ir/io/examples.h"

#include <cstring>
#include <numeric>

#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/npy.h"
#include "ir/io/npz.h"
#include "ir/io/scratch_folder.h"
#include "ir/io/zip.h"

namespace thimble {
namespace {

using testing::HasSubstr;

// NumPy wrote these: compressed and stored, in both byte orders and in Fortran order.
TEST(NpzExamples, ReadInAnyOrderWhatTheWholeArraysHold) {
  int compared = 0;
  for (const char* path : {"ir/io/testdata/layouts.npz", "ir/io/testdata/stored.npz"}) {
    const Examples examples = OpenNpzExamples(path).value();
    const TensorMap arrays = ReadNpz(path).value();
    for (const auto& [name, whole] : arrays) {
      const auto array = examples.Find(name);
      ASSERT_EQ(array.ok(), whole.rank() > 0) << name;
      if (whole.rank() == 0 || whole.size() == 0) continue;
      const int64_t count = whole.shape()[0];
      const Ints positions = {count - 1, 0, 1 % count, count - 1};
      const Tensor gathered = GatherExamples(**array, positions).value();
      const int64_t bytes = whole.byte_size() / count;
      ASSERT_EQ(gathered.dtype(), whole.dtype());
      ASSERT_EQ(gathered.byte_size(), 4 * bytes);
      for (int i = 0; i < 4; ++i) {
        EXPECT_EQ(
            std::memcmp(gathered.data() + i * bytes, whole.data() + positions[i] * bytes, bytes), 0)
            << name;
      }
      ++compared;
    }
  }
  EXPECT_GT(compared, 10);
}

TEST(NpzExamples, UnpackIntoTheSpillFolder) {
  const ScratchFolder folder;
  const Examples examples = OpenNpzExamples("ir/io/testdata/layouts.npz", folder / "no").value();
  int refused = 0;
  for (const auto& [name, array] : examples.arrays) {
    if (!examples.Find(name).ok() || (*array)->shape()[0] == 0) continue;
    EXPECT_THAT((*array)->Read(0, 1).status().message(), HasSubstr("/no: cannot make a spill"));
    ++refused;
  }
  EXPECT_GT(refused, 0);
}

TEST(NpzExamples, ReorderAFortranArrayOfManyBlocks) {
  const ScratchFolder folder;
  const std::string path = folder / "a.npz";
  for (const Ints& shape : {Ints{301, 7, 3, 19}, Ints{40001, 2, 1, 2}, Ints{3, 31, 29, 33}}) {
    Tensor stored = Tensor::Zeros(DType::kI32, shape).value();
    std::iota(stored.values<int32_t>().begin(), stored.values<int32_t>().end(), 0);
    ASSERT_TRUE(WriteNpy(folder / "a.npy", stored).ok());
    std::string bytes = ReadFile(folder / "a.npy").value();
    bytes.replace(bytes.find("False"), 5, "True ");
    const auto file = AtomicFile::Create(path).value();
    ZipWriter writer(*file);
    ASSERT_TRUE(writer.Add("a.npy", {bytes}).ok() && writer.Finish().ok() && file->Commit().ok());
    EXPECT_EQ(OpenNpzExamples(path)->Find("a").value()->Read(0, shape[0]).value(),
              ReadNpz(path)->at("a"));
  }
}

TEST(NpzFile, ReadsOneArrayAtATime) {
  const NpzFile file = NpzFile::Open("ir/io/testdata/layouts.npz").value();
  const TensorMap arrays = ReadNpz("ir/io/testdata/layouts.npz").value();
  EXPECT_EQ(file.names().size(), arrays.size());
  for (const std::string& name : file.names()) EXPECT_EQ(file.Read(name).value(), arrays.at(name));
  EXPECT_TRUE(absl::IsNotFound(file.Read("absent").status()));
}

TEST(NpzExamples, ReportAnUnusableArrayOnlyWhenItIsUsed) {
  const Examples examples = OpenNpzExamples("ir/io/testdata/objects.npz").value();
  EXPECT_THAT(examples.Find(examples.arrays.rbegin()->first).status().message(),
              HasSubstr("objects.npz: array"));
  EXPECT_TRUE(absl::IsNotFound(examples.Find("other").status()));
}

TEST(NpzExamples, NoticeDamageOutsideWhatIsRead) {
  const ScratchFolder folder;
  const std::string path = folder / "a.npz";
  ASSERT_TRUE(WriteNpz(path, {{"a", Tensor::Of<uint8_t>({4}, {'w', 'x', 'y', 'z'})}}).ok());
  std::string bytes = ReadFile(path).value();
  bytes[bytes.find("wxyz") + 3] = '!';
  ASSERT_TRUE(WriteFile(path, bytes).ok());
  EXPECT_THAT(OpenNpzExamples(path)->Find("a").value()->Read(0, 1).status().message(),
              HasSubstr("checksum"));
}

}  // namespace
}  // namespace thimble
