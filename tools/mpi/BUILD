# The program that trains as one rank of an MPI job.

load("//backends/opencl/testing:opencl_test.bzl", "opencl_test")
load("//third_party/precompiled:cc.bzl", "cc_library")

cc_library(
    name = "main",
    srcs = ["main.cc"],
    visibility = ["//tools:__pkg__"],
    deps = [
        "//backends/cpu",
        "//ir:status",
        "//third_party:mpi",
        "//tools/api:mpi",
        "//tools/cli:arguments",
        "//tools/cli:program",
    ],
)

opencl_test(
    name = "mpi_test",
    srcs = ["mpi_test.cc"],
    data = [
        "//third_party:mpiexec",
        "//tools:thimble",
        "//tools:thimble-mpi",
    ],
    env = {"MPIEXEC_LOCATION": "$(rootpath //third_party:mpiexec)"},
    deps = [
        "//ir/io:atomic_file",
        "//ir/io:file",
        "//ir/io:scratch_folder",
        "//third_party:abseil",
        "//third_party:googletest_main",
        "//third_party:json",
        "//tools/api:npy",
        "//tools/api:training_testing",
        "//tools/testing:subprocess",
    ],
)
