#include "thimble/state.h"

#include <thread>

#include "gmock/gmock.h"
#include "ir/testing/tensors.h"
#include "thimble/builder.h"
#include "thimble/compiler.h"
#include "thimble/memory.h"
#include "tools/api/state_checks.h"
#include "tools/testing/onnx_text.h"

namespace thimble {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class StateTest : public testing::Test {
 protected:
  static TensorMap Tokens(int64_t batch, int64_t seq, uint64_t seed = 1) {
    return {{"x", RandomTensor(DType::kF32, {batch, seq, 2, 8}, seed)}};
  }

  // A prompt, and then one token at a time.
  static std::vector<DimValues> Decoding(int64_t batch, int64_t prompt, int tokens) {
    std::vector<DimValues> steps(1 + tokens, {{"batch", batch}, {"seq", 1}});
    steps[0]["seq"] = prompt;
    return steps;
  }

  Runner RunnerWith(const CompileOptions& options = {}) const {
    return Runner::Create(Compile(model_, options).value(), {.threads = 1}).value();
  }

  const Graph graph_ = DecoderGraph();
  const Model model_ = DecoderModel();
  Runner runner_ = RunnerWith();
  State state_ = runner_.CreateState().value();
};

TEST_F(StateTest, CacheGrowsWithoutBeingCopied) {
  runner_.SetProfiling(true);
  CheckSteps(graph_, model_, runner_, state_, Decoding(2, 5, 100));
  EXPECT_THAT(*state_.Shape("keys"), ElementsAre(2, 2, 105, 8));
  EXPECT_EQ(state_.copied_bytes(), 0);
  // Nor does a step write more than one token's worth.
  ASSERT_FALSE(runner_.Profile().empty());
  for (const StepProfile& step : runner_.Profile()) {
    EXPECT_LE(ElementCount(step.result.shape).value(), 2 * 2 * 8) << step.kernel;
  }
}

TEST_F(StateTest, ResetStartsAgainAtAnySize) {
  CheckSteps(graph_, model_, runner_, state_, Decoding(2, 40, 2));
  state_.Reset();
  EXPECT_EQ(state_.Get("keys")->size(), 0);
  CheckSteps(graph_, model_, runner_, state_, Decoding(3, 2, 2));
  EXPECT_THAT(state_.Get("count")->values<float>(), ElementsAre(3, 3, 3));
}

TEST_F(StateTest, SetResumesWhatGetSaved) {
  ASSERT_TRUE(runner_.Run(Tokens(2, 5), state_).ok());
  State other = runner_.CreateState().value();
  for (const std::string& name : state_.names()) {
    ASSERT_EQ(other.Set(name, *state_.Get(name)), absl::OkStatus());
    EXPECT_TRUE(*other.Get(name) == *state_.Get(name));
  }
  EXPECT_TRUE(runner_.Run(Tokens(2, 3, 2), other).value() ==
              runner_.Run(Tokens(2, 3, 2), state_).value());
  EXPECT_TRUE(*other.Get("keys") == *state_.Get("keys"));
}

TEST_F(StateTest, RefusedRunChangesNothing) {
  Runner bounded = RunnerWith({.max_dims = {{"seq", 8}}});
  EXPECT_THAT(bounded.Run(Tokens(3, 9), state_).status().message(), HasSubstr("at most 8"));
  ASSERT_TRUE(bounded.Run(Tokens(2, 5), state_).ok());
  const Tensor keys = *state_.Get("keys");
  EXPECT_THAT(bounded.Run(Tokens(3, 1), state_).status().message(), HasSubstr("input 'keys' is"));
  EXPECT_THAT(bounded.Run(TensorMap(), state_).status().message(), HasSubstr("input 'x'"));
  EXPECT_THAT(bounded.Run({{"keys", keys}}, state_).status().message(),
              HasSubstr("comes from the state"));
  EXPECT_TRUE(*state_.Get("keys") == keys);
  EXPECT_THAT(state_.Get("count")->values<float>(), ElementsAre(1, 1));
}

TEST_F(StateTest, WritesIntoTheCallersOutputs) {
  State other = runner_.CreateState().value();
  const Tensor y = Tensor::Zeros(DType::kF32, {1, 4, 2, 8}).value();
  std::vector<Tensor> outputs = {y};
  ASSERT_EQ(runner_.Run({Tokens(1, 4)["x"]}, absl::MakeSpan(outputs), state_), absl::OkStatus());
  EXPECT_TRUE(y == runner_.Run(Tokens(1, 4), other)->at("y"));
  EXPECT_THAT(runner_.Run({Tokens(1, 4)["x"]}, {}, state_).message(), HasSubstr("1 outputs"));
}

TEST_F(StateTest, GrowingStateNeedsAState) {
  const std::vector<Tensor> inputs =
      RandomInputs(graph_, 1, {{"batch", 2}, {"seq", 1}, {"past", 3}});
  EXPECT_THAT(runner_.Run(inputs).status().message(), HasSubstr("needs a State"));
  std::vector<Tensor> outputs = {Tensor::Zeros(DType::kF32, {2, 2, 4, 8}).value(), {}, {}};
  EXPECT_THAT(runner_.Run(inputs, absl::MakeSpan(outputs)).message(), HasSubstr("needs a State"));
}

TEST_F(StateTest, HoldsAMemoryBudget) {
  const DimValues bounds = {{"batch", 2}, {"seq", 8}, {"past", 16}};
  Runner runner = RunnerWith({.max_dims = bounds, .memory_budget = MemoryBudget{16 << 20, 1}});
  CheckSteps(graph_, model_, runner, state_, Decoding(2, 8, 9));
  EXPECT_THAT(runner.Run(Tokens(2, 1), state_).status().message(), HasSubstr("'past' is 17"));
  const auto short_cache = PlanMemory(model_, {{.max_dims = bounds}});
  const auto long_cache =
      PlanMemory(model_, {{.max_dims = {{"batch", 2}, {"seq", 8}, {"past", 16 + 1024}}}});
  EXPECT_EQ(long_cache->resident_state_bytes - short_cache->resident_state_bytes, 1024 * 128);
}

TEST_F(StateTest, SessionServesAStateOnEachThread) {
  const Session session = Session::Create(model_, {.threads = 1}).value();
  const auto run = [&](const TensorMap& inputs, State& state) {
    return session.Run(inputs, state);
  };
  {
    std::vector<std::jthread> threads;
    for (const int64_t batch : {1, 2, 3}) {
      threads.emplace_back([&, batch] {
        State state = session.CreateState().value();
        CheckSteps(graph_, model_, run, state, Decoding(batch, 3, 10));
      });
    }
  }
  EXPECT_EQ(session.compilations(), 1);
}

// With numbers for sizes, the first run has nothing to append to, and so lays the cache out
// densely.
TEST_F(StateTest, MovesBetweenExecutablesOfFixedSizes) {
  const Session session =
      Session::Create(model_, {.compile = {.memory_budget = MemoryBudget{16 << 20}}, .threads = 1})
          .value();
  const auto run = [&](const TensorMap& inputs, State& state) {
    return session.Run(inputs, state);
  };
  CheckSteps(graph_, model_, run, state_, Decoding(2, 3, 3));
  EXPECT_EQ(session.compilations(), 4);
}

TEST_F(StateTest, RefusesWhatIsNotItsOwn) {
  EXPECT_EQ(state_.Get("x").status().code(), absl::StatusCode::kNotFound);
  EXPECT_THAT(state_.Set("count", Tensor::Of<int32_t>({1}, {1})).message(),
              HasSubstr("state 'count' is f32[batch], but got i32[1]"));
  const Model plain = Model::FromGraph(graph_).value();
  EXPECT_THAT(Session::Create(plain)->CreateState().status().message(), HasSubstr("has no state"));
  const Model fewer = plain.WithState({{"keys", "all_keys"}}).value();
  EXPECT_THAT(Session::Create(fewer)->Run(Tokens(1, 1), state_).status().message(),
              HasSubstr("another model"));
  EXPECT_THAT(Runner::Create(*Compile(fewer))->Run(Tokens(1, 1), state_).status().message(),
              HasSubstr("another model"));
}

TEST(WithState, NamesWhatCannotBeLinked) {
  const Model model = Model::FromBytes(OnnxModelBytes(R"(
      g (float[n] x, int64[1] shape) => (float[m] y, int64[1] same, float[1, n] row) {
        y = Reshape(x, shape)
        same = Identity(shape)
        axes = Constant<value = int64[1] {0}>()
        row = Unsqueeze(x, axes)
      })"))
                          .value();
  const auto fault = [&](const std::map<std::string, std::string>& links) {
    const absl::StatusOr<Model> linked = model.WithState(links);
    if (!linked.ok()) return std::string(linked.status().message());
    const TensorMap inputs = {{"x", Tensor::Of<float>({1}, {1})},
                              {"shape", Tensor::Of<int64_t>({1}, {1})}};
    return std::string(CompileFor(*linked, inputs).status().message());
  };
  EXPECT_THAT(fault({{"z", "y"}}), HasSubstr("no input 'z'"));
  EXPECT_THAT(fault({{"x", "z"}}), HasSubstr("no output 'z'"));
  EXPECT_THAT(fault({{"x", "y"}, {"shape", "y"}}), HasSubstr("linked twice"));
  EXPECT_THAT(fault({{"x", "row"}}), HasSubstr("cannot update input 'x'"));
  EXPECT_THAT(fault({{"x", "same"}}), HasSubstr("cannot update input 'x'"));
}

TEST(WithState, CarriesARecurrentStateOfAnOnnxModel) {
  const Model model = Model::FromBytes(OnnxModelBytes(R"(
      g (float[n, 2] x, float[n, 2] h) => (float[n, 2] y, float[n, 2] next) {
        next = Add(h, x)
        y = Mul(h, x)
      })"))
                          ->WithState({{"h", "next"}})
                          .value();
  const Session session = Session::Create(model).value();
  State state = session.CreateState().value();
  const TensorMap inputs = {{"x", Tensor::Of<float>({1, 2}, {2, 3})}};
  EXPECT_THAT(session.Run(inputs, state)->at("y").values<float>(), ElementsAre(0, 0));
  EXPECT_THAT(session.Run(inputs, state)->at("y").values<float>(), ElementsAre(4, 9));
  EXPECT_THAT(state.Get("h")->values<float>(), ElementsAre(4, 6));
}

TEST(RandomState, AgreesWithFeedingOutputsBack) {
  for (uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    CheckRandomGrowingState(nullptr, seed);
  }
}

}  // namespace
}  // namespace thimble
