# The rewrites from graph to graph, and the pipeline that runs them.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//passes:__subpackages__"])

# What the passes share.
cc_library(
    name = "editor",
    srcs = [
        "editor.cc",
        "match.cc",
        "provenance.cc",
        "provenance.h",
        "views.cc",
    ],
    hdrs = [
        "editor.h",
        "match.h",
        "views.h",
    ],
    deps = [
        "//ir:builder",
        "//ir:graph",
        "//ir:status",
        "//ir/eval",
        "//third_party:abseil",
    ],
)

PASSES = [
    "choose_layout",
    "cse",
    "dead_code",
    "fold_batch_norm",
    "fold_constants",
    "fuse_epilogues",
    "fuse_maps",
    "hoist_slices",
    "legalize",
    "narrow_weights",
    "recognize_attention",
    "recognize_gelu",
    "recognize_norm",
    "recognize_softmax",
    "schedule",
    "simplify",
    "simplify_attention",
    "unfuse",
]

cc_library(
    name = "passes",
    srcs = [name + ".cc" for name in PASSES] + [
        "defer_widening.cc",
        "defer_widening.h",
        "fusion.cc",
        "fusion.h",
        "simplify_maps.cc",
        "simplify_movement.cc",
        "simplify_rules.h",
        "widened.cc",
        "widened.h",
    ],
    hdrs = [name + ".h" for name in PASSES],
    deps = [
        ":editor",
        "//ir:builder",
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//ir/eval",
        "//ir/rules:blocks",
        "//ir/rules:decompose",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "pipeline",
    srcs = ["pipeline.cc"],
    hdrs = ["pipeline.h"],
    visibility = [
        "//passes:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":passes",
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//ir/rules:verify",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    srcs = ["testing.cc"],
    hdrs = ["testing.h"],
    deps = [
        ":pipeline",
        "//ir:graph",
        "//ir:plan",
        "//ir/eval",
        "//ir/testing",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest",
    ],
)

cc_test(
    name = "passes_test",
    srcs = [name + "_test.cc" for name in PASSES] + ["pipeline_test.cc"],
    deps = [
        ":editor",
        ":passes",
        ":pipeline",
        ":testing",
        "//ir:builder",
        "//ir:graph",
        "//ir:plan",
        "//ir/eval",
        "//ir/testing",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest",
        "//third_party:googletest_main",
    ],
)
