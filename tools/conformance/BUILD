# Runs ONNX's own test cases, against a list of those that are not supported yet, and random graphs.

load("//backends/opencl/testing:opencl_test.bzl", "opencl_test")
load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

DATA = [
    "unsupported.txt",
    "//third_party:onnx_testdata",
]

ENV = {
    "ONNX_TESTDATA_LOCATION": "$(rootpath //third_party:onnx_testdata)",
    "UNSUPPORTED_LIST": "$(rootpath unsupported.txt)",
}

cc_library(
    name = "suite",
    testonly = True,
    srcs = [
        "case_files.cc",
        "case_files.h",
        "draws.cc",
        "draws.h",
        "report.cc",
        "suite.cc",
    ],
    hdrs = [
        "report.h",
        "suite.h",
    ],
    implementation_deps = ["//third_party:onnx"],
    deps = [
        "//ir:status",
        "//ir:tensor",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//ir/io:tensor_file",
        "//ir/onnx:import",
        "//third_party:abseil",
        "//third_party:googletest",
    ],
)

cc_library(
    name = "device_checks",
    testonly = True,
    srcs = [
        "device_checks.cc",
        "random_control.cc",
    ],
    hdrs = [
        "device_checks.h",
        "random_control.h",
    ],
    deps = [
        ":suite",
        "//ir:builder",
        "//ir:random",
        "//ir:status",
        "//ir/eval",
        "//ir/testing",
        "//third_party:googletest",
        "//tools/api:compiler",
        "//tools/api:runtime",
    ],
)

# A case that fails here is a fault of import; one that fails only in cpu_test is not.
cc_test(
    name = "evaluator_test",
    size = "small",
    srcs = ["evaluator_test.cc"],
    data = DATA,
    env = ENV,
    deps = [
        ":suite",
        "//ir:status",
        "//ir/eval",
        "//ir/onnx:import",
        "//ir/rules:verify",
        "//passes/train:differences",
        "//third_party:googletest_main",
    ],
)

cc_test(
    name = "cpu_test",
    size = "small",
    srcs = [
        "control_test.cc",
        "cpu_test.cc",
    ],
    data = DATA + [
        "ops.md.in",
        "//:docs/ops.md",
    ],
    env = ENV,
    deps = [
        ":device_checks",
        ":suite",
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//ir/rules:verify",
        "//ir/text",
        "//third_party:googletest_main",
        "//tools/testing:allocations",
        "//tools/testing:onnx_text",
    ],
)

cc_library(
    name = "state_checks",
    testonly = True,
    srcs = ["state_checks.cc"],
    hdrs = ["state_checks.h"],
    deps = [
        "//backends:device",
        "//backends:executor",
        "//ir:builder",
        "//ir:random",
        "//ir/eval",
        "//ir/testing",
        "//ir/text",
        "//passes:pipeline",
        "//passes/lower",
        "//passes/train",
        "//passes/train:random_model",
        "//third_party:googletest",
    ],
)

cc_library(
    name = "budget_checks",
    testonly = True,
    srcs = ["budget_checks.cc"],
    hdrs = ["budget_checks.h"],
    deps = [
        "//backends:device",
        "//backends:executor",
        "//exporter:files",
        "//ir:random",
        "//ir:status",
        "//ir/testing",
        "//passes:pipeline",
        "//passes/lower",
        "//passes/memory:fit",
        "//passes/memory:replay",
        "//passes/memory/swap",
        "//passes/train:random_model",
        "//third_party:googletest",
    ],
)

cc_test(
    name = "budget_test",
    srcs = ["budget_test.cc"],
    deps = [
        ":budget_checks",
        "//backends/cpu",
        "//third_party:googletest_main",
    ],
)

cc_test(
    name = "state_test",
    size = "small",
    srcs = ["state_test.cc"],
    deps = [
        ":state_checks",
        "//backends/cpu",
        "//third_party:googletest_main",
    ],
)

OPENCL_DEPS = [
    ":budget_checks",
    ":device_checks",
    ":state_checks",
    "//:opencl",
    "//third_party:googletest_main",
]

# A fixed sample, as a driver takes long to build each program.
opencl_test(
    name = "opencl_test",
    srcs = ["opencl_test.cc"],
    args = ["--gtest_filter=*/0"],
    data = DATA,
    env = ENV,
    deps = OPENCL_DEPS,
)

opencl_test(
    name = "opencl_full_test",
    timeout = "eternal",
    srcs = ["opencl_test.cc"],
    data = DATA,
    env = ENV,
    shard_count = 2,
    tags = ["manual"],
    deps = OPENCL_DEPS,
)
