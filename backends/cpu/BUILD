# The CPU backend: its target for the compiler, and steps that spread vector kernels over threads.

load("//third_party/precompiled:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    linkopts = ["-pthread"],
    deps = [
        "//third_party:abseil",
        "//third_party:highway",
    ],
)

cc_library(
    name = "steps",
    srcs = [
        "attention.cc",
        "blocked_gemm.cc",
        "blocked_gemm.h",
        "channelwise.cc",
        "conv.cc",
        "denormals.h",
        "elementwise.cc",
        "epilogue.cc",
        "epilogue.h",
        "indexing.cc",
        "matmul.cc",
        "ordered.cc",
        "packing.cc",
        "reduce.cc",
        "rowwise.cc",
        "tile_loop.cc",
    ],
    hdrs = [
        "geometry.h",
        "packing.h",
        "steps.h",
        "tile_loop.h",
    ],
    # OpenCL's products read the same packings.
    visibility = ["//backends/opencl/kernels/products:__pkg__"],
    deps = [
        ":thread_pool",
        "//backends:device",
        "//backends/cpu/kernels",
        "//ir:status",
        "//ir:tensor",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "target",
    srcs = ["cpu_target.cc"],
    hdrs = ["cpu_target.h"],
    visibility = [
        "//backends:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":steps",
        "//ir:plan",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "cpu",
    srcs = [
        "cores.cc",
        "cpu_device.cc",
    ],
    hdrs = [
        "cgroup.h",
        "cpu_device.h",
    ],
    visibility = [
        "//backends:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":steps",
        ":target",
        "//backends:device",
        "//ir:plan",
        "//ir:status",
        "//third_party:abseil",
    ],
)

cc_test(
    name = "cpu_test",
    srcs = [
        "elementwise_test.cc",
        "kernel_harness.cc",
        "kernel_harness.h",
        "products_test.cc",
        "threads_test.cc",
    ],
    deps = [
        ":cpu",
        ":steps",
        ":target",
        ":thread_pool",
        "//ir:builder",
        "//ir:status",
        "//ir/eval",
        "//ir/testing",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)
