#!/usr/bin/env bash
# The slow checks of the Python package.
#
#   check_full.sh            every stage
#   check_full.sh STAGE...   some of: models, git, abi3
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
root=$PWD
provision=$root/third_party/toolchain/provision
tests=$root/tools/python/tests

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
OCL_ICD_VENDORS=$("$provision" opencl)/etc/OpenCL/vendors
export OCL_ICD_VENDORS

# make_environment PREFIX [VENV_OPTION...]
make_environment() { "$("$provision" "$1")/bin/python" -m venv --clear "${@:2}" venv; }
install() { venv/bin/python -m pip --quiet --disable-pip-version-check install "$@"; }

# PyTorch in the same process, and the examples on published models.
stage_models() {
  make_environment models --system-site-packages
  install "$root" "$(grep ^pytest "$tests/requirements.txt")"
  venv/bin/python -m pytest --quiet "$tests/slow"
}

# The last commit, which pip clones and builds from nothing but the disk cache.
stage_git() {
  make_environment python
  install "git+file://$root" --requirement "$tests/requirements.txt"
  venv/bin/python -m pytest --quiet "$tests"/test_{session,wheel}.py
}

# The wheel for Python 3.12 and later.
stage_abi3() {
  make_environment python_abi3
  install "$root" --requirement "$tests/requirements.txt"
  venv/bin/python -m pytest --quiet "$tests"
}

if (($# == 0)); then set -- models git abi3; fi
for stage in "$@"; do "stage_$stage"; done
