// Gather and scatter.
#include <cstring>

#include "absl/functional/function_ref.h"
#include "ir/eval/ops.h"
#include "ir/eval/scalar.h"
#include "ir/status.h"

namespace thimble::eval {
namespace {

// Calls `visit(in_data, in_gathered, count)` for each block of consecutive elements that gather
// would read from `data`, in row-major order.
absl::Status ForEachBlock(const Tensor& data, absl::Span<const Tensor> indices, int64_t axis,
                          absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const absl::Span<const int64_t> shape = data.shape();
  const Ints strides = DenseStrides(data.shape());
  ASSIGN_OR_RETURN(Tensor offset_storage, Tensor::Zeros(DType::kI64, {indices[0].size()}));
  const absl::Span<int64_t> offsets = offset_storage.values<int64_t>();
  for (size_t k = 0; k < indices.size(); ++k) {
    const int64_t size = shape[axis + k];
    const absl::Span<const int64_t> values = indices[k].values<int64_t>();
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] < -size || values[i] >= size) {
        return Invalid("index ", values[i], " is out of range for axis ", axis + k, " of size ",
                       size);
      }
      offsets[i] += (values[i] < 0 ? values[i] + size : values[i]) * strides[axis + k];
    }
  }
  const int64_t outer_stride = ElementCount(shape.subspan(axis));
  const int64_t block = ElementCount(shape.subspan(axis + indices.size()));
  int64_t position = 0;
  for (int64_t outer = 0; outer < data.size(); outer += outer_stride) {
    for (const int64_t offset : offsets) {
      visit(outer + offset, position, block);
      position += block;
    }
  }
  return absl::OkStatus();
}

void CopyBlock(const Tensor& source, int64_t from, Tensor& target, int64_t to, int64_t count) {
  const int64_t bytes = ByteSize(source.dtype());
  std::memcpy(target.data() + to * bytes, source.data() + from * bytes, count * bytes);
}

}  // namespace

absl::StatusOr<Tensor> Gather(const Call& call) {
  const Tensor& data = call.inputs[0];
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(call.dtype, call.shape));
  RETURN_IF_ERROR(ForEachBlock(
      data, call.inputs.subspan(1), call.attributes.GetInt("axis"),
      [&](int64_t from, int64_t to, int64_t count) { CopyBlock(data, from, result, to, count); }));
  return result;
}

absl::StatusOr<Tensor> Scatter(const Call& call) {
  const Tensor& data = call.inputs[0];
  const Tensor& updates = call.inputs[1];
  const auto for_each_block = [&](absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
    return ForEachBlock(data, call.inputs.subspan(2), call.attributes.GetInt("axis"), visit);
  };
  // Every way to combine but `replace` is named after its scalar op.
  const std::optional<ScalarOp> combine = ParseScalarOp(call.attributes.GetString("combine"));
  if (!combine) {
    ASSIGN_OR_RETURN(Tensor result, Broadcast(data, data.shape()));
    RETURN_IF_ERROR(for_each_block([&](int64_t to, int64_t from, int64_t count) {
      CopyBlock(updates, from, result, to, count);
    }));
    return result;
  }
  ASSIGN_OR_RETURN(Tensor wide, Convert(data, AccumulatorType(call.dtype)));
  RETURN_IF_ERROR(for_each_block([&, op = *combine](int64_t to, int64_t from, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      Store(Apply(op, wide.dtype(), Load(wide, to + i), Load(updates, from + i)), wide, to + i);
    }
  }));
  return Convert(wide, call.dtype);
}

}  // namespace thimble::eval
