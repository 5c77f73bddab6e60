# From a model to a training step: gradients, losses, optimisers, and the passes that only a step needs.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "gradients",
    srcs = [
        "backward.cc",
        "gradients.cc",
        "rules_idioms.cc",
        "rules_layers.cc",
        "rules_movement.cc",
        "rules_reductions.cc",
        "rules_scalar.cc",
    ],
    hdrs = [
        "backward.h",
        "gradients.h",
        "rules.h",
    ],
    deps = [
        "//ir:builder",
        "//ir:graph",
        "//ir:status",
        "//ir/rules:decompose",
        "//passes:editor",
        "//third_party:abseil",
    ],
)

STAGES = [
    "buckets",
    "fuse_reductions",
    "loss",
    "optimizer",
    "parameters",
    "pool_first",
    "recompute",
    "schedule_step",
    "step",
]

cc_library(
    name = "train",
    srcs = [name + ".cc" for name in STAGES],
    hdrs = [name + ".h" for name in STAGES],
    visibility = [
        "//passes:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":gradients",
        "//ir:builder",
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//ir:training",
        "//ir/eval",
        "//ir/rules:verify",
        "//passes",
        "//passes:editor",
        "//passes:pipeline",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "differences",
    testonly = True,
    srcs = ["differences.cc"],
    hdrs = ["differences.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":gradients",
        "//ir:builder",
        "//ir/eval",
        "//ir/testing",
        "//third_party:abseil",
        "//third_party:googletest",
    ],
)

cc_library(
    name = "random_model",
    testonly = True,
    srcs = ["random_model.cc"],
    hdrs = ["random_model.h"],
    visibility = [
        "//passes:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":differences",
        ":train",
        "//ir:builder",
        "//ir:random",
        "//ir:training",
        "//ir/testing",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "train_test",
    srcs = [
        "fuse_reductions_test.cc",
        "gradients_test.cc",
        "loss_test.cc",
        "optimizer_test.cc",
        "parameters_test.cc",
        "pool_first_test.cc",
        "recompute_test.cc",
        "step_test.cc",
        "testing.cc",
        "testing.h",
    ],
    deps = [
        ":differences",
        ":gradients",
        ":random_model",
        ":train",
        "//ir:builder",
        "//ir/eval",
        "//ir/testing",
        "//ir/text",
        "//passes",
        "//passes:editor",
        "//passes:testing",
        "//third_party:abseil",
        "//third_party:googletest",
        "//third_party:googletest_main",
    ],
)
