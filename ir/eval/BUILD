# The reference evaluator, which defines every op by plain loops and runs the recipes of constants.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "eval",
    srcs = [
        "attention.cc",
        "contractions.cc",
        "control.cc",
        "elementwise.cc",
        "evaluator.cc",
        "indexing.cc",
        "movement.cc",
        "narrow_weights.cc",
        "ops.h",
        "reductions.cc",
        "scalar.cc",
        "scalar.h",
        "walk.cc",
        "walk.h",
        "window_gradients.cc",
    ],
    hdrs = ["evaluator.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        "//ir:graph",
        "//ir:scalar",
        "//ir:status",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "eval_test",
    size = "small",
    srcs = ["evaluator_test.cc"],
    deps = [
        ":eval",
        "//ir:builder",
        "//ir/io:file",
        "//ir/testing",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
