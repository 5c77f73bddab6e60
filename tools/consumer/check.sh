#!/usr/bin/env bash
# Builds and runs project/ outside the checkout, with Thimble as an external repository.
#
#   check.sh workspace|module path|git [OPTION...] [-- BAZEL_BUILD_OPTION...]
#
#   --own-libraries     the project brings every library, and Thimble's prefix is out of reach
#   --source-compiler   the project builds the compiler, instead of taking the archive of the tools
#   --no-build          stops after the checks that need only Bazel's analysis
#
# THIMBLE_TOOLS_ARCHIVE   an archive of the tools to use (default: builds one)
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)
provision=$root/third_party/toolchain/provision

fail() {
  echo "check.sh: $*" >&2
  exit 1
}

usage() {
  sed -n '4,10s/^# \?//p' "${BASH_SOURCE[0]}" >&2
  exit 2
}

system=${1:-} source=${2:-} own='' prebuilt=1 build=1
[[ $system =~ ^(workspace|module)$ && $source =~ ^(path|git)$ ]] || usage
shift 2
while (($# > 0)); do
  option=$1
  shift
  case $option in
    --own-libraries) own=1 ;;
    --source-compiler) prebuilt= ;;
    --no-build) build= ;;
    --) break ;;
    *) usage ;;
  esac
done
# The compiler links the prefix's ONNX library, which accepts only the prefix's Abseil and Protobuf.
[[ -z $own || -n $prebuilt ]] || fail "--own-libraries and --source-compiler exclude each other"

bazel_prefix=$("$provision" bazel)
build_prefix=$("$provision" build)
cache=$("$provision" --cache)
work=$(mktemp -d)
project=$work/project

# Installing a prefix fails when its variable names no folder, so a build that wants one stops.
environment=(JAVA_HOME="$bazel_prefix/lib/jvm" CC="$build_prefix/bin/clang"
  THIMBLE_TESTDATA_PREFIX="$work/unwanted")
if [[ -n $own ]]; then environment+=(THIMBLE_BUILD_PREFIX="$work/unwanted"); fi

bazel() {
  (cd "$project" && env "${environment[@]}" "$bazel_prefix/bin/bazel" --nohome_rc --bazelrc="$work/rc" "$@")
}

clean_up() {
  # This stops the server too.
  if [[ -f $work/rc ]]; then bazel clean --expunge 2>/dev/null || bazel shutdown; fi
  rm -rf "$work"
}
trap clean_up EXIT

# Commits the working tree to a new repository, so that the git forms see what the path forms see.
make_git_repository() {
  local git=(git --git-dir="$work/thimble.git" --work-tree="$root" -C "$root")
  git init --quiet --bare "$work/thimble.git"
  "${git[@]}" add --all
  "${git[@]}" -c user.name=check -c user.email=check@example.com -c commit.gpgsign=false \
    commit --quiet --no-verify --message=Snapshot
  "${git[@]}" rev-parse HEAD
}

write_dependencies() {
  local where="path = \"$root\""
  if [[ $source == git ]]; then
    where="remote = \"file://$work/thimble.git\", commit = \"$(make_git_repository)\""
  fi
  if [[ $system == workspace ]]; then
    echo 'load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")'
    echo "${source/path/local}_repository(name = \"thimble\", $where)"
    echo 'load("@thimble//third_party:repositories.bzl", "thimble_repositories")'
    echo 'thimble_repositories()'
    if [[ -n $prebuilt ]]; then
      echo "local_repository(name = \"thimble_tools\", path = \"$work/thimble-tools\")"
    fi
  else
    echo 'bazel_dep(name = "rules_cc", version = "0.0.11")'
    echo 'bazel_dep(name = "thimble")'
    echo "${source/path/local_path}_override(module_name = \"thimble\", $where)"
    if [[ -n $prebuilt ]]; then
      echo 'bazel_dep(name = "thimble_tools")'
      echo "local_path_override(module_name = \"thimble_tools\", path = \"$work/thimble-tools\")"
    fi
    echo 'new_local_repository = use_repo_rule("@bazel_tools//tools/build_defs/repo:local.bzl", "new_local_repository")'
  fi
  if [[ -n $own ]]; then
    echo "new_local_repository(name = \"own\", path = \"$build_prefix\", build_file = \"//:own.BUILD\")"
  fi
}

# Only what a machine with no network needs, and what lets the forms share their objects.
write_rc() {
  local name
  echo "common --repository_disable_download"
  echo "build --incompatible_strict_action_env '--disk_cache=$cache/disk'"
  # The sandbox would hide a checkout that lies in /tmp.
  echo "build '--sandbox_add_mount_pair=$root'"
  if [[ $system == workspace ]]; then
    echo "common --noenable_bzlmod"
    for name in bazel_skylib rules_cc rules_python; do
      echo "common '--override_repository=$name=$root/third_party/offline/$name'"
    done
  else
    echo "common --noenable_workspace --lockfile_mode=off '--registry=file://$work/registry'"
  fi
}

cp -R "$here/project" "$project"
cp "$root/tools/examples/digits.onnx" "$project"
sed -i "s|@PREFIX@|$build_prefix|" "$project/own.BUILD"
options=("$@")
if [[ -n $own ]]; then options+=(--config=own); fi
if [[ -n $prebuilt ]]; then
  archive=${THIMBLE_TOOLS_ARCHIVE:-}
  if [[ -z $archive ]]; then
    (cd "$root" && ./bazelw build //tools/dist:thimble-tools)
    archive=$root/bazel-bin/tools/dist/thimble-tools.tar.gz
  fi
  tar -xzf "$archive" -C "$work"
  options+=(--config=prebuilt)
fi
if [[ $system == workspace ]]; then
  write_dependencies >"$project/WORKSPACE"
else
  write_dependencies >"$project/MODULE.bazel"
  # Bazel's program is also an archive, which holds the one module that cannot be a placeholder.
  (cd "$work" && "$bazel_prefix/bin/jar" xf "$bazel_prefix/bin/bazel-real" platforms)
  "$here/offline_registry.sh" "$work/registry" "$work/platforms"
fi
write_rc >"$work/rc"

bazel aquery "${options[@]}" --noinclude_artifacts 'deps(//:classify)' >"$work/actions"

# expect_action TITLE WORD: some action with that title has the word in its command.
expect_action() {
  awk -v RS= -v title="^action .*$1" -v word="$2" \
    -F '\n' '$1 ~ title && $0 ~ word { found = 1 } END { exit !found }' "$work/actions" ||
    fail "no action '$1' uses $2"
}

if [[ -n $prebuilt ]]; then
  expect_action "Compiling the model" 'thimble_tools[^/]*/bin/thimble'
  if grep -q 'Compiling passes/' "$work/actions"; then fail "the project builds the compiler"; fi
else
  expect_action "Compiling the model" 'exec[^/]*/bin/external/thimble[^/]*/tools/thimble'
fi
if [[ -n $own ]]; then
  expect_action "Compiling ir/tensor[.]" -DOWN_ABSEIL
  expect_action "Compiling backends/cpu/kernels/gemm.cc" -DOWN_HIGHWAY
  expect_action "Compiling .*exporter/format.pb.cc" -DOWN_PROTOBUF_LITE
  expect_action "format.pb.h" own/bin/protoc
  if grep -q thimble_prefix "$work/actions"; then fail "the project uses Thimble's prefix"; fi
fi
[[ -n $build ]] || exit 0

bazel build "${options[@]}" //:classify
answer=$(cd / && "$project/bazel-bin/classify" "$root/tools/examples/digit.npy")
[[ $answer == "This is a 6, with probability 0.9994." ]] || fail "the program says: $answer"
echo "$answer"
