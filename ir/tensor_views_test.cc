// Regions, changes of shape and copies, in host memory.
#include <array>

#include "gmock/gmock.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/region_checks.h"
#include "ir/tensor.h"

namespace thimble {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor Same(const Tensor& tensor) { return tensor; }

TEST(Region, SharesItsParentsElementsAndKeepsThemAlive) {
  Tensor view;
  {
    Tensor parent = Counting(DType::kF32, {4, 4, 4});
    view = parent.Region({1, 2, 1}, {3, 4, 4}).value();
    parent.SetFromDouble(25, -1);
  }
  EXPECT_THAT(view.shape(), ElementsAre(2, 2, 3));
  EXPECT_THAT(view.byte_strides(), ElementsAre(64, 16, 4));
  EXPECT_FALSE(view.is_plain());
  EXPECT_TRUE(view == view.ToPlain().value());
  EXPECT_FALSE(view == Counting(DType::kF32, {2, 2, 3}));
  EXPECT_THAT(view.ToPlain()->values<float>(),
              ElementsAre(-1, 26, 27, 29, 30, 31, 41, 42, 43, 45, 46, 47));
}

TEST(Region, IsPlainIfItHasNoGaps) {
  const Tensor parent = Counting(DType::kF32, {4, 4, 4});
  EXPECT_TRUE(parent.Region({0, 0, 0}, {3, 4, 4}).value() == Counting(DType::kF32, {3, 4, 4}));
  EXPECT_EQ(parent.Region({2, 1, 0}, {3, 3, 4})->data(), parent.data() + 36 * sizeof(float));
}

TEST(Region, RefusesCoordinatesOutsideTheTensor) {
  const Tensor parent = Counting(DType::kF32, {4, 4});
  for (const auto& [begin, end] : std::vector<std::pair<Ints, Ints>>{
           {{0}, {4}}, {{-1, 0}, {1, 1}}, {{2, 0}, {1, 1}}, {{0, 0}, {4, 5}}}) {
    EXPECT_THAT(parent.Region(begin, end).status().message(), HasSubstr("there is no region"));
  }
}

TEST(Region, CopiesTouchNothingOutside) { CheckRandomRegionCopies(Same, Same, 500); }
TEST(Region, CopiesMayOverlap) { CheckRandomCopiesWithin(Same, 500); }

TEST(Region, ServesAsAConstant) {
  Graph graph;
  Builder b(graph);
  const Tensor column = Counting(DType::kF32, {2, 2}).Region({0, 1}, {2, 2}).value();
  b.Output("y", b.Add(b.Literal(column), b.Const(Constant::Weight("w", column))));
  EXPECT_THAT(Evaluate(graph, {}).value()[0].values<float>(), ElementsAre(2, 6));
}

TEST(SetShape, KeepsMemoryThatIsLargeEnough) {
  Tensor tensor = Counting(DType::kF32, {1, 2, 3});
  const Tensor before = tensor;
  ASSERT_EQ(tensor.SetShape({1, 1, 1}), absl::OkStatus());
  EXPECT_EQ(tensor.byte_size(), 4);
  EXPECT_THAT(tensor.byte_strides(), ElementsAre(4, 4, 4));
  ASSERT_EQ(tensor.SetShape({6}), absl::OkStatus());
  EXPECT_EQ(tensor.data(), before.data());
  ASSERT_EQ(tensor.SetShape({7}), absl::OkStatus());
  EXPECT_NE(tensor.data(), before.data());
  EXPECT_THAT(before.shape(), ElementsAre(1, 2, 3));
  EXPECT_FALSE(tensor.SetShape({-1}).ok());
}

TEST(SetShape, GrowsNeitherTheCallersMemoryNorAView) {
  std::array<float, 4> memory = {};
  EXPECT_THAT(Tensor::Borrow(DType::kF32, {4}, memory.data()).SetShape({5}).message(),
              HasSubstr("cannot grow"));
  Tensor view = Counting(DType::kF32, {3, 3}).Region({1, 1}, {3, 3}).value();
  EXPECT_THAT(view.SetShape({1, 3}).message(), HasSubstr("can only shrink"));
  ASSERT_EQ(view.SetShape({2, 1}), absl::OkStatus());
  EXPECT_THAT(view.ToPlain()->values<float>(), ElementsAre(4, 7));
}

TEST(CopyFrom, ReshapesAWholeTensorOnlyAndKeepsTheType) {
  const Tensor source = Counting(DType::kF32, {1, 2, 3});
  Tensor whole = Counting(DType::kF32, {1, 1, 1});
  ASSERT_EQ(whole.CopyFrom(source), absl::OkStatus());
  EXPECT_TRUE(whole == source);
  Tensor view = whole.Region({0, 0, 0}, {1, 1, 3}).value();
  EXPECT_THAT(view.CopyFrom(source).message(), HasSubstr("into a view of shape [1, 1, 3]"));
  EXPECT_EQ(Counting(DType::kI32, {1}).CopyTo(whole).message(),
            "cannot copy a tensor of i32 into one of f32");
  EXPECT_TRUE(whole == source);
}

}  // namespace
}  // namespace thimble
