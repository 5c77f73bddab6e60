// What a model keeps from one run to the next. docs/state.md has a tour.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "thimble/runtime.h"  // IWYU pragma: export

namespace thimble {

// The values of a model's state inputs, in the memory of one device. A Runner or a Session makes
// one, and any other of the same model and device may use it. One thread may use it at a time.
//
// A fresh value is zeros. Its symbolic sizes are those that the other inputs of its first run give,
// and 0 otherwise, so a cache starts empty. A run that refuses its inputs changes nothing. One that
// fails on the way leaves unspecified those values that keep their shape.
class State {
 public:
  State(State&&) noexcept;
  State& operator=(State&&) noexcept;
  ~State();

  // Those of the inputs that it holds.
  std::vector<std::string> names() const;
  absl::StatusOr<Ints> Shape(std::string_view input) const;
  // A plain copy.
  absl::StatusOr<Tensor> Get(std::string_view input) const;
  // Copies `value`, whose sizes the next run checks.
  absl::Status Set(std::string_view input, const Tensor& value);
  // Makes every value fresh, and keeps the memory.
  void Reset();

  // What runs have had to copy to make room, or to rearrange what Set gave.
  int64_t copied_bytes() const;

 private:
  friend class StateStore;
  explicit State(std::unique_ptr<class StateStore> store);

  std::unique_ptr<StateStore> store_;
};

}  // namespace thimble
