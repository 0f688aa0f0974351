#!/usr/bin/env bash
# usage: build.sh WHAT ARG...
# Runs `go build ARG...`, and shows that it is getting on: a first build is silent for minutes.
set -euo pipefail

what=$1
shift
log=$(mktemp)
trap 'rm -f "$log"' EXIT

count() {
  local lines=0 next=$((SECONDS + 15))
  while read -r _; do
    ((++lines, SECONDS < next)) && continue
    echo "building $what: $lines packages fetched or compiled" >&2
    next=$((SECONDS + 15))
  done
}

go build -v "$@" 2>&1 | tee "$log" | count || { tail -n 20 "$log" >&2 && exit 1; }
