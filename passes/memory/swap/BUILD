# The levels of a training graph, and the pass that swaps tensors out and in as a person directs.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//passes:__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "levels",
    srcs = ["levels.cc"],
    hdrs = ["levels.h"],
    deps = [
        "//ir:graph",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "swap",
    srcs = [
        "edit.cc",
        "select.cc",
        "swap.cc",
        "triggers.cc",
    ],
    hdrs = [
        "edit.h",
        "select.h",
        "swap.h",
        "triggers.h",
    ],
    deps = [
        ":levels",
        "//ir:graph",
        "//ir:status",
        "//ir:swap_options",
        "//ir/rules:verify",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "swap_test",
    size = "small",
    srcs = [
        "levels_test.cc",
        "swap_test.cc",
    ],
    deps = [
        ":levels",
        ":swap",
        "//ir:random",
        "//ir/eval",
        "//ir/testing",
        "//passes:testing",
        "//passes/train",
        "//passes/train:random_model",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
