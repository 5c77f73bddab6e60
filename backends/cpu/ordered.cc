// The ops that walk one axis in order: argmin and argmax, scan, and sort.
#include <array>
#include <numeric>
#include <type_traits>

#include "absl/log/check.h"
#include "backends/cpu/kernels/lane_ops.h"
#include "backends/cpu/steps.h"

namespace thimble {
namespace {

// Neighbouring lines are walked together, so that a step along the axis is a vector operation.
constexpr int64_t kLinesAtOnce = 64;

// `width` neighbouring lines of a plane of `split`.
struct Lines {
  const AxisSplit& split;
  int64_t outer;
  int64_t column;
  int64_t width;

  int64_t At(int64_t position) const {
    return (outer * split.size + position) * split.inner + column;
  }
};

// `flag` selects the op's second form: max, product or descending.
using LinesFn = void (*)(const Lines& lines, bool flag, std::byte* in, std::byte* out,
                         int64_t* scratch);

template <typename T>
struct ArgReduce {
  static void Run(const Lines& lines, bool largest, std::byte* in, std::byte* out, int64_t*) {
    std::array<T, kLinesAtOnce> best;
    int64_t* where = As<int64_t>(out) + lines.outer * lines.split.inner + lines.column;
    std::copy_n(As<T>(in) + lines.At(0), lines.width, best.begin());
    std::fill_n(where, lines.width, 0);
    for (int64_t position = 1; position < lines.split.size; ++position) {
      const T* x = As<T>(in) + lines.At(position);
      for (int64_t c = 0; c < lines.width; ++c) {
        // Written so that the first NaN wins, and nothing beats it.
        const bool wins = !(largest ? x[c] <= best[c] : x[c] >= best[c]) && !IsNanLane(best[c]);
        where[c] = wins ? position : where[c];
        best[c] = wins ? x[c] : best[c];
      }
    }
  }
};

template <typename T>
struct Scan {
  static void Run(const Lines& lines, bool product, std::byte* in, std::byte* out, int64_t*) {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
    std::array<Total, kLinesAtOnce> totals;
    std::fill_n(totals.begin(), lines.width, product ? 1 : 0);
    for (int64_t position = 0; position < lines.split.size; ++position) {
      const T* x = As<T>(in) + lines.At(position);
      T* y = As<T>(out) + lines.At(position);
      for (int64_t c = 0; c < lines.width; ++c) {
        const auto term =
            static_cast<Total>(x[c]);  // NOLINT(bugprone-signed-char-misuse): a number.
        totals[c] = product ? totals[c] * term : totals[c] + term;
        y[c] = static_cast<T>(totals[c]);
      }
    }
  }
};

template <typename T>
struct Sort {
  static void Run(const Lines& lines, bool descending, std::byte* in, std::byte* out,
                  int64_t* order) {
    const int64_t size = lines.split.size;
    const int64_t stride = lines.split.inner;
    const auto below = [](T a, T b) { return a < b || (IsNanLane(b) && !IsNanLane(a)); };
    for (int64_t c = 0; c < lines.width; ++c) {
      const T* x = As<T>(in) + lines.At(0) + c;
      std::iota(order, order + size, 0);
      // Ties go by position, since std::stable_sort would allocate.
      std::sort(order, order + size, [&](int64_t i, int64_t j) {
        const T a = x[(descending ? j : i) * stride];
        const T b = x[(descending ? i : j) * stride];
        return below(a, b) || (!below(b, a) && i < j);
      });
      for (int64_t i = 0; i < size; ++i) As<int64_t>(out)[lines.At(i) + c] = order[i];
    }
  }
};

template <template <typename> class Walk>
LinesFn ForType(DType dtype) {
  return VisitDType(dtype, []<typename T>(std::type_identity<T>) -> LinesFn {
    if constexpr (std::is_arithmetic_v<T>) {
      return Walk<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>::Run;
    } else {
      return nullptr;
    }
  });
}

class AlongAxis final : public Kernel {
 public:
  AlongAxis(const CpuContext& context, const Operand& x, int64_t axis, LinesFn function, bool flag,
            bool needs_line = false)
      : pool_(context.pool),
        split_(x.shape, axis),
        function_(function),
        flag_(flag),
        line_scratch_(needs_line ? split_.size : 0) {
    CHECK(function != nullptr);
  }

  int64_t scratch_bytes() const override {
    return ByteSize(DType::kI64, line_scratch_ * pool_->threads());
  }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    const int64_t blocks = DivideUp(split_.inner, kLinesAtOnce);
    ForRanges(*pool_, split_.outer * blocks, split_.size * split_.inner / blocks,
              [&](int64_t begin, int64_t end, int worker) {
                for (int64_t i = begin; i < end; ++i) {
                  const int64_t column = i % blocks * kLinesAtOnce;
                  function_(
                      {split_, i / blocks, column, std::min(kLinesAtOnce, split_.inner - column)},
                      flag_, operands[0], operands[1],
                      As<int64_t>(scratch) + worker * line_scratch_);
                }
              });
    return absl::OkStatus();
  }

 private:
  ThreadPool* pool_;
  AxisSplit split_;
  LinesFn function_;
  bool flag_;
  int64_t line_scratch_;
};

}  // namespace

std::unique_ptr<Kernel> MakeArgReduce(const CpuContext& context, const KernelCall& call) {
  const Operand& x = call.inputs[0];
  return std::make_unique<AlongAxis>(context, x, call.attributes.GetInts("axes")[0],
                                     ForType<ArgReduce>(x.dtype),
                                     call.attributes.GetString("kind") == "argmax");
}

std::unique_ptr<Kernel> MakeScan(const CpuContext& context, const KernelCall& call) {
  const Operand& x = call.inputs[0];
  return std::make_unique<AlongAxis>(context, x, call.attributes.GetInt("axis"),
                                     ForType<Scan>(x.dtype),
                                     call.attributes.GetString("kind") == "prod");
}

std::unique_ptr<Kernel> MakeSort(const CpuContext& context, const KernelCall& call) {
  const Operand& x = call.inputs[0];
  return std::make_unique<AlongAxis>(context, x, call.attributes.GetInt("axis"),
                                     ForType<Sort>(x.dtype), call.attributes.GetFlag("descending"),
                                     /*needs_line=*/true);
}

}  // namespace thimble
