#include "exporter/weights_file.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "exporter/checksum.h"
#include "exporter/container.h"
#include "exporter/format.pb.h"
#include "exporter/mapped_file.h"
#include "ir/status.h"

namespace thimble {
namespace {

// An empty block needs no page of its own.
int64_t BlockOffset(int64_t bytes) { return bytes > 0 ? kWeightsOffset : kHeaderBytes; }

absl::Status CheckPadding(const ByteSource& file, int64_t begin, int64_t end) {
  std::vector<std::byte> piece;
  for (; begin < end; begin += std::ssize(piece)) {
    piece.resize(std::min(end - begin, kWeightsOffset));
    RETURN_IF_ERROR(file.Read(begin, absl::MakeSpan(piece)));
    if (std::ranges::count(piece, std::byte{0}) != std::ssize(piece)) {
      return Damaged(file.name(), "the padding between its parts is not zero");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteWeights(AtomicFile& file, const Plan& plan, uint64_t executable_id,
                          WeightPacker pack) {
  const int64_t start = BlockOffset(plan.weight_bytes);
  format::Weights message;
  message.set_executable_id(executable_id);
  message.set_bytes(plan.weight_bytes);
  for (const PlanWeight& weight : plan.weights) {
    // What is never written reads as zeros.
    const auto write = [&](ChecksumInput add) {
      return pack(weight, [&](int64_t offset, absl::Span<const std::byte> piece) {
        add(piece);
        return file.Write(start + weight.offset + offset,
                          {reinterpret_cast<const char*>(piece.data()), piece.size()});
      });
    };
    ASSIGN_OR_RETURN(const uint64_t checksum, ChecksumPieces(write));

    const TensorType& type = plan.recipes.type(weight.value);
    format::Weights::Entry* entry = message.add_entries();
    entry->set_name(weight.sources.empty() ? "literal" : absl::StrJoin(weight.sources, ", "));
    entry->set_dtype(Name(type.dtype));
    for (const Dim& size : type.shape) entry->add_shape(size.value());
    entry->set_offset(weight.offset);
    entry->set_bytes(weight.bytes);
    entry->set_checksum(checksum);
  }
  return FinishContainer(file, FileKind::kWeights, start + plan.weight_bytes,
                         message.SerializeAsString());
}

absl::StatusOr<WeightsInfo> ReadWeightsInfo(const ByteSource& file) {
  ASSIGN_OR_RETURN(const Container container, ReadContainer(file, FileKind::kWeights));
  format::Weights message;
  if (!message.ParseFromString(container.message)) {
    return Damaged(file.name(), "its list of tensors cannot be parsed");
  }
  WeightsInfo info = {message.executable_id(), message.bytes()};
  if (info.bytes < 0 || info.bytes != container.data_end - BlockOffset(info.bytes)) {
    return Damaged(file.name(), "its data is not of the length that it states");
  }
  int64_t end = 0;
  for (const format::Weights::Entry& entry : message.entries()) {
    const std::optional<DType> dtype = ParseDType(entry.dtype());
    Shape shape(entry.shape().begin(), entry.shape().end());
    if (!dtype || !CheckShape(shape).ok() || entry.offset() < end || entry.bytes() < 0 ||
        entry.bytes() > info.bytes - entry.offset()) {
      return Damaged(file.name(),
                     absl::StrCat("tensor '", entry.name(), "' has an impossible type or place"));
    }
    end = entry.offset() + entry.bytes();
    info.entries.push_back({entry.name(),
                            {*dtype, std::move(shape)},
                            entry.offset(),
                            entry.bytes(),
                            entry.checksum()});
  }
  return info;
}

absl::Status VerifyWeights(const ByteSource& file, const WeightsInfo& info) {
  const int64_t start = BlockOffset(info.bytes);
  int64_t end = kHeaderBytes;
  for (const WeightsInfo::Entry& entry : info.entries) {
    RETURN_IF_ERROR(CheckPadding(file, end, start + entry.offset));
    ASSIGN_OR_RETURN(const uint64_t checksum, Checksum(file, start + entry.offset, entry.bytes));
    if (checksum != entry.checksum) {
      return Damaged(file.name(),
                     absl::StrCat("tensor '", entry.name, "' does not match its checksum"));
    }
    end = start + entry.offset + entry.bytes;
  }
  return CheckPadding(file, end, start + info.bytes);
}

absl::StatusOr<int64_t> FindWeightBlock(const ByteSource& file, uint64_t executable_id,
                                        const Plan& plan, bool verify) {
  ASSIGN_OR_RETURN(const WeightsInfo info, ReadWeightsInfo(file));
  if (info.executable_id != executable_id || info.bytes != plan.weight_bytes) {
    return absl::FailedPreconditionError(absl::StrCat(
        file.name(), ": does not belong to this executable: it was packed for the executable ",
        ToHex(info.executable_id), ", not for ", ToHex(executable_id),
        "; pack the model's weights with `thimble compile --for`"));
  }
  if (verify || info.bytes <= kAlwaysVerifiedBytes) RETURN_IF_ERROR(VerifyWeights(file, info));
  return BlockOffset(info.bytes);
}

absl::StatusOr<std::shared_ptr<const std::byte>> MapWeights(const std::string& path,
                                                            uint64_t executable_id,
                                                            const Plan& plan, bool verify) {
  // The checks read the mapping itself, so a file that is replaced meanwhile cannot slip past them.
  ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  ASSIGN_OR_RETURN(const int64_t start, FindWeightBlock(*file, executable_id, plan, verify));
  return std::shared_ptr<const std::byte>(file, file->data() + start);
}

}  // namespace thimble
