// Attention and its gradient.
#include <cmath>
#include <vector>

#include "ir/eval/ops.h"
#include "ir/eval/walk.h"
#include "ir/status.h"

namespace thimble::eval {
namespace {

// An f64 array of rank 4, in which a size of 1 repeats.
class Array4 {
 public:
  Array4(double* values, const Ints& shape)
      : values_(values), strides_(Layout::Broadcast(shape, 4).strides) {}
  explicit Array4(Tensor& x) : Array4(x.values<double>().data(), x.shape()) {}

  double& operator()(int64_t a, int64_t b, int64_t c, int64_t d) const {
    return values_[a * strides_[0] + b * strides_[1] + c * strides_[2] + d * strides_[3]];
  }

 private:
  double* values_;
  Ints strides_;
};

// One query of one head.
struct Row {
  int64_t b, s, h, g;
  std::vector<double> weights;  // Of each key.
  std::vector<bool> hidden;
};

// The inputs in f64, and then a mask of 0, which counts if the call has none.
absl::StatusOr<std::vector<Tensor>> Widen(const Call& call) {
  std::vector<Tensor> wide(call.inputs.size() + 1, Tensor::Scalar(DType::kF64, 0));
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    ASSIGN_OR_RETURN(wide[i], Convert(call.inputs[i], DType::kF64));
  }
  return wide;
}

void ForEachRow(const Call& call, std::vector<Tensor>& wide, size_t mask_index,
                absl::FunctionRef<void(const Row&)> visit) {
  const Array4 q(wide[0]), k(wide[1]), mask(wide[mask_index]);
  const Ints& shape = wide[0].shape();
  const double scale = call.attributes.GetFloat("scale");
  const bool zero_nans = call.attributes.GetFlag("zero_nans");
  const bool hides = mask_index < call.inputs.size() && call.attributes.Has("hide_at_most");
  const double hide_at_most = hides ? call.attributes.GetFloat("hide_at_most") : 0;
  const int64_t keys = wide[1].shape()[1];
  Row row = {.weights = std::vector<double>(keys), .hidden = std::vector<bool>(keys)};
  auto& [b, s, h, g, weights, hidden] = row;
  for (b = 0; b < shape[0]; ++b) {
    for (s = 0; s < shape[1]; ++s) {
      for (h = 0; h < shape[2]; ++h) {
        g = h / (shape[2] / wide[1].shape()[2]);
        for (int64_t t = 0; t < keys; ++t) {
          double dot = 0;
          for (int64_t d = 0; d < shape[3]; ++d) dot += q(b, s, h, d) * k(b, t, g, d);
          hidden[t] = hides && mask(b, h, s, t) <= hide_at_most;
          weights[t] = (hidden[t] ? 0 : scale * dot) + mask(b, h, s, t);
        }
        SoftmaxInPlace(absl::MakeSpan(weights));
        for (double& weight : weights) {
          if (zero_nans && std::isnan(weight)) weight = 0;
        }
        visit(row);
      }
    }
  }
}

}  // namespace

absl::StatusOr<Tensor> Attention(const Call& call) {
  ASSIGN_OR_RETURN(std::vector<Tensor> wide, Widen(call));
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(DType::kF64, call.shape));
  const Array4 v(wide[2]), y(result);
  ForEachRow(call, wide, 3, [&](const Row& row) {
    const auto& [b, s, h, g, weights, hidden] = row;
    for (int64_t t = 0; t < std::ssize(weights); ++t) {
      for (int64_t e = 0; e < call.shape[3]; ++e) y(b, s, h, e) += weights[t] * v(b, t, g, e);
    }
  });
  return Convert(result, call.dtype);
}

absl::StatusOr<Tensor> AttentionGrad(const Call& call) {
  ASSIGN_OR_RETURN(std::vector<Tensor> wide, Widen(call));
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(DType::kF64, call.shape));
  const Array4 q(wide[0]), k(wide[1]), v(wide[2]), dy(wide[3]);
  double* out = result.values<double>().data();
  const Array4 dq(out, wide[0].shape());
  const Array4 dk(out + wide[0].size(), wide[1].shape());
  const Array4 dv(out + wide[0].size() + wide[1].size(), wide[2].shape());
  const double scale = call.attributes.GetFloat("scale");
  ForEachRow(call, wide, 4, [&](const Row& row) {
    const auto& [b, s, h, g, weights, hidden] = row;
    std::vector<double> dweights(weights.size());
    double expected = 0;
    for (int64_t t = 0; t < std::ssize(weights); ++t) {
      for (int64_t e = 0; e < wide[2].shape()[3]; ++e) {
        dweights[t] += dy(b, s, h, e) * v(b, t, g, e);
        dv(b, t, g, e) += weights[t] * dy(b, s, h, e);
      }
      expected += weights[t] * dweights[t];
    }
    for (int64_t t = 0; t < std::ssize(weights); ++t) {
      const double ddot = hidden[t] ? 0 : scale * weights[t] * (dweights[t] - expected);
      for (int64_t d = 0; d < wide[0].shape()[3]; ++d) {
        dq(b, s, h, d) += ddot * k(b, t, g, d);
        dk(b, t, g, d) += ddot * q(b, s, h, d);
      }
    }
  });
  return Convert(result, call.dtype);
}

}  // namespace thimble::eval
