#include <filesystem>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/rules/bounded.thimble.h"
#include "tools/rules/three_rows.thimble.h"

namespace thimble {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The model multiplies each row by its external data, which is 2 and 3.
Tensor Ones(int64_t rows) {
  Tensor ones = Tensor::Zeros(DType::kF32, {rows, 2}).value();
  for (float& value : ones.values<float>()) value = 1;
  return ones;
}

TEST(ThimbleModel, FixesDimsAndReadsExternalData) {
  Runner runner = Runner::Create(models::LoadThreeRows().value()).value();
  EXPECT_THAT(runner.Run({Ones(3)}).value()[0].values<float>(), ElementsAre(2, 3, 2, 3, 2, 3));
  EXPECT_FALSE(runner.Run({Ones(2)}).ok());
}

TEST(ThimbleModel, BoundsDims) {
  Runner runner = Runner::Create(some::where::LoadBounded().value()).value();
  EXPECT_THAT(runner.Run({Ones(1)}).value()[0].values<float>(), ElementsAre(2, 3));
  EXPECT_TRUE(runner.Run({Ones(4)}).ok());
  EXPECT_THAT(runner.Run({Ones(5)}).status().message(), HasSubstr("rows"));
}

TEST(ThimbleModel, LoadsFromAnyWorkingFolder) {
  const std::filesystem::path original = std::filesystem::current_path();
  std::filesystem::current_path(testing::TempDir());
  EXPECT_EQ(models::LoadThreeRows().status(), absl::OkStatus());
  std::filesystem::current_path(original);
}

TEST(ThimbleModel, NamesAMissingRunfile) {
  EXPECT_THAT(LoadFromRunfiles("thimble/absent.bin", {}).status().message(),
              HasSubstr("thimble/absent.bin: is not among the runfiles"));
}

}  // namespace
}  // namespace thimble
