// The bytes of one array in NumPy's format, which .npy files and the members of .npz files share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/tensor.h"

namespace thimble {

// Each call fills its argument with the next bytes of a stream.
using ReadBytes = absl::FunctionRef<absl::Status(absl::Span<std::byte>)>;

// Decodes a stream of `size` bytes.
absl::StatusOr<Tensor> DecodeNpy(int64_t size, ReadBytes read);

struct NpyLayout {
  DType dtype;
  Ints shape;
  bool big_endian;
  bool fortran_order;
};

// The two halves of DecodeNpy.
absl::StatusOr<NpyLayout> DecodeNpyHeader(int64_t size, ReadBytes read);
absl::StatusOr<Tensor> DecodeNpyElements(const NpyLayout& layout, ReadBytes read);

// An array's bytes are `header`, and then those of `elements`.
struct EncodedNpy {
  std::string header;
  Tensor elements;
};

absl::StatusOr<EncodedNpy> EncodeNpy(const Tensor& tensor);
// For a type that NumPy has.
absl::StatusOr<std::string> EncodeNpyHeader(DType dtype, const Ints& shape);

}  // namespace thimble
