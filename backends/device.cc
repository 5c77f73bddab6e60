#include "backends/device.h"

#include <utility>

#include "ir/status.h"

namespace thimble {
namespace {

Tensor Bytes(absl::Span<const std::byte> bytes) {
  return Tensor::Borrow(DType::kU8, {std::ssize(bytes)}, const_cast<std::byte*>(bytes.data()));
}

}  // namespace

absl::StatusOr<int64_t> Queue::ScratchBytes(const KernelCall& call) {
  ASSIGN_OR_RETURN(const auto command, CreateCommand(call));
  return command->scratch_bytes();
}

absl::Status Queue::Read(Address from, absl::Span<std::byte> to) {
  Tensor bytes = Bytes(to);
  RETURN_IF_ERROR(CopyOut(from, bytes));
  return Wait();
}

absl::Status Queue::Write(absl::Span<const std::byte> from, Address to) {
  RETURN_IF_ERROR(CopyIn(Bytes(from), to));
  return Wait();
}

absl::StatusOr<std::shared_ptr<Storage>> Device::Allocate(
    int64_t bytes, std::shared_ptr<MemoryAccount> account) const {
  return HostBlock::Allocate(bytes, std::move(account));
}

absl::StatusOr<std::shared_ptr<Storage>> Device::Part(const std::shared_ptr<Storage>&, int64_t,
                                                      int64_t) const {
  return nullptr;
}

absl::StatusOr<std::optional<Address>> Device::Locate(const Tensor& tensor, bool) const {
  if (tensor.is_remote()) {
    return Invalid("it is a remote tensor, which the CPU cannot reach; pass ToPlain() of it");
  }
  if (!tensor.is_dense()) return std::nullopt;
  return Address{*tensor.HostData()};
}

absl::StatusOr<Tensor> Device::Zeros(DType dtype, Ints shape,
                                     std::shared_ptr<MemoryAccount> account) const {
  // A block takes whole pages, which only an account makes worth while.
  if (memory().is_host() && account == nullptr) return Tensor::Zeros(dtype, std::move(shape));
  RETURN_IF_ERROR(CheckShape(ToShape(shape)));
  ASSIGN_OR_RETURN(auto storage,
                   Allocate(ByteSize(dtype, ElementCount(shape)), std::move(account)));
  return Tensor::In(dtype, std::move(shape), std::move(storage));
}

absl::StatusOr<Block> Block::Allocate(const Device& device, int64_t bytes,
                                      std::shared_ptr<MemoryAccount> account) {
  ASSIGN_OR_RETURN(auto storage, device.Allocate(bytes, std::move(account)));
  return Of(device, std::move(storage));
}

absl::StatusOr<Block> Block::Of(const Device& device, std::shared_ptr<Storage> storage) {
  const Tensor whole = Tensor::In(DType::kU8, {storage->size()}, storage);
  ASSIGN_OR_RETURN(const auto start, device.Locate(whole, true));
  if (!start) return absl::InternalError("a device cannot use its own memory");
  return Block{std::move(storage), *start};
}

}  // namespace thimble
