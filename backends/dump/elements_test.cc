#include "backends/dump/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <set>

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/cpu_target.h"
#include "backends/dump/job_queue.h"
#include "backends/dump/statistics.h"
#include "gmock/gmock.h"
#include "ir/testing/tensors.h"

namespace thimble {
namespace {

Elements ElementsOf(const Tensor& tensor) {
  Elements elements = Elements::Dense(tensor.dtype(), tensor.shape());
  elements.data = tensor.data();
  return elements;
}

TEST(Elements, ReadsAnyRangeThroughAnyStrides) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): each run is the same.
  const auto pick = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  Tensor memory = Tensor::Zeros(DType::kI32, {1 << 14}).value();
  for (int32_t i = 0; int32_t& value : memory.values<int32_t>()) value = i++;
  for (int trial = 0; trial < 300; ++trial) {
    Ints shape(pick(0, 4));
    for (int64_t& size : shape) size = pick(1, 7);
    Ints strides = DenseStrides(shape);
    for (int64_t& stride : strides) stride = pick(0, 5) > 0 ? stride : pick(-9, 9);
    Ints perm = Axes(static_cast<int>(shape.size()));
    if (trial % 2 == 0) std::ranges::shuffle(perm, random);
    Elements elements = {DType::kI32, shape, StridedLayout(strides), 1000, memory.data()};
    elements.Transpose(perm);

    std::vector<int32_t> expected;
    for (int64_t i = 0; i < elements.count(); ++i) {
      int64_t offset = 1000;
      for (int64_t axis = std::ssize(shape) - 1, rest = i; axis >= 0; rest /= shape[perm[axis--]]) {
        offset += rest % shape[perm[axis]] * strides[perm[axis]];
      }
      expected.push_back(static_cast<int32_t>(offset));
    }
    const std::set<int32_t> distinct(expected.begin(), expected.end());
    const std::pair<int64_t, int64_t> extent = {*distinct.begin(), *distinct.rbegin() + 1};
    ASSERT_EQ(elements.Extent(), extent);
    ASSERT_EQ(elements.is_gapless(), distinct.size() == expected.size() && extent.first == 1000 &&
                                         extent.second == 1000 + elements.count());

    if (trial % 3 == 0) {
      elements.data = nullptr;
      elements.read_file = [&](int64_t offset, absl::Span<std::byte> to) {
        std::memcpy(to.data(), memory.data() + offset, to.size());
        return absl::OkStatus();
      };
    }
    std::vector<int32_t> actual(expected.size());
    for (int64_t first = 0, length = 0; first < elements.count(); first += length) {
      length = pick(1, elements.count() - first);
      ASSERT_TRUE(elements.Read(first, length, reinterpret_cast<std::byte*>(&actual[first])).ok());
    }
    ASSERT_EQ(actual, expected) << ToString(shape) << ToString(strides) << ToString(perm);
  }
}

TEST(Elements, UndoEachPacking) {
  const std::vector<std::pair<Packing, Ints>> cases = {
      {{"panels"}, {5, 3}},
      {{"panels"}, {2, 3, 7, 37}},
      {{"panels"}, {4, 32}},
      {{"filter_panels", {1}}, {35, 3, 3, 2}},
      {{"filter_panels", {3}}, {57, 2, 3}},
      {{"filter_panels", {2}}, {64, 5, 1, 1}},
      {{"taps"}, {19, 1, 3, 3}},
  };
  for (const auto& [packing, shape] : cases) {
    const Tensor weight = RandomTensor(DType::kF32, shape, 1);
    const int64_t bytes = CpuTarget().PackedSize(packing, DType::kF32, shape);
    const auto packed = HostBlock::Allocate(bytes, nullptr).value();
    CpuTarget().Pack(packing, weight, packed->data());
    const Elements elements = {DType::kF32, shape, CpuTarget().LayoutOf(packing, shape).value(), 0,
                               packed->data()};
    EXPECT_EQ(elements.ToTensor().value(), weight) << packing.format << ToString(shape);
    EXPECT_TRUE(!elements.is_gapless() || elements.Extent().second == weight.size());
  }
}

TensorStatistics Measured(const Elements& elements, int threads = 2) {
  const auto queue = OpenCpuDevice().value()->CreateQueue(threads).value();
  return StatisticsOf(elements, *queue).value();
}

TEST(Statistics, AgreeWithAPlainLoopForEveryType) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  for (int type = 0; type < kDTypeCount; ++type) {
    const auto dtype = static_cast<DType>(type);
    for (const int64_t count : {1, 7, 33, type == 0 ? 40'003 : 1100}) {
      Tensor x = RandomTensor(IsCompact(dtype) ? DType::kU8 : dtype, {count}, count);
      if (IsCompact(dtype)) {
        for (uint8_t& code : x.values<uint8_t>()) code %= 4;
        x = Tensor::Borrow(dtype, {count}, x.data()).Clone();
      } else if (IsFloat(dtype) && count > 7) {
        for (int64_t i = 0;
             const double odd : {std::nan(""), kInfinite, -kInfinite, kInfinite, -0.0})
          x.SetFromDouble(count - 1 - 3 * i++, odd);
      }
      TensorStatistics expected = {kInfinite, -kInfinite};
      double finite = 0;
      for (int64_t i = 0; i < count; ++i) {
        const double value = x.GetAsDouble(i);
        expected.nans += std::isnan(value) ? 1 : 0;
        expected.negative_infinities += value == -kInfinite ? 1 : 0;
        expected.positive_infinities += value == kInfinite ? 1 : 0;
        expected.zeros += value == 0 ? 1 : 0;
        if (!std::isfinite(value)) continue;
        expected.least = std::min(expected.least, value);
        expected.most = std::max(expected.most, value);
        expected.mean += value;
        expected.l2_norm += value * value;
        ++finite;
      }
      const TensorStatistics actual = Measured(ElementsOf(x));
      SCOPED_TRACE(x.type().ToString());
      EXPECT_THAT(actual,
                  testing::FieldsAre(expected.least, expected.most,
                                     testing::DoubleNear(expected.mean / finite, 1e-12),
                                     testing::DoubleNear(std::sqrt(expected.l2_norm), 1e-10),
                                     expected.nans, expected.negative_infinities,
                                     expected.positive_infinities, expected.zeros));
      EXPECT_EQ(Measured(ElementsOf(x), 1).mean, actual.mean);
    }
  }
}

TEST(Statistics, HoldAtTheEndsOfTheRangeAndWithNothingFinite) {
  for (const double unit : {1e300, 1e-300}) {
    const Tensor x = Tensor::Of<double>({2}, {3 * unit, -4 * unit});
    EXPECT_DOUBLE_EQ(Measured(ElementsOf(x)).l2_norm, 5 * unit);
    EXPECT_DOUBLE_EQ(Measured(ElementsOf(x)).mean, -unit / 2);
  }
  const Tensor large = Tensor::Of<float>({64}, std::vector<float>(64, 0x1p127f));
  EXPECT_EQ(Measured(ElementsOf(large)).l2_norm, 0x1p130);
  for (const Tensor& x : {Tensor(), Tensor::Scalar(DType::kF32, std::nan(""))}) {
    const auto none = testing::IsNan();
    EXPECT_THAT(Measured(ElementsOf(x)),
                testing::FieldsAre(none, none, none, 0, x.size(), 0, 0, 0));
  }
}

TEST(JobQueue, DropsAndOverwritesNothingWhenFull) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): each run is the same.
  const auto ring = HostBlock::Allocate(4096, nullptr).value();
  std::string sent;
  std::string received;
  JobQueue queue(ring, 5);
  for (int i = 0; i < 2000; ++i) {
    const std::string text(1 + random() % (ring->size() / 2), static_cast<char>(i));
    auto* const place = reinterpret_cast<char*>(queue.Reserve(std::ssize(text)));
    std::ranges::copy(text, place);
    queue.Post([&received, place, size = text.size()] { received.append(place, size); });
    sent += text;
  }
  queue.Drain();
  EXPECT_TRUE(received == sent);
}

}  // namespace
}  // namespace thimble
