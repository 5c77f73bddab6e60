#!/usr/bin/env bash
# Cross-compiles the kernels' standalone test for 64-bit Arm, and runs it under QEMU.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../../.."

build=$(third_party/toolchain/provision build)
arm=$(third_party/toolchain/provision arm)
triple=aarch64-conda-linux-gnu
gcc=$(echo "$arm/lib/gcc/$triple/"*)
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

"$build/bin/clang++" --no-default-config --target=$triple --sysroot="$arm/$triple/sysroot" \
  --gcc-install-dir="$gcc" -isystem "$gcc/include/c++" -isystem "$gcc/include/c++/$triple" \
  -idirafter "$build/include" -iquote . -std=c++20 -O2 -DNDEBUG -fno-math-errno \
  -Wall -Wextra -Werror -Wno-missing-field-initializers \
  -static -fuse-ld=lld -L"$arm/$triple/lib" \
  backends/cpu/kernels/*.cc ir/dtype.cc ir/scalar_op.cc -o "$out/test"
"$arm/bin/qemu-execve-aarch64" "$out/test"
