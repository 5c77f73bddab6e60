#include "tools/api/debug/difference.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Attention masks hide scores with numbers from here up. Where both sides hold the same one, it
// says nothing about the size of the other elements.
constexpr double kMaskMagnitude = 1e4;

struct Sizes {
  double rms = 0;  // Of the reference.
  double cosine = 0;
};

Sizes SizesOf(const Tensor& actual, const Tensor& reference) {
  // The square of a double may not fit one.
  long double xx = 0;
  long double xr = 0;
  long double rr = 0;
  int64_t count = 0;
  for (int64_t i = 0; i < reference.size(); ++i) {
    const long double x = actual.GetAsDouble(i);
    const long double r = reference.GetAsDouble(i);
    if (!std::isfinite(x) || !std::isfinite(r) || (x == r && std::abs(r) >= kMaskMagnitude)) {
      continue;
    }
    xx += x * x;
    xr += x * r;
    rr += r * r;
    ++count;
  }
  Sizes sizes = {.rms = count == 0 ? 0 : static_cast<double>(std::sqrt(rr / count))};
  if (xx == 0 || rr == 0) {
    sizes.cosine = xx == rr ? 0 : 1;
  } else if (xx != xr || xr != rr) {
    sizes.cosine = std::max(0.0, static_cast<double>(1 - xr / std::sqrt(xx) / std::sqrt(rr)));
  }
  return sizes;
}

// It is exact also for integers that a double cannot hold.
long double ElementOf(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kI64) return tensor.values<int64_t>()[index];
  if (tensor.dtype() == DType::kU64) return tensor.values<uint64_t>()[index];
  return tensor.GetAsDouble(index);
}

std::string SpellElement(const Tensor& tensor, int64_t index) {
  const long double value = ElementOf(tensor, index);
  if (std::isnan(value)) return "NaN";
  if (IsInteger(tensor.dtype())) return absl::StrFormat("%.0Lf", value);
  return absl::StrFormat("%.*Lg", tensor.dtype() == DType::kF64 ? 17 : 8, value);
}

std::string SpellPosition(const Ints& shape, int64_t index) {
  Ints position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    position[axis] = index % shape[axis];
  }
  return ToString(position);
}

bool AreComparable(DType a, DType b) {
  return IsFloat(a) == IsFloat(b) && (a == DType::kBool) == (b == DType::kBool);
}

}  // namespace

absl::Status CheckTolerance(const Tolerance& tolerance) {
  for (const double limit : {tolerance.relative.value_or(0), tolerance.absolute.value_or(0)}) {
    if (!std::isfinite(limit) || limit < 0) {
      return Invalid("expected a tolerance of 0 or more, but got ", limit);
    }
  }
  return absl::OkStatus();
}

double EpsilonOf(DType dtype) {
  if (dtype == DType::kF64) return 0x1p-52;
  if (dtype == DType::kF32) return 0x1p-23;
  if (dtype == DType::kF16) return 0x1p-10;
  return dtype == DType::kBF16 ? 0x1p-7 : 0;
}

bool AreSame(double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); }

Difference Measure(const Tensor& actual, const Tensor& reference, const Limits& limits,
                   absl::Span<const double> slack) {
  if (actual == reference) return {};
  if (actual.shape() != reference.shape() || !AreComparable(actual.dtype(), reference.dtype())) {
    const double unknown = std::numeric_limits<double>::quiet_NaN();
    return {.absolute = unknown,
            .relative = unknown,
            .cosine = unknown,
            .agrees = false,
            .note = absl::StrCat(actual.shape() != reference.shape() ? "shape: " : "type: ",
                                 actual.type(), " against ", reference.type())};
  }
  const Sizes sizes = SizesOf(actual, reference);
  const double relative_limit = IsFloat(reference.dtype()) ? limits.relative : 0;
  Difference difference = {.cosine = sizes.cosine};
  int64_t worst = 0;
  double worst_error = -1;
  for (int64_t i = 0; i < reference.size(); ++i) {
    const long double x = ElementOf(actual, i);
    const long double r = ElementOf(reference, i);
    if (x == r || (std::isnan(x) && std::isnan(r))) continue;
    double error = std::numeric_limits<double>::infinity();
    double limit = limits.absolute + (slack.empty() ? 0 : slack[i]);
    if (std::isfinite(x) && std::isfinite(r)) {
      const double scale = std::max(static_cast<double>(std::abs(r)), sizes.rms);
      error = static_cast<double>(std::abs(x - r));
      limit += relative_limit * scale;
      difference.absolute = std::max(difference.absolute, error);
      difference.relative = std::max(difference.relative, error / scale);
    }
    if (error <= limit) continue;
    ++difference.mismatches;
    if (!std::isfinite(x) || !std::isfinite(r)) ++difference.non_finite;
    if (error > worst_error) {
      worst = i;
      worst_error = error;
    }
  }
  difference.agrees = difference.mismatches == 0;
  if (!difference.agrees) {
    difference.note =
        absl::StrCat(SpellElement(actual, worst), " against ", SpellElement(reference, worst),
                     " at ", SpellPosition(actual.shape(), worst));
  } else if (actual.dtype() != reference.dtype()) {
    difference.note = absl::StrCat(actual.dtype(), " against ", reference.dtype());
  }
  return difference;
}

std::string Difference::Verdict() const {
  std::string text = agrees ? "agrees" : "differs";
  if (mismatches > 0) {
    absl::StrAppend(&text, " in ", mismatches, mismatches == 1 ? " element" : " elements");
  }
  return note.empty() ? text : absl::StrCat(text, ": ", note);
}

std::string ComparedTensor::Place() const {
  std::string text = kind == Kind::kGraphInput ? "an input of the graph"
                     : kind == Kind::kWeight   ? "a weight"
                     : kind == Kind::kInput    ? "an input"
                                               : "an output";
  if (!nodes.empty()) absl::StrAppend(&text, " of ", Describe(nodes));
  if (!kernel.empty()) absl::StrAppend(&text, " in kernel ", kernel);
  if (device != 0) absl::StrAppend(&text, ", device ", device);
  if (iteration != 1) absl::StrAppend(&text, ", iteration ", iteration);
  if (repeat != 0) absl::StrAppend(&text, ", repeat ", repeat);
  return text;
}

std::string_view Name(ComparedTensor::Kind kind) {
  switch (kind) {
    case ComparedTensor::Kind::kGraphInput:
      return "graph_input";
    case ComparedTensor::Kind::kWeight:
      return "weight";
    case ComparedTensor::Kind::kInput:
      return "input";
    case ComparedTensor::Kind::kOutput:
      break;
  }
  return "output";
}

}  // namespace thimble
