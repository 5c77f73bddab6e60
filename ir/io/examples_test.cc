#include "ir/io/examples.h"

#include <cstring>

#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/npz.h"
#include "ir/io/scratch_folder.h"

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
