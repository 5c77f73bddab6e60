#include "ir/onnx/training_notes.h"

#include "ir/onnx/random_bits.h"
#include "ir/training.h"

namespace thimble {

const Constant* TrainingNotes::WeightOf(const Graph& graph, ValueId x) const {
  while (Index(x) < graph.value_count()) {
    const Node* node = graph.producer(x);
    if (node == nullptr) break;
    if (const auto found = updated_from_.find(x); found != updated_from_.end()) {
      x = found->second;
    } else if (node->op == Op::kMap &&
               node->attributes.GetProgram("program") ==
                   ScalarProgram::Of(ScalarOp::kCast, graph.type(x).dtype)) {
      x = node->inputs[0];
    } else {
      if (node->op != Op::kConstant) break;
      const Constant& constant = node->attributes.GetConstant("value");
      return constant.is_literal() ? nullptr : &constant;
    }
  }
  return nullptr;
}

ValueId TrainingNotes::UseStatistic(const Graph& graph, ValueId x) {
  const Constant* weight = WeightOf(graph, x);
  if (weight == nullptr) return x;
  statistics_.insert(weight->name());
  const auto updated = updates_.find(weight->name());
  return updated == updates_.end() ? x : updated->second;
}

void TrainingNotes::UpdateStatistic(Builder& b, ValueId x, ValueId next) {
  const Constant* weight = WeightOf(b.graph(), x);
  if (weight == nullptr || !b.ok()) return;
  updated_from_[next] = x;
  updates_[weight->name()] = b.Cast(next, weight->dtype());
}

ValueId TrainingNotes::DrawBits(Builder& b, ValueId like, uint64_t seed) {
  if (!key_) key_ = b.Input(std::string(kRandomKeyInput), {DType::kI64, {2}});
  const ValueId stream = RandomStream(b, *key_, draws_.size(), seed);
  const ValueId bits = RandomBits(b, stream, b.shape(like));
  draws_[bits] = {stream, like};
  return bits;
}

}  // namespace thimble
