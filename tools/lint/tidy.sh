#!/usr/bin/env bash
# Runs clang-tidy on the sources of one target.
#
#   tidy.sh COMPILER CONFIG JOIN STAMP SOURCE... -- FLAG...
#
# Most of the time for a file goes to its headers, so the sources are first checked as one file. Only
# those that it finds fault with are checked alone, which also settles a clash between their names.
set -euo pipefail

# The clang-tidy beside the compiler finds the same standard library.
tidy=("$(dirname "$1")/clang-tidy" --quiet "--config-file=$2")
join=$3 stamp=$4 sources=()
shift 4
while [[ $1 != -- ]]; do
  sources+=("$1")
  shift
done

joined=$stamp.cc
trap 'rm -f "$joined"' EXIT
alone=()
while ((${#sources[@]} > 1)); do
  "$join" "${sources[@]}" >"$joined"
  if "${tidy[@]}" "$joined" "$@" >"$stamp" 2>&1; then
    sources=()
    break
  fi
  mapfile -t named < <(awk -F: -v log_file="$stamp" '
    FILENAME == log_file { if ($1 ~ /\.ok\.cc$/ && $4 == " error") faulty[$2]; next }
    /^#line 1 / { split($0, words, "\""); source = words[2] }
    FNR in faulty && !seen[source]++ { print source }' "$stamp" "$joined")
  # A fault in a header names no source.
  if ((${#named[@]} == 0)); then break; fi
  alone+=("${named[@]}")
  mapfile -t sources < <(printf '%s\n' "${sources[@]}" | grep -vxFf <(printf '%s\n' "${named[@]}"))
done

failed=0
for source in "${alone[@]}" "${sources[@]}"; do
  "${tidy[@]}" "$source" "$@" >"$stamp" 2>&1 || { cat "$stamp" && failed=1; }
done
: >"$stamp"
exit "$failed"
