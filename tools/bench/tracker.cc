#include "tools/bench/tracker.h"

#include <cstdio>
#include <filesystem>
#include <map>
#include <set>

#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/status.h"
#include "tools/bench/digest.h"
#include "tools/bench/workspace.h"
#include "tools/bench/yaml_reader.h"
#include "yaml-cpp/yaml.h"

namespace thimble {
namespace {

// Each entry carries it. One that has none is of the first.
constexpr int kTrackerSchema = 1;

struct Entry {
  TrackedBuild build;
  // The fingerprints under which each test is done: machines can share a workspace.
  std::map<std::string, std::set<std::string>> tests;
};

using Entries = std::map<std::string, Entry>;

std::string KeyOf(const TrackedBuild& build) {
  return DigestOfParts({build.framework, build.channel, build.build_type, build.version});
}

absl::StatusOr<Entries> Parse(const std::string& path, const std::string& text) {
  constexpr std::string_view kKeys[] = {"schema",     "framework", "channel",
                                        "build_type", "version",   "tests"};
  YamlReader yaml(path);
  Entries entries;
  for (const YamlField& item : yaml.Entries(yaml.Parse(text))) {
    const YamlFields fields = yaml.Entries(item);
    if (const YamlField* schema = FindField(fields, "schema");
        schema != nullptr && yaml.Integer(*schema, 1, 1 << 30) > kTrackerSchema) {
      return Unsupported(path, ": is from a later release; this one reads schema ", kTrackerSchema);
    }
    Entry& entry = entries[item.key];
    for (const YamlField& field : yaml.Record(item, kKeys, absl::MakeConstSpan(kKeys).subspan(1))) {
      if (field.key == "framework") entry.build.framework = yaml.Text(field);
      if (field.key == "channel") entry.build.channel = yaml.Text(field);
      if (field.key == "build_type") entry.build.build_type = yaml.Text(field);
      if (field.key == "version") entry.build.version = yaml.Text(field);
      if (field.key != "tests") continue;
      for (const YamlField& test : yaml.Entries(field)) {
        for (const YamlField& done : yaml.Items(test))
          entry.tests[test.key].insert(yaml.Text(done));
      }
    }
  }
  RETURN_IF_ERROR(yaml.status());
  return entries;
}

std::string Print(const Entries& entries) {
  YAML::Emitter out;
  // In quotes, so that no reader takes a hash or a version for a number.
  const auto text = [&](const std::string& value) -> YAML::Emitter& {
    return out << YAML::DoubleQuoted << value;
  };
  out << YAML::BeginMap;
  for (const auto& [key, entry] : entries) {
    text(key) << YAML::BeginMap << "schema" << kTrackerSchema << "framework";
    text(entry.build.framework) << "channel";
    text(entry.build.channel) << "build_type";
    text(entry.build.build_type) << "version";
    text(entry.build.version) << "tests" << YAML::BeginMap;
    for (const auto& [name, fingerprints] : entry.tests) {
      if (fingerprints.empty()) continue;
      text(name) << YAML::Flow << YAML::BeginSeq;
      for (const std::string& fingerprint : fingerprints) text(fingerprint);
      out << YAML::EndSeq;
    }
    out << YAML::EndMap << YAML::EndMap;
  }
  out << YAML::EndMap;
  return absl::StrCat(out.c_str(), "\n");
}

// The caller holds the lock.
absl::StatusOr<Entries> Load(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::exists(path, error)) return Entries();
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<Entries> entries = Parse(path, text);
  if (entries.ok() || absl::IsUnimplemented(entries.status())) return entries;

  std::string aside = path + ".damaged";
  for (int copy = 2; std::filesystem::exists(aside, error); ++copy) {
    aside = absl::StrCat(path, ".damaged-", copy);
  }
  if (std::rename(path.c_str(), aside.c_str()) != 0) return absl::ErrnoToStatus(errno, aside);
  BenchNote(absl::StrCat("warning: the tracker is damaged, and is set aside as ", aside, " (",
                         entries.status().message(), ")"));
  return Entries();
}

// The tracker itself cannot carry the lock, since it is replaced.
absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::string& path) {
  return FileLock::Acquire(std::filesystem::path(path).replace_filename(".tracker.lock"));
}

}  // namespace

absl::StatusOr<bool> IsTestDone(const std::string& path, const TrackedTest& test) {
  ASSIGN_OR_RETURN(const auto lock, Lock(path));
  ASSIGN_OR_RETURN(Entries entries, Load(path));
  return entries[KeyOf(test.build)].tests[test.name].contains(test.fingerprint);
}

absl::Status SetTestDone(const std::string& path, const TrackedTest& test, bool done) {
  ASSIGN_OR_RETURN(const auto lock, Lock(path));
  ASSIGN_OR_RETURN(Entries entries, Load(path));
  Entry& entry = entries[KeyOf(test.build)];
  entry.build = test.build;
  std::set<std::string>& fingerprints = entry.tests[test.name];
  const bool changed = done ? fingerprints.insert(test.fingerprint).second
                            : fingerprints.erase(test.fingerprint) > 0;
  return changed ? WriteFile(path, Print(entries)) : absl::OkStatus();
}

}  // namespace thimble
