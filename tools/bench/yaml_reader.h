// Reads YAML strictly: a mistake names its line and key, and the nearest right spelling.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "yaml-cpp/node/node.h"

namespace thimble {

// A value, with the key under which it stands.
struct YamlField {
  std::string key;
  int line = 1;
  std::shared_ptr<const YAML::Node> node;
};

using YamlFields = std::vector<YamlField>;

// Null if there is no such key.
const YamlField* FindField(const YamlFields& fields, std::string_view key);

// Such as `; did you mean 'repeat'?`, or empty if nothing in `known` is near `word`.
std::string SuggestSpelling(std::string_view word, absl::Span<const std::string_view> known);

// After a mistake, methods go on returning harmless values, and status() keeps the first mistake.
class YamlReader {
 public:
  // `path` stands for the text in messages.
  explicit YamlReader(std::string path) : path_(std::move(path)) {}

  YamlField Parse(const std::string& bytes);
  const absl::Status& status() const { return status_; }
  void Fail(const YamlField& field, std::string_view message);

  // From now on, `${name}` in a scalar reads as `value`.
  void Define(const std::string& name, const std::string& value);

  // The entries of a mapping, with `<<` merged in. An empty value is an empty mapping.
  YamlFields Entries(const YamlField& field) { return Entries(field, 0); }
  // The same, where each key must be one of `known`, and all of `required` must be there.
  YamlFields Record(const YamlField& field, absl::Span<const std::string_view> known,
                    absl::Span<const std::string_view> required = {});
  YamlFields Items(const YamlField& field);

  std::string Text(const YamlField& field);
  // Text of one line, not empty.
  std::string Name(const YamlField& field);
  // A list of names, or a single one.
  std::vector<std::string> Names(const YamlField& field);
  bool Flag(const YamlField& field);
  int64_t Integer(const YamlField& field, int64_t low, int64_t high);
  double Number(const YamlField& field, double low, double high);
  // Such as `90`, `90s`, `500ms`, `2min` or `1h`.
  double Seconds(const YamlField& field);
  // Such as `64MiB`.
  int64_t Bytes(const YamlField& field);

 private:
  YamlFields Entries(const YamlField& field, int depth);
  void Expected(const YamlField& field, std::string_view what);

  std::string path_;
  absl::Status status_;
  std::map<std::string, std::string> variables_;
};

}  // namespace thimble
