#include "tools/bench/yaml_reader.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "ir/io/byte_count.h"
#include "ir/status.h"
#include "yaml-cpp/yaml.h"

namespace thimble {
namespace {

// An alias can merge a mapping into itself.
constexpr int kMaxMergeDepth = 8;

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const bool same = absl::ascii_tolower(letter) == absl::ascii_tolower(b[j - 1]);
      const size_t distance = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (same ? 0 : 1)});
      diagonal = std::exchange(row[j], distance);
    }
  }
  return row.back();
}

YamlField FieldOf(std::string key, const YAML::Node& place, const YAML::Node& node) {
  return {std::move(key), std::max(place.Mark().line + 1, 1), std::make_shared<YAML::Node>(node)};
}

// The line where the content of a second document starts, which yaml-cpp would ignore, or 0.
int SecondDocument(std::string_view text) {
  bool content = false;
  bool ended = false;
  int number = 0;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (line.starts_with("---") || line.starts_with("...")) {
      ended = content;
      line.remove_prefix(3);
    }
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line[0] == '#' || line[0] == '%') continue;
    if (ended) return number;
    content = true;
  }
  return 0;
}

// A number times its unit, or -1.
double Quantity(std::string_view text, const std::map<std::string, double>& units) {
  const size_t split = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto unit =
      units.find(absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(split))));
  double number = 0;
  if (unit == units.end() || !absl::SimpleAtod(text.substr(0, split), &number)) return -1;
  return number * unit->second;
}

}  // namespace

const YamlField* FindField(const YamlFields& fields, std::string_view key) {
  const auto found = std::ranges::find(fields, key, &YamlField::key);
  return found == fields.end() ? nullptr : &*found;
}

std::string SuggestSpelling(std::string_view word, absl::Span<const std::string_view> known) {
  const auto distance = [&](std::string_view other) { return EditDistance(word, other); };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (nearest == known.end() || distance(*nearest) > std::max<size_t>(2, word.size() / 3))
    return "";
  return absl::StrCat("; did you mean '", *nearest, "'?");
}

YamlField YamlReader::Parse(const std::string& bytes) {
  // yaml-cpp knows no lone CR. UTF-16, which has zero bytes, is left for it to decode.
  const std::string text = bytes.find('\0') == std::string::npos
                               ? absl::StrReplaceAll(bytes, {{"\r\n", "\n"}, {"\r", "\n"}})
                               : bytes;
  // Looks like a space, so no message about its effects would be understood.
  if (const size_t at = text.find(":\xC2\xA0"); at != std::string::npos) {
    Fail({.line = 1 + static_cast<int>(std::ranges::count(text.substr(0, at), '\n'))},
         "a no-break space follows a colon; replace it with a plain space");
  }
  try {
    if (const int line = SecondDocument(text); line > 0) {
      Fail({.line = line}, "expected one YAML document, but a second starts here");
    }
    const YAML::Node root = YAML::Load(text);
    return FieldOf("", root, root);
  } catch (const YAML::Exception& error) {
    Fail({.line = std::max(error.mark.line + 1, 1)},
         absl::StrCat("not valid YAML: ", error.msg,
                      absl::StrContains(text, "\n\t") ? "; indent with spaces, not tabs" : ""));
    return {.node = std::make_shared<YAML::Node>()};
  }
}

void YamlReader::Fail(const YamlField& field, std::string_view message) {
  const std::string key = field.key.empty() ? "" : absl::StrCat("'", field.key, "': ");
  status_.Update(Invalid(path_, ", line ", field.line, ": ", key, message));
}

void YamlReader::Expected(const YamlField& field, std::string_view what) {
  const YAML::Node& node = *field.node;
  const std::string got = node.IsScalar()     ? absl::StrCat("'", node.Scalar().substr(0, 80), "'")
                          : node.IsSequence() ? "a list"
                          : node.IsMap()      ? "a mapping"
                                              : "nothing";
  Fail(field, absl::StrCat("expected ", what, ", but got ", got));
}

void YamlReader::Define(const std::string& name, const std::string& value) {
  variables_[absl::StrCat("${", name, "}")] = value;
}

YamlFields YamlReader::Entries(const YamlField& field, int depth) {
  if (depth > kMaxMergeDepth) Fail(field, "merges are nested too deeply");
  if (!field.node->IsMap() && !field.node->IsNull()) Expected(field, "a mapping");
  if (!status_.ok()) return {};
  YamlFields entries;
  YamlFields merges;
  for (const auto& pair : *field.node) {
    YamlField entry =
        FieldOf(Name(FieldOf(field.key, pair.first, pair.first)), pair.first, pair.second);
    if (entry.key == "<<") {
      merges = entry.node->IsSequence() ? Items(entry) : YamlFields{entry};
    } else if (const YamlField* first = FindField(entries, entry.key)) {
      Fail(entry, absl::StrCat("is already given on line ", first->line));
    } else {
      entries.push_back(std::move(entry));
    }
  }
  for (const YamlField& merge : merges) {
    for (YamlField& entry : Entries(merge, depth + 1)) {
      if (FindField(entries, entry.key) == nullptr) entries.push_back(std::move(entry));
    }
  }
  return entries;
}

YamlFields YamlReader::Record(const YamlField& field, absl::Span<const std::string_view> known,
                              absl::Span<const std::string_view> required) {
  YamlFields entries = Entries(field);
  for (const YamlField& entry : entries) {
    if (std::ranges::count(known, entry.key) > 0) continue;
    std::string hint = SuggestSpelling(entry.key, known);
    if (hint.empty()) hint = absl::StrCat("; the keys here are ", absl::StrJoin(known, ", "));
    Fail({.line = entry.line}, absl::StrCat("unknown key '", entry.key, "'", hint));
  }
  for (const std::string_view key : required) {
    if (FindField(entries, key) == nullptr) Fail(field, absl::StrCat("needs the key '", key, "'"));
  }
  return entries;
}

YamlFields YamlReader::Items(const YamlField& field) {
  if (!field.node->IsSequence() && !field.node->IsNull()) Expected(field, "a list such as [a, b]");
  if (!status_.ok()) return {};
  YamlFields items;
  for (const YAML::Node& item : *field.node) items.push_back(FieldOf(field.key, item, item));
  return items;
}

std::string YamlReader::Text(const YamlField& field) {
  if (!field.node->IsScalar()) {
    Expected(field, field.node->IsMap() ? "text (put braces in quotes)" : "text");
    return "";
  }
  if (field.node->Scalar().find('\0') != std::string::npos) Fail(field, "holds a zero byte");
  return absl::StrReplaceAll(field.node->Scalar(), variables_);
}

std::string YamlReader::Name(const YamlField& field) {
  std::string name = Text(field);
  if (name.empty() || std::ranges::any_of(name, absl::ascii_iscntrl)) {
    Fail(field, "expected a name of one line, without control characters");
  }
  return name;
}

std::vector<std::string> YamlReader::Names(const YamlField& field) {
  if (field.node->IsScalar()) return {Name(field)};
  std::vector<std::string> names;
  for (const YamlField& item : Items(field)) names.push_back(Name(item));
  return names;
}

bool YamlReader::Flag(const YamlField& field) {
  const std::string text = absl::AsciiStrToLower(Text(field));
  bool flag = text == "on";
  if (!flag && text != "off" && !absl::SimpleAtob(text, &flag)) Expected(field, "true or false");
  return flag;
}

int64_t YamlReader::Integer(const YamlField& field, int64_t low, int64_t high) {
  int64_t value = 0;
  if (absl::SimpleAtoi(Text(field), &value) && value >= low && value <= high) return value;
  Expected(field, absl::StrCat("a whole number from ", low, " to ", high));
  return low;
}

double YamlReader::Number(const YamlField& field, double low, double high) {
  double value = 0;
  if (absl::SimpleAtod(Text(field), &value) && value >= low && value <= high) return value;
  Expected(field, absl::StrCat("a number from ", low, " to ", high));
  return low;
}

double YamlReader::Seconds(const YamlField& field) {
  const double seconds =
      Quantity(Text(field), {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600}});
  if (seconds >= 0 && seconds <= 1e6) return seconds;
  Expected(field, "a time such as 90, 0.5s or 2min, of at most a million seconds");
  return 0;
}

int64_t YamlReader::Bytes(const YamlField& field) {
  if (const std::optional<int64_t> bytes = ParseBytes(Text(field))) return *bytes;
  Expected(field, "a size such as 64MiB or 1.5GB");
  return 0;
}

}  // namespace thimble
