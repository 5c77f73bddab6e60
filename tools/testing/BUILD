# Helpers for the tests of the tools.

load("//third_party/precompiled:cc.bzl", "cc_library")

package(
    default_testonly = True,
    default_visibility = ["//tools:__subpackages__"],
)

cc_library(
    name = "allocations",
    srcs = ["allocations.cc"],
    hdrs = ["allocations.h"],
    deps = ["//third_party:abseil"],
)

cc_library(
    name = "onnx_text",
    srcs = ["onnx_text.cc"],
    hdrs = ["onnx_text.h"],
    deps = [
        "//third_party:abseil",
        "//third_party:onnx",
    ],
)

cc_library(
    name = "subprocess",
    srcs = ["subprocess.cc"],
    hdrs = ["subprocess.h"],
    deps = ["//third_party:abseil"],
)
