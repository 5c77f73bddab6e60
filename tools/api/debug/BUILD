# Finds faults: compares dumps, and checks a plan against the reference evaluator.

load("//backends/opencl/testing:opencl_test.bzl", "opencl_test")
load("//third_party:embed.bzl", "embed_files")
load("//third_party/precompiled:cc.bzl", "cc_library")

embed_files(
    name = "page_files",
    srcs = ["page.html"],
    function = "DiffPageFiles",
    header = "tools/api/debug/embedded.h",
)

cc_library(
    name = "debug",
    srcs = [
        "check.cc",
        "diff.cc",
        "difference.cc",
        "embedded.h",
        "judge.cc",
        "page.cc",
        "reproducer.cc",
        "segment.cc",
        "side.cc",
        "side.h",
        "watcher.cc",
        "watcher.h",
        ":page_files",
    ],
    hdrs = [
        "check.h",
        "difference.h",
        "judge.h",
        "reproducer.h",
        "segment.h",
    ],
    visibility = ["//tools/api:__pkg__"],
    deps = [
        "//backends:executor",
        "//backends/cpu:target",
        "//backends/dump:live_tensor",
        "//backends/dump:reader",
        "//backends/dump:recorder",
        "//ir:graph",
        "//ir:plan",
        "//ir:random",
        "//ir:status",
        "//ir:tensor",
        "//ir/eval",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:npz",
        "//ir/rules:verify",
        "//ir/text",
        "//passes:pipeline",
        "//third_party:abseil",
        "//tools/api:debug_headers",
        "//tools/api:runtime_internal",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//backends:device",
        "//ir:status",
        "//ir/testing",
        "//third_party:abseil",
        "//tools/api:debug",
        "//tools/testing:onnx_text",
    ],
)

opencl_test(
    name = "debug_test",
    srcs = [
        "check_test.cc",
        "diff_test.cc",
    ],
    deps = [
        ":debug",
        ":testing",
        "//backends/cpu:target",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//ir/onnx:import",
        "//ir/text",
        "//third_party:googletest_main",
        "//tools/api:npy",
        "//tools/api:opencl",
        "//tools/api:runtime",
    ],
)
