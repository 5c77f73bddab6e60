// Makes and runs small models for tests.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "gtest/gtest.h"
#include "ir/onnx/import.h"

namespace thimble {

// A serialised model of one opset. `text` is ONNX's own syntax for a graph, from its parameters on,
// and may go on to functions of the domain `local`.
std::string ModelBytes(int opset, std::string_view text);
// Also verifies the graph. The file is called model.onnx.
absl::StatusOr<Graph> ImportBytes(std::string bytes, const ImportOptions& options = {});
absl::StatusOr<Graph> ImportText(int opset, std::string_view text,
                                 const ImportOptions& options = {});

Tensor F32(Ints shape, const std::vector<float>& values);
Tensor I64(Ints shape, const std::vector<int64_t>& values);
// 0, 1, 2 and so on, as f32.
Tensor Counting(Ints shape);

// Whether the evaluator gives `outputs` for `inputs`.
testing::AssertionResult Gives(const absl::StatusOr<Graph>& graph,
                               const std::vector<Tensor>& inputs,
                               const std::vector<Tensor>& outputs);
// Whether `status` is an error whose message holds each of `parts`.
testing::AssertionResult Says(const absl::Status& status,
                              const std::vector<std::string_view>& parts);

}  // namespace thimble
