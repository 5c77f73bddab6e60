#include "passes/lower/views.h"

#include <utility>

#include "absl/log/check.h"

namespace thimble {
namespace {

// Splits `view` into runs of axes that are contiguous among themselves, from the last axis on. The
// reshape is a view if each run is exactly some neighbouring axes of `shape`.
std::optional<Shape> ReshapedStrides(const View& view, const Shape& shape) {
  if (Allows(Access::kDense, view)) return DenseStrides(shape);
  Shape strides(shape.size(), 1);
  int to = static_cast<int>(shape.size()) - 1;
  int from = view.type.rank() - 1;
  while (from >= 0) {
    if (view.type.shape[from] == 1) {
      --from;
      continue;
    }
    const Dim stride = view.strides[from];
    Dim run = 1;
    for (; from >= 0 && (view.type.shape[from] == 1 || view.strides[from] == stride * run);
         --from) {
      run = run * view.type.shape[from];
    }
    for (Dim covered = 1; covered != run; --to) {
      if (to < 0) return std::nullopt;
      strides[to] = stride * covered;
      covered = covered * shape[to];
    }
  }
  for (; to >= 0; --to) {
    if (shape[to] != 1) return std::nullopt;
  }
  return strides;
}

}  // namespace

View DenseView(int buffer, const TensorType& type) {
  return {buffer, type, DenseStrides(type.shape)};
}

bool Allows(Access access, const View& view) {
  if (access == Access::kStrided) return true;
  const Shape dense = DenseStrides(view.type.shape);
  const int rank = view.type.rank();
  for (int i = access == Access::kRows && rank > 0 ? rank - 1 : 0; i < rank; ++i) {
    if (view.type.shape[i] != 1 && view.strides[i] != dense[i]) return false;
  }
  return true;
}

std::optional<View> ApplyViewOp(const Node& node, const TensorType& result, const View& input) {
  const Attributes& attributes = node.attributes;
  View view = {input.buffer, result, input.strides, input.offset};
  switch (node.op) {
    case Op::kReshape: {
      std::optional<Shape> strides = ReshapedStrides(input, result.shape);
      if (!strides) return std::nullopt;
      view.strides = *std::move(strides);
      break;
    }
    case Op::kTranspose:
      view.strides = Permute(input.strides, attributes.GetInts("perm"));
      break;
    case Op::kBroadcast:
      view.strides.resize(result.rank());
      for (int i = 0; i < input.type.rank(); ++i) {
        if (input.type.shape[i] == 1) view.strides[i] = 0;
      }
      break;
    case Op::kSlice:
      for (int i = 0; i < result.rank(); ++i) {
        view.offset = view.offset + attributes.GetDims("starts")[i] * input.strides[i];
        // The step of a slice of one element may be huge, and means nothing.
        if (result.shape[i] != 1)
          view.strides[i] = input.strides[i] * attributes.GetInts("steps")[i];
      }
      break;
    default: {
      CHECK(node.op == Op::kUnfold);
      const int64_t axis = attributes.GetInt("axis");
      const int64_t n = std::ssize(attributes.GetInts("window"));
      for (int64_t i = 0; i < n; ++i) {
        const Dim& stride = input.strides[axis + i];
        view.strides[axis + i] = stride * attributes.GetInts("strides")[i];
        view.strides.insert(view.strides.begin() + axis + n + i,
                            stride * attributes.GetInts("dilations")[i]);
      }
    }
  }
  return view;
}

View Narrow(View view, int64_t axis, const Dim& start, const Dim& size) {
  view.offset = view.offset + start * view.strides[axis];
  view.type.shape[axis] = size;
  view.names.clear();
  return view;
}

}  // namespace thimble
