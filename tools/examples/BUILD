# A small trained model, and a program that shows the C++ API on it.

load("//backends/opencl/testing:opencl_test.bzl", "opencl_test")
load("//third_party/precompiled:cc.bzl", "cc_binary", "cc_test")

exports_files(
    [
        "digit.npy",
        "digits.onnx",
    ],
    visibility = ["//tools:__subpackages__"],
)

cc_binary(
    name = "digits",
    srcs = ["digits.cc"],
    data = [
        "digit.npy",
        "digits.onnx",
    ],
    deps = [
        "//:compiler",
        "//:npy",
    ],
)

cc_test(
    name = "examples_test",
    size = "small",
    srcs = ["examples_test.cc"],
    data = [":digits"],
    deps = [
        "//third_party:googletest_main",
        "//tools/testing:subprocess",
    ],
)

cc_binary(
    name = "pipeline",
    srcs = ["pipeline.cc"],
    data = [
        "digit.npy",
        "digits.onnx",
        "pipeline.cl",
    ],
    deps = [
        "//:compiler",
        "//:npy",
        "//:opencl",
    ],
)

opencl_test(
    name = "pipeline_test",
    srcs = ["pipeline_test.cc"],
    data = [":pipeline"],
    deps = [
        "//backends/opencl/testing:test_icd",
        "//ir/io:scratch_folder",
        "//third_party:googletest_main",
        "//tools/testing:subprocess",
    ],
)
