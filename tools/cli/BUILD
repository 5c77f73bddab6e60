# The `thimble` command: its arguments, its commands and their reports.

load("//backends/opencl/testing:opencl_test.bzl", "opencl_test")
load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

# These four make the small runner, and so reach no part of the compiler.
cc_library(
    name = "run",
    srcs = [
        "inputs.cc",
        "process.cc",
        "run.cc",
    ],
    hdrs = [
        "inputs.h",
        "process.h",
        "run.h",
    ],
    visibility = ["//tools/bench:__pkg__"],
    deps = [
        "//exporter:files",
        "//ir:status",
        "//ir:swap_options",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:spill_file",
        "//ir/io:tensor_file",
        "//third_party:abseil",
        "//tools/api:npy",
        "//tools/api:opencl",
        "//tools/api:runtime",
    ],
)

cc_library(
    name = "run_report",
    srcs = [
        "run_report.cc",
        "step_report.cc",
        "summary.cc",
        "summary.h",
    ],
    hdrs = [
        "json_values.h",
        "run_report.h",
        "step_report.h",
        "wording.h",
    ],
    deps = [
        ":run",
        "//ir:tensor",
        "//ir/io:byte_count",
        "//third_party:abseil",
        "//third_party:json",
    ],
)

cc_library(
    name = "program",
    srcs = [
        "flags.cc",
        "program.cc",
    ],
    hdrs = [
        "flags.h",
        "program.h",
    ],
    visibility = [
        "//tools/mpi:__pkg__",
        "//tools/placer:__pkg__",
    ],
    deps = [
        ":run",
        "//backends/cpu",
        "//ir:status",
        "//ir/io:byte_count",
        "//third_party:abseil",
        "//third_party:cli11",
    ],
)

cc_library(
    name = "runner_main",
    srcs = ["runner_main.cc"],
    visibility = ["//tools:__pkg__"],
    deps = [
        ":program",
        ":run_report",
        "//ir:status",
    ],
)

cc_library(
    name = "commands",
    srcs = [
        "devices.cc",
        "exports.cc",
        "inspect.cc",
        "inspect_export.cc",
        "opt.cc",
        "plan.cc",
        "run_model.cc",
    ],
    hdrs = [
        "commands.h",
        "exports.h",
        "plan.h",
    ],
    deps = [
        ":run",
        ":run_report",
        "//backends/cpu:target",
        "//exporter:files",
        "//ir:graph",
        "//ir:status",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:npz",
        "//ir/onnx:import",
        "//ir/text",
        "//passes:pipeline",
        "//third_party:abseil",
        "//tools/api:compiler",
        "//tools/api:npy",
        "//tools/api:runtime",
        "//tools/api:runtime_internal",
    ],
)

cc_library(
    name = "debug",
    srcs = [
        "debug.cc",
        "debug_report.cc",
        "debug_report.h",
    ],
    hdrs = ["debug.h"],
    deps = [
        ":run",
        ":run_report",
        "//exporter:files",
        "//ir:status",
        "//ir/io:atomic_file",
        "//third_party:abseil",
        "//tools/api:debug",
    ],
)

cc_library(
    name = "reports",
    srcs = [
        "json.cc",
        "text.cc",
    ],
    hdrs = [
        "json.h",
        "text.h",
    ],
    deps = [
        ":commands",
        ":run_report",
        "//ir:tensor",
        "//third_party:abseil",
        "//third_party:json",
    ],
)

cc_library(
    name = "train",
    srcs = [
        "train.cc",
        "train_flags.cc",
        "train_progress.cc",
        "train_progress.h",
        "train_report.cc",
        "train_report.h",
    ],
    hdrs = [
        "train.h",
        "train_flags.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":commands",
        ":program",
        ":run",
        ":run_report",
        "//backends/cpu",
        "//exporter:files",
        "//ir:status",
        "//ir/io:atomic_file",
        "//third_party:abseil",
        "//third_party:cli11",
        "//third_party:json",
        "//tools/api:trainer_internal",
        "//tools/api:training",
    ],
)

cc_library(
    name = "arguments",
    srcs = ["arguments.cc"],
    hdrs = ["arguments.h"],
    visibility = ["//tools/mpi:__pkg__"],
    deps = [
        ":commands",
        ":debug",
        ":program",
        ":train",
        "//backends/cpu",
        "//ir:status",
        "//passes:pipeline",
        "//third_party:abseil",
        "//third_party:cli11",
        "//tools/bench",
    ],
)

cc_library(
    name = "main",
    srcs = [
        "launcher.cc",
        "launcher.h",
        "main.cc",
    ],
    visibility = ["//tools:__pkg__"],
    deps = [
        ":arguments",
        ":commands",
        ":program",
        ":reports",
        "//exporter:files",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "cli_test",
    srcs = ["cli_test.cc"],
    data = ["//tools:thimble"],
    deps = [
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//third_party:abseil",
        "//third_party:googletest_main",
        "//third_party:json",
        "//tools/api:npy",
        "//tools/api:runtime",
        "//tools/testing:onnx_text",
        "//tools/testing:subprocess",
    ],
)

cc_test(
    name = "exports_test",
    srcs = [
        "budget_test.cc",
        "dump_test.cc",
        "exports_test.cc",
        "golden_test.cc",
    ],
    data = glob(["testdata/v*/**"]) + [
        "//tools:thimble",
        "//tools:thimble-run",
    ],
    deps = [
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//ir/io:spill_file",
        "//ir/testing",
        "//third_party:abseil",
        "//third_party:googletest_main",
        "//third_party:json",
        "//tools/api:compiler",
        "//tools/api:npy",
        "//tools/testing:onnx_text",
        "//tools/testing:subprocess",
    ],
)

opencl_test(
    name = "opencl_test",
    srcs = ["opencl_test.cc"],
    data = [
        "//tools:thimble",
        "//tools:thimble-run",
    ],
    deps = [
        "//ir/io:atomic_file",
        "//ir/io:scratch_folder",
        "//third_party:abseil",
        "//third_party:googletest_main",
        "//third_party:json",
        "//tools/api:npy",
        "//tools/api:runtime",
        "//tools/testing:onnx_text",
        "//tools/testing:subprocess",
    ],
)

cc_test(
    name = "train_test",
    srcs = ["train_test.cc"],
    data = ["//tools:thimble"],
    deps = [
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//third_party:abseil",
        "//third_party:googletest_main",
        "//third_party:json",
        "//tools/api:npy",
        "//tools/api:training_testing",
        "//tools/testing:subprocess",
    ],
)
