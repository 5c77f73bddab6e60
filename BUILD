# The public targets.

package(default_visibility = ["//visibility:public"])

[
    alias(
        name = name,
        actual = "//tools/api:" + name,
    )
    for name in [
        "compiler",
        "mpi",
        "npy",
        "opencl",
        "runtime",
        "trainer",
        "training",
    ]
]

exports_files(
    [
        ".clang-tidy",
        "LICENSE",
    ],
    visibility = ["//:__subpackages__"],
)
