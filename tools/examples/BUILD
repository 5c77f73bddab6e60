# A small trained model, and a program that shows the C++ API on it.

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
