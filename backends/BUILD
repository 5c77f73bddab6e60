# The device interface, and the executor that runs a plan on any device.

load("//third_party/precompiled:cc.bzl", "cc_library")

cc_library(
    name = "device",
    hdrs = ["device.h"],
    visibility = [
        "//backends:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//ir:graph",
        "//ir:plan",
        "//third_party:abseil",
    ],
)

cc_library(
    name = "executor",
    srcs = [
        "check_plan.cc",
        "executor.cc",
        "memory.cc",
    ],
    hdrs = [
        "check_plan.h",
        "executor.h",
        "memory.h",
        "program.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":device",
        "//ir:plan",
        "//ir:state",
        "//ir:status",
        "//ir:tensor",
        "//ir/placement",
        "//third_party:abseil",
    ],
)
