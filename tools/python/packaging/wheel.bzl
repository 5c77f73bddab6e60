"""The rule that makes the wheel."""

def _wheel_impl(ctx):
    # A folder, since the file's name depends on the interpreter.
    folder = ctx.actions.declare_directory(ctx.label.name)
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = ["-B", "-s", ctx.files._scripts[0].path, folder.path, ctx.file.binaries.path] +
                    [file.path for file in [ctx.file._patchelf] + ctx.files.srcs],
        inputs = ctx.files.srcs + ctx.files._scripts + ctx.files._metadata + [ctx.file.binaries],
        tools = [ctx.file._patchelf],
        outputs = [folder],
        mnemonic = "MakeWheel",
    )
    return [DefaultInfo(files = depset([folder]))]

wheel = rule(
    doc = "A folder that holds the wheel of these Python sources and this archive's binaries.",
    implementation = _wheel_impl,
    attrs = {
        "binaries": attr.label(allow_single_file = True),
        "srcs": attr.label_list(allow_files = [".py"]),
        "_metadata": attr.label_list(default = ["//:README.md", "//:pyproject.toml"], allow_files = True),
        "_patchelf": attr.label(default = "//third_party:patchelf", allow_single_file = True),
        "_python": attr.label(default = "//third_party:python", allow_single_file = True),
        "_scripts": attr.label_list(
            default = [":make_wheel.py", ":private_libraries.py", ":thimble_build.py"],
            allow_files = True,
        ),
    },
)
