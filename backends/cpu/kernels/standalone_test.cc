// Checks each kernel against plain loops. It needs no library, not even GoogleTest, so that it can
// be cross-compiled and run under an emulator for an instruction set that the machine lacks.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <limits>
#include <random>
#include <vector>

#include "backends/cpu/kernels/kernels.h"

namespace thimble {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

class Checker {
 public:
  explicit Checker(const KernelTable& kernels) : kernels_(kernels) {}

  // The number of wrong results.
  int Run() {
    for (const int64_t size : {1, 3, 16, 21, 70}) {
      for (int64_t rows = 1; rows <= 9; ++rows) CheckGemm(rows, size, rows == 7 ? 520 : 7);
      CheckWindows(size);
      CheckRows(size);
      CheckTranspose(size);
    }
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

  void CheckGemm(int64_t rows, int64_t columns, int64_t depth) {
    struct alignas(64) PanelRow {
      std::array<float, kPanelWidth> values;
    };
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
    for (int64_t r = 0; r < rows; ++r) starts[r] = &a[r * depth];
    std::vector<float> out(rows * columns);
    kernels_.gemm({.rows = starts,
                   .run_offsets = std::array<int64_t, 1>{0},
                   .run_length = depth,
                   .panels = panels[0].values.data(),
                   .columns = columns,
                   .out = out.data(),
                   .out_stride = columns,
                   .finish = {addend.data(), addend.data(), columns, true, -2, 9}});
    for (int64_t i = 0; i < rows * columns; ++i) {
      double sum = double{addend[i % columns]} + addend[i];
      for (int64_t k = 0; k < depth; ++k)
        sum += double{a[i / columns * depth + k]} * b[k * columns + i % columns];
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
    std::vector<float> out(count);
    kernels_.softmax(x.data(), {.scale = 2, .mask = x.data()}, out.data(), count);
    for (int64_t i = 0; i < count; ++i)
      Expect("softmax", out[i], std::exp(3.0 * x[i]) / exponentials);
    const double mean = sum / static_cast<double>(count);
    const double deviation = std::sqrt(squares / static_cast<double>(count) - mean * mean + 0.01);
    kernels_.norm(x.data(), true, 0.01, out.data(), count);
    for (int64_t i = 0; i < count; ++i) Expect("norm", out[i], (x[i] - mean) / deviation);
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
