#!/usr/bin/env bash
# Makes one archive for archive.bzl. Each line of STEPS calls one of the add_ functions below.
#
#   pack.sh ARCHIVE.tar.gz STEPS PATCHELF STRIP
set -euo pipefail
export LC_ALL=C

archive=$1 steps=$2 patchelf=$3 strip=$4
prefix=$(dirname "$(dirname "$(realpath "$patchelf")")")
sources=${0%tools/dist/pack.sh}
name=$(basename "$archive" .tar.gz)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/$name

fail() {
  echo "$name: $*" >&2
  exit 1
}

add_file() { install -D -m 644 "$1" "$root/$2"; }

# field RECORD KEY: a string of a package's record in conda-meta.
field() { sed -En "s/^ {2,4}\"$2\": \"(.*)\",?\$/\1/p" "$1"; }

add_notice_of() {
  local record=$1 package text found=
  package=$(field "$record" name)
  [[ ! -d $root/licenses/$package ]] || return 0
  # A few packages install their licence. Provisioning keeps that of the others, and in a prefix
  # made by other means it is still in the installer's cache.
  while read -r text; do
    if [[ -f $text ]]; then
      add_file "$text" "licenses/$package/${text##*/}"
      found=1
    fi
  done < <(
    sed -En "s|^ *\"(share/licenses/[^\"]*)\",?\$|$prefix/\1|p" "$record"
    printf '%s\n' {"$prefix/.licenses/$package","$(field "$record" extracted_package_dir)/info/licenses"}/*
  )
  [[ -n $found ]] || fail "found no licence text for $package; install $prefix afresh"
  echo "$package $(field "$record" version) $(field "$record" build): $(field "$record" license)" \
    >>"$stage/notices"
}

add_notice() {
  local records=("$prefix/conda-meta/$1"-[0-9]*.json)
  [[ -f ${records[0]} ]] || fail "$prefix holds no package $1"
  add_notice_of "${records[0]}"
}

# add_binary FILE PLACE RPATH: the file and every library that it needs.
add_binary() {
  local copy=$root/$2 needed library
  install -D -m 755 "$1" "$copy"
  "$strip" --strip-unneeded "$copy"
  # Unlike a RUNPATH, an RPATH wins over an LD_LIBRARY_PATH that holds other versions.
  "$patchelf" --force-rpath --set-rpath "$3" "$copy"
  needed=$("$patchelf" --print-needed "$copy")
  for library in $needed; do bundle "$library"; done
}

bundle() {
  local record
  case $1 in ld-linux-* | libc.so.* | libdl.so.* | libm.so.* | libpthread.so.* | librt.so.*) return ;; esac
  [[ ! -f $root/lib/$1 ]] || return 0
  record=$(grep -lF "\"lib/$1\"" "$prefix"/conda-meta/*.json) ||
    fail "$1 is needed, but is neither part of glibc nor of a package in $prefix"
  add_notice_of "$record"
  add_binary "$prefix/lib/$1" "lib/$1" "\$ORIGIN"
}

add_program() { add_binary "$1" "bin/${1##*/}" "\$ORIGIN/../lib"; }

# Abseil's types are part of the API, so all of it comes along, but for what needs GoogleTest.
add_abseil() {
  local library
  [[ ! -d $root/include/thimble/detail/absl ]] || return 0
  mkdir -p "$root/include/thimble/detail"
  cp -RL "$prefix/include/absl" "$root/include/thimble/detail"
  for library in "$prefix"/lib/libabsl_*.so; do
    [[ $("$patchelf" --print-needed "$library") != *libg[tm]* ]] || continue
    bundle "$("$patchelf" --print-soname "$library")"
  done
}

add_library() {
  local soname
  soname=$("$patchelf" --print-soname "$1")
  add_binary "$1" "lib/$soname" "\$ORIGIN"
  add_abseil
  cp -RLT "$prefix/include/CL" "$root/include/thimble/detail/CL"
  # A linker script, so that one -l brings what the headers' inline code calls, the loader for the
  # program's own OpenCL calls, and a standard library that is new enough.
  (cd "$root/lib" && echo "INPUT($soname libstdc++.so.6 AS_NEEDED(" libabsl_* libOpenCL.so.1 "))") \
    >"$root/lib/${1##*/}"
}

# add_header FILE [PLACE]: the header and those of ours that it includes.
add_header() {
  local place=include/thimble/${2:-${1##*/}} included
  [[ ! -f $root/$place ]] || return 0
  add_file "$1" "$place"
  while read -r included; do
    case $included in absl/* | thimble/*) ;; *) add_header "$sources$included" "detail/$included" ;; esac
  done < <(sed -En 's/^#include "([^"]*)".*/\1/p' "$1")
}

while read -r -a step; do "add_${step[0]}" "${step[@]:1}"; done <"$steps"

{
  echo "Thimble is under the licence in LICENSE. This archive also holds code of the conda-forge"
  echo "packages below, whose licences are in licenses/. Their recipes, which name their sources, are"
  echo "at https://github.com/conda-forge. libstdcxx and libgcc are parts of GCC (https://gcc.gnu.org),"
  echo "under https://www.gnu.org/licenses/gpl-3.0.txt with the exception in licenses/."
  echo
  sort "$stage/notices"
} >"$root/NOTICE"

tar --create --directory="$stage" --format=gnu --sort=name --mtime=2000-01-01T00:00Z \
  --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX "$name" | gzip --no-name >"$archive"
