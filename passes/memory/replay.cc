#include "passes/memory/replay.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Stands for the bytes of a buffer: a hash of all that went into them.
using Content = size_t;
// What each output and input holds in the end.
using Results = std::map<std::pair<Buffer::Kind, int>, Content>;

bool IsGiven(const Buffer& buffer) {
  return buffer.kind == Buffer::Kind::kInput || buffer.kind == Buffer::Kind::kWeight;
}

int64_t SizeOf(const Plan& plan, const Buffer& buffer) {
  return buffer.bytes.Substitute(plan.bounds).value();
}

class Player {
 public:
  explicit Player(const Plan& plan) : plan_(plan), contents_(plan.buffers.size()) {
    for (size_t i = 0; i < contents_.size(); ++i) {
      const Buffer& buffer = plan.buffers[i];
      if (IsGiven(buffer)) contents_[i] = absl::HashOf(buffer.kind, buffer.index);
    }
  }

  absl::StatusOr<Results> Run() && {
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      RETURN_IF_ERROR(WithContext(Play(i), absl::StrCat("step ", i, ", ", plan_.steps[i].kernel)));
    }
    if (!arriving_.empty()) return Invalid("something is still under way at the end");
    Results results;
    for (int i = 0; i < std::ssize(contents_); ++i) {
      const Buffer& buffer = plan_.buffers[i];
      if (buffer.kind == Buffer::Kind::kInput || buffer.kind == Buffer::Kind::kOutput) {
        ASSIGN_OR_RETURN((results[{buffer.kind, buffer.index}]), Read(i));
      }
    }
    return results;
  }

 private:
  Slot SlotAt(size_t index) const { return plan_.budget ? plan_.budget->slots[index] : Slot(); }

  absl::StatusOr<Content> Read(int buffer) const {
    if (SizeOf(plan_, plan_.buffers[buffer]) == 0) return 0;
    if (arriving_.contains(buffer)) return Invalid("buffer ", buffer, " has not arrived");
    if (!contents_[buffer]) return Invalid("buffer ", buffer, " holds nothing");
    return *contents_[buffer];
  }

  // Writes into a slot, which ruins every other buffer that shares a byte with it.
  absl::Status Claim(int index) {
    if (arriving_.contains(index) || leaving_.contains(index)) {
      return Invalid("it writes to buffer ", index, " during a transfer");
    }
    const Slot slot = SlotAt(index);
    if (slot.bytes == 0) return absl::OkStatus();
    for (auto other = in_arena_.begin(); other != in_arena_.end();) {
      const Slot theirs = SlotAt(*other);
      if (*other == index || theirs.offset >= slot.offset + slot.bytes ||
          slot.offset >= theirs.offset + theirs.bytes) {
        ++other;
        continue;
      }
      if (arriving_.contains(*other) || leaving_.contains(*other)) {
        return Invalid("it overwrites buffer ", *other, " during a transfer");
      }
      if (*other < std::ssize(contents_)) contents_[*other].reset();
      other = in_arena_.erase(other);
    }
    in_arena_.insert(index);
    return absl::OkStatus();
  }

  absl::Status Play(size_t index) {
    const Step& step = plan_.steps[index];
    const int to = step.outputs[0].buffer;
    if (step.kernel == kWaitKernel) {
      const auto found = arriving_.find(to);
      if (found == arriving_.end() || found->second != step.inputs[0].buffer) {
        return Invalid("it waits for nothing");
      }
      leaving_.erase(leaving_.find(found->second));
      arriving_.erase(found);
      return absl::OkStatus();
    }
    if (plan_.buffers[to].kind == Buffer::Kind::kWeight) return Invalid("it writes to a weight");
    RETURN_IF_ERROR(Claim(to));
    const auto scratch = static_cast<int>(contents_.size() + index);
    RETURN_IF_ERROR(Claim(scratch));
    if (SlotAt(to).bytes > 0 && !in_arena_.contains(to))
      return Invalid("its scratch is its result");
    if (step.kernel == kTransferKernel) {
      const int from = step.inputs[0].buffer;
      if (plan_.buffers[from].is_slow == plan_.buffers[to].is_slow) {
        return Invalid("it stays in one tier");
      }
      ASSIGN_OR_RETURN(contents_[to], Read(from));
    } else {
      ASSIGN_OR_RETURN(contents_[to], Compute(step));
    }
    if (step.kernel == kTransferKernel || step.kernel == kAllReduceKernel) {
      arriving_[to] = step.inputs[0].buffer;
      leaving_.insert(step.inputs[0].buffer);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Content> Compute(const Step& step) const {
    const View& result = step.outputs[0];
    if (plan_.buffers[result.buffer].is_slow) return Invalid("its result is slow");
    const bool by_rows = step.kernel == kGatherRowsKernel;
    // A step may write only a part of its buffer, so what was there counts too.
    Content content = absl::HashOf(by_rows ? Name(Op::kGather) : std::string_view(step.kernel),
                                   Describe(step.origins), result.offset, contents_[result.buffer]);
    for (const View& view : step.inputs) {
      if (plan_.buffers[view.buffer].is_slow != (by_rows && &view == step.inputs.data())) {
        return Invalid("an operand is in the wrong tier");
      }
      ASSIGN_OR_RETURN(const Content operand, Read(view.buffer));
      content = absl::HashOf(content, operand, view.offset);
    }
    return content;
  }

  const Plan& plan_;
  std::vector<std::optional<Content>> contents_;
  std::set<int> in_arena_;       // The slots whose bytes are intact.
  std::map<int, int> arriving_;  // Each from where.
  std::multiset<int> leaving_;
};

absl::Status CheckSizes(const Plan& plan, int64_t bytes) {
  if (!plan.budget || plan.budget->slots.size() != plan.buffers.size() + plan.steps.size()) {
    return Invalid("expected a slot for each buffer and step");
  }
  for (const Slot& slot : plan.budget->slots) {
    if (slot.offset < 0 || slot.offset % 64 != 0 ||
        slot.offset + slot.bytes > plan.budget->arena_bytes) {
      return Invalid("a slot is misplaced");
    }
  }
  int64_t taken = plan.budget->arena_bytes;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.is_slow) continue;
    if (!IsGiven(buffer)) {
      if (plan.budget->slots[i].bytes < SizeOf(plan, buffer)) return Invalid("a slot is too small");
    } else if (buffer.kind == Buffer::Kind::kWeight ||
               std::ranges::count(plan.signature.state, buffer.index, &StateLink::input) > 0) {
      taken += SizeOf(plan, buffer);
    }
  }
  return taken <= bytes ? absl::OkStatus() : Invalid("it takes ", taken, " bytes of ", bytes);
}

}  // namespace

absl::Status Replay(const Plan& plan, const Plan& original, int64_t bytes) {
  RETURN_IF_ERROR(CheckSizes(plan, bytes));
  ASSIGN_OR_RETURN(const Results expected, WithContext(Player(original).Run(), "the original"));
  ASSIGN_OR_RETURN(const Results actual, Player(plan).Run());
  return actual == expected ? absl::OkStatus() : Invalid("the results differ");
}

}  // namespace thimble
