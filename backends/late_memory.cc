#include "backends/late_memory.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "ir/footprint.h"
#include "ir/status.h"

namespace thimble {
namespace {

int64_t BlockBytes(const Block& block) {
  return block.storage != nullptr ? block.storage->size() : 0;
}

}  // namespace

std::vector<bool> LateBuffers(const Plan& plan) {
  std::vector<bool> is_late(plan.buffers.size());
  const std::set<std::string> run(plan.signature.run_symbols.begin(),
                                  plan.signature.run_symbols.end());
  for (size_t i = 0; !run.empty() && i < is_late.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    std::set<std::string> symbols = SymbolsOf({buffer.bytes});
    if (buffer.kind == Buffer::Kind::kOutput) {
      symbols.merge(SymbolsOf(plan.signature.outputs[buffer.index].type.shape));
    }
    is_late[i] = std::ranges::any_of(symbols, [&](const auto& name) { return run.contains(name); });
  }
  return is_late;
}

LateMemory::LateMemory(const Program& program, const Device& device)
    : program_(&program),
      device_(&device),
      is_late_(LateBuffers(program.plan)),
      ending_(program.plan.steps.size() + 1),
      held_(is_late_.size()) {
  for (int i = 0; i < std::ssize(is_late_); ++i) {
    if (is_late_[i]) ending_[program.plan.buffers[i].last_step].push_back(i);
  }
  free_.reserve(std::ranges::count(is_late_, true));
}

int64_t LateMemory::bytes() const {
  int64_t total = BlockBytes(scratch_);
  for (const auto* blocks : {&held_, &free_}) {
    for (const Block& block : *blocks) total += BlockBytes(block);
  }
  return total;
}

absl::StatusOr<Block> LateMemory::Take(int64_t bytes, int64_t wanted) {
  // `free_` is sorted by size.
  const auto fit = std::ranges::lower_bound(free_, bytes, {}, BlockBytes);
  if (fit != free_.end()) {
    Block block = std::move(*fit);
    free_.erase(fit);
    return block;
  }
  if (!free_.empty()) free_.pop_back();
  wanted = std::min(RoundUp(wanted, kPageBytes), device_->memory().max_block_bytes);
  return Block::Allocate(*device_, std::max(bytes, wanted), program_->account);
}

void LateMemory::GiveBack(Block& block) {
  Block given = std::exchange(block, {});
  if (given.storage.use_count() != 1) return;
  const auto place = std::ranges::lower_bound(free_, BlockBytes(given), {}, BlockBytes);
  free_.insert(place, std::move(given));
}

absl::Status LateMemory::Reserve(int buffer, int64_t bytes, Queue& queue) {
  Block& held = held_[buffer];
  const int64_t old = BlockBytes(held);
  if (bytes <= old) return absl::OkStatus();
  if (bytes > kMaxElements * int64_t{sizeof(double)}) {
    return absl::ResourceExhaustedError("a tensor has grown too large");
  }
  // What grows within a run doubles. The rest gets a margin, for the sizes of later runs.
  ASSIGN_OR_RETURN(Block block, Take(bytes, std::max(2 * old, bytes + bytes / 8)));
  if (old > 0) {
    RETURN_IF_ERROR(queue.Wait());
    Tensor to = Tensor::In(DType::kU8, {old}, block.storage);
    RETURN_IF_ERROR(Tensor::In(DType::kU8, {old}, held.storage).CopyTo(to));
  }
  GiveBack(held);
  held = std::move(block);
  return absl::OkStatus();
}

absl::StatusOr<Address> LateMemory::Scratch(int64_t bytes) {
  if (bytes > BlockBytes(scratch_)) {
    scratch_ = {};
    ASSIGN_OR_RETURN(scratch_, Block::Allocate(*device_, bytes, program_->account));
  }
  return scratch_.start;
}

void LateMemory::Pass(size_t begin, size_t end) {
  for (size_t step = begin; step < end; ++step) {
    for (const int buffer : ending_[step]) GiveBack(held_[buffer]);
  }
}

void LateMemory::Reset() {
  for (Block& block : held_) GiveBack(block);
}

void LateMemory::Free() {
  Reset();
  free_.clear();
  scratch_ = {};
}

}  // namespace thimble
