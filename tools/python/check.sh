#!/usr/bin/env bash
# Builds the wheel, installs it in a fresh environment, and there checks the types and runs the tests.
#
#   check.sh [PYTEST_ARGUMENT...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
root=$PWD
provision=$root/third_party/toolchain/provision

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$("$provision" python)/bin/python" -m venv "$scratch/venv"
python=$scratch/venv/bin/python
pip=("$python" -m pip --quiet --disable-pip-version-check)

"${pip[@]}" wheel --no-deps --wheel-dir "$scratch" .
cd "$scratch"
"${pip[@]}" install --no-compile thimble-*.whl
"$python" -c 'import thimble'

"${pip[@]}" install --no-compile --requirement "$root/tools/python/tests/requirements.txt"
"$python" -m mypy --config-file "$root/.mypy.ini" --package thimble
"$python" -m mypy --config-file "$root/.mypy.ini" "$root"/tools/python/{benchmarks,examples,packaging,tests}
OCL_ICD_VENDORS=$("$provision" opencl)/etc/OpenCL/vendors POCL_CACHE_DIR=$("$provision" --cache)/pocl \
  "$python" -m pytest --quiet "$root/tools/python/tests" "$@"
