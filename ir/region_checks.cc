#include "ir/region_checks.h"

#include <utility>

#include "gtest/gtest.h"
#include "ir/random.h"

namespace thimble {
namespace {

Ints RandomSizes(Random& random) {
  Ints sizes(random.Int(0, 5));
  for (int64_t& size : sizes) size = random.OneIn(30) ? 0 : random.Int(1, 3);
  return sizes;
}

DType RandomType(Random& random) { return random.Pick({DType::kI16, DType::kF32, DType::kI64}); }

Ints ShapeAround(Random& random, Ints sizes) {
  for (int64_t& size : sizes) size += random.Pick<int64_t>({0, 0, 1, 2});
  return sizes;
}

struct Part {
  Tensor view;
  Ints begin;  // In the outermost parent.
};

// A region of a region.
Part RandomPart(Random& random, const Tensor& parent, const Ints& sizes) {
  const size_t rank = sizes.size();
  Ints begin(rank), outer_begin(rank), outer_end(rank), inner_begin(rank), inner_end(rank);
  for (size_t i = 0; i < rank; ++i) {
    begin[i] = random.Int(0, parent.shape()[i] - sizes[i]);
    outer_begin[i] = random.Int(0, begin[i]);
    outer_end[i] = random.Int(begin[i] + sizes[i], parent.shape()[i]);
    inner_begin[i] = begin[i] - outer_begin[i];
    inner_end[i] = inner_begin[i] + sizes[i];
  }
  return {parent.Region(outer_begin, outer_end).value().Region(inner_begin, inner_end).value(),
          begin};
}

// Where element `index` of `part` lies in a parent of `shape`.
int64_t Position(const Part& part, int64_t index, const Ints& shape) {
  int64_t position = 0;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    position += (part.begin[axis] + index % part.view.shape()[axis]) * stride;
    index /= part.view.shape()[axis];
  }
  return position;
}

void CheckCopy(Random& random, const Ints& sizes, const Tensor& source, const Tensor& destination) {
  const Tensor before = source.ToPlain().value().Clone();
  Tensor expected = destination.ToPlain().value().Clone();
  const Part from = RandomPart(random, source, sizes);
  Part to = RandomPart(random, destination, sizes);
  for (int64_t i = 0; i < from.view.size(); ++i) {
    expected.SetFromDouble(Position(to, i, destination.shape()),
                           before.GetAsDouble(Position(from, i, source.shape())));
  }
  ASSERT_EQ(random.OneIn(2) ? from.view.CopyTo(to.view) : to.view.CopyFrom(from.view),
            absl::OkStatus());
  EXPECT_TRUE(destination.ToPlain().value() == expected)
      << ToString(sizes) << " at " << ToString(from.begin) << " of " << ToString(source.shape())
      << " to " << ToString(to.begin) << " of " << ToString(destination.shape());
}

}  // namespace

Tensor Counting(DType dtype, Ints shape, int first) {
  Tensor tensor = Tensor::Zeros(dtype, std::move(shape)).value();
  for (int64_t i = 0; i < tensor.size(); ++i)
    tensor.SetFromDouble(i, static_cast<double>(first + i));
  return tensor;
}

void CheckRandomRegionCopies(PlaceTensor source, PlaceTensor destination, int rounds) {
  for (int seed = 0; seed < rounds; ++seed) {
    Random random(seed);
    const Ints sizes = RandomSizes(random);
    const DType dtype = RandomType(random);
    const Tensor values = Counting(dtype, ShapeAround(random, sizes));
    const Tensor from = source(values.Clone());
    CheckCopy(random, sizes, from, destination(Counting(dtype, ShapeAround(random, sizes), 10000)));
    EXPECT_TRUE(from.ToPlain().value() == values) << "seed " << seed;
  }
}

void CheckRandomCopiesWithin(PlaceTensor place, int rounds) {
  for (int seed = 0; seed < rounds; ++seed) {
    Random random(seed);
    const Ints sizes = RandomSizes(random);
    const DType dtype = RandomType(random);
    const Tensor tensor = place(Counting(dtype, ShapeAround(random, sizes)));
    CheckCopy(random, sizes, tensor, tensor);
  }
}

}  // namespace thimble
