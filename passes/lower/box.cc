#include "passes/lower/box.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "ir/eval/evaluator.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Copying a gap of this size takes about as long as one more system call, and a disk reads the
// whole page anyway.
constexpr int64_t kMaxGapBytes = 4096;

// Visits the byte offsets of the runs of a box, which rise.
class Runs {
 public:
  Runs(const Constant& constant, const Box& box)
      : sizes_(box.sizes),
        strides_(DenseStrides(constant.shape())),
        bytes_(ByteSize(constant.dtype())) {
    for (size_t i = 0; i < sizes_.size(); ++i) {
      strides_[i] *= bytes_;
      offset_ += box.starts[i] * strides_[i];
    }
    for (; !sizes_.empty() && strides_[sizes_.size() - 1] == bytes_; sizes_.pop_back()) {
      bytes_ *= sizes_.back();
    }
    index_.resize(sizes_.size());
  }

  int64_t bytes() const { return bytes_; }
  int64_t offset() const { return offset_; }
  bool done() const { return done_; }

  void Next() {
    for (size_t i = sizes_.size(); i-- > 0;) {
      offset_ += strides_[i];
      if (++index_[i] < sizes_[i]) return;
      offset_ -= sizes_[i] * strides_[i];
      index_[i] = 0;
    }
    done_ = true;
  }

 private:
  Ints sizes_, strides_, index_;
  int64_t bytes_, offset_ = 0;
  bool done_ = false;
};

absl::Status ReadRuns(const Constant& constant, const Box& box, std::byte* to) {
  std::vector<std::byte> window;
  // `ahead` finds where a read ends, and `runs` follows it to copy.
  Runs runs(constant, box);
  Runs ahead = runs;
  const int64_t bytes = runs.bytes();
  while (!runs.done()) {
    const int64_t begin = ahead.offset();
    int64_t end = 0;
    do {
      end = ahead.offset() + bytes;
      ahead.Next();
    } while (!ahead.done() && ahead.offset() - end <= kMaxGapBytes &&
             ahead.offset() + bytes - begin <= kReadWindowBytes);

    const bool is_direct = end - begin == bytes;
    if (!is_direct) window.resize(kReadWindowBytes);
    RETURN_IF_ERROR(
        constant.ReadElements(begin, absl::MakeSpan(is_direct ? to : window.data(), end - begin)));
    for (; !runs.done() && runs.offset() < end; runs.Next(), to += bytes) {
      if (!is_direct) std::memcpy(to, window.data() + (runs.offset() - begin), bytes);
    }
  }
  return absl::OkStatus();
}

}  // namespace

Box Hull(const Box& a, const Box& b) {
  Box hull = a;
  for (size_t i = 0; i < a.sizes.size(); ++i) {
    hull.starts[i] = std::min(a.starts[i], b.starts[i]);
    hull.sizes[i] = std::max(a.end(i), b.end(i)) - hull.starts[i];
  }
  return hull;
}

absl::StatusOr<Tensor> Crop(const Tensor& x, const Box& held, const Box& wanted) {
  if (held == wanted) return x;
  Shape starts;
  for (int i = 0; i < x.rank(); ++i) starts.emplace_back(wanted.starts[i] - held.starts[i]);
  return EvaluateOp(
      Op::kSlice,
      {{"starts", starts}, {"sizes", ToShape(wanted.sizes)}, {"steps", Ints(x.rank(), 1)}}, {x});
}

absl::StatusOr<Tensor> ReadBox(const Constant& constant, const Box& box) {
  if (constant.source() == nullptr) {
    ASSIGN_OR_RETURN(const Tensor whole, constant.Load());
    return Crop(whole, Box::Whole(whole.shape()), box);
  }
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(constant.dtype(), box.sizes));
  RETURN_IF_ERROR(WithContext(ReadRuns(constant, box, result.data()),
                              absl::StrCat("weight '", constant.name(), "'")));
  return result;
}

}  // namespace thimble
