#include <limits>
#include <map>

#include "absl/functional/overload.h"
#include "exporter/checksum.h"
#include "exporter/codec.h"
#include "exporter/format.pb.h"
#include "ir/status.h"

namespace thimble {
namespace {

using google::protobuf::RepeatedField;
using google::protobuf::RepeatedPtrField;

// Fills one message, whose table of expressions it is given.
class Encoder {
 public:
  explicit Encoder(RepeatedPtrField<std::string>* expressions) : expressions_(expressions) {}

  absl::StatusOr<std::string> Finish(const google::protobuf::MessageLite& message) const {
    if (!status_.ok()) return status_;
    if (message.ByteSizeLong() > std::numeric_limits<int32_t>::max()) {
      return Unsupported("the plan is past the limit of 2 GiB");
    }
    return message.SerializeAsString();
  }

  int64_t Size(const Dim& dim) {
    constexpr int64_t kLimit = int64_t{1} << 62;
    if (dim.is_static() && dim.value() > -kLimit && dim.value() < kLimit) return 2 * dim.value();
    const auto [entry, is_new] = positions_.emplace(dim.ToString(), expressions_->size());
    if (is_new) *expressions_->Add() = entry->first;
    return 2 * entry->second + 1;
  }

  void Put(const Shape& from, RepeatedField<int64_t>* to) {
    for (const Dim& dim : from) to->Add(Size(dim));
  }
  static void Put(const Ints& from, RepeatedField<int64_t>* to) {
    to->Add(from.begin(), from.end());
  }
  template <typename Range, typename Message>
  void Put(const Range& from, RepeatedPtrField<Message>* to) {
    for (const auto& item : from) Put(item, to->Add());
  }

  void Put(const TensorType& from, format::Type* to) {
    to->set_dtype(Name(from.dtype));
    Put(from.shape, to->mutable_shape());
  }

  void Put(const TensorInfo& from, format::Port* to) {
    to->set_name(from.name);
    Put(from.type, to->mutable_type());
  }

  void Put(const Requirement& from, format::Requirement* to) {
    to->set_a(Size(from.a));
    to->set_b(Size(from.b));
    to->set_source(from.source);
  }

  static void Put(const DimValues::value_type& from, format::NamedNumber* to) {
    to->set_name(from.first);
    to->set_value(from.second);
  }

  static void Put(const ScalarInstruction& from, format::Program::Instruction* to) {
    to->set_op(Name(from.op));
    to->set_dtype(Name(from.type));
    for (int i = 0; i < Arity(from.op); ++i) to->add_registers(from.args[i]);
  }

  void Put(const Constant& from, format::Constant* to) {
    to->set_name(from.name());
    Put(TensorType{from.dtype(), ToShape(from.shape())}, to->mutable_type());
    if (!from.is_literal()) return;
    const absl::StatusOr<Tensor> value = from.Load();
    status_.Update(value.status());
    if (value.ok()) to->set_elements(BytesOf(*value));
  }

  void Put(const Attributes::Entry& from, format::Attribute* to) {
    to->set_key(from.first);
    std::visit(absl::Overload{
                   [&](int64_t number) { to->set_number(number); },
                   [&](double real) { to->set_real(real); },
                   [&](const std::string& word) { to->set_word(word); },
                   [&](const Ints& ints) { Put(ints, to->mutable_numbers()->mutable_values()); },
                   [&](const Shape& dims) { Put(dims, to->mutable_sizes()->mutable_values()); },
                   [&](const ScalarProgram& program) {
                     to->mutable_program()->set_input_count(program.input_count);
                     Put(program.code, to->mutable_program()->mutable_code());
                   },
                   [&](const Constant& constant) { Put(constant, to->mutable_constant()); },
                   [&](const Subgraph& body) {
                     const absl::StatusOr<std::string> graph = EncodeGraph(body.graph());
                     status_.Update(graph.status());
                     if (graph.ok()) to->set_body(*graph);
                   }},
               from.second);
  }

  void Put(const Buffer& from, format::Buffer* to) {
    to->set_kind(KindOf(from));
    to->set_index(from.index);
    to->set_bytes(Size(from.bytes));
    to->set_first_step(from.first_step);
    to->set_last_step(from.last_step);
    to->set_is_slow(from.is_slow);
  }

  static void Put(const TensorName& from, format::View::Name* to) {
    to->set_name(from.name);
    Put(from.perm, to->mutable_perm());
  }

  void Put(const View& from, format::View* to) {
    to->set_buffer(from.buffer);
    Put(from.type, to->mutable_type());
    Put(from.strides, to->mutable_strides());
    to->set_offset(Size(from.offset));
    Put(from.names, to->mutable_names());
  }

  static void Put(const Origin& from, format::Step::Origin* to) {
    to->set_name(from.name);
    to->set_op_type(from.op_type);
  }

  void Put(const Step& from, format::Step* to) {
    to->set_kernel(from.kernel);
    Put(from.attributes, to->mutable_attributes());
    Put(from.inputs, to->mutable_inputs());
    Put(from.outputs, to->mutable_outputs());
    Put(from.origins, to->mutable_origins());
    to->set_role(RoleOf(from));
    to->set_flops(Size(from.flops));
  }

  static void Put(const PlanWeight& from, format::PackedWeight* to) {
    to->set_format(from.packing.format);
    Put(from.packing.parameters, to->mutable_parameters());
    to->set_offset(from.offset);
    to->set_bytes(from.bytes);
    to->mutable_sources()->Assign(from.sources.begin(), from.sources.end());
  }

 private:
  static format::Buffer::Kind KindOf(const Buffer& buffer) {
    switch (buffer.kind) {
      case Buffer::Kind::kInput:
        return format::Buffer::INPUT;
      case Buffer::Kind::kOutput:
        return format::Buffer::OUTPUT;
      case Buffer::Kind::kWeight:
        return format::Buffer::WEIGHT;
      case Buffer::Kind::kTemporary:
        break;
    }
    return format::Buffer::TEMPORARY;
  }

  static format::Step::Role RoleOf(const Step& step) {
    switch (step.role) {
      case Role::kGradient:
        return format::Step::GRADIENT;
      case Role::kUpdate:
        return format::Step::UPDATE;
      case Role::kForward:
        break;
    }
    return format::Step::FORWARD;
  }

  RepeatedPtrField<std::string>* expressions_;
  std::map<std::string, int64_t> positions_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<std::string> EncodePlan(const Plan& plan) {
  format::Plan message;
  Encoder encoder(message.mutable_expressions());
  message.set_target(plan.target);
  encoder.Put(plan.signature.inputs, message.mutable_inputs());
  encoder.Put(plan.signature.outputs, message.mutable_outputs());
  encoder.Put(plan.signature.requirements, message.mutable_requirements());
  encoder.Put(plan.bounds, message.mutable_bounds());
  encoder.Put(plan.buffers, message.mutable_buffers());
  encoder.Put(plan.steps, message.mutable_steps());
  encoder.Put(plan.weights, message.mutable_weights());
  message.set_weight_bytes(plan.weight_bytes);
  for (const std::string& symbol : plan.signature.run_symbols) message.add_run_symbols(symbol);
  if (plan.budget) {
    format::Budget* to = message.mutable_budget();
    to->set_bytes(plan.budget->bytes);
    to->set_threads(plan.budget->threads);
    to->set_arena_bytes(plan.budget->arena_bytes);
    for (const Slot& slot : plan.budget->slots) {
      to->add_offsets(slot.offset);
      to->add_sizes(slot.bytes);
    }
  }
  for (const StateLink& link : plan.signature.state) {
    format::StateLink* to = message.add_state();
    to->set_input(link.input);
    to->set_output(link.output);
  }
  return encoder.Finish(message);
}

absl::StatusOr<std::string> EncodeGraph(const Graph& graph) {
  format::Graph message;
  Encoder encoder(message.mutable_expressions());
  encoder.Put(graph.signature().inputs, message.mutable_inputs());
  encoder.Put(graph.requirements, message.mutable_requirements());
  for (format::Requirement& requirement : *message.mutable_requirements()) {
    requirement.clear_source();
  }

  std::vector<int> numbers(graph.value_count());
  int count = 0;
  for (const Port& input : graph.inputs()) numbers[Index(input.value)] = count++;
  for (const Node& node : graph.nodes()) {
    format::Graph::Node* to = message.add_nodes();
    to->set_op(Name(node.op));
    for (const ValueId input : node.inputs) to->add_inputs(numbers[Index(input)]);
    encoder.Put(node.attributes, to->mutable_attributes());
    numbers[Index(node.output())] = count++;
  }
  for (const Port& output : graph.outputs) {
    format::Graph::Output* to = message.add_outputs();
    to->set_name(output.name);
    to->set_value(numbers[Index(output.value)]);
  }
  return encoder.Finish(message);
}

}  // namespace thimble
