// Sum, mean, product, minimum and maximum, built on the elementwise vector kernels.
#include <cstring>
#include <limits>
#include <string_view>
#include <utility>

#include "backends/cpu/steps.h"
#include "ir/tensor.h"

namespace thimble {
namespace {

// Elements that a task accumulates at once, on its stack.
constexpr int64_t kWidth = 512;
// Rows are added in batches, and the batches to each other, which bounds the rounding error.
constexpr int64_t kBatch = 64;
// Up to this many elements for each outer position, a call per row would cost more than the work.
constexpr int64_t kShort = 32;

struct alignas(64) Accumulator {
  std::byte bytes[kWidth * 8];
};

ScalarOp Combiner(std::string_view kind) {
  if (kind == "min") return ScalarOp::kMin;
  if (kind == "max") return ScalarOp::kMax;
  return kind == "prod" ? ScalarOp::kMul : ScalarOp::kAdd;
}

// What reducing nothing gives.
Tensor Identity(std::string_view kind, DType dtype) {
  if (kind == "mean") return Tensor::Scalar(dtype, std::numeric_limits<double>::quiet_NaN());
  Tensor identity = Tensor::Scalar(dtype, kind == "prod" ? 1 : 0);
  if (kind != "min" && kind != "max") return identity;
  VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_floating_point_v<T>) {
      identity.values<T>()[0] = kind == "min" ? Limits::infinity() : -Limits::infinity();
    } else if constexpr (std::is_integral_v<T>) {
      identity.values<T>()[0] = kind == "min" ? Limits::max() : Limits::min();
    }
  });
  return identity;
}

// One pass for each run of neighbouring reduced axes, innermost first. There is at least one.
std::vector<AxisSplit> PlanPasses(Ints shape, const Ints& axes) {
  std::vector<AxisSplit> passes;
  for (int64_t last = std::ssize(axes) - 1; last >= 0;) {
    int64_t first = last;
    while (first > 0 && axes[first - 1] == axes[first] - 1) --first;
    passes.emplace_back(shape, axes[first], last - first + 1);
    for (; last >= first; --last) shape[axes[last]] = 1;
  }
  if (passes.empty()) passes.emplace_back(shape, 0, 0);
  return passes;
}

class Reduce final : public Kernel {
 public:
  Reduce(const CpuContext& context, const KernelCall& call)
      : context_(context),
        passes_(PlanPasses(call.inputs[0].shape, call.attributes.GetInts("axes"))),
        bytes_(ByteSize(call.inputs[0].dtype)),
        out_count_(ElementCount(call.outputs[0].shape)) {
    const std::string& kind = call.attributes.GetString("kind");
    const DType dtype = call.inputs[0].dtype;
    const int64_t terms = ElementCount(call.inputs[0].shape) / out_count_;
    combine_ = context.kernels->find_elementwise(Combiner(kind), dtype, dtype);
    is_float_sum_ = dtype == DType::kF32 && Combiner(kind) == ScalarOp::kAdd;
    if (terms == 0) {
      passes_.clear();
      scalar_ = Identity(kind, dtype);
    } else if (kind == "mean") {
      divide_ = context.kernels->find_elementwise(ScalarOp::kDiv, dtype, dtype);
      scalar_ = Tensor::Scalar(dtype, static_cast<double>(terms));
    }
  }

  int64_t scratch_bytes() const override {
    int64_t total = 0;
    for (size_t i = 0; i + 1 < passes_.size(); ++i) total += ResultBytes(passes_[i]);
    return total;
  }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    if (passes_.empty()) Fill(operands[1], out_count_);
    const std::byte* in = operands[0];
    for (const AxisSplit& pass : passes_) {
      std::byte* out = &pass == &passes_.back()
                           ? operands[1]
                           : std::exchange(scratch, scratch + ResultBytes(pass));
      RunPass(pass, in, out);
      in = out;
    }
    if (divide_ != nullptr) {
      Accumulator divisor;
      Fill(divisor.bytes, std::min(out_count_, kWidth));
      for (int64_t i = 0; i < out_count_; i += kWidth) {
        std::byte* sums = operands[1] + i * bytes_;
        divide_(sums, divisor.bytes, nullptr, sums, std::min(kWidth, out_count_ - i));
      }
    }
    return absl::OkStatus();
  }

 private:
  int64_t ResultBytes(const AxisSplit& pass) const { return pass.outer * pass.inner * bytes_; }

  void Fill(std::byte* to, int64_t count) const {
    context_.kernels->copy(bytes_, 1, count, {scalar_.data(), 0, 0}, {to});
  }

  void RunPass(const AxisSplit& pass, const std::byte* in, std::byte* out) const {
    const int64_t plane = pass.size * pass.inner;
    const int64_t blocks = DivideUp(pass.inner, kWidth);
    ForRanges(*context_.pool, pass.outer * blocks, plane / blocks,
              [&](int64_t begin, int64_t end, int) {
                if (plane <= kShort) return ReduceShort(pass, begin, end, in, out);
                for (int64_t i = begin; i < end; ++i) {
                  const int64_t column = i % blocks * kWidth;
                  const std::byte* from = in + (i / blocks * plane + column) * bytes_;
                  std::byte* to = out + (i / blocks * pass.inner + column) * bytes_;
                  if (is_float_sum_ && pass.inner == 1) {
                    *As<float>(to) = static_cast<float>(
                        context_.kernels->sum(reinterpret_cast<const float*>(from), pass.size));
                  } else {
                    ReduceColumns(pass, std::min(kWidth, pass.inner - column), from, to);
                  }
                }
              });
  }

  // Puts many outer positions across the lanes.
  void ReduceShort(const AxisSplit& pass, int64_t begin, int64_t end, const std::byte* in,
                   std::byte* out) const {
    Accumulator row;
    const int64_t plane = pass.size * pass.inner;
    for (int64_t outer = begin; outer < end; outer += kWidth / pass.inner) {
      const int64_t count = std::min(kWidth / pass.inner, end - outer);
      std::byte* to = out + outer * pass.inner * bytes_;
      for (int64_t r = 0; r < pass.size; ++r) {
        const Tile from = {in + (outer * plane + r * pass.inner) * bytes_, plane};
        context_.kernels->copy(bytes_, count, pass.inner, from,
                               {r == 0 ? to : row.bytes, pass.inner});
        if (r > 0) combine_(to, row.bytes, nullptr, to, count * pass.inner);
      }
    }
  }

  // Reduces `width` columns of one plane. Narrow rows are taken `fold` at a time as one long row,
  // which is then folded in halves.
  void ReduceColumns(const AxisSplit& pass, int64_t width, const std::byte* in,
                     std::byte* out) const {
    Accumulator total;
    Accumulator batch;
    int64_t fold = std::clamp<int64_t>(kWidth / pass.inner, 1, pass.size);
    const int64_t steps = pass.size / fold;
    const auto step = [&](int64_t i) { return in + i * fold * pass.inner * bytes_; };
    for (int64_t first = 0; first < steps; first += kBatch) {
      std::byte* sum = first == 0 ? total.bytes : batch.bytes;
      std::memcpy(sum, step(first), fold * width * bytes_);
      for (int64_t i = first + 1; i < std::min(steps, first + kBatch); ++i)
        combine_(sum, step(i), nullptr, sum, fold * width);
      if (first > 0) combine_(total.bytes, sum, nullptr, total.bytes, fold * width);
    }
    if (const int64_t rest = pass.size % fold; rest > 0)
      combine_(total.bytes, step(steps), nullptr, total.bytes, rest * width);
    while (fold > 1) {
      const int64_t half = fold / 2;
      fold -= half;
      combine_(total.bytes, total.bytes + fold * width * bytes_, nullptr, total.bytes,
               half * width);
    }
    std::memcpy(out, total.bytes, width * bytes_);
  }

  CpuContext context_;
  std::vector<AxisSplit> passes_;
  int64_t bytes_;  // Of one element.
  int64_t out_count_;
  ElementwiseFn combine_;
  ElementwiseFn divide_ = nullptr;
  bool is_float_sum_;
  Tensor scalar_;  // The result of an empty reduction, or a mean's divisor.
};

}  // namespace

std::unique_ptr<Kernel> MakeReduce(const CpuContext& context, const KernelCall& call) {
  // Passes give each thread its own results, so a few long sums are better cut into parts.
  const Operand& x = call.inputs[0];
  const std::string& kind = call.attributes.GetString("kind");
  const AxisSplit first = PlanPasses(x.shape, call.attributes.GetInts("axes")).front();
  if (call.scratch_limit != kLastResort && x.dtype == DType::kF32 &&
      (kind == "sum" || kind == "mean" || kind == "max") &&
      ElementCount(x.shape) >= kTasksPerThread * kTaskElements &&
      first.outer * DivideUp(first.inner, kWidth) < kTasksPerThread * context.pool->threads()) {
    KernelCall mapped = call;
    mapped.attributes.Set("program", ScalarProgram::Of(ScalarOp::kCast, DType::kF32));
    return MakeMapReduce(context, mapped);
  }
  return std::make_unique<Reduce>(context, call);
}

}  // namespace thimble
