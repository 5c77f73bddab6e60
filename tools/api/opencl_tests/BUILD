# Tests OpenCL's public API, on a driver that records each call and counts references.

load("//backends/opencl/testing:opencl_test.bzl", "opencl_test")

opencl_test(
    name = "opencl_test",
    srcs = [
        "budget_test.cc",
        "devices_test.cc",
        "fixture.cc",
        "fixture.h",
        "images_test.cc",
        "remote_test.cc",
        "run_test.cc",
        "state_test.cc",
    ],
    deps = [
        "//backends/opencl",
        "//backends/opencl:context",
        "//backends/opencl:handles",
        "//backends/opencl/testing:test_icd",
        "//ir:region_checks",
        "//ir/eval",
        "//ir/io:scratch_folder",
        "//ir/testing",
        "//third_party:googletest_main",
        "//third_party:opencl",
        "//tools/api:compiler",
        "//tools/api:npy",
        "//tools/api:opencl",
        "//tools/api:state_checks",
        "//tools/api:training_testing",
    ],
)
