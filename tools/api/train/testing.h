// Small models and data for the tests of training.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "ir/random.h"
#include "ir/testing/tensors.h"
#include "thimble/training.h"
#include "tools/testing/onnx_text.h"

namespace thimble {

inline constexpr std::string_view kLinear = R"(
    g (float[batch, 2] x) => (float[batch, 3] y)
    <float[2, 3] w = {0.5, -0.25, 0, 0.125, 1, -0.5}, float[3] b = {0.1, 0, -0.1}> {
      product = MatMul(x, w)
      y = Add(product, b)
    })";

// It draws random numbers and keeps running statistics, so a run has every kind of state.
inline constexpr std::string_view kStateful = R"(
    g (float[batch, 2] x) => (float[batch, 3] y)
    <float[2, 4] w = {0.5, -0.25, 0, 0.125, 1, -0.5, 0.75, -1}, float[4] gain = {1, 1, 1, 1},
     float[4] shift = {0, 0, 0, 0}, float[4] mean = {0, 0, 0, 0}, float[4] var = {1, 1, 1, 1},
     float[4, 3] v = {1, 0, -1, 0.5, 0.5, 0, -0.5, 1, 0.25, 0, -1, 0.5}> {
      product = MatMul(x, w)
      normal, next_mean, next_var =
          BatchNormalization<training_mode = 1>(product, gain, shift, mean, var)
      ratio = Constant<value = float {0.25}>()
      on = Constant<value = bool {1}>()
      kept = Dropout(normal, ratio, on)
      y = MatMul(kept, v)
    })";

inline Model ModelOf(std::string_view graph) {
  return Model::FromBytes(OnnxModelBytes(graph)).value();
}

// It takes what Points gives.
inline Model DeepModel(int layers, int width) {
  Random random(1);
  std::string weights;
  std::string nodes;
  for (int i = 0; i < layers; ++i) {
    const int rows = i == 0 ? 2 : width;
    const int columns = i == layers - 1 ? 3 : width;
    absl::StrAppend(&weights, i == 0 ? "" : ", ", "float[", rows, ", ", columns, "] w", i, " = {");
    for (int j = 0; j < rows * columns; ++j) {
      absl::StrAppend(&weights, j == 0 ? "" : ",", static_cast<double>(random.Int(-15, 15)) / 100);
    }
    weights += "}";
    absl::StrAppend(&nodes, "p", i, " = MatMul(", i == 0 ? "x" : absl::StrCat("h", i - 1), ", w", i,
                    ") h", i, " = Tanh(p", i, ") ");
  }
  return ModelOf(absl::StrCat("g (float[batch, 2] x) => (float[batch, 3] h", layers - 1, ") <",
                              weights, "> {", nodes, "}"));
}

// Points `x` in the plane, and `labels` that a line can tell apart.
inline TensorMap Points(int64_t count, uint64_t seed = 1) {
  const Tensor x = RandomTensor(DType::kF32, {count, 2}, seed);
  Tensor labels = Tensor::Zeros(DType::kI64, {count}).value();
  for (int64_t i = 0; i < count; ++i) {
    const double sum = x.GetAsDouble(2 * i) + x.GetAsDouble(2 * i + 1);
    labels.SetFromDouble(i, sum < -0.3 ? 0 : sum < 0.3 ? 1 : 2);
  }
  return {{"x", x}, {"labels", labels}};
}

// Has `options` collect each step's loss.
inline FitOptions Logging(FitOptions options, std::vector<double>& losses) {
  options.on_step = [&losses](const Progress& progress) {
    losses.push_back(progress.loss);
    return absl::OkStatus();
  };
  return options;
}

}  // namespace thimble
