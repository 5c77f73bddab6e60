#include "ir/io/examples.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "ir/status.h"

namespace thimble {
namespace {

class TensorArray final : public ExampleArray {
 public:
  explicit TensorArray(Tensor tensor) : tensor_(std::move(tensor)) {}

  DType dtype() const override { return tensor_.dtype(); }
  const Ints& shape() const override { return tensor_.shape(); }

  absl::StatusOr<Tensor> Read(int64_t first, int64_t count) const override {
    Ints begin(tensor_.rank());
    Ints end = shape();
    begin[0] = first;
    end[0] = first + count;
    ASSIGN_OR_RETURN(const Tensor region, tensor_.Region(begin, end));
    return region.ToPlain();
  }

 private:
  Tensor tensor_;
};

// The array may be the caller's own, so its word is not taken.
absl::StatusOr<Tensor> ReadRun(const ExampleArray& array, int64_t first, int64_t count) {
  ASSIGN_OR_RETURN(const Tensor run, array.Read(first, count));
  Ints shape = array.shape();
  shape[0] = count;
  if (run.dtype() != array.dtype() || run.shape() != shape) {
    return Invalid("reading gave ", run.type(), ", but ", array.dtype(), ToString(shape),
                   " was expected");
  }
  return run.ToPlain();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ExampleArray>> Examples::Find(std::string_view array) const {
  const auto found = arrays.find(array);
  if (found == arrays.end()) {
    const auto quote = [](std::string* out, const auto& entry) {
      absl::StrAppend(out, "'", entry.first, "'");
    };
    return absl::NotFoundError(
        absl::StrCat(name, ": there is no array '", array, "'; it has ",
                     arrays.empty() ? "none" : absl::StrJoin(arrays, ", ", quote)));
  }
  const std::string context = absl::StrCat(name, ": array '", array, "'");
  if (found->second.ok() && (*found->second == nullptr || (*found->second)->shape().empty())) {
    return Invalid(context, ": is a scalar, but its first axis should count examples");
  }
  return WithContext(found->second, context);
}

Examples ExamplesOf(const TensorMap& tensors, std::string name) {
  Examples examples = {std::move(name)};
  for (const auto& [array, tensor] : tensors) {
    examples.arrays.emplace(array, std::make_shared<const TensorArray>(tensor));
  }
  return examples;
}

absl::StatusOr<Tensor> GatherExamples(const ExampleArray& array,
                                      absl::Span<const int64_t> positions) {
  const auto run_length = [&](size_t from) {
    size_t end = from + 1;
    while (end < positions.size() && positions[end] == positions[end - 1] + 1) ++end;
    return static_cast<int64_t>(end - from);
  };
  Ints shape = array.shape();
  shape[0] = std::ssize(positions);
  if (!positions.empty() && run_length(0) == shape[0]) {
    return ReadRun(array, positions[0], shape[0]);
  }
  ASSIGN_OR_RETURN(Tensor all, Tensor::Zeros(array.dtype(), shape));
  std::byte* to = all.data();
  for (size_t i = 0; i < positions.size();) {
    ASSIGN_OR_RETURN(const Tensor run, ReadRun(array, positions[i], run_length(i)));
    to = std::copy_n(run.data(), run.byte_size(), to);
    i += run.shape()[0];
  }
  return all;
}

}  // namespace thimble
