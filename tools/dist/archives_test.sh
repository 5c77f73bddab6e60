#!/usr/bin/env bash
# Unpacks the archives of programs far from the build, and runs the example with them.
set -euo pipefail
# shellcheck source=tools/dist/testing.sh
source tools/dist/testing.sh

unpack thimble-tools
unpack thimble-run
tools=$work/thimble-tools
runner="$work/a small box"
mv "$work/thimble-run" "$runner"

bytes=$(du --summarize --bytes "$runner" | cut -f1)
echo "The runner takes $bytes bytes unpacked."
((bytes <= 10000000)) || fail "the runner takes more than 10 MB"
libraries=$(ls "$runner/lib")
[[ ! $libraries =~ libonnx|libprotobuf\.so ]] || fail "the runner holds $libraries"
expect_in "$libraries" libOpenCL.so.1

# The sample is a 6, to which PyTorch gives 0.999359.
expect_a_six() {
  local end six
  # The archive's directory follows the ten probabilities.
  end=$(LC_ALL=C grep -obUaP 'PK\x01\x02' "$1" | cut -d: -f1)
  six=$(od -An -f -N4 -j$((end - 4 * 4)) "$1")
  [[ $six =~ 0\.9993[56] ]] || fail "$1 gives a 6 the probability $six"
}

model=$tools/share/thimble/digits.onnx
input=(--input "image=$work/digit.npy")
cp "$tools/share/thimble/digit.npy" "$work"
run_within "$tools" "$tools/bin/thimble" run "$model" "${input[@]}" --output "$work/direct.npz"
expect_a_six "$work/direct.npz"
run_within "$tools" "$tools/bin/thimble" compile "$model" \
  --executable-dir "$work/export" --weights-dir "$work/export"
run_within "$tools" "$tools/bin/thimble-run" "$work/export" "${input[@]}"
run_within "$tools" "$tools/bin/thimble" compile "$model" --target opencl --executable-dir "$work/gpu"
run_within "$tools" "$tools/bin/thimble" devices
expect_in "$(cat "$work/out")" "no OpenCL device was found"

rm -r "$tools"
ln -s "$runner/bin/thimble-run" "$work/link"
run_within "$runner" "$work/link" "$work/export" "${input[@]}" --output "$work/exported.npz"
expect_a_six "$work/exported.npz"

# The same check must object to the program as Bazel links it.
expect_in "$(strays "$runner" tools/thimble-run "$work/export" "${input[@]}")" libstdc++
