// Data movement as arithmetic on strides.
#pragma once

#include <optional>

#include "ir/graph.h"
#include "ir/plan.h"
#include "ir/target.h"

namespace thimble {

// A whole buffer, as a row-major array.
View DenseView(int buffer, const TensorType& type);

// Whether a kernel with this access can read `view`, for every value of the symbols.
bool Allows(Access access, const View& view);

// The result, of type `result`, of a node whose op IsView() on `input`. Nothing if no strides
// express it, which happens only for a reshape of a view that is not dense.
std::optional<View> ApplyViewOp(const Node& node, const TensorType& result, const View& input);

// The `size` elements from `start` along one axis.
View Narrow(View view, int64_t axis, const Dim& start, const Dim& size);

}  // namespace thimble
