# From an optimised graph to a plan, and from the plan's recipes to packed weights.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "lower",
    srcs = [
        "buffers.cc",
        "buffers.h",
        "lower.cc",
        "pack_weights.cc",
        "state.cc",
        "state.h",
        "views.cc",
        "views.h",
        "waits.cc",
        "waits.h",
    ],
    hdrs = [
        "lower.h",
        "pack_weights.h",
    ],
    visibility = [
        "//passes:__subpackages__",
        "//tools:__subpackages__",
    ],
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
