// Puts launches together: their source, their arguments and their scratch.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "backends/device.h"
#include "backends/opencl/kernels/launch.h"

namespace thimble::opencl::products {

// The columns in one panel of a packed matrix.
inline constexpr int64_t kPanel = 16;

// The most inputs of an epilogue besides the result. With more, a convolution's arguments might
// pass the 1,024 bytes that every device takes.
inline constexpr int kMaxEpilogueOperands = 8;

inline MemoryArgument OperandAt(size_t index) { return {.index = static_cast<int>(index)}; }
inline Argument Int(int64_t value) { return static_cast<int32_t>(value); }

template <typename T>
Argument ByValue(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  const auto* bytes = reinterpret_cast<const std::byte*>(&value);
  return std::vector<std::byte>(bytes, bytes + sizeof(T));
}

template <typename... Numbers>
Argument IntVector(Numbers... numbers) {
  return ByValue(std::array{static_cast<int32_t>(numbers)...});
}

// An operand's strides, with 0 along each axis of size 1, so that it broadcasts.
Ints BroadcastStrides(const Operand& operand);

// Where a kernel's sums go, by row and column.
struct Result {
  // The call's output as rows of its last axis, through its epilogue.
  static Result Of(const KernelCall& call);

  struct EpilogueOperand {
    MemoryArgument memory;
    int64_t row_stride, column_stride;
  };

  MemoryArgument memory;
  int64_t row_stride = 0, column_stride = 1;
  const ScalarProgram* epilogue = nullptr;
  std::vector<EpilogueOperand> operands;
};

using Macros = std::vector<std::pair<std::string_view, int64_t>>;

// A launch of the kernel that has the name of its file.
struct Invocation {
  std::string_view kernel;
  std::string_view includes;  // Files that it needs, with spaces between them.
  int64_t items = 1;          // In a work-group.
  int64_t groups = 1;
  Macros macros;
  std::vector<Argument> arguments;
  const Result* result = nullptr;  // For a kernel that has RESULT_PARAMETERS.
};

// Adds to `launches`. What a copy reserves is free again for the original.
class Planner {
 public:
  Planner(const DeviceTraits& device, Launches& launches, bool is_last_resort)
      : device_(&device), launches_(&launches), is_last_resort_(is_last_resort) {}

  const DeviceTraits& device() const { return *device_; }
  // Whether to do without scratch that only serves to fill the device.
  bool is_last_resort() const { return is_last_resort_; }
  // The floats in a kernel's vectors.
  int64_t width() const;
  // The items of a work-group: `on_gpu`, a power of two, halved until the device takes it. A CPU
  // gets one, whose loops the kernel vectorises itself.
  int64_t Items(int64_t on_gpu) const;

  MemoryArgument Reserve(int64_t floats);
  // Nothing is added if there are no groups.
  void Add(Invocation invocation);
  // For a kernel whose items are independent. It sets `items` and `groups`.
  void AddItems(int64_t count, Invocation invocation);

 private:
  const DeviceTraits* device_;
  Launches* launches_;
  bool is_last_resort_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace thimble::opencl::products
