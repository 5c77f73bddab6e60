// Sizes from data, branches and loops.
#include <algorithm>
#include <utility>

#include "ir/control.h"
#include "ir/eval/ops.h"
#include "ir/status.h"

namespace thimble::eval {
namespace {

// Gives each of `symbols` that stands in `pattern` the size in its place.
void TakeSizes(const Shape& symbols, const Shape& pattern, const Ints& actual, DimValues& dims) {
  Assignment sizes;
  MatchSymbols(symbols, pattern, ToShape(actual), sizes);
  for (size_t i = 0; i < sizes.symbols.size(); ++i) {
    dims[std::string(sizes.symbols[i].symbol().value_or(""))] = sizes.values[i].value();
  }
}

absl::StatusOr<Tensor> Stack(const Shape& symbols, const TensorType& type,
                             const std::vector<Tensor>& rows, DimValues& dims) {
  const Shape each(type.shape.begin() + 1, type.shape.end());
  TakeSizes(symbols, each, rows.empty() ? Ints(each.size()) : rows[0].shape(), dims);
  ASSIGN_OR_RETURN(Tensor stack, Tensor::Zeros(type.dtype, Evaluate(type.shape, dims)));
  std::byte* next = stack.data();
  for (const Tensor& row : rows) {
    if (row.shape() != rows[0].shape()) {
      return absl::FailedPreconditionError("every trip must give an output of one shape");
    }
    next = std::copy_n(row.data(), row.byte_size(), next);
  }
  return stack;
}

}  // namespace

absl::StatusOr<Results> Bind(const Node& node, const Tensor& size, DimValues& dims) {
  const int64_t value = size.values<int64_t>()[0];
  if (value < 0 || value > kMaxSymbolValue) return Invalid("no size can be ", value);
  const Shape& symbols = node.attributes.GetDims("symbols");
  TakeSizes(symbols, symbols, {value}, dims);
  return Results{value};
}

absl::StatusOr<Results> If(const Node& node, std::vector<Tensor> inputs, DimValues& dims) {
  const double condition = inputs[0].GetAsDouble(0);
  ASSIGN_OR_RETURN(std::vector<Tensor> outputs,
                   RunBody(node.attributes.GetBody(condition != 0 ? "then" : "else"),
                           absl::MakeSpan(inputs).subspan(1), dims));
  const std::vector<TensorType> types = ResultTypes(node);
  for (size_t i = 0; i < types.size(); ++i) {
    TakeSizes(node.attributes.GetDims("symbols"), types[i].shape, outputs[i].shape(), dims);
  }
  return Results{static_cast<int64_t>(condition), std::move(outputs)};
}

absl::StatusOr<Results> While(const Node& node, std::vector<Tensor> inputs, DimValues& dims) {
  const Attributes& attributes = node.attributes;
  const Shape& symbols = attributes.GetDims("symbols");
  const std::vector<TensorType> types = ResultTypes(node);
  const size_t carried = attributes.GetInt("carried");
  const int64_t limit =
      attributes.Has("trips") ? Evaluate(attributes.GetDims("trips"), dims)[0] : kMaxElements;
  std::vector<std::vector<Tensor>> rows(types.size());
  int64_t& trips = dims[std::string(symbols[0].symbol().value_or(""))];
  for (trips = 0;; ++trips) {
    if (trips > kMaxSymbolValue) return Invalid("the loop does not end");
    for (size_t i = 0; i < carried; ++i)
      TakeSizes(symbols, types[i].shape, inputs[i].shape(), dims);
    if (trips >= limit || (attributes.GetFlag("conditional") && inputs[0].GetAsDouble(0) == 0)) {
      break;
    }
    ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                     RunBody(attributes.GetBody("body"), inputs, dims));
    for (size_t i = 0; i < outputs.size(); ++i) {
      (i < carried ? inputs[i] : rows[i].emplace_back()) = outputs[i];
    }
  }
  inputs.resize(types.size());
  for (size_t i = carried; i < types.size(); ++i) {
    ASSIGN_OR_RETURN(inputs[i], Stack(symbols, types[i], rows[i], dims));
  }
  return Results{trips, std::move(inputs)};
}

}  // namespace thimble::eval
