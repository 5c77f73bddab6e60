// The bytes in use at each step, under additions to ranges of steps.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/shape.h"

namespace thimble {

// The steps from `begin` until before `end`.
struct StepRange {
  int begin = 0;
  int end = 0;

  bool empty() const { return end <= begin; }
};

// Each call takes logarithmic time.
class Load {
 public:
  explicit Load(const Ints& bytes);

  void Add(StepRange steps, int64_t bytes);
  // Far below zero for no steps.
  int64_t Max(StepRange steps) const;
  int64_t At(int step) const { return Max({step, step + 1}); }

 private:
  void Add(size_t node, StepRange span, StepRange steps, int64_t bytes);
  int64_t Max(size_t node, StepRange span, StepRange steps) const;

  int leaves_;
  // A binary tree whose root is entry 1. What was added to a whole subtree stays at its root, and
  // is part of that root's maximum.
  Ints added_;
  Ints max_;
};

}  // namespace thimble
