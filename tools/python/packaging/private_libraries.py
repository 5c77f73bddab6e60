"""Makes bundled libraries private, so that they live beside other copies in one process.

A new soname keeps the loader from taking one copy for the other. That alone is too little: a
library that was loaded with RTLD_GLOBAL, as PyTorch's are, would still supply its symbols of the
same names. So every symbol is renamed too.
"""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

SUFFIX = "thimble"
# One process must have one unwinder, so this is the machine's, at manylinux_2_28's version.
UNWINDER = "libgcc_s.so.1"
UNWINDER_VERSION = (7, 0, 0)


@dataclass
class Symbol:
    name: str
    version: str
    defined: bool


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def read_symbols(nm: Path, binary: Path) -> list[Symbol]:
    symbols = []
    for line in output(nm, "--dynamic", "--with-symbol-versions", binary).splitlines():
        kind, text = line.split()[-2:]
        name, _, version = text.replace("@@", "@").partition("@")
        if kind != "A":  # The names of versions.
            symbols.append(Symbol(name, version, defined=kind not in "Uwv"))
    return symbols


def needs_new_libgcc(binary: Path, symbols: list[Symbol]) -> bool:
    """Such a binary gets the bundled copy, which only one that never unwinds may have."""
    needed = [each for each in symbols if not each.defined and each.version.startswith("GCC_")]
    if all(tuple(map(int, each.version[4:].split("."))) <= UNWINDER_VERSION for each in needed):
        return False
    if any(each.name.startswith("_Unwind_") for each in needed):
        raise RuntimeError(f"{binary.name} both unwinds and needs a new {UNWINDER}")
    return True


def private(soname: str) -> str:
    return soname.replace(".so", f"-{SUFFIX}.so", 1)


def make_private(folder: Path, users: dict[Path, str], patchelf: Path) -> None:
    """Renames the libraries of `folder`, there and in `users`, each of which has its RPATH."""
    libraries = sorted(folder.iterdir())
    rpaths = dict.fromkeys(libraries, "$ORIGIN") | users
    symbols = {binary: read_symbols(patchelf.with_name("nm"), binary) for binary in rpaths}
    names = {
        each.name
        for library in libraries
        for each in symbols[library]
        if each.defined and library.name != UNWINDER
    }
    # libstdc++ still defines a few functions that everyone takes from the C library.
    names -= {each.name for found in symbols.values() for each in found if "GLIBC_" in each.version}
    sonames = {library.name for library in libraries}

    with tempfile.NamedTemporaryFile("w") as table:
        for binary, rpath in rpaths.items():
            own = sorted(names.intersection(each.name for each in symbols[binary]))
            Path(table.name).write_text("".join(f"{name} {name}.{SUFFIX}\n" for name in own))
            if own:
                output(patchelf, "--rename-dynamic-symbols", table.name, binary)
            needed = sonames.intersection(output(patchelf, "--print-needed", binary).split())
            if not needs_new_libgcc(binary, symbols[binary]):
                needed.discard(UNWINDER)
            # In one call, since each leaves a dead copy of the table of strings.
            edits = [word for n in sorted(needed) for word in ("--replace-needed", n, private(n))]
            if binary in libraries:
                edits += ["--set-soname", private(binary.name)]
            output(patchelf, *edits, "--force-rpath", "--set-rpath", rpath, binary)
    for library in libraries:
        library.rename(library.with_name(private(library.name)))
