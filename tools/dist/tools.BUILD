# Lets this folder serve as a Bazel repository, and as the compiler of `thimble_model`.

filegroup(
    name = "thimble",
    srcs = ["bin/thimble"],
    data = glob(["lib/*"]),
    visibility = ["//visibility:public"],
)
