// Attention and its gradient. A task packs one head's keys and values, and then takes a few queries
// at a time through all the products, so that the scores stay in the cache and memory grows only
// with the length.
#include <array>
#include <cmath>

#include "backends/cpu/denormals.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/steps.h"

namespace thimble {
namespace {

// A multiple of every instruction set's tile height.
constexpr int64_t kQueryBlock = 24;
// For the gradient the queries are also the depth of two products, which gain from more of them.
constexpr int64_t kGradientQueryBlock = 72;
// Splitting a head's queries among tasks repeats the packing, which this many queries repay.
constexpr int64_t kMinQueriesPerTask = 48;

SoftmaxOptions SoftmaxOf(const Attributes& attributes) {
  SoftmaxOptions options = {.scale = static_cast<float>(attributes.GetFloat("scale")),
                            .zero_nans = attributes.GetFlag("zero_nans")};
  if (attributes.Has("hide_at_most"))
    options.hide_at_most = static_cast<float>(attributes.GetFloat("hide_at_most"));
  return options;
}

class AttentionBase : public Kernel {
 protected:
  AttentionBase(const CpuContext& context, const KernelCall& call, size_t mask_input)
      : context_(context),
        inputs_(call.inputs),
        mask_input_(mask_input),
        softmax_(SoftmaxOf(call.attributes)),
        batch_(inputs_[0].shape[0]),
        queries_(inputs_[0].shape[1]),
        heads_(inputs_[0].shape[2]),
        depth_(inputs_[0].shape[3]),
        keys_(inputs_[1].shape[1]),
        groups_(inputs_[1].shape[2]),
        width_(inputs_[2].shape[3]),
        score_stride_(RoundUp(keys_, kPanelWidth)) {}

  // One head of q, k, v or dy from `position` on, with a row for each position.
  Tile HeadOf(Operands operands, int input, int64_t batch, int64_t position, int64_t head) const {
    const Ints& strides = inputs_[input].strides;
    return {
        As<float>(operands[input]) + batch * strides[0] + position * strides[1] + head * strides[2],
        strides[1], strides[3]};
  }

  static Tile Transposed(Tile tile) { return {tile.data, tile.column_stride, tile.row_stride}; }

  // `spare` has room for one row of scores.
  SoftmaxOptions SoftmaxAt(Operands operands, int64_t batch, int64_t head, int64_t query,
                           float* spare) const {
    SoftmaxOptions options = softmax_;
    if (inputs_.size() <= mask_input_) return options;
    const Operand& mask = inputs_[mask_input_];
    options.mask = As<float>(operands[mask_input_]) + batch * mask.strides[0] +
                   head * mask.strides[1] + query * mask.strides[2];
    if (mask.shape[3] == keys_) return options;
    std::fill_n(spare, keys_, *options.mask);
    options.mask = spare;
    return options;
  }

  // out = a * panels, or with `accumulate` out += that. If the rows of `a` are not dense, the depth
  // is at most a block of queries.
  void Multiply(Tile a, int64_t rows, int64_t depth, const float* panels, int64_t columns,
                float* out, int64_t out_stride, bool accumulate = false,
                int64_t panel_stride = 0) const {
    const bool is_dense = a.column_stride == 1 || depth <= 1;
    std::array<int64_t, kGradientQueryBlock> offsets;
    const auto runs = std::span(offsets).first(is_dense ? 1 : depth);
    for (int64_t k = 0; k < std::ssize(runs); ++k) runs[k] = k * a.column_stride;
    std::array<const float*, kGradientQueryBlock> starts;
    for (int64_t row = 0; row < rows; row += kGradientQueryBlock) {
      const auto block = std::span(starts).first(std::min(kGradientQueryBlock, rows - row));
      for (int64_t i = 0; i < std::ssize(block); ++i)
        block[i] = static_cast<const float*>(a.data) + (row + i) * a.row_stride;
      context_.kernels->gemm({.rows = block,
                              .run_offsets = runs,
                              .run_length = is_dense ? depth : 1,
                              .panels = panels,
                              .columns = columns,
                              .out = out + row * out_stride,
                              .out_stride = out_stride,
                              .panel_stride = panel_stride,
                              .accumulate = accumulate});
    }
  }

  CpuContext context_;
  std::vector<Operand> inputs_;
  size_t mask_input_;
  SoftmaxOptions softmax_;
  int64_t batch_, queries_, heads_, depth_, keys_, groups_, width_;
  // The padding of the last panel is computed too, which is quicker than a ragged store.
  int64_t score_stride_;
};

class Attention final : public AttentionBase {
 public:
  Attention(const CpuContext& context, const KernelCall& call) : AttentionBase(context, call, 3) {
    const int64_t threads = context.pool->threads();
    const int64_t wanted = threads == 1 ? 1 : DivideUp(2 * threads, batch_ * heads_);
    splits_ = std::min(wanted, DivideUp(queries_, kMinQueriesPerTask));
  }

  int64_t scratch_bytes() const override {
    return ByteSize(DType::kF32, WorkerFloats() * context_.pool->threads());
  }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    const int64_t work = keys_ * (queries_ / splits_ + depth_ + width_);
    ForRanges(*context_.pool, batch_ * heads_ * splits_, work,
              [&](int64_t begin, int64_t end, int worker) {
                const ScopedFlushDenormals flush;
                for (int64_t task = begin; task < end; ++task)
                  RunTask(operands, task, As<float>(scratch) + worker * WorkerFloats());
              });
    return absl::OkStatus();
  }

 private:
  // Packed keys, packed values, a row for the mask, and the scores.
  int64_t WorkerFloats() const {
    return PackedFloats(depth_, keys_) + PackedFloats(keys_, width_) +
           (1 + std::min(kQueryBlock, queries_)) * score_stride_;
  }

  void RunTask(Operands operands, int64_t task, float* scratch) const {
    const KernelTable& kernels = *context_.kernels;
    const int64_t batch = task / splits_ / heads_;
    const int64_t head = task / splits_ % heads_;
    const int64_t group = head / (heads_ / groups_);
    float* keys = scratch;
    float* values = keys + PackedFloats(depth_, keys_);
    float* mask_row = values + PackedFloats(keys_, width_);
    float* scores = mask_row + score_stride_;
    PackPanels(kernels, depth_, keys_, Transposed(HeadOf(operands, 1, batch, 0, group)), keys);
    PackPanels(kernels, keys_, width_, HeadOf(operands, 2, batch, 0, group), values);

    const int64_t end = queries_ * (task % splits_ + 1) / splits_;
    for (int64_t query = queries_ * (task % splits_) / splits_; query < end; query += kQueryBlock) {
      const int64_t count = std::min(kQueryBlock, end - query);
      const int64_t seen = KeysSeen(operands, batch, head, query, count);
      Multiply(HeadOf(operands, 0, batch, query, head), count, depth_, keys,
               RoundUp(seen, kPanelWidth), scores, score_stride_);
      for (int64_t i = 0; i < count; ++i) {
        float* row = scores + i * score_stride_;
        kernels.softmax(row, SoftmaxAt(operands, batch, head, query + i, mask_row), row, seen);
      }
      float* out =
          As<float>(operands.back()) + ((batch * queries_ + query) * heads_ + head) * width_;
      Multiply({scores, score_stride_}, count, seen, values, width_, out, heads_ * width_,
               /*accumulate=*/false, keys_ * kPanelWidth);
    }
  }

  // How many of the keys count for these queries. The mask hides the rest from all of them, as a
  // causal one or padding does, and each query sees some key.
  int64_t KeysSeen(Operands operands, int64_t batch, int64_t head, int64_t query,
                   int64_t count) const {
    if (std::isnan(softmax_.hide_at_most) || inputs_.size() <= mask_input_ ||
        inputs_[mask_input_].shape[3] != keys_) {
      return keys_;
    }
    const auto hides = [&](int64_t row, int64_t first, int64_t end) {
      const float* mask = SoftmaxAt(operands, batch, head, query + row, nullptr).mask;
      return context_.kernels->max(mask + first, end - first) <= softmax_.hide_at_most;
    };
    int64_t seen = 0;
    for (int64_t row = count - 1; row >= 0 && seen < keys_; --row) {
      if (hides(row, seen, keys_)) continue;
      int64_t end = keys_;
      while (hides(row, (end - 1) / kPanelWidth * kPanelWidth, end))
        end = (end - 1) / kPanelWidth * kPanelWidth;
      seen = end;
    }
    for (int64_t row = 0; row < count && seen < keys_; ++row) {
      if (hides(row, 0, seen)) return keys_;
    }
    return seen;
  }

  int64_t splits_;
};

// The weights are computed again. A task takes all the heads of one group, since they add into the
// same gradients of keys and values.
class AttentionGrad final : public AttentionBase {
 public:
  AttentionGrad(const CpuContext& context, const KernelCall& call)
      : AttentionBase(context, call, 4), block_(EvenBlock(queries_, kGradientQueryBlock, 8)) {}

  int64_t scratch_bytes() const override {
    return ByteSize(DType::kF32, WorkerFloats() * context_.pool->threads());
  }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    ForRanges(*context_.pool, batch_ * groups_, keys_ * (queries_ + depth_ + width_),
              [&](int64_t begin, int64_t end, int worker) {
                const ScopedFlushDenormals flush;
                for (int64_t task = begin; task < end; ++task) {
                  RunTask(operands, task / groups_, task % groups_,
                          As<float>(scratch) + worker * WorkerFloats());
                }
              });
    return absl::OkStatus();
  }

 private:
  int64_t WorkerFloats() const {
    // Fewer queries may have larger blocks.
    const int64_t block = std::clamp<int64_t>(RoundUp(queries_, 8), 8, kGradientQueryBlock);
    return PackedFloats(depth_ + width_, keys_) + PackedFloats(keys_, depth_) +
           PackedFloats(block, std::max(depth_, width_)) + (1 + 2 * block) * score_stride_;
  }

  void RunTask(Operands operands, int64_t batch, int64_t group, float* scratch) const {
    const KernelTable& kernels = *context_.kernels;
    float* keys_across = scratch;
    float* values_across = keys_across + PackedFloats(depth_, keys_);
    float* keys_down = values_across + PackedFloats(width_, keys_);
    float* packed = keys_down + PackedFloats(keys_, depth_);
    float* mask_row = packed + PackedFloats(block_, std::max(depth_, width_));
    float* weights = mask_row + score_stride_;
    float* slopes = weights + block_ * score_stride_;
    const Tile k = HeadOf(operands, 1, batch, 0, group);
    PackPanels(kernels, depth_, keys_, Transposed(k), keys_across);
    PackPanels(kernels, keys_, depth_, k, keys_down);
    PackPanels(kernels, width_, keys_, Transposed(HeadOf(operands, 2, batch, 0, group)),
               values_across);

    float* dq = As<float>(operands.back());
    float* all_dk = dq + ElementCount(inputs_[0].shape);
    const int64_t first_key = batch * keys_ * groups_ + group;
    float* dk = all_dk + first_key * depth_;
    float* dv = all_dk + ElementCount(inputs_[1].shape) + first_key * width_;
    for (int64_t key = 0; key < keys_; ++key) {
      std::fill_n(dk + key * groups_ * depth_, depth_, 0.0f);
      std::fill_n(dv + key * groups_ * width_, width_, 0.0f);
    }
    for (int64_t head = group * heads_ / groups_; head < (group + 1) * heads_ / groups_; ++head) {
      for (int64_t query = 0; query < queries_; query += block_) {
        const int64_t count = std::min(block_, queries_ - query);
        const Tile q = HeadOf(operands, 0, batch, query, head);
        const Tile dy = HeadOf(operands, 3, batch, query, head);
        Multiply(q, count, depth_, keys_across, score_stride_, weights, score_stride_);
        Multiply(dy, count, width_, values_across, score_stride_, slopes, score_stride_);
        for (int64_t i = 0; i < count; ++i) {
          const SoftmaxOptions options = SoftmaxAt(operands, batch, head, query + i, mask_row);
          float* row = weights + i * score_stride_;
          float* slope = slopes + i * score_stride_;
          kernels.softmax(row, options, row, keys_);
          kernels.softmax_grad(row, slope, options, slope, keys_);
        }
        Multiply({slopes, score_stride_}, count, keys_, keys_down, depth_,
                 dq + ((batch * queries_ + query) * heads_ + head) * depth_, heads_ * depth_);
        PackPanels(kernels, count, depth_, q, packed);
        Multiply({slopes, 1, score_stride_}, keys_, count, packed, depth_, dk, groups_ * depth_,
                 /*accumulate=*/true);
        PackPanels(kernels, count, width_, dy, packed);
        Multiply({weights, 1, score_stride_}, keys_, count, packed, width_, dv, groups_ * width_,
                 /*accumulate=*/true);
      }
    }
  }

  int64_t block_;
};

}  // namespace

std::unique_ptr<Kernel> MakeAttention(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Attention>(context, call);
}

std::unique_ptr<Kernel> MakeAttentionGrad(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<AttentionGrad>(context, call);
}

}  // namespace thimble
