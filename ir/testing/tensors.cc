#include "ir/testing/tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>
#include <string>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "ir/random.h"

namespace thimble {
namespace {

double RandomElement(DType dtype, Random& random) {
  if (IsFloat(dtype)) return random.Real();
  if (IsSignedInteger(dtype) || dtype == DType::kI4 || dtype == DType::kI2)
    return static_cast<double>(random.Int(-8, 8));
  return static_cast<double>(random.Int(0, dtype == DType::kBool ? 1 : 16));
}

DimValues RandomDims(const Graph& graph, const DimValues& fixed, Random& random) {
  std::set<std::string> symbols;
  for (const Port& input : graph.inputs()) {
    for (const Dim& dim : graph.shape(input.value)) dim.CollectSymbols(symbols);
  }
  DimValues dims;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    dims = fixed;
    for (const std::string& symbol : symbols) dims.emplace(symbol, random.Int(1, 5));
    if (CheckRequirements(graph.requirements, dims).ok()) break;
  }
  return dims;
}

std::string Element(const Tensor& x, int64_t i) {
  if (x.dtype() == DType::kI64) return absl::StrCat(x.values<int64_t>()[i]);
  if (x.dtype() == DType::kU64) return absl::StrCat(x.values<uint64_t>()[i]);
  return testing::PrintToString(x.GetAsDouble(i));
}

testing::AssertionResult Differs(const Tensor& actual, const Tensor& expected, int64_t i) {
  Ints index = DenseStrides(expected.shape());
  for (size_t axis = 0; axis < index.size(); ++axis) {
    index[axis] = i / index[axis] % expected.shape()[axis];
  }
  return testing::AssertionFailure()
         << "element " << ToString(index) << " of " << expected.type().ToString() << " is "
         << Element(actual, i) << ", expected " << Element(expected, i);
}

}  // namespace

Tensor RandomTensor(DType dtype, Ints shape, uint64_t seed) {
  absl::StatusOr<Tensor> tensor = Tensor::Zeros(dtype, std::move(shape));
  CHECK_OK(tensor);
  Random random(seed);
  for (int64_t i = 0; i < tensor->size(); ++i)
    tensor->SetFromDouble(i, RandomElement(dtype, random));
  return *std::move(tensor);
}

std::vector<Tensor> RandomInputs(const Graph& graph, uint64_t seed, const DimValues& dims) {
  Random random(seed);
  const DimValues values = RandomDims(graph, dims, random);
  std::vector<Tensor> inputs;
  for (const Port& input : graph.inputs()) {
    const TensorType& type = graph.type(input.value);
    inputs.push_back(RandomTensor(type.dtype, Evaluate(type.shape, values), random.Bits()));
  }
  return inputs;
}

testing::AssertionResult AllClose(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() != expected.type()) {
    return testing::AssertionFailure() << "the type is " << actual.type().ToString()
                                       << ", expected " << expected.type().ToString();
  }
  const int64_t bytes = ByteSize(expected.dtype());
  double largest = 0;
  double worst = 0;
  int64_t worst_at = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double a = actual.GetAsDouble(i);
    const double e = expected.GetAsDouble(i);
    if (!IsFloat(expected.dtype())) {
      if (std::memcmp(actual.data() + i * bytes, expected.data() + i * bytes, bytes) != 0) {
        return Differs(actual, expected, i);
      }
    } else if (std::isfinite(a) && std::isfinite(e)) {
      largest = std::max(largest, std::abs(e));
      if (std::abs(a - e) > worst) {
        worst = std::abs(a - e);
        worst_at = i;
      }
    } else if (a != e && !(std::isnan(a) && std::isnan(e))) {
      return Differs(actual, expected, i);
    }
  }
  if (worst <= tolerance * largest) return testing::AssertionSuccess();
  return Differs(actual, expected, worst_at)
         << ": off by " << worst / largest << " of the largest magnitude, " << largest
         << ", and the tolerance is " << tolerance;
}

testing::AssertionResult AllClose(absl::Span<const Tensor> actual,
                                  absl::Span<const Tensor> expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure()
           << "there are " << actual.size() << " tensors, expected " << expected.size();
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (const auto close = AllClose(actual[i], expected[i], tolerance); !close) {
      return testing::AssertionFailure() << "tensor " << i << ": " << close.message();
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace thimble
