#!/usr/bin/env bash
# Runs each test program that it is given on Oclgrind's simulated device, and fails if the program
# does or if Oclgrind reports anything: a data race, a bad access, a divergent barrier or a bad call.
set -euo pipefail

if ! command -v oclgrind >/dev/null; then
  echo "oclgrind is not installed; Debian's package has that name" >&2
  exit 1
fi
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

failed=0
for program in "$@"; do
  log=$folder/log
  : >"$log"
  # No other driver is within reach, so a pass is a pass on Oclgrind.
  OCL_ICD_VENDORS=$folder/none \
    oclgrind --data-races --uniform-writes --check-api --max-errors 20 --log "$log" "$program" ||
    failed=1
  if [[ -s $log ]]; then
    echo "Oclgrind's reports on $program:"
    cat "$log"
    failed=1
  fi
done
exit $failed
