"""Relocatable archives, and the shared libraries that go in them."""

# buildifier: disable=native-cc-common
# buildifier: disable=native-cc-info
def _whole_library_impl(ctx):
    toolchain = ctx.attr._cc_toolchain[cc_common.CcToolchainInfo]
    info = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    objects = []
    flags = ["-Wl,-soname," + ctx.attr.soname, "-Wl,-z,defs", "-Wl,-Bsymbolic-functions"]
    for linker_input in info.linking_context.linker_inputs.to_list():
        flags += linker_input.user_link_flags
        for library in linker_input.libraries:
            objects += library.pic_objects
    linked = cc_common.link(
        name = ctx.label.name,
        actions = ctx.actions,
        cc_toolchain = toolchain,
        feature_configuration = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain),
        compilation_outputs = cc_common.create_compilation_outputs(pic_objects = depset(objects)),
        user_link_flags = flags,
        output_type = "dynamic_library",
    ).library_to_link
    return [
        DefaultInfo(files = depset([linked.resolved_symlink_dynamic_library or linked.dynamic_library])),
        OutputGroupInfo(headers = info.compilation_context.headers),
    ]

whole_library = rule(
    doc = """libNAME.so, from every object of `deps` and of what they depend on.

    The stock rules drop the objects of indirect dependencies that nothing in the library uses, and
    our public headers declare functions of such objects.""",
    implementation = _whole_library_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),  # buildifier: disable=native-cc-info
        "soname": attr.string(mandatory = True),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)

def _archive_impl(ctx):
    steps = [["program", file.path] for file in ctx.files.programs]
    steps += [["library", file.path] for file in ctx.files.libraries]
    files = []
    for target, destination in ctx.attr.files.items():
        file = target.files.to_list()[0]
        if file.extension == "in":
            template, file = file, ctx.actions.declare_file("_%s/%s" % (ctx.label.name, destination))
            ctx.actions.expand_template(template = template, output = file, substitutions = ctx.attr.substitutions)
        files.append(file)
        steps.append(["file", file.path, destination])

    headers = depset(transitive = [library[OutputGroupInfo].headers for library in ctx.attr.libraries])
    for header in headers.to_list():
        if header.owner.package == "tools/api" and header.dirname.endswith("/thimble"):
            steps.append(["header", header.path])
    steps += [["notice", package] for package in ctx.attr.compiled_in]

    manifest = ctx.actions.declare_file("_%s/steps" % ctx.label.name)
    ctx.actions.write(manifest, "".join([" ".join(step) + "\n" for step in steps]))
    tools = [ctx.file._patchelf, ctx.file._strip]
    ctx.actions.run(
        executable = ctx.file._pack,
        arguments = [file.path for file in [ctx.outputs.archive, manifest] + tools],
        inputs = depset(ctx.files.programs + ctx.files.libraries + files + [manifest], transitive = [headers]),
        tools = tools,
        outputs = [ctx.outputs.archive],
        mnemonic = "PackArchive",
        use_default_shell_env = True,
    )

_archive = rule(
    implementation = _archive_impl,
    attrs = {
        "archive": attr.output(),
        "compiled_in": attr.string_list(),
        "files": attr.label_keyed_string_dict(allow_files = True),
        "libraries": attr.label_list(),
        "programs": attr.label_list(),
        "substitutions": attr.string_dict(),
        "_pack": attr.label(default = ":pack.sh", allow_single_file = True),
        "_patchelf": attr.label(default = "//third_party:patchelf", allow_single_file = True),
        "_strip": attr.label(default = "//third_party:strip", allow_single_file = True),
    },
)

def archive(name, files = {}, **kwargs):
    """NAME.tar.gz, which unpacks to a folder NAME that needs nothing of the machine but glibc.

    Args:
      name: The archive's name.
      files: Other files, each with its place. One named `*.in` gets `substitutions`.
      **kwargs: `programs` for bin/, whole_library `libraries` for lib/ and include/, and
        `compiled_in`, the conda packages whose code is there without a shared library to show it.
    """
    _archive(name = name, archive = name + ".tar.gz", files = files | {"//:LICENSE": "LICENSE"}, **kwargs)
