# What the tests of all backends share: the differential harness, and the suite of the primitives.

load("//third_party/precompiled:cc.bzl", "cc_library")

# A backend compiles it into a test of its own, which defines Subjects().
exports_files(
    ["primitives_test.cc"],
    visibility = ["//backends:__subpackages__"],
)

cc_library(
    name = "kernel_harness",
    testonly = True,
    srcs = ["kernel_harness.cc"],
    hdrs = ["kernel_harness.h"],
    visibility = ["//backends:__subpackages__"],
    deps = [
        "//backends:device",
        "//ir:builder",
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//ir:tensor",
        "//ir/eval",
        "//ir/testing",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest",
    ],
)
