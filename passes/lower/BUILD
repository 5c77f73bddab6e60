# From an optimised graph to a plan, and from the plan's recipes to packed weights.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "lower",
    srcs = [
        "buffers.cc",
        "buffers.h",
        "lower.cc",
        "pack_weights.cc",
        "views.cc",
        "views.h",
    ],
    hdrs = [
        "lower.h",
        "pack_weights.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//ir/eval",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "lower_test",
    size = "small",
    srcs = ["lower_test.cc"],
    deps = [
        ":lower",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
