# The OpenCL target, and the launches that run each of its kernels. Nothing here needs a driver.

load("//third_party/precompiled:cc.bzl", "cc_library")

cc_library(
    name = "launch",
    hdrs = ["launch.h"],
    visibility = [
        "//backends/opencl:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//backends:device",
        "//third_party:abseil",
    ],
)
