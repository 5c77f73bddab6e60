# shellcheck shell=bash
# What the tests of the archives share.

work=$(realpath "$TEST_TMPDIR")

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

expect_in() { [[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"; }

# unpack NAME: puts the archive's folder at $work/NAME.
unpack() {
  local archive=tools/dist/$1.tar.gz owners
  tar -xzf "$archive" -C "$work"
  owners=$(TZ=UTC tar -tvzf "$archive" | awk '{print $2, $4, $5}' | sort -u)
  [[ $owners == "0/0 2000-01-01 00:00" ]] || fail "$1 records who made it, or when: $owners"
  expect_in "$(cat "$work/$1/NOTICE")" libabseil
  expect_in "$(cat "$work/$1"/licenses/libabseil/*)" "Apache License"
}

# strays FOLDER COMMAND...: runs the command, with no OpenCL driver and with its output in $work/out.
# Prints each library, but for those of glibc, that the loader took from outside the folder.
strays() {
  local folder=$1 loaded library
  shift
  rm -f "$work"/trace.*
  env -i OCL_ICD_VENDORS="$work" LD_DEBUG=libs LD_DEBUG_OUTPUT="$work/trace" "$@" >"$work/out" || fail "$* exited with $?"
  loaded=$(sed -n 's/.*calling init: //p' "$work"/trace.*)
  expect_in "$loaded" libstdc++
  while read -r library; do
    [[ $library =~ ^(/usr)?/lib.*/(ld-linux.*|lib(c|dl|m|pthread|rt))\.so ]] && continue
    [[ $(realpath "$library") == "$folder"/* ]] || echo "$library"
  done <<<"$loaded"
}

run_within() {
  local outside
  outside=$(strays "$@") || exit
  [[ -z $outside ]] || fail "$2 loads libraries from outside $1: $outside"
}
