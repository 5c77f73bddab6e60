#include "ir/rules/blocks.h"

#include <algorithm>
#include <utility>

namespace thimble {

ValueId SplitIntoBlocks(Builder& builder, ValueId x, int64_t axis, int64_t block) {
  if (!builder.ok()) return kNoValue;
  Shape shape = builder.shape(x);
  // A block that is longer than the axis would only add padding.
  if (shape[axis].is_static()) block = std::clamp<int64_t>(shape[axis].value(), 1, block);
  const Dim blocks = CeilDiv(shape[axis], block);
  Shape high(shape.size());
  high[axis] = blocks * block - shape[axis];
  x = builder.Pad(x, builder.ScalarLike(x, 0), Shape(shape.size()), std::move(high));
  shape[axis] = block;
  shape.insert(shape.begin() + axis, blocks);
  return builder.Reshape(x, std::move(shape));
}

ValueId JoinBlocks(Builder& builder, ValueId x, int64_t axis, const Dim& size) {
  if (!builder.ok()) return kNoValue;
  Shape shape = builder.shape(x);
  shape[axis + 1] = shape[axis] * shape[axis + 1];
  shape.erase(shape.begin() + axis);
  return builder.SliceAxis(builder.Reshape(x, std::move(shape)), axis, 0, size);
}

ValueId ForEachBlock(Builder& builder, ValueId parameter, int64_t axis) {
  if (!builder.ok()) return kNoValue;
  Shape shape = builder.shape(parameter);
  shape.insert(shape.begin() + axis + 1, 1);
  return builder.Reshape(parameter, std::move(shape));
}

ValueId WidenWeights(Builder& builder, const Node& node) {
  const ValueId codes = node.inputs[1];
  const ValueId scales = node.inputs[2];
  const bool in_integers = builder.dtype(node.inputs[0]) == DType::kI16;
  const DType type = in_integers ? DType::kI32 : DType::kF32;
  const ValueId zeros = builder.Cast(node.inputs[3], type);
  ValueId weights = kNoValue;
  if (in_integers) {
    weights = builder.Sub(builder.Cast(codes, type), zeros);
  } else if (node.op == Op::kConv) {
    Shape column(builder.rank(codes), 1);
    column[0] = builder.shape(codes)[0];
    weights = builder.Mul(builder.Sub(builder.Cast(codes, type), builder.Reshape(zeros, column)),
                          builder.Reshape(scales, column));
  } else {
    weights =
        builder.Cast(SplitIntoBlocks(builder, codes, 0, node.attributes.GetInt("block")), type);
    weights = builder.Mul(builder.Sub(weights, ForEachBlock(builder, zeros, 0)),
                          ForEachBlock(builder, scales, 0));
    weights = JoinBlocks(builder, weights, 0, builder.shape(codes)[0]);
  }
  Attributes attributes = node.attributes;
  attributes.Erase("block");
  const ValueId product =
      builder.Emit(node.op, {builder.Cast(node.inputs[0], type), weights}, std::move(attributes));
  return in_integers ? builder.Mul(builder.Cast(product, builder.dtype(scales)), scales) : product;
}

}  // namespace thimble
