#!/usr/bin/env bash
# For Bazel's --workspace_status_command: names the commit, which benchmark results record.
set -euo pipefail

if commit=$(git describe --always --abbrev=12 --dirty --exclude='*' 2>/dev/null); then
  echo "STABLE_THIMBLE_COMMIT $commit"
fi
