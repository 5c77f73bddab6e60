// One function for each op, and the steps that they share.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "ir/tensor.h"

namespace thimble::eval {

// A use of an op that the op table has accepted, without its epilogue. Unless the op is gather or
// scatter, the result is not empty.
struct Call {
  absl::Span<const Tensor> inputs;
  const Attributes& attributes;
  DType dtype;  // Of the result.
  Ints shape;

  // The attribute of that name, which holds sizes.
  Ints Sizes(std::string_view key) const { return Evaluate(attributes.GetDims(key), {}); }
};

// evaluator.cc
// `dims` has the symbols of the graphs around the body.
absl::StatusOr<std::vector<Tensor>> RunBody(const Graph& body, absl::Span<const Tensor> inputs,
                                            const DimValues& dims);

// control.cc
// These add the node's symbols to `dims`.
struct Results {
  int64_t value = 0;  // Of the node itself.
  std::vector<Tensor> tensors;
};
absl::StatusOr<Results> Bind(const Node& node, const Tensor& size, DimValues& dims);
absl::StatusOr<Results> If(const Node& node, std::vector<Tensor> inputs, DimValues& dims);
absl::StatusOr<Results> While(const Node& node, std::vector<Tensor> inputs, DimValues& dims);

// elementwise.cc
absl::StatusOr<Tensor> Iota(const Call& call);
// `operands` broadcast to `shape`.
absl::StatusOr<Tensor> Map(const ScalarProgram& program, absl::Span<const Tensor> operands,
                           const Ints& shape);
// Never shares the elements of `x`.
absl::StatusOr<Tensor> Convert(const Tensor& x, DType to);

// movement.cc
absl::StatusOr<Tensor> Transpose(const Tensor& x, const Ints& perm);
absl::StatusOr<Tensor> Broadcast(const Tensor& x, const Ints& shape);
absl::StatusOr<Tensor> Pad(const Tensor& x, const Tensor& fill, const Ints& low, const Ints& high);
absl::StatusOr<Tensor> Slice(const Call& call);
absl::StatusOr<Tensor> Concat(const Call& call);
absl::StatusOr<Tensor> Unfold(const Call& call);
absl::StatusOr<Tensor> Fold(const Call& call);

// indexing.cc
absl::StatusOr<Tensor> Gather(const Call& call);
absl::StatusOr<Tensor> Scatter(const Call& call);

// reductions.cc
absl::StatusOr<Tensor> Reduce(const Call& call);
absl::StatusOr<Tensor> MapReduce(const Call& call);
absl::StatusOr<Tensor> Scan(const Call& call);
absl::StatusOr<Tensor> Sort(const Call& call);
absl::StatusOr<Tensor> Softmax(const Call& call);
absl::StatusOr<Tensor> Norm(const Call& call);
absl::StatusOr<Tensor> NormGrad(const Call& call);
void SoftmaxInPlace(absl::Span<double> row);

// contractions.cc
absl::StatusOr<Tensor> MatMul(const Call& call);
absl::StatusOr<Tensor> Conv(const Call& call);
absl::StatusOr<Tensor> Pool(const Call& call);

// narrow_weights.cc
using Product = absl::StatusOr<Tensor> (*)(const Call&);
absl::StatusOr<Tensor> WithNarrowWeights(const Call& call, Product product);

// window_gradients.cc
absl::StatusOr<Tensor> ConvInputGrad(const Call& call);
absl::StatusOr<Tensor> ConvFilterGrad(const Call& call);
absl::StatusOr<Tensor> PoolGrad(const Call& call);

// attention.cc
absl::StatusOr<Tensor> Attention(const Call& call);
absl::StatusOr<Tensor> AttentionGrad(const Call& call);

}  // namespace thimble::eval
