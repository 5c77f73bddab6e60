# The OpenCL target, and the launches that run each of its kernels. Nothing here needs a driver.

load("//backends/opencl/testing:opencl_test.bzl", "opencl_test")
load("//third_party:embed.bzl", "embed_files")
load("//third_party/precompiled:cc.bzl", "cc_library")

VISIBILITY = [
    "//backends/opencl:__subpackages__",
    "//tools:__subpackages__",
]

cc_library(
    name = "launch",
    hdrs = ["launch.h"],
    visibility = VISIBILITY,
    deps = [
        "//backends:device",
        "//third_party:abseil",
    ],
)

embed_files(
    name = "source_files",
    srcs = glob(["*.cl"]),
    function = "opencl::KernelSources",
    header = "backends/opencl/kernels/sources.h",
)

cc_library(
    name = "sources",
    srcs = [":source_files"],
    hdrs = ["sources.h"],
)

cc_library(
    name = "scalar_source",
    srcs = ["scalar_source.cc"],
    hdrs = ["scalar_source.h"],
    visibility = [":__subpackages__"],
    deps = [
        ":sources",
        "//ir:graph",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "kernels",
    srcs = [
        "indexing.cc",
        "launch.cc",
        "launch_builder.cc",
        "launch_builder.h",
        "layout.cc",
        "layout.h",
        "map.cc",
        "opencl_target.cc",
        "planner.cc",
        "planner.h",
        "reduce.cc",
        "rows.cc",
        "windows.cc",
    ],
    hdrs = [
        "launch.h",
        "opencl_target.h",
    ],
    visibility = VISIBILITY,
    deps = [
        ":launch",
        ":scalar_source",
        ":sources",
        "//backends:device",
        "//backends/cpu:target",
        "//backends/opencl/kernels/products",
        "//ir:graph",
        "//ir:plan",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "harness",
    testonly = True,
    srcs = ["harness.cc"],
    hdrs = ["harness.h"],
    visibility = [":__subpackages__"],
    deps = [
        ":launch",
        "//backends/opencl",
        "//backends/testing:kernel_harness",
        "//third_party:abseil",
    ],
)

opencl_test(
    name = "kernels_test",
    srcs = ["kernels_test.cc"],
    deps = [
        ":harness",
        ":kernels",
        "//third_party:googletest_main",
    ],
)

# Every scalar op on every type, which is about a thousand programs.
opencl_test(
    name = "primitives_test",
    timeout = "eternal",
    srcs = ["//backends/testing:primitives_test.cc"],
    shard_count = 2,
    tags = ["manual"],
    deps = [
        ":harness",
        "//ir/eval",
        "//third_party:googletest_main",
    ],
)

SIMULATED = [
    ":kernels_test",
    "//backends/opencl/kernels/products:products_test",
]

# buildifier: disable=native-sh-test
sh_test(
    name = "oclgrind_test",
    timeout = "eternal",
    srcs = ["oclgrind_test.sh"],
    args = ["$(rootpath %s)" % test for test in SIMULATED],
    data = SIMULATED,
    tags = ["manual"],
)
