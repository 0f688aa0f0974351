#!/usr/bin/env bash
# Renders the plain manifests from the chart.
#
#   render.sh                     rewrite standalone.yaml and knative.yaml
#   render.sh --check             fail if either differs from the chart
#   render.sh VARIANT [FLAG...]   print one, passing the flags to `helm template`
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

render() {
  local variant=$1
  shift
  cat <<END
# Rendered from deploy/chart by \`make manifests\`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: teardown-system
  labels:
    app.kubernetes.io/part-of: teardown
END
  # Helm's versions differ in their blank lines alone.
  helm template teardown "$here/chart" --namespace teardown-system --kube-version 1.30.0 \
    --no-hooks --set "variant=$variant" "$@" | sed '/^# Source: /d; /^$/d'
}

hash helm 2>/dev/null || { echo "render.sh: helm is not on PATH" >&2; exit 1; }
case ${1:-} in
  standalone | knative) render "$@" ;;
  "" | --check)
    for variant in standalone knative; do
      manifest=$(render "$variant")
      if [ $# -eq 0 ]; then
        echo "$manifest" >"$here/$variant.yaml"
      elif ! diff -u "$here/$variant.yaml" - <<<"$manifest"; then
        echo "deploy/$variant.yaml differs from the chart: run \`make manifests\`" >&2
        exit 1
      fi
    done
    ;;
  *) echo "usage: render.sh [--check | standalone|knative [HELM_FLAG...]]" >&2; exit 2 ;;
esac
