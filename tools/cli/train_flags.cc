#include "tools/cli/train_flags.h"

#include <limits>

#include "absl/strings/str_join.h"
#include "backends/cpu/cpu_device.h"
#include "tools/cli/flags.h"

namespace thimble {
namespace {

constexpr int64_t kMaxCount = int64_t{1} << 53;
constexpr double kMaxFloat = std::numeric_limits<float>::max();
constexpr std::string_view kStepGroup = "THE STEP (an exported one has these compiled in)";

CLI::Option* AddCount(CLI::App& command, const std::string& flag, int64_t& value,
                      const std::string& help, int64_t high = kMaxCount) {
  return AddNumber(command, flag, value, int64_t{1}, high, help);
}

CLI::Option* AddReal(CLI::App& command, const std::string& flag, double& value,
                     const std::string& help, double high = kMaxFloat) {
  return AddNumber(command, flag, value, 0.0, high, help)->type_name("X");
}

template <typename Kind>
void AddChoice(CLI::App& command, const std::string& flag, Kind& value,
               const std::vector<std::pair<std::string, Kind>>& choices, const std::string& help) {
  const std::string names = absl::StrJoin(
      choices, "|", [](std::string* out, const auto& choice) { *out += choice.first; });
  const auto parse = [=, &value](const std::string& word) {
    const auto found = std::ranges::find(choices, word, &std::pair<std::string, Kind>::first);
    if (found == choices.end()) {
      throw CLI::ValidationError(flag, absl::StrCat("expected ", names, ", but got '", word, "'"));
    }
    value = found->second;
  };
  command.add_option_function<std::string>(flag, parse, help)->type_name(names);
}

void DescribeData(CLI::App& command, TrainRequest& train) {
  FitOptions& fit = train.fit;
  AddPath(command, "--inputs", train.inputs,
          "A .npz file or an exported dataset; the first axis of each array counts examples");
  AddPath(command, "--labels", train.labels, "The array of targets", "KEY");
  AddRepeated(command, "--array", "INPUT=KEY", "The array for an input (default: that of its name)",
              [&train](const std::string& word) {
                const size_t equals = word.rfind('=');
                if (equals == 0 || equals == std::string::npos || word.ends_with('=')) {
                  throw CLI::ValidationError(
                      "--array", absl::StrCat("expected INPUT=KEY, but got '", word, "'"));
                }
                train.arrays[word.substr(0, equals)] = word.substr(equals + 1);
              });
  AddCount(command, "--batch", fit.data.batch, "The examples in a batch, over all processes",
           kMaxSymbolValue)
      ->required();
  AddCount(command, "--accumulate", fit.accumulate, "The batches in one step (default: 1)");
  command.add_flag_callback(
      "--no-shuffle", [&fit] { fit.shuffle = false; }, "Take the examples in the file's order");
  command.add_flag("--drop-last", fit.drop_last, "Leave out a short last batch");
  AddNumber(command, "--seed", train.seed, uint64_t{0}, ~uint64_t{0},
            "The seed of the order, of dropout and of a new head (default: 0)");
  CLI::Option* held_out = AddPath(command, "--eval", train.held_out,
                                  "Held-out examples, scored after each epoch and at the end");
  AddCount(command, "--eval-every", fit.evaluate_every_steps, "Score them every N steps instead")
      ->needs(held_out);
}

void DescribeSchedule(CLI::App& command, FitOptions& fit) {
  AddCount(command, "--steps", fit.steps, "End after this many updates, going round the data");
  AddCount(command, "--epochs", fit.epochs, "End after this many passes")->excludes("--steps");
  AddReal(command, "--lr", fit.schedule.learning_rate, "The learning rate");
  AddNumber(command, "--warmup-steps", fit.schedule.warmup_steps, int64_t{0}, kMaxCount,
            "Raise the rate linearly over the first N steps");
  AddChoice(command, "--schedule", fit.schedule.decay,
            {{"constant", Schedule::Decay::kNone}, {"cosine", Schedule::Decay::kCosine}},
            "The rate after that (default: constant)");
  AddReal(command, "--final-lr", fit.schedule.final_rate, "Where the cosine ends (default: 0)");
}

void DescribeStep(CLI::App& command, TrainRequest& train) {
  LossOptions& loss = train.training.loss;
  AddChoice(command, "--loss", loss.kind,
            {{"cross-entropy", LossOptions::Kind::kCrossEntropy},
             {"mse", LossOptions::Kind::kMeanSquaredError},
             {"model", LossOptions::Kind::kModelOutput}},
            "`model` takes the output itself as the loss (default: cross-entropy)");
  command.add_option("--loss-output", loss.output, "The output to score (default: the first)")
      ->type_name("NAME");
  AddNumber(command, "--ignore-index", loss.ignore_index, -kMaxCount, kMaxCount,
            "The label that cross-entropy leaves out (default: -100)");

  OptimizerOptions& optimizer = train.training.optimizer;
  AddChoice(command, "--optimizer", optimizer.kind,
            {{"sgd", OptimizerOptions::Kind::kSgd}, {"adamw", OptimizerOptions::Kind::kAdamW}},
            "As PyTorch defines it (default: sgd)");
  AddReal(command, "--momentum", optimizer.momentum, "For SGD (default: 0)");
  command.add_flag("--nesterov", optimizer.nesterov, "Use Nesterov's momentum")
      ->needs("--momentum");
  AddReal(command, "--beta1", optimizer.beta1, "For AdamW (default: 0.9)", 1);
  AddReal(command, "--beta2", optimizer.beta2, "For AdamW (default: 0.999)", 1);
  AddReal(command, "--epsilon", optimizer.epsilon, "For AdamW (default: 1e-8)");
  const auto set_decay = [&optimizer](const std::string& text) {
    optimizer.weight_decay = ParseNumber("--weight-decay", text, 0.0, kMaxFloat);
  };
  command
      .add_option_function<std::string>("--weight-decay", set_decay,
                                        "Of every parameter (default: 0, and 0.01 for AdamW)")
      ->type_name("X");
  AddReal(command, "--clip-norm", optimizer.clip_norm, "The largest norm of all gradients");

  CLI::Option* classes = AddCount(command, "--classes", train.head.classes,
                                  "Replace the last layer with a fresh one", kMaxSymbolValue);
  command.add_flag("--head-only", train.head.freeze_rest, "Train only that layer")->needs(classes);
  AddRepeated(command, "--freeze", "PATTERN", "Leave the weights of such names as they are",
              [&train](const std::string& word) { train.training.freeze.push_back(word); });
  AddRepeated(command, "--train-only", "PATTERN", "Train only the weights of such names",
              [&train](const std::string& word) { train.training.train_only.push_back(word); });
}

void DescribeResults(CLI::App& command, TrainRequest& train) {
  CheckpointOptions& options = train.fit.checkpoint;
  AddPath(command, "--save", train.save, "Write the model with its new weights", "FILE.onnx");
  CLI::Option* checkpoint =
      AddPath(command, "--checkpoint", train.checkpoint, "Keep a checkpoint here", "FOLDER");
  AddCount(command, "--checkpoint-every", options.every_steps,
           "Write it every N steps (default: by time)")
      ->needs(checkpoint);
  command
      .add_flag_callback(
          "--resume", [&options] { options.existing = CheckpointOptions::Existing::kResume; },
          "Go on from the checkpoint, if there is one")
      ->needs(checkpoint);
  command
      .add_flag_callback(
          "--restart", [&options] { options.existing = CheckpointOptions::Existing::kReplace; },
          "Start afresh, and replace the checkpoint")
      ->needs(checkpoint)
      ->excludes("--resume");
  AddPath(command, "--log", train.log, "Log each step and evaluation as JSON Lines", "FILE.jsonl");
  command.add_flag("--profile", train.profile, "List each kernel of the step with its time");
  CLI::Option* exported = AddPath(command, "--export", train.export_dir,
                                  "Train nothing, and export the step for --device", "FOLDER");
  for (const char* flag : {"--steps", "--epochs", "--lr", "--warmup-steps", "--schedule", "--eval",
                           "--save", "--checkpoint", "--log", "--profile"}) {
    exported->excludes(flag);
  }
}

void CheckTogether(const CLI::App& command, const TrainRequest& train) {
  const auto given = [&](const char* flag) { return command.count(flag) > 0; };
  const auto only_with = [&](const char* flag, bool holds, const char* other) {
    if (given(flag) && !holds) throw CLI::ValidationError(absl::StrCat(flag, " is for ", other));
  };
  const bool is_sgd = train.training.optimizer.kind == OptimizerOptions::Kind::kSgd;
  only_with("--momentum", is_sgd || train.training.optimizer.momentum == 0, "--optimizer sgd");
  for (const char* flag : {"--beta1", "--beta2", "--epsilon"}) {
    only_with(flag, !is_sgd, "--optimizer adamw");
  }
  only_with("--ignore-index", train.training.loss.kind == LossOptions::Kind::kCrossEntropy,
            "--loss cross-entropy");
  only_with("--final-lr", train.fit.schedule.decay == Schedule::Decay::kCosine,
            "--schedule cosine");
  if (train.export_dir || train.plan) return;
  for (const char* flag : {"--inputs", "--lr"}) {
    if (!given(flag)) throw CLI::RequiredError(flag);
  }
  if (!given("--steps") && !given("--epochs")) throw CLI::RequiredError("--steps or --epochs");
  // What an exported step needs is known only once it is open.
  const bool is_onnx = given("--loss") || train.model.ends_with(".onnx");
  if (is_onnx && !train.labels && train.training.loss.kind != LossOptions::Kind::kModelOutput) {
    throw CLI::RequiredError("--labels");
  }
}

}  // namespace

void DescribeTrain(CLI::App& command, TrainRequest& train) {
  command.add_option("MODEL", train.model, "An ONNX file, or an exported training step")
      ->required()
      ->type_name("");
  const std::string ordinary = command.option_defaults()->get_group();
  command.option_defaults()->group("DATA");
  DescribeData(command, train);
  command.option_defaults()->group("SCHEDULE");
  DescribeSchedule(command, train.fit);
  command.option_defaults()->group(std::string(kStepGroup));
  DescribeStep(command, train);
  command.option_defaults()->group("RESULTS");
  DescribeResults(command, train);
  command.option_defaults()->group(ordinary);
  command
      .add_option("--device", train.device, "Where to run; see `thimble devices` (default: cpu)")
      ->type_name("NAME");
  AddNumber(command, "--threads", train.threads, 1, kMaxThreads,
            "Threads to use (default: the cores that this process may use)");
  AddBudget(command, train.memory_budget);
  AddSpillDir(command, train.spill_dir);
  AddDump(command, train.dump);
  CLI::Option* plan = command
                          .add_flag("--plan", train.plan,
                                    "Train nothing, and show the memory that this run would use")
                          ->excludes("--export");
  AddPath(command, "--html", train.html, "Draw that plan", "FILE.html")->needs(plan);
  DescribeSwaps(command, train.training.swap);
  command.parse_complete_callback([&command, &train] {
    CheckTogether(command, train);
    for (const CLI::Option* option : command.get_options()) {
      if (option->get_group() == kStepGroup && option->count() > 0) {
        train.step_flags.push_back(option->get_name());
      }
    }
  });
}

}  // namespace thimble
