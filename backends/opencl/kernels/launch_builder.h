// Puts one launch together: a program from .cl files and the macros that they expect, and its
// arguments, which are added in the order of the kernel's parameters.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "backends/opencl/kernels/layout.h"
#include "backends/opencl/kernels/planner.h"
#include "ir/scalar_op.h"

namespace thimble::opencl {

class LaunchBuilder {
 public:
  // For the kernel `entry` of `entry`.cl, whose items handle `width` elements at once.
  LaunchBuilder(Planner& planner, std::string_view entry, int width = 1);

  void Define(std::string_view name, std::string_view value = "");
  void Include(std::string_view file);
  // Defines ELEMENT as the type, which is no narrow float.
  void DefineElement(DType dtype);
  // Defines ELEMENT, `combine` as the binary `op` on vectors of it, and that op's IDENTITY.
  void DefineCombination(ScalarOp op, DType dtype);
  void DefineFunction(std::string_view name, const ScalarProgram& program,
                      absl::Span<const DType> inputs, int width);

  // Adds the parameters OPERANDS, and defines FORMULA(at) as `program` on their elements. They are
  // the last streams of `vectors`, which is the layout on whose inner axis vectors lie.
  void AddFormula(const ScalarProgram& program, absl::Span<const Array> operands,
                  const Layout& vectors);
  // Likewise for EPILOGUE(value, at), which is just `value` if the call has none.
  void AddEpilogue(const Layout& vectors);

  void Add(const Array& array) { Add(array.memory); }
  void Add(const MemoryArgument& memory) { launch_.arguments.emplace_back(memory); }
  // All layouts of a launch have the same streams.
  void Add(const Layout& layout);
  // Also includes teams.cl, and sets the size of a group.
  void Add(const Team& team);
  void AddUint(int64_t value) { launch_.arguments.emplace_back(static_cast<int32_t>(value)); }
  void AddUlong(uint64_t value) { launch_.arguments.emplace_back(static_cast<int64_t>(value)); }
  void AddFloat(double value) { launch_.arguments.emplace_back(static_cast<float>(value)); }
  template <typename T>
  void AddStruct(const std::vector<T>& fields) {
    launch_.arguments.emplace_back(BytesOf(fields));
  }

  void SetGroupItems(int items) { launch_.local[0] = items; }
  // These hand the launch to the planner.
  void RunGroups(int64_t groups);
  void RunItems(int64_t items) { RunGroups(DivideUp(items, launch_.local[0])); }

 private:
  template <typename T>
  static std::vector<std::byte> BytesOf(const std::vector<T>& fields) {
    const auto* first = reinterpret_cast<const std::byte*>(fields.data());
    return {first, first + fields.size() * sizeof(T)};
  }

  // Adds OPERANDS, and gives an expression in `at` for each.
  std::vector<std::string> AddOperands(absl::Span<const Array> operands, const Layout& vectors);

  Planner* planner_;
  int width_;
  Launch launch_;
  std::string definitions_, includes_;
  std::vector<std::pair<size_t, Layout>> layouts_;  // Each with its place among the arguments.
};

// A statement that stores `value`, of ValueType(dtype), at `offset` in the memory `result`.
std::string PrintStore(DType dtype);

}  // namespace thimble::opencl
