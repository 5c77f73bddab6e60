// Reads ONNX models into graphs. docs/onnx.md says what imports.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/graph.h"
#include "ir/tensor.h"

namespace thimble {

// What to fix at import. Naming a dimension or an input that the model lacks is an error.
struct ImportOptions {
  // Values for symbolic dimensions.
  DimValues dims;
  // Shapes for inputs, which must fit the declared ones. They also fix the symbols that they meet.
  std::map<std::string, Ints, std::less<>> input_shapes;
  // Inputs to treat as constants, which also fixes their shapes. They stay inputs of the graph,
  // which ignores them: the caller sees to it that the graph runs only with these values.
  TensorMap input_values;
  // Whether each weight of Graph::weights_read stays in the graph even if no node uses it.
  bool keep_weights_read = false;
  // Whether to leave no branch, loop or size to the run: loops are unrolled, and the rest must be
  // known.
  bool straight_line = false;
  // How many tensors each input holds that is a sequence or an optional. They are the graph's
  // inputs, and need shapes. An optional that holds none is empty.
  std::map<std::string, int64_t, std::less<>> input_counts;
};

// What stands for a tensor of a sequence, among the inputs or outputs of a graph: `name[index]`.
std::string ElementName(std::string_view sequence, size_t index);

// The graph's weights refer to `source` and to the files of external data, which are looked for
// beside the path `source->name()`. An initializer that is also listed as an input is a weight and
// no input. A valid model that Thimble cannot run gives an Unimplemented error that lists every
// unsupported op; one that imports only with more options gives an error that NeedsOf() decodes.
absl::StatusOr<Graph> ImportOnnx(const std::shared_ptr<const ByteSource>& source,
                                 const ImportOptions& options = {});
absl::StatusOr<Graph> ImportOnnx(const std::string& path, const ImportOptions& options = {});

// What to add to the options before trying again. The next try may ask for more.
struct ImportNeeds {
  // The inputs whose values decide a shape, an axis or a branch.
  std::vector<std::string> input_values;
  // Whether an input has no declared rank, or an op needs a number where there is a symbol.
  bool input_shapes = false;
};

// Nothing if options would not help. `status` must be ImportOnnx's own: WithContext() drops this.
std::optional<ImportNeeds> NeedsOf(const absl::Status& status);

// An input or output as the file declares it.
struct OnnxPortInfo {
  std::string name;
  // Such as `f32[batch, 3]`, `f32[...]` with no declared rank, `string[2]` or `sequence`.
  std::string description;
  // Nothing if the rank is not declared, or Thimble has no such type.
  std::optional<TensorType> type;
  bool is_sequence = false;
  bool is_optional = false;
};

struct OnnxModelInfo {
  std::string producer;  // With its version, if the file gives one.
  int64_t ir_version = 0;
  int64_t opset = 0;  // Of the default domain.
  std::vector<OnnxPortInfo> inputs;
  std::vector<OnnxPortInfo> outputs;
  // The nodes of the main graph. An op of another domain is spelled `domain.Op`.
  std::map<std::string, int64_t> op_counts;
  // The initializers of the main graph.
  int64_t weight_count = 0;
  int64_t weight_elements = 0;
  int64_t weight_bytes = 0;
};

// Reads no weights and lowers no ops, so it also describes a model that does not import.
absl::StatusOr<OnnxModelInfo> ReadOnnxInfo(const std::shared_ptr<const ByteSource>& source);
absl::StatusOr<OnnxModelInfo> ReadOnnxInfo(const std::string& path);

}  // namespace thimble
