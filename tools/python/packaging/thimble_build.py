"""The PEP 517 backend: pip calls it, and it has ./bazelw build //tools/python:wheel."""

import io
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
from pathlib import Path
from typing import Any


def project() -> dict[str, Any]:
    return dict(tomllib.loads(Path("pyproject.toml").read_text())["project"])


def release() -> str:
    return "{name}-{version}".format(**project())


def metadata() -> str:
    fields = project()
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {fields['name']}",
        f"Version: {fields['version']}",
        f"Summary: {fields['description']}",
        f"License-Expression: {fields['license']}",
        f"Requires-Python: {fields['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in fields["dependencies"]),
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join(lines) + "\n\n" + Path(fields["readme"]).read_text(encoding="utf-8")


def write_dist_info(parent: Path) -> Path:
    folder = parent / f"{release()}.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(metadata(), encoding="utf-8")
    scripts = "".join(f"{name} = {target}\n" for name, target in project()["scripts"].items())
    (folder / "entry_points.txt").write_text("[console_scripts]\n" + scripts)
    return folder


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    return write_dist_info(Path(metadata_directory)).name


def bazel(*arguments: str) -> str:
    # pip's isolation would hide their own packages from the interpreters of the prefixes.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if sys.version_info >= (3, 12):
        environment["THIMBLE_PYTHON_ABI"] = "abi3"
    else:
        environment.pop("THIMBLE_PYTHON_ABI", None)
    result = subprocess.run(
        ["./bazelw", *arguments], env=environment, stdout=subprocess.PIPE, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(f"./bazelw {' '.join(arguments)} failed")
    return result.stdout.strip()


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    host = (sys.implementation.name, sys.platform, platform.machine())
    if host != ("cpython", "linux", "x86_64") or sysconfig.get_config_var("Py_GIL_DISABLED"):
        sys.exit("Thimble builds for CPython with the GIL, on Linux for x86-64")
    # pip deletes a clone that it made, and Bazel's server and gigabytes of outputs would stay.
    # The disk cache keeps what makes the next build short.
    leave_nothing = not Path("bazel-bin").exists()
    try:
        bazel("build", "//tools/python:wheel")
        (wheel,) = Path(bazel("info", "bazel-bin"), "tools/python/wheel").glob("*.whl")
        shutil.copyfile(wheel, Path(wheel_directory, wheel.name))
    finally:
        if leave_nothing and Path("bazel-bin").is_symlink():
            bazel("clean", "--expunge")
    return wheel.name


def source_files() -> list[str]:
    if Path("PKG-INFO").exists():  # An unpacked source distribution.
        return [str(path) for path in Path().rglob("*") if path.name != "PKG-INFO"]
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    return subprocess.check_output(command, text=True).split("\0")


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    root = release()
    names = sorted(name for name in source_files() if Path(name).is_file())
    with tarfile.open(Path(sdist_directory, f"{root}.tar.gz"), "w:gz") as archive:
        for name in names:
            archive.add(name, f"{root}/{name}")
        contents = metadata().encode()
        member = tarfile.TarInfo(f"{root}/PKG-INFO")
        member.size = len(contents)
        archive.addfile(member, io.BytesIO(contents))
    return f"{root}.tar.gz"
