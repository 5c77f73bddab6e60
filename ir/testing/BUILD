# What tests share: random tensors and graphs, and the comparison of results.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "testing",
    testonly = True,
    srcs = [
        "draft.cc",
        "draft.h",
        "random_graph.cc",
        "random_layers.cc",
        "random_primitives.cc",
        "tensors.cc",
    ],
    hdrs = [
        "random_graph.h",
        "tensors.h",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "//ir:builder",
        "//ir:graph",
        "//ir:random",
        "//ir:tensor",
        "//ir/eval",
        "//third_party:abseil",
        "//third_party:googletest",
    ],
)

cc_test(
    name = "testing_test",
    size = "small",
    srcs = ["testing_test.cc"],
    deps = [
        ":testing",
        "//ir:builder",
        "//ir/eval",
        "//ir/rules:decompose",
        "//ir/rules:verify",
        "//ir/text",
        "//third_party:googletest_main",
    ],
)
