# The public targets.

package(default_visibility = ["//visibility:public"])

[
    alias(
        name = name,
        actual = "//tools/api:" + name,
    )
    for name in [
        "compiler",
        "debug",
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
        "README.md",
        "docs/ops.md",
        "pyproject.toml",
    ],
    visibility = ["//:__subpackages__"],
)
