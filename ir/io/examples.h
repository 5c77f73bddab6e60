// Data to train on: named arrays whose first axes count examples.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/tensor.h"

namespace thimble {

// An array that need not fit in memory. Any number of threads may read it at once.
class ExampleArray {
 public:
  virtual ~ExampleArray() = default;

  virtual DType dtype() const = 0;
  // Has at least one axis.
  virtual const Ints& shape() const = 0;
  // A plain tensor of `count` examples from `first` on, which the caller does not change. They are
  // in range.
  virtual absl::StatusOr<Tensor> Read(int64_t first, int64_t count) const = 0;
};

struct Examples {
  std::string name;  // For messages.
  // An array that cannot hold examples, such as one of strings, has the reason in its place. That
  // matters only if it is used.
  std::map<std::string, absl::StatusOr<std::shared_ptr<const ExampleArray>>, std::less<>> arrays;

  // If there is no such array, the error lists those that there are.
  absl::StatusOr<std::shared_ptr<const ExampleArray>> Find(std::string_view array) const;
};

// Shares the elements of the tensors.
Examples ExamplesOf(const TensorMap& tensors, std::string name = "the examples");

// The examples at `positions`, which are in range, in that order.
absl::StatusOr<Tensor> GatherExamples(const ExampleArray& array,
                                      absl::Span<const int64_t> positions);

}  // namespace thimble
