# From an optimised graph to a plan, and from the plan's recipes to packed weights.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "lower",
    srcs = [
        "blocks.cc",
        "blocks.h",
        "box.cc",
        "box.h",
        "buffers.cc",
        "flatten.cc",
        "flatten.h",
        "lower.cc",
        "pack_weights.cc",
        "recipe.cc",
        "recipe.h",
        "state.cc",
        "state.h",
        "views.cc",
        "waits.cc",
    ],
    hdrs = [
        "buffers.h",
        "lower.h",
        "pack_weights.h",
        "views.h",
        "waits.h",
    ],
    linkopts = ["-pthread"],
    visibility = [
        "//passes:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//ir:builder",
        "//ir:graph",
        "//ir:plan",
        "//ir:state",
        "//ir:status",
        "//ir/eval",
        "//passes:editor",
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

cc_test(
    name = "pack_weights_test",
    size = "small",
    srcs = ["pack_weights_test.cc"],
    deps = [
        ":lower",
        "//ir:builder",
        "//ir:random",
        "//ir/eval",
        "//ir/testing",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
