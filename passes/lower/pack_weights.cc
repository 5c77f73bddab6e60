#include "passes/lower/pack_weights.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <vector>

#include "ir/rounding.h"
#include "ir/status.h"
#include "passes/lower/recipe.h"

namespace thimble {
namespace {

constexpr int64_t kAlignment = 64;
// Reads are long, and the allocator still reuses one piece's pages for the next.
constexpr int64_t kFastestBytes = 32 << 20;
// Starting a thread pays for this much. With more threads than these, the pieces would be too
// small.
constexpr int64_t kBytesPerThread = 1 << 20;
constexpr int kMaxPackingThreads = kFastestBytes / kDefaultPackingBytes;

// One weight, as the boxes whose packed bytes follow each other.
class Pieces {
 public:
  Pieces(const Plan& plan, const PlanWeight& weight, const Target& target, int64_t limit_bytes)
      : target_(target),
        dtype_(plan.recipes.type(weight.value).dtype),
        limit_(std::max<int64_t>(limit_bytes, 1)),
        recipe_(plan.recipes, weight.value) {
    const Ints shape = Evaluate(plan.recipes.shape(weight.value), {});
    if (weight.packing.format.empty()) {
      for (int axis = 0; axis < std::ssize(shape); ++axis) cuts_.cuts.push_back({axis});
    } else {
      cuts_ = target.CutsOf(weight.packing, shape);
    }
    Divide(Box::Whole(shape), 0);
  }

  int64_t peak_bytes() const { return peak_ + recipe_.kept_bytes() + kReadWindowBytes; }

  // Packs straight into `destination` if there is one, and the piece's place is aligned.
  absl::Status Pack(PieceSink sink, std::byte* destination = nullptr) {
    int64_t offset = 0;
    for (const Box& box : boxes_) {
      ASSIGN_OR_RETURN(const Tensor value, recipe_.Compute(box));
      const int64_t size = PackedSize(box);
      if (cuts_.packing.format.empty()) {
        RETURN_IF_ERROR(sink(offset, absl::MakeSpan(value.data(), size)));
      } else if (destination != nullptr && offset % kAlignment == 0) {
        target_.Pack(cuts_.packing, value, destination + offset);
      } else {
        ASSIGN_OR_RETURN(Tensor room, Tensor::Zeros(DType::kU8, {size + kAlignment}));
        std::byte* packed = room.data() + -reinterpret_cast<uintptr_t>(room.data()) % kAlignment;
        target_.Pack(cuts_.packing, value, packed);
        RETURN_IF_ERROR(sink(offset, absl::MakeSpan(packed, size)));
      }
      offset += size;
    }
    return absl::OkStatus();
  }

 private:
  int64_t PlainSize(const Box& box) const { return ByteSize(dtype_, ElementCount(box.sizes)); }
  int64_t PackedSize(const Box& box) const {
    if (cuts_.packing.format.empty()) return PlainSize(box);
    return target_.PackedSize(cuts_.packing, dtype_, box.sizes);
  }

  int64_t Cost(const Box& box) const {
    if (cuts_.packing.format.empty()) return recipe_.PeakBytes(box);
    return std::max(recipe_.PeakBytes(box), PlainSize(box) + PackedSize(box) + kAlignment);
  }

  void Divide(const Box& box, size_t level) {
    const int64_t cost = Cost(box);
    const auto& cuts = cuts_.cuts;
    while (level < cuts.size() && box.sizes[cuts[level].axis] <= cuts[level].step) ++level;
    if (cost > limit_ && level < cuts.size()) {
      const auto [axis, step] = cuts[level];
      const int64_t steps = DivideUp(box.sizes[axis], step);
      const int64_t fitting = std::max<int64_t>(steps / DivideUp(cost, limit_), 1);
      const int64_t size = DivideUp(steps, DivideUp(steps, fitting)) * step;
      const auto part = [&](int64_t start) {
        Box piece = box;
        piece.starts[cuts[level].axis] = start;
        piece.sizes[cuts[level].axis] = std::min(size, box.end(cuts[level].axis) - start);
        return piece;
      };
      // Where each part needs nearly all that the whole does, cutting would only repeat the work.
      const Box last = part(box.starts[axis] + (box.sizes[axis] - 1) / size * size);
      if (std::min(Cost(part(box.starts[axis])), Cost(last)) <= cost - cost / 4) {
        for (int64_t start = box.starts[axis]; start < box.end(axis); start += size) {
          Divide(part(start), level);
        }
        return;
      }
    }
    peak_ = std::max(peak_, cost);
    boxes_.push_back(box);
  }

  const Target& target_;
  DType dtype_;
  int64_t limit_;
  Recipe recipe_;
  PackingCuts cuts_;
  std::vector<Box> boxes_;
  int64_t peak_ = 0;
};

absl::Status PackInPlace(const Plan& plan, const PlanWeight& weight, const Target& target,
                         int64_t limit_bytes, std::byte* destination) {
  if (weight.bytes == 0) return absl::OkStatus();
  const auto store = [&](int64_t offset, absl::Span<const std::byte> bytes) {
    std::ranges::copy(bytes, destination + offset);
    return absl::OkStatus();
  };
  return Pieces(plan, weight, target, limit_bytes).Pack(store, destination);
}

}  // namespace

absl::Status PackWeightInPieces(const Plan& plan, const PlanWeight& weight, const Target& target,
                                int64_t limit_bytes, PieceSink sink) {
  if (weight.bytes == 0) return absl::OkStatus();
  return Pieces(plan, weight, target, limit_bytes).Pack(sink);
}

int64_t PackingBytes(const Plan& plan, const PlanWeight& weight, const Target& target,
                     int64_t limit_bytes) {
  return weight.bytes == 0 ? 0 : Pieces(plan, weight, target, limit_bytes).peak_bytes();
}

absl::Status PackWeight(const Plan& plan, const PlanWeight& weight, const Target& target,
                        std::byte* destination) {
  return PackInPlace(plan, weight, target, kFastestBytes, destination);
}

absl::Status PackWeights(const Plan& plan, const Target& target, std::byte* destination,
                         int threads) {
  const int64_t workers = std::clamp<int64_t>(plan.weight_bytes / kBytesPerThread, 1,
                                              std::min(threads, kMaxPackingThreads));
  // The largest go first, so that the threads end together and their pieces are small by then.
  std::vector<const PlanWeight*> order;
  order.reserve(plan.weights.size());
  for (const PlanWeight& weight : plan.weights) order.push_back(&weight);
  std::ranges::stable_sort(order, std::greater(), &PlanWeight::bytes);
  std::vector<absl::Status> results(order.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < order.size(); i = next++) {
      results[i] = PackInPlace(plan, *order[i], target, kFastestBytes / workers,
                               destination + order[i]->offset);
      if (!results[i].ok()) next = order.size();
    }
  };
  std::vector<std::future<void>> others;
  for (int64_t i = 1; i < workers; ++i) others.push_back(std::async(work));
  work();
  for (std::future<void>& other : others) other.get();
  for (const absl::Status& result : results) RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

}  // namespace thimble
