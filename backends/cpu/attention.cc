// Attention. A task packs one head's keys and values, and then takes a few queries at a time
// through both products, so that the scores stay in the cache and memory grows only with the
// length.
#include <array>

#include "backends/cpu/denormals.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/steps.h"

namespace thimble {
namespace {

// A multiple of every instruction set's tile height.
constexpr int64_t kQueryBlock = 24;
// Splitting a head's queries among tasks repeats the packing, which this many queries repay.
constexpr int64_t kMinQueriesPerTask = 48;
constexpr int64_t kTasksPerThread = 2;

SoftmaxOptions SoftmaxOf(const Attributes& attributes) {
  SoftmaxOptions options = {.scale = static_cast<float>(attributes.GetFloat("scale")),
                            .zero_nans = attributes.GetFlag("zero_nans")};
  if (attributes.Has("hide_at_most"))
    options.hide_at_most = static_cast<float>(attributes.GetFloat("hide_at_most"));
  return options;
}

class Attention final : public Kernel {
 public:
  Attention(const CpuContext& context, const KernelCall& call)
      : context_(context),
        inputs_(call.inputs),
        softmax_(SoftmaxOf(call.attributes)),
        queries_(inputs_[0].shape[1]),
        heads_(inputs_[0].shape[2]),
        depth_(inputs_[0].shape[3]),
        keys_(inputs_[1].shape[1]),
        width_(inputs_[2].shape[3]),
        score_stride_(RoundUp(keys_, kPanelWidth)) {
    const int64_t threads = context.pool->threads();
    const int64_t wanted =
        threads == 1 ? 1 : DivideUp(kTasksPerThread * threads, inputs_[0].shape[0] * heads_);
    splits_ = std::min(wanted, DivideUp(queries_, kMinQueriesPerTask));
  }

  int64_t scratch_bytes() const override {
    return ByteSize(DType::kF32, WorkerFloats() * context_.pool->threads());
  }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    const int64_t work = keys_ * (queries_ / splits_ + depth_ + width_);
    ForRanges(*context_.pool, inputs_[0].shape[0] * heads_ * splits_, work,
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

  const float* At(Operands operands, int input, int64_t i0, int64_t i1, int64_t i2) const {
    const Ints& strides = inputs_[input].strides;
    return As<float>(operands[input]) + i0 * strides[0] + i1 * strides[1] + i2 * strides[2];
  }

  const float* MaskRow(Operands operands, int64_t batch, int64_t head, int64_t query,
                       float* spare) const {
    if (inputs_.size() < 4) return nullptr;
    const float* row = At(operands, 3, batch, head, query);
    if (inputs_[3].shape[3] == keys_) return row;
    std::fill_n(spare, keys_, *row);
    return spare;
  }

  void Multiply(const float* a, int64_t a_stride, int64_t count, int64_t depth, const float* panels,
                int64_t columns, float* out, int64_t out_stride) const {
    static constexpr std::array<int64_t, 1> kOneRun = {0};
    std::array<const float*, kQueryBlock> rows;
    for (int64_t i = 0; i < count; ++i) rows[i] = a + i * a_stride;
    context_.kernels->gemm({.rows = std::span(rows).first(count),
                            .run_offsets = kOneRun,
                            .run_length = depth,
                            .panels = panels,
                            .columns = columns,
                            .out = out,
                            .out_stride = out_stride});
  }

  void RunTask(Operands operands, int64_t task, float* scratch) const {
    const KernelTable& kernels = *context_.kernels;
    const int64_t batch = task / splits_ / heads_;
    const int64_t head = task / splits_ % heads_;
    const int64_t group = head / (heads_ / inputs_[1].shape[2]);
    float* keys = scratch;
    float* values = keys + PackedFloats(depth_, keys_);
    float* mask_row = values + PackedFloats(keys_, width_);
    float* scores = mask_row + score_stride_;
    const Ints& k_strides = inputs_[1].strides;
    const Ints& v_strides = inputs_[2].strides;
    PackPanels(kernels, depth_, keys_,
               {At(operands, 1, batch, 0, group), k_strides[3], k_strides[1]}, keys);
    PackPanels(kernels, keys_, width_,
               {At(operands, 2, batch, 0, group), v_strides[1], v_strides[3]}, values);

    const int64_t end = queries_ * (task % splits_ + 1) / splits_;
    for (int64_t query = queries_ * (task % splits_) / splits_; query < end; query += kQueryBlock) {
      const int64_t count = std::min(kQueryBlock, end - query);
      // The padding of the last panel is computed too, which is quicker than a ragged store.
      Multiply(At(operands, 0, batch, query, head), inputs_[0].strides[1], count, depth_, keys,
               score_stride_, scores, score_stride_);
      for (int64_t i = 0; i < count; ++i) {
        float* row = scores + i * score_stride_;
        SoftmaxOptions options = softmax_;
        options.mask = MaskRow(operands, batch, head, query + i, mask_row);
        kernels.softmax(row, options, row, keys_);
      }
      float* out =
          As<float>(operands.back()) + ((batch * queries_ + query) * heads_ + head) * width_;
      Multiply(scores, score_stride_, count, keys_, values, width_, out, heads_ * width_);
    }
  }

  CpuContext context_;
  std::vector<Operand> inputs_;
  SoftmaxOptions softmax_;
  int64_t queries_, heads_, depth_, keys_, width_;
  int64_t score_stride_;
  int64_t splits_;
};

}  // namespace

std::unique_ptr<Kernel> MakeAttention(const CpuContext& context, const KernelCall& call) {
  return std::make_unique<Attention>(context, call);
}

}  // namespace thimble
