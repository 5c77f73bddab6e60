# What tests of OpenCL need: a driver, and a second one that watches the first and makes it fail.

load("//third_party/precompiled:cc.bzl", "cc_binary", "cc_library")

package(
    default_testonly = True,
    default_visibility = ["//:__subpackages__"],
)

cc_library(
    name = "pocl",
    srcs = ["pocl.cc"],
    deps = ["//third_party:pocl_paths"],
    alwayslink = True,
)

cc_library(
    name = "icd_state",
    hdrs = ["test_icd.h"],
    visibility = ["//visibility:private"],
    deps = ["//third_party:opencl_headers"],
)

cc_binary(
    name = "libforwarding_icd.so",
    srcs = [
        "icd_driver.cc",
        "icd_driver.h",
        "icd_memory.cc",
        "icd_va.cc",
    ],
    linkopts = [
        "-ldl",
        # The program that loads it has OpenCL's functions too.
        "-Wl,-Bsymbolic",
    ],
    linkshared = True,
    deps = [
        ":icd_state",
        "//third_party:opencl_headers",
        "//third_party:pocl_paths",
    ],
)

cc_library(
    name = "test_icd",
    srcs = ["use_test_icd.cc"],
    hdrs = [
        "icd_fixture.h",
        "test_icd.h",
    ],
    data = [":libforwarding_icd.so"],
    linkopts = ["-ldl"],
    deps = [
        "//third_party:abseil",
        "//third_party:googletest",
        "//third_party:opencl_headers",
    ],
    alwayslink = True,
)
