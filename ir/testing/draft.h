// A random graph in the making.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/builder.h"
#include "ir/random.h"

namespace thimble::random_graph {

// A builder with a pool of values for further steps to read. It runs every node on sample inputs,
// which tells it the values that need scaling down, and the outputs that could be rounding noise.
// Every float in the pool is finite and near 1 or below.
class Draft : public Builder {
 public:
  using Filter = absl::FunctionRef<bool(ValueId)>;

  Draft(Graph& graph, uint64_t seed);

  Random random;

  // Mostly small, sometimes symbolic, rarely 0.
  Dim Size();
  Shape RandomShape(int64_t rank);
  // A size's value with every symbol at its least, and at its greatest. All sizes rise with them.
  int64_t Least(const Dim& size) const;
  int64_t Greatest(const Dim& size) const;

  ValueId NewInput(DType dtype, const Shape& shape);
  // A weight or a literal of `offset + scale * RandomTensor`.
  ValueId NewConstant(DType dtype, const Ints& shape, double scale = 1, double offset = 0);

  // A value of the pool that `filter` accepts, most often the latest, or else a new input.
  ValueId Choose(Filter filter, DType dtype, const Shape& shape);
  ValueId AnyValue(int min_rank = 0);
  ValueId Float(int min_rank = 0);
  ValueId ExactFloat(int min_rank = 0);
  // A value of the pool, a constant or an input, of just this type.
  ValueId OfType(DType dtype, const Shape& shape);
  // The same for a shape that broadcasts to `shape`.
  ValueId BroadcastingTo(DType dtype, Shape shape);

  // Whether every correct execution gives the same value, so that `x` may feed a discontinuous op.
  bool IsExact(ValueId x);

  // Names `x` and puts it into the pool, or makes it an output if it does not suit further steps.
  void Keep(ValueId x);
  // Makes outputs of what nothing reads, and of a few other values.
  void Finish();

 private:
  // The value of every symbol in each sample.
  static constexpr std::array<int64_t, 3> kSampleSizes = {1, 2, 8};

  struct Facts {
    std::array<Tensor, kSampleSizes.size()> samples;
    // Rounded, and computed from so few numbers that by chance all of it may be near 0.
    bool fragile = false;
    // The longest chain of rounding nodes that leads to it.
    int roundings = 0;
    bool is_read = false;
  };

  DimValues AllSymbolsAt(int64_t value) const;
  const Facts& FactsOf(ValueId x);
  Facts Examine(ValueId x);
  void AddOutput(ValueId x);

  std::vector<Dim> symbols_;
  std::vector<ValueId> pool_;
  std::vector<Facts> facts_;  // By value.
};

// Each adds a few nodes, and returns the last.
using Step = ValueId (*)(Draft&);
ValueId AddRandomPrimitive(Draft& draft);
ValueId AddRandomLayer(Draft& draft);

// A window that fits `sizes` at their least, with padding if `padded`. Else none may be 0.
Window RandomWindow(Draft& draft, absl::Span<const Dim> sizes, bool padded);

}  // namespace thimble::random_graph
