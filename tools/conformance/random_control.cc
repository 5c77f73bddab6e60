#include "tools/conformance/random_control.h"

#include <string>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "ir/builder.h"
#include "ir/control.h"
#include "ir/random.h"

namespace thimble {
namespace {

// Every value of a pool is f32[rows, kColumns].
constexpr int64_t kColumns = 3;
constexpr int64_t kMostRows = 700;  // So that a value that grows outgrows a page.
constexpr int kDeepest = 2;

TensorType Rows(const Dim& count) { return {DType::kF32, {count, kColumns}}; }

Tensor SmallNumbers(Random& random, int64_t rows) {
  std::vector<float> numbers(rows * kColumns);
  for (float& number : numbers) number = static_cast<float>(random.Int(0, 6));
  return Tensor::Of<float>({rows, kColumns}, numbers);
}

// Grows one graph or body.
class ControlDraft {
 public:
  ControlDraft(Random& random, int& symbols, int depth)
      : random_(random), symbols_(symbols), depth_(depth), b_(graph_) {}

  void Input(const TensorType& type) {
    const ValueId x = b_.Input(absl::StrCat("x", graph_.inputs().size()), type);
    if (type.rank() == 2) pool_.push_back(x);
  }

  void Grow(int64_t steps) {
    for (int64_t i = 0; i < steps; ++i) pool_.push_back(Step());
  }

  // Often an input, a view of one, or what another output is too.
  ValueId Pick() { return pool_[random_.Int(0, std::ssize(pool_) - 1)]; }
  ValueId Last() const { return pool_.back(); }
  void Output(ValueId x) { b_.Output(absl::StrCat("y", graph_.outputs.size()), x); }

  Graph Finish() {
    CHECK_OK(b_.status());
    return std::move(graph_);
  }

 private:
  Dim NewSymbol() { return Dim::Symbol(absl::StrCat("s", symbols_++)); }
  Dim RowsOf(ValueId x) const { return b_.shape(x)[0]; }
  ValueId Wrap(ValueId x) { return b_.Map(ScalarOp::kRem, {x, b_.ScalarLike(x, 7)}); }
  ValueId Total(ValueId x) { return Wrap(b_.Reshape(b_.Reduce("sum", x, {0, 1}), {})); }
  ValueId Condition() {
    return b_.Map(ScalarOp::kLess, {Total(Pick()), b_.Scalar(DType::kF32, 4)});
  }

  ValueId Step() {
    const ValueId x = Pick();
    const Dim rows = RowsOf(x);
    switch (random_.Int(0, depth_ < kDeepest ? 11 : 8)) {
      case 0:
        return Wrap(b_.Add(x, b_.Reduce("sum", Pick(), {0})));
      case 1:
        return b_.SliceAxis(x, 1, kColumns - 1, kColumns, -1);
      case 2:
        return b_.Reshape(b_.Transpose(x, {1, 0}), Rows(rows).shape);
      case 3: {
        Random same(1);
        return Wrap(b_.MatMul(x, b_.Const(Constant::Weight("w", SmallNumbers(same, kColumns)))));
      }
      case 4:
      case 5:
        return Shorten(b_.Concat({x, Pick(), x}, 0), kMostRows);
      case 6: {
        const Dim size = NewSymbol();
        b_.Emit(Op::kBind, {b_.Cast(Total(Pick()), DType::kI64)}, {{"symbols", Shape{size}}});
        // Only the symbol ties these to the bind.
        return random_.OneIn(2) ? Shorten(x, size)
                                : b_.Broadcast(b_.Scalar(DType::kF32, 2), Rows(size).shape);
      }
      case 7:
        return Wrap(b_.Add(x, b_.Cast(b_.DimScalar(clock_ + RowsOf(Pick())), DType::kF32)));
      case 8:
        return b_.SliceAxis(x, 0, Min(clock_, rows), rows - Min(clock_, rows));
      case 9:
        return Branch();
      default:
        return Loop();
    }
  }

  // A fresh symbol keeps the expressions short.
  ValueId Shorten(ValueId x, const Dim& most) {
    const Dim size = NewSymbol();
    b_.Emit(Op::kBind, {b_.DimScalar(Min(RowsOf(x), most))}, {{"symbols", Shape{size}}});
    return b_.SliceAxis(x, 0, 0, size);
  }

  ValueId Result(ValueId control, int64_t index) {
    CHECK_OK(b_.status());
    return b_.Emit(Op::kResult, {control},
                   {{"index", index},
                    {"type", std::string("f32")},
                    {"shape", ResultTypes(*graph_.producer(control))[index].shape}});
  }

  ValueId Branch() {
    const std::vector<ValueId> operands = {Condition(), Pick(), Pick()};
    const Shape sizes = {NewSymbol(), NewSymbol()};
    Attributes attributes = {{"symbols", sizes},
                             {"shapes", Shape{sizes[0], kColumns, sizes[1], kColumns}}};
    for (const char* key : {"then", "else"}) {
      ControlDraft body(random_, symbols_, depth_ + 1);
      body.clock_ = clock_;
      for (const int i : {1, 2}) body.Input(b_.type(operands[i]));
      body.Grow(random_.Int(0, 3));
      body.Output(body.Last());
      body.Output(body.Pick());
      attributes.Set(key, Subgraph(body.Finish()));
    }
    const ValueId branch = b_.Emit(Op::kIf, operands, std::move(attributes));
    pool_.push_back(Result(branch, 1));
    return Result(branch, 0);
  }

  // It carries one value of any size and two of one size, reads a fourth, and stacks a fifth.
  ValueId Loop() {
    const bool is_conditional = random_.OneIn(2);
    const Dim trips = random_.OneIn(2) ? Dim(random_.Int(0, 5)) : Min(RowsOf(Pick()), 4);
    const ValueId fixed = Pick();
    const Shape symbols = {NewSymbol(), NewSymbol(), NewSymbol()};
    std::vector<ValueId> operands = {Condition(), Pick(), fixed, Wrap(b_.Add(fixed, fixed)),
                                     Pick()};
    ControlDraft body(random_, symbols_, depth_ + 1);
    body.clock_ = symbols[0];
    for (const int i : {0, 1, 2, 3, 4})
      body.Input(i == 1 ? Rows(symbols[1]) : b_.type(operands[i]));
    body.Grow(random_.Int(1, 4));
    body.Output(body.Condition());
    body.Output(body.Last());
    // The two may stay, swap, or be views of each other.
    for (int i = 0; i < 2; ++i) {
      ValueId next = body.pool_[random_.Int(1, 2)];
      if (random_.OneIn(2)) next = body.b_.SliceAxis(next, 1, kColumns - 1, kColumns, -1);
      if (random_.OneIn(2)) next = body.Wrap(body.b_.Add(next, body.Total(body.Pick())));
      body.Output(next);
    }
    body.Output(body.Wrap(body.b_.Add(body.pool_[3], body.Total(body.Pick()))));
    const Dim length = is_conditional ? symbols[0] : trips;
    Attributes attributes = {
        {"symbols", symbols},
        {"shapes", Shape{symbols[1], kColumns, RowsOf(fixed), kColumns, RowsOf(fixed), kColumns,
                         length, symbols[2], kColumns}},
        {"carried", int64_t{4}},
        {"trips", Shape{trips}},
        {"conditional", int64_t{is_conditional ? 1 : 0}},
        {"body", Subgraph(body.Finish())}};
    const ValueId loop = b_.Emit(Op::kWhile, operands, std::move(attributes));
    for (const int i : {1, 2, 3}) {
      if (random_.OneIn(2)) pool_.push_back(Result(loop, i));
    }
    return Shorten(b_.Reshape(Result(loop, 4), Rows(length * symbols[2]).shape), kMostRows);
  }

  Random& random_;
  int& symbols_;
  const int depth_;
  Graph graph_;
  Builder b_;
  std::vector<ValueId> pool_;
  Dim clock_ = 1;  // The trips of the loop around it.
};

}  // namespace

Graph RandomControlGraph(uint64_t seed) {
  Random random(seed);
  int symbols = 0;
  ControlDraft draft(random, symbols, 0);
  draft.Input(Rows(Dim::Symbol("n")));
  draft.Input(Rows(2));
  draft.Input(Rows(0));
  for (int i = 0; i < 3; ++i) {
    draft.Grow(random.Int(1, 3));
    draft.Output(draft.Last());
  }
  draft.Output(draft.Pick());
  return draft.Finish();
}

std::vector<Tensor> RandomControlInputs(uint64_t seed) {
  Random random(seed);
  const int64_t rows = random.OneIn(4) ? random.Int(100, 300) : random.Int(0, 5);
  return {SmallNumbers(random, rows), SmallNumbers(random, 2), SmallNumbers(random, 0)};
}

}  // namespace thimble
