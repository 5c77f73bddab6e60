# Proves that the dependencies between the folders go one way.

load("//third_party/precompiled:cc.bzl", "cc_test")

# A genquery cannot say `//...`. These reach every library that ships.
ROOTS = [
    "//:compiler",
    "//:debug",
    "//:mpi",
    "//:npy",
    "//:opencl",
    "//:runtime",
    "//:trainer",
    "//:training",
    "//tools:thimble",
    "//tools:thimble-mpi",
    "//tools:thimble-run",
]

genquery(
    name = "dependencies",
    testonly = True,
    expression = "kind(rule, deps(set(%s)))" % " ".join(ROOTS),
    opts = [
        "--noimplicit_deps",
        "--output=graph",
        "--nograph:factored",
        "--graph:node_limit=-1",
    ],
    scope = ROOTS,
)

cc_test(
    name = "layering_test",
    size = "small",
    srcs = ["layering_test.cc"],
    data = [":dependencies"],
    deps = [
        "//ir/io:file",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
