// A map whose results are reduced while they are in the cache.
#include <array>
#include <cmath>
#include <limits>

#include "backends/cpu/kernels/vector_program.h"
#include "backends/cpu/steps.h"
#include "backends/cpu/tile_loop.h"

namespace thimble {
namespace {

// The results that a task works on at once.
constexpr int64_t kMaxKept = 512;
// Along rows, the map's results go through a buffer of half an L1.
constexpr int64_t kBufferFloats = 4096;
// Down columns, this many blocks are added in f32 before the sums go on in f64.
constexpr int64_t kBlocksAtOnce = 32;

Ints BroadcastShape(const KernelCall& call) {
  Ints shape(call.outputs[0].rank(), 1);
  for (const Operand& input : call.inputs) {
    for (int i = 0; i < input.rank(); ++i) {
      if (input.shape[i] != 1) shape[i] = input.shape[i];
    }
  }
  return shape;
}

// Tiles span the innermost kept axis and the innermost reduced one. A block of results takes in
// one tile after another, and if there are few blocks, several tasks share the tiles of each.
class MapReduce final : public Kernel {
 public:
  MapReduce(const CpuContext& context, const KernelCall& call)
      : context_(context),
        program_(*context.kernels, call.attributes.GetProgram("program"), TypesOf(call.inputs),
                 ElementCount(BroadcastShape(call))),
        is_max_(call.attributes.GetString("kind") == "max"),
        combine_(context.kernels->find_elementwise(is_max_ ? ScalarOp::kMax : ScalarOp::kAdd,
                                                   DType::kF32, DType::kF32)),
        out_count_(ElementCount(call.outputs[0].shape)) {
    const Ints shape = BroadcastShape(call);
    const int64_t terms = ElementCount(shape) / out_count_;
    if (call.attributes.GetString("kind") == "mean") divisor_ = static_cast<double>(terms);
    FindAxes(call, shape);
    if (along_rows_) {
      reduced_.block = EvenBlock(reduced_.size, kBufferFloats, 1);
      kept_.block = std::min({kept_.size, kMaxKept, kBufferFloats / reduced_.block});
    } else {
      kept_.block = std::min(kept_.size, EvenBlock(kept_.size, program_.block_elements(), 16));
      reduced_.block = kBlocksAtOnce * (program_.block_elements() / kept_.block);
    }
    block_elements_ = kept_.block * terms;
    splits_ = SumSplits(*context.pool, kept_.blocks(),
                        std::min(reduced_.blocks(), block_elements_ / kTaskElements));
    if (ByteSize(DType::kF64, splits_ * out_count_) > call.scratch_limit) splits_ = 1;
  }

  int64_t scratch_bytes() const override {
    return splits_ == 1 ? 0 : ByteSize(DType::kF64, splits_ * out_count_);
  }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    auto* parts = As<double>(scratch);
    ForRanges(*context_.pool, kept_.blocks() * splits_, block_elements_ / splits_,
              [&](int64_t begin, int64_t end, int) {
                for (int64_t task = begin; task < end; ++task) RunTask(operands, task, parts);
              });
    for (int64_t i = 0; splits_ > 1 && i < out_count_; ++i) {
      double total = parts[i];
      for (int64_t split = 1; split < splits_; ++split) Take(total, parts[split * out_count_ + i]);
      As<float>(operands.back())[i] = static_cast<float>(total / divisor_);
    }
    return absl::OkStatus();
  }

 private:
  // The kept axes, or the reduced ones. The result counts as the last operand.
  struct Side {
    int64_t blocks() const { return outer[0].count() * DivideUp(size, block); }

    int64_t size = 1, block = 1;  // Of the innermost.
    Ints strides;
    std::vector<OffsetMap> outer;
  };

  // A block of one side.
  struct Stretch {
    Stretch(const Side& side, int64_t index)
        : plane(index / DivideUp(side.size, side.block)),
          start(index % DivideUp(side.size, side.block) * side.block),
          size(std::min(side.block, side.size - start)) {}

    int64_t Offset(const Side& side, size_t operand) const {
      return side.outer[operand].Offset(plane) + start * side.strides[operand];
    }

    int64_t plane, start, size;
  };

  void FindAxes(const KernelCall& call, const Ints& shape) {
    std::vector<Ints> strides;
    for (const Operand& input : call.inputs) {
      strides.push_back(BroadcastStrides(input, static_cast<int>(shape.size())));
      input_bytes_.push_back(ByteSize(input.dtype));
    }
    strides.push_back(DenseStrides(call.outputs[0].shape));
    for (const int64_t axis : call.attributes.GetInts("axes")) strides.back()[axis] = 0;
    const std::vector<SharedAxis> axes = MergeAxes(shape, strides);
    along_rows_ = axes[0].strides.back() == 0;
    for (Side* side : {&kept_, &reduced_}) {
      std::vector<SharedAxis> own;
      for (const SharedAxis& axis : axes) {
        if ((axis.strides.back() == 0) == (side == &reduced_)) own.push_back(axis);
      }
      if (own.empty()) own.push_back({1, Ints(strides.size(), 0)});
      side->size = own[0].size;
      side->strides = own[0].strides;
      for (size_t operand = 0; operand < strides.size(); ++operand)
        side->outer.push_back(OffsetsOver(absl::MakeConstSpan(own).subspan(1), operand));
    }
  }

  void Take(double& total, double value) const {
    if (!is_max_) {
      total += value;
    } else if (value > total || std::isnan(value)) {
      total = value;
    }
  }

  void RunTask(Operands operands, int64_t task, double* parts) const {
    const Stretch kept(kept_, task % kept_.blocks());
    const int64_t split = task / kept_.blocks();
    std::array<double, kMaxKept> totals;
    std::fill_n(totals.begin(), kept.size, is_max_ ? -std::numeric_limits<double>::infinity() : 0);
    const int64_t tiles = reduced_.blocks();
    for (int64_t tile = tiles * split / splits_; tile < tiles * (split + 1) / splits_; ++tile)
      TakeTile(operands, kept, Stretch(reduced_, tile), totals.data());
    for (int64_t i = 0, at = kept.Offset(kept_, input_bytes_.size()); i < kept.size; ++i, ++at) {
      if (splits_ > 1) {
        parts[split * out_count_ + at] = totals[i];
      } else {
        As<float>(operands.back())[at] = static_cast<float>(totals[i] / divisor_);
      }
    }
  }

  void TakeTile(Operands operands, const Stretch& kept, const Stretch& reduced,
                double* totals) const {
    const Side& rows = along_rows_ ? kept_ : reduced_;
    const Side& columns = along_rows_ ? reduced_ : kept_;
    std::array<Tile, kMaxScalarInputs> tiles;
    for (size_t i = 0; i < input_bytes_.size(); ++i) {
      const int64_t offset = kept.Offset(kept_, i) + reduced.Offset(reduced_, i);
      tiles[i] = {operands[i] + offset * input_bytes_[i], rows.strides[i], columns.strides[i]};
    }
    alignas(64) float buffer[kBufferFloats];
    if (along_rows_) {
      program_.Run(kept.size, reduced.size, tiles.data(), {buffer, reduced.size});
      const auto fold = is_max_ ? context_.kernels->max : context_.kernels->sum;
      for (int64_t i = 0; i < kept.size; ++i)
        Take(totals[i], fold(buffer + i * reduced.size, reduced.size));
    } else {
      program_.FoldRows(reduced.size, kept.size, tiles.data(), combine_, buffer);
      for (int64_t i = 0; i < kept.size; ++i) Take(totals[i], buffer[i]);
    }
  }

  CpuContext context_;
  VectorProgram program_;
  bool is_max_;
  ElementwiseFn combine_;
  int64_t out_count_;
  double divisor_ = 1;
  Ints input_bytes_;
  Side kept_, reduced_;
  bool along_rows_ = false;  // Whether the innermost of all axes is reduced.
  int64_t block_elements_;   // That go into one block of results.
  int64_t splits_;
};

}  // namespace

std::unique_ptr<Kernel> MakeMapReduce(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<MapReduce>(context, call);
}

}  // namespace thimble
