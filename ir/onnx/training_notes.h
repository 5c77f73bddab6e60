// What the lowerings of BatchNormalization and Dropout share with an import for training.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "ir/builder.h"

namespace thimble {

class TrainingNotes {
 public:
  // RandomBits(stream) in the shape of `like`.
  struct Draw {
    ValueId stream;
    ValueId like;
  };

  explicit TrainingNotes(bool for_evaluation) : for_evaluation_(for_evaluation) {}

  bool for_evaluation() const { return for_evaluation_; }

  // Records that `x` is a running mean or variance. Gives its latest value, which is another if an
  // earlier node has updated the same weight, as when one module is called twice.
  ValueId UseStatistic(const Graph& graph, ValueId x);
  // Makes `next` the latest value of `x`, which UseStatistic has given.
  void UpdateStatistic(Builder& b, ValueId x, ValueId next);
  // Records a reduction that is meant to span the examples of a batch.
  void SpanBatch(ValueId reduction) { spanning_.insert(reduction); }
  // Fresh u32 numbers in the shape of `like`. The first call adds kRandomKeyInput to the graph.
  ValueId DrawBits(Builder& b, ValueId like, uint64_t seed);

  const std::set<std::string>& statistics() const { return statistics_; }
  const std::map<std::string, ValueId>& updates() const { return updates_; }
  const std::set<ValueId>& spanning() const { return spanning_; }
  const std::map<ValueId, Draw>& draws() const { return draws_; }

 private:
  // The weight that `x` is, or is a cast or an update of. Null if there is none.
  const Constant* WeightOf(const Graph& graph, ValueId x) const;

  bool for_evaluation_;
  std::set<std::string> statistics_;
  std::map<std::string, ValueId> updates_;
  std::map<ValueId, ValueId> updated_from_;
  std::set<ValueId> spanning_;
  std::map<ValueId, Draw> draws_;
  std::optional<ValueId> key_;
};

}  // namespace thimble
