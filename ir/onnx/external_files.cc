#include "ir/onnx/external_files.h"

#include "ir/io/file.h"
#include "ir/onnx/parse.h"

namespace thimble {

std::set<std::string> ExternalFiles(const std::string& model) {
  const auto source = OpenFile(model);
  if (!source.ok()) return {};
  const absl::StatusOr<OnnxModel> parsed = ParseOnnxModel(**source);
  if (!parsed.ok()) return {};
  std::set<std::string> paths;
  for (const auto& tensor : parsed->graph.initializers) {
    const auto* range = std::get_if<OnnxFileRange>(&tensor->elements);
    if (range != nullptr && range->location) {
      paths.insert(model.substr(0, model.rfind('/') + 1) + *range->location);
    }
  }
  return paths;
}

}  // namespace thimble
