#include "backends/dump/plan_text.h"

#include <memory>
#include <utility>

#include "ir/io/atomic_file.h"
#include "ir/quote.h"
#include "ir/status.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

std::string BufferLine(const Plan& plan, size_t index) {
  const Buffer& buffer = plan.buffers[index];
  std::string line = absl::StrCat("buffer ", index, ": ", buffer.bytes, " bytes, ");
  if (buffer.kind == Buffer::Kind::kInput) {
    absl::StrAppend(&line, "input ", Quote(plan.signature.inputs[buffer.index].name));
  } else if (buffer.kind == Buffer::Kind::kOutput) {
    absl::StrAppend(&line, "output ", Quote(plan.signature.outputs[buffer.index].name));
  } else if (buffer.kind == Buffer::Kind::kWeight) {
    const PlanWeight& weight = plan.weights[buffer.index];
    line += "weight";
    for (const std::string& source : weight.sources) absl::StrAppend(&line, " ", Quote(source));
    if (!weight.packing.format.empty()) absl::StrAppend(&line, " as ", weight.packing.format);
  } else {
    absl::StrAppend(&line, "steps ", buffer.first_step, " to ", buffer.last_step);
  }
  return absl::StrCat(line, buffer.is_slow ? ", slow\n" : "\n");
}

std::string ViewLine(std::string_view side, const View& view) {
  std::string line = absl::StrCat("  ", side, " ", view.type, " in buffer ", view.buffer);
  if (view.offset != 0) absl::StrAppend(&line, " at ", view.offset);
  if (view.strides != DenseStrides(view.type.shape)) {
    absl::StrAppend(&line, " strides ", ToString(view.strides));
  }
  for (const auto& [name, perm] : view.names) {
    absl::StrAppend(&line, " ", Quote(name), perm.empty() ? "" : ToString(perm));
  }
  return line + "\n";
}

std::string StepLines(const Step& step, size_t index) {
  std::string lines = absl::StrCat("\nstep ", index, ": ", step.kernel);
  for (const auto& [key, value] : step.attributes) {
    absl::StrAppend(&lines, " ", key, "=", PrintAttribute(value));
  }
  lines += "\n";
  for (const auto& [name, op_type] : step.origins) {
    absl::StrAppend(&lines, "  node ", Quote(name), " ", QuoteUnlessIdentifier(op_type), "\n");
  }
  for (const View& view : step.inputs) lines += ViewLine("reads", view);
  for (const View& view : step.outputs) lines += ViewLine("writes", view);
  return lines;
}

}  // namespace

absl::Status WritePlanText(const std::string& path, const Plan& plan) {
  constexpr size_t kHeldBytes = 16 << 10;
  ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  std::string text = absl::StrCat("plan for ", plan.target, "\n");
  for (const auto& [name, type] : plan.signature.inputs) {
    absl::StrAppend(&text, "input ", Quote(name), ": ", type, "\n");
  }
  for (const auto& [name, type] : plan.signature.outputs) {
    absl::StrAppend(&text, "output ", Quote(name), ": ", type, "\n");
  }
  text += "\n";
  int64_t written = 0;
  const size_t buffers = plan.buffers.size();
  for (size_t i = 0; i < buffers + plan.steps.size(); ++i) {
    text += i < buffers ? BufferLine(plan, i) : StepLines(plan.steps[i - buffers], i - buffers);
    if (text.size() < kHeldBytes) continue;
    RETURN_IF_ERROR(file->Write(written, text));
    written += std::ssize(std::exchange(text, {}));
  }
  RETURN_IF_ERROR(file->Write(written, text));
  return file->Commit();
}

}  // namespace thimble
