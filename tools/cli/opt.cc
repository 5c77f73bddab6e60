#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "backends/cpu/cpu_target.h"
#include "ir/io/file.h"
#include "ir/status.h"
#include "ir/text/text.h"
#include "passes/pipeline.h"
#include "tools/cli/commands.h"

namespace thimble {
namespace {

// Protobuf's tags and lengths put a control character among a model's first bytes.
absl::StatusOr<bool> IsText(const ByteSource& file) {
  if (file.size() == 0 || file.name().ends_with(".onnx")) return false;
  std::vector<std::byte> head(std::min<int64_t>(file.size(), 256));
  RETURN_IF_ERROR(file.Read(0, absl::MakeSpan(head)));
  return std::ranges::none_of(head, [](std::byte byte) {
    const auto c = static_cast<unsigned char>(byte);
    return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c);
  });
}

absl::StatusOr<Graph> ReadGraph(const OptRequest& request) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(request.file));
  ASSIGN_OR_RETURN(const bool is_text, IsText(*file));
  // The text names its weights' file, and should read back from any folder.
  if (!is_text) return ImportOnnx(std::filesystem::absolute(request.file), {.dims = request.dims});

  if (!request.dims.empty()) return Invalid(request.file, ": --dim needs an ONNX file, not text");
  ASSIGN_OR_RETURN(const std::string text, ReadFile(request.file));
  absl::StatusOr<Graph> graph =
      ParseGraph(text, std::filesystem::absolute(request.file).parent_path());
  if (!graph.ok()) return Invalid(request.file, ":", graph.status().message());
  return graph;
}

}  // namespace

absl::StatusOr<OptReport> OptCommand(const OptRequest& request) {
  ASSIGN_OR_RETURN(Graph graph, ReadGraph(request));
  const PipelineOptions options = {.stop_after = request.stop_after, .verify_each = true};
  RETURN_IF_ERROR(
      WithContext(RunPasses(graph, CpuTarget(), request.passes, options), request.file));
  return OptReport{PrintGraph(graph)};
}

}  // namespace thimble
