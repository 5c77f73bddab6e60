#!/usr/bin/env bash
# Builds programs against the unpacked SDK with the machine's own compiler, and runs them.
set -euo pipefail
# shellcheck source=tools/dist/testing.sh
source tools/dist/testing.sh

unpack thimble-sdk
sdk=$work/thimble-sdk
cp -RL tools/dist/testdata "$work/source"
cp -L tools/examples/digit.npy tools/examples/digits.onnx "$work"
cd "$work"

export PKG_CONFIG_PATH=$sdk/lib/pkgconfig
answer="Thimble $(pkg-config --modversion thimble-runtime) reads a 6, with probability 0.9994."

# through_pkg_config PROGRAM PACKAGE
through_pkg_config() {
  local flags
  read -r -a flags < <(pkg-config --cflags --libs "$2")
  c++ -std=c++20 "source/$1.cc" "${flags[@]}" -Wl,-rpath,"$(pkg-config --variable=libdir "$2")" -o "$1"
}

through_pkg_config export thimble
through_pkg_config classify thimble-runtime
through_pkg_config train thimble-runtime
through_pkg_config devices thimble-runtime
run_within "$sdk" ./devices
expect_in "$(cat out)" "0 platforms; no OpenCL device was found"
cmake -S source -B cmake -DCMAKE_PREFIX_PATH="$sdk"
cmake --build cmake

for built in . cmake; do
  rm -rf exported
  run_within "$sdk" "$built/export" digits.onnx exported
  run_within "$sdk" "$built/classify" exported digit.npy
  expect_in "$(cat out)" "$answer"
  if grep -q libonnx trace.*; then fail "the runtime loads ONNX"; fi
done
run_within "$sdk" ./train exported/step digit.npy
expect_in "$(cat out)" "accuracy 0, then 1"
