# Stands for a project's own builds of Thimble's libraries. Each define shows where one was used.

load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

exports_files(["bin/protoc"])

ABSEIL = [
    "-l" + file.removeprefix("lib/lib").removesuffix(".so")
    for file in glob(["lib/libabsl_*.so"])
]

[
    cc_library(
        name = name,
        hdrs = glob(["include/" + pattern for pattern in headers]),
        defines = ["OWN_" + name.upper()],
        includes = ["include"],
        linkopts = [
            "-L@PREFIX@/lib",
            "-Wl,-rpath,@PREFIX@/lib",
            "-Wl,--push-state,--as-needed",
        ] + libraries + ["-Wl,--pop-state"],
        deps = [":abseil"] if name == "protobuf_lite" else [],
    )
    for name, headers, libraries in [
        (
            "abseil",
            ["absl/**"],
            ABSEIL,
        ),
        (
            "highway",
            ["hwy/**"],
            ["-lhwy"],
        ),
        (
            "json",
            ["nlohmann/**"],
            [],
        ),
        (
            "protobuf_lite",
            [
                "google/**",
                "utf8_*.h",
            ],
            ["-lprotobuf-lite"],
        ),
        (
            "xxhash",
            ["xxhash.h"],
            [],
        ),
        (
            "zlib",
            [
                "zconf.h",
                "zlib.h",
            ],
            ["-lz"],
        ),
    ]
]
