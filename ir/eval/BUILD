# The reference evaluator, which defines every op by plain loops and runs the recipes of constants.

load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "eval",
    srcs = [
        "contractions.cc",
        "elementwise.cc",
        "evaluator.cc",
        "indexing.cc",
        "movement.cc",
        "walk.cc",
        "walk.h",
        "ops.h",
        "reductions.cc",
        "scalar.cc",
        "scalar.h",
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
