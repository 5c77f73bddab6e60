// Copy, map and fold, and the two ops that make integers from sizes.
#include <array>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "backends/cpu/kernels/vector_program.h"
#include "backends/cpu/steps.h"
#include "backends/cpu/tile_loop.h"

namespace thimble {
namespace {

class Copy final : public Kernel {
 public:
  Copy(const CpuContext& context, const KernelCall& call)
      : context_(context),
        loop_(call.inputs, call.outputs[0]),
        element_bytes_(ByteSize(call.outputs[0].dtype)) {}

  absl::Status Run(Operands operands, std::byte*) override {
    loop_.Run(*context_.pool, operands,
              [&](int64_t rows, int64_t columns, const Tile* in, MutableTile out) {
                context_.kernels->copy(element_bytes_, rows, columns, *in, out);
              });
    return absl::OkStatus();
  }

 private:
  CpuContext context_;
  TileLoop loop_;
  int64_t element_bytes_;
};

class Map final : public Kernel {
 public:
  Map(const CpuContext& context, const ScalarProgram& program, absl::Span<const Operand> inputs,
      const Operand& out)
      : pool_(context.pool),
        loop_(inputs, out),
        program_(*context.kernels, program, TypesOf(inputs), ElementCount(out.shape)) {}

  absl::Status Run(Operands operands, std::byte*) override {
    loop_.Run(*pool_, operands,
              [&](int64_t rows, int64_t columns, const Tile* in, MutableTile out) {
                program_.Run(rows, columns, in, out);
              });
    return absl::OkStatus();
  }

 private:
  ThreadPool* pool_;
  TileLoop loop_;
  VectorProgram program_;
};

// For one offset in the window, no two positions meet in the result. So each offset is one
// elementwise addition into a strided view of it.
class Fold final : public Kernel {
 public:
  Fold(const CpuContext& context, const KernelCall& call) {
    const Operand& out = call.outputs[0];
    element_bytes_ = ByteSize(out.dtype);
    out_bytes_ = ElementCount(out.shape) * element_bytes_;
    if (ElementCount(call.inputs[0].shape) == 0) return;

    const int64_t axis = call.attributes.GetInt("axis");
    const int64_t n = std::ssize(call.attributes.GetInts("strides"));
    const auto take_window = [&](Ints& items) {
      const auto first = items.begin() + axis + n;
      Ints window(first, first + n);
      items.erase(first, first + n);
      return window;
    };
    Operand from = call.inputs[0];
    const Ints window = take_window(from.shape);
    from_offsets_ = OffsetMap(window, take_window(from.strides));
    Operand to = {out.dtype, from.shape, out.strides};
    Ints tap_strides;
    for (int64_t i = 0; i < n; ++i) {
      tap_strides.push_back(out.strides[axis + i] * call.attributes.GetInts("dilations")[i]);
      to.strides[axis + i] *= call.attributes.GetInts("strides")[i];
    }
    to_offsets_ = OffsetMap(window, tap_strides);
    add_.emplace(context, ScalarProgram::Of(ScalarOp::kAdd, out.dtype), std::array{to, from}, to);
  }

  absl::Status Run(Operands operands, std::byte*) override {
    std::memset(operands[1], 0, out_bytes_);
    absl::Status status;
    for (int64_t tap = 0; add_ && tap < to_offsets_.count(); ++tap) {
      std::byte* to = operands[1] + to_offsets_.Offset(tap) * element_bytes_;
      status.Update(
          add_->Run({to, operands[0] + from_offsets_.Offset(tap) * element_bytes_, to}, nullptr));
    }
    return status;
  }

 private:
  int64_t element_bytes_, out_bytes_;
  OffsetMap from_offsets_, to_offsets_;
  std::optional<Map> add_;
};

class Dims final : public Kernel {
 public:
  explicit Dims(Ints values) : values_(std::move(values)) {}

  absl::Status Run(Operands operands, std::byte*) override {
    std::ranges::copy(values_, As<int64_t>(operands[0]));
    return absl::OkStatus();
  }

 private:
  Ints values_;
};

class Iota final : public Kernel {
 public:
  explicit Iota(int64_t size) : size_(size) {}

  absl::Status Run(Operands operands, std::byte*) override {
    std::iota(As<int64_t>(operands[0]), As<int64_t>(operands[0]) + size_, int64_t{0});
    return absl::OkStatus();
  }

 private:
  int64_t size_;
};

}  // namespace

std::unique_ptr<Kernel> MakeCopy(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Copy>(context, call);
}

std::unique_ptr<Kernel> MakeMap(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Map>(context, call.attributes.GetProgram("program"), call.inputs,
                               call.outputs[0]);
}

std::unique_ptr<Kernel> MakeFold(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Fold>(context, call);
}

std::unique_ptr<Kernel> MakeDims(const CpuContext&, const KernelCall& call) {
  return std::make_unique<Dims>(Evaluate(call.attributes.GetDims("values"), {}));
}

std::unique_ptr<Kernel> MakeIota(const CpuContext&, const KernelCall& call) {
  return std::make_unique<Iota>(call.outputs[0].shape[0]);
}

}  // namespace thimble
