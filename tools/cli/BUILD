# The `thimble` command: its arguments, its commands and their reports.

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

cc_library(
    name = "commands",
    srcs = [
        "inputs.cc",
        "inspect.cc",
        "opt.cc",
        "process.cc",
        "process.h",
        "run.cc",
    ],
    hdrs = [
        "commands.h",
        "inputs.h",
    ],
    deps = [
        "//backends/cpu:target",
        "//ir:graph",
        "//ir:status",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/onnx:import",
        "//ir/text",
        "//passes:pipeline",
        "//third_party:abseil",
        "//tools/api:compiler",
        "//tools/api:npy",
        "//tools/api:runtime",
    ],
)

cc_library(
    name = "reports",
    srcs = [
        "json.cc",
        "summary.cc",
        "summary.h",
        "text.cc",
    ],
    hdrs = [
        "json.h",
        "text.h",
    ],
    deps = [
        ":commands",
        "//ir:tensor",
        "//third_party:abseil",
        "//third_party:json",
    ],
)

cc_library(
    name = "main",
    srcs = [
        "arguments.cc",
        "arguments.h",
        "main.cc",
    ],
    visibility = ["//tools:__pkg__"],
    deps = [
        ":commands",
        ":reports",
        "//backends/cpu",
        "//ir:status",
        "//passes:pipeline",
        "//third_party:abseil",
        "//third_party:cli11",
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
