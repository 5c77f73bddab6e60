# The OpenCL kernels that multiply: matmul, convolution and its gradients, and attention.

load("//third_party:embed.bzl", "embed_files")
load("//third_party/precompiled:cc.bzl", "cc_library")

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
