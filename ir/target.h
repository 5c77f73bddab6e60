// What the compiler knows of a backend. A target needs no driver and no hardware.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/graph.h"

namespace thimble {

// The strides that a kernel can read an operand through.
enum class Access : uint8_t {
  kDense,    // Row-major with no gaps.
  kRows,     // Each row of the last axis is dense; the other strides are free.
  kStrided,  // Any strides, zero and negative ones too.
};

// A target's own arrangement of a constant. The empty format is the tensor as it is.
struct Packing {
  std::string format;
  Ints parameters;

  friend bool operator==(const Packing&, const Packing&) = default;
};

// How a constant can be packed a part at a time. It may be cut at multiples of the first cut's
// `step` along that cut's axis; a part of just one step may be cut by the second; and so on. The
// parts, each packed by `packing`, are then the packed bytes of the whole, in order.
struct PackingCuts {
  struct Cut {
    int64_t axis = 0;
    int64_t step = 1;
  };

  Packing packing;
  std::vector<Cut> cuts;
};

// One term of the offset of index i along an axis. It adds `i / divisor * stride` elements, and
// leaves `i % divisor` to the next term. The last divisor is 1.
struct LayoutTerm {
  int64_t divisor = 1;
  int64_t stride = 0;

  friend bool operator==(const LayoutTerm&, const LayoutTerm&) = default;
};
// Where each element of a packed constant lies: the terms of each of its axes.
using PackedLayout = std::vector<std::vector<LayoutTerm>>;

struct OperandUse {
  Access access = Access::kDense;
  // Only for a constant operand. The kernel then gets the packed bytes.
  Packing packing;
  // Whether the result may take the operand's place, if both are dense and of the same size.
  bool may_overwrite = false;
};

struct KernelChoice {
  std::string kernel;  // A stable name.
  std::vector<OperandUse> inputs;
};

class Target {
 public:
  virtual ~Target() = default;

  virtual std::string_view name() const = 0;

  // Whether conv and pool should work on [N, spatial..., C].
  virtual bool PrefersChannelsLast() const = 0;

  // Whether it does arithmetic on `dtype`. Every target moves and casts every type, and computes
  // in f32.
  virtual bool ComputesIn(DType dtype) const = 0;

  // Whether it has a kernel for the composite `node`, given its preferred layout. A composite that
  // is not claimed is replaced by its decomposition.
  virtual bool Claims(const Graph& graph, const Node& node) const = 0;

  // Whether the kernel for `node` can apply `epilogue`, in place of any that the node has, with
  // `operands` as the program's inputs from 1 on.
  virtual bool AcceptsEpilogue(const Graph& graph, const Node& node, const ScalarProgram& epilogue,
                               absl::Span<const ValueId> operands) const = 0;

  // Whether it has a kernel for `node`, a matmul or a conv with narrow weights.
  virtual bool ReadsNarrowWeights(const Graph& /*graph*/, const Node& /*node*/) const {
    return false;
  }

  // The kernel for a claimed composite, or for a primitive other than those that become views and
  // copies: constant, reshape, transpose, broadcast, slice, unfold, pad and concat.
  virtual absl::StatusOr<KernelChoice> ChooseKernel(const Graph& graph, const Node& node) const = 0;

  // For a packing that ChooseKernel asked for. `destination` is zeroed and aligned to 64 bytes.
  virtual int64_t PackedSize(const Packing& packing, DType dtype, const Ints& shape) const = 0;
  virtual void Pack(const Packing& packing, const Tensor& value, std::byte* destination) const = 0;
  virtual PackingCuts CutsOf(const Packing& packing, const Ints& /*shape*/) const {
    return {packing};
  }
  // Nothing if the packing does more than move elements and pad them.
  virtual std::optional<PackedLayout> LayoutOf(const Packing& /*packing*/,
                                               const Ints& /*shape*/) const {
    return std::nullopt;
  }
};

}  // namespace thimble
