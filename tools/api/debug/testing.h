// What the tests of diff and check plant their faults with.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/device.h"
#include "ir/status.h"
#include "ir/testing/tensors.h"
#include "thimble/debug.h"
#include "tools/testing/onnx_text.h"

namespace thimble {

// The initialiser of a weight in ONNX's text, with `change` added to its first element.
inline std::string WeightText(const std::string& name, const Ints& shape, uint64_t seed,
                              float change = 0) {
  Tensor tensor = RandomTensor(DType::kF32, shape, seed);
  tensor.values<float>()[0] += change;
  return absl::StrCat("float", ToString(shape), " ", name, " = {",
                      absl::StrJoin(tensor.values<float>(), ", "), "}");
}

// Three convolutions and a classifier. `change` goes into the weights of the second.
inline std::string ConvNet(float change = 0) {
  return OnnxModelBytes(absl::StrCat(
      "g (float[batch, 2, 6, 6] x) => (float[batch, 3] y) <", WeightText("w1", {4, 2, 3, 3}, 1),
      ", ", WeightText("w2", {5, 4, 3, 3}, 2, change), ", ", WeightText("w3", {6, 5, 1, 1}, 3),
      ", ", WeightText("w4", {24, 3}, 4), R"(> {
        [conv1] c1 = Conv(x, w1)
        [act1] a1 = Tanh(c1)
        [conv2] c2 = Conv(a1, w2)
        [act2] a2 = Sigmoid(c2)
        [conv3] c3 = Conv(a2, w3)
        [flatten] flat = Flatten(c3)
        [dense] logits = MatMul(flat, w4)
        [softmax] y = Softmax(logits)
      })"));
}

inline TensorMap ConvNetInputs() { return {{"x", RandomTensor(DType::kF32, {2, 2, 6, 6}, 7)}}; }

// Another device, except that the calls which `is_faulty` picks get `error` added to the first
// element of their f32 result.
class FaultyDevice final : public Device {
 public:
  using Picker = std::function<bool(const KernelCall&)>;

  FaultyDevice(std::shared_ptr<const Device> inner, Picker is_faulty, float error)
      : inner_(std::move(inner)), is_faulty_(std::move(is_faulty)), error_(error) {}

  const Target& target() const override { return inner_->target(); }
  std::string description() const override { return inner_->description(); }
  MemoryTraits memory() const override { return inner_->memory(); }
  absl::StatusOr<std::shared_ptr<Storage>> Allocate(
      int64_t bytes, std::shared_ptr<MemoryAccount> account) const override {
    return inner_->Allocate(bytes, std::move(account));
  }
  absl::StatusOr<std::optional<Address>> Locate(const Tensor& tensor, bool written) const override {
    return inner_->Locate(tensor, written);
  }
  absl::StatusOr<std::unique_ptr<Queue>> OpenQueue(const QueueOptions& options) const override {
    ASSIGN_OR_RETURN(auto queue, inner_->OpenQueue(options));
    return std::make_unique<FaultyQueue>(std::move(queue), *this);
  }

 private:
  class FaultyCommand final : public Command {
   public:
    FaultyCommand(std::unique_ptr<Command> inner, Queue& queue, float error)
        : inner_(std::move(inner)), queue_(queue), error_(error) {}

    int64_t scratch_bytes() const override { return inner_->scratch_bytes(); }
    absl::StatusOr<double> Collect() override { return inner_->Collect(); }
    absl::Status Bind(absl::Span<const Address> operands, Address scratch) override {
      result_ = operands.back();
      return inner_->Bind(operands, scratch);
    }
    absl::Status Enqueue() override {
      RETURN_IF_ERROR(inner_->Enqueue());
      float element = 0;
      const absl::Span<std::byte> bytes(reinterpret_cast<std::byte*>(&element), sizeof element);
      RETURN_IF_ERROR(queue_.Read(result_, bytes));
      element += error_;
      return queue_.Write(bytes, result_);
    }

   private:
    std::unique_ptr<Command> inner_;
    Queue& queue_;
    float error_;
    Address result_;
  };

  class FaultyQueue final : public Queue {
   public:
    FaultyQueue(std::unique_ptr<Queue> inner, const FaultyDevice& device)
        : inner_(std::move(inner)), device_(device) {}

    absl::StatusOr<std::unique_ptr<Command>> CreateCommand(const KernelCall& call) override {
      ASSIGN_OR_RETURN(std::unique_ptr<Command> command, inner_->CreateCommand(call));
      if (!device_.is_faulty_(call)) return command;
      return std::make_unique<FaultyCommand>(std::move(command), *inner_, device_.error_);
    }
    absl::Status CopyIn(const Tensor& from, Address to) override {
      return inner_->CopyIn(from, to);
    }
    absl::Status CopyOut(Address from, Tensor& to) override { return inner_->CopyOut(from, to); }
    absl::Status Flush() override { return inner_->Flush(); }
    absl::Status Wait() override { return inner_->Wait(); }

   private:
    std::unique_ptr<Queue> inner_;
    const FaultyDevice& device_;
  };

  std::shared_ptr<const Device> inner_;
  Picker is_faulty_;
  float error_;
};

// The second convolution of ConvNet goes wrong on it.
inline std::shared_ptr<const Device> WithFaultyConv(std::string_view device, float error) {
  const auto is_second = [](const KernelCall& call) {
    return call.kernel.starts_with("conv") && call.inputs[1].shape == Ints{5, 4, 3, 3};
  };
  return std::make_shared<FaultyDevice>(OpenDevice(device).value(), is_second, error);
}

}  // namespace thimble
