# The thin public libraries, whose headers are included as "thimble/...".

load("//third_party:embed.bzl", "embed_files")
load("//third_party/precompiled:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = [
    "//:__pkg__",
    "//tools:__subpackages__",
])

# Apart from the libraries, so that `strip_include_prefix` touches no private header.
cc_library(
    name = "runtime_headers",
    hdrs = [
        "thimble/dump.h",
        "thimble/remote.h",
        "thimble/runtime.h",
        "thimble/state.h",
    ],
    strip_include_prefix = "/tools/api",
    visibility = ["//visibility:private"],
    deps = [
        "//backends:remote_parameters",
        "//backends/dump:config",
        "//backends/dump:reader",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "runtime_internal",
    srcs = [
        "budget/exports.cc",
        "budget/exports.h",
        "budget/overhead.cc",
        "dataset_reader.cc",
        "devices.cc",
        "dump.cc",
        "load.cc",
        "remote.cc",
        "runtime.cc",
        "state_store.cc",
    ],
    hdrs = [
        "budget/overhead.h",
        "devices.h",
        "dump_graphs.h",
        "executable_state.h",
        "load.h",
        "no_throw.h",
        "runner_state.h",
        "state_store.h",
    ],
    visibility = [
        "//tools/api/debug:__pkg__",
        "//tools/cli:__pkg__",
        "//tools/stress:__pkg__",
    ],
    deps = [
        ":runtime_headers",
        "//backends:device",
        "//backends:executor",
        "//backends:remote_device",
        "//backends/cpu",
        "//backends/cpu:target",
        "//backends/dump:recorder",
        "//exporter:files",
        "//ir:footprint",
        "//ir:largest",
        "//ir:plan",
        "//ir:state",
        "//ir:status",
        "//ir/io:atomic_file",
        "//ir/io:byte_count",
        "//ir/io:file",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "runtime",
    deps = [
        ":runtime_headers",
        ":runtime_internal",
    ],
)

embed_files(
    name = "memory_page_files",
    srcs = ["budget/page.html"],
    function = "MemoryPageFiles",
    header = "tools/api/budget/embedded.h",
)

cc_library(
    name = "compiler",
    srcs = [
        "budget/embedded.h",
        "budget/page.cc",
        "budget/planner.cc",
        "budget/planner.h",
        "budget/report.cc",
        "budget/report.h",
        "compiler.cc",
        "export.cc",
        "export_dataset.cc",
        "model.cc",
        "model_state.h",
        "pack_plan.cc",
        "session.cc",
        ":memory_page_files",
    ],
    hdrs = [
        "thimble/builder.h",
        "thimble/compiler.h",
        "thimble/memory.h",
    ],
    strip_include_prefix = "/tools/api",
    deps = [
        ":runtime",
        ":runtime_internal",
        "//backends:device",
        "//backends:executor",
        "//exporter:export_writer",
        "//exporter:files",
        "//ir:builder",
        "//ir:description",
        "//ir:footprint",
        "//ir:graph",
        "//ir:plan",
        "//ir:state",
        "//ir:status",
        "//ir:swap_options",
        "//ir/io:byte_count",
        "//ir/io:file",
        "//ir/onnx:import",
        "//ir/onnx:model",
        "//ir/rules:verify",
        "//passes:pipeline",
        "//passes/lower",
        "//passes/memory:fit",
        "//passes/memory/split",
        "//passes/memory/swap",
        "//third_party:abseil",
    ],
)

# Linking it is what makes OpenCL's target and devices known by name.
cc_library(
    name = "opencl",
    srcs = ["opencl.cc"],
    hdrs = ["thimble/opencl.h"],
    strip_include_prefix = "/tools/api",
    deps = [
        ":runtime",
        ":runtime_internal",
        "//backends/opencl",
        "//backends/opencl:context",
        "//backends/opencl/kernels",
        "//ir:status",
        "//third_party:abseil",
        "//third_party:opencl",
    ],
    alwayslink = True,
)

cc_library(
    name = "trainer_headers",
    hdrs = ["thimble/trainer.h"],
    strip_include_prefix = "/tools/api",
    visibility = ["//visibility:private"],
    deps = [
        ":runtime_headers",
        "//backends:communicator",
        "//ir/io:examples",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "trainer_internal",
    srcs = [
        "train/batches.cc",
        "train/checkpoints.cc",
        "train/executable.cc",
        "train/feed.cc",
        "train/fit.cc",
        "train/group.cc",
        "train/order.cc",
        "train/trainer.cc",
        "train/trainer_state.cc",
    ],
    hdrs = [
        "train/batches.h",
        "train/checkpoints.h",
        "train/executable.h",
        "train/feed.h",
        "train/group.h",
        "train/order.h",
        "train/trainer_state.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":runtime_internal",
        ":trainer_headers",
        "//backends:collectives",
        "//backends:communicator",
        "//backends:device",
        "//backends:executor",
        "//exporter:files",
        "//ir:footprint",
        "//ir:graph",
        "//ir:random",
        "//ir:status",
        "//ir:training",
        "//ir/io:atomic_file",
        "//ir/io:byte_count",
        "//ir/io:npz",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "trainer",
    deps = [
        ":runtime",
        ":trainer_headers",
        ":trainer_internal",
    ],
)

cc_library(
    name = "training",
    srcs = [
        "budget/compiled_once.cc",
        "budget/compiled_once.h",
        "budget/planner.h",
        "budget/report.h",
        "model_state.h",
        "train/step_builder.cc",
        "train/step_builder.h",
        "train/training.cc",
    ],
    hdrs = ["thimble/training.h"],
    strip_include_prefix = "/tools/api",
    deps = [
        ":compiler",
        ":runtime_internal",
        ":trainer",
        ":trainer_internal",
        "//backends:device",
        "//exporter:export_writer",
        "//exporter:files",
        "//ir:plan",
        "//ir:status",
        "//ir:training",
        "//ir/onnx:import",
        "//ir/onnx:training",
        "//passes/lower",
        "//passes/memory:fit",
        "//passes/train",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "debug_headers",
    hdrs = ["thimble/debug.h"],
    strip_include_prefix = "/tools/api",
    visibility = ["//tools/api/debug:__pkg__"],
    deps = [
        ":compiler",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "debug",
    deps = [
        ":debug_headers",
        "//tools/api/debug",
    ],
)

# Nothing else links MPI.
cc_library(
    name = "mpi",
    hdrs = ["thimble/mpi.h"],
    strip_include_prefix = "/tools/api",
    deps = ["//backends/mpi"],
)

cc_library(
    name = "npy",
    hdrs = ["thimble/npy.h"],
    strip_include_prefix = "/tools/api",
    deps = [
        "//ir/io:npy",
        "//ir/io:npz",
    ],
)

cc_library(
    name = "state_checks",
    testonly = True,
    srcs = ["state_checks.cc"],
    hdrs = ["state_checks.h"],
    deps = [
        ":compiler",
        "//ir:random",
        "//ir/eval",
        "//ir/io:scratch_folder",
        "//ir/testing",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)

cc_test(
    name = "api_test",
    srcs = [
        "compiler_test.cc",
        "runtime_test.cc",
        "state_test.cc",
    ],
    deps = [
        ":compiler",
        ":runtime",
        ":state_checks",
        "//ir/eval",
        "//ir/testing",
        "//third_party:googletest_main",
        "//tools/testing:allocations",
        "//tools/testing:onnx_text",
    ],
)

cc_test(
    name = "export_test",
    srcs = [
        "budget/budget_test.cc",
        "export_test.cc",
        "mutation_test.cc",
        "narrow_test.cc",
    ],
    deps = [
        ":compiler",
        ":runtime_internal",
        "//backends:executor",
        "//backends/cpu",
        "//exporter:files",
        "//ir:random",
        "//ir:status",
        "//ir/eval",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//ir/testing",
        "//third_party:abseil",
        "//third_party:googletest_main",
        "//tools/testing:onnx_text",
    ],
)

cc_library(
    name = "training_testing",
    testonly = True,
    hdrs = ["train/testing.h"],
    deps = [
        ":training",
        "//ir:random",
        "//ir/testing",
        "//tools/testing:onnx_text",
    ],
)

cc_binary(
    name = "planning_benchmark",
    testonly = True,
    srcs = ["budget/planning_benchmark.cc"],
    deps = [
        ":compiler",
        ":training_testing",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "training_test",
    srcs = glob(["train/*_test.cc"]),
    deps = [
        ":trainer_internal",
        ":training_testing",
        "//ir:random",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//third_party:googletest_main",
    ],
)

cc_test(
    name = "dump_test",
    srcs = [
        "dump_test.cc",
        "//backends/dump:config_test.cc",
        "//backends/dump:elements_test.cc",
    ],
    deps = [
        ":npy",
        ":runtime",
        ":training_testing",
        "//backends/cpu",
        "//backends/cpu:target",
        "//backends/dump:config",
        "//backends/dump:elements",
        "//backends/dump:recorder",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//ir/testing",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
