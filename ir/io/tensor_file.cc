#include "ir/io/tensor_file.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "ir/compact.h"
#include "ir/io/file.h"
#include "ir/io/npy.h"
#include "ir/io/tensor.pb.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr std::pair<int, DType> kOnnxTypes[] = {
    {1, DType::kF32},     {2, DType::kU8},          {3, DType::kI8},
    {4, DType::kU16},     {5, DType::kI16},         {6, DType::kI32},
    {7, DType::kI64},     {9, DType::kBool},        {10, DType::kF16},
    {11, DType::kF64},    {12, DType::kU32},        {13, DType::kU64},
    {16, DType::kBF16},   {17, DType::kF8E4M3FN},   {18, DType::kF8E4M3FNUZ},
    {19, DType::kF8E5M2}, {20, DType::kF8E5M2FNUZ}, {21, DType::kU4},
    {22, DType::kI4},     {23, DType::kF4E2M1},     {24, DType::kF8E8M0},
    {25, DType::kU2},     {26, DType::kI2},
};

// Little-endian elements, each at the start of `stride` bytes.
struct Elements {
  const void* data;
  int64_t bytes;
  int64_t stride;
};

template <typename T>
Elements Of(const google::protobuf::RepeatedField<T>& field) {
  constexpr int64_t kStride = sizeof(T);
  return {field.data(), field.size() * kStride, kStride};
}

Elements FindElements(const io::TensorFile& message, DType dtype) {
  if (message.has_raw_data()) {
    return {message.raw_data().data(), std::ssize(message.raw_data()), ByteSize(dtype)};
  }
  if (dtype == DType::kF32) return Of(message.float_data());
  if (dtype == DType::kF64) return Of(message.double_data());
  if (dtype == DType::kI64) return Of(message.int64_data());
  if (dtype == DType::kU32 || dtype == DType::kU64) return Of(message.uint64_data());
  return Of(message.int32_data());
}

absl::StatusOr<Tensor> ParseOnnxTensor(const std::string& bytes) {
  io::TensorFile message;
  if (bytes.size() > std::numeric_limits<int32_t>::max() || !message.ParseFromString(bytes) ||
      message.data_type() == 0) {
    return Invalid("is not an ONNX tensor");
  }
  const auto* type =
      std::ranges::find(kOnnxTypes, message.data_type(), &std::pair<int, DType>::first);
  if (type == std::end(kOnnxTypes)) {
    return Unsupported("holds elements of ONNX type ", message.data_type(),
                       ", but bools, integers or floats were expected");
  }
  if (message.data_location() != 0) return Unsupported("keeps its elements in another file");
  const DType dtype = type->second;
  const Ints shape(message.dims().begin(), message.dims().end());
  RETURN_IF_ERROR(CheckShape(ToShape(shape)));
  const auto [data, size, stride] = FindElements(message, dtype);
  // Codes of 4 and 2 bits share the bytes, of which each number in a list holds one.
  const int64_t width = ByteSize(dtype);
  const int64_t stored = StoredSize(dtype, ElementCount(shape)) / width;
  if (size != stored * stride) {
    return Invalid("holds ", size / stride, " elements, but its shape is ", ToString(shape));
  }

  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Zeros(dtype, shape));
  for (int64_t i = 0; i < stored; ++i) {
    std::byte* to = tensor.data() + i * width;
    std::memcpy(to, static_cast<const std::byte*>(data) + i * stride, width);
    if (dtype == DType::kBool) *to = std::min(*to, std::byte{1});
  }
  if (SharesBytes(dtype)) {
    const std::vector<std::byte> shared(tensor.data(), tensor.data() + stored);
    SpreadCodes(dtype, shared.data(), 0, std::span(tensor.data(), tensor.size()));
  }
  return tensor;
}

}  // namespace

absl::StatusOr<Tensor> ReadTensorFile(const std::string& path) {
  if (!path.ends_with(".pb")) return ReadNpy(path);
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  return WithContext(ParseOnnxTensor(bytes), path);
}

}  // namespace thimble
