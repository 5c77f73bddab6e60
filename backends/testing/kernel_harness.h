// The differential check that every kernel test of every backend goes through.
#pragma once

#include <memory>
#include <random>
#include <string>
#include <vector>

#include "backends/device.h"
#include "gtest/gtest.h"
#include "ir/attributes.h"
#include "ir/op.h"
#include "ir/tensor.h"

namespace thimble {

// A device under test.
struct Subject {
  std::string name;
  std::shared_ptr<const Device> device;
  bool may_use_host = false;  // Otherwise a step that it leaves to the host is a failure.
};

// Each backend's tests define this: every instruction set of the CPU, say.
const std::vector<Subject>& Subjects();

// Runs one op and compares it with the reference evaluator. It does so on every subject; on one
// thread and on three; with the second input as a weight and as a variable; with dense operands and
// with the oddest strides that the kernel claims to take; and in place wherever the kernel claims
// that it may; and by its last resort, if it has one. Each operand ends at the end of its
// allocation, and the result and the scratch start as garbage.
testing::AssertionResult KernelAgrees(Op op, const Attributes& attributes,
                                      const std::vector<Tensor>& inputs, double tolerance = 1e-5);
testing::AssertionResult KernelAgreesOn(const Subject& subject, Op op, const Attributes& attributes,
                                        const std::vector<Tensor>& inputs, double tolerance = 1e-5);

// Runs one op once on each subject, for tests that judge the results themselves.
std::vector<absl::StatusOr<Tensor>> RunOnEachSubject(Op op, const Attributes& attributes,
                                                     const std::vector<Tensor>& inputs);

// Copies between two sets of odd strides, which `seed` picks. The result's gaps must stay
// untouched.
testing::AssertionResult CopyAgrees(const Tensor& tensor, uint64_t seed);

// The program that the text form spells so, over inputs of these types.
ScalarProgram ProgramOf(std::string_view text, const std::vector<DType>& inputs);

// Seeded choices.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  int64_t OneOf(const Ints& choices) { return choices[Between(0, std::ssize(choices) - 1)]; }
  Tensor Random(Ints shape, DType dtype = DType::kF32);

 private:
  std::mt19937_64 engine_;
};

}  // namespace thimble
