#include "ir/onnx/test_models.h"

#include <numeric>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "ir/eval/evaluator.h"
#include "ir/io/file.h"
#include "ir/rules/verify.h"
#include "ir/status.h"
#include "ir/testing/tensors.h"
#include "onnx/defs/parser.h"

namespace thimble {

std::string ModelBytes(int opset, std::string_view text) {
  const std::string whole =
      absl::StrCat(R"(<ir_version: 10, producer_name: "test", opset_import: ["" : )", opset,
                   R"(, "local" : 1]> model )", text);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, whole.c_str());
  CHECK(status.IsOK()) << status.ErrorMessage();
  return model.SerializeAsString();
}

absl::StatusOr<Graph> ImportBytes(std::string bytes, const ImportOptions& options) {
  ASSIGN_OR_RETURN(Graph graph, ImportOnnx(MemorySource("model.onnx", std::move(bytes)), options));
  const absl::Status verified = Verify(graph);
  EXPECT_TRUE(verified.ok()) << verified;
  return graph;
}

absl::StatusOr<Graph> ImportText(int opset, std::string_view text, const ImportOptions& options) {
  return ImportBytes(ModelBytes(opset, text), options);
}

Tensor F32(Ints shape, const std::vector<float>& values) {
  return Tensor::Of<float>(std::move(shape), values);
}

Tensor I64(Ints shape, const std::vector<int64_t>& values) {
  return Tensor::Of<int64_t>(std::move(shape), values);
}

Tensor Counting(Ints shape) {
  std::vector<float> values(ElementCount(shape));
  std::iota(values.begin(), values.end(), 0.0F);
  return F32(std::move(shape), values);
}

testing::AssertionResult Gives(const absl::StatusOr<Graph>& graph,
                               const std::vector<Tensor>& inputs,
                               const std::vector<Tensor>& outputs) {
  if (!graph.ok()) return testing::AssertionFailure() << graph.status().message();
  const absl::StatusOr<std::vector<Tensor>> actual = Evaluate(*graph, inputs);
  if (!actual.ok()) return testing::AssertionFailure() << actual.status().message();
  return AllClose(*actual, outputs);
}

testing::AssertionResult Says(const absl::Status& status,
                              const std::vector<std::string_view>& parts) {
  if (status.ok()) return testing::AssertionFailure() << "there is no error";
  for (const std::string_view part : parts) {
    if (!absl::StrContains(status.message(), part)) {
      return testing::AssertionFailure() << "\"" << status.message() << "\" lacks " << part;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace thimble
