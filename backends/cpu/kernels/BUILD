# Highway kernels over plain pointers and sizes. They know nothing of graphs, plans or threads.

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

# Highway includes each of these again for every instruction set.
PER_TARGET_SOURCES = [
    "copy.cc",
    "elementwise.cc",
    "gemm.cc",
    "narrow.cc",
    "rows.cc",
    "tally.cc",
    "window.cc",
    "winograd.cc",
]

cc_library(
    name = "kernels",
    srcs = PER_TARGET_SOURCES + [
        "dispatch.cc",
        "dispatch.h",
        "vector_program.cc",
    ],
    hdrs = [
        "kernels.h",
        "lane_ops.h",
        "vector_program.h",
    ],
    copts = [
        "-fno-math-errno",
    ],
    textual_hdrs = PER_TARGET_SOURCES + glob(["*-inl.h"]),
    visibility = [
        "//backends/cpu:__pkg__",
        "//backends/dump:__pkg__",
    ],
    deps = [
        "//ir:scalar",
        "//third_party:highway",
    ],
)

# The thorough tests, against the reference evaluator, are in the package above.
cc_test(
    name = "standalone_test",
    size = "small",
    srcs = ["standalone_test.cc"],
    deps = [":kernels"],
)
