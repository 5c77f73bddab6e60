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

// Decodes a stream of `size` bytes. Each call of `read` fills its argument with the next of them.
absl::StatusOr<Tensor> DecodeNpy(int64_t size,
                                 absl::FunctionRef<absl::Status(absl::Span<std::byte>)> read);

// An array's bytes are `header`, and then those of `elements`.
struct EncodedNpy {
  std::string header;
  Tensor elements;
};

absl::StatusOr<EncodedNpy> EncodeNpy(const Tensor& tensor);

}  // namespace thimble
