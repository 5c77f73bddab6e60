// The type rules of the gradient ops. Each asks the forward op's rule what `dy` must be.
#include <vector>

#include "ir/op_types.h"
#include "ir/status.h"

namespace thimble {
namespace {

using Types = absl::Span<const TensorType>;
using Result = absl::StatusOr<TensorType>;

absl::Status CheckGradient(const TensorType& dy, const Result& forward) {
  RETURN_IF_ERROR(forward.status());
  return dy == *forward ? absl::OkStatus() : Invalid("expected a gradient of type ", *forward);
}

int ChannelAxis(const TensorType& x, const Attributes& attributes) {
  return attributes.GetFlag("channels_last") ? x.rank() - 1 : 1;
}

}  // namespace

Result InferConvInputGrad(Types inputs, const Attributes& attributes) {
  const TensorType& dy = inputs[0];
  const TensorType& w = inputs[1];
  TensorType x = {dy.dtype, attributes.GetDims("sizes")};
  if (dy.rank() < 3 || w.rank() != dy.rank() || x.rank() != dy.rank() - 2) {
    return Invalid("wrong ranks");
  }
  x.shape.insert(x.shape.begin(), dy.shape[0]);
  x.shape.insert(x.shape.begin() + ChannelAxis(dy, attributes),
                 w.shape[1] * attributes.GetInt("groups"));
  RETURN_IF_ERROR(CheckGradient(dy, InferConv({x, w}, attributes)));
  return x;
}

Result InferConvFilterGrad(Types inputs, const Attributes& attributes) {
  const TensorType& x = inputs[0];
  const TensorType& dy = inputs[1];
  const int64_t groups = attributes.GetInt("groups");
  if (x.rank() < 3 || dy.rank() != x.rank()) return Invalid("wrong ranks");
  if (groups < 1) return Invalid("expected at least one group");
  const int axis = ChannelAxis(x, attributes);
  TensorType w = {x.dtype, ToShape(attributes.GetInts("window"))};
  w.shape.insert(w.shape.begin(), {dy.shape[axis], FloorDiv(x.shape[axis], groups)});
  RETURN_IF_ERROR(CheckGradient(dy, InferConv({x, w}, attributes)));
  return w;
}

Result InferPoolGrad(Types inputs, const Attributes& attributes) {
  RETURN_IF_ERROR(CheckGradient(inputs[1], InferPool(inputs.first(1), attributes)));
  return inputs[0];
}

Result InferNormGrad(Types inputs, const Attributes& attributes) {
  RETURN_IF_ERROR(CheckGradient(inputs[1], InferRowwise(inputs.first(1), attributes)));
  return inputs[0];
}

Result InferAttentionGrad(Types inputs, const Attributes& attributes) {
  std::vector<TensorType> forward(inputs.begin(), inputs.end());
  forward.erase(forward.begin() + 3);
  RETURN_IF_ERROR(CheckGradient(inputs[3], InferAttention(forward, attributes)));
  Dim count = 0;
  for (const TensorType& input : inputs.first(3)) count = count + ElementCount(input.shape);
  return TensorType{inputs[0].dtype, {count}};
}

}  // namespace thimble
