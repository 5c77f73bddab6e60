#include "passes/memory/recompute.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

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
bool IsStillThere(const Object& object, int first, int then) {
  if (object.kind == Object::Kind::kTemporary && object.uses.back().step < then) return false;
  auto use = std::ranges::upper_bound(object.uses, first, {}, &Use::step);
  for (; use != object.uses.end() && use->step < then; ++use) {
    if (use->writes) return false;
  }
  return true;
}

std::optional<Candidate> CandidateFor(const Timeline& timeline, int index) {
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
    const Work& writer = timeline.work[use.step];
    for (const int source : absl::MakeConstSpan(writer.objects).first(writer.inputs)) {
      if (source == index) continue;
      if (!IsStillThere(timeline.objects[source], use.step, candidate.gap.end)) return std::nullopt;
      candidate.sources.push_back(source);
    }
  }
  return candidate;
}

// By the step that each comes before.
std::multimap<int, Candidate> ChooseRepeats(const Timeline& timeline, const Machine& machine,
                                            int64_t capacity, double worth) {
  Load load(timeline.Scratch());
  std::vector<Candidate> candidates;
  for (int i = 0; i < std::ssize(timeline.objects); ++i) {
    const Object& object = timeline.objects[i];
    if (object.kind != Object::Kind::kTemporary && object.kind != Object::Kind::kOutput) continue;
    load.Add(timeline.Lifetime(object), object.bytes);
    std::optional<Candidate> candidate = CandidateFor(timeline, i);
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

std::optional<Timeline> Recompute(const Timeline& timeline, const Machine& machine,
                                  int64_t capacity, double worth) {
  const auto chosen = ChooseRepeats(timeline, machine, capacity, worth);
  if (chosen.empty()) return std::nullopt;
  Timeline result = timeline;
  result.work.clear();
  std::vector<int> renamed(timeline.objects.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  const auto append = [&](int index) {
    for (int& object : result.work.emplace_back(timeline.work[index]).objects) {
      object = renamed[object];
    }
  };
  for (int i = 0; i < timeline.step_count(); ++i) {
    for (auto [at, end] = chosen.equal_range(i); at != end; ++at) {
      renamed[at->second.object] = static_cast<int>(result.objects.size());
      result.objects.push_back(timeline.objects[at->second.object]);
      for (const int writer : at->second.writers) append(writer);
    }
    append(i);
  }
  result.Update();
  return result;
}

}  // namespace thimble
