# The programs that users run.

load("//third_party/precompiled:cc.bzl", "cc_binary")

cc_binary(
    name = "thimble",
    visibility = ["//visibility:public"],
    deps = ["//tools/cli:main"],
)

# `thimble run` for exported executables, without the compiler.
cc_binary(
    name = "thimble-run",
    visibility = ["//visibility:public"],
    deps = ["//tools/cli:runner_main"],
)

cc_binary(
    name = "place",
    visibility = ["//visibility:public"],
    deps = ["//tools/placer:main"],
)

# `thimble train` under mpirun.
cc_binary(
    name = "thimble-mpi",
    visibility = ["//visibility:public"],
    deps = ["//tools/mpi:main"],
)
