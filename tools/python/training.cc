// Compiling a training step, and the trainer.

#include "thimble/training.h"

#include <nanobind/stl/pair.h>

#include "tools/python/api.h"
#include "tools/python/parts.h"

namespace thimble::python {
namespace {

// NOLINTBEGIN(google-explicit-constructor)
class ExamplesLike : public nb::object {
  NB_OBJECT_DEFAULT(ExamplesLike, object,
                    "collections.abc.Mapping[str, object] | str | os.PathLike[str]", IsAnything)
};
// NOLINTEND(google-explicit-constructor)

using TrainerHandle = Exclusive<Trainer>;
using Patterns = std::vector<std::string>;

Examples ToExamples(nb::handle examples) {
  if (nb::hasattr(examples, "keys")) return ExamplesOf(ToTensorMap(examples));
  const std::string path = ToPath(examples);
  return Call([&] { return OpenExamples(path); });
}

Batch ToBatch(nb::handle inputs, nb::handle labels) {
  return {ToTensorMap(inputs), labels.is_none() ? Tensor() : ToTensor(labels, "labels")};
}

void InitTrainingOptions(
    TrainingOptions* self, int64_t max_batch, std::string_view loss, const std::string& loss_output,
    int64_t ignore_index, std::string_view optimizer, double momentum, bool nesterov,
    std::pair<double, double> betas, double epsilon, std::optional<double> weight_decay,
    double clip_norm, std::optional<int64_t> head_classes, uint64_t head_seed, bool freeze_rest,
    const Patterns& train_only, const Patterns& freeze, bool accumulates,
    const std::optional<ExampleShapes>& example_shapes, const std::optional<DeviceLike>& device,
    const std::optional<SizeLike>& memory_budget, const std::optional<PathLike>& spill_dir,
    const std::optional<SwapOptions>& swap) {
  TrainingOptions options = {
      .device = ToDeviceOrNull(device),
      .max_batch = max_batch,
      .example_shapes = example_shapes.value_or(ExampleShapes()),
      .loss = {Choose<LossOptions::Kind>("loss", loss, {"cross-entropy", "mse", "model"}),
               loss_output, ignore_index},
      .optimizer = {Choose<OptimizerOptions::Kind>("optimizer", optimizer, {"sgd", "adamw"}),
                    momentum, nesterov, betas.first, betas.second, epsilon, weight_decay,
                    clip_norm},
      .train_only = train_only,
      .freeze = freeze,
      .accumulates = accumulates,
      .spill_dir = ToPathOrEmpty(spill_dir),
      .swap = swap};
  if (head_classes || freeze_rest)
    options.head = {head_classes.value_or(0), head_seed, freeze_rest};
  if (memory_budget) options.memory_budget = MemoryBudget{ToBytes(*memory_budget)};
  new (self) TrainingOptions(std::move(options));
}

void BindTrainingStep(nb::module_& module) {
  const OptimizerOptions defaults;
  nb::class_<TrainingOptions>(module, "TrainingOptions")
      .def("__init__", InitTrainingOptions, nb::kw_only(), "max_batch"_a,
           "loss"_a = "cross-entropy", "loss_output"_a = "",
           "ignore_index"_a = LossOptions().ignore_index, "optimizer"_a = "sgd", "momentum"_a = 0.0,
           "nesterov"_a = false, "betas"_a = std::pair(defaults.beta1, defaults.beta2),
           "epsilon"_a = defaults.epsilon, "weight_decay"_a = nb::none(), "clip_norm"_a = 0.0,
           "head_classes"_a = nb::none(), "head_seed"_a = 0, "freeze_rest"_a = false,
           "train_only"_a = nb::tuple(), "freeze"_a = nb::tuple(), "accumulates"_a = false,
           "example_shapes"_a = nb::none(), "device"_a = nb::none(), "memory_budget"_a = nb::none(),
           "spill_dir"_a = nb::none(), "swap"_a = nb::none());
  using Step = TrainingExecutable;
  nb::class_<Step>(module, "TrainingExecutable", "A training step, and the weights to start from.")
      .def_static(
          "load",
          [](const PathLike& path, const std::optional<DeviceLike>& device) {
            const std::string file = ToPath(path);
            const LoadOptions options = {.device = ToDeviceOrNull(device)};
            return Call([&] { return Step::Load(file, options); });
          },
          "path"_a, nb::kw_only(), "device"_a = nb::none(), "Opens what export_training wrote.")
      .def_prop_ro("inputs", [](const Step& self) { return ToNodeArgs(self.inputs()); })
      .def_prop_ro("parameters", [](const Step& self) { return ToNodeArgs(self.parameters()); })
      .def_prop_ro("statistics", [](const Step& self) { return ToNodeArgs(self.statistics()); })
      .def_prop_ro("frozen", [](const Step& self) { return ToNodeArgs(self.frozen()); })
      .def_prop_ro("max_batch", &Step::max_batch)
      .def_prop_ro("warnings", [](const Step& self) {
        return std::vector(self.warnings().begin(), self.warnings().end());
      });
  module.def(
      "compile_training",
      [](const ModelLike& model, const TrainingOptions& options) {
        const Model opened = ToModel(model);
        return Call([&] { return CompileTraining(opened, options); });
      },
      "model"_a, "options"_a, "Compiles an ONNX model together with its loss and optimiser.");
  module.def(
      "export_training",
      [](const ModelLike& model, const PathLike& folder, const TrainingOptions& options) {
        const Model opened = ToModel(model);
        const std::string path = ToPath(folder);
        return Call([&] { return ExportTraining(opened, path, options); });
      },
      "model"_a, "folder"_a, "options"_a, "Gives the paths of the files.");
  module.def(
      "plan_training_memory",
      [](const ModelLike& model, const TrainingOptions& options, int curve_points) {
        const Model opened = ToModel(model);
        return Call([&] { return PlanTrainingMemory(opened, options, curve_points); });
      },
      "model"_a, "options"_a, nb::kw_only(), "curve_points"_a = 0);
}

// What a callback or a signal's handler raises stops the run between two steps, so that its
// checkpoint is written, and is raised after that.
std::optional<Metrics> FitTrainer(
    TrainerHandle& self, const ExamplesLike& examples, const std::string& labels, int64_t batch,
    int64_t steps, int64_t epochs, int64_t accumulate, bool drop_last, bool shuffle,
    double learning_rate, int64_t warmup_steps, std::string_view schedule, double final_rate,
    const std::optional<PathLike>& checkpoint, std::string_view existing, int64_t checkpoint_every,
    const std::optional<ExamplesLike>& held_out, int64_t evaluate_every,
    const std::optional<Callable>& on_step, const std::optional<Callable>& on_evaluation) {
  Callbacks callbacks;
  const Examples data = ToExamples(examples);
  const FitOptions options = {
      .data = {labels, batch},
      .steps = steps,
      .epochs = epochs,
      .accumulate = accumulate,
      .drop_last = drop_last,
      .shuffle = shuffle,
      .schedule = {learning_rate, warmup_steps,
                   Choose<Schedule::Decay>("schedule", schedule, {"constant", "cosine"}),
                   final_rate},
      .checkpoint = {ToPathOrEmpty(checkpoint),
                     Choose<CheckpointOptions::Existing>("existing", existing,
                                                         {"refuse", "resume", "replace"}),
                     checkpoint_every},
      .held_out = held_out ? std::optional(ToExamples(*held_out)) : std::nullopt,
      .evaluate_every_steps = evaluate_every,
      .on_step =
          [&](const Progress& progress) {
            if (on_step) callbacks.Run([&] { (*on_step)(Progress(progress)); }).IgnoreError();
            return absl::OkStatus();
          },
      .on_evaluation =
          [&](int64_t step, const Metrics& metrics) {
            if (on_evaluation) {
              callbacks.Run([&] { (*on_evaluation)(step, Metrics(metrics)); }).IgnoreError();
            }
            return absl::OkStatus();
          },
      .should_stop = [&] { return !callbacks.Run([] {}).ok(); }};
  const auto fit = [&](Trainer& trainer) { return Fit(trainer, data, options); };
  return callbacks.Call([&] { return self.With(fit); }).evaluation;
}

template <auto kFunction>
void CallWithPath(TrainerHandle& self, const PathLike& path) {
  const std::string file = ToPath(path);
  self.Call([&](Trainer& trainer) { return std::invoke(kFunction, trainer, file); });
}

void BindTrainer(nb::module_& module) {
  nb::class_<Metrics>(module, "Metrics")
      .def_ro("examples", &Metrics::examples)
      .def_ro("loss", &Metrics::loss)
      .def_ro("accuracy", &Metrics::accuracy)
      .def("__repr__", [](const Metrics& metrics) {
        return nb::str("Metrics(examples={}, loss={}, accuracy={})")
            .format(metrics.examples, metrics.loss, metrics.accuracy);
      });
  nb::class_<Progress>(module, "Progress", "Where a run stands after a step.")
      .def_ro("step", &Progress::step)
      .def_ro("steps", &Progress::steps)
      .def_ro("epochs", &Progress::epochs)
      .def_ro("examples", &Progress::examples)
      .def_ro("loss", &Progress::loss)
      .def_ro("learning_rate", &Progress::learning_rate)
      .def_ro("seconds", &Progress::seconds);
  const double rate = StepOptions().learning_rate;
  nb::class_<TrainerHandle>(module, "Trainer", "Weights and an optimiser's state, on a device.")
      .def(
          "__init__",
          [](TrainerHandle* self, const TrainingExecutable& executable,
             const std::optional<DeviceLike>& device, int threads, uint64_t seed,
             const DumperHandle* dump) {
            TrainerOptions options = {ToDeviceOrNull(device), threads, seed};
            options.dump = ToDumper(dump);
            new (self) TrainerHandle(Call([&] { return Trainer::Create(executable, options); }),
                                     "trainer");
          },
          "executable"_a, nb::kw_only(), "device"_a = nb::none(), "threads"_a = 0, "seed"_a = 0,
          "dump"_a = nb::none())
      .def(
          "step",
          [](TrainerHandle& self, const NamedArrays& inputs, const ArrayLike& labels,
             double learning_rate) {
            const Batch batch = ToBatch(inputs, labels);
            return self.Call([&](Trainer& t) { return t.Step(batch, {learning_rate}); });
          },
          "inputs"_a, "labels"_a = nb::none(), nb::kw_only(), "learning_rate"_a = rate,
          "Makes one update, and gives the mean loss before it.")
      .def(
          "step_accumulated",
          [](TrainerHandle& self, const std::vector<std::pair<NamedArrays, ArrayLike>>& given,
             double learning_rate) {
            std::vector<Batch> batches;
            batches.reserve(given.size());
            for (const auto& [inputs, labels] : given) batches.push_back(ToBatch(inputs, labels));
            return self.Call([&](Trainer& t) { return t.Step(batches, {learning_rate}); });
          },
          "batches"_a, nb::kw_only(), "learning_rate"_a = rate,
          "One update from several pairs of inputs and labels.")
      .def(
          "evaluate",
          [](TrainerHandle& self, const NamedArrays& inputs, const ArrayLike& labels) {
            const Batch batch = ToBatch(inputs, labels);
            return self.Call([&](Trainer& t) { return t.Evaluate(batch); });
          },
          "inputs"_a, "labels"_a = nb::none(), "Scores one batch in inference mode.")
      .def("fit", FitTrainer, "examples"_a, nb::kw_only(), "labels"_a = "labels", "batch"_a = 0,
           "steps"_a = 0, "epochs"_a = 0, "accumulate"_a = 1, "drop_last"_a = false,
           "shuffle"_a = true, "learning_rate"_a = rate, "warmup_steps"_a = 0,
           "schedule"_a = "constant", "final_rate"_a = 0.0, "checkpoint"_a = nb::none(),
           "existing"_a = "refuse", "checkpoint_every"_a = 0, "held_out"_a = nb::none(),
           "evaluate_every"_a = 0, "on_step"_a = nb::none(), "on_evaluation"_a = nb::none(),
           "Trains on arrays by name, or on a file of them. Gives the last score on `held_out`.")
      .def(
          "weight",
          [](TrainerHandle& self, const std::string& name) {
            return ToArray(self.Call([&](Trainer& t) { return t.Weight(name); }));
          },
          "name"_a, "A copy of a parameter or a statistic.")
      .def("save_checkpoint", CallWithPath<&Trainer::SaveCheckpoint>, "folder"_a)
      .def("load_checkpoint", CallWithPath<&Trainer::LoadCheckpoint>, "folder"_a)
      .def("save_onnx", CallWithPath<&SaveOnnx>, "path"_a)
      .def_prop_ro(
          "steps",
          [](TrainerHandle& self) { return self.Read([](Trainer& t) { return t.steps(); }); })
      .def_prop_ro("planned_bytes", [](TrainerHandle& self) {
        return self.Read([](Trainer& t) { return t.planned_bytes(); });
      });
}

}  // namespace

void BindTraining(nb::module_& module) {
  BindTrainingStep(module);
  BindTrainer(module);
}

}  // namespace thimble::python
