# The OpenCL kernels that multiply: matmul, convolution and its gradients, and attention.

load("//backends/opencl/testing:opencl_test.bzl", "opencl_test")
load("//third_party:embed.bzl", "embed_files")
load("//third_party/precompiled:cc.bzl", "cc_binary", "cc_library")

embed_files(
    name = "sources",
    srcs = glob(["*.cl"]),
    function = "opencl::products::Sources",
    header = "backends/opencl/kernels/products/sources.h",
)

cc_library(
    name = "products",
    srcs = [
        "attention.cc",
        "convolution.cc",
        "gemm.cc",
        "gemm.h",
        "index_map.cc",
        "index_map.h",
        "layouts.cc",
        "layouts.h",
        "matmul.cc",
        "planner.cc",
        "planner.h",
        "products.cc",
        "sources.h",
        "steps.h",
        "tiling.cc",
        "tiling.h",
        ":sources",
    ],
    hdrs = ["products.h"],
    visibility = ["//backends/opencl:__subpackages__"],
    deps = [
        "//backends:device",
        "//backends/cpu:steps",
        "//backends/opencl/kernels:launch",
        "//backends/opencl/kernels:scalar_source",
        "//ir:graph",
        "//ir:status",
        "//third_party:abseil",
    ],
)

opencl_test(
    name = "products_test",
    timeout = "long",
    srcs = ["products_test.cc"],
    visibility = ["//backends/opencl/kernels:__pkg__"],
    deps = [
        ":products",
        "//backends/opencl/kernels:harness",
        "//backends/testing:kernel_harness",
        "//third_party:googletest_main",
    ],
)

# The same tests on other shapes of device, each of which builds every program again.
opencl_test(
    name = "other_devices_test",
    timeout = "long",
    srcs = [
        "other_devices.cc",
        "products_test.cc",
    ],
    tags = ["manual"],
    deps = [
        ":products",
        "//backends/opencl",
        "//backends/testing:kernel_harness",
        "//third_party:abseil",
        "//third_party:googletest_main",
    ],
)

cc_binary(
    name = "gemm_benchmark",
    testonly = True,
    srcs = ["gemm_benchmark.cc"],
    tags = ["manual"],
    deps = [
        "//backends/opencl",
        "//ir:builder",
        "//ir:status",
        "//ir/eval",
        "//ir/testing",
        "//third_party:abseil",
        "//third_party:clblast",
    ],
)
