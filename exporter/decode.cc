#include <algorithm>
#include <utility>

#include "exporter/codec.h"
#include "exporter/format.pb.h"
#include "ir/status.h"

namespace thimble {
namespace {

using google::protobuf::RepeatedField;
using google::protobuf::RepeatedPtrField;

// Reads one message. The first error sticks, and what is read after it means nothing.
class Decoder {
 public:
  Decoder(const RepeatedPtrField<std::string>& expressions, WeightLookup lookup) : lookup_(lookup) {
    for (std::string_view text : expressions) {
      expressions_.push_back(Take(Dim::Parse(text)));
      if (!text.empty()) Fail("a size is followed by other text");
    }
  }

  const absl::Status& status() const { return status_; }

  Dim Size(int64_t code) {
    if (code % 2 == 0) return code / 2;
    if (code > 0 && code / 2 < std::ssize(expressions_)) return expressions_[code / 2];
    Fail("a size is not in the table of expressions");
    return 0;
  }

  Shape Sizes(const RepeatedField<int64_t>& from) {
    Shape shape;
    shape.reserve(from.size());
    for (const int64_t code : from) shape.push_back(Size(code));
    return shape;
  }

  static Ints Numbers(const RepeatedField<int64_t>& from) { return {from.begin(), from.end()}; }

  template <typename Message>
  auto All(const RepeatedPtrField<Message>& from) {
    std::vector<decltype(Get(from[0]))> items;
    items.reserve(from.size());
    for (const Message& message : from) items.push_back(Get(message));
    return items;
  }

  Attributes GetAttributes(const RepeatedPtrField<format::Attribute>& from) {
    Attributes attributes;
    for (const format::Attribute& entry : from) attributes.Set(entry.key(), Get(entry));
    return attributes;
  }

  TensorType Get(const format::Type& from) { return {GetDType(from.dtype()), Sizes(from.shape())}; }
  TensorInfo Get(const format::Port& from) { return {from.name(), Get(from.type())}; }
  Requirement Get(const format::Requirement& from) {
    return {Size(from.a()), Size(from.b()), from.source()};
  }

  ScalarInstruction Get(const format::Program::Instruction& from) {
    const std::optional<ScalarOp> op = ParseScalarOp(from.op());
    if (!op || Arity(*op) != from.registers_size()) {
      Fail("there is no scalar op '", from.op(), "' of ", from.registers_size(), " operands");
      return {};
    }
    ScalarInstruction instruction = {*op, GetDType(from.dtype())};
    std::ranges::copy(from.registers(), instruction.args.begin());
    return instruction;
  }

  Constant Get(const format::Constant& from) {
    const TensorType type = Get(from.type());
    if (!from.name().empty()) {
      Constant weight = Take(lookup_(from.name()));
      if (type != TensorType{weight.dtype(), ToShape(weight.shape())}) {
        Fail("weight '", from.name(), "' is not ", type);
      }
      return weight;
    }
    const std::optional<Ints> shape = ToInts(type.shape);
    const std::string& elements = from.elements();
    if (!shape || !CheckShape(type.shape).ok() ||
        ByteSize(type.dtype, ElementCount(*shape)) != std::ssize(elements) ||
        (type.dtype == DType::kBool &&
         std::ranges::any_of(elements, [](char byte) { return byte != 0 && byte != 1; }))) {
      Fail("a literal does not hold the elements of ", type);
      return {};
    }
    Tensor value = Take(Tensor::Zeros(type.dtype, *shape));
    if (status_.ok()) std::ranges::copy(elements, reinterpret_cast<char*>(value.data()));
    return Constant::Literal(std::move(value));
  }

  Attribute Get(const format::Attribute& from) {
    switch (from.value_case()) {
      case format::Attribute::kNumber:
        return from.number();
      case format::Attribute::kReal:
        return from.real();
      case format::Attribute::kWord:
        return from.word();
      case format::Attribute::kNumbers:
        return Numbers(from.numbers().values());
      case format::Attribute::kSizes:
        return Sizes(from.sizes().values());
      case format::Attribute::kProgram:
        return GetProgram(from.program());
      case format::Attribute::kConstant:
        return Get(from.constant());
      case format::Attribute::kBody:
      case format::Attribute::VALUE_NOT_SET:
        break;
    }
    Fail("attribute '", from.key(), "' has no value");
    return {};
  }

  Buffer Get(const format::Buffer& from) {
    using enum Buffer::Kind;
    return {Pick(from.kind(), {kTemporary, kInput, kOutput, kWeight}),
            from.index(),
            Size(from.bytes()),
            from.first_step(),
            from.last_step(),
            from.is_slow()};
  }

  static TensorName Get(const format::View::Name& from) {
    return {from.name(), Numbers(from.perm())};
  }

  View Get(const format::View& from) {
    return {from.buffer(), Get(from.type()), Sizes(from.strides()), Size(from.offset()),
            All(from.names())};
  }

  static Origin Get(const format::Step::Origin& from) { return {from.name(), from.op_type()}; }

  Step Get(const format::Step& from) {
    return {.kernel = from.kernel(),
            .attributes = GetAttributes(from.attributes()),
            .inputs = All(from.inputs()),
            .outputs = All(from.outputs()),
            .origins = All(from.origins()),
            .role = Pick(from.role(), {Role::kForward, Role::kGradient, Role::kUpdate}),
            .flops = Size(from.flops())};
  }

  static PlanWeight Get(const format::PackedWeight& from) {
    return {kNoValue,
            {from.format(), Numbers(from.parameters())},
            from.offset(),
            from.bytes(),
            {from.sources().begin(), from.sources().end()}};
  }

 private:
  template <typename... Parts>
  void Fail(const Parts&... parts) {
    status_.Update(Invalid(parts...));
  }

  template <typename T>
  T Take(absl::StatusOr<T> result) {
    status_.Update(result.status());
    return std::move(result).value_or(T());
  }

  // `choices` stand in the order of an enum of the format.
  template <typename T>
  T Pick(int number, std::initializer_list<T> choices) {
    if (number >= 0 && number < std::ssize(choices)) return choices.begin()[number];
    Fail("a kind or a role is unknown");
    return T();
  }

  DType GetDType(const std::string& name) {
    const std::optional<DType> dtype = ParseDType(name);
    if (!dtype) Fail("there is no element type '", name, "'");
    return dtype.value_or(DType::kF32);
  }

  ScalarProgram GetProgram(const format::Program& from) {
    if (from.input_count() < 0) Fail("a program has a negative number of inputs");
    ScalarProgram program = {from.input_count()};
    for (const auto& instruction : from.code()) program.code.push_back(Get(instruction));
    return program;
  }

  WeightLookup lookup_;
  std::vector<Dim> expressions_;
  absl::Status status_;
};

absl::StatusOr<Constant> NoWeights(std::string_view name) {
  return Invalid("a step holds the weight '", name, "'");
}

}  // namespace

absl::StatusOr<Plan> DecodePlan(std::string_view bytes) {
  // A plan has tens of thousands of small parts, and start-up waits for them.
  google::protobuf::Arena arena;
  format::Plan& message = *google::protobuf::Arena::Create<format::Plan>(&arena);
  if (!message.ParseFromString(bytes)) return Invalid("its plan cannot be parsed");
  Decoder decoder(message.expressions(), NoWeights);
  Plan plan = {.target = message.target(),
               .signature = {decoder.All(message.inputs()), decoder.All(message.outputs()),
                             decoder.All(message.requirements())},
               .buffers = decoder.All(message.buffers()),
               .steps = decoder.All(message.steps()),
               .weights = decoder.All(message.weights()),
               .weight_bytes = message.weight_bytes()};
  plan.signature.run_symbols.assign(message.run_symbols().begin(), message.run_symbols().end());
  for (const auto& bound : message.bounds()) plan.bounds.emplace(bound.name(), bound.value());
  for (const auto& link : message.state())
    plan.signature.state.push_back({link.input(), link.output()});
  if (message.has_budget()) {
    const format::Budget& from = message.budget();
    if (from.offsets_size() != from.sizes_size()) return Invalid("a slot has no size or no place");
    plan.budget = Budget{from.bytes(), from.threads(), from.arena_bytes()};
    for (int i = 0; i < from.sizes_size(); ++i) {
      plan.budget->slots.push_back({from.offsets(i), from.sizes(i)});
    }
  }
  RETURN_IF_ERROR(decoder.status());
  return plan;
}

absl::StatusOr<Graph> DecodeGraph(std::string_view bytes, WeightLookup lookup) {
  format::Graph message;
  if (!message.ParseFromString(bytes)) return Invalid("a graph cannot be parsed");
  Decoder decoder(message.expressions(), lookup);
  Graph graph;
  graph.requirements = decoder.All(message.requirements());
  for (auto& [name, type] : decoder.All(message.inputs())) {
    RETURN_IF_ERROR(CheckShape(type.shape));
    graph.AddInput(std::move(name), std::move(type));
  }
  for (const format::Graph::Node& from : message.nodes()) {
    const std::optional<Op> op = ParseOp(from.op());
    if (!op) return Invalid("there is no op '", from.op(), "'");
    Node node = {.op = *op, .attributes = decoder.GetAttributes(from.attributes())};
    for (const int input : from.inputs()) node.inputs.push_back(ValueId{input});
    RETURN_IF_ERROR(decoder.status());
    RETURN_IF_ERROR(graph.AddNode(std::move(node)).status());
  }
  for (const format::Graph::Output& output : message.outputs()) {
    const ValueId value{output.value()};
    if (Index(value) >= graph.value_count()) return Invalid("an output is not in its graph");
    graph.outputs.push_back({output.name(), value});
  }
  RETURN_IF_ERROR(decoder.status());
  return graph;
}

}  // namespace thimble
