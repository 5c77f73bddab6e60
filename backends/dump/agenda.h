// What a dump saves of a plan, worked out before it runs.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/dump/kernel_filter.h"
#include "backends/dump/records.h"
#include "ir/plan.h"

namespace thimble {

struct DumpAgenda {
  struct Entry {
    bool has_inputs = false;
    bool has_outputs = false;
    // If the step's result has no ONNX name: the ONNX tensor that its buffer holds after the step.
    // That is the result under another shape, or a whole of which the step writes the last part.
    std::optional<View> completed;
  };
  struct Input {
    DumpedTensor::Kind kind;
    int index;
    View view;
  };

  std::vector<int> homes;    // What HomeBuffers gives.
  std::vector<Entry> steps;  // One for each of the plan's.
  // All of the graph's if every kernel is dumped, and otherwise those that the chosen ones read.
  std::vector<Input> inputs;
};

DumpAgenda MakeAgenda(const Plan& plan, KernelFilter& filter);

// A short piece of a file's name that recalls `name`: ASCII letters, digits, `_` and `-`.
std::string FileNamePart(std::string_view name);

}  // namespace thimble
