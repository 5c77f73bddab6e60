#include <array>

#include "ir/eval/ops.h"
#include "ir/status.h"

namespace thimble::eval {

absl::StatusOr<Tensor> WithNarrowWeights(const Call& call, Product product) {
  const Tensor& codes = call.inputs[1];
  const Tensor& scales = call.inputs[2];
  const bool is_conv = codes.rank() > 2;
  const bool in_integers = call.inputs[0].dtype() == DType::kI16;
  const DType type = in_integers ? DType::kI32 : DType::kF32;
  const int64_t columns = scales.shape()[1];
  const int64_t block = call.attributes.GetInt("block");
  ASSIGN_OR_RETURN(Tensor weights, Tensor::Zeros(type, codes.shape()));
  for (int64_t i = 0; i < weights.size(); ++i) {
    const int64_t at =
        is_conv ? i / (codes.size() / columns) : i / columns / block * columns + i % columns;
    const auto centred = static_cast<float>(codes.GetAsDouble(i) - call.inputs[3].GetAsDouble(at));
    weights.SetFromDouble(i, in_integers ? centred : centred * scales.GetAsDouble(at));
  }
  ASSIGN_OR_RETURN(const Tensor x, Convert(call.inputs[0], type));
  const std::array operands = {x, weights};
  ASSIGN_OR_RETURN(Tensor sums, product({operands, call.attributes, type, call.shape}));
  if (!in_integers) return sums;
  ASSIGN_OR_RETURN(sums, Convert(sums, call.dtype));
  Ints row(call.shape.size(), 1);
  row.back() = columns;
  return Map(ScalarProgram::Of(ScalarOp::kMul, call.dtype), {sums, scales.Reshaped(row)},
             call.shape);
}

}  // namespace thimble::eval
