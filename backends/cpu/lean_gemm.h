// The last resort of the matrix products: a method whose scratch is small whatever the sizes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/geometry.h"
#include "backends/cpu/narrow_weights.h"
#include "backends/cpu/steps.h"

namespace thimble {

// A batch of products in which no factor is ever arranged as a whole. Each task copies the blocks
// that it needs, so most of them are copied several times.
class LeanGemm : public Kernel {
 public:
  int64_t scratch_bytes() const final;
  absl::Status Run(Operands operands, std::byte* scratch) final;

 protected:
  struct Problem {
    int64_t batches, rows, depth, columns;
    bool side_by_side = false;  // As in GemmProblem.
    bool is_packed = false;     // Whether the second input is B, as packed matrices.
  };

  // Some positions along one side of a matrix.
  struct Stretch {
    int64_t first, count;

    int64_t end() const { return first + count; }
  };

  LeanGemm(const CpuContext& context, const KernelCall& call, const Problem& problem);

  // Writes that block of A densely.
  virtual void CopyA(Operands operands, int64_t batch, Stretch rows, Stretch depth,
                     float* to) const = 0;
  // Writes that block of B as a packed matrix, whose padding is zero already.
  virtual void PackB(Operands operands, int64_t batch, Stretch depth, Stretch columns,
                     float* to) const = 0;

  const KernelTable& kernels() const { return *context_.kernels; }
  const Problem& problem() const { return problem_; }

 private:
  int64_t PanelFloats() const;
  int64_t WorkerFloats() const;
  void RunTask(Operands operands, int64_t batch, Stretch rows, Stretch columns,
               float* scratch) const;

  CpuContext context_;
  Problem problem_;
  Epilogue epilogue_;
  std::optional<NarrowWeights> narrow_;
};

// The kernel if its scratch is within the call's limit, and otherwise null.
inline std::unique_ptr<Kernel> IfWithinLimit(const KernelCall& call,
                                             std::unique_ptr<Kernel> kernel) {
  return kernel->scratch_bytes() <= call.scratch_limit ? std::move(kernel) : nullptr;
}

std::unique_ptr<Kernel> MakeLeanMatMul(const CpuContext& context, const KernelCall& call);
std::unique_ptr<Kernel> MakeLeanConv(const CpuContext& context, const KernelCall& call,
                                     const Geometry& geometry, bool is_packed);
std::unique_ptr<Kernel> MakeLeanConvInputGrad(const CpuContext& context, const KernelCall& call,
                                              const Geometry& geometry);
std::unique_ptr<Kernel> MakeLeanConvFilterGrad(const CpuContext& context, const KernelCall& call,
                                               const Geometry& geometry);

}  // namespace thimble
