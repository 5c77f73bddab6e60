#include "passes/memory/recompute.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "passes/lower/buffers.h"

namespace thimble {
namespace {

struct Candidate {
  int object;
  StepRange gap;
  std::vector<int> writers;  // Several for a concatenation, or for work in place.
  std::vector<int> sources;  // The other objects that they read.
  double seconds = 0;
};

// Whether step `then` would find in `object` what step `first` did, at no cost in memory.
bool IsStillThere(const Buffer& buffer, const Object& object, int first, int then) {
  if (buffer.kind == Buffer::Kind::kTemporary && object.uses.back().step < then) return false;
  auto use = std::ranges::upper_bound(object.uses, first, {}, &Use::step);
  for (; use != object.uses.end() && use->step < then; ++use) {
    if (use->writes) return false;
  }
  return true;
}

std::optional<Candidate> CandidateFor(const Plan& plan, const Timeline& timeline, int index) {
  const Object& object = timeline.objects[index];
  if (object.kind != Object::Kind::kTemporary || object.bytes == 0) return std::nullopt;
  Candidate candidate = {index};
  for (size_t i = 1; i < object.uses.size(); ++i) {
    const StepRange gap = {object.uses[i - 1].step + 1, object.uses[i].step};
    if (!object.uses[i].ends_flight && timeline.Seconds(gap) > timeline.Seconds(candidate.gap)) {
      candidate.gap = gap;
    }
  }
  if (candidate.gap.empty()) return std::nullopt;
  for (const Use& use : object.uses) {
    if (use.step >= candidate.gap.begin || !use.writes) continue;
    if (use.ends_flight) return std::nullopt;
    candidate.writers.push_back(use.step);
    candidate.seconds += timeline.Seconds({use.step, use.step + 1});
    for (const View& view : plan.steps[use.step].inputs) {
      if (view.buffer == index) continue;
      if (!IsStillThere(plan.buffers[view.buffer], timeline.objects[view.buffer], use.step,
                        candidate.gap.end)) {
        return std::nullopt;
      }
      candidate.sources.push_back(view.buffer);
    }
  }
  return candidate;
}

// By the step that each comes before.
std::multimap<int, Candidate> Choose(const Plan& plan, const Timeline& timeline,
                                     const Machine& machine, int64_t capacity, double worth) {
  Load load(timeline.scratch);
  std::vector<Candidate> candidates;
  for (int i = 0; i < std::ssize(timeline.objects); ++i) {
    const Object& object = timeline.objects[i];
    if (object.kind != Object::Kind::kTemporary && object.kind != Object::Kind::kOutput) continue;
    load.Add(timeline.Lifetime(object), object.bytes);
    std::optional<Candidate> candidate = CandidateFor(plan, timeline, i);
    const double swap = machine.WriteSeconds(object.bytes) + machine.ReadSeconds(object.bytes);
    if (candidate && candidate->seconds < worth * swap) candidates.push_back(*std::move(candidate));
  }
  std::ranges::stable_sort(candidates, {}, [&](const Candidate& candidate) {
    return candidate.seconds / static_cast<double>(timeline.objects[candidate.object].bytes);
  });

  std::multimap<int, Candidate> chosen;
  std::vector<bool> is_dropped(timeline.objects.size());
  std::vector<bool> is_source(timeline.objects.size());
  for (Candidate& candidate : candidates) {
    if (load.Max(candidate.gap) <= capacity || is_source[candidate.object] ||
        std::ranges::any_of(candidate.sources, [&](int source) { return is_dropped[source]; })) {
      continue;
    }
    load.Add(candidate.gap, -timeline.objects[candidate.object].bytes);
    is_dropped[candidate.object] = true;
    for (const int source : candidate.sources) is_source[source] = true;
    const int before = candidate.gap.end;
    chosen.emplace(before, std::move(candidate));
  }
  return chosen;
}

}  // namespace

std::optional<SizedPlan> Recompute(const SizedPlan& source, const Timeline& timeline,
                                   const Machine& machine, int64_t capacity, double worth) {
  const auto chosen = Choose(source.plan, timeline, machine, capacity, worth);
  if (chosen.empty()) return std::nullopt;
  SizedPlan result = {source.plan, {}};
  Plan& plan = result.plan;
  plan.steps.clear();
  std::vector<int> renamed(plan.buffers.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  const auto append = [&](int index) {
    Step& step = plan.steps.emplace_back(source.plan.steps[index]);
    for (auto* views : {&step.inputs, &step.outputs}) {
      for (View& view : *views) view.buffer = renamed[view.buffer];
    }
    result.scratch.push_back(source.scratch[index]);
  };
  for (int i = 0; i < timeline.step_count(); ++i) {
    for (auto [at, end] = chosen.equal_range(i); at != end; ++at) {
      renamed[at->second.object] = static_cast<int>(plan.buffers.size());
      plan.buffers.push_back(source.plan.buffers[at->second.object]);
      for (const int writer : at->second.writers) append(writer);
    }
    append(i);
  }
  SetLifetimes(plan);
  return result;
}

}  // namespace thimble
