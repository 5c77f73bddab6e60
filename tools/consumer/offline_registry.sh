#!/usr/bin/env bash
# Makes a Bzlmod registry of placeholders for the modules that Bazel 7 itself asks for, so that a
# project with a MODULE.bazel builds with no network.
#
#   offline_registry.sh FOLDER PLATFORMS_REPOSITORY
set -euo pipefail

registry=$1 platforms=$2
offline=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../third_party/offline" && pwd)

# add NAME VERSION [FILES [MORE_OF_MODULE.bazel]]
add() {
  local source=$registry/sources/$1-$2 entry=$registry/modules/$1/$2
  mkdir -p "$source" "$entry"
  if [[ -n ${3:-} ]]; then cp -R "$3/." "$source"; fi
  touch "$source/BUILD"
  printf 'module(name = "%s", version = "%s", compatibility_level = 1)\n%s\n' "$1" "$2" "${4:-}" |
    tee "$source/MODULE.bazel" >"$entry/MODULE.bazel"
  echo "{\"type\": \"local_path\", \"path\": \"$source\"}" >"$entry/source.json"
}

mkdir -p "$registry"
echo '{"mirrors": []}' >"$registry/bazel_registry.json"

add rules_cc 0.0.11 "$offline/rules_cc"
add rules_python 0.22.1 "$offline/rules_python"
for version in 0.0.7 0.0.9; do
  add platforms "$version" "$platforms" \
    'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")'
done
add apple_support 1.23.1
add buildozer 7.1.2
add protobuf 3.19.6
add rules_java 7.6.5
add rules_license 0.0.3
add rules_proto 4.0.0
add zlib 1.3.1.bcr.3
