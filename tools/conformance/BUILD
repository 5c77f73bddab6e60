# Runs ONNX's own test cases, against a list of those that are not supported yet.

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
    srcs = ["suite.cc"],
    hdrs = ["suite.h"],
    deps = [
        "//ir:status",
        "//ir:tensor",
        "//ir/io:file",
        "//ir/io:tensor_file",
        "//ir/onnx:import",
        "//third_party:abseil",
        "//third_party:googletest",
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
        "//third_party:googletest_main",
    ],
)

cc_test(
    name = "cpu_test",
    size = "small",
    srcs = ["cpu_test.cc"],
    data = DATA,
    env = ENV,
    deps = [
        ":suite",
        "//ir:status",
        "//third_party:googletest_main",
        "//tools/api:compiler",
    ],
)
