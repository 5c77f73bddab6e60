# The vocabulary that the compiler and the runtime share: types, tensors, graphs and plans.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "status",
    hdrs = ["status.h"],
    deps = ["//third_party:abseil"],
)

# Depends on nothing, so that kernels may use it.
cc_library(
    name = "scalar",
    srcs = [
        "dtype.cc",
        "scalar_op.cc",
    ],
    hdrs = [
        "compact.h",
        "dtype.h",
        "rounding.h",
        "scalar_op.h",
    ],
)

cc_library(
    name = "tensor",
    srcs = [
        "dim.cc",
        "dim_parse.cc",
        "quote.cc",
        "shape.cc",
        "signature.cc",
        "tensor.cc",
        "tensor_views.cc",
    ],
    hdrs = [
        "dim.h",
        "quote.h",
        "shape.h",
        "signature.h",
        "tensor.h",
    ],
    deps = [
        ":scalar",
        ":status",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "graph",
    srcs = [
        "attributes.cc",
        "constant.cc",
        "control.cc",
        "gradient_types.cc",
        "graph.cc",
        "op.cc",
        "op_types.cc",
        "op_types.h",
        "window.cc",
    ],
    hdrs = [
        "attributes.h",
        "constant.h",
        "control.h",
        "graph.h",
        "op.h",
        "window.h",
    ],
    deps = [
        ":scalar",
        ":status",
        ":tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "builder",
    srcs = ["builder.cc"],
    hdrs = ["builder.h"],
    deps = [
        ":graph",
        ":status",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "plan",
    hdrs = [
        "plan.h",
        "target.h",
    ],
    deps = [
        ":graph",
        ":tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "state",
    srcs = ["state.cc"],
    hdrs = ["state.h"],
    deps = [
        ":plan",
        ":status",
        ":tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "training",
    hdrs = ["training.h"],
    deps = [":graph"],
)

cc_library(
    name = "footprint",
    srcs = ["footprint.cc"],
    hdrs = ["footprint.h"],
    deps = [
        ":plan",
        ":status",
    ],
)

cc_library(
    name = "description",
    hdrs = ["description.h"],
)

cc_library(
    name = "largest",
    srcs = ["largest.cc"],
    hdrs = ["largest.h"],
    deps = [
        ":tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "swap_options",
    hdrs = ["swap_options.h"],
)

cc_library(
    name = "random",
    hdrs = ["random.h"],
)

cc_library(
    name = "region_checks",
    testonly = True,
    srcs = ["region_checks.cc"],
    hdrs = ["region_checks.h"],
    deps = [
        ":random",
        ":tensor",
        "//third_party:abseil",
        "//third_party:googletest",
    ],
)

cc_test(
    name = "ir_test",
    size = "small",
    srcs = [
        "compact_test.cc",
        "dim_test.cc",
        "graph_test.cc",
        "tensor_test.cc",
        "tensor_views_test.cc",
    ],
    deps = [
        ":builder",
        ":graph",
        ":random",
        ":region_checks",
        ":scalar",
        ":tensor",
        "//ir/eval",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
