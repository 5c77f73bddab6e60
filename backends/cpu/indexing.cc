// Gather and scatter. Both first turn their indices into checked positions, in scratch.
#include <array>
#include <atomic>
#include <cstring>
#include <optional>

#include "backends/cpu/steps.h"
#include "backends/cpu/tile_loop.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Gives each element of the index tensors its row-major position among the indexed axes.
class Positions {
 public:
  Positions(const KernelCall& call, size_t first_index)
      : first_index_(first_index), axis_(call.attributes.GetInt("axis")) {
    const auto indices = absl::MakeConstSpan(call.inputs).subspan(first_index);
    const auto first_size = call.inputs[0].shape.begin() + axis_;
    sizes_.assign(first_size, first_size + std::ssize(indices));
    const Ints& shape = indices[0].shape;
    count_ = ElementCount(shape);
    if (count_ > 0) loop_.emplace(indices, Operand{DType::kI64, shape, DenseStrides(shape)});
    for (const Operand& index : indices) offsets_.emplace_back(shape, index.strides);
  }

  int64_t count() const { return count_; }
  int64_t bytes() const { return ByteSize(DType::kI64, count_); }
  AxisSplit Split(const Operand& data) const { return {data.shape, axis_, std::ssize(sizes_)}; }

  absl::Status Compute(ThreadPool& pool, Operands operands, std::byte* scratch) const {
    if (!loop_) return absl::OkStatus();
    std::array<std::byte*, TileLoop::kMaxOperands> addresses = {};
    std::ranges::copy(operands.subspan(first_index_, sizes_.size()), addresses.begin());
    addresses[sizes_.size()] = scratch;
    std::atomic<bool> failed = false;
    loop_->Run(pool, addresses,
               [&](int64_t rows, int64_t columns, const Tile* in, MutableTile out) {
                 if (!Accumulate(rows, columns, in, out)) failed = true;
               });
    return failed ? FirstFault(addresses) : absl::OkStatus();
  }

 private:
  bool Accumulate(int64_t rows, int64_t columns, const Tile* in, MutableTile out) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        int64_t position = 0;
        for (size_t i = 0; i < sizes_.size(); ++i) {
          const int64_t index =
              *static_cast<const int64_t*>(in[i].At(row, column, sizeof(int64_t)).data);
          if (index < -sizes_[i] || index >= sizes_[i]) return false;
          position = position * sizes_[i] + (index < 0 ? index + sizes_[i] : index);
        }
        *static_cast<int64_t*>(out.At(row, column, sizeof(int64_t)).data) = position;
      }
    }
    return true;
  }

  // Searched for in order, so that the message does not depend on which thread saw a fault.
  absl::Status FirstFault(Operands indices) const {
    for (int64_t element = 0; element < count_; ++element) {
      for (size_t i = 0; i < sizes_.size(); ++i) {
        const int64_t index = As<int64_t>(indices[i])[offsets_[i].Offset(element)];
        if (index >= -sizes_[i] && index < sizes_[i]) continue;
        return Invalid("index ", index, " is out of range for axis ", axis_ + i, " of size ",
                       sizes_[i], "; expected ", -sizes_[i], " to ", sizes_[i] - 1);
      }
    }
    return absl::AbortedError("the indices changed during the run");
  }

  size_t first_index_;
  int64_t axis_;
  Ints sizes_;
  int64_t count_;
  std::optional<TileLoop> loop_;
  std::vector<OffsetMap> offsets_;
};

// Small sizes are spelled out, so that single elements move without a call.
inline void CopySlice(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else {
    std::memcpy(to, from, bytes);
  }
}

class Gather final : public Kernel {
 public:
  Gather(const CpuContext& context, const KernelCall& call)
      : pool_(context.pool),
        positions_(call, 1),
        data_(positions_.Split(call.inputs[0])),
        slice_bytes_(ByteSize(call.inputs[0].dtype, data_.inner)) {}

  int64_t scratch_bytes() const override { return positions_.bytes(); }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    RETURN_IF_ERROR(positions_.Compute(*pool_, operands, scratch));
    const int64_t* positions = As<int64_t>(scratch);
    const int64_t count = positions_.count();
    ForRanges(*pool_, data_.outer * count, data_.inner, [&](int64_t begin, int64_t end, int) {
      int64_t outer = begin / count;
      int64_t i = begin % count;
      for (int64_t slice = begin; slice < end; ++slice) {
        CopySlice(operands.back() + slice * slice_bytes_,
                  operands[0] + (outer * data_.size + positions[i]) * slice_bytes_, slice_bytes_);
        if (++i == count) {
          i = 0;
          ++outer;
        }
      }
    });
    return absl::OkStatus();
  }

 private:
  ThreadPool* pool_;
  Positions positions_;
  AxisSplit data_;
  int64_t slice_bytes_;
};

class Scatter final : public Kernel {
 public:
  Scatter(const CpuContext& context, const KernelCall& call)
      : pool_(context.pool),
        positions_(call, 2),
        data_(positions_.Split(call.inputs[0])),
        slice_bytes_(ByteSize(call.inputs[0].dtype, data_.inner)),
        copy_(MakeCopy(context, {.inputs = {call.inputs[0]}, .outputs = call.outputs})),
        // Each share looks at every position, which only long slices repay.
        shares_(SumSplits(*pool_, data_.outer, data_.inner / 64)) {
    // The other words than "replace" are the names of scalar ops.
    if (const std::optional<ScalarOp> op = ParseScalarOp(call.attributes.GetString("combine"))) {
      combine_ = context.kernels->find_elementwise(*op, call.inputs[0].dtype, call.inputs[0].dtype);
    }
  }

  int64_t scratch_bytes() const override { return positions_.bytes(); }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    RETURN_IF_ERROR(positions_.Compute(*pool_, operands, scratch));
    const int64_t* positions = As<int64_t>(scratch);
    const int64_t count = positions_.count();
    if (operands.back() != operands[0])
      RETURN_IF_ERROR(copy_->Run({operands[0], operands.back()}, nullptr));
    // Updates may meet in one place. So each task owns some of a plane's slices, and makes their
    // updates in order.
    ForRanges(*pool_, data_.outer * shares_, count * data_.inner / shares_,
              [&](int64_t begin, int64_t end, int) {
                for (int64_t task = begin; task < end; ++task) {
                  const int64_t outer = task / shares_;
                  std::byte* plane = operands.back() + outer * data_.size * slice_bytes_;
                  for (int64_t i = 0; i < count; ++i) {
                    if (shares_ > 1 && positions[i] % shares_ != task % shares_) continue;
                    std::byte* to = plane + positions[i] * slice_bytes_;
                    const std::byte* update = operands[1] + (outer * count + i) * slice_bytes_;
                    if (combine_ == nullptr) {
                      CopySlice(to, update, slice_bytes_);
                    } else {
                      combine_(to, update, nullptr, to, data_.inner);
                    }
                  }
                }
              });
    return absl::OkStatus();
  }

 private:
  ThreadPool* pool_;
  Positions positions_;
  AxisSplit data_;
  int64_t slice_bytes_;
  std::unique_ptr<Kernel> copy_;
  int64_t shares_;
  ElementwiseFn combine_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> MakeGather(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Gather>(context, call);
}

std::unique_ptr<Kernel> MakeScatter(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Scatter>(context, call);
}

}  // namespace thimble
