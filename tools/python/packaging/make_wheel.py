"""Makes the wheel for the interpreter that runs this, in the repository's root."""

import argparse
import base64
import hashlib
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

import private_libraries
import thimble_build

SOURCES = Path("tools/python")
STABLE_ABI = sys.version_info >= (3, 12)
PYTHON = f"cp{sys.version_info.major}{sys.version_info.minor}"
TAG = f"{PYTHON}-{'abi3' if STABLE_ABI else PYTHON}-manylinux_2_28_x86_64"


def add_binaries(unpacked: Path, package: Path, patchelf: Path) -> None:
    suffix = ".abi3.so" if STABLE_ABI else sysconfig.get_config_var("EXT_SUFFIX")
    module = (unpacked / "bin/_core.so").rename(package / f"_core{suffix}")
    programs = (unpacked / "bin").rename(package / "bin")
    libraries = (unpacked / "lib").rename(package / "lib")
    users = {module: "$ORIGIN/lib"} | dict.fromkeys(programs.iterdir(), "$ORIGIN/../lib")
    private_libraries.make_private(libraries, users, patchelf)


def add_licences(unpacked: Path, folder: Path) -> None:
    (unpacked / "licenses").rename(folder)
    for name in ["LICENSE", "NOTICE"]:
        (unpacked / name).rename(folder / name)
    prefix = Path(sys.executable).resolve().parent.parent
    shutil.copytree(prefix / ".licenses/nanobind", folder / "nanobind")
    with (folder / "NOTICE").open("a") as notice:
        notice.write("nanobind: BSD-3-Clause, with robin-map: MIT\n")


def add_stubs(root: Path) -> None:
    """It imports the package, and so also proves that the renamed libraries load."""
    command = ["-m", "nanobind.stubgen", "--quiet", "--import", str(root), "--include-private"]
    files = ["-o", str(root / "thimble/_core.pyi"), "-M", str(root / "thimble/py.typed")]
    subprocess.run(
        [sys.executable, "-B", "-s", *command, "-m", "thimble._core", *files], check=True
    )


def write_zip(root: Path, record: Path, wheel: Path) -> None:
    def name(path: Path) -> str:
        return str(path.relative_to(root))

    files = sorted(path for path in root.rglob("*") if path.is_file())
    files.sort(key=lambda path: record.parent in path.parents)  # The metadata stands last.
    lines = []
    for path in files:
        digest = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest())
        lines.append(f"{name(path)},sha256={digest.decode().rstrip('=')},{path.stat().st_size}\n")
    record.write_text("".join([*lines, f"{name(record)},,\n"]))
    with zipfile.ZipFile(wheel, "w") as archive:
        for path in [*files, record]:
            member = zipfile.ZipInfo(name(path), date_time=(2000, 1, 1, 0, 0, 0))
            member.external_attr = (0o100755 if path.stat().st_mode & 0o100 else 0o100644) << 16
            archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the wheel goes")
    parser.add_argument("binaries", type=Path, help="the archive of the module and the command")
    parser.add_argument("patchelf", type=Path)
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(arguments.binaries) as archive:
            archive.extractall(scratch, filter="data")
        (unpacked,) = Path(scratch).iterdir()
        root = Path(scratch, "wheel")
        (root / "thimble").mkdir(parents=True)
        for source in arguments.sources:
            shutil.copyfile(source, root / source.relative_to(SOURCES))
        add_binaries(unpacked, root / "thimble", arguments.patchelf.resolve())
        add_stubs(root)
        info = thimble_build.write_dist_info(root)
        add_licences(unpacked, info / "licenses")
        (info / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: thimble_build\nRoot-Is-Purelib: false\nTag: {TAG}\n"
        )
        write_zip(root, info / "RECORD", arguments.folder / f"{thimble_build.release()}-{TAG}.whl")


if __name__ == "__main__":
    main()
