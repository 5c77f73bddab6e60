"""Finds the folders of exported models, and runs Thimble on them."""

import argparse
import fnmatch
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class RunError(Exception):
    """A program failed; the message is what it said."""


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """Yields a folder that becomes `folder` if the block succeeds."""
    staging = folder.with_name(f".{folder.name}")
    staging.mkdir(parents=True, exist_ok=True)
    try:
        yield staging
        staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def argument_parser(
    description: str | None, directory: str = "what export.py wrote"
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("directory", type=Path, help=directory)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'resnet*' or minilm")
    parser.add_argument("--thimble", type=Path, default=ROOT / "bazel-bin/tools/thimble")
    parser.add_argument("--device", default="cpu", help="such as opencl")
    parser.add_argument("--threads", type=int, default=2)
    return parser


def select(directory: Path, patterns: list[str]) -> list[Path]:
    """The model folders whose names match, with or without the exporter."""
    folders = sorted(model.parent for model in directory.glob("[!.]*/model.onnx"))
    chosen: list[Path] = []
    for pattern in patterns:
        matches = [f for f in folders if fnmatch.filter([f.name, f.stem], pattern)]
        if not matches:
            raise SystemExit(f"no model in {directory} matches {pattern!r}")
        chosen += [folder for folder in matches if folder not in chosen]
    return chosen


def stdout_of(*command: object) -> str:
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, text=True, check=False)
    except OSError as error:
        raise SystemExit(f"cannot start {words[0]}: {error.strerror}") from error
    if result.returncode != 0:
        raise RunError(f"exit status {result.returncode}: {result.stderr.strip()}")
    return result.stdout


def run_thimble(
    arguments: argparse.Namespace, folder: Path, *flags: object, command: str = "run"
) -> str:
    files = [folder / "model.onnx", "--inputs", folder / "inputs.npz"]
    where = ["--device", arguments.device, "--threads", arguments.threads]
    return stdout_of(arguments.thimble, command, *files, *where, *flags)
