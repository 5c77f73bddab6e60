#include "passes/fusion.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/log/check.h"
#include "passes/match.h"

namespace thimble {
namespace {

// Appends `part`, whose inputs are in `registers`, and returns the register of its result. Of two
// operands that commute, the running value comes first, as kernels that look for a bias expect.
int Append(const ScalarProgram& part, std::vector<int> registers, bool is_epilogue,
           ScalarProgram& whole) {
  const auto is_running = [&](int r) { return r >= whole.input_count || (is_epilogue && r == 0); };
  for (ScalarInstruction step : part.code) {
    for (int i = 0; i < Arity(step.op); ++i) step.args[i] = registers[step.args[i]];
    if (Commutes(step.op) && !is_running(step.args[0]) && is_running(step.args[1])) {
      std::swap(step.args[0], step.args[1]);
    }
    registers.push_back(whole.input_count + static_cast<int>(whole.code.size()));
    whole.code.push_back(step);
  }
  return registers.back();
}

ValueId EmitFused(Editor& editor, const FusionGroup& group) {
  std::optional<FusedProgram> fused = JoinPrograms(group);
  CHECK(fused.has_value());
  const Node& first = *group.front();
  if (first.op == Op::kMap) {
    Attributes attributes = {{"program", fused->program}};
    const auto is_deferred = [](const Node* map) { return map->attributes.GetFlag("deferred"); };
    if (std::ranges::any_of(group, is_deferred)) attributes.Set("deferred", int64_t{1});
    return editor.Emit(Op::kMap, fused->operands, attributes);
  }
  std::vector<ValueId> inputs = first.inputs;
  inputs.resize(inputs.size() - EpilogueOperandCount(first.attributes));
  inputs.insert(inputs.end(), fused->operands.begin(), fused->operands.end());
  Attributes attributes = first.attributes;
  attributes.Set("epilogue", fused->program);
  return editor.Emit(first.op, inputs, attributes);
}

}  // namespace

bool CanJoin(const Editor& editor, const Node& map, const Node& host) {
  return map.op == Op::kMap && map.role == host.role && !editor.IsPinned(map) &&
         !editor.IsPinned(host) && !editor.IsConstant(map.output()) &&
         !editor.IsConstant(host.output()) &&
         editor.shape(map.output()) == editor.shape(host.output());
}

std::optional<FusedProgram> JoinPrograms(absl::Span<const Node* const> group) {
  const bool is_epilogue = group.front()->op != Op::kMap;
  absl::flat_hash_map<ValueId, int> registers;
  FusedProgram fused;
  fused.program.input_count = is_epilogue ? 1 : 0;
  for (const Node* node : group) {
    // A map's register is set below, once the number of inputs is known.
    registers[node->output()] = 0;
    for (const ValueId x : ProgramInputs(*node)) {
      if (!registers.try_emplace(x, fused.program.input_count).second) continue;
      fused.operands.push_back(x);
      ++fused.program.input_count;
    }
  }
  for (const Node* node : group) {
    const ScalarProgram* part = ProgramOf(*node);
    if (part == nullptr) continue;
    std::vector<int> inputs;
    for (const ValueId x : ProgramInputs(*node)) inputs.push_back(registers[x]);
    registers[node->output()] = Append(*part, std::move(inputs), is_epilogue, fused.program);
  }
  if (fused.program.input_count > kMaxScalarInputs ||
      fused.program.code.size() > kMaxScalarInstructions) {
    return std::nullopt;
  }
  return fused;
}

absl::StatusOr<bool> FuseGroups(Editor& editor, absl::Span<const FusionGroup> groups) {
  absl::flat_hash_map<const Node*, const FusionGroup*> by_last;
  for (const FusionGroup& group : groups) by_last[group.back()] = &group;
  const auto fuse = [&](Editor&, const Node& node) {
    const auto found = by_last.find(&node);
    return found != by_last.end() ? EmitFused(editor, *found->second) : kNoValue;
  };
  return editor.Run({fuse});
}

}  // namespace thimble
