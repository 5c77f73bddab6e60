# The CPU backend: its target for the compiler, and steps that spread vector kernels over threads.

load("//third_party/precompiled:cc.bzl", "cc_binary", "cc_library", "cc_test")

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
        "channelwise_grad.cc",
        "conv.cc",
        "conv_filter_grad.cc",
        "conv_input_grad.cc",
        "denormals.h",
        "elementwise.cc",
        "epilogue.cc",
        "epilogue.h",
        "filter_sums.cc",
        "filter_sums.h",
        "geometry.cc",
        "indexing.cc",
        "lean_conv.cc",
        "lean_gemm.cc",
        "lean_gemm.h",
        "lean_matmul.cc",
        "map_reduce.cc",
        "matmul.cc",
        "narrow_weights.cc",
        "narrow_weights.h",
        "ordered.cc",
        "packing.cc",
        "padded_input.cc",
        "padded_input.h",
        "reduce.cc",
        "rowwise.cc",
        "tile_loop.cc",
        "winograd_conv.cc",
        "winograd_filter_grad.cc",
        "winograd_filters.cc",
        "winograd_filters.h",
    ],
    hdrs = [
        "geometry.h",
        "packing.h",
        "steps.h",
        "tile_loop.h",
        "winograd.h",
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
        "gradients_test.cc",
        "narrow_test.cc",
        "packing_test.cc",
        "products_test.cc",
        "subjects.cc",
        "test_cases.cc",
        "test_cases.h",
        "threads_test.cc",
        "//backends/testing:primitives_test.cc",
    ],
    deps = [
        ":cpu",
        ":steps",
        ":target",
        ":thread_pool",
        "//backends/testing:kernel_harness",
        "//ir:builder",
        "//ir:status",
        "//ir/eval",
        "//ir/testing",
        "//ir/text",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)

cc_binary(
    name = "steps_benchmark",
    testonly = True,
    srcs = ["steps_benchmark.cc"],
    tags = ["manual"],
    deps = [
        ":cpu",
        ":steps",
        "//third_party:abseil",
        "//third_party:benchmark",
    ],
)
