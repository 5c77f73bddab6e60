# The communicator for training on several machines. Only this package links MPI.

load("//third_party/precompiled:cc.bzl", "cc_library")

cc_library(
    name = "mpi",
    srcs = ["mpi_communicator.cc"],
    hdrs = ["mpi_communicator.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//backends:communicator",
        "//ir:status",
        "//third_party:abseil",
        "//third_party:mpi",
    ],
)
