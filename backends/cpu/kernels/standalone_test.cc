// Checks each kernel against plain loops. It needs no library, not even GoogleTest, so that it can
// be cross-compiled and run under an emulator for an instruction set that the machine lacks.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <functional>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "backends/cpu/kernels/kernels.h"

namespace thimble {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct alignas(64) PanelRow {
  std::array<float, kPanelWidth> values;
};

class Checker {
 public:
  explicit Checker(const KernelTable& kernels) : kernels_(kernels) {}

  // The number of wrong results.
  int Run() {
    for (const int64_t size : {1, 3, 16, 21, 70}) {
      for (int64_t rows = 1; rows <= 9; ++rows) CheckGemm(rows, size, rows == 7 ? 520 : 7);
      CheckGemm(size, 21, 270, /*transposed=*/true);
      CheckWindowGradients(size);
      CheckRowGradients(size);
      CheckWindows(size);
      CheckRows(size);
      CheckActivation(size);
      CheckTranspose(size);
    }
    CheckWinograd();
    CheckElementwise();
    return faults_;
  }

 private:
  std::vector<float> Random(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(engine_() % 2001) / 1000 - 1;
    return values;
  }

  void Expect(std::string_view what, double actual, double expected) {
    if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return;
    if (std::isfinite(expected) &&
        std::abs(actual - expected) <= 5e-5 * std::max(1.0, std::abs(expected)))
      return;
    if (++faults_ <= 20)
      std::printf("%.*s gives %g, not %g\n", static_cast<int>(what.size()), what.data(), actual,
                  expected);
  }

  void CheckGemm(int64_t rows, int64_t columns, int64_t depth, bool transposed = false) {
    std::vector<float> a = Random(rows * depth);
    a[0] = rows > 1 ? kNan : 1;
    const std::vector<float> b = Random(depth * columns);
    const std::vector<float> addend = Random(rows * columns);
    std::vector<PanelRow> panels((columns + kPanelWidth - 1) / kPanelWidth * depth);
    for (int64_t i = 0; i < depth * columns; ++i) {
      panels[i % columns / kPanelWidth * depth + i / columns].values[i % columns % kPanelWidth] =
          b[i];
    }
    std::vector<const float*> starts(rows);
    const int64_t row_stride = transposed ? 1 : depth;
    const int64_t depth_stride = transposed ? rows : 1;
    for (int64_t r = 0; r < rows; ++r) starts[r] = &a[r * row_stride];
    std::vector<int64_t> runs(transposed ? depth : 1);
    for (int64_t k = 0; k < std::ssize(runs); ++k) runs[k] = k * depth_stride;
    std::vector<float> out(rows * columns);
    kernels_.gemm({.rows = starts,
                   .run_offsets = runs,
                   .run_length = transposed ? 1 : depth,
                   .panels = panels[0].values.data(),
                   .columns = columns,
                   .out = out.data(),
                   .out_stride = columns,
                   .finish = {addend.data(), addend.data(), columns, true, -2, 9}});
    for (int64_t i = 0; i < rows * columns; ++i) {
      double sum = double{addend[i % columns]} + addend[i];
      for (int64_t k = 0; k < depth; ++k)
        sum +=
            double{a[i / columns * row_stride + k * depth_stride]} * b[k * columns + i % columns];
      Expect("gemm", out[i], std::clamp(sum, -2.0, 9.0));
    }
  }

  void CheckWindows(int64_t channels) {
    constexpr int64_t kWidth = 11;
    std::vector<float> in = Random(kWidth * channels);
    in[5 * channels] = kNan;
    const std::vector<float> filter = Random(3 * channels);
    std::vector<float> out(in.size());
    for (const auto kind : {WindowRow::Kind::kFilter, WindowRow::Kind::kMax}) {
      kernels_.window_row({.kind = kind,
                           .in = in.data(),
                           .filter = filter.data(),
                           .tap_stride = channels,
                           .width = kWidth,
                           .channels = channels,
                           .window = 3,
                           .low = 1,
                           .out = out.data(),
                           .out_width = kWidth,
                           .out_stride = channels});
      for (int64_t i = 0; i < std::ssize(out); ++i) {
        double sum = 0;
        float most = -kInfinity;
        for (int64_t tap = 0, at = i - channels; tap < 3; ++tap, at += channels) {
          if (at < 0 || at >= std::ssize(in)) continue;
          sum += double{in[at]} * filter[tap * channels + i % channels];
          if (in[at] > most || std::isnan(in[at])) most = in[at];
        }
        Expect("window_row", out[i], kind == WindowRow::Kind::kMax ? most : sum);
      }
    }
  }

  void CheckRows(int64_t count) {
    const std::vector<float> x = Random(count);
    double sum = 0;
    double squares = 0;
    double exponentials = 0;
    for (const double value : x) {
      sum += value;
      squares += value * value;
      exponentials += std::exp(3 * value);
    }
    Expect("sum", kernels_.sum(x.data(), count), sum);
    Expect("max", kernels_.max(x.data(), count), std::ranges::max(x));
    std::vector<float> out(count);
    kernels_.softmax(x.data(), {.scale = 2, .mask = x.data()}, out.data(), count);
    for (int64_t i = 0; i < count; ++i)
      Expect("softmax", out[i], std::exp(3.0 * x[i]) / exponentials);
    const double mean = sum / static_cast<double>(count);
    const double deviation = std::sqrt(squares / static_cast<double>(count) - mean * mean + 0.01);
    kernels_.norm(x.data(), true, 0.01, out.data(), count);
    for (int64_t i = 0; i < count; ++i) Expect("norm", out[i], (x[i] - mean) / deviation);
  }

  void CheckWindowGradients(int64_t channels) {
    const std::vector<float> x = Random(2 * channels);
    const std::vector<float> dy = Random(2 * channels);
    std::vector<float> dx(2 * channels);
    std::vector<float> sums(channels, 1);
    kernels_.max_grad_row(
        {.in = x.data(), .width = 2, .channels = channels, .window = 2, .out_width = 1}, channels,
        dy.data(), dx.data());
    kernels_.add_products(2, channels, {x.data(), channels}, {dy.data(), channels}, sums.data());
    for (int64_t c = 0, next = channels; c < channels; ++c, ++next) {
      Expect("max_grad_row", dx[c], x[c] >= x[next] ? dy[c] : 0);
      Expect("max_grad_row", dx[next], x[c] >= x[next] ? 0 : dy[c]);
      Expect("add_products", sums[c], 1 + x[c] * dy[c] + x[next] * dy[next]);
    }
  }

  void CheckRowGradients(int64_t count) {
    const std::vector<float> x = Random(count);
    const std::vector<float> dy = Random(count);
    const double along = std::inner_product(x.begin(), x.end(), dy.begin(), 0.0);
    const double squares = std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
    const auto size = static_cast<double>(count);
    const double variance = squares / size + 0.5;
    std::vector<float> out(count);
    kernels_.softmax_grad(x.data(), dy.data(), {.scale = 2}, out.data(), count);
    for (int64_t i = 0; i < count; ++i) Expect("softmax_grad", out[i], 2 * x[i] * (dy[i] - along));
    kernels_.norm_grad(x.data(), dy.data(), false, 0.5, out.data(), count);
    for (int64_t i = 0; i < count; ++i)
      Expect("norm_grad", out[i], (dy[i] - x[i] * along / size / variance) / std::sqrt(variance));
  }

  // Pixels of `channels` each, in and out.
  std::vector<float> Transform(TileTransform::Kind kind, const std::vector<float>& in,
                               int64_t out_pixels, int64_t channels = kPanelWidth) {
    std::vector<float> out(out_pixels * channels);
    std::vector<const float*> from;
    std::vector<float*> to;
    for (size_t i = 0; i < in.size(); i += channels) from.push_back(&in[i]);
    for (size_t i = 0; i < out.size(); i += channels) to.push_back(&out[i]);
    kernels_.transform_tile({kind, from.data(), to.data(), channels / kPanelWidth});
    return out;
  }

  // One tile: a convolution of each channel by itself, and the gradient for all pairs of channels.
  void CheckWinograd() {
    using enum TileTransform::Kind;
    constexpr int64_t kWidth = kPanelWidth;
    const std::vector<float> x = Random(36 * kWidth);
    const std::vector<float> w = Random(9 * kWidth);
    const std::vector<float> dy = Random(16 * kWidth);
    const std::vector<float> inputs = Transform(kInput, x, 36);
    const std::vector<float> gradients = Transform(kOutputGrad, dy, 36);
    std::vector<float> products = Transform(kFilter, w, 36);
    std::ranges::transform(products, inputs, products.begin(), std::multiplies());
    const std::vector<float> y = Transform(kOutput, products, 16);
    std::vector<float> pairs(36 * kWidth * kWidth);
    for (int64_t point = 0; point < 36; ++point) {
      PanelRow b;
      std::copy_n(&gradients[point * kWidth], kWidth, b.values.begin());
      kernels_.multiply_panels({&inputs[point * kWidth], b.values.data(), kWidth, 1, kWidth, kWidth,
                                &pairs[point * kWidth * kWidth], kWidth});
    }
    const std::vector<float> dw = Transform(kFilterGrad, pairs, 9, kWidth * kWidth);
    const auto x_at = [&](int64_t pixel, int64_t tap, int64_t channel) {
      return double{x[((pixel / 4 + tap / 3) * 6 + pixel % 4 + tap % 3) * kWidth + channel]};
    };
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      double sum = 0;
      for (int64_t tap = 0; tap < 9; ++tap)
        sum += x_at(i / kWidth, tap, i % kWidth) * w[tap * kWidth + i % kWidth];
      Expect("Winograd's convolution", y[i], sum);
    }
    for (int64_t i = 0; i < std::ssize(dw); ++i) {
      double sum = 0;
      for (int64_t pixel = 0; pixel < 16; ++pixel)
        sum +=
            x_at(pixel, i / kWidth / kWidth, i / kWidth % kWidth) * dy[pixel * kWidth + i % kWidth];
      Expect("Winograd's gradient", dw[i], sum);
    }
  }

  void CheckActivation(int64_t columns) {
    constexpr int64_t kRows = 6;
    const int64_t stride = columns + 1;
    std::vector<float> x = Random(kRows * stride);
    for (float& value : x) value *= value * value * 100;
    std::vector<float> out = x;
    kernels_.activate(Activation::kSilu, kRows, columns, out.data(), stride);
    for (int64_t i = 0; i < std::ssize(x); ++i)
      Expect("silu", out[i], i % stride == columns ? x[i] : x[i] / (1 + std::exp(-double{x[i]})));
  }

  void CheckTranspose(int64_t rows) {
    constexpr int64_t kColumns = 19;
    const std::vector<float> x = Random(rows * kColumns);
    std::vector<float> out(x.size());
    kernels_.copy(sizeof(float), rows, kColumns, {x.data(), 1, rows}, {out.data(), kColumns});
    for (int64_t i = 0; i < std::ssize(x); ++i)
      Expect("copy", out[i], x[i % kColumns * rows + i / kColumns]);
  }

  // The f64 functions, which are the C library's, judge the f32 ones.
  void CheckElementwise() {
    const std::vector<float> edges = {0, 0.3f, -0.7f, 1,         2.5f,       -3.5f,
                                      9, -90,  200,   kInfinity, -kInfinity, kNan};
    std::vector<float> x;
    std::vector<float> y;
    for (size_t i = 0; i < edges.size() * edges.size() - 1; ++i) {
      x.push_back(edges[i / edges.size()]);
      y.push_back(edges[i % edges.size()]);
    }
    const std::vector<double> wide_x(x.begin(), x.end());
    const std::vector<double> wide_y(y.begin(), y.end());
    std::vector<float> actual(x.size());
    std::vector<double> expected(x.size());
    for (int i = 1; i < kScalarOpCount; ++i) {
      const auto op = static_cast<ScalarOp>(i);
      if (ResultType(op, std::vector(Arity(op), DType::kF32)) != DType::kF32) continue;
      kernels_.find_elementwise(op, DType::kF32, DType::kF32)(x.data(), y.data(), nullptr,
                                                              actual.data(), std::ssize(x));
      kernels_.find_elementwise(op, DType::kF64, DType::kF64)(wide_x.data(), wide_y.data(), nullptr,
                                                              expected.data(), std::ssize(x));
      for (size_t j = 0; j < x.size(); ++j)
        Expect(Name(op), actual[j], static_cast<float>(expected[j]));
    }
  }

  const KernelTable& kernels_;
  std::mt19937 engine_{1};  // NOLINT(bugprone-random-generator-seed): each run is the same.
  int faults_ = 0;
};

}  // namespace
}  // namespace thimble

int main() {
  bool passed = !thimble::SupportedKernels().empty();
  for (const thimble::KernelTable& kernels : thimble::SupportedKernels()) {
    const int faults = thimble::Checker(kernels).Run();
    std::printf("%.*s: %d wrong results\n", static_cast<int>(kernels.name.size()),
                kernels.name.data(), faults);
    passed = passed && faults == 0;
  }
  return passed ? 0 : 1;
}
